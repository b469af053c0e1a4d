"""Options that hold for all spectra or, as in `--range 2=28:250`, for some."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from specodds.data.ranges import range_of_text
from specodds.data.spectrum import Spectrum
from specodds.exceptions import InputError

_NUMBERED = re.compile(r"\s*(\d{1,9})(?:-(\d{1,9}))?\s*=(.*)", re.DOTALL)


def is_numbered(value: Any) -> bool:
    return isinstance(value, str) and "=" in value


def values_for_each(option: str, given: Any, spectra: int) -> list[list[Any]]:
    """For each spectrum, the values with its number (`2=...` or `2-4=...`), or else those without one."""
    values = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    own: list[list[Any]] = [[] for _ in range(spectra)]
    for text in filter(is_numbered, values):
        match = _NUMBERED.fullmatch(text)
        if not match or not (value := match[3].strip(" '")):  # a catalogue's text comes in quotes
            raise InputError(f"--{option} {text} is unclear. Write N=VALUE for the Nth spectrum alone.")
        first, last = int(match[1]), int(match[2] or match[1])
        if not 1 <= first <= last <= spectra:
            there = f"they are numbered 1 to {spectra}" if spectra > 1 else "there is only spectrum 1"
            raise InputError(f"--{option} {text} names no spectrum: {there}. Correct the number.")
        for number in range(first, last + 1):
            own[number - 1].append(value)
    plain = [value for value in values if not is_numbered(value)]
    return [chosen or plain for chosen in own]


def only_value(option: str, values: Sequence[Any]) -> Any:
    if len(values) > 1:
        raise InputError(
            f"--{option} is given {len(values)} times for one spectrum. Give it once, "
            f"or number the spectra, as in --{option} 2={values[-1]}."
        )
    return values[0] if values else None


def chosen(spectra: Sequence[Spectrum], options: Mapping[str, Any]) -> list[Spectrum]:
    """With the `range`, `ignore`, `systematic`, `group`, `stats` and `redshift` among the options."""
    changed = list(spectra)
    for option, change in _CHANGES.items():
        pairs = zip(
            changed, values_for_each(option.removesuffix("s"), options.get(option), len(changed)), strict=True
        )
        changed = [change(spectrum, values) if values else spectrum for spectrum, values in pairs]
    return changed


def fraction_of(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError(f"--systematic {value} is not a number. Give a fraction, such as 0.02.") from None


def _channels(value: Any, option: str) -> tuple[float | None, float | None] | None:
    if not (isinstance(value, str) and value.lower().endswith("ch")):
        return None
    return range_of_text(value[:-2], option)


def _selected(spectrum: Spectrum, values: list[Any]) -> Spectrum:
    channels = [pair for value in values if (pair := _channels(value, "--range"))]
    if channels and len(channels) < len(values):
        raise InputError(f"The ranges of {spectrum.name} mix channels with energies. Give one kind.")
    return spectrum.select_channels(*channels) if channels else spectrum.select(*values)


def _ignored(spectrum: Spectrum, values: list[Any]) -> Spectrum:
    for value in values if np.iterable(values[0]) else [values]:
        channels = _channels(value, "--ignore")
        spectrum = spectrum.ignore_channels(channels) if channels else spectrum.ignore(value)
    return spectrum


_CHANGES: dict[str, Callable[[Spectrum, list[Any]], Spectrum]] = {
    "range": _selected,
    "ignore": _ignored,
    "systematic": lambda own, values: own.with_systematic(fraction_of(only_value("systematic", values))),
    "group": lambda own, values: own.group(only_value("group", values)),
    "stats": lambda own, values: own.with_stat(only_value("stat", values)),
    "redshift": lambda own, values: own.with_redshift(only_value("redshift", values)),
}
CHOICES = tuple(_CHANGES)
