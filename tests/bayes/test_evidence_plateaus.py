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


@pytest.mark.parametrize("seed", [1, 2])
def test_the_ridge_where_a_break_leaves_the_band_is_not_missed(shared, seed):
    """5% of this evidence lies at breaks below 0.7 keV, where the first index is nearly free."""
    data = so.load(shared / "chandra-3c186/9774.pi", bkg="none").select(0.5, 7)
    model = (
        "bknpower(PhoIndx1=uniform(0, 4), BreakE=uniform(0.5, 7), PhoIndx2=uniform(0, 4), "
        "norm=loguniform(1e-5, 1e-3))"
    )
    found = so.evidence(data, model, method="importance", seed=seed, workers=1)
    by_quadrature = -900.769  # the norm in closed form, the others on Gauss–Legendre nodes
    assert found.reliable and found.log_evidence_error < 0.007
    assert found.log_evidence == pytest.approx(by_quadrature, abs=3 * found.log_evidence_error)


def test_a_spare_component_that_fits_only_the_first_bin_is_named():
    edges = np.geomspace(10, 900, 41)
    counts = np.round(2e5 * (1 / edges[:-1] - 1 / edges[1:])) + 400 * (np.arange(40) == 0)
    data = so.Spectrum.from_arrays(counts, e_lo=edges[:-1], e_hi=edges[1:])
    with pytest.raises(so.UntrustworthyError, match=r"bbody\.kT = .* far below the band"):
        so.posterior(data, "powerlaw + bbody(kT=free(0.1, 0.01, 0.12))", seed=1, workers=1)
