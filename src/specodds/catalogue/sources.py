"""The sources of a catalogue: each one's files, and its own values of the settings."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from specodds.catalogue.source_table import Cell, SourceTable, of_astropy, read_table
from specodds.data import Spectrum, limits, load
from specodds.data.calibrating import calibrated
from specodds.data.choosing import CHOICES, chosen
from specodds.data.file_names import is_none, matching_files, parse_name, split_list, split_row, split_rows
from specodds.data.loading import TIME_SETTINGS, each_row, load_together, note_linked_files, source_table
from specodds.data.ogip_spectrum import is_type_ii
from specodds.data.response_matching import response_files
from specodds.data.time_series import TimeSeries, is_time_series, parse_times
from specodds.exceptions import InputError, suggestion
from specodds.files import StrPath, note_named
from specodds.xcm.script import is_session
from specodds.xcm.session import read_xcm

if TYPE_CHECKING:
    from astropy.table import Table

Sources: TypeAlias = "StrPath | Iterable[StrPath] | Table"

FILE_SETTINGS = ("rmf", "arf", "bkg", "row")
CALIBRATION_SETTINGS = ("gain", "area_error", "arfs")
_SHARED_SETTINGS = ("responses", "corr", "corr_scale", *TIME_SETTINGS)
DATA_SETTINGS = (*FILE_SETTINGS, *_SHARED_SETTINGS, *CHOICES, *CALIBRATION_SETTINGS)
_TIME_UNITS = {"tstart": "s", "tstop": "s"}
# Not XSPEC's `atable{file}` or `file.pha{3}`.
_PLACEHOLDER = re.compile(r"(?<![aem]table)\{([^\W\d][\w .-]*)\}", re.IGNORECASE)
_TABLE_MODEL = re.compile(r"""[aem]table\s*[{(]\s*(?:file\s*=\s*)?["']?([^{}"']+)""", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    name: str
    spectra: tuple[str, ...]
    """As the catalogue writes them."""
    files: tuple[dict[str, Any], ...]
    """For each spectrum, the arguments of `load`."""
    values: dict[str, Cell]
    """What each placeholder stands for."""

    def filled(self, setting: Any) -> Any:
        """`setting`, with this source's values in place of the columns' names."""
        if isinstance(setting, list | tuple) and any(placeholders(setting)):
            return tuple(map(self.filled, setting))
        if not isinstance(setting, str):
            return setting
        if whole := _PLACEHOLDER.fullmatch(setting):
            return self._value(whole[1])
        return _PLACEHOLDER.sub(lambda match: repr(self._value(match[1])), setting)

    def load(self, settings: Mapping[str, Any]) -> list[Spectrum]:
        if not self.files:
            raise InputError("The catalogue names no spectrum here. Fill the cell in, or remove the row.")
        shared = {key: self.filled(settings.get(key)) for key in FILE_SETTINGS}
        for_all = {key: self.filled(settings.get(key)) for key in _SHARED_SETTINGS}
        if is_session(self.files[0]["path"]):
            if self.files[1:]:
                raise InputError(f"{self.spectra[0]} stands in place of the spectra. Give it alone.")
            options = {key: self.filled(settings.get(key)) for key in (*DATA_SETTINGS, "stat")}
            spectra = read_xcm(self.files[0]["path"]).spectra(options | self.files[0])
        else:
            spectra = load_together([shared | files for files in self.files], **for_all)
        spectra = calibrated(spectra, *(self.filled(settings.get(key)) for key in CALIBRATION_SETTINGS))
        return chosen(spectra, {key: self.filled(settings.get(key)) for key in CHOICES})

    def note_inputs(self, settings: Mapping[str, Any]) -> None:
        """Protect the files that it would read, also if it fails before it comes to them."""
        filled = {}
        for key, setting in settings.items():
            with suppress(InputError):  # an empty cell, which becomes an error row
                filled[key] = self.filled(setting)
        parts = [
            p for value in filled.values() for p in (value if isinstance(value, list | tuple) else [value])
        ]
        tables = [name for text in parts if isinstance(text, str) for name in _TABLE_MODEL.findall(text)]
        note_named(os.path.expanduser(name.strip()) for name in tables)  # noqa: PTH111
        with suppress(InputError):  # no match, which becomes an error row
            responses = response_files(filled.get("responses") or ())
            note_named(responses)
        note_named(split_row(name)[0] for name in split_list(filled.get("corr") or ()))
        for own in self.files:
            files = {key: filled.get(key) for key in FILE_SETTINGS} | own
            names = [name for key in files.keys() - {"row"} for name in split_list(files[key] or ())]
            note_named(split_row(name)[0] for name in names)
            note_linked_files(own["path"], files["row"])

    def _value(self, name: str) -> Cell:
        if self.values[name] is None:
            raise InputError(f"The catalogue has no {name} for this source. Fill the cell in.")
        return self.values[name]


def placeholders(setting: Any) -> Iterator[tuple[str, bool]]:
    """Each `{column}` in a setting, and whether it is all of its text."""
    if isinstance(setting, list | tuple):
        for part in setting:
            yield from placeholders(part)
    elif isinstance(setting, str):
        yield from ((match[1], match[0] == setting) for match in _PLACEHOLDER.finditer(setting))


class Catalogue:
    def __init__(self, sources: Sources, settings: Mapping[str, Any]) -> None:
        self.table = table = _table_of(sources, settings)
        if not table.heading("spectrum") or not table.lines:
            raise InputError(f"{table.name} names no spectra. It needs a column `spectrum` of file names.")
        numbers = takewhile(lambda number: table.heading("spectrum", number), count(1))
        self._headings = [
            {key: heading for key in ("spectrum", *FILE_SETTINGS) if (heading := table.heading(key, number))}
            for number in numbers
        ]
        self._name, self._folder = table.heading("name"), self._find_folder()
        self._values = {
            name: self._column(name, is_whole)
            for name, is_whole in sorted(placeholders(list(settings.values())), reverse=True)
        }

    def __len__(self) -> int:
        return len(self.table.lines)

    def __getitem__(self, index: int) -> Source:
        cells = [
            {key: cell for key, name in headings.items() if (cell := self.table.columns[name][index])}
            for headings in self._headings
        ]
        cells = [given for given in cells if "spectrum" in given]
        spectra = tuple(str(given["spectrum"]) for given in cells)
        name = self.table.columns[self._name][index] if self._name else None
        return Source(
            str(name) if name is not None else " + ".join(spectra) or f"line {self.table.lines[index]}",
            spectra,
            tuple(dict(self._argument(*entry) for entry in given.items()) for given in cells),
            {name: values[index] for name, values in self._values.items()},
        )

    @property
    def own_columns(self) -> list[str]:
        """Those that name neither a source nor its files."""
        used = {self._name, *(name for headings in self._headings for name in headings.values())}
        return [name for name in self.table.columns if name not in used]

    def _argument(self, key: str, cell: Cell) -> tuple[str, Any]:
        if key == "row":
            return key, int(cell) if isinstance(cell, str) and cell.isdecimal() else cell
        name = os.path.expanduser(str(cell))  # noqa: PTH111 (Path's raises on an unknown user)
        if key in ("rmf", "arf") and "," in name and not os.path.exists(self._folder / split_row(name)[0]):  # noqa: PTH110
            return key, [own if is_none(own) else str(self._folder / own) for own in split_list(name)]
        return "path" if key == "spectrum" else key, name if is_none(name) else str(self._folder / name)

    def _find_folder(self) -> Path:
        """The catalogue's own folder, unless its spectra are found from the working one alone."""
        folders = [Path(self.table.file.path).parent, Path()] if self.table.file else [Path()]
        names = [
            split_row(str(cell))[0] for cell in self.table.columns[self._headings[0]["spectrum"]] if cell
        ]
        exists = os.path.exists  # Path's own raises on a name that is too long
        return next((f for f in folders if any(exists(f / name) for name in names)), folders[0])

    def _column(self, name: str, may_be_text: bool) -> list[Any]:
        """Inside a longer setting only numbers are put, so that no cell can rewrite a model."""
        heading = name if name in self.table.columns else self.table.heading(name)
        if heading is None:
            remedy = suggestion(name, self.table.columns) if self.table.file else "Give a table that has it."
            raise InputError(
                f"A setting holds {{{name}}}, but {self.table.name} has no such column. {remedy}"
            )
        return list(self.table.typed(heading) if may_be_text else self.table.numbers(heading))


def _table_of(sources: Sources, settings: Mapping[str, Any]) -> SourceTable:
    if hasattr(sources, "colnames"):
        return of_astropy(sources)
    given = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    if not all(isinstance(name, str | os.PathLike) for name in given):
        raise InputError("The sources must be a catalogue, a pattern such as spectra/*.pi, or file names.")
    names = [name for pattern in given for name in matching_files(os.fspath(pattern))]
    if len(names) == 1 and split_rows(names[0])[1] is None and not is_session(names[0]):
        spectra = source_table(names[0])
        if spectra is None:
            if parse_name(names[0]).extension is None and (table := read_table(names[0])):
                return table
            _require_spectrum(names[0])
        elif is_type_ii(spectra) and spectra.rows > 1 and not (settings.get("row") or settings.get("time")):
            names = [names[0] + "{*}"]
    rows = [row for name in names for row in _rows_of(name, settings.get("time"))]
    limits.check_size("The list of spectra", len(rows), limits.MAX_SOURCES, "names")
    columns = {key: [row.get(key) for row in rows] for key in ("spectrum", *_TIME_UNITS)}
    filled = {key: cells for key, cells in columns.items() if any(cell is not None for cell in cells)}
    return SourceTable("The list of spectra", filled, range(1, len(rows) + 1), _TIME_UNITS)


def _rows_of(name: str, time: Any) -> list[dict[str, Cell]]:
    """The spectra that a name stands for. Time-resolved ones have their times, and lie in `time`."""
    path, rows = split_rows(name)
    names, table = each_row(name), source_table(path) if rows else None
    if table is None or not is_time_series(table):
        return [{"spectrum": own} for own in names]
    series = TimeSeries(table)
    times = {
        row: dict(zip(_TIME_UNITS, ends, strict=True)) for row, ends in enumerate(series.times.tolist(), 1)
    }
    if time:
        inside = set((series.good(series.within(parse_times(time, "--time")), "--time") + 1).tolist())
        names = [own for own in names if split_row(own)[1] in inside]
    return [{"spectrum": own} | times.get(split_row(own)[1] or 0, {}) for own in names]


def _require_spectrum(name: str) -> None:
    """A lone file with no column of spectra is more likely a catalogue that lacks its heading."""
    note_linked_files(name)  # whose refusal of an output must not be taken for a fault of this file
    with suppress(InputError):
        load(name, rmf="none", bkg="none")
        return
    raise InputError(
        f"{name} is not a catalogue, and cannot be read as a spectrum. "
        "A catalogue needs a column of file names with the heading `spectrum`."
    )
