"""The energy bins on which a model is wanted, and the wider grid that a non-local component needs."""

from typing import Any, NamedTuple

import numpy as np

from specodds.arrays import Floats, Ints

_GROWTH = 1.03  # of each added bin over the last; a kernel that reaches so far is far wider than the bin
_LOG_STEP, _LOG_GROWTH = 0.01, 1.015  # the same in ln E, fine enough for seed photons beyond the band
_LOWEST = 0.1  # keV, about where responses begin; a power law's photons diverge towards 0
_ABOVE = 10.0  # times the highest energy
SLIVER = 0.02  # of the narrowest bin: edges so close are one edge, rounded twice
_SHARED = 2.0  # times the widest row's bins, up to which all rows share a window
_FINE, _MOST_PARTS = 2e-3, 16  # a table's bins are cut to this share of their energy, to place a line in them


class Grid(NamedTuple):
    lo: Floats
    hi: Floats
    outer: Floats | None = None
    """A response's `Binned.outer_edges`. With them, a line narrower than the bins is shared among them.
    Without, each bin gets its integral."""
    chosen: Ints | slice = slice(None)
    """The bins that are wanted. A non-local component sees them all, so that the choice changes no value."""

    def wanted(self) -> "Grid":
        outer = None if self.outer is None else self.outer[:, self.chosen]
        return Grid(self.lo[self.chosen], self.hi[self.chosen], outer)


def extended_edges(
    lo: Floats, hi: Floats, refine: bool = False, reach: tuple[float, float] | None = None
) -> Floats:
    """Rising edges that hold those of the bins, fill their gaps and go on far beyond both ends: if there is a
    `reach`, at least to those energies, and in steps of their logarithm."""
    edges = np.unique(np.r_[lo, hi])
    edges = edges[np.r_[True, np.diff(edges) > SLIVER * (hi - lo).min()]]
    centres = (edges[1:] + edges[:-1]) / 2
    covered = np.searchsorted(np.sort(lo), centres) > np.searchsorted(np.sort(hi), centres)
    steps = np.diff(edges)
    added = []
    if refine:
        parts = np.ceil(steps / np.maximum(_FINE * np.abs(centres), steps / _MOST_PARTS)).astype(int)
        steps = steps / parts
        added += [edges[i] + steps[i] * np.arange(1, parts[i]) for i in np.flatnonzero(covered & (parts > 1))]
    for gap in np.flatnonzero(~covered):
        below, above = edges[gap : gap + 2]
        added += [
            _outward(below, centres[gap], steps[gap - 1]),
            _outward(above, centres[gap], steps[gap + 1]),
        ]
    lowest, highest = reach or (_LOWEST, 0.0)
    ends = min(lowest, edges[0] / 2), max(highest, edges[-1] + (_ABOVE - 1) * np.abs(edges).max())
    for side in (0, -1) if edges[0] > 0 else (-1,):
        if reach and edges[side] > 0:
            step = min(steps[side] / edges[side], _LOG_STEP)
            added.append(np.exp(_outward(np.log(edges[side]), np.log(ends[side]), step, _LOG_GROWTH)))
        else:
            added.append(_outward(edges[side], ends[side], steps[side]))
    return np.unique(np.concatenate([edges, *added]))


def _outward(start: float, end: float, step: float, growth: float = _GROWTH) -> Floats:
    """Edges after `start` up to `end`, whose bins grow from about `step`."""
    count = np.ceil(np.log1p(abs(end - start) / step * (growth - 1)) / np.log(growth))
    reached = np.cumsum(growth ** np.arange(count))
    return end + (start - end) * (1 - reached / reached[-1])


def nearest_edges(edges: Floats, energies: Floats) -> Ints:
    return np.searchsorted((edges[1:] + edges[:-1]) / 2, energies)


def contiguous(edges: Floats) -> Grid:
    """The bins between `edges`, among which narrow lines are shared."""
    padded = np.pad(edges, 1, "reflect", reflect_type="odd")
    return Grid(edges[:-1], edges[1:], np.array([padded[:-3], padded[3:]]))


def reached_bins(grid: Grid, low: Floats, high: Floats) -> tuple[Ints, Ints]:
    """The first bin that photons from `low` to `high` keV reach, and the one after the last."""
    starts, ends = (grid.lo, grid.hi) if grid.outer is None else grid.outer
    return np.searchsorted(ends, low), np.searchsorted(starts, high, "right")


def narrow_windows(first: Ints, end: Ints, size: int) -> Ints | None:
    """(rows or 1, width): runs of one length that hold each row's bins. None if they are too wide to save
    work. One run for all is far cheaper for each bin, so it serves wherever the rows nearly agree."""
    width, start = int((end - first).max(initial=1)), int(first.min(initial=size))
    if (
        len(first)
        and (span := max(int(end.max()) - start, 1)) <= _SHARED * width
        and is_window(span / _SHARED, size)
    ):
        return min(start, size - span) + np.arange(span)[None] if span < size // 2 else None
    return np.minimum(first, size - width)[:, None] + np.arange(width) if is_window(width, size) else None


def is_window(width: Any, size: int) -> Any:
    """Whether so many bins are few enough among all to be worth picking out."""
    return width < size // 4
