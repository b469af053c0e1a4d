"""The binary tables of a FITS file, as NumPy views of its bytes.

Astropy lays the columns out, but does not read them: its conversion of variable-length columns would take
most of the time of loading a response (benchmarks/loading.py), and it spends memory before the sizes in a
header are checked.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from specodds.arrays import Floats, Ints
from specodds.data import limits
from specodds.data.fits_header import Header, cut_off, damaged, parsing
from specodds.exceptions import InputError

_NUMBER_CODES = frozenset("BIJKED")
# Unsigned, unlike Astropy's, so that a heap may pass 2 GiB.
_POINTERS = {"P": ">u4", "Q": ">i8"}


def is_fits(contents: memoryview) -> bool:
    return bytes(contents[:9]) == b"SIMPLE  ="


@dataclass(frozen=True)
class _Column:
    number: int
    start: int
    """Bytes from the start of a row."""
    repeat: int
    pointer: str
    """The type of the cells if they point into the heap, else empty."""
    element: np.dtype[Any]
    code: str
    """The letter of the elements' type."""


def _lay_out(header: Header) -> list[_Column]:
    from astropy.io import fits

    columns = []
    start = 0
    # Column by column, because `ColDefs` refuses a table for a blank or repeated name that nobody needs.
    for number in range(1, header.size("TFIELDS") + 1):
        with parsing(damaged(header.path, f"TFORM{number} is not a column format")):
            cell = fits.Column("cell", header.label(f"TFORM{number}"), ascii=False)
            form, code = cell.format, cell.format.p_format or cell.format.format
            element = fits.Column("element", code, ascii=False).dtype.newbyteorder(">")
            columns.append(_Column(number, start, form.repeat, _POINTERS.get(form.format, ""), element, code))
            start += cell.dtype.itemsize if form.repeat else 0
    if start != header.size("NAXIS1"):
        raise damaged(header.path, "the columns of a table do not add up to its width")
    return columns


class FitsTable:
    """One binary table. Column names are in upper case."""

    def __init__(self, header: Header, data: memoryview) -> None:
        self.header = header
        self.path = header.path
        self.rows = header.size("NAXIS2")
        self._width = header.size("NAXIS1")
        self._data = data
        if self.rows * max(self._width, 1) > len(data):
            raise damaged(self.path, "a table is larger than the space that its header gives it")

    def check_channels(self) -> None:
        """The data, not DETCHANS, set the number of channels; but a claim beyond the limit shows damage."""
        claimed = self.header.text("DETCHANS")
        if claimed.isdecimal():
            limits.check_size(self.path, int(claimed), limits.MAX_CHANNELS, "channels by its DETCHANS")

    @cached_property
    def _layout(self) -> list[_Column]:
        return _lay_out(self.header)

    @cached_property
    def _columns(self) -> dict[str, _Column]:
        columns: dict[str, _Column] = {}
        for column in self._layout:
            columns.setdefault(self.header.label(f"TTYPE{column.number}"), column)
        return columns

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def has(self, *names: str) -> bool:
        return all(name in self._columns for name in names)

    def unit(self, name: str) -> str:
        return self.header.text(f"TUNIT{self._column(name).number}")

    def legal_minimum(self, name: str) -> int | None:
        minimum = self.header.number(f"TLMIN{self._column(name).number}", math.nan)
        return int(minimum) if abs(minimum) < 2**31 else None

    def lengths(self, name: str) -> Ints:
        """How many values each row holds."""
        column = self._column(name)
        if column.pointer:
            return self._pointers(column)[:, 0]
        return np.broadcast_to(np.int64(column.repeat), self.rows)

    def scalars(self, name: str) -> Floats:
        """A column with one number in each row."""
        limits.check_size(self.path, self.rows, limits.MAX_CHANNELS, "rows")
        if np.any(self.lengths(name) != 1):
            raise damaged(self.path, f"its column {name} does not hold one number in each row")
        return self.leading(name, np.ones(self.rows, np.int64))

    def cell(self, name: str, row: int) -> Floats:
        """The numbers in one row."""
        length = int(self.lengths(name)[row])
        limits.check_size(self.path, length, limits.MAX_CHANNELS, f"values in a row of {name}")
        return self._physical(self._column(name), self._stored(name, np.array([length]), slice(row, row + 1)))

    def array(self, name: str, rows: slice = slice(None)) -> NDArray[np.floating[Any]]:
        """(rows, numbers in each). Single precision is kept, as a table model may take gigabytes."""
        column, lengths = self._column(name), self.lengths(name)[rows]
        width = int(lengths.max(initial=0))
        if np.any(lengths != width):
            raise damaged(self.path, f"the rows of its column {name} differ in length")
        stored = self._stored(name, lengths, rows)
        is_plain = stored.dtype.kind == "f" and self._scaling(column) == (1, 0)
        return (stored if is_plain else self._physical(column, stored)).reshape(len(lengths), width)

    def leading(self, name: str, counts: Ints) -> Floats:
        """The first `counts[i]` numbers of each row i, end to end."""
        if np.any(counts > self.lengths(name)):
            raise damaged(self.path, f"its column {name} holds fewer values than the other columns call for")
        return self._physical(self._column(name), self._stored(name, counts, slice(None)))

    def text(self, name: str, row: int) -> str:
        """A cell of a column of characters."""
        start = self._starts(self._column(name))[row]
        return _text(bytes(self._data[start : start + self.lengths(name)[row]]))

    def plain_columns(self) -> Iterator[tuple[str, str, list[Any]]]:
        """The name as written, unit and values of each column with one text, logical or number in each row. A
        missing value is None."""
        for column in self._layout:
            name, unit = (self.header.text(f"{key}{column.number}") for key in ("TTYPE", "TUNIT"))
            if name and column.repeat and not column.pointer and (values := self._values(column)) is not None:
                yield name, unit, values

    def _values(self, column: _Column) -> list[Any] | None:
        if column.code == "A":
            return [_text(cell) or None for cell in self._cells(column, f"S{column.repeat}", 1).flat]
        if column.repeat > 1 or column.code not in {*_NUMBER_CODES, "L"}:
            return None
        if column.code == "L":
            return (self._cells(column, "S1", 1) == b"T").ravel().tolist()
        stored = self._cells(column, column.element, 1).ravel()
        physical, (scale, zero) = self._physical(column, stored), self._scaling(column)
        is_whole = stored.dtype.kind != "f" and scale == 1 and float(zero).is_integer()
        # Whole numbers do not pass through floats, which would round a long identifier.
        values = stored.astype(object) + int(zero) if is_whole else physical
        return np.where(np.isnan(physical), np.array(None), values).tolist()

    def _column(self, name: str) -> _Column:
        if name not in self._columns:
            raise damaged(self.path, f"its {self.header.text('EXTNAME') or 'table'} has no column {name}")
        return self._columns[name]

    def _cells(self, column: _Column, dtype: DTypeLike, repeat: int) -> NDArray[Any]:
        if self.rows == 0:
            return np.empty((0, repeat), dtype)
        strides = (self._width, np.dtype(dtype).itemsize)
        return np.ndarray((self.rows, repeat), dtype, self._data, column.start, strides)

    def _pointers(self, column: _Column) -> Ints:
        """Length and heap offset of each row."""
        if column.repeat != 1:
            raise damaged(self.path, f"TFORM{column.number} is not a column format")
        pointers = self._cells(column, column.pointer, 2).astype(np.int64)
        pointers[pointers[:, 0] == 0] = 0  # the offset of an empty cell means nothing
        ends = pointers[:, 1] + pointers[:, 0] * float(column.element.itemsize)
        if np.any(pointers < 0) or np.any(ends > len(self._data) - self._heap_start):
            raise damaged(self.path, "a variable-length column points outside its table")
        return pointers

    @cached_property
    def _heap_start(self) -> int:
        return self.header.size("THEAP", 0) or self.rows * self._width

    def _starts(self, column: _Column) -> Ints:
        if column.pointer:
            return self._heap_start + self._pointers(column)[:, 1]
        return column.start + self._width * np.arange(self.rows)

    def _stored(self, name: str, counts: Ints, rows: slice) -> NDArray[Any]:
        column = self._column(name)
        if column.code not in _NUMBER_CODES:
            raise damaged(self.path, f"its column {name} does not hold numbers")
        if not column.pointer and np.all(counts == column.repeat):
            return self._cells(column, column.element, column.repeat)[rows]
        starts = self._starts(column)[rows]
        ends = starts + counts * column.element.itemsize
        if np.sum(ends - starts, dtype=float) > max(len(self._data), 8 * limits.MAX_CHANNELS):
            raise damaged(self.path, f"its column {name} claims more values than the file holds")
        pieces = map(self._data.__getitem__, map(slice, starts.tolist(), ends.tolist()))
        return np.frombuffer(b"".join(pieces), column.element)

    def _physical(self, column: _Column, stored: NDArray[Any]) -> Floats:
        with np.errstate(invalid="ignore", over="ignore"):  # callers report what is not finite
            values = stored.astype(np.float64).ravel()
            if stored.dtype.kind != "f":
                values[values == self.header.number(f"TNULL{column.number}", math.nan)] = math.nan
            scale, zero = self._scaling(column)
            return values if (scale, zero) == (1, 0) else values * scale + zero

    def _scaling(self, column: _Column) -> tuple[float, float]:
        return self.header.number(f"TSCAL{column.number}", 1), self.header.number(f"TZERO{column.number}", 0)


def _text(stored: bytes) -> str:
    return stored.partition(b"\0")[0].decode(errors="replace").strip()


def fits_tables(path: str, contents: memoryview) -> list[FitsTable]:
    """Every binary table of a file, after checking that the file is whole."""
    if not is_fits(contents):
        raise InputError(f"{path} is not a FITS file. Check that it is the file you mean.")
    units = _header_data_units(path, contents)
    return [FitsTable(header, data) for header, data in units if header.label("XTENSION") == "BINTABLE"]


def _header_data_units(path: str, contents: memoryview) -> Iterator[tuple[Header, memoryview]]:
    # Not `fits.open`, which acts on a header's sizes unchecked, and passes over a header that is cut off.
    for _ in range(limits.MAX_EXTENSIONS):
        header = Header(path, contents)
        size, padded = header.data_bytes()
        if header.length + padded > len(contents):
            raise cut_off(path)
        yield header, contents[header.length : header.length + size]
        contents = contents[header.length + padded :]
        if not contents or not b"XTENSION".startswith(contents[:8]):
            return
    raise InputError(f"{path} has over {limits.MAX_EXTENSIONS:,} extensions. Copy out the one that you need.")
