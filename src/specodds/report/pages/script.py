"""The Python that repeats a result of the library."""

import math
from collections.abc import Collection, Iterable, Mapping, Set
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from types import FunctionType
from typing import Any

from specodds.data import Spectrum
from specodds.data.axis import ENERGY
from specodds.data.file_parts import selector_of
from specodds.data.input_file import InputFile
from specodds.data.reloading import load_keywords
from specodds.frequentist.fitting import Fit
from specodds.inference.result import Call, Result, is_ours
from specodds.models import Model
from specodds.models.components import COMPONENTS
from specodds.models.model import Component
from specodds.models.registry import Maker
from specodds.models.sherpa_model import WRAPPED
from specodds.report.pages.provenance import short_names

UNKNOWN = "..."
"""In place of what was made in Python, and so cannot be written down."""


class Script:
    def __init__(self, result: Result, files: Iterable[tuple[str, str]]) -> None:
        """`files` are the paths and checksums of the inputs."""
        self._names = short_names(files)
        self._spectra: dict[Spectrum, str] = {}
        self.is_complete = True
        analysis = self._source(result)
        loads = [f"{name} = {self._load(spectrum)}" for spectrum, name in self._spectra.items()]
        self.text = "\n".join(["import specodds as so", "", *loads, f"result = {analysis}"])

    def _source(self, value: Any) -> str:
        match value:
            case Spectrum():
                number = len(self._spectra) + 1
                return self._spectra.setdefault(value, f"data{number if number > 1 else ''}")
            case Fit():
                more = f".with_quantities({self._unknown()})" if value.quantities else ""
                return self._call(_fit_call(value)) + more
            case Result():
                return self._call(value._call) if value._call else self._unknown()
            case Maker():
                return self._source(value())
            case Model():
                return repr(repr(value)) if all(map(has_text, value.components)) else self._unknown()
            case FunctionType(__name__=name) if is_ours(value):
                return f"so.{name}"
            case PathLike():
                return repr(Path(value).name)
            case None | bool():
                return repr(value)
            case str():
                return repr(str(value))
            case Integral():
                return str(value)
            case Real():
                return repr(float(value)) if math.isfinite(value) else f"float('{value}')"
            case Mapping():
                return (
                    "{" + ", ".join(f"{self._source(k)}: {self._source(v)}" for k, v in value.items()) + "}"
                )
            case Collection():
                items = sorted(value) if isinstance(value, Set) else value
                return f"[{', '.join(map(self._source, items))}]"
        return self._unknown()

    def _unknown(self) -> str:
        self.is_complete = False
        return UNKNOWN

    def _call(self, call: Call) -> str:
        arguments = [self._source(argument) for argument in call.arguments]
        arguments += [
            f"{key}={self._source(value)}" for key, value in call.keywords.items() if value is not None
        ]
        _, is_method, name = call.name.rpartition(".")
        return f"{arguments.pop(0) if is_method else 'so'}.{name}({', '.join(arguments)})"

    def _name(self, file: InputFile) -> str:
        return self._names[file.path] + selector_of(file)

    def _load(self, spectrum: Spectrum) -> str:
        file = spectrum.source.file
        if file is None or spectrum.amended:
            return self._unknown()
        text = self._call(Call("load", (self._name(file),), load_keywords(spectrum, self._name)))
        if ranges := spectrum.provenance()["ranges"]:
            text += f".select({', '.join(map(self._source, ranges if ranges[1:] else ranges[0]))})"
        if spectrum.channels:
            text += f".select_channels({', '.join(map(self._source, spectrum.channels))})"
        if spectrum.axis != ENERGY.quantity:
            text += f".with_axis({spectrum.axis!r})"
        if spectrum.redshift is not None:
            text += f".with_redshift({spectrum.redshift!r})"
        if spectrum.systematic is not None:
            text += f".with_systematic({spectrum.systematic!r})"
        stated, arfs = spectrum.calibration, list(map(self._name, spectrum.calibration.files))
        calls = {"gain": stated.gain, "area_error": stated.area_error, "arfs": arfs, "stat": spectrum.stat}
        text += "".join(f".with_{name}({value!r})" for name, value in calls.items() if value)
        return text + (f".group({spectrum.grouping!r})" if spectrum.grouping else "")


def _fit_call(fit: Fit) -> Call:
    """A fit holds all that went into it."""
    analysis = fit.analysis
    data = analysis.spectra if analysis.spectra[1:] else analysis.spectra[0]
    keywords = {"stat": analysis.stat, "background_model": analysis.background_model, "seed": fit.seed}
    return Call("fit", (data, analysis.model), keywords)


def has_text(part: Component) -> bool:
    """Whether it reads back from its printed form, as ours and those of XSPEC's library do."""
    kind = part.component_type
    if kind.foreign:
        return "xspec" in kind.options and kind.description != WRAPPED
    return kind.name in COMPONENTS
