"""The view of an evidence."""

from typing import Any

from specodds.bayes.evidence import Evidence
from specodds.bayes.evidence_methods import LogEvidence
from specodds.report.blocks import Block, Figures, Panel, Records, Table, Topic, on_axes, opening
from specodds.report.fit_figures import spectrum_panel
from specodds.report.numbers import log_text
from specodds.report.setting import setting


def prior_table(result: Evidence, title: str = "") -> Table:
    return Table(("Parameter", "Prior"), list(result.priors.items()), title)


def summarise(result: Evidence) -> list[Block]:
    found = result.estimate
    value = f"ln Z = {log_text(found.value, found.error)}, by the method {found.method}."
    blocks: list[Block] = [
        *opening(result, value + " It is reliable." * result.trusted),
        "An evidence depends on its priors, and has meaning only beside another model's on the same data.",
    ]
    if len(result.methods) > 1:
        rows = [
            (name, log_text(each.value, each.error), "yes" if each.reliable else "no")
            for name, each in result.methods.items()
        ]
        reasons = [(name, "; ".join(each.doubts)) for name, each in result.methods.items() if each.doubts]
        blocks += [Table(("Method", "ln Z", "Reliable"), rows), Table((), reasons, "Why not")]
    if ratio := result.savage_dickey:
        verdict = "reliable" if ratio.reliable else f"NOT reliable: {'; '.join(ratio.doubts)}"
        blocks.append(
            f"Savage–Dickey, against the same model with {result.vanishing} switched off: "
            f"ln B = {log_text(ratio.value, ratio.error)}. It is {verdict}."
        )
    return [
        *blocks,
        Topic.DATA,
        setting(result.analysis, ("Statistic", result.analysis.statistic_name), ("Seed", str(result.seed))),
        Topic.PRIORS,
        prior_table(result),
    ]


def estimate_fields(found: LogEvidence) -> dict[str, Any]:
    value, error = (found.value, found.error) if found.applies else (None, None)
    estimate = {"log_evidence": value, "log_evidence_error": error}
    return {"method": found.method, **estimate, "reliable": found.reliable}


def tabulate(result: Evidence) -> Records:
    return Records("Marginal likelihood.", [estimate_fields(found) for found in result.methods.values()])


def figures(result: Evidence) -> Figures:
    from specodds.report.plots.evidence import draw, plot_methods

    panels = [spectrum_panel(result.fit)]
    if len(result.methods) > 1:
        caption = "Reliable methods should agree within their errors. The table has each value."
        height = 1.4 + 0.28 * len(result.methods)
        panels.append(
            Panel(Topic.RESULT, "The methods side by side", caption, on_axes(plot_methods), height, "methods")
        )
    return Figures("Evidence", draw, panels, result.analysis)
