"""How two models are related, and so whether the textbook tests hold for them.

The alternative is fitted to the null's expected counts. If it reproduces them it contains the null, and the
place where it does shows whether that is on a bound and which parameters have lost their meaning. This
needs no rules about particular components, so it holds for a user's own.
"""

from dataclasses import dataclass

import numpy as np

from specodds.arrays import Floats
from specodds.comparison.matching import shared_parameters
from specodds.engine.analysis import Analysis
from specodds.engine.optimiser import PRECISE, holding, minimise
from specodds.engine.problem import Problem
from specodds.engine.reduction import covariance_of
from specodds.frequentist.fitting import Fit
from specodds.inference.best_fit import search_minimum

_SAME = 2e-6  # a statistic this small against noiseless data means the same spectrum
_BOUND_DISTANCE = 3.0  # σ
_MIN_COUNTS_A_PARAMETER, _MIN_COUNTS_A_BIN = 100, 20
_QUADRATIC = (2.8, 5.6)  # what a step of 2 σ may add to the statistic; 4 is exact


@dataclass(frozen=True)
class Relation:
    nested: bool
    extra_parameters: int
    on_bound: tuple[str, ...] = ()
    """Parameters of the alternative that the null puts on a bound."""
    undefined: tuple[str, ...] = ()
    """Parameters of the alternative that have no effect under the null."""
    obstacles: tuple[str, ...] = ()
    """Why the textbook tests do not hold; empty if they do."""


def relation_of(
    nested: bool, extra: int, on_bound: list[str], undefined: list[str], others: list[str]
) -> Relation:
    obstacles = [] if nested else ["the null is not a special case of the alternative"]
    if on_bound:
        obstacles.append(f"the null puts {' and '.join(on_bound)} on a bound")
    if undefined:
        obstacles.append(
            f"{' and '.join(undefined)} {'has' if len(undefined) == 1 else 'have'} no meaning under the null"
        )
    return Relation(nested, extra, tuple(on_bound), tuple(undefined), tuple(obstacles or others))


def embed(null: Fit, alt: Analysis, x: Floats) -> Floats:
    """Rows of the null's x as rows of the alternative's, with what it adds switched off where it can be."""
    layout, shared = alt.problem.layout, shared_parameters(null.analysis, alt)
    rows = np.tile(layout.start, (len(x), 1))
    for index, parameter in enumerate(layout.free):
        if parameter.name in shared:
            rows[:, index] = null.problem.layout.links[shared[parameter.name]].at(x)
        elif parameter.spec.vanishes_at is not None:
            rows[:, index] = parameter.spec.vanishes_at
    return np.clip(rows, *layout.bounds)


def relate(null: Fit, alt: Analysis, problem: Problem) -> tuple[Relation, Floats]:
    """The relation, and the point at which `problem`, the alternative, comes nearest to the null's best
    fit."""
    expected, layout = null.problem.expected_at(null.x), problem.layout
    nearest = embed(null, alt, null.x[None])[0]
    value = float(problem.value(nearest[None], expected)[0])
    if value > _SAME:
        nearest, value = search_minimum(problem, expected, nearest[None])
    extra = len(layout.free) - len(null.x)
    if value > _SAME or not _contains_neighbours(null, alt, problem, nearest):
        return relation_of(False, extra, [], [], []), nearest

    # A break or edge outside the band also gives the null, but hides which parameters still matter.
    shared = shared_parameters(null.analysis, alt)
    if places := [index for index in layout.columns_with("location") if layout.names[index] not in shared]:
        central = nearest[None].copy()
        central[:, places] = np.sqrt(np.abs(layout.typical[:, places].prod(axis=0)))
        found = minimise(
            problem, central, expected, bounds=holding(layout, central, places), tolerance=PRECISE
        )
        nearest = found.x[0] if found.value[0] < _SAME else nearest
    fisher = problem.curvature(nearest[None], expected).fisher[0]
    touching = np.abs(nearest - layout.bounds) * np.sqrt(np.abs(np.diag(fisher)) + 1e-300) < 0.01
    touching &= np.abs(nearest - layout.bounds) < 1e-3 * np.maximum(
        np.ptp(layout.typical, axis=0), np.abs(nearest)
    )
    nearest = np.where(touching[0], layout.bounds[0], np.where(touching[1], layout.bounds[1], nearest))
    moved = np.tile(nearest, (3, len(nearest), 1))
    moved[:, range(len(nearest)), range(len(nearest))] = np.linspace(layout.typical[0], layout.typical[1], 5)[
        1:4
    ]
    idle = (problem.value(moved.reshape(-1, len(nearest)), expected).reshape(3, -1) < 1e3 * _SAME).all(axis=0)
    free_in_null = {name for name, own in shared.items() if own in null.free}
    names = np.array(layout.names)
    bounded = [name for name in names[touching.any(axis=0) & ~idle].tolist() if name not in free_in_null]
    others = ["the alternative has no more free parameters than the null"] if extra < 1 else []
    if not bounded and not idle.any():
        others += _asymptotic_obstacles(problem, nearest, expected, fisher)
    return relation_of(True, extra, bounded, names[idle].tolist(), others), nearest


def _contains_neighbours(null: Fit, alt: Analysis, problem: Problem, nearest: Floats) -> bool:
    """Whether the alternative also reproduces the null away from its best fit, where a freedom of the null
    that happens to rest on a bound would show."""
    layout = null.problem.layout
    steps = 1 / np.sqrt(np.maximum(np.diag(null.problem.curvature(null.x[None]).fisher[0]), 1e-300))
    steps = np.minimum(steps, np.maximum(0.1 * np.ptp(layout.typical, axis=0), 0.1 * np.abs(null.x)))
    other = np.clip(null.x + np.where(null.x + steps > layout.bounds[1], -steps, steps), *layout.bounds)
    starts = np.vstack([nearest, embed(null, alt, other[None])])
    return bool(
        minimise(problem, starts, null.problem.expected_at(other), tolerance=PRECISE).value.min() < _SAME
    )


def _asymptotic_obstacles(problem: Problem, x: Floats, expected: Floats, fisher: Floats) -> list[str]:
    layout, statistics = problem.layout, [segment.statistic for segment in problem.segments]
    sigma = np.sqrt(np.diag(covariance_of(fisher)))
    near = np.array(layout.names)[(np.abs(x - layout.bounds) < _BOUND_DISTANCE * sigma).any(axis=0)]
    if len(near):
        return [f"{' and '.join(near)} may reach a bound"]
    if all(s.binned.poisson for s in statistics) and sum(
        s.information for s in statistics
    ) < _MIN_COUNTS_A_PARAMETER * len(x):
        return ["there are too few counts"]
    for statistic in statistics:
        binned = statistic.binned
        if (
            not statistic.kind.is_poisson
            and binned.poisson
            and (
                not statistic.kind.tends_to_chi_square or np.quantile(binned.counts, 0.1) < _MIN_COUNTS_A_BIN
            )
        ):
            return [f"{statistic.name} does not follow the χ² distribution for these counts"]
        if (
            statistic.kind.background == "poisson bins"
            and binned.background
            and np.mean(binned.background.counts < 3) > 0.1
        ):
            return ["the background is too sparse for wstat"]
    stepped = x + 2 * np.vstack([np.diag(sigma), -np.diag(sigma)])
    bounds = holding(layout, stepped, [])
    rows, columns = np.arange(len(stepped)), np.tile(np.arange(len(x)), 2)
    bounds[:, rows, columns] = stepped[rows, columns]
    rise = minimise(problem, stepped, expected, bounds=bounds).value
    return (
        []
        if ((rise > _QUADRATIC[0]) & (rise < _QUADRATIC[1])).all()
        else ["the likelihood is far from Gaussian"]
    )
