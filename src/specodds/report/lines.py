"""The summary of a line search, which begins with its verdict in plain words."""

import math
from typing import Any

import numpy as np

from specodds.engine.tails import POOR
from specodds.frequentist.continuum_check import REJECTED
from specodds.lines.limits import BOUND_LEVEL
from specodds.lines.measure import LINE_UNITS, Interval
from specodds.lines.result import Candidate, LineSearch
from specodds.report.fit import parameter_table, statistic_text
from specodds.report.numbers import plain, probability, with_error, with_interval
from specodds.report.records import Records
from specodds.report.setting import setting
from specodds.report.summary import Block, Doubt, Table, Topic, listed
from specodds.report.verdicts import delta_symbol, odds_clause, p_clause, p_text, significance

_LIMIT_ROWS = 6
_UNITS = LINE_UNITS | {"on_wing_of": "keV"}


def energy_text(result: LineSearch, energy: float, extra_digits: int = 0) -> str:
    """To a fraction of the scan's step, which follows the instrument's resolution."""
    distances = np.unique(np.abs(result.scan.energy[result.scan.track == result.scan.track[0]] - energy))
    step = distances[min(4, len(distances) - 1)] / 2
    digits = math.ceil(math.log10(abs(energy) / step) + 0.5) if step > 0 and energy else 4
    return f"{energy:#.{min(max(digits, 3), 7) + extra_digits}g}".rstrip(".")


def verdict(result: LineSearch) -> str:
    best = result.candidates[0]
    if best.delta_statistic == 0:
        return "There is no line: adding one does not improve the fit anywhere."
    searched = result.hypothesis.position is not None
    noun = ("The best candidate" if searched else "The line") + ", an absorption line" * (best.norm < 0)
    text = f"{noun}, at {energy_text(result, best.energy)} keV, is {best.sigma_local:.1f} σ locally"
    if best.significance:
        counted = "once the search is counted (global " if searched else "by simulation ("
        text += (
            f" and {significance(best.significance, result.alpha)} {counted}{p_clause(best.significance)})"
        )
    text += "." if result.trusted else ", but this cannot be trusted: the model does not fit the data."
    further = [c for c in result.candidates[1:] if c.accepted]
    if distinct := [energy_text(result, c.energy) for c in further if c.on_wing_of is None]:
        lines = "further lines are" if len(distinct) > 1 else "a further line is"
        text += f" With it in the model, {lines} significant at {listed(distinct)} keV."
    return text


def wings_text(result: LineSearch) -> list[str]:
    wings = [c for c in result.candidates if c.accepted and c.on_wing_of is not None]
    energies = listed([energy_text(result, c.energy) for c in wings])
    text = f"What is found at {energies} keV lies on a stronger line's wing, "
    return [text + "and may be only a misfit of its shape."] if wings else []


def doubts(result: LineSearch) -> list[str]:
    best, found = result.candidates[0], []
    model = "The continuum with these lines" if best.accepted else "The continuum"
    if not result.trusted:
        found.append(
            f"{model} does not fit the data ({check_text(result)}), and a wrong continuum makes false lines. "
            "Improve it, or narrow --range."
        )
    elif any(p is not None and p < POOR for p in vars(result.check).values()):
        found.append(
            f"{model} is in some doubt ({check_text(result)}). Look at the residuals: a wrong continuum can "
            "make or hide a weak line."
        )
    if result.hypothesis.position and not best.significance and best.delta_statistic:
        found.append(
            "No global p-value was computed. A local significance ignores the search, so do not quote it."
        )
    return [*found, *wings_text(result), *_resolved(result), *result.notes, *result.continuum.notes]


def _resolved(result: LineSearch) -> list[str]:
    """An accepted line may get a width that the search did not try, and with it a quite different flux."""
    searched, parameters = result.scan.width is not None, result.final.problem.layout.parameters
    widened = [
        name
        for name, parameter in parameters.items()
        if parameter.spec.role == "width" and parameter.free and name not in result.continuum.parameters
    ]
    widths = listed([f"{name} = {plain(result.final[name], 2)} keV" for name in widened])
    return [
        f"The final fit prefers another width than the one searched ({widths}). The candidates' intervals "
        "are for the searched width, so take energies and fluxes from a fit with the width free."
    ] * (bool(widened) and not searched)


def check_text(result: LineSearch) -> str:
    tests = (("goodness of fit", result.check.p_goodness), ("broad residuals", result.check.p_waves))
    return (
        ", ".join(
            f"{name} p {'< 0.001' if p <= REJECTED / 2 else f'= {plain(p, 2)}'}"
            for name, p in tests
            if p is not None
        )
        or "too few bins to test"
    )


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
    return with_interval(*(factor * end for end in interval)) if interval else "unknown"


def _candidate_tables(result: LineSearch) -> list[Block]:
    def remark(candidate: Candidate) -> str:
        wing = candidate.on_wing_of is not None and f"wing of {energy_text(result, candidate.on_wing_of)}"
        dip = "absorption" * (candidate.norm < 0 and len(result.hypothesis.signs) > 1)
        return ", ".join(filter(None, ("accepted" * candidate.accepted, dip, wing or "")))

    tests = [
        (
            energy_text(result, c.energy, 1),
            f"{c.delta_statistic:.2f}",
            f"{probability(c.peak.log_p_local)} ({c.sigma_local:.1f} σ)",
            p_text(c.significance) if c.significance else "",
            remark(c),
        )
        for c in result.candidates
    ]
    position, columns = result.hypothesis.position, {}
    measured = [c for c in result.candidates if c.measures.flux or c.accepted]
    columns["Energy (keV)"] = [
        _interval(c.measures.energy) if c.measures.energy else energy_text(result, c.energy, 1)
        for c in measured
    ]
    if position and position.spec.role == "redshift":
        columns["Redshift"] = [_interval(c.measures.position) for c in measured]
        columns["Velocity (km/s)"] = [_interval(c.measures.velocity) for c in measured]
    if result.hypothesis.width:
        columns["Width (keV)"] = [_interval(c.measures.width) for c in measured]
    columns["Flux (photons/cm²/s)"] = [_interval(c.measures.flux) for c in measured]
    columns["Equivalent width (eV)"] = [_interval(c.measures.equivalent_width, 1e3) for c in measured]
    counted = "Global p" if position else "Simulated p"
    title = "Candidates" + ", each given the accepted lines above it" * (
        result.candidates[0].accepted and len(tests) > 1
    )
    return [
        Table(("Energy (keV)", delta_symbol(result.continuum), "Local p", counted, ""), tests, title),
        Table(
            list(columns),
            list(zip(*columns.values(), strict=True)),
            "1 σ intervals, which hold if the line is real",
        ),
    ]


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


def _limit(norm: float) -> str:
    """Always with a power of ten, so that a column can be compared at a glance."""
    return f"{norm:.1e}".replace("e-0", "e-").replace("e+0", "e") if math.isfinite(norm) else "none"


def _limit_tables(result: LineSearch) -> list[Block]:
    tables: list[Block] = []
    for limits in result.limits:
        shown = np.unique(np.linspace(0, len(limits.energy) - 1, 2 * _LIMIT_ROWS + 1)[1::2].astype(int))
        rows = [
            (
                energy_text(result, limits.energy[k]),
                _limit(limits.upper_bound[k]),
                _limit(limits.upper_limit[k]),
            )
            for k in shown.tolist()
        ]
        title = (
            f"Limits on {'a further' if result.candidates[0].accepted else 'an'} {limits.kind} line, in "
            f"photons/cm²/s. The bound ends the {BOUND_LEVEL:.0%} interval. A line at the limit is found "
            f"with power {with_error(*limits.power)} at a false-alarm rate of {plain(limits.alpha, 3)}."
        ) + " The JSON and the plot have every energy." * (len(limits.energy) > len(rows))
        tables.append(Table(("Energy (keV)", "Upper bound", "Upper limit"), rows, title))
    return tables


def summarise(result: LineSearch) -> list[Block]:
    answers = []
    if result.predictive_p:
        answers.append(("Posterior predictive", p_clause(result.predictive_p)))
    if result.odds:
        answers.append(("Bayes factor", odds_clause(result.odds.log_bayes_factor, "a line", "no line")))
    facts = [
        ("Its fit", statistic_text(result.continuum)),
        ("Line", f"{result.line}, {kind_text(result)}, {searched_text(result)}"),
    ]
    facts.append(
        ("Check", check_text(result) + ", with the accepted lines" * (result.final is not result.continuum))
    )
    if sample := result.null or result.predictive:
        counts = sample.fields()
        facts.append(
            (
                "Simulated",
                f"{len(sample.delta):,} spectra, {counts['sampling']} sampling, seed "
                f"{result.seed}; {sample.retried} retried, {sample.failed} failed",
            )
        )
    return [
        verdict(result),
        *map(Doubt, doubts(result)),
        Table((), answers),
        *_candidate_tables(result),
        Topic.DATA,
        setting(result.continuum.analysis, *facts, model_label="Continuum"),
        parameter_table(
            result.final, "Best fit" + ", with the accepted lines" * result.candidates[0].accepted
        ),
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
        measures |= {"width": found.width} if result.hypothesis.width else {}
        measures |= {"norm": found.flux, "equivalent_width": found.equivalent_width}
        for name, interval in measures.items():
            row |= zip((name, f"{name}_lower", f"{name}_upper"), interval or (None,) * 3, strict=True)
        fields = {name: value for name, value in candidate.fields().items() if name != "intervals"}
        rows.append(row | fields | {"log_p_local": candidate.peak.log_p_local, "trusted": result.trusted})
    caption = "Line candidates, with 1 sigma intervals that hold if the line is real."
    caption += " They are for the searched width; the final fit prefers another." * bool(_resolved(result))
    return Records(caption, rows, _UNITS, result.continuum.statistic.name)
