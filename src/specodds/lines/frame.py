"""The frame in which a searched line's energies and widths are meant, and its Doppler shifts."""

import math

import numpy as np

from specodds.data.redshift import LIGHT_SPEED, stretch_of_velocity
from specodds.engine.analysis import Analysis
from specodds.exceptions import InputError
from specodds.lines.hypothesis import PREFIX
from specodds.models import Model, uniform
from specodds.models.layout import Layout
from specodds.models.model import Component
from specodds.models.source_frame import at_redshift, redshift_spec, redshifting

_SAME = 1e-6  # of 1 + z; 0.3 km/s


def in_source_frame(line: Model, analysis: Analysis) -> Model:
    """The line at the source's redshift, unless it states its own or the continuum's `zashift` takes it."""
    redshift = analysis.redshift
    if redshift is None:
        return line
    for part in line.components:
        if (spec := redshift_spec(part)) and spec.role != "redshift":
            raise InputError(
                f"{part.component_type.name} of XSPEC's library shifts itself, which a search cannot follow. "
                "Use its form without a redshift, which --redshift then shifts."
            )
    stated = _stated_stretches(line, analysis)
    if _is_under_redshift(analysis):
        if any(stretch not in (None, 1) for stretch in stated):
            raise InputError(
                "The line lies under the model's zashift, so its own Redshift would shift it twice. "
                "Leave that out."
            )
        return line
    if redshifting(line.components):
        return at_redshift(line, redshift)
    return line.map(
        lambda part: (
            part.set(Redshift=redshift) if _is_placed(part, line) and not _states_redshift(part) else part
        )
    )


def moving(
    line: Model | None, velocity: tuple[float, float], analysis: Analysis
) -> tuple[Model, float | None]:
    """The line with a Doppler shift to search, between two velocities in km/s about the source; and the
    source's redshift, for which the line's own stands in."""
    if line is None or not -LIGHT_SPEED < velocity[0] < velocity[1] < LIGHT_SPEED:
        raise InputError(
            "A search over velocity needs a line with fixed rest energies, and a range LO:HI in km/s below "
            "the speed of light."
        )
    if redshifting(line.components):
        raise InputError("--velocity shifts the line itself. Leave its zashift out, and give --redshift.")
    for parameter in _layout(line, analysis).free:
        if parameter.component.startswith(PREFIX) and parameter.spec.role == "location":
            name = parameter.spec.name
            raise InputError(f"--velocity needs the line's rest energy. Fix it, as in {name}=fixed(6.7).")
    stated = _stated_stretches(in_source_frame(line, analysis), analysis)
    if None in stated:
        raise InputError("A free Redshift and --velocity are the same search. Fix the one or drop the other.")
    redshift, outer = analysis.redshift, _outer_stretch(analysis)
    centres = [outer * stretch for stretch in stated if stretch]
    if redshift is None and centres:
        redshift = _redshift(centres[0])
    centre = outer if redshift is None else 1 + redshift
    if not _is_under_redshift(analysis) or analysis.redshift is None:
        for other in (own for own in centres if not math.isclose(own, centre, rel_tol=_SAME)):
            raise InputError(
                f"Velocities could be about the redshift {centre - 1:g} or {other - 1:g}. Give the source's "
                "as --redshift, and leave the line's Redshift out."
            )
    low, high = (_redshift(centre / outer * stretch_of_velocity(end)) for end in velocity)
    shifted = line.map(lambda part: part.set(Redshift=uniform(low, high)) if _is_placed(part, line) else part)
    return shifted, redshift


def _redshift(stretch: float) -> float:
    """To 0.003 km/s, as it is printed."""
    return round(stretch - 1, 8)


def _is_placed(part: Component, line: Model) -> bool:
    """Whether it is the feature, and not something that acts on it."""
    kind = part.component_type
    return part.additive if line.additive else not (kind.shift or kind.is_convolution or kind.meter)


def _states_redshift(part: Component) -> bool:
    spec = redshift_spec(part)
    return spec is not None and spec.name in part.settings


def _layout(line: Model, analysis: Analysis) -> Layout:
    components = (*analysis.components, *line.prefixed(PREFIX).components)
    return Layout(components, len(analysis.spectra), analysis.band)


def _stated_stretches(line: Model, analysis: Analysis) -> list[float | None]:
    """1 + z for each Redshift that the line states; None if it is free."""
    parts, layout = line.prefixed(PREFIX).components, _layout(line, analysis)
    links = [
        layout.link(part, spec, 0)
        for part in parts
        if (spec := redshift_spec(part)) and _states_redshift(part)
    ]
    return [1 + link.offset if link.index < 0 else None for link in links]


def _outer_stretch(analysis: Analysis, parts: list[Component] | None = None) -> float:
    """That of the continuum's shifts, under which a line is added."""
    layout = analysis.problem.layout
    stretches = [
        shift.stretch(layout.link(part, part.component_type.parameters[0], 0).at(layout.start))
        for part in parts or analysis.named_model.outermost
        if (shift := part.component_type.shift)
    ]
    return float(np.prod(stretches))


def _is_under_redshift(analysis: Analysis) -> bool:
    """Whether the continuum's `zashift` takes the line. Refuses one that is not the source's."""
    if not (shifts := redshifting(analysis.named_model.outermost)) or analysis.fitted_shifts:
        return bool(shifts)
    stretch, redshift = _outer_stretch(analysis, shifts), analysis.redshift
    if redshift is not None and not math.isclose(stretch, 1 + redshift, rel_tol=_SAME):
        raise InputError(
            f"The line would lie under {shifts[0].name}, at a redshift of {stretch - 1:g}, but the "
            f"source's is {redshift:g}. Make them equal, or leave the Redshift of {shifts[0].name} out."
        )
    return True
