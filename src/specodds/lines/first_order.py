"""How the null's fit follows the data, to first order: starts from which one evaluation ends most fits."""

import math
from dataclasses import dataclass

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.engine.optimiser import minimise
from specodds.engine.problem import Curvature, Problem
from specodds.lines.local_fit import OFF_WEIGHT, WEIGHT, Nulls, SearchSetup, load_row, make_scratch
from specodds.models.layout import Layout


@dataclass(frozen=True, eq=False)
class FirstOrder:
    layout: Layout
    centre: Floats
    expected: Floats
    """The observation that the null's best fit expects."""
    curvature: Curvature
    """Of that observation."""
    influence: Floats
    """(regions, bins, free): how the gradient at the centre follows each count."""

    @classmethod
    def of(cls, null: Problem, centre: Floats, setup: SearchSetup, noiseless: Nulls) -> "FirstOrder":
        scratch, expected = make_scratch(setup, noiseless), noiseless.observations
        load_row(setup, noiseless, 0, scratch)
        off = (
            -np.pad(scratch.cross * noiseless.level_variance, ((0, 0), (0, 1)))[:, setup.block] * setup.share
        )
        changes = np.stack(
            [noiseless.predicted[0, 1:] + off * setup.scale, off], axis=1
        )  # with the levels refitted
        influence = np.nan_to_num(-changes * scratch.null[[WEIGHT, OFF_WEIGHT]], posinf=0, neginf=0)
        regions, curvature = 2 if len(setup.is_long) else 1, null.curvature(centre[None], expected)
        return cls(null.layout, centre, expected, curvature, influence.transpose(1, 2, 0)[:regions].copy())

    def starts(self, observations: Floats) -> Floats:
        """One step from the centre, for each observation."""
        gradient = np.zeros((len(observations), len(self.centre)))
        for region, own in enumerate(self.influence):
            gradient += observations[:, region, : len(own)] @ own - self.expected[0, region, : len(own)] @ own
        return self.step(np.tile(self.centre, (len(observations), 1)), gradient)

    def step(self, x: Floats, gradient: Floats, fisher: Floats | None = None) -> Floats:
        """Where the optimiser would go from each row of x. The Fisher matrix defaults to the centre's."""
        given = _Given(self, gradient, self.curvature.fisher if fisher is None else fisher)
        return minimise(given, x, given.gradient, tolerance=1e-12, steps=2).x

    def remainders(self, x: Floats, curvature: Curvature) -> Floats:
        """What that step promises to take off the statistic."""
        given = _Given(self, curvature.gradient, curvature.fisher)
        found = minimise(given, x, given.gradient, tolerance=math.inf, steps=1)
        return np.where(found.converged & np.isfinite(curvature.value), found.remainder, np.inf)


class _Given:
    """An objective with these derivatives at the start, which is lower wherever its first step goes."""

    def __init__(self, null: FirstOrder, gradient: Floats, fisher: Floats) -> None:
        self.layout, self.gradient = null.layout, gradient
        shape = (*gradient.shape, gradient.shape[1])
        self._matrices = [np.broadcast_to(own, shape) for own in (fisher, null.curvature.totals)]
        self._value = 0.0

    def curvature(self, x: Floats, observations: Floats | None, rows: Ints | None) -> Curvature:
        self._value -= 1
        fisher, totals = (np.ascontiguousarray(own[rows]) for own in self._matrices)
        return Curvature(np.full(len(x), self._value), self.gradient[rows], fisher, totals)
