"""XSPEC's `ignore` and `notice`, which act on the file's bins."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from specodds.arrays import Bools, read_only
from specodds.data import Spectrum
from specodds.data.channels import channel_numbers, runs
from specodds.data.region import BAD, DUBIOUS, GOOD
from specodds.exceptions import InputError
from specodds.xcm.script import Line, number

_END = r"(\*\*|[\d.]+(?:[eE][-+]?\d+)?)"
_RANGE = re.compile(rf"{_END}?(?:-{_END})?")
_HC = 12.39841984  # keV Å
_KEV = {"kev": 1.0, "mev": 1e3, "gev": 1e6, "hz": 4.135667696e-18}
_ANGSTROM = {"angstrom": 1.0, "nm": 10.0, "micron": 1e4, "cm": 1e8}


class Change(NamedTuple):
    line: Line
    notices: bool
    ends: tuple[float, float] | None
    """None stands for the channels that are flagged."""
    in_kev: bool = False


def change_of(line: Line, notices: bool, word: str, unit: str) -> Change:
    """Whole numbers are channels. If either end has a point or an exponent, both are in `unit`."""
    if not word or not (match := _RANGE.fullmatch(word)):
        raise InputError(
            f"{word or 'Nothing'} is not a range. Write channels as 1-20, or energies as 8.0-**."
        )
    ends = match[1] or "**", match[2] or match[1]
    if all(end == "**" or end.isdigit() for end in ends):
        unit = "channel"
    is_wavelength = unit in _ANGSTROM
    low, high = (
        outermost if end == "**" else number(end) for end, outermost in zip(ends, (0, math.inf), strict=True)
    )
    if is_wavelength:
        low, high = (_HC / (end * _ANGSTROM[unit]) if end else math.inf for end in (low, high))
    elif unit != "channel":
        low, high = low * _KEV[unit], high * _KEV[unit]
    if unit == "channel" and low > high:
        raise InputError(f"{word} runs backward. Give the lower channel first.")
    return Change(line, notices, (min(low, high), max(low, high)), unit != "channel")


def unit_of(axis: str, word: str) -> str:
    units = _ANGSTROM if axis == "wave" else _KEV
    if not (meant := [unit for unit in units if unit.startswith(word.lower())]):
        raise InputError(f"{word} is no unit that specodds knows. Use one of {', '.join(units)}.")
    return meant[0]


def selected(spectrum: Spectrum, changes: Sequence[Change], with_flagged: bool) -> Spectrum:
    """`with_flagged` keeps the noticed channels that would otherwise be dropped for their QUALITY."""
    numbers = channel_numbers(spectrum.source)
    listed = spectrum.source.quality != BAD
    noticed = listed.copy()
    for change in changes:
        touched = _touched(spectrum, change) & listed
        noticed[np.isin(numbers, numbers[touched]) & listed] = change.notices
    if not noticed.any():
        raise InputError(f"Every channel of {spectrum.name} is ignored. Notice some.")
    spectrum = _usable_where(spectrum, noticed) if with_flagged else spectrum
    return spectrum if noticed[listed].all() else replace(spectrum, channels=runs(numbers[noticed]))


def _touched(spectrum: Spectrum, change: Change) -> Bools:
    if change.ends is None:
        return spectrum.source.quality != GOOD
    low, high = change.ends
    if change.in_kev:  # an energy on an edge belongs to the channel below
        response = spectrum.require_response()
        return (response.channel_hi >= low) & (response.channel_lo < high)
    numbers = channel_numbers(spectrum.source)
    return (numbers >= low) & (numbers <= high)


def _usable_where(spectrum: Spectrum, noticed: Bools) -> Spectrum:
    """XSPEC uses a flagged channel until it is ignored, and does not look at the background's flags."""
    for role in ("source", "background"):
        region = getattr(spectrum, role)
        if region and (flagged := noticed & ~np.isin(region.quality, (GOOD, DUBIOUS))).any():
            changed = replace(region, quality=read_only(np.where(flagged, DUBIOUS, region.quality)))
            spectrum = replace(spectrum, amended=True, **{role: changed})
    return spectrum
