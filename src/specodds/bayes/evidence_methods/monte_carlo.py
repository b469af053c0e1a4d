"""Evidences that are averages over random draws."""

import math

import numpy as np

from specodds.arrays import Floats
from specodds.bayes.adaptation import mixture_like
from specodds.bayes.evidence_methods.outcome import MAX_ERROR, Integral, LogEvidence, doubts_where
from specodds.bayes.proposals import Draws, FromPrior
from specodds.bayes.weights import log_mean, log_sum_exp, normalised, weight_doubts
from specodds.progress import expect

_PRIOR_DRAWS, _PRIOR_BLOCK, _PRIOR_PRECISION = 200_000, 10_000, 0.01
_HOPELESS = 0.25  # an error that ten times the draws would not mend
_POSTERIOR_DRAWS, _BRIDGE_DRAWS = 4000, 8000


def importance(integral: Integral) -> LogEvidence:
    posterior = integral.posterior
    return LogEvidence(*posterior.log_evidence, "importance", posterior.doubts)


def prior_monte_carlo(integral: Integral) -> LogEvidence:
    """The mean likelihood over draws from the prior."""
    density = integral.density
    highest = float(density.log_likelihood(density.best[None])[0])

    def block(rng: np.random.Generator, count: int) -> Floats:
        return density.log_likelihood(density.to_x(FromPrior(density).draw(rng, count)))

    values, missed = np.zeros(0), True
    for more in integral.runner.simulate("drawing from the prior", block, _PRIOR_DRAWS, _PRIOR_BLOCK):
        values = np.r_[values, more]
        # The draws' own scatter knows nothing of a peak that none has hit.
        missed = highest - float(log_sum_exp(values)) > math.log(0.05)
        error = log_mean(values).error
        expect(len(values) * (error / _PRIOR_PRECISION) ** 2)
        hopeless = len(values) >= _PRIOR_DRAWS // 10 and error > _HOPELESS
        if hopeless or (not missed and error < _PRIOR_PRECISION):
            break
    doubts = weight_doubts(values) or doubts_where(
        (missed, "one draw at the best fit would change the result")
    )
    return LogEvidence(*log_mean(values), "prior-mc", doubts)


def harmonic_mean(integral: Integral) -> LogEvidence:
    x = integral.posterior.resample(integral.runner.rng("harmonic mean"), _POSTERIOR_DRAWS)
    value, error = log_mean(-integral.density.log_likelihood(x))
    return LogEvidence(-value, error, "harmonic", ("its variance is usually infinite",))


def bridge(integral: Integral) -> LogEvidence:
    """Meng and Wong's optimal bridge from half of the posterior's draws to a proposal fitted to the rest."""
    density, posterior = integral.density, integral.posterior
    if posterior.doubts:
        return LogEvidence.inapplicable(
            "bridge", f"the posterior was not sampled well: {posterior.doubts[0]}"
        )
    half, rng = len(posterior.t) // 2, integral.runner.rng("bridge")
    points = rng.choice(posterior.t[:half], _POSTERIOR_DRAWS, p=normalised(posterior.log_weights[:half]))
    proposal = mixture_like(points, density.box, rng)
    kept = half + np.flatnonzero(np.isfinite(posterior.log_weights[half:]))
    t, weights = posterior.t[kept], normalised(posterior.log_weights[kept])
    at_posterior = posterior.log_weights[kept] + posterior.proposal.log_density(t) - proposal.log_density(t)
    at_proposal = Draws.of(proposal, density.log_density, rng, _BRIDGE_DRAWS).log_weights
    log_odds = -math.log(_BRIDGE_DRAWS * np.sum(weights**2))  # of the two samples' effective sizes
    value, step = float(weights @ at_posterior), math.inf
    for _ in range(200):
        above = log_mean(at_proposal - np.logaddexp(log_odds + at_proposal, value))
        below = np.exp(-np.logaddexp(log_odds + at_posterior - value, 0.0))
        step = above.value - math.log(weights @ below)
        if not math.isfinite(step) or abs(step) < 1e-7:
            break
        value += step
    error = math.hypot(above.error, float(np.linalg.norm(weights * (below / (weights @ below) - 1))))
    overlaps = abs(step) < 1e-4 and error < MAX_ERROR
    return LogEvidence(
        value, error, "bridge", doubts_where((not overlaps, "the proposal hardly overlaps the posterior"))
    )
