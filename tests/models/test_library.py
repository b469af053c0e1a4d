"""Each component against its defining formula."""

import itertools
from functools import cache, partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models.evaluating import assert_derivatives, evaluator, photons, quadrature
from scipy.integrate import quad
from scipy.special import k0e, ndtr, voigt_profile
from scipy.stats import cauchy, norm

from specodds.exceptions import InputError
from specodds.models import COMPONENTS, fixed, free, polynomial


def normal(e, centre, sigma):
    return np.exp(-0.5 * ((e - centre) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))


def disc(e, tin, p):
    def ring(log_t):
        return np.exp(-2 / p * log_t) / np.expm1(e / tin * np.exp(-log_t))

    return 0.75 / p * e**2 * quad(ring, np.log(e / (e + 80 * tin)), 0, epsabs=0, epsrel=1e-9)[0]


def band(e, a, b, cut):
    if e < (a - b) * cut:
        return (e / 100) ** a * np.exp(-e / cut)
    return ((a - b) * cut / 100) ** (a - b) * np.exp(b - a) * (e / 100) ** b


def cyclotron(e, centre, width):
    return (width * e / centre) ** 2 / ((e - centre) ** 2 + width**2)


@cache
def voigt_above_zero(centre, sigma, fwhm):
    return 0.5 + quad(voigt_profile, 0, centre, (sigma, fwhm / 2), points=[9 * sigma], epsabs=1e-12)[0]


FORMULAS = {
    "powerlaw": lambda e, g: e**-g,
    "zpowerlw": lambda e, g, z: (e * (1 + z)) ** -g,
    "cutoffpl": lambda e, g, cut: e**-g * np.exp(-e / cut),
    "bknpower": lambda e, g1, b, g2: e**-g1 if e < b else b ** (g2 - g1) * e**-g2,
    "logpar": lambda e, a, b, p: (e / p) ** (-a - b * np.log10(e / p)),
    "polynomial": lambda e, c0, c1: c0 + c1 * e,
    "bbody": lambda e, t: 8.0525 * e**2 / (t**4 * np.expm1(e / t)),
    "bbodyrad": lambda e, t: 1.0344e-3 * e**2 / np.expm1(e / t),
    "diskbb": lambda e, t: 2.77e-3 * disc(e, t, 0.75),
    "diskpbb": lambda e, t, p: 2.78e-3 * disc(e, t, p),
    "bkn2pow": lambda e, g1, b1, g2, b2, g3: (
        e**-g1 * max(e / b1, 1) ** (g1 - g2) * max(e / max(b1, b2), 1) ** (g2 - g3)
    ),
    "grbm": band,
    "pegpwrlw": lambda e, g, a, b: e**-g * (2 - g) / (b ** (2 - g) - a ** (2 - g)) / 1602.176634,
    "voigt": lambda e, c, s, w: voigt_profile(e - c, s, w / 2) / voigt_above_zero(c, s, w),
    "highecut": lambda e, c, fold: np.exp(min(c - e, 0) / fold),
    "smedge": lambda e, c, tau, a, w: np.exp(tau * (e / c) ** a * np.expm1(min(c - e, 0) / w)),
    "cyclabs": lambda e, d, c, w, d2, w2: np.exp(-d * cyclotron(e, c, w) - d2 * cyclotron(e, 2 * c, w2)),
    "gaussian": lambda e, c, s: normal(e, c, s) / norm.cdf(c / s),
    "zgauss": lambda e, c, s, z: normal(e * (1 + z), c, s),
    "lorentz": lambda e, c, w: (
        w / (2 * np.pi) / ((e - c) ** 2 + w**2 / 4) / (0.5 + np.arctan(2 * c / w) / np.pi)
    ),
    "gabs": lambda e, c, s, depth: np.exp(-depth * normal(e, c, s) / ndtr(c / s)),
    "edge": lambda e, c, tau: np.exp(-tau * (e / c) ** -3) if e > c else 1.0,
    "constant": lambda e, factor: factor,
}
FAINT_GABS = ("gabs", 6.404, 0.001, 0.0005)
CASES = [
    ("powerlaw", 1.0),
    ("powerlaw", 1.7),
    ("powerlaw", -2.5),
    ("zpowerlw", 1.9, 0.7),
    ("cutoffpl", 1.4, 8.0),
    ("cutoffpl", -2.5, 0.05),
    ("cutoffpl", 9.0, 400.0),
    ("bknpower", 1.0, 3.013, 2.6),
    ("bknpower", 2.5, 0.77, -0.5),
    ("logpar", 2.1, 0.4, 1.5),
    ("logpar", 0.5, 3.9, 3.0),
    ("logpar", 3.5, -1.0, 1.0),
    ("polynomial", 2.0, -0.003),
    ("bbody", 0.08),
    ("bbody", 30.0),
    ("bbodyrad", 1.2),
    ("diskbb", 1.1),
    ("diskbb", 0.1),
    ("gaussian", 6.404, 0.002),
    ("gaussian", 0.4, 0.5),
    ("zgauss", 6.4, 0.05, 1.13),
    ("lorentz", 6.404, 0.003),
    ("lorentz", 0.4, 1.5),
    FAINT_GABS,
    ("gabs", 6.404, 0.01, 1.0),
    ("gabs", 3.013, 0.002, 300.0),
    ("gabs", 5.0, 1.5, 2.0),
    ("edge", 3.013, 0.7),
    ("edge", 0.77, 9.5),
    ("constant", 1.3),
    ("gabs", 1.0, 1.5, 2.0),
    ("diskpbb", 1.1, 0.57),
    ("bkn2pow", 1.0, 0.77, 2.6, 3.013, -0.5),
    ("grbm", 0.3, -0.4, 11.0),
    ("grbm", -1.9, -2.2, 10.04),
    ("pegpwrlw", 1.7, 0.5, 7.0),
    ("voigt", 6.404, 0.004, 0.003),
    ("voigt", 0.4, 0.5, 1.5),
    ("highecut", 3.013, 7.0),
    ("highecut", 0.77, 0.03),
    ("smedge", 3.013, 2.0, -2.67, 7.0),
    ("smedge", 0.77, 5.0, -1.0, 0.02),
    ("cyclabs", 1.5, 3.0, 1.1, 0.7, 2.0),
    ("cyclabs", 30.0, 50.0, 2.0, 2.0, 20.0),
]
NARROW = np.array([0.1, 0.3, 0.76, 1.0, 2.99, 3.0, 3.01, 3.02, 5.0, 6.39, 6.4, 6.41, 9.0])
LO = np.r_[NARROW, 0.05, 0.5, 2.0, 6.0, 1.0, 20.0]
HI = np.r_[NARROW + 0.02, 100.0, 1.0, 10.0, 7.0, 1.08, 200.0]


def specs_of(name):
    return [spec for spec in COMPONENTS[name].outline().parameters if spec.role != "norm"]


def component(name, *values, setting=free):
    return COMPONENTS[name](**{spec.name: setting(v) for spec, v in zip(specs_of(name), values, strict=True)})


def kinks_of(name, values):
    if name == "zgauss":
        values = np.array(values) / (1 + values[2])
    if name in ("gaussian", "zgauss", "lorentz", "voigt", "gabs"):
        return values[0] + values[1] * np.array([-300, -30, -9, -4, 0, 4, 9, 30, 300])
    return [(values[0] - values[1]) * values[2]] if name == "grbm" else values


each_case = pytest.mark.parametrize("case", CASES, ids=str)


@each_case
def test_bins_hold_the_integral_of_the_formula(case):
    name, *values = case
    expected = quadrature(lambda e: FORMULAS[name](e, *values), LO, HI, kinks_of(name, values))
    floor = 1e-9 * (HI - LO) if name == "gabs" else 1e-250
    for setting in (free, fixed):
        error = np.abs(photons(component(*case, setting=setting), LO, HI) - expected)
        np.testing.assert_array_less(error, 1e-6 * np.abs(expected) + floor)


@each_case
def test_points_hold_the_formula(case):
    name, *values = case
    expected = [FORMULAS[name](e, *values) for e in NARROW]
    np.testing.assert_allclose(photons(component(*case), NARROW), expected, rtol=3e-7, atol=1e-250)


@each_case
@pytest.mark.parametrize("points", [False, True])
def test_derivatives(case, points):
    at = np.r_[NARROW + 0.0047, 3.003, 6.36]
    placed = evaluator(component(*case), *((at, at) if points else (LO, HI)))
    # The slope of the table behind diskbb is good to 1e-3; the analytic derivative is better.
    # The difference that so faint a gabs makes to a bin of 100 keV is rounded to 2e-4, even at this step.
    if case == FAINT_GABS:
        assert_derivatives(placed, tolerance=1e-3, location_step=1e-7)
    else:
        assert_derivatives(placed, tolerance=1e-3 if case[0] == "diskbb" else 2e-5)


@each_case
def test_a_row_depends_on_neither_its_batch_nor_its_window(case):
    placed = evaluator(component(*case), LO, HI)
    x = placed.layout.start * np.array([[1.0], [0.6], [1.02]])
    window = np.array([[0, 13, 6], [10, 2, 15], [17, 7, 6]])
    together = placed.expand(x, placed.columns, window)
    for row, bins in enumerate(window):
        alone = placed.expand(x[[row]], placed.columns)[0][:, bins]
        np.testing.assert_allclose(together[row], alone, rtol=1e-8, atol=1e-250)


@given(st.sampled_from(CASES), st.floats(0.1, 12), st.floats(1e-3, 3), st.floats(0.01, 0.99))
def test_two_parts_of_a_bin_add_up_to_it(case, lo, span, share):
    hi = lo * np.exp(span)
    cut = lo + share * (hi - lo)
    whole, left, right = photons(component(*case), [lo, lo, cut], [hi, cut, hi])
    assert left + right == pytest.approx(whole, rel=2e-6, abs=1e-9 if case[0] == "gabs" else 1e-200)


@pytest.mark.parametrize(
    ("name", "points"),
    [
        (name, points)
        for name, points in itertools.product(COMPONENTS, [False, True])
        if "table" not in name
        and name != "smooth"  # which needs knots, and has a test of its own
        and not COMPONENTS[name].build().meter  # whose band cannot be free
        and not (points and COMPONENTS[name].build().convolves)
    ],
)
def test_no_corner_of_the_limits_gives_nan_or_a_negative_flux(name, points):
    edges = np.r_[1e-10, np.geomspace(0.01, 1e11, 27), 6.5]
    edges.sort()
    specs = specs_of(name)
    placed = evaluator(
        component(name, *(s.default for s in specs)), edges[:-1], edges[:-1] if points else edges[1:]
    )
    corners = [
        [*np.clip([-1e15, 1e-300, 1e-9, p.spec.default, 1e15], p.lower, p.upper)]
        if p.spec.role != "norm"
        else [1.0]
        for p in placed.layout.free
    ]
    if len(corners) > 10:  # a plasma's abundances have billions
        rows = np.column_stack([np.random.default_rng(i).choice(own, 100) for i, own in enumerate(corners)])
    else:
        rows = np.unique(list(itertools.product(*corners)), axis=0)
    result = placed.expand(rows, placed.columns)
    assert not np.isnan(result).any()
    assert name == "polynomial" or result[:, 0].min() >= 0


def test_gamma_ray_energies():
    edges = np.geomspace(7e8, 3e10, 9)
    for name, *values in [("logpar", 2.4, 0.37, 1e9), ("cutoffpl", 2.3, 1e10), ("bknpower", 2.0, 3e9, 3.0)]:
        expected = quadrature(
            partial(lambda f, v, e: f(e, *v), FORMULAS[name], values), edges[:-1], edges[1:], values
        )
        np.testing.assert_allclose(
            photons(component(name, *values), edges[:-1], edges[1:]), expected, rtol=1e-6
        )


@pytest.mark.parametrize(
    "line", ["gaussian(LineE=2.5, Sigma=0, norm=3)", "lorentz(LineE=2.5, Width=0, norm=3)"]
)
def test_a_line_without_width_fills_one_bin(line):
    np.testing.assert_allclose(photons(line, [1, 2, 3], [2, 3, 4]), [0, 3, 0], atol=1e-50)


def test_a_line_at_low_energy_keeps_its_whole_flux():
    assert photons("gaussian(LineE=0.1, Sigma=1)", [0], [50]) == pytest.approx(1)
    share = (cauchy.cdf(49.9) - cauchy.cdf(-0.1)) / cauchy.sf(-0.1)
    assert photons("lorentz(LineE=0.1, Width=2)", [0], [50]) == pytest.approx(share)


def test_a_redshifted_line_arrives_dilated_as_in_xspecs_code():
    flux = photons("zgauss(LineE=6.4, Sigma=0.01, Redshift=1, norm=3)", [3, 6], [3.4, 7])
    np.testing.assert_allclose(flux, [1.5, 0], atol=1e-12)


def test_bbody_has_the_luminosity_of_its_norm():
    edges = np.geomspace(1e-3, 100, 5000)
    erg_per_cm2 = (
        1.602177e-9 * photons("bbody(kT=2)", edges[:-1], edges[1:]) @ np.sqrt(edges[:-1] * edges[1:])
    )
    assert erg_per_cm2 * 4 * np.pi * 3.0857e22**2 == pytest.approx(1e39, rel=3e-3)


def test_bremsstrahlung_has_the_known_gaunt_factors():
    u = np.array([0.01, 0.3, 1.0, 5.0])

    def gaunt(kt):
        return photons(f"bremss(kT=free({kt}, 1, 1e5))", u * kt) * u * kt**1.5 * np.exp(u) / (1 + 4 * 0.085)

    np.testing.assert_allclose(gaunt(1e4), np.sqrt(3) / np.pi * k0e(u / 2), rtol=4e-3)  # Born's limit
    edges = np.geomspace(1e-8, 1, 2000)
    power = photons("bremss(kT=0.0272)", edges[:-1], edges[1:]) @ np.sqrt(edges[:-1] * edges[1:])
    assert power / (1.34 * np.sqrt(0.0272)) == pytest.approx(1.44, abs=0.01)  # the peak of their mean
    assert_derivatives(evaluator("bremss(kT=3)", LO, HI))


def test_a_pegged_power_law_at_one_energy_or_none():
    microjansky = 1e-29 / 6.62607015e-27  # in keV/keV/cm²/s
    assert 2 * photons("pegpwrlw(PhoIndex=1.5, eMin=2, eMax=2)", [2.0]) == pytest.approx(microjansky)
    assert photons("pegpwrlw(PhoIndex=2, eMin=0)", [2.0]) == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("model", "same"),
    [
        (
            "bkn2pow(PhoIndx1=1, BreakE1=4, BreakE2=2, PhoIndx3=3)",
            "bknpower(PhoIndx1=1, BreakE=4, PhoIndx2=3)",
        ),
        ("grbm(alpha=-2.5, beta=-2, norm=1)", "powerlaw(PhoIndex=2, norm=1e4)"),
        ("voigt(LineE=3, Sigma=0.1, Gamma=0)", "gaussian(LineE=3, Sigma=0.1)"),
        ("voigt(LineE=3, Sigma=0, Gamma=0.1)", "lorentz(LineE=3, Width=0.1)"),
    ],
)
def test_limiting_cases(model, same):
    np.testing.assert_allclose(photons(model, LO, HI), photons(same, LO, HI), rtol=1e-9, atol=1e-13)


def test_polynomial_at_negative_and_zero_x():
    model, x = polynomial(c0=2, c1=-3, c3=0.5, c2=0), np.array([-4.0, 0.0, 1e-3, 7.0])
    np.testing.assert_allclose(photons(model, x), 2 - 3 * x + 0.5 * x**3, rtol=1e-14)
    np.testing.assert_allclose(photons(model, [-2, 0], [0, 2]), [4 + 6 - 2, 4 - 6 + 2], atol=1e-14)


def test_polynomial_degree():
    assert repr(polynomial()) == "polynomial(degree=1)"
    assert repr(polynomial(2)) == repr(polynomial(DEGREE=2)) == "polynomial(degree=2)"
    assert repr(polynomial(C3=1)) == "polynomial(degree=3, c3=1)"
    with pytest.raises(InputError, match="no parameter c3"):
        polynomial(2, c3=1)
    for degree in (-1, 1.5, 21):
        with pytest.raises(InputError, match="whole number from 0 to 20"):
            polynomial(degree)


def test_a_surface_is_scipys_spline_and_holds_its_last_value():
    from scipy.interpolate import RectBivariateSpline

    from specodds.models.library.surface import Surface

    rng, grids = np.random.default_rng(1), (np.linspace(-2, 3, 9), np.linspace(1, 8, 15))
    table = rng.normal(size=(9, 15))
    surface, spline = Surface.through(*grids, table), RectBivariateSpline(*grids, table, kx=5, ky=5)
    first, second = np.r_[-2, 3, rng.uniform(-2, 3, 30)][:, None], np.r_[1, 8, rng.uniform(1, 8, 30)]
    theirs = [spline.ev(first, second, dx, dy) for dx, dy in ((0, 0), (1, 0), (0, 1))]
    np.testing.assert_allclose(surface.at(first, second), theirs, atol=1e-9)
    np.testing.assert_allclose(surface.at(np.array([9.0]), np.array([0.0]))[:, 0], [table[-1, 0], 0, 0])
