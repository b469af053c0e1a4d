"""Ranges, settings and results in ångström."""

import re

import numpy as np
import pytest
from astropy import constants, units
from matplotlib.figure import Figure

import specodds as so
from specodds.models.expression import parse
from specodds.report.plots.spectrum import plot_spectrum

HC = (constants.h * constants.c).to_value("keV Angstrom")
STEP, PLACE, SIGMA, FLUX, LEVEL = 0.01, 12.5, 0.03, 600.0, 1e4
"""Å, but for the line's counts and the continuum's counts per Å."""


@pytest.fixture(scope="module")
def grating():
    """Without noise, and made in wavelength alone."""
    edges = np.linspace(12, 13, 101)
    middles = (edges[1:] + edges[:-1]) / 2
    line = FLUX * np.exp(-0.5 * ((middles - PLACE) / SIGMA) ** 2) / (SIGMA * np.sqrt(2 * np.pi))
    counts = np.round((LEVEL + line) * STEP)
    return so.Spectrum.from_arrays(counts, e_lo=HC / edges[1:], e_hi=HC / edges[:-1])


@pytest.mark.parametrize(
    "given",
    [("12.2:12.7A",), ("12.2Å:12.7 Å",), (12.2 * units.AA, 1.27 * units.nm), ([12.2, 12.7] * units.AA,)],
)
def test_a_range_in_wavelength(grating, given):
    chosen = grating.select(*given)
    assert chosen.axis == "wavelength"
    assert len(chosen.binned.counts) == 50
    assert chosen.ranges[0] == pytest.approx((HC / 12.7, HC / 12.2))


def test_open_ends_and_other_units(grating):
    assert grating.select(":12.5A").ranges[0] == pytest.approx((HC / 12.5, np.inf))
    in_ev = grating.select(970 * units.eV, 1 * units.keV)
    assert (in_ev.axis, in_ev.ranges[0]) == ("energy", pytest.approx((0.97, 1)))
    with pytest.raises(so.InputError, match="not a unit of energy"):
        grating.select(1 * units.kg, 2 * units.kg)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("LineE=fixed(12.5A), Sigma=20mA", f"LineE=fixed({HC / 12.5}), Sigma={0.02 * HC / 12.5**2}"),
        ("LineE=uniform(12Å, 13 Å)", f"LineE=uniform({HC / 13}, {HC / 12})"),
        ("LineE=free(12.5A, 12A)", f"LineE=free({HC / 12.5}, upper={HC / 12})"),
        ("LineE=free(upper=13A, lower=12A)", f"LineE=free(lower={HC / 13}, upper={HC / 12})"),
        ("LineE=normal(12A, 0.1A)", f"LineE=normal({HC / 12}, {0.1 * HC / 144})"),
    ],
)
def test_settings_in_wavelength(given, meant):
    rounded = re.sub(r"\d\.\d{11,}", lambda number: f"{float(number[0]):.10g}", meant)
    assert repr(parse(f"gaussian({given})")) == repr(parse(f"gaussian({rounded})"))


@pytest.mark.parametrize(
    "given",
    ["norm=3A", "Sigma=5mA", "LineE=uniform(1, 13A)", "LineE=2*6A", "LineE=0A", "LineE=uniform(13A, 12A)"],
)
def test_unclear_settings_in_wavelength_are_refused(given):
    with pytest.raises(so.InputError):
        parse(f"gaussian({given})")


@pytest.mark.parametrize(
    ("model", "window"),
    [("powerlaw", "12.3A, 12.7A"), ("zashift(Redshift=fixed(0.25))*powerlaw", "9.85A, 10.15A")],
)
def test_a_search_gives_observed_wavelengths(grating, model, window):
    line = f"gaussian(LineE=uniform({window}), Sigma=uniform(0, 80mA))"
    options = {"compute": "p-value", "sims": 20, "max_lines": 1, "seed": 1, "workers": 1}
    found = so.find_lines(grating.select("12:13A"), model, line, **options)
    best = found.to_dict()["candidates"][0]
    place, energy, width = (best["intervals"][key] for key in ("wavelength", "energy", "wavelength_width"))
    assert (best["wavelength"], place["value"]) == pytest.approx((PLACE, PLACE), abs=2e-3)
    assert (place["lower"], place["upper"]) == pytest.approx((HC / energy["upper"], HC / energy["lower"]))
    assert width["value"] == pytest.approx(SIGMA, rel=0.03)
    assert best["intervals"]["wavelength_equivalent_width"]["value"] == pytest.approx(FLUX / LEVEL, rel=0.03)
    assert "Width (mÅ)" in str(found)
    assert "from 12 to 13 Å" in found.paragraph
    table = found.to_table()
    assert table["wavelength"].unit == table["width"].unit == units.AA
    assert table["width"][0] == width["value"]
    assert r"\mathring{A}" in found.to_latex()


@pytest.mark.parametrize("alpha", [0.00135, 0.5])
def test_a_dip_that_empties_a_bin_gets_its_interval(shared, alpha):
    folder = shared / "chandra-hetg"
    files = {"rmf": folder / "meg_1.rmf.gz", "arf": folder / "3c120_meg_1.arf.gz", "bkg": "none"}
    data = so.load(folder / "3c120_meg_1.pha.gz", **files).select("10:20A")
    line = "gaussian(LineE=uniform(13.3A, 13.6A), Sigma=fixed(0))"
    options = {"compute": "p-value", "sims": 20, "max_lines": 1, "seed": 1, "workers": 1}
    found = so.find_lines(data, "powerlaw", line, kind="absorption", alpha=alpha, **options)
    best = found.candidates[0]
    assert best.wavelength == pytest.approx(13.46, abs=0.01)
    assert best.significant == (alpha == 0.5)
    problem = best.line.added_to(best.null, best.line.as_searched()).problem
    counts, (index, norm) = problem.observed[0, 0], best.null.x

    def profile(energy):
        """On a grid of depths up to the wall, with the best norm in closed form."""
        continuum, dip = problem.predict(np.array([[index, norm, energy, 0], [index, 0, energy, 1]]))[:, 0]
        depths = np.linspace(0.4, 1 - 1e-9, 100) * np.min(continuum[dip > 0] / dip[dip > 0])
        shapes = continuum - depths[:, None] * dip
        return np.min(-2 * np.log(shapes / shapes.sum(axis=1, keepdims=True)) @ counts)

    lowest, *ends = map(profile, best.measures.energy)
    assert np.subtract(ends, lowest) == pytest.approx([1, 1], abs=0.1)


def test_a_fit_gives_wavelengths_and_draws_counts_per_angstrom(grating):
    best = so.fit(grating.with_axis("wavelength"), "powerlaw + gaussian(LineE=12.48A, Sigma=20mA)", workers=1)
    errors = best.errors(method="projection", workers=1)
    energy, quantities = errors["LineE"], errors.to_dict()["quantities"]
    place = quantities["gaussian.LineE as wavelength"]
    assert (place["lower"], place["upper"]) == pytest.approx((HC / energy.upper, HC / energy.lower))
    assert quantities["gaussian.Sigma as wavelength"]["value"] == pytest.approx(SIGMA, rel=0.03)
    assert best.converted()["gaussian.LineE as wavelength"]["value"] == pytest.approx(PLACE, abs=1e-3)
    ax = Figure().subplots()
    plot_spectrum(ax, best)
    assert (ax.get_xlabel(), ax.get_xlim()) == ("Wavelength (Å)", pytest.approx((12, 13)))
    places, heights = ax.lines[1].get_data()
    assert (np.median(heights), places[heights.argmax()]) == pytest.approx((LEVEL, PLACE), rel=1e-3)
