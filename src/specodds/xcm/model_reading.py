"""From a session's commands for its model to a `Model`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from specodds.exceptions import InputError
from specodds.models import Model, parse
from specodds.models.components import COMPONENTS
from specodds.models.layout import Layout
from specodds.models.model import Component
from specodds.models.settings import Each, Setting, Value, fixed, free
from specodds.xcm.environment import Environment
from specodds.xcm.parameters import Parameters
from specodds.xcm.places import Places
from specodds.xcm.script import Line, require_literal

_TOKEN = re.compile(r"\s*(?:(?P<name>\w+)(?:\s*\{(?P<file>[^{}]*)\})?|(?P<sign>[-+*()])|(?P<other>\S))")
TABLES = ("atable", "mtable", "etable")


class ModelCommands:
    """They are followed only if the model is wanted, since --model can stand in for one that is refused."""

    def __init__(self, line: Line, places: Places, groups: int) -> None:
        """`groups` is the number of data groups that there are at that line."""
        self.line, self._groups, self._places = line, groups, places
        self._text = re.sub(r"^1:\w+\s", "", line.rest)
        self._tables = {
            own["file"]: places.stated(own["file"].strip()) for own in _tokens(line) if own["file"]
        }
        self.changes: list[tuple[str, Line]] = []

    def model(self, environment: Environment, groups: Sequence[int]) -> Model:
        """For spectra in these data groups, from 0."""
        with self.line.blamed():
            model = self._expression(environment)
            parts = model.named().components
            specs = [(f"{part.name}.{s.name}", s) for part in parts for s in part.component_type.parameters]
            parameters = Parameters(specs)
            answers = max(
                (n for n, own in enumerate(self.line.answers, 1) if own.text.strip("/*")), default=1
            )
            groups = groups or range(-(-answers // len(specs)))  # a model that was saved without its data
            for group in range(self._groups or (1 if answers <= len(specs) else max(groups) + 1)):
                parameters.add_group(self.line if group else None)
            parameters.answer(range(len(parameters.rows)), self.line)
            while parameters.groups <= max(groups):
                parameters.add_group(self.line)
        for command, line in self.changes:
            with line.blamed():
                parameters.apply(command, line)
        with self.line.blamed():
            settings = iter(parameters.settings(groups))
            model = model.map(lambda part: _with_settings(part, settings))
            Layout(model.named().components, len(groups), (1.0, 2.0))  # so that its errors name the line
        return model

    def _expression(self, environment: Environment) -> Model:
        require_literal(self._text)
        text = ""
        for token in _TOKEN.finditer(self._text):
            if token["other"] or token["sign"] == "-":
                raise InputError(f"A model cannot hold {token[0].strip()}. Write it like tbabs(po + gauss).")
            is_adjacent = text and text[-1] not in "+*(" and token["sign"] in (None, "(")
            text += "*" * bool(is_adjacent) + (token["sign"] or repr(self._component(token, environment)))
        return parse(text)

    def _component(self, token: re.Match[str], environment: Environment) -> Component:
        if token["file"] is None:
            return environment.component(token["name"])
        if not (kinds := [kind for kind in TABLES if kind.startswith(token["name"].lower())]):
            raise InputError(f"{token['name']} takes no file. Use one of {', '.join(TABLES)}.")
        return COMPONENTS[kinds[0]](self._places.find(self._tables[token["file"]], ".mod"))


def _with_settings(part: Component, settings: Iterator[Setting]) -> Component:
    """Takes its own from the `settings`. One that says nothing has no text."""
    own = {spec.name: next(settings) for spec in part.component_type.parameters}
    for key, given in own.items():
        if isinstance(given, Each):
            own[key] = Each(tuple(free() if one == Value() else one for one in given.settings))
    usual = {spec.name: Value() if spec.free else fixed() for spec in part.component_type.parameters}
    return replace(part, settings={key: given for key, given in own.items() if given != usual[key]})


def _tokens(line: Line) -> list[re.Match[str]]:
    return list(_TOKEN.finditer(line.rest))
