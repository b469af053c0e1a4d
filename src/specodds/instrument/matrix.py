"""Fold photons through a response: BLAS where it is dense, runs of non-zero elements where it is not."""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from specodds.arrays import Floats, Ints
from specodds.compiled import kernel
from specodds.data.binned import Binned

_MAX_DENSE_ELEMENTS = 8_000_000
_MIN_DENSITY = 0.15  # below this, skipping the zeros beats BLAS
_MIN_DENSE_VECTORS = 24  # for fewer, BLAS spends its time repacking the matrix
_TILE = 8  # rows that share one pass over the matrix


class DenseMatrix:
    """A (grid, bins) response."""

    def __init__(self, elements: Floats) -> None:
        self.elements = elements
        self.shape = elements.shape
        self.efficiency: Floats = elements.sum(axis=1)
        self.dense_rows = len(elements)

    def apply(self, photons: Floats, starts: Ints | None, out: Floats, add: bool) -> None:
        flat, target = photons.reshape(-1, self.shape[0]), out.reshape(-1, self.shape[1])
        if add:
            target += flat @ self.elements
        else:
            np.matmul(flat, self.elements, out=target)


class SparseMatrix:
    """A (grid, bins) response, which can also fold a window of the grid that differs from row to row."""

    def __init__(self, matrix: csr_array) -> None:
        self.sparse = matrix
        self.shape: tuple[int, int] = matrix.shape
        self.efficiency: Floats = matrix @ np.ones(self.shape[1])
        size = self.shape[0] * self.shape[1]
        self._suits_blas = size <= _MAX_DENSE_ELEMENTS and matrix.nnz > _MIN_DENSITY * size
        self.dense_rows = min(self.shape[0], int(matrix.nnz / _MIN_DENSITY / self.shape[1]))
        """How many rows a dense matrix that folds as fast would have."""
        self._data = matrix.data.view()

        columns = matrix.indices.astype(np.int32, copy=False).view()
        self._data.flags.writeable = columns.flags.writeable = False  # one compiled kernel then serves all
        self._runs = _find_runs(matrix.indptr.astype(np.int64), columns)
        self._merged: dict[int, SparseMatrix] = {}

    @cached_property
    def _dense(self) -> DenseMatrix:
        return DenseMatrix(self.sparse.toarray())

    def apply(self, photons: Floats, starts: Ints | None, out: Floats, add: bool) -> None:
        """Fold (rows, planes, window) photons, whose windows begin at `starts`, into (rows, planes, bins)."""
        if starts is None and self._suits_blas and photons.shape[0] * photons.shape[1] >= _MIN_DENSE_VECTORS:
            self._dense.apply(photons, None, out, add)
            return
        if not add:
            out.fill(0.0)
        _fold_runs(
            *self._runs,
            self._data,
            photons,
            np.zeros(len(photons), np.int64) if starts is None else starts,
            out,
        )

    def merged(self, shares: Floats, size: int) -> "SparseMatrix":
        """Each `size` rows as one, in which they have these `shares`; those are fixed by the grid."""
        if size not in self._merged:
            parts = _merge_runs(*self._runs, self._data, shares, size, self.shape[1])
            self._merged[size] = SparseMatrix(csr_array(parts, shape=(len(parts[2]) - 1, self.shape[1])))
        return self._merged[size]

    def matched(self, slopes: Floats, weights: Floats, skews: Floats) -> Floats:
        """(4, grid): for each energy's profile p, the sums of p × slope, p² × weight and p³ × skew, and its
        covariance with all profiles together."""
        shared = weights * (np.ones(self.shape[0]) @ self.sparse)
        return _match_runs(*self._runs, self._data, np.array([slopes, weights, skews, shared]))


_matrices: WeakKeyDictionary[Binned, SparseMatrix] = WeakKeyDictionary()


def response_of(binned: Binned) -> SparseMatrix:
    """The spectrum's response, prepared once for all analyses of it."""
    if binned not in _matrices:
        _matrices[binned] = SparseMatrix(binned.matrix)
    return _matrices[binned]


@kernel
def _find_runs(row_starts: Ints, columns: NDArray[np.int32]) -> tuple[Ints, Ints, Ints]:
    """Each row's first run; each run's first column; each run's first element."""
    first_run = np.empty(len(row_starts), np.int64)
    offsets = [0 for _ in range(0)]
    for row in range(len(row_starts) - 1):
        first_run[row] = len(offsets)
        for at in range(row_starts[row], row_starts[row + 1]):
            if at == row_starts[row] or columns[at] != columns[at - 1] + 1:
                offsets.append(at)
    first_run[-1] = len(offsets)
    first_column = np.array([np.int64(columns[at]) for at in offsets])
    offsets.append(row_starts[-1])
    return first_run, first_column, np.array(offsets)


@kernel
def _fold_runs(
    first_run: Ints,
    first_column: Ints,
    offsets: Ints,
    data: Floats,
    photons: Floats,
    starts: Ints,
    out: Floats,
) -> None:
    for tile in range(0, len(photons), _TILE):
        for step in range(photons.shape[2]):
            for row in range(tile, min(tile + _TILE, len(photons))):
                energy = starts[row] + step
                for plane in range(photons.shape[1]):
                    flux = photons[row, plane, step]
                    if flux == 0:
                        continue
                    for run in range(first_run[energy], first_run[energy + 1]):
                        # Unsigned indices spare the check for negative ones, which would stop vectorisation.
                        source, target = np.uint64(offsets[run]), np.uint64(first_column[run])
                        for i in range(np.uint64(offsets[run + 1] - offsets[run])):
                            out[row, plane, target + i] += flux * data[source + i]


@kernel
def _merge_runs(
    first_run: Ints, first_column: Ints, offsets: Ints, data: Floats, shares: Floats, size: int, bins: int
) -> tuple[Floats, Ints, Ints]:
    """The values, columns and row starts of the merged matrix."""
    values, columns, starts, row = [0.0 for _ in range(0)], [0 for _ in range(0)], [0], np.zeros(bins)
    for top in range(0, len(shares), size):
        first, end = bins, 0
        for energy in range(top, min(top + size, len(shares))):
            for run in range(first_run[energy], first_run[energy + 1]):
                length, share = offsets[run + 1] - offsets[run], shares[energy]
                first, end = min(first, first_column[run]), max(end, first_column[run] + length)
                source, target = np.uint64(offsets[run]), np.uint64(first_column[run])
                for i in range(np.uint64(length)):
                    row[target + i] += share * data[source + i]
        for column in range(first, end):
            if row[column] != 0:
                values.append(row[column])
                columns.append(column)
                row[column] = 0.0
        starts.append(len(values))
    return np.array(values), np.array(columns), np.array(starts)


@kernel
def _match_runs(first_run: Ints, first_column: Ints, offsets: Ints, data: Floats, by_bin: Floats) -> Floats:
    sums = np.zeros((4, len(first_run) - 1))
    for energy in range(sums.shape[1]):
        score = weight = skew = shared = 0.0
        for run in range(first_run[energy], first_run[energy + 1]):
            source, target = np.uint64(offsets[run]), np.uint64(first_column[run])
            for i in range(np.uint64(offsets[run + 1] - offsets[run])):
                p = data[source + i]
                score += p * by_bin[0, target + i]
                weight += p * p * by_bin[1, target + i]
                skew += p * p * p * by_bin[2, target + i]
                shared += p * by_bin[3, target + i]
        sums[0, energy], sums[1, energy], sums[2, energy], sums[3, energy] = score, weight, skew, shared
    return sums
