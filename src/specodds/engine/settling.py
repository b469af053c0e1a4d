"""A descent that does not give up at kinks."""

import numpy as np

from specodds.arrays import Floats
from specodds.engine.optimiser import PRECISE, Minima, holding, minimise
from specodds.engine.problem import Problem


def settle(
    problem: Problem,
    start: Floats,
    observations: Floats,
    bounds: Floats | None = None,
    tolerance: float = PRECISE,
) -> Minima:
    """A patient descent for each row, which also ends at a kink, where no derivative vanishes."""
    found = minimise(problem, start, observations, bounds=bounds, tolerance=tolerance, steps=500)
    stuck = np.flatnonzero(~found.converged & np.isfinite(found.value))
    kinked = problem.layout.columns_with("location", "width", "redshift") + problem.layout.columns_with(
        "shape"
    )
    rows = stuck if len(observations) > 1 else 0 * stuck
    limits = holding(problem.layout, found.x, [], bounds)[:, stuck]
    x, value = found.x[stuck], found.value[stuck]
    for _ in range(5 if len(stuck) else 0):
        before = value
        for columns in (*([index] for index in kinked), kinked, []):
            held = holding(problem.layout, x, columns, limits)
            moved = minimise(problem, x, observations, rows, held, tolerance, steps=50)
            # At a wall, rounding alone can make the point that was reached an impossible start.
            x, value = np.where((moved.value < value)[:, None], moved.x, x), np.minimum(moved.value, value)
        found.x[stuck], found.value[stuck], found.converged[stuck] = x, value, before - value < 1e-3
        if found.converged[stuck].all():
            break
    return found
