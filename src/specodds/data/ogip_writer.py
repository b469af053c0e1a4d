"""OGIP files as Astropy objects: PHA (OGIP 92-007), RMF and ARF (CAL/GEN/92-002)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from astropy.io import fits

from specodds.arrays import Floats
from specodds.data.region import Region
from specodds.data.response_arrays import ResponseArrays

_COMMON = {
    "TELESCOP": "UNKNOWN",
    "INSTRUME": "UNKNOWN",
    "FILTER": "NONE",
    "CHANTYPE": "PI",
    "HDUCLASS": "OGIP",
    "LONGSTRN": "OGIP 1.0",
    "CREATOR": "specodds",
}


def pha_file(region: Region, first_channel: int, kind: str, links: Mapping[str, str]) -> fits.HDUList:
    """A type I spectrum. `kind` is TOTAL, NET or BKG; `links` has file names by keyword."""
    size = region.counts.size
    as_counts = region.poisson and bool(np.all(np.abs(region.counts) < 2**31))
    unit, divisor = ("count", 1.0) if as_counts else ("count/s", region.exposure)
    columns = [
        fits.Column("CHANNEL", "J", array=first_channel + np.arange(size)),
        fits.Column("COUNTS", "J", unit, array=region.counts.astype(np.int32))
        if as_counts
        else fits.Column("RATE", "D", unit, array=region.counts / divisor),
    ]
    if region.errors is not None:
        columns.append(fits.Column("STAT_ERR", "D", unit, array=region.errors / divisor))
    keywords: dict[str, Any] = {
        "HDUCLAS1": "SPECTRUM",
        "HDUCLAS2": kind,
        "HDUCLAS3": "COUNT" if as_counts else "RATE",
        "HDUCLAS4": "TYPE:I",
        "HDUVERS": "1.2.1",
        "TLMIN1": first_channel,
        "TLMAX1": first_channel + size - 1,
        "DETCHANS": size,
        "EXPOSURE": region.exposure,
        "POISSERR": region.poisson and region.errors is None,
        "CORRSCAL": 1.0,
    }
    keywords |= dict.fromkeys(("RESPFILE", "ANCRFILE", "BACKFILE", "CORRFILE"), "none") | dict(links)
    if region.intervals is not None:
        keywords |= {"TSTART": region.intervals.min(), "TSTOP": region.intervals.max()}
    for name, values in (("BACKSCAL", region.backscal), ("AREASCAL", region.areascal)):
        if np.all(values == values[0]) and np.isfinite(values[0]):
            keywords[name] = float(values[0])
        else:
            columns.append(fits.Column(name, "D", array=values))
    for name, form, values, usual in (
        ("SYS_ERR", "D", region.systematic, 0),
        ("QUALITY", "I", region.quality, 0),
        ("GROUPING", "I", region.grouping, 1),
    ):
        if np.all(values == usual):
            keywords[name] = 0
        else:
            columns.append(fits.Column(name, form, array=np.nan_to_num(values, nan=1)))
    return _file(_table("SPECTRUM", columns, keywords))


def rmf_file(response: ResponseArrays, *, with_area: bool) -> fits.HDUList:
    matrix, first = response.matrix, response.first_channel
    values = matrix.data
    if with_area and response.area is not None:
        values = values * np.repeat(response.area, np.diff(matrix.indptr))
    # A group is a run of neighbouring channels within a row.
    starts_group = np.diff(matrix.indices, prepend=-2) != 1
    starts_group[matrix.indptr[matrix.indptr < matrix.nnz]] = True
    starts = np.flatnonzero(starts_group)
    row_groups = np.searchsorted(starts, matrix.indptr)
    widths = np.diff(starts, append=matrix.nnz)
    columns = [
        *_energy_columns(response),
        fits.Column("N_GRP", "J", array=np.diff(row_groups)),
        fits.Column("F_CHAN", "PJ()", array=np.split(matrix.indices[starts] + first, row_groups[1:-1])),
        fits.Column("N_CHAN", "PJ()", array=np.split(widths, row_groups[1:-1])),
        fits.Column("MATRIX", "PE()", array=np.split(values.astype(np.float32), matrix.indptr[1:-1])),
    ]
    last = first + response.channels - 1
    shared = {"HDUCLAS1": "RESPONSE", "DETCHANS": response.channels}
    keywords = {"HDUCLAS2": "RSP_MATRIX", "HDUCLAS3": "FULL" if with_area else "REDIST", "HDUVERS": "1.3.0"}
    bounds = [
        fits.Column("CHANNEL", "J", array=np.arange(first, last + 1)),
        fits.Column("E_MIN", "D", "keV", array=response.channel_lo),
        fits.Column("E_MAX", "D", "keV", array=response.channel_hi),
    ]
    return _file(
        _table("MATRIX", columns, shared | keywords | {"TLMIN4": first, "TLMAX4": last}),
        _table("EBOUNDS", bounds, shared | {"HDUCLAS2": "EBOUNDS", "HDUVERS": "1.2.0", "TLMIN1": first}),
    )


def arf_file(response: ResponseArrays) -> fits.HDUList:
    area: Floats = np.ones(response.energy_lo.size) if response.area is None else response.area
    columns = [*_energy_columns(response), fits.Column("SPECRESP", "D", "cm**2", array=area)]
    keywords = {"HDUCLAS1": "RESPONSE", "HDUCLAS2": "SPECRESP", "HDUVERS": "1.1.0"}
    return _file(_table("SPECRESP", columns, keywords))


def _energy_columns(response: ResponseArrays) -> list[fits.Column]:
    return [
        fits.Column("ENERG_LO", "D", "keV", array=response.energy_lo),
        fits.Column("ENERG_HI", "D", "keV", array=response.energy_hi),
    ]


def _table(name: str, columns: list[fits.Column], keywords: Mapping[str, Any]) -> fits.BinTableHDU:
    table = fits.BinTableHDU.from_columns(columns, name=name)
    table.header.update({**_COMMON, **keywords})
    return table


def _file(*tables: fits.BinTableHDU) -> fits.HDUList:
    return fits.HDUList([fits.PrimaryHDU(), *tables])
