"""The view of a saved result, which hands back what the file holds."""

from functools import partial
from typing import TYPE_CHECKING

from specodds.exceptions import InputError
from specodds.report.blocks import MAIN, Block, Doubt, Figures, Heading, Panel, Records
from specodds.report.saved import schema
from specodds.report.saved.archive import damage_explained, figure_member
from specodds.report.saved.result import SavedResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def summarise(result: SavedResult) -> list[Block]:
    verdict, *blocks = result._summary
    return [verdict, *[Doubt(result.notice)] * bool(result.notice), *blocks]


def tabulate(result: SavedResult) -> Records:
    stored = schema.without_controls(schema.checked(result._archive.get("table.json"), schema.RECORDS))
    return Records(stored["caption"], stored["rows"], stored["units"], stored["stat"])


def figures(result: SavedResult) -> Figures:
    panels = []
    for entry in result._contents["figures"]:
        name, panel = entry["name"], entry["panel"]
        if panel:
            shown = Panel(Heading(panel["heading"]), panel["title"], panel["caption"], partial(_draw, name))
            panels.append(
                shown._replace(name=name, kept="everywhere" if panel.get("in_report", True) else "saved")
            )
    return Figures(result._page.title, partial(_draw, MAIN), panels, page=result._page)


def _draw(name: str, result: SavedResult, figure: "Figure") -> None:
    from specodds.report.saved.scene import draw_scene

    if figure_member(name) not in result._archive:
        raise InputError(
            f"The {MAIN} figure could not be saved in {result.path}. Choose another by its name."
        )
    with damage_explained(result.path):
        draw_scene(result._archive.get(figure_member(name)), figure)
