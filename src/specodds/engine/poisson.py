"""Exact Poisson counts for a batch, in loops that vectorise.

Small means invert the distribution function. Large ones use transformed rejection (Hörmann 1993, PTRS).
"""

import math

import numpy as np

from specodds.arrays import Floats
from specodds.compiled import inner_kernel
from specodds.elementary import exp, log_ratio
from specodds.exceptions import UntrustworthyError

_MAX_MEAN = 1e15
_LARGE = 20.0  # the mean from which rejection is quicker than inversion
_FEW = 256  # draws, for which NumPy's own sampler is quicker
_CHUNK = 1 << 14  # draws whose uniform numbers stay in the cache
_GROUP = 64  # draws that are inverted in step
_STEPS = 4  # of an inversion, that are taken in the registers
_REJECTED = -1.0


def poisson(rng: np.random.Generator, mean: Floats) -> Floats:
    """Counts for (rows, bins) means; none where the mean is negative."""
    if not mean.max(initial=0.0) < _MAX_MEAN:
        raise UntrustworthyError(
            "The model expects too many counts to simulate. Check its norm and the exposure."
        )
    if len(mean) == 1:  # one spectrum is the one that NumPy gives for its seed
        return _by_numpy(rng, mean)
    return _draw(rng, np.require(mean, float, ["C", "W"]).reshape(-1)).reshape(mean.shape)


def _by_numpy(rng: np.random.Generator, mean: Floats) -> Floats:
    return rng.poisson(np.maximum(mean, 0.0)).astype(float)


def _draw(rng: np.random.Generator, mean: Floats) -> Floats:
    if len(mean) < _FEW:
        return _by_numpy(rng, mean)
    counts = np.empty(len(mean))
    for top in range(0, len(mean), _CHUNK):
        part = mean[top : top + _CHUNK]
        uniform = rng.random(len(part))
        second = rng.random(len(part)) if part.max() >= _LARGE else uniform
        _attempt(part, uniform, second, counts[top : top + _CHUNK], np.empty(_GROUP))
    again = np.flatnonzero(counts == _REJECTED)
    counts[again] = _draw(rng, mean[again])
    return counts


@inner_kernel
def _attempt(means: Floats, uniform: Floats, second: Floats, counts: Floats, chance: Floats) -> None:
    """One try at each count. Overwrites `uniform`, and `chance`, which is room for one group."""
    for top in range(0, len(means), _GROUP):
        end = top + _GROUP
        mean, u, v, count = means[top:end], uniform[top:end], second[top:end], counts[top:end]
        large = 0
        for i in range(len(mean)):
            large += mean[i] >= _LARGE
            count[i] = 0.0
        for i in range(len(mean) if large else 0):
            m, centred = max(mean[i], _LARGE), u[i] - 0.5
            b, margin = 0.931 + 2.53 * math.sqrt(m), 0.5 - abs(centred)
            a = 0.02483 * b - 0.059
            k = np.floor((2 * a / margin + b) * centred + m + 0.43)
            n = max(k, 0.0) + 1
            height = v[i] * (1.1239 + 1.1328 / (b - 3.4)) * math.sqrt(2 * math.pi * n)
            stirling = (1 / 12 - (1 / 360 - 1 / (1260 * n * n)) / (n * n)) / n
            hat, log_chance = a / margin**2 + b, k * log_ratio(m, n) + (n - m) - stirling
            accepted = (k >= 0) & (margin > 0) & (log_ratio(height, hat) <= log_chance)
            count[i] = (k if accepted else _REJECTED) if mean[i] >= _LARGE else 0.0
        if large == len(mean):
            continue
        for i in range(len(mean)):
            chance[i] = exp(-max(mean[i], 0.0)) if mean[i] < _LARGE else 0.0
            u[i] = u[i] - chance[i] if mean[i] < _LARGE else -1.0
        for first in range(1, 4 * int(_LARGE), _STEPS):  # only rounding could leave any of u beyond that
            rising = 0
            for i in range(len(mean)):
                counted, own, left = count[i], chance[i], u[i]
                for step in range(_STEPS):
                    counted += 1.0 if left >= 0 else 0.0
                    own *= max(mean[i], 0.0) * (1 / (first + step))
                    left -= own
                count[i], chance[i], u[i] = counted, own, left
                rising += left >= 0
            if not rising:
                break
