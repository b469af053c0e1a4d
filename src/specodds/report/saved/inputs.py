"""Whether the files that a result was computed from are still the same."""

import os
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from specodds.files import StrPath, checksum_of, places_read
from specodds.report.summary import listed

_MOST_NAMED = 5
_MOST_BYTES = 2**33  # as many as any input may have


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
        relative = relative_to(destination, location)
        stored.append({"role": role, "path": path, "sha256": sha256, "relative": relative})
    return stored


def relative_to(saved: StrPath, location: Path) -> str:
    """The way from the saved file's folder. It holds when both are moved, and names no folder above them."""
    folder, target = Path(saved).parent.resolve(), location.parent.resolve() / location.name
    direct, through_links = os.path.relpath(target, folder), os.path.relpath(location, folder)
    is_same = os.path.realpath(folder / through_links) == os.path.realpath(target)
    ways = map(Path, [direct] + [through_links] * is_same)
    return min(ways, key=lambda way: len(way.parts)).as_posix()


def checked_inputs(stored: list[dict[str, Any]], saved: StrPath) -> tuple[Input, ...]:
    """Each is looked for where it lay from the saved file, as it was named, and beside the saved file."""
    folder, checksum = Path(saved).resolve().parent, cache(checksum_of)

    def check(entry: dict[str, Any]) -> Input:
        facts, named = (entry["role"], entry["path"], entry["sha256"]), Path(entry["path"])
        expected = Path(os.path.normpath(folder / entry["relative"]))
        others = []
        for place in filter(_may_be_input, (expected, named.absolute(), folder / named.name)):
            # The system's endless files have a size of 0.
            found = checksum(place.resolve()) if place.stat().st_size else ""
            if found == entry["sha256"]:
                return Input(*facts, "unchanged", place)
            others += [place] * (found is not None)
        return Input(*facts, "changed", others[0]) if others else Input(*facts, "missing", expected)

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


def _may_be_input(path: Path) -> bool:
    return os.path.isfile(path) and path.stat().st_size <= _MOST_BYTES  # noqa: PTH113 (Path's may raise)
