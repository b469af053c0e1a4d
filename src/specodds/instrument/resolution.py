"""The width that the instrument gives an unresolved line."""

from weakref import WeakKeyDictionary

import numpy as np

from specodds.arrays import Floats, Ints, read_only
from specodds.data.binned import Binned

_SAMPLED_ENERGIES = 64
_widths: WeakKeyDictionary[Binned, Floats] = WeakKeyDictionary()


def line_widths(binned: Binned) -> Floats:
    """For each bin, the width in bins of an unresolved line there: its counts over its highest bin's."""
    if binned not in _widths:
        _widths[binned] = read_only(_measured_widths(binned))
    return _widths[binned]


def _measured_widths(binned: Binned) -> Floats:
    filled = np.flatnonzero(binned.stored.row_sizes)
    sampled = filled[:: max(len(filled) // _SAMPLED_ENERGIES, 1)]
    matrix = binned.stored.rows(sampled)
    peaks, widths = [], []
    for number, row in enumerate(sampled):
        span = slice(matrix.indptr[number], matrix.indptr[number + 1])
        profile, bins = matrix.data[span], matrix.indices[span]
        peak = bins[profile.argmax()]
        if binned.bin_lo[peak] * 0.9 <= binned.grid_lo[row] <= binned.bin_hi[peak] * 1.1:  # not just its tail
            core = profile > profile.max() / 20
            peaks.append(peak)
            widths.append(profile[core].sum() / profile.max())
    if not peaks:
        return np.ones(len(binned.counts))
    order = np.argsort(peaks)
    return np.interp(np.arange(len(binned.counts)), np.array(peaks)[order], np.array(widths)[order])


def resolved_bins(binned: Binned, step: float = 1.0) -> Ints:
    """Where runs of bins begin that are about `step` times an unresolved line's σ wide. None spans a gap."""
    lo, hi = binned.bin_lo, binned.bin_hi
    gaps = np.maximum(lo[1:] - hi[:-1], lo[:-1] - hi[1:]) >= (hi - lo)[1:]
    return np.union1d(runs_of(np.sqrt(2 * np.pi) / step / line_widths(binned)), 1 + np.flatnonzero(gaps))


def runs_of(shares: Floats) -> Ints:
    """Where runs begin whose `shares` sum to about 1."""
    reached = np.floor(np.r_[0, np.cumsum(np.minimum(shares[:-1], 1.0))])
    return np.flatnonzero(np.diff(reached, prepend=-1))


def resolution_elements(binned: Binned) -> tuple[Floats, Floats]:
    """Rising energies, and how many widths of an unresolved line, √(2π) σ each, lie below each."""
    order = np.argsort(binned.bin_lo + binned.bin_hi)
    lo, hi, elements = binned.bin_lo[order], binned.bin_hi[order], 1 / line_widths(binned)[order]
    return np.r_[lo[0], np.maximum.accumulate(hi)], np.r_[0, np.cumsum(elements)]


def line_sigmas(binned: Binned, energies: Floats) -> Floats:
    """The σ of an unresolved line at these energies, in keV."""
    edges, elements = resolution_elements(binned)
    return np.interp(energies, edges[1:], np.diff(edges) / np.diff(elements)) / np.sqrt(2 * np.pi)
