"""A proposal in which a few columns follow a peak of their own, and all others follow the null.

Beside many lines, a normal about a fit in every parameter is poor, since each faint line has a shape of its
own. The null's proposal has already learnt those.
"""

from dataclasses import dataclass

import numpy as np

from specodds.arrays import Floats
from specodds.bayes.importance import Weighted
from specodds.bayes.proposals import Mixture, Proposal
from specodds.bayes.weights import log_sum_exp

_WIDER, _REACH = 1.3, 5.0  # than a peak's normal; and σ of that, beyond which a draw is lost


@dataclass(frozen=True, eq=False)
class Grafted:
    """The null's draws of the `old` columns, and normal ones of the `new`, are mapped onto a peak."""

    null: Proposal
    places: list[int]
    """The columns of the null's parameters."""
    old: list[int]
    new: list[int]
    mean: Floats
    root: Floats
    """Of the covariance of the `old` columns in the null."""
    peaks: Mixture
    """In the `old` and `new` columns."""
    shifts: Floats
    """(peaks, size): of the other columns."""

    @classmethod
    def of(
        cls, null: Weighted, places: list[int], old: list[int], peaks: Mixture, shifts: Floats
    ) -> "Grafted":
        """From `peaks` in all columns."""
        new = sorted(set(range(shifts.shape[1])) - set(places))
        t, own = null.t[:, [places.index(index) for index in old]], old + new
        mean = null.weights @ t
        spread = ((t - mean).T * null.weights) @ (t - mean)
        root = np.linalg.cholesky(spread + np.diag(1e-9 * np.diag(spread) + 1e-200)).astype(float)
        local = Mixture(peaks.shares, peaks.centres[:, own], _WIDER**2 * peaks.covariances[:, own][:, :, own])
        return cls(null.proposal, places, old, new, mean, root, local, shifts)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        t, own = np.zeros((count, self.shifts.shape[1])), self.old + self.new
        t[:, self.places] = self.null.draw(rng, count)
        scores = np.linalg.solve(self.root, (t[:, self.old] - self.mean).T).T
        scores = np.c_[scores, rng.standard_normal((count, len(self.new)))]
        chosen = rng.choice(len(self.shifts), count, p=self.peaks.shares)
        t += self.shifts[chosen]
        t[:, own] = self.peaks.centres[chosen] + np.matvec(self.peaks.roots[0][chosen], scores)
        t[~(np.vecdot(scores, scores) < _REACH**2), self.new[0]] = -1e100  # outside the prior
        return t

    def log_density(self, t: Floats) -> Floats:
        _, inverses, log_volumes = self.peaks.roots
        scores = (t[:, self.old + self.new] - self.peaks.centres[:, None]) @ inverses
        chosen, rows = np.nonzero(np.vecdot(scores, scores) < _REACH**2)
        out = np.full(scores.shape[:2], -np.inf)
        if len(rows):
            old, new = np.hsplit(scores[chosen, rows], [len(self.old)])
            before = t[rows] - self.shifts[chosen]
            before[:, self.old] = self.mean + old @ self.root.T
            log_factors = np.log(self.peaks.shares) + np.log(np.diag(self.root)).sum() - log_volumes
            out[chosen, rows] = self.null.log_density(before[:, self.places]) + log_factors[chosen]
            out[chosen, rows] -= (new**2 + np.log(2 * np.pi)).sum(axis=1) / 2
        return log_sum_exp(out)
