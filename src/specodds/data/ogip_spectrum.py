"""Reading one spectrum of a PHA file, type I or II (OGIP 92-007)."""

import math
import operator
from dataclasses import replace

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.data.file_names import is_none
from specodds.data.fits_header import damaged
from specodds.data.fits_tables import FitsTable
from specodds.data.input_file import InputFile
from specodds.data.region import BAD, GOOD, STARTS_BIN, Region, is_whole
from specodds.data.time_slices import interval_of, row_intervals
from specodds.exceptions import InputError


def spectrum_tables(tables: list[FitsTable]) -> list[FitsTable]:
    """The tables that are OGIP spectra, as opposed to plain tables of counts."""
    return [
        table
        for table in tables
        if (table.has("COUNTS") or table.has("RATE"))
        and (not table.has("TIME") or is_type_ii(table))
        and (table.header.label("HDUCLAS1") == "SPECTRUM" or (table.has("CHANNEL") and not table.has("E_LO")))
    ]


def is_background(table: FitsTable) -> bool:
    return table.header.label("HDUCLAS2") in ("BKG", "BACKGROUND")


def is_type_ii(table: FitsTable) -> bool:
    """Whether each row holds a whole spectrum."""
    return table.rows > 0 and table.lengths("COUNTS" if table.has("COUNTS") else "RATE")[0] > 1


class PhaRecord:
    """One spectrum, whose every property may be a column or a keyword."""

    def __init__(self, file: InputFile, table: FitsTable, row: int | None) -> None:
        table.check_channels()
        self.file = file
        self.table = table
        self.row = _checked_row(table, row)
        """Counted from 1; None for type I."""
        self.name = file.path if self.row is None else f"{file.path}{{{self.row}}}"
        self.telescope = table.header.label("TELESCOP")
        self.positions: Ints = np.array([(self.row or 1) - 1])
        """Of its rows, from 0."""

    def intervals(self) -> Floats | None:
        """(n, 2): its times, if the file states them."""
        start, stop = interval_of(self.table, self.row)
        return np.array([[start, stop]]) if -math.inf < start < stop < math.inf else None

    def named_file(self, key: str) -> str | None:
        in_column = self.row is not None and self.table.has(key)
        name = self.table.text(key, self.row - 1) if self.row and in_column else self.table.header.text(key)
        return None if not name or is_none(name) else name

    def region(self, *, as_total: bool = False) -> Region:
        """`as_total` passes over the label NET."""
        exposure = self._number("EXPOSURE", math.nan)
        if math.isnan(exposure):
            raise InputError(f"{self.name} has no EXPOSURE. Add the keyword, in seconds.")
        is_rate = not self.table.has("COUNTS")
        to_counts = exposure if is_rate and 0 < exposure < math.inf else 1.0
        counts = self._column("RATE" if is_rate else "COUNTS") * to_counts
        net = not as_total and self.table.header.label("HDUCLAS2") == "NET"
        region = Region.of(
            self.name,
            counts,
            self._errors(counts, to_counts, net),
            exposure=exposure,
            net=net,
            systematic=self._values("SYS_ERR", 0),
            backscal=self._values("BACKSCAL", 1),
            areascal=self._values("AREASCAL", 1),
            quality=self._quality(),
            grouping=self._values("GROUPING", STARTS_BIN) if self.table.has("GROUPING") else STARTS_BIN,
            file=self.file,
        )
        return replace(region, intervals=self.intervals())

    def side_background(self) -> Region | None:
        """The regions on either side of a Chandra grating spectrum, summed."""
        sides = {"BACKGROUND_UP": "BACKSCUP", "BACKGROUND_DOWN": "BACKSCDN"}
        present = [column for column in sides if self.table.has(column)]
        if not present:
            return None
        return Region.of(
            f"the background columns of {self.name}",
            sum(self._column(column) for column in present),
            exposure=self._number("EXPOSURE", math.nan),
            backscal=sum(self._values(sides[column], math.nan) for column in present),
            areascal=self._values("AREASCAL", 1),
            file=replace(self.file, role="background"),
        )

    def channel_numbers(self) -> Floats | None:
        """The CHANNEL column, which a type II file may leave out."""
        if not self.table.has("CHANNEL"):
            return None
        numbers = self._column("CHANNEL")
        if not (np.all(np.isfinite(numbers)) and np.all(np.diff(numbers) > 0)):
            raise InputError(f"{self.name}: its channel numbers do not rise. Sort the rows by CHANNEL.")
        return numbers

    @property
    def correction_scale(self) -> float:
        return self._number("CORRSCAL", 1)

    def refuse_subtracting_twice(self, total: Region, background: Region) -> None:
        """Old converters label totals NET, and XSPEC subtracts their BACKFILE. So the label alone counts
        only in a file that names none."""
        if self.named_file("BACKFILE") is None or total.shows_subtraction_of(background):
            raise InputError(
                f"{self.name} is a net spectrum (HDUCLAS2 = NET), so a background would be subtracted twice. "
                "Pass --bkg none, or load the total spectrum. If this is one, set HDUCLAS2 to TOTAL."
            )

    def _errors(self, counts: Floats, to_counts: float, net: bool) -> Floats | float | None:
        """In counts. POISSERR overrides STAT_ERR, unless the counts cannot be Poisson."""
        claims_poisson = self.table.header.label("POISSERR") in ("TRUE", "T")
        if claims_poisson and not net and is_whole(counts[np.isfinite(counts)]):
            return None
        stated = self._values("STAT_ERR", 0)
        if np.any(stated != 0):
            return stated * to_counts
        if claims_poisson and not net and not np.any(counts < 0):
            return np.sqrt(counts)
        return None

    def _quality(self) -> Floats | float:
        """Gammapy writes a logical column, which is true for a bad channel."""
        if not self.table.is_logical("QUALITY"):
            return self._values("QUALITY", GOOD)
        is_bad = self.table.logicals("QUALITY", None if self.row is None else self.row - 1)
        quality = np.where(is_bad == 0, float(GOOD), float(BAD))
        return float(quality[0]) if quality.size == 1 else quality

    def _column(self, name: str) -> Floats:
        return self.table.scalars(name) if self.row is None else self.table.cell(name, self.row - 1)

    def _values(self, name: str, default: float) -> Floats | float:
        if not self.table.has(name):
            return self.table.header.number(name, default)
        values = self._column(name)
        return float(values[0]) if values.size == 1 else values

    def _number(self, name: str, default: float) -> float:
        """One number for the whole spectrum, which only type II keeps in a column."""
        value = self.table.header.number(name, default) if self.row is None else self._values(name, default)
        if isinstance(value, np.ndarray):
            raise damaged(self.name, f"its column {name} does not hold one number in each row")
        return value


def _checked_row(table: FitsTable, row: int | None) -> int | None:
    if table.rows == 0:
        raise damaged(table.path, "its spectrum has no channels")
    try:
        row = None if row is None else operator.index(row)
    except TypeError:
        raise InputError(
            f"The row of {table.path} is given as {row!r}. Give --row a whole number, or a range to sum: 3:7."
        ) from None
    if not is_type_ii(table):
        if row not in (None, 1):
            raise InputError(f"{table.path} holds one spectrum, so it has no row {row}. Leave the row out.")
        return None
    if row is None and table.rows == 1:
        return 1
    if row is None or not 1 <= row <= table.rows:
        raise InputError(
            f"{table.path} holds {table.rows} spectra (type II). Choose a row from 1 to {table.rows}, "
            f"as in '{table.path}{{1}}' or --row 1 (row=1 in Python)."
            + " Or sum a time, as in --time 0:10."
            * (row_intervals(table) is not None)
        )
    return row
