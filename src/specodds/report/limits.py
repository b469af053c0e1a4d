"""A line search's upper bounds and upper limits, in words and tables."""

import math
from typing import Any

import numpy as np

from specodds.lines.limits import BOUND_LEVEL, BOUND_RISE, Limits
from specodds.lines.result import LineSearch
from specodds.report.blocks import Block, Table
from specodds.report.frame import is_over_velocity, place_heading, rest_band_text, velocity_text
from specodds.report.model_words import parameter_words
from specodds.report.numbers import limit_text, plain, with_error
from specodds.report.setting import band_text
from specodds.report.verdicts import delta_symbol

_ROWS = 6


def size_text(size: float) -> str:
    """The magnitude of a limit, rounded up to two digits."""
    return limit_text(0.0, abs(size), True).removeprefix("< ")


def width_name(result: LineSearch) -> str:
    return "equivalent width" if result.continuum.analysis.redshift is None else "rest-frame equivalent width"


def _widths(result: LineSearch, limits: Limits, widths: Any) -> Any:
    """From observed keV to eV or mÅ, in the source's frame if that is known."""
    return 1e3 * widths * result.continuum.analysis.rest_axis.per_kev(limits.energy)


def bound_sentences(result: LineSearch) -> list[str]:
    """What a paper quotes, for each sign that was searched. No sentence rests on a failed fit."""
    analysis, sentences = result.continuum.analysis, []
    hypothesis, spec = result.hypothesis, result.hypothesis.norm.spec
    size_name, size_unit = (
        (parameter_words(spec), spec.unit) if hypothesis.is_factor else ("flux", "photons/cm²/s")
    )
    for limits in result.limits:
        fluxes, widths = np.abs([limits.upper_bound, _widths(result, limits, limits.equivalent_width_bound)])
        line = f"{'a further' if _is_further(result) else 'an'} {limits.kind} {hypothesis.noun}"
        opening, unit = f"The {BOUND_LEVEL:.0%} upper limit on {line}", analysis.axis.fine_unit
        if limits.is_targeted and np.isfinite(fluxes).all():
            place = f"at {analysis.axis.text(limits.energy[0], 4)}"
            if len(fluxes) > 1:
                place = f"anywhere from {band_text(analysis.axis, min(limits.energy), max(limits.energy), 4)}"
            text = f"{opening} {place}{rest_band_text(result, min(limits.energy), max(limits.energy))} is "
            text += f"{size_text(fluxes.max())} {size_unit} in {size_name}".replace("  ", " ")
            if np.isfinite(widths).all():
                text += f" and {size_text(widths.max())} {unit} in {width_name(result)}"
            sentences.append(f"{text}.")
        elif not limits.is_targeted and np.isfinite(fluxes).any():
            sizes, name, unit = (
                (widths, width_name(result), unit)
                if np.isfinite(widths).any()
                else (fluxes, size_name, size_unit)
            )
            median, most = map(size_text, np.quantile(sizes[np.isfinite(sizes)], (0.5, 0.9)))
            sentences.append(
                f"{opening} has a median of {median} {unit} in {name}, and is below {most} {unit} over nine "
                "tenths of the positions searched."
            )
    return sentences


def bound_definition(result: LineSearch) -> str:
    return (
        f"{delta_symbol(result.continuum)} = {BOUND_RISE:.2f} from the best fit, with the continuum refitted "
        f"and the {result.hypothesis.noun} not allowed to change sign"
    )


def _is_further(result: LineSearch) -> bool:
    """A line of fixed energy is bounded itself, even if it is significant."""
    return result.candidates[0].significant and result.hypothesis.position is not None


def _outward(size: float) -> float:
    """Rounded as in the text."""
    return math.copysign(float(size_text(size)), size)


def _cell(size: float, missing: str) -> str:
    """Always with a power of ten, so that a column can be compared at a glance."""
    return (
        f"{_outward(size):.1e}".replace("e-0", "e-").replace("e+0", "e") if math.isfinite(size) else missing
    )


def _table(result: LineSearch, limits: Limits) -> Table:
    axis = result.scan.axis
    shown = np.unique(np.linspace(0, len(limits.energy) - 1, 2 * _ROWS + 1)[1::2].astype(int))
    widths = _widths(result, limits, np.array([limits.equivalent_width_bound, limits.equivalent_width_limit]))
    bounds, faintest = (
        [plain(_outward(w)) if math.isfinite(w) else "" for w in row] for row in widths[:, shown]
    )
    is_moving = is_over_velocity(result)
    rows = [
        (
            result.scan.number_text(limits.energy[k]),
            *([velocity_text(result, limits.energy[k])] if is_moving else []),
            _cell(limits.upper_bound[k], "unknown"),
            bound,
            _cell(limits.upper_limit[k], "none"),
            limit,
        )
        for k, bound, limit in zip(shown, bounds, faintest, strict=True)
    ]
    hypothesis = result.hypothesis
    size = hypothesis.strength_label if hypothesis.is_factor else "photons/cm²/s"
    found = "No line could be found"
    if math.isfinite(limits.power.value):
        found = f"A line at the upper limit would be found with power {with_error(*limits.power)}"
    title = (
        f"Limits on {'a further' if _is_further(result) else 'an'} {limits.kind} {hypothesis.noun}, "
        f"in {size} and as {width_name(result)}s. "
        f"The upper bound is what papers call a {BOUND_LEVEL:.0%} upper limit: "
        f"{bound_definition(result)}. {found} at a false-alarm rate of {plain(limits.alpha, 3)}."
    )
    if len(limits.energy) > len(rows):
        title += f" The JSON and the plot have every {axis.quantity}."
    width = f"EW ({axis.fine_unit})"
    columns = (
        place_heading(result),
        *["Velocity (km/s)"] * is_moving,
        "Upper bound",
        width,
        "Upper limit",
        width,
    )
    return Table(columns, rows[:: -1 if axis.is_falling else 1], title)


def limit_tables(result: LineSearch) -> list[Block]:
    return [_table(result, limits) for limits in result.limits]


def sensitivity_sentences(result: LineSearch) -> list[str]:
    """For a targeted line. A dip in the noise can put its bound far below what the data could have shown."""
    sentences = []
    for limits in result.limits:
        widths = np.abs(_widths(result, limits, limits.equivalent_width_limit))
        if limits.is_targeted and np.isfinite(widths).all():
            sentences.append(
                f"{limits.kind.capitalize()} of {size_text(widths.max())} {result.scan.axis.fine_unit} would "
                f"have been detected with a probability of {with_error(*limits.power)}, at a false-alarm "
                f"rate of {plain(limits.alpha, 3)} (Kashyap et al. 2010)."
            )
    return sentences
