"""What derived quantities assume, for summaries and the captions of tables."""

from collections.abc import Iterable

from specodds.inference.derived import Quantity


def assumptions(quantities: Iterable[Quantity]) -> str:
    return " ".join(quantity.note for quantity in quantities if quantity.note)


def captioned(caption: str, quantities: Iterable[Quantity]) -> str:
    return f"{caption} {assumptions(quantities)}".rstrip()
