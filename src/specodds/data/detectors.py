"""Catching files of different detectors, grating arms or orders, which often have the same channels."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from specodds.data.fits_tables import FitsTable
from specodds.exceptions import InputError

# INSTRUME and DETNAM are free text, so only names known to mean different detectors count as a mismatch.
_ALIASES = {"MOS1": "EMOS1", "MOS2": "EMOS2", "PN": "EPN"}
_DETECTORS = re.compile(
    r"RGS[12]|EMOS[12]|EPN|FPM[AB]|XIS[0-3]|SIS[01]|[HML]E|RESOLVE|XTEND|(NAI|BGO)_\d\d|DU[1-3]"
)
_ARMS = {1: "HEG", 2: "MEG", 3: "LEG"}  # by Chandra's TG_PART


class Detector(NamedTuple):
    """What a file says that it is for; None where it does not say."""

    name: str | None = None
    arm: str | None = None
    order: int | None = None
    side: str | None = None
    """The sign of a transmission grating's order."""

    def __str__(self) -> str:
        sign = {"positive": "+", "negative": "-", None: ""}[self.side]
        order = None if self.order is None else f"order {sign}{self.order}"
        return " ".join(filter(None, (self.name, self.arm, order))) or "nothing stated"


# For each field, its wording and where it is read from.
_DESCRIPTIONS = (
    ("{}", "INSTRUME or DETNAM"),
    ("{}", "TG_PART or GRATING"),
    ("order {}", "TG_M, RFLORDER or ORDER"),
    ("a {} order", "TG_M"),
)


def detector_of(table: FitsTable, row: int | None = None) -> Detector:
    """`row` is that of a type II file, counted from 1."""
    labels = (table.header.label(key) for key in ("DETNAM", "INSTRUME"))
    names = (_ALIASES.get(label, label) for label in labels)
    grating = table.header.label("GRATING")
    arm = _ARMS.get(_integer(table, "TG_PART", row) or 0, grating if grating in _ARMS.values() else None)
    signed, *others = (_integer(table, key, row) for key in ("TG_M", "RFLORDER", "ORDER"))
    return Detector(
        next(filter(_DETECTORS.fullmatch, names), None),
        arm,
        next((abs(order) for order in (signed, *others) if order is not None), None),
        None if not signed else "positive" if signed > 0 else "negative",
    )


def in_common(detectors: Sequence[Detector]) -> Detector:
    """What the parts of one response agree on."""
    return Detector._make(own[0] if len(set(own)) == 1 else None for own in zip(*detectors, strict=True))


def check_same_detector(name: str, detector: Detector, other_name: str, other: Detector) -> None:
    for one, another, (wording, keywords) in zip(detector, other, _DESCRIPTIONS, strict=True):
        if None not in (one, another) and one != another:
            raise InputError(
                f"{name} is for {wording.format(one)}, but {other_name} is for {wording.format(another)} "
                f"({keywords}). Pass the files that were made for this spectrum, or correct the keyword."
            )


def _integer(table: FitsTable, key: str, row: int | None) -> int | None:
    with suppress(ValueError, OverflowError, IndexError):  # blank, or free text such as "1-8"
        return int(table.cell(key, row - 1)[0] if row and table.has(key) else float(table.header.text(key)))
    return None
