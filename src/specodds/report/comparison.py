"""The view of a comparison."""

from typing import Any

from specodds.comparison.compare import Comparison
from specodds.report.blocks import Block, Figures, Panel, Records, Table, Topic, on_axes, opening
from specodds.report.fit import parameter_table, statistic_text
from specodds.report.fit_figures import display_text
from specodds.report.numbers import plain
from specodds.report.setting import setting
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
            odds = f"ln O = {result.log_posterior_odds:.2f}, for prior odds of {result.prior_odds:g}"
            rows.append(("Posterior odds", odds))
        for label, fit in (("Null's priors", result.null), ("Alternative's priors", result.alt)):
            priors = (f"{p.name} {p.prior}" for p in fit.problem.layout.free if p.is_listed)
            rows.append((label, "; ".join(priors) or "none"))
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
    text = (
        f"The p-value comes from {len(sample.delta):,} spectra simulated under the null (seed {result.seed}; "
        f"{sample.retried} retried, {sample.failed} failed)"
    )
    if relation.obstacles:
        text += f", because the textbook tests do not hold: {'; '.join(relation.obstacles)}"
    text += "."
    if relation.undefined:
        text += f" Each was searched over {' and '.join(relation.undefined)}, as the data were."
    if abs(result.test_statistic - result.delta_statistic) > 0.05:
        text += (
            f" The two fits differ by {result.delta_statistic:.2f}; the test uses the value from that "
            "search, which tries a lattice and lets a background hold a line too."
        )
    if sample.p_value(result.test_statistic).basis == "bound":
        text += " None reached the data's value; more --sims would say more."
    return text


def textbook_text(result: Comparison) -> str:
    tests = []
    if result.lrt_p_value is not None and result.method != "lrt":
        tests.append(f"the likelihood-ratio formula gives p = {plain(result.lrt_p_value, 2)}")
    if (test := result.f_test) and result.method != "ftest":
        tests.append(f"the F-test gives F = {plain(test.f, 3)}, p = {plain(test.p_value, 2)}")
    use = "Not valid here, and not to be quoted" if result.relation.obstacles else "For comparison"
    return f"{use}: {'; '.join(tests)}." if tests and result.relation.nested else ""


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
        method_text(result) if result.method else "",
        textbook_text(result),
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


def figures(result: Comparison) -> Figures:
    from specodds.report.plots import comparison as plots

    title = "Data, both fits and their residuals"
    panels = [Panel(Topic.DATA, title, display_text(result.null), plots.draw_models, 5.4)]
    if plots.has_null_distribution(result):
        caption = (
            "How much the alternative improves the fit when the null is true. The p-value is the area beyond "
            "the data's value."
        )
        draw = on_axes(plots.plot_null_distribution)
        panels.append(Panel(Topic.NULL, "The null distribution", caption, draw))
    return Figures("Which model?", plots.draw, panels, result.null.analysis)
