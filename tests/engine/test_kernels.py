"""The vectorised kernels, against NumPy and SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csr_array

import specodds as so
from specodds.data import ccd_response
from specodds.elementary import exponentiate, exponentiate_less_one, log_ratio
from specodds.engine.analysis import Analysis
from specodds.engine.optimiser import minimise
from specodds.engine.poisson import poisson
from specodds.engine.refit import Refitter
from specodds.instrument.matrix import SparseMatrix


def test_the_logarithm_is_right_to_rounding():
    x = np.r_[np.geomspace(1e-300, 1e300, 500), np.linspace(0.5, 2, 500), 1 + np.geomspace(1e-15, 1e-3, 50)]
    np.testing.assert_allclose([log_ratio(value, 1.0) for value in x], np.log(x), rtol=2e-15)
    above, below = np.exp(np.random.default_rng(1).uniform(-3, 3, (2, 5000)))
    exact = np.log1p((above - below.astype(np.longdouble)) / below)
    np.testing.assert_allclose(list(map(log_ratio, above, below)), exact.astype(float), rtol=3e-14)


def test_the_exponential_is_right_to_rounding_and_keeps_its_limits():
    x = np.random.default_rng(1).uniform(-2, 2, (40, 100))
    np.testing.assert_allclose(exponentiate(x.copy()), np.exp(x), rtol=1e-15)
    np.testing.assert_allclose(exponentiate(350 * x.T), np.exp(350 * x.T), rtol=2e-13)
    small = np.geomspace(1e-20, 50, 2000) * np.resize([1, -1], 2000)
    np.testing.assert_allclose(exponentiate_less_one(small.copy()), np.expm1(small), rtol=1e-13)
    limits = exponentiate(np.array([-np.inf, -800, 0, 800, np.inf, np.nan]))
    np.testing.assert_array_equal(limits, [0, 0, 1, np.inf, np.inf, np.nan])


def test_counts_of_mixed_means_are_poisson():
    means = np.array([0.02, 1.0, 9.0, 19.9, 20.0, 75.0, 3e3, 1e9, 0.0, -1.0])
    counts = poisson(np.random.default_rng(1), np.tile(means, (200_001, 1)))
    assert not counts[:, -2:].any()
    for mean, drawn in zip(means[:-2], counts.T, strict=False):
        edges = np.unique(stats.poisson.ppf(stats.norm.cdf(np.linspace(-3.5, 3.5, 60)), mean))
        chances = np.diff(np.r_[0, stats.poisson.cdf(edges, mean), 1])
        seen = np.bincount(np.searchsorted(edges, drawn), minlength=len(chances))
        assert stats.chisquare(seen, chances * len(drawn)).pvalue > 1e-4
    assert np.abs(np.corrcoef(counts[:, :-2].T) - np.eye(8)).max() < 4.5 / len(counts) ** 0.5


@pytest.mark.parametrize("planes", [1, 3, 7])
@pytest.mark.parametrize("window", [None, 40])
def test_a_response_with_bands_and_gaps_folds_as_a_matrix_product(planes, window):
    rng = np.random.default_rng(planes)
    energy, channel = np.ogrid[:700, :613]
    bands = (np.abs(energy - channel) < 60) | (np.abs(energy - 2 * channel) < 3)
    dense = rng.random(bands.shape) * bands * (energy % 97 > 0) * (np.abs(channel - 300) > 20)
    photons = rng.normal(size=(5, planes, window or 700))
    photons[::2, :, :11] = photons[1, 0] = photons[:, -1, 25:] = 0.0
    starts = rng.integers(0, 661, 5) if window else None
    out, matrix = np.full((5, planes, 613), np.nan), SparseMatrix(csr_array(dense))
    matrix.apply(photons, starts, out, False)
    right = photons @ (dense[starts[:, None] + np.arange(window)] if window else dense)
    np.testing.assert_allclose(out, right, atol=1e-12)


@pytest.mark.parametrize(
    "norm", ["1e-2", "each(1e-2, 2e-2, 2e-2)", "each(fixed(1e-2), fixed(1e-2), fixed(3e-2))"]
)
def test_a_joint_statistic_is_the_sum_over_its_spectra(norm):
    """Two spectra have one grid and may share their photons. The third has other energies."""
    model = f"tbabs(nH=0.3)*(powerlaw(PhoIndex=1.8, norm={norm}) + gaussian(LineE=3, Sigma=0.05, norm=1e-4))"
    responses = ccd_response(), ccd_response(), ccd_response(energies=640)
    blanks = [so.Spectrum.blank(own, exposure=1e4 * (1 + n)) for n, own in enumerate(responses)]
    data = [so.simulate(own, "powerlaw(PhoIndex=2, norm=1e-2)", seed=1).select(0.5, 8) for own in blanks]
    joint = Analysis.of(data, model).problem
    x, alone = joint.layout.start[None], [replace(joint, segments=(own,)) for own in joint.segments]
    assert len(joint.groups) == (3 if norm.startswith("each(1") else 2)
    for together, *parts in zip(joint.curvature(x), *(own.curvature(x) for own in alone), strict=True):
        np.testing.assert_allclose(together, sum(parts), rtol=1e-9)
    counts = np.concatenate([own.predict(x, derive=True) for own in alone], axis=2)
    np.testing.assert_allclose(joint.predict(x, derive=True), counts, rtol=1e-12)
    reduced = Refitter.around(joint, x[0]).reduced
    assert len(reduced.groups) == len(joint.groups)
    np.testing.assert_allclose(reduced.predict(x)[0, 0], counts[0, 0], rtol=1e-4)


def test_a_descent_follows_a_curved_valley_in_few_steps():
    """Two blackbodies of like temperature trade their norms and temperatures along a narrow curve."""
    model = "bbody(kT=1, norm=1e-3) + bbody(kT=1.3, norm=1e-3)"
    blank = so.Spectrum.blank(ccd_response(), exposure=1e6)
    problem = Analysis.of(so.simulate(blank, model, seed=1).select(0.5, 8), model).problem
    truth = problem.layout.start
    found = minimise(problem, np.array([[0.85, 3e-4, 1.2, 1.7e-3]]), problem.expected_at(truth), steps=25)
    assert found.converged[0]
    np.testing.assert_allclose(found.x[0], truth, rtol=0.02)
