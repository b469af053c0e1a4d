"""Where a user's own model gives NaN, the likelihood counts as zero. That must not shape an answer unseen.

The region is looked for once for each result, so that the likelihood itself pays nothing. Built-in formulas
and tables are defined wherever their parameters may lie, and are not examined.
"""

import numpy as np

from specodds.arrays import Bools, Floats
from specodds.engine.emulation import without_shells
from specodds.engine.optimiser import holding, minimise
from specodds.engine.problem import Problem
from specodds.engine.reduction import covariance_of
from specodds.exceptions import InputError
from specodds.inference.doubts import Doubt

_SIGMAS = np.array([0.25, 0.5, 1, 1.5, 2, 2.5, 3, 4, 5, 8])  # steps along a parameter's profile
_SHARES = np.array([1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1, 3])  # and of its typical range, with the others held
_HALVINGS = 12
_CUTTING, _NEAR = 3.0, 5.0  # σ from the best fit within which the region disqualifies, and is a doubt


def suspect_columns(problem: Problem) -> list[int]:
    """The free parameters that enter a user's own formula."""
    layout = problem.layout
    folds = [fold for segment in problem.segments for fold in segment.folds]
    links = {
        layout.link(owner, spec, fold.evaluator.spectrum)
        for fold in folds
        for part in fold.evaluator.model.components
        if part.component_type.foreign
        for owner in (part, *part.shifts)
        for spec in owner.component_type.parameters
        if spec.role != "norm"
    }
    return sorted({link.index for link in links} & set(range(len(layout.free))))


def is_undefined(problem: Problem, x: Floats) -> Bools:
    """For each row, whether the model fails, or is NaN at an energy that the data see."""
    undefined = np.zeros(len(x), bool)
    try:
        for fold in (fold for segment in problem.segments for fold in segment.folds):
            photons = fold.evaluator.photons(x)[:, fold.matrix.efficiency != 0]
            # Beside an overflow, NaN is 0 × ∞ in a model that the data rightly exclude.
            undefined |= np.isnan(photons).any(axis=1) & ~np.isinf(photons).any(axis=1)
    except InputError:  # the function raised, for one row at least
        return np.concatenate([is_undefined(problem, row[None]) for row in x]) if len(x) > 1 else ~undefined
    return undefined


def place_text(problem: Problem, x: Floats) -> str:
    return ", ".join(f"{problem.layout.names[index]} = {x[index]:.5g}" for index in suspect_columns(problem))


def undefined_nearby(problem: Problem, best: Floats) -> list[Doubt]:
    """Whether the model turns undefined at parameters that the data still allow."""
    problem = without_shells(problem)
    walls = [wall for index in suspect_columns(problem) for wall in _walls(problem, best, index)]
    if not walls:
        return []
    statistic, index, beyond = min(walls, key=lambda wall: wall[0])
    sigma = np.sqrt(max(statistic - problem.value(best[None])[0], 0.0))
    text = (
        f"The model is undefined (NaN) at {place_text(problem, beyond)}, only {sigma:.1f} σ from the best "
        "fit. That cuts off fits, intervals and posteriors there. Mend the function, or bound "
        f"{problem.layout.names[index]} to where it is defined."
    )
    return [Doubt("undefined_model", text, bool(sigma < _CUTTING))] if sigma < _NEAR else []


def _walls(problem: Problem, best: Floats, index: int) -> list[tuple[float, int, Floats]]:
    """Where the model ends as one parameter moves: the profiled statistic there, and a point just beyond."""
    layout, walls = problem.layout, []
    covariance = covariance_of(np.nan_to_num(problem.curvature(best[None]).fisher[0]))
    along_profile = np.outer(_SIGMAS, covariance[index] / (np.sqrt(covariance[index, index]) or 1.0))
    alone = np.outer(_SHARES * np.ptp(layout.typical[:, index]), np.arange(len(best)) == index)
    for steps in (along_profile, -along_profile, alone, -alone):
        path = np.clip(np.vstack([best, best + steps]), *layout.bounds)
        if first := int(is_undefined(problem, path).argmax()):
            inside, beyond = _bisected(problem, path[first - 1], path[first])
            walls.append((_profiled(problem, inside, index), index, beyond))
    return walls


def _bisected(problem: Problem, inside: Floats, beyond: Floats) -> tuple[Floats, Floats]:
    for _ in range(_HALVINGS):
        middle = (inside + beyond) / 2
        inside, beyond = (inside, middle) if is_undefined(problem, middle[None])[0] else (middle, beyond)
    return inside, beyond


def _profiled(problem: Problem, x: Floats, index: int) -> float:
    held = float(problem.value(x[None])[0])
    try:
        refitted = minimise(problem, x[None], bounds=holding(problem.layout, x[None], [index]), steps=20)
    except InputError:  # a step went where the function raises
        return held
    return min(held, float(refitted.value[0]))
