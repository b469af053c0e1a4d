"""Read and check a table model in the format of OGIP 92-009."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from specodds.arrays import Floats, Ints
from specodds.exceptions import InputError
from specodds.files import note_input
from specodds.models.component_type import SourceFile, Spec
from specodds.quiet import without_warnings

_EDGE_SLACK = 0.02  # of a bin: files round the edges that should meet


@dataclass(frozen=True, eq=False)
class Table:
    file: SourceFile
    additive: bool
    has_redshift: bool
    has_energy_scale: bool
    outside: tuple[float | None, float | None]
    """LOELIMIT and HIELIMIT."""
    parameters: tuple[Spec, ...]
    """The interpolated ones, then the additional ones, under the file's names."""
    grids: tuple[Floats, ...]
    edges: Floats
    spectra: NDArray[np.floating[Any]]
    """(grid points with the last parameter fastest, 1 + additional parameters, bins)."""


class _DefectError(Exception):
    """What is wrong with a file."""


def read_table(file: str) -> Table:
    from astropy.io import fits

    path = Path(file).expanduser()
    try:
        if not path.is_file():
            raise InputError(f"The table model {file} is not a file on this computer. Check its path.")
        note_input(path)
        # Astropy gets an open file, because it would download from a name that looks like an address.
        with path.open("rb") as stream:
            source = SourceFile(file, hashlib.file_digest(stream, "sha256").hexdigest())
            stream.seek(0)
            try:
                with without_warnings(), fits.open(stream) as blocks:
                    return _table(source, blocks)
            except _DefectError as defect:
                cause = str(defect)
            except Exception:  # Astropy reports damage with errors of many kinds
                cause = "it is not FITS, or is damaged or cut off"
    except OSError as error:
        raise InputError(
            f"Cannot read the table model {file}: {error.strerror}. Check its path and permissions."
        ) from error
    raise InputError(
        f"{file} cannot be used as a table model: {cause}. Get a whole copy in the format of OGIP 92-009."
    )


def _table(source: SourceFile, blocks: Any) -> Table:
    header = blocks[0].header
    for name in ("PARAMETERS", "ENERGIES", "SPECTRA"):
        if name not in blocks:
            raise _DefectError(f"it has no {name} extension, so it is another kind of file or is cut off")
    if "ADDMODEL" not in header:
        raise _DefectError("it has no ADDMODEL keyword to say whether it is additive")
    if header.get("NXFLTEXP", 1) > 1:
        raise _DefectError(
            "it has several spectra at each grid point (NXFLTEXP), which specodds does not support"
        )
    parameters, grids = _parameters(blocks["PARAMETERS"])
    edges = _edges(blocks["ENERGIES"])
    low, high = (float(header[key]) if key in header else None for key in ("LOELIMIT", "HIELIMIT"))
    additive, redshift, scale = (
        str(header.get(key)).strip().upper() in ("T", "TRUE", "1")
        for key in ("ADDMODEL", "REDSHIFT", "ESCALE")
    )
    spectra = _spectra(blocks["SPECTRA"], grids, len(parameters) - len(grids), len(edges) - 1)
    return Table(source, additive, redshift, scale, (low, high), parameters, grids, edges, spectra)


def _column(block: Any, name: str) -> NDArray[Any]:
    """One row of the result for each row of the table."""
    if name not in map(str.upper, block.columns.names):
        raise _DefectError(f"its {block.name} extension has no column {name}")
    column = block.data[name]
    return np.stack(list(column)) if column.dtype == object else np.asarray(column).reshape(len(column), -1)


def _as_typed(numbers: Any) -> Floats:
    """Single-precision numbers as their author wrote them, so that 0.1 lies on a grid that starts there."""
    return np.array([float(str(number)) for number in np.ravel(numbers)])


def _parameters(block: Any) -> tuple[tuple[Spec, ...], tuple[Floats, ...]]:
    interpolated, additional = block.header.get("NINTPARM", -1), block.header.get("NADDPARM", 0)
    if min(interpolated, additional) < 0 or interpolated + additional != len(block.data):
        raise _DefectError("NINTPARM and NADDPARM do not add up to its number of parameters")
    keys = ("INITIAL", "DELTA", "MINIMUM", "BOTTOM", "TOP", "MAXIMUM", "METHOD", "NUMBVALS")
    numbers = np.stack([_as_typed(_column(block, key)) for key in keys], axis=1)
    specs, grids = [], []
    for number, row in enumerate(block.data):
        initial, delta, lower, bottom, top, upper, method, count = numbers[number].tolist()
        name, domain = str(row["NAME"]).strip(), (-math.inf, math.inf)
        logarithmic = number < interpolated and method == 1
        if number < interpolated:
            grid = _as_typed(np.ravel(row["VALUE"])[: int(count)])
            if not (0 < count == len(grid) and np.isfinite(grid).all() and np.all(np.diff(grid) > 0)):
                raise _DefectError(f"the tabulated values of {name} are missing or do not rise")
            if logarithmic and grid[0] <= 0:
                raise _DefectError(f"{name} is interpolated logarithmically but is not positive")
            grids.append(grid)
            domain = float(grid[0]), float(grid[-1])
            lower, upper = max(lower, domain[0]), min(upper, domain[1])
        if not (lower <= upper and math.isfinite(initial)):
            raise _DefectError(f"the limits of {name} leave it no value")
        specs.append(
            Spec(
                name,
                min(max(initial, lower), upper),
                (lower, upper),
                (bottom, top) if bottom < top else (lower, upper),
                unit=str(row["UNITS"]).strip() if "UNITS" in block.columns.names else "",
                free=delta > 0 and lower < upper,
                domain=domain,
                logarithmic=logarithmic,
            )
        )
    return tuple(specs), tuple(grids)


def _edges(block: Any) -> Floats:
    lo, hi = (_column(block, name).ravel().astype(float) for name in ("ENERG_LO", "ENERG_HI"))
    unit = (block.columns["ENERG_LO"].unit or "keV").strip()
    if unit.lower() != "kev":
        raise _DefectError(f"its energies are in {unit}, not keV")
    edges = np.r_[lo, hi[-1]]
    widths = np.diff(edges)
    slack = _EDGE_SLACK * widths + 1e-6 * hi
    if not (np.isfinite(edges).all() and np.all(widths > 0) and np.all(np.abs(hi - edges[1:]) <= slack)):
        raise _DefectError("its energy bins do not rise, or leave gaps")
    return edges


def _spectra(block: Any, grids: tuple[Floats, ...], additional: int, bins: int) -> NDArray[np.floating[Any]]:
    expected = math.prod(map(len, grids))
    if len(block.data) != expected:
        raise _DefectError(f"it has {len(block.data)} spectra for {expected} grid points")
    columns = [
        _column(block, name) for name in ("INTPSPEC", *(f"ADDSP{n + 1:03}" for n in range(additional)))
    ]
    places = _places(_column(block, "PARAMVAL"), grids) if grids else np.arange(1)
    spectra = np.empty((expected, len(columns), bins), np.result_type(np.float32, *columns))
    for number, column in enumerate(columns):
        if column.shape[1] != bins:
            raise _DefectError(f"its spectra have {column.shape[1]} values for {bins} energy bins")
        spectra[places, number] = column
    if not np.isfinite(spectra).all():
        raise _DefectError("its spectra hold values that are not finite")
    return spectra


def _places(labels: Floats, grids: tuple[Floats, ...]) -> Ints:
    """Each row's place on the grid, by its PARAMVAL, so that rows in another order do no harm."""
    places = np.zeros(len(labels), np.int64)
    matched = True
    for grid, values in zip(grids, labels.T, strict=False):
        nearest = np.searchsorted((grid[1:] + grid[:-1]) / 2, values)
        matched &= np.allclose(values, grid[nearest], rtol=1e-4, atol=1e-4 * np.ptp(grid))
        places = places * len(grid) + nearest
    if not matched or len(np.unique(places)) < len(places):
        raise _DefectError("the PARAMVAL of its spectra do not match its grid of parameters")
    return places
