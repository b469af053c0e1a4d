"""Every way to show a result. Imports wait until they are needed, so that printing a fit loads neither
Matplotlib, Jinja and Astropy nor the other analyses."""

from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, cast

from specodds.exceptions import InputError
from specodds.files import StrPath, atomic_write, check_writable, places_read, spare_inputs
from specodds.inference.result import Result
from specodds.provenance import files_in
from specodds.report.blocks import MAIN, Figures, Panel, Topic, named_panels, on_axes
from specodds.report.destinations import check_report, check_table
from specodds.report.figure_choices import check_figures, check_saved
from specodds.report.summary import as_html, as_text

if TYPE_CHECKING:
    from astropy.table import Table
    from matplotlib.figure import Figure

    from specodds.data import Spectrum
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


def paragraph(result: "LineSearch", latex: bool = False) -> str:
    from specodds.report.paragraph import paragraph
    from specodds.report.typesetting import as_latex_text, as_unicode

    return (as_latex_text if latex else as_unicode)(paragraph(result))


def table(result: Result) -> "Table":
    from specodds.frequentist.intervals.advice import LOCAL_DOUBTS
    from specodds.report.table import as_table

    table = as_table(_view(result).tabulate(result))
    marked = LOCAL_DOUBTS if "reliable" in table.colnames and any(table["reliable"]) else ()  # row by row
    grave = [doubt.code for doubt in result.doubts if doubt.disqualifies and doubt.code not in marked]
    if failures := [code.replace("_", " ") for code in grave]:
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


def figure(
    result: Result, path: StrPath | None, name: str | None, overwrite: bool, axis: str | None = None
) -> "Figure":
    from specodds.report.plots import figure_of

    figures = _figures(result, [name] if name else [], axis)
    drawing = figures.draw if name in (None, MAIN) else named_panels(figures.panels)[name]
    return _written(figure_of(result, drawing, axis), path, overwrite, result._spare)


def spectrum_figure(
    spectrum: "Spectrum", path: StrPath | None, overwrite: bool, axis: str | None
) -> "Figure":
    from specodds.report.plots import figure_of
    from specodds.report.plots.spectrum import plot_data

    inputs = [place for file in files_in(spectrum.provenance()) for place in places_read(file["path"])]
    figure = figure_of(spectrum, Panel(Topic.DATA, "", "", on_axes(plot_data), 3.6), axis)
    return _written(figure, path, overwrite, lambda path: spare_inputs(path, inputs))


def _written(
    figure: "Figure", path: StrPath | None, overwrite: bool, spare: Callable[[StrPath], None]
) -> "Figure":
    from specodds.report.plots import save

    if path is not None:
        spare(path)
        save(figure, path, overwrite=overwrite)
    return figure


def _figures(result: Result, asked: Sequence[str], axis: str | None) -> Figures:
    """Once it is clear that the result has those that are `asked` for, and can draw them on the `axis`."""
    figures: Figures = _view(result).figures(result)
    figures = figures._replace(panels=[*figures.panels])
    known = [MAIN, *named_panels(figures.panels)]
    if result.view == "saved":
        check_saved(asked, known, axis)
    check_figures(asked, known)
    if axis:
        from specodds.report.axis_choice import check_axis

        if figures.analysis is None:
            raise InputError("These figures show no spectrum. Leave out the axis.")
        check_axis(axis, figures.analysis.spectra)
    return figures


def _holding(figures: Figures, kept: Sequence[str], asked: Sequence[str]) -> Figures:
    panels = named_panels(figures.panels).items()
    chosen = [p._replace(name=name) for name, p in panels if p.kept in kept or name in asked]
    return figures._replace(panels=[p._replace(kept="everywhere") if p.name in asked else p for p in chosen])


def page(
    result: Result,
    path: StrPath,
    overwrite: bool,
    typed: Sequence[str] | None = None,
    asked: Sequence[str] = (),
    axis: str | None = None,
) -> Path:
    """`typed` is the command line that made the result, if one did. The figures `asked` for are added."""
    from specodds.report.pages import render

    result._spare(path)
    check_report(path, overwrite)
    view, figures = _view(result), _holding(_figures(result, asked, axis), ["everywhere"], asked)
    if (description := figures.page) is None:
        from specodds.report.pages.description import describe

        description = describe(result, figures, typed)
    source = render(result, view.summarise(result), [*figures.panels], description, axis)
    with atomic_write(path, overwrite=overwrite) as scratch:
        scratch.write_text(source, encoding="utf-8")
    return Path(path)


def save(
    result: Result,
    path: StrPath,
    overwrite: bool,
    typed: Sequence[str] | None = None,
    asked: Sequence[str] = (),
    axis: str | None = None,
) -> Path:
    from specodds.report.saved.writing import archive_of

    result._spare(path)
    check_writable(path, overwrite=overwrite)
    figures = _holding(_figures(result, asked, axis), ["everywhere", "saved"], asked)
    if result.view == "saved":
        archive = cast("SavedResult", result)._copy_for(path)
    else:
        archive = archive_of(result, _view(result), figures, path, typed, axis)
    archive.write(path, overwrite)
    return Path(path)
