"""The energy, width, flux and equivalent width of the lines in a fit, with their 1 σ profile intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.data.axis import Axis
from specodds.data.redshift import LIGHT_SPEED, velocity_of_stretch
from specodds.engine.narrow_lines import with_narrow_lines
from specodds.engine.refit import Refitter
from specodds.exceptions import UntrustworthyError
from specodds.frequentist.fitting import Fit
from specodds.frequentist.intervals.ends import both_sides, find_ends
from specodds.frequentist.intervals.secondary_minima import SecondaryMinima
from specodds.frequentist.lower_minimum import adopting_lower_minima
from specodds.frequentist.refitting import allowing_background_lines
from specodds.inference.derived import Quantity, width_against_continuum
from specodds.inference.minimum import LowerMinimum
from specodds.inference.profile import ACCURACY, Held, Profile
from specodds.lines.empty_bins import BesideWall, behind_barrier
from specodds.lines.equivalent_widths import has_continuum, quick_width
from specodds.lines.flux import factor_width, flux_per_norm
from specodds.lines.joint import Line, jointly

_ALIKE = 0.02  # by which the relative errors of a norm and an equivalent width may differ
_WEAK_ACCURACY = 5e-3  # of the ends, for a peak that is not significant
_PLAIN = 2.5  # σ in a norm's interval; a longer one has followed a valley
LINE_UNITS = {
    "energy": "keV",
    "norm": "photons/cm²/s",
    "flux": "photons/cm²/s",
    "width": "keV",
    "equivalent_width": "keV",
    "velocity": "km/s",
    "wavelength": "Å",
    "wavelength_width": "Å",
    "wavelength_equivalent_width": "Å",
}
LINE_UNITS |= {f"rest_{name}": unit for name, unit in LINE_UNITS.items() if unit in ("keV", "Å")}


class Interval(NamedTuple):
    """An end that could not be found is NaN."""

    value: float
    lower: float
    upper: float

    @property
    def is_open_above(self) -> bool:
        """As an equivalent width is, where the continuum may vanish."""
        return self.upper == math.inf and 0 < self.lower < math.inf

    def times(self, factor: float) -> "Interval":
        return Interval(*(factor * end for end in self))

    def on(self, axis: Axis) -> "Interval":
        """Of an energy. A profile's interval is the same in any monotonic function of its parameter."""
        value, *ends = (float(axis.at(energy)) for energy in self)
        return Interval(value, *(ends[::-1] if axis.is_falling else ends))


@dataclass(frozen=True)
class Measures:
    """An interval is None where the quantity was not fitted, or the peak is too weak to bound it."""

    position: Interval | None = None
    """The searched parameter: a redshift, or the energy in the line's own frame."""
    velocity: Interval | None = None
    """A searched redshift as km/s about the source, by the relativistic Doppler formula."""
    energy: Interval | None = None
    width: Interval | None = None
    norm: Interval | None = None
    """The model's parameter; in a complex, that of its first line. Of a factor, its strength."""
    flux: Interval | None = None
    """The photons/cm²/s of the whole line or complex as observed, before the continuum's factors."""
    equivalent_width: Interval | None = None
    """keV, from its own profile."""

    @property
    def velocity_over_c(self) -> Interval | None:
        return self.velocity and self.velocity.times(1 / LIGHT_SPEED)


class Placed(NamedTuple):
    """A line's measures in the unit of an axis."""

    place: Interval | None
    width: Interval | None
    equivalent_width: Interval | None


class _OneValley(Profile):
    """Where the scan has shown that there is no secondary minimum, one start is enough."""

    def refitted(self, targets: Ints, goals: Floats, starts: Floats, searched: Bools | bool = True) -> Held:
        held = self.fit(self.exact, targets, goals, starts[:1])
        return held._replace(value=self.rises(held.x, held.value))


def measure_together(fit: Fit, lines: Sequence[Line]) -> tuple[Fit, list[Measures]]:
    """The joint fit of `lines`, which `fit` holds already, and what it makes of each."""
    return adopting_lower_minima(jointly(fit, lines), lambda best, _: (best, _measures(best, lines, Profile)))


def measure_alone(fit: Fit, line: Line) -> Measures:
    """Of a line that is added to `fit`. A weak peak, or the shoulder of a higher one, has no intervals."""
    if line.peak.delta <= 1:
        return Measures()
    try:
        with_line = line.added_to(fit, line.as_searched())
        if fit.deviance - with_line.deviance > 1.05 * line.peak.delta + 0.3 and not line.hypothesis.featured:
            return Measures()
        profiling = _OneValley if line.peak.is_sharp else Profile
        is_added = fit.problem is line.search.null and not line.hypothesis.is_factor
        null = line.search.refit_null if is_added else None
        (found,) = _measures(allowing_background_lines(with_line), [line], profiling, _WEAK_ACCURACY, null)
    except (LowerMinimum, UntrustworthyError):
        return Measures()
    strayed = found.position and abs(found.position.value - line.peak.coordinates[0]) > line.spread
    return Measures() if strayed else found


def _measures(
    fit: Fit,
    lines: Sequence[Line],
    profiling: type[Profile],
    accuracy: float = ACCURACY,
    null: Refitter | None = None,
) -> list[Measures]:
    """`null` is of the fit without the `lines`."""
    own = {line.name(part.name) for line in lines for part in line.hypothesis.line.components}
    targets = np.array([index for index, p in enumerate(fit.problem.layout.free) if p.component in own])
    if barred := behind_barrier(fit, lines):
        fit, profiling = barred, BesideWall
    widths = _equivalent_widths(fit, lines)
    problem = with_narrow_lines(fit.problem, own)
    basis = null and null.with_lines(problem, own, fit.x)
    profile = profiling(problem, fit.x, fit.deviance, tuple(widths.values()), accuracy, basis)
    intervals, sigmas = _intervals(profile, targets), dict(zip(profile.names, profile.scale, strict=True))
    loose = []
    for target, (line, width) in enumerate(widths.items(), len(fit.x)):
        name = line.name(line.hypothesis.norm.name)
        norm, value = intervals[name], float(profile.best[target])
        # Where the continuum is so well known, the profile is the norm's.
        is_alike = math.isclose(
            sigmas[width.name] * abs(norm.value), sigmas[name] * abs(value), rel_tol=_ALIKE
        )
        is_plain = norm.value and norm.upper - norm.lower < _PLAIN * sigmas[name]
        if is_alike and is_plain and not (barred or line.hypothesis.is_factor):
            intervals[width.name] = norm.times(value / norm.value)
        else:
            loose.append(target)
    intervals |= _intervals(profile, np.array(loose)) if loose else {}
    return [_of_line(fit, line, intervals) for line in lines]


def _intervals(profile: Profile, targets: Ints) -> dict[str, Interval]:
    minima = SecondaryMinima(profile, np.zeros((0, len(profile.x))), np.zeros(0), ())
    ends = find_ends(minima, *both_sides(targets), np.ones(2 * len(targets)))
    pairs = np.where(ends.failed, np.nan, ends.value).reshape(-1, 2).tolist()
    return {
        profile.names[k]: Interval(float(profile.best[k]), *pair)
        for k, pair in zip(targets, pairs, strict=True)
    }


def _equivalent_widths(fit: Fit, lines: Sequence[Line]) -> dict[Line, Quantity]:
    widths = {}
    for line in lines if has_continuum(fit.analysis) else ():
        names = [line.name(part.name) for part in line.hypothesis.line.components]
        width = factor_width(fit.analysis, names) if line.hypothesis.is_factor else _line_width(fit, names)
        if width:
            widths[line] = replace(width, name=f"equivalent width {line.number}")
    return widths


def _line_width(fit: Fit, names: Sequence[str]) -> Quantity | None:
    """The quick one, made exact at the best fit."""
    model = fit.analysis.named_model
    own = [part.name for part in model.sources if part.name in names]
    quick = quick_width(fit.analysis, model.only(own), fit.problem.layout)
    exact, near = fit.value_of(width_against_continuum(fit.analysis, own, 0)), fit.value_of(quick)
    if not (near and math.isfinite(exact / near)):
        return None
    return replace(quick, of=quick.mapped(partial(np.multiply, exact / near)))


def _of_line(fit: Fit, line: Line, intervals: dict[str, Interval]) -> Measures:
    hypothesis, coordinates = line.hypothesis, line.peak.coordinates.copy()
    position = intervals.get(line.name(hypothesis.position.name)) if hypothesis.position else None
    energy = velocity = None
    if hypothesis.position and position:
        coordinates[0] = position.value
        places = np.array([[end, *coordinates[1:]] for end in position])
        best, *ends = hypothesis.energies(places).tolist()
        is_shift = hypothesis.position.spec.role == "redshift"
        energy = Interval(best, *(ends[::-1] if is_shift else ends))
        if is_shift:
            redshift = fit.analysis.redshift
            doppler = 1 + places[:, 0] if redshift is None else hypothesis.stretch(places) / (1 + redshift)
            velocity = Interval(*velocity_of_stretch(doppler).tolist())
    norm, is_factor = intervals[line.name(hypothesis.norm.name)], hypothesis.is_factor
    return Measures(
        position,
        velocity,
        energy,
        intervals.get(line.name(line.widths[0].name)) if line.widths else None,
        norm,
        None if is_factor else norm.times(float(flux_per_norm(line.search, coordinates[None])[0])),
        intervals.get(f"equivalent width {line.number}"),
    )
