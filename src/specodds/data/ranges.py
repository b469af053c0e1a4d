"""Energy ranges: a sorted union of intervals, and the bins that overlap it."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from specodds.arrays import Bools, Floats
from specodds.data.axis import ANGSTROM_NAMES, ENERGY, WAVELENGTH, Axis
from specodds.data.units import to_kev
from specodds.exceptions import InputError

Ranges = tuple[tuple[float, float], ...]
Limit = float | None
Ends = tuple[Limit, Limit]

_UNIT = re.compile(rf"(?<=[\d.:])\s*({'|'.join(ANGSTROM_NAMES)}|kev)\s*(?=:|$)", re.IGNORECASE)

# An edge stored in single precision, such as 0.30000001, still counts as the 0.3 that it means.
_ROUNDING = float(np.finfo(np.float32).eps)


def parse_ranges(arguments: Sequence[Any], option: str = "--range") -> tuple[Ranges, Axis]:
    """In keV, from `(lo, hi)` or `(range, ...)`, and the axis on which they were given."""
    pairs = arguments if arguments and np.iterable(arguments[0]) else [arguments]
    try:
        given = [energy_range(pair, option) for pair in pairs]
        intervals = sorted(
            (-math.inf if lo is None else lo, math.inf if hi is None else hi) for (lo, hi), _ in given
        )
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError("Give a range in keV as select(lo, hi) or select((lo, hi), (lo2, hi2)).") from None
    merged: list[tuple[float, float]] = []
    for lo, hi in intervals:
        if not lo < hi:
            raise InputError(f"The range {lo:g}:{hi:g} keV is empty. Give the lower end first.")
        if merged and lo <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(hi, merged[-1][1]))
        else:
            merged.append((lo, hi))
    return tuple(merged), WAVELENGTH if any(axis is WAVELENGTH for _, axis in given) else ENERGY


def energy_range(given: Any, option: str) -> tuple[Ends, Axis]:
    """The ends in keV of text such as "0.5:7" or "10:20A", or of a pair of keV or of Astropy's quantities.

    None is an open end."""
    if isinstance(given, str):
        units = {unit.lower() == "kev" for unit in _UNIT.findall(given)}
        if len(units) > 1:
            raise InputError(f"{option} {given} has two units. Write one, as in 0.5:7 (keV) or 10:20A.")
        lo, hi = range_of_text(_UNIT.sub("", given), option)
        is_wavelength = units == {False}
    else:
        lo, hi = given
        units = {
            end.unit.is_equivalent("m") if hasattr(end, "unit") else None for end in given if end is not None
        }
        if len(units) > 1:
            raise InputError(f"The ends of the range {lo}, {hi} differ in kind. Give both in one unit.")
        is_wavelength = units == {True}
        lo, hi = (None if end is None else _number(end, is_wavelength) for end in given)
    if not is_wavelength:
        return (lo, hi), ENERGY
    shortest, longest = lo or 0.0, math.inf if hi is None else hi
    if not 0 <= shortest < longest:
        raise InputError(
            f"The range {shortest:g}:{longest:g} Å is empty. Give positive wavelengths, the shorter first."
        )
    lowest, highest = (
        float(WAVELENGTH.at(end)) if 0 < end < math.inf else None for end in (longest, shortest)
    )
    return (lowest, highest), WAVELENGTH


def _number(end: Any, is_wavelength: bool) -> float:
    if not hasattr(end, "unit"):
        return float(end)
    return float(end.to_value("Angstrom") if is_wavelength else to_kev(end.value, str(end.unit), "The range"))


def intersect(first: Ranges, second: Ranges) -> Ranges:
    pairs = ((max(a, c), min(b, d)) for a, b in first for c, d in second)
    common = tuple((lo, hi) for lo, hi in pairs if lo < hi)
    if not common:
        raise InputError(
            f"The range {describe(second)} lies outside {describe(first)}, which is selected already. "
            "To keep both, give them together: select((lo, hi), (lo2, hi2))."
        )
    return common


def overlapping(lo: Floats, hi: Floats, ranges: Ranges) -> Bools:
    """Bins that reach into a range, or points inside one or on its ends. No ranges means all."""
    if not ranges:
        return np.ones(lo.size, dtype=bool)
    slack = np.minimum(_ROUNDING * np.maximum(np.abs(lo), np.abs(hi)), (hi - lo) / 4)
    slack = np.where(lo == hi, -1e-14 * np.abs(lo), slack)
    keep = np.zeros(lo.size, dtype=bool)
    for start, stop in ranges:
        keep |= (hi - slack > start) & (lo + slack < stop)
        keep |= (lo >= start) & (hi <= stop)
    return keep


def describe(ranges: Ranges, axis: Axis = ENERGY) -> str:
    return (
        ", ".join(f"{lo:g}:{hi:g}" for lo, hi in sorted(axis.span(*ends) for ends in ranges))
        + f" {axis.unit}"
    )


def range_of_text(text: str, option: str = "--range") -> Ends:
    try:
        lo, hi = (float(end) if end.strip() else None for end in text.split(":"))
    except ValueError:
        raise InputError(
            f"{option} {text} is not a range. Write LO:HI, as in 0.5:7, and repeat {option} for another."
        ) from None
    return lo, hi
