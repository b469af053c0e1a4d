"""The part of a FITS file that a name such as `file.pha[SPECTRUM]` or `file.rsp2{2}` selects."""

from dataclasses import dataclass, replace

from specodds.data.file_names import FileName
from specodds.data.fits_tables import FitsTable
from specodds.data.input_file import InputFile
from specodds.exceptions import InputError


@dataclass(frozen=True)
class FilePart(InputFile):
    selector: str
    """What follows the path in its name."""

    selection: tuple[tuple[str, str | int], ...] = ()
    """The keywords of `load` that say how it was read, such as `time`."""
    rows: tuple[int, ...] = ()
    """The rows that were summed, counted from 1."""

    def provenance(self) -> dict[str, str]:
        stated = {"selector": self.selector, **dict(self.selection)}
        return super().provenance() | {key: str(value) for key, value in stated.items() if value != ""}


def part_of(file: InputFile, name: FileName) -> InputFile:
    """The file's record, with the selector if there is one."""
    return FilePart(**vars(file), selector=name.selector) if name.selector else file


def whole_file(file: InputFile) -> InputFile:
    return InputFile(file.role, file.path, file.location, file.sha256)


def with_selection(file: InputFile, **keywords: str | int) -> FilePart:
    part = file if isinstance(file, FilePart) else FilePart(**vars(file), selector="")
    return replace(part, selection=(*part.selection, *keywords.items()))


def selector_of(file: InputFile) -> str:
    return file.selector if isinstance(file, FilePart) else ""


def selection_of(file: InputFile) -> dict[str, str | int]:
    return dict(file.selection) if isinstance(file, FilePart) else {}


def extension_of(table: FitsTable) -> str:
    return f"{table.header.label('EXTNAME')},{table.header.text('EXTVER') or 1}"


def in_extension(tables: list[FitsTable], name: FileName) -> list[FitsTable]:
    """Those that `[EXTNAME]` or `[EXTNAME,EXTVER]` selects; all, if the name has neither.

    A bare number is not taken, because CFITSIO counts extensions from 0 and CIAO from 1.
    """
    if name.extension is None or not tables:
        return tables
    wanted = ",".join(part.strip() for part in name.extension.upper().split(","))
    chosen = [table for table in tables if wanted in (table.header.label("EXTNAME"), extension_of(table))]
    if not chosen:
        raise InputError(
            f"{name.path}: [{name.extension}] does not name an extension that can be read here. "
            f"Give its EXTNAME, as in [{extension_of(tables[0])}], or leave the brackets out."
        )
    return chosen
