"""The view of a batch."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from specodds.catalogue.result import Batch
from specodds.inference.p_values import PValue
from specodds.report.blocks import Block, Figures, Panel, Records, Table, Topic, with_doubts
from specodds.report.columns import main_columns
from specodds.report.numbers import plain, with_error, with_interval
from specodds.report.verdicts import p_text

_ROWS, _COLUMNS = 10, 3
_TROUBLES = {
    "doubtful": "Analysed, but with a doubt",
    "refused": "No trustworthy answer was reached",
    "error": "Could not be analysed",
}


def verdict(result: Batch) -> str:
    statuses, total = result.statuses, len(result.rows)
    done = statuses["ok"] + statuses["doubtful"]
    text = f"{done:,} of {total:,} source{'s' * (total > 1)} {'was' if done == 1 else 'were'} analysed."
    if not result.tested:
        return text
    found = len(result.discoveries)
    count = {0: "none is a discovery", 1: "1 is a discovery"}.get(found, f"{found:,} are discoveries")
    return f"{text} At a false-discovery rate of {plain(100 * result.fdr, 3)}%, {count}."


def summarise(result: Batch) -> list[Block]:
    facts = [(key.replace("_", " ").capitalize(), _setting(value)) for key, value in result.settings.items()]
    facts.append(("Seed", str(result.seed)))
    facts += [("Resumed", f"{result.resumed:,} rows came from the journal")] * bool(result.resumed)
    facts += [("Table", str(result.output))] * bool(result.output)
    return [
        *with_doubts(result, verdict(result)),
        _discoveries(result) if result.tested else _first_rows(result),
        *(_troubles(result, status, title) for status, title in _TROUBLES.items()),
        Topic.DATA,
        Table((), [fact for fact in facts if fact[1]]),
    ]


def tabulate(result: Batch) -> Records:
    of_errors = {
        f"{name}{end}_mc": unit for name, unit in result.units.items() for end in ("", "_lower", "_upper")
    }
    return Records("A row for each source.", result.rows, {**of_errors, **result.units})


def figures(result: Batch) -> Figures:
    from specodds.report.plots.batch import draw

    return Figures("Batch", draw, [Panel(Topic.RESULT, "Batch at a glance", "", draw, 4.0, "sources")])


def _discoveries(result: Batch) -> Table:
    name, found = str(result.tested), result.discoveries
    shown = [column for column in ("energy", "delta_statistic") if column in result.measured]
    rows = [
        (row["name"], *(plain(row[column], 4) for column in shown), _p_value(result, row), _q_value(row))
        for row in found[:_ROWS]
    ]
    headings = ("name", *(_heading(result, column) for column in shown), name, "q_value")
    return Table(headings, rows, _title("Discoveries", found))


def _p_value(result: Batch, row: Mapping[str, Any]) -> str:
    name = str(result.tested)
    columns = f"log_{name}", f"{name}_error", f"{name}_basis"
    log_p, error, basis = (result.measurement(row, column) for column in columns)
    p = max(row[name], 1e-300)
    return p_text(PValue(log_p or math.log(p), (error or 0) / p, basis or "formula"))


def _q_value(row: Mapping[str, Any]) -> str:
    q, error = row["q_value"], row["q_value_error"]
    return "< 1e-10" if q < 1e-10 else with_error(q, error) + " (borderline)" * row["borderline"]


def _first_rows(result: Batch) -> Table:
    columns = main_columns(result)[:_COLUMNS]
    done = [row for row in result.rows if row["status"] in ("ok", "doubtful")]
    rows = [(row["name"], *(_estimate(result, row, name) for name in columns)) for row in done[:_ROWS]]
    return Table(("name", *(_heading(result, name) for name in columns)), rows, _title("Results", done))


def _estimate(result: Batch, row: Mapping[str, Any], name: str) -> str:
    columns = name, f"{name}_lower", f"{name}_upper", f"{name}_error"
    value, lower, upper, error = (result.measurement(row, column) for column in columns)
    if value is None:
        return ""
    if lower is not None and upper is not None and lower < value < upper:
        return with_interval(value, lower, upper)
    return with_error(value, error) if error else plain(value, 4)


def _troubles(result: Batch, status: str, title: str) -> Table:
    found = [row for row in result.rows if row["status"] == status]
    rows = [(_shortened(row["name"]), row["message"]) for row in found[: _ROWS // 2]]
    return Table((), rows, _title(title, found, _ROWS // 2))


def _heading(result: Batch, name: str) -> str:
    unit = result.units.get(name, "").partition(" at ")[0]
    return f"{name} ({unit})" if unit else name


def _title(title: str, rows: Sequence[object], shown: int = _ROWS) -> str:
    return f"{title}: the first {shown} of {len(rows):,}" if len(rows) > shown else f"{title}:"


def _shortened(name: str) -> str:
    return name if len(name) <= 30 else f"…{name[-29:]}"


def _setting(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
