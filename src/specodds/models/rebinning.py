"""Move a function that is constant within the bins of one grid to any other bins."""

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.models.component_type import at_points


def rebin(edges: Floats, heights: Floats, lo: Floats, hi: Floats) -> Floats:
    """The integral of each row of `heights` over each bin, or its height at each point. Zero off the grid."""
    rows, size = heights.shape
    start, end = np.clip(lo, edges[0], edges[-1]), np.clip(hi, edges[0], edges[-1])
    first = np.minimum(np.searchsorted(edges, start, "right") - 1, size - 1)
    row_starts = size * np.arange(rows)[:, None]

    def height(bins: Ints) -> Floats:
        return heights.take(row_starts + bins)

    if at_points(lo, hi):
        return height(first) * (start == lo)
    last = np.maximum(np.searchsorted(edges, end) - 1, first)
    total = height(first) * (np.minimum(end, edges[first + 1]) - start)
    total += height(last) * np.where(last > first, end - edges[last], 0.0)
    spanning = np.broadcast_to(last > first + 1, total.shape)
    if spanning.any():
        # Summed one by one: differences of a running total would lose the faint end of a steep spectrum.
        ranges = np.stack([(row_starts + first + 1)[spanning], (row_starts + last)[spanning]], axis=-1)
        total[spanning] += np.add.reduceat((heights * np.diff(edges)).ravel(), ranges.ravel())[::2]
    return total
