"""The places and widths of a fit's features, on an axis other than energy."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from operator import mul
from typing import Any, NamedTuple

from specodds.data.axis import ENERGY
from specodds.engine.analysis import Analysis


class Conversion(NamedTuple):
    source: str
    """The parameter or quantity, in keV."""
    name: str
    unit: str
    of: Callable[[float], float]
    """Monotonic, so that it takes an interval's ends to an interval's ends."""
    slope: Callable[[float], float]


def converted(analysis: Analysis, values: Mapping[str, float]) -> dict[str, dict[str, Any]]:
    """The value and unit of each conversion."""
    return {
        to.name: {"value": to.of(values[to.source]), "unit": to.unit} for to in conversions(analysis, values)
    }


def conversions(analysis: Analysis, values: Mapping[str, float]) -> Iterator[Conversion]:
    """For those of a fit's `values` that have one. A width is converted at its line's best energy, and both
    stay in their component's frame."""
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
