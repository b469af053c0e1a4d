"""A model as a tree of sources, sums, products and convolutions, each evaluated once on its grid."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce
from itertools import groupby
from operator import add, iadd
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
from specodds.models.model import Bracket, Component, Model, Product, Scaling, Sum
from specodds.models.placed import Linked, Placed, Slopes
from specodds.models.planes import WHOLE, Above, Planes, times

ERG_PER_KEV = 1.602176634e-9
_METER_BINS, _FEWEST_METER_BINS = 100, 200  # for each factor e in energy, and in all: good to about 1e-5
_MARGIN = 0.25  # of a line's support, on each side: what a Gaussian has beyond is lost in rounding
_WORTH_CUTTING = 2000  # values in a batch; fewer are quicker to compute than to leave out


class _Source:
    def __init__(self, component: Component, layout: Layout, spectrum: int, grid: Grid) -> None:
        self._unit = Placed(component, layout, spectrum, grid)
        self._norm = _norm_of(component, layout, spectrum)
        self._fitted = 0 <= self._norm.index < len(layout.free)

    def support(self, x: Floats) -> tuple[Floats, Floats]:
        return self._unit.support(x)

    def photons(
        self, x: Floats, window: Ints | None, planes: Planes | None, above: Above, bins: slice = WHOLE
    ) -> Floats:
        """Before the factors `above` it. The derivatives, after them, go to those `bins` of `planes`."""
        link, (unit, own) = self._norm, self._unit.evaluate(x, window, planes is not None)
        norm = link.at(x)[:, None]
        if planes and own:
            planes.add(own, times(norm, above.product), bins)
        if planes and self._fitted:
            planes.add([(link.index, unit if link.factor == 1 else link.factor * unit)], above.product, bins)
            planes.tally(link, unit, own, above, bins)
        return norm * unit


class _Added(NamedTuple):
    parts: list["Node"]
    lines: list[_Source]
    """Narrow sources on a continuum, which are evaluated only where they add to it."""
    grid: Grid

    def support(self, x: Floats) -> tuple[Floats, Floats]:
        lows, highs = zip(*(part.support(x) for part in (*self.parts, *self.lines)), strict=True)
        return np.min(lows, axis=0), np.max(highs, axis=0)

    def photons(self, x: Floats, window: Ints | None, planes: Planes | None, above: Above) -> Floats:
        total = reduce(iadd, (part.photons(x, window, planes, above) for part in self.parts))
        for line in self.lines:
            if window is not None or total.size < _WORTH_CUTTING:
                total += line.photons(x, window, planes, above)
            else:
                bins = self._reached(*line.support(x))
                own = np.arange(bins.start, bins.stop)[None]
                total[:, bins] += line.photons(x, own, planes, above.within(bins), bins)
        return total

    def _reached(self, lows: Floats, highs: Floats) -> slice:
        low, high, size = lows.min(), highs.max(), len(self.grid.lo)
        margin = _MARGIN * (highs - lows).max()
        if not np.isfinite(margin):
            return slice(0, size)
        first, end = reached_bins(self.grid, low - margin, high + margin)
        return slice(min(int(first), size - 1), max(int(end), min(int(first) + 1, size)))


class _Covering(NamedTuple):
    """Factors that act on a share of the photons."""

    share: Link
    fitted: bool
    factors: list["Factor"]

    def evaluate(self, x: Floats, window: Ints | None, derive: bool) -> tuple[Floats, Slopes]:
        through, slopes = reduce(_times, (part.evaluate(x, window, derive) for part in self.factors))
        share = self.share.at(x)[:, None]
        slopes = [(index, share * slope) for index, slope in slopes]
        if derive and self.fitted:
            slopes.append((self.share.index, self.share.factor * (through - 1)))
        return 1 - share + share * through, slopes


class _Scale:
    """A meter's factor: the flux that it sets over that of what it measures, which has a grid of its own."""

    def __init__(self, scaling: Scaling, layout: Layout, spectrum: int) -> None:
        part, meter = scaling.meter, scaling.meter.component_type.meter
        assert meter is not None
        self._flux = layout.link(part, part.component_type.parameters[-1], spectrum)
        edges, unit = meter_grid(part, layout, spectrum)
        energies = ERG_PER_KEV * (edges[1:] + edges[:-1]) / 2
        self._weights = (energies if meter.in_ergs else np.ones(len(energies))) / unit
        self._measured = Tree(scaling.measured, layout, spectrum, contiguous(edges))
        self._logarithmic, self._fitted = meter.in_ergs, 0 <= self._flux.index < len(layout.free)

    def evaluate(self, x: Floats, window: Ints | None, derive: bool) -> tuple[Floats, Slopes]:
        columns = self._measured.columns if derive else []
        flux, *by_columns = (self._measured.expand(x, columns) @ self._weights).T
        given = self._flux.at(x)
        per_flux = np.divide(1, flux, out=np.zeros(flux.shape), where=~(flux <= 0))
        scale = (10**given if self._logarithmic else given) * per_flux
        slopes = [
            (index, -scale * slope * per_flux) for index, slope in zip(columns, by_columns, strict=True)
        ]
        if derive and self._fitted:
            by_flux = math.log(10) * scale if self._logarithmic else per_flux
            slopes.append((self._flux.index, self._flux.factor * by_flux))
        return scale[:, None], [(index, slope[:, None]) for index, slope in slopes]


def meter_grid(part: Component, layout: Layout, spectrum: int) -> tuple[Floats, float]:
    """The edges of the bins over which a meter sums, and the flux for a unit of its parameter."""
    assert part.component_type.meter is not None
    links = {spec.name: layout.link(part, spec, spectrum) for spec in part.component_type.parameters[:-1]}
    for name in (name for name, link in links.items() if link.index >= 0):
        raise InputError(f"{part.name}.{name} says which flux is meant, and cannot be fitted. Fix it.")
    low, high, unit = part.component_type.meter.band(*(link.offset for link in links.values()))
    if not (0 < low < high and 0 < unit < math.inf):
        others = "".join(f" and a {name} above 0" for name in list(links)[2:])
        raise InputError(f"{part.name} needs 0 < Emin < Emax{others}.")
    return np.geomspace(low, high, max(int(_METER_BINS * math.log(high / low)), _FEWEST_METER_BINS)), unit


Factor = Placed | _Covering | _Scale


class _Multiplied(NamedTuple):
    factors: list[Factor]
    spectrum: "Node"

    def support(self, x: Floats) -> tuple[Floats, Floats]:
        return self.spectrum.support(x)

    def photons(self, x: Floats, window: Ints | None, planes: Planes | None, above: Above) -> Floats:
        factors = [part.evaluate(x, window, planes is not None) for part in self.factors]
        product = reduce(times, (value for value, _ in factors))
        inner = above.then(factors, product) if planes else above
        photons = self.spectrum.photons(x, window, planes, inner)
        if planes:
            for others, own in inner.slopes[len(above.slopes) :]:
                planes.add(own, times(photons, others))
        photons *= product
        return photons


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
        self._edges = extended_edges(grid.lo, grid.hi, grid.outer is None, self.component_type.reach)
        self._ends = nearest_edges(self._edges, np.array(grid.wanted()[:2]))
        self._inner = contiguous(self._edges)
        self._spectrum = Tree(spectrum, layout, number, self._inner)
        links = (_norm_of(part, layout, number) for part in spectrum.sources)
        self._norms = {link.index for link in links if link.offset == 0}

    def support(self, x: Floats) -> tuple[Floats, Floats]:
        if self.component_type.support is None:
            return np.full(len(x), -np.inf), np.full(len(x), np.inf)
        stretch = self.frame.stretch(x)
        emitted = self._edges[np.array(reached_bins(self._inner, *self._spectrum.support(x)))] * stretch
        low, high = self.component_type.support(*emitted, *(link.at(x) for link in self.arguments.values()))
        return low / stretch, high / stretch

    def photons(self, x: Floats, window: Ints | None, planes: Planes | None, above: Above) -> Floats:
        value, inner, analytic = self._convolved(x, window, planes is not None)
        if planes:
            planes.add(self._slopes(x, window, value, analytic, inner), above.product)
            for index, unit in inner:
                if index in self._norms:
                    planes.tally(Link(index, 1.0, 0.0), unit, [], above)
        return value

    def evaluate(self, x: Floats, window: Ints | None, derive: bool) -> tuple[Floats, Slopes]:
        value, inner, analytic = self._convolved(x, window, derive)
        return value, self._slopes(x, window, value, analytic, inner) if derive else []

    def _convolved(
        self, x: Floats, window: Ints | None, derive: bool
    ) -> tuple[Floats, Slopes, Mapping[str, Callable[[], Floats]]]:
        """The photons, their derivatives by the spectrum's parameters, and those by its own."""
        inner = None
        if self.component_type.support:
            inner = narrow_windows(
                *reached_bins(self._inner, *self._spectrum.support(x)), len(self._inner.lo)
            )
        starts = np.zeros(len(x), np.int64) + (0 if inner is None else inner[:, 0])
        columns = self._spectrum.columns if derive else []
        first, end = np.ascontiguousarray(self._ends[:, None] if window is None else self._ends[:, window])
        regridding = Regridding(self._edges, starts, first, end, self.frame.stretch(x)[:, None])
        planes, analytic = self.component_type.formula(
            regridding, self._spectrum.expand(x, columns, inner), *self._values(x)
        )
        slopes = [(index, planes[:, 1 + place]) for place, index in enumerate(columns)]
        return planes[:, 0].copy(), slopes, analytic


Node = _Source | _Added | _Multiplied | _Convolved
"""Each gives its `photons` in an array that the caller may change."""


class Tree:
    """A named model on a grid."""

    def __init__(self, model: Model, layout: Layout, spectrum: int, grid: Grid) -> None:
        self._root, self._bins = _build(model, layout, spectrum, grid), len(grid.lo[grid.chosen])
        self.columns = columns_of(model, layout, spectrum)

    def support(self, x: Floats) -> tuple[Floats, Floats]:
        """For each row, the energies outside which the model is negligible."""
        return self._root.support(x)

    def expand(
        self,
        x: Floats,
        columns: list[int],
        window: Ints | None = None,
        totals: tuple[Floats, Floats] | None = None,
    ) -> Floats:
        """See `Evaluator.expand`."""
        if not columns:
            return self._root.photons(x, window, None, Above())[:, None]
        if totals is not None and window is not None:
            totals = totals[0][window], totals[1]
        planes = Planes(len(x), columns, self._bins if window is None else window.shape[1], totals)
        return planes.finished(self._root.photons(x, window, planes, Above()))


def columns_of(model: Model, layout: Layout, spectrum: int) -> list[int]:
    """The free parameters on which a model depends."""
    scalings = [part.scaling for part in model.sources if part.scaling]
    measured = [part for own in scalings for part in (own.meter, *own.measured.components)]
    used = {
        layout.link(owner, spec, spectrum).index
        for part in (*model.components, *measured)
        for owner in (part, *part.shifts)
        for spec in owner.component_type.parameters
    }
    return sorted(used & set(range(len(layout.free))))


def _build(model: Model, layout: Layout, spectrum: int, grid: Grid) -> Node:
    """The tree of a named model. Shifts need no node, as each component is evaluated in its own frame. A
    meter's scale multiplies the largest parts that hold its sources alone."""
    scalings = [part.scaling for part in model.sources]
    if scalings and scalings[0] and len(set(map(_meter_name, model.sources))) == 1:
        unscaled = _build(model.map(lambda part: replace(part, scaling=None)), layout, spectrum, grid)
        return _Multiplied([_Scale(scalings[0], layout, spectrum)], unscaled)
    if isinstance(model, Component):
        return _Source(model, layout, spectrum, grid)
    if isinstance(model, Sum):
        parts: list[Model] = []
        for meters, run in groupby(model.parts, lambda part: set(map(_meter_name, part.sources))):
            alike = list(run)
            parts += [reduce(add, alike)] if len(meters) == 1 and None not in meters else alike
        return _added(parts, layout, spectrum, grid)
    assert isinstance(model, Product)
    factors, convolution, operand = model.split(lambda part: part.component_type.convolves)
    node = (
        _Convolved(convolution, operand, layout, spectrum, grid)
        if convolution
        else _build(operand, layout, spectrum, grid)
    )
    placed = _placed(factors, layout, spectrum, grid)
    return _Multiplied(placed, node) if placed else node


def _added(parts: list[Model], layout: Layout, spectrum: int, grid: Grid) -> _Added:
    wanted, nodes, lines = grid.wanted(), list[Node](), list[_Source]()
    on_continuum = not all(source.component_type.support for part in parts for source in part.sources)
    rising = (np.diff([wanted.lo, wanted.hi] if wanted.outer is None else wanted.outer) >= 0).all()
    for part in parts:
        node = _build(part, layout, spectrum, grid)
        if on_continuum and rising and isinstance(node, _Source) and part.sources[0].component_type.support:
            lines.append(node)
        else:
            nodes.append(node)
    return _Added(nodes, lines, wanted)


def _placed(factors: tuple[Model, ...], layout: Layout, spectrum: int, grid: Grid) -> list[Factor]:
    placed: list[Factor] = []
    for factor in factors:
        first = factor.components[0]
        if isinstance(factor, Bracket):
            inner = _placed(factor.parts[1:], layout, spectrum, grid)
            link = layout.link(first, first.component_type.parameters[0], spectrum)
            fitted = 0 <= link.index < len(layout.free)
            placed += inner if first.component_type.shift else [_Covering(link, fitted, inner)]
        elif not first.component_type.is_convolution:
            placed.append(Placed(first, layout, spectrum, grid))
    return placed


def _meter_name(source: Component) -> str | None:
    return source.scaling.meter.name if source.scaling else None


def _times(left: tuple[Floats, Slopes], right: tuple[Floats, Slopes]) -> tuple[Floats, Slopes]:
    pairs = ((left[1], right[0]), (right[1], left[0]))
    return left[0] * right[0], [(index, slope * other) for slopes, other in pairs for index, slope in slopes]


def _norm_of(component: Component, layout: Layout, spectrum: int) -> Link:
    norms = (spec for spec in component.component_type.parameters if spec.role == "norm")
    return next((layout.link(component, spec, spectrum) for spec in norms), Link(-1, 0.0, 1.0))
