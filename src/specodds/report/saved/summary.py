"""A summary's blocks and a page's pieces, to plain data and back."""

from collections.abc import Iterable
from typing import Any

from specodds.report.blocks import Block, Doubt, Heading, Page, Table, Topic, has_content
from specodds.report.summary import printable_lines

_MOST_LETTERS = 2**27  # of a table whose cells are padded to their columns


def stored_blocks(blocks: Iterable[Block]) -> list[dict[str, Any]]:
    stored: list[dict[str, Any]] = []
    for block in blocks:
        if isinstance(block, Topic | Heading):
            stored.append({"heading": block.value})
        elif isinstance(block, Table):
            stored += [{"table": block._asdict()}] * has_content(block)
        elif has_content(block):
            stored.append({"doubt" if isinstance(block, Doubt) else "text": block})
    return stored


def blocks_of(stored: list[dict[str, Any]]) -> list[Block]:
    blocks: list[Block] = []
    for entry in stored:
        ((kind, content),) = entry.items()
        blocks.append(_BLOCKS[kind](content))
    if not isinstance(blocks[0], str):
        raise ValueError("no verdict")
    return blocks


def stored_page(page: Page) -> dict[str, Any]:
    repeat = dict(zip(("text", "code"), page.repeat, strict=True))
    return page._asdict() | {"repeat": repeat, "provenance": [table._asdict() for table in page.provenance]}


def page_of(stored: dict[str, Any]) -> Page:
    repeat = stored["repeat"]["text"], printable_lines(stored["repeat"]["code"])
    provenance = [*map(_table, stored["provenance"])]
    return Page(stored["title"], stored["subject"], stored["headings"], repeat, provenance, stored["version"])


def _table(stored: dict[str, Any]) -> Table:
    table = Table(stored["columns"], stored["rows"], stored["title"])
    widths = {*map(len, table.rows), *[len(table.columns)] * bool(table.columns)}
    if len(widths) > 1 or 0 in widths:
        raise ValueError("a ragged table")
    line = sum(
        max(map(len, column)) for column in zip(*table.rows, *filter(None, [table.columns]), strict=True)
    )
    if line * len(table.rows) > _MOST_LETTERS:
        raise ValueError("a table is too large")
    return table


_BLOCKS: dict[str, Any] = {"text": str, "doubt": Doubt, "heading": Heading, "table": _table}
