import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import specodds as so

EDGES = np.geomspace(0.5, 7, 41)


def test_a_faint_components_wide_plateau_is_not_missed():
    """Most of this evidence lies at high kT, far from the peak at a soft excess."""
    centres, sizes = np.sqrt(EDGES[1:] * EDGES[:-1]), np.diff(EDGES)
    base = 2000 * (1 / EDGES[:-1] - 1 / EDGES[1:])

    def black_body(kT):
        return 8.0525 * centres**2 / kT**4 / np.expm1(centres / kT) * sizes

    counts = np.round(base + 4 * black_body(0.2))
    data = so.Spectrum.from_arrays(counts, e_lo=EDGES[:-1], e_hi=EDGES[1:])
    model = (
        "powerlaw(PhoIndex=fixed(2), norm=fixed(2000)) + bbody(kT=uniform(0.1, 40), norm=uniform(0, 5000))"
    )
    found = so.evidence(data, model, method="importance", seed=1)

    temperatures, norms = np.geomspace(0.1, 40, 300), np.geomspace(1e-3, 5000, 300)
    means = base + norms[:, None, None] * black_body(temperatures[:, None])
    cells = np.outer(
        np.gradient(norms) * np.r_[np.ones(299), 0.5], np.gradient(temperatures) * np.r_[np.ones(299), 0.5]
    )
    exact = logsumexp(stats.poisson.logpmf(counts, means).sum(axis=2), b=cells / 39.9 / 5000)
    assert found.reliable
    assert found.log_evidence == pytest.approx(exact, abs=0.04)
