"""Every way to show a result. Imports wait until they are needed, so that printing a fit loads neither
Matplotlib, Jinja and Astropy nor the other analyses."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from specodds.files import StrPath, atomic_write, spare_inputs
from specodds.inference.result import Result
from specodds.report.destinations import check_report, inputs_of
from specodds.report.summary import as_html, as_text

if TYPE_CHECKING:
    from astropy.table import Table
    from matplotlib.figure import Figure

    from specodds.lines.result import LineSearch


def text(result: Result) -> str:
    return as_text(_summary_view(result).summarise(result))


def html(result: Result) -> str:
    return as_html(_summary_view(result).summarise(result))


def paragraph(result: "LineSearch") -> str:
    from specodds.report.paragraph import paragraph

    return paragraph(result)


def table(result: Result) -> "Table":
    from specodds.report.table import as_table

    records = _summary_view(result).tabulate(result)
    if failures := [doubt.code.replace("_", " ") for doubt in result.doubts if doubt.disqualifies]:
        caption = f"NOT TO BE QUOTED ({', '.join(dict.fromkeys(failures))}). {records.caption}"
        records = replace(records, caption=caption)
    return as_table(records)


def latex(table: "Table", columns: Sequence[str] | None) -> str:
    from specodds.report.latex import as_latex

    return as_latex(table, columns)


def figure(result: Result, path: StrPath | None, overwrite: bool) -> "Figure":
    from specodds.report.plots import figure_of

    return figure_of(result, _plot_view(result).draw, path, overwrite)


def page(result: Result, path: StrPath, overwrite: bool, typed: Sequence[str] | None = None) -> Path:
    """`typed` is the command line that made the result, if one did."""
    from specodds.report.pages import render

    spare_inputs(path, inputs_of(result))
    check_report(path, overwrite)
    source = render(
        result, _summary_view(result).summarise(result), _page_view(result).contents(result), typed
    )
    with atomic_write(path, overwrite=overwrite) as scratch:
        scratch.write_text(source, encoding="utf-8")
    return Path(path)


def _summary_view(result: Result) -> ModuleType:
    """The module with its `summarise` and `tabulate`."""
    view: ModuleType
    match result.view:
        case "batch":
            from specodds.report import batch as view
        case "comparison":
            from specodds.report import comparison as view
        case "evidence":
            from specodds.report import evidence as view
        case "fit":
            from specodds.report import fit as view
        case "intervals":
            from specodds.report import intervals as view
        case "lines":
            from specodds.report import lines as view
        case "posterior":
            from specodds.report import posterior as view
        case "power":
            from specodds.report import power as view
        case "ranking":
            from specodds.report import ranking as view
        case "region":
            from specodds.report import region as view
    return view


def _plot_view(result: Result) -> ModuleType:
    """The module with its `draw`."""
    view: ModuleType
    match result.view:
        case "batch":
            from specodds.report.plots import batch as view
        case "comparison":
            from specodds.report.plots import comparison as view
        case "evidence":
            from specodds.report.plots import evidence as view
        case "fit":
            from specodds.report.plots import fit as view
        case "intervals":
            from specodds.report.plots import intervals as view
        case "lines":
            from specodds.report.plots import lines as view
        case "posterior":
            from specodds.report.plots import posterior as view
        case "power":
            from specodds.report.plots import power as view
        case "ranking":
            from specodds.report.plots import ranking as view
        case "region":
            from specodds.report.plots import region as view
    return view


def _page_view(result: Result) -> ModuleType:
    """The module with its `contents`."""
    view: ModuleType
    match result.view:
        case "batch":
            from specodds.report.pages import batch as view
        case "comparison":
            from specodds.report.pages import comparison as view
        case "evidence":
            from specodds.report.pages import evidence as view
        case "fit":
            from specodds.report.pages import fit as view
        case "intervals":
            from specodds.report.pages import intervals as view
        case "lines":
            from specodds.report.pages import lines as view
        case "posterior":
            from specodds.report.pages import posterior as view
        case "power":
            from specodds.report.pages import power as view
        case "ranking":
            from specodds.report.pages import ranking as view
        case "region":
            from specodds.report.pages import region as view
    return view
