"""The view of a line search, which begins with its verdict in plain words."""

import math
from typing import Any

import numpy as np

from specodds.data.axis import ENERGY
from specodds.lines.candidate import Candidate
from specodds.lines.doubts import check_text
from specodds.lines.limits import BOUND_LEVEL, BOUND_RISE, BOUND_UNITS, strength_units
from specodds.lines.measure import LINE_UNITS, Interval
from specodds.lines.result import LineSearch
from specodds.lines.row import first_name
from specodds.report.blocks import Block, Records, Table, Topic, with_doubts
from specodds.report.fit import parameter_table, statistic_text
from specodds.report.frame import place_heading, rest_band_text, velocity_sentence
from specodds.report.limits import bound_sentences, limit_tables
from specodds.report.lines_figures import figures as figures
from specodds.report.model_words import parameter_words
from specodds.report.names import names_table
from specodds.report.numbers import plain, probability, with_error, with_interval
from specodds.report.setting import band_text, setting
from specodds.report.summary import listed
from specodds.report.verdicts import SIGNIFICANCE, delta_symbol, odds_clause, p_clause, p_text

_WITH_LINES = ", with a line for each significant peak"
_STOPPED = "The search stopped at its limit, so the remaining peaks do not allow for its last line."
_UNITS = LINE_UNITS | BOUND_UNITS | {"on_wing_of": "keV", "implied_velocity": "km/s"}


def verdict(result: LineSearch) -> str:
    """Who asks about one line and finds none wants its limit next."""
    return " ".join(
        [_detection(result), *(bound_sentences(result) if result.bounds and result.trusted else ())]
    )


def _detection(result: LineSearch) -> str:
    best, scan = result.candidates[0], result.scan
    searched = result.hypothesis.position is not None
    grave = next((doubt for doubt in result.doubts if doubt.disqualifies), None)
    if best.delta_statistic == 0 and not grave:
        return f"There is no line: adding one does not improve the fit{' anywhere' * searched}."
    noun = "The best candidate" if searched else f"The {result.hypothesis.noun}"
    noun += f", an absorption {result.hypothesis.noun}" * best.line.is_dip
    text = f"{noun}, at {best.place_text(scan)}, is {best.sigma_local:.1f} σ locally"
    if best.significance:
        counted = "once the search is counted (global " if searched else "by simulation ("
        text += f" and {SIGNIFICANCE[result.finding]} {counted}{p_clause(best.significance)})"
    if grave and grave.code == "rejected_fit":
        text = f"The search cannot be trusted. {grave.text} At face value, and not to be quoted: {text}"
    text = grave.text if grave and grave.code != "rejected_fit" else f"{text}."  # else it would only mislead
    if best.accepted and not grave and (velocity := velocity_sentence(result, best)):
        text += f" {velocity}"
    if further := [scan.number_text(candidate.energy) for candidate in further_lines(result)]:
        lines = "further lines are" if len(further) > 1 else "a further line is"
        text += f" With it in the model, {lines} significant at {listed(further)} {scan.axis.unit}."
    return text


def _choices(result: LineSearch) -> str:
    chosen, spectra = result.chosen, result.continuum.analysis.spectra
    bands = [
        band_text(result.scan.axis, *band, digits=4) + f" for {spectrum.name}" * (len(spectra) > 1)
        for spectrum, band in zip(spectra, chosen.bands, strict=True)
        if band
    ]
    choices = [f"the flexible continuum {chosen.model}"] if chosen.model else []
    choices += [f"the usable band, {listed(bands)}"] if bands else []
    return f"The search chose {', and '.join(choices)}." if choices else ""


def _on_smooth(result: LineSearch) -> str:
    other, opening = result.on_smooth_or_reason, "On a flexible continuum (--model smooth)"
    if other is None:
        return ""
    if isinstance(other, str):
        return f"{opening} the search fails. {other}"
    return f"{opening}, from {band_text(other.scan.axis, *other.continuum.analysis.band)}: {verdict(other)}"


def further_lines(result: LineSearch) -> list[Candidate]:
    return [each for each in result.candidates[1:] if each.accepted and each.on_wing_of is None]


def kind_text(result: LineSearch) -> str:
    return result.hypothesis.kind.replace("both", "emission or absorption")


def searched_text(result: LineSearch) -> str:
    scan, axis = result.scan, result.scan.axis
    text = f"at {plain(axis.at(scan.energy[0]))} {axis.unit}"
    if result.hypothesis.position:
        text = band_text(axis, scan.energy.min(), scan.energy.max(), digits=4)
    text += rest_band_text(result, scan.energy.min(), scan.energy.max())
    if scan.width is not None:
        widths, unit = np.unique(scan.width), "of the energy" if scan.is_relative else "keV"
        text += f", {len(widths)} widths from {plain(widths[0], 2)} to {plain(widths[-1], 2)} {unit}"
    return text


def _interval(interval: Interval | None, factor: float = 1.0) -> str:
    if interval is None:
        return "unknown"
    if all(map(math.isfinite, interval)):
        return with_interval(*interval.times(factor))
    if interval.is_open_above:
        return f"above {plain(factor * interval.lower, 2)}"
    return f"{plain(factor * interval.value, 3)} ± unknown"


def _has_stopped(result: LineSearch) -> bool:
    """Whether peaks are listed that come from the same scan as the last line that was allowed."""
    return not result.candidates[-1].significant and any(d.code == "max_lines" for d in result.doubts)


def _tests(result: LineSearch) -> Table:
    def remark(candidate: Candidate) -> str:
        wing = candidate.on_wing_of is not None and f"wing of {result.scan.number_text(candidate.on_wing_of)}"
        dip = "absorption" * (candidate.norm < 0 and len(result.hypothesis.signs) > 1)
        state = "accepted" if candidate.accepted else "not established" * candidate.significant
        return ", ".join(filter(None, (state, dip, wing or "")))

    tests = [
        (
            result.scan.number_text(c.energy, 1),
            f"{c.delta_statistic:.2f}",
            f"{probability(c.peak.log_p_local)} ({c.sigma_local:.1f} σ)",
            p_text(c.significance) if c.significance else "",
            remark(c),
        )
        for c in result.candidates
    ]
    counted = "Global p" if result.hypothesis.position else "Simulated p"
    title = "Candidates"
    if result.candidates[0].significant and len(tests) > 1:
        title += ", each given the significant ones above it"
        title += f". {_STOPPED}" * _has_stopped(result)
    return Table(
        (place_heading(result), delta_symbol(result.continuum), "Local p", counted, ""), tests, title
    )


def _measures(result: LineSearch) -> Table:
    columns, axis = {}, result.scan.axis
    width_unit, width_factor = (axis.unit, 1.0) if axis is ENERGY else (axis.fine_unit, 1e3)
    measured = [c for c in result.candidates if c.measures.norm]
    columns[place_heading(result)] = [
        _interval(c.placed.place) if c.placed.place else result.scan.number_text(c.energy, 1)
        for c in measured
    ]
    analysis, sizes = result.continuum.analysis, [c.at_rest or c.placed for c in measured]
    if analysis.redshift is not None:
        columns[analysis.rest_axis.label] = [
            _interval(own.place) if own.place else plain(analysis.rest_axis.at(c.energy), 5)
            for c, own in zip(measured, sizes, strict=True)
        ]
    if _is_shifted(result):
        if analysis.redshift is None:
            columns["Redshift"] = [_interval(c.measures.position) for c in measured]
        columns["Velocity (km/s)"] = [_interval(c.measures.velocity) for c in measured]
        columns["v/c"] = [_interval(c.measures.velocity_over_c) for c in measured]
    if any(c.measures.width for c in measured):
        columns[f"Width ({width_unit})"] = [
            _interval(own.width, width_factor) if own.width else "as searched" for own in sizes
        ]
    if result.hypothesis.is_factor:
        columns[result.hypothesis.strength_label] = [_interval(c.measures.norm) for c in measured]
    else:
        columns["Flux (photons/cm²/s)"] = [_interval(c.measures.flux) for c in measured]
    columns[f"Equivalent width ({axis.fine_unit})"] = [_interval(own.equivalent_width, 1e3) for own in sizes]
    title = "1 σ intervals, which hold if the line is real"
    if sum(c.significant for c in result.candidates) > 1:
        title += ". Significant ones are fitted jointly"
    if analysis.redshift is not None:
        title += ". Widths and equivalent widths are in the rest frame, fluxes as observed"
    return Table(list(columns), list(zip(*columns.values(), strict=True)), title)


def _is_shifted(result: LineSearch) -> bool:
    position = result.hypothesis.position
    return position is not None and position.spec.role == "redshift"


def _area_errors(result: LineSearch) -> Table:
    rows = [
        (
            result.scan.number_text(c.energy, 1),
            with_error(100 * area.size, 100 * area.error) if math.isfinite(area.size) else "none would",
            plain(100 * area.ordinary, 2),
        )
        for c in result.candidates
        if (area := c.area_error)
    ]
    title = "The error of the effective area that would explain each, in % of the continuum"
    return Table((place_heading(result), "Needed", "Ordinary"), rows, title)


def _alternatives(result: LineSearch) -> Table:
    contest, symbol = result.candidates[0].contest, delta_symbol(result.continuum)
    explanations = [("the line", contest.delta_statistic), *contest.alternatives] if contest else []
    rows = [(text, f"{delta:.1f}") for text, delta in explanations]
    others = " and the other lines" if contest and contest.beside_others else ""
    return Table(
        (f"Added to the continuum{others}", symbol), rows, "Other explanations of the best candidate"
    )


def _bayesian(result: LineSearch) -> list[Block]:
    if not (odds := result.odds):
        return []
    priors = Table((), list(odds.priors.items()), "Priors, in each parameter's unit")
    rows = [
        (v.parameter, v.prior, with_error(*v.log_bayes_factor) if v.log_bayes_factor else "unknown")
        for v in odds.variations
    ]
    title = (
        "The Bayes factor under other priors. One centred on the candidate counts only if theory chose it."
    )
    return [priors, Table(("Parameter", "Prior", "ln B"), rows, title)]


def summarise(result: LineSearch) -> list[Block]:
    answers = []
    if result.predictive_p:
        answers.append(("Posterior predictive", p_clause(result.predictive_p)))
    if result.odds:
        odds = odds_clause(result.odds.log_bayes_factor, result.support, "a line", "no line")
        answers.append(("Bayes factor", odds))
    facts = [
        ("Its fit", statistic_text(result.continuum)),
        ("Line", f"{result.line}, {kind_text(result)}, {searched_text(result)}"),
    ]
    facts.append(("Check", check_text(result.check) + _WITH_LINES * result.candidates[0].significant))
    if sample := result.null or result.predictive:
        how = f"{len(sample.delta):,} spectra, {sample.fields()['sampling']} sampling, seed {result.seed}"
        facts.append(("Simulated", f"{how}; {sample.retried} retried, {sample.failed} failed"))
    return [
        *with_doubts(result, verdict(result)),
        _on_smooth(result),
        _choices(result),
        Table((), answers, "Against noise alone, were the continuum right" * (not result.trusted)),
        _tests(result),
        _measures(result),
        names_table(result),
        _alternatives(result),
        _area_errors(result),
        Topic.DATA,
        setting(result.continuum.analysis, *facts, model_label="Continuum"),
        parameter_table(result.final, "Best fit" + _WITH_LINES * result.candidates[0].significant),
        Topic.PRIORS,
        *_bayesian(result),
        Topic.LIMITS,
        *limit_tables(result),
        Topic.PAPER,
        f"For a paper: {result.paragraph}",
    ]


def tabulate(result: LineSearch) -> Records:
    shifted, axis, rows = _is_shifted(result), result.scan.axis, []
    named = [key for candidate in result.candidates for key in first_name(candidate.name_fields())]
    for candidate in result.candidates:
        found, placed, row = candidate.measures, candidate.placed, dict[str, Any]()
        measures = {axis.quantity: placed.place}
        measures |= {"redshift": found.position, "velocity": found.velocity} if shifted else {}
        measures |= {"velocity_over_c": found.velocity_over_c} if shifted else {}
        measures |= {"width": placed.width} if any(c.measures.width for c in result.candidates) else {}
        measures |= {"norm": found.norm, "flux": found.flux, "equivalent_width": placed.equivalent_width}
        if rest := candidate.at_rest:
            measures |= zip(
                (f"rest_{axis.quantity}", "rest_width", "rest_equivalent_width"), rest, strict=True
            )
        for name, interval in measures.items():
            row |= zip((name, f"{name}_lower", f"{name}_upper"), interval or (None,) * 3, strict=True)
        fields = {name: value for name, value in candidate.fields().items() if name != "intervals"}
        fields["explained_by"] = "; ".join(fields["explained_by"])
        fields |= dict.fromkeys(named) | first_name(candidate.name_fields())
        rows.append(row | fields | {"log_p_local": candidate.peak.log_p_local, "trusted": result.trusted})
    caption = "Line candidates, with 1 sigma intervals that hold if the line is real."
    if _has_stopped(result):
        caption += f" {_STOPPED}"
    if result.bounds:
        rows[0] |= result.bounds
        caption += f" Bounds are {BOUND_LEVEL:.0%} upper limits (the statistic rises by {BOUND_RISE:.2f})"
        caption += ", the highest in the window searched." if result.hypothesis.position else "."
    units = _UNITS | dict.fromkeys(
        ("width", "equivalent_width", "rest_width", "rest_equivalent_width"), axis.unit
    )
    if (redshift := result.continuum.analysis.redshift) is not None:
        caption += f" Rest-frame values are for z = {redshift:g}."
    if result.hypothesis.is_factor:
        units |= strength_units(result.hypothesis.norm.spec.unit)
        caption += f" The norm is the {parameter_words(result.hypothesis.norm.spec)}."
    return Records(caption, rows, units, result.continuum.statistic.name)
