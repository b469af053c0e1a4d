"""The vectorised kernels, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csr_array

from specodds.engine.per_bin import log
from specodds.engine.poisson import poisson
from specodds.instrument.matrix import SparseMatrix


def test_the_logarithm_is_right_to_rounding():
    x = np.r_[np.geomspace(1e-300, 1e300, 500), np.linspace(0.5, 2, 500), 1 + np.geomspace(1e-15, 1e-3, 50)]
    np.testing.assert_allclose([log(value) for value in x], np.log(x), rtol=2e-15)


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
