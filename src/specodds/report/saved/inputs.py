"""Whether the files that a result was computed from are still the same."""

import os
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from specodds.files import StrPath, checksum_of, places_read
from specodds.report.summary import listed

_MOST_NAMED = 5


class Input(NamedTuple):
    """A file that a saved result was computed from."""

    role: str
    path: str
    """As the analysis was given it."""
    sha256: str
    state: Literal["unchanged", "changed", "missing"]
    location: Path
    """Where it is, or where it was expected."""


def stored_inputs(files: Iterable[Mapping[str, str]], destination: StrPath) -> list[dict[str, Any]]:
    stored = []
    for role, path, sha256 in dict.fromkeys((file["role"], file["path"], file["sha256"]) for file in files):
        places = places_read(path)
        # One name may have been read in several folders.
        same = (place for place in places if len(places) == 1 or checksum_of(place) == sha256)
        location = next(same, places[0])
        size = _size(location)
        entry = {"role": role, "path": path, "sha256": sha256, "bytes": size}
        stored.append(entry | {"relative": relative_to(destination, location)})
    return stored


def relative_to(saved: StrPath, location: Path) -> str:
    """The way from the saved file's folder. It holds when both are moved, and names no folder above them."""
    folder = Path(saved).parent.resolve()
    return Path(os.path.relpath(location.parent.resolve() / location.name, folder)).as_posix()


def checked_inputs(stored: list[dict[str, Any]], saved: StrPath) -> tuple[Input, ...]:
    """Each is looked for where it lay from the saved file, as it was named, and beside the saved file."""
    folder, checksum = Path(saved).resolve().parent, cache(checksum_of)

    def check(entry: dict[str, Any]) -> Input:
        named = Path(entry["path"])
        places = [Path(os.path.normpath(folder / entry["relative"])), named.absolute(), folder / named.name]
        sizes = {place: size for place in places if (size := _size(place)) is not None}
        facts = entry["role"], entry["path"], entry["sha256"]
        for place, size in sizes.items():
            # The system's endless files have a size of 0.
            if size and entry["bytes"] in (size, None) and checksum(place) == entry["sha256"]:
                return Input(*facts, "unchanged", place)
        return Input(*facts, "changed", next(iter(sizes))) if sizes else Input(*facts, "missing", places[0])

    return tuple(map(check, stored))


def notice(inputs: Iterable[Input]) -> str:
    """Empty if all are unchanged."""
    names: dict[str, dict[str, None]] = {"changed": {}, "missing": {}, "unchanged": {}}
    for file in inputs:
        names[file.state][f"{Path(file.path).name} ({file.role})"] = None
    sentences = []
    if names["changed"]:
        sentences.append(
            f"Changed since this result was computed: {_some([*names['changed']])}. The result is of the "
            "earlier contents; run the analysis again for the present ones."
        )
    if names["missing"]:
        sentences.append(f"Missing, and so not checked for changes: {_some([*names['missing']])}.")
    return " ".join(sentences)


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return listed(names[:_MOST_NAMED] + [f"{more:,} more"] * (more > 0))


def _size(path: Path) -> int | None:
    return path.stat().st_size if os.path.isfile(path) else None  # noqa: PTH113 (Path's raises on a long name)
