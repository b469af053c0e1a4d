"""Where the statistic has risen by a given amount. All ends are searched for together, as one batch."""

from typing import NamedTuple

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.frequentist.intervals.secondary_minima import SecondaryMinima
from specodds.inference.crossings import Heights, Status, find_crossings
from specodds.inference.profile import Profile

_INFINITY = 1e7  # times the first guess of σ
_SMALL_STEP = 0.03  # of the distance; so near a search from several starts, no other valley is much lower


class Ends(NamedTuple):
    value: Floats
    """Infinite where the statistic never rises enough; NaN where the search did not converge."""
    is_open: Bools
    """Whether the search ran to a limit, or to infinity, before the statistic had risen enough."""
    x: Floats
    """The best fit at the end; for an infinite one, at the farthest point tried."""
    radius: Floats
    """√Δstatistic at `x`."""
    failed: Bools
    """Whether the search, or the fit on which the end rests, did not converge."""


def both_sides(targets: Ints) -> tuple[Ints, Floats]:
    """Targets and sides for `find_ends`, such that its arrays reshape to (targets, lower and upper)."""
    return np.repeat(targets, 2), np.tile([-1.0, 1.0], len(targets))


def find_ends(
    minima: SecondaryMinima, targets: Ints, sides: Floats, radii: Floats, refit: bool = True
) -> Ends:
    """Move each row's target to its side until √Δstatistic is its radius; refit the rest or hold it."""
    profile = minima.profile
    best, scale = profile.best[targets], profile.scale[targets]
    inner, inner_radius, inner_x = _farthest_inside(minima, targets, sides, radii * refit)
    guesses, value = inner + radii * scale, best + sides * inner
    start = np.where(inner[:, None] > 0, inner_x, _along_valley(profile, targets, sides * guesses))
    stopped, (outer, searched_at) = np.zeros(len(targets), bool), np.full((2, len(targets)), np.nan)

    def radii_at(rows: Ints, distances: Floats) -> Heights:
        goals = best[rows] + sides[rows] * distances
        is_new = ~(np.abs(distances - searched_at[rows]) < _SMALL_STEP * distances)
        searched_at[rows[is_new]] = distances[is_new]
        held = (
            profile.refitted(targets[rows], goals, minima.starts(start[rows]), is_new)
            if refit
            else profile.section(targets[rows], goals)
        )
        radius, stopped[rows] = np.sqrt(held.value), held.reached != goals
        inside = radius <= (1 + profile.accuracy) * radii[rows]
        kept = rows[inside]
        value[kept], inner_radius[kept], inner_x[kept] = held.reached[inside], radius[inside], held.x[inside]
        outer[rows[~inside]] = held.reached[~inside]
        # Far outside, a fit may have slipped into another valley; go on from inside.
        start[rows] = np.where((radius < 1.3 * radii[rows])[:, None], held.x, inner_x[rows])
        reached = np.where(stopped[rows], sides[rows] * (held.reached - best[rows]), distances)
        return Heights(radius, held.failed, reached)

    status = find_crossings(
        radii_at,
        radii,
        guesses,
        accuracy=profile.accuracy,
        room=inner + _INFINITY * scale,
        start=inner,
        start_height=inner_radius,
    ).status
    bound = profile.bounds[(sides > 0).astype(int), targets]
    at_bound = (status == Status.JUMP) & (outer == bound)  # a formula can be undefined on the very bound
    endless = (status == Status.LIMIT) & ~stopped
    value = np.select(
        [endless, at_bound, status == Status.UNCONVERGED], [sides * np.inf, bound, np.nan], value
    )
    return Ends(value, (status == Status.LIMIT) | at_bound, inner_x, inner_radius, status >= Status.FAILED)


def _farthest_inside(
    minima: SecondaryMinima, targets: Ints, sides: Floats, radii: Floats
) -> tuple[Floats, Floats, Floats]:
    """The distance, radius and x of the outermost known minimum that each row's interval must take in."""
    profile = minima.profile
    x, radius = np.vstack([profile.x, minima.x]), np.sqrt(np.r_[0.0, minima.rise])
    distances = (
        sides * ((profile.targets_at(x) if len(minima.x) else profile.best[None]) - profile.best)[:, targets]
    )
    distances[1:][radius[1:, None] >= radii] = -np.inf
    farthest = np.argmax(distances, axis=0)
    return distances.max(axis=0), radius[farthest], x[farthest]


def _along_valley(profile: Profile, targets: Ints, offsets: Floats) -> Floats:
    """Where the covariance expects the best fit to be, stopping short of the bounds."""
    covariance, size = profile.expected_covariance, len(profile.x)
    with np.errstate(all="ignore"):
        slopes = np.nan_to_num(
            covariance[targets, :size] / covariance[targets, targets][:, None], posinf=0, neginf=0
        )
    room = 0.7 * (profile.problem.layout.bounds - profile.x)
    shifts = np.clip(slopes * offsets[:, None], -3 * profile.scale[:size], 3 * profile.scale[:size])
    return profile.x + np.clip(shifts, *room)
