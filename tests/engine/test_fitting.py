"""Fits whose answers are known, and the quantities that follow from them."""

import numpy as np
import pytest
from engine.spectra import EDGES, POINT, deviance, expected, on_ccd, power_law, table
from numpy.testing import assert_allclose

from specodds import InputError, fit
from specodds.inference.derived import ERG_PER_KEV

COUNTS = np.random.default_rng(0).poisson(power_law(*POINT))
FLAT = on_ccd(np.ones(128))
CONTINUUM = "powerlaw(PhoIndex=fixed(2), norm=fixed(0.01))"


def line(energy=6.4, sigma=0.05):
    return f"gaussian(LineE=fixed({energy}), Sigma=fixed({sigma}), norm=fixed(1e-4))"


def test_all_parameters_fixed():
    best = fit(table(COUNTS), "powerlaw(PhoIndex=fixed(1.6), norm=fixed(60))")
    assert best.statistic == ("cstat", pytest.approx(deviance(COUNTS, power_law(*POINT))), 40, 40)


@pytest.mark.parametrize("model", ["powerlaw", "tbabs*powerlaw", "powerlaw + gaussian"])
@pytest.mark.parametrize("background", [None, np.zeros(128), np.ones(128)])
def test_no_counts_give_no_flux_and_a_warning(model, background):
    best = fit(on_ccd(np.zeros(128), background=background), model)
    assert best["powerlaw.norm"] == 0
    assert best.flux(0.5, 7) == 0
    assert any("powerlaw.PhoIndex" in note and "no effect" in note for note in best.notes)


def test_degenerate_parameters_are_named():
    notes = fit(table(COUNTS), "constant*powerlaw").notes
    assert len(notes) == 1
    assert "constant.factor, powerlaw.norm" in notes[0]
    assert fit(table(COUNTS), "powerlaw").notes == []


def test_joint_fit_with_a_calibration_constant():
    model = "constant(factor=each(fixed(1), free(1)))*powerlaw(PhoIndex=fixed(1.6))"
    best = fit([table(COUNTS), table(3 * COUNTS)], model)
    assert best["factor[2]"] == pytest.approx(3, rel=1e-4)
    assert best["norm"] == pytest.approx(COUNTS.sum() / power_law(1.6, 1).sum(), rel=1e-4)


def test_unshared_joint_fit_is_the_separate_fits():
    spectra = [table(COUNTS), table(power_law(2.5, 9.0), errors=np.full(40, 0.1))]
    best = fit(spectra, "powerlaw(PhoIndex=each(), norm=each())")
    first = fit(spectra[0], "powerlaw")
    assert_allclose(best.x, [first.x[0], 2.5, first.x[1], 9], rtol=1e-3)
    assert best.statistic == ("cstat+chi2", pytest.approx(first.statistic.value), 80, 76)
    assert best.flux(1, 7, photons=True, spectrum=2) == pytest.approx(power_law(2.5, 9.0).sum(), rel=1e-3)


@pytest.mark.parametrize("gaussian", [False, True])
def test_a_background_model_recovers_the_truth(gaussian):
    source, bkg = expected("powerlaw", [2.0, 10]), expected("powerlaw", [0.5, 3])
    errors = np.sqrt(bkg) if gaussian else None
    off = np.round(bkg / 0.2) + 0.1 * gaussian
    data = on_ccd(np.round(source + bkg), background=off, background_errors=errors, background_scale=0.2)
    best = fit(data, "powerlaw", background_model="powerlaw")
    assert_allclose(best.x, [2.0, 10, 0.5, 3], rtol=1e-4)
    assert best.flux(1, 2, photons=True) == pytest.approx(5, rel=1e-4)


def test_the_default_background_is_not_biased_by_empty_bins():
    rng, source = np.random.default_rng(0), expected("powerlaw", [1.8, 6e-5])
    spectra = [on_ccd(rng.poisson(source + 0.5), background=rng.poisson(0.5, 128)) for _ in range(150)]
    x = np.array([fit(spectrum, "powerlaw").x for spectrum in spectra])
    assert (x.mean(axis=0) - [1.8, 6e-5]) / x.std(axis=0) == pytest.approx(0, abs=0.25)
    assert "bias wstat" in fit(spectra[0], "powerlaw", stat="wstat").notes[0]


def test_flux():
    best = fit(FLAT, f"{CONTINUUM} + {line()}")
    assert best.flux(2, 10) / ERG_PER_KEV == pytest.approx(0.01 * np.log(5) + 6.4e-4, rel=1e-6)
    assert best.flux(2, 10, photons=True) == pytest.approx(0.004 + 1e-4)
    assert best.flux(2, 10, photons=True, component="gaussian") == pytest.approx(1e-4)


def test_unabsorbed_flux_keeps_other_factors():
    best = fit(FLAT, f"constant(factor=fixed(2))*tbabs(nH=fixed(0.1))*{CONTINUUM}")
    assert best.flux(0.5, 2, photons=True, unabsorbed=True) == pytest.approx(0.03)
    assert best.flux(0.5, 2, photons=True) < 0.025


@pytest.mark.parametrize("sigma", [0, 0.001, 0.2])
def test_equivalent_width_ignores_shared_absorption_and_other_lines(sigma):
    best = fit(FLAT, f"tbabs(nH=fixed(0.1))*({CONTINUUM} + {line(6.41, sigma)} + {line(6.5)})")
    assert best.equivalent_width("gaussian_1") == pytest.approx(0.01 * 6.41**2, rel=1e-3)


def test_equivalent_width_of_a_lorentzian_over_a_vanishing_continuum():
    wings = "lorentz(LineE=fixed(3), Width=fixed(0.05), norm=fixed(1e-4))"
    best = fit(FLAT, f"cutoffpl(PhoIndex=fixed(0), HighECut=fixed(0.5), norm=fixed(1)) + {wings}")
    assert best.equivalent_width("lorentz") == pytest.approx(1e-4 * np.exp(6), rel=2e-3)


def test_equivalent_width_does_not_depend_on_the_bins_or_the_range():
    best = fit(table(COUNTS).select(EDGES[0], 3), f"{CONTINUUM} + {line()}")
    assert best.equivalent_width("gaussian") == pytest.approx(0.01 * 6.4**2, rel=1e-3)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: fit([], "powerlaw"), "Give a spectrum"),
        (lambda: fit(FLAT, "tbabs"), "only a factor"),
        (lambda: fit(FLAT, "powerlaw", background_model="powerlaw"), "needs a spectrum with a background"),
        (lambda: fit(table(COUNTS), line(sigma=0)), "expects nothing in a bin"),
        (lambda: fit(FLAT, CONTINUUM).flux(7, 2), "lower one first"),
        (lambda: fit(FLAT, CONTINUUM).flux(2, 7, spectrum=2), "from 1 to 1"),
        (lambda: fit(FLAT, CONTINUUM).equivalent_width("powerlaw"), "needs a continuum"),
        (lambda: fit(FLAT, CONTINUUM).equivalent_width("gaussian"), "no component gaussian"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()
