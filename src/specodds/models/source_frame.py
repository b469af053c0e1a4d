"""A model's own redshifts, and how they meet that of the source."""

from collections.abc import Iterable

from specodds.exceptions import InputError
from specodds.models.component_type import COSMOLOGICAL, Spec
from specodds.models.model import Component, Model
from specodds.models.settings import Value


def redshift_spec(part: Component) -> Spec | None:
    """Its own redshift. XSPEC's library applies that itself, so there only the name tells; one that is free
    by default is something else, such as a neutron star's gravitational redshift."""
    kind = part.component_type
    names = ("Redshift", "redshift", "z") if "xspec" in kind.options else ("Redshift",) * bool(kind.meter)
    return next(
        (s for s in kind.parameters if s.role == "redshift" or (s.name in names and not s.free)), None
    )


def redshifting(parts: Iterable[Component]) -> list[Component]:
    """Those that, like `zashift`, redshift others."""
    return [part for part in parts if part.component_type.shift == COSMOLOGICAL]


def at_redshift(model: Model, redshift: float | None) -> Model:
    """With the source's redshift in each Redshift that was left unset, but for those under a `zashift`."""
    if redshift is None:
        return model
    placed = iter(model.named().components)

    def fill(part: Component) -> Component:
        spec, is_shifted = redshift_spec(part), redshifting(next(placed).shifts)
        if spec is None or spec.name in part.settings or (is_shifted and not part.component_type.meter):
            return part
        return part.set(**{spec.name: redshift})

    filled = model.map(fill)
    for part in filled.named().components if redshift else ():
        owners = [own for own in (*redshifting(part.shifts), part) if _is_at(own, redshift)]
        if owners[1:]:
            raise InputError(
                f"{part.name} would be shifted twice by z = {redshift:g}: by {owners[0].name} and by "
                f"{owners[1].name}.Redshift. Leave one out."
            )
    return filled


def _is_at(part: Component, redshift: float) -> bool:
    """Whether it shifts by this redshift, or starts from it."""
    spec = None if part.component_type.meter else redshift_spec(part)
    setting = part.settings.get(spec.name) if spec else None
    return isinstance(setting, Value) and setting.value == redshift
