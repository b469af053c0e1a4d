"""The width that the instrument gives an unresolved line."""

import numpy as np

from specodds.arrays import Floats
from specodds.data.binned import Binned

_SAMPLED_ENERGIES = 64


def line_widths(binned: Binned) -> Floats:
    """For each bin, the width in bins of an unresolved line there: its counts over its highest bin's."""
    matrix = binned.matrix
    filled = np.flatnonzero(np.diff(matrix.indptr))
    peaks, widths = [], []
    for row in filled[:: max(len(filled) // _SAMPLED_ENERGIES, 1)]:
        span = slice(matrix.indptr[row], matrix.indptr[row + 1])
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
