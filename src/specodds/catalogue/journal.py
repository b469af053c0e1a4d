"""Each source's row, kept on disk as soon as it is known, so that a run can be killed at any time."""

import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from specodds.catalogue.migration import migrated_entry, migrated_settings
from specodds.catalogue.settings import differences
from specodds.exceptions import InputError

FORMAT_VERSION = 2
"""Of the journal and of the table of results."""

_APPLICATION = 0x53504F44  # SPOD, by which SQLite tells one program's files from another's
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE run (settings TEXT NOT NULL, seed TEXT NOT NULL, finished INTEGER NOT NULL);
CREATE TABLE entries (key TEXT PRIMARY KEY, entry TEXT NOT NULL);
COMMIT;
"""


class Journal:
    """Nothing is committed before the first new row or the finish, so a run that fails changes nothing."""

    def __init__(self, database: sqlite3.Connection, name: str) -> None:
        self._database, self._name = database, name
        database.execute("PRAGMA locking_mode = EXCLUSIVE")  # held until the process ends, however it does
        database.executescript("BEGIN EXCLUSIVE; COMMIT")
        if not self._one("SELECT count(*) FROM sqlite_master"):
            database.executescript(_SCHEMA)
        if self._one("PRAGMA application_id") != _APPLICATION:
            raise InputError(f"{name} is not a journal of specodds. Move it, or choose another --output.")
        if self._one("PRAGMA user_version") > FORMAT_VERSION:
            raise InputError(f"{name} was written by a later specodds. Upgrade, or choose another --output.")
        database.execute("BEGIN")
        if self._one("PRAGMA user_version") == 1:
            self._migrate()
        self._is_finished = bool(self._one("SELECT EXISTS (SELECT 1 FROM run WHERE finished)"))

    def begin(self, settings: Mapping[str, Any], seed: int, is_chosen: bool, overwrite: bool) -> int:
        """Go on with the run that is kept, or start one. Returns the seed; one not `is_chosen` gives way."""
        kept = self._database.execute("SELECT settings, seed FROM run").fetchone()
        if kept and not self.is_empty:
            seed = seed if is_chosen else int(kept[1])
            if changes := differences(
                json.loads(kept[0]) | {"seed": int(kept[1])}, {**settings, "seed": seed}
            ):
                self.start_afresh(changes, overwrite)
        self._database.execute("DELETE FROM run")
        self._database.execute("INSERT INTO run VALUES (?, ?, 0)", (json.dumps(settings), str(seed)))
        return seed

    def start_afresh(self, changes: str, overwrite: bool) -> None:
        """Drop the rows of a run that differs by these `changes`, if it has finished and that is allowed."""
        if not (overwrite and self._is_finished):
            run = "a run" if self._is_finished else "an unfinished run"
            raise InputError(
                f"{self._name} holds {run} with other settings: "
                f"{changes}. Restore them to resume it, choose another --output, or delete that file."
            )
        self._database.execute("DELETE FROM entries")

    def get(self, key: str) -> dict[str, Any] | None:
        found = self._database.execute("SELECT entry FROM entries WHERE key = ?", (key,)).fetchone()
        return found and json.loads(found[0])

    def put(self, key: str, entry: Mapping[str, Any]) -> None:
        self._database.execute("INSERT OR REPLACE INTO entries VALUES (?, ?)", (key, json.dumps(entry)))
        self._database.commit()

    def finish(self) -> None:
        self._database.execute("UPDATE run SET finished = 1")
        self._database.commit()

    @property
    def is_empty(self) -> bool:
        return not self._one("SELECT EXISTS (SELECT 1 FROM entries)")

    def _migrate(self) -> None:
        for name, migrated in (("new_settings", migrated_settings), ("new_entry", migrated_entry)):
            self._database.create_function(name, 1, partial(_on_json, migrated))
        self._database.execute("UPDATE run SET settings = new_settings(settings)")
        self._database.execute("UPDATE entries SET entry = new_entry(entry)")
        self._database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _one(self, query: str) -> int:
        return self._database.execute(query).fetchone()[0]


def _on_json(change: Callable[[Any], Any], text: str) -> str:
    return json.dumps(change(json.loads(text)))


def journal_paths(output: Path) -> tuple[Path, Path]:
    """The journal, and the file that SQLite keeps beside it during a run."""
    return output.parent / f"{output.name}.journal", output.parent / f"{output.name}.journal-journal"


@contextmanager
def journal_for(output: Path | None) -> Iterator[Journal]:
    """Without an `output` it is a temporary one. One that holds no row is not left behind."""
    path = output and journal_paths(output)[0]
    try:
        with closing(
            sqlite3.connect(path.absolute() if path else "", timeout=0, isolation_level=None)
        ) as database:
            journal = Journal(database, str(path))
            try:
                yield journal
            finally:
                database.rollback()
                if path and journal.is_empty:
                    database.execute("PRAGMA journal_mode = MEMORY")  # which removes SQLite's own side file
                    path.unlink()
    except sqlite3.Error as error:
        if "locked" in str(error):
            raise InputError(
                f"Another run is using {path}. Wait for it, or choose another --output."
            ) from None
        raise InputError(
            f"Cannot use the journal {path or 'in the temporary folder'}: {error}. "
            "Check that its disk has room and can be written, or choose another --output."
        ) from error
