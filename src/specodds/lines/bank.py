"""The lattice of lines that a scan tries, spaced by how well the instrument tells them apart."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from specodds.arrays import Bools, Floats, Ints
from specodds.engine.imperfect_evaluators import unshifted
from specodds.exceptions import InputError
from specodds.lines.chunks import chunks
from specodds.lines.hypothesis import FACTOR_WIDTHS, MAX_RELATIVE_WIDTH, Hypothesis

SPACING = 0.16
"""Hellinger angle between neighbouring profiles: a third of σ for a Gaussian one."""
MAX_NODES = 2_000_000

_SPARSER = 1.8  # than SPACING, at the most; parabolas through nodes further apart miss the tops of peaks
_WIDTH_STEP = 1.35  # a line between two such widths loses 1% of its ΔC
_CORE_INFORMATION, _CORE_HEIGHT = 2e-5, 0.02  # a bin below both, relative to the peak, is left to the refit
_DENSE = 0.05  # of the grid; a factor that reaches more is folded as a continuum is
_MAX_FOLDED = 3e10  # matrix elements that the lines of one pass go through


@dataclass(frozen=True, eq=False)
class Bank:
    """Nodes lie on tracks: runs of rising position at one width, or at one part of the energy."""

    coordinates: Floats
    """(nodes, given): position, then width, where each varies."""
    track: Ints
    cores: csr_array
    """(nodes, bins): the main part of each profile, summing to 1."""
    yields: Floats
    """The counts in each core for a norm of 1."""
    cells: Floats | None
    """For a delta on tables, the edges of the positions between which its profile does not change."""
    grade: Ints
    """Which of the widths each node has, from 0 for the narrowest."""
    relative_widths: Floats | None
    """Where the width changes along a track: its part of the energy, for each grade."""

    @cached_property
    def neighbours(self) -> Ints:
        """(2, nodes): the node before and the node after on the track; at an end, the node itself."""
        nodes, joined = np.arange(len(self.track)), np.diff(self.track) == 0
        return np.array([nodes - np.r_[False, joined], nodes + np.r_[joined, False]])

    @cached_property
    def limits(self) -> Floats:
        """(2, nodes): the ends of each node's track."""
        ends = np.searchsorted(self.track, self.track), np.searchsorted(self.track, self.track, "right") - 1
        return self.coordinates[np.array(ends), :1].sum(axis=-1)  # a fixed line has no position

    def spread(self, node: int) -> float:
        """The observed σ of the line at `node`, in its position's units, as the lattice's step tells it."""
        return float(np.ptp(self.coordinates[self.neighbours[:, node], 0])) / (4 * SPACING)

    def depths(self, source: Floats) -> Floats:
        """By node: the largest part of a bin's `source` counts that one count of the line makes."""
        parts = self.cores.data / np.maximum(np.abs(source[self.cores.indices]), 1e-100)
        return np.maximum.reduceat(parts, self.cores.indptr[:-1])

    def moved(self, nodes: Ints, positions: Floats) -> Floats:
        """The coordinates at these positions on the tracks of `nodes`."""
        coordinates = self.coordinates[nodes]
        coordinates[:, 0] = positions
        for track in np.unique(self.track[nodes]) if self.relative_widths is not None else ():
            own = self.track[nodes] == track
            coordinates[own, 1] = np.interp(positions[own], *self.coordinates[self.track == track].T)
        return coordinates

    def snap(self, positions: Floats) -> Floats:
        return positions if self.cells is None else _snap(positions, self.cells)


def build_bank(hypothesis: Hypothesis, continuum: Floats, weights: Floats, like: Bank | None = None) -> Bank:
    """`weights` are the bins' inverse variances under the fitted `continuum`. The spacing of an added line
    follows the instrument, so it keeps the nodes of a bank `like` this one, made for another continuum."""
    builder = _Builder(hypothesis, continuum, weights)
    if like is None or hypothesis.is_factor:
        coordinates, track, grade = builder.lattice()
    else:
        coordinates, track, grade = like.coordinates, like.track, like.grade
    cores, yields = builder.cores(coordinates)
    seen: Bools = yields > 0
    if not seen.any():
        raise InputError(
            "The line gives no counts in the selected bins. Check its energy against --range; "
            "on a table of points it needs a width."
        )
    track = track + np.cumsum(~seen)
    cells = builder.cells if hypothesis.on_tables and hypothesis.is_delta else None
    return Bank(
        coordinates[seen],
        track[seen],
        cores[seen],
        yields[seen],
        cells,
        grade[seen],
        builder.relative_widths,
    )


def _snap(positions: Floats, cells: Floats) -> Floats:
    cell = np.clip(np.searchsorted(cells, positions, "right"), 1, len(cells) - 1)
    return (cells[cell - 1] + cells[cell]) / 2


@dataclass(frozen=True, eq=False)
class _Builder:
    hypothesis: Hypothesis
    continuum: Floats
    weights: Floats

    @cached_property
    def cells(self) -> Floats | None:
        if self.hypothesis.position is None:
            return None
        hypothesis, windows = self.hypothesis, self.hypothesis.windows()
        grids = [unshifted(fold).evaluator for fold in hypothesis.folds]
        edges = np.concatenate([np.r_[grid.lo, grid.hi] for grid in grids])
        positions = np.clip(hypothesis.positions_at(np.maximum(edges, 1e-30)), windows[0][0], windows[-1][1])
        positions = np.unique(np.r_[positions, np.ravel(windows)])
        return positions[np.r_[True, np.diff(positions) > 1e-7 * np.abs(positions[1:])]]

    @property
    def is_relative(self) -> bool:
        """Whether the widths of tracks are parts of the energy."""
        return self.hypothesis.is_factor and self.hypothesis.relative_widths is not None

    @property
    def relative_widths(self) -> Floats | None:
        least, most = FACTOR_WIDTHS
        count = math.ceil(math.log(most / least) / math.log(_WIDTH_STEP)) + 1
        return np.geomspace(least, most, count) if self.is_relative else None

    def lattice(self) -> tuple[Floats, Ints, Ints]:
        """The nodes' coordinates, tracks and grades."""
        tracks: list[Floats] = []
        grades: list[int] = []
        for grade, own in enumerate(self.tracks_by_width()):
            tracks += own
            grades += [grade] * sum(map(len, own))
            if len(grades) > MAX_NODES:
                raise InputError(
                    f"The search would try over {MAX_NODES:,} lines. Narrow its window or widths."
                )
        numbers = np.repeat(np.arange(len(tracks)), [len(nodes) for nodes in tracks])
        return np.concatenate(tracks), numbers, np.array(grades)

    def tracks_by_width(self) -> Iterator[list[Floats]]:
        if (fractions := self.relative_widths) is not None:
            yield from map(self.tracks, fractions.tolist())
            return
        narrowest = self.tracks(self.first_width)
        further = self.further_widths(narrowest)
        if not (self.hypothesis.is_factor and self.first_width == 0):  # that would be saturated at once
            yield narrowest
        yield from map(self.tracks, further)

    def nodes(self, positions: Floats, tail: list[float]) -> Floats:
        """The coordinates at these positions, with the width in `tail` if there is one."""
        return self.scaled(np.column_stack([positions, *(np.full(len(positions), width) for width in tail)]))

    def scaled(self, coordinates: Floats) -> Floats:
        hypothesis = self.hypothesis
        if self.is_relative and hypothesis.width:
            widths = coordinates[:, -1] * hypothesis.energies(coordinates) * hypothesis.stretch(coordinates)
            coordinates[:, -1] = np.clip(widths, hypothesis.width.lower, hypothesis.width.upper)
        return coordinates

    @property
    def first_width(self) -> float | None:
        width = self.hypothesis.width
        return None if width is None else (*self.hypothesis.widths, width.lower)[0]

    def further_widths(self, narrowest: list[Floats]) -> list[float]:
        hypothesis, width = self.hypothesis, self.hypothesis.width
        if width is None or hypothesis.widths:
            return list(hypothesis.widths[1:])
        nodes = np.concatenate(narrowest)
        widest = (
            width.upper if width.upper < math.inf else MAX_RELATIVE_WIDTH * hypothesis.energies(nodes).max()
        )
        # Widths add in quadrature to that of the narrowest line, whose profile is measured here.
        cores, _ = self.cores(nodes[:: max(len(nodes) // 20, 1)])
        binned = [spectrum.binned for spectrum in hypothesis.analysis.spectra]
        sizes = np.concatenate([np.abs(np.gradient((b.bin_lo + b.bin_hi) / 2)) for b in binned])
        sharpest = max(((cores * cores)[:, : len(sizes)] @ (len(binned) / sizes)).max(), 1e-300)
        resolution = min(1 / (2 * math.sqrt(math.pi) * sharpest), widest)
        span = math.log1p((widest**2 - width.lower**2) / resolution**2) / 2
        totals = np.exp(np.linspace(0, span, math.ceil(span / math.log(_WIDTH_STEP)) + 1)[1:])
        return np.minimum(np.sqrt(width.lower**2 + resolution**2 * (totals**2 - 1)), widest).tolist()

    def tracks(self, width: float | None) -> list[Floats]:
        hypothesis = self.hypothesis
        tail = [] if width is None else [width]
        if hypothesis.position is None:
            return [self.scaled(np.array([tail], dtype=float))]
        windows = hypothesis.windows()
        unbounded = hypothesis.relative_widths and not self.is_relative
        if unbounded and width and hypothesis.position.spec.role == "location":
            lowest = float(hypothesis.positions_at(np.array(width / MAX_RELATIVE_WIDTH)))
            windows = [(max(low, lowest), high) for low, high in windows if lowest < high]
        return [self._track(low, high, tail) for low, high in windows]

    def _track(self, low: float, high: float, tail: list[float]) -> Floats:
        """Bisect until neighbours overlap well, then space the nodes evenly in angle."""
        assert self.cells is not None
        cells = self.cells[(self.cells >= low) & (self.cells <= high)]
        delta = self.hypothesis.is_delta or tail == [0.0]
        stepped = delta and self.hypothesis.on_tables

        def allowed(positions: Floats) -> Floats:
            return np.unique(_snap(positions, cells) if stepped and len(cells) > 1 else positions)

        nodes = partial(self.nodes, tail=tail)

        positions = allowed(np.linspace(low, high, 33))
        roots = self.cores(nodes(positions))[0].sqrt()
        finest = np.diff(self.cells).min() / 8
        while True:
            overlap = (roots[1:] * roots[:-1]).sum(axis=1)
            unseen = (np.diff(roots.indptr) == 0)[1:] & (np.diff(roots.indptr) == 0)[:-1]
            angles = np.where(unseen, 0.0, np.arccos(np.minimum(overlap, 1.0)))
            coarse = (angles > 3 * SPACING) & (np.diff(positions) > finest)
            extra = np.setdiff1d(allowed((positions[1:] + positions[:-1])[coarse] / 2), positions)
            if not len(extra):
                break
            order = np.argsort(np.r_[positions, extra])
            positions = np.r_[positions, extra][order]
            roots = vstack([roots, self.cores(nodes(extra))[0].sqrt()], format="csr")[order]
        if delta and not stepped:
            # Its profile is a spline with a knot at each of the response's edges, so a node a bin will do.
            crossed = np.diff(np.interp(positions, self.cells, np.arange(len(self.cells))))
            angles = np.clip(crossed * SPACING, angles / _SPARSER, angles)
        arc = np.r_[0, np.cumsum(angles + 1e-9)]
        even = np.linspace(0, arc[-1], max(math.ceil(arc[-1] / SPACING), 2) + 1)
        return nodes(allowed(np.interp(even, arc, positions)))

    def cores(self, coordinates: Floats) -> tuple[csr_array, Floats]:
        """Each profile's core, summing to 1, and its counts for a norm of 1."""
        x = self.hypothesis.point(self.continuum, 1.0, coordinates)
        supports = (unshifted(fold).evaluator.support(x) for fold in self.hypothesis.folds)
        reach = max(int(np.ptp(support, axis=0).max()) for support in supports)
        row_size = max(
            s.binned.stored.size / s.binned.stored.shape[0] for s in self.hypothesis.analysis.spectra
        )
        if len(x) * reach * row_size > _MAX_FOLDED:
            raise InputError(
                f"Folding {len(x):,} trial lines that each reach {reach:,} of the response's energies would "
                "take too long. Narrow --range or the bounds of the line's energy, or search for a gaussian."
            )
        shifted = sum(fold.matrix.shape[0] for fold in self.hypothesis.folds if unshifted(fold) is not fold)
        size = 4 * reach + 500 * len(self.hypothesis.folds) + shifted
        parts = [self._trim(self._profiles(x[part])) for part in chunks(len(x), size)]
        cores = vstack(parts, format="csr")
        yields = cores.sum(axis=1)
        cores.data /= np.repeat(yields, np.diff(cores.indptr))
        return cores, yields

    def _profiles(self, x: Floats) -> csr_array:
        parts = []
        for fold in self.hypothesis.folds:
            windows, starts = self.hypothesis.unit_photons(fold, x)
            photons = windows[:, 0]
            floor = 0.0 if self.hypothesis.is_factor else 1e-5  # a steep continuum spans more than this
            rows, columns = np.nonzero(photons > floor * photons.max(axis=1, keepdims=True))
            places = columns if starts is None else columns + starts[rows]
            # With wider indices than its own, SciPy would copy the response.
            sparse = csr_array(
                (photons[rows, columns], (rows.astype(np.int32), places.astype(np.int32))),
                (len(x), fold.matrix.shape[0]),
            )
            if self.hypothesis.is_factor and sparse.nnz > _DENSE * photons.size:
                counts = np.empty((len(x), 1, fold.matrix.shape[1]))
                fold.matrix.apply(np.maximum(windows, 0.0), None, counts, False)
                parts.append(csr_array(counts[:, 0]))
            else:
                parts.append(fold.matrix.stored.premultiplied(sparse))
        profiles = hstack(parts, format="csr")
        profiles.resize((len(x), len(self.weights)))
        return profiles

    def _trim(self, profiles: csr_array) -> csr_array:
        sizes = np.diff(profiles.indptr)

        def relative(values: Floats) -> Floats:
            peaks = np.maximum.reduceat(values, profiles.indptr[:-1][sizes > 0]) if len(values) else values
            return values / np.repeat(np.maximum(peaks, 1e-300), sizes[sizes > 0])

        height = relative(profiles.data)
        profiles.data *= (height > _CORE_HEIGHT) | (
            relative(height**2 * self.weights[profiles.indices]) > _CORE_INFORMATION
        )
        profiles.eliminate_zeros()
        return profiles.sorted_indices()
