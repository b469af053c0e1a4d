"""A reason to hesitate before publishing a result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Doubt:
    """Results hold their doubts, so that the terminal, JSON, page and batch row all show the same ones."""

    code: str
    """For programs: a short name in snake case, which stays when the wording changes."""
    text: str
    disqualifies: bool = False
    """Whether the result's headline should not be published."""
