"""Resolve a model's settings into one vector of free parameters, shared by all spectra."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from specodds.arrays import Floats, read_only
from specodds.exceptions import InputError, suggestion
from specodds.models.component_type import COSMOLOGICAL, Role, Shift, Spec
from specodds.models.model import Component, meanings
from specodds.models.priors import Normal, Prior
from specodds.models.settings import Each, Single, Tie, Value


@dataclass(frozen=True)
class Parameter:
    component: str
    spec: Spec
    spectrum: int | None
    """Counted from 1, if each spectrum has a parameter of its own."""
    value: float
    """The fixed value, or where a fit starts."""
    free: bool
    lower: float
    upper: float
    chosen: bool
    """Whether the user gave `value`."""
    prior: Prior | None = None
    tie: Tie | None = None
    stretch: float = 1.0
    """The band is this much higher in its component's frame, by the shifts that the user gave."""
    placed: bool = False
    """Whether `value` says where the user means a feature to be, and is not merely a start."""

    @property
    def name(self) -> str:
        return f"{self.component}.{self.spec.name}" + (f"[{self.spectrum}]" if self.spectrum else "")

    @property
    def is_listed(self) -> bool:
        """The amplitudes of an area error's modes are many and say nothing, so only who asks gets them."""
        return self.spec.role != "area"


class Link(NamedTuple):
    """A parameter's value: `factor` × x[`index`] + `offset`, or just `offset` where `index` is −1."""

    index: int  # type: ignore[assignment]  # hides tuple.index, which nothing needs
    factor: float
    offset: float

    def at(self, x: Floats) -> Floats:
        if self.index < 0:
            return np.full(x.shape[:-1], self.offset)
        scaled = self.factor * x[..., self.index]
        return scaled + self.offset if self.offset else scaled


class Frame(NamedTuple):
    """The shifts between a component and the observer, each with its parameter."""

    shifts: tuple[tuple[Shift, Link], ...]

    @property
    def varying(self) -> set[int]:
        return {link.index for _, link in self.shifts if link.index >= 0}

    def stretch(self, x: Floats) -> Floats:
        """The emitted energy over the observed."""
        return math.prod(
            (shift.stretch(link.at(x)) for shift, link in self.shifts), start=np.ones(x.shape[:-1])
        )

    def dimming(self, x: Floats, per_kev: bool) -> Floats | None:
        """The emitted photons over the observed, if they differ. Time dilation slows them, and per keV the
        narrower bins make up for that."""
        acting = Frame(tuple(pair for pair in self.shifts if pair[0].dilates != per_kev))
        return acting.stretch(x) ** (-1 if per_kev else 1) if acting.shifts else None


class Layout:
    """Where each parameter of some named components stands in the vector x.

    x holds the free parameters, then those named in `given`: values that vary from row to row of a
    batch but are never fitted, such as the energy in a scan.
    """

    def __init__(
        self,
        components: Sequence[Component],
        spectra: int,
        band: tuple[float, float],
        given: Sequence[str] = (),
    ) -> None:
        self.band = band
        self.parameters = {
            parameter.name: parameter
            for component in components
            for spec in component.component_type.parameters
            for parameter in _declare(component, spec, spectra, band)
        }
        self.free = tuple(p for p in self.parameters.values() if p.free and p.name not in given)
        self.names = (*(p.name for p in self.free), *given)
        self.links = {name: self._resolve(name, ()) for name in self.parameters}

    def find(self, name: str) -> str:
        """The full name that a user means by `name`, in any letter case; the component may be left out."""
        matches = meanings(name, self.parameters)
        if not matches and meanings(f"{name}[1]", self.parameters):
            raise InputError(
                f"Each spectrum has its own {name}. Name one, as in {name}[1]; or, to tie to it in every "
                f"spectrum, write each({name})."
            )
        if len(matches) > 1:
            raise InputError(f"{name} could mean {' or '.join(matches)}. Give the full name.")
        if not matches:
            raise InputError(f"The model has no parameter {name}. {suggestion(name, self.parameters)}")
        return matches[0]

    def link(self, component: Component, spec: Spec, spectrum: int) -> Link:
        """A convolved term names its parameters in full, as they are those of several components."""
        name = spec.name if "." in spec.name else f"{component.name}.{spec.name}"
        return self.links[name if name in self.links else f"{name}[{spectrum + 1}]"]

    def frame(self, component: Component, spectrum: int) -> Frame:
        links = ((shift, self.link(owner, spec, spectrum)) for shift, owner, spec in _shifts(component))
        return Frame(tuple(links))

    def columns_with(self, *roles: Role) -> list[int]:
        """The free parameters that have one of these roles."""
        return [index for index, parameter in enumerate(self.free) if parameter.spec.role in roles]

    def columns_of(self, component: str) -> list[int]:
        return [index for index, parameter in enumerate(self.free) if parameter.component == component]

    def values(self, x: Floats) -> dict[str, float]:
        """Every parameter's value, fixed and tied ones too."""
        return {name: float(link.at(x)) for name, link in self.links.items()}

    @cached_property
    def start(self) -> Floats:
        return read_only(np.clip(np.array([p.value for p in self.free], dtype=float), *self.bounds))

    @cached_property
    def bounds(self) -> Floats:
        """(2, free): lower and upper bounds, which also keep tied parameters inside their domains."""
        bounds = np.array([[p.lower for p in self.free], [p.upper for p in self.free]], dtype=float)
        for name, (index, factor, offset) in self.links.items():
            parameter = self.parameters[name]
            if parameter.tie and 0 <= index < len(self.free):
                ends = parameter.spec.limits if parameter.spec.is_fragile else parameter.spec.domain
                low, high = sorted((end - offset) / factor for end in ends)
                bounds[:, index] = np.clip(bounds[:, index], low, high)
                if bounds[0, index] >= bounds[1, index]:
                    raise InputError(
                        f"{name}={parameter.tie} has no meaning at any allowed value of {self.names[index]}. "
                        "Change the tie or the bounds."
                    )
        return read_only(bounds)

    @cached_property
    def typical(self) -> Floats:
        """(2, free): the range in which to look for starting values."""
        ranges = np.array([_typical(p, self.band) for p in self.free], dtype=float).reshape(-1, 2).T
        return read_only(np.clip(ranges, *self.bounds))

    def _resolve(self, name: str, chain: tuple[str, ...]) -> Link:
        parameter = self.parameters[name]
        if name in chain:
            raise InputError(f"The ties {' → '.join((*chain, name))} run in a circle. Free one of them.")
        if name in self.names:
            return Link(self.names.index(name), 1.0, 0.0)
        if parameter.tie is None:
            return Link(-1, 0.0, parameter.value)
        tie = parameter.tie
        same_spectrum = f"{tie.target}[{parameter.spectrum}]" if parameter.spectrum else tie.target
        target = self.find(same_spectrum if meanings(same_spectrum, self.parameters) else tie.target)
        index, factor, offset = self._resolve(target, (*chain, name))
        link = Link(index, tie.factor * factor, tie.factor * offset + tie.offset)
        if index < 0:
            _check_domain(name, parameter.spec, link.offset)
        return link


def _shifts(component: Component) -> list[tuple[Shift, Component, Spec]]:
    """Its own redshift and the shifts that act on it, each with the component and parameter that set it."""
    own = [spec for spec in component.component_type.parameters if spec.role == "redshift"]
    return [(COSMOLOGICAL, component, spec) for spec in own] + [
        (part.component_type.shift, part, part.component_type.parameters[0])
        for part in component.shifts
        if part.component_type.shift
    ]


def _declare(component: Component, spec: Spec, spectra: int, band: tuple[float, float]) -> list[Parameter]:
    name = f"{component.name}.{spec.name}"
    setting = component.settings.get(spec.name, Value())
    stretch = 1.0
    for shift, owner, own in _shifts(component):
        if isinstance(given := owner.settings.get(own.name), Value):
            stretch *= float(shift.stretch(np.array(given.value or 0.0)))
    if not isinstance(setting, Each):
        return [_parameter(component.name, spec, None, setting, band, stretch)]
    if len(setting.settings) > max(spectra, 2):
        raise InputError(
            f"{name} has {len(setting.settings)} settings for {spectra} spectra. Give one for each."
        )
    padded = setting.settings + setting.settings[-1:] * spectra
    return [
        _parameter(component.name, spec, number + 1, padded[number], band, stretch)
        for number in range(spectra)
    ]


def _parameter(
    component: str,
    spec: Spec,
    spectrum: int | None,
    setting: Single,
    band: tuple[float, float],
    stretch: float,
) -> Parameter:
    lower, upper = spec.limits
    unset = Parameter(component, spec, spectrum, math.nan, False, lower, upper, chosen=False)
    name = unset.name
    if isinstance(setting, Tie):
        return replace(unset, tie=setting)
    if isinstance(setting, Prior):
        prior = setting.within(lower, upper) if isinstance(setting, Normal) else setting
        _check_domain(name, spec, prior.lower, prior.upper)
        start = float(prior.quantile(np.array(0.5))) if prior.start is None else prior.start
        if not prior.lower <= start <= prior.upper:
            raise InputError(f"{name}={setting} starts outside its prior. Change the start, or leave it out.")
        chosen, prior = prior.start is not None, replace(prior, start=None)
        return Parameter(
            component, spec, spectrum, start, True, prior.lower, prior.upper, chosen, prior, stretch=stretch
        )

    is_free = spec.free if setting.free is None else setting.free
    lower = lower if setting.lower is None else setting.lower
    upper = upper if setting.upper is None else setting.upper
    given = setting.start if setting.value is None else setting.value
    value = spec.default if given is None else given
    _check_domain(name, spec, *((lower, upper) if is_free else (value,)))
    if is_free and (lower >= upper or (given is not None and not lower <= value <= upper)):
        raise InputError(
            f"{name}={setting} lies outside its limits, {lower:g} to {upper:g}. "
            "Change it, or widen them with free(value, lower, upper)."
        )
    parameter = Parameter(
        component,
        spec,
        spectrum,
        value,
        is_free,
        lower,
        upper,
        chosen=given is not None,
        stretch=stretch,
        placed=setting.value is not None,
    )
    if is_free and not parameter.chosen and spec.role not in ("norm", "linear"):
        low, high = _typical(parameter, band)
        if not low <= value <= high:
            value = math.sqrt(low * high) if low > 0 else (low + high) / 2
    return replace(parameter, value=min(max(value, lower), upper)) if is_free else parameter


def _typical(parameter: Parameter, band: tuple[float, float]) -> tuple[float, float]:
    spec, lower, upper = parameter.spec, parameter.lower, parameter.upper
    band = band[0] * parameter.stretch, band[1] * parameter.stretch
    if isinstance(parameter.prior, Normal):
        low, high = parameter.prior.quantile(np.array([0.001, 0.999]))
    elif spec.typical:
        low, high = spec.typical
    elif spec.role == "width" or (spec.unit == "keV" and spec.vanishes_at is not None):  # or equivalent width
        low, high = 0.003 * math.sqrt(abs(band[0] * band[1])), 0.1 * math.sqrt(abs(band[0] * band[1]))
    elif spec.role == "location":
        low, high = band
    elif spec.unit == "keV":
        low, high = band[0] / 5, band[1] * 2
    else:
        reach = max(abs(parameter.value), abs(spec.default)) or 1.0
        low, high = parameter.value - reach, parameter.value + reach
    low, high = max(low, lower), min(high, upper)
    if low < high:
        return low, high
    reach = abs(lower if math.isfinite(lower) else upper) or 1.0
    return (lower if math.isfinite(lower) else upper - reach), (
        upper if math.isfinite(upper) else lower + reach
    )


def _check_domain(name: str, spec: Spec, *values: float) -> None:
    low, high = spec.domain
    for value in values:
        if not low <= value <= high:
            raise InputError(f"{name} cannot be {value:g}: it has a meaning only from {low:g} to {high:g}.")
