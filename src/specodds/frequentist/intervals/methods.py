"""Each method's intervals, by target."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.engine.confidence import probability_to_sigma
from specodds.engine.parallel import Runner
from specodds.frequentist.intervals.advice import doubt_about, least_simulations
from specodds.frequentist.intervals.asymptotic import radii_near_bound, radius_with_bounded_nuisance
from specodds.frequentist.intervals.behaviour import Behaviour, Regime, behaviours
from specodds.frequentist.intervals.bootstrap import bootstrap_rises, bootstrap_samples
from specodds.frequentist.intervals.counting import Count
from specodds.frequentist.intervals.ends import Ends, both_sides, find_ends
from specodds.frequentist.intervals.neyman import Threshold, simulated_threshold
from specodds.frequentist.intervals.result import Interval
from specodds.frequentist.intervals.secondary_minima import SecondaryMinima
from specodds.inference.p_values import quantile
from specodds.inference.simulation import too_many_failed
from specodds.progress import counted

_SMALLEST_RADIUS = 0.01  # fits are not exact enough for less
_SMOOTH_SHARE = 4  # times fewer for a threshold that is near the nominal one, which leave an end good to 6%
_Thresholds = dict[int, list[Threshold]]
"""By target, at its lower and its upper end."""


@dataclass(frozen=True, eq=False)
class Methods:
    """Each public method is the one of that name, and raises LowerMinimum if it meets one."""

    minima: SecondaryMinima
    method: str
    """As asked for."""
    level: float
    sims: int
    """At each end; 0 if the method takes none, or the level is beyond the default's."""
    sims_given: bool
    runner: Runner

    def auto(self, targets: Ints) -> dict[int, Interval]:
        """Projection where it holds, else the Neyman construction: simulated only where no formula holds."""

        def those(*regimes: Regime) -> list[int]:
            return [target for target in targets.tolist() if self._behaviours[target].regime in regimes]

        bounded = those(Regime.BOUNDED, Regime.BOUNDED_NUISANCE)
        if self._count:
            thresholds = self._constructed(bounded + those(Regime.IRREGULAR))
        elif self.sims_given:
            thresholds = self._constructed(bounded + those(Regime.BENT, Regime.IRREGULAR, Regime.RIVALLED))
        else:
            thresholds = {target: list(map(Threshold, self._asymptotic_radii(target))) for target in bounded}
            if self.sims:
                thresholds |= self._calibrated(those(Regime.BENT)) | self._constructed(
                    those(Regime.IRREGULAR)
                )
        return self.projection(targets) | self._at_thresholds(thresholds)

    def projection(self, targets: Ints) -> dict[int, Interval]:
        ends = self._projected_at(*both_sides(targets))
        return self._intervals("projection", targets, ends.value, ends.is_open, ends.failed)

    def uncertainty(self, targets: Ints) -> dict[int, Interval]:
        """Of the parameters only: a quantity cannot move while all of them are held."""
        targets = targets[targets < len(self.minima.profile.x)]
        ends = find_ends(self.minima, *both_sides(targets), np.full(2 * len(targets), self._radius), False)
        return self._intervals("uncertainty", targets, ends.value, ends.is_open, ends.failed)

    def covariance(self, targets: Ints) -> dict[int, Interval]:
        """Cut at the bounds that the fit obeys. Empty if there is no covariance."""
        profile, (rows, sides) = self.minima.profile, both_sides(targets)
        if profile.covariance is None:
            return {}
        ends = profile.best[rows] + sides * self._radius * np.sqrt(np.diag(profile.covariance))[rows]
        inside = np.clip(ends, *profile.bounds[:, rows])
        return self._intervals("covariance", targets, inside, inside != ends)

    def bootstrap(self, targets: Ints) -> dict[int, Interval]:
        """The central share of the refitted values."""
        samples, (rows, sides) = bootstrap_samples(self.minima, self.sims, self.runner), both_sides(targets)
        ends, errors = np.transpose(list(map(quantile, samples.T[rows], (1 + sides * self.level) / 2)))
        at_limit = (ends == self.minima.profile.bounds[:, rows]).any(axis=0)
        return self._intervals("bootstrap", targets, ends, at_limit, errors=errors, sims=self.sims)

    def neyman(self, targets: Ints) -> dict[int, Interval]:
        return self._at_thresholds(self._constructed(targets.tolist()))

    def _constructed(self, targets: list[int]) -> _Thresholds:
        """Exactly, if one count says all; otherwise by simulation along the profile."""
        if self._count and targets:
            exact = list(map(Threshold, self._count.radii(self.level)))
            rises_with_count = self.minima.profile.expected_covariance[:, 0] >= 0
            return {target: exact if rises_with_count[target] else exact[::-1] for target in targets}
        simulated = partial(simulated_threshold, self.minima, self.level, self.sims, self.runner)
        with_progress = counted("intervals by simulation", targets)
        return {target: [simulated(target, -1.0), simulated(target, 1.0)] for target in with_progress}

    def _calibrated(self, targets: list[int]) -> _Thresholds:
        """For many counts, with one threshold for both ends, from spectra that all targets share.

        They are drawn from the best fit, not at the ends, so they may raise the asymptotic threshold only.
        """
        if not targets:
            return {}
        sims, thresholds = max(self.sims // _SMOOTH_SHARE, least_simulations(1 - self.level)), {}
        rises, failed = bootstrap_rises(self.minima.profile, targets, sims, self.runner)
        for k, target in enumerate(targets):
            radius, error = quantile(np.sqrt(rises[:, k]), self.level)
            settled = not too_many_failed(failed[:, k])
            thresholds[target] = [
                Threshold(max(radius, least), error * (radius + error > least), settled, sims)
                for least in self._asymptotic_radii(target)
            ]
        return thresholds

    def _asymptotic_radii(self, target: int) -> tuple[float, ...]:
        """For many counts near a bound. With a nuisance on its bound, the target's own lowers nothing."""
        behaviour, level = self._behaviours[target], self.level
        if behaviour.correlation or math.isinf(behaviour.estimate):
            return (radius_with_bounded_nuisance(behaviour.correlation, level),) * 2
        return radii_near_bound(behaviour.estimate, level)[:: -1 if behaviour.bound_side else 1]

    def _at_thresholds(self, thresholds: _Thresholds) -> dict[int, Interval]:
        if not thresholds:
            return {}
        targets = np.array(list(thresholds))
        rows, sides = both_sides(targets)
        radii, errors, settled, sims = map(np.array, zip(*chain(*thresholds.values()), strict=True))
        ends, goals = self._projected_at(rows, sides), np.maximum(radii, _SMALLEST_RADIUS)
        if (new := np.where(ends.is_open, goals <= ends.radius, goals != self._radius)).any():
            moved = find_ends(self.minima, rows[new], sides[new], goals[new])
            for field, found in zip(ends, moved, strict=True):
                field[new] = found
        if len(noisy := np.flatnonzero((errors > 0) & np.isfinite(ends.value))):
            steps = np.clip(errors, 0.05 * ends.radius, 0.75 * ends.radius)[noisy]
            inside = find_ends(self.minima, rows[noisy], sides[noisy], ends.radius[noisy] - steps)
            errors[noisy] *= np.abs(ends.value[noisy] - inside.value) / steps
        errors[np.isinf(ends.value)] = 0.0
        failed, deltas = ends.failed | ~settled, np.where(ends.is_open, np.nan, radii**2)
        return self._intervals("neyman", targets, ends.value, ends.is_open, failed, errors, deltas, sims)

    def _intervals(
        self,
        method: str,
        targets: Ints,
        ends: Floats,
        is_open: Bools,
        failed: Bools | bool = False,
        errors: Floats | float = math.nan,
        deltas: Floats | float = math.nan,
        sims: Ints | int = 0,
    ) -> dict[int, Interval]:
        """From each target's lower and upper end in turn. An interval gets its unit with its name."""
        profile, intervals = self.minima.profile, {}
        kinds = np.where(np.isinf(ends), "infinite", np.where(is_open, "limit", "closed"))
        optional = [np.where(np.isnan(values), np.array(None), values) for values in (errors, deltas)]
        pairs = [
            each.reshape(-1, 2).tolist() for each in np.broadcast_arrays(ends, kinds, *optional, failed, sims)
        ]
        for target, end, kind, error, delta, fails, (count, _) in zip(targets.tolist(), *pairs, strict=True):
            behaviour, converged = self._behaviours[target], not any(fails)
            covers = behaviour.is_covered_by(method, len(profile.x))
            doubt = doubt_about(behaviour.regime, self.method, covers, converged, count)
            intervals[target] = Interval(
                float(profile.best[target]),
                end[0],
                end[1],
                method,
                lower_kind=kind[0],
                upper_kind=kind[1],
                lower_error=error[0],
                upper_error=error[1],
                lower_delta_statistic=delta[0],
                upper_delta_statistic=delta[1],
                objection=behaviour.objection,
                converged=converged,
                doubt=doubt,
                simulations=count,
            )
        return intervals

    def _projected_at(self, targets: Ints, sides: Floats) -> Ends:
        return Ends._make(field[2 * targets + (sides > 0)] for field in self._projected)

    @property
    def _radius(self) -> float:
        return probability_to_sigma(self.level)

    @cached_property
    def _projected(self) -> Ends:
        """Of every target, as one that is not asked for can still spoil the others."""
        targets, sides = both_sides(np.arange(len(self.minima.profile.names)))
        return find_ends(self.minima, targets, sides, np.full(len(targets), self._radius))

    @cached_property
    def _behaviours(self) -> list[Behaviour]:
        return behaviours(self.minima, self._projected, self._radius)

    @cached_property
    def _count(self) -> Count | None:
        return Count.of(self.minima.profile)
