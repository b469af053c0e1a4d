"""A panel as an image inside the page."""

import base64
import io
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

from specodds.report.blocks import PANEL_FONT_SIZE, PANEL_WIDTH, Panel
from specodds.report.plots import SETTINGS_LOCK

_STYLE: Any = [
    "default",  # a report looks the same whoever makes it
    {"font.size": PANEL_FONT_SIZE, "svg.hashsalt": "specodds", "axes.linewidth": 0.7},
]
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def image_of(panel: Panel, result: Any, axis: str | None = None) -> str:
    """A data address. As an image, an SVG can run no script, and its names cannot clash with another's."""
    buffer = io.BytesIO()
    with SETTINGS_LOCK, style.context(_STYLE):
        figure = Figure(figsize=(PANEL_WIDTH, panel.height), layout="constrained")
        vars(figure)["spectral_axis"] = axis
        panel.draw(result, figure)
        figure.savefig(buffer, format="svg", metadata=_NO_METADATA)
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
