"""A model as XSPEC's commands."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from specodds.exceptions import InputError
from specodds.models.component_type import Spec
from specodds.models.components import COMPONENTS
from specodds.models.layout import Layout, Parameter
from specodds.models.model import Bracket, Component, Model, Product, Sum, meanings
from specodds.models.plasma.database import VERSION
from specodds.models.settings import Value
from specodds.models.xspec_names import XSPEC_MODELS
from specodds.xcm.environment import USES_CROSS_SECTIONS, takes_abundances
from specodds.xcm.model_reading import TABLES
from specodds.xcm.script import quoted

_NO_LIMIT = 1e24


def settings_lines(model: Model) -> list[str]:
    """XSPEC has one table of abundances, and so on, for all components."""
    chosen: dict[str, tuple[str, str]] = {}
    for part in model.components:
        for command, value in _settings(part):
            other, earlier = chosen.setdefault(command, (part.name, value))
            if earlier != value:
                raise InputError(
                    f"{other} needs XSPEC's {command} to be {earlier} and {part.name} needs {value}, but it "
                    "has one for all components. Give both the same option, as in tbabs(abundances=angr)."
                )
    usual = {"abund": "angr", "xsect": "vern", "cosmo": "70 0 0.73"}
    return [f"{key} {value}" for key, value in (usual | {key: own[1] for key, own in chosen.items()}).items()]


def _settings(part: Component) -> Iterator[tuple[str, str]]:
    kind, options = part.component_type, part.component_type.options
    if "xspec" in options:
        if "local" in options or not str(options["abundances"]).isalnum():
            raise _lacking(f"the local package or list of abundances of {part.name}", "Fit without it")
        yield from (("abund", str(options["abundances"])), ("xsect", str(options["cross_sections"])))
        if "cosmology" in options:
            yield "cosmo", str(options["cosmology"])
        for pair in filter(None, str(options.get("xset", "")).split("; ")):
            key, _, value = pair.partition("=")
            yield f"xset {quoted(key)}", quoted(value)
    elif takes_abundances(kind.name):
        yield "abund", str(options["abundances"])
        if USES_CROSS_SECTIONS.fullmatch(kind.name):
            yield "xsect", "vern"
    if "atomdb" in options or kind.name.endswith("apec"):
        yield "xset APECROOT", quoted(str(options.get("atomdb", VERSION)))


def _lacking(what: str, remedy: str) -> InputError:
    return InputError(f"An XSPEC session cannot hold {what}. {remedy}.")


def expression(model: Model, folder: Path) -> str:
    """Table models are named from `folder`."""

    def inner(part: Model) -> str:
        text = expression(part, folder)
        return f"({text})" if isinstance(part, Sum | Product) else text

    if isinstance(model, Sum):
        return " + ".join(expression(part, folder) for part in model.parts)
    if isinstance(model, Product | Bracket):
        text = "*".join(map(inner, model.parts))
        return f"({text})" if isinstance(model, Bracket) else text
    assert isinstance(model, Component)
    kind = model.component_type
    if kind.name in TABLES and kind.file:
        path = os.path.relpath(Path(kind.file.path).resolve(), folder)
        if not re.fullmatch(r"[\w./+-]+", path):
            raise _lacking(f"the name {path} in a model", "Give that file a name without spaces or signs")
        return f"{kind.name}{{{path}}}"
    if "xspec" not in kind.options and (kind.foreign or kind.name not in XSPEC_MODELS):
        raise _lacking(f"{kind.name}, which XSPEC lacks", "Fit a model of XSPEC's components")
    if "sources" in kind.options:
        raise _lacking(f"{kind.name}'s sources=", f"Put {kind.name} before just the sources that it measures")
    return kind.name


def xspec_specs(part: Component) -> list[Spec]:
    """Here any component takes a redshift."""
    kind = part.component_type
    if "xspec" in kind.options:
        added = [spec for spec in kind.parameters if spec.role == "redshift"]
    else:
        own = COMPONENTS[kind.name](kind.file.path) if kind.name in TABLES and kind.file else None
        names = [spec.name for spec in (own or COMPONENTS[kind.name]()).component_type.parameters]
        added = [spec for spec in kind.parameters if spec.name not in names]
    for spec in added:
        given = part.settings.get(spec.name, Value())
        if not isinstance(given, Value) or given.free or given.value:
            raise _lacking(f"{part.name}.{spec.name}", "Use the component's z form, or zashift or zmshift")
    return [spec for spec in kind.parameters if spec not in added]


def parameter_lines(
    layout: Layout, values: dict[str, float], names: list[str], newpar: str
) -> tuple[list[str], list[str]]:
    """The answers to the prompts for these parameters, and the commands that then link them. A name that
    repeats is shared by data groups."""
    answers, links = [], []
    for place, name in enumerate(names):
        parameter = layout.parameters[name]
        if names.index(name) < place:
            answers.append(f"= p{names.index(name) + 1}")
            continue
        answers.append(_numbers(layout, parameter, values[name]))
        if tie := parameter.tie:
            own = f"{tie.target}[{parameter.spectrum}]"
            target = layout.find(own if meanings(own, layout.parameters) else tie.target)
            if target not in names:
                raise _lacking(f"the tie of {name} to {target}", "Free or fix it")
            factor = "" if tie.factor == 1 else f"*({real(tie.factor)})"
            offset = f" {'+' if tie.offset > 0 else '-'} {real(abs(tie.offset))}" if tie.offset else ""
            links.append(f"{newpar} {place + 1} = p{names.index(target) + 1}{factor}{offset}")
    return answers, links


def _numbers(layout: Layout, parameter: Parameter, value: float) -> str:
    spec = parameter.spec
    if spec.limits[0] == spec.limits[1]:  # a switch
        return f"{value:>24.17g}"
    lower, upper = min(parameter.lower, value), max(parameter.upper, value)
    if parameter.free:
        lower, upper = layout.bounds[:, layout.names.index(parameter.name)]
    lower, upper = (end if math.isfinite(end) else math.copysign(_NO_LIMIT, end) for end in (lower, upper))
    step = float(f"{abs(value) / 1000 or 0.001:.1g}") * (1 if parameter.free else -1)
    return f"{real(value):>24}" + "".join(f" {real(own):>9}" for own in (step, lower, lower, upper, upper))


def real(number: float) -> str:
    """Exact, and with a point, since in a link XSPEC takes a whole number for a parameter."""
    text = repr(float(number))
    return text if "." in text else np.format_float_scientific(number, trim="0")
