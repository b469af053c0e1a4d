"""A profile on a grid over one or two parameters, whose nodes pass better valleys on to their neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.engine.parallel import Runner
from specodds.engine.reduction import covariance_of
from specodds.inference.minimum import REAL_FALL
from specodds.inference.profile import Nodes, Profile

_BEND = 0.25  # of a step between nodes; a path that bends more may have jumped to another valley
_NOISE = 0.1  # σ by which refitted values scatter in one valley


@dataclass(frozen=True, eq=False)
class Grid:
    profile: Profile
    columns: list[int]
    """The parameters on the axes."""
    refitted: list[int]
    runner: Runner

    def errors(self) -> Floats:
        """Each parameter's covariance error, with the held ones held; 0 if it has no effect."""
        moving = self.columns + self.refitted
        errors = np.zeros(len(self.profile.x))
        errors[moving] = np.sqrt(np.diag(covariance_of(self.profile.fisher[np.ix_(moving, moving)])))
        return errors

    def limits(self, column: int) -> Floats:
        """How far an automatic range may go: to the bounds, but for a location only across the band."""
        layout = self.profile.problem.layout
        low, high = layout.typical[:, column]
        in_band = layout.free[column].spec.role == "location" and low < self.profile.x[column] < high
        return (layout.typical if in_band else layout.bounds)[:, column]

    def descend(self, start: Floats, released: Ints | None = None) -> Nodes:
        """Refit each row of `start`; `released` names for each an axis that is refitted too."""
        free = np.zeros(start.shape, bool)
        free[:, self.refitted] = True
        if released is not None:
            free[np.arange(len(start)), released] = True
        return self.profile.nodes(start, free, self.runner)

    def nodes(self, axes: Sequence[Floats]) -> Nodes:
        """The nodes of a grid, in C order. None stays in a worse valley than a neighbour has found."""
        shape = tuple(map(len, axes))
        start = np.tile(self.profile.x, (int(np.prod(shape)), 1))
        start[:, self.columns] = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(len(start), -1)
        nodes = self.descend(start)
        if not self.refitted:
            return nodes
        givers, takers = _neighbours(shape)
        doubtful = self._doubtful(nodes, shape)
        pairs = doubtful[givers] | doubtful[takers]
        # Each pass lowers some node by a real amount, so the passes end.
        while (pairs := pairs & np.isfinite(nodes.delta[givers])).any():
            giver, taker = givers[pairs], takers[pairs]
            start = nodes.x[taker]
            start[:, self.refitted] = nodes.x[giver][:, self.refitted]
            found = self.descend(start)
            finishes = nodes.failed[taker] & ~found.failed & (found.delta < nodes.delta[taker] + REAL_FALL)
            nodes.failed[taker[finishes]] = False
            better = np.flatnonzero(found.delta < nodes.delta[taker] - REAL_FALL)
            better = better[np.argsort(found.delta[better])]
            improved, lowest = np.unique(taker[better], return_index=True)
            for kept, new in zip(nodes, found, strict=True):
                kept[improved] = new[better[lowest]]
            pairs = np.isin(givers, improved)
        return nodes

    def _doubtful(self, nodes: Nodes, shape: tuple[int, ...]) -> Bools:
        """Nodes where the refitted values do not run smoothly. Elsewhere a neighbour shares the valley."""
        widths = np.ptp(self.profile.problem.layout.typical, axis=0)
        noise = _NOISE * np.minimum(self.errors(), 0.01 * widths)[self.refitted]
        values = nodes.x[:, self.refitted].reshape(*shape, -1)
        doubtful = (nodes.failed | ~np.isfinite(nodes.delta)).reshape(shape)
        for axis in range(len(shape)):
            steps = np.diff(np.moveaxis(values, axis, 0), axis=0)
            allowed = noise + _BEND * np.maximum(np.abs(steps[1:]), np.abs(steps[:-1]))
            np.moveaxis(doubtful, axis, 0)[1:-1] |= (np.abs(np.diff(steps, axis=0)) > allowed).any(axis=-1)
        return doubtful.ravel()


def _neighbours(shape: tuple[int, ...]) -> tuple[Ints, Ints]:
    """Every ordered pair of adjacent nodes."""
    numbers = np.arange(np.prod(shape)).reshape(shape)
    lines = [np.moveaxis(numbers, axis, 0) for axis in range(len(shape))]
    before = np.concatenate([line[:-1].ravel() for line in lines])
    after = np.concatenate([line[1:].ravel() for line in lines])
    return np.r_[before, after], np.r_[after, before]
