"""Whether journalled rows are still what the analysis gives. No record of a function can tell, since it may
read anything, so a few rows are computed again."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

_ROWS = 3  # more would notice a change that touches fewer sources, and delay every resumption
_ROUNDING = 1e-6  # relative; other processors differ in the last digits

Cells = Mapping[str, Any]


def spread_sample(places: Sequence[int]) -> list[int]:
    """The first, the last and some between."""
    return sorted({places[n * (len(places) - 1) // (_ROWS - 1)] for n in range(_ROWS)})


def differing_columns(first: Cells, second: Cells) -> list[str]:
    return [name for name in {**first, **second} if not _agree(first.get(name), second.get(name))]


def _agree(first: Any, second: Any) -> bool:
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=_ROUNDING)
    return bool(first == second)
