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
    def paragraph(self, result: Any, latex: bool = False) -> str: ...
    def table(self, result: Any) -> "Table": ...
    def latex(self, table: "Table", columns: Sequence[str] | None) -> str: ...
    def figure_names(self, result: Any) -> tuple[str, ...]: ...
    def figure(
        self, result: Any, path: "StrPath | None", name: str | None, overwrite: bool, axis: str | None
    ) -> "Figure": ...
    def spectrum_figure(
        self, spectrum: Any, path: "StrPath | None", overwrite: bool, axis: str | None
    ) -> "Figure": ...
    def page(
        self,
        result: Any,
        path: "StrPath",
        overwrite: bool,
        typed: None,
        asked: Sequence[str],
        axis: str | None,
    ) -> Path: ...
    def save(
        self,
        result: Any,
        path: "StrPath",
        overwrite: bool,
        typed: None,
        asked: Sequence[str],
        axis: str | None,
    ) -> Path: ...


views: Callable[[], Views]
