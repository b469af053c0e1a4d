"""The covariance from a likelihood's own second derivatives, not from their expectation."""

import numpy as np

from specodds.arrays import Floats
from specodds.engine.problem import Problem
from specodds.engine.reduction import covariance_of

_FLAT = 1e-9  # an eigenvalue at unit diagonal that differences cannot tell from zero


def stencil(x: Floats, steps: Floats) -> Floats:
    """A step up each axis from x, then a step down each."""
    return x + np.vstack([np.diag(steps), -np.diag(steps)])


def inverse_hessian(points: Floats, gradients: Floats) -> Floats | None:
    """From the `gradients` on a stencil; None unless the function curves upward in every direction."""
    (above, below), (upward, downward) = np.split(points, 2), np.split(gradients, 2)
    with np.errstate(all="ignore"):
        hessian = (upward - downward) / np.diag(above - below)[:, None]
        hessian = (hessian + hessian.T) / 2
        scale = np.sqrt(np.diag(hessian))
        unit = hessian / scale / scale[:, None]
    if not np.isfinite(unit).all() or np.linalg.eigvalsh(unit)[0] < _FLAT:
        return None
    return covariance_of(hessian)


def observed_covariance(problem: Problem, x: Floats, steps: Floats) -> Floats | None:
    """The inverse of ½ ∂²statistic/∂θ∂θ. Differences over `steps` are one-sided at a bound or a wall."""
    points = np.clip(stencil(x, steps), *problem.layout.bounds)
    found = problem.curvature(points)
    impossible = ~np.isfinite(found.value)
    if impossible.any():
        points[impossible] = x
        found = problem.curvature(points)
    return inverse_hessian(points, found.gradient)
