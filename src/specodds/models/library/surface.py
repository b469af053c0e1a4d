"""A smooth function of two variables, from a table on an even grid. SciPy's spline is far slower."""

import math
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from specodds.arrays import Floats
from specodds.compiled import scalar_kernel

_TERMS = 6  # of a quintic


class Surface(NamedTuple):
    """The quintic spline through the table. It holds the last value beyond the grid."""

    ends: Floats
    """(2, 2): of the first variable, and of the second."""
    patches: Floats
    """(cells, cells, terms, terms): each cell's polynomial, highest terms first, in parts of its sides."""

    @classmethod
    def through(cls, first: Floats, second: Floats, values: Floats) -> "Surface":
        patches = np.einsum("ipa,ab,jqb->ijpq", _pieces(first), values, _pieces(second), optimize=True)
        return cls(np.array([first[[0, -1]], second[[0, -1]]]), np.ascontiguousarray(patches))

    def at(self, first: Floats, second: Floats) -> Floats:
        """The value, and its derivatives by the two."""
        points = np.array(np.broadcast_arrays(first, second), float)
        out = np.empty((3, *points.shape[1:]))
        _evaluate(*self, points.reshape(2, -1), out.reshape(3, -1))
        return out


def _pieces(grid: Floats) -> Floats:
    """(cells, terms, entries): how the polynomial in each cell follows the entries of a table."""
    places = np.arange(len(grid))
    spline = make_interp_spline(places, np.eye(len(grid)), _TERMS - 1)
    return np.stack([spline(places[:-1], n) / math.factorial(n) for n in range(_TERMS)][::-1], axis=1)


@scalar_kernel
def _cell(point: float, low: float, high: float, cells: int) -> tuple[int, float, float]:
    """Which holds the point, the part of it below the point, and that part's derivative."""
    per_unit = cells / (high - low)
    place = (min(max(point, low), high) - low) * per_unit
    cell = min(int(place), cells - 1) if place > 0 else 0
    return cell, place - cell, per_unit if low <= point <= high else 0.0


@scalar_kernel
def _evaluate(ends: Floats, patches: Floats, points: Floats, out: Floats) -> None:
    for k in range(points.shape[1]):
        i, u, per_u = _cell(points[0, k], ends[0, 0], ends[0, 1], patches.shape[0])
        j, v, per_v = _cell(points[1, k], ends[1, 0], ends[1, 1], patches.shape[1])
        patch, value, by_u, by_v = patches[i, j], 0.0, 0.0, 0.0
        for p in range(_TERMS):
            term = slope = 0.0
            for q in range(_TERMS):
                term, slope = term * v + patch[p, q], slope * v + term
            value, by_u, by_v = value * u + term, by_u * u + value, by_v * u + slope
        out[0, k], out[1, k], out[2, k] = value, by_u * per_u, by_v * per_v
