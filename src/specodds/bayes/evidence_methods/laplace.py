"""Laplace's approximation: the posterior as one Gaussian peak."""

import math

import numpy as np

from specodds.arrays import Floats
from specodds.bayes.breaks import BreakScan
from specodds.bayes.density import Density
from specodds.bayes.evidence_methods.outcome import MAX_ERROR, Integral, LogEvidence, doubts_where
from specodds.bayes.proposals import Blend, Draws, Mixture
from specodds.bayes.sampler import find_peaks, fits_along_ridges, missed_at
from specodds.bayes.weights import log_mean, weight_doubts
from specodds.engine.reduction import covariance_of
from specodds.inference.hessian import inverse_hessian, stencil

_CHECKS = 4000
_FLAT = 1e12  # a variance, in squared steps, that is only rounding
_CLEARANCE = 2.0  # σ between the mode and a prior's end


def laplace(integral: Integral) -> LogEvidence:
    """Its error is how far draws around the mode find the peak's true integral to lie from the Gaussian's."""
    density = integral.density
    peaks = find_peaks(density)
    mode = peaks.centres[:1]
    covariance = _observed_covariance(density, mode[0], peaks.covariances[0])
    value = float(density.log_density(mode)[0] + 0.5 * np.linalg.slogdet(2 * math.pi * covariance)[1])

    around = Mixture(np.ones(1), mode, covariance[None])
    draws = Draws.of(around, density.log_density, integral.runner.rng("laplace"), _CHECKS)
    check = log_mean(draws.log_weights)
    fits = np.vstack([fits_along_ridges(density, []), BreakScan.of(density).good_fits()])
    has_ridge = missed_at(density, Blend((around,), np.ones(1)), draws, fits) is not None
    error = math.hypot(check.value - value, check.error)

    names = np.array(density.layout.names)
    pressed = names[np.abs(density.box - mode).min(axis=0) < _CLEARANCE * np.sqrt(np.diag(covariance))]
    roaming = names[density.layout.columns_with("location", "redshift")]
    doubts = doubts_where(
        (len(roaming), f"{', '.join(roaming)} can have a peak at every fluctuation"),
        (len(pressed), f"the mode is near the end of the prior on {', '.join(pressed)}"),
        (len(peaks.shares) > 1, "the posterior has several peaks"),
        (not error < MAX_ERROR or weight_doubts(draws.log_weights) or has_ridge, "the peak is not Gaussian"),
    )
    return LogEvidence(value, error, "laplace", doubts)


def _observed_covariance(density: Density, mode: Floats, expected: Floats) -> Floats:
    """From differences of the gradient. The `expected` one stands in at a bound, a kink or a flat top."""
    steps = 0.05 / np.sqrt(np.diag(covariance_of(expected)))
    t = stencil(mode, steps)
    if not np.isfinite(density.log_prior(t)).all():
        return expected
    observed = inverse_hessian(t, density.precision(density.to_x(t))[0])
    return expected if observed is None or (np.diag(observed) > _FLAT * steps**2).any() else observed
