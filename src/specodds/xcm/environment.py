"""The settings that XSPEC keeps for all components, and that here are options of each."""

import re
from dataclasses import dataclass, field, replace

from specodds.exceptions import InputError
from specodds.models.components import COMPONENTS, find_maker
from specodds.models.model import Component, Model
from specodds.models.plasma.database import VERSION
from specodds.models.xspec.makers import installed, library_maker
from specodds.models.xspec.options import COSMOLOGY
from specodds.models.xspec_names import XSPEC_MODELS
from specodds.xcm.script import Line

USES_CROSS_SECTIONS = re.compile(r"z?(phabs|pcfabs)")
_STRINGS = {
    r"POW_": r"z?(powerla?w|bknpower|bkn2pow|cutoffpl)",
    r"APEC(?!MULTITHREAD)": r"b?v?apec",
    r"TBABS": r"z?tb.*",
}
"""The strings of `xset` that XSPEC's forms of our components read."""
_USUAL_STRINGS = {("APECROOT", VERSION), ("APECTHERMAL", "no"), ("APECNOLINES", "no"), ("TBABSVERSION", "2")}


def takes_abundances(name: str) -> bool:
    """`wabs` has its own, whatever XSPEC's table is."""
    return name in COMPONENTS and len(COMPONENTS[name].choices.get("abundances", ())) > 1


@dataclass
class Environment:
    abundances: str = "angr"
    cross_sections: str = "vern"
    cosmology: tuple[float, ...] = COSMOLOGY
    strings: dict[str, str] = field(default_factory=dict)
    lines: dict[str, Line] = field(default_factory=dict)
    """Where each was set, by command or by the string's name."""

    def component(self, word: str) -> Component:
        """Ours if it can honour these settings, and else that of XSPEC's library."""
        try:
            name = find_maker(word).name
        except InputError:  # XSPEC takes the first that begins so
            if not (name := next((own for own in installed() if own.startswith(word.lower())), "")):
                raise
        if name in COMPONENTS and name not in XSPEC_MODELS:
            raise InputError(f"XSPEC has no component {word}. Correct it, or give the model as --model.")
        if name in COMPONENTS and not (obstacle := self._obstacle(name)):
            return COMPONENTS[name](**({"abundances": self.abundances} if takes_abundances(name) else {}))
        if name in COMPONENTS and obstacle and not installed():
            raise obstacle.fault(
                f"The built-in {name} cannot honour this. Install XSPEC's library of models, which then "
                "serves, or remove the line and accept the difference."
            )
        return library_maker(name)(
            abundances=self.abundances,
            cross_sections=self.cross_sections,
            cosmology=self.cosmology,
            xset=self.strings,
        )

    def _obstacle(self, name: str) -> Line | None:
        if takes_abundances(name) and self.abundances not in COMPONENTS[name].choices["abundances"]:
            return self.lines["abund"]
        if USES_CROSS_SECTIONS.fullmatch(name) and self.cross_sections != "vern":
            return self.lines["xsect"]
        if name == "clumin" and self.cosmology != COSMOLOGY:
            return self.lines["cosmo"]
        for key, value in self.strings.items():
            reads = any(re.match(start, key) and re.fullmatch(own, name) for start, own in _STRINGS.items())
            if reads and (key, value.lower()) not in _USUAL_STRINGS:
                return self.lines[key]
        return None

    def imposed_on(self, model: Model) -> Model:
        """Another model with the session's abundances and cross-sections."""

        def change(part: Component) -> Component:
            kind = part.component_type
            if kind.file or kind.name not in XSPEC_MODELS:
                return part
            if kind.foreign or "xspec" in kind.options:
                options = {"abundances": self.abundances, "cross_sections": self.cross_sections}
                made = library_maker(kind.name)(**{**kind.options, **options})
            elif takes_abundances(kind.name):
                made = self.component(kind.name)
            else:
                return part
            return replace(made.set(**part.settings), name=part.name)

        return model.map(change)
