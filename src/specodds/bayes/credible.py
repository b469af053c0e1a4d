"""Credible intervals and highest-density sets of one quantity, from its (chains, steps) draws.

The chains are independent, so their scatter gives every Monte Carlo error.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from specodds.arrays import Bools, Floats
from specodds.inference.p_values import Estimate

_CELLS = 2000  # of equal probability, from which a highest-density set is put together
_SIGNIFICANT = 6.5  # σ of the density's noise, by which a valley must lie below its peaks
_RESAMPLINGS = 24
_UNDERSTATEMENT = 1.25  # resampling understates the error of a shortest interval; measured on normal draws


class Interval(NamedTuple):
    lower: float
    upper: float
    probability: float
    lower_error: float
    upper_error: float
    """The Monte Carlo errors of the two ends."""


def share(inside: Bools) -> Estimate:
    """The probability of an event, from whether each draw belongs to it."""
    by_chain = inside.mean(axis=1)
    return Estimate(float(by_chain.mean()), float(by_chain.std(ddof=1)) / math.sqrt(len(by_chain)))


def quantile(draws: Floats, p: float) -> Estimate:
    value = float(np.quantile(draws, p))
    error = share(draws <= value).error
    below, above = np.quantile(draws, np.clip([p - 2 * error, p + 2 * error], 0, 1))
    return Estimate(value, float(above - below) / 4)


def central_interval(draws: Floats, level: float) -> Interval:
    lower, upper = quantile(draws, (1 - level) / 2), quantile(draws, (1 + level) / 2)
    return Interval(lower.value, upper.value, level, lower.error, upper.error)


def highest_density_set(
    draws: Floats, level: float, effective_size: float, bounds: tuple[float, float] = (-math.inf, math.inf)
) -> tuple[Interval, ...]:
    """The shortest set with the probability `level`, in ascending pieces: at most one for each real peak."""
    chains, steps = draws.shape
    order = np.argsort(draws, axis=None)
    ordered, owners = draws.ravel()[order], order // steps
    grid = np.linspace(0, 1, int(np.clip(40 / (1 - level), _CELLS, 50 * _CELLS)) + 1)

    def pieces_of(copies: Floats) -> Floats:
        running = np.cumsum(copies[owners])
        edges = ordered[np.searchsorted(running, np.maximum(grid * running[-1], 0.5))]
        # Where the draws press against a bound, the set begins at it and not at the outermost draw.
        for end, neighbour in ((0, 2), (-1, -3)):
            if abs(edges[end] - bounds[end]) <= abs(edges[neighbour] - edges[end]):
                edges[end] = bounds[end]
        return _densest(edges, level, effective_size)

    pieces, rng = pieces_of(np.ones(chains)), np.random.default_rng(0)
    resampled = rng.multinomial(chains, np.full(chains, 1 / chains), _RESAMPLINGS).astype(float)
    misses = [np.abs(pieces[:, None, :2] - pieces_of(copies)[:, :2]).min(axis=1) for copies in resampled]
    errors = _UNDERSTATEMENT * np.sqrt(np.mean(np.square(misses), axis=0))
    return tuple(Interval(*map(float, row)) for row in np.hstack([pieces, errors]))


def _densest(edges: Floats, level: float, effective_size: float) -> Floats:
    """Rows of lower end, upper end and probability, from the edges of cells of equal probability."""
    cells = len(edges) - 1
    reach = max(round(cells * min(0.7 / math.sqrt(effective_size), (1 - level) / 8)), 1)
    first, last = np.maximum(np.arange(cells) - reach, 0), np.minimum(np.arange(cells) + reach + 1, cells)
    sparseness = np.log(np.maximum((edges[last] - edges[first]) / (last - first), 1e-300))
    noise = 1 / math.sqrt(effective_size * (2 * reach + 1) / cells)
    # Between a real peak and a real valley the density is monotonic, so sorting it there removes only noise.
    for start, end in pairwise(_turning_points(sparseness, _SIGNIFICANT * noise)):
        run = np.sort(sparseness[start : end + 1])
        sparseness[start : end + 1] = run if sparseness[start] <= sparseness[end] else run[::-1]
    inside = np.zeros(cells + 2, bool)
    inside[1 + np.argsort(sparseness, kind="stable")[: max(round(level * cells), 1)]] = True
    starts, ends = np.flatnonzero(np.diff(inside)).reshape(-1, 2).T
    return np.column_stack([edges[starts], edges[ends], level * (ends - starts) / inside.sum()])


def _turning_points(sparseness: Floats, threshold: float) -> list[int]:
    """Both ends, and between them the density's peaks and valleys that differ by more than `threshold`."""
    values = sparseness.tolist()
    points, extreme, sign = [0], 0, -1
    for index, value in enumerate(values):
        change = sign * (value - values[extreme])
        if change >= 0:
            extreme = index
        elif change < -threshold:
            points.append(extreme)
            extreme, sign = index, -sign
    return [*points, *[extreme] * (sign < 0), len(values) - 1]
