"""Starting values: those that a model states, and a model with others in their place."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count, takewhile

from specodds.models.component_type import Spec
from specodds.models.model import Component, Model
from specodds.models.priors import Normal, Prior
from specodds.models.settings import Each, Setting, Single, Tie, Value


def with_starts(model: Model, values: Mapping[str, float]) -> Model:
    """Each free parameter that `values` names starts there, or as near as its bounds allow."""
    named = iter(model.named().components)

    def start(part: Component) -> Component:
        framed, settings = next(named), dict(part.settings)
        for spec in part.component_type.parameters:
            given = framed.settings.get(spec.name, Value())
            found = _values_for(framed.name, spec.name, values)
            if found and (started := _started(given, spec, found)) != given:
                settings[spec.name] = started
        return replace(part, settings=settings)

    return model.map(start)


def stated_values(model: Model) -> dict[str, float]:
    """By full name, the values at which the model's text starts or fixes its parameters."""

    def singles() -> Iterator[tuple[str, Single]]:
        for part in model.named().components:
            for key, given in part.settings.items():
                if isinstance(given, Each):
                    yield from ((f"{part.name}.{key}[{n}]", own) for n, own in enumerate(given.settings, 1))
                else:
                    yield f"{part.name}.{key}", given

    numbers = {
        name: given.value if isinstance(given, Value) and given.start is None else given.start
        for name, given in singles()
        if not isinstance(given, Tie)
    }
    return {name: value for name, value in numbers.items() if value is not None}


def _values_for(component: str, parameter: str, values: Mapping[str, float]) -> list[float]:
    """One, or one for each spectrum. A `gaussian` becomes `gaussian_1` when a second joins it."""
    for owner in (component, component.removesuffix("_1"), f"{component}_1"):
        name = f"{owner}.{parameter}"
        if name in values:
            return [values[name]]
        if names := list(takewhile(values.__contains__, (f"{name}[{n}]" for n in count(1)))):
            return [values[own] for own in names]
    return []


def _started(given: Setting, spec: Spec, values: list[float]) -> Setting:
    if not isinstance(given, Each):
        return _single(given, spec, values[0])
    spectra = range(max(len(given.settings), len(values)))
    pairs = ((given.settings[: n + 1][-1], values[: n + 1][-1]) for n in spectra)
    return Each(tuple(_single(own, spec, value) for own, value in pairs))


def _single(given: Single, spec: Spec, value: float) -> Single:
    if isinstance(given, Prior):
        support = given.within(*spec.limits) if isinstance(given, Normal) else given
        return replace(given, start=min(max(value, support.lower), support.upper))
    if isinstance(given, Tie) or not (spec.free if given.free is None else given.free):
        return given
    lower = spec.limits[0] if given.lower is None else given.lower
    upper = spec.limits[1] if given.upper is None else given.upper
    value = min(max(value, lower), upper)
    if spec.role == "location" and given.value is None:  # a value would end the search for the feature
        return replace(given, free=True, start=value)
    return replace(given, value=value)
