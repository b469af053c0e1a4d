"""File names as users and OGIP headers write them."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from specodds.exceptions import InputError
from specodds.files import StrPath, note_input

_ROW_SUFFIX = re.compile(r"(.+)\{(\d{1,9})\}")
_EXTENSION_SUFFIX = re.compile(r"(.+)\[([^][/]+)\]")
# What %match% puts in place of the spectrum's suffix.
_MATCHING_SUFFIXES = {"RESPFILE": ".rsp", "ANCRFILE": ".arf", "BACKFILE": ".bak .bck", "CORRFILE": ".cor"}
_ROWS_SUFFIX = re.compile(r"(.+)\{(\*|\d{1,9}(?:-\d{1,9})?(?:,\d{1,9}(?:-\d{1,9})?)*)\}")
_RESPONSE_NAME = re.compile(r"(?<![a-z])(rmf|rsp|arf)(?![a-z])", re.IGNORECASE)
_NAMES_SHOWN = 6


def is_none(name: object) -> bool:
    """Whether `name` is the word that stands for no file."""
    return isinstance(name, str) and name.strip().lower() == "none"


class FileName(NamedTuple):
    """The parts of XSPEC's `file.pha[SPECTRUM]{3}`."""

    path: str
    extension: str | None
    number: int | None
    """A row of a type II file, or a matrix of a response; counted from 1."""

    @property
    def selector(self) -> str:
        """What follows the path."""
        extension = "" if self.extension is None else f"[{self.extension}]"
        return extension + ("" if self.number is None else f"{{{self.number}}}")


def parse_name(name: StrPath) -> FileName:
    path, extension, number = os.fspath(name), None, None
    if match := _ROW_SUFFIX.fullmatch(path):
        path, number = match[1], int(match[2])
    if (match := _EXTENSION_SUFFIX.fullmatch(path)) and not os.path.isfile(path):  # noqa: PTH113
        path, extension = match[1], match[2]
    return FileName(path, extension, number)


def split_row(name: StrPath) -> tuple[str, int | None]:
    """The file and the row that a name means."""
    path, _, row = parse_name(name)
    return path, row


def split_rows(name: str) -> tuple[str, str | None]:
    """A name, and what stands in the braces of XSPEC's `file{3}`, `file{1,3-5}` or `file{*}`."""
    match = _ROWS_SUFFIX.fullmatch(name)
    return (match[1], match[2]) if match else (name, None)


def split_list(names: StrPath | Sequence[StrPath]) -> list[StrPath]:
    """The names in `a.rmf,b.rmf`, unless a file is called so."""
    if not isinstance(names, str | os.PathLike):
        return list(names)
    if not isinstance(names, str) or os.path.isfile(parse_name(names).path):  # noqa: PTH113
        return [names]
    return list(re.split(r",(?![^][]*\])", names))


def matching_files(pattern: str) -> list[str]:
    """The names that a pattern stands for, each with the pattern's extension and rows."""
    stem = split_rows(pattern)[0]
    for path in dict.fromkeys((stem, parse_name(stem).path)):  # brackets may be the pattern's or an extension
        if not re.search(r"[*?[]", path) or os.path.exists(path):  # noqa: PTH110
            return [pattern]
        if found := sorted(glob.glob(os.path.expanduser(path), recursive=True)):  # noqa: PTH111, PTH207
            return [name + pattern.removeprefix(path) for name in found]
    raise InputError(f"No file matches {pattern}. Check the folder and the pattern.")


def expand_match(name: str, spectrum: str, keyword: str) -> str:
    """XSPEC's %match% is the spectrum's own name with the usual suffix for `keyword`."""
    if not _is_match(name):
        return name
    stem = Path(spectrum.removesuffix(".gz")).stem
    names = [stem + suffix for suffix in _MATCHING_SUFFIXES[keyword].split()]
    return next((own for own in names if locate_named(own, spectrum)), names[0]) + parse_name(name).selector


def _is_match(name: StrPath) -> bool:
    return parse_name(name).path.lower() == "%match%"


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
    """The file that a header names, followed by the name's selector."""
    name = expand_match(name, spectrum, keyword)
    parts = parse_name(name)
    if found := locate_named(parts.path, spectrum):
        return found + parts.selector
    raise InputError(
        f"{spectrum} names {name} as its {keyword}, but that file was not found. "
        f"Put it beside the spectrum, or pass {option} FILE or {option} none."
    )


def linked_file(
    given: StrPath | None, named: str | None, spectrum: str, keyword: str, option: str
) -> StrPath | None:
    """The file that an option gives, or else the one that the header names."""
    if given is None:
        return find_named(named, spectrum, keyword, option) if named else None
    return find_named(os.fspath(given), spectrum, keyword, option) if _is_match(given) else given


def responses_beside(spectrum: Path) -> str:
    """A sentence that lists the likely response files in a spectrum's folder, if there are any."""
    names = sorted(file.name for file in spectrum.parent.glob("*") if _RESPONSE_NAME.search(file.name))
    more = ", ..." if len(names) > _NAMES_SHOWN else "."
    return f" Beside it are: {', '.join(names[:_NAMES_SHOWN])}{more}" if names else ""
