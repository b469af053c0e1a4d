"""A search in the frame of a redshifted source."""

import math

import numpy as np
import pytest
from spectra import RESPONSE

import specodds as so

C = 299_792.458
BLANK = so.Spectrum.blank(RESPONSE, exposure=1e5)
QUICK = {"compute": "p-value", "sims": 20, "seed": 1, "workers": 1}
FIXED = "gaussian(LineE=fixed(6.4), Sigma=fixed(0.1){})"


@pytest.fixture(scope="module")
def data():
    """A line of 6.4 keV and σ = 0.1 keV, which approaches at 0.05 c from a source at z = 1."""
    redshift = 2 * math.sqrt(0.95 / 1.05) - 1
    model = f"powerlaw(PhoIndex=2, norm=1e-3) + zgauss(LineE=6.4, Sigma=0.1, norm=4e-5, Redshift={redshift})"
    return so.simulate(BLANK, model, seed=1).select(2, 5)


def test_a_window_and_its_results_are_in_the_rest_frame(data):
    line = "gaussian(LineE=uniform(6, 7.2), Sigma=uniform(0.02, 0.3))"
    found = so.find_lines(data, "powerlaw", line, redshift=1, **QUICK)
    plain = so.find_lines(
        data, "powerlaw", "gaussian(LineE=uniform(3, 3.6), Sigma=uniform(0.01, 0.15))", **QUICK
    )
    best, observed = (each.candidates[0].fields() for each in (found, plain))
    assert (found.scan.energy.min(), found.scan.energy.max()) == pytest.approx((3, 3.6), abs=0.02)
    assert best["energy"] == pytest.approx(observed["energy"], abs=1e-3)
    assert best["rest_energy"] == pytest.approx(6.4 * math.sqrt(1.05 / 0.95), abs=0.03)
    for name in ("energy", "width", "equivalent_width"):
        doubled = {end: 2 * value for end, value in observed["intervals"][name].items()}
        assert best["intervals"][f"rest_{name}"] == pytest.approx(doubled, rel=0.02)
    assert "rest_energy" not in observed


@pytest.mark.parametrize(
    ("model", "own", "redshift"),
    [
        ("zpowerlw", "", 1),
        ("powerlaw", ", Redshift=1", 1),
        ("powerlaw", ", Redshift=1", None),
        ("zashift*powerlaw", "", 1),
    ],
)
def test_a_velocity_is_about_the_source_however_that_is_spelt(data, model, own, redshift):
    found = so.find_lines(data, model, FIXED.format(own), velocity=(-3e4, 0), redshift=redshift, **QUICK)
    intervals = found.candidates[0].fields()["intervals"]
    assert intervals["velocity"]["value"] == pytest.approx(-0.05 * C, abs=1200)
    assert intervals["velocity_over_c"] == pytest.approx({k: v / C for k, v in intervals["velocity"].items()})
    assert np.ptp(found.scan.energy) == pytest.approx(3.2 * (math.sqrt((C + 3e4) / (C - 3e4)) - 1), rel=0.1)


@pytest.mark.parametrize(
    ("model", "own", "message"),
    [
        ("zashift(Redshift=0.5)*powerlaw", "", "Make them equal"),
        ("zashift*powerlaw", ", Redshift=1", "shift it twice"),
        ("zashift*zpowerlw(Redshift=1)", "", "shifted twice"),
        ("powerlaw", ", Redshift=0.5", "redshift 1 or 0.5"),
        ("powerlaw", ", Redshift=uniform(0, 1)", "the same search"),
    ],
)
def test_an_ambiguous_frame_is_refused(data, model, own, message):
    with pytest.raises(so.InputError, match=message):
        so.find_lines(data, model, FIXED.format(own), velocity=(-3e4, 0), redshift=1, **QUICK)


def test_spectra_of_two_redshifts_are_refused(data):
    with pytest.raises(so.InputError, match="one rest frame"):
        so.fit([data.with_redshift(1), data.with_redshift(2)], "powerlaw")


def test_an_outflow_from_a_quasar_comes_back_at_its_velocity(shared):
    acis = so.Spectrum.blank(shared / "chandra-3c186/9774.rmf", shared / "chandra-3c186/9774.arf", 2e5)
    energies, blueshift = (6.7, 6.966), math.sqrt(1.1 / 0.9)
    dips = "*".join(f"gabs(LineE={e * blueshift / 2}, Sigma=0.03, Strength=0.07)" for e in energies)
    data = so.simulate(acis, f"{dips}*powerlaw(PhoIndex=1.9, norm=1e-3)", seed=1).select(2, 6)
    line = " + ".join(f"gaussian(LineE=fixed({e}), Sigma=fixed(0.06))" for e in energies)
    found = so.find_lines(data, "powerlaw", line, kind="absorption", velocity=(-9e4, 0), redshift=1, **QUICK)
    value, lower, upper = found.candidates[0].measures.velocity_over_c
    assert upper - lower < 0.005
    assert value == pytest.approx(-0.1, abs=1.5 * (upper - lower))
    assert "v/c" in str(found)
