"""Find a posterior's ridges, by fits in which one parameter is held at ever farther values."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.bayes.coordinates import Logits
from specodds.bayes.density import Density
from specodds.bayes.features import NEGLIGIBLE, continuum_norms
from specodds.bayes.ridge import Path, Ridge
from specodds.bayes.weights import log_sum_exp, normalised
from specodds.engine.optimiser import minimise
from specodds.engine.reduction import covariance_of

_THIN = 10.0  # a parameter's variance over that with the others held, from which it may lead a ridge
_MOST_LEADERS, _MOST_NODES = 6, 24  # that are tried; and to each side of the mode
_STRIDE, _GROWTH = 0.9, 1.6  # a step is so many local σ, but at most this factor longer than the last
_SCALE = 0.4  # of a positive parameter: its longest step
_NEARLY = 0.9  # of the way to a prior's end, which has no logit
_ALIKE = 0.05  # ln of the factor within which two leaders account for as much of the posterior
_ASTRAY, _HALVINGS = 0.3, 4  # ln of the density that a path may lose between knots; and cuts to mend it
_MOST_PATHS, _UNMOVED = 8, 2.0  # and the σ by which one may move another's leader
_CLEAR = 3.0  # σ from a prior's end, within which a parameter is left as it is


class Traced(NamedTuple):
    ridge: Ridge
    t: Floats
    """The fit at each knot."""
    precisions: Floats
    """Of the stretch of the posterior about each."""
    log_masses: Floats


def trace_ridge(density: Density) -> Traced | None:
    """Of the parameters that could lead a ridge, the one whose fits follow the most of the posterior; and so
    on, among those that it leaves in place."""
    mode = np.clip(density.nearest_mode, *density.bounds)[None]
    precision = density.peak_precision(mode)[0]
    covariance = covariance_of(precision)
    thinness, reach = np.diag(precision) * np.diag(covariance), _UNMOVED * np.sqrt(np.diag(covariance))
    thinness *= ((mode > density.bounds[0]) & (mode < density.bounds[1]))[0]
    thinness[density.layout.columns_with("norm", "linear")] = 0.0
    scaled = np.isin(np.arange(density.size), continuum_norms(density)) & ~density.logarithmic & (mode[0] > 0)
    ridges: list[Ridge] = []
    chosen: list[_Ladder] = []
    while len(chosen) < _MOST_PATHS and (count := min(np.count_nonzero(thinness > _THIN), _MOST_LEADERS)):
        tried, held = np.argsort(-thinness)[:count], [ladder.leader for ladder in chosen]
        ladders = [_Ladder.of(*found) for found in _climb(density, mode, tried, scaled).items() if found[1]]
        ladders = [own for own in ladders if len(own.t) > 3 and (np.ptp(own.t, axis=0) < reach)[held].all()]
        if not (best := _best(density, ladders, density.to_t(mode), covariance)):
            break
        chosen, ridges = [*chosen, best[0]], [*ridges, best[1]]
        thinness[(np.ptp(best[0].t, axis=0) > reach) | (np.arange(density.size) == best[0].leader)] = 0.0
    if not chosen:
        return None
    is_clear = np.logical_or.reduce([own.is_clear for own in ridges])
    ridge = Ridge(ridges[0].logits, tuple(own.paths[0] for own in ridges), is_clear)
    stretches = zip(*((own.t, own.precisions, own.log_masses - own.log_mass) for own in chosen), strict=True)
    return Traced(ridge.leaving([own.leader for own in chosen]), *map(np.concatenate, stretches))


def _best(
    density: Density, ladders: list["_Ladder"], origin: Floats, covariance: Floats
) -> tuple["_Ladder", Ridge] | None:
    best, most = None, -np.inf
    for ladder in sorted(ladders, key=lambda ladder: -ladder.log_mass):
        if ladder.log_mass > most + _ALIKE:
            ridge, log_followed = _refined(density, ladder, origin, covariance)
            if log_followed > most:
                best, most = (ladder, ridge), log_followed
    return best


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
    offsets = np.array([u - logits.forward(origin)[0], (ahead - u) / step]) * follows
    return Ridge(logits, (Path(leader, ladder.t[:, leader], offsets),), is_clear)


def _midway(density: Density, ridge: Ridge, ladder: "_Ladder", chords: "_Ladder") -> tuple[Floats, ...]:
    """The path's point between each two knots, how far ln of the density there is below both, and the
    stretch's share of the mass. Columns that the path does not follow lie on the `chords`."""
    leader, knots, offsets = ridge.paths[0]
    middles = (knots[1:] + knots[:-1]) / 2
    t = np.transpose([np.interp(middles, chords.t[:, leader], column) for column in chords.t.T])
    u, follows = ridge.forward(t)[0], offsets.any(axis=(0, 1))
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
