"""A result's summary is a list of paragraphs and tables, which render as plain text or as HTML.

The first is the verdict.
"""

import html
import shutil
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from specodds.inference.result import Result

_MAX_WIDTH = 100
_LEFT = 'style="text-align:left"'
_CAPTION = 'style="caption-side:top;text-align:left"'
_DOUBT = 'style="border-left:4px solid #D55E00;padding-left:0.6em"'


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    """The headings; none for a list of labelled facts."""
    rows: Sequence[Sequence[str]]
    title: str = ""


@dataclass(frozen=True)
class Doubt:
    """A paragraph that a reader must see before trusting the numbers. A report puts it beside the verdict."""

    text: str


def doubts_of(result: "Result", besides: str = "") -> list[Doubt]:
    """The result's doubts, but for those that the verdict `besides` already spells out."""
    return [Doubt(doubt.text) for doubt in result.doubts if doubt.text not in besides]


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


Block = str | Table | Doubt | Topic


def opening(result: "Result", verdict: str) -> list[Block]:
    """The verdict and the doubts. A result that is not trusted leads with the reason."""
    if result.trusted:
        return [verdict, *doubts_of(result, besides=verdict)]
    reason = next(doubt.text for doubt in result.doubts if doubt.disqualifies)
    failure = f"No trustworthy answer. {reason}"
    return [failure, *doubts_of(result, besides=failure), f"At face value, and not to be quoted: {verdict}"]


def has_content(block: Block) -> bool:
    return bool(block.rows) if isinstance(block, Table) else not isinstance(block, Topic)


def as_text(blocks: Sequence[Block]) -> str:
    width = min(shutil.get_terminal_size((_MAX_WIDTH, 0)).columns, _MAX_WIDTH)
    parts = []
    for block in filter(has_content, blocks):
        if isinstance(block, Table):
            parts.append(_table_text(block, width))
        else:
            parts.append(_wrap(block.text if isinstance(block, Doubt) else str(block), width))
    return "\n\n".join(parts)


def as_html(blocks: Sequence[Block]) -> str:
    """For a notebook. It needs no template, so that showing a result is quick."""

    def cells(tag: str, row: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag} {_LEFT}>{_inert(cell)}</{tag}>' for cell in row)}</tr>"

    parts = []
    for block in filter(has_content, blocks):
        if isinstance(block, Table):
            caption = f"<caption {_CAPTION}>{_inert(block.title)}</caption>" if block.title else ""
            head = f"<thead>{cells('th', block.columns)}</thead>" if block.columns else ""
            body = "".join(cells("td", row) for row in block.rows)
            parts.append(f"<table>{caption}{head}<tbody>{body}</tbody></table>")
        elif isinstance(block, Doubt):
            parts.append(f"<p {_DOUBT}>{_inert(block.text)}</p>")
        else:
            parts.append(f"<p>{_inert(str(block))}</p>")
    # The classes keep MathJax from reading the `$` of a file's name.
    return '<div class="tex2jax_ignore mathjax_ignore">\n' + "\n".join(parts) + "\n</div>"


def printable(text: str) -> str:
    """File names and header text must not steer a terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def listed(items: Sequence[str]) -> str:
    """a, b and c."""
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def _inert(text: str) -> str:
    return html.escape(printable(text))


def _wrap(text: str, width: int, indent: str = "") -> str:
    return textwrap.fill(
        printable(text), width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def _table_text(table: Table, width: int) -> str:
    rows = [
        [printable(cell) for cell in row]
        for row in ([table.columns] if table.columns else []) + list(table.rows)
    ]
    sizes = [max(map(len, column)) for column in zip(*rows, strict=True)]
    if table.columns:
        rows.insert(1, ["-" * size * bool(heading) for heading, size in zip(rows[0], sizes, strict=True)])
    lines = [
        "  ".join(cell.ljust(size) for cell, size in zip(row, sizes, strict=True)).rstrip() for row in rows
    ]
    if not table.columns:
        lines = [_wrap(line, width, " " * (sizes[0] + 2)) for line in lines]
    return "\n".join([_wrap(table.title, width), *lines] if table.title else lines)
