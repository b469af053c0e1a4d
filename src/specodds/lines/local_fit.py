"""Fit a line in the few bins that it reaches, with the continuum entering only through its linear response.

The unknowns are the line's counts, the same line's counts in each background, and the background levels
of the blocks that it touches.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from specodds.arrays import Bools, Floats, Indices, Ints
from specodds.compiled import inlined_kernel, inner_kernel, scalar_kernel
from specodds.engine.accumulate import COUNTS, SECOND
from specodds.engine.bounded_step import bounded_step, step_workspace
from specodds.engine.per_bin import POISSON, bin_fall, bin_slopes
from specodds.engine.problem import Problem

MEAN, SLOPE, WEIGHT, _OFF_MEAN, OFF_SLOPE, OFF_WEIGHT = range(6)
_LEVEL, _SHIFT, _FREE_STEP, _WITH_LINE, _WITH_FEATURE = range(5)
_BY_SLOPE, _BY_WEIGHT, _BY_LINE, _BY_FEATURE, _RISE, _WEIGHED, _MOVED, _TERMS = range(8)
_LONG_BLOCK = 256  # bins
_EMPTY_WEIGHT = 1.0
_ONE: Any = np.uint64(1)
_SETTLED = 0.1  # of C; the closing step in all parameters adds what is left


class SearchSetup(NamedTuple):
    """What is the same for every observation."""

    form: Ints
    dispersion: Floats
    share: Floats
    scale: Floats
    off_form: Ints
    off_variance: Floats
    """These six are by bin."""
    block: Ints
    """Each bin's background level, or −1."""
    is_long: Bools
    """By block: whether it is too long to be fitted with a line; its level then steps with the continuum."""
    feature: Ints
    """Which line in a background reaches each bin, counted from 1; or 0."""
    features: int
    starts: Indices
    bins: Indices
    cores: Floats
    """The nodes' profiles, in compressed rows, padded with zeros to whole blocks but for the long ones."""
    run_starts: Indices
    runs: Indices
    """Each node's runs of adjacent bins within one spectrum: their first entries, and then the end."""


def search_setup(problem: Problem, featured: list[int], cores: csr_array) -> SearchSetup:
    form, off_form, feature = np.zeros((3, problem.bins), np.int64)
    block, (share, scale, off_variance) = np.full(problem.bins, -1), np.ones((3, problem.bins))
    dispersion = np.concatenate([segment.statistic.dispersion for segment in problem.segments])
    for number, (segment, bins) in enumerate(zip(problem.segments, problem.slices, strict=True)):
        levels = segment.statistic.levels
        form[bins], off_form[bins] = segment.statistic.form, levels.form
        feature[bins] = featured.index(number) + 1 if number in featured else 0
        if len(levels.variance):
            block[bins], share[bins], scale[bins] = (
                block.max() + 1 + levels.block_of_bin,
                levels.share,
                levels.scale,
            )
            off_variance[bins] = levels.variance[levels.block_of_bin] * levels.share
    is_long = np.bincount(block[block >= 0]) > _LONG_BLOCK
    groups = np.cumsum((np.diff(block, prepend=-2) != 0) | np.r_[is_long, True][block]) - 1
    members = csr_array((np.ones(problem.bins), (np.arange(problem.bins), groups)))
    reached = (cores @ members @ members.T).sorted_indices()
    rows = np.repeat(np.arange(cores.shape[0]), np.diff(reached.indptr))
    starts, indices = reached.indptr.astype(np.uint64), reached.indices.astype(np.uint64)
    begins = (np.diff(reached.indices, prepend=-2) != 1) | (np.diff(rows, prepend=-1) != 0)
    begins |= np.isin(reached.indices, [bins.start for bins in problem.slices])
    runs = np.r_[np.flatnonzero(begins), len(rows)].astype(np.uint64)
    return SearchSetup(
        form,
        dispersion,
        share,
        scale,
        off_form,
        off_variance,
        block,
        is_long,
        feature,
        len(featured),
        starts,
        indices,
        cores[rows, reached.indices],
        np.searchsorted(runs, starts).astype(np.uint64),
        runs,
    )


class Nulls(NamedTuple):
    """A batch of observations and their null fits."""

    observations: Floats
    predicted: Floats
    bkg: Floats
    """The background in the source region."""
    level_variance: Floats
    gradient: Floats
    fisher: Floats
    lower: Floats
    upper: Floats
    """How far each parameter is from its bounds."""


class Scratch(NamedTuple):
    null: Floats
    """By bin: the null's expectations, slopes and weights in both regions."""
    terms: Floats
    """By bin: what `expand` sums over each block, and with the continuum's derivatives."""
    levels: Floats
    cross: Floats
    """By block: the weight that a level shares with each parameter of the continuum."""
    amplitude: Floats
    limits: Floats
    gradient: Floats
    hessian: Floats
    low: Floats
    high: Floats
    step: Floats
    work: Floats


def make_scratch(setup: SearchSetup, nulls: Nulls) -> Scratch:
    free, blocks = nulls.gradient.shape[1], nulls.level_variance.shape[1]
    size = 1 + setup.features + free
    return Scratch(
        np.zeros((6, len(setup.form))), np.zeros((_TERMS, len(setup.form))),
        np.zeros((5, blocks)), np.zeros((free, blocks)),
        np.zeros(size), np.zeros((2, size)), np.zeros(size), np.zeros((size, size)),
        np.zeros(size), np.zeros(size), np.zeros(size), step_workspace(size),
    )  # fmt: skip


@scalar_kernel
def load_row(setup: SearchSetup, nulls: Nulls, row: int, scratch: Scratch) -> None:
    null, cross, predicted, bkg = scratch.null, scratch.cross, nulls.predicted[row], nulls.bkg[row]
    y, second = nulls.observations[row, COUNTS], nulls.observations[row, SECOND]
    means, slopes, weights, others = null[MEAN], null[SLOPE], null[WEIGHT], 0
    for i in range(len(means)):  # the common form gets a loop without branches, which vectorises
        means[i] = predicted[0, i] + bkg[i]
        slopes[i], weights[i], _ = bin_slopes(POISSON, y[i], 0.0, means[i], 0.0)
        others += setup.form[i] != POISSON
    for i in range(len(means) if others else 0):
        slopes[i], weights[i], _ = bin_slopes(setup.form[i], y[i], second[i], means[i], setup.dispersion[i])
    for block in range(cross.shape[1]):
        for p in range(len(cross)):
            cross[p, block] = 0.0
    for i in range(len(means) if cross.shape[1] else 0):
        block = setup.block[i]
        if block >= 0:
            off = null[_OFF_MEAN, i] = max(bkg[i] / setup.scale[i], 1e-12)
            null[OFF_SLOPE, i], null[OFF_WEIGHT, i], _ = bin_slopes(
                setup.off_form[i], second[i], setup.off_variance[i], off, 0.0
            )
            scratch.levels[_LEVEL, block] = off / setup.share[i]
            reach = weights[i] * setup.scale[i] * setup.share[i]
            for p in range(len(cross)):
                cross[p, np.uint64(block)] += reach * predicted[1 + p, i]


@inlined_kernel
def _bins_of(setup: SearchSetup, run: int) -> tuple[int, int]:
    """The first, and the end. They are unsigned, which spares each use a test for counting from the end."""
    low = setup.bins[setup.runs[run]]
    return low, low + setup.runs[run + _ONE] - setup.runs[run]


@inner_kernel
def start_afresh(setup: SearchSetup, node: int, scratch: Scratch) -> None:
    for u in range(len(scratch.amplitude)):
        scratch.amplitude[u] = min(max(0.0, scratch.limits[0, u]), scratch.limits[1, u])
    for run in range(setup.run_starts[node], setup.run_starts[node + 1]):
        low, high = _bins_of(setup, run)
        for block in range(max(setup.block[low], 0), setup.block[high - _ONE] + 1):
            scratch.levels[_SHIFT, block] = 0.0


@inlined_kernel
def _weight(expected: float, curvature: float, null: float, capped: bool, actual: float) -> float:
    least, blended = min(expected, null), expected + actual * (curvature - expected)
    return least if capped else blended


@inlined_kernel
def _weigh_bins(
    setup: SearchSetup,
    seen: Floats,
    run: int,
    plain: bool,
    capped: bool,
    actual: float,
    scratch: Scratch,
) -> tuple[float, float, float, float]:
    """Fill in a run's `terms`. Returns the slope and weight of the line, and of that in the background.

    A `plain` run has Poisson counts in both regions, and gets a loop that vectorises."""
    (low, high), null, terms = _bins_of(setup, run), scratch.null, scratch.terms
    form, off_form = (POISSON, POISSON) if plain else (setup.form[low], setup.off_form[low])
    f, has_levels, cores = setup.feature[low], plain or setup.block[low] >= 0, setup.cores[setup.runs[run] :]
    line, feature = scratch.amplitude[0], scratch.amplitude[f] if f else 0.0
    # An empty bin has no curvature. Its expected one keeps a level from overshooting 0, but would stop a line
    # over a level that is near 0.
    empty = math.inf if capped else (1 - actual) * _EMPTY_WEIGHT
    line_slope = line_weight = own_slope = own_weight = 0.0
    for i in range(low, high):
        core, y, second, scale = cores[i - low], seen[COUNTS, i], seen[SECOND, i], setup.scale[i]
        reach = setup.share[i] * scale
        added = terms[_MOVED, i] * reach + feature * core if has_levels else 0.0
        mean, dispersion = null[MEAN, i] + line * core + added, 0.0 if plain else setup.dispersion[i]
        slope, weight, curvature = bin_slopes(form, y, second, mean, dispersion)
        weight = _weight(weight, curvature, null[WEIGHT, i], capped, actual)
        line_slope += core * slope
        line_weight += core * core * weight
        terms[_RISE, i], terms[_WEIGHED, i] = slope - null[SLOPE, i], core * weight
        if has_levels:
            per_scale = 1 / scale
            off_slope, off_weight, curvature = bin_slopes(
                off_form, second, setup.off_variance[i], null[_OFF_MEAN, i] + added * per_scale, 0.0
            )
            off_weight = _weight(off_weight, curvature, null[OFF_WEIGHT, i], capped, actual)
            slope += off_slope * per_scale
            terms[_BY_SLOPE, i], terms[_BY_LINE, i] = reach * slope, reach * core * weight
            terms[_BY_WEIGHT, i] = reach * reach * (weight + off_weight * per_scale * per_scale)
            weight += min(off_weight, empty if curvature == 0 else math.inf) * per_scale * per_scale
            terms[_BY_FEATURE, i] = reach * core * weight
            own_slope += core * slope
            own_weight += core * core * weight
    return line_slope, line_weight, own_slope, own_weight


@inner_kernel
def expand(
    setup: SearchSetup, nulls: Nulls, row: int, node: int, free: int, actual: float, scratch: Scratch
) -> float:
    """The gradient and curvature in the amplitudes and `free` parameters of the continuum.

    The levels are eliminated; returns what their step alone gains. Weights take the part `actual` from the
    data and the rest from the expectation. With the continuum they never exceed the null's, which keeps the
    matrix positive.
    """
    first, gradient, hessian, terms = 1 + setup.features, scratch.gradient, scratch.hessian, scratch.terms
    for u in range(first + free):
        gradient[u] = 0.0 if u < first else nulls.gradient[row, u - first]
        for v in range(u + 1):
            hessian[u, v] = 0.0 if v < first else nulls.fisher[row, u - first, v - first]
    seen, derivatives = nulls.observations[row], nulls.predicted[row]
    for run in range(setup.run_starts[node], setup.run_starts[node + 1]):
        low, high = _bins_of(setup, run)
        f, has_levels = setup.feature[low], setup.block[low] >= 0
        for i in range(low, high if has_levels else low):
            terms[_MOVED, i] = scratch.levels[_SHIFT, np.uint64(setup.block[i])]
        if has_levels and setup.form[low] == POISSON and setup.off_form[low] == POISSON:
            sums = _weigh_bins(setup, seen, run, True, free > 0, actual, scratch)
        else:
            sums = _weigh_bins(setup, seen, run, False, free > 0, actual, scratch)
        gradient[0] += sums[0]
        hessian[0, 0] += sums[1]
        if f:
            gradient[f] += sums[2]
            hessian[f, 0] += sums[1]
            # The levels can mimic the line exactly; the excess keeps rounding from making it negative.
            hessian[f, f] += sums[3] * (1 + 1e-6)
        for p in range(free):
            rise = shared = 0.0
            for i in range(low, high):
                rise += terms[_RISE, i] * derivatives[1 + p, i]
                shared += terms[_WEIGHED, i] * derivatives[1 + p, i]
            gradient[first + p] += rise
            hessian[first + p, 0] += shared
            hessian[first + p, f] += shared if f else 0.0
    gain = _eliminate_levels(setup, nulls.level_variance[row], node, free, scratch)
    for u in range(first + free):
        for v in range(u):
            hessian[v, u] = hessian[u, v]
    return gain


@inner_kernel
def _eliminate_levels(setup: SearchSetup, variances: Floats, node: int, free: int, scratch: Scratch) -> float:
    """Take from the gradient and curvature what the levels can make up for. Returns what they gain alone."""
    first, null, levels, terms = 1 + setup.features, scratch.null, scratch.levels, scratch.terms
    gradient, hessian, gain = scratch.gradient, scratch.hessian, 0.0
    entry, end = setup.starts[node], setup.starts[node + 1]
    while entry < end and len(variances):
        block, f = setup.block[setup.bins[entry]], setup.feature[setup.bins[entry]]
        is_long, slope, weight, with_line, with_feature = setup.is_long[block], 0.0, 0.0, 0.0, 0.0
        while entry < end and setup.block[setup.bins[entry]] == block:
            i = setup.bins[entry]
            slope += terms[_BY_SLOPE, i]
            weight += terms[_BY_WEIGHT, i]
            with_line += terms[_BY_LINE, i]
            with_feature += terms[_BY_FEATURE, i]
            if is_long:  # the bins that are left out balance the null's slopes
                slope -= setup.share[i] * (setup.scale[i] * null[SLOPE, i] + null[OFF_SLOPE, i])
            entry += _ONE
        if block < 0:
            continue
        variance, with_feature = variances[block], with_feature if f else 0.0
        if variance > 0 and not free:
            variance = 0.0 if is_long else 1 / weight
        levels[_FREE_STEP, block] = -slope * variance
        levels[_WITH_LINE, block], levels[_WITH_FEATURE, block] = (
            with_line * variance,
            with_feature * variance,
        )
        gain += slope * slope * variance
        gradient[0] -= with_line * slope * variance
        hessian[0, 0] -= with_line * with_line * variance
        gradient[f] -= with_feature * slope * variance
        hessian[f, 0] -= with_feature * with_line * variance
        hessian[f, f] -= with_feature * with_feature * variance
        for p in range(free):
            carried = scratch.cross[p, block] * variance
            gradient[first + p] -= carried * slope
            hessian[first + p, 0] -= carried * with_line
            hessian[first + p, f] -= carried * with_feature
    return gain


@inner_kernel
def newton_step(
    setup: SearchSetup, nulls: Nulls, row: int, node: int, free: int, actual: float, scratch: Scratch
) -> float:
    """Work out one bounded step, and return the fall of C that it promises."""
    first, amplitude, low, high = 1 + setup.features, scratch.amplitude, scratch.low, scratch.high
    gain = expand(setup, nulls, row, node, free, actual, scratch)
    for u in range(first):
        low[u], high[u] = (
            min(scratch.limits[0, u] - amplitude[u], 0.0),
            max(scratch.limits[1, u] - amplitude[u], 0.0),
        )
        if amplitude[u] > 0 and not free:  # from above, Newton's method overshoots
            low[u] = max(low[u], -0.9 * amplitude[u])
    for p in range(free):
        low[first + p], high[first + p] = nulls.lower[row, p], nulls.upper[row, p]
    return gain + bounded_step(
        first + free, scratch.gradient, scratch.hessian, low, high, 0.0, scratch.step, scratch.work
    )


@inner_kernel
def take_step(setup: SearchSetup, node: int, scratch: Scratch) -> float:
    """Move the amplitudes and levels by the step, or the part that keeps levels positive. Returns that."""
    levels, step, fraction = scratch.levels, scratch.step, 1.0
    for moving in range(2 if levels.shape[1] else 0):
        previous = -1
        for run in range(setup.run_starts[node], setup.run_starts[node + 1]):
            low, high = _bins_of(setup, run)
            for block in range(max(setup.block[low], previous + 1), setup.block[high - _ONE] + 1):
                move = levels[_FREE_STEP, block] - levels[_WITH_LINE, block] * step[0]
                move -= levels[_WITH_FEATURE, block] * step[setup.feature[low]]
                room, previous = 0.7 * (levels[_LEVEL, block] + levels[_SHIFT, block]), block
                if moving:
                    levels[_SHIFT, block] += max(fraction * move, -room)
                elif move < -room and room > 0.05:  # a level that is all but gone is no brake
                    fraction = min(fraction, -room / move)
    for u in range(1 + setup.features):
        scratch.amplitude[u] += fraction * step[u]
    return fraction


@inner_kernel
def background_change(setup: SearchSetup, entry: int, scratch: Scratch) -> float:
    """What the fit has added to the background in the source region, in one bin of a node."""
    i = setup.bins[entry]
    f, block = setup.feature[i], setup.block[i]
    if block < 0:
        return 0.0
    shift = scratch.levels[_SHIFT, block] * setup.share[i] * setup.scale[i]
    return shift + (scratch.amplitude[f] * setup.cores[entry] if f else 0.0)


@inner_kernel
def fit_locally(setup: SearchSetup, nulls: Nulls, row: int, node: int, scratch: Scratch) -> float:
    """Fit the amplitudes within `scratch.limits`, and the levels. Returns the fall of C."""
    null, amplitude = scratch.null, scratch.amplitude
    start_afresh(setup, node, scratch)
    for attempt in range(30):
        # The expected curvature leaps to a strong line; the actual one then converges faster.
        predicted_decrease = newton_step(setup, nulls, row, node, 0, 0.8 if attempt else 0.0, scratch)
        if predicted_decrease * take_step(setup, node, scratch) < _SETTLED:
            break
    y, second, fall = nulls.observations[row, COUNTS], nulls.observations[row, SECOND], 0.0
    for entry in range(setup.starts[node], setup.starts[node + 1]):
        i, core = setup.bins[entry], setup.cores[entry]
        added = background_change(setup, entry, scratch)
        if setup.block[i] >= 0:
            fall += bin_fall(
                setup.off_form[i],
                second[i],
                setup.off_variance[i],
                null[_OFF_MEAN, i],
                added / setup.scale[i],
                0.0,
            )
        fall += bin_fall(
            setup.form[i], y[i], second[i], null[MEAN, i], amplitude[0] * core + added, setup.dispersion[i]
        )
    return fall
