"""A factor as the searched feature: its strength, and its place in the continuum's product."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from specodds.arrays import Floats
from specodds.exceptions import InputError
from specodds.models import Model, free
from specodds.models.component_type import Bins, ComponentType, Evaluation, Spec
from specodds.models.layout import Parameter
from specodds.models.model import Component, Product

_LEAST_RANGE = 10.0  # of a tabulated column; a parameter that spans less is a logarithm, or no column at all


def with_factor(model: Model, factor: Model) -> Model:
    """`factor` on all the sources, under the shifts and smoothing that would act on an added line."""
    parts = model.parts if isinstance(model, Product) else (model,)
    place = next(place for place, part in enumerate(parts) if part.additive or _excludes_lines(part))
    own = factor.parts if isinstance(factor, Product) else (factor,)
    return Product((*parts[:place], *own, *parts[place:]))


def _excludes_lines(part: Model) -> bool:
    if not isinstance(part, Component):
        return False
    kind = part.component_type
    return kind.meter is not None or (kind.convolves and not kind.support)


def with_free_width(part: Component) -> Component:
    """A first width that the user did not set is searched, even where a fit holds it, as in cyclabs."""
    width = next((spec for spec in part.component_type.parameters if spec.role == "width"), None)
    return part.set(**{width.name: free()}) if width and width.name not in part.settings else part


def with_strength(factor: Model, parameters: Sequence[Parameter]) -> Model:
    """The factor with a strength that starts at 0. `parameters` are its free ones.

    A table or a user's function does not declare one, so its only free parameter of no other role serves.
    """
    others = [p for p in parameters if p.spec.role not in ("location", "redshift", "width")]
    if not others or any(p.spec.vanishes_at == 0 for p in others):
        return factor
    if len(others) > 1:
        names = " and ".join(p.spec.name for p in others)
        raise InputError(f"A factor is searched with one strength, but {names} are free. Fix all but one.")
    (strength,) = others
    return factor.map(
        lambda part: (
            replace(part, component_type=_vanishing(part.component_type, strength.spec))
            if part.name == strength.component
            else part
        )
    )


def _vanishing(kind: ComponentType, spec: Spec) -> ComponentType:
    least, most = spec.domain
    own = replace(spec, vanishes_at=0.0, limits=(0.0, spec.limits[1]), domain=(min(least, 0.0), most))
    parameters = tuple(own if other is spec else other for other in kind.parameters)
    if least <= 0:
        return replace(kind, parameters=parameters)
    if most < _LEAST_RANGE * least or kind.on_bins:
        raise no_strength(spec.name)
    thin = _OpticallyThin(kind.formula, kind.arguments.index(spec), spec.name, least)
    return replace(kind, parameters=parameters, formula=thin)


def no_strength(name: str) -> InputError:
    return InputError(
        f"The factor does not fade away as {name} goes to 0, so that cannot be its strength. Fix it, and "
        "free a depth or a column density; or fix them all and search the covering fraction, as in "
        "(partcov*mtable(...))."
    )


@dataclass(frozen=True)
class _OpticallyThin:
    """Below the `least` column that a formula has, what it absorbs is proportional to the column."""

    formula: Callable[..., Evaluation]
    place: int
    name: str
    least: float

    def __call__(self, bins: Bins, *values: Floats) -> Evaluation:
        column, arguments = values[self.place], list(values)
        arguments[self.place] = np.maximum(column, self.least)
        value, slopes = self.formula(bins, *arguments)
        share = np.minimum(column / self.least, 1.0)

        def slope(name: str) -> Callable[[], Floats]:
            if name == self.name:
                return lambda: np.where(share < 1, (value - 1) / self.least, slopes[name]())
            return lambda: share * slopes[name]()

        return 1 + share * (value - 1), {name: slope(name) for name in slopes}
