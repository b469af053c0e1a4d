"""A grating's overlapping orders: several responses, whose counts add up in one spectrum."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array

from specodds.arrays import Floats, read_only
from specodds.data import limits
from specodds.data.response import Response, lock
from specodds.data.response_arrays import edge_slack
from specodds.exceptions import InputError

_SAME_EDGE = 4 * float(np.finfo(np.float32).eps)  # relative; files round their energies to single precision


def summed_response(parts: Sequence[Response]) -> Response:
    """The sum, with the areas, on a grid that has the edges of all. Each part then folds any spectrum as it
    does alone."""
    first = parts[0]
    for one, other in combinations(parts, 2):
        _check_pair(one, other)
    edges = np.unique(np.concatenate([edge for part in parts for edge in (part.energy_lo, part.energy_hi)]))
    edges = edges[np.r_[True, np.diff(edges) > _SAME_EDGE * edges[1:]]]
    spreads = [_spread(part, (edges[:-1] + edges[1:]) / 2) for part in parts]
    pairs = list(zip(spreads, parts, strict=True))
    elements = sum(np.diff(part.matrix.indptr)[spread.indices].sum(dtype=np.int64) for spread, part in pairs)
    limits.check_size(first.files[0].path, elements, limits.MAX_MATRIX_ELEMENTS, "elements in all its orders")
    matrices = (spread @ part.matrix for spread, part in pairs)
    return replace(
        first,
        energy_lo=read_only(edges[:-1]),
        energy_hi=read_only(edges[1:]),
        matrix=lock(sum(matrices, next(matrices))),
        area=None,
        files=tuple(file for part in parts for file in part.files),
        detectors=tuple(detector for part in parts for detector in part.detectors),
    )


def _spread(part: Response, centres: Floats) -> csr_array:
    """(fine bins, the part's bins): the area of the bin in which each fine one lies."""
    rows = np.minimum(np.searchsorted(part.energy_hi, centres), part.energy_hi.size - 1)
    covered = np.flatnonzero((part.energy_lo[rows] <= centres) & (centres <= part.energy_hi[rows]))
    area = np.ones(covered.size) if part.area is None else part.area[rows[covered]]
    places = covered.astype(np.int32), rows[covered].astype(np.int32)
    return csr_array((area, places), shape=(centres.size, part.energy_lo.size))


def _check_pair(one: Response, other: Response) -> None:
    names = f"{one.files[0].path} and {other.files[0].path}"
    if one.channels != other.channels:
        raise InputError(f"{names} differ in their number of channels. Pass the responses of one spectrum.")
    if [file.provenance() for file in one.files] == [file.provenance() for file in other.files]:
        raise InputError(f"{one.files[0].path} is given twice, which would double its area. Give it once.")
    orders = one.detectors[-1].order, other.detectors[-1].order
    is_same = None not in orders and one.detectors[-1] == other.detectors[-1]
    if is_same:
        raise InputError(f"{names} are both for order {orders[0]}. Give each order once.")
    # A higher order's EBOUNDS may hold that order's energies, which are a whole multiple.
    scale = np.median(other.channel_hi / np.maximum(one.channel_hi, 1e-300))
    slack = edge_slack(other.channel_lo, other.channel_hi) * 10
    if np.mean(np.abs(one.channel_hi * scale - other.channel_hi) <= slack) < 0.9:
        raise InputError(f"{names} differ in their channels' energies. Pass the responses of one spectrum.")
