"""Estimate ΔC at every node cheaply, with an error, so that only those that could win need a refit.

The line is fitted exactly with the continuum held. One bounded Newton step in all parameters then gives
what a refit would add, and its size sets the error.
"""

import math
from typing import NamedTuple

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.compiled import inlined_kernel, inner_kernel, scalar_kernel
from specodds.engine.accumulate import COUNTS
from specodds.engine.bounded_step import bounded_step
from specodds.lanes import LANES, float_at, load, spread, store
from specodds.lines.local_fit import (
    MEAN,
    OFF_SLOPE,
    OFF_WEIGHT,
    SLOPE,
    WEIGHT,
    Nulls,
    Scratch,
    SearchSetup,
    expand,
    fit_locally,
    load_row,
    make_scratch,
    newton_step,
    start_afresh,
)

MAX_DEPTH = 0.99
"""An absorption line takes at most this part of the continuum's counts in any bin."""

_LINEAR_ERROR, _BENT_ERROR = 0.3, 8.0  # of the step's gain: always, and for each unit of relative shift
_SAFETY = 1.25  # by which ΔC may exceed the score statistic
_SURE, _NEARLY = 0.75, 0.9  # of an estimate, which a refit surely reaches; of a level, which may reach it
_BESIDE = 0.8  # of what is needed: from there, a node's neighbours are estimated too

ESTIMATE, ERROR, LINE_COUNTS, FEATURE_COUNTS, NULL_FEATURE_COUNTS = range(5)


@inner_kernel
def _continuum_shift(setup: SearchSetup, nulls: Nulls, row: int, node: int, scratch: Scratch) -> float:
    """By what part the step changes the counts under the line. The larger, the less linear the model is."""
    first, change, mean = 1 + setup.features, 0.0, 0.0
    for entry in range(setup.starts[node], setup.starts[node + 1]):
        i, core = setup.bins[entry], setup.cores[entry]
        mean += core * scratch.null[MEAN, i]
        for p in range(nulls.gradient.shape[1]):
            change += core * scratch.step[first + p] * nulls.predicted[row, 1 + p, i]
    return min(abs(change) / (abs(mean) + 1e-300), 2.0)


@inlined_kernel
def _feature_counts(setup: SearchSetup, scratch: Scratch) -> float:
    """The mean of the backgrounds' lines after the step. A refit that starts at 0 can stall in empty bins."""
    mean = 0.0
    for u in range(1, 1 + setup.features):
        mean += (scratch.amplitude[u] + scratch.step[u]) / setup.features
    return mean


@inner_kernel
def _estimate(
    setup: SearchSetup,
    nulls: Nulls,
    row: int,
    node: int,
    emission: bool,
    guarded: bool,
    remainder: float,
    least: float,
    scratch: Scratch,
    out: Floats,
) -> bool:
    """False, and unfinished, if a guarded line falls short of `least` even with the background's gain."""
    limits, amplitude, free = scratch.limits, scratch.amplitude, nulls.gradient.shape[1]
    out[FEATURE_COUNTS] = out[NULL_FEATURE_COUNTS] = 0.0
    for u in range(1 + setup.features):
        limits[0, u], limits[1, u] = 0.0, math.inf if emission and (guarded or u == 0) else 0.0
    if not emission:
        depth = math.inf
        for entry in range(setup.starts[node], setup.starts[node + 1]):
            if setup.cores[entry] > 0:
                depth = min(depth, nulls.predicted[row, 0, setup.bins[entry]] / setup.cores[entry])
        limits[0, 0] = -MAX_DEPTH * max(depth, 0.0)
    fall = fit_locally(setup, nulls, row, node, scratch)
    gain = newton_step(setup, nulls, row, node, free, 0.0, scratch)
    out[LINE_COUNTS] = amplitude[0] + scratch.step[0] or (1e-9 if emission else -1e-9)
    estimate, error = (
        fall + gain,
        gain * (_LINEAR_ERROR + _BENT_ERROR * _continuum_shift(setup, nulls, row, node, scratch)),
    )
    if not (emission and guarded):
        estimate -= remainder
    elif estimate + error < least:
        return False
    else:  # the null may hold the line in its background
        out[FEATURE_COUNTS] = _feature_counts(setup, scratch)
        limits[1, 0] = 0.0
        fall = fit_locally(setup, nulls, row, node, scratch)
        gain = newton_step(setup, nulls, row, node, free, 0.0, scratch)
        out[NULL_FEATURE_COUNTS] = _feature_counts(setup, scratch)
        estimate, error = estimate - fall - gain, max(error, gain / 2)
    out[ESTIMATE], out[ERROR] = estimate if estimate > 0 else 0.0, error if error < math.inf else 0.0
    return True


@scalar_kernel
def amplitude_variances(
    setup: SearchSetup, nulls: Nulls, scratch: Scratch, variances: Floats, couplings: Floats
) -> None:
    """Fill in the (3, nodes) `variances` of a faint line's counts for the first row: with all else held;
    refitted; and with a line in the background too. And the `couplings`, as `Sensitivity` has them."""
    first, size = 1 + setup.features, len(scratch.step)
    load_row(setup, nulls, 0, scratch)
    for node in range(variances.shape[1]):
        weight = 0.0
        for entry in range(setup.starts[node], setup.starts[node + 1]):
            weight += setup.cores[entry] ** 2 * scratch.null[WEIGHT, setup.bins[entry]]
        variances[0, node] = 1 / max(weight, 1e-100)
        start_afresh(setup, node, scratch)
        expand(setup, nulls, 0, node, size - first, 0.0, scratch)
        for u in range(first):
            for p in range(size - first):
                couplings[node, min(u, 1), p] += scratch.hessian[first + p, u]
        for case in (1, 2):
            for u in range(size):
                scratch.gradient[u] = u == 0
                scratch.high[u] = 0.0 if case == 1 and 0 < u < first else math.inf
                scratch.low[u] = -scratch.high[u]
            variances[case, node] = bounded_step(
                size,
                scratch.gradient,
                scratch.hessian,
                scratch.low,
                scratch.high,
                0.0,
                scratch.step,
                scratch.work,
            )
            # Bins without weight tell nothing, and the step then leaves the line where it is.
            variances[case, node] = max(variances[case, node], variances[0, node])


@inner_kernel
def _scores(profiles: Floats, runs: Ints, null: Floats, sums: Floats) -> None:
    """(2, nodes, padded): each node's sums of its profile × slope, and of the square × weight. The `profiles`
    and `runs` are `Panels` of nodes."""
    for at in range(0, sums.size, LANES):
        store(sums, at, spread(0.0))
    for run in range(len(runs)):
        at, other = runs[run, 0], runs[run, 0] + sums.shape[1]
        slope, weight = load(sums, at), load(sums, other)
        for i in range(runs[run, 1], runs[run, 2]):
            core = load(profiles, runs[run, 3] + i * LANES)
            slope += core * spread(float_at(null, SLOPE * null.shape[1] + i))
            weight += core * core * spread(float_at(null, WEIGHT * null.shape[1] + i))
        store(sums, at, slope)
        store(sums, other, weight)


@inner_kernel
def _poisson_ceiling(setup: SearchSetup, counts: Floats, node: int, excess: float) -> float:
    """The most that an emission line can gain with all else held, by Jensen's inequality.

    Where bins are nearly empty, the score statistic of every lone count is far higher.
    """
    total = 0.0
    for entry in range(setup.starts[node], setup.starts[node + 1]):
        total += counts[setup.bins[entry]] if setup.cores[entry] > 0 else 0.0
    return 2 * total * (math.log1p(excess) - excess / (1 + excess))


@inner_kernel
def _kept_by_source(setup: SearchSetup, node: int, scratch: Scratch, excess: float, weight: float) -> float:
    """The part of the score statistic that is left when one line, in the background, is allowed too."""
    off_excess = off_weight = 0.0
    for entry in range(setup.starts[node], setup.starts[node + 1]):
        i = setup.bins[entry]
        off = setup.cores[entry] / setup.scale[i]
        off_excess -= off * scratch.null[OFF_SLOPE, i]
        off_weight += off * off * scratch.null[OFF_WEIGHT, i]
    lost = max(excess + off_excess, 0.0) ** 2 / (weight + off_weight) - max(off_excess, 0.0) ** 2 / off_weight
    return min(max(1 - lost * weight / excess**2, 0.0) + 0.1, 1.0)


class Sieve(NamedTuple):
    """What passes over most nodes by their score statistic alone. The first two are `Panels` of nodes."""

    profiles: Floats
    runs: Ints
    inflation: Floats
    """By node: how much a refit can raise that statistic; 0 for one that is not searched."""
    depths: Floats
    guarded: Bools
    emission: bool
    absorption: bool
    is_poisson: bool
    is_alone: bool
    """Whether there is one spectrum, whose background may hold the line."""


class Screened(NamedTuple):
    """The nodes that were estimated, in the order of their rows, then their own."""

    rows: Ints
    nodes: Ints
    values: Floats
    """(n, 5): ΔC, its error, and the amplitudes."""


def screen(
    setup: SearchSetup, sieve: Sieve, nulls: Nulls, remainders: Floats, levels: Floats | None
) -> Screened:
    """Estimate the nodes that could be their row's highest and reach one of the (n, 2) ranges of `levels`,
    unless the row is surely beyond that range. Without `levels`, estimate all.

    A null's fit may be short of its minimum by its entry in `remainders`.
    """
    nodes, scratch = len(sieve.inflation), make_scratch(setup, nulls)
    places, values = np.empty(len(remainders) * nodes, np.int64), np.empty((len(remainders) * nodes, 5))
    work = np.zeros((4, -(-nodes // LANES) * LANES))
    ranges = np.zeros((0, 2)) if levels is None else levels
    count = _screen(
        setup, sieve, nulls, remainders, ranges, scratch, work[:2], work[2], work[3], places, values
    )
    order = np.argsort(places[:count])
    return Screened(*np.divmod(places[order], nodes), values[order])


@inner_kernel
def _tightened(
    setup: SearchSetup,
    sieve: Sieve,
    counts: Floats,
    node: int,
    scratch: Scratch,
    sums: Floats,
    ceiling: float,
) -> float:
    """A lower `ceiling` for an emission line, where few counts or the background allow one."""
    excess, weight = -sums[0, node], sums[1, node]
    if ceiling > 2.5 and excess > 1 and sieve.is_poisson:
        ceiling = min(
            ceiling, _SAFETY * _poisson_ceiling(setup, counts, node, excess) * sieve.inflation[node]
        )
    if ceiling > 1 and excess > 0 and sieve.guarded[node] and sieve.is_alone:
        ceiling *= _kept_by_source(setup, node, scratch, excess, weight)
    return ceiling


@inlined_kernel
def _reach(ceiling: float, remainder: float, inflation: float) -> float:
    """The most that a node could give, once the null is at its minimum."""
    slack = remainder * max(inflation - 1, 0.0)
    reach = 0.5 + ceiling + slack + 2 * math.sqrt(ceiling * slack)
    return reach if ceiling > 0 else -1.0


@inner_kernel
def _screen(
    setup: SearchSetup,
    sieve: Sieve,
    nulls: Nulls,
    remainders: Floats,
    levels: Floats,
    scratch: Scratch,
    sums: Floats,
    ceilings: Floats,
    reaches: Floats,
    places: Ints,
    values: Floats,
) -> int:
    """Fill in the `places`, as row × nodes + node, and their `values`. Returns how many there are."""
    nodes, count = len(sieve.inflation), 0
    for row in range(len(remainders)):
        remainder = remainders[row]
        load_row(setup, nulls, row, scratch)
        _scores(sieve.profiles, sieve.runs, scratch.null, sums)
        for node in range(nodes):
            excess, inflation = -sums[0, node], sieve.inflation[node]
            counts = excess / sums[1, node] * inflation
            # Few counts make a deficit more significant than its score says, by a factor of up to 2.
            dip = 1 + min(-counts * sieve.depths[node], 1.0)
            dip = dip if sieve.absorption else 0.0
            ceiling = ceilings[node] = (
                _SAFETY * excess * counts * (1.0 * sieve.emission if excess > 0 else dip)
            )
            reaches[node] = _reach(ceiling, remainder, inflation)
        seen, node, highest = nulls.observations[row, COUNTS], 0, 0.0
        for other in range(nodes):
            if ceilings[other] > highest:
                ceiling = _tightened(setup, sieve, seen, other, scratch, sums, ceilings[other])
                node, highest = (other, ceiling) if ceiling > highest else (node, highest)

        # The most hopeful node, then all that could matter, then their neighbours for a parabola.
        floor = sure = needed = least = 0.0
        turn, beside = 0, 2 * count
        while True:
            out, emission = values[min(count, len(values) - 1)], sums[0, node] < 0
            if ceilings[node] > 0 and _estimate(
                setup, nulls, row, node, emission, sieve.guarded[node], remainder, least, scratch, out
            ):
                places[count], ceilings[node] = row * nodes + node, 0.0
                count += 1
                floor = max(floor, out[ESTIMATE] - out[ERROR])
                sure = max(sure, _SURE * out[ESTIMATE] - 2 * out[ERROR] - 0.5)
                needed = math.inf if len(levels) else 0.0
                for level in range(len(levels)):
                    if levels[level, 1] >= sure:
                        needed = min(needed, max(floor, _NEARLY * levels[level, 0]))
            while turn < nodes and needed < math.inf:
                while turn < nodes - 1 and reaches[turn] < needed:
                    turn += 1
                node, turn = turn, turn + 1
                if ceilings[node] > 0 and reaches[node] >= needed:
                    ceiling = _tightened(setup, sieve, seen, node, scratch, sums, ceilings[node])
                    if _reach(max(ceiling, 1e-300), remainder, sieve.inflation[node]) >= needed:
                        least = _BESIDE * needed
                        break
            else:
                least = 0.0
                while beside < 2 * count and not values[beside // 2, ESTIMATE] > _BESIDE * needed:
                    beside += 1
                if beside == 2 * count:
                    break
                node = min(max(places[beside // 2] - row * nodes + 2 * (beside % 2) - 1, 0), nodes - 1)
                beside += 1
    return count
