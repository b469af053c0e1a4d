"""A sparse matrix that can give up its elements once they are held in another form."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array, vstack

from specodds.arrays import Ints

_AT_ONCE = 1 << 21  # elements that are restored for a product

Restore = Callable[[Ints], csr_array]
"""Given the matrix's index pointer, with any rows emptied, makes the matrix that has it."""


class StoredMatrix:
    def __init__(self, matrix: csr_array) -> None:
        self.shape: tuple[int, int] = matrix.shape
        self.row_sizes: Ints = np.diff(matrix.indptr)
        self.size = int(matrix.nnz)
        self._source: csr_array | Restore = matrix

    def release(self, restore: Restore) -> None:
        self._source = restore

    def whole(self) -> csr_array:
        return self._having(slice(None))

    def rows(self, rows: Ints) -> csr_array:
        return self._having(rows)[rows]

    def premultiplied(self, left: csr_array) -> csr_array:
        """`left` @ this matrix."""
        if isinstance(source := self._source, csr_array):
            return left @ source
        used, half = np.unique(left.indices), left.shape[0] // 2
        if half and self.row_sizes[used].sum() > _AT_ONCE:
            return vstack([self.premultiplied(left[:half]), self.premultiplied(left[half:])], format="csr")
        return left @ self._having(used)

    def _having(self, rows: Ints | slice) -> csr_array:
        """The matrix, in which other rows than these may be empty."""
        if isinstance(source := self._source, csr_array):
            return source
        sizes = np.zeros(self.shape[0] + 1, np.int64)
        sizes[1:][rows] = self.row_sizes[rows]
        return source(np.cumsum(sizes))
