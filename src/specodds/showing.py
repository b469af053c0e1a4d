"""How a result reaches its views. They lie in a layer above it, so the top-level package hands them down."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from astropy.table import Table
    from matplotlib.figure import Figure

    from specodds.files import StrPath


class Views(Protocol):
    """What `report/views.py` does for a result."""

    def text(self, result: Any) -> str: ...
    def html(self, result: Any) -> str: ...
    def paragraph(self, result: Any) -> str: ...
    def table(self, result: Any) -> "Table": ...
    def latex(self, table: "Table", columns: Sequence[str] | None) -> str: ...
    def figure(self, result: Any, path: "StrPath | None", overwrite: bool) -> "Figure": ...
    def page(self, result: Any, path: "StrPath", overwrite: bool) -> Path: ...


views: Callable[[], Views]
