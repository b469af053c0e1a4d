"""How summaries and tables say which frame a number is in."""

import math

from specodds.data.redshift import velocity_of_stretch
from specodds.lines.candidate import Candidate
from specodds.lines.result import LineSearch
from specodds.report.numbers import plain, with_interval
from specodds.report.setting import band_text


def place_heading(result: LineSearch) -> str:
    """Of a column of observed places."""
    axis = result.scan.axis
    return (
        axis.label
        if result.continuum.analysis.redshift is None
        else f"Observed {axis.quantity} ({axis.unit})"
    )


def rest_band_text(result: LineSearch, lo: float, hi: float) -> str:
    """To follow an observed band."""
    analysis = result.continuum.analysis
    if analysis.redshift is None:
        return ""
    rest = analysis.rest_axis
    return f" ({band_text(rest, lo, hi, digits=4) if lo < hi else rest.text(lo, 4)} in the rest frame)"


def is_over_velocity(result: LineSearch) -> bool:
    """Whether a shift was searched about a known redshift."""
    position, redshift = result.hypothesis.position, result.continuum.analysis.redshift
    return redshift is not None and position is not None and position.spec.role == "redshift"


def velocity_text(result: LineSearch, energy: float) -> str:
    """The km/s that put the searched line at an observed energy, to three digits."""
    place, redshift = result.candidates[0].peak.coordinates[None], result.continuum.analysis.redshift or 0
    emitted = result.hypothesis.energies(place)[0] * result.hypothesis.stretch(place)[0]
    velocity = float(velocity_of_stretch(emitted / energy / (1 + redshift)))
    return str(round(float(plain(velocity, 3))))


def velocity_sentence(result: LineSearch, candidate: Candidate) -> str:
    """Empty unless a shift was searched about a known redshift."""
    redshift, measures = result.continuum.analysis.redshift, candidate.measures
    if redshift is None or not (measures.velocity and measures.velocity_over_c):
        return ""
    if not all(map(math.isfinite, measures.velocity)):
        return ""
    return (
        f"Its velocity about z = {redshift:g} is {with_interval(*measures.velocity)} km/s, or "
        f"v/c = {with_interval(*measures.velocity_over_c)} (1 σ; relativistic, negative if approaching)."
    )
