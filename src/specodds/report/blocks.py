"""What a result's view is made of: paragraphs and tables, records for export, and captioned figures."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from specodds.engine.analysis import Analysis
    from specodds.inference.result import Result

MAIN = "main"
"""The name of a result's main figure."""
PANEL_WIDTH, PANEL_FONT_SIZE = 5.0, 10.5
"""Inches and points. A phone shows a panel at its natural size, a desktop a little larger."""


class Table(NamedTuple):
    columns: Sequence[str]
    """The headings; none for a list of labelled facts."""
    rows: Sequence[Sequence[str]]
    title: str = ""


class Doubt(str):
    """A paragraph that a reader must see before trusting the numbers. A report puts it beside the verdict."""


class Topic(Enum):
    """A report's sections, in order. In a summary, one marks the blocks after it, and is not printed."""

    RESULT = "Result"
    DATA = "Data and model"
    SCAN = "The search"
    NULL = "What noise alone gives"
    LOCATION = "Where the line would be"
    PROFILES = "Profiles"
    POSTERIOR = "The posterior"
    PRIORS = "Priors"
    LIMITS = "Upper limits"
    POWER = "Strength and exposure"
    PAPER = "For a paper"


class Heading(NamedTuple):
    """A topic as a saved result worded it."""

    value: str


Block = str | Table | Topic | Heading
"""A summary is a list of these, and the first is the verdict. One that is empty is not shown."""


class Records(NamedTuple):
    """A result's main numbers as plain rows, from which its Astropy and LaTeX tables are made."""

    caption: str
    """In ASCII, which a FITS header can hold."""
    rows: Sequence[Mapping[str, Any]]
    """By the JSON's names. What is None or absent is masked."""
    units: Mapping[str, str] = {}
    """By column. A column's `_lower`, `_upper` and `_error` have its unit."""
    stat: str = ""
    """The name of the statistic, if there is a column `delta_statistic`."""


Draw = Callable[[Any, "Figure"], None]
"""Draws a result on an empty figure."""


class Panel(NamedTuple):
    """A captioned figure, which opens the section of its topic."""

    topic: Topic | Heading
    title: str
    caption: str
    draw: Draw
    height: float = 3.0
    """In inches. All panels have one width, at which their text can be read on a phone."""
    name: str = ""
    """What `plot` and `--figure` know it by; by default its topic's name."""
    kept: Literal["everywhere", "saved", "on request"] = "everywhere"
    """Whether reports and saved results hold it unasked, or only the latter, or neither."""


class Page(NamedTuple):
    """What a report holds besides the summary and the panels."""

    title: str
    subject: str
    headings: Sequence[str]
    """Of the sections, in order."""
    repeat: tuple[str, str]
    """A sentence, and the code that repeats the run."""
    provenance: Sequence[Table]
    version: str


class Figures(NamedTuple):
    """A result's main figure, and what its page adds to the summary."""

    title: str
    draw: Draw
    panels: Iterable[Panel]
    analysis: "Analysis | None" = None
    """Whose spectra the page describes."""
    page: Page | None = None
    """That of a saved result, which has no analysis to describe."""


def named_panels(panels: Iterable[Panel]) -> dict[str, Panel]:
    """The second of a name is `NAME-2`."""
    named, seen = dict[str, Panel](), Counter[str]()
    for panel in panels:
        name = panel.topic.name.lower() if isinstance(panel.topic, Topic) and not panel.name else panel.name
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name}-{seen[name]}"] = panel
    return named


def on_axes(plot: Callable[["Axes", Any], object]) -> Draw:
    def draw(result: Any, figure: "Figure") -> None:
        plot(figure.add_subplot(), result)

    return draw


def has_content(block: Block) -> bool:
    return bool(block.rows) if isinstance(block, Table) else isinstance(block, str) and bool(block)


def with_doubts(result: "Result", verdict: str) -> list[Block]:
    """The verdict, then the doubts that it does not spell out."""
    return [verdict, *(Doubt(doubt.text) for doubt in result.doubts if doubt.text not in verdict)]


def opening(result: "Result", verdict: str) -> list[Block]:
    """The same, for a verdict that takes no note of the doubts: an untrusted result leads with the reason."""
    if result.trusted:
        return with_doubts(result, verdict)
    reason = next(doubt.text for doubt in result.doubts if doubt.disqualifies)
    at_face_value = f"At face value, and not to be quoted: {verdict}"
    return [*with_doubts(result, f"No trustworthy answer. {reason}"), at_face_value]
