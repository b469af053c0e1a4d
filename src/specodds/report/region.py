"""The view of a profile or a joint region."""

import math
from typing import Any

from specodds.frequentist.fitting import Fit
from specodds.frequentist.region_result import Level, Region, Span
from specodds.report.blocks import Block, Figures, Panel, Records, Table, Topic, opening
from specodds.report.fit import parameter_table, statistic_text
from specodds.report.fit_figures import spectrum_panel
from specodds.report.numbers import percent, plain
from specodds.report.setting import setting
from specodds.report.verdicts import delta_symbol


def verdict(region: Region[Fit]) -> str:
    inner, first = region.levels[0], region.axes[0]
    if len(region.axes) > 1:
        return (
            f"This is the joint confidence region of {first.name} and {region.axes[1].name}. "
            "Its shadow on an axis is not an interval."
        )
    if not inner.spans:
        return f"No value of {first.name} on the grid is allowed at {percent(inner.probability)} confidence."
    level = "about " * bool(inner.cut_by) + percent(inner.probability)
    allowed = f"{_spans_text(inner.spans)} {first.unit}".rstrip()
    return f"At {level} confidence, {first.name} lies within {allowed}."


def summarise(region: Region[Fit]) -> list[Block]:
    is_profile = len(region.axes) == 1
    facts = [("Best fit", statistic_text(region.fit))]
    for axis in region.axes:
        ends = f"{plain(axis.values[0], 5)} to {plain(axis.values[-1], 5)}"
        unit = f" ({axis.unit})" if axis.unit else ""
        steps = f"{len(axis.values)} {'logarithmic ' * axis.logarithmic}steps"
        facts.append(("Axis", f"{axis.name}{unit}: {ends}, {steps}"))
    if len(region.fit.free) > len(region.axes):
        facts.append(("Others", "held at the best fit" if region.held else "refitted at each node"))
    rows = [
        (
            f"{level.sigma:.3g}σ",
            percent(level.probability),
            f"{level.delta:.2f}",
            *([_spans_text(level.spans)] if is_profile else []),
            _remarks(level),
        )
        for level in region.levels
    ]
    allowed = [region.axes[0].name] if is_profile else []
    joint = "The plot has each level's outline, and the JSON the grid."
    title = "Profile of one parameter" if is_profile else joint
    return [
        *opening(region, verdict(region)),
        Table(("Level", "Probability", delta_symbol(region.fit), *allowed, ""), rows, title),
        Topic.DATA,
        setting(region.fit.analysis, *facts),
        parameter_table(region.fit, "Best fit"),
    ]


def tabulate(region: Region[Fit]) -> Records:
    """A row for each level, or for each of its stretches in a profile."""
    rows: list[dict[str, Any]] = []
    for level in region.levels:
        row = {"sigma": level.sigma, "probability": level.probability, "delta_statistic": level.delta}
        ends = [
            {"lower": span.lower, "upper": span.upper, "unit": region.axes[0].unit} for span in level.spans
        ]
        rows += [row | span | {"reliable": level.reliable} for span in ends or [{}]]
    caption = f"Confidence levels of {' and '.join(axis.name for axis in region.axes)}."
    return Records(caption, rows, stat=region.fit.statistic.name)


def figures(region: Region[Fit]) -> Figures:
    from specodds.report.plots.region import draw

    title = "Profile" if len(region.axes) == 1 else "Confidence region"
    caption = "Each level is a rise of the statistic above the best fit, as the table gives it."
    if len(region.fit.free) > len(region.axes):
        caption += f" The other parameters were {'held' if region.held else 'refitted at each node'}."
    panels = [Panel(Topic.RESULT, title, caption, draw, 4.0, "region"), spectrum_panel(region.fit)]
    return Figures(title, draw, panels, region.fit.analysis)


def _spans_text(spans: tuple[Span, ...]) -> str:
    if len(spans) > 3:
        hull = spans[0]._replace(upper=spans[-1].upper, upper_is=spans[-1].upper_is)
        return f"{len(spans)} stretches within {_span_text(hull)}"
    return "; ".join(map(_span_text, spans)) or "none on the grid"


def _span_text(span: Span) -> str:
    size, width = max(abs(span.lower), abs(span.upper)), span.upper - span.lower
    digits = 4 + round(math.log10(size / width)) if width > 0 else 6
    marks = {"crossing": "", "bound": " (bound)", "edge": " (or beyond)"}
    ends = (span.lower, span.lower_is), (span.upper, span.upper_is)
    return " to ".join(plain(value, digits) + marks[kind] for value, kind in ends)


def _remarks(level: Level) -> str:
    return ", ".join(["approximate"] * bool(level.cut_by) + ["open"] * (not level.contained))
