"""The exact ΔC of a line at given coordinates: everything else is refitted."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.engine.accumulate import FEATURE
from specodds.engine.optimiser import minimise, row_bounds
from specodds.engine.problem import Problem
from specodds.engine.refit import Attainable, Refits, Refitter
from specodds.lines.chunks import in_chunks
from specodds.lines.first_order import FirstOrder
from specodds.lines.hypothesis import Hypothesis
from specodds.lines.screen import MAX_DEPTH
from specodds.lines.sensitivity import Sensitivity

TOLERANCE = 0.01
"""Of C. The last step, which is counted but not taken, leaves far less."""

_RACE = 4  # steps that show which of two starts is the better
_LINEAR_INFLATION = 4.0
_SATURATED = 30.0  # times the strength at which a factor would empty a bin, were it linear
_FEATURE_HEIGHT = 2e-3  # of its peak, where a line in the background is cut off


class Trials(NamedTuple):
    """Lines to fit, each in the observation of its row."""

    rows: Ints
    nodes: Ints
    coordinates: Floats
    counts: Floats
    """Where the fit starts; the sign is that of the line."""
    feature_counts: Floats
    null_feature_counts: Floats
    """Where the fits of a line in the background start, with the source's line and without."""

    def take(self, chosen: Ints | slice) -> "Trials":
        return Trials(*(column[chosen] for column in self))  # type: ignore[arg-type]


class Fitted(NamedTuple):
    delta: Floats
    x: Floats
    retried: Bools
    failed: Bools
    ends: Floats
    """(trials, 2, free): where the fit ended, and that with the background's line alone, if there was one."""


@dataclass(frozen=True, eq=False)
class LineFitter:
    hypothesis: Hypothesis
    refit: Refitter
    null: Problem
    sensitivity: Sensitivity
    first_order: FirstOrder
    """About the null's best fit, at whose gain the trials' coordinates are given."""

    def __call__(
        self,
        trials: Trials,
        observations: Floats,
        nulls: Refits,
        tolerance: float = TOLERANCE,
        ends: Floats | None = None,
    ) -> Fitted:
        """Fits start at the `ends` of earlier ones nearby, or else at the screen's estimates."""
        if not len(trials.rows):
            layout = self.hypothesis.layout
            x, flags = np.zeros((0, len(layout.names))), np.zeros(0, bool)
            return Fitted(np.zeros(0), x, flags, flags, np.zeros((0, 2, len(layout.free))))

        def fit(part: slice) -> Fitted:
            return self._fit(
                trials.take(part), observations, nulls, tolerance, None if ends is None else ends[part]
            )

        return Fitted(*in_chunks(fit, len(trials.rows), self.null.bins))

    def with_features(self, observations: Floats, profiles: Floats, guarded: Bools) -> Floats:
        """The observations as the alternative needs them. Where a background may hold the line, a third
        plane has its profile there, for one count in the source regions."""
        if not self.hypothesis.featured:
            return observations
        profiles = profiles * guarded[:, None]
        out = np.zeros((len(profiles), 3, observations.shape[2]))
        out[:, :FEATURE] = observations
        for number in self.hypothesis.featured:
            bins, scale = self.null.slices[number], self.null.segments[number].statistic.levels.scale
            own = profiles[:, bins]
            core = own * (own > _FEATURE_HEIGHT * own.max(axis=1, keepdims=True))
            out[:, FEATURE, bins] = core / np.maximum(profiles.sum(axis=1, keepdims=True), 1e-300) / scale
        return out

    def deepest(self, continuum: Floats, profiles: Floats) -> Floats:
        """The norm, as a positive number, of the deepest absorption line that leaves counts in every bin.
        A factor always leaves some, and is taken until it is saturated."""
        source = np.maximum(self.null.predict(continuum)[:, 0], 0.0)
        reached = profiles > 1e-6 * profiles.max(axis=1, keepdims=True)
        depth = np.divide(source, profiles, out=np.full(profiles.shape, np.inf), where=reached).min(axis=1)
        depth = np.where(np.isfinite(depth), depth, 0.0)
        if self.hypothesis.is_factor:
            return np.minimum(_SATURATED * depth, self.hypothesis.layout.bounds[1, self.hypothesis.amplitude])
        return MAX_DEPTH * depth

    def given_way(self, continua: Floats, nodes: Ints, counts: Floats) -> Floats:
        """The continua after their linear response to (rows, 2) `counts`: of each node's line, and of the
        same in the backgrounds. Where they could take up most of the line, they are not linear, and stay."""
        linear = self.sensitivity.inflation[nodes, None] < _LINEAR_INFLATION
        return self.first_order.step(continua, np.vecmat(counts * linear, self.sensitivity.couplings[nodes]))

    def _nearer_start(self, start: Floats, observations: Floats, rows: Ints, bounds: Floats) -> Floats:
        """A null may have gone far along a valley to take up the line. The way back is slow, so the data's
        own continuum is tried too."""
        both = np.vstack([start, start])
        both[len(start) :, : self.hypothesis.amplitude] = self.first_order.centre
        tried = minimise(
            self.refit.reduced, both, observations, np.tile(rows, 2), np.hstack([bounds, bounds]), 1.0, _RACE
        )
        return tried.x[tried.value.reshape(2, -1).argmin(axis=0) * len(start) + np.arange(len(start))]

    def _fit(
        self, trials: Trials, observations: Floats, nulls: Refits, tolerance: float, ends: Floats | None
    ) -> Fitted:
        hypothesis, rows = self.hypothesis, trials.rows
        continuum, amplitude, dips = nulls.x[rows], hypothesis.amplitude, trials.counts < 0
        features = hypothesis.features
        trials = trials._replace(
            coordinates=hypothesis.regained(trials.coordinates, self.first_order.centre, continuum)
        )
        profiles = hypothesis.profiles(continuum, trials.coordinates)
        total = profiles.sum(axis=1)
        norm = np.divide(trials.counts, total, out=np.zeros(len(rows)), where=total > 1e-200)
        start = hypothesis.point(continuum, norm, trials.coordinates)
        bounds = row_bounds(hypothesis.layout, len(rows))
        bare = hypothesis.point(continuum, 0.0, trials.coordinates)
        start[:, features] = trials.feature_counts[:, None]
        if hypothesis.polarity < 0:
            bounds[1, :, amplitude] = self.deepest(continuum, profiles)
        elif dips.any():
            bounds[:, dips, amplitude:] = 0.0
            bounds[0, dips, amplitude] = -self.deepest(continuum[dips], profiles[dips])
        # Where the null may hold the line in its background, that fit joins the batch.
        count, guarded = len(rows), self.sensitivity.guarded[trials.nodes] & ~dips
        bounds[:, ~guarded, features] = 0.0
        without, shifted = bounds[:, guarded], bare[guarded]
        without[:, :, amplitude], shifted[:, features] = 0.0, trials.null_feature_counts[guarded, None]
        owners = np.r_[np.arange(count), np.flatnonzero(guarded)]
        seen, places = observations, rows
        if hypothesis.featured:
            seen, places = self.with_features(observations[rows], profiles, guarded), owners
        limits, start = np.concatenate([bounds, without], axis=1), np.vstack([start, shifted])
        size, unmoved = limits.shape[2], start.copy()
        if ends is None:
            lines = np.clip(start[:, amplitude:size], *limits[:, :, amplitude:])
            counts = hypothesis.polarity * lines[:, 0] * total[owners], lines[:, 1:2].sum(axis=1)
            start[:, :amplitude] = self.given_way(
                start[:, :amplitude], trials.nodes[owners], np.column_stack(counts)
            )
            if len(far := np.flatnonzero(~self.refit.covers(continuum)[owners])):
                start[far] = self._nearer_start(start[far], seen, places[far], limits[:, far])
        else:
            start[:, :size] = np.vstack([ends[:, 0], ends[guarded, 1]])
        walled = dips[owners] & (not hypothesis.is_factor)
        null_value = nulls.value[rows]
        if guarded.any():  # the background's bins under a line count singly, which adds a constant
            null_value[guarded] = self.refit.value(bare[guarded], seen, places[count:])
        attainable = Attainable(null_value[owners], unmoved)  # every fit includes the null
        fits = self.refit(start, seen, places, limits, tolerance, bare[owners], walled, attainable)
        null_value[guarded] = np.minimum(null_value[guarded], fits.value[count:])
        retried, failed = (np.bincount(owners, flags, count) > 0 for flags in (fits.retried, fits.failed))
        ends = np.repeat(fits.x[:count, None, :size], 2, axis=1)
        ends[guarded, 1] = fits.x[count:, :size]
        return Fitted(np.maximum(null_value - fits.value[:count], 0.0), fits.x[:count], retried, failed, ends)
