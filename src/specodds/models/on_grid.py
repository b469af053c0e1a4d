"""The formula of a model that needs contiguous rising bins, which the engine's need not be."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from specodds.arrays import Floats
from specodds.exceptions import InputError
from specodds.models.component_type import Bins, Evaluation, at_points
from specodds.models.grids import extended_edges
from specodds.models.rebinning import rebin
from specodds.models.users_code import UsersCode

SINGLE_PRECISION = 1e-7
_POINT_WIDTH = 1e-4  # relative half-width of the bin that stands for a point; XSPEC may round to 1e-7
_REMEMBERED = 4_000_000  # values of one component: a fit asks again for all but the parameters that it moves
_REMEMBERING = threading.Lock()


class _Recent(OrderedDict[tuple[int, bytes], Floats]):
    """The latest results, which stay in their process."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Recent, ()


@lru_cache(maxsize=32)
def _extended(bins: bytes) -> Floats:
    lo, hi = np.frombuffer(bins).reshape(2, -1)
    return extended_edges(lo, hi)


@dataclass(frozen=True, eq=False)
class OnGrid(UsersCode):
    name: str
    heights: Callable[[Floats, Floats], Floats]
    """From edges and (rows, parameters) values to (rows, bins): photons/cm²/s/keV, or the mean factor."""
    additive: bool
    edges: Floats | None = None
    """The grid on which it is always evaluated, if it has its own."""
    extends: bool = True
    """Whether the model may be non-local, as a line is that is normalised over the bins that it gets."""
    _recent: _Recent = field(default_factory=_Recent)

    def __call__(self, bins: Bins, *columns: Floats) -> Evaluation:
        lo, hi = np.atleast_2d(*bins)
        values = np.hstack(columns) if columns else np.empty((len(lo), 0))
        if not (lo.size and len(values)):
            return np.empty((len(values), lo.shape[1])), {}
        if (lo == lo[0]).all() and (hi == hi[0]).all():
            return self._rebinned(lo[0], hi[0], values), {}
        return np.vstack([self._rebinned(*row) for row in zip(lo, hi, values[:, None], strict=True)]), {}

    def edges_for(self, lo: Floats, hi: Floats) -> Floats:
        if self.edges is None:
            return (
                _extended(np.array([lo, hi], float).tobytes()) if self.extends else np.unique(np.r_[lo, hi])
            )
        if lo.min() < self.edges[0] or hi.max() > self.edges[-1]:
            raise InputError(
                f"{self.name} is needed from {lo.min():g} to {hi.max():g} keV, but its grid runs from "
                f"{self.edges[0]:g} to {self.edges[-1]:g}. Widen the grid."
            )
        return self.edges

    def on(self, edges: Floats, values: Floats) -> Floats:
        """`heights`, computed once for each distinct row."""
        grid = hash(edges.tobytes())
        keys = [(grid, row.tobytes()) for row in values]
        with _REMEMBERING:
            known = {key: self._recent[key] for key in keys if key in self._recent}
        if new := {key: row for key, row in zip(keys, values, strict=True) if key not in known}:
            found = dict(zip(new, self.heights(edges, np.array(list(new.values()))), strict=True))
            known |= found
            with _REMEMBERING:
                self._recent.update(found)
                while len(self._recent) * len(edges) > _REMEMBERED:
                    self._recent.popitem(last=False)
        return np.array([known[key] for key in keys])

    def _rebinned(self, lo: Floats, hi: Floats, values: Floats) -> Floats:
        points = at_points(lo, hi)
        if points:
            half = _POINT_WIDTH * np.where(lo == 0, 1.0, np.abs(lo))
            lo, hi = lo - half, hi + half
        edges = self.edges_for(lo, hi)
        integrals = rebin(edges, self.on(edges, values), lo, hi)
        return integrals if self.additive and not points else integrals / (hi - lo)
