"""Many fits near one best fit: quickly in a reduced basis, checked in full, and retried if need be."""

from collections.abc import Container
from dataclasses import dataclass, replace
from itertools import compress
from typing import ClassVar, NamedTuple

import numpy as np

from specodds.arrays import Bools, Floats, Ints, spread_points
from specodds.engine.optimiser import QUICK, Minima, minimise, row_bounds
from specodds.engine.problem import Problem, default_rows
from specodds.engine.reduction import approximated, neighbourhood, reduce_across, reduce_problem
from specodds.engine.settling import settle

_AGREEMENT = 0.005  # between the reduced and the full statistic
_FRINGE_AGREEMENT, _TYPICAL = 0.02, 10.0  # 1% of a trial's weight; outside the box, and so far above the best
_SPOT_CHECK, _ENOUGH_CHECKS = 64, 16  # one row in so many is checked even inside the box, until so many are
_SAMPLES_A_NODE = 2
_FARTHEST = 3  # rows beyond each face of the box, which are checked
_ASTRAY = 0.2  # of the statistic: more than a fit's tolerance can explain
_WEIGHTLESS, _HOPELESS = 60.0, 300.0  # above the best trial: where errors begin not to matter, and never do


class Refits(NamedTuple):
    x: Floats
    value: Floats
    """The minimum: the value at x, less what one more step promises."""
    retried: Bools
    failed: Bools
    """Rows that did not converge even when retried. They hold the best point found."""


class Attainable(NamedTuple):
    """A value that each row's minimum cannot exceed, and a cautious start from which to reach it."""

    value: Floats
    start: Floats


@dataclass(frozen=True, eq=False)
class Refitter:
    problem: Problem
    reduced: Problem
    box: Floats
    """(2, n): the range of the first n parameters for which the reduced problem was made."""
    is_proven: bool = False
    """Whether it needs no more checks inside the box: it has had many, and has no feature that moves."""
    _reduced_steps: ClassVar[int] = 40

    @classmethod
    def around(cls, problem: Problem, centre: Floats) -> "Refitter":
        box = neighbourhood(problem, centre)
        return cls._within(problem, reduce_problem(problem, centre, box), box)

    @classmethod
    def along(cls, problem: Problem, nodes: Floats, held: list[int]) -> "Refitter":
        """Around each of some fits, which differ in the parameters that were `held`."""
        boxes = np.array([neighbourhood(problem, node, held) for node in nodes])
        lows, highs = np.tile(boxes, (_SAMPLES_A_NODE, 1, 1)).transpose(1, 0, 2)
        samples = lows + (highs - lows) * spread_points(*lows.shape)
        reduced = reduce_across(problem, np.vstack([nodes, samples]), np.zeros((2, 0)))
        return cls._within(problem, reduced, np.array([lows.min(axis=0), highs.max(axis=0)]))

    @classmethod
    def _within(cls, problem: Problem, reduced: Problem, box: Floats) -> "Refitter":
        limited = set(approximated(problem, reduced)) - set(problem.layout.columns_with("norm", "linear"))
        box[:, [column not in limited for column in range(box.shape[1])]] = [[-np.inf], [np.inf]]
        return cls(problem, reduced, box)

    def with_lines(self, problem: Problem, lines: Container[str], x: Floats) -> "Refitter | None":
        """Of a well-used one, for a `problem` that is its own but for these `lines`, with its minimum at x.
        None unless they are folded apart there."""
        segments = []
        for whole, small in zip(problem.segments, self.reduced.segments, strict=True):
            sources = [[part.name in lines for part in fold.evaluator.model.sources] for fold in whole.folds]
            if any(any(own) != all(own) for own in sources) or not all(fold.is_plain for fold in small.folds):
                return None
            old = (
                replace(f, evaluator=f.evaluator.of(f.evaluator.model, problem.layout)) for f in small.folds
            )
            segments.append(replace(whole, folds=(*old, *compress(whole.folds, map(any, sources)))))
        box = np.tile([[-np.inf], [np.inf]], len(problem.layout.free))
        box[:, [problem.layout.names.index(name) for name in self.problem.layout.names]] = self.box
        reduced = replace(problem, segments=tuple(segments))
        agrees = np.isclose(reduced.value(x[None])[0], problem.value(x[None])[0], rtol=0, atol=_AGREEMENT)
        is_smooth = not self.problem.layout.columns_with("location", "width", "redshift")
        return Refitter(problem, reduced, box, is_proven=is_smooth) if agrees else None

    def covers(self, x: Floats) -> Bools:
        """Whether each row lies in the box."""
        shaped = x[:, : self.box.shape[1]]
        return ((shaped >= self.box[0]) & (shaped <= self.box[1])).all(axis=1)

    def value(self, x: Floats, observations: Floats | None = None, rows: Ints | None = None) -> Floats:
        """The statistic, as `Problem.value` gives it, but from the reduced problem wherever that holds."""
        observations = self.problem.observed if observations is None else observations
        rows = default_rows(len(x), len(observations)) if rows is None else rows
        return self.verified(x, self.reduced.value(x, observations, rows), observations, rows, fitted=False)

    def verified(
        self, x: Floats, quick: Floats, observations: Floats, rows: Ints, fitted: bool = True
    ) -> Floats:
        """`quick`, with the full statistic wherever the two disagree.

        Beyond each face of the box the farthest rows are compared, and if one fails, all are. So is a sample
        of the others; if one of that sample fails, all are. So are all of a few fits to one observation. An
        interval's end may rest on any of them, and a descent seeks out the basis's errors, as where a line
        shrinks to fit between its energies.
        """
        if self.reduced is self.problem or (self.is_proven and self.covers(x).all()):
            return quick.copy()
        value, (checked, wrong) = quick.copy(), np.zeros((2, len(x)), bool)
        # A trial of the data that is far worse than its fellows has no weight, and needs no digits.
        best = quick.min(initial=np.inf) if not fitted and len(observations) == 1 else np.inf
        hopeless, excess = best + _HOPELESS, quick - best if best < np.inf else np.zeros(len(x))
        allowed = np.where((excess > _TYPICAL) & ~self.covers(x), _FRINGE_AGREEMENT, _AGREEMENT)
        allowed *= np.exp(np.clip(excess - _WEIGHTLESS, 0, _HOPELESS) / 8)

        def compare(wanted: Bools) -> bool:
            """Whether these rows agree."""
            if len(new := np.flatnonzero(wanted & ~checked)):
                full = self.problem.value(x[new], observations, rows[new])
                differs = ~np.isclose(full, quick[new], rtol=0, atol=allowed[new])
                value[new] = np.where(differs, full, quick[new])
                checked[new], wrong[new] = True, differs & ~(np.fmin(full, quick[new]) > hopeless)
            return not wrong[wanted].any()

        shaped = x[:, : self.box.shape[1]]
        beyond = np.hstack([self.box[0] - shaped, shaped - self.box[1]])
        beyond[~(beyond > 0) | (np.isfinite(quick) & (quick > hopeless))[:, None]] = 0.0
        order = np.argsort(-beyond * np.isfinite(quick)[:, None], axis=0)
        farthest = np.zeros(beyond.shape, bool)
        np.put_along_axis(farthest, order[:_FARTHEST], True, axis=0)
        farthest &= beyond > 0
        is_few = fitted and len(observations) == 1 and len(x) <= _SPOT_CHECK
        period = 1 if is_few else max(_SPOT_CHECK, len(x) // _ENOUGH_CHECKS)
        outside = np.asarray(beyond.any(axis=1))
        sample = outside & ~np.isfinite(quick)
        sample[::period] = sample[farthest.any(axis=1)] = True
        if not compare(sample):
            failed = (farthest & wrong[:, None]).any(axis=0)
            suspect = beyond[:, failed].sum(axis=1) > 0
            compare(outside if (wrong & ~suspect).any() else suspect)
            if (wrong & ~outside).any():
                compare(np.ones(len(x), bool))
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
        attainable: Attainable | None = None,
    ) -> Refits:
        """Fit as `minimise` does. A row whose start is impossible starts again from `fallback`.

        Rows marked `walled` may end where a bin is emptied. No derivative vanishes there, so they are not
        retried. A row that ends above what is `attainable` was started in another valley, and is fitted anew.
        """
        problem = self.problem
        observations = problem.observed if observations is None else observations
        rows = default_rows(len(start), len(observations)) if rows is None else rows
        bounds = row_bounds(problem.layout, len(start), bounds)
        reduced = minimise(self.reduced, start, observations, rows, bounds, tolerance, self._reduced_steps)
        if fallback is not None and len(lost := np.flatnonzero(np.isinf(reduced.value))):
            own = fallback[lost], observations, rows[lost], bounds[:, lost], tolerance, self._reduced_steps
            for whole, part in zip(reduced, minimise(self.reduced, *own), strict=True):
                whole[lost] = part
        value = self.verified(reduced.x, reduced.value, observations, rows)
        fallback = start if fallback is None else fallback
        fits = self._retry(reduced, value, fallback, observations, rows, bounds, tolerance, walled)
        if attainable and len(astray := np.flatnonzero(fits.value > attainable.value + _ASTRAY)):
            rest = bounds[:, astray], tolerance, fallback[astray], np.broadcast_to(walled, len(rows))[astray]
            anew = self(attainable.start[astray], observations, rows[astray], *rest)
            for whole, part in zip(fits, anew, strict=True):
                whole[astray] = part
        return fits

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
        """Go on patiently with the rows that did not converge, and in full wherever the verified `value`
        disagrees with the reduced one."""
        problem = self.problem
        x, quick, converged, remainder = reduced
        at_wall = walled & np.isfinite(quick) & ~(converged & np.isfinite(value))
        value[at_wall] = quick[at_wall]
        retried, failed = ~at_wall & ~converged, np.zeros(len(x), bool)
        slow = np.flatnonzero(retried & (value == quick) & np.isfinite(quick))
        if len(slow) and self.reduced is not problem and len(slow := slow[self._is_positive(x[slow])]):
            own = observations[rows[slow]]
            x[slow], quick[slow], converged[slow], remainder[slow] = settle(
                self.reduced, x[slow], own, bounds[:, slow], tolerance
            )
            converged[slow] &= self._is_positive(x[slow])
            full = problem.value(x[slow], own)
            value[slow] = np.where(np.abs(full - quick[slow]) <= _AGREEMENT, quick[slow], full)
        again = np.flatnonzero(~at_wall & (~converged | (value != quick)))
        value -= remainder
        if len(again):
            possible = np.isfinite(problem.value(x[again], observations, rows[again]))
            restart = np.where(possible[:, None], x[again], fallback[again])
            found = settle(problem, restart, observations[rows[again]], bounds[:, again], tolerance)
            x[again], value[again], failed[again] = found.x, found.value - found.remainder, ~found.converged
        return Refits(x, value, retried, failed)

    def _is_positive(self, x: Floats) -> Bools:
        """Where the basis gives negative counts, it has walls that the model has not."""
        return np.asarray((self.reduced.predict(x)[:, 0] >= 0).all(axis=1))
