"""The places and widths of a fit's features, on an axis other than energy and in the source's frame."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from specodds.data.axis import ENERGY
from specodds.data.redshift import LIGHT_SPEED, velocity_of_stretch
from specodds.engine.analysis import Analysis
from specodds.models.source_frame import redshift_spec


class Conversion(NamedTuple):
    source: str
    """The parameter or quantity."""
    name: str
    unit: str
    of: Callable[[Any], Any]
    """Monotonic, so that it takes an interval's ends to an interval's ends."""
    slope: Callable[[float], float]


def converted(analysis: Analysis, values: Mapping[str, float]) -> dict[str, dict[str, Any]]:
    """The value and unit of each conversion."""
    return {
        to.name: {"value": to.of(values[to.source]), "unit": to.unit} for to in conversions(analysis, values)
    }


def conversions(analysis: Analysis, values: Mapping[str, float]) -> Iterator[Conversion]:
    """For those of a fit's `values` that have one."""
    yield from _on_axis(analysis, values)
    yield from to_rest_frame(analysis, values)


def to_rest_frame(analysis: Analysis, names: Collection[str]) -> Iterator[Conversion]:
    """Of those parameters and quantities that are not in the source's frame already; a line's fitted redshift
    becomes a velocity. These take arrays too, and can be pickled."""
    if analysis.redshift is None:
        return
    layout, source = analysis.problem.layout, 1 + analysis.redshift
    for part in analysis.named_model.components:
        own = [p for p in layout.parameters.values() if p.component == part.name and p.name in names]
        shifts_itself = (spec := redshift_spec(part)) is not None and spec.role != "redshift"
        is_feature = any(spec.role == "location" for spec in part.component_type.parameters)
        for parameter in own if is_feature and not shifts_itself else ():
            frame = layout.frame(part, (parameter.spectrum or 1) - 1)
            stretch = float(frame.stretch(layout.start))
            if parameter.spec.role == "redshift" and parameter.free and not part.shifts:
                yield from _velocities(parameter.name, source)
            is_energy = parameter.spec.role in ("location", "width") and parameter.spec.unit == ENERGY.unit
            if is_energy and not frame.varying and not (frame.shifts and np.isclose(stretch, source, 1e-9)):
                yield _scaled(parameter.name, source / stretch)
        if (name := f"equivalent width of {part.name}") in names:
            yield _scaled(name, source)


def _scaled(name: str, factor: float) -> Conversion:
    return Conversion(
        name, f"rest-frame {name}", ENERGY.unit, partial(mul, factor), partial(_constant, factor)
    )


def _constant(value: float, _: float) -> float:
    return value


def _velocities(name: str, source: float) -> Iterator[Conversion]:
    for word, unit, light in ("velocity", "km/s", LIGHT_SPEED), ("v/c", "", 1.0):
        of, slope = (partial(function, source, light) for function in (_velocity, _velocity_slope))
        yield Conversion(name, f"{name} as {word}", unit, of, slope)


def _velocity(source: float, light: float, redshift: Any) -> Any:
    return velocity_of_stretch((1 + redshift) / source) * light / LIGHT_SPEED


def _velocity_slope(source: float, light: float, redshift: float) -> float:
    return light * (1 - _velocity(source, 1.0, redshift) ** 2) / (1 + redshift)


def _on_axis(analysis: Analysis, values: Mapping[str, float]) -> Iterator[Conversion]:
    """A width is converted at its line's best energy, and both stay in their component's frame."""
    axis, parameters = analysis.axis, analysis.problem.layout.parameters
    if axis is ENERGY:
        return

    def conversion(source: str, of: Callable[[float], float], slope: Callable[[float], float]) -> Conversion:
        return Conversion(source, f"{source} as {axis.quantity}", axis.unit, of, slope)

    def of_width(source: str, energy: float) -> Conversion:
        factor = float(axis.per_kev(energy))
        return conversion(source, partial(mul, factor), lambda _: factor)

    in_kev = [p for p in parameters.values() if p.spec.unit == ENERGY.unit]
    is_shifted = any(p.spec.role == "redshift" and (p.free or values[p.name]) for p in parameters.values())
    for place in (p for p in in_kev if p.spec.role == "location" and values[p.name] > 0):
        yield conversion(place.name, lambda energy: float(axis.at(energy)), axis.per_kev)
        for width in in_kev:
            is_own = width.component == place.component and place.spectrum in (None, width.spectrum)
            if is_own and width.spec.role == "width":
                yield of_width(width.name, values[place.name])
        # An equivalent width is as observed, so the line's own energy serves only if nothing shifts it.
        if (name := f"equivalent width of {place.component}") in values and not (
            is_shifted or place.spectrum
        ):
            yield of_width(name, values[place.name])
