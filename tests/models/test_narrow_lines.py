"""Lines narrower than a response's energy bins: shared among them smoothly, and free to move and widen."""

from itertools import pairwise

import numpy as np
import pytest
from models.evaluating import assert_derivatives, photons
from scipy.integrate import quad
from scipy.interpolate import BSpline
from scipy.special import logsumexp, ndtr, voigt_profile
from scipy.stats import cauchy, norm

import specodds as so
from specodds.engine.analysis import Analysis
from specodds.engine.optimiser import minimise
from specodds.examples import DEMO

EVEN = np.linspace(1, 9, 81)
GRIDS = {
    "even": EVEN,
    "logarithmic": np.geomspace(1, 9, 90),
    "stepped": np.r_[np.linspace(1, 5, 41), np.linspace(5, 9, 101)[1:]],
}
FLAT = "polynomial(0, c0=fixed(1))"


def through_response(model, lo, hi=None):
    """The model's evaluator on the grid of a response."""
    lo, hi = (lo[:-1], lo[1:]) if hi is None else (lo, hi)
    response = so.Response.from_arrays(lo, hi, np.ones((len(lo), 2)), [1, 5], [5, 9])
    data = so.Spectrum.from_arrays([1, 1], response=response, exposure=1.0)
    return Analysis.of(data, model).problem.segments[0].folds[0].evaluator


def shares(model, lo, hi=None):
    placed = through_response(model, lo, hi)
    return placed.photons(placed.layout.start[None])[0]


def observed(energy, sigma, rng=None, counts=3000, step=0.1, resolution=0.08):
    """A line on a flat continuum, folded exactly, with a response that is tabulated every `step` keV."""
    grid, channels = np.arange(1, 9.001, step), np.linspace(3, 7, 101)
    matrix = np.diff(ndtr((channels - (grid[1:] + grid[:-1])[:, None] / 2) / resolution))
    response = so.Response.from_arrays(grid[:-1], grid[1:], matrix, channels[:-1], channels[1:])
    mean = 100 + counts * np.diff(ndtr((channels - energy) / np.hypot(sigma, resolution)))
    seen = np.round(mean) if rng is None else rng.poisson(mean)
    return so.Spectrum.from_arrays(seen, response=response, exposure=1.0)


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
@pytest.mark.parametrize("sigma", [0, 1e-30, 1e-6, 0.005, 0.019])
def test_a_narrow_line_keeps_its_photons_and_centroid(grid, sigma):
    placed = through_response(f"gaussian(LineE=5, Sigma=fixed({sigma}), norm=fixed(1))", grid)
    energies = np.r_[np.linspace(4.7, 5.3, 61), grid[np.abs(grid - 5) < 0.3]]
    found = placed.photons(energies[:, None])
    assert found.min() >= 0
    np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-10)
    np.testing.assert_allclose(found @ (grid[1:] + grid[:-1]) / 2, energies, atol=1e-9)


def test_the_observed_variance_grows_from_a_quarter_bin_to_that_of_the_integrals():
    placed = through_response("gaussian(LineE=5, Sigma=0.1, norm=fixed(1))", EVEN)
    sigmas, centres = np.linspace(0, 0.15, 151), (EVEN[1:] + EVEN[:-1]) / 2
    for energy in (5.0, 5.02, 5.05):
        found = placed.photons(np.column_stack([np.full(151, energy), sigmas]))
        variance = found @ (centres - energy) ** 2
        np.testing.assert_allclose(found @ centres, energy, atol=1e-5)
        assert (np.diff(variance) > 0.6 * np.diff(sigmas**2)).all()
        np.testing.assert_allclose(variance[:50], sigmas[:50] ** 2 + 0.1**2 / 4)
        np.testing.assert_allclose(variance[100:], sigmas[100:] ** 2 + 0.1**2 / 12, rtol=1e-6)


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
@pytest.mark.parametrize(
    ("model", "density"),
    [
        ("gaussian(LineE=5.01, Sigma=0.015, norm=1)", norm(5.01, 0.015).pdf),
        (
            "lorentz(LineE=5.01, Width=0.02, norm=1)",
            lambda e: cauchy.pdf(e, 5.01, 0.01) / cauchy.sf(0, 5.01, 0.01),
        ),
        (
            "voigt(LineE=5.01, Sigma=0.01, Gamma=0.02, norm=1)",
            lambda e: voigt_profile(e - 5.01, 0.01, 0.01) / cauchy.sf(0, 5.01, 0.01),
        ),
        ("gabs(LineE=5.01, Sigma=0.01, Strength=0.02)", lambda e: np.expm1(-0.02 * norm.pdf(e, 5.01, 0.01))),
    ],
    ids=["gaussian", "lorentz", "voigt", "gabs"],
)
def test_shares_are_integrals_over_quadratic_splines(grid, model, density):
    found = shares(f"{model}*{FLAT}", grid) - np.diff(grid) if "gabs" in model else shares(model, grid)
    for i in np.searchsorted(grid, 5.01) + np.arange(-3, 2):
        spline = BSpline.basis_element(grid[i - 1 : i + 3])
        pieces = (
            quad(lambda e, b=spline: density(e) * b(e), *ends)[0] for ends in pairwise(grid[i - 1 : i + 3])
        )
        assert found[i] == pytest.approx(sum(pieces), abs=1e-8)


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
@pytest.mark.parametrize("width", [0.003, 0.03, 0.07, 0.2])
@pytest.mark.parametrize(
    "model",
    [
        "gaussian(LineE=5.013, Sigma={}, norm=2)",
        "zgauss(LineE=5.513, Sigma={}, Redshift=free(0.1), norm=2)",
        "lorentz(LineE=5.013, Width={}, norm=2)",
        "voigt(LineE=5.013, Sigma={}, Gamma=0.02, norm=2)",
        "voigt(LineE=5.013, Sigma=0.02, Gamma={}, norm=2)",
        "gabs(LineE=5.013, Sigma={}, Strength=0.02)*" + FLAT,
    ],
)
def test_derivatives_and_totals_hold_while_the_sharing_fades(grid, model, width):
    placed = through_response(model.format(width), grid)
    assert_derivatives(placed)
    plain = photons(model.format(width), grid[:-1], grid[1:])
    assert shares(model.format(width), grid).sum() == pytest.approx(plain.sum(), rel=1e-5)


@pytest.mark.parametrize("shape", ["gaussian(Sigma=fixed(0), norm=1)", "lorentz(Width=fixed(0), norm=1)"])
def test_a_delta_has_one_slope_on_both_sides_of_an_edge(shape):
    placed = through_response(shape, EVEN)
    slopes = placed.expand(np.array([[EVEN[40] + step, 1] for step in (-1e-9, 0, 1e-9)]), [0, 1])[:, 1]
    np.testing.assert_allclose(slopes[:, 38:42], [[0, -10, 10, 0]] * 3, atol=1e-6)


@pytest.mark.parametrize(
    "model", ["gaussian(LineE=5.01, Sigma=0.1, norm=1)", "lorentz(LineE=5.01, Width=0.31, norm=1)"]
)
def test_a_resolved_line_is_integrated(model):
    np.testing.assert_allclose(shares(model, EVEN), photons(model, EVEN[:-1], EVEN[1:]), atol=1e-14)


def test_a_line_fades_into_a_gap_and_off_the_grid():
    kept = np.r_[0:30, 40:80]
    for energy in (0.85, 0.97, 1.04, 3.98, 4.05, 4.5, 4.93, 8.99, 9.06):
        model, longer = f"gaussian(LineE={energy}, Sigma=0, norm=1)", np.linspace(0.5, 9.5, 91)
        np.testing.assert_allclose(
            shares(model, EVEN[kept], EVEN[kept + 1]), shares(model, longer)[kept + 5], atol=1e-12
        )


def test_subsets_and_windows_of_the_grid_get_the_same_shares():
    placed = through_response("zgauss(LineE=5.5, Sigma=0.01, Redshift=free(0.1), norm=1)", GRIDS["stepped"])
    x = np.array([[5.5, 0, 0.1, 1], [5.4, 0.02, 0.09, 2], [5.6, 0.06, 0.11, 1]])
    whole, some = placed.expand(x, placed.columns), np.array([3, 39, 41, 42])
    np.testing.assert_array_equal(placed.on(some).expand(x, placed.columns), whole[:, :, some])
    for row, (first, end) in enumerate(zip(*placed.support(x), strict=True)):
        inside = placed.photons(x[row, None], np.arange(first, end)[None])
        assert inside.sum() == pytest.approx(whole[row, 0].sum(), rel=1e-8)


def test_a_table_keeps_a_delta_in_one_bin():
    table = so.Spectrum.from_arrays(np.ones(80), e_lo=EVEN[:-1], e_hi=EVEN[1:])
    problem = Analysis.of(table, "gaussian(Sigma=fixed(0))").problem
    np.testing.assert_array_equal(problem.predict(np.array([[5.01, 1.0]]))[0, 0], np.arange(80) == 40)


@pytest.mark.parametrize("energy", [5.0, 5.02, 5.05, 5.09])
@pytest.mark.parametrize(
    "line",
    [
        "gaussian(LineE=4.9, Sigma=fixed(0))",
        "lorentz(LineE=4.9, Width=fixed(1e-5))",
        "voigt(LineE=4.9, Sigma=fixed(0.002), Gamma=fixed(1e-5))",
    ],
)
def test_a_fit_places_a_line_far_within_a_bin_as_wide_as_the_resolution(line, energy):
    fit = so.fit(observed(energy, 0), f"polynomial(0) + {line}")
    assert fit["LineE"] == pytest.approx(energy, abs=0.004)


@pytest.mark.parametrize("start", [0, 1e-20, 1e-7])
def test_a_free_width_leaves_zero(start):
    problem = Analysis.of(observed(5.02, 0.15), "polynomial(0) + gaussian").problem
    found = minimise(problem, np.array([[2500, 5.02, start, 3000]]))
    assert found.converged[0]
    assert found.x[0, 2] == pytest.approx(np.sqrt(0.15**2 - 0.1**2 / 12), rel=0.01)


def test_a_delta_moves_to_the_minimum_of_the_example():
    data, model = so.load(DEMO).select(0.5, 8), "tbabs*(powerlaw+gaussian(LineE={}, Sigma=fixed(0)))"
    fit = so.fit(data, model.format(6.3))
    held = [so.fit(data, model.format(f"fixed({energy})")).deviance for energy in np.arange(6.36, 6.45, 0.01)]
    assert min(held) - 0.1 < fit.deviance <= min(held) < 283.6


@pytest.mark.parametrize("counts", [60, 3000])
def test_the_evidence_follows_a_delta_within_a_bin(counts):
    data = observed(5.03, 0, np.random.default_rng(1), counts)
    null = "polynomial(0, c0=fixed(2500))"
    model = f"{null} + gaussian(LineE=uniform(4.5, 5.5), Sigma=fixed(0), norm=uniform(0, {2 * counts}))"
    middles = (np.arange(300) + 0.5) / 300
    x = np.stack(np.meshgrid(4.5 + 0.5 * np.r_[middles, 1 + middles], 2 * counts * middles[1::3]), axis=-1)
    deviances = Analysis.of(data, model).problem.value(x.reshape(-1, 2))
    exact = logsumexp((so.fit(data, null).deviance - deviances) / 2) - np.log(len(deviances))
    with_line, without = (so.evidence(data, each, seed=1, workers=1).log_evidence for each in (model, null))
    assert with_line - without == pytest.approx(exact, abs=0.03)


def test_the_search_ends_at_the_fit_of_a_delta_between_bins():
    data = observed(5.023, 0, np.random.default_rng(1), counts=600)
    found = so.find_lines(data, "polynomial(0)", compute="p-value", sims=20, seed=1, workers=1).candidates[0]
    null, fit = so.fit(data, "polynomial(0)"), so.fit(data, "polynomial(0) + gaussian(Sigma=fixed(0))")
    assert found.delta_statistic == pytest.approx(null.deviance - fit.deviance, abs=0.05)
    assert found.energy == pytest.approx(fit["LineE"], abs=0.002)


def test_the_interval_on_the_energy_of_a_delta_covers():
    rng, covered = np.random.default_rng(1), 0
    for energy in rng.uniform(4.9, 5.1, 40):
        data = observed(energy, 0, rng, counts=600, step=0.05)
        fit = so.fit(data, "polynomial(0) + gaussian(LineE=5, Sigma=fixed(0))")
        interval = fit.errors("LineE", level=0.9, seed=1, workers=1)["LineE"]
        covered += interval.lower < energy < interval.upper
    assert 32 <= covered < 40


@pytest.mark.parametrize("sigma", [0.15, 0.21, 0.5, 1.1, 2.5])
def test_wide_lines_hold_their_integrals_on_both_sides_of_the_change_to_a_series(sigma):
    profile = norm(5.03, sigma)
    emitted = shares(f"gaussian(LineE=5.03, Sigma={sigma}, norm=1)", EVEN)
    assert emitted == pytest.approx(-np.diff(profile.sf(EVEN)) / profile.sf(0), rel=1e-7, abs=1e-11)
    nodes, weights = np.polynomial.legendre.leggauss(20)
    depths = 2 * profile.pdf(EVEN[:-1, None] + 0.05 * (1 + nodes)) / profile.sf(0)
    passed = shares(f"gabs(LineE=5.03, Sigma={sigma}, Strength=2)*{FLAT}", EVEN)
    assert passed == pytest.approx(0.05 * np.exp(-depths) @ weights, abs=1e-8)


def test_lines_on_a_continuum_lose_nothing_where_they_are_left_out():
    lines = "gaussian(LineE=1.1, Sigma=0.02) + gaussian(LineE=5, Sigma=0.2) + gaussian(LineE=12, Sigma=0.1)"
    placed = through_response(f"constant*tbabs*(powerlaw + {lines})", EVEN)
    x = placed.layout.start * np.random.default_rng(0).uniform(0.97, 1.03, (40, len(placed.columns)))

    def expanded(rows):
        totals = np.zeros((len(rows), len(placed.columns), len(placed.columns)))
        planes = placed.expand(rows, placed.columns, None, (np.linspace(1, 2, 80), totals))
        return np.hstack([planes.reshape(len(rows), -1), totals.reshape(len(rows), -1)])

    alone = np.concatenate([expanded(row[None]) for row in x])
    np.testing.assert_allclose(expanded(x), alone, rtol=1e-10, atol=1e-13)
