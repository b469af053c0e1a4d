"""Reports: one self-contained HTML page for a result. It is the summary, with the view's panels."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from specodds.inference.result import Result
from specodds.report.blocks import Block, Doubt, Heading, Page, Panel, Table, Topic, has_content
from specodds.report.pages.svg import image_of
from specodds.report.pages.wrapping import cell, is_long, is_wide, prose
from specodds.report.summary import printable


def render(
    result: Result, summary: Sequence[Block], panels: Sequence[Panel], page: Page, axis: str | None
) -> str:
    verdict, *blocks = summary
    style = _packaged("page.css")
    return _template().render(
        **page._asdict(),
        result=result,
        axis=axis,
        verdict=verdict,
        doubts=[block for block in blocks if isinstance(block, Doubt)],
        sections=_sections(page.headings, blocks, panels),
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    )


def _sections(headings: Sequence[str], blocks: Sequence[Block], panels: Sequence[Panel]) -> dict[str, Any]:
    sections = {name: list[Any](p for p in panels if p.topic.value == name) for name in headings}
    heading = headings[0]
    for block in blocks:
        if isinstance(block, Topic | Heading):
            heading = block.value
        elif has_content(block) and not isinstance(block, Doubt):
            # In a terminal, which has no headings, a paragraph may begin with its own.
            sections[heading].append(block.removeprefix(f"{heading}: ") if isinstance(block, str) else block)
    return {heading: items for heading, items in sections.items() if items}


def _packaged(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _template() -> Any:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"printable": printable, "prose": prose, "cell": cell, "image": image_of}
    environment.tests |= {
        "panel": lambda item: isinstance(item, Panel),
        "table": lambda item: isinstance(item, Table),
        "wide": is_wide,
        "long": is_long,
    }
    return environment.from_string(_packaged("page.html.jinja"))
