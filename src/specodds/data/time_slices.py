"""Responses for successive times in one file, as in Fermi GBM's RSP2."""

import math

import numpy as np

from specodds.arrays import Floats
from specodds.data.fits_tables import FitsTable
from specodds.exceptions import InputError

Interval = tuple[float, float]

# The share of a spectrum's time that rounding may leave uncovered, or covered twice.
_COVERAGE_SLACK = 1e-3
_TIME_COLUMNS = (("TIME", "ENDTIME"), ("TSTART", "TSTOP"), ("TSTART", "TELAPSE"))


def are_time_slices(matrices: list[FitsTable]) -> bool:
    """Otherwise they are parts of one response, such as XRISM's core and continuum."""
    return len(matrices) > 1 and any(
        len({table.header.text(key) for table in matrices} - {""}) > 1
        for key in ("TSTART", "TSTOP", "RSP_NUM")
    )


def trigger_of(table: FitsTable) -> float:
    """In the mission's seconds; 0 if there is none."""
    return _keyword(table, "TRIGTIME") if _keyword(table, "TRIGTIME") > 0 else 0.0


def _keyword(table: FitsTable, key: str) -> float:
    try:
        return table.header.number(key, math.nan)
    except InputError:  # some missions write a date, and most responses need no time
        return math.nan


def row_intervals(table: FitsTable) -> Floats | None:
    """(rows, 2): when each row of a type II file starts and stops, in the mission's seconds."""
    names = next((pair for pair in _TIME_COLUMNS if table.has(*pair)), None)
    if names is None:
        return None
    try:
        start, stop = map(table.scalars, names)
    except InputError:  # dates
        return None
    intervals = np.column_stack([start, start + stop if names[1] == "TELAPSE" else stop])
    trigger = trigger_of(table)
    counts_from_trigger = np.all(np.abs(start) < trigger / 2)
    return intervals + trigger if counts_from_trigger else intervals


def interval_of(table: FitsTable, row: int | None = None) -> Interval:
    """Start and stop in seconds; NaN if not stated. `row` is that of a type II file, counted from 1."""
    if row and (intervals := row_intervals(table)) is not None:
        return intervals[row - 1, 0], intervals[row - 1, 1]
    if row and table.rows > 1:  # the keywords of a file with many spectra span them all
        return math.nan, math.nan
    start, stop = _keyword(table, "TSTART"), _keyword(table, "TSTOP")
    return start, start + _keyword(table, "TELAPSE") if math.isnan(stop) else stop


def slice_weights(path: str, slices: list[Interval], interval: Interval | Floats | None) -> Floats:
    """The share of a spectrum's time that lies in each slice. It is one `interval`, or (n, 2) of them."""
    starts, stops = np.transpose(slices)
    cause = ""
    start, stop = np.reshape((math.nan, math.nan) if interval is None else interval, (-1, 2)).T[:, :, None]
    if 0 < (duration := np.sum(stop - start)) < math.inf:
        overlaps = np.maximum(np.minimum(stops, stop) - np.maximum(starts, start), 0).sum(axis=0)
        if abs(overlaps.sum() / duration - 1) <= _COVERAGE_SLACK:
            return np.asarray(overlaps / overlaps.sum())
        cause = f", which do not cover the spectrum's {start.min():.3f} to {stop.max():.3f} s exactly once"
    raise InputError(
        f"{path} holds {len(slices)} responses for different times{cause}. Choose the one for the "
        f"spectrum's time, from 1 to {len(slices)}, as in --rmf '{path}{{1}}'."
    )
