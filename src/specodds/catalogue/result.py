"""The outcome of a batch."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from specodds.catalogue.discoveries import discoveries, tested_column
from specodds.catalogue.journal import FORMAT_VERSION, journal_paths
from specodds.catalogue.labels import share_columns
from specodds.catalogue.migration import new_names
from specodds.catalogue.rows import LEADING, TRAILING
from specodds.catalogue.sources import Catalogue, Source
from specodds.catalogue.task import Entry
from specodds.data.input_file import InputFile
from specodds.files import StrPath
from specodds.inference.doubts import Doubt
from specodds.inference.result import Call, Result, is_ours
from specodds.provenance import own_version

STATUSES = ("ok", "doubtful", "refused", "error")
_DOUBTS = {
    "untrusted_rows": (
        "the result is not to be trusted (the column trusted), and cannot be a discovery. "
        "Look at them one by one."
    ),
    "doubtful_rows": "the result stands, but with a doubt (the column message).",
    "failed_rows": "there is no result (the column message).",
    "borderline": (
        "the decision lies within the Monte Carlo error (the column borderline). More --sims would settle it."
    ),
    "migrated_rows": (
        "the row comes from an earlier specodds (the column migrated), which made fewer checks for false "
        "lines and wrong limits. Such rows are kept even if the analysis has changed. Choose another "
        "--output to analyse them again."
    ),
}


class Resumption(NamedTuple):
    rows: int
    """How many came from the journal."""
    migrated: int
    """How many of them an earlier specodds computed."""
    unchecked: tuple[str, ...]
    """The columns that differ each time they are computed, and so could not be checked."""


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Result):
    """A row for each source, in the catalogue's order. `to_table()` is what the output file holds."""

    view = "batch"

    rows: tuple[Mapping[str, Any], ...]
    """All have the same keys. What a source lacks is None."""
    units: Mapping[str, str]
    measured: tuple[str, ...]
    """The columns that the analysis gave."""
    tested: str | None
    """The column of p-values whose false-discovery rate is controlled."""
    fdr: float
    settings: Mapping[str, Any]
    seed: int
    resumption: Resumption
    file: InputFile | None
    output: Path | None
    source_files: tuple[dict[str, str], ...] = ()
    """What the sources' analyses read, with checksums."""

    @classmethod
    def of(
        cls,
        catalogue: Catalogue,
        entries: Iterable[tuple[Source, int, Entry]],
        fdr: float,
        settings: Mapping[str, Any],
        seed: int,
        resumption: Resumption,
        output: Path | None,
    ) -> "Batch":
        rows, units, read = _gathered(entries)
        measured = _measured_columns(rows)
        controlled = discoveries(rows, fdr)
        tested = tested_column(rows) if controlled[0] else None
        trailing = [name for name in TRAILING if resumption.migrated or name != "migrated"]
        names = [*LEADING, *controlled[0], *measured, *trailing]
        own = _own_columns(catalogue, taken={name.lower() for name in (*names, "format_version")})
        cells = {name: catalogue.table.typed(heading) for name, heading in own.items()}
        for place, (row, added) in enumerate(zip(rows, controlled, strict=True)):
            row |= added | {name: column[place] for name, column in cells.items()}
            rows[place] = {name: row.get(name) for name in (*names[:-1], *own, names[-1])}
        units |= {name: catalogue.table.units.get(heading, "") for name, heading in own.items()}
        file = catalogue.table.file
        return cls(tuple(rows), units, measured, tested, fdr, settings, seed, resumption, file, output, read)

    def measurement(self, row: Mapping[str, Any], name: str) -> Any:
        """None if the analysis gave no such column, even where the catalogue has one of that name."""
        return row[name] if name in self.measured else None

    @property
    def resumed(self) -> int:
        """How many rows came from the journal."""
        return self.resumption.rows

    @property
    def statuses(self) -> dict[str, int]:
        counts = Counter(row["status"] for row in self.rows)
        return {status: counts[status] for status in STATUSES}

    @property
    def discoveries(self) -> list[Mapping[str, Any]]:
        """The strongest first."""
        found = [row for row in self.rows if self.tested and row["discovery"]]
        name = str(self.tested)
        return sorted(found, key=lambda row: (row[name], self.measurement(row, f"log_{name}") or 0))

    @property
    def finding(self) -> str:
        """`discoveries` or `no_discoveries`; `untested`, for an analysis that gives no p-value."""
        if not self.tested:
            return "untested"
        return "discoveries" if self.discoveries else "no_discoveries"

    @property
    def header(self) -> dict[str, Any]:
        """What the output file says of the run."""
        return {
            "format_version": FORMAT_VERSION,
            "fdr": self.fdr if self.tested else None,
            "provenance": {
                "version": own_version(),
                "seed": self.seed,
                "inputs": [self.file.provenance()] if self.file else [],
                "settings": self.settings,
            },
        }

    def _doubts(self) -> Iterator[Doubt]:
        statuses, migrated = self.statuses, self.resumption.migrated
        trust = [self.measurement(row, "trusted") for row in self.rows]
        doubted = [self.measurement(row, "trusted") for row in self.rows if row["status"] == "doubtful"]
        counts = {
            "untrusted_rows": trust.count(False),
            "doubtful_rows": len(doubted) - doubted.count(False),
            "failed_rows": statuses["refused"] + statuses["error"],
            "borderline": sum(row["borderline"] for row in self.rows) if self.tested else 0,
            "migrated_rows": migrated,
        }
        rests_on_old_checks = bool(migrated) and any(row["migrated"] for row in self.discoveries)
        for code, count in counts.items():
            if count:
                text = f"For {count:,} of the sources {_DOUBTS[code]}"
                yield Doubt(code, text, disqualifies=code == "migrated_rows" and rests_on_old_checks)
        if unchecked := self.resumption.unchecked:
            yield Doubt(
                "unchecked_columns",
                f"The analysis gives another {', '.join(unchecked)} each time, so the journal's values could "
                "not be checked. Let it take `seed`, and draw its random numbers from that.",
            )

    def _inputs(self) -> list[dict[str, str]]:
        return [*self.header["provenance"]["inputs"], *self.source_files]

    def _kept_files(self) -> list[StrPath]:
        table = [self.output, *journal_paths(self.output)] if self.output else []
        return [*super()._kept_files(), *table]

    def __getstate__(self) -> dict[str, Any]:
        """The user's function may be a lambda, or unknown where the result is loaded."""
        if (call := self._call) is None:
            return vars(self)
        keywords = {key: _portable(value) for key, value in call.keywords.items()}
        return vars(self) | {"_call": Call(call.name, _portable(call.arguments), keywords)}

    def _fields(self) -> dict[str, Any]:
        return {
            "sources": len(self.rows),
            **self.statuses,
            "resumed": self.resumed,
            "discoveries": len(self.discoveries) if self.tested else None,
            "rows": self.rows,
            **self.header,
        }


def _portable(value: Any) -> Any:
    if type(value) in (list, tuple):
        return tuple(map(_portable, value))
    return value if is_ours(value) or isinstance(value, str | Real | Path | None) else ...


def _own_columns(catalogue: Catalogue, taken: set[str]) -> dict[str, str]:
    """The catalogue's headings, by their names in the results. It may be a table of results in format 1."""
    headings = catalogue.own_columns
    renamed = new_names(headings) if {"number", "status", "sha256"} <= set(headings) else {}
    names = [renamed.get(heading, heading) for heading in headings]
    return {
        "catalogue_" * (name.lower() in taken) + name: heading
        for name, heading in zip(names, headings, strict=True)
    }


def _gathered(
    entries: Iterable[tuple[Source, int, Entry]],
) -> tuple[list[dict[str, Any]], dict[str, str], tuple[dict[str, str], ...]]:
    """Each source's row, the columns' units, and the files that were read."""
    read: dict[tuple[str, str], dict[str, str]] = {}
    rows, units, backgrounds = list[dict[str, Any]](), dict[str, str](), dict[str, str]()
    of_results: list[dict[str, Any]] = []  # a user's dict keeps its names
    for number, (source, seed, entry) in enumerate(entries, start=1):
        spectra = [file["sha256"] for file in entry["files"] if file["role"] == "spectrum"]
        for file in entry["files"]:
            read[file["path"], file["sha256"]] = file
            if file["role"] == "background" and file["sha256"] not in spectra:
                backgrounds[file["sha256"]] = source.name
        rows.append(
            {sys.intern(key): value for key, value in entry["cells"].items()}
            | {"name": source.name, "spectrum": " + ".join(source.spectra), "seed": seed}
            | {"number": number, "sha256": " ".join(spectra), "migrated": entry.get("migrated", False)}
        )
        units |= entry["units"]
        if entry["units"]:
            of_results.append(rows[-1])
    for row in rows:
        if owner := backgrounds.get(row["sha256"]):  # a pattern such as *.pi takes these in too
            for name in row.keys() - {*LEADING, *TRAILING}:
                del row[name]
            message = f"This is the background of {owner}, not a source. Leave it out of the list."
            row |= {"status": "error", "message": message}
    share_columns(of_results, units)
    return rows, units, tuple(read.values())


def _measured_columns(rows: list[dict[str, Any]]) -> tuple[str, ...]:
    filled = {name for row in rows for name, cell in row.items() if cell is not None} - {*LEADING, *TRAILING}
    return tuple(dict.fromkeys(name for row in rows for name in row if name in filled))
