"""Type II files whose rows follow one another in time, as Fermi GBM's CSPEC: choosing and summing rows."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.data.file_parts import FilePart, with_selection
from specodds.data.fits_tables import FitsTable
from specodds.data.input_file import InputFile
from specodds.data.ogip_spectrum import PhaRecord, is_type_ii
from specodds.data.region import BAD, GOOD, is_usable
from specodds.data.time_slices import row_intervals, trigger_of
from specodds.exceptions import InputError

Times = str | Sequence[float] | Sequence[str | Sequence[float]]
"""`"0:10"`, `(0, 10)`, or several: `"-50:-10,100:200"` or a list."""
Rows = int | str
"""A row, or `"3:7"` for the sum of those rows."""

_EXPOSURE_SPREAD = 1.05  # beyond this, a background's sum would weight its times unlike the source's
_ROW_RANGE = re.compile(r"\s*(\d{1,9})\s*:\s*(\d{1,9})\s*")


def is_time_series(table: FitsTable) -> bool:
    return is_type_ii(table) and row_intervals(table) is not None


def parse_times(times: Times, option: str) -> Floats:
    """(n, 2): starts and stops."""
    try:
        given = [times] if isinstance(times, str) or isinstance(times[0], Real) else times
        texts = [part if isinstance(part, str) else ":".join(map(str, part)) for part in given]  # type: ignore[arg-type]
        spans = np.array([span.split(":") for span in ",".join(texts).split(",")], dtype=float)
    except (TypeError, ValueError, IndexError):
        spans = np.zeros((1, 0))
    if spans.shape[1] != 2 or not np.all(spans[:, 0] < spans[:, 1]):
        raise InputError(
            f"{option} is {times!r}. Give a start and a later stop in seconds, as in 0:10 or -50:-10,100:200."
        )
    return spans


def times_text(spans: Floats) -> str:
    return ",".join(f"{start!r}:{stop!r}" for start, stop in spans.tolist())


class TimeSeries:
    """Rows are given by their positions, from 0."""

    def __init__(self, table: FitsTable) -> None:
        intervals = row_intervals(table) if is_type_ii(table) else None
        if intervals is None:
            raise InputError(
                f"{table.path} does not hold a spectrum for each time (type II, with the columns TIME and "
                "ENDTIME, or TSTART and TSTOP or TELAPSE). Leave out --time, --bkg-time and ranges of rows."
            )
        self.table, self.intervals = table, intervals
        self.times = intervals - trigger_of(table)
        """As users give them: from the trigger, if there is one."""

    def values(self, name: str, rows: Ints, default: float = math.nan) -> Floats:
        """(rows, 1 or channels) of a column or keyword."""
        if not self.table.has(name):
            return np.full((rows.size, 1), self.table.header.number(name, default))
        return self.table.array(name, slice(rows[0], rows[-1] + 1))[rows - rows[0]].astype(float)

    def within(self, spans: Floats) -> Ints:
        """The rows whose middles lie in the spans, so that adjoining spans share no row."""
        middles = self.times.mean(axis=1, keepdims=True)
        return np.flatnonzero(((spans[:, 0] <= middles) & (middles < spans[:, 1])).any(axis=1))

    def good(self, rows: Ints, wanted: str) -> Ints:
        """Those that were exposed, and are not flagged bad as a whole. There must be some."""
        if rows.size:
            is_good = is_usable(self.values("QUALITY", rows, GOOD)).any(axis=1)
            rows = rows[is_good & (self.values("EXPOSURE", rows)[:, 0] > 0)]
        if not rows.size:
            origin = "from the trigger" if trigger_of(self.table) else "of mission time"
            raise InputError(
                f"{self.table.path} has no good row for {wanted}. A row counts if its middle lies in the "
                f"interval, and it has an EXPOSURE and a good QUALITY. Choose from rows 1:{self.table.rows}, "
                f"{np.nanmin(self.times):.3f} to {np.nanmax(self.times):.3f} s {origin}."
            )
        return rows

    def file_part(self, file: InputFile, rows: Ints, **selection: str | int) -> FilePart:
        return replace(with_selection(file, **selection), rows=tuple((rows + 1).tolist()))


class SummedRecord(PhaRecord):
    """Several rows as one spectrum. `row` is the first of them."""

    def __init__(self, file: InputFile, series: TimeSeries, rows: Ints, **selection: str | int) -> None:
        super().__init__(series.file_part(file, rows, **selection), series.table, int(rows[0]) + 1)
        self.series, self.positions = series, rows
        self.exposures = series.values("EXPOSURE", rows)[:, :1]
        times = series.times[rows]
        span = f"{times[:, 0].min():.3f} to {times[:, 1].max():.3f} s"
        self.name = f"{file.path} (rows {rows[0] + 1}:{rows[-1] + 1}, {span})"

    def intervals(self) -> Floats:
        return self.series.intervals[self.positions]

    def named_file(self, key: str) -> str | None:
        if self.table.has(key) and len({self.table.text(key, row) for row in self.positions}) > 1:
            raise InputError(
                f"{self.name}: the rows differ in their {key}, so they cannot be summed. Analyse them "
                "jointly, or name one file for all with --rmf, --arf or --bkg."
            )
        return super().named_file(key)

    def same_rows(self, file: InputFile, table: FitsTable) -> "SummedRecord":
        """The sum of these rows of a background or correction."""
        other = SummedRecord(file, TimeSeries(table), self.positions)
        ratios = other.exposures / self.exposures
        is_good = np.array_equal(other.series.good(self.positions, self.name), self.positions)
        if not (is_good and ratios.max() <= _EXPOSURE_SPREAD * ratios.min() and other.region().poisson):
            raise InputError(
                f"{other.name} cannot be summed: that needs good rows of raw counts, exposed in proportion "
                "to the source's. Make one file for the whole time, use --bkg-time, or fit the rows jointly."
            )
        return other

    def _values(self, name: str, default: float) -> Floats | float:
        return float(self.exposures.sum()) if name == "EXPOSURE" else super()._values(name, default)

    def _column(self, name: str) -> Floats:
        values = self.series.values(name, self.positions)
        weights = 1.0 if self.table.has("COUNTS") else self.exposures / self.exposures.sum()
        if name in ("COUNTS", "RATE", "BACKGROUND_UP", "BACKGROUND_DOWN"):
            return np.asarray((weights * values).sum(axis=0))
        if name == "STAT_ERR":
            return np.asarray(np.linalg.norm(weights * values, axis=0))
        if name == "QUALITY":
            return np.where(is_usable(values).all(axis=0), values.max(axis=0), BAD)
        if name != "GROUPING" and not np.allclose(values, values[0], rtol=1e-6, atol=0, equal_nan=True):
            raise InputError(
                f"{self.name}: the rows differ in their {name}, so they cannot be summed. "
                "Analyse them jointly."
            )
        return np.asarray(values[0])


def chosen_record(file: InputFile, table: FitsTable, row: Rows | None, time: Times | None) -> PhaRecord:
    """One row, or the sum of the good rows that both `row` and `time` allow."""
    ends = _ROW_RANGE.fullmatch(row) if isinstance(row, str) else None
    if ends is None and time is None:
        return PhaRecord(file, table, row)  # type: ignore[arg-type]
    series, selection = TimeSeries(table), dict[str, str | int]()
    rows = np.arange(table.rows)
    if row is not None:
        given: list[Any] = [int(end) for end in ends.groups()] if ends else [row, row]
        first, last = (PhaRecord(file, table, end).row for end in given)
        assert first is not None
        rows, selection["row"] = rows[first - 1 : last], f"{first}:{last}"
    if time is not None:
        spans = parse_times(time, "--time")
        rows, selection["time"] = np.intersect1d(rows, series.within(spans)), times_text(spans)
    wanted = " ".join(f"--{option} {value}" for option, value in selection.items())
    return SummedRecord(file, series, series.good(rows, wanted), **selection)
