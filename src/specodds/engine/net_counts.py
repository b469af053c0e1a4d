"""What a spectrum shows of its source before any model is fitted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from specodds.arrays import Floats
from specodds.data.binned import Binned


class NetCounts(NamedTuple):
    """For each bin, in order of rising energy."""

    energy: Floats
    counts: Floats
    variance: Floats
    background: Floats
    """What was subtracted."""

    @classmethod
    def of(cls, binned: Binned) -> "NetCounts":
        errors = None if binned.poisson else binned.errors
        variance = np.abs(binned.counts) if errors is None else errors**2
        subtracted = np.zeros(len(variance))
        if background := binned.background:
            subtracted = background.scale * background.counts
            own = background.counts if background.errors is None else background.errors**2
            variance = variance + background.scale**2 * own
        if binned.correction is not None:
            subtracted = subtracted + binned.correction
        energy = (binned.bin_lo + binned.bin_hi) / 2
        return cls.joined([cls(energy, binned.counts - subtracted, variance, subtracted)])

    @classmethod
    def joined(cls, parts: Sequence["NetCounts"]) -> "NetCounts":
        columns = np.hstack(parts)
        return cls(*columns[:, np.argsort(columns[0], kind="stable")])

    def effective_counts(self, low: float, high: float) -> float:
        """The squared signal-to-noise ratio between two energies."""
        inside = (low <= self.energy) & (self.energy <= high)
        return float(max(self.counts[inside].sum(), 0.0) ** 2 / max(self.variance[inside].sum(), 1e-300))
