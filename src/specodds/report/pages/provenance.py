"""What a report says of its inputs. It names files without their folders, which are the user's own affair."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import Any

from specodds.data import Spectrum
from specodds.provenance import files_in
from specodds.report.blocks import Table
from specodds.report.headers import KEYWORDS

_SETTINGS = ("version", "seed", "statistic", "abundances")


def short_names(files: Iterable[tuple[str, str]]) -> dict[str, str]:
    """For each path and checksum, the file's name with only as many folders as tell it from its namesakes."""
    checksums, names = dict(files), dict[str, str]()
    tails = {path: PurePath(path).parts[::-1] for path in checksums}
    namesakes: dict[str, list[str]] = {}
    for path, tail in tails.items():
        namesakes.setdefault(tail[0], []).append(path)
    for paths in namesakes.values():
        depth, deepest = 1, max(len(tails[path]) for path in paths)
        while depth < deepest and len({tails[p][:depth] for p in paths}) < len(
            {(tails[p][:depth], checksums[p]) for p in paths}
        ):
            depth += 1
        names |= {path: PurePath(*tails[path][:depth][::-1]).as_posix() for path in paths}
    return names


def observations(spectra: Iterable[Spectrum], headers: list[dict[str, str]]) -> Table:
    labels = [label for label in (*KEYWORDS, "Exposure (s)") if any(label in header for header in headers)]
    rows = [
        (spectrum.name, *(header.get(label, "") for label in labels))
        for spectrum, header in zip(spectra, headers, strict=True)
        if header
    ]
    return Table(("Spectrum", *labels), rows, "As the headers say")


def settings(provenance: Mapping[str, Any]) -> Table:
    """Models, priors, ranges and grouping are in the summary."""
    rows = [(name.capitalize(), "; ".join(_words(provenance.get(name)))) for name in _SETTINGS]
    return Table((), [row for row in rows if row[1]])


def checksums(provenance: Mapping[str, Any]) -> Table:
    files = list(files_in(provenance))
    names = short_names((file["path"], file["sha256"]) for file in files)
    rows = [(names[file["path"]], file.get("role", "table model"), file["sha256"]) for file in files]
    return Table(("File", "Role", "SHA-256"), list(dict.fromkeys(rows)), "Inputs")


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (f"{name}: {entry}" for name, entry in value.items())
    elif isinstance(value, list):  # one entry for each model
        yield from dict.fromkeys(word for entry in value for word in _words(entry))
    elif value is not None:
        yield str(value)
