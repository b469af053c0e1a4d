"""The likelihood ratio of any two models for a batch, with a global search of the alternative.

Parameters that the null does not pin down (an edge's energy, a second temperature) are laid on a lattice.
The alternative is linearised once at each node, so that one matrix product ranks the nodes for a batch. The
best few, well apart, are then fitted in full.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from specodds.arrays import Floats, Ints, spread_points
from specodds.comparison.relation import Relation
from specodds.compiled import kernel
from specodds.engine.accumulate import fit_levels
from specodds.engine.bounded_step import bounded_step, step_workspace
from specodds.engine.optimiser import holding, minimise
from specodds.engine.per_bin import slopes_and_weights
from specodds.engine.problem import Problem
from specodds.engine.refit import Refits, Refitter
from specodds.exceptions import InputError
from specodds.frequentist.fitting import Fit
from specodds.inference.null_sample import Outcomes

_LOCATION_NODES, _OTHER_NODES, _MAX_NODES = 160, 5, 1200
_MAX_ELEMENTS = 100_000_000  # of the linearised alternatives
_PICKS = 3
_APART = 0.04  # of a location's range; six times as much for other parameters


class _Lattice(NamedTuple):
    x: Floats
    places: Floats
    """(nodes, dimensions): where each node lies, in units of what counts as apart."""
    changes: Floats
    """(nodes, 1 + free, bins): its counts less the null's, and their derivatives."""
    value: Floats
    gradient: Floats
    fisher: Floats
    room: Floats


@dataclass(frozen=True, eq=False)
class GeneralRatio:
    fit: Fit
    alt: Problem
    relation: Relation
    nearest: Floats
    """The alternative's point nearest to the null."""

    @property
    def null(self) -> Problem:
        return self.fit.problem

    @cached_property
    def source(self) -> Floats:
        return self.null.predict(self.fit.x[None])[0, 0]

    @cached_property
    def background(self) -> Floats:
        return self.null.background(self.fit.x)

    @cached_property
    def searched(self) -> list[int]:
        """The alternative's parameters that lie on the lattice."""
        layout = self.alt.layout
        if self.relation.nested:
            return [layout.names.index(name) for name in self.relation.undefined]
        own = {p.spec.name for p in self.null.layout.free}
        return [index for index in layout.columns_with("location") if layout.free[index].spec.name not in own]

    def prepare(self) -> "GeneralRatio":
        _ = self._refitters, self.source, self.background, self.searched and self._lattice
        return self

    def run(self, observations: Floats, starts: Floats | None = None) -> Outcomes:
        """Null less alternative statistic for each observation. Null fits begin at `starts`."""
        nulls = self._refitters[0](
            np.tile(self.fit.x, (len(observations), 1)) if starts is None else starts, observations
        )
        _, value, retried, failed = self.fit_alternative(observations)
        delta = nulls.value - value
        return Outcomes(
            np.maximum(delta, 0.0) if self.relation.nested else delta,
            nulls.retried | retried,
            nulls.failed | failed,
        )

    def fit_alternative(self, observations: Floats) -> Refits:
        refit, count = self._refitters[1], len(observations)
        if not self.searched:
            return refit(np.tile(self.nearest, (count, 1)), observations)
        starts, rows = self._lattice.x[self._pick(observations).ravel()], np.repeat(np.arange(count), _PICKS)
        held = refit(
            starts, observations, rows, holding(self.alt.layout, starts, self.searched), tolerance=0.01
        )
        # The lattice's parameters are freed last, and briefly: at a kink no descent ever converges.
        order = (
            np.argsort(held.value.reshape(count, _PICKS), axis=1)[:, :2] + _PICKS * np.arange(count)[:, None]
        )
        freed = minimise(
            refit.reduced, held.x[order.ravel()], observations, rows[order.ravel()], tolerance=0.01, steps=15
        )
        value = np.minimum(refit.value(freed.x, observations, rows[order.ravel()]), held.value[order.ravel()])
        best = value.reshape(count, 2).argmin(axis=1) + 2 * np.arange(count)
        return Refits(
            freed.x[best],
            value[best],
            np.bincount(rows, held.retried) > 0,
            held.failed[order[:, 0]],
        )

    @cached_property
    def _refitters(self) -> tuple[Refitter, Refitter]:
        # A reduced basis made at the null would not know what the lattice adds.
        alt = (
            Refitter(self.alt, self.alt, np.zeros((2, 0)))
            if self.searched
            else Refitter.around(self.alt, self.nearest)
        )
        return Refitter.around(self.null, self.fit.x), alt

    @cached_property
    def _lattice(self) -> _Lattice:
        layout, expected = self.alt.layout, self.null.noiseless(self.source[None], self.background)
        located = np.isin(self.searched, layout.columns_with("location"))
        sizes = np.where(
            located,
            min(_LOCATION_NODES, 2 * self.alt.bins),
            _OTHER_NODES if located.any() else 6 * _OTHER_NODES,
        )
        if sizes.prod(dtype=float) <= _MAX_NODES:
            units = np.stack(
                np.meshgrid(*((np.arange(size) + 0.5) / size for size in sizes)), axis=-1
            ).reshape(-1, len(sizes))
        else:
            units = spread_points(_MAX_NODES, len(sizes))
        if len(units) * (1 + len(layout.free)) * self.alt.bins > _MAX_ELEMENTS:
            raise InputError(
                f"A search over {', '.join(layout.names[index] for index in self.searched)} needs too much "
                f"memory in {self.alt.bins:,} bins. Narrow --range, group the spectrum, or fix the parameter."
            )
        x = np.tile(self.nearest, (len(units), 1))
        for index, unit in zip(self.searched, units.T, strict=True):
            low, high = layout.typical[:, index]
            if layout.free[index].spec.logarithmic and index not in layout.columns_with("location", "width"):
                low, high = np.clip(
                    [low / 5, high * 5], *layout.bounds[:, index]
                )  # the band still feels these
            x[:, index] = (
                low * (high / low) ** unit if low > 0 and high > 3 * low else low + (high - low) * unit
            )
        bounds = holding(layout, x, self.searched)
        x = minimise(self.alt, x, expected, bounds=bounds, steps=20).x
        changes, (value, gradient, fisher, _) = (
            self.alt.predict(x, derive=True),
            self.alt.curvature(x, expected),
        )
        changes[:, 0] -= self.source
        places = units[:, located] / _APART if located.any() else units / (6 * _APART)
        return _Lattice(x, places, np.nan_to_num(changes, copy=False), value, gradient, fisher, bounds - x)

    def _pick(self, observations: Floats) -> Ints:
        """(rows, picks): the most promising nodes."""
        lattice, slopes = self._lattice, np.empty((len(observations), self.null.bins))
        for segment, bins in zip(self.null.segments, self.null.slices, strict=True):
            seen, source = observations[:, :, bins].copy(), np.tile(self.source[bins], (len(observations), 1))
            bkg = fit_levels(segment.statistic.levels, source, seen)[0]
            slopes[:, bins] = slopes_and_weights(segment.statistic.form, seen, source + bkg)[0]
        pulls = (slopes @ lattice.changes.reshape(-1, self.null.bins).T).reshape(
            len(slopes), *lattice.changes.shape[:2]
        )
        value = np.nan_to_num(
            _linear_minima(pulls, lattice.value, lattice.gradient, lattice.fisher, lattice.room), nan=np.inf
        )
        picks = np.empty((len(value), _PICKS), np.int64)
        for turn in range(_PICKS):
            picks[:, turn] = value.argmin(axis=1)
            value[(np.abs(lattice.places - lattice.places[picks[:, turn], None]) < 1).all(axis=2)] = np.inf
        return picks


@kernel
def _linear_minima(pulls: Floats, value: Floats, gradient: Floats, fisher: Floats, room: Floats) -> Floats:
    """(rows, nodes): the minimum of each node's quadratic, up to a constant for each row."""
    size = gradient.shape[1]
    out, slope, step, work = np.empty(pulls.shape[:2]), np.empty(size), np.empty(size), step_workspace(size)
    for row in range(len(out)):
        for node in range(len(value)):
            for p in range(size):
                slope[p] = gradient[node, p] + pulls[row, node, 1 + p]
            fall = bounded_step(size, slope, fisher[node], room[0, node], room[1, node], 0.0, step, work)
            out[row, node] = value[node] + 2 * pulls[row, node, 0] - fall
    return out
