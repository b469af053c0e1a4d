"""A source together with its convolutions, as one component that an emulator can stand in for.

A convolution needs its input on the whole grid, for every row. What comes out depends on few parameters.
The term is named after its components, `kdblur*pexrav`, so its stand-in lapses when one is left out.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from operator import add

import numpy as np

from specodds.arrays import Bools, Floats
from specodds.models.component_type import ComponentType, Role, Spec
from specodds.models.grids import Grid, contiguous, extended_edges, nearest_edges
from specodds.models.layout import Layout
from specodds.models.model import Component, Model, Product, Sum
from specodds.models.on_grid import OnGrid
from specodds.models.settings import fixed, free
from specodds.models.tree import Tree, meter_grid

_BAND = (1.0, 10.0)  # any will do, as nothing is fitted


@dataclass(frozen=True, eq=False)
class Term:
    model: Model
    """A convolution, then all that leads to one source."""

    @property
    def name(self) -> str:
        source = self.model.sources[0]
        return "*".join([*(part.name for part in self.model.components if not part.additive), source.name])

    @property
    def has_foreign_convolution(self) -> bool:
        return any(p.component_type.foreign and p.component_type.convolves for p in self.model.components)

    @property
    def stand_in(self) -> ComponentType | None:
        """One that is not local is the true term. The tree evaluates our own convolutions better, but a
        foreign one's errors can depend on the grid, so it keeps to that of its emulator."""
        kind = self.model.sources[0].stand_ins.get(self.name)
        return kind if kind and (kind.local or self.has_foreign_convolution) else None

    def component(self, kind: ComponentType) -> Component:
        shifts, scaling = self.model.components[0].shifts, self.model.sources[0].scaling
        return Component(kind, name=self.name, shifts=shifts, scaling=scaling)

    def true_type(self, layout: Layout, grids: list[tuple[int, Grid]]) -> ComponentType:
        """For these spectra and their grids. Parameters have their full names, and the norm stays outside."""
        parts = [part for part in self.model.components if not part.component_type.meter]
        specs = [
            replace(spec, name=f"{part.name}.{spec.name}", role=_role_inside(part, spec))
            for part in parts
            for spec in part.component_type.parameters
        ]
        plain = self.model.without({part.name for part in self.model.components if part not in parts})
        names = tuple(spec.name for spec in specs if spec.role != "norm")
        heights = TermHeights(plain, names, grids[0][1].outer is None)
        precision = max(part.component_type.precision for part in parts)
        formula = _OnOneGrid(self.name, heights, additive=True, usual=self._edges(layout, grids))
        return ComponentType(
            self.name, True, tuple(specs), formula, local=False, foreign=True, precision=precision
        )

    def _edges(self, layout: Layout, grids: list[tuple[int, Grid]]) -> Floats | None:
        """Those of the data, and beyond them those of a meter. None in a shifted frame."""
        if self.model.components[0].shifts:
            return None
        edges = _filled(*np.hstack([[grid.lo, grid.hi] for _, grid in grids]))
        if scaling := self.model.sources[0].scaling:
            for band, _ in (meter_grid(scaling.meter, layout, spectrum) for spectrum, _ in grids):
                edges = np.r_[band[band < edges[0]], edges, band[band > edges[-1]]]
        return edges


def _filled(lo: Floats, hi: Floats) -> Floats:
    """Edges across the bins and their gaps. The convolution extends them."""
    edges = extended_edges(lo, hi)
    first, last = nearest_edges(edges, np.array([lo.min(), hi.max()]))
    return np.r_[lo.min(), edges[first + 1 : last], hi.max()]


@dataclass(frozen=True, eq=False)
class _OnOneGrid(OnGrid):
    usual: Floats | None = None

    def edges_for(self, lo: Floats, hi: Floats) -> Floats:
        if self.usual is not None and self.usual[0] <= lo.min() and hi.max() <= self.usual[-1]:
            return self.usual
        return _filled(lo, hi)


@dataclass(frozen=True, eq=False)
class TermHeights:
    """A term's photons/cm²/s/keV for a norm of 1, from rows of all its other parameters."""

    model: Model
    names: tuple[str, ...]
    on_table: bool

    def __call__(self, edges: Floats, values: Floats) -> Floats:
        return self.planes(edges, values, np.zeros(len(self.names), bool), False)[0]

    def planes(self, edges: Floats, values: Floats, varied: Bools, derive: bool) -> Floats:
        """(planes, rows, bins): the heights, then any derivatives by the `varied` parameters. Calls that
        differ only in those share one tree."""
        moving = varied | (values != values[0]).any(axis=0)
        held = tuple(
            None if moves else value for moves, value in zip(moving, values[0].tolist(), strict=True)
        )
        columns = np.flatnonzero(varied[moving]).tolist() if derive else []
        with np.errstate(all="ignore"):
            planes = _tree(self, edges.tobytes(), held).expand(values[:, moving], columns)
        return planes.swapaxes(0, 1) / np.diff(edges)


@lru_cache(maxsize=16)
def _tree(term: TermHeights, edges: bytes, held: tuple[float | None, ...]) -> Tree:
    """With fixed values where it can, since a fixed shift or factor is far cheaper."""
    given = {
        name: free() if value is None else fixed(value) for name, value in zip(term.names, held, strict=True)
    }

    def with_settings(part: Component) -> Component:
        specs = part.component_type.parameters
        return replace(part, settings={s.name: given.get(f"{part.name}.{s.name}", fixed(1.0)) for s in specs})

    model, grid = term.model.map(with_settings).framed(), contiguous(np.frombuffer(edges))
    return Tree(
        model, Layout(model.components, 1, _BAND), 0, grid._replace(outer=None) if term.on_table else grid
    )


def terms_of(model: Model) -> Iterator[Term]:
    """One for each source under a convolution, unless others change its photons."""
    if isinstance(model, Sum):
        for part in model.parts:
            yield from terms_of(part)
    elif isinstance(model, Product):
        _, convolution, operand = model.split(lambda part: part.component_type.convolves)
        if convolution is None:
            yield from terms_of(operand)
        else:
            whole = Product((convolution, operand))
            yield from (Term(whole.only([s.name])) for s in whole.sources if s.name not in whole.entangled)


def with_stand_ins(model: Model) -> Model:
    """The model to evaluate: each term that has a stand-in is replaced by it."""

    def measuring(part: Component) -> Component:
        scaling = part.scaling and part.scaling._replace(measured=_replaced(part.scaling.measured))
        return replace(part, scaling=scaling)

    return _replaced(model.map(measuring)) if any(part.stand_ins for part in model.sources) else model


def _replaced(model: Model) -> Model:
    if isinstance(model, Component):
        return model
    if isinstance(model, Sum):
        return Sum(tuple(map(_replaced, model.parts)))
    assert isinstance(model, Product)
    factors, convolution, operand = model.split(lambda part: part.component_type.convolves)
    if convolution is None:
        return Product((*factors, _replaced(operand)))
    whole = Product((convolution, operand))
    quick = {t.model.sources[0].name: t.component(t.stand_in) for t in terms_of(whole) if t.stand_in}
    rest = [whole.without(quick)] if len(quick) < len(whole.sources) else []
    parts: list[Model] = [*quick.values(), *rest]
    return Product((*factors, reduce(add, parts)))


def _role_inside(part: Component, spec: Spec) -> Role:
    """A shift inside the term is one of its arguments, and moves its features."""
    return "location" if spec.role == "redshift" or part.component_type.shift else spec.role
