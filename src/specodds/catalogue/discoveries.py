"""False-discovery control across sources (Benjamini & Hochberg 1995)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from specodds.arrays import Floats

_TESTED = ("p_global", "p_value")
_ERRORS = 2.0  # how far the p-values are moved to see whether a decision is firm


def q_values(p: Floats) -> Floats:
    """For each p-value, the lowest false-discovery rate at which it is a discovery."""
    order = np.argsort(p)[::-1]
    q = np.empty_like(p)
    q[order] = np.minimum.accumulate(p[order] * len(p) / np.arange(len(p), 0, -1))
    return np.minimum(q, 1.0)


def tested_column(rows: Sequence[dict[str, Any]]) -> str | None:
    return next((name for name in _TESTED if any(row.get(name) is not None for row in rows)), None)


def _has_verdict(row: dict[str, Any], name: str) -> bool:
    return row.get(name) is not None and row.get("trusted") is not False


def discoveries(rows: Sequence[dict[str, Any]], fdr: float) -> list[dict[str, Any]]:
    """The columns that the control adds to each row.

    A source that was refused, or whose result is not trusted, counts as a test with p = 1: whether that
    happens depends on its counts, so leaving it out could bias the rest. An unreadable one was never tested.
    """
    if (name := tested_column(rows)) is None:
        return [{} for _ in rows]
    tested = [n for n, row in enumerate(rows) if row["status"] != "error"]
    judged = [rows[n] if _has_verdict(rows[n], name) else {name: 1.0} for n in tested]
    p = np.array([row[name] for row in judged], dtype=float)
    if not np.all((p >= 0) & (p <= 1)):
        return [{} for _ in rows]
    is_bound = np.array([row.get(f"{name}_basis") == "bound" for row in judged])
    relative = np.array([row.get(f"{name}_error") or 0.0 for row in judged]) / np.maximum(p, 1e-300)

    def moved(errors: float) -> Floats:
        return q_values(np.where(is_bound, p * (errors > 0), p * np.exp(errors * relative)))

    q, error = q_values(p), (moved(1.0) - moved(-1.0)) / 2
    borderline = (moved(-_ERRORS) <= fdr) & (moved(_ERRORS) > fdr)
    blank: dict[str, Any] = {"discovery": False, "q_value": None, "q_value_error": None, "borderline": False}
    added = [blank] * len(rows)
    for place, n in enumerate(tested):
        if _has_verdict(rows[n], name):
            values = bool(q[place] <= fdr), float(q[place]), float(error[place]), bool(borderline[place])
            added[n] = dict(zip(blank, values, strict=True))
    return added
