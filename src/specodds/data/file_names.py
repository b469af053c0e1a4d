"""File names as users and OGIP headers write them."""

import os
import re
from pathlib import Path

from specodds.exceptions import InputError
from specodds.files import StrPath, note_input

_ROW_SUFFIX = re.compile(r"(.+)\{(\d{1,9})\}")
_RESPONSE_NAME = re.compile(r"(?<![a-z])(rmf|rsp|arf)(?![a-z])", re.IGNORECASE)
_NAMES_SHOWN = 6


def is_none(name: StrPath) -> bool:
    """Whether `name` is the word that stands for no file."""
    return isinstance(name, str) and name.strip().lower() == "none"


def split_row(name: StrPath) -> tuple[str, int | None]:
    """Split XSPEC's `file.pha{3}` into the file and the row."""
    match = _ROW_SUFFIX.fullmatch(os.fspath(name))
    return (match[1], int(match[2])) if match else (os.fspath(name), None)


def locate_named(name: str, spectrum: str) -> str | None:
    """Where the file is that a header names: relative to the spectrum, or else moved along with it.

    It is protected as an input, and so are the names tried before it, since a file there would hide it.
    """
    folders = [Path(spectrum).parent, Path(spectrum).resolve().parent]  # they differ for a link
    places = [
        folder / spelling
        for folder in folders
        for place in (name, re.split(r"[/\\]", name)[-1])
        for spelling in (place, place + ".gz", place.removesuffix(".gz"))
    ]
    for count, place in enumerate(places, start=1):
        if os.path.isfile(place):  # noqa: PTH113 (Path.is_file raises on some stale paths)
            for tried in places[:count]:
                note_input(tried)
            return str(place)
    return None


def find_named(name: str, spectrum: str, keyword: str, option: str) -> str:
    if found := locate_named(name, spectrum):
        return found
    raise InputError(
        f"{spectrum} names {name} as its {keyword}, but that file was not found. "
        f"Put it beside the spectrum, or pass {option} FILE or {option} none."
    )


def responses_beside(spectrum: Path) -> str:
    """A sentence that lists the likely response files in a spectrum's folder, if there are any."""
    names = sorted(file.name for file in spectrum.parent.glob("*") if _RESPONSE_NAME.search(file.name))
    more = ", ..." if len(names) > _NAMES_SHOWN else "."
    return f" Beside it are: {', '.join(names[:_NAMES_SHOWN])}{more}" if names else ""
