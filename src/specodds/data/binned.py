"""A spectrum as the engine sees it: range, quality and grouping applied, one array entry per bin."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from specodds.arrays import Floats, Ints
from specodds.data.response_arrays import edge_slack
from specodds.data.stored_matrix import StoredMatrix


@dataclass(frozen=True, eq=False)
class BinnedBackground:
    """The background region's spectrum, in the source's bins."""

    counts: Floats
    errors: Floats | None
    """Gaussian errors of `counts`; None if they are Poisson."""
    scale: Floats
    """Counts expected in the source region for each count in the background region."""
    acceptance: Floats
    """Relative counts that a background flat in channels gives each bin; positive."""
    blocks: Ints | None = None
    """The edges of its blocks, if they are chosen already. `acceptance` is then the shape inside each."""


@dataclass(frozen=True, eq=False)
class Scatter:
    """How far systematic errors may move the counts that each bin expects."""

    fraction: Floats
    """The standard deviation, as a part of those counts."""
    span: Floats
    """Over how many bins an error may be correlated: a resolution element, and at least 1."""


@dataclass(frozen=True, eq=False)
class Binned:
    """Bins run in channel order, so their energies may fall (gratings) and may have gaps."""

    counts: Floats
    """Counts (RATE × EXPOSURE for a rate file), or a table's `y`."""
    poisson: bool
    """Whether `counts` are whole, raw counts."""
    errors: Floats | None
    """The file's statistical errors; None if it gives none."""
    systematic: Floats
    """SYS_ERR as an absolute error on `counts`; zero if there is none."""
    bin_lo: Floats
    bin_hi: Floats
    """Nominal energies of each bin, keV; equal for a table of points."""
    channels: Ints
    """How many channels each bin holds."""
    members: Ints
    """The positions of those channels, bin after bin."""
    grid_lo: Floats
    grid_hi: Floats
    """Rising photon-energy bins on which a model is needed; equal for a table of points."""
    stored: StoredMatrix
    """(grid, bins): photons/cm²/s in each grid bin to counts, with area, AREASCAL and exposure."""
    exposure: float
    background: BinnedBackground | None
    scatter: Scatter | None = None
    """None without systematic errors."""
    correction: Floats | None = None
    """Known counts that every model gets in addition, from a correction file."""

    @property
    def matrix(self) -> csr_array:
        """`stored` in full. Once a very large one has been fitted, it is made anew each time."""
        return self.stored.whole()

    @cached_property
    def outer_edges(self) -> Floats | None:
        """None for a table, where each energy counts in one bin and there is no response to interpolate."""
        return outer_edges(self.grid_lo, self.grid_hi) if self.stored.row_sizes.max() > 1 else None


def outer_edges(lo: Floats, hi: Floats) -> Floats:
    """(2, grid): the edge before each grid bin's own two, and the edge after them.

    Beyond the grid's ends and in a wide gap, a bin's neighbour is taken to be as wide as itself.
    """
    joined = lo[1:] - hi[:-1] <= edge_slack(lo, hi)[1:]
    before, after = 2 * lo - hi, 2 * hi - lo
    before[1:] = np.where(joined, lo[:-1], np.maximum(before[1:], hi[:-1]))
    after[:-1] = np.where(joined, hi[1:], np.minimum(after[:-1], lo[1:]))
    return np.array([before, after])
