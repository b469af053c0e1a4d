"""The profile likelihood around a best fit, along its targets: free parameters, then derived quantities."""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.engine.optimiser import QUICK, row_bounds
from specodds.engine.problem import Problem
from specodds.engine.reduction import covariance_of
from specodds.engine.refit import Refitter
from specodds.inference.brisk import BriskRefitter
from specodds.inference.derived import Quantity
from specodds.inference.hessian import observed_covariance
from specodds.inference.minimum import REAL_FALL, LowerMinimum
from specodds.inference.noise import Noise
from specodds.inference.penalised import (
    STEP,
    difference_steps,
    fit_holding,
    fit_substituting,
    tangent_quantity,
    value_and_gradient,
)

ACCURACY = 1e-3
"""Of √Δstatistic at the end of an interval, relative."""

_TOLERANCE = 10.0  # on the statistic of the real data, over the square of that
_CORRELATION = 0.3  # below which another parameter makes under 5% of an interval's width


class Held(NamedTuple):
    x: Floats
    value: Floats
    reached: Floats
    """Where the target is: at its goal, or as near as the bounds allow."""
    failed: Bools


@dataclass(frozen=True, eq=False)
class Profile:
    problem: Problem
    x: Floats
    minimum: float
    quantities: tuple[Quantity, ...] = ()
    accuracy: float = ACCURACY
    basis: Refitter | None = None
    """A reduced problem that is at hand, and holds wherever a line may move."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (*self.problem.layout.names, *(quantity.name for quantity in self.quantities))

    def targets_at(self, x: Floats) -> Floats:
        """(rows, targets)"""
        return np.column_stack([x, *(quantity.of(x) for quantity in self.quantities)])

    @cached_property
    def best(self) -> Floats:
        return self.targets_at(self.x[None])[0]

    @cached_property
    def bounds(self) -> Floats:
        """(2, targets). Those of a quantity are not known until a fit meets them."""
        return np.hstack([self.problem.layout.bounds, np.tile([[-np.inf], [np.inf]], len(self.quantities))])

    @cached_property
    def vanishes_with(self) -> Ints:
        """For each quantity, the norm that it is proportional to, if that has a bound of 0; else −1."""
        size, layout = len(self.x), self.problem.layout
        owners = np.full(len(self.names), -1)
        for norm in layout.columns_with("norm"):
            if self.quantities and 0 in layout.bounds[:, norm]:
                x = np.tile(self.x, (3, 1))
                x[:, norm] = np.arange(3) * self.scale[norm] * (1 if layout.bounds[1, norm] else -1)
                without, single, double = self.targets_at(x)[:, size:]
                proportional = (without == 0) & np.isclose(double, 2 * single, rtol=1e-9, atol=0)
                owners[size:][proportional & (single * x[1, norm] > 0)] = norm
        return owners

    @cached_property
    def noise(self) -> Noise:
        return Noise.of(self.problem, self.x)

    def tangent(self, target: int, x: Floats) -> Quantity | None:
        """A quick stand-in for a quantity near x; None for a parameter."""
        if target < len(x):
            return None
        return tangent_quantity(self.quantities[target - len(x)], x, self._steps, self.problem.layout)

    @cached_property
    def expected_covariance(self) -> Floats:
        """Of the targets, from the Fisher matrix. Unlike the observed one it always exists."""
        return self._jacobian @ covariance_of(self.fisher) @ self._jacobian.T

    @cached_property
    def depends(self) -> Floats:
        """(targets, free): the size of each correlation, or 0 where it is too weak to matter."""
        covariance = self.expected_covariance
        sigma = np.sqrt(np.abs(np.diag(covariance)))
        with np.errstate(all="ignore"):
            correlation = np.nan_to_num(np.abs(covariance) / sigma / sigma[:, None], posinf=0.0)
        return np.where(correlation > _CORRELATION, correlation, 0.0)[:, : len(self.x)]

    @cached_property
    def covariance(self) -> Floats | None:
        inner = observed_covariance(self.problem, self.x, self._steps)
        return None if inner is None else self._jacobian @ inner @ self._jacobian.T

    @cached_property
    def scale(self) -> Floats:
        """A first guess of each target's σ, positive and modest even where the data say nothing."""
        size = len(self.x)
        sigma = np.sqrt(np.abs(np.diag(self.expected_covariance)))
        widest = np.ptp(self.problem.layout.typical, axis=0)
        amplitudes = self.problem.layout.columns_with("norm", "linear")
        widest[amplitudes] = np.maximum(np.abs(self.x), 30 * self._steps / STEP)[amplitudes]
        widest = np.r_[widest, np.abs(self._jacobian[size:]) @ widest]
        return np.where(sigma > 0, np.minimum(sigma, widest), np.where(widest > 0, widest, 1.0))

    @cached_property
    def is_rugged(self) -> bool:
        """Whether the model is of a kind that has local minima, so that one start is not enough."""
        layout = self.problem.layout
        several = len({(p.component, p.spec.name) for p in layout.free if p.spec.role == "norm"}) > 1
        return bool(layout.columns_with("location", "width") or (several and len(self.x) > 3))

    @cached_property
    def exact(self) -> Refitter:
        """For a handful of fits, which would not repay making a reduced basis."""
        return self.basis or Refitter(self.problem, self.problem, np.zeros((2, 0)))

    @cached_property
    def patient(self) -> Refitter:
        """For the real data, where many fits repay a reduced basis."""
        return self.basis or Refitter.around(self.problem, self.x)

    def quick(self, far: bool = False) -> Refitter:
        """For simulated spectra, and to choose among starts. The reduced basis would lead a feature that
        starts `far` from its best place out of its valley."""
        basis = self.exact if far else self.patient
        return BriskRefitter(self.problem, basis.reduced, basis.box)

    def refitted(self, targets: Ints, goals: Floats, starts: Floats, searched: Bools | bool = True) -> Held:
        """`fit` for the real data, with `rises` for values. Rows not `searched` take the first start only."""
        x, rows = starts[0].copy(), np.flatnonzero(np.broadcast_to(searched, len(goals)))
        far = self.is_rugged and self._is_far(starts)
        if len(starts) > 1 and len(rows):  # only the lowest is worth a patient descent
            x[rows] = self.fit(self.quick(far), targets[rows], goals[rows], starts[:, rows]).x
        refitter = self.patient if self.is_rugged and not far else self.exact
        held = self.fit(refitter, targets, goals, x[None], tolerance=_TOLERANCE * self.accuracy**2)
        return held._replace(value=self.rises(held.x, held.value))

    def section(self, targets: Ints, goals: Floats) -> Held:
        """Like `refitted`, for parameters, with the others held at the best fit."""
        x, reached = np.tile(self.x, (len(targets), 1)), np.clip(goals, *self.bounds[:, targets])
        x[np.arange(len(x)), targets] = reached
        return Held(x, self.rises(x, self.problem.value(x)), reached, np.zeros(len(x), bool))

    def rises(self, x: Floats, value: Floats) -> Floats:
        """The statistic's `value` at each x, above the minimum. Raises LowerMinimum if one is below it."""
        rise = value - self.minimum
        if rise.min() < -REAL_FALL:
            raise LowerMinimum(x[np.argmin(rise)])
        return np.maximum(rise, 0.0)

    def simulated(
        self,
        refitter: Refitter,
        starts: Floats,
        observations: Floats | None,
        target: int = -1,
        goal: float = 0.0,
        stand_in: Quantity | None = None,
        tolerance: float = QUICK,
    ) -> Held:
        """A `fit` of each observation: free, or all with the same target held."""
        targets, goals = np.full(starts.shape[1], target), np.full(starts.shape[1], goal)
        return self.fit(refitter, targets, goals, starts, observations, tolerance, stand_in=stand_in)

    def fit(
        self,
        refitter: Refitter,
        targets: Ints,
        goals: Floats,
        starts: Floats,
        observations: Floats | None = None,
        tolerance: float = QUICK,
        bounds: Floats | None = None,
        stand_in: Quantity | None = None,
    ) -> Held:
        """Each row's lowest fit from (tries, rows, free) `starts` with its target held; −1 holds none.

        `bounds`, as for `minimise`, can hold further parameters. `stand_in` is held in place of a quantity.
        """
        tries, count, size = starts.shape
        rows = np.zeros(tries * count, np.int64) if observations is None else np.tile(np.arange(count), tries)
        is_real = observations is None
        observations = self.problem.observed if observations is None else observations
        targets, goals = np.tile(targets, tries), np.tile(goals, tries)
        x, value, failed = starts.reshape(-1, size).copy(), np.empty(len(rows)), np.zeros(len(rows), bool)
        reached = np.clip(goals, *self.bounds[:, targets])
        bounds = np.tile(row_bounds(self.problem.layout, count, bounds), (1, tries, 1))
        if len(plain := np.flatnonzero(targets < size)):
            held = plain[targets[plain] >= 0]
            bounds[:, held, targets[held]] = reached[held]
            fallback = np.tile(self.x, (len(plain), 1))
            x[plain], value[plain], _, failed[plain] = refitter(
                x[plain], observations, rows[plain], bounds[:, plain], tolerance, fallback
            )
        for target in np.unique(targets[targets >= size]):
            own, quantity = np.flatnonzero(targets == target), stand_in or self.quantities[target - size]
            if (norm := int(self.vanishes_with[target])) >= 0:
                batch = x[own], observations, rows[own], bounds[:, own], tolerance
                (ends, value[own], _, failed[own]), reached[own] = fit_substituting(
                    refitter, quantity, self._steps, norm, self.x, goals[own], *batch
                )
                beyond = np.abs(ends[:, norm]) > np.abs(bounds[:, own, norm]).max(axis=0)
                beyond |= np.isinf(value[own])  # a penalty can start where the model is possible
                x[own[~beyond]], own = ends[~beyond], own[beyond]
            if len(own):
                batch = x[own], observations, rows[own], bounds[:, own], tolerance
                widths = 0.1 * np.maximum(np.abs(goals[own] - self.best[target]), 0.1 * self.scale[target])
                found = fit_holding(refitter, quantity, self._steps, goals[own], widths, *batch)
                (x[own], value[own], _, failed[own]), reached[own] = found
        if is_real:
            value[self._has_swapped_lines(x) & (value > self.minimum - REAL_FALL)] = np.inf
        # A fit that misses its goal loses to one that reaches it.
        missed = (reached != goals).reshape(tries, count)
        ranks = np.where(missed & ~missed.all(axis=0), np.inf, value.reshape(tries, count))
        lowest = np.argmin(ranks, axis=0) * count + np.arange(count)
        return Held(x[lowest], value[lowest], reached[lowest], failed[lowest])

    def _is_far(self, starts: Floats) -> bool:
        """Whether any puts a feature where the reduced basis does not cover it."""
        low, high = self.patient.box
        return bool(
            ((starts < low) | (starts > high))[..., self.problem.layout.columns_with("location")].any()
        )

    def _has_swapped_lines(self, x: Floats) -> Bools:
        """Whether a weaker line has moved to a stronger one's place and outgrown it.

        That only trades their names, and would leave the strongest line without a flux or an energy.
        """
        layout, swapped = self.problem.layout, np.zeros(len(x), bool)
        norms = {layout.free[i].component: i for i in layout.columns_with("norm")}
        places = {layout.free[i].component: i for i in layout.columns_with("location")}
        for strong, weak in permutations(norms.keys() & places.keys(), 2):
            home, own = self.x[places[strong]], self.x[places[weak]]
            if abs(self.x[norms[weak]]) < abs(self.x[norms[strong]]):
                has_moved = np.abs(x[:, places[weak]] - home) < abs(own - home) / 2
                swapped |= has_moved & (np.abs(x[:, norms[weak]]) > np.abs(x[:, norms[strong]]))
        return swapped

    @cached_property
    def fisher(self) -> Floats:
        return self.problem.curvature(self.x[None]).fisher[0]

    @cached_property
    def _steps(self) -> Floats:
        return difference_steps(self.problem.layout, self.fisher)

    @cached_property
    def _jacobian(self) -> Floats:
        """(targets, free)"""
        upper = self.problem.layout.bounds[1]
        slopes = [value_and_gradient(q, self.x[None], self._steps, upper)[1] for q in self.quantities]
        return np.vstack([np.eye(len(self.x)), *slopes])
