"""The built-in components by name."""

import math
from typing import Any

from specodds.exceptions import InputError, suggestion
from specodds.models.library import MAKERS
from specodds.models.marks import particle, prefit
from specodds.models.named.component import atomic
from specodds.models.registry import Maker
from specodds.models.table import atable, etable, mtable
from specodds.models.xspec.makers import installed, library_maker
from specodds.models.xspec_names import XSPEC_MODELS

COMPONENTS: dict[str, Maker] = {
    maker.name: maker for maker in (*MAKERS, atomic, atable, mtable, etable, particle, prefit)
}
_HABITS = {
    "po": "powerlaw",
    "pl": "powerlaw",
    "bb": "bbody",
    "ga": "gaussian",
    "zpowerlaw": "zpowerlw",
    "zgaussian": "zgauss",
    "lorentzian": "lorentz",
}
"""Usual names that are ambiguous as abbreviations, or are none."""
_FIRST_CHOICES = """
    powerlaw zpowerlw cutoffpl bknpower logpar polynomial bbody bbodyrad diskbb gaussian zgauss lorentz
    tbabs ztbabs tbpcf phabs wabs gabs edge constant gsmooth zashift vashift partcov atable mtable etable
"""
"""An abbreviation of one of these keeps its meaning, whatever else begins alike."""


def find_maker(name: str) -> Maker:
    """Our component with this name or unambiguous abbreviation, in any letter case, or else XSPEC's."""
    prefix, _, word = name.lower().rpartition(".")
    if prefix == "xspec":
        return library_maker(word)
    word = _HABITS.get(name.lower(), name.lower())
    if word in COMPONENTS:
        return COMPONENTS[word]
    if word in XSPEC_MODELS and not installed() and word.removeprefix("z") in COMPONENTS:
        raise InputError(
            f"specodds has no {name}, but any component takes a redshift: {word[1:]}(Redshift=0.1)."
        )
    if word in XSPEC_MODELS or word in installed():
        return library_maker(word)
    for names in (_FIRST_CHOICES.split(), COMPONENTS):
        longer = [known for known in names if len(word) > 1 and known.startswith(word)]
        if len(longer) > 1:
            raise InputError(f"{name} could mean {' or '.join(longer)}. Give the full name.")
        if longer:
            return COMPONENTS[longer[0]]
    hint = suggestion(name, COMPONENTS)
    if not hint.startswith("Did") and (other := suggestion(name, XSPEC_MODELS)).startswith("Did"):
        hint = other
    raise InputError(f"There is no component {name}. {hint}")


def catalogue() -> list[dict[str, Any]]:
    """The built-in components as JSON-ready data. A limit of None means that there is none."""
    return [described(maker) for maker in COMPONENTS.values()]


def described(maker: Maker) -> dict[str, Any]:
    """One entry of the catalogue."""
    outline = maker.outline()
    return {
        "name": maker.name,
        "additive": outline.additive,
        "convolution": outline.convolution,
        "description": outline.description,
        "options": [
            {
                "name": option,
                "default": outline.options.get(option),
                "choices": [*maker.choices.get(option, ())],
            }
            for option in maker.options
        ],
        "parameters": [
            {
                "name": spec.name,
                "default": spec.default,
                "unit": spec.unit,
                "limits": [limit if math.isfinite(limit) else None for limit in spec.limits],
                "free": spec.free,
            }
            for spec in outline.parameters
        ],
    }
