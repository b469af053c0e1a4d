"""The minimum of a quadratic in a box, by the active-set method."""

import math

import numpy as np

from specodds.arrays import Floats
from specodds.compiled import inner_kernel

_RIDGE = 1e-12  # on the unit diagonal: degenerate parameters share a step instead of dividing by zero
_FREE, _AT_LOWER, _AT_UPPER, _HELD = 0.0, 1.0, -1.0, 2.0


def step_workspace(size: int) -> Floats:
    return np.empty((size + 3, size))


@inner_kernel
def bounded_step(
    size: int,
    gradient: Floats,
    hessian: Floats,
    lower: Floats,
    upper: Floats,
    damping: float,
    step: Floats,
    work: Floats,
) -> float:
    """Minimise g·s + s·H·s/2 over the first `size` entries of `step`, with lower ≤ 0 ≤ upper.

    H's diagonal is raised by the factor 1 + `damping`. Returns the fall of the undamped quadratic, doubled
    to be in the statistic's units.
    """
    scale, state, move = work[-3], work[-2], work[-1]
    for p in range(size):
        step[p] = 0.0
        usable = 1e-300 < hessian[p, p] < math.inf and lower[p] < upper[p]
        scale[p] = 1 / math.sqrt(hessian[p, p]) if usable else 0.0
        state[p] = _FREE
        if not usable:
            state[p] = _HELD
        elif lower[p] == 0 and gradient[p] > 0:
            state[p] = _AT_LOWER
        elif upper[p] == 0 and gradient[p] < 0:
            state[p] = _AT_UPPER

    for _ in range(4 * size + 4):
        # Cholesky and forward substitution over the free parameters, each scaled to unit curvature.
        for p in range(size):
            move[p] = 0.0
            if state[p] != _FREE:
                continue
            residual = -_slope(size, gradient, hessian, damping, step, p) * scale[p]
            for q in range(p + 1):
                if state[q] == _FREE:
                    entry = hessian[p, q] * scale[p] * scale[q]
                    for r in range(q):
                        if state[r] == _FREE:
                            entry -= work[p, r] * work[q, r]
                    if q < p:
                        work[p, q] = entry / work[q, q]
                        residual -= work[p, q] * move[q]
                    else:
                        work[p, p] = math.sqrt(max(entry + damping, 0.0) + _RIDGE)
            move[p] = residual / work[p, p]
        for p in range(size - 1, -1, -1):
            if state[p] == _FREE:
                for q in range(p + 1, size):
                    if state[q] == _FREE:
                        move[p] -= work[q, p] * move[q]
                move[p] /= work[p, p]

        fraction, blocking = 1.0, -1
        for p in range(size):
            move[p] *= scale[p]
            room = (upper[p] if move[p] > 0 else lower[p]) - step[p]
            if move[p] != 0 and room / move[p] < fraction:
                fraction, blocking = room / move[p], p
        for p in range(size):
            step[p] += fraction * move[p]
        if blocking >= 0:
            state[blocking] = _AT_UPPER if move[blocking] > 0 else _AT_LOWER
            step[blocking] = upper[blocking] if move[blocking] > 0 else lower[blocking]
            continue

        strongest, release = -1e-9, -1
        for p in range(size):
            if state[p] == _AT_LOWER or state[p] == _AT_UPPER:
                pull = state[p] * _slope(size, gradient, hessian, damping, step, p) * scale[p]
                if pull < strongest:
                    strongest, release = pull, p
        if release < 0:
            break
        state[release] = _FREE
    return quadratic_fall(size, gradient, hessian, step)


@inner_kernel
def quadratic_fall(size: int, gradient: Floats, hessian: Floats, step: Floats) -> float:
    fall = 0.0
    for p in range(size):
        if step[p] != 0:
            fall -= step[p] * (gradient[p] + _slope(size, gradient, hessian, 0.0, step, p))
    return fall


@inner_kernel
def _slope(size: int, gradient: Floats, hessian: Floats, damping: float, step: Floats, p: int) -> float:
    slope = gradient[p] + damping * hessian[p, p] * step[p]
    for q in range(size):
        if step[q] != 0:
            slope += hessian[p, q] * step[q]
    return slope
