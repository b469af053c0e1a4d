"""The names that a candidate could have."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from specodds.data import Spectrum
from specodds.engine.analysis import Analysis
from specodds.exceptions import InputError
from specodds.frequentist.fitting import Fit
from specodds.inference.derived import is_line
from specodds.instrument.resolution import line_sigmas
from specodds.lines.joint import FOUND_LINE, Line
from specodds.lines.measure import Measures
from specodds.models import Model, as_model, parse
from specodds.models.layout import Frame, Layout
from specodds.models.model import Component
from specodds.models.named.component import atomic, named_lines
from specodds.models.named.identify import Feature, Identification, best_of, companion, identify, implied
from specodds.models.named.line_list import looks_like_name

_GAIN_ERROR, _MOST_GAIN_ERROR = 0.4, 0.01
"""Of the instrument's σ, which gives about 25 eV for a CCD and 1 eV for a calorimeter; and of the energy."""
_BROADEST = 0.1  # of its energy: a feature with a greater σ is no atomic line
_GALACTIC = {"O VII r", "O VIII Lyα", "Ne IX r", "O VII Heβ", "C VI Lyα"}  # what the Galaxy's hot gas absorbs


def source_redshift(fit: Fit) -> float | None:
    """What the user gave, or else the model's own."""
    if fit.analysis.redshift is not None:
        return fit.analysis.redshift
    stretches = (float(frame.stretch(fit.x)) for frame in _frames(fit.analysis, fit.problem.layout))
    return next((stretch - 1 for stretch in stretches if stretch != 1), None)


def _frames(analysis: Analysis, layout: Layout) -> list[Frame]:
    """Of the user's components, emitters before absorbers."""
    model = analysis.named_model
    parts = (*model.sources, *model.components)
    return [layout.frame(part, 0) for part in parts if not FOUND_LINE.match(part.name)]


def at_models_redshift(line: Model | str | None, analysis: Analysis) -> Model | str | None:
    """Where no redshift is given, named lines take the model's own, which they would otherwise miss."""

    def is_unplaced(part: Component) -> bool:
        return bool(named_lines(part)) and "Redshift" not in part.settings

    if line is None or analysis.redshift is not None:
        return line
    model, layout = as_model(line), analysis.problem.layout
    is_shifted = any(
        part.component_type.shift for part in (*analysis.named_model.outermost, *model.components)
    )
    if is_shifted or not any(map(is_unplaced, model.components)):
        return line
    for frame in _frames(analysis, layout):
        if frame.varying:
            raise InputError(
                "The model's redshift is free, so a named line has no fixed place. Give the source's as "
                "--redshift."
            )
        if redshift := round(float(frame.stretch(layout.start)) - 1, 12):
            break
    return model.map(lambda part: part.set(Redshift=redshift) if redshift and is_unplaced(part) else part)


def naming_redshift(null: Fit, line: Line) -> float | None:
    """The source's, or else the searched line's own, if that is not what is searched."""
    position = line.hypothesis.position
    if (redshift := source_redshift(null)) is not None or (position and position.spec.role == "redshift"):
        return redshift
    return float(line.hypothesis.stretch(line.peak.coordinates[None])[0]) - 1 or None


def covering(spectra: Sequence[Spectrum], energy: float) -> list[Spectrum]:
    """The spectra that hold this energy. A table of points may be of any quantity, so it holds none."""
    return [
        spectrum
        for spectrum in spectra
        if spectrum.binned.bin_lo.min() <= energy <= spectrum.binned.bin_hi.max()
        and not spectrum.require_response().is_points
    ]


def observed_feature(line: Line, energy: float, joint: Measures | None) -> Feature | None:
    """None for what can be no atomic line. It takes no fit, so a weak peak's error is a rough one."""
    hypothesis, peak = line.hypothesis, line.peak
    spectra = covering(hypothesis.analysis.spectra, energy)
    if not spectra or peak.delta <= 0 or not all(map(_is_profile, hypothesis.line.components)):
        return None
    resolution = min(float(line_sigmas(spectrum.binned, np.array([energy]))[0]) for spectrum in spectra)
    width = joint.width.value if joint and joint.width else _searched_width(line)
    width /= float(hypothesis.stretch(peak.coordinates[None])[0])
    if width > _BROADEST * energy:
        return None
    spread = math.hypot(resolution, width)
    noise = spread * math.sqrt(2 / max(peak.delta, 1)) if hypothesis.position else 0.0
    if joint and joint.energy and math.isfinite(span := joint.energy.upper - joint.energy.lower):
        noise = span / 2
    gain = min(_GAIN_ERROR * resolution, _MOST_GAIN_ERROR * energy)
    return Feature(energy, math.hypot(noise, gain), spread)


def _is_profile(part: Component) -> bool:
    """Whether it is a line or acts on one. An edge, a cyclotron line or a table is not named."""
    own = part.component_type
    return is_line(part) or own.is_convolution or own.name in ("gabs", "zgabs", "constant")


def _searched_width(line: Line) -> float:
    parts = line.hypothesis.line.components
    names = [f"{p.name}.{s.name}" for p in parts for s in p.component_type.parameters if s.role == "width"]
    return max((line.values[line.name(name)] for name in names), default=0.0)


def identifications(null: Fit, line: Line, observed: Feature, redshift: float) -> list[Identification]:
    """A line that was held in place has no measured velocity, so that has no error."""
    found = _ranked(null, line, observed, redshift)
    return found if line.hypothesis.position else [each._replace(velocity_error=math.nan) for each in found]


def is_named(line: Line) -> bool:
    """Whether the user asked for it by name."""
    first, *others = line.hypothesis.line.components
    return not others and named_lines(first) is not None


def _ranked(null: Fit, line: Line, observed: Feature, redshift: float) -> list[Identification]:
    feature = observed.stretched(1 + redshift)
    absorbs, norm = line.is_dip, line.hypothesis.polarity * line.peak.norm
    found = identify(feature, absorbs, required=_required(null, feature, redshift, norm))
    if is_named(line) and (named := named_lines(line.hypothesis.line.components[0])):
        name, lines = named
        is_expected = any(each.is_expected and lines[0].line in each.lines for each in found)
        return [implied(name, lines[0].energy, lines, feature)._replace(is_expected=is_expected)]
    if absorbs and redshift * observed.energy > observed.error:
        local = (each for each in identify(observed, absorbs, outflows=False) if each.name in _GALACTIC)
        found += [each._replace(name=f"{each.name} (z = 0)") for each in local]
    return best_of(found)


def _required(null: Fit, feature: Feature, redshift: float, norm: float) -> set[str]:
    """The Kβ lines that the null lacks, though its Kα lines imply at least half of the candidate's `norm`."""
    layout, photons = null.problem.layout, dict[str, float]()
    for part in filter(is_line, null.analysis.named_model.sources):
        values = {
            spec.role: float(layout.link(part, spec, 0).at(null.x)) for spec in part.component_type.parameters
        }
        energy = values["location"] * (1 + redshift) / float(layout.frame(part, 0).stretch(null.x))
        if named := named_lines(part):
            names = {transition.name for transition in named[1]}
        else:
            names = (
                {found.name for found in identify(feature._replace(energy=energy))[:1]}
                if energy > 0
                else set()
            )
        photons.update(dict.fromkeys(names, values.get("norm", 0.0)))
    pairs = [(companion(name), flux) for name, flux in photons.items()]
    return {pair[0] for pair, flux in pairs if pair and pair[0] not in photons and pair[1] * flux >= norm / 2}


def as_line(line: Model | str | None, kind: str) -> Model | str | None:
    """A name such as `Fe XXV+XXVI` as a component; in absorption, of its resonance lines. Else as it is."""
    if not isinstance(line, str) or not looks_like_name(line):
        return line
    try:
        return parse(line)
    except InputError:
        if line.islower() and line.isalpha():  # more likely a misspelt component, unless it is in the list
            with suppress(InputError):
                return atomic(line, resonance=kind == "absorption")
            raise
    return atomic(line, resonance=kind == "absorption")
