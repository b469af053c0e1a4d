"""From photons and their derivatives to the statistic, its gradient and the Fisher matrix."""

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.compiled import inner_kernel, scalar_kernel
from specodds.engine.levels import BLOCK_ROWS, CROSS, WEIGHT, Levels, add_background, weigh_levels
from specodds.engine.per_bin import GAUSSIAN, POISSON, bin_slopes, bin_value
from specodds.instrument.panels import Folding, fold, fold_workspace
from specodds.lanes import LANES, aligned_zeros, load, load_some, spread, store, total

COUNTS, SECOND, FEATURE = range(3)
"""The planes of an observation: the data; their variance or the background's counts; and, only in a
line search, the profile of a line that the background may hold."""

_TILE = 12  # planes that are folded at a time: they stay in the cache until the statistic has read them
_SLOPE, _WEIGHT, _WEIGHTED = range(3)


def workspace(
    rows: int, planes: int, bins: int, levels: Levels, foldings: list[Folding]
) -> tuple[Floats, Floats, Floats, Floats, Ints, Ints]:
    """What `accumulate` needs for so many rows: counts, three more values for each bin, values for each
    block, the spans outside which each plane of counts is zero, and room for `fold`."""
    tile, padded = max(min(_TILE // planes, rows), 1), -(-bins // LANES) * LANES
    zeros = aligned_zeros((3 + tile * planes) * padded).reshape(-1, padded)
    by_block = np.empty((BLOCK_ROWS + planes, len(levels.edges) - 1))
    return (
        zeros[3:].reshape(tile, planes, padded),
        zeros[:3],
        by_block[:BLOCK_ROWS],
        by_block[BLOCK_ROWS:],
        np.empty((tile, planes, 2), np.int64),
        fold_workspace(foldings, tile),
    )


@inner_kernel
def accumulate(
    form: int,
    levels: Levels,
    foldings: Ints,
    correction: Floats,
    observations: Floats,
    rows: Ints,
    first: int,
    bins: int,
    strengths: Floats,
    columns: Ints,
    counts: Floats,
    by_bin: Floats,
    blocks: Floats,
    cross: Floats,
    spans: Ints,
    groups: Ints,
    value: Floats,
    gradient: Floats,
    fisher: Floats,
) -> None:
    """Add one spectrum's part for a batch. The gradient and Fisher matrix are those of half the statistic.

    `foldings` are the `addresses` of its photons, which give 1 + columns planes of counts. Row b is compared
    with `observations[rows[b]]` from bin `first`. If `strengths` is not empty, it holds the strength of the
    background's line, which is the last of `columns`. `counts` to `groups` are a `workspace`.
    """
    tile, planes, padded = counts.shape
    featured, dispersion, block_count = len(strengths) > 0, levels.dispersion, len(levels.edges) - 1
    slope, weight = by_bin[_SLOPE], by_bin[_WEIGHT]
    for b in range(len(rows)):
        slot = b % tile
        if slot == 0:
            for row in range(tile):
                for plane in range(planes):
                    spans[row, plane, 0], spans[row, plane, 1] = (padded, 0) if plane else (0, padded)
            fold(foldings, b, min(tile, len(rows) - b), counts, 0, spans, groups)
        seen, m = observations[rows[b]], counts[slot, 0]
        y, second = seen[COUNTS, first : first + bins], seen[SECOND, first : first + bins]
        feature = seen[FEATURE, first : first + bins] if featured else y[:0]
        for i in range(len(correction)):
            m[i] += correction[i]
        statistic, off_slope, off_weight = add_background(
            levels, y, second, feature, strengths[b] if featured else 0.0, m, blocks
        )
        if form == POISSON:  # the common forms get loops without branches, which vectorise
            for i in range(bins):
                statistic += bin_value(POISSON, y[i], 0.0, m[i], 0.0)
            for i in range(bins if planes > 1 else 0):
                slope[i], weight[i], _ = bin_slopes(POISSON, y[i], 0.0, m[i], 0.0)
        elif form == GAUSSIAN:
            for i in range(bins):
                statistic += bin_value(GAUSSIAN, y[i], second[i], m[i], 0.0)
                slope[i], weight[i], _ = bin_slopes(GAUSSIAN, y[i], second[i], m[i], 0.0)
        elif len(dispersion):
            for i in range(bins):
                statistic += bin_value(form, y[i], 0.0, m[i], dispersion[i])
                slope[i], weight[i], _ = bin_slopes(POISSON, y[i], 0.0, m[i], dispersion[i])
        else:
            for i in range(bins):
                statistic += bin_value(form, y[i], second[i], m[i], 0.0)
                slope[i], weight[i], _ = bin_slopes(form, y[i], second[i], m[i], 0.0)
        value[b] += statistic

        if planes > 1:
            if off_weight > 0:
                spans[slot, planes - 1, 0], spans[slot, planes - 1, 1] = 0, padded
                for i in range(bins):
                    counts[slot, planes - 1, i] = levels.scale[i] * feature[i]
                gradient[b, columns[-1]] += off_slope
                # Levels can mimic the line exactly; the excess keeps its weight positive despite rounding.
                fisher[b, columns[-1], columns[-1]] += off_weight * (1 + 1e-6)
            own_levels = block_count == bins and not featured  # refitting them only lowers each bin's weight
            for i in range(bins if own_levels else 0):
                in_off, in_on = blocks[WEIGHT, i], weight[i] * levels.reach[i] ** 2
                weight[i] *= in_off / (in_off + in_on) if in_off >= 0 else 1.0
            _add_products(counts[slot], spans[slot], by_bin, columns, gradient[b], fisher[b])
            if block_count and not own_levels:
                _refit_levels(
                    levels, counts[slot], spans[slot], weight, featured, blocks, cross, columns, fisher[b]
                )
        for plane in range(planes):
            for i in range(spans[slot, plane, 0], spans[slot, plane, 1], LANES):
                store(counts, (slot * planes + plane) * padded + i, spread(0.0))


@inner_kernel
def _add_products(
    counts: Floats, spans: Ints, by_bin: Floats, columns: Ints, gradient: Floats, fisher: Floats
) -> None:
    """Add one row's sums over the bins, each only where its derivatives are not zero."""
    padded = counts.shape[1]
    for p in range(1, len(counts)):
        own, slopes, squares = columns[p - 1], spread(0.0), spread(0.0)
        for i in range(spans[p, 0], spans[p, 1], LANES):
            derivative = load(counts, p * padded + i)
            weighted = derivative * load(by_bin, _WEIGHT * padded + i)
            slopes += derivative * load(by_bin, _SLOPE * padded + i)
            squares += derivative * weighted
            store(by_bin, _WEIGHTED * padded + i, weighted)
        gradient[own] += total(slopes)
        fisher[own, own] += total(squares)
        for q in range(1, p, 3):  # three at a time, which share their loads of the weighted derivative
            r, s = min(q + 1, p - 1), min(q + 2, p - 1)
            low = max(spans[p, 0], min(spans[q, 0], spans[r, 0], spans[s, 0]))
            high = min(spans[p, 1], max(spans[q, 1], spans[r, 1], spans[s, 1]))
            with_q = with_r = with_s = spread(0.0)
            for i in range(low, high, LANES):
                weighted = load(by_bin, _WEIGHTED * padded + i)
                with_q += weighted * load(counts, q * padded + i)
                with_r += weighted * load(counts, r * padded + i)
                with_s += weighted * load(counts, s * padded + i)
            for plane in range(q, s + 1):
                product = total(with_q if plane == q else with_r if plane == r else with_s)
                fisher[own, columns[plane - 1]] += product
                fisher[columns[plane - 1], own] += product


@inner_kernel
def _refit_levels(
    levels: Levels,
    counts: Floats,
    spans: Ints,
    weight: Floats,
    featured: bool,
    blocks: Floats,
    cross: Floats,
    columns: Ints,
    fisher: Floats,
) -> None:
    """Take from one row's Fisher matrix what the levels can make up for: the Schur complement."""
    planes, padded = counts.shape
    weigh_levels(levels, weight, blocks)
    for i in range(len(levels.reach)):
        weight[i] *= levels.reach[i]
    for p in range(1, planes):
        for block in range(blocks.shape[1]):
            first = max(np.int64(levels.edges[block]), spans[p, 0])
            end, sums = min(np.int64(levels.edges[block + 1]), spans[p, 1]), spread(0.0)
            for i in range(first, end, LANES):
                sums += load_some(weight, i, end - i) * load_some(counts, p * padded + i, end - i)
            cross[p, block] = total(sums) + (blocks[CROSS, block] if featured and p == planes - 1 else 0.0)
        for q in range(1, p + 1):
            product = 0.0
            for block in range(blocks.shape[1]):
                product += cross[p, block] * cross[q, block] * blocks[WEIGHT, block]
            fisher[columns[p - 1], columns[q - 1]] -= product
            if q < p:
                fisher[columns[q - 1], columns[p - 1]] -= product


def fit_levels(levels: Levels, source: Floats, observations: Floats) -> tuple[Floats, Floats]:
    """For each row of one spectrum: the background under each bin, and the variance of each level."""
    bins, block_count = source.shape[1], len(levels.edges) - 1
    bkg, variances = np.empty((len(source), bins)), np.empty((len(source), block_count))
    _fit_levels(
        levels, source, observations, np.empty(bins), np.empty((BLOCK_ROWS, block_count)), bkg, variances
    )
    return bkg, variances


@scalar_kernel
def _fit_levels(
    levels: Levels,
    source: Floats,
    observations: Floats,
    weight: Floats,
    blocks: Floats,
    bkg: Floats,
    variances: Floats,
) -> None:
    bins, block_count = len(weight), blocks.shape[1]
    for b in range(len(source)):
        y, m = observations[b, COUNTS], bkg[b]
        for i in range(bins):
            m[i] = source[b, i]
        add_background(levels, y, observations[b, SECOND], y[:0], 0.0, m, blocks)
        for i in range(bins):
            dispersion = levels.dispersion[i] if len(levels.dispersion) else 0.0
            weight[i] = bin_slopes(POISSON, y[i], 0.0, m[i], dispersion)[1]
            m[i] -= source[b, i]
        weigh_levels(levels, weight, blocks)
        for block in range(block_count):
            variances[b, block] = blocks[WEIGHT, block]
