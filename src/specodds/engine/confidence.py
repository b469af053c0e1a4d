"""Confidence levels: as probabilities, as numbers of σ, and as rises of the fit statistic."""

import math

from scipy.special import chdtr, chdtri, erf, ndtri

from specodds.exceptions import InputError

LARGEST_SIGMA = 7.0
"""Beyond this a probability is too close to 1 for a float to hold it."""


def sigma_to_probability(sigma: float) -> float:
    """The probability that a normal variable lies within ± `sigma` standard deviations of its mean."""
    return float(erf(sigma / math.sqrt(2)))


def probability_to_sigma(level: float) -> float:
    """The number of σ, on both sides, that holds the probability `level`."""
    return abs(float(ndtri((1 - level) / 2)))


def confidence(level: float | None = None, sigma: float | None = None) -> float:
    """The probability that is asked for as a `level` or as a number of σ; that of 1σ if neither is given."""
    if level is not None and sigma is not None:
        raise InputError("Both a level and a number of σ are given. Give only one of them.")
    if level is None:
        sigma = 1.0 if sigma is None else sigma
        if not 0 < sigma <= LARGEST_SIGMA:
            hint = f" For {sigma:g}%, give the level {sigma / 100:g} instead." if 50 <= sigma < 100 else ""
            raise InputError(f"sigma is {sigma:g}. Give a number above 0 and up to {LARGEST_SIGMA:g}.{hint}")
        return sigma_to_probability(sigma)
    if not 0 < level < 1:
        hint = f" For {level:g}%, give {level / 100:g}." if 1 < level < 100 else ""
        raise InputError(f"The level is {level:g}. Give a probability between 0 and 1.{hint}")
    return float(level)


def delta_statistic(level: float, parameters: int = 1) -> float:
    """The rise of the statistic that bounds a region of so many `parameters` at the probability `level`."""
    return float(chdtri(parameters, 1 - level))


def probability_of_delta(delta: float, parameters: int = 1) -> float:
    """The confidence level of the region of so many `parameters` where the statistic rises by `delta`."""
    return float(chdtr(parameters, max(delta, 0.0)))
