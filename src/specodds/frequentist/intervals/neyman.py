"""The Neyman construction by simulation, ordered by the likelihood ratio (Feldman & Cousins 1998).

A value is accepted if more than 1 − level of the spectra simulated there, with the other parameters at their
conditional best fit, have a Δstatistic as high as the data's. With few counts that share is a sawtooth, and
whole ranges are ties, so no root finder will do. Spectra are drawn at both ends of a stretch of the profile,
about 1 σ long, and weighted to give the share all along it. The outermost accepted value is the end.

Near another parameter's bound the share depends on where that parameter truly is, which the data cannot
tell. So spectra are simulated with it on the bound as well, and the larger share counts.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import pdtr

from specodds.arrays import Bools, Floats
from specodds.engine.confidence import probability_to_sigma
from specodds.engine.optimiser import row_bounds
from specodds.engine.parallel import Runner, block_size
from specodds.engine.refit import Refitter
from specodds.frequentist.intervals.ends import find_ends
from specodds.frequentist.intervals.secondary_minima import SecondaryMinima
from specodds.inference.derived import Quantity
from specodds.inference.noise import expectations, flattened
from specodds.inference.p_values import TIE
from specodds.inference.profile import Held, Profile
from specodds.inference.simulation import Truths, collect, too_many_failed
from specodds.progress import stage

_STEPS = np.linspace(0, 1, 129)  # along a stretch
_INSIDE, _LENGTH = 0.45, 1.0  # σ: how far inside the nominal end the first stretch starts, and its length
_OUTER_PART, _NEARLY = 0.8, 0.7  # the search goes on if a p-value beyond this part nears the test's size
_STRETCHES = 7
_SMALLEST_RADIUS = 0.02
_RESAMPLES = 60  # give a Monte Carlo error to about 10%
_NEAR_TIE = 0.15
"""σ by which a spectrum with the data's own count may fall short of the data, and still tie. Otherwise the
least noise in a continuum or background would break the ties, and halve the chance of that count."""
_BLOCK = 250
_EXCLUDED = 3.5  # σ at which the data rule out that another parameter is on its bound


class Threshold(NamedTuple):
    radius: float
    """√Δstatistic at an end; beyond that at a bound, if the bound is accepted."""
    error: float = 0.0
    settled: bool = True
    simulations: int = 0


class _Curve(NamedTuple):
    radii: Floats
    p_values: Floats
    """(1 + resamples, radii)"""
    failed: Bools


@stage("Neyman construction")
def simulated_threshold(
    minima: SecondaryMinima, level: float, sims: int, runner: Runner, target: int, side: float
) -> Threshold:
    """Search outward until values are clearly rejected, and inward until some are accepted."""
    size, nominal = 1 - level, probability_to_sigma(level)

    def node(radius: float) -> tuple[Floats, float, bool]:
        end = find_ends(minima, np.array([target]), np.array([side]), np.array([radius]))
        return end.x[0], float(end.radius[0]), bool(end.is_open[0])

    def curve(first: Floats, last: Floats) -> _Curve:
        purpose = f"neyman {minima.profile.names[target]} {side} {len(curves)}"
        return _Stretch(minima, target, np.array([first, last])).curve(sims, runner, purpose)

    outer, outer_radius, is_open = node(nominal - _INSIDE + _LENGTH)
    if is_open and outer_radius**2 <= TIE:  # no spectrum has a lower Δstatistic
        return Threshold(nominal, simulations=sims)
    inner, inner_radius, _ = node(min(max(nominal - _INSIDE, nominal / 4), 0.6 * outer_radius))
    curves: list[_Curve] = []
    curves.append(curve(inner, outer))

    def may_go_on() -> bool:
        return not is_open and curves[-1].p_values[0, _STEPS > _OUTER_PART].max() > _NEARLY * size

    def lacks_accepted() -> bool:
        return not (np.hstack([each.p_values for each in curves]) > size).any(axis=1).all()

    while may_go_on() and len(curves) < _STRETCHES:
        last, (outer, outer_radius, is_open) = outer, node(outer_radius + _LENGTH)
        curves.append(curve(last, outer))
    while lacks_accepted() and inner_radius > _SMALLEST_RADIUS and len(curves) < _STRETCHES:
        last, (inner, inner_radius, _) = inner, node(max(inner_radius - _LENGTH, inner_radius / 4))
        curves.insert(0, curve(inner, last))

    radii = np.concatenate([each.radii for each in curves])
    accepted = np.hstack([each.p_values for each in curves]) > size
    outermost = np.max(accepted * np.arange(len(radii)), axis=1)
    gaps = np.diff(radii, append=radii[-1])[outermost]
    ends = radii[outermost] + gaps / 2
    error = math.sqrt(np.mean((ends[1:] - ends[0]) ** 2) + gaps[0] ** 2 / 12)
    converged = not too_many_failed(np.concatenate([each.failed for each in curves]))
    if accepted[0, -1]:
        return Threshold(1.01 * outer_radius + 0.01, error, converged and is_open, sims)
    return Threshold(max(float(ends[0]), _SMALLEST_RADIUS / 2), error, converged, sims)


def possible_truths(profile: Profile, target: int, x: Floats) -> Floats:
    """(truths, rows, free): the fits `x`, then the same with each nuisance on a bound that is allowed."""
    layout, (count, size) = profile.problem.layout, x.shape
    gaps = np.abs(layout.bounds[:, None] - x) / profile.scale[:size]
    matters = (profile.depends[target] > 0) & (np.arange(size) != target)
    truths, goals = [x], profile.targets_at(x)[:, target]
    for side, column in np.argwhere(matters & (gaps.max(axis=1) > 0) & (gaps.min(axis=1) < _EXCLUDED)):
        if target >= size and profile.vanishes_with[target] == column:
            continue
        bounds = row_bounds(layout, count)
        bounds[:, :, column] = layout.bounds[side, column]
        held = profile.fit(profile.exact, np.full(count, target), goals, x[None], bounds=bounds)
        rises = held.value - profile.problem.value(x)
        if rises.min() < _EXCLUDED**2 and np.isfinite(rises).all() and (held.reached == goals).all():
            truths.append(held.x)
    return np.array(truths)


@dataclass(frozen=True, eq=False)
class _Stretch:
    """A part of a target's profile, between two conditional best fits."""

    minima: SecondaryMinima
    target: int
    nodes: Floats

    def curve(self, sims: int, runner: Runner, purpose: str) -> _Curve:
        profile = self.minima.profile
        _ = self._refitter, profile.noise, self._goals, self._tangents  # made before the threads need them
        truths = possible_truths(profile, self.target, self.nodes)
        paths = [self._path(pair) for pair in truths]
        each, size = -(-sims // 2), min(block_size(profile.problem.bins), _BLOCK)
        blocks = list(product(range(len(truths)), range(2), range(0, each, size)))

        def run(block: tuple[int, int, int]) -> tuple[Floats, Floats, Floats, Bools]:
            k, node, top = block
            rng = runner.rng(f"{purpose} {node}", top // size)
            return self._simulate(truths[k], paths[k], node, rng, min(size, each - top))

        def outcomes() -> Iterator[tuple[Floats, Floats, Floats, Bools]]:
            for done, outcome in enumerate(runner.map(run, blocks), start=1):
                runner.report(f"Neyman construction, {profile.names[self.target]}", done, len(blocks))
                yield outcome

        *found, failed = collect(outcomes(), 2 * each * len(truths))
        at_nodes = np.hstack([self._held(node, self.nodes[None, [node]]).value for node in range(2)])
        real = flattened(profile.problem.observed)
        observed = [
            _along(at_nodes[None] - profile.minimum, profile.noise.log_likelihoods(real, path))[0]
            for path in paths
        ]
        resampled = runner.rng(f"{purpose} resamples").exponential(size=(1 + _RESAMPLES, 2 * each))
        resampled[0], p_values = 1.0, []
        for k, path in enumerate(paths):
            rises, weights, counts = (array[2 * each * k : 2 * each * (k + 1)] for array in found)
            telling = self._telling(path)
            is_twin = telling.any() & (counts == real[0, telling].sum())
            lowest = (
                np.maximum(np.sqrt(np.maximum(observed[k], 0.0)) - _NEAR_TIE * is_twin[:, None], 0.0) ** 2
            )
            means = path[:, telling].sum(axis=1)
            p_values.append(_stratified_share(rises >= lowest - TIE, weights, counts, means, resampled))
        radii = np.sqrt(np.clip(observed[0], 0.0, max(observed[0][-1], 0.0)))
        return _Curve(np.maximum.accumulate(radii), np.max(p_values, axis=0), failed)

    def _simulate(
        self, truths: Floats, path: Floats, node: int, rng: np.random.Generator, count: int
    ) -> tuple[Floats, Floats, Floats, Bools]:
        """For spectra drawn at one node: Δstatistic and weights along the path, counts, and failures."""
        profile = self.minima.profile
        observations = Truths.at(profile.problem, truths[node]).observations(profile.problem, rng, count)
        starts = self.minima.simulated_starts(truths[node], observations)
        here = self._held(node, starts, observations)
        starts[0] = here.x
        free = profile.simulated(self._refitter, starts, observations)
        starts[0] = np.clip(here.x + truths[1 - node] - truths[node], *profile.problem.layout.bounds)
        there = self._held(1 - node, starts, observations)
        held = np.column_stack([here.value, there.value])[:, [node, 1 - node]]
        lowest = np.minimum(free.value, held.min(axis=1))
        cells = flattened(observations)
        likelihoods = profile.noise.log_likelihoods(cells, path)
        weights = np.exp(likelihoods - np.logaddexp(likelihoods[:, :1], likelihoods[:, -1:]))
        with np.errstate(invalid="ignore"):
            rises = _along(held - lowest[:, None], likelihoods)
        failed = here.failed | free.failed | (there.failed & np.isfinite(there.value))
        return rises, weights, cells[:, self._telling(path)].sum(axis=1), failed

    def _held(self, node: int, starts: Floats, observations: Floats | None = None) -> Held:
        hold = self.target, self._goals[node], self._tangents[node]
        return self.minima.profile.simulated(self._refitter, starts, observations, *hold)

    def _path(self, truths: Floats) -> Floats:
        """(steps, cells): the mean observations from one truth to the other."""
        first, last = expectations(self.minima.profile.problem, truths)
        return first + _STEPS[:, None] * (last - first)

    def _telling(self, path: Floats) -> Bools:
        """The cells whose total count says most about the target, such as those under a line."""
        noise = self.minima.profile.noise
        information = noise.separation(path[0], path[-1]) ** 2 * noise.is_poisson
        growth = (path[-1] - path[0]) / (np.abs(path[-1] + path[0]) + 1e-100)
        typical = information @ growth / (information.sum() + 1e-100)
        return noise.is_poisson & (path.min(axis=0) >= 0) & (growth * typical > typical**2 / 3)

    @cached_property
    def _refitter(self) -> Refitter:
        return self.minima.profile.quick(far=bool(self.minima.moved))

    @cached_property
    def _goals(self) -> Floats:
        return self.minima.profile.targets_at(self.nodes)[:, self.target]

    @cached_property
    def _tangents(self) -> list[Quantity | None]:
        return [self.minima.profile.tangent(self.target, node) for node in self.nodes]


def _along(rises: Floats, log_likelihoods: Floats) -> Floats:
    """(rows, steps): Δstatistic all along a path, from that at its two ends.

    The likelihood of the path itself is known. What refitting the rest gains on it changes slowly, and is
    interpolated, alike for the data and the simulations, so that ties stay ties.
    """
    gains = rises + 2 * log_likelihoods[:, [0, -1]]
    gains = np.where(np.isfinite(gains), gains, gains[:, ::-1])
    return gains[:, :1] + _STEPS * (gains[:, 1:] - gains[:, :1]) - 2 * log_likelihoods


def _stratified_share(
    hits: Bools, weights: Floats, counts: Floats, means: Floats, resampled: Floats
) -> Floats:
    """(resamples, steps): the weighted share of `hits`, given that `counts` is Poisson with these `means`.

    Each count gets its exact probability, not its frequency, which takes out most of the noise of few counts.
    """
    width = max(int(math.sqrt(means.mean()) / 4), 1)
    strata = counts // width
    present = np.unique(strata)
    probabilities = np.diff(
        pdtr((present[:-1, None] + 1) * width - 1, means), axis=0, prepend=0.0, append=1.0
    )
    share = np.zeros((len(resampled), len(means)))
    for stratum, probability in zip(present, probabilities, strict=True):
        rows = strata == stratum
        total = resampled[:, rows] @ weights[rows]
        share += probability * (resampled[:, rows] @ (weights[rows] * hits[rows])) / (total + 1e-300)
    return share
