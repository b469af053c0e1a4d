"""Estimate ΔC at every node cheaply, with an error, so that only those that could win need a refit.

The line is fitted exactly with the continuum held. One bounded Newton step in all parameters then gives
what a refit would add, and its size sets the error.
"""

import math

import numpy as np

from specodds.arrays import Bools, Floats
from specodds.compiled import inner_kernel, kernel
from specodds.engine.accumulate import COUNTS
from specodds.engine.bounded_step import bounded_step
from specodds.engine.per_bin import NEGATIVE_BINOMIAL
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


@inner_kernel
def _estimate(
    setup: SearchSetup,
    nulls: Nulls,
    row: int,
    node: int,
    emission: bool,
    guarded: bool,
    remainder: float,
    scratch: Scratch,
    out: Floats,
) -> None:
    limits, amplitude, free = scratch.limits, scratch.amplitude, nulls.gradient.shape[1]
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
    else:  # the null may hold the line in its background
        out[FEATURE_COUNTS] = amplitude[1] + scratch.step[1] if setup.features == 1 else 0.0
        limits[1, 0] = 0.0
        fall = fit_locally(setup, nulls, row, node, scratch)
        gain = newton_step(setup, nulls, row, node, free, 0.0, scratch)
        out[NULL_FEATURE_COUNTS] = amplitude[1] + scratch.step[1] if setup.features == 1 else 0.0
        estimate, error = estimate - fall - gain, max(error, gain / 2)
    out[ESTIMATE], out[ERROR] = estimate if estimate > 0 else 0.0, error if error < math.inf else 0.0


@kernel
def amplitude_variances(setup: SearchSetup, nulls: Nulls, couplings: Floats) -> Floats:
    """(3, nodes): the variance of a faint line's counts for the first row, with all else held; refitted; and
    with a line in the background too. Fills in `couplings`, as `Sensitivity` has them."""
    scratch, first = make_scratch(setup, nulls), 1 + setup.features
    size, variances = len(scratch.step), np.empty((3, len(setup.starts) - 1))
    load_row(setup, nulls, 0, scratch)
    for node in range(variances.shape[1]):
        variances[0, node] = 1 / max(_score(setup, node, scratch)[1], 1e-100)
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
    return variances


@inner_kernel
def _score(setup: SearchSetup, node: int, scratch: Scratch) -> tuple[float, float]:
    slopes, weights, slope, weight = scratch.null[SLOPE], scratch.null[WEIGHT], 0.0, 0.0
    for entry in range(setup.starts[node], setup.starts[node + 1]):
        i, core = setup.bins[entry], setup.cores[entry]
        slope += core * slopes[i]
        weight += core * core * weights[i]
    return -slope, weight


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


@kernel
def screen(
    setup: SearchSetup,
    nulls: Nulls,
    remainders: Floats,
    inflation: Floats,
    guarded: Bools,
    emission: bool,
    absorption: bool,
    everywhere: bool,
) -> Floats:
    """(rows, nodes, 5): ΔC, its error, and the amplitudes.

    A null's fit may be short of its minimum by its entry in `remainders`. Unless `everywhere`, a node
    is left at 0 if its score statistic, raised by what a refit can add (`inflation`) and by a margin, is
    below the best estimate.
    """
    nodes = len(setup.starts) - 1
    out, scratch, scores = (
        np.zeros((len(nulls.predicted), nodes, 5)),
        make_scratch(setup, nulls),
        np.empty(nodes),
    )
    alone, poisson = (setup.feature == 1).all(), (setup.form <= NEGATIVE_BINOMIAL).all()
    for row in range(len(nulls.predicted)):
        load_row(setup, nulls, row, scratch)
        top = 0
        for node in range(nodes):
            excess, weight = _score(setup, node, scratch)
            wanted = emission if excess > 0 else absorption
            scores[node] = excess * abs(excess) / weight * inflation[node] if wanted else 0.0
            if scores[node] > 2 and excess > 1 and poisson:
                most = _poisson_ceiling(setup, nulls.observations[row, COUNTS], node, excess)
                scores[node] = min(scores[node], most * inflation[node])
            if scores[node] > 1 and guarded[node] and alone:
                scores[node] *= _kept_by_source(setup, node, scratch, excess, weight)
            top = node if abs(scores[node]) > abs(scores[top]) else top
        floor, remainder = 0.0, remainders[row]
        for turn in range(2 * nodes + 1):
            node = top if turn == 0 else turn - 1 if turn <= nodes else turn - 1 - nodes
            score = scores[node]
            if turn <= nodes:
                # Few counts make a deficit more significant than its score says, by a factor of up to 2.
                ceiling = (1.25 if score > 0 else 2.5) * abs(score) + 0.5
                slack = remainder * max(inflation[node] - 1, 0.0)
                is_due = (
                    everywhere
                    or ceiling + slack >= floor
                    or 4 * ceiling * slack > (floor - ceiling - slack) ** 2
                )
            else:  # a peak that could win needs its neighbours, for its parabola
                beside = max(
                    out[row, max(node - 1, 0), ESTIMATE], out[row, min(node + 1, nodes - 1), ESTIMATE]
                )
                is_due = beside > 0.8 * floor
            if is_due and score != 0 and out[row, node, LINE_COUNTS] == 0:
                _estimate(
                    setup, nulls, row, node, score > 0, guarded[node], remainder, scratch, out[row, node]
                )
                if turn <= nodes:
                    floor = max(floor, out[row, node, ESTIMATE] - out[row, node, ERROR])
    return out
