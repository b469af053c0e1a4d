"""`load`: a spectrum together with the files that belong to it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np

from specodds.arrays import read_only
from specodds.data.detectors import check_same_detector, detector_of
from specodds.data.file_names import (
    FileName,
    expand_match,
    is_none,
    locate_named,
    parse_name,
    split_rows,
)
from specodds.data.file_parts import FilePart, extension_of, in_extension, part_of, whole_file, with_selection
from specodds.data.fits_tables import FitsTable, fits_tables, is_fits
from specodds.data.input_file import InputFile, read_file
from specodds.data.missions import check_same_mission
from specodds.data.ogip_spectrum import PhaRecord, is_background, is_type_ii, spectrum_tables
from specodds.data.polynomial_background import polynomial_background
from specodds.data.region import BAD, Correction, Region
from specodds.data.response import Response
from specodds.data.response_matching import Names
from specodds.data.spectrum import Spectrum
from specodds.data.spectrum_response import linked, spectrum_response
from specodds.data.table_columns import Columns, columns_of_fits
from specodds.data.table_text import columns_of_text
from specodds.data.time_series import Rows, SummedRecord, Times, chosen_record, is_time_series
from specodds.exceptions import InputError
from specodds.files import StrPath
from specodds.progress import stage

TIME_SETTINGS = ("time", "bkg_time", "bkg_order")


@stage("reading the files")
def load(
    path: StrPath,
    *,
    rmf: Names | None = None,
    arf: Names | None = None,
    bkg: StrPath | None = None,
    row: Rows | None = None,
    time: Times | None = None,
    bkg_time: Times | None = None,
    bkg_order: int | None = None,
    responses: Names | None = None,
    corr: StrPath | None = None,
    corr_scale: float | None = None,
) -> Spectrum:
    """Read an OGIP spectrum or a plain table.

    `rmf`, `arf` and `bkg` default to the files that the header names; "none" does without. So do the
    correction file `corr` and its factor `corr_scale`.
    `row` picks a spectrum of a type II file, counted from 1, as does a name like `file.pha{3}`.
    Likewise `file.rsp2{2}` picks a matrix, `file.arf{2}` an area, and `file.pha[SPECTRUM]` an extension.

    Lists for `rmf` and `arf` are overlapping orders, which are summed. `responses` are files or patterns,
    among which the RMF and ARF are found by their headers.

    Of a time-resolved file, `row="3:7"` sums rows, and `time=(0, 10)` those whose middles lie in that time:
    in seconds from the trigger, or else of the mission. `bkg_time=[(-50, -10), (100, 200)]` takes the
    background from a polynomial through those times, of `bkg_order` or else of the order that they need.
    """
    name = parse_name(path)
    if name.path.lower().endswith(".xcm"):
        raise InputError(f"{path} is an XSPEC session, with spectra and a model. Read it with read_xcm.")
    if None not in (row, name.number) and row != name.number:
        raise InputError(f"{path} names row {name.number}, but row={row} is given too. Give one of them.")
    if split_rows(name.path)[1]:
        raise InputError(f"{path} names several spectra. Load each row, or sum them with a row such as 3:7.")
    if bkg_time is not None and bkg is not None:
        raise InputError("--bkg and --bkg-time each give a background. Leave one of them out.")
    if bkg_time is None and bkg_order is not None:
        raise InputError("--bkg-order is that of the polynomial through --bkg-time. Give those times too.")
    row = name.number if row is None else row
    file, contents = read_file(name.path, "spectrum")
    tables = fits_tables(file.path, contents) if is_fits(contents) else None
    if spectra := spectrum_tables(tables or []):
        record = _source_record(file, spectra, name, row, time)
        _note_links(record)
        response = spectrum_response(record, rmf, arf, responses)
        source, background = _on_channels(record, record.region(), response), None
        if bkg_time is not None:
            background = polynomial_background(record, source, bkg_time, bkg_order)
            background = _on_channels(record, background, response)
        elif bkg is None or not is_none(bkg):
            background = _background(record, spectra, bkg, response)
        if source.net and background and (bkg or record.named_file("BACKFILE")):
            source = _on_channels(record, record.region(as_total=True), response)
            record.refuse_subtracting_twice(source, background)
        own_row = None if isinstance(record, SummedRecord) else record.row
        source = _corrected(record, source, response, corr, corr_scale)
        return Spectrum(source, background, response, row=own_row)

    if name.extension is not None:
        raise InputError(f"{file.path} is not an OGIP spectrum. Leave [{name.extension}] out of its name.")
    columns = columns_of_text(file.path, contents) if tables is None else columns_of_fits(file.path, tables)
    files = [given for given in (rmf, arf, bkg, corr) if given is not None and not is_none(given)]
    if files or any(given is not None for given in (row, time, bkg_time, responses)):
        raise InputError(
            f"{file.path} is a plain table, which takes no response, background file, row or time. Leave "
            "them out: a background goes in a column, and Spectrum.from_arrays joins arrays to a response."
        )
    return _table_spectrum(file, columns, with_background=bkg is None)


def load_together(files: Sequence[Mapping[str, Any]], **shared: Any) -> list[Spectrum]:
    """A joint analysis's spectra, from each one's arguments of `load` and those for all. Times are for the
    spectra that are time-resolved, if any is."""
    timing = {key: value for key in TIME_SETTINGS if (value := shared.pop(key, None)) is not None}
    tables = [source_table(own["path"]) if timing and files[1:] else None for own in files]
    timed = [table is not None and is_time_series(table) for table in tables]
    spectra = [
        load(**shared, **own, **(timing if is_timed or not any(timed) else {}))
        for own, is_timed in zip(files, timed, strict=True)
    ]
    refuse_counting_twice(spectra)
    return spectra


def source_table(path: StrPath) -> FitsTable | None:
    """None if the file is no OGIP spectrum; `load` says what is wrong."""
    name = parse_name(path)
    with suppress(InputError):
        file, contents = read_file(name.path, "spectrum")
        if is_fits(contents) and (spectra := spectrum_tables(fits_tables(file.path, contents))):
            return min(in_extension(spectra, name), key=is_background)
    return None


def each_row(name: str) -> list[str]:
    """A name for each spectrum of XSPEC's `file{1,3-5}` or `file{*}`."""
    path, rows = split_rows(name)
    if rows is None or rows.isdecimal():
        return [name]
    table = source_table(path)
    if table is None or not is_type_ii(table):
        return [f"{path}{{1}}" if rows == "*" else name]
    spans = [
        [int(end) for end in span.split("-")] for span in rows.replace("*", f"1-{table.rows}").split(",")
    ]
    if not all(1 <= span[0] <= span[-1] <= table.rows for span in spans):
        raise InputError(f"{path} has no rows {rows}. Choose rising rows from 1 to {table.rows}.")
    return [f"{path}{{{row}}}" for span in spans for row in range(span[0], span[-1] + 1)]


def note_linked_files(path: StrPath, row: Rows | None = None) -> None:
    """Protect the files that a spectrum's header names, without reading them."""
    name = parse_name(path)
    record = None
    with suppress(InputError):  # `load` says what is wrong
        file, contents = read_file(name.path, "spectrum")
        if is_fits(contents) and (spectra := spectrum_tables(fits_tables(file.path, contents))):
            record = _source_record(file, spectra, name, row or name.number or 1, None)
    if record:
        _note_links(record)


def _source_record(
    file: InputFile, spectra: list[FitsTable], name: FileName, row: Rows | None, time: Times | None
) -> PhaRecord:
    table = min(in_extension(spectra, name), key=is_background)
    return chosen_record(part_of(file, name._replace(number=None)), table, row, time)


def _note_links(record: PhaRecord) -> None:
    """They are the observation's, even where an option stands in for them."""
    for keyword in ("RESPFILE", "ANCRFILE", "BACKFILE", "CORRFILE"):
        if named := PhaRecord.named_file(record, keyword):  # of a sum's first row
            locate_named(parse_name(expand_match(named, record.file.path, keyword)).path, record.file.path)


def refuse_counting_twice(spectra: Sequence[Spectrum]) -> None:
    """A pattern such as `*.pi` easily takes in a file too many, and the fit would look fine."""
    for first, second in permutations(spectra, 2):
        file = first.source.file
        if file is None or not _rows(first) & _rows(second):
            continue
        if second.source.file and second.source.file.location.samefile(file.location):
            raise InputError(f"{file.path} is given twice, so its counts would be used twice. Give it once.")
        background = second.background and second.background.file
        if background and background.location.samefile(file.location):
            raise InputError(
                f"{file.path} is the background of {second.source.name}, so its counts would be used twice. "
                "Leave it out of the spectra."
            )


def _rows(spectrum: Spectrum) -> set[int | None]:
    file = spectrum.source.file
    return set(file.rows) if isinstance(file, FilePart) and file.rows else {spectrum.row}


def _table_spectrum(file: InputFile, columns: Columns, *, with_background: bool) -> Spectrum:
    kept = {key: values for key, values in columns.items() if with_background or "background" not in key}
    spectrum = Spectrum.from_arrays(name=file.path, response=None, exposure=1.0, **kept)
    return replace(spectrum, source=replace(spectrum.source, file=file))


def _corrected(
    record: PhaRecord,
    source: Region,
    response: Response | None,
    corr: StrPath | None,
    given_scale: float | None,
) -> Region:
    """With its CORRFILE, whose rate times CORRSCAL is what XSPEC subtracts."""
    if is_none(corr) or given_scale == 0:
        is_named = PhaRecord.named_file(record, "CORRFILE")
        return replace(source, file=with_selection(record.file, corr="none")) if is_named else source
    if not (corr or record.named_file("CORRFILE")):
        if given_scale is not None:
            raise InputError(f"{record.name} names no CORRFILE for --corr-scale to scale. Pass --corr FILE.")
        return source
    scale = record.correction_scale if given_scale is None else float(given_scale)
    if scale == 0:
        if corr:
            raise InputError(
                f"{record.name} has a CORRSCAL of 0, so {corr} would do nothing. Pass --corr-scale."
            )
        return source
    name = linked(record, corr, "CORRFILE", "--corr")
    assert name is not None
    other = _companion_record(parse_name(name), record, "correction")
    region = _on_channels(other, other.region(), response)
    if region.counts.size != source.counts.size:
        raise InputError(
            f"{source.name} has {source.counts.size} channels, but its correction {region.name} has "
            f"{region.counts.size}. Pass the matching one as --corr, or --corr none."
        )
    used = source.usable & region.usable
    if not np.allclose(region.backscal[used], source.backscal[used], rtol=1e-4, atol=0):
        raise InputError(
            f"{region.name} has another BACKSCAL than {source.name}, so it is unclear how it scales. "
            "Give it the spectrum's BACKSCAL, and put the whole factor into CORRSCAL."
        )
    rate = np.zeros(used.size)
    rate[used] = scale * (region.counts * source.areascal)[used] / (region.exposure * region.areascal[used])
    if not np.isfinite(rate).all():
        raise InputError(f"{region.name} or its CORRSCAL holds NaN or infinite values. Correct them.")
    quality = read_only(np.where(region.usable, source.quality, BAD))
    file = part_of(whole_file(other.file), parse_name(name))
    return replace(source, quality=quality, correction=Correction(read_only(rate), scale, file))


def _background(
    source: PhaRecord, spectra: list[FitsTable], bkg: StrPath | None, response: Response | None
) -> Region | None:
    if (name := linked(source, bkg, "BACKFILE", "--bkg")) is not None:
        record = _companion_record(parse_name(name), source, "background")
    elif any(is_background(table) for table in spectra) and not is_background(source.table):
        record = _companion_record(FileName(source.file.path, None, None), source, "background")
    else:
        sides = source.side_background()
        return None if sides is None else _on_channels(source, sides, response)
    return _on_channels(record, record.region(), response)


def _companion_record(name: FileName, source: PhaRecord, role: str) -> PhaRecord:
    """A background or correction. If it has as many rows as the source's file, the same ones are taken."""
    path, _, row = name
    file, contents = read_file(path, role)
    spectra = spectrum_tables(fits_tables(file.path, contents))
    remedy = "Pass {0} FILE or {0} none.".format("--bkg" if role == "background" else "--corr")
    if not spectra:
        raise InputError(f"{path} is not an OGIP spectrum, so it is no {role}. {remedy}")
    table, file = (
        max(in_extension(spectra, name), key=is_background),
        part_of(file, name._replace(number=None)),
    )
    has_same_rows = row is None and is_type_ii(table) and table.rows == source.table.rows
    if has_same_rows and isinstance(source, SummedRecord) and source.positions.size > 1:
        record: PhaRecord = source.same_rows(file, table)
    else:
        record = PhaRecord(file, table, source.row if has_same_rows else row)
    check_same_mission(source.name, source.telescope, record.name, record.telescope)
    check_same_detector(
        source.name, detector_of(source.table, source.row), record.name, detector_of(table, record.row)
    )
    same_table = extension_of(table) == extension_of(source.table) and is_background(table) == is_background(
        source.table
    )
    if file.sha256 == source.file.sha256 and same_table and record.positions[0] in source.positions:
        raise InputError(f"{source.name} is given as its own {role}. {remedy}")
    return record


def _on_channels(record: PhaRecord, region: Region, response: Response | None) -> Region:
    """A file that lists only some of the detector's channels gets the others, flagged bad."""
    numbers = record.channel_numbers()
    if response is None or numbers is None or not numbers.size == region.counts.size < response.channels:
        return region
    first = record.table.legal_minimum("CHANNEL")
    positions = numbers - (response.first_channel if first is None else first)
    same_detector = record.table.header.number("DETCHANS", 0) == response.channels
    if same_detector and positions[0] >= 0 and positions[-1] < response.channels:
        return region.spread(positions.astype(np.int64), response.channels)
    return region


def for_each(option: str, values: Sequence[Any], spectra: int) -> Sequence[Any]:
    """An option's value for each spectrum; None if it is not given."""
    if len(values) not in (0, 1, spectra):
        remedy = (
            f"Give it once, or once for each of the {spectra} spectra." if spectra > 1 else "Give it once."
        )
        raise InputError(f"--{option} is given {len(values)} times. {remedy}")
    return values if len(values) == spectra else [values[0] if values else None] * spectra
