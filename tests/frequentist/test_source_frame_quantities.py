"""Luminosities, rest-frame quantities and the equivalent widths of factors, against independent answers."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from astropy import cosmology, units
from astropy.table import Table
from scipy.integrate import quad
from spectra import RESPONSE

import specodds as so
from specodds.examples import DEMO

BLANK = so.Spectrum.blank(RESPONSE, exposure=5e4)
ERG_PER_KEV = units.keV.to(units.erg)


@pytest.fixture(scope="module")
def data():
    return so.simulate(BLANK, "tbabs(nH=0.3)*cutoffpl(PhoIndex=1.7, HighECut=10, norm=1e-3)", seed=2).select(
        0.5, 7
    )


def sphere(distance):
    return 4 * math.pi * distance.to_value("cm") ** 2


@pytest.mark.parametrize(
    ("model", "redshift"),
    [
        ("tbabs*cutoffpl(HighECut=fixed(10))", 1.5),
        ("tbabs*zcutoffpl(HighECut=fixed(25))", 1.5),
        ("tbabs*zcutoffpl(HighECut=fixed(25), Redshift=1.5)", None),
        ("tbabs*zashift*cutoffpl(HighECut=fixed(25))", 1.5),
        ("tbabs*zashift(Redshift=1.5)*cutoffpl(HighECut=fixed(25))", None),
    ],
)
def test_a_luminosity_is_the_integral_in_every_spelling(data, model, redshift):
    plain = so.fit(data, "tbabs*cutoffpl(HighECut=fixed(10))")
    flux = quad(
        lambda e: plain["norm"] * e ** (1 - plain["PhoIndex"]) * math.exp(-e / 10), 2 / 2.5, 10 / 2.5
    )[0]
    expected = sphere(cosmology.Planck18.luminosity_distance(1.5)) * flux * ERG_PER_KEV
    assert so.fit(data, model, redshift=redshift).luminosity(2, 10) == pytest.approx(expected, rel=2e-4)


def test_distances_are_astropys(data):
    best = so.fit(data, "tbabs*powerlaw", redshift=1)
    flux, flat = best.flux(1, 5, unabsorbed=True), cosmology.FlatLambdaCDM(70, 0.3).luminosity_distance(1)
    for options, distance in [
        ({"cosmology": "wmap9"}, cosmology.WMAP9.luminosity_distance(1)),
        ({"cosmology": cosmology.WMAP7}, cosmology.WMAP7.luminosity_distance(1)),
        ({"cosmology": "H0=70, Om=0.3"}, flat),
        ({"cosmology": (70, 0.3)}, flat),
        ({"cosmology": "70 0 0.7"}, flat),
        (
            {"cosmology": "50 0.5 0"},
            2 * 299_792.458 / 50 * (2 - math.sqrt(2)) * units.Mpc,
        ),  # Mattig's formula
        ({"distance": "8.5kpc"}, 8.5 * units.kpc),
    ]:
        assert best.luminosity(2, 10, **options) == pytest.approx(sphere(distance) * flux, rel=1e-6)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("powerlaw", {}, "needs a distance"),
        ("powerlaw", {"distance": 8}, "with its unit"),
        ("powerlaw", {"redshift": 1, "cosmology": "0.7 0.3"}, "km/s/Mpc"),
        ("powerlaw", {"redshift": 1, "cosmology": "Plank18"}, "Planck18"),
        ("ztbabs(Redshift=0.5)*zpowerlw(Redshift=1)", {}, "several redshifts"),
    ],
)
def test_an_unclear_distance_is_refused(data, model, options, message):
    with pytest.raises(so.InputError, match=message):
        so.fit(data, model).luminosity(2, 10, **options)


def test_intervals_of_a_luminosity_are_the_fluxs(data):
    best = so.fit(data, "powerlaw", redshift=1)
    result = so.errors(best, flux=(1, 15), luminosity=(2, 30), seed=1, workers=1).to_dict()
    found, flux = result["parameters"]["luminosity 2:30"], result["quantities"]["flux 1-15 keV"]
    area = sphere(cosmology.Planck18.luminosity_distance(1))
    assert [found[end] for end in ("lower", "upper")] == pytest.approx(
        [area * flux["lower"], area * flux["upper"]], rel=1e-3
    )
    assert "extrapolated_luminosity" in [doubt["code"] for doubt in result["doubts"]]


def _gabs(energy, sigma, strength):
    return lambda e: (
        strength / (sigma * math.sqrt(2 * math.pi)) * math.exp(-(((e - energy) / sigma) ** 2) / 2)
    )


@pytest.mark.parametrize(
    ("factor", "depth", "ends"),
    [
        ("gabs(LineE=fixed(3), Sigma=fixed(0.1), Strength=fixed(0.3))", _gabs(3, 0.1, 0.3), (2, 4)),
        (
            "gabs(LineE=fixed(6), Sigma=fixed(0.001), Strength=fixed(0.02))",
            _gabs(6, 0.001, 0.02),
            (5.99, 6.01),
        ),
        ("gabs(LineE=fixed(6.5), Sigma=fixed(1), Strength=fixed(1))", _gabs(6.5, 1, 1), (0, 14)),
        (
            "gabs(LineE=fixed(6), Sigma=fixed(0.2), Strength=fixed(0.6), Redshift=1)",
            _gabs(3, 0.1, 0.3),
            (2, 4),
        ),
        ("edge(edgeE=fixed(6), MaxTau=fixed(0.5))", lambda e: 0.5 * (e / 6) ** -3, (6, np.inf)),
        ("notch(LineE=fixed(3), Width=fixed(0.2), CvrFract=fixed(0.5))", lambda _: math.log(2), (2.9, 3.1)),
        (
            "cyclabs(Depth0=fixed(0.5), E0=fixed(4), Width0=fixed(0.5))",
            lambda e: 0.5 * (0.5 * e / 4) ** 2 / ((e - 4) ** 2 + 0.25),
            None,
        ),
    ],
)
def test_a_factors_equivalent_width_is_its_integral(data, factor, depth, ends):
    best = so.fit(data, f"{factor}*powerlaw")
    expected = quad(lambda e: math.expm1(-depth(e)), *(ends or best.analysis.band))[0]
    assert best.equivalent_width(factor.partition("(")[0]) == pytest.approx(expected, rel=2e-3)


def test_an_uncovered_continuum_fills_a_factor_in(data):
    half = "powerlaw(PhoIndex=fixed(2), norm=fixed(1e-3))"
    line = "gabs(LineE=fixed(6), Sigma=fixed(0.2), Strength=fixed(0.6))"
    best = so.fit(data, f"tbabs*zashift(Redshift=1)*({line}*{half} + {half})")
    expected = quad(lambda e: math.expm1(-_gabs(3, 0.1, 0.3)(e)), 2, 4)[0] / 2
    assert best.equivalent_width("gabs") == pytest.approx(expected, rel=1e-3)
    with pytest.raises(so.InputError, match="no equivalent width"):
        best.equivalent_width("tbabs")


def test_a_fit_shifts_only_what_is_not_in_the_rest_frame():
    data = so.simulate(
        BLANK, "powerlaw(PhoIndex=2, norm=1e-3) + gaussian(LineE=3.2, Sigma=0.05, norm=5e-5)", seed=1
    ).select(2, 5)

    def quantities(line):
        best = so.fit(data, f"powerlaw + {line}", redshift=1)
        result = so.errors(best, equivalent_width=line.partition("(")[0], method="covariance", workers=1)
        return best, result.to_dict()["quantities"]

    observed, plain = quantities("gaussian(LineE=3.2, Sigma=0.05)")
    at_rest, shifted = quantities("zgauss(LineE=6.4, Sigma=0.1)")
    _, moving = quantities("zgauss(LineE=fixed(6), Sigma=0.1, Redshift=free(0.88))")
    assert plain["rest-frame gaussian.LineE"]["value"] == pytest.approx(at_rest["LineE"], abs=1e-3)
    assert "rest-frame zgauss.LineE" not in shifted
    width = shifted["rest-frame equivalent width of zgauss"]["value"]
    assert width == pytest.approx(2 * observed.equivalent_width("gaussian"), rel=1e-3)
    squared = (6 / at_rest["LineE"]) ** 2
    assert moving["zgauss.Redshift as v/c"]["value"] == pytest.approx((squared - 1) / (squared + 1), abs=1e-4)


def test_a_tables_equivalent_width_is_taken_over_the_band(data, shared):
    table = f'mtable("{shared}/table-models/testpcfabs.mod", nH=fixed(1), fract=fixed(0.5))'
    best = so.fit(data, f"{table}*powerlaw(PhoIndex=fixed(0))")
    band = best.analysis.band
    transmitted = best.flux(*band, photons=True) / best["norm"]
    assert best.equivalent_width("mtable") == pytest.approx(transmitted - np.ptp(band), rel=1e-3)


def test_a_posterior_has_luminosities_and_rest_frame_energies():
    model = (
        "powerlaw(PhoIndex=fixed(2)) + gaussian(LineE=uniform(3.1, 3.3), Sigma=fixed(0.05), norm=fixed(5e-5))"
    )
    truth = "powerlaw(PhoIndex=2, norm=1e-3) + gaussian(LineE=3.2, Sigma=0.05, norm=5e-5)"
    data = so.simulate(BLANK, truth, seed=1).select(2, 5)
    result = so.posterior(data, model, redshift=1, effective_samples=400, seed=1, workers=1)
    assert result["rest-frame gaussian.LineE"] == pytest.approx(2 * result["gaussian.LineE"])
    flux = result["powerlaw.norm"] * math.log(10 / 4) * ERG_PER_KEV
    found = result.luminosity(4, 10, component="powerlaw", distance="1 Gpc")
    assert found.median.value == pytest.approx(sphere(1 * units.Gpc) * np.median(flux), rel=1e-4)


def test_a_session_gives_its_cosmology_and_a_catalogue_its_redshifts(cli):
    Path("s.xcm").write_text(f"data {DEMO}\nignore **-0.5 7.-**\nstatistic cstat\ncosmo 60 0 0.6\n")
    options = "--model", "tbabs*powerlaw", "--luminosity", "2:10", "--workers", "1"
    found = json.loads(cli.text("fit", "s.xcm", *options, "--redshift", "0.5", "--json"))["parameters"]
    distance = cosmology.FlatLambdaCDM(60, 0.4).luminosity_distance
    assert found["luminosity 2:10"]["distance_mpc"] == pytest.approx(distance(0.5).value)

    Path("sources.csv").write_text("spectrum,z\ns.xcm,0.5\ns.xcm,2\n")
    cli.text("batch", "fit", "sources.csv", "--output", "out.ecsv", *options, "--redshift", "{z}")
    near, far = Table.read("out.ecsv")
    assert near["luminosity_2:10"] == pytest.approx(found["luminosity 2:10"]["value"])
    ratio = (distance(2) / distance(0.5)).value ** 2 * 2 ** (far["powerlaw.PhoIndex"] - 2)
    assert far["luminosity_2:10"] / near["luminosity_2:10"] == pytest.approx(ratio, rel=1e-4)
