"""Parameters whose best-fit values the data do not determine."""

import numpy as np

from specodds.arrays import Bools, Floats
from specodds.engine.emulation import without_shells
from specodds.engine.problem import Problem

_NO_CHANGE = 1e-9  # in the statistic
_SINGULAR = 1e-13  # an eigenvalue of the Fisher matrix at unit diagonal


def without_effect(problem: Problem, x: Floats) -> Bools:
    """Those that can move to either end of their usual range at no cost, as the index of a norm of 0."""
    layout = problem.layout
    moved = np.where(np.eye(len(x), dtype=bool), layout.typical[:, None], x).reshape(2 * len(x), len(x))
    value = without_shells(problem).value(np.vstack([x, moved]))
    unchanged = (np.abs(value[1:] - value[0]) < _NO_CHANGE).reshape(2, len(x)).all(axis=0)
    return unchanged & np.array([p.spec.role not in ("norm", "linear") for p in layout.free], dtype=bool)


def interchangeable(problem: Problem, x: Floats) -> Bools:
    """Those, off their bounds, for which others can make up exactly, as a constant factor and a norm."""
    fisher = problem.curvature(x[None]).fisher[0]
    active = (np.diag(fisher) > 1e-300) & (x != problem.layout.bounds).all(axis=0)
    scale = np.sqrt(np.diag(fisher)[active])
    values, vectors = np.linalg.eigh(fisher[np.ix_(active, active)] / scale / scale[:, None])
    found = np.zeros(len(x), bool)
    found[active] = (np.abs(vectors[:, values < _SINGULAR]) > 0.01).any(axis=1)
    return found
