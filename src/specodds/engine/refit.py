"""Many fits near one best fit: quickly in a reduced basis, checked in full, and retried if need be."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.engine.optimiser import QUICK, Minima, minimise, row_bounds
from specodds.engine.problem import Problem, default_rows
from specodds.engine.reduction import approximated, neighbourhood, reduce_problem
from specodds.engine.settling import settle

_AGREEMENT = 0.005  # between the reduced and the full statistic
_SPOT_CHECK = 64  # one row in this many is checked even inside the box


class Refits(NamedTuple):
    x: Floats
    value: Floats
    """The minimum: the value at x, less what one more step promises."""
    retried: Bools
    failed: Bools
    """Rows that did not converge even when retried. They hold the best point found."""


@dataclass(frozen=True, eq=False)
class Refitter:
    problem: Problem
    reduced: Problem
    box: Floats
    """(2, n): the range of the first n parameters for which the reduced problem was made."""
    _reduced_steps: ClassVar[int] = 40

    @classmethod
    def around(cls, problem: Problem, centre: Floats) -> "Refitter":
        box = neighbourhood(problem, centre)
        reduced = reduce_problem(problem, centre, box)
        limited = set(approximated(problem, reduced)) - set(problem.layout.columns_with("norm", "linear"))
        box[:, [column not in limited for column in range(box.shape[1])]] = [[-np.inf], [np.inf]]
        return cls(problem, reduced, box)

    def value(self, x: Floats, observations: Floats | None = None, rows: Ints | None = None) -> Floats:
        """The statistic, as `Problem.value` gives it, but from the reduced problem wherever that holds."""
        observations = self.problem.observed if observations is None else observations
        rows = default_rows(len(x), len(observations)) if rows is None else rows
        return self._verified(x, self.reduced.value(x, observations, rows), observations, rows, fitted=False)

    def _verified(
        self, x: Floats, quick: Floats, observations: Floats, rows: Ints, fitted: bool = True
    ) -> Floats:
        """`quick`, with the full statistic wherever the two disagree.

        Rows outside the box are compared, and a sample of those inside; if one of that sample fails, all are.
        So are all of a few fits to one observation. An interval's end may rest on any of them, and a descent
        seeks out the basis's errors, as where a line shrinks to fit between its energies.
        """
        if self.reduced is self.problem:
            return quick.copy()
        period = 1 if fitted and len(observations) == 1 and len(x) <= _SPOT_CHECK else _SPOT_CHECK
        shaped = x[:, : self.box.shape[1]]
        inside = ((shaped >= self.box[0]) & (shaped <= self.box[1])).all(axis=1)
        value, unchecked = quick.copy(), inside & (np.arange(len(x)) % period > 0)
        for chosen in map(np.flatnonzero, (~unchecked, unchecked)):
            full = self.problem.value(x[chosen], observations, rows[chosen])
            wrong = ~np.isclose(full, quick[chosen], rtol=0, atol=_AGREEMENT)
            value[chosen[wrong]] = full[wrong]
            if not inside[chosen[wrong]].any():
                break
        return value

    def __call__(
        self,
        start: Floats,
        observations: Floats | None = None,
        rows: Ints | None = None,
        bounds: Floats | None = None,
        tolerance: float = QUICK,
        fallback: Floats | None = None,
        walled: Bools | bool = False,
    ) -> Refits:
        """Fit as `minimise` does. A row whose start is impossible starts again from `fallback`.

        Rows marked `walled` may end where a bin is emptied. No derivative vanishes there, so they are not
        retried.
        """
        problem = self.problem
        observations = problem.observed if observations is None else observations
        rows = default_rows(len(start), len(observations)) if rows is None else rows
        bounds = row_bounds(problem.layout, len(start), bounds)
        reduced = minimise(self.reduced, start, observations, rows, bounds, tolerance, self._reduced_steps)
        value = self._verified(reduced.x, reduced.value, observations, rows)
        fallback = start if fallback is None else fallback
        return self._retry(reduced, value, fallback, observations, rows, bounds, tolerance, walled)

    def _retry(
        self,
        reduced: Minima,
        value: Floats,
        fallback: Floats,
        observations: Floats,
        rows: Ints,
        bounds: Floats,
        tolerance: float,
        walled: Bools | bool,
    ) -> Refits:
        """Fit in full the rows whose reduced fit did not converge, or disagrees with the verified `value`."""
        problem = self.problem
        x, quick, converged, remainder = reduced
        at_wall = walled & np.isfinite(quick) & ~(converged & np.isfinite(value))
        value[at_wall] = quick[at_wall]
        again = np.flatnonzero(~at_wall & (~converged | (value != quick)))
        value -= remainder
        retried, failed = np.zeros((2, len(x)), bool)
        if len(again):
            possible = np.isfinite(problem.value(x[again], observations, rows[again]))
            restart = np.where(possible[:, None], x[again], fallback[again])
            found = settle(problem, restart, observations[rows[again]], bounds[:, again], tolerance)
            x[again], value[again], failed[again] = found.x, found.value - found.remainder, ~found.converged
            retried[again] = ~converged[again]
        return Refits(x, value, retried, failed)
