"""A background of free levels, one for each block of bins, profiled out of the likelihood.

With one bin a block this is wstat or pgstat. A block's level is the counts that it expects in the
background region.
"""

import math
from typing import NamedTuple

import numpy as np

from specodds.arrays import Floats, Indices, Ints
from specodds.compiled import inlined_kernel, inner_kernel
from specodds.engine.per_bin import GAUSSIAN, POISSON, bin_slopes, bin_value
from specodds.lanes import LANES, load_some, magnitude, spread, total

_ON_BOUND = 1e-10  # counts
LEVEL, WEIGHT, CROSS, _LOWEST, _UNSETTLED, _FEATURE, _PLAIN_OFF, _PLAIN_SHARE, BLOCK_ROWS = range(9)
"""The rows of `add_background`'s `blocks`, and how many there are."""


class Levels(NamedTuple):
    edges: Indices
    """The first bin of each block, and the end; just [0] where there is no background."""
    share: Floats
    """Each bin's part of its block's level."""
    scale: Floats
    """Counts in the source region for each count in the background region, by bin."""
    reach: Floats
    """share × scale."""
    variance: Floats
    """Of each block's background counts, if they are Gaussian."""
    form: int
    signed: bool
    """Whether a level may be negative."""
    dispersion: Floats
    """Of the source region's counts, by bin (see `per_bin`); empty if they have none."""

    @property
    def block_of_bin(self) -> Ints:
        edges: Ints = self.edges.astype(np.int64)
        return np.repeat(np.arange(len(self.variance)), edges[1:] - edges[:-1])


def make_levels(
    edges: Ints, acceptance: Floats, scale: Floats, errors: Floats | None, signed: bool, dispersion: Floats
) -> Levels:
    totals = np.add.reduceat(acceptance, edges[:-1])
    variance = np.zeros_like(totals) if errors is None else np.add.reduceat(errors**2, edges[:-1])
    share = acceptance / np.repeat(totals, np.diff(edges))
    form = POISSON if errors is None else GAUSSIAN
    variance, scale = np.maximum(variance, 1e-10), np.array(scale)
    return Levels(edges.astype(np.uint64), share, scale, share * scale, variance, form, signed, dispersion)


_EMPTY = np.zeros(0)
NO_LEVELS = Levels(np.zeros(1, np.uint64), _EMPTY, _EMPTY, _EMPTY, _EMPTY, POISSON, False, _EMPTY)


@inlined_kernel
def _pooled_level(form: int, on: float, off: float, source: float, scale: float, variance: float) -> float:
    """The best level if the block were one bin: the root of a quadratic, taken without cancellation."""
    if form == POISSON:
        linear = (1 + scale) * source - scale * (on + off)
        root = math.sqrt(max(linear * linear + 4 * (1 + scale) * scale * off * source, 0.0))
        return (
            2 * off * source / (linear + root) if linear > 0 else (root - linear) / (2 * scale * (1 + scale))
        )
    if on == 0:
        return off - scale * variance
    spread = scale * scale * variance
    linear = source + scale * off - spread
    root = math.sqrt(linear * linear + 4 * spread * on)
    total = (linear + root) / 2 if linear > 0 else 2 * spread * on / (root - linear)
    return off + scale * variance * (on / total - 1)


@inner_kernel
def add_background(
    levels: Levels,
    on: Floats,
    off: Floats,
    feature: Floats,
    strength: float,
    expected: Floats,
    blocks: Floats,
) -> tuple[float, float, float]:
    """Fit the levels, and add the background to the source's `expected` counts.

    The background holds `strength` × `feature` besides its levels, unless `feature` is empty. Returns the
    background region's statistic, and that region's slope and weight for `strength`. The first rows of
    `blocks` receive each level, its weight in the background region (negative for a level on its bound), and
    its cross weight with `strength`.
    """
    edges, share, scale, reach, form = levels.edges, levels.share, levels.scale, levels.reach, levels.form
    dispersion, dispersed = levels.dispersion, len(levels.dispersion) > 0
    if len(edges) > len(on) and form == POISSON and not dispersed and not len(feature):
        value = 0.0
        for i in range(len(on)):  # wstat's levels have a closed form, so this loop vectorises
            level = max(_pooled_level(POISSON, on[i], off[i], expected[i], reach[i], 0.0), 0.0)
            expected[i] += reach[i] * level
            value += bin_value(POISSON, off[i], 0.0, level, 0.0)
            blocks[WEIGHT, i] = (
                bin_slopes(POISSON, off[i], 0.0, level, 0.0)[1] if level >= _ON_BOUND else -1.0
            )
        return value, 0.0, 0.0

    # Each stage passes over all blocks, so that the processor can work on several at once.
    for block in range(len(edges) - 1):
        first, end = np.int64(edges[block]), np.int64(edges[block + 1])
        ons = offs = sources = reaches = features = spread(0.0)
        for i in range(first, end, LANES):
            ons += load_some(on, i, end - i)
            offs += load_some(off, i, end - i)
            sources += load_some(expected, i, end - i)
            reaches += load_some(reach, i, end - i)
            features += load_some(feature, i, end - i if len(feature) else 0)
        on_sum, off_sum, source, mean_scale = total(ons), total(offs), total(sources), total(reaches)
        # Bins without the feature tell of the level only through their sum.
        in_feature, plain_off, plain_share = total(features), off_sum, 1.0
        if in_feature > 0:
            plain_off = plain_share = 0.0
            for i in range(first, end):
                expected[i] += scale[i] * strength * feature[i]
                source += scale[i] * strength * feature[i]
                plain_off += off[i] if feature[i] == 0 else 0.0
                plain_share += share[i] if feature[i] == 0 else 0.0
        extra = strength * in_feature
        if dispersed:  # the source region then tells about as much as this share of its counts would
            worth = 1 / (1 + dispersion[first] * on_sum / (end - first))
            on_sum, source, mean_scale = worth * on_sum, worth * source, worth * mean_scale
        source -= mean_scale * extra
        level = _pooled_level(form, on_sum, off_sum, source, mean_scale, levels.variance[block]) - extra
        if not levels.signed:
            level = max(level, 0.0)
        lowest, unsettled = 0.0, end - first > 1 or dispersed
        if unsettled:
            if levels.signed:  # a block is one bin, which must expect more than nothing if it has counts
                lowest = -expected[first] / scale[first] if on_sum > 0 else -math.inf
            elif end - first > 1:
                level = max(level, 0.01 * (off_sum + on_sum) / (1 + mean_scale))
            level = max(level, lowest + _ON_BOUND / 2)
        blocks[LEVEL, block], blocks[_LOWEST, block], blocks[_UNSETTLED, block] = level, lowest, unsettled
        blocks[_FEATURE, block] = in_feature
        blocks[_PLAIN_OFF, block], blocks[_PLAIN_SHARE, block] = plain_off, plain_share

    tolerance = 1e-5 if dispersed else 3e-3  # every block then iterates, and their errors add up
    for _ in range(60):  # Newton's method
        remaining = 0
        for block in range(len(edges) - 1):
            if not blocks[_UNSETTLED, block]:
                continue
            first, end = np.int64(edges[block]), np.int64(edges[block + 1])
            level, variance, plain_share = (
                blocks[LEVEL, block],
                levels.variance[block],
                blocks[_PLAIN_SHARE, block],
            )
            slopes = curvatures = spread(0.0)
            for i in range(first, first if dispersed else end, LANES):
                own, counts = load_some(reach, i, end - i), load_some(on, i, end - i)
                relative = own / (
                    magnitude(load_some(expected, i, end - i) + own * spread(level)) + spread(1e-100)
                )
                slopes += own - counts * relative
                curvatures += counts * relative * relative
            gradient, curvature = total(slopes), total(curvatures)
            for i in range(first, end if dispersed else first):
                mean = expected[i] + reach[i] * level
                first_order, _, second_order = bin_slopes(POISSON, on[i], 0.0, mean, dispersion[i])
                gradient += reach[i] * first_order
                curvature += reach[i] * reach[i] * second_order
            if plain_share > 0:
                first_order, _, second_order = bin_slopes(
                    form, blocks[_PLAIN_OFF, block], variance * plain_share, level * plain_share, 0.0
                )
                gradient += plain_share * first_order
                curvature += plain_share * plain_share * second_order
            for i in range(first, end if blocks[_FEATURE, block] > 0 else first):
                if feature[i] > 0:
                    mean = level * share[i] + strength * feature[i]
                    first_order, _, second_order = bin_slopes(form, off[i], variance * share[i], mean, 0.0)
                    gradient += share[i] * first_order
                    curvature += share[i] * share[i] * second_order
            step = max(-gradient / (curvature + 1e-300), -0.99 * (level - blocks[_LOWEST, block]))
            room = level + step - blocks[_LOWEST, block]
            settled = (room < _ON_BOUND) | ((abs(step) < 0.03 * room) & (abs(step * gradient) < tolerance))
            blocks[LEVEL, block], blocks[_UNSETTLED, block] = level + step, not settled
            remaining += not settled
        if not remaining:
            break

    value = slope = weight = 0.0
    for block in range(len(edges) - 1):
        first, end = np.int64(edges[block]), np.int64(edges[block + 1])
        level, variance, plain_share = (
            blocks[LEVEL, block],
            levels.variance[block],
            blocks[_PLAIN_SHARE, block],
        )
        level_weight = cross = 0.0
        if plain_share > 0:
            plain_off, mean = blocks[_PLAIN_OFF, block], level * plain_share
            value += bin_value(form, plain_off, variance * plain_share, mean, 0.0)
            level_weight = plain_share**2 * bin_slopes(form, plain_off, variance * plain_share, mean, 0.0)[1]
        for i in range(first, end):
            expected[np.uint64(i)] += reach[np.uint64(i)] * level
        for i in range(first, end if blocks[_FEATURE, block] > 0 else first):
            if feature[i] > 0:
                mean = level * share[i] + strength * feature[i]
                value += bin_value(form, off[i], variance * share[i], mean, 0.0)
                first_order, bin_weight, _ = bin_slopes(form, off[i], variance * share[i], mean, 0.0)
                slope += feature[i] * first_order
                weight += feature[i] * feature[i] * bin_weight
                level_weight += share[i] * share[i] * bin_weight
                cross += share[i] * feature[i] * bin_weight
        blocks[WEIGHT, block] = level_weight if levels.signed or level >= _ON_BOUND else -1.0
        blocks[CROSS, block] = cross
    return value, slope, weight


@inner_kernel
def weigh_levels(levels: Levels, weight: Floats, blocks: Floats) -> None:
    """Turn the weights in `blocks` into each level's variance; 0 for a level on its bound."""
    for block in range(len(levels.edges) - 1):
        end, sums = np.int64(levels.edges[block + 1]), spread(0.0)
        for i in range(np.int64(levels.edges[block]), end, LANES):
            own = load_some(levels.reach, i, end - i)
            sums += load_some(weight, i, end - i) * own * own
        off_weight = blocks[WEIGHT, block]
        blocks[WEIGHT, block] = 1 / (off_weight + total(sums)) if off_weight >= 0 else 0.0
