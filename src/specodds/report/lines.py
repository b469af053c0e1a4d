"""The summary of a line search, which begins with its verdict in plain words."""

import math
from typing import Any

import numpy as np

from specodds.lines.candidate import Candidate
from specodds.lines.doubts import check_text
from specodds.lines.limits import BOUND_LEVEL
from specodds.lines.measure import LINE_UNITS, Interval
from specodds.lines.result import LineSearch
from specodds.report.fit import parameter_table, statistic_text
from specodds.report.numbers import plain, probability, with_error, with_interval
from specodds.report.records import Records
from specodds.report.setting import setting
from specodds.report.summary import Block, Table, Topic, doubts_of, listed
from specodds.report.verdicts import SIGNIFICANCE, delta_symbol, odds_clause, p_clause, p_text

_LIMIT_ROWS = 6
_WITH_LINES = ", with a line for each significant peak"
_UNITS = LINE_UNITS | {"on_wing_of": "keV"}


def verdict(result: LineSearch) -> str:
    best, energy_text = result.candidates[0], result.scan.energy_text
    grave = next((doubt for doubt in result.doubts if doubt.disqualifies), None)
    if best.delta_statistic == 0 and not grave:
        return "There is no line: adding one does not improve the fit anywhere."
    searched = result.hypothesis.position is not None
    noun = ("The best candidate" if searched else "The line") + ", an absorption line" * (best.norm < 0)
    text = f"{noun}, at {energy_text(best.energy)} keV, is {best.sigma_local:.1f} σ locally"
    if best.significance:
        counted = "once the search is counted (global " if searched else "by simulation ("
        text += f" and {SIGNIFICANCE[result.finding]} {counted}{p_clause(best.significance)})"
    if grave and grave.code != "rejected_fit":  # its significance would only mislead
        text = grave.text
    else:
        text += ", but this cannot be trusted: the model does not fit the data." if grave else "."
    if further := [
        energy_text(c.energy) for c in result.candidates[1:] if c.accepted and c.on_wing_of is None
    ]:
        lines = "further lines are" if len(further) > 1 else "a further line is"
        text += f" With it in the model, {lines} significant at {listed(further)} keV."
    return text


def kind_text(result: LineSearch) -> str:
    return result.hypothesis.kind.replace("both", "emission or absorption")


def searched_text(result: LineSearch) -> str:
    scan = result.scan
    text = (
        f"{plain(scan.energy.min(), 4)} to {plain(scan.energy.max(), 4)} keV"
        if result.hypothesis.position
        else f"at {plain(scan.energy[0])} keV"
    )
    return (
        text
        if scan.width is None
        else (
            f"{text}, {len(np.unique(scan.width))} widths from "
            f"{plain(scan.width.min(), 2)} to {plain(scan.width.max(), 2)} keV"
        )
    )


def _interval(interval: Interval | None, factor: float = 1.0) -> str:
    if interval is None:
        return "unknown"
    known = all(map(math.isfinite, interval))
    return (
        with_interval(*interval.times(factor)) if known else f"{plain(factor * interval.value, 3)} ± unknown"
    )


def _candidate_tables(result: LineSearch) -> list[Block]:
    def remark(candidate: Candidate) -> str:
        wing = candidate.on_wing_of is not None and f"wing of {result.scan.energy_text(candidate.on_wing_of)}"
        dip = "absorption" * (candidate.norm < 0 and len(result.hypothesis.signs) > 1)
        state = "accepted" if candidate.accepted else "not established" * candidate.significant
        return ", ".join(filter(None, (state, dip, wing or "")))

    tests = [
        (
            result.scan.energy_text(c.energy, 1),
            f"{c.delta_statistic:.2f}",
            f"{probability(c.peak.log_p_local)} ({c.sigma_local:.1f} σ)",
            p_text(c.significance) if c.significance else "",
            remark(c),
        )
        for c in result.candidates
    ]
    position, columns = result.hypothesis.position, {}
    measured = [c for c in result.candidates if c.measures.flux]
    columns["Energy (keV)"] = [
        _interval(c.measures.energy) if c.measures.energy else result.scan.energy_text(c.energy, 1)
        for c in measured
    ]
    if position and position.spec.role == "redshift":
        columns["Redshift"] = [_interval(c.measures.position) for c in measured]
        columns["Velocity (km/s)"] = [_interval(c.measures.velocity) for c in measured]
    if any(c.measures.width for c in measured):
        columns["Width (keV)"] = [
            _interval(c.measures.width) if c.measures.width else "as searched" for c in measured
        ]
    columns["Flux (photons/cm²/s)"] = [_interval(c.measures.flux) for c in measured]
    columns["Equivalent width (eV)"] = [_interval(c.measures.equivalent_width, 1e3) for c in measured]
    several = sum(c.significant for c in result.candidates) > 1
    counted = "Global p" if position else "Simulated p"
    title = "Candidates" + ", each given the significant ones above it" * (
        result.candidates[0].significant and len(tests) > 1
    )
    return [
        Table(("Energy (keV)", delta_symbol(result.continuum), "Local p", counted, ""), tests, title),
        Table(
            list(columns),
            list(zip(*columns.values(), strict=True)),
            "1 σ intervals, which hold if the line is real"
            + ". Significant ones are fitted jointly" * several,
        ),
        _alternatives(result),
    ]


def _alternatives(result: LineSearch) -> Table:
    contest, symbol = result.candidates[0].contest, delta_symbol(result.continuum)
    explanations = [("the line", contest.delta_statistic), *contest.alternatives] if contest else []
    rows = [(text, f"{delta:.1f}") for text, delta in explanations]
    return Table(("Added to the continuum", symbol), rows, "Other explanations of the best candidate")


def _bayesian(result: LineSearch) -> list[Block]:
    blocks: list[Block] = []
    if odds := result.odds:
        rows = [
            (v.parameter, v.prior, with_error(*v.log_bayes_factor) if v.log_bayes_factor else "unknown")
            for v in odds.variations
        ]
        blocks.append(Table((), list(odds.priors.items()), "Priors, in each parameter's unit"))
        title = (
            "The Bayes factor under other priors. One centred "
            "on the candidate counts only if theory chose it."
        )
        blocks.append(Table(("Parameter", "Prior", "ln B"), rows, title))
    return blocks


def _limit(norm: float, missing: str) -> str:
    """Always with a power of ten, so that a column can be compared at a glance."""
    return f"{norm:.1e}".replace("e-0", "e-").replace("e+0", "e") if math.isfinite(norm) else missing


def _limit_tables(result: LineSearch) -> list[Block]:
    tables: list[Block] = []
    for limits in result.limits:
        shown = np.unique(np.linspace(0, len(limits.energy) - 1, 2 * _LIMIT_ROWS + 1)[1::2].astype(int))
        rows = [
            (
                result.scan.energy_text(limits.energy[k]),
                _limit(limits.upper_bound[k], "unknown"),
                _limit(limits.upper_limit[k], "none"),
            )
            for k in shown.tolist()
        ]
        found = "No line could be found"
        if math.isfinite(limits.power.value):
            found = f"A line at the limit is found with power {with_error(*limits.power)}"
        title = (
            f"Limits on {'a further' if result.candidates[0].significant else 'an'} {limits.kind} line, in "
            f"photons/cm²/s. The bound ends the {BOUND_LEVEL:.0%} interval. {found} "
            f"at a false-alarm rate of {plain(limits.alpha, 3)}."
        ) + " The JSON and the plot have every energy." * (len(limits.energy) > len(rows))
        tables.append(Table(("Energy (keV)", "Upper bound", "Upper limit"), rows, title))
    return tables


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
        counts = sample.fields()
        facts.append(
            (
                "Simulated",
                f"{len(sample.delta):,} spectra, {counts['sampling']} sampling, seed "
                f"{result.seed}; {sample.retried} retried, {sample.failed} failed",
            )
        )
    headline = verdict(result)
    return [
        headline,
        *doubts_of(result, besides=headline),
        Table((), answers, "Against noise alone, were the continuum right" * (not result.trusted)),
        *_candidate_tables(result),
        Topic.DATA,
        setting(result.continuum.analysis, *facts, model_label="Continuum"),
        parameter_table(result.final, "Best fit" + _WITH_LINES * result.candidates[0].significant),
        Topic.PRIORS,
        *_bayesian(result),
        Topic.LIMITS,
        *_limit_tables(result),
        Topic.PAPER,
        f"For a paper: {result.paragraph}",
    ]


def tabulate(result: LineSearch) -> Records:
    position, rows = result.hypothesis.position, []
    shifted = position is not None and position.spec.role == "redshift"
    for candidate in result.candidates:
        found, row = candidate.measures, dict[str, Any]()
        measures = {"energy": found.energy}
        measures |= {"redshift": found.position, "velocity": found.velocity} if shifted else {}
        measures |= {"width": found.width} if any(c.measures.width for c in result.candidates) else {}
        measures |= {"norm": found.norm, "flux": found.flux, "equivalent_width": found.equivalent_width}
        for name, interval in measures.items():
            row |= zip((name, f"{name}_lower", f"{name}_upper"), interval or (None,) * 3, strict=True)
        fields = {name: value for name, value in candidate.fields().items() if name != "intervals"}
        fields["explained_by"] = "; ".join(fields["explained_by"])
        rows.append(row | fields | {"log_p_local": candidate.peak.log_p_local, "trusted": result.trusted})
    caption = "Line candidates, with 1 sigma intervals that hold if the line is real."
    return Records(caption, rows, _UNITS, result.continuum.statistic.name)
