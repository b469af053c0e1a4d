"""Fit a batch by damped Fisher scoring, with exact bounds.

A norm steps in the counts that its term gives, not in its own units. That straightens the curved valley
between a norm and an index, a column density, a temperature or a covering fraction, and makes a start that is
orders of magnitude off harmless. A Gaussian's σ steps in its square, whose derivative does not vanish at 0.
Several scales of one component, as a temperature and an optical depth, step in their logarithms.

A long step along any other curved valley ends on its wall. Before it is judged, it is corrected by steps that
are damped so as to go across the valley alone.
"""

import math
from collections import Counter
from typing import NamedTuple, Protocol

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.compiled import inner_kernel, scalar_kernel
from specodds.engine.bounded_step import bounded_step, quadratic_fall, step_workspace
from specodds.engine.problem import Curvature, default_rows
from specodds.models.component_type import LEAST_ROOT, Spec
from specodds.models.layout import Layout
from specodds.models.placed import without_slopes
from specodds.progress import inner_loop

PRECISE, QUICK = 1e-7, 1e-3
"""Tolerances on the statistic: for a result that is reported, and for one of many simulated fits."""

RUNNING, CONVERGED, STALLED, IMPOSSIBLE = range(4)
_FRACTION, _DAMPING, _PREDICTED_DECREASE, _PROMISED, _BEFORE, _FLATNESS, _CORRECTIONS = range(7)
"""A row's state. The last four are of its step: the fall that it promised, the value that it left, its
curvature over that of its parameters one by one, and how often it has been corrected."""
_MOST_CORRECTIONS = 3
_ACROSS = 30.0  # times a step's flatness: the damping of its corrections
_NEAR = 30.0  # a step that promises more is far from any valley's floor, and is not corrected
_MAX_LOG_RESCALE = 30.0
_LEAST_LEFT = 1e-6  # of the counts after a step in a share, and of a scale
_EXPONENTIAL, _LINEAR, _THERMAL, _POWER = range(4)
_WIEN = 3.0  # d ln counts / d ln kT, from which the band lies in a component's exponential tail


class Objective(Protocol):
    @property
    def layout(self) -> Layout: ...

    def curvature(self, x: Floats, observations: Floats | None, rows: Ints | None) -> Curvature: ...


class Minima(NamedTuple):
    x: Floats
    value: Floats
    converged: Bools
    remainder: Floats
    """What one more step would take off the value; below the tolerance."""


def minimise(
    objective: Objective,
    start: Floats,
    observations: Floats | None = None,
    rows: Ints | None = None,
    bounds: Floats | None = None,
    tolerance: float = QUICK,
    steps: int = 200,
) -> Minima:
    """Descend from each row of `start` to its local minimum.

    `bounds` is (2, free) or (2, rows, free) and defaults to the model's; equal bounds hold a parameter.
    """
    layout, count = objective.layout, len(start)
    size = len(layout.free)
    lower, upper = row_bounds(layout, count, bounds)
    rows = default_rows(count, 1 if observations is None else len(observations)) if rows is None else rows
    x = np.array(start, dtype=float, order="C")
    x[:, :size] = np.clip(x[:, :size], lower, upper)
    squared = [index for index, parameter in enumerate(layout.free) if parameter.spec.squared]
    for array in (x, lower, upper):
        array[:, squared] **= 2
    trial, status, active = x.copy(), np.zeros(count, np.int64), np.arange(count)
    best = Curvature(np.full(count, np.inf), np.zeros((count, size)), *np.zeros((2, count, size, size)))
    control = np.tile([1.0, 0.0, 0.0, 0.0, np.inf, 0.0, 0.0], (count, 1))
    reach, laws = _reach(layout), _laws(layout)
    work = step_workspace(size), np.empty((5, size)), np.empty((size, size)), np.empty((size, size))
    in_counts, held = np.empty(size, bool), np.flatnonzero((lower == upper).all(axis=0)).tolist()
    for _ in inner_loop("steps of a fit", range(steps), at_most=True):
        if not len(active):
            break
        with without_slopes(held):
            found = _curvature_in_squares(objective, trial[active], squared, observations, rows[active])
        _advance(
            active,
            found,
            best,
            x,
            trial,
            lower,
            upper,
            reach,
            laws,
            control,
            status,
            tolerance,
            *work,
            in_counts,
        )
        active = active[status[active] == RUNNING]
    x[:, squared] = np.sqrt(x[:, squared])
    return Minima(
        x,
        best.value,
        status == CONVERGED,
        np.where(status == CONVERGED, control[:, _PREDICTED_DECREASE], 0.0),
    )


def _curvature_in_squares(
    objective: Objective, x: Floats, squared: list[int], observations: Floats | None, rows: Ints
) -> Curvature:
    """At `x`, whose `squared` columns hold squares, and by those squares. Overwrites `x`."""
    if not squared:
        return objective.curvature(x, observations, rows)
    x[:, squared] = np.sqrt(x[:, squared])
    value, gradient, fisher, totals = objective.curvature(x, observations, rows)
    chain = np.ones(gradient.shape)
    chain[:, squared] = 0.5 / np.maximum(x[:, squared], LEAST_ROOT)
    across = chain[:, None]
    return Curvature(value, gradient * chain, fisher * across * chain[:, :, None], totals * across)


def row_bounds(layout: Layout, count: int, bounds: Floats | None = None) -> Floats:
    """(2, count, free): a copy of the bounds for each row."""
    bounds = layout.bounds if bounds is None else bounds
    out = np.empty((2, count, len(layout.free)))
    out[:] = bounds[:, None] if bounds.ndim == 2 else bounds
    return out


def holding(layout: Layout, x: Floats, columns: list[int], bounds: Floats | None = None) -> Floats:
    """Bounds that hold `columns` where each row of x has them."""
    held = row_bounds(layout, len(x), bounds)
    held[:, :, columns] = x[:, columns]
    return held


def _reach(layout: Layout) -> Floats:
    """(3, free): how far one step may go. An absolute part, then parts of |x| downward and upward."""
    reach = np.empty((3, len(layout.free)))
    for index, (parameter, (low, high)) in enumerate(zip(layout.free, layout.typical.T, strict=True)):
        if parameter.spec.role in ("norm", "linear"):
            reach[:, index] = np.inf, 0.0, 0.0
        elif parameter.spec.vanishes_at is not None:
            reach[:, index] = 0.02 * (high - low) if parameter.spec.logarithmic else high - low, 1.0, 3.0
        elif parameter.spec.squared:
            reach[:, index] = 0.5 * (high - low) ** 2, 0.75, 2.0
        elif parameter.spec.logarithmic:
            reach[:, index] = 0.01 * abs(low), 0.7, 3.0
        else:
            reach[:, index] = 0.5 * (high - low), 0.5, 0.5
    return reach


def _laws(layout: Layout) -> Ints:
    """How counts depend on each parameter."""
    scales = {(p.component, p.spec.name) for p in layout.free if p.spec.is_scale}
    scales_of = Counter(component for component, _ in scales)

    def law(spec: Spec, component: str) -> int:
        if spec.is_scale and scales_of[component] > 1:
            return _POWER
        return _THERMAL if spec.is_thermal else _LINEAR if spec.share else _EXPONENTIAL

    return np.array([law(p.spec, p.component) for p in layout.free], np.int64)


@inner_kernel
def _growth(law: int, slope: float, origin: float, step: float) -> float:
    """Of ln counts in a step from `origin`, where they have this `slope`."""
    if law == _LINEAR:
        return math.log(max(1 + slope * step, _LEAST_LEFT))
    if law != _THERMAL or not origin > 0:
        return slope * step
    ratio = max(1 + step / origin, _LEAST_LEFT)
    return slope * step / ratio if slope * origin > _WIEN else slope * origin * math.log(ratio)


@scalar_kernel
def _advance(
    active: Ints,
    found: Curvature,
    best: Curvature,
    x: Floats,
    trial: Floats,
    lower: Floats,
    upper: Floats,
    reach: Floats,
    laws: Ints,
    control: Floats,
    status: Ints,
    tolerance: float,
    work: Floats,
    vectors: Floats,
    hessian: Floats,
    drift: Floats,
    in_counts: Bools,
) -> None:
    """Accept or reject each row's trial, then propose the next or stop."""
    size = lower.shape[1]
    gradient, low, high, step, origin = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    for k in range(len(active)):
        row, check = active[k], found.value[k]
        state = control[row]
        for p in range(size):
            check += found.gradient[k, p] * 0.0 + found.fisher[k, p, p] * 0.0
        accepted = found.value[k] <= best.value[row] and check < math.inf
        if accepted:
            best.value[row] = found.value[k]
            for p in range(size):
                x[row, p], best.gradient[row, p] = trial[row, p], found.gradient[k, p]
                for q in range(size):
                    best.fisher[row, p, q] = found.fisher[k, p, q]
                    best.totals[row, p, q] = found.totals[k, p, q]
        elif best.value[row] == math.inf:
            status[row] = IMPOSSIBLE
            continue
        shortfall = 0.5 * state[_PROMISED] - (state[_BEFORE] - found.value[k])
        correcting = shortfall > 0 and check < math.inf and state[_CORRECTIONS] < _MOST_CORRECTIONS
        correcting &= state[_PROMISED] < (1 if accepted else _NEAR)

        while True:  # a correction, if one promises enough; or else a new step from the best point
            here, at = (found, k) if correcting else (best, row)
            if not correcting:
                _judge_step(state, state[_BEFORE] - best.value[row], accepted)
            for p in range(size):
                origin[p] = trial[row, p] if correcting else x[row, p]
                in_counts[p] = 0 < here.totals[at, p, p] < math.inf and lower[row, p] < upper[row, p]
            damping = state[_DAMPING] + correcting * _ACROSS * state[_FLATNESS]
            inside = False
            while not inside:
                for p in range(size):
                    for q in range(size):
                        carried = in_counts[p] and q != p
                        drift[p, q] = here.totals[at, p, q] / here.totals[at, p, p] if carried else 0.0
                    low[p] = max(lower[row, p] - origin[p], -reach[0, p] - reach[1, p] * abs(origin[p]))
                    high[p] = min(upper[row, p] - origin[p], reach[0, p] + reach[2, p] * abs(origin[p]))
                    if laws[p] == _POWER and origin[p] > 0:
                        low[p] = origin[p] * math.log(max(1 + low[p] / origin[p], _LEAST_LEFT))
                        high[p] = origin[p] * math.log(1 + high[p] / origin[p])
                    # Only a bound at zero means the same in counts; others are checked below.
                    if in_counts[p]:
                        low[p] = -origin[p] if lower[row, p] >= 0 else -math.inf
                        high[p] = -origin[p] if upper[row, p] <= 0 else math.inf
                change_variables(origin, drift, here.gradient[at], here.fisher[at], gradient, hessian)
                if not correcting:
                    state[_PREDICTED_DECREASE] = bounded_step(
                        size, gradient, hessian, low, high, 0.0, step, work
                    )
                if correcting or damping > 0:
                    bounded_step(size, gradient, hessian, low, high, damping, step, work)
                for p in range(size):
                    step[p] *= 1.0 if correcting else state[_FRACTION]
                inside = True
                for p in range(size):
                    growth = 0.0
                    for q in range(size):
                        growth += _growth(laws[q], drift[p, q], origin[q], step[q]) if drift[p, q] else 0.0
                    growth = min(max(growth, -_MAX_LOG_RESCALE), _MAX_LOG_RESCALE)
                    moved = (origin[p] + step[p]) * math.exp(-growth)
                    if laws[p] == _POWER and origin[p] > 0:  # a little further, so as to land on a bound
                        moved = origin[p] * math.exp(step[p] / origin[p])
                        moved *= 1 + 1e-14 * ((step[p] > 0) - (step[p] < 0))
                    trial[row, p] = min(max(moved, lower[row, p]), upper[row, p])
                    if in_counts[p] and trial[row, p] != moved:
                        in_counts[p] = inside = False
            promised = quadratic_fall(size, gradient, hessian, step)
            if not correcting or promised > max(shortfall, tolerance):
                break
            correcting = False
        if correcting:
            state[_CORRECTIONS] += 1
            continue

        along, apart = -promised, 1e-300
        for p in range(size):
            along -= 2 * gradient[p] * step[p] if step[p] != 0 else 0.0
            apart += hessian[p, p] * step[p] ** 2 if step[p] != 0 else 0.0
        state[_PROMISED], state[_BEFORE] = promised, best.value[row]
        state[_FLATNESS], state[_CORRECTIONS] = max(along, 0.0) / apart, 0.0
        if state[_PREDICTED_DECREASE] < tolerance:
            status[row] = CONVERGED
        elif not promised > 1e-3 * tolerance:
            # No step helps: rounding if little was hoped for, else a kink or a wall.
            status[row] = CONVERGED if state[_PREDICTED_DECREASE] < max(QUICK, 10 * tolerance) else STALLED


@inner_kernel
def _judge_step(state: Floats, fall: float, accepted: bool) -> None:
    """Lengthen or shorten a row's next step, after one that brought this `fall`."""
    if accepted or fall > 0:
        # Near the minimum, a fall short of the promise means that the true curvature is the larger.
        overshot = state[_PROMISED] < 1 and fall < 0.5 * state[_PROMISED]
        state[_FRACTION] = state[_FRACTION] * 0.65 if overshot else min(1.0, 2 * state[_FRACTION])
        state[_DAMPING] = state[_DAMPING] / 10 if state[_DAMPING] > 1e-5 else 0.0
    else:
        state[_FRACTION] *= 0.35
        state[_DAMPING] = max(10 * state[_DAMPING], 1e-4)


@inner_kernel
def change_variables(
    x: Floats, drift: Floats, gradient: Floats, fisher: Floats, new_gradient: Floats, new_fisher: Floats
) -> None:
    """Let each other parameter carry the norms along, so that their terms keep their counts."""
    size = len(gradient)
    for p in range(size):
        new_gradient[p] = gradient[p]
        for q in range(size):
            new_fisher[p, q] = fisher[p, q]
    for norm in range(size):
        for p in range(size):
            pull = x[norm] * drift[norm, p]
            if pull != 0:
                new_gradient[p] -= pull * new_gradient[norm]
                for q in range(size):
                    new_fisher[p, q] -= pull * new_fisher[norm, q]
                for q in range(size):
                    new_fisher[q, p] -= pull * new_fisher[q, norm]
