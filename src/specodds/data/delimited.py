"""Tables in text, for spectra and catalogues alike: ECSV, or cells parted by commas, semicolons, tabs, bars
or spaces."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from specodds.data import limits
from specodds.exceptions import InputError
from specodds.quiet import without_warnings

if TYPE_CHECKING:
    from astropy.table import Table

_DELIMITERS = (",", ";", "\t", "|", " ")
_LINES_BEFORE_HEADINGS = 1000
_LONGEST_HEADINGS = 5000
_SPACE_BEFORE_UNIT = re.compile(r'("[^"]*")| +(?=[(\[])')  # outside quotation marks
_RULE = "-=+:,;|` "


class HeadingLine(NamedTuple):
    number: int
    """Counted from 1."""
    delimiter: str
    names: list[str]


def text_lines(path: str, contents: memoryview) -> list[str]:
    limits.check_size(path, len(contents), limits.MAX_TEXT_BYTES, "bytes of text")
    text = str(contents, "utf-8-sig", "replace")
    if "\0" in text:
        raise InputError(
            f"{path} is neither a FITS file nor UTF-8 text. If it is a table, save it as UTF-8 CSV."
        )
    limits.check_size(path, text.count("\n"), limits.MAX_CHANNELS, "lines")
    return text.splitlines() or [""]


def is_ecsv(lines: list[str]) -> bool:
    return lines[0].startswith("# %ECSV")


def read_ecsv(path: str, lines: list[str]) -> "Table":
    """Empty cells are masked."""
    from astropy.io.ascii import Ecsv, get_reader

    try:
        with without_warnings():
            return get_reader(Ecsv, fill_values=[("", "0")]).read(lines)
    except Exception as error:  # Astropy and its YAML parser raise many kinds
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{path} is not valid ECSV ({cause}). Write it again, or save it as CSV.") from error


def heading_lines(lines: list[str], are_headings: Callable[[list[str]], bool]) -> Iterator[HeadingLine]:
    """The lines that may name the columns. A comment may, as in IRAF and TOPCAT; and a title may seem to."""
    for number, line in enumerate(lines[:_LINES_BEFORE_HEADINGS], start=1):
        text = line[:_LONGEST_HEADINGS].lstrip("#!% ")
        for delimiter in _DELIMITERS:
            joined = _SPACE_BEFORE_UNIT.sub(r"\1", text) if delimiter == " " else text
            _, names = next(_records([joined], delimiter))
            if are_headings(names):
                yield HeadingLine(number, delimiter, names)
                break


def rows_under(path: str, lines: list[str], headings: HeadingLine, needed: int = 0) -> dict[int, list[str]]:
    """By line number, a cell for each heading. Comments must be blank in `lines`. Empty rows and rules are
    skipped, and a row may end early once it has `needed` cells."""
    delimiter, width = headings.delimiter, len(headings.names)
    if delimiter == " ":  # an empty cell leaves no trace, so any short row may be shifted
        needed = width
    lines = [*lines, delimiter * width]  # an empty row, for a quotation that is never closed to take in
    rows, first = {}, headings.number + 1
    try:
        for lines_read, cells in _records(lines[headings.number :], delimiter):
            last = headings.number + lines_read
            quoted = (line.partition('"')[0] for line in lines[first:last])
            if any(
                text.count(delimiter) >= (needed or width) - 1 for text in quoted
            ):  # as after a ditto mark
                raise csv.Error("a quotation takes in the next row")
            if "".join(cells).strip(_RULE):
                if len(cells) < needed or any(cells[width:]):
                    raise _uneven_row(path, lines, first, len(cells), width)
                rows[first] = cells[:width] + [""] * (width - len(cells))
            first = last + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {first} is not valid CSV ({error}). Check its quotation marks."
        ) from None
    return rows


def _uneven_row(path: str, lines: list[str], number: int, values: int, columns: int) -> InputError:
    return InputError(
        f"{path}, line {number}: {lines[number - 1].strip()[:60]!r} has {values} values for "
        f"{columns} columns. Give one value for each column, or start the line with # to skip it."
    )


def _records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each record's cells, after the number of lines read so far: a quoted cell may span several."""
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, [cell.strip() for cell in record]) for record in reader)
