"""The summary of an evidence."""

import math
from typing import Any

from specodds.bayes.evidence import Evidence
from specodds.bayes.evidence_methods import LogEvidence
from specodds.report.records import Records
from specodds.report.setting import setting
from specodds.report.summary import Block, Table, Topic, opening


def log_text(value: float, error: float) -> str:
    """A logarithm, which has no power of ten however large it is."""
    if not math.isfinite(value):
        return "none"
    if not 0 < error < math.inf:
        return f"{value:.3f}"
    decimals = min(max(-math.floor(math.log10(error / 3.55)), 1), 4)
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"


def verdict(found: LogEvidence) -> str:
    return "reliable" if found.reliable else f"NOT reliable: {'; '.join(found.doubts)}"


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
        blocks.append(
            f"Savage–Dickey, against the same model with {result.vanishing} switched off: "
            f"ln B = {log_text(ratio.value, ratio.error)}. It is {verdict(ratio)}."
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
    return {
        "method": found.method,
        "log_evidence": value,
        "log_evidence_error": error,
        "reliable": found.reliable,
    }


def tabulate(result: Evidence) -> Records:
    return Records("Marginal likelihood.", [estimate_fields(found) for found in result.methods.values()])
