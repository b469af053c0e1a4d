"""Reading a table from text: ECSV, or columns parted by commas, semicolons, tabs, bars or spaces."""

import csv
import re
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from specodds.data import limits
from specodds.data.table_columns import EXPECTED, Columns, Heading, describes_spectrum, read_columns
from specodds.data.table_numbers import parse_numbers
from specodds.data.vectors import vector
from specodds.exceptions import InputError
from specodds.quiet import without_warnings

if TYPE_CHECKING:
    from astropy.table import Table

DELIMITERS = (",", ";", "\t", "|", " ")
_COMMENT_MARKS = "#!%"
_SPREADSHEET_ERROR = re.compile(
    r"#(N/A|NV|[A-ZÀ-Ý¡¿/0]+[!?]|#+)([,;\t]| +[-+]?\.?\d)"
)  # a row, though it starts with #
LINES_BEFORE_HEADINGS = 1000
LONGEST_HEADINGS = 5000
_UNIT_AFTER_SPACE = re.compile(r" +(?=[(\[])")


def columns_of_text(path: str, contents: memoryview) -> Columns:
    lines = text_lines(path, contents)
    if not is_ecsv(lines):
        return _read_delimited(path, lines)
    table = read_ecsv(path, lines)
    names = table.colnames
    headings = [Heading.parse(name, str(getattr(table[name], "unit", None) or "")) for name in names]
    return read_columns(path, headings, lambda at: vector(table[names[at]].value, f"{path}: {names[at]}"))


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
    from astropy.io.ascii import Ecsv

    try:
        with without_warnings():
            return Ecsv().read(lines)
    except Exception as error:  # Astropy and its YAML parser raise many kinds
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{path} is not valid ECSV ({cause}). Write it again, or save it as CSV.") from error


def bad_csv(path: str, error: csv.Error) -> InputError:
    return InputError(f"{path} cannot be read as CSV ({error}). Check its quotation marks.")


def uneven_row(path: str, lines: list[str], number: int, values: int, columns: int) -> InputError:
    return InputError(
        f"{path}, line {number}: {lines[number - 1].strip()[:60]!r} has {values} values for "
        f"{columns} columns. Give one value for each column, or start the line with # to skip it."
    )


def _cells(line: str, delimiter: str) -> list[str]:
    line = " ".join(line.split()) if delimiter == " " else line
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if '"' in line else None
    return [cell.strip() for cell in cells or line.split(delimiter)]


def _find_headings(path: str, lines: list[str]) -> tuple[int, str, list[Heading]]:
    """The last line before the data that names the columns: a title or comment may name them too."""
    found = None
    for index, line in enumerate(lines[:LINES_BEFORE_HEADINGS]):
        if found and re.match(r"""[\s"'|]*[-+]?[.,]?\d""", line):
            break
        names = _UNIT_AFTER_SPACE.sub("", line[:LONGEST_HEADINGS].lstrip(_COMMENT_MARKS + " "))
        for delimiter in DELIMITERS:
            headings = [Heading.parse(cell) for cell in _cells(names, delimiter)]
            if describes_spectrum(headings):
                if not (found and _is_comment(line) and not _is_comment(lines[found[0]])):
                    found = index, delimiter, headings
                break
    if found is None:
        start = next((line.strip() for line in lines if line.strip() and not _is_comment(line)), "")
        raise InputError(
            f"{path} is not FITS, and no line of it names a table's columns (it starts {start[:60]!r}). "
            f"Above the data, put a line that names {EXPECTED}."
        )
    return found


def _is_comment(line: str) -> bool:
    text = line.lstrip()
    return text.startswith(tuple(_COMMENT_MARKS)) and not _SPREADSHEET_ERROR.match(text)


def _read_delimited(path: str, lines: list[str]) -> Columns:
    try:
        index, delimiter, headings = _find_headings(path, lines)
        rows = {
            number: _cells(line.partition(" #")[0], delimiter)
            for number, line in enumerate(lines[index + 1 :], start=index + 2)
            if not _is_comment(line) and line.strip('-=+:,;|`" \t')  # skips empty rows and rules too
        }
    except csv.Error as error:
        raise bad_csv(path, error) from error
    width = max(position for position, heading in enumerate(headings) if heading.text) + 1
    needed = max(position for position, heading in enumerate(headings) if heading.key) + 1
    for number, cells in rows.items():
        # Between spaces an empty cell leaves no trace, so any short row may be shifted.
        if len(cells) < (width if delimiter == " " else needed) or any(cells[len(headings) :]):
            raise uneven_row(path, lines, number, len(cells), width)
    if rows:
        number, cells = next(iter(rows.items()))
        if _is_units_row(headings, cells):
            del rows[number]
            units = [cell.strip("()[]-") for cell in cells] + [""] * len(headings)
            headings = [replace(h, unit=unit or h.unit) for h, unit in zip(headings, units, strict=False)]

    used = [position for position, heading in enumerate(headings) if heading.key]
    texts = {position: [cells[position] for cells in rows.values()] for position in used}
    names = {position: headings[position].text for position in used}
    numbers = parse_numbers(path, texts, names, np.array(list(rows)))
    return read_columns(path, headings, numbers.__getitem__)


def _is_units_row(headings: list[Heading], cells: list[str]) -> bool:
    used = [cell for heading, cell in zip(headings, cells, strict=False) if heading.key]
    return any(used) and not any(re.match(r"[-+−]?([.,]?\d|nan|inf)", cell.lower()) for cell in used)
