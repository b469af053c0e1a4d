"""Reading RMF, RSP and ARF files (OGIP CAL/GEN/92-002)."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from specodds.arrays import Floats, Ints, read_only
from specodds.data import limits
from specodds.data.detectors import Detector, check_same_detector, detector_of, in_common
from specodds.data.file_names import FileName, is_none, parse_name
from specodds.data.file_parts import in_extension, part_of
from specodds.data.fits_header import damaged
from specodds.data.fits_tables import FitsTable, fits_tables, is_fits
from specodds.data.input_file import InputFile, read_file
from specodds.data.response import Response, assemble, check_not_zero, lock, non_negative, rising_rows
from specodds.data.response_arrays import GRID_SLACK, edge_slack
from specodds.data.time_slices import Interval, are_time_slices, interval_of, slice_weights
from specodds.data.units import to_cm2, to_kev
from specodds.exceptions import InputError
from specodds.files import StrPath

# Chances sum to about 1 at most, so anything well above that is in cm².
_LARGEST_EFFICIENCY = 2.0
_MATRICES_KEPT = 3  # as many as XMM-Newton has cameras


class _Matrix(NamedTuple):
    response: Response
    peak: float
    """The largest sum of a row."""
    labelled_full: bool
    interval: Interval

    @property
    def holds_area(self) -> bool:
        return self.peak > _LARGEST_EFFICIENCY or (self.labelled_full and abs(self.peak - 1) > 0.01)


class Candidate(NamedTuple):
    """A matrix or area that a file offers."""

    name: str
    detector: Detector
    is_matrix: bool
    holds_area: bool


class MatrixStore:
    """While it is in use, spectra that name the same RMF share one reading of it."""

    def __init__(self) -> None:
        self.read = lru_cache(_MATRICES_KEPT)(_read_slices)
        self.candidates = cache(_read_candidates)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return MatrixStore, ()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = _store.set(self)
        try:
            yield
        finally:
            _store.reset(token)


_store: ContextVar[MatrixStore | None] = ContextVar("store", default=None)


def _read_slices(rmf: StrPath) -> list[_Matrix]:
    """A matrix for each time; most files have one."""
    name = parse_name(rmf)
    file, contents = read_file(name.path, "rmf")
    tables = fits_tables(file.path, contents)
    matrices = [table for table in tables if table.has("MATRIX")]
    if not matrices:
        hint = "It is an ARF: pass it as --arf." if _area_tables(tables) else "Pass an RMF or RSP as --rmf."
        raise InputError(f"{file.path} holds no response matrix. {hint}")
    bounds = next((table for table in tables if table.has("E_MIN", "E_MAX")), None)
    if bounds is None:
        raise damaged(file.path, "it has no EBOUNDS table, or is cut off before it")
    blocks = _chosen_blocks(in_extension(matrices, name), name)
    slices = [[block] for block in blocks] if are_time_slices(blocks) else [blocks]
    return [_read_matrix(part_of(file, name), parts, bounds, matrices) for parts in slices]


def _slices(rmf: StrPath) -> list[_Matrix]:
    store = _store.get()
    return store.read(os.fspath(rmf)) if store else _read_slices(rmf)


def candidates_in(path: str) -> list[Candidate]:
    """None, if it is no response: a pattern may take in the spectra too."""
    store = _store.get()
    return store.candidates(path) if store else _read_candidates(path)


def _read_candidates(path: str) -> list[Candidate]:
    file, contents = read_file(path, "response")
    tables = fits_tables(file.path, contents) if is_fits(contents) else []
    if matrices := [table for table in tables if table.has("MATRIX")]:
        detector = in_common([detector_of(table) for table in matrices])
        return [Candidate(path, detector, True, _slices(path)[0].holds_area)]
    if not (areas := _area_tables(tables)):
        return []
    if np.all(areas[0].lengths("SPECRESP") == 1):
        return [Candidate(path, detector_of(areas[0]), False, True)]
    rows = range(1, areas[0].rows + 1)
    return [Candidate(f"{path}{{{row}}}", detector_of(areas[0], row), False, True) for row in rows]


def _read_matrix(
    file: InputFile, blocks: list[FitsTable], bounds: FitsTable, matrices: list[FitsTable]
) -> _Matrix:
    response = _sum_blocks([_read_block(block, bounds, matrices) for block in blocks], file.path)
    peak = float(response.matrix.sum(axis=1).max())
    detector = in_common([detector_of(block) for block in blocks])
    if peak <= _LARGEST_EFFICIENCY:  # a grating's two sides differ in area, but may share a redistribution
        detector = detector._replace(side=None)
    telescope = blocks[0].header.label("TELESCOP")
    response = replace(response, telescope=telescope, files=(file,), detectors=(detector,))
    return _Matrix(response, peak, blocks[0].header.label("HDUCLAS3") == "FULL", interval_of(blocks[0]))


def _chosen_blocks(matrices: list[FitsTable], name: FileName) -> list[FitsTable]:
    if name.number is None:
        return matrices
    if not 1 <= name.number <= len(matrices):
        raise InputError(f"{name.path} has no matrix {name.number}. Choose one from 1 to {len(matrices)}.")
    return [matrices[name.number - 1]]


def _during(slices: list[_Matrix], interval: Interval | Floats | None) -> _Matrix:
    """The mean of the time slices over a spectrum's `interval`."""
    if len(slices) == 1:
        return slices[0]
    path = slices[0].response.files[0].path
    weights = slice_weights(path, [each.interval for each in slices], interval)
    spanned = [(weight, each.response) for weight, each in zip(weights, slices, strict=True) if weight > 0]
    mean = _sum_blocks(
        [replace(own, matrix=own.matrix.astype(float) * weight) for weight, own in spanned], path
    )
    return slices[weights.argmax()]._replace(response=mean)


def read_response(
    rmf: StrPath, arf: StrPath | None = None, *, interval: Interval | Floats | None = None
) -> Response:
    """Read a response. A matrix that lacks the area needs `arf`, or `arf="none"` to do without.

    Time slices are averaged over `interval`, a start and stop in the file's seconds, unless a name like
    `file.rsp2{2}` picks one.
    """
    matrix = _during(_slices(rmf), interval)
    response, peak, labelled_full, _ = matrix
    file, holds_area = response.files[0], matrix.holds_area
    check_not_zero(np.array(peak), f"{file.path}: the matrix")
    if arf is None and not holds_area:
        raise InputError(
            f"{file.path} does not include the effective area, and no ARF is named. "
            "Pass --arf FILE, or --arf none to take an area of 1 cm²."
        )
    if arf is None or is_none(arf):
        return response
    response = with_area(response, arf)
    if holds_area and np.max(response.area) > _LARGEST_EFFICIENCY:  # type: ignore[arg-type]
        evidence = "its HDUCLAS3 is FULL" if labelled_full else f"its rows sum to as much as {peak:.3g} cm²"
        raise InputError(
            f"{file.path} includes the effective area already ({evidence}), "
            f"so {arf} would apply it twice. Pass --arf none."
        )
    return response


def _area_tables(tables: list[FitsTable]) -> list[FitsTable]:
    return [table for table in tables if table.has("SPECRESP")]


def _column(table: FitsTable, name: str, row: int | None) -> Floats:
    return table.scalars(name) if row is None else table.cell(name, row - 1)


def _energies(table: FitsTable, name: str, row: int | None = None) -> Floats:
    return to_kev(_column(table, name, row), table.unit(name), f"{table.path}: {name}")


def _whole(table: FitsTable, name: str, values: Floats) -> Ints:
    if not np.all((values >= 0) & (values <= 2 * limits.MAX_CHANNELS) & (values == np.floor(values))):
        raise damaged(table.path, f"its column {name} holds values out of range")
    return values.astype(np.int64)


def _groups(table: FitsTable) -> tuple[Ints, Ints, Ints]:
    """How many groups of channels each row has, and each group's first channel and width."""
    counts = _whole(table, "N_GRP", table.scalars("N_GRP"))
    widths = _whole(table, "N_CHAN", table.leading("N_CHAN", counts))
    return counts, _whole(table, "F_CHAN", np.where(widths > 0, table.leading("F_CHAN", counts), 0)), widths


def _read_block(table: FitsTable, bounds: FitsTable, matrices: list[FitsTable]) -> Response:
    table.check_channels()
    if table.rows == 0 or bounds.rows == 0:
        raise damaged(table.path, "its MATRIX or EBOUNDS table is empty")
    channel_lo, channel_hi = _energies(bounds, "E_MIN"), _energies(bounds, "E_MAX")
    groups, starts, widths = _groups(table)
    first = stated = table.legal_minimum("F_CHAN")
    if first is None:
        first = 0 if any(map(_uses_channel_zero, matrices)) else 1
    starts -= first
    reach = _checked_reach(table, starts[widths > 0], widths[widths > 0], first, bounds.rows)
    offsets = np.concatenate(([0], np.cumsum(widths)))
    limits.check_size(table.path, offsets[-1], limits.MAX_MATRIX_ELEMENTS, "matrix elements")
    row_offsets = offsets[np.concatenate(([0], np.cumsum(groups)))]
    values = table.compact("MATRIX", np.diff(row_offsets))  # doubles would add 125 MB to a calorimeter's
    values = values.astype(values.dtype.newbyteorder("="), order="C").ravel()
    columns = np.repeat((starts - offsets[:-1]).astype(np.int32), widths)
    columns += np.arange(columns.size, dtype=np.int32)
    if table.unit("MATRIX").lower() in ("m2", "m**2", "m^2"):
        values = to_cm2(values.astype(float), "m2", table.path)
    matrix = csr_array((values, columns, row_offsets.astype(np.int32)), shape=(table.rows, reach))
    if reach > bounds.rows:
        matrix = matrix[:, : bounds.rows]
    lo, hi = _energies(table, "ENERG_LO"), _energies(table, "ENERG_HI")
    if not values[: row_offsets[1]].any():
        lo = _mend_first_edge(lo, hi)
    # Fermi GBM numbers the channels from 0 in EBOUNDS and in its spectra, but from 1 in F_CHAN.
    if stated is None and bounds.has("CHANNEL") and bounds.scalars("CHANNEL")[0] == 0:
        first = 0
    return replace(assemble(table.path, lo, hi, matrix, channel_lo, channel_hi, None), first_channel=first)


def _uses_channel_zero(table: FitsTable) -> bool:
    _, starts, widths = _groups(table)
    return bool(np.any(starts[widths > 0] == 0))


def _checked_reach(table: FitsTable, starts: Ints, widths: Ints, first: int, channels: int) -> int:
    """The channels that the groups span. They may overrun the last, unless that shows a wrong numbering."""
    reach = int(np.max(starts + widths, initial=channels))
    counts_from_one = first == 0 and reach == channels + 1 and starts.min() > 0
    lacks_bounds = reach > channels and table.header.number("DETCHANS", 0) > channels
    if counts_from_one or lacks_bounds or np.any((starts < 0) | (starts >= channels)):
        raise InputError(
            f"{table.path}: F_CHAN and N_CHAN reach outside channels {first} to {first + channels - 1}. "
            "Check that TLMIN of F_CHAN is the first channel's number, or make the response again."
        )
    return reach


def _mend_first_edge(lo: Floats, hi: Floats) -> Floats:
    """EXOSAT's unused first bin starts above its end, inside later bins. With no width, it is left out."""
    is_stray = lo.size > 1 and max(hi[0], lo[1]) < min(lo[0], hi[1])
    return np.concatenate((hi[:1], lo[1:])) if is_stray else lo


def _sum_blocks(blocks: list[Response], path: str) -> Response:
    """The sum of several MATRIX tables, on the finest of their energy grids."""
    finest = max(blocks, key=lambda block: block.energy_lo.size)
    others = (_on_grid(block, finest, path).astype(float) for block in blocks if block is not finest)
    return replace(finest, matrix=lock(sum(others, finest.matrix)))


def _on_grid(block: Response, finest: Response, path: str) -> csr_array:
    """A coarse block's rows, repeated for each fine bin that they cover."""
    if _same_grid(block.energy_lo, block.energy_hi, finest):
        return block.matrix
    centres = (finest.energy_lo + finest.energy_hi) / 2
    rows = np.minimum(np.searchsorted(block.energy_hi, centres), block.energy_hi.size - 1)
    covered = np.flatnonzero((block.energy_lo[rows] <= centres) & (centres <= block.energy_hi[rows]))
    rows = rows[covered]
    fine_widths = (finest.energy_hi - finest.energy_lo)[covered]
    filled = np.bincount(rows, fine_widths, minlength=block.energy_lo.size)
    if not np.allclose(filled, block.energy_hi - block.energy_lo, rtol=GRID_SLACK, atol=0):
        raise InputError(
            f"{path}: its MATRIX tables have energy grids whose edges do not line up. "
            "Make the response with one matrix, or with grids that divide one another."
        )
    elements = finest.matrix.nnz + np.diff(block.matrix.indptr)[rows].sum(dtype=np.int64)
    limits.check_size(path, elements, limits.MAX_MATRIX_ELEMENTS, "matrix elements on its finest grid")
    repeat = csr_array((np.ones(rows.size), (covered, rows)), shape=(centres.size, block.energy_lo.size))
    return repeat @ block.matrix


def _same_grid(lo: Floats, hi: Floats, response: Response) -> bool:
    if lo.size != response.energy_lo.size:
        return False
    slack = edge_slack(response.energy_lo, response.energy_hi)
    offsets = np.abs([lo - response.energy_lo, hi - response.energy_hi])
    offsets[0, 0] = 0  # XMM-Newton's RMF and ARF start at different energies
    return bool(np.all(offsets <= slack))


def _area_row(table: FitsTable, row: int | None) -> int | None:
    """The row of a type II ARF, counted from 1; None for type I."""
    is_type_ii = np.any(table.lengths("SPECRESP") > 1)
    count = table.rows if is_type_ii else 1
    if row is None and count == 1:
        row = 1
    if row is None or not 1 <= row <= count:
        raise InputError(
            f"{table.path} holds {count} area{'s' * (count > 1)}. Choose one from 1 to {count}, "
            f"as in --arf '{table.path}{{1}}'."
        )
    return row if is_type_ii else None


def with_area(response: Response, arf: StrPath) -> Response:
    name = parse_name(arf)
    file, contents = read_file(name.path, "arf")
    areas = in_extension(_area_tables(fits_tables(file.path, contents)), name)
    if not areas:
        raise InputError(f"{file.path} is not an ARF: it has no SPECRESP column. Pass an ARF as --arf.")
    table = areas[0]
    if table.rows == 0:
        raise damaged(file.path, "its SPECRESP table is empty")
    row = _area_row(table, name.number)
    detector = detector_of(table, row)
    for other_file, other in zip(response.files[:1], response.detectors, strict=False):
        check_same_detector(other_file.path, other, os.fspath(arf), detector)
    area = to_cm2(_column(table, "SPECRESP", row), table.unit("SPECRESP"), f"{file.path}: SPECRESP")
    lo, hi = _energies(table, "ENERG_LO", row), _energies(table, "ENERG_HI", row)
    if not lo.size == hi.size == area.size > 0:
        raise damaged(file.path, "its energies and areas differ in number")
    lo, hi = np.sort([_mend_first_edge(lo, hi), hi], axis=0)
    rows = rising_rows(lo, hi)
    lo, hi, area = lo[rows], hi[rows], area[rows]
    if not _same_grid(lo, hi, response):
        raise InputError(
            f"{file.path} ({lo.size} energies, {lo[0]:.4g} to {hi[-1]:.4g} keV) is not on the energy grid of "
            f"{response.files[0].path} ({response.energy_lo.size} energies, {response.energy_lo[0]:.4g} to "
            f"{response.energy_hi[-1]:.4g} keV). Pass the ARF that was made for this RMF."
        )
    area = read_only(non_negative(area, f"{file.path}: the area"))
    check_not_zero(area, f"{file.path}: the area")
    return replace(
        response,
        area=area,
        files=(*response.files, part_of(file, name)),
        detectors=(*response.detectors, detector),
    )
