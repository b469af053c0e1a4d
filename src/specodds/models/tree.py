"""A model as a tree of sources, sums, products and convolutions, each evaluated once on its grid."""

from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.exceptions import InputError
from specodds.models.component_type import Regridding, at_points
from specodds.models.grids import (
    Grid,
    contiguous,
    extended_edges,
    narrow_windows,
    nearest_edges,
    reached_bins,
)
from specodds.models.layout import Layout, Link
from specodds.models.model import Component, Model, Product, Sum
from specodds.models.placed import Linked, Placed, Slopes


class Tally(NamedTuple):
    """Sums up the counts that each norm gives, and how they follow other parameters."""

    totals: Floats
    """See `Evaluator.expand`."""
    weights: Floats
    """The counts for each photon of a node, after the factors above it."""
    slopes: Slopes
    """The derivatives of `weights`."""

    def through(self, factor: Floats, slopes: Slopes) -> "Tally":
        return Tally(self.totals, *_times((self.weights, self.slopes), (factor, slopes)))

    def add(self, norm: Link, unit: Floats, slopes: Slopes) -> None:
        if norm.offset == 0:
            row = self.totals[:, norm.index]
            for index, array in ((norm.index, unit), *slopes):
                row[:, index] += norm.factor * np.vecdot(array, self.weights)
            for index, weights in self.slopes:
                row[:, index] += norm.factor * np.vecdot(unit, weights)


class _Source:
    def __init__(self, component: Component, layout: Layout, spectrum: int, grid: Grid) -> None:
        self._unit = Placed(component, layout, spectrum, grid)
        self._norm = _norm_of(component, layout, spectrum)
        self._fitted = 0 <= self._norm.index < len(layout.free)

    def support(self, x: Floats) -> tuple[Floats, Floats]:
        return self._unit.support(x)

    def evaluate(
        self, x: Floats, window: Ints | None, derive: bool, tally: Tally | None = None
    ) -> tuple[Floats, Slopes]:
        link, (unit, own) = self._norm, self._unit.evaluate(x, window, derive)
        norm = link.at(x)[:, None]
        slopes = [(index, norm * slope) for index, slope in own]
        if derive and self._fitted:
            slopes.append((link.index, unit if link.factor == 1 else link.factor * unit))
            if tally:
                tally.add(link, unit, own)
        return norm * unit, slopes


class _Added(NamedTuple):
    parts: list["Node"]

    def support(self, x: Floats) -> tuple[Floats, Floats]:
        lows, highs = zip(*(part.support(x) for part in self.parts), strict=True)
        return np.min(lows, axis=0), np.max(highs, axis=0)

    def evaluate(
        self, x: Floats, window: Ints | None, derive: bool, tally: Tally | None = None
    ) -> tuple[Floats, Slopes]:
        values, slopes = zip(*(part.evaluate(x, window, derive, tally) for part in self.parts), strict=True)
        return reduce(add, values), [slope for own in slopes for slope in own]


class _Multiplied(NamedTuple):
    factors: list[Placed]
    spectrum: "Node"

    def support(self, x: Floats) -> tuple[Floats, Floats]:
        return self.spectrum.support(x)

    def evaluate(
        self, x: Floats, window: Ints | None, derive: bool, tally: Tally | None = None
    ) -> tuple[Floats, Slopes]:
        factor = reduce(_times, (part.evaluate(x, window, derive) for part in self.factors))
        return _times(self.spectrum.evaluate(x, window, derive, tally and tally.through(*factor)), factor)


class _Convolved(Linked):
    """The spectrum is evaluated on the whole grid, extended, so that photons come in from beyond its ends."""

    def __init__(
        self, component: Component, spectrum: Model, layout: Layout, number: int, grid: Grid
    ) -> None:
        super().__init__(component, layout, number)
        if at_points(grid.lo, grid.hi):
            raise InputError(
                f"{component.name} moves photons between energy bins, and a table of points has none. Give "
                "the table bins, with the columns e_lo and e_hi."
            )
        self._edges = extended_edges(grid.lo, grid.hi, refine=grid.outer is None)
        self._ends = nearest_edges(self._edges, np.array(grid.wanted()[:2]))
        self._inner = contiguous(self._edges)
        self._spectrum = build(spectrum, layout, number, self._inner)
        links = (_norm_of(part, layout, number) for part in spectrum.sources)
        self._norms = {link.index for link in links if link.offset == 0}

    def support(self, x: Floats) -> tuple[Floats, Floats]:
        if self.component_type.support is None:
            return np.full(len(x), -np.inf), np.full(len(x), np.inf)
        stretch = self.frame.stretch(x)
        emitted = self._edges[np.array(reached_bins(self._inner, *self._spectrum.support(x)))] * stretch
        low, high = self.component_type.support(*emitted, *(link.at(x) for link in self.arguments.values()))
        return low / stretch, high / stretch

    def evaluate(
        self, x: Floats, window: Ints | None, derive: bool, tally: Tally | None = None
    ) -> tuple[Floats, Slopes]:
        inner = narrow_windows(*reached_bins(self._inner, *self._spectrum.support(x)), len(self._inner.lo))
        starts = np.zeros(len(x), np.int64) if inner is None else inner[:, 0].copy()
        value, slopes = self._spectrum.evaluate(x, inner, derive)
        columns = sorted({index for index, _ in slopes})
        first, end = np.ascontiguousarray(self._ends[:, None] if window is None else self._ends[:, window])
        regridding = Regridding(self._edges, starts, first, end, self.frame.stretch(x)[:, None])
        planes, analytic = self.component_type.formula(
            regridding, stacked(value, slopes, columns), *self._values(x)
        )
        slopes = [(index, planes[:, 1 + place]) for place, index in enumerate(columns)]
        for index, unit in slopes:
            if tally and index in self._norms:
                tally.add(Link(index, 1.0, 0.0), unit, [])
        return planes[:, 0], self._slopes(x, window, analytic, slopes) if derive else []


Node = _Source | _Added | _Multiplied | _Convolved


def build(model: Model, layout: Layout, spectrum: int, grid: Grid) -> Node:
    """The tree of a named model. Shifts need no node, as each component is evaluated in its own frame."""
    if isinstance(model, Component):
        return _Source(model, layout, spectrum, grid)
    if isinstance(model, Sum):
        return _Added([build(part, layout, spectrum, grid) for part in model.parts])
    assert isinstance(model, Product)
    factors, convolution, operand = model.split(lambda part: part.component_type.convolves)
    node = (
        _Convolved(convolution, operand, layout, spectrum, grid)
        if convolution
        else build(operand, layout, spectrum, grid)
    )
    placed = [Placed(part, layout, spectrum, grid) for part in factors if not part.component_type.shift]
    return _Multiplied(placed, node) if placed else node


def stacked(value: Floats, slopes: Slopes, columns: list[int]) -> Floats:
    """(rows, 1 + columns, bins): the photons, then their derivatives by the parameters in `columns`."""
    out = np.zeros((len(value), 1 + len(columns), value.shape[1]))
    out[:, 0] = value
    for index, slope in slopes:
        out[:, 1 + columns.index(index)] += slope
    return out


def _times(left: tuple[Floats, Slopes], right: tuple[Floats, Slopes]) -> tuple[Floats, Slopes]:
    pairs = ((left[1], right[0]), (right[1], left[0]))
    return left[0] * right[0], [(index, slope * other) for slopes, other in pairs for index, slope in slopes]


def _norm_of(component: Component, layout: Layout, spectrum: int) -> Link:
    norms = (spec for spec in component.component_type.parameters if spec.role == "norm")
    return next((layout.link(component, spec, spectrum) for spec in norms), Link(-1, 0.0, 1.0))
