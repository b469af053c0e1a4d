"""Means of importance weights whose true mean is known."""

import numpy as np
import pytest
from scipy import stats

from specodds.bayes.proposals import Confined, Draws, Mixture
from specodds.bayes.weights import guarded_log_mean, log_mean, normalised, weight_doubts


def pareto(seed, index, count=20_000):
    """ln of weights with this tail index and a mean of 1."""
    return np.random.default_rng(seed).exponential(index, count) + np.log1p(-index)


@pytest.mark.parametrize("index", [0.3, 0.6, 0.7])
def test_the_error_allows_for_a_tail_that_was_not_drawn(index):
    means = [guarded_log_mean(pareto(seed, index)) for seed in range(200)]
    assert np.mean([abs(mean.value) < 3 * mean.error for mean in means]) > 0.95


def test_a_light_tail_adds_nothing_and_a_very_heavy_one_is_doubted():
    light = pareto(0, 0.2)
    assert guarded_log_mean(light).error == pytest.approx(log_mean(light).error, rel=0.02)
    assert not weight_doubts(light)
    assert np.mean([bool(weight_doubts(pareto(seed, 0.9))) for seed in range(50)]) > 0.9


def test_a_confined_proposal_has_the_density_of_the_draws_that_it_keeps():
    confined = Confined(Mixture(np.ones(1), np.zeros((1, 2)), np.eye(2)[None]), 0, -0.5, 1.0)
    t = confined.draw(np.random.default_rng(0), 50_000)
    kept = t[np.isfinite(confined.log_density(t))]
    weights = np.exp(stats.norm.logpdf(kept).sum(axis=1) - confined.log_density(kept))
    assert weights.sum() / len(t) == pytest.approx(stats.norm.cdf(1) - stats.norm.cdf(-0.5), abs=0.01)


def test_draws_whose_heights_are_lost_in_rounding_have_no_weight_and_are_doubted():
    proposal = Mixture(np.ones(1), np.zeros((1, 2)), np.eye(2)[None])
    draws = Draws.of(proposal, lambda t: -1e80 * np.exp(t[:, 0]), np.random.default_rng(0), 100)
    assert np.isneginf(draws.log_weights).all()
    assert weight_doubts(draws.log_weights)
    assert normalised(draws.log_weights).sum() == pytest.approx(1)
