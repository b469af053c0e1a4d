"""Simulations in pooled bins, and the first search's spectra in a later search."""

import numpy as np
import pytest

import specodds as so
from specodds.data import calorimeter_response
from specodds.engine.parallel import Runner
from specodds.engine.pooling import Pooled, finely_pooled
from specodds.lines.calibration import Calibration, Sampling
from specodds.lines.hypothesis import Hypothesis
from specodds.lines.search import Search

CONTINUUM = "powerlaw(PhoIndex=1.8, norm=0.01)"
RUNNER = Runner.of(1, 1)


def observe(model=CONTINUUM, fwhm=0.06, background=None, channels=1500):
    response = calorimeter_response(channels=channels, e_min=2, e_max=8, fwhm=fwhm, tail=0)
    off = None if background is None else np.random.default_rng(0).poisson(background, channels)
    blank = so.Spectrum.from_arrays(np.zeros(channels), response=response, exposure=1e4, background=off)
    return so.simulate(blank, model, seed=1)


def search_in(data, model="powerlaw", line=None, like=None, **options):
    fit = so.fit(data, model, **options)
    return Search.of(Hypothesis.of(fit.analysis, line), fit.problem, fit.x, like and like.bank)


@pytest.mark.parametrize(
    ("background", "line", "joint"),
    [(None, None, False), (0.5, None, True), (None, "gabs(Sigma=fixed(0.1))", False)],
)
def test_a_spectrum_has_nearly_the_same_ratio_in_pooled_bins(background, line, joint):
    data = observe(background=background)
    search = search_in([data, observe(fwhm=0.005).select(2, 2.5)] if joint else data, line=line)
    pooled = finely_pooled(search.hypothesis.analysis)
    quick = search.on_pooled(pooled)
    assert quick.null.bins < search.null.bins / 2
    assert quick.source == pytest.approx(pooled.sums(search.source), rel=1e-9)
    assert quick.background == pytest.approx(pooled.sums(search.background), rel=0.03)
    observations = search.null.draw(
        np.random.default_rng(2), np.tile(search.source, (100, 1)), search.background
    )
    change = np.sqrt(quick.run(pooled.sums(observations)).delta) - np.sqrt(search.run(observations).delta)
    assert abs(change.mean()) < 0.03 and change.std() < 0.15  # 1% of the information is a tenth of σ


def test_bins_that_would_lose_a_line_are_not_used():
    search = search_in(observe())
    assert search.on_pooled(Pooled(search.hypothesis.analysis, np.arange(0, 1500, 8))) is None


@pytest.mark.parametrize(
    "options", [{"stat": "wstat"}, {"stat": "chi2gehrels"}, {"background_model": "powerlaw"}]
)
def test_only_plain_counts_on_blocks_are_pooled(options):
    assert finely_pooled(so.fit(observe(background=2), "powerlaw", **options).analysis) is None


def test_a_very_large_simulation_uses_every_bin():
    search = search_in(observe())
    assert Calibration(search, RUNNER, 5.0).simulated.null.bins < 600
    assert Calibration(search, RUNNER, 5.0, Sampling(sims=20_000)).simulated is search


def test_a_later_search_borrows_spectra_only_from_a_null_like_its_own():
    data = observe(f"{CONTINUUM} + gaussian(LineE=5, Sigma=0, norm=3e-5)", fwhm=0.01)
    first = Calibration(search_in(data), RUNNER, 40.0)

    def later(model, **given):
        return Calibration(search_in(data, model, like=first.search), RUNNER, 33.0, number=2, **given).null

    with_line = "powerlaw + gaussian(LineE=5, Sigma=fixed(0))"
    borrowed, own = later(with_line, first=first), later(with_line)
    assert np.array_equal(borrowed.delta[: len(first.null.delta)], first.null.delta)
    p, expected = borrowed.p_value(33.0), own.p_value(33.0)
    assert p.relative_error <= 0.1
    assert p.value == pytest.approx(expected.value, abs=3 * np.hypot(p.error, expected.error))
    other = later("powerlaw(PhoIndex=fixed(1))", first=first)
    assert not np.isin(other.delta[other.delta > 0], first.null.delta).any()
