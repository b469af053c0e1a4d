"""Work on many rows a part at a time, so that memory stays small however large the spectrum."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from specodds.progress import inner_loop

_ELEMENTS = 1 << 20


def chunks(rows: int, row_size: int) -> list[slice]:
    step = max(_ELEMENTS // row_size, 1)
    return [slice(top, top + step) for top in range(0, rows, step)]


def in_chunks(
    work: Callable[[slice], tuple[NDArray[Any], ...]], rows: int, row_size: int
) -> list[NDArray[Any]]:
    """The arrays that `work` gives for each chunk, joined."""
    found = map(work, inner_loop("parts of a batch", chunks(rows, row_size)))
    return [np.concatenate(parts) for parts in zip(*found, strict=True)]
