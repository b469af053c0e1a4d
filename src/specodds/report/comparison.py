"""The summary of a comparison."""

from typing import Any

from specodds.comparison.compare import Comparison
from specodds.report.fit import parameter_table, statistic_text
from specodds.report.numbers import plain
from specodds.report.records import Records
from specodds.report.setting import setting
from specodds.report.summary import Block, Table, Topic, opening
from specodds.report.verdicts import SIGNIFICANCE, delta_symbol, odds_clause, p_clause


def verdict(result: Comparison) -> str:
    change = f"{delta_symbol(result.null)} = {result.test_statistic:.2f}"
    if not (p := result.significance):
        return f"The null's statistic less the alternative's is {change}. No p-value was computed."
    return (
        "The evidence against the null, in favour of the "
        f"alternative, is {SIGNIFICANCE[result.finding]}: {change}, {p_clause(p)}."
    )


def bayesian_table(result: Comparison) -> Table:
    rows = [("Posterior predictive", p_clause(result.predictive_p))] if result.predictive_p else []
    if result.odds:
        rows.append(("Bayes factor", odds_clause(result.odds, result.support, "the alternative", "the null")))
        if result.prior_odds != 1:
            rows.append(
                (
                    "Posterior odds",
                    f"ln O = {result.log_posterior_odds:.2f}, for prior odds of {result.prior_odds:g}",
                )
            )
        for label, fit in (("Null's priors", result.null), ("Alternative's priors", result.alt)):
            rows.append((label, "; ".join(f"{p.name} {p.prior}" for p in fit.problem.layout.free) or "none"))
    return Table((), rows)


def method_text(result: Comparison) -> str:
    relation, sample = result.relation, result.sample
    if sample is None:
        name = "the F-test" if result.method == "ftest" else "the likelihood-ratio test"
        return (
            f"This is {name} for {relation.extra_parameters} more free "
            f"parameter{'s' * (relation.extra_parameters > 1)}. It holds here: the models are "
            "nested, the null lies well inside the bounds, and every parameter keeps its meaning under it."
        )
    why = (
        f", because the textbook tests do not hold: {'; '.join(relation.obstacles)}"
        if relation.obstacles
        else ""
    )
    searched = (
        f" Each was searched over {' and '.join(relation.undefined)}, as the data were."
        if relation.undefined
        else ""
    )
    reached = " None reached the data's value; more --sims would say more." * (
        sample.p_value(result.test_statistic).basis == "bound"
    )
    if abs(result.test_statistic - result.delta_statistic) > 0.05:
        searched += (
            f" The two fits differ by {result.delta_statistic:.2f}; the test uses the value from that "
            "search, which tries a lattice and lets a background hold a line too."
        )
    return (
        f"The p-value comes from {len(sample.delta):,} spectra simulated under the null (seed {result.seed}; "
        f"{sample.retried} retried, {sample.failed} failed){why}.{searched}{reached}"
    )


def textbook_text(result: Comparison) -> list[str]:
    tests = (
        [f"the likelihood-ratio formula gives p = {plain(result.lrt_p_value, 2)}"]
        if result.lrt_p_value is not None and result.method != "lrt"
        else []
    )
    if result.f_test and result.method != "ftest":
        tests.append(
            f"the F-test gives F = {plain(result.f_test.f, 3)}, p = {plain(result.f_test.p_value, 2)}"
        )
    opening = "Not valid here, and not to be quoted" if result.relation.obstacles else "For comparison"
    return [f"{opening}: {'; '.join(tests)}."] if tests and result.relation.nested else []


def summarise(result: Comparison) -> list[Block]:
    facts = (
        ("Its fit", statistic_text(result.null)),
        ("Alternative", repr(result.alt.analysis.model)),
        ("Its fit", statistic_text(result.alt)),
    )
    return [
        *opening(result, verdict(result)),
        bayesian_table(result),
        *result.notes,
        Topic.NULL,
        *([method_text(result)] if result.method else []),
        *textbook_text(result),
        Topic.DATA,
        setting(result.null.analysis, *facts, model_label="Null"),
        parameter_table(result.null, "The null's best fit"),
        parameter_table(result.alt, "The alternative's best fit"),
    ]


def tabulate(result: Comparison) -> Records:
    row: dict[str, Any] = {"delta_statistic": result.delta_statistic, "test_statistic": result.test_statistic}
    for name, p in (("p_value", result.significance), ("ppp", result.predictive_p)):
        row |= p.fields(name) if p else {name: None}
    row |= {name: getattr(result, name) for name in ("method", "log_bayes_factor", "log_bayes_factor_error")}
    return Records("Test of the null against the alternative.", [row], stat=result.null.statistic.name)
