"""Array types and helpers that all layers share."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Indices = NDArray[np.uint64]
"""Unsigned, which spares compiled loops the check for negative indices and lets them vectorise."""
Bools = NDArray[np.bool_]

_Array = TypeVar("_Array", bound=NDArray[Any])


def read_only(array: _Array) -> _Array:
    """Lock `array`, so that an immutable object can hand it out."""
    array.flags.writeable = False
    return array


def neighbourhoods(values: Floats, size: int) -> Floats:
    """(values, size): each with those about it, for an odd `size`. The ends are repeated."""
    return np.lib.stride_tricks.sliding_window_view(np.pad(values, size // 2, "edge"), size)


def spread_points(count: int, dimensions: int) -> Floats:
    """Evenly spread points in the unit cube, by Roberts's additive recurrence."""
    ratio = 2.0
    for _ in range(30):
        ratio = (1 + ratio) ** (1 / (dimensions + 1))
    return np.mod(0.5 + np.outer(np.arange(count), ratio ** -np.arange(1.0, dimensions + 1)), 1.0)
