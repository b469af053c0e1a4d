"""A result's summary as plain text or as HTML."""

import html
import shutil
import textwrap
from collections.abc import Sequence

from specodds.report.blocks import Block, Doubt, Table, has_content

_MAX_WIDTH = 100
_LEFT = 'style="text-align:left"'
_CAPTION = 'style="caption-side:top;text-align:left"'
_DOUBT = 'style="border-left:4px solid #D55E00;padding-left:0.6em"'


def as_text(blocks: Sequence[Block]) -> str:
    width = min(shutil.get_terminal_size((_MAX_WIDTH, 0)).columns, _MAX_WIDTH)
    return "\n\n".join(
        _table_text(block, width) if isinstance(block, Table) else _wrap(str(block), width)
        for block in filter(has_content, blocks)
    )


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
            parts.append(f"<p {_DOUBT}>{_inert(block)}</p>")
        else:
            parts.append(f"<p>{_inert(str(block))}</p>")
    # The classes keep MathJax from reading the `$` of a file's name.
    return '<div class="tex2jax_ignore mathjax_ignore">\n' + "\n".join(parts) + "\n</div>"


def printable(text: str) -> str:
    """File names and header text must not steer a terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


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
    rows = [[*map(printable, row)] for row in (table.columns, *table.rows) if row]
    sizes = [max(map(len, column)) for column in zip(*rows, strict=True)]
    if table.columns:
        rows.insert(1, ["-" * size * bool(heading) for heading, size in zip(rows[0], sizes, strict=True)])
    lines = ["  ".join(map(str.ljust, row, sizes)).rstrip() for row in rows]
    if not table.columns:
        lines = [_wrap(line, width, " " * (sizes[0] + 2)) for line in lines]
    return "\n".join([_wrap(table.title, width), *lines] if table.title else lines)
