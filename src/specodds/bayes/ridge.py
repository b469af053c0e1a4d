"""Coordinates in which a posterior's thin, curved ridges are straight.

Where a cut-off and an absorption line can make up for each other, a dozen parameters follow one of them along
a curve. A mixture would need a component for every short stretch of it, and learns those slowly.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from specodds.arrays import Bools, Floats
from specodds.bayes.coordinates import Logits


class Path(NamedTuple):
    leader: int
    knots: Floats
    """The leader's values."""
    offsets: Floats
    """(2, knots, size): how far each logit has moved from the mode, and its slope."""

    def at(self, leader: Floats) -> Floats:
        """By Hermite's cubics. It goes on for half a step beyond the ends, and is then level."""
        spans, rows = np.diff(self.knots), np.arange(len(leader))
        value = np.clip(leader, self.knots[0] - spans[0] / 2, self.knots[-1] + spans[-1] / 2)
        first = np.searchsorted(self.knots[1:-1], value)
        span, offsets = spans[first], self.offsets.reshape(-1, self.offsets.shape[2])
        w, weights = (value - self.knots[first]) / span, np.zeros((len(rows), *self.offsets.shape[:2]))
        weights[rows, 0, first], weights[rows, 0, first + 1] = 1 - w * w * (3 - 2 * w), w * w * (3 - 2 * w)
        weights[rows, 1, first], weights[rows, 1, first + 1] = span * w * (1 - w) ** 2, span * w * w * (w - 1)
        return weights.reshape(len(rows), len(offsets)) @ offsets


@dataclass(frozen=True, eq=False)
class Ridge:
    """The logits, less each path at the point's own value of its leader. No path moves a leader."""

    logits: Logits
    paths: tuple[Path, ...]
    is_clear: Bools
    """Whether a column is far from its prior's ends. The logit of any other says little, and stays."""

    def forward(self, t: Floats) -> tuple[Floats, Floats]:
        u, log_stretch = self.logits.forward(t)
        return u - sum(path.at(t[:, path.leader]) for path in self.paths), log_stretch

    def backward(self, u: Floats) -> Floats:
        return self.logits.backward(
            u + sum(path.at(self.logits.column(u, path.leader)) for path in self.paths)
        )

    def leaving(self, columns: list[int]) -> "Ridge":
        """With paths that do not move these columns."""
        moved = ~np.isin(np.arange(len(self.is_clear)), columns)
        return replace(self, paths=tuple(path._replace(offsets=path.offsets * moved) for path in self.paths))

    def among(self, columns: list[int]) -> "Ridge | None":
        """For points that hold these of its columns, and others where there is −1."""
        known, ends = np.array(columns) >= 0, np.zeros((2, len(self.is_clear)))
        paths = tuple(
            Path(columns.index(leader), knots, offsets[:, :, columns] * known)
            for leader, knots, offsets in self.paths
            if leader in columns
        )
        ends[:, self.logits.closed] = self.logits.lower, self.logits.upper
        closed = self.logits.closed[columns] & known
        logits = Logits(closed, *ends[:, columns][:, closed])
        return Ridge(logits, paths, self.is_clear[columns] | ~known) if paths else None
