"""The view of confidence intervals."""

import math
from collections.abc import Iterator, Mapping

from specodds.engine.confidence import delta_statistic
from specodds.frequentist.fitting import Fit
from specodds.frequentist.intervals.advice import LOCAL_DOUBTS
from specodds.frequentist.intervals.result import Interval, Intervals
from specodds.report.blocks import Block, Figures, Panel, Records, Table, Topic, with_doubts
from specodds.report.fit import statistic_text
from specodds.report.fit_figures import source_panels, spectrum_panel
from specodds.report.numbers import (
    end_text,
    level_text,
    limit_text,
    percent,
    plain,
    with_error,
    with_interval,
)
from specodds.report.quantities import assumptions, captioned
from specodds.report.setting import setting
from specodds.report.summary import listed
from specodds.report.verdicts import delta_symbol

_LONGEST_UNIT = 13


def verdict(result: Intervals[Fit]) -> str:
    text = f"These are {level_text(result.level, result.sigma)} confidence intervals."
    if grave := [doubt for doubt in result.doubts if doubt.disqualifies and doubt.code not in LOCAL_DOUBTS]:
        return f"No trustworthy answer. {grave[0].text} At face value, and not to be quoted: {text}"
    if doubtful := sum(not interval.reliable for interval in result.intervals.values()):
        total, reason = len(result.intervals), "may not hold the true value as often as that"
        if doubtful == total:
            return f"{text} They {reason}."
        return f"{text} Those marked NOT RELIABLE ({doubtful} of {total}) {reason}; the rest stand."
    if result.well_behaved:
        reason = "projection and covariance agree, and no bound that matters is near"
        return f"{text} The surface is well behaved: {reason}."
    return f"{text} The surface is not a plain parabola, and the methods allow for that."


def summarise(result: Intervals[Fit]) -> list[Block]:
    level = level_text(result.level, result.sigma)
    nominal = f"nominally {delta_symbol(result.fit)} = {plain(delta_statistic(result.level), 4)}"
    facts = [*_fixed_by_default(result.fit), ("Best fit", statistic_text(result.fit))]
    facts += [("Level", f"{level}, {nominal}")]
    if result.simulations:
        where = "" if result.method == "bootstrap" else " at each end"
        facts.append(("Simulated", f"{result.simulations:,} spectra{where}, seed {result.seed}"))
    return [
        *with_doubts(result, verdict(result)),
        _side_by_side(result) if result.side_by_side else _table(result.intervals, _long_units(result)),
        _table(result.converted),
        "± on an end is its Monte Carlo error." if result.simulations else "",
        assumptions(result.fit.quantities),
        *result.remarks,
        Topic.DATA,
        setting(result.fit.analysis, *facts),
    ]


def _fixed_by_default(fit: Fit) -> list[tuple[str, str]]:
    """Neither the table of intervals nor the printed model shows these, though they may spoil the fit."""
    held = [
        f"{name} = {plain(parameter.value)}"
        for name, parameter in fit.problem.layout.parameters.items()
        if not (parameter.free or parameter.chosen or parameter.tie) and parameter.is_listed
    ]
    return [("Fixed", f"by default, {', '.join(held)}. Set one to free() to fit it.")] if held else []


def tabulate(result: Intervals[Fit]) -> Records:
    names = "value lower upper lower_kind upper_kind unit method reliable"
    rows = [
        {"parameter": name} | {key: getattr(found[name], key) for key in names.split()}
        for name in result.intervals
        for found in result.side_by_side.values() or [result.intervals]
        if name in found
    ]
    rows += [
        {"parameter": name} | {key: getattr(interval, key) for key in names.split()}
        for name, interval in result.converted.items()
    ]
    caption = f"Best fit, with {percent(result.level)} confidence intervals."
    return Records(captioned(caption, result.fit.quantities), rows)


def figures(result: Intervals[Fit]) -> Figures:
    from specodds.report.plots import intervals as plots

    caption = (
        "The rise of the statistic, with all other parameters refitted. Where it follows the dotted "
        "parabola, the covariance describes it."
    )
    height = 0.7 + 2.2 * math.ceil(len(plots.drawn_names(result)) / 2)
    profiles = Panel(Topic.PROFILES, "Each profile, with its interval", caption, plots.draw_profiles, height)
    panels = [spectrum_panel(result.fit), *source_panels(result.fit), profiles]
    return Figures("Confidence intervals", plots.draw, panels, result.fit.analysis)


def _table(intervals: Mapping[str, Interval], title: str = "") -> Table:
    rows = [
        (
            _label(name, interval),
            _estimate(interval),
            _end(interval, interval.lower, interval.lower_error),
            _end(interval, interval.upper, interval.upper_error),
            ", ".join([interval.method, *_remarks(interval)]),
        )
        for name, interval in intervals.items()
    ]
    return Table(("Parameter", "Value", "Lower", "Upper", "Method"), rows, title)


def _side_by_side(result: Intervals[Fit]) -> Table:
    rows = [
        (
            _label(name, interval),
            plain(interval.value),
            *(_offsets(found[name]) if name in found else "none" for found in result.side_by_side.values()),
            ", ".join(_remarks(interval)),
        )
        for name, interval in result.intervals.items()
    ]
    columns = ("Parameter", "Value", *map(str.capitalize, result.side_by_side), "")
    return Table(columns, rows, _long_units(result))


def _offsets(interval: Interval) -> str:
    below, above = (
        plain(abs(end - interval.value), 3).replace("inf", "∞") for end in (interval.lower, interval.upper)
    )
    return f"± {above}" if below == above else f"−{below} +{above}"


def _label(name: str, interval: Interval) -> str:
    return f"{name} ({interval.unit})" if 0 < len(interval.unit) <= _LONGEST_UNIT else name


def _long_units(result: Intervals[Fit]) -> str:
    """Those that would make the table too wide."""
    names: dict[str, list[str]] = {}
    for name, interval in result.intervals.items():
        if len(interval.unit) > _LONGEST_UNIT:
            names.setdefault(interval.unit, []).append(name)
    return " ".join(
        f"{listed(these)} {'are' if these[1:] else 'is'} in {unit}." for unit, these in names.items()
    )


def _estimate(interval: Interval) -> str:
    if not interval.lower <= interval.value <= interval.upper:  # a biased bootstrap
        return plain(interval.value, 4)
    is_endless = "infinite" in (interval.lower_kind, interval.upper_kind)
    if is_endless and not interval.one_sided:
        return "unconstrained"
    if interval.one_sided and (is_endless or interval.value in (interval.lower, interval.upper)):
        return limit_text(interval.lower, interval.upper, interval.upper_kind == "closed")
    return with_interval(interval.value, interval.lower, interval.upper)


def _end(interval: Interval, end: float, error: float | None) -> str:
    return with_error(end, error) if error else end_text(end, interval.upper - interval.lower)


def _remarks(interval: Interval) -> Iterator[str]:
    if interval.one_sided:
        yield "one-sided"
    elif interval.lower_kind != "closed":
        yield "unconstrained"
    if not interval.reliable:
        yield "NOT RELIABLE"
