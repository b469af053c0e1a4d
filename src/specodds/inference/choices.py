"""Which of a command's answers to compute."""

from collections.abc import Iterable, Sequence

from specodds.exceptions import InputError, suggestion


def chosen_answers(compute: str | Iterable[str] | None, known: Sequence[str]) -> frozenset[str]:
    """From a list, or from text such as "p-value,bayes"; by default all."""
    names = [
        name.strip().lower()
        for name in (compute.split(",") if isinstance(compute, str) else compute or known)
    ]
    for name in names:
        if name not in (*known, "all"):
            raise InputError(f"Cannot compute {name!r}. {suggestion(name, known)}")
    return frozenset(known if "all" in names else names)
