"""Columns whose names hold a setting, as `flux_2-10_keV` holds its band. Where the setting differs among the
sources, it moves from the name into columns of its own, lest the table widen with every source."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import dropwhile
from typing import Any, NamedTuple

_NUMBER = r"[\d.]+(?:e[-+]\d+)?"
_QUALIFIER = r"(?P<qualifier>(?:_lower|_upper)?(?:_kind|_mc_error)?)"
_LABELLED = (
    re.compile(rf"(?P<stem>.+)_(?P<band_lo>{_NUMBER})-(?P<band_hi>{_NUMBER})_keV{_QUALIFIER}"),
    re.compile(rf"(?P<stem>luminosity)_(?P<band_lo>{_NUMBER}):(?P<band_hi>{_NUMBER}){_QUALIFIER}"),
    re.compile(rf"(?P<stem>(?:rest-frame_)?equivalent_width)_of_(?P<component>.+?){_QUALIFIER}"),
    re.compile(rf"(?P<stem>sigma)(?P<level>{_NUMBER}){_QUALIFIER}"),
)
_STEMS = {"sigma": "span"}
_LABEL_UNITS = {"band_lo": "keV", "band_hi": "keV"}

_Label = tuple[tuple[str, str], ...]


class _Quantity(NamedTuple):
    label: _Label
    columns: dict[str, str]
    """By qualifier."""


def share_columns(rows: Sequence[dict[str, Any]], units: dict[str, str]) -> None:
    """Changes both in place. A quantity that all the rows have keeps its name."""
    families = defaultdict[str, list[tuple[dict[str, Any], list[_Quantity]]]](list)
    parsed: dict[tuple[str, ...], dict[str, list[_Quantity]]] = {}
    for row in rows:
        if (names := tuple(row)) not in parsed:
            parsed[names] = _quantities(names)
        for stem, quantities in parsed[names].items():
            families[stem].append((row, quantities))
    for stem, members in families.items():
        common = set.intersection(*({q.label for q in quantities} for _, quantities in members))
        slots = max(len(quantities) for _, quantities in members) - len(common)
        for row, quantities in members if slots else ():
            # A source's own band may happen to be a common one, and then it has no other.
            own_first = sorted(quantities, key=lambda quantity: quantity.label in common)
            for slot, quantity in enumerate(own_first[:slots], start=1):
                name = stem if slot == 1 else f"{stem}_{slot}"
                _move(row, units, quantity, name, keep=quantity.label in common)


def _quantities(names: Sequence[str]) -> dict[str, list[_Quantity]]:
    found = defaultdict[str, dict[_Label, dict[str, str]]](lambda: defaultdict(dict))
    for name in names:
        if match := next(filter(None, (pattern.fullmatch(name) for pattern in _LABELLED)), None):
            parts = match.groupdict()
            stem, qualifier = parts.pop("stem"), parts.pop("qualifier")
            found[_STEMS.get(stem, stem)][tuple(parts.items())][qualifier] = name
    return {stem: [_Quantity(*entry) for entry in labels.items()] for stem, labels in found.items()}


def _move(row: dict[str, Any], units: dict[str, str], quantity: _Quantity, name: str, *, keep: bool) -> None:
    later = list(dropwhile(lambda column: column not in quantity.columns.values(), row))
    for qualifier, old in quantity.columns.items():
        row[name + qualifier] = row[old] if keep else row.pop(old)
    units[name] = units.get(quantity.columns.get("", ""), "")
    for part, text in quantity.label:
        row[f"{name}_{part}"] = text if part == "component" else float(text)
        units[f"{name}_{part}"] = _LABEL_UNITS.get(part, "")
    for column in later:  # so that the new columns stand where the old ones did
        if column in row:
            row[column] = row.pop(column)
