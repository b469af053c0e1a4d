"""The binary tables of a FITS file, as NumPy views of its bytes.

Astropy parses the headers and column formats, but does not read the data: that would slow a batch of fits
(benchmarks/loading.py), and it spends memory before the sizes in a header are checked.
"""

import math
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from specodds.arrays import Floats, Ints
from specodds.data import limits
from specodds.data.fits_header import Header, cut_off, damaged, parsing
from specodds.exceptions import InputError

# Unsigned, unlike Astropy's, so that a heap may pass 2 GiB.
_POINTERS = {"P": ">u4", "Q": ">i8"}
_NUMBER_CODES = frozenset("BIJKED")


def is_fits(contents: memoryview) -> bool:
    return bytes(contents[:9]) == b"SIMPLE  ="


class _Column(NamedTuple):
    number: int
    start: int
    """Bytes from the start of a row."""
    cells: NDArray[Any]
    """(rows, repeat); if `is_variable`, each row's length and offset in the heap."""
    element: np.dtype[Any]
    code: str
    """The letter of the elements' type."""
    is_variable: bool


@lru_cache
def _format(tform: str) -> tuple[int, np.dtype[Any], str, str | None]:
    """A cell's bytes, its elements' type and letter, and the type of its pointers if it has any."""
    from astropy.io import fits

    cell = fits.Column("cell", tform, ascii=False)
    code = cell.format.p_format or cell.format.format
    element = fits.Column("element", code, ascii=False).dtype.base.newbyteorder(">")
    return cell.dtype.itemsize if cell.format.repeat else 0, element, code, _POINTERS.get(cell.format.format)


class FitsTable:
    """One binary table. Column names are in upper case."""

    def __init__(self, header: Header, data: memoryview) -> None:
        self.header, self.path, self._data = header, header.path, data
        self.rows, self._width = header.size("NAXIS2"), header.size("NAXIS1")
        if self.rows * max(self._width, 1) > len(data):
            raise damaged(self.path, "a table is larger than the space that its header gives it")

    def check_channels(self) -> None:
        """The data, not DETCHANS, set the number of channels; but a claim beyond the limit shows damage."""
        claimed = self.header.text("DETCHANS")
        if claimed.isdecimal():
            limits.check_size(self.path, int(claimed), limits.MAX_CHANNELS, "channels by its DETCHANS")

    @cached_property
    def _layout(self) -> list[_Column]:
        table = np.frombuffer(self._data, np.uint8, self.rows * self._width).reshape(self.rows, self._width)
        columns, start = [], 0
        # Column by column, because `ColDefs` refuses a table for a blank or repeated name that nobody needs.
        for number in range(1, self.header.size("TFIELDS") + 1):
            with parsing(damaged(self.path, f"TFORM{number} is not a column format")):
                size, element, code, pointer = _format(self.header.label(f"TFORM{number}"))
            if start + size <= self._width:
                cells = table[:, start : start + size].view(pointer or element)
                columns.append(_Column(number, start, cells, element, code, bool(pointer)))
            start += size
        if start != self._width:
            raise damaged(self.path, "the columns of a table do not add up to its width")
        return columns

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
        if column.is_variable:
            return self._pointers(column)[0]
        return np.broadcast_to(np.int64(column.cells.shape[1]), self.rows)

    def scalars(self, name: str) -> Floats:
        """A column with one number in each row."""
        limits.check_size(self.path, self.rows, limits.MAX_CHANNELS, "rows")
        if np.any((lengths := self.lengths(name)) != 1):
            raise damaged(self.path, f"its column {name} does not hold one number in each row")
        return self.leading(name, lengths)

    def cell(self, name: str, row: int) -> Floats:
        """The numbers in one row."""
        length = int(self.lengths(name)[row])
        limits.check_size(self.path, length, limits.MAX_CHANNELS, f"values in a row of {name}")
        return self._physical(self._column(name), self._stored(name, np.array([length]), slice(row, row + 1)))

    def array(self, name: str, rows: slice = slice(None)) -> NDArray[np.floating[Any]]:
        """(rows, numbers in each). Single precision is kept, as a table model may take gigabytes."""
        lengths = self.lengths(name)[rows]
        width = int(lengths.max(initial=0))
        if np.any(lengths != width):
            raise damaged(self.path, f"the rows of its column {name} differ in length")
        return self.compact(name, lengths, rows).reshape(len(lengths), width)

    def compact(self, name: str, counts: Ints, rows: slice = slice(None)) -> NDArray[np.floating[Any]]:
        """As `leading`, but floats keep the file's precision and byte order."""
        column, stored = self._column(name), self._stored(name, counts, rows)
        is_plain = stored.dtype.kind == "f" and self._scaling(column) == (1, 0)
        return stored if is_plain else self._physical(column, stored)

    def leading(self, name: str, counts: Ints) -> Floats:
        """The first `counts[i]` numbers of each row i, end to end."""
        return self._physical(self._column(name), self._stored(name, counts, slice(None)))

    def is_logical(self, name: str) -> bool:
        return self.has(name) and self._column(name).code == "L"

    def logicals(self, name: str, row: int | None = None) -> Floats:
        """One row's logical values, or else the one in each row: 1 if true, 0 if false, NaN if undefined."""
        starts, lengths = self._starts(self._column(name)), self.lengths(name)
        if row is None and np.any(lengths != 1):
            raise damaged(self.path, f"its column {name} does not hold one value in each row")
        size = self.rows if row is None else int(lengths[row])
        limits.check_size(self.path, size, limits.MAX_CHANNELS, f"values of {name}")
        stored = np.frombuffer(self._data, "S1")[starts if row is None else starts[row] + np.arange(size)]
        return np.select([stored == b"T", stored == b"F"], [1.0, 0.0], math.nan)

    def text(self, name: str, row: int) -> str:
        """A cell of a column of characters."""
        start = self._starts(self._column(name))[row]
        return _text(bytes(self._data[start : start + self.lengths(name)[row]]))

    def plain_columns(self) -> Iterator[tuple[str, str, list[Any]]]:
        """The name as written, unit and values of each column with one text, logical or number in each row. A
        missing value is None."""
        for column in self._layout:
            name, unit = (self.header.text(f"{key}{column.number}") for key in ("TTYPE", "TUNIT"))
            repeat = column.cells.shape[1] if name and not column.is_variable else 0
            if repeat and column.code == "A":
                yield name, unit, [_text(cell.tobytes()) or None for cell in column.cells]
            elif repeat == 1 and column.code == "L":
                yield name, unit, (column.cells.view("S1") == b"T").ravel().tolist()
            elif repeat == 1 and column.code in _NUMBER_CODES:
                yield name, unit, self._numbers(column)

    def _numbers(self, column: _Column) -> list[Any]:
        stored = column.cells.ravel()
        physical, (scale, zero) = self._physical(column, stored), self._scaling(column)
        is_whole = stored.dtype.kind != "f" and scale == 1 and float(zero).is_integer()
        # Whole numbers do not pass through floats, which would round a long identifier.
        values = stored.astype(object) + int(zero) if is_whole else physical
        return np.where(np.isnan(physical), np.array(None), values).tolist()

    def _column(self, name: str) -> _Column:
        if name not in self._columns:
            raise damaged(self.path, f"its {self.header.text('EXTNAME') or 'table'} has no column {name}")
        return self._columns[name]

    def _starts(self, column: _Column) -> Ints:
        if column.is_variable:
            return self._pointers(column)[1]
        return column.start + self._width * np.arange(self.rows)

    def _pointers(self, column: _Column) -> tuple[Ints, Ints]:
        """How many values each row has in the heap, and where in the data they start."""
        if column.cells.shape[1] != 2:
            raise damaged(self.path, f"TFORM{column.number} is not a column format")
        lengths, offsets = column.cells.astype(np.int64).T
        offsets[lengths == 0] = 0  # the offset of an empty cell means nothing
        heap = self.header.size("THEAP", 0) or self.rows * self._width
        ends = offsets + lengths * float(column.element.itemsize)
        if np.any((lengths < 0) | (offsets < 0) | (ends > len(self._data) - heap)):
            raise damaged(self.path, "a variable-length column points outside its table")
        return lengths, heap + offsets

    def _stored(self, name: str, counts: Ints, rows: slice) -> NDArray[Any]:
        column, lengths = self._column(name), self.lengths(name)[rows]
        if np.any(counts > lengths):
            raise damaged(self.path, f"its column {name} holds fewer values than the other columns call for")
        if column.code not in _NUMBER_CODES:
            raise damaged(self.path, f"its column {name} does not hold numbers")
        if not column.is_variable and np.all(counts == lengths):
            return column.cells[rows]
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
    tables = []
    # Not `fits.open`, which acts on a header's sizes unchecked, and passes over a header that is cut off.
    for _ in range(limits.MAX_EXTENSIONS):
        header = Header(path, contents)
        size, padded = header.data_bytes()
        if header.length + padded > len(contents):
            raise cut_off(path)
        if header.label("XTENSION") == "BINTABLE":
            tables.append(FitsTable(header, contents[header.length : header.length + size]))
        contents = contents[header.length + padded :]
        if not contents or not b"XTENSION".startswith(contents[:8]):
            return tables
    raise InputError(f"{path} has over {limits.MAX_EXTENSIONS:,} extensions. Copy out the one that you need.")
