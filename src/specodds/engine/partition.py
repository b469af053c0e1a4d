"""Shape the default background: a trend, in blocks as fine as the counts of both regions allow, and finer
wherever either region may hold an instrumental line.

The blocks follow from the data alone, so every model and every method sees the same background.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.compiled import inner_kernel, scalar_kernel
from specodds.data.binned import Binned, BinnedBackground
from specodds.engine.excesses import narrow_excesses
from specodds.instrument.resolution import line_widths

SPLIT_COUNTS = 16.0
"""A block with this many counts is halved. Fewer would bring back the bias of one level a bin."""
CHANGE_STATISTIC = 10.0
"""A block is cut where two levels improve its statistic by this much."""

_LINE_STEP, _LINE_REACH = 0.35, 1.1  # of a line's width: blocks of about σ, out to 3 σ, hold 96% of its ΔC
_ALLOWED = 4.0  # σ by which the background region's counts may fall short of a line that it holds
_NOISIER = 2.0  # times the source region's variance, within which the other region can rule a line out
_AROUND = 3  # a line's spans to each side, with which its counts are compared
_COUNTS, _TREND, _VARIANCE = range(3)
_TILTS = np.linspace(-12.0, 12.0, 1201)  # ln of the trend's rise across the band
_TILT_PRIOR = 6.0  # σ; it keeps a handful of counts from making a steep trend


def partition(binned: Binned, background: BinnedBackground, lines: Sequence[float]) -> tuple[Ints, Floats]:
    """The blocks' edges, and the shape inside them. They may hold a line at each energy of `lines` too."""
    if background.blocks is not None:
        return background.blocks, background.acceptance
    lo, hi, widths = binned.bin_lo, binned.bin_hi, line_widths(binned)
    gap = np.maximum(lo[1:] - hi[:-1], lo[:-1] - hi[1:])
    is_edge = np.r_[True, gap > 10 * np.ptp([lo, hi]) / len(lo), True]  # no block spans an ignored range
    smooth, line_counts = np.ones(len(lo), bool), np.zeros(len(lo))
    for centre, width in narrow_excesses(binned, background, widths):
        if smooth[max(centre - 1, 0) : centre + 2].any():
            places = _edges_about(centre, width, len(lo))
            line = _line_counts(binned, background, places[0], places[-1])
            if not _is_ruled_out(binned, background, line, places[0], places[-1]):
                is_edge[places], smooth[places[0] : places[-1]] = True, False
                line_counts += line
    used = smooth | (smooth.mean() < 0.5)  # a spectrum full of lines has no other continuum
    trend, sums = _trend(binned, background, used), np.zeros((3, len(lo) + 1))
    sums[:, 1:] = np.cumsum([background.counts, trend, _variance(background)], axis=1)
    # A very faint background still gets a few blocks, so that it can slope.
    split = min(SPLIT_COUNTS, max(_effective_counts(background, used) / 3, 4.0))
    _cut(sums, background.errors is not None, split, is_edge)
    _subdivide(binned, background, sums[_TREND], is_edge)
    for energy in (energy for energy in lines if ((lo <= energy) & (energy <= hi)).any()):
        row = min(int(np.searchsorted(binned.grid_hi, energy)), len(binned.grid_hi) - 1)
        centre = int(binned.stored.rows(np.array([row])).toarray().argmax())
        places = _edges_about(centre, widths[centre], len(lo))
        if smooth[centre] and is_edge[places[0] : places[-1] + 1].sum() < len(places):
            is_edge[places] = True
    level = max(background.counts[used].sum(), 1.0) / trend[used].sum()
    return np.flatnonzero(is_edge), trend + line_counts / level


def _edges_about(centre: int, width: float, bins: int) -> Ints:
    """Of blocks that are fine enough to hold a line."""
    step = max(round(_LINE_STEP * width), 1)
    steps = math.ceil(_LINE_REACH * width / step - 0.5)
    return np.unique(np.clip(centre - step // 2 + step * np.arange(-steps, steps + 2), 0, bins))


def _line_counts(binned: Binned, background: BinnedBackground, first: int, end: int) -> Floats:
    """In the background region: the line that would make the excess from bin `first` to `end`.

    The blocks take its shape, tails and all. Otherwise a line in the source would fit the source region's
    counts better than the same line in the background, by its shape alone.
    """
    core, size = slice(first, end), end - first
    around = np.r_[binned.counts[max(first - size, 0) : first], binned.counts[end : end + size]]
    excess = binned.counts[core] - (around.mean() if len(around) else 0.0)
    inside = (binned.grid_hi >= binned.bin_lo[core].min()) & (binned.grid_lo <= binned.bin_hi[core].max())
    profiles = binned.stored.rows(np.flatnonzero(inside))
    cores = profiles[:, core].toarray()
    if not cores.any():
        return np.zeros(len(binned.counts))
    best = int(np.argmax(cores @ excess / np.maximum(np.linalg.norm(cores, axis=1), 1e-300)))
    allowed = background.counts[core].sum() + _ALLOWED * math.sqrt(_variance(background)[core].sum() + 1)
    counts = np.clip(np.sum(excess / background.scale[core]), 0, max(allowed, 0))
    return profiles[[best]].toarray()[0] * counts / max(cores[best].sum(), 1e-300)


def _is_ruled_out(binned: Binned, background: BinnedBackground, line: Floats, first: int, end: int) -> bool:
    """Whether the background region would show the `line` about as well as the source's, yet has no excess.

    Fine blocks would then only let the background dip under the excess. Simulated spectra, whose peaks lie in
    coarse blocks, could not gain by that, so p-values would be too low.
    """
    core, size = slice(first, end), end - first
    wide = slice(max(first - _AROUND * size, 0), end + _AROUND * size)
    share = background.acceptance[core].sum() / background.acceptance[wide].sum()
    expected, variance = share * background.counts[wide].sum(), share * _variance(background)[wide].sum()
    off_variance = background.scale[core].mean() ** 2 * (variance + line[core].sum())
    is_clear = off_variance < _NOISIER * binned.counts[core].sum()
    return bool(is_clear and background.counts[core].sum() <= expected)


def _effective_counts(background: BinnedBackground, used: Bools) -> float:
    total = background.counts[used].sum()
    return float(total**2 / _variance(background)[used].sum()) if total > 0 else 0.0


def _trend(binned: Binned, background: BinnedBackground, used: Bools) -> Floats:
    """The acceptance times the power law in energy that best fits the `used` bins of the background region.

    Flat blocks on a slope are too low at one end and too high at the other, which biases the source.
    """
    centres, counts = (binned.bin_lo + binned.bin_hi) / 2, _effective_counts(background, used)
    place = np.log(centres) if centres.min() > 0 else centres
    if counts == 0 or np.ptp(place) == 0:
        return background.acceptance
    place = (place - place.mean()) / np.ptp(place)
    observed = np.average(place, weights=background.counts * used)

    def shape(tilt: float) -> Floats:
        return background.acceptance * np.exp(tilt * place)

    def slope(tilt: float) -> float:
        return counts * (np.average(place, weights=shape(tilt) * used) - observed) + tilt / _TILT_PRIOR**2

    return shape(_TILTS[bisect_left(_TILTS[:-1], 0.0, key=slope)])


def _subdivide(binned: Binned, background: BinnedBackground, running_trend: Floats, is_edge: Bools) -> None:
    """A large source region sees the background's shape better than the background region does. Steps that
    it can see would pass for features of the source, so blocks are divided by its counts too."""
    edges = np.flatnonzero(is_edge)
    on, bkg = np.add.reduceat([binned.counts, background.scale * background.counts], edges[:-1], axis=1)
    seen = np.clip(bkg, 0, on) ** 2 / np.maximum(on, 1.0)  # the background's squared signal to noise there
    parts = np.minimum(np.ceil(seen / SPLIT_COUNTS), 2 * np.diff(edges)).astype(np.int64)
    for block in np.flatnonzero((parts > 1) & (np.diff(edges) > 1)):
        shares = np.linspace(running_trend[edges[block]], running_trend[edges[block + 1]], parts[block] + 1)[
            1:-1
        ]
        is_edge[np.searchsorted(running_trend, shares)] = True


def _variance(background: BinnedBackground) -> Floats:
    return background.counts if background.errors is None else np.maximum(background.errors, 1e-6) ** 2


@inner_kernel
def _precision(sums: Floats, first: int, end: int) -> float:
    """A block's counts; for Gaussian data, as many as would measure its level equally well."""
    counts = sums[_COUNTS, end] - sums[_COUNTS, first]
    return counts**2 / (sums[_VARIANCE, end] - sums[_VARIANCE, first]) if counts > 0 else 0.0


@inner_kernel
def _log_likelihood(sums: Floats, first: int, end: int) -> float:
    counts = sums[_COUNTS, end] - sums[_COUNTS, first]
    return counts * math.log(counts / (sums[_TREND, end] - sums[_TREND, first])) if counts > 0 else 0.0


@inner_kernel
def _change(sums: Floats, gaussian: bool, first: int, at: int, end: int) -> float:
    """How much the statistic falls when a block is cut at `at`."""
    if not gaussian:
        parts = _log_likelihood(sums, first, at) + _log_likelihood(sums, at, end)
        return 2 * (parts - _log_likelihood(sums, first, end))
    step = variance = 0.0
    for far in (first, end):  # the earlier part's sums come out negative, so this adds up to the step
        size = sums[_TREND, far] - sums[_TREND, at]
        step += (sums[_COUNTS, far] - sums[_COUNTS, at]) / abs(size)
        variance += abs(sums[_VARIANCE, far] - sums[_VARIANCE, at]) / size**2
    return step**2 / variance


@scalar_kernel
def _cut(sums: Floats, gaussian: bool, split: float, is_edge: Bools) -> None:
    """Mark further edges, from the cumulative sums."""
    first = 0
    while first < len(is_edge) - 1:
        end = first + 1
        while not is_edge[end]:
            end += 1
        held, best, cut = _precision(sums, first, end), CHANGE_STATISTIC, first
        if held < 4 * split:  # a fuller block is halved in any case
            for at in range(first + 1, end):
                change = _change(sums, gaussian, first, at, end)
                if change > best:
                    best, cut = change, at
        if cut == first and held >= split:
            cut = (first + end) // 2
        is_edge[cut] = True
        if cut == first:  # the block stays whole; otherwise its first part is next
            first = end
