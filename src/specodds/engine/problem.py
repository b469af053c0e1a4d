"""A model, some spectra and a statistic, evaluated for a batch of parameter vectors."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate as running_sum
from typing import NamedTuple

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.data.binned import Binned
from specodds.engine.accumulate import accumulate, workspace
from specodds.engine.penalties import Penalty
from specodds.engine.statistics import Statistic
from specodds.instrument.matrix import SparseMatrix, response_of
from specodds.instrument.panels import Folding, addresses, fold_all
from specodds.models.component_type import ComponentType
from specodds.models.evaluator import Evaluator
from specodds.models.grids import Grid, is_window, narrow_windows
from specodds.models.layout import Layout
from specodds.models.model import Model
from specodds.progress import inner_loop

ROWS_TOGETHER = 8
"""The photons of so few rows are always evaluated in one call."""
_PHOTON_ELEMENTS = 1 << 17  # evaluated at a time: enough to hide Python's overhead
_NONE = np.zeros(0)


class Curvature(NamedTuple):
    value: Floats
    gradient: Floats
    fisher: Floats
    """Like the gradient, of half the statistic."""
    totals: Floats
    """How the counts that each norm gives depend on the other parameters; see `Evaluator.expand`."""


@dataclass(frozen=True, eq=False)
class Fold:
    """A model, or part of one, and the response through which its photons become counts."""

    evaluator: Evaluator
    matrix: SparseMatrix
    narrow: bool = False
    """Whether to evaluate the model only where it reaches, as for a line."""

    @classmethod
    def of(cls, model: Model, layout: Layout, spectrum: int, binned: Binned) -> "Fold":
        grid = Grid(binned.grid_lo, binned.grid_hi, binned.outer_edges)
        return cls(Evaluator(model, layout, spectrum, grid), response_of(binned))

    def counts(self, x: Floats) -> Floats:
        """(rows, bins): the source counts."""
        out = np.empty((len(x), 1, self.matrix.shape[1]))
        self.matrix.apply(*self.photons(x, [], None), out, False)
        return out[:, 0]

    def total_counts(self, x: Floats) -> Floats:
        """(rows, 1 + the evaluator's columns): the counts in all bins together, and their derivatives."""
        photons, starts = self.photons(x, self.evaluator.columns, None)
        bins = slice(None) if starts is None else starts[:, None, None] + np.arange(photons.shape[2])
        return np.vecdot(photons, self.matrix.efficiency[bins])

    def photons(
        self, x: Floats, columns: list[int], totals: Floats | None, efficiency: Floats | None = None
    ) -> tuple[Floats, Ints | None]:
        """With the first energy of each row's window, if any. `totals` count by `efficiency`, if given."""
        window = narrow_windows(*self.evaluator.support(x), self.matrix.shape[0]) if self.narrow else None
        efficiency = self.matrix.efficiency if efficiency is None else efficiency
        photons = self.evaluator.expand(x, columns, window, None if totals is None else (efficiency, totals))
        return photons, None if window is None else window[:, 0] + np.zeros(len(x), np.int64)

    @property
    def is_plain(self) -> bool:
        """Whether no gain or error of the area acts on its photons."""
        return type(self.evaluator) is Evaluator

    @cached_property
    def source(self) -> Hashable:
        """Is equal for those folds of a problem that have the same photons."""
        own = self.evaluator
        if not self.is_plain:
            return self
        layout, grid = own.layout, own.grid
        links = [
            layout.links[name] for name, p in layout.parameters.items() if p.spectrum == own.spectrum + 1
        ]
        edges = (
            np.asarray(part).tobytes() for part in (grid.lo, grid.hi, own.lo, own.outer) if part is not None
        )
        return self.narrow, *(part.name for part in own.model.components), *links, *edges


@dataclass(frozen=True, eq=False)
class Segment:
    """One spectrum of a problem."""

    name: str
    statistic: Statistic
    folds: tuple[Fold, ...]
    feature: int | None = None
    """Where x holds the strength of a line in this spectrum's background."""

    @property
    def bins(self) -> int:
        return len(self.statistic.binned.counts)

    @cached_property
    def columns(self) -> list[int]:
        """The free parameters on which this spectrum depends."""
        modelled = sorted({column for fold in self.folds for column in fold.evaluator.columns})
        return modelled if self.feature is None else [*modelled, self.feature]

    def add_statistic(
        self,
        x: Floats,
        foldings: list[Folding],
        observations: Floats,
        rows: Ints,
        first: int,
        sums: Curvature,
    ) -> None:
        """Add this spectrum's part to the `sums`. Its bins begin at `first`."""
        statistic, derive = self.statistic, sums.gradient.size > 0
        correction = statistic.binned.correction
        accumulate(
            statistic.form,
            statistic.levels,
            addresses(foldings),
            _NONE if correction is None else np.array(correction),
            observations,
            rows,
            first,
            self.bins,
            _NONE if self.feature is None else x[:, self.feature].copy(),
            np.array(self.columns * derive, np.int64),
            *workspace(len(x), 1 + derive * len(self.columns), self.bins, statistic.levels, foldings),
            *sums[:3],
        )


class Alike(NamedTuple):
    """Spectra that see the same photons, which are therefore evaluated once."""

    numbers: list[int]
    segments: list[Segment]
    efficiencies: list[Floats]
    """For each fold, of these spectra together."""
    planes: list[Ints]
    """For each fold, where its planes lie among a spectrum's 1 + columns."""

    @classmethod
    def of(cls, numbers: list[int], everything: tuple[Segment, ...]) -> "Alike":
        segments = [everything[number] for number in numbers]
        efficiencies = [
            np.sum([fold.matrix.efficiency for fold in folds], axis=0)
            for folds in zip(*(segment.folds for segment in segments), strict=True)
        ]
        plane_of = {column: 1 + place for place, column in enumerate(segments[0].columns)}
        planes = [np.array([0, *map(plane_of.get, fold.evaluator.columns)]) for fold in segments[0].folds]
        return cls(numbers, segments, efficiencies, planes)

    def foldings(
        self, x: Floats, derive: bool, totals: Floats | None = None
    ) -> Iterator[tuple[int, list[Folding]]]:
        """Each spectrum's number, and the photons that give its source counts."""
        photons = [
            fold.photons(x, fold.evaluator.columns * derive, totals, efficiency)
            for fold, efficiency in zip(self.segments[0].folds, self.efficiencies, strict=True)
        ]
        for number, segment in zip(self.numbers, self.segments, strict=True):
            parts = zip(segment.folds, photons, self.planes, strict=True)
            yield number, [Folding.of(fold.matrix.panels, *own, planes) for fold, own, planes in parts]

    def sizes(self, x: Floats, derive: bool) -> Ints | None:
        """For each row, the most elements that the photons of one fold have. None if all fit in one chunk."""
        folds = self.segments[0].folds
        planes = [1 + derive * len(fold.evaluator.columns) for fold in folds]
        whole = [own * max(fold.matrix.shape[0], 32) for own, fold in zip(planes, folds, strict=True)]
        if len(x) <= max(_PHOTON_ELEMENTS // max(whole), ROWS_TOGETHER):
            return None
        sizes = np.zeros(len(x), np.int64)
        for fold, own, size in zip(folds, planes, whole, strict=True):
            width = np.diff(fold.evaluator.support(x), axis=0)[0] if fold.narrow else fold.matrix.shape[0]
            np.maximum(sizes, np.where(is_window(width, fold.matrix.shape[0]), own * width, size), out=sizes)
        return sizes


def _chunks(sizes: Ints | None) -> Iterator[slice]:
    """The rows whose photons are evaluated together. Each takes as much room as the largest of them."""
    if sizes is None:
        yield slice(None)
        return
    top = 0
    while top < len(sizes):
        largest = np.maximum.accumulate(sizes[top : top + _PHOTON_ELEMENTS // 32])
        count = int(np.count_nonzero(largest * np.arange(1, 1 + len(largest)) <= _PHOTON_ELEMENTS))
        yield slice(top, top := top + max(count, ROWS_TOGETHER))


@dataclass(frozen=True, eq=False)
class Problem:
    """Observations are (n, planes, bins) arrays, the spectra's bins end to end; see `accumulate`.
    After the bins, the first plane holds what the penalties have measured.

    Wherever a method takes `observations` and `rows`, x[b] is compared with observations[rows[b]]. They
    default to the real data, and to one row each or one for all.
    """

    layout: Layout
    segments: tuple[Segment, ...]
    penalties: tuple[Penalty, ...] = field(default=(), kw_only=True)

    @cached_property
    def slices(self) -> list[slice]:
        ends = list(running_sum(segment.bins for segment in self.segments))
        return [slice(first, end) for first, end in zip([0, *ends], ends, strict=False)]

    @property
    def bins(self) -> int:
        return self.slices[-1].stop

    @cached_property
    def groups(self) -> list[Alike]:
        numbers: dict[Hashable, list[int]] = {}
        for number, segment in enumerate(self.segments):
            key = tuple(fold.source for fold in segment.folds if len(self.segments) > 1)
            numbers.setdefault(key, []).append(number)
        return [Alike.of(own, self.segments) for own in numbers.values()]

    @cached_property
    def observed(self) -> Floats:
        spectra = np.concatenate([segment.statistic.observed for segment in self.segments], axis=1)[None]
        return _with_measurements(spectra, [penalty.measured[None] for penalty in self.penalties])

    def value(self, x: Floats, observations: Floats | None = None, rows: Ints | None = None) -> Floats:
        """The deviance or χ² of each row of x, with the penalties; infinite where the model is impossible."""
        return self._evaluate(x, observations, rows, derive=False).value

    def curvature(self, x: Floats, observations: Floats | None = None, rows: Ints | None = None) -> Curvature:
        return self._evaluate(x, observations, rows, derive=True)

    def predict(self, x: Floats, derive: bool = False) -> Floats:
        """(rows, 1 + free, bins): the source counts and their derivatives; without those, one plane."""
        out = np.zeros((len(x), 1 + derive * len(self.layout.free), self.bins))
        with np.errstate(all="ignore"):
            for part, number, foldings in self._foldings(x, derive):
                segment, bins = self.segments[number], self.slices[number]
                planes = np.array([0, *(1 + column for column in segment.columns)])
                fold_all(
                    [own._replace(targets=planes[own.targets]) for own in foldings], out[part], bins.start
                )
                if (correction := segment.statistic.binned.correction) is not None:
                    out[part, 0, bins] += correction
        return out

    def total_counts(self, x: Floats) -> Floats:
        """(rows, 1 + free): the source counts in all bins together, and their derivatives."""
        out = np.zeros((len(x), 1 + len(self.layout.free)))
        with np.errstate(all="ignore"):
            for fold in (fold for segment in self.segments for fold in segment.folds):
                columns, step = fold.evaluator.columns, max(_PHOTON_ELEMENTS // fold.matrix.shape[0] // 4, 1)
                for top in range(0, len(x), step):
                    rows = slice(top, top + step)
                    out[rows, [0, *(1 + column for column in columns)]] += fold.total_counts(x[rows])
        return out

    def background(self, x: Floats) -> Floats:
        """The background under each bin that best suits the real data, given the model at one point."""
        return self.backgrounds(self.predict(x[None])[:, 0])[0]

    def backgrounds(self, sources: Floats) -> Floats:
        """The same for each row of source counts."""
        pairs = zip(self.segments, self.slices, strict=True)
        return np.hstack([s.statistic.background_counts(sources[:, bins]) for s, bins in pairs])

    def draw(
        self, rng: np.random.Generator, source: Floats, background: Floats, truth: Floats | None = None
    ) -> Floats:
        """An observation for each row of `source` counts; both regions are drawn anew. So are the penalties'
        measurements, which need the `truth`: the x behind each row, or one for all."""
        parts = [
            segment.statistic.draw(rng, source[:, bins], background[..., bins])
            for segment, bins in zip(self.segments, self.slices, strict=True)
        ]
        return self._measured(parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2), rng, truth)

    def noiseless(self, source: Floats, background: Floats, truth: Floats | None = None) -> Floats:
        """For each row of `source` counts, the observation that equals its expectation."""
        observations = np.repeat(self.observed[:, :, : self.bins], len(source), axis=0)
        observations[:, 0] = source
        for segment, bins in zip(self.segments, self.slices, strict=True):
            if len(scale := segment.statistic.levels.scale):
                observations[:, 0, bins] += background[..., bins]
                observations[:, 1, bins] = background[..., bins] / scale
        return self._measured(observations, None, truth)

    def expected_at(self, x: Floats) -> Floats:
        """The noiseless observation of the model at one point, or at each row of x."""
        sources = self.predict(np.atleast_2d(x))[:, 0]
        return self.noiseless(sources, self.backgrounds(sources), x)

    def with_statistics(self, statistics: list[Statistic]) -> "Problem":
        pairs = zip(self.segments, statistics, strict=True)
        return replace(self, segments=tuple(replace(segment, statistic=new) for segment, new in pairs))

    def with_types(self, types: Mapping[str, ComponentType]) -> "Problem":
        """With other formulas for the components of these names."""

        def changed(fold: Fold) -> Fold:
            old = fold.evaluator
            return replace(fold, evaluator=old.of(old.model.with_types(types), old.layout))

        return replace(
            self, segments=tuple(replace(s, folds=tuple(map(changed, s.folds))) for s in self.segments)
        )

    def penalised(self, penalty: Penalty) -> "Problem":
        return replace(self, penalties=(*self.penalties, penalty))

    def penalty_terms(self, x: Floats) -> Floats:
        """(1 + free, residuals): the penalties at one point, as if they were bins of unit variance. First the
        measurement less the model, then the model's derivatives."""
        terms = [np.zeros((1 + len(self.layout.free), 0))]
        for penalty in self.penalties:
            residuals, slopes = penalty.linearised(x[None], penalty.measured[None], len(self.layout.free))
            terms.append(np.vstack([-residuals, slopes[0].T]))
        return np.hstack(terms)

    def _measured(self, spectra: Floats, rng: np.random.Generator | None, truth: Floats | None) -> Floats:
        if not self.penalties:
            return spectra
        assert truth is not None, "a penalty's measurements are drawn about the true parameters"
        rows = np.broadcast_to(truth, (len(spectra), truth.shape[-1]))
        return _with_measurements(spectra, [penalty.draw(rng, rows) for penalty in self.penalties])

    def _foldings(
        self, x: Floats, derive: bool, totals: Floats | None = None
    ) -> Iterator[tuple[slice, int, list[Folding]]]:
        """In turn: some rows of x, a spectrum's number, and the photons that give its source counts."""
        for group in self.groups:
            parts = [*_chunks(group.sizes(x, derive))] if len(x) else []
            for part in inner_loop("groups of trial models", parts):
                for own in group.foldings(x[part], derive, None if totals is None else totals[part]):
                    yield part, *own

    def _evaluate(self, x: Floats, observations: Floats | None, rows: Ints | None, derive: bool) -> Curvature:
        observations = self.observed if observations is None else np.ascontiguousarray(observations, float)
        rows = default_rows(len(x), len(observations)) if rows is None else rows
        size = len(self.layout.free) if derive else 0
        value, gradient = np.zeros(len(x)), np.zeros((len(x), size))
        fisher, totals = np.zeros((2, len(x), size, size))
        with np.errstate(all="ignore"):
            for part, number, foldings in self._foldings(x, derive, totals if derive else None):
                sums, first = (
                    Curvature(value[part], gradient[part], fisher[part], totals[part]),
                    self.slices[number].start,
                )
                self.segments[number].add_statistic(x[part], foldings, observations, rows[part], first, sums)
            first = self.bins
            for penalty in self.penalties if len(x) else ():
                end = first + len(penalty.measured)
                measured, first = observations[rows, 0, first:end], end
                if derive:
                    residuals, slopes = penalty.linearised(x, measured, size)
                    gradient += np.vecmat(residuals, slopes)
                    fisher += slopes.mT @ slopes
                else:
                    residuals = penalty.residuals(x, measured)
                value += np.vecdot(residuals, residuals)
        value[np.isnan(value)] = np.inf
        return Curvature(value, gradient, fisher, totals)


def _with_measurements(spectra: Floats, measurements: list[Floats]) -> Floats:
    tails = [np.pad(own[:, None], ((0, 0), (0, spectra.shape[1] - 1), (0, 0))) for own in measurements]
    return np.concatenate([spectra, *tails], axis=2)


def default_rows(points: int, observations: int) -> Ints:
    return np.zeros(points, np.int64) if observations == 1 else np.arange(points)
