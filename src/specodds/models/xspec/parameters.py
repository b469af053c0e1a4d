"""What a fit needs to know of a library model's parameters, inferred from their names, units and limits."""

import keyword
import math
import re
from collections.abc import Collection
from dataclasses import replace

from specodds.models.component_type import REDSHIFT, Spec, norm
from specodds.models.xspec.model_dat import Declared, Entry

_LOCATION = re.compile(r"line_?e|eline|erest|.*edgee?|energy|breake\d?|cutoffe")
_WIDTH = re.compile(r"sigma|width\d?|sig_6kev")
_REDSHIFT = re.compile(r"redshift|z|zshift")
_PHOTON_INDEX = re.compile(r"phoinde?x\d?|gamma(\d|_\w+)?")
_COLUMN = re.compile(r"nh|column")
_DEPTH = re.compile(r"maxtau|strength|depth0|cvrfract|pcf|e_bmv")
_SPREAD = 30.0  # factor each way from a scale's default, in which starting values are looked for


def specs_of(entry: Entry, reserved: Collection[str]) -> tuple[Spec, ...]:
    """Names are changed as far as needed to be distinct keywords: `kT.cc` is `kT_cc`, `break` is `break_`."""
    last = [norm("")] if entry.kind == "add" else []
    taken = {*reserved, *(spec.name for spec in last)}
    specs = []
    for declared in entry.parameters:
        name = re.sub(r"[^A-Za-z0-9_]+", "_", declared.name).strip("_")
        name = name if name.isidentifier() else f"p{name}"
        while keyword.iskeyword(name) or name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        specs.append(_spec(name, declared, entry))
    return (*specs, *last)


def _spec(name: str, declared: Declared, entry: Entry) -> Spec:
    default, (least, most), word = declared.default, declared.hard, name.lower()
    # Some defaults lie beyond their own limits, which then are those of another unit.
    limits = least if least <= default else -math.inf, most if default <= most else math.inf
    unit = "keV" if declared.unit.lower() == "kev" else declared.unit
    spec = Spec(name, default, limits, unit=unit, free=declared.free, is_fragile=True)
    is_factor = entry.kind == "mul" and least <= 0
    if least == most:
        return spec
    if _LOCATION.fullmatch(word) and unit in ("keV", "km/s"):  # vlorabs has its energy's unit wrong
        return replace(spec, unit="keV", role="location")
    if word == "e0" and entry.kind == "mul":
        return replace(spec, role="location")
    if _WIDTH.fullmatch(word) and unit == "keV":
        return replace(spec, role="width", logarithmic=True)
    if _REDSHIFT.fullmatch(word):
        return replace(spec, typical=REDSHIFT.typical)
    if _PHOTON_INDEX.fullmatch(word) and not unit and 1 <= default <= 3 and most <= 10:
        return replace(spec, typical=(max(least + 0.1, 0.5), 3.5))
    if _COLUMN.fullmatch(word) and unit == "10^22":
        return replace(spec, typical=(0.01, 100.0), logarithmic=True, vanishes_at=0.0 if is_factor else None)
    if _DEPTH.fullmatch(word) and is_factor:
        return replace(spec, typical=None if unit == "keV" else (0.0, min(most, 2.0)), vanishes_at=0.0)
    return _by_limits(spec, *(declared.soft if limits == declared.hard else limits))


def _by_limits(spec: Spec, bottom: float, top: float) -> Spec:
    """A positive parameter whose soft limits span decades is a scale. Any other keeps near its default."""
    default = spec.default
    if bottom >= 0 and default > 0 and top > (_SPREAD * bottom if bottom else 10 * default):
        typical = max(bottom, default / _SPREAD), min(top, default * _SPREAD)
        return replace(spec, typical=typical, logarithmic=True)
    reach = 2 * max(abs(default), 1.0) if spec.unit not in ("deg", "km/s") else 1000.0
    margin = 0.02 * min(top - bottom, reach)  # many models are singular at their limits
    low, high = max(bottom + margin, default - reach), min(top - margin, default + reach)
    return replace(spec, typical=(min(low, default), max(high, default)))
