"""A response as the engine uses it."""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from specodds.arrays import Floats, Ints
from specodds.compiled import inner_kernel
from specodds.data.binned import Binned
from specodds.data.stored_matrix import StoredMatrix
from specodds.instrument.panels import Folding, Panels, fold_all
from specodds.lanes import LANES, load, load_some, total

HELD_TWICE = 10_000_000  # elements, at the most; more are kept in the panels alone


class SparseMatrix:
    """A (grid, bins) response, which can also fold a window of the grid that differs from row to row."""

    def __init__(self, matrix: csr_array | StoredMatrix) -> None:
        self.stored = matrix if isinstance(matrix, StoredMatrix) else StoredMatrix(matrix)
        self.shape: tuple[int, int] = matrix.shape
        self.efficiency: Floats = self.stored.whole() @ np.ones(self.shape[1])

    @cached_property
    def _column_sums(self) -> Floats:
        return np.ones(self.shape[0]) @ self.stored.whole()

    @cached_property
    def panels(self) -> Panels:
        whole = self.stored.whole()
        panels = Panels.of(whole)
        # Panels cannot tell a stored zero from their padding, nor restore any other order.
        if whole.nnz > HELD_TWICE and whole.has_canonical_format and whole.data.all():
            _ = self._column_sums  # while they are cheap
            self.stored.release(panels.unpacked)
        return panels

    def apply(self, photons: Floats, starts: Ints | None, out: Floats, add: bool) -> None:
        """Fold (rows, planes, window) photons, whose windows begin at `starts`, into (rows, planes, bins)."""
        if not add:
            out.fill(0.0)
        fold_all([Folding.of(self.panels, photons, starts, np.arange(photons.shape[1]))], out)

    def combined(self, spectra: Floats) -> "SparseMatrix":
        """The response whose rows are the counts of these (count, grid) photon spectra."""
        counts = np.empty((len(spectra), 1, self.shape[1]))
        self.apply(spectra[:, None], None, counts, False)
        return SparseMatrix(csr_array(counts[:, 0]))

    def matched(self, slopes: Floats, weights: Floats, skews: Floats) -> Floats:
        """(4, grid): for each energy's profile p, the sums of p × slope, p² × weight and p³ × skew, and its
        covariance with all profiles together."""
        shared, sums = weights * self._column_sums, np.zeros((4, self.shape[0]))
        _match(self.panels.elements, self.panels.runs, np.array([slopes, weights, skews, shared]), sums)
        return sums


_matrices: WeakKeyDictionary[Binned, SparseMatrix] = WeakKeyDictionary()


def response_of(binned: Binned) -> SparseMatrix:
    """The spectrum's response, prepared once for all analyses of it."""
    if binned not in _matrices:
        _matrices[binned] = SparseMatrix(binned.stored)
    return _matrices[binned]


@inner_kernel
def _match(elements: Floats, runs: Ints, by_bin: Floats, sums: Floats) -> None:
    bins = by_bin.shape[1]
    for run in range(len(runs)):
        at = runs[run, 0]
        slope, weight = load_some(by_bin, at, bins - at), load_some(by_bin, bins + at, bins - at)
        skew, shared = (
            load_some(by_bin, 2 * bins + at, bins - at),
            load_some(by_bin, 3 * bins + at, bins - at),
        )
        for energy in range(runs[run, 1], runs[run, 2]):
            p = load(elements, runs[run, 3] + energy * LANES)
            sums[0, energy] += total(p * slope)
            sums[1, energy] += total(p * p * weight)
            sums[2, energy] += total(p * p * p * skew)
            sums[3, energy] += total(p * shared)
