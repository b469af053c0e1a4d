"""A formula that stands in for a slow one wherever an atlas covers its parameters."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import compress

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.engine.atlas import CHECKS, Atlas, Chart, Judge
from specodds.engine.chebyshev import Expansion, sample_points
from specodds.engine.coordinates import Coordinates
from specodds.engine.thinning import Thinned
from specodds.exceptions import InputError
from specodds.models.component_type import Bins, ComponentType, Evaluation, at_points
from specodds.models.convolved_terms import TermHeights
from specodds.models.grids import SLIVER, nearest_edges
from specodds.models.on_grid import OnGrid
from specodds.models.rebinning import rebin

_FLUX_ERROR = 1e-3  # allowed on a grid that the data's check does not cover
_MERGED_WIDTH = 0.03  # in ln E; a response smooths out the steps that such bins leave in a continuum


@dataclass(frozen=True, eq=False)
class TrueFormula:
    """A foreign component on one grid, as a function of the parameters that vary."""

    component_type: ComponentType
    edges: Floats
    values: Floats
    """All the formula's arguments; those that vary are replaced."""
    varied: Bools
    coordinates: Coordinates
    called_on: Ints | None = None
    """The edges between which it is called, if not all. The bins between two of them get one height."""
    thinned: Thinned | None = None

    def with_thinning(self, centre: Floats, box: Floats, judge: Judge, allowed: float) -> "TrueFormula":
        """With the `thinned` formula about the arguments `centre`, if its χ² across `box` is as `allowed`."""
        formula = self.component_type.formula
        if self.merged() is self or not isinstance(formula, OnGrid):
            return self
        thinned = Thinned.of(formula, self.edges, centre, judge.band, allowed / judge.information)
        if thinned is None:
            return self
        trial, points = replace(self, thinned=thinned), sample_points(box, CHECKS)
        try:
            exact, near = self(points), trial.sampled(points)
            is_spared = (near != exact).any(axis=1)  # a line's rows are called in every bin after all
            return trial if is_spared.mean() > 0.5 and judge.misfit_to(exact)(near) <= allowed else self
        except InputError:  # the formula has no value somewhere in the box
            return self

    def merged(self) -> "TrueFormula":
        """An approximation on fewer bins, if the formula's cost follows their number and it takes any."""
        formula = self.component_type.formula
        if not isinstance(formula, OnGrid) or formula.edges is not None or self.term or self.edges[0] <= 0:
            return self
        firsts = np.unique(np.log(self.edges[:-1]) // _MERGED_WIDTH, return_index=True)[1]
        return replace(self, called_on=np.r_[firsts, len(self.edges) - 1])

    @property
    def is_quick(self) -> bool:
        return self.thinned is not None

    @property
    def term(self) -> TermHeights | None:
        """If it is a convolved term, which has derivatives of its own."""
        formula = self.component_type.formula
        heights = formula.heights if isinstance(formula, OnGrid) else None
        return heights if isinstance(heights, TermHeights) else None

    @property
    def own_term(self) -> TermHeights | None:
        """If it is a convolved term of built-in components alone."""
        term = self.term
        return term if term and not any(p.component_type.foreign for p in term.model.components) else None

    def points(self, values: Floats) -> Floats:
        return np.ascontiguousarray(self.coordinates.of(values[:, self.varied]))

    @property
    def corners(self) -> list[Floats]:
        """`Spec.corners` of the varied parameters, in their coordinates."""
        specs = compress(self.component_type.arguments, self.varied)
        return [
            Coordinates(power, shift).of(np.array(spec.corners))
            for spec, power, shift in zip(specs, *self.coordinates, strict=True)
        ]

    def __call__(self, points: Floats) -> Floats:
        """(rows, bins): photons/cm²/s/keV, or the mean factor."""
        return self.at(self._arguments(points))

    def sampled(self, points: Floats) -> Floats:
        """The same, but thinned if it can be."""
        return (self.thinned or self).at(self._arguments(points))

    def _arguments(self, points: Floats) -> Floats:
        values = np.tile(self.values, (len(points), 1))
        values[:, self.varied] = self.coordinates.values(points)
        return values

    def binned(self, bins: Bins, *columns: Floats) -> Evaluation:
        """As the component's formula, but for any of the grid's bins."""
        kind, values, term = self.component_type, np.hstack(columns), self.own_term
        if kind.local:
            return kind.formula(bins, *columns)[0], {}
        if self.thinned and (cover := Cover(self.edges, *bins)).aligned:  # it is not checked for a flux
            return cover.binned(self.thinned.at(values, cover.selection)[None], kind.additive)[0], {}
        heights = term.planes(self.edges, values, self.varied, False)[0] if term else self.at(values)
        integrals = rebin(self.edges, heights, *bins)
        return integrals if kind.additive else integrals / (bins[1] - bins[0]), {}

    def at(self, values: Floats) -> Floats:
        formula, lo, hi = self.component_type.formula, self.edges[:-1], self.edges[1:]
        with np.errstate(all="ignore"):
            if isinstance(formula, OnGrid):
                if self.called_on is None:
                    return formula.on(self.edges, values)
                heights = formula.on(self.edges[self.called_on], values)
                return np.repeat(heights, np.diff(self.called_on), axis=1)
            result = formula((lo, hi), *values.T[:, :, None])[0]
        return result / (hi - lo) if self.component_type.additive else result


@dataclass(frozen=True, eq=False)
class Emulator:
    true: TrueFormula
    atlas: Atlas
    exact_at: Floats | None = None
    """Arguments at which it equals the true formula."""

    @cached_property
    def _central(self) -> Expansion:
        expansion = self.atlas.central.expansion
        assert expansion is not None
        if self.exact_at is None:
            return expansion
        return expansion.through(
            self.true.points(self.exact_at[None])[0], self.true.at(self.exact_at[None])[0]
        )

    def __call__(self, bins: Bins, *columns: Floats) -> Evaluation:
        true, (lo, hi), values = self.true, bins, np.hstack(columns)
        if not lo.size or at_points(lo, hi) or lo.min() < true.edges[0] or hi.max() > true.edges[-1]:
            return true.component_type.formula(bins, *columns)
        cover, points = Cover(true.edges, lo, hi), true.points(values)
        alike = np.flatnonzero((values == true.values)[:, ~true.varied].all(axis=1))
        parts = [
            (self._central if chart is self.atlas.central else chart.expansion, rows)
            for chart, rows in self.atlas.divide(points, alike)
            if chart.expansion and (cover.aligned or _holds_flux(chart, true.edges, cover.bins))
        ]

        wanted, additive = cover.selection, true.component_type.additive
        spectra = [expansion.spectra(points[rows], wanted) for expansion, rows in parts]
        rest, shape = np.ones(len(values), bool), (len(values), len(cover.bins))
        for _, rows in parts:
            rest[rows] = False

        def gathered(pieces: list[Floats], planes: int) -> Floats:
            """The parts' (planes, rows, bins) heights, in the wanted bins. Other rows are NaN."""
            if len(pieces) == 1 and not rest.any():
                return cover.binned(pieces[0], additive)
            whole = np.full((planes, *shape), np.nan)
            for piece, (_, rows) in zip(pieces, parts, strict=True):
                whole[:, rows] = piece
            return cover.binned(whole, additive)

        value, places = gathered([piece[None] for piece in spectra], 1)[0], np.flatnonzero(true.varied)
        if rest.any():
            own = tuple(edge if edge.ndim == 1 or len(edge) == 1 else edge[rest] for edge in bins)
            value[rest] = true.binned(own, *values[rest].T[:, :, None])[0]

        @cache
        def slopes() -> Floats:
            pairs = zip(parts, spectra, strict=True)
            pieces = [expansion.slopes(points[rows], wanted, piece) for (expansion, rows), piece in pairs]
            planes = gathered(pieces, len(places))
            planes *= true.coordinates.slopes(values[:, places]).T[:, :, None]
            if true.term and rest.any():
                exact = true.term.planes(true.edges, values[rest], true.varied, True)[1:]
                planes[:, rest] = [rebin(true.edges, plane, *own) for plane in exact]
            return planes

        def slope(dimension: int) -> Floats:
            return slopes()[dimension]

        specs = true.component_type.arguments
        return value, {specs[place].name: partial(slope, d) for d, place in enumerate(places)}


def true_type(kind: ComponentType) -> ComponentType:
    """The component as it was before any emulation."""
    if not isinstance(kind.formula, Emulator):
        return kind
    true = kind.formula.true.component_type
    return replace(kind, formula=true.formula, exact_formula=None, local=true.local)


class Cover:
    """The bins of a grid that are needed for some others."""

    def __init__(self, edges: Floats, lo: Floats, hi: Floats) -> None:
        self._lo, self._hi = lo, hi
        first, end = nearest = nearest_edges(edges, ends := np.array([lo, hi]))
        self.aligned = bool((np.abs(edges[nearest] - ends) <= SLIVER * (hi - lo)).all())
        self._edges: Floats | None = None
        if self.aligned and first.size == first.shape[-1] and (end == first + 1).all():
            self.bins: Ints = first.ravel()
            return
        # An edge is kept if it lies in a wanted bin. What lies between two runs of them is never used.
        first, end = np.maximum(np.searchsorted(edges, lo, "right") - 1, 0), np.searchsorted(edges, hi) + 1
        opened, closed = (np.bincount(own.ravel(), minlength=len(edges) + 1) for own in (first, end))
        kept = np.flatnonzero(np.cumsum(opened - closed))
        self._edges, self.bins = edges[kept], kept[:-1]

    @property
    def selection(self) -> Ints | slice:
        """`bins`; if they are a run, as a slice, which copies nothing."""
        is_run = (self.bins[1:] == self.bins[:-1] + 1).all()
        return slice(self.bins[0], self.bins[-1] + 1) if is_run else self.bins

    def binned(self, heights: Floats, additive: bool) -> Floats:
        """(planes, rows, wanted bins): integrals of the heights in `bins`, or their means."""
        width = self._hi - self._lo
        if self._edges is None:
            return heights * width if additive else heights
        integrals = np.array([rebin(self._edges, plane, self._lo, self._hi) for plane in heights])
        return integrals if additive else integrals / width


def _holds_flux(chart: Chart, edges: Floats, bins: Ints) -> bool:
    flux, error = chart.typical[:, bins] @ np.diff(edges)[bins]
    return bool(error <= _FLUX_ERROR * flux)
