"""A posterior on a thin, curved ridge, against quadrature."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import specodds as so
from specodds.bayes.density import Density
from specodds.bayes.tracing import trace_ridge
from specodds.models import additive, each, fixed, uniform

EDGES = np.linspace(1, 3, 21)
CENTRES, ERROR = (EDGES[1:] + EDGES[:-1]) / 2, 0.002
SHAPES = np.array([np.ones(20), CENTRES - 2, (CENTRES - 2) ** 2])
LEADER, FOLLOWERS = (0.5, 4.0), (-20.0, 20.0)


@additive()
def bent(E, a=2.0, b=4.0, c=0.0):
    """The data hold b and c to curves in a, which they barely constrain."""
    return 5 + (b - a**2) + (c - np.sin(2 * a)) * (E - 2) - 0.002 * a * (E - 2) ** 2


MODEL = bent(a=uniform(*LEADER), b=uniform(*FOLLOWERS), c=uniform(*FOLLOWERS), norm=fixed(1))


def observe(seed):
    y = 5 - 0.004 * SHAPES[2] + ERROR * np.random.default_rng(seed).standard_normal(20)
    return y, so.Spectrum.from_arrays(
        y=0.1 * y, errors=np.full(20, 0.1 * ERROR), e_lo=EDGES[:-1], e_hi=EDGES[1:]
    )


def marginal(y, a):
    """ln of the likelihood, averaged in closed form over the followers."""
    shapes = SHAPES[:2].T / ERROR
    squares = (np.diff((EDGES - 2) ** 3) / 0.3)[None]
    residuals = (y - 5 + 0.002 * a[:, None] * squares) / ERROR
    left = residuals - residuals @ shapes @ np.linalg.pinv(shapes)
    volume = 2 * np.pi / np.sqrt(np.linalg.det(shapes.T @ shapes)) / np.ptp(FOLLOWERS) ** 2
    return (stats.norm.logpdf(left) - np.log(0.1 * ERROR)).sum(axis=1) + np.log(volume)


@pytest.mark.parametrize("seed", [0, 7, 8, 11, 13])
def test_the_evidence_and_the_leaders_spread_match_quadrature(seed):
    a = np.linspace(*LEADER, 4001)
    y, data = observe(seed)
    heights = marginal(y, a)
    found = so.evidence(data, MODEL, method="importance", seed=seed, workers=1)
    assert found.reliable and found.log_evidence_error < 0.015
    exact = logsumexp(heights) - np.log(len(a))
    assert found.log_evidence == pytest.approx(exact, abs=4 * found.log_evidence_error)
    exact = np.quantile(a, [0.05, 0.5, 0.95], weights=np.exp(heights - heights.max()), method="inverted_cdf")
    drawn = so.posterior(data, MODEL, seed=seed, workers=1).samples[..., 0]
    assert np.quantile(drawn, [0.05, 0.5, 0.95]) == pytest.approx(exact, abs=0.08)


def test_each_spectrum_may_have_a_ridge_of_its_own():
    a, (ys, data) = np.linspace(*LEADER, 4001), zip(*map(observe, (2, 3, 4)), strict=True)
    followers = each(uniform(*FOLLOWERS))
    model = bent(a=each(uniform(*LEADER)), b=followers, c=followers, norm=fixed(1))
    found = so.evidence(data, model, method="importance", seed=1, workers=1)
    exact = sum(logsumexp(marginal(y, a)) - np.log(len(a)) for y in ys)
    assert found.reliable
    assert found.log_evidence == pytest.approx(exact, abs=0.02)


def test_the_ridges_coordinates_can_be_undone_and_keep_volumes():
    fit = so.fit(observe(0)[1], MODEL)
    traced = trace_ridge(Density.of(fit.problem, fit.x))
    assert traced.t[:, 1] == pytest.approx(traced.t[:, 0] ** 2, abs=0.05)
    assert np.ptp(traced.t[:, 0]) > 2
    ridge, t = traced.ridge, traced.t + np.random.default_rng(0).normal(0, 1e-3, traced.t.shape)
    u, log_stretch = ridge.forward(t)
    assert ridge.backward(u) == pytest.approx(t)
    slopes = np.stack([(ridge.backward(u + step) - t) / 1e-6 for step in 1e-6 * np.eye(3)], axis=1)
    assert np.linalg.slogdet(slopes)[1] == pytest.approx(log_stretch, abs=1e-3)
