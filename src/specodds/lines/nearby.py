"""A line at each of many nodes, fitted in the few bins that it reaches.

Where a line is a small part of the spectrum, one linear step of the continuum is as good as a refit.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.compiled import inner_kernel, scalar_kernel
from specodds.engine.accumulate import COUNTS, SECOND
from specodds.engine.bounded_step import bounded_step, quadratic_fall
from specodds.engine.optimiser import change_variables
from specodds.engine.per_bin import bin_fall
from specodds.inference.crossings import Heights
from specodds.lines.equivalent_widths import SearchedWidth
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
    take_step,
)
from specodds.lines.screen import MAX_DEPTH
from specodds.lines.search import Search
from specodds.lines.sensitivity import linearised

_SLOPE_ROWS = 256
_LEAST_SINE = 0.5


class LocalFits(NamedTuple):
    counts: Floats
    """The line's: its norm × its yield on the search's continuum."""
    fall: Floats
    """Of C from the null's fit; with an injected line, from the truth."""
    linear: Floats
    """The part of the fall that the continuum's step gives."""
    background: Floats
    """(nodes, width): how the background under each of the line's bins has changed."""
    steps: Floats
    """(nodes, free): the continuum's."""


class Noiseless(NamedTuple):
    """For each node, a spectrum without noise that holds its line."""

    bins: Ints
    """(nodes, width): the bins that the next two cover."""
    observations: Floats
    fitted: Floats
    """The null's best fit to each, as an observation."""
    steps: Floats
    """(nodes, free): a linear step of the continuum, in all bins, that belongs to that fit too."""
    costs: Floats
    """By how much the likeliest false line there raises C over the null's, in units of its ΔC."""


class Nearby:
    """Does what `Refitted` does, and gives the `noiseless` spectra behind its last misfits."""

    def __init__(self, search: Search, nodes: Ints, sign: int, width: SearchedWidth | None = None) -> None:
        self.nodes, self._search, self._sign = nodes, search, sign
        starts = search.setup.starts.astype(np.int64)
        first, end = starts[nodes, None], starts[nodes + 1, None]
        padded = first + np.arange((end - first).max())  # with bins in which nothing changes
        entries = np.minimum(padded, end - 1)
        self._bins = search.setup.bins[entries].astype(np.int64)
        self._counts = sign * search.bank.yields[nodes]  # for a size of 1
        self._profiles = search.setup.cores[entries] * (padded < end) * self._counts[:, None]
        parts = np.array_split(search.bank.coordinates[nodes], math.ceil(len(nodes) / _SLOPE_ROWS))
        self._yield_slopes = np.vstack([search.hypothesis.yield_slopes(search.continuum, p) for p in parts])
        if width:
            self._yield_slopes -= width.slopes(nodes)
        self._best_fall, self._background = np.zeros(len(nodes)), np.zeros(self._bins.shape)
        self._steps = np.zeros((len(nodes), len(search.continuum)))
        self._guarded = search.sensitivity.guarded[nodes] & (sign > 0)
        self._fall, self.linear = np.zeros((2, len(nodes)))
        """What the continuum's step took off the statistic in each node's last fit."""

    @cached_property
    def most(self) -> Floats:
        source, unreached = (
            np.maximum(self._search.source[self._bins], 0.0),
            np.full(self._bins.shape, np.inf),
        )
        return MAX_DEPTH * np.divide(source, -self._profiles, out=unreached, where=self._profiles < 0).min(
            axis=1
        )

    @property
    def continua(self) -> Floats:
        """The null's parameters in each node's last fit."""
        return self._search.continuum + self._steps

    def best(self) -> Floats:
        limits = np.sort([np.zeros(len(self.nodes)), self.most * self._counts], axis=0)
        fits = self._fit(self._data, slice(None), limits, np.zeros(len(self.nodes)))
        self._best_fall = fits.fall
        return fits.counts / self._counts

    def rise(self, rows: Ints, sizes: Floats) -> Heights:
        held = np.tile(sizes * self._counts[rows], (2, 1))
        fits = self._fit(self._data, rows, held, np.zeros(len(rows)))
        return Heights(np.sqrt(np.maximum(self._best_fall[rows] - fits.fall, 0.0)))

    def misfit(self, rows: Ints, sizes: Floats) -> Heights:
        fits = self._fit(self._expected, rows, np.zeros((2, len(rows))), sizes * self._counts[rows])
        return Heights(np.sqrt(np.maximum(-fits.fall, 0.0)))

    def noiseless(self, sizes: Floats) -> Noiseless:
        """At the sizes of each node's last `misfit`."""
        background, steps, sines = self._background.copy(), self._steps.copy(), np.ones(len(sizes))
        if len(rows := np.flatnonzero(self._guarded & (sizes > 0))):
            # The background's line cannot be negative. So at an angle θ between the two lines, the likeliest
            # false one keeps a part of it, and costs ΔC / sin θ.
            injected, misfit = sizes[rows] * self._counts[rows], self._fall[rows]
            bare = self._fit(self._expected, rows, np.zeros((2, len(rows))), injected, featured=False)
            sines[rows] = np.sqrt(np.clip(misfit / np.minimum(bare.fall, -1e-300), _LEAST_SINE**2, 1.0))
            kept = (sines / (1 + sines))[rows, None]
            background[rows] += kept * (bare.background - background[rows])
            steps[rows] += kept * (bare.steps - steps[rows])
        observations = self._expected.observations[0][:, self._bins].transpose(1, 0, 2)
        off = background / self._search.setup.scale[self._bins]
        fitted = observations + np.stack([background, off], axis=1)
        observations[:, 0] += sizes[:, None] * self._profiles
        return Noiseless(self._bins, observations, fitted, steps, 1 / sines)

    @cached_property
    def _data(self) -> Nulls:
        return self._linearised(self._search.null.observed.copy())

    @cached_property
    def _expected(self) -> Nulls:
        search = self._search
        return self._linearised(
            search.null.noiseless(search.source[None], search.background, search.continuum)
        )

    def _linearised(self, observation: Floats) -> Nulls:
        return linearised(self._search.refit_null.reduced, observation, self._search.continuum[None])

    def _fit(
        self, nulls: Nulls, rows: Ints | slice, limits: Floats, injected: Floats, featured: bool = True
    ) -> LocalFits:
        """Fit lines whose counts keep within `limits`, after `injected` counts have joined the data."""
        nodes, search = self.nodes[rows], self._search
        counts, fall, linear = np.zeros((3, len(nodes)))
        fits = LocalFits(counts, fall, linear, self._background[rows], self._steps[rows])
        guarded = self._guarded[rows] & featured
        scratch, slopes = make_scratch(search.setup, nulls), self._yield_slopes[rows]
        work = scratch, nulls.observations[0, COUNTS].copy(), np.zeros_like(scratch.hessian)
        _fit_nodes(search.setup, nulls, *work, nodes, guarded, limits, injected, slopes, fits)
        self._fall[rows], self.linear[rows], self._background[rows], self._steps[rows] = fits[1:]
        return fits


@inner_kernel
def _step_at_one_norm(setup: SearchSetup, nulls: Nulls, node: int, drift: Floats, scratch: Scratch) -> float:
    """`newton_step` at one norm of the line, whose counts follow the continuum as `drift` says."""
    size, gradient, hessian, step = len(drift), scratch.gradient, scratch.hessian, scratch.step
    gain = newton_step(setup, nulls, 0, node, nulls.gradient.shape[1], 0.0, scratch)
    gain -= quadratic_fall(size, gradient, hessian, step)
    change_variables(scratch.amplitude, drift, gradient, hessian, gradient, hessian)
    return gain + bounded_step(size, gradient, hessian, scratch.low, scratch.high, 0.0, step, scratch.work)


@scalar_kernel
def _fit_nodes(
    setup: SearchSetup,
    nulls: Nulls,
    scratch: Scratch,
    original: Floats,
    drift: Floats,
    nodes: Ints,
    guarded: Bools,
    limits: Floats,
    injected: Floats,
    yield_slopes: Floats,
    out: LocalFits,
) -> None:
    free = nulls.gradient.shape[1]
    y, second = nulls.observations[0, COUNTS], nulls.observations[0, SECOND]
    load_row(setup, nulls, 0, scratch)
    for k, node in enumerate(nodes):
        first, end, truth = setup.starts[node], setup.starts[node + 1], 0.0
        for entry in range(first, end):
            i, added = setup.bins[entry], injected[k] * setup.cores[entry]
            y[i] += added
            truth += bin_fall(
                setup.form[i], y[i], second[i], scratch.null[MEAN, i], added, setup.dispersion[i]
            )
        scratch.limits[0, 0], scratch.limits[1, 0] = limits[0, k], limits[1, k]
        for u in range(1, 1 + setup.features):
            scratch.limits[1, u] = math.inf if guarded[k] else 0.0
        fall = fit_locally(setup, nulls, 0, node, scratch)
        for p in range(free):
            drift[0, len(drift) - free + p] = -yield_slopes[k, p]
        out.linear[k] = _step_at_one_norm(setup, nulls, node, drift, scratch)
        out.counts[k], out.fall[k] = scratch.amplitude[0] + scratch.step[0], fall + out.linear[k] - truth
        for p in range(free):
            out.steps[k, p] = scratch.step[len(drift) - free + p]
        take_step(setup, node, scratch)
        for entry in range(first, end):
            y[setup.bins[entry]] = original[setup.bins[entry]]
            out.background[k, entry - first] = background_change(setup, entry, scratch)
