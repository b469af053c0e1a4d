"""A posterior's thin, curved ridge, traced by fits, and coordinates in which it is straight.

Where a cut-off and an absorption line can make up for each other, a dozen parameters follow one of them along
a curve. A mixture would need a component for every short stretch of it, and learns those slowly.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.bayes.coordinates import Logits
from specodds.bayes.density import Density
from specodds.bayes.features import NEGLIGIBLE, continuum_norms
from specodds.bayes.weights import log_sum_exp
from specodds.engine.optimiser import minimise
from specodds.engine.reduction import covariance_of

_THIN = 10.0  # a parameter's variance over that with the others held, from which it may lead a ridge
_MOST_LEADERS, _MOST_NODES = 6, 24  # that are tried; and to each side of the mode
_STRIDE, _GROWTH = 0.9, 1.6  # a step is so many local σ, but at most this factor longer than the last
_SCALE = 0.4  # of a positive parameter: its longest step
_NEARLY = 0.7  # of the way to a prior's end, which has no logit
_CLEAR = 3.0  # σ from a prior's end, within which a parameter is left as it is


@dataclass(frozen=True, eq=False)
class Ridge:
    """Coordinates: the logits, less the ridge's path at each point's own value of the leader."""

    logits: Logits
    leader: int
    knots: Floats
    """The leader's logits."""
    path: Floats
    """(2, knots, size): how far each logit has moved from the mode, and its slope."""
    is_clear: Bools
    """Whether a column is far from its prior's ends. The logit of any other says little, and stays."""

    def forward(self, t: Floats) -> tuple[Floats, Floats]:
        u, log_stretch = self.logits.forward(t)
        return u - self._path_at(u), log_stretch

    def backward(self, u: Floats) -> Floats:
        return self.logits.backward(u + self._path_at(u))

    def among(self, columns: list[int]) -> "Ridge | None":
        """For points that hold these of its columns, and others where there is −1."""
        if self.leader not in columns:
            return None
        known, ends = np.array(columns) >= 0, np.zeros((2, len(self.is_clear)))
        ends[:, self.logits.closed] = self.logits.lower, self.logits.upper
        closed = self.logits.closed[columns] & known
        logits, path = Logits(closed, *ends[:, columns][:, closed]), self.path[:, :, columns] * known
        return Ridge(logits, columns.index(self.leader), self.knots, path, self.is_clear[columns] | ~known)

    def _path_at(self, u: Floats) -> Floats:
        """By Hermite's cubics. It is level beyond the ends."""
        value = np.clip(u[:, self.leader], self.knots[0], self.knots[-1])
        first = np.searchsorted(self.knots[1:-1], value)
        span, rows = np.diff(self.knots)[first], np.arange(len(u))
        w, weights = (value - self.knots[first]) / span, np.zeros((len(u), *self.path.shape[:2]))
        weights[rows, 0, first], weights[rows, 0, first + 1] = 1 - w * w * (3 - 2 * w), w * w * (3 - 2 * w)
        weights[rows, 1, first], weights[rows, 1, first + 1] = span * w * (1 - w) ** 2, span * w * w * (w - 1)
        return weights.reshape(len(u), -1) @ self.path.reshape(-1, u.shape[1]) if len(u) else u


class Traced(NamedTuple):
    ridge: Ridge
    t: Floats
    """The fit at each knot."""
    precisions: Floats
    """Of the stretch of the posterior about each."""
    log_masses: Floats


def trace_ridge(density: Density) -> Traced | None:
    """Hold each parameter that could lead a ridge at ever farther values, and keep the one whose fits
    account for the most of the posterior."""
    mode = np.clip(density.nearest_mode, *density.bounds)[None]
    precision = density.peak_precision(mode)[0]
    covariance = covariance_of(precision)
    thinness = np.diag(precision) * np.diag(covariance)
    thinness *= ((mode > density.bounds[0]) & (mode < density.bounds[1]))[0]
    thinness[density.layout.columns_with("norm", "linear")] = 0.0
    leaders = np.argsort(-thinness)[: min(np.count_nonzero(thinness > _THIN), _MOST_LEADERS)]
    if not len(leaders):
        return None
    scaled = np.isin(np.arange(density.size), continuum_norms(density)) & ~density.logarithmic & (mode[0] > 0)
    ladders = [_Ladder.of(leader, nodes) for leader, nodes in _climb(density, mode, leaders, scaled).items()]
    ladders = [ladder for ladder in ladders if len(ladder.t) > 3]
    if not ladders:
        return None
    best = max(ladders, key=lambda ladder: log_sum_exp(ladder.log_masses))
    leader, origin = best.leader, density.to_t(mode)
    beside = np.sqrt(
        np.maximum(np.diag(covariance) - covariance[leader] ** 2 / covariance[leader, leader], 0)
    )
    is_clear = np.abs(density.box - origin).min(axis=0) > _CLEAR * beside
    is_clear &= ((best.t > density.box[0]) & (best.t < density.box[1])).all(axis=0)
    logits = Logits.around(origin + np.outer([-1, 1], np.sqrt(np.diag(covariance))), density.box)
    step = 1e-4 * np.gradient(best.t[:, leader])[:, None]
    u, ahead = (logits.forward(t)[0] for t in (best.t, best.t + step * best.slopes))
    follows = is_clear & (np.arange(density.size) != leader)
    path = np.array([u - logits.forward(origin)[0], (ahead - u) / (ahead - u)[:, [leader]]]) * follows
    return Traced(
        Ridge(logits, leader, u[:, leader], path, is_clear), best.t, best.precisions, best.log_masses
    )


class _Node(NamedTuple):
    t: Floats
    precision: Floats
    slopes: Floats
    """Of all columns by the leader."""
    log_height: float
    """Of the leader's marginal density, by Laplace's approximation."""


@dataclass(frozen=True, eq=False)
class _Ladder:
    leader: int
    t: Floats
    precisions: Floats
    slopes: Floats
    log_masses: Floats

    @classmethod
    def of(cls, leader: int, nodes: list[_Node]) -> "_Ladder":
        t, precisions, slopes, heights = map(np.array, zip(*nodes, strict=True))
        order = np.unique(t[:, leader], return_index=True)[1]
        ladder = cls(leader, t[order], precisions[order], slopes[order], heights[order])
        if len(order) < 2:
            return ladder
        spans = np.gradient(ladder.t[:, leader])
        own = 1 / covariance_of(ladder.precisions)[:, leader, leader]
        ladder.precisions[:, leader, leader] += (0.7 * spans) ** -2 - own  # neighbours then just overlap
        return replace(ladder, log_masses=ladder.log_masses + np.log(spans))


def _climb(density: Density, mode: Floats, leaders: Ints, scaled: Bools) -> dict[int, list[_Node]]:
    """Step each leader away from the mode, both ways, until the posterior has fallen or its prior ends."""
    nodes: dict[int, list[_Node]] = {leader: [] for leader in leaders.tolist()}
    held, sides = np.repeat(leaders, 2), np.tile([-1, 1], len(leaders))
    x, steps, top = mode.repeat(len(held), axis=0), np.full(len(held), np.inf), np.full(density.size, -np.inf)
    for _ in range(1 + _MOST_NODES):
        rows, t = np.arange(len(x)), np.clip(density.to_t(x), *density.box)
        precisions = density.peak_precision(x)
        along = covariance_of(precisions)[rows, held]
        variances, value = along[rows, held], t[rows, held]
        slopes = along / variances[:, None]
        heights = density.log_density(t) - (np.linalg.slogdet(precisions)[1] + np.log(variances)) / 2
        for row in np.flatnonzero(np.isfinite(heights)).tolist():
            nodes[held[row]].append(_Node(t[row], precisions[row], slopes[row], heights[row]))
        low, high = density.box[:, held]
        longest = np.where((low >= 0) & (sides < 0) & (value > 0), _SCALE * value, np.inf)
        steps = np.minimum(np.minimum(_STRIDE * np.sqrt(variances), _GROWTH * steps), longest)
        room = _NEARLY * np.where(sides > 0, high - value, value - low)
        np.fmax.at(top, held, heights + np.log(steps))
        on = (heights + np.log(steps) > top[held] - NEGLIGIBLE) & (room > 0.2 * steps)
        if not on.any():
            break
        change = slopes * (sides * np.minimum(steps, room))[:, None]
        with np.errstate(all="ignore"):
            t = np.where(scaled & (t > 0), t * np.exp(np.clip(change / t, -3, 3)), t + change)
        held, sides, steps, x = held[on], sides[on], steps[on], np.clip(density.to_x(t[on]), *density.bounds)
        bounds = np.where(np.arange(density.size) == held[:, None], x, density.bounds[:, None])
        x = minimise(density.penalised, x, bounds=bounds, tolerance=0.02, steps=8).x
    return nodes
