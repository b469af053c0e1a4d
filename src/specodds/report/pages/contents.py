"""What a view adds to its summary to make a report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from specodds.engine.analysis import Analysis
from specodds.report.summary import Topic

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Panel:
    """A captioned figure, which opens the section of its topic."""

    topic: Topic
    title: str
    caption: str
    draw: Callable[[Figure], None]
    height: float = 3.0
    """In inches. All panels have one width, at which their text can be read on a phone."""


@dataclass(frozen=True)
class Contents:
    title: str
    panels: Sequence[Panel]
    analysis: Analysis | None = None
    """Whose spectra the report describes."""


def on_axes(plot: Callable[[Axes, _Result], None], result: _Result) -> Callable[[Figure], None]:
    return lambda figure: plot(figure.add_subplot(), result)
