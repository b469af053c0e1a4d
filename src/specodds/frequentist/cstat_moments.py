"""The distribution of the smallest C, given the fitted parameters, from exact sums over each bin's counts.

At low counts C depends strongly on the parameters, so its unconditional spread is far too wide. Fixing the
fit fixes the score, which is linear in the counts; the moments below are those of the saddlepoint
approximation to C's distribution given the score. At high counts they become those of χ² with N − P.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from specodds.arrays import Bools, Floats
from specodds.compiled import scalar_kernel
from specodds.engine.reduction import covariance_of

_SMALLEST_MEAN, _LARGEST_MEAN = 1e-12, 1e6
"""Counts in a bin, beyond which its moments are those of an empty and of a Gaussian bin."""
_LEAST_SKEWNESS = 1e-3  # a distribution that leans the other way is taken as normal, which is cautious


class Moments(NamedTuple):
    mean: float
    spread: float
    skewness: float
    kurtosis: float
    """The excess over a normal distribution's."""

    @property
    def unmatched_kurtosis(self) -> float:
        """How much heavier the tails are than `tail` takes them to be."""
        return self.kurtosis - 1.5 * max(self.skewness, 0.0) ** 2

    def tail(self, value: float) -> float:
        """The chance of `value` or more, by the shifted and scaled χ² that has the first three moments."""
        dof = 8 / max(self.skewness, _LEAST_SKEWNESS) ** 2
        return float(chdtrc(dof, max(dof + (value - self.mean) / self.spread * math.sqrt(2 * dof), 0.0)))


def conditional_moments(counts: Floats, expected: Floats, derivatives: Floats, interior: Bools) -> Moments:
    """Of C, given the fit that has these `expected` counts and (free, bins) `derivatives`.

    A parameter that is not `interior` lies on a bound. Its score is not zero, and it takes up no misfit.
    """
    used = expected > _SMALLEST_MEAN
    counts, expected = counts[used], expected[used]
    design = derivatives[:, used] / np.sqrt(expected)  # the score is design @ z, with z in σ of each bin
    inverse = covariance_of(design @ design.T)
    mean, with_z, *_ = _bin_cumulants(expected, np.zeros_like(expected))
    slope = inverse @ (design @ with_z) @ design
    # r is what remains of a bin's C when the part that the score predicts is taken off.
    _, _, rr, rrr, rrrr, rzz, rrz, rrzz = _bin_cumulants(expected, slope)

    fitted = design[interior]
    solved = covariance_of(fitted @ fitted.T) @ fitted
    leverage = np.sum(solved * fitted, axis=0)
    coupling = (solved * rzz) @ fitted.T
    drift = solved @ rrz @ fitted / np.sqrt(expected)
    variance = rr.sum() - (leverage @ (rrzz - drift) - np.sum(coupling * coupling.T)) / 2
    if not min(variance, rr.sum()) > 0:
        return Moments(math.nan, math.nan, math.nan, math.nan)
    kept = variance / rr.sum()  # the higher cumulants lose the same share to the fit, as those of χ² do
    return Moments(
        float(mean.sum() - leverage @ rzz / 2 + slope @ ((counts - expected) / np.sqrt(expected))),
        math.sqrt(variance),
        float(kept * rrr.sum() / variance**1.5),
        float(kept * rrrr.sum() / variance**2),
    )


def mean_of_bins(expected: Floats) -> Floats:
    """The mean C of bins that expect these counts."""
    logs, means = _mean_table()
    place = (np.log(np.clip(expected, _SMALLEST_MEAN, _LARGEST_MEAN)) - logs[0]) / (logs[1] - logs[0])
    below = np.minimum(place.astype(np.int64), len(logs) - 2)
    return means[below] + (place - below) * np.diff(means)[below]


@cache
def _mean_table() -> tuple[Floats, Floats]:
    logs = np.linspace(math.log(_SMALLEST_MEAN), math.log(_LARGEST_MEAN), 2000)
    return logs, _bin_cumulants(np.exp(logs), np.zeros_like(logs))[0]


def _bin_cumulants(expected: Floats, slope: Floats) -> Floats:
    """(8, bins): the mean of r = C − slope × z, then its cumulants rz, rr, rrr, rrrr, rzz, rrz, rrzz."""
    out = np.empty((8, len(expected)))
    _sum_over_counts(expected, slope, np.empty((3, 128)), out)
    return out


@scalar_kernel
def _sum_over_counts(expected: Floats, slope: Floats, nodes: Floats, out: Floats) -> None:
    for i in range(len(expected)):
        m = min(expected[i], _LARGEST_MEAN)
        sigma, log_m = math.sqrt(m), math.log(m)
        # A sum over a smooth bell is exact to rounding with three nodes in each σ.
        stride = max(math.floor(sigma / 3), 1)
        first = max(math.floor(m - 8 * sigma), 0)
        count = int((m + 9 * sigma + 7 - first) / stride) + 1
        total = mean = 0.0
        for k in range(count):
            y = float(first + k * stride)
            z = (y - m) / sigma
            r = 2 * (m - y + (y * math.log(y / m) if y > 0 else 0.0)) - slope[i] * z
            chance = math.exp(y * log_m - m - math.lgamma(y + 1))
            nodes[0, k], nodes[1, k], nodes[2, k] = chance, r, z
            total += chance
            mean += chance * r
        mean /= total
        rz = rr = rrr = rrrr = rzz = rrz = rrzz = 0.0
        for k in range(count):
            r, z = nodes[1, k] - mean, nodes[2, k]
            weighted = nodes[0, k] / total * r
            rz += weighted * z
            rr += weighted * r
            rrr += weighted * r * r
            rrrr += weighted * r * r * r
            rzz += weighted * z * z
            rrz += weighted * r * z
            rrzz += weighted * r * z * z
        out[0, i], out[1, i], out[2, i], out[3, i] = mean, rz, rr, rrr
        out[4, i], out[5, i], out[6, i], out[7, i] = rrrr - 3 * rr * rr, rzz, rrz, rrzz - rr - 2 * rz * rz
