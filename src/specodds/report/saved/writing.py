"""Saving a result: everything that its view shows goes into one archive."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict
from types import ModuleType
from typing import Any

import numpy as np
from matplotlib import style

from specodds.files import StrPath
from specodds.inference.result import Result
from specodds.report.blocks import MAIN, Draw, Figures, Panel, named_panels
from specodds.report.pages.description import describe
from specodds.report.plots import SETTINGS_LOCK, figure_of
from specodds.report.saved.archive import Archive, figure_member
from specodds.report.saved.capture import scene_of
from specodds.report.saved.inputs import stored_inputs
from specodds.report.saved.models import stored_models
from specodds.report.saved.scene import Scene
from specodds.report.saved.summary import stored_blocks, stored_page


def archive_of(
    result: Result,
    view: ModuleType,
    figures: Figures,
    path: StrPath,
    typed: Sequence[str] | None,
    axis: str | None,
) -> Archive:
    archive, records = Archive(), view.tabulate(result)
    panels = {MAIN: None, **named_panels(figures.panels)}
    for name, panel in list(panels.items()):
        try:
            archive.put(figure_member(name), _scene(result, panel or figures.draw, axis))
        except Exception as error:  # no figure is worth the numbers
            warnings.warn(f"The figure {name} could not be saved: {error}", stacklevel=4)
            del panels[name]
    # A model's files are checked when the model is asked for.
    data_files = [file for file in result._inputs() if file.get("role", "model") != "model"]
    contents = {
        "kind": result.view,
        "finding": result.finding,
        "doubts": [asdict(doubt) | {"disqualifies": bool(doubt.disqualifies)} for doubt in result.doubts],
        "summary": stored_blocks(view.summarise(result)),
        "page": stored_page(describe(result, figures, typed)),
        "figures": [{"name": name, "panel": panel and _caption(panel)} for name, panel in panels.items()],
        "models": stored_models(result),
        "inputs": stored_inputs(data_files, path),
    }
    archive.put("result.json", contents)
    archive.put("fields.json", result.to_dict())
    rows = [dict(row) for row in records.rows]
    archive.put("table.json", records._asdict() | {"rows": rows, "units": dict(records.units)})
    if samples := _samples(result):
        archive.put("samples.json", samples)
    return archive


def _scene(result: Result, drawing: Draw | Panel, axis: str | None) -> Scene:
    with SETTINGS_LOCK, style.context("default"):  # the reader's style applies, not the writer's
        figure = figure_of(result, drawing, axis)
        with style.context(figure.settings):
            return scene_of(figure)


def _caption(panel: Panel) -> dict[str, Any]:
    words = {"heading": panel.topic.value, "title": panel.title, "caption": panel.caption}
    return words | {"in_report": panel.kept == "everywhere"}


def _samples(result: Any) -> dict[str, Any] | None:
    if result.view != "posterior":
        return None
    return {
        "draws": {name: np.asarray(values) for name, values in result.draws.items()},
        "units": {name: result.unit(name) for name in result.draws},
        "log_density": np.asarray(result.chains.log_density),
    }
