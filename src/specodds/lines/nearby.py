"""Fits at every node of a fine lattice, each made in the few bins that its line reaches.

A refit of the whole spectrum at every node would cost nodes × bins. Where a line is a small part of the
spectrum, one linear step of the continuum is as good; the nodes where that step matters are left to a refit.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.compiled import kernel
from specodds.engine.accumulate import COUNTS, SECOND
from specodds.engine.bounded_step import bounded_step, quadratic_fall
from specodds.engine.optimiser import change_variables
from specodds.engine.per_bin import bin_fall
from specodds.lines.local_fit import (
    MEAN,
    Nulls,
    Scratch,
    SearchSetup,
    background_change,
    fit_locally,
    load_row,
    make_scratch,
    newton_step,
)
from specodds.lines.screen import MAX_DEPTH
from specodds.lines.search import Search

LINEAR_SHARE = 0.1
"""Of a ΔC that is asked for: the most that the continuum's step may supply."""

_AFFORDABLE = 5_000_000  # nodes × bins, up to which every node is refitted
_CHUNK_ELEMENTS, _SLOPE_ROWS = 1 << 20, 256


class LocalFits(NamedTuple):
    counts: Floats
    """The line's: its norm × its yield on the search's continuum."""
    fall: Floats
    """Of C from the null's fit; with an injected line, from the truth."""
    linear: Floats
    """The part of the fall that the continuum's step gives."""
    background: Floats
    """(nodes, width): how the background under each of `Nearby.bins` has changed."""


def local_parts(search: Search, nodes: Ints) -> list[Ints]:
    """`nodes` in parts that fit in memory; none if the search is small enough to refit them all."""
    if len(nodes) * search.null.bins <= _AFFORDABLE:
        return []
    # Nodes of like size go together, since a part is as wide as its widest.
    sizes = np.diff(search.setup.starts.astype(np.int64))[nodes]
    octaves = np.ceil(np.log2(sizes)).astype(np.int64)
    groups = [(nodes[octaves == octave], 1 << octave) for octave in np.unique(octaves).tolist()]
    return [
        part for own, size in groups for part in np.array_split(own, -(-len(own) * size // _CHUNK_ELEMENTS))
    ]


@dataclass(frozen=True, eq=False)
class Nearby:
    """Lines of one sign at some nodes, in one observation whose best fit is the search's continuum."""

    search: Search
    nodes: Ints
    sign: int
    observation: Floats

    @cached_property
    def _entries(self) -> tuple[Ints, Bools]:
        starts = self.search.setup.starts.astype(np.int64)
        first, end = starts[self.nodes, None], starts[self.nodes + 1, None]
        entries = first + np.arange((end - first).max())
        return np.minimum(entries, end - 1), entries < end

    @cached_property
    def bins(self) -> Ints:
        """(nodes, width). Rows are padded with bins in which nothing changes."""
        return self.search.setup.bins[self._entries[0]].astype(np.int64)

    @cached_property
    def cores(self) -> Floats:
        return self.search.setup.cores[self._entries[0]] * self._entries[1]

    @cached_property
    def most(self) -> Floats:
        """The most counts that each line can add or take."""
        if self.sign > 0:
            return np.full(len(self.nodes), np.inf)
        source, unreached = np.maximum(self.search.source[self.bins], 0.0), np.full(self.bins.shape, np.inf)
        return MAX_DEPTH * np.divide(source, self.cores, out=unreached, where=self.cores > 0).min(axis=1)

    def best(self) -> LocalFits:
        return self._fit(slice(None), np.sort([0 * self.cores[:, 0], self.sign * self.most], axis=0), 0.0)

    def held(self, chosen: Ints, counts: Floats) -> LocalFits:
        return self._fit(chosen, np.array([counts, counts]), 0.0)

    def missing(self, chosen: Ints, counts: Floats) -> LocalFits:
        """The null's fits, had each line been added to the observation."""
        return self._fit(chosen, np.zeros((2, len(counts))), counts)

    @cached_property
    def _yield_slopes(self) -> Floats:
        search = self.search
        parts = np.array_split(search.bank.coordinates[self.nodes], -(-len(self.nodes) // _SLOPE_ROWS))
        return np.vstack([search.hypothesis.yield_slopes(search.continuum, part) for part in parts])

    @cached_property
    def _nulls(self) -> Nulls:
        return self.search.nulls_of(self.observation.copy(), self.search.continuum[None])

    def _fit(self, chosen: Ints | slice, limits: Floats, injected: Floats | float) -> LocalFits:
        nodes, search = self.nodes[chosen], self.search
        counts, fall, linear = np.zeros((3, len(nodes)))
        fits = LocalFits(counts, fall, linear, np.zeros((len(nodes), self.bins.shape[1])))
        guarded, injected = search.guarded[nodes] & (self.sign > 0), injected + np.zeros(len(nodes))
        _fit_nodes(
            search.setup, self._nulls, nodes, guarded, limits, injected, self._yield_slopes[chosen], fits
        )
        return fits


@kernel
def _step_at_one_norm(setup: SearchSetup, nulls: Nulls, node: int, drift: Floats, scratch: Scratch) -> float:
    """`newton_step` at one norm of the line, whose counts follow the continuum as `drift` says."""
    size, gradient, hessian, step = len(drift), scratch.gradient, scratch.hessian, scratch.step
    gain = newton_step(setup, nulls, 0, node, nulls.gradient.shape[1], 0.0, scratch)
    gain -= quadratic_fall(size, gradient, hessian, step)
    change_variables(scratch.amplitude, drift, gradient, hessian, gradient, hessian)
    return gain + bounded_step(size, gradient, hessian, scratch.low, scratch.high, 0.0, step, scratch.work)


@kernel
def _fit_nodes(
    setup: SearchSetup,
    nulls: Nulls,
    nodes: Ints,
    guarded: Bools,
    limits: Floats,
    injected: Floats,
    yield_slopes: Floats,
    out: LocalFits,
) -> None:
    scratch, free = make_scratch(setup, nulls), nulls.gradient.shape[1]
    y, second = nulls.observations[0, COUNTS], nulls.observations[0, SECOND]
    load_row(setup, nulls, 0, scratch)
    original, drift = y.copy(), np.zeros_like(scratch.hessian)
    for k, node in enumerate(nodes):
        first, end, truth = setup.starts[node], setup.starts[node + 1], 0.0
        for entry in range(first, end):
            i, added = setup.bins[entry], injected[k] * setup.cores[entry]
            y[i] += added
            truth += bin_fall(setup.form[i], y[i], second[i], scratch.null[MEAN, i], added)
        scratch.limits[0, 0], scratch.limits[1, 0] = limits[0, k], limits[1, k]
        for u in range(1, 1 + setup.features):
            scratch.limits[1, u] = math.inf if guarded[k] else 0.0
        fall = fit_locally(setup, nulls, 0, node, scratch)
        drift[0, len(drift) - free :] = -yield_slopes[k]
        out.linear[k] = _step_at_one_norm(setup, nulls, node, drift, scratch)
        out.counts[k], out.fall[k] = scratch.amplitude[0] + scratch.step[0], fall + out.linear[k] - truth
        for entry in range(first, end):
            y[setup.bins[entry]] = original[setup.bins[entry]]
            out.background[k, entry - first] = background_change(setup, entry, scratch)
