"""A gain shift: the channel at E gets the counts that the response puts at E / slope − offset.

The counts' running total is interpolated by cubics. So they are conserved, a line keeps its centre and width,
and the statistic has no kink where a shift crosses a channel.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from specodds.arrays import Floats, Ints
from specodds.compiled import kernel
from specodds.data import Spectrum
from specodds.data.binned import Binned
from specodds.data.binning import bin_unchecked
from specodds.data.grouping import Bins
from specodds.exceptions import InputError
from specodds.instrument.matrix import SparseMatrix

_NEIGHBOURS = np.ones(5)  # channels that the interpolation may touch


@dataclass(frozen=True, eq=False)
class Channels:
    """The channels from which a spectrum's bins may take counts."""

    unshifted: Binned | None
    """Their response; None if they are the bins themselves."""
    order: Ints
    edges: Floats
    """Of the channels in that order, rising and without gaps."""
    stretch: Floats
    """How much wider each has become, to close the gaps."""
    runs: Ints
    """(2, runs): the edges between which each run of channels lies. A bin has one, unless it has holes."""
    to_bins: SparseMatrix

    @cached_property
    def cuts(self) -> tuple[Floats, Ints, Ints]:
        """The energies at which runs begin or end, and the places in those of each run's two."""
        distinct, places = np.unique(self.runs, return_inverse=True)
        return self.edges[distinct], places[0], places[1]

    @classmethod
    def within(cls, spectrum: Spectrum, binned: Binned, lowest: float, highest: float) -> "Channels":
        """The response's own, over these energies."""
        made = _made.setdefault(binned, {})
        if (lowest, highest) not in made:
            made[lowest, highest] = cls._within(spectrum, binned, lowest, highest)
        return made[lowest, highest]

    @classmethod
    def of_bins(cls, binned: Binned) -> "Channels":
        """Needs no second response, but is rough in wide bins and at the ends of the range."""
        order, edges, stretch = _joined(binned.bin_lo, binned.bin_hi)
        places = np.arange(len(order))
        return cls(None, order, edges, stretch, np.array([places, places + 1]), _to_bins(1 / stretch, order))

    @classmethod
    def _within(cls, spectrum: Spectrum, binned: Binned, lowest: float, highest: float) -> "Channels":
        response, source = spectrum.require_response(), spectrum.source
        lo, hi = response.channel_lo, response.channel_hi
        near = (np.convolve((hi > lowest) & (lo < highest), _NEIGHBOURS)[2:-2] > 0) & (hi > lo)
        chosen = np.union1d(np.flatnonzero(near), binned.members)
        if not can_shift(binned, lo[chosen], hi[chosen]):
            raise InputError(
                f"{spectrum.name} has no RMF whose channels follow one another in energy, so it has no gain "
                "to shift. Drop --gain, or give the model a Redshift."
            )
        order, edges, stretch = _joined(lo[chosen], hi[chosen])
        # AREASCAL belongs to the channel that gets the counts.
        plain = replace(source, areascal=np.ones(len(lo)), exposure=binned.exposure)
        unshifted = bin_unchecked(plain, None, response, Bins(chosen, np.arange(len(chosen))))
        owners = np.full(len(lo), -1)
        owners[binned.members] = np.repeat(np.arange(len(binned.counts)), binned.channels)
        owners, scales = owners[chosen[order]], np.nan_to_num(source.areascal[chosen[order]], posinf=0)
        ends = np.flatnonzero(np.r_[True, (np.diff(owners) != 0) | (np.diff(scales) != 0), True])
        runs = np.array([ends[:-1], ends[1:]]).compress(owners[ends[:-1]] >= 0, axis=1)
        to_bins = _to_bins(np.maximum(scales[runs[0]], 0), owners[runs[0]])
        return cls(unshifted, order, edges, np.ones(len(stretch)), runs, to_bins)


_made: WeakKeyDictionary[Binned, dict[tuple[float, float], Channels]] = WeakKeyDictionary()


def can_shift(binned: Binned, lo: Floats, hi: Floats) -> bool:
    """Whether there is an RMF, and these of its channels or bins have an order in energy."""
    is_spread = binned.outer_edges is not None and (hi > lo).all()
    return bool(is_spread and (np.diff(_joined(lo, hi)[1]) > 0).all())


def _joined(lo: Floats, hi: Floats) -> tuple[Ints, Floats, Floats]:
    order = np.arange(len(lo))[:: -1 if lo[0] > lo[-1] else 1].copy()
    lo, hi = lo[order], hi[order]
    edges = np.r_[lo[0], (hi[:-1] + lo[1:]) / 2, hi[-1]]
    return order, edges, np.diff(edges) / (hi - lo)


def _to_bins(scales: Floats, owners: Ints) -> SparseMatrix:
    return SparseMatrix(csr_array((scales, (np.arange(len(owners)), owners))))


@kernel
def shift(
    counts: Floats,
    order: Ints,
    edges: Floats,
    stretch: Floats,
    cuts: Floats,
    lower: Ints,
    upper: Ints,
    gains: Floats,
    planes: Ints,
    chain: Floats,
    out: Floats,
) -> None:
    """Add to the `planes` of `out` what each run takes of the (rows, planes, channels) counts, under each
    row's slope and offset. Two more `planes` get the derivatives by those, times `chain`.

    A run lies between two of the energies in `cuts`, as most end where the next begins.
    """
    size, given, one = len(order), counts.shape[1], np.uint64(1)
    per_kev, shares = np.empty(size), np.zeros(size + 1)  # of the channel above an edge, in its density
    for k in range(size):
        per_kev[k] = 1 / (edges[k + 1] - edges[k])
        shares[k] = per_kev[k] / (per_kev[k - 1] + per_kev[k]) if k else 0.0
    own, density = np.empty(size), np.empty(size + 1)
    holders, parts = np.empty(len(cuts), np.uint64), np.empty(len(cuts))
    below, heights = np.empty(len(cuts)), np.empty(len(cuts))
    for row in range(len(counts)):
        squeeze, offset, at = 1 / gains[0, row], gains[1, row], np.uint64(0)
        for i in range(len(cuts)):
            energy = cuts[i] * squeeze - offset
            while at + one < np.uint64(size) and energy >= edges[at + one]:
                at += one
            holders[i], parts[i] = at, energy - edges[at]
        for plane in range(given):
            for k in range(size):
                own[k] = counts[row, plane, np.uint64(order[k])] * stretch[k]
            for k in range(size - 1):
                share = shares[k + 1]
                density[k + 1] = (1 - share) * own[k] * per_kev[k] + share * own[k + 1] * per_kev[k + 1]
            density[0], density[size] = own[0] * per_kev[0], own[size - 1] * per_kev[size - 1]
            for i in range(len(cuts)):
                at = holders[i]
                mean, t = own[at] * per_kev[at], parts[i] * per_kev[at]
                # Hermite's cubic. Beyond the ends the density stays as it is.
                inside = 0 <= t <= 1
                start, end = (density[at] - mean) * inside, (density[at + one] - mean) * inside
                below[i] = parts[i] * (mean + (1 - t) * ((1 - t) * start - t * end))
                heights[i] = mean + (1 - t) * (1 - 3 * t) * start + t * (3 * t - 2) * end
            target = planes[plane]
            for i in range(len(lower)):
                first, last = np.uint64(lower[i]), np.uint64(upper[i])
                total, at = below[last] - below[first], holders[first]
                while at < holders[last]:
                    total += own[at]
                    at += one
                out[row, np.uint64(target), i] += total
            if plane or (chain[0] == 0 and chain[1] == 0):
                continue
            by_slope, by_offset = np.uint64(planes[given]), np.uint64(planes[given + 1])
            for i in range(len(lower)):
                first, last = np.uint64(lower[i]), np.uint64(upper[i])
                moments = heights[first] * cuts[first] - heights[last] * cuts[last]
                out[row, by_slope, i] += chain[0] * moments * squeeze**2
                out[row, by_offset, i] += chain[1] * (heights[first] - heights[last])
