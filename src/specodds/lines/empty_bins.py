"""A dip that empties a bin ends against a wall: no bin may expect fewer than no counts.

The statistic has no minimum with a vanishing slope there, and a descent cannot move along the wall. A small
part of a count in each such bin is a logarithmic barrier, which keeps the fits just inside it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from specodds.arrays import Bools, Floats, Ints, read_only
from specodds.engine.optimiser import QUICK
from specodds.engine.per_bin import NEGATIVE_BINOMIAL
from specodds.engine.settling import settle
from specodds.frequentist.fitting import Fit
from specodds.inference.profile import Held, Profile
from specodds.lines.joint import Line

_BARRIER = 0.003  # counts. It moves a profile by under 0.03; a lower one takes more steps
_DEEP = 0.5  # of a bin's counts, which a dip must take before its interval may reach the wall
_REACH = 0.01  # of its deepest bin, as far as a dip may go when it moves
_RAISE, _MAX_RAISES = 1.2, 20


def behind_barrier(fit: Fit, lines: Sequence[Line]) -> Fit | None:
    """The fit with a barrier in the empty bins of its deep dips; None if there are no such bins."""
    dips = [fit.free.index(line.name(line.hypothesis.norm.name)) for line in lines if line.peak.norm < 0]
    if not dips:
        return None
    problem, x = fit.problem, np.tile(fit.x, (2, 1))
    x[1, dips] = 0.0
    with_dips, without = problem.predict(x)[:, 0]
    taken = np.divide(without - with_dips, without, out=np.zeros(problem.bins), where=without > 0)
    barred = (problem.observed[0, 0, : problem.bins] == 0) & (taken > _REACH * taken.max())
    if taken.max() < _DEEP or not barred.any():
        return None
    statistics = []
    for segment, bins in zip(problem.segments, problem.slices, strict=True):
        statistic, binned = segment.statistic, segment.statistic.binned
        counts = binned.counts + _BARRIER * barred[bins] * (statistic.form <= NEGATIVE_BINOMIAL)
        statistics.append(replace(statistic, binned=replace(binned, counts=counts)))
    problem, x = problem.with_statistics(statistics), fit.x.copy()
    x[dips] *= 0.9
    found = settle(problem, x[None], problem.observed, tolerance=QUICK)
    return replace(fit, problem=problem, x=read_only(found.x[0]), deviance=float(found.value[0]))


class BesideWall(Profile):
    """A start that lies beyond the wall is brought inside, by a higher continuum."""

    def refitted(self, targets: Ints, goals: Floats, starts: Floats, searched: Bools | bool = True) -> Held:
        x, rows = starts[0].copy(), np.arange(len(goals))
        rows = rows[targets < len(self.x)]  # a higher continuum is no help to an equivalent width
        x[rows, targets[rows]] = np.clip(goals, *self.bounds[:, targets])[rows]
        norms = [index for index in self.problem.layout.columns_with("norm") if self.x[index] > 0]
        for _ in range(_MAX_RAISES):
            if not len(rows := rows[~np.isfinite(self.problem.value(x[rows]))]):
                break
            x[rows[:, None], norms] *= _RAISE
        held = self.fit(self.exact, targets, goals, x[None])
        return held._replace(value=self.rises(held.x, held.value))
