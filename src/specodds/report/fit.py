"""The view of a fit, and the parts of it that other views show."""

from specodds.frequentist.fitting import Fit
from specodds.frequentist.goodness import Goodness, formula_p_text
from specodds.report.blocks import Block, Records, Table, Topic, with_doubts
from specodds.report.fit_figures import figures as figures
from specodds.report.numbers import plain
from specodds.report.quantities import assumptions, captioned
from specodds.report.setting import setting


def statistic_text(fit: Fit) -> str:
    name, value, bins, dof = fit.statistic
    return f"{name} = {value:.3f} for {bins:,} bins and {dof:,} degrees of freedom"


def parameter_table(fit: Fit, title: str = "") -> Table:
    rows = [
        (name, plain(value), unit, "" if state in ("free", "derived") else state)
        for name, value, unit, state in (row.values() for row in tabulate(fit).rows)
    ]
    return Table(("Parameter", "Value", "Unit", ""), rows, title)


def goodness_text(goodness: Goodness) -> str:
    if goodness.p_value_error is None:
        how = "the χ² distribution" if goodness.method == "chi2" else "the moments of C given the fit"
    else:
        how = f"{goodness.simulations:,} simulations (seed {goodness.seed}), as {goodness.reason}"
    digits = 0 if goodness.method == "simulation" and goodness.spread > 5 else 1
    usual = f"{goodness.expected:.{digits}f} with a spread of {goodness.spread:.{digits}f}"
    return f"{goodness.p_text}, by {how}; a true model gives about {usual}"


def verdict(fit: Fit) -> str:
    if failures := [doubt for doubt in fit.doubts if doubt.disqualifies] or fit.misfit():
        return failures[0].text
    chance = f"(goodness of fit {fit.goodness.p_text})"
    if fit.finding == "marginal":
        return f"The model fits only marginally {chance}: a true one seldom fits so badly."
    return f"The model is consistent with the data {chance}."


def summarise(fit: Fit) -> list[Block]:
    facts, goodness = [("Best fit", statistic_text(fit))], fit.goodness_or_reason
    if not isinstance(goodness, str):
        facts.append(("Goodness", goodness_text(goodness)))
    if fit.misfit() and fit.check.p_waves is not None:
        facts.append(("Broad residuals", f"{formula_p_text(fit.check.p_waves)}, by the χ² of wide bands"))
    return [
        *with_doubts(fit, verdict(fit)),
        parameter_table(fit),
        assumptions(fit.quantities),
        Topic.DATA,
        setting(fit.analysis, *facts),
    ]


def tabulate(fit: Fit) -> Records:
    rows = []
    for name, parameter in fit.problem.layout.parameters.items():
        if not parameter.is_listed:
            continue
        state = "on its bound" if name in fit.on_bound else "free" if parameter.free else "fixed"
        rows.append((name, fit[name], parameter.spec.unit, repr(parameter.tie) if parameter.tie else state))
    rows += [(quantity.name, fit.value_of(quantity), quantity.unit, "derived") for quantity in fit.quantities]
    rows += [(name, entry["value"], entry["unit"], "derived") for name, entry in fit.converted().items()]
    records = [dict(zip(("parameter", "value", "unit", "state"), row, strict=True)) for row in rows]
    return Records(captioned(f"Best fit: {statistic_text(fit)}.", fit.quantities), records)
