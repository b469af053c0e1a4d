"""The command that repeats a run."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

# These say where the work runs and where its output goes. The numbers do not depend on them, a referee has no
# business with them, and a second run would refuse to write over the first.
_DROPPED_FLAGS = ("--json", "--overwrite")
_DROPPED_OPTIONS = (
    "--report",
    "--plot",
    "--figure",
    "--axis",
    "--samples",
    "--save",
    "--xcm",
    "--workers",
    "--scheduler",
)
_LINE = 80


def command(words: Sequence[str], seed: int | None) -> str:
    """The `words` after the program's name, quoted for a shell, with the `seed` that was used."""
    end = words.index("--") if "--" in words else len(words)
    options = list(_kept(words[:end]))
    if seed is not None and "--seed" not in (word.partition("=")[0] for word in options):
        options += ["--seed", str(seed)]
    pieces = ["specodds"]
    for previous, word in zip(["", *options, *words[end:]], [*options, *words[end:]], strict=False):
        if previous.startswith("--") and not word.startswith("--"):
            pieces[-1] += f" {_quoted(word)}"  # a value stays on its option's line
        else:
            pieces.append(_quoted(word))
    lines = pieces[:1]
    for piece in pieces[1:]:
        if len(lines[-1]) + len(piece) < _LINE:
            lines[-1] += f" {piece}"
        else:
            lines.append(piece)
    return " \\\n    ".join(lines)


def _kept(words: Sequence[str]) -> Iterator[str]:
    remaining = iter(words)
    for word in remaining:
        name, equals, value = word.partition("=")
        if name in _DROPPED_OPTIONS and not equals:
            next(remaining, None)
        elif name not in _DROPPED_FLAGS + _DROPPED_OPTIONS:
            yield from (name, value) if name.startswith("--") and value.startswith(_home()) else (word,)


def _home() -> str:
    return f"{Path.home()}/"


def _quoted(word: str) -> str:
    """The shell put the home folder, and so the user's name, in place of `~`; this puts it back."""
    if word.startswith(_home()):
        return "~/" + _quoted(word.removeprefix(_home()).lstrip("/"))
    if word.isprintable():
        return shlex.quote(word)
    # A control character or a byte that is not UTF-8 would not survive the page.
    escaped = (
        c if c.isalnum() and c.isascii() else "".join(f"\\x{b:02x}" for b in os.fsencode(c)) for c in word
    )
    return f"$'{''.join(escaped)}'"
