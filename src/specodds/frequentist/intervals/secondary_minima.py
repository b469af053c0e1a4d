"""Other minima than the best fit: a line, edge or break at another energy, or components in other roles."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from specodds.arrays import Floats, spread_points
from specodds.engine.coarse import POOLING_MARGIN, stand_ins
from specodds.engine.optimiser import row_bounds
from specodds.inference.locations import (
    location_grid,
    lowest_dips,
    placed,
    strengths_of,
    widths_of,
    without_feature,
)
from specodds.inference.modes import HOPELESS, Modes, find_modes
from specodds.inference.profile import Profile
from specodds.inference.sharp_features import sharp_starts

_PLACES, _SHARP_PLACES = 200, 12
_ROUGH = 0.05  # of the statistic, in the scan; only its dips are fitted exactly
_SCAN_STEPS, _REFINING_STEPS = 42, 5
_NEAR = 0.1  # of a given energy: a feature that stays so near has not been searched for
_FAINT = 4.0  # σ, below which noise nearby can outshine a feature
_RIVAL_STARTS, _SCATTERED_STARTS, _SEARCHED_STARTS = 3, 3, 2


@dataclass(frozen=True, eq=False)
class SecondaryMinima:
    profile: Profile
    x: Floats
    """(rivals, free), the lowest first."""
    rise: Floats
    moved: tuple[int, ...]
    """For each rival, the location that is elsewhere."""

    @classmethod
    def of(cls, profile: Profile) -> "SecondaryMinima":
        """Scan each location, unless the user placed it and the fit has stayed near that place."""
        layout, found = profile.problem.layout, []
        for index in layout.columns_with("location"):
            place = layout.start[index]
            near = max(3 * profile.scale[index], _NEAR * abs(place))
            if layout.free[index].placed and abs(profile.x[index] - place) < near:
                continue
            if len(dips := _other_dips(profile, index)):
                polished = profile.refitted(np.full(len(dips), index), dips[:, index], dips[None])
                found += [(value, index, x) for value, x in zip(polished.value, polished.x, strict=True)]
        found = sorted((rival for rival in found if rival[0] < HOPELESS), key=lambda rival: rival[0])
        x = np.array([rival[2] for rival in found]).reshape(-1, len(profile.x))
        return cls(profile, x, np.array([rival[0] for rival in found]), tuple(rival[1] for rival in found))

    def starts(self, first: Floats) -> Floats:
        """(tries, rows, free): `first`, and more starts for the real data where one is not enough."""
        profile, size = self.profile, first.shape[1]
        if not profile.is_rugged:
            return first[None]
        shifts = (spread_points(1 + _SCATTERED_STARTS, size)[1:] - 0.5) * 3 * profile.scale[:size]
        shifts[:, profile.problem.layout.columns_with("norm", "linear")] = 0.0
        # A width of 0 has no slope, so a start is reflected at a bound and not left on it.
        low, high = profile.problem.layout.bounds
        scattered = first + shifts[:, None]
        scattered = np.where((scattered < low) | (scattered > high), first - shifts[:, None], scattered)
        # `first` may lie in a rival's valley, which the best fit's own undercuts further out.
        minima = np.vstack([profile.x, self.x[:_RIVAL_STARTS]]) if len(self.x) else self.x
        return np.concatenate([first[None], scattered, np.repeat(minima[:, None], len(first), axis=1)])

    def simulated_starts(self, truth: Floats, observations: Floats) -> Floats:
        """(tries, rows, free): the truth, and each rivalled or faint feature at a bump in the spectrum."""
        first = np.tile(truth, (len(observations), 1))
        starts = [first]
        layout = self.profile.problem.layout
        for width in layout.columns_with("width"):
            if not layout.free[width].spec.squared and truth[width] < 0.5 * self.profile.scale[width]:
                starts.append(first.copy())
                starts[-1][:, width] = 0.5 * self.profile.scale[width]
        counts = observations[:, 0, : self.profile.problem.bins]
        variance = counts.var(axis=0)
        weights = 1 / (variance + 0.05 * variance.mean() + 1e-300)
        for trials, bumps in self._bumps:
            score = (
                (counts - counts.mean(axis=0)) @ (bumps * weights).T / np.sqrt(bumps**2 @ weights + 1e-300)
            )
            starts += [trials[chosen] for chosen in lowest_dips(-score, _SEARCHED_STARTS).T]
        return np.array(starts)

    @cached_property
    def _bumps(self) -> list[tuple[Floats, Floats]]:
        """For each feature that noise may move: starts wherever it could go, and the counts that it adds."""
        profile, layout, bumps = self.profile, self.profile.problem.layout, []
        for index in layout.columns_with("location"):
            point = profile.x.copy()
            strengths = strengths_of(layout, index)
            faint = [i for i in strengths if abs(point[i]) < _FAINT * profile.scale[i]]
            if index not in self.moved and not faint:
                continue
            for i in faint:
                is_negative = point[i] < 0 or layout.bounds[1, i] <= 0
                point[i] = max(abs(point[i]), profile.scale[i]) * (-1 if is_negative else 1)
            nearby = point[index] * (1 + np.linspace(-_NEAR, _NEAR, _PLACES))
            places = _places(profile, index) if index in self.moved else nearby
            low, high = layout.bounds[:, index]
            x = placed(layout, point, index, places[(places >= low) & (places <= high)])
            counts = np.nan_to_num(
                profile.problem.predict(np.vstack([x, without_feature(layout, point, index)]))[:, 0]
            )
            bumps.append((x, counts[:-1] - (counts[-1] if strengths else np.median(counts, axis=0))))
        return [bump for bump in bumps if len(bump[0])]


def _other_dips(profile: Profile, index: int) -> Floats:
    """Rough fits at the dips of a scan over one location, other than the best fit's own."""
    problem, grid, own = profile.problem, _places(profile, index), profile.x[index]
    sharp = sharp_starts(problem, profile.x, problem.observed, index, grid, _SHARP_PLACES)
    places = np.unique(np.r_[grid, sharp[:, index], own])
    x, value = _scanned(profile, index, placed(problem.layout, profile.x, index, places))
    dips, steps = np.unique(lowest_dips(value, len(value))), np.gradient(places)
    dips = dips[(value[dips] < profile.minimum + HOPELESS) & (np.abs(places - own) > 1.5 * steps)[dips]]
    # A dip's bottom lies between its neighbours, and for a narrow feature well below the node.
    bounds = row_bounds(problem.layout, len(dips))
    bounds[:, :, index] = places[np.clip([dips - 1, dips + 1], 0, len(places) - 1)]
    return find_modes(problem, x[dips], bounds=bounds, tolerance=_ROUGH, steps=_REFINING_STEPS).x


def _scanned(profile: Profile, index: int, starts: Floats) -> Modes:
    """Fits with the location held; infinite at places that the pooled problem shows to be hopeless."""
    problem, value = profile.problem, np.full(len(starts), np.inf)
    scan = partial(find_modes, held=[index], tolerance=_ROUGH, steps=_SCAN_STEPS)
    quick = stand_ins(problem, problem.observed)
    if not quick.resolved:
        return scan(problem, starts)
    x, pooled = scan(quick.pooled, starts)
    rises = np.minimum(pooled - pooled.min(), problem.value(x) - profile.minimum)
    hopeful = np.flatnonzero(rises < HOPELESS + POOLING_MARGIN)
    x[hopeful], value[hopeful] = scan(problem, x[hopeful])
    return Modes(x, value)


def _places(profile: Profile, index: int) -> Floats:
    """A grid that resolves a feature of the best fit's width."""
    sigma = profile.x[widths_of(profile.problem.layout, index)].max(initial=0.0)
    return location_grid(profile.problem, index, 0.5, _PLACES, sigma)
