"""Which files a spectrum or response becomes, and writing all of them or none."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from specodds.data.binned import Binned
from specodds.data.file_names import split_row
from specodds.data.file_parts import selector_of
from specodds.data.ogip_writer import arf_file, pha_file, rmf_file
from specodds.data.region import Region
from specodds.data.response_arrays import ResponseArrays
from specodds.exceptions import InputError
from specodds.files import StrPath, atomic_write, check_writable, spare_inputs

TABLE_SUFFIXES = (".csv", ".ecsv")

_Planned = tuple[Path, Callable[[Path], None]]


def write_response(
    response: ResponseArrays, rmf: StrPath, arf: StrPath | None, *, overwrite: bool
) -> list[Path]:
    origins = [file.location for file in response.files]
    return _write_together(_response_files(response, rmf, arf), origins, overwrite=overwrite)


def write_pha(
    path: Path, source: Region, background: Region | None, response: ResponseArrays | None, *, overwrite: bool
) -> list[Path]:
    """The spectrum, its background and correction, and its response unless the header can name that."""
    planned: list[_Planned] = []
    linked, selectors, origins = dict[str, Path](), dict[str, str](), list[Path]()
    if response is not None:
        origins = [file.location for file in response.files]
        if path.resolve() in (place.resolve() for place in origins):
            raise InputError(f"{path} is this spectrum's response. Choose another name.")
        if _can_link(response, source):
            linked |= zip(("RESPFILE", "ANCRFILE"), origins, strict=False)
            selectors = dict(zip(linked, map(selector_of, response.files), strict=True))
        else:
            linked |= {
                "RESPFILE": path.parent / f"{path.stem}.rmf",
                "ANCRFILE": path.parent / f"{path.stem}.arf",
            }
            planned += _response_files(response, *linked.values())
    first = 1 if response is None else response.first_channel
    if background is not None:
        linked["BACKFILE"] = background_path(path)
        grouped = replace(background, grouping=source.grouping)
        planned.append((linked["BACKFILE"], pha_file(grouped, first, "BKG", {}).writeto))
    if source.correction is not None:
        linked["CORRFILE"] = path.parent / f"{path.stem}_cor{path.suffix}"
        counts = source.correction.rate * source.exposure
        correction = replace(source, counts=counts, errors=np.zeros(counts.size), poisson=False)
        planned.append((linked["CORRFILE"], pha_file(correction, first, "BKG", {}).writeto))
    links = {keyword: _link(place, path) + selectors.get(keyword, "") for keyword, place in linked.items()}
    spectrum = pha_file(source, first, "NET" if source.net else "TOTAL", links)
    origins += [Path(_origin(region)) for region in (source, background) if region]
    return _write_together([(path, spectrum.writeto), *planned], origins, overwrite=overwrite)


def _can_link(response: ResponseArrays, source: Region) -> bool:
    """Whether a header can say what the response is. It names one RMF, and one stretch of time for slices."""
    times = source.intervals
    has_gaps = times is not None and np.diff(times).sum() < (1 - 1e-6) * np.ptp(times)
    return sum(file.role == "rmf" for file in response.files) == 1 and not has_gaps


def background_path(spectrum: Path) -> Path:
    return spectrum.parent / f"{spectrum.stem}_bkg{spectrum.suffix}"


def write_table(path: Path, binned: Binned, *, overwrite: bool) -> list[Path]:
    """The columns that `load` reads."""
    from astropy.table import Table

    if binned.correction is not None:
        raise InputError(f"Cannot write {path}: a table cannot hold a correction. Write a .pha file.")
    is_points = bool((binned.bin_lo == binned.bin_hi).all())
    energies = {"energy": binned.bin_lo} if is_points else {"e_lo": binned.bin_lo, "e_hi": binned.bin_hi}
    is_counts = binned.poisson or binned.errors is None
    columns = energies | {"counts" if is_counts else "y": binned.counts, "error": binned.errors}
    if (background := binned.background) is not None:
        columns |= {"background": background.counts, "background_error": background.errors}
        columns |= {"background_scale": background.scale}
    present = {name: values for name, values in columns.items() if values is not None}
    table = Table(present, units=dict.fromkeys(energies, "keV"))
    write = partial(table.write, format=f"ascii{path.suffix.lower()}")
    return _write_together([(path, write)], [], overwrite=overwrite)


def _response_files(response: ResponseArrays, rmf: StrPath, arf: StrPath | None) -> list[_Planned]:
    if response.is_points:
        raise InputError(f"Cannot write {rmf}: an OGIP response needs bins, not points. Write a .csv file.")
    matrix: _Planned = (Path(rmf), rmf_file(response, with_area=arf is None).writeto)
    return [matrix] if arf is None else [matrix, (Path(arf), arf_file(response).writeto)]


def _origin(region: Region) -> StrPath:
    """A simulated region has no file, but bears the name of its template's."""
    return region.file.location if region.file else split_row(region.name)[0]


def _link(target: Path, spectrum: Path) -> str:
    link = Path(os.path.relpath(target.parent.resolve() / target.name, spectrum.parent.resolve())).as_posix()
    if not (link.isascii() and link.isprintable()):
        raise InputError(
            f"Cannot write {spectrum}: its header must name {link}, but FITS headers hold only ASCII. "
            "Rename that file or folder."
        )
    return link


def _write_together(planned: list[_Planned], origins: Sequence[StrPath], *, overwrite: bool) -> list[Path]:
    for path, _ in planned:
        spare_inputs(path, origins)
    paths = [check_writable(path, overwrite=overwrite) for path, _ in planned]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"{paths[0]} would have to hold two of the files. Give it another suffix.")
    with ExitStack() as stack:
        for path, write in planned:
            write(stack.enter_context(atomic_write(path, overwrite=overwrite)))
    return paths
