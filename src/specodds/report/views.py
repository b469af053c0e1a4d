"""Every way to show a result. Imports wait until they are needed, so that printing a fit loads neither
Matplotlib, Jinja and Astropy nor the other analyses."""

from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, cast

from specodds.exceptions import InputError
from specodds.files import StrPath, atomic_write, check_writable
from specodds.inference.result import Result
from specodds.report.blocks import MAIN, named_panels
from specodds.report.destinations import check_report, check_table
from specodds.report.summary import as_html, as_text, printable

if TYPE_CHECKING:
    from astropy.table import Table
    from matplotlib.figure import Figure

    from specodds.lines.result import LineSearch
    from specodds.report.saved.result import SavedResult


def _view(result: Result) -> ModuleType:
    """The module with its `summarise`, `tabulate` and `figures`."""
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
        case "saved":
            from specodds.report.saved import view
    return view


def text(result: Result) -> str:
    return as_text(_view(result).summarise(result))


def html(result: Result) -> str:
    return as_html(_view(result).summarise(result))


def paragraph(result: "LineSearch") -> str:
    from specodds.report.paragraph import paragraph

    return paragraph(result)


def table(result: Result) -> "Table":
    from specodds.report.table import as_table

    table = as_table(_view(result).tabulate(result))
    if failures := [doubt.code.replace("_", " ") for doubt in result.doubts if doubt.disqualifies]:
        warning = f"NOT TO BE QUOTED ({', '.join(dict.fromkeys(failures))})."
        table.meta["caption"] = f"{warning} {table.meta['caption']}"
    return table


def latex(table: "Table", columns: Sequence[str] | None) -> str:
    from specodds.report.latex import as_latex

    return as_latex(table, columns)


def write_table(result: Result, path: StrPath, overwrite: bool) -> None:
    result._spare(path)
    check_table(path, overwrite)
    with atomic_write(path, overwrite=overwrite) as scratch:
        result.to_table().write(scratch, format="ascii.ecsv")


def figure_names(result: Result) -> tuple[str, ...]:
    return MAIN, *named_panels(_view(result).figures(result).panels)


def figure(result: Result, path: StrPath | None, name: str | None, overwrite: bool) -> "Figure":
    from specodds.report.plots import figure_of, save

    figures = _view(result).figures(result)
    drawing = figures.draw
    if name not in (None, MAIN):
        panels = named_panels(figures.panels)
        if name not in panels:
            names = printable(", ".join([MAIN, *panels]))
            raise InputError(f"This result has no figure {name}. Choose from: {names}.")
        drawing = panels[name]
    figure = figure_of(result, drawing)
    if path is not None:
        result._spare(path)
        save(figure, path, overwrite=overwrite)
    return figure


def page(result: Result, path: StrPath, overwrite: bool, typed: Sequence[str] | None = None) -> Path:
    """`typed` is the command line that made the result, if one did."""
    from specodds.report.pages import render

    result._spare(path)
    check_report(path, overwrite)
    view = _view(result)
    figures = view.figures(result)
    if (description := figures.page) is None:
        from specodds.report.pages.description import describe

        description = describe(result, figures, typed)
    source = render(result, view.summarise(result), [*figures.panels], description)
    with atomic_write(path, overwrite=overwrite) as scratch:
        scratch.write_text(source, encoding="utf-8")
    return Path(path)


def save(result: Result, path: StrPath, overwrite: bool, typed: Sequence[str] | None = None) -> Path:
    from specodds.report.saved.writing import archive_of

    result._spare(path)
    check_writable(path, overwrite=overwrite)
    if result.view == "saved":
        archive = cast("SavedResult", result)._copy_for(path)
    else:
        archive = archive_of(result, _view(result), path, typed)
    archive.write(path, overwrite)
    return Path(path)
