"""A response cut into panels of neighbouring bins, and the kernel that folds photons through them.

A panel keeps only the energies that reach it, so one kernel suits dense, banded and local matrices. It also
skips the energies at which the photons are zero, as those of a line and its derivatives mostly are.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from specodds.arrays import Floats, Ints, read_only
from specodds.compiled import inner_kernel, scalar_kernel
from specodds.lanes import (
    LANES,
    SUMS_IN_REGISTERS,
    add_some,
    aligned_zeros,
    float_at,
    integer_at,
    load,
    spread,
)

_CACHED_ELEMENTS = 1 << 15  # of the matrix, through which all photons pass before the next are read
_ELEMENTS, _RUNS, _RUN_COUNT, _STRETCH, _BINS, _PHOTONS, _PLANES, _WIDTH, _STARTS, _TARGETS = range(10)
_OUTPUT = 4  # the workspace's last column, which is by plane of photons and not by group


class Panels(NamedTuple):
    elements: Floats
    """Panel after panel, LANES for each energy."""
    runs: Ints
    """A row for each run of energies in a panel: its first bin, first energy, end, and where its elements
    would begin if they began at energy 0."""
    bins: int

    @classmethod
    def of(cls, matrix: csr_array) -> "Panels":
        columns, values = matrix.indices.astype(np.int32, copy=False), matrix.data.astype(float, copy=False)
        # Always of one type, so that one compiled kernel serves all.
        parts = matrix.indptr.astype(np.int64), read_only(columns.view()), read_only(values.view())
        counts = np.zeros(-(-matrix.shape[1] // LANES), np.int64)
        current = np.empty_like(counts)
        _pack(*parts, counts, current, np.zeros(0, np.int64), np.zeros(0))
        firsts, size = np.cumsum(counts) - counts, int(counts.sum())
        energies, elements = np.zeros(size, np.int64), aligned_zeros(size * LANES)
        _pack(*parts, firsts.copy(), current, energies, elements)
        begins = np.union1d(np.flatnonzero(np.diff(energies) != 1) + 1, firsts[counts > 0])
        panel, low = np.searchsorted(firsts, begins, "right") - 1, energies[begins]
        runs = [panel * LANES, low, low + np.diff(begins, append=size), (begins - low) * LANES]
        return cls(elements, np.column_stack(runs), matrix.shape[1])

    def unpacked(self, row_starts: Ints) -> csr_array:
        """The matrix again, but only those rows for whose elements `row_starts` leaves room."""
        columns, values = np.empty(row_starts[-1], np.int32), np.empty(row_starts[-1])
        _unpack(self.elements, self.runs, row_starts[:-1].copy(), row_starts[1:], columns, values)
        return csr_array((values, columns, row_starts.astype(np.int32)), (len(row_starts) - 1, self.bins))


class Folding(NamedTuple):
    """Photons on their way through a response."""

    panels: Panels
    photons: Floats
    """(rows, planes, window)."""
    starts: Ints | None
    """The energy at which each row's window begins."""
    targets: Ints
    """The plane of the counts to which each plane of photons adds."""

    @classmethod
    def of(cls, panels: Panels, photons: Floats, starts: Ints | None, targets: Ints) -> "Folding":
        """With the arrays laid out as the kernel reads them."""
        starts = None if starts is None else np.ascontiguousarray(starts, np.int64)
        return cls(
            panels, np.ascontiguousarray(photons, float), starts, np.ascontiguousarray(targets, np.int64)
        )


def addresses(foldings: Iterable[Folding]) -> Ints:
    """A table by which a kernel reads any number of foldings. They must outlive it."""
    table = []
    for (elements, runs, bins), photons, starts, targets in foldings:
        stretch = max(len(runs) * _CACHED_ELEMENTS // max(len(elements), 1), 1)
        matrix = elements.ctypes.data, runs.ctypes.data, len(runs), stretch, bins
        windows = *photons.shape[1:], 0 if starts is None else starts.ctypes.data
        table.append((*matrix, photons.ctypes.data, *windows, targets.ctypes.data))
    return np.array(table, np.int64)


def fold_all(foldings: list[Folding], counts: Floats, first_bin: int = 0) -> None:
    """Add to (rows, planes, bins) `counts`, from `first_bin` on."""
    assert counts.flags.c_contiguous and all(len(own.photons) == len(counts) for own in foldings)
    spans = np.zeros((*counts.shape[:2], 2), np.int64)
    fold(addresses(foldings), 0, len(counts), counts, first_bin, spans, fold_workspace(foldings, len(counts)))


def fold_workspace(foldings: list[Folding], rows: int) -> Ints:
    """What `fold` needs for so many rows."""
    return np.empty(
        (rows * max((own.photons.shape[1] for own in foldings), default=0), _OUTPUT + 1), np.int64
    )


@inner_kernel
def fold(table: Ints, top: int, rows: int, counts: Floats, first_bin: int, spans: Ints, groups: Ints) -> None:
    """Add the counts of so many `rows` of photons, from row `top`, to the first rows of `counts`.

    The (rows, planes, 2) `spans`, each a first bin and an end, are widened to hold all that is added.
    """
    for part in range(len(table)):
        elements, runs, photons = table[part, _ELEMENTS], table[part, _RUNS], table[part, _PHOTONS]
        planes, width, starts = table[part, _PLANES], table[part, _WIDTH], table[part, _STARTS]
        # Several planes share each load of the matrix. They must share their window too.
        vectors = rows * planes
        count = begun = 0
        for vector in range(vectors):
            row, plane = divmod(vector, planes)
            groups[vector, _OUTPUT] = row * counts.shape[1] + integer_at(table[part, _TARGETS], plane)
            source, low, high = (top * planes + vector) * width, 0, width
            while low < high and float_at(photons, source + low) == 0:
                low += 1
            while low < high and float_at(photons, source + high - 1) == 0:
                high -= 1
            start = integer_at(starts, top + row) if starts else 0
            low, high = (start + low, start + high) if low < high else (1 << 60, 0)
            if count == 0 or vector - groups[count - 1, 0] == SUMS_IN_REGISTERS or start != begun:
                begun = start
                groups[count, 0], groups[count, 1] = vector, source - start
                groups[count, 2], groups[count, 3] = low, high
                count += 1
            groups[count - 1, 2] = min(groups[count - 1, 2], low)
            groups[count - 1, 3] = max(groups[count - 1, 3], high)

        for first_run in range(0, table[part, _RUN_COUNT], table[part, _STRETCH]):
            end_run = min(first_run + table[part, _STRETCH], table[part, _RUN_COUNT])
            for group in range(count):
                vector, low, high = groups[group, 0], groups[group, 2], groups[group, 3]
                last = (groups[group + 1, 0] if group + 1 < count else vectors) - vector - 1
                second, third = min(1, last), min(2, last)
                in_a = groups[group, 1]
                in_b, in_c, in_d = in_a + second * width, in_a + third * width, in_a + last * width
                out_a = groups[vector, _OUTPUT] * counts.shape[2] + first_bin
                out_b = groups[vector + second, _OUTPUT] * counts.shape[2] + first_bin
                out_c = groups[vector + third, _OUTPUT] * counts.shape[2] + first_bin
                out_d = groups[vector + last, _OUTPUT] * counts.shape[2] + first_bin
                bins = lowest = table[part, _BINS]
                highest = 0
                for run in range(4 * first_run, 4 * end_run, 4):
                    energy, end = max(integer_at(runs, run + 1), low), min(integer_at(runs, run + 2), high)
                    if energy >= end:
                        continue
                    at, offset = integer_at(runs, run), integer_at(runs, run + 3)
                    a = b = c = d = spread(0.0)
                    while energy < end:
                        response = load(elements, offset + energy * LANES)
                        a += response * spread(float_at(photons, in_a + energy))
                        b += response * spread(float_at(photons, in_b + energy))
                        if SUMS_IN_REGISTERS > 2:
                            c += response * spread(float_at(photons, in_c + energy))
                            d += response * spread(float_at(photons, in_d + energy))
                        energy += 1
                    add_some(counts, out_a + at, bins - at, a)
                    if last > 0:
                        add_some(counts, out_b + at, bins - at, b)
                    if last > 1:
                        add_some(counts, out_c + at, bins - at, c)
                    if last > 2:
                        add_some(counts, out_d + at, bins - at, d)
                    lowest, highest = min(lowest, at), at + LANES
                for member in range(vector, vector + last + 1 if highest else vector):
                    row, plane = divmod(groups[member, _OUTPUT], counts.shape[1])
                    spans[row, plane, 0] = min(spans[row, plane, 0], lowest)
                    spans[row, plane, 1] = max(spans[row, plane, 1], highest)


@scalar_kernel
def _pack(
    row_starts: Ints,
    columns: NDArray[np.int32],
    values: Floats,
    slots: Ints,
    current: Ints,
    energies: Ints,
    elements: Floats,
) -> None:
    """Give each energy that reaches a panel the next of that panel's `slots`; fill it, if there is room."""
    fill = len(energies) > 0
    for panel in range(len(slots)):
        current[panel] = -1
    for energy in range(len(row_starts) - 1):
        for at in range(row_starts[energy], row_starts[energy + 1]):
            panel = columns[at] // LANES
            if current[panel] != energy:
                current[panel] = energy
                if fill:
                    energies[slots[panel]] = energy
                slots[panel] += 1
            if fill:
                elements[(slots[panel] - 1) * LANES + columns[at] % LANES] += values[at]


@scalar_kernel
def _unpack(
    elements: Floats, runs: Ints, places: Ints, ends: Ints, columns: NDArray[np.int32], values: Floats
) -> None:
    """Write each energy's elements from its place on, if that is before its end."""
    for run in range(len(runs)):
        first_bin, offset = runs[run, 0], runs[run, 3]
        for energy in range(runs[run, 1], runs[run, 2]):
            place, end = places[energy], ends[energy]
            if place == end:
                continue
            for lane in range(LANES):
                value = elements[offset + energy * LANES + lane]
                if value != 0 and place < end:
                    columns[place], values[place] = first_bin + lane, value
                    place += 1
            places[energy] = place
