"""A descent that does not give up at kinks, nor crawl."""

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.engine.optimiser import PRECISE, QUICK, Minima, holding, minimise, row_bounds
from specodds.engine.problem import Problem, default_rows
from specodds.models.layout import Layout
from specodds.progress import inner_loop

HORIZON = 100
"""Steps for which a descent is trusted to keep its pace."""
_ROUNDS = (12, 40, 40, 40, 40, 80, 80, 160, *[200] * 7)
"""Steps. Each round but the first may end a row, so it must be long enough to find a step that helps."""
_TRIAL = 10  # steps, at most, that show which detour is best
_LEAPS = (2.0, 12.0)  # times the way that a row came in its last round
_FARTHEST = 10.0  # the logarithm of the largest factor in a leap


def settle(
    problem: Problem,
    start: Floats,
    observations: Floats,
    bounds: Floats | None = None,
    tolerance: float = PRECISE,
) -> Minima:
    """A patient descent for each row, which also ends at a kink, where no derivative vanishes.

    A round that does not converge is followed by detours. A row has settled once neither gains.
    """
    count = len(start)
    limits, rows = row_bounds(problem.layout, count, bounds), default_rows(count, len(observations))
    x, value, remainder = np.array(start, float), np.full(count, np.inf), np.zeros(count)
    converged, active, earlier = np.zeros(count, bool), np.arange(count), None
    for steps in inner_loop("rounds of a slow fit", _ROUNDS, at_most=True):
        if not len(active):
            break
        before = value.copy()
        found = minimise(problem, x[active], observations, rows[active], limits[:, active], tolerance, steps)
        converged[active], remainder[active] = found.converged, found.remainder
        # At a wall, rounding alone can make the point that was reached an impossible start.
        moved = np.isfinite(found.value) | np.isinf(value[active])
        x[active[moved]], value[active[moved]] = found.x[moved], found.value[moved]
        active = active[~found.converged & np.isfinite(value[active])]
        if not len(active):
            break
        way = None if earlier is None else earlier[active]
        starts, held = _detours(problem.layout, x[active], way, limits[:, active])
        earlier = x.copy()
        ends, lowest = _best_of(problem, starts, observations, rows[active], held, tolerance, steps)
        lower = lowest < value[active]
        x[active[lower]], value[active[lower]] = ends[lower], lowest[lower]
        converged[active] = before[active] - value[active] < max(tolerance, QUICK * min(steps / HORIZON, 1))
        active = active[~converged[active]]
    return Minima(x, value, converged, remainder)


@np.errstate(over="ignore")  # the norm of a spare, cold component can pass 1e200
def _detours(layout: Layout, x: Floats, earlier: Floats | None, bounds: Floats) -> tuple[Floats, Floats]:
    """Starts and bounds of other ways down from x, one way for all rows after another.

    One parameter at a kink, or one that the data hardly bind, shortens the steps of all: so each is held in
    turn, and then all. A narrow valley does too: so a row leaps on along its way from `earlier`, by factors
    where it can, and there holds the parameter that has changed most.
    """
    kinked = layout.columns_with("location", "width", "redshift", "shape")
    starts = [x] * (len(kinked) + 1)
    held = [holding(layout, x, columns, bounds) for columns in (*([index] for index in kinked), kinked)]
    if kinked and earlier is not None:
        size, scaled = bounds.shape[2], x * earlier > 0
        growth = np.log(np.divide(x, earlier, out=np.ones(x.shape), where=scaled))
        leader = np.arange(size) == np.take(kinked, np.abs(growth[:, kinked]).argmax(axis=1))[:, None]
        for leap in _LEAPS:
            factor = np.exp(np.clip(leap * growth, -_FARTHEST, _FARTHEST))
            ahead = np.where(scaled, x * factor, x + leap * (x - earlier))
            ahead[:, :size] = np.clip(ahead[:, :size], *bounds)
            starts.append(ahead)
            held.append(np.where(leader, ahead[:, :size], bounds))
    return np.vstack(starts), np.concatenate(held, axis=1)


def _best_of(
    problem: Problem,
    starts: Floats,
    observations: Floats,
    rows: Ints,
    bounds: Floats,
    tolerance: float,
    steps: int,
) -> tuple[Floats, Floats]:
    """For each of `rows`, the point and value to which the most promising of its `starts` leads."""
    count = len(rows)
    owners = np.resize(rows, len(starts))
    tried = minimise(problem, starts, observations, owners, bounds, tolerance, min(steps // 4, _TRIAL))
    best = tried.value.reshape(-1, count).argmin(axis=0) * count + np.arange(count)
    on = best[~tried.converged[best]]
    found = minimise(problem, tried.x[on], observations, owners[on], bounds[:, on], tolerance, steps // 2)
    lower = found.value < tried.value[on]
    tried.x[on[lower]], tried.value[on[lower]] = found.x[lower], found.value[lower]
    return tried.x[best], tried.value[best]
