"""Importance weights, held as logarithms: their mean, their worth, and whether they can be trusted."""

import math

import numpy as np

from specodds.arrays import Floats
from specodds.elementary import exponentiate
from specodds.inference.p_values import Estimate

MAX_ERROR = 0.05
"""Of the logarithm of a mean weight that is trusted."""

_MIN_EFFECTIVE, _MAX_TAIL_INDEX = 400, 0.95


def log_sum_exp(values: Floats, axis: int = 0) -> Floats:
    top = np.maximum(values.max(axis=axis, keepdims=True), -1e300)
    with np.errstate(divide="ignore"):
        return np.log(exponentiate(values - top).sum(axis=axis)) + top.squeeze(axis)


def normalised(log_weights: Floats) -> Floats:
    if not (log_weights > -np.inf).any():  # `weight_doubts` tells of such draws
        log_weights = np.zeros(log_weights.shape)
    return np.exp(log_weights - log_sum_exp(log_weights))


def effective_size(log_weights: Floats) -> float:
    squares = float(np.sum(normalised(log_weights) ** 2)) if np.isfinite(log_weights).any() else math.inf
    return 1 / squares


def tempering_power(log_weights: Floats, size: float, most: float = 1.0) -> float:
    """A power up to `most` that flattens the weights until they are worth `size` draws, or half of all."""
    power, size = most, min(size, np.isfinite(log_weights).sum() / 2)
    while effective_size(power * log_weights) < size and power > 1e-30:
        power *= 0.8
    return power


def log_mean(log_weights: Floats) -> Estimate:
    count = len(log_weights)
    error = math.sqrt(max(1 / max(effective_size(log_weights), 1.0) - 1 / count, 0.0))
    return Estimate(float(log_sum_exp(log_weights)) - math.log(count), error)


def guarded_log_mean(log_weights: Floats) -> Estimate:
    """With an error that also allows for the weights that were too rare to be drawn."""
    mean = log_mean(log_weights)
    return Estimate(mean.value, math.hypot(mean.error, _unseen_share(log_weights)))


def weight_doubts(log_weights: Floats) -> tuple[str, ...]:
    """Why a mean of these weights cannot be trusted."""
    size = effective_size(log_weights)
    if size < _MIN_EFFECTIVE or log_mean(log_weights).error > MAX_ERROR:
        return (f"the weights are worth only {size:.0f} of the draws",)
    return ("the weights have a heavy tail",) if guarded_log_mean(log_weights).error > MAX_ERROR else ()


def _unseen_share(log_weights: Floats) -> float:
    """Of the mean, that lies beyond the largest weight, were the tail Pareto's with Hill's index."""
    count = int(min(3 * math.sqrt(len(log_weights)), effective_size(log_weights) / 5))
    if count < 5:
        return 0.0
    top = np.sort(log_weights)[-count:]
    index = min(float(np.mean(top[1:] - top[0])), _MAX_TAIL_INDEX)
    return float(normalised(log_weights).max()) * index / (1 - index)
