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
from specodds.bayes.weights import log_sum_exp, normalised
from specodds.engine.optimiser import minimise
from specodds.engine.reduction import covariance_of

_THIN = 10.0  # a parameter's variance over that with the others held, from which it may lead a ridge
_MOST_LEADERS, _MOST_NODES = 6, 24  # that are tried; and to each side of the mode
_STRIDE, _GROWTH = 0.9, 1.6  # a step is so many local σ, but at most this factor longer than the last
_SCALE = 0.4  # of a positive parameter: its longest step
_NEARLY = 0.9  # of the way to a prior's end, which has no logit
_ALIKE = 0.05  # ln of the factor within which two leaders account for as much of the posterior
_ASTRAY, _HALVINGS = (
    0.3,
    4,
)  # ln of the density that a path may lose between knots; and how often they are cut
_CLEAR = 3.0  # σ from a prior's end, within which a parameter is left as it is


@dataclass(frozen=True, eq=False)
class Ridge:
    """Coordinates: the logits, less the ridge's path at each point's own value of the leader."""

    logits: Logits
    leader: int
    knots: Floats
    """The leader's values."""
    path: Floats
    """(2, knots, size): how far each logit has moved from the mode, and its slope."""
    is_clear: Bools
    """Whether a column is far from its prior's ends. The logit of any other says little, and stays."""

    def forward(self, t: Floats) -> tuple[Floats, Floats]:
        u, log_stretch = self.logits.forward(t)
        return u - self._path_at(t[:, self.leader]), log_stretch

    def backward(self, u: Floats) -> Floats:
        return self.logits.backward(u + self._path_at(self.logits.column(u, self.leader)))

    def among(self, columns: list[int]) -> "Ridge | None":
        """For points that hold these of its columns, and others where there is −1."""
        if self.leader not in columns:
            return None
        known, ends = np.array(columns) >= 0, np.zeros((2, len(self.is_clear)))
        ends[:, self.logits.closed] = self.logits.lower, self.logits.upper
        closed = self.logits.closed[columns] & known
        logits, path = Logits(closed, *ends[:, columns][:, closed]), self.path[:, :, columns] * known
        return Ridge(logits, columns.index(self.leader), self.knots, path, self.is_clear[columns] | ~known)

    def _path_at(self, leader: Floats) -> Floats:
        """By Hermite's cubics. It goes on for half a step beyond the ends, and is then level."""
        spans, rows = np.diff(self.knots), np.arange(len(leader))
        value = np.clip(leader, self.knots[0] - spans[0] / 2, self.knots[-1] + spans[-1] / 2)
        first = np.searchsorted(self.knots[1:-1], value)
        span, path = spans[first], self.path.reshape(-1, self.path.shape[2])
        w, weights = (value - self.knots[first]) / span, np.zeros((len(rows), *self.path.shape[:2]))
        weights[rows, 0, first], weights[rows, 0, first + 1] = 1 - w * w * (3 - 2 * w), w * w * (3 - 2 * w)
        weights[rows, 1, first], weights[rows, 1, first + 1] = span * w * (1 - w) ** 2, span * w * w * (w - 1)
        return weights.reshape(len(rows), len(path)) @ path


class Traced(NamedTuple):
    ridge: Ridge
    t: Floats
    """The fit at each knot."""
    precisions: Floats
    """Of the stretch of the posterior about each."""
    log_masses: Floats


def trace_ridge(density: Density) -> Traced | None:
    """Hold each parameter that could lead a ridge at ever farther values, and keep the one whose fits
    follow the most of the posterior."""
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
    origin, most = density.to_t(mode), -np.inf
    for ladder in sorted(ladders, key=lambda ladder: -ladder.log_mass):
        if ladder.log_mass > most + _ALIKE:
            ridge, log_followed = _refined(density, ladder, origin, covariance)
            if log_followed > most:
                best, most = Traced(ridge, ladder.t, ladder.precisions, ladder.log_masses), log_followed
    return best if most > -np.inf else None


def _refined(density: Density, ladder: "_Ladder", origin: Floats, covariance: Floats) -> tuple[Ridge, float]:
    """With more knots wherever its path strays from the ridge; and ln of the mass that it then follows."""
    fine = ladder
    for _ in range(_HALVINGS):
        t, falls, shares = _midway(density, _ridge(density, fine, origin, covariance), fine, fine)
        if not len(t := t[(falls > _ASTRAY) & (shares > np.exp(-NEGLIGIBLE))]):
            break
        held = np.full(len(t), ladder.leader)
        added = _nodes(density, _fitted(density, t, held), held)
        fine = _Ladder.of(ladder.leader, fine.nodes + [n for n in added if np.isfinite(n.log_height)])
    ridge = _ridge(density, fine, origin, covariance)
    _, falls, shares = _midway(density, ridge, fine, ladder)
    return ridge, fine.log_mass + float(np.log(shares @ np.exp(np.clip(_ASTRAY - falls, -7.0, 0.0))))


def _ridge(density: Density, ladder: "_Ladder", origin: Floats, covariance: Floats) -> Ridge:
    leader, variances = ladder.leader, np.diag(covariance)
    beside = np.sqrt(np.maximum(variances - covariance[leader] ** 2 / variances[leader], 0))
    is_clear = np.abs(density.box - origin).min(axis=0) > _CLEAR * beside
    is_clear &= ((ladder.t > density.box[0]) & (ladder.t < density.box[1])).all(axis=0)
    logits = Logits.around(origin + np.outer([-1, 1], np.sqrt(variances)), density.box)
    step = 1e-6 * np.gradient(ladder.t[:, leader])[:, None]
    u, ahead = (logits.forward(t)[0] for t in (ladder.t, ladder.t + step * ladder.slopes))
    follows = is_clear & (np.arange(density.size) != leader)
    path = np.array([u - logits.forward(origin)[0], (ahead - u) / step]) * follows
    return Ridge(logits, leader, ladder.t[:, leader], path, is_clear)


def _midway(density: Density, ridge: Ridge, ladder: "_Ladder", chords: "_Ladder") -> tuple[Floats, ...]:
    """The path's point between each two knots, how far ln of the density there is below both, and the
    stretch's share of the mass. Columns that the path does not follow lie on the `chords`."""
    middles = (ridge.knots[1:] + ridge.knots[:-1]) / 2
    t = np.transpose([np.interp(middles, chords.t[:, ridge.leader], column) for column in chords.t.T])
    u, follows = ridge.forward(t)[0], ridge.path.any(axis=(0, 1))
    u[:, follows] = ridge.forward(ladder.t[:1])[0][0, follows]
    t, heights = np.clip(ridge.backward(u), *density.box), density.log_density(ladder.t)
    falls = np.maximum(np.minimum(heights[1:], heights[:-1]) - density.log_density(t), 0.0)
    return t, falls, normalised(np.logaddexp(ladder.log_masses[1:], ladder.log_masses[:-1]))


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
    nodes: list[_Node]
    t: Floats
    precisions: Floats
    slopes: Floats
    log_masses: Floats

    @property
    def log_mass(self) -> float:
        return float(log_sum_exp(self.log_masses))

    @classmethod
    def of(cls, leader: int, nodes: list[_Node]) -> "_Ladder":
        t, precisions, slopes, heights = map(np.array, zip(*nodes, strict=True))
        order = np.unique(t[:, leader], return_index=True)[1]
        ladder = cls(leader, nodes, t[order], precisions[order], slopes[order], heights[order])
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
        reached = _nodes(density, x, held)
        t, precisions, slopes, heights = map(np.array, zip(*reached, strict=True))
        rows = np.arange(len(x))
        variances, value = covariance_of(precisions)[rows, held, held], t[rows, held]
        for row in np.flatnonzero(np.isfinite(heights)).tolist():
            nodes[held[row]].append(reached[row])
        low, high = density.box[:, held]
        longest = np.where((low >= 0) & (sides < 0) & (value > 0), _SCALE * value, np.inf)
        steps = np.minimum(np.minimum(_STRIDE * np.sqrt(variances), _GROWTH * steps), longest)
        room = _NEARLY * np.where(sides > 0, high - value, value - low)
        np.fmax.at(top, held, heights + np.log(steps))
        on = (heights + np.log(steps) > top[held] - NEGLIGIBLE) & (room > 0.05 * steps)
        if not on.any():
            break
        change = slopes * (sides * np.minimum(steps, room))[:, None]
        with np.errstate(all="ignore"):
            t = np.where(scaled & (t > 0), t * np.exp(np.clip(change / t, -3, 3)), t + change)
        held, sides, steps = held[on], sides[on], steps[on]
        x = _fitted(density, t[on], held)
    return nodes


def _fitted(density: Density, t: Floats, held: Ints) -> Floats:
    """The best x near each row of t, of which one column is held."""
    x = np.clip(density.to_x(t), *density.bounds)
    bounds = np.where(np.arange(density.size) == held[:, None], x, density.bounds[:, None])
    return minimise(density.penalised, x, bounds=bounds, tolerance=0.02, steps=8).x


def _nodes(density: Density, x: Floats, held: Ints) -> list[_Node]:
    rows, t = np.arange(len(x)), np.clip(density.to_t(x), *density.box)
    precisions = density.peak_precision(x)
    along = covariance_of(precisions)[rows, held]
    variances = along[rows, held]
    heights = density.log_density(t) - (np.linalg.slogdet(precisions)[1] + np.log(variances)) / 2
    return list(map(_Node, t, precisions, along / variances[:, None], heights))
