"""The packaged list of lines and edges, and how their names may be spelt."""

import csv
import difflib
import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from specodds.exceptions import InputError
from specodds.models.plasma.elements import SYMBOLS

_GREEK = {
    "alpha": "a",
    "beta": "b",
    "gamma": "g",
    "delta": "d",
    "α": "a",
    "β": "b",
    "γ": "g",
    "δ": "d",
    "å": "a",
}
_OTHER_LETTERS = {"w": "r", "x": "i", "y": "i", "z": "f"}
_NAME = re.compile(rf"\s*({'|'.join(SYMBOLS)}|Au|Cs|I)[\s_-]*[IVXKLM\d][^(*]*", re.IGNORECASE)


class Transition(NamedTuple):
    line: str
    """Its own name, such as Fe XXVI Lyα1."""
    name: str
    """What it is commonly called, such as Fe XXVI Lyα."""
    multiplet: str
    """What it is called together with its neighbours, such as Fe XXV Heα or Fe L."""
    kind: str
    """`plasma`, `fluorescence`, `instrumental` (the fluorescence of a rare element) or `edge`."""
    energy: float
    """keV, at rest."""
    strength: float
    """For a plasma line, its peak emissivity in photons cm³/s at solar abundance. For fluorescence, the
    photons for each vacancy."""
    kT: float
    """keV, where a plasma line peaks; else 0."""
    resonance: bool
    """Whether an ion in its ground state absorbs it."""

    @property
    def element(self) -> str:
        return self.line.split()[0]

    @property
    def species(self) -> str:
        """The ion, or for fluorescence the element."""
        return " ".join(self.line.split()[:2]) if self.kind == "plasma" else self.element


@cache
def transitions() -> tuple[Transition, ...]:
    """In rising energy."""
    text = files("specodds.models.named").joinpath("line_list.csv").read_text(encoding="utf-8")
    return tuple(
        Transition(line, name, multiplet, kind, float(energy), float(strength), float(kT), resonance == "1")
        for line, name, multiplet, kind, energy, strength, kT, resonance in csv.reader(text.splitlines()[1:])
    )


def in_ascii(name: str) -> str:
    """For tables, since FITS holds nothing else. It is a spelling that `parts_of` reads."""
    return name.translate(str.maketrans("αβγδÅ", "abgdA"))


def looks_like_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def parts_of(text: str) -> dict[str, tuple[Transition, ...]]:
    """The lines of each part of a name such as `Fe XXV+XXVI`, by that part's proper spelling. A part may
    leave out the element or ion of the one before."""
    parts: dict[str, tuple[Transition, ...]] = {}
    prefixes = [""]
    for word in text.split("+"):
        known = (_spellings().get(_key(f"{prefix} {word}")) for prefix in prefixes if word.strip())
        if not (found := next(filter(None, known), None)):
            raise _unknown(word.strip() or text, prefixes)
        name, lines = found
        if set(lines) & {line for earlier in parts.values() for line in earlier}:
            raise InputError(f"{text} holds {name} twice. Remove one.")
        parts[name] = lines
        prefixes = ["", lines[0].element, lines[0].species]
    return parts


def _unknown(word: str, prefixes: list[str]) -> InputError:
    spelt = word if looks_like_name(word) else f"{prefixes[-1]} {word}"
    keys = difflib.get_close_matches(_key(spelt), _spellings(), n=6)
    nearest = list(dict.fromkeys(_spellings()[key][0] for key in keys))[:3]
    hint = f" Did you mean {' or '.join(nearest)}?" if nearest else ""
    return InputError(f"There is no line {word} in the list.{hint} `specodds names` lists the names.")


def _key(name: str) -> str:
    """Case and spaces do not matter, except that O VII i is not O VIII."""
    key = re.sub(r"([\s_-]+[iI]|(?<=[IVX])i)$", ":i", name.strip()).lower()
    for letter, plain in _GREEK.items():
        key = key.replace(letter, plain)
    return re.sub(r"[\s_-]", "", key)


@cache
def _spellings() -> dict[str, tuple[str, tuple[Transition, ...]]]:
    groups: dict[str, list[Transition]] = {}
    for line in transitions():
        names = {line.line, line.name}
        if line.line[-2:] in (" w", " x", " y", " z"):
            names |= {line.multiplet, line.species, f"{line.species} {_OTHER_LETTERS[line.line[-1]]}"}
        elif line.name.endswith("Lyα"):
            names.add(line.species)
        for name in names if line.kind != "edge" else ():
            groups.setdefault(name, []).append(line)
    return {_key(name): (name, tuple(lines)) for name, lines in groups.items()}
