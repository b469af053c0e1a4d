"""Figures. Each module has Matplotlib functions that take an `ax`, and a `draw` that lays them out."""

import io
import threading
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from specodds.files import StrPath, atomic_write
from specodds.report.blocks import PANEL_FONT_SIZE, PANEL_WIDTH, Draw, Panel
from specodds.report.destinations import check_plot
from specodds.report.summary import printable

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
GREY = "#555555"
COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY)
DOTS_PER_INCH = 200

SETTINGS_LOCK = threading.RLock()
"""Matplotlib's settings belong to the process, so one thread at a time changes them."""
_TRUETYPE: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}  # journals refuse the default, Type 3
_NO_TEX: Any = {"text.usetex": False, "text.parse_math": True}  # TeX would obey a file's name


class _Figure(Figure):
    """Shows in a notebook without pyplot, which is global state, and embeds its fonts however it is saved."""

    settings: Any = _NO_TEX
    """Those with which it was drawn. The ticks are chosen only as it is saved."""
    spectral_axis: str | None = None
    """The name of the axis against which its spectra are drawn."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with SETTINGS_LOCK, mpl.rc_context(_TRUETYPE | self.settings):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def literal(text: str) -> str:
    """A user's text, kept from being read as mathematics or, by a leading `_`, left out of a legend."""
    return "\N{ZERO WIDTH SPACE}" * text.startswith("_") + printable(text).replace("$", r"\$")


def save(figure: Figure, path: StrPath, *, overwrite: bool = False) -> None:
    """Save any figure as a journal wants it: with TrueType fonts in a PDF, and 200 dots an inch in a PNG."""
    check_plot(path, overwrite)
    with atomic_write(path, overwrite=overwrite) as scratch, SETTINGS_LOCK, mpl.rc_context(_TRUETYPE):
        figure.savefig(scratch, dpi=DOTS_PER_INCH)


def figure_of(result: Any, drawing: Draw | Panel, axis: str | None = None) -> _Figure:
    """A panel has the size, and the size of text, that it has in a report."""
    size, settings = (7.5, 5.0), _NO_TEX
    if isinstance(drawing, Panel):
        size, settings = (PANEL_WIDTH, drawing.height), _NO_TEX | {"font.size": PANEL_FONT_SIZE}
        drawing = drawing.draw
    with SETTINGS_LOCK, mpl.rc_context(settings):
        figure = _Figure(figsize=size, layout="constrained")
        figure.settings, figure.spectral_axis = settings, axis
        drawing(result, figure)
    return figure
