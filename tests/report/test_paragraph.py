"""The paragraph for a paper has words and numbers, and no model syntax or file names."""

import numpy as np
import pytest

import specodds as so
from specodds.models import additive, as_model, library
from specodds.report.model_words import model_words

EDGES = np.linspace(1, 3, 21)
LINE = "gaussian(LineE=fixed(2.05), Sigma=fixed(0), norm=uniform(0, 1e-4))"
ON_FACTORS = ("partcov", "zmshift", "vmshift")


def searched(counts, model="polynomial(0)", compute=("p-value",)):
    values = np.where(np.arange(20) == 10, counts, 400)
    data = so.Spectrum.from_arrays(values, e_lo=EDGES[:-1], e_hi=EDGES[1:], exposure=1e7, name="my_file.pi")
    return so.find_lines(data, model, LINE, compute=compute, alpha=0.05, sims=200, seed=1, workers=1)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("tbabs*powerlaw", "an absorbed power law"),
        (
            "tbabs*(bbody + bbody) + zpowerlw",
            "an absorbed sum of two blackbodies plus a redshifted power law",
        ),
        (
            "gabs*gabs*cutoffpl + apec",
            "a cut-off power law, modified by two Gaussian absorption lines, plus a",
        ),
        ("tbabs*cflux*diskbb", "an absorbed multicolour disc blackbody"),
    ],
)
def test_a_model_in_words(model, words):
    assert model_words(as_model(model)).startswith(words)


def test_every_native_component_has_plain_words():
    for name in library.__all__:
        model = as_model(name)
        whole = (
            model
            if model.additive
            else as_model(f"({name}*tbabs)*bremss" if name in ON_FACTORS else f"{name}*bremss")
        )
        if name != "smooth":  # which gets its knots from the data
            words = model_words(whole)
            assert f"{name} component" not in words and "convolution" not in words
            assert f"{name} factor" not in words or name == "constant"


def test_a_non_detection_has_its_limit_and_its_priors():
    text = searched(400, compute=("p-value", "bayes", "limits")).paragraph
    assert text.startswith("We fitted the spectrum from 1 to 3 keV with a polynomial of degree 0")
    assert "(Cash 1979)" in text and "an unresolved emission line at 2.05 keV" in text
    assert "90% upper limit on an emission line at 2.05 keV is 3.5 × 10⁻⁶ photons cm⁻² s⁻¹" in text
    assert "uniform from 0 to 0.0001 photons cm⁻² s⁻¹ for the line's normalisation" in text
    assert "would have been detected with a probability of 0." in text
    assert "my_file" not in text and "fixed(" not in text


def test_a_flux_is_said_to_be_unabsorbed_only_if_there_is_absorption():
    assert "before absorption" in searched(600, "wabs(nH=fixed(0.001))*polynomial(0)").paragraph
    assert "before absorption" not in searched(600).paragraph


def test_a_detection_has_its_measures_in_latex_and_a_users_name_stays_text():
    @additive
    def my_flat_1e5(energy):
        return np.ones_like(energy)

    found = searched(600, my_flat_1e5())
    assert "a flux of (2.00 ± 0.25) × 10⁻⁵ photons" in found.paragraph
    latex = found.to_dict()["paragraph_latex"]
    assert r"a flux of $(2.00 \pm 0.25) \times 10^{-5}$ photons cm$^{-2}$ s$^{-1}$" in latex
    assert r"a my\_flat\_1e5 component" in latex and latex.isascii()
