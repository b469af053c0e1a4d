"""Each method's intervals, by target."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.engine.confidence import probability_to_sigma
from specodds.engine.parallel import Runner
from specodds.frequentist.intervals.asymptotic import radii_near_bound, radius_with_bounded_nuisance
from specodds.frequentist.intervals.behaviour import Behaviour, Regime, behaviours
from specodds.frequentist.intervals.bootstrap import bootstrap_rises, bootstrap_samples
from specodds.frequentist.intervals.counting import Count
from specodds.frequentist.intervals.ends import Ends, both_sides, find_ends
from specodds.frequentist.intervals.neyman import Threshold, simulated_threshold
from specodds.frequentist.intervals.result import EndKind, Interval
from specodds.frequentist.intervals.secondary_minima import SecondaryMinima
from specodds.inference.p_values import quantile
from specodds.inference.simulation import too_many_failed

_SMALLEST_RADIUS = 0.01  # fits are not exact enough for less


@dataclass(frozen=True, eq=False)
class Methods:
    """Any of them raises LowerMinimum if it meets one."""

    minima: SecondaryMinima
    level: float

    @cached_property
    def behaviours(self) -> list[Behaviour]:
        return behaviours(self.minima, self._projected, self._radius)

    @cached_property
    def count(self) -> Count | None:
        """The one Poisson count that says all about the model, if there is one."""
        return Count.of(self.minima.profile)

    def projection(self, targets: Ints) -> dict[int, Interval]:
        ends = self._projected
        rows = np.add.outer(2 * targets, [0, 1]).ravel()
        return self._intervals("projection", targets, ends.value[rows], ends.is_open[rows], ends.failed[rows])

    def uncertainty(self, targets: Ints) -> dict[int, Interval]:
        """Of the parameters only: a quantity cannot move while all of them are held."""
        targets = targets[targets < len(self.minima.profile.x)]
        if not len(targets):
            return {}
        ends = find_ends(
            self.minima, *both_sides(targets), np.full(2 * len(targets), self._radius), refit=False
        )
        return self._intervals("uncertainty", targets, ends.value, ends.is_open, ends.failed)

    def covariance(self, targets: Ints) -> dict[int, Interval]:
        """Cut at the bounds that the fit obeys. Empty if there is no covariance."""
        profile = self.minima.profile
        if profile.covariance is None:
            return {}
        rows, sides = both_sides(targets)
        ends = profile.best[rows] + sides * self._radius * np.sqrt(np.diag(profile.covariance))[rows]
        inside = np.clip(ends, *profile.bounds[:, rows])
        return self._intervals("covariance", targets, inside, inside != ends)

    def bootstrap(self, targets: Ints, sims: int, runner: Runner) -> dict[int, Interval]:
        """The central share of the refitted values."""
        samples, (rows, sides) = bootstrap_samples(self.minima, sims, runner), both_sides(targets)
        ends, errors = np.array(
            [
                quantile(samples[:, row], (1 + side * self.level) / 2)
                for row, side in zip(rows, sides, strict=True)
            ]
        ).T
        at_limit = (ends == self.minima.profile.bounds[:, rows]).any(axis=0)
        found = self._intervals("bootstrap", targets, ends, at_limit)
        return {
            target: replace(interval, lower_error=lower, upper_error=upper, simulations=sims)
            for (target, interval), (lower, upper) in zip(found.items(), _pairs(errors), strict=True)
        }

    def neyman(self, targets: Ints, sims: int, runner: Runner) -> dict[int, Interval]:
        """By simulation."""
        thresholds = [
            simulated_threshold(self.minima, target, side, self.level, sims, runner)
            for target, side in zip(*both_sides(targets), strict=True)
        ]
        return self._at_thresholds(targets, thresholds, sims)

    def exact_neyman(self, targets: Ints) -> dict[int, Interval]:
        """For a model that has a `count`."""
        assert self.count
        radii = self.count.radii(self.level)
        rising = self.minima.profile.expected_covariance[targets, 0] >= 0
        return self._at_thresholds(
            targets, [Threshold(r) for up in rising for r in radii[:: 1 if up else -1]]
        )

    def asymptotic_neyman(self, targets: Ints) -> dict[int, Interval]:
        """For many counts near a bound."""
        radii = [radius for target in targets for radius in self._asymptotic_radii(target)]
        return self._at_thresholds(targets, list(map(Threshold, radii)))

    def calibrated_neyman(self, targets: Ints, sims: int, runner: Runner) -> dict[int, Interval]:
        """For many counts, with one threshold for both ends, from spectra that all targets share.

        They are drawn from the best fit, not at the ends, so they may raise the asymptotic threshold only.
        """
        if not len(targets):
            return {}
        thresholds = []
        rises, failed = bootstrap_rises(self.minima.profile, targets, sims, runner)
        for k, target in enumerate(targets):
            radius, error = quantile(np.sqrt(rises[:, k]), self.level)
            settled = not too_many_failed(failed[:, k])
            thresholds += [
                Threshold(max(radius, least), error * (radius + error > least), settled)
                for least in self._asymptotic_radii(target)
            ]
        return self._at_thresholds(targets, thresholds, sims)

    def _asymptotic_radii(self, target: int) -> tuple[float, ...]:
        """At the lower and the upper end. With a nuisance on its bound, the target's own lowers nothing."""
        behaviour = self.behaviours[target]
        if behaviour.correlation or math.isinf(behaviour.estimate):
            return (radius_with_bounded_nuisance(behaviour.correlation, self.level),) * 2
        return radii_near_bound(behaviour.estimate, self.level)[:: -1 if behaviour.bound_side else 1]

    def _at_thresholds(
        self, targets: Ints, thresholds: list[Threshold], sims: int = 0
    ) -> dict[int, Interval]:
        if not len(targets):
            return {}
        rows, sides = both_sides(targets)
        radii, errors, settled = map(np.array, zip(*thresholds, strict=True))
        ends = self._ends(rows, sides, np.maximum(radii, _SMALLEST_RADIUS))
        if len(noisy := np.flatnonzero((errors > 0) & np.isfinite(ends.value))):
            steps = np.clip(errors, 0.05 * ends.radius, 0.75 * ends.radius)[noisy]
            inside = find_ends(self.minima, rows[noisy], sides[noisy], ends.radius[noisy] - steps)
            errors[noisy] *= np.abs(ends.value[noisy] - inside.value) / steps
        errors[np.isinf(ends.value)] = 0.0
        found = self._intervals("neyman", targets, ends.value, ends.is_open, ends.failed | ~settled)
        deltas = np.where(ends.is_open, np.nan, radii**2)
        return {
            target: replace(
                interval,
                lower_error=error[0],
                upper_error=error[1],
                lower_delta_statistic=delta[0],
                upper_delta_statistic=delta[1],
                simulations=sims,
            )
            for (target, interval), error, delta in zip(
                found.items(), _pairs(errors), _pairs(deltas), strict=True
            )
        }

    def _ends(self, targets: Ints, sides: Floats, radii: Floats) -> Ends:
        """`find_ends`, but for those that projection has found already."""
        known = 2 * targets + (sides > 0)
        ends = Ends._make(field[known] for field in self._projected)
        new = np.where(ends.is_open, radii <= ends.radius, radii != self._radius)
        if new.any():
            found = find_ends(self.minima, targets[new], sides[new], radii[new])
            for field, values in zip(ends, found, strict=True):
                field[new] = values
        return ends

    @property
    def _radius(self) -> float:
        return probability_to_sigma(self.level)

    @cached_property
    def _projected(self) -> Ends:
        """Of every target, as one that is not asked for can still spoil the others."""
        targets, sides = both_sides(np.arange(len(self.minima.profile.names)))
        return find_ends(self.minima, targets, sides, np.full(len(targets), self._radius))

    def _intervals(
        self, method: str, targets: Ints, ends: Floats, is_open: Bools, failed: Bools | None = None
    ) -> dict[int, Interval]:
        profile = self.minima.profile
        units = [p.spec.unit for p in profile.problem.layout.free] + [q.unit for q in profile.quantities]
        kinds: list[EndKind] = [
            "infinite" if math.isinf(end) else "limit" if stopped else "closed"
            for end, stopped in zip(ends, is_open, strict=True)
        ]
        return {
            int(target): Interval(
                float(profile.best[target]),
                float(ends[2 * k]),
                float(ends[2 * k + 1]),
                method,
                units[target],
                kinds[2 * k],
                kinds[2 * k + 1],
                objection=self.behaviours[target].objection,
                covers=_covers(method, self.behaviours[target], len(profile.x) == 1),
                converged=failed is None or not failed[2 * k : 2 * k + 2].any(),
            )
            for k, target in enumerate(targets)
        }


def _covers(method: str, behaviour: Behaviour, is_alone: bool) -> bool:
    if method == "neyman":
        return behaviour.regime != Regime.UNDEFINED
    if method == "projection":  # a nuisance's bound, or a bend, costs it only a few points of coverage
        many_counts = behaviour.regime in (Regime.REGULAR, Regime.BOUNDED_NUISANCE, Regime.BENT)
        return many_counts and not behaviour.is_near_bound
    return not behaviour.objection and (method != "uncertainty" or is_alone)


def _pairs(values: Floats) -> list[list[float | None]]:
    return [
        [None if math.isnan(value) else value for value in pair] for pair in values.reshape(-1, 2).tolist()
    ]
