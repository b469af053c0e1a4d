"""What one bin adds to a statistic. Every statistic is one of these forms.

Counts may have a `dispersion`: the variance of a gamma-distributed factor on their expectation. Profiling
that factor out gives the deviance of the negative binomial, whose variance is m + dispersion × m².
"""

import math

from specodds.arrays import Floats
from specodds.compiled import inlined_kernel, inner_kernel
from specodds.elementary import log_ratio

POISSON, NEGATIVE_BINOMIAL, SIGNED_POISSON, GAUSSIAN, MODEL_VARIANCE = range(5)
"""NEGATIVE_BINOMIAL is POISSON with a dispersion. SIGNED_POISSON, with or without one, lets an empty bin
expect less than nothing, as XSPEC's pgstat does."""

_ROUNDING = 1e-6  # counts by which an expectation may fall below zero
_EMPTY_FLOOR = 1e-4  # keeps the weight of an empty bin that expects nothing from stopping every step


@inlined_kernel
def bin_value(form: int, y: float, variance: float, m: float, dispersion: float) -> float:
    """The statistic for data `y` and expectation `m`."""
    if form <= SIGNED_POISSON:
        if dispersion > 0 and m > 0:
            log_factor = math.log1p(dispersion * (y - m) / (1 + dispersion * m))
            return 2 * ((y * math.log(y / m) if y > 0 else 0.0) - (y + 1 / dispersion) * log_factor)
        # Worked out for every bin: behind a branch, the compiler thinks it not worth vectorising.
        counted = m - y + y * log_ratio(y, m)
        counted = counted if m > 0 else math.inf
        empty = m if (m > -_ROUNDING) | (form == SIGNED_POISSON) else math.inf
        return 2 * (counted if y > 0 else empty)
    if form == MODEL_VARIANCE:
        variance += m
        if variance <= 0:
            return 0.0 if y == m else math.inf
    return (y - m) ** 2 / variance


@inlined_kernel
def bin_slopes(
    form: int, y: float, variance: float, m: float, dispersion: float
) -> tuple[float, float, float]:
    """For half the statistic: its derivative by `m`, the expected second one, and the actual second one."""
    if form <= SIGNED_POISSON:
        weight = 1 / (abs(m) + (0.0 if y > 0 else _EMPTY_FLOOR))
        if dispersion > 0 and m > 0:
            damping, poisson = 1 / (1 + dispersion * m), y * weight * weight
            actual = poisson - dispersion * (1 + dispersion * y) * damping * damping
            # Far above the data the deviance is concave, which would send Newton's method uphill.
            return (1 - y * weight) * damping, weight * damping, max(actual, poisson * damping / 2)
        return 1 - y * weight, weight, y * weight * weight
    if form == GAUSSIAN:
        return (m - y) / variance, 1 / variance, 1 / variance
    weight = 1 / max(m + variance, 1e-100)
    ratio = ((y + variance) * weight) ** 2
    return 0.5 * (1 - ratio), weight * max(ratio, 1.0), weight * ratio


@inner_kernel
def bin_fall(form: int, y: float, variance: float, m: float, added: float, dispersion: float) -> float:
    """How much the statistic falls when the expectation rises by `added`; for counts, with few logarithms."""
    if form <= SIGNED_POISSON:
        cost = added
        if dispersion > 0 and m > 0 and m + added > 0:
            cost = (y + 1 / dispersion) * math.log1p(dispersion * added / (1 + dispersion * m))
        return 2 * (y * math.log(max(1 + added / m, 0.0)) - cost) if y > 0 else -2 * cost
    return bin_value(form, y, variance, m, 0.0) - bin_value(form, y, variance, m + added, 0.0)


@inner_kernel
def slopes_and_weights(form: int, observations: Floats, expected: Floats, out: Floats) -> None:
    """Fill in (2, rows, bins): the first two of `bin_slopes` for a batch, without dispersion."""
    for row in range(len(expected)):
        for i in range(expected.shape[1]):
            out[0, row, i], out[1, row, i], _ = bin_slopes(
                form, observations[row, 0, i], observations[row, 1, i], expected[row, i], 0.0
            )
