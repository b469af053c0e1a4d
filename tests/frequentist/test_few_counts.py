"""Default intervals from a handful of counts, against Feldman and Cousins (1998) and their construction."""

from functools import cache

import numpy as np
import pytest
from engine.spectra import EDGES, expected, on_ccd, table
from scipy.stats import poisson

from specodds import fit

PUBLISHED = {  # tables II and IV, by level and background: the intervals of 0, 1, 2 and 3 counts
    (0.6827, 0): [(0, 1.29), (0.37, 2.75), (0.74, 4.25), (1.10, 5.30)],
    (0.6827, 1): [(0, 0.54), (0, 1.75), (0.14, 3.25), (0.54, 4.30)],
    (0.6827, 3): [(0, 0.25), (0, 0.50), (0, 1.41), (0, 2.30)],
    (0.9, 0): [(0, 2.44), (0.11, 4.36), (0.53, 5.91), (1.10, 7.42)],
    (0.9, 1): [(0, 1.61), (0, 3.36), (0, 4.91), (0.10, 6.42)],
    (0.9, 3): [(0, 1.08), (0, 1.88), (0, 3.04), (0, 4.42)],
}
FLAT = "powerlaw(PhoIndex=fixed(0))"
LINE = "gaussian(LineE=fixed(3.025), Sigma=fixed(0))"
IRON = "gaussian(LineE=fixed(6.4), Sigma=fixed(0.05))"
WIDTH = EDGES[1] - EDGES[0]


@cache
def belt(level, background, top=9.0):
    """(counts, 2): the intervals by the paper's recipe, which adds counts in order of likelihood ratio."""
    signals, counts = np.arange(0, top, 0.002), np.arange(int(2.5 * top + background))
    chances = poisson.pmf(counts, signals[:, None] + background)
    order = np.argsort(-chances / poisson.pmf(counts, np.maximum(counts, background)), axis=1, kind="stable")
    ranked, accepted = np.take_along_axis(chances, order, axis=1), np.zeros(chances.shape, bool)
    np.put_along_axis(accepted, order, np.cumsum(ranked, axis=1) - ranked < level, axis=1)
    return np.array([signals[column][[0, -1]] if column.any() else (0, 0) for column in accepted.T])


def in_one_bin(count, others=0, **columns):
    counts = np.full(40, others)
    counts[13] = count
    return table(counts, **columns)


def ends(interval, factor=1.0):
    return factor * interval.lower, factor * interval.upper


@pytest.mark.parametrize(("level", "background"), PUBLISHED)
def test_published_table_is_the_construction_with_upper_ends_that_never_rise_with_background(
    level, background
):
    right = belt(level, background)[:4].copy()
    right[:2, 1] = np.max([belt(level, background + more, 5.0)[:2, 1] for more in np.arange(0, 0.7, 0.02)], 0)
    assert right == pytest.approx(np.array(PUBLISHED[level, background]), abs=0.025)


@pytest.mark.parametrize(("level", "background"), PUBLISHED)
def test_line_on_a_known_continuum_gives_the_table(level, background):
    model = f"powerlaw(PhoIndex=fixed(0), norm=fixed({background / WIDTH})) + {LINE}"
    for count, right in enumerate(PUBLISHED[level, background]):
        interval = fit(in_one_bin(count, background), model).errors(level=level)["gaussian.norm"]
        assert ends(interval) == pytest.approx(right, abs=0.012)
        assert (interval.reliable, interval.upper_error) == (True, 0)


@pytest.mark.parametrize("level", [0.6827, 0.9])
@pytest.mark.parametrize("count", [0, 1, 2, 3, 6, 10, 20])
def test_continuum_and_its_flux_through_a_response(count, level):
    model = "powerlaw(PhoIndex=fixed(1.8))"
    per_norm = expected(model, [1.0])
    data = on_ccd(np.random.default_rng(count).multinomial(count, per_norm / per_norm.sum()))
    result = fit(data, model).errors(level=level, flux=(2, 10))
    norm, flux = result.intervals.values()
    assert ends(norm, per_norm.sum()) == pytest.approx(belt(level, 0, 30.0)[count], abs=0.015)
    assert flux.upper / norm.upper == pytest.approx(1.602177e-9 * (10**0.2 - 2**0.2) / 0.2, rel=3e-3)


def test_empty_spectrum_from_the_command_line(cli, shared):
    words = ("--model", "powerlaw(PhoIndex=fixed(1.8))", "--range", "0.5:7", "--level", 0.9)
    answer = cli.json("errors", shared / "cases/no-counts.pha", *words)
    assert answer["parameters"]["powerlaw.norm"]["upper"] == pytest.approx(3.30e-7, rel=3e-3, abs=0)
    assert answer["trusted"]


@pytest.mark.parametrize("level", [0.6827, 0.9])
@pytest.mark.parametrize("background", [0, 1])
@pytest.mark.parametrize("count", range(4))
def test_simulation_finds_the_construction_on_a_measured_background(count, background, level):
    off = {"background": np.full(40, 10**5 * background), "background_scale": 1e-5}
    interval = fit(in_one_bin(count, background, **off), LINE).errors(level=level, seed=1)["norm"]
    assert (interval.simulations, interval.reliable) == (1000, True)
    assert ends(interval) == pytest.approx(belt(level, background)[count], abs=0.04)


@pytest.mark.parametrize("count", range(4))
def test_faint_iron_line_beside_a_free_continuum(count):
    """The continuum is so steep that it has nothing under the line."""
    model = f"powerlaw(PhoIndex=fixed(6)) + {IRON}"
    soft, line = expected(model, [1.0, 0.0]), expected(model, [0.0, 1.0])
    counts = np.random.default_rng(1).multinomial(2000, soft / soft.sum())
    counts[np.argmax(line)] += count
    best = fit(on_ccd(counts), model)
    norm, width = best.errors(
        "gaussian.norm", level=0.9, equivalent_width="gaussian", seed=1
    ).intervals.values()
    # A few per cent of the line's counts fall in a shelf, under the continuum.
    assert ends(norm, line.sum()) == pytest.approx(PUBLISHED[0.9, 0][count], rel=0.1, abs=0.03)
    assert ends(width, best["powerlaw.norm"] * 6.4**-6) == pytest.approx(ends(norm), rel=0.06, abs=1e-9)


def test_monte_carlo_errors_are_the_scatter_between_seeds():
    ratios = []
    for count, others in ((3, 1), (9, 2), (20, 8)):
        best = fit(in_one_bin(count, others), f"{FLAT} + {LINE}")
        found = [best.errors("gaussian.norm", level=0.9, seed=seed, sims=400) for seed in range(25)]
        found = [result["gaussian.norm"] for result in found]
        stated = np.sqrt(np.mean([(i.lower_error**2, i.upper_error**2) for i in found], axis=0))
        ratios += list(np.std([ends(interval) for interval in found], axis=0) / stated)
    assert np.median(ratios) == pytest.approx(1, abs=0.25)
    assert max(ratios) < 2.5  # a rare leap to the next tooth is hard to foresee


def test_line_on_an_uncertain_background_covers():
    """Summed over all outcomes of the line's bin, for backgrounds that were measured high and low."""
    signals, coverage, shares = np.array([0, 0.5, 1.4, 2.0, 2.3, 4.0]), 0.0, [0.1, 0.3, 0.5, 0.7, 0.9]
    for total in poisson.ppf(shares, 20):
        others = np.bincount(np.linspace(0, 39, int(total)).astype(int), minlength=40)
        off = {"background": np.roll(others, 1), "background_scale": 1.0}
        for count in range(11):
            interval = fit(in_one_bin(count, others, **off), LINE).errors(level=0.9, seed=1, sims=400)["norm"]
            covers = (interval.lower <= signals) & (signals <= interval.upper)
            coverage += poisson.pmf(count, signals + 0.5) * covers / len(shares)
    assert (coverage > 0.88).all()
