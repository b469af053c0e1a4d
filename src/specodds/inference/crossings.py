"""A batched root finder: how far must each row go until a height, such as √Δstatistic, reaches its goal?

Such heights are nearly linear in the distance, and their squares nearly parabolas even beside a bound, so
interpolation within a bracket needs about three rounds.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.progress import advanced_to, part_of_stage

_ROUNDS = 70
_INTERPOLATED_ROUNDS = 5  # after which every other step bisects, and an open bracket grows faster
_GROWTH, _LATE_GROWTH = 4.0, 10.0  # the most that a step multiplies the distance by, in an open bracket
_NO_DISTANCE = 1e-9  # of the first guess


class Status(IntEnum):
    FOUND = 0
    JUMP = 1
    """The height leaps over its goal, as it does where a model becomes impossible."""
    LIMIT = 2
    """The row could go no further, and is still below its goal."""
    FAILED = 3
    """The answer would rest on a height whose fit failed."""
    UNCONVERGED = 4


class Heights(NamedTuple):
    height: Floats
    """Infinite where the model is impossible."""
    failed: Bools | bool = False
    """Whether a height is only an upper bound, because its fit did not converge."""
    distance: Floats | None = None
    """Where the heights were taken, if something may have stopped a row short of where it was sent."""


class Crossings(NamedTuple):
    distance: Floats
    """NaN where it is not `known`. At a jump or a limit, the farthest that is below the goal."""
    status: Ints

    @property
    def known(self) -> Bools:
        return self.status <= Status.LIMIT


@part_of_stage()
def find_crossings(
    heights_at: Callable[[Ints, Floats], Heights],
    goals: Floats,
    guesses: Floats,
    *,
    accuracy: float,
    resolution: float = 1e-7,
    room: Floats | float = np.inf,
    start: Floats | float = 0.0,
    start_height: Floats | float = 0.0,
    beyond: Floats | float = np.inf,
) -> Crossings:
    """For each row, the distance from `start` to `room` at which `heights_at(rows, distances)` is its goal.

    `beyond` is a distance known to be above the goal. `accuracy` is relative, in the height; `resolution` is
    the relative width of a bracket that is taken for a jump. A row that is FOUND or at its LIMIT was last
    evaluated at its answer.
    """
    count = len(goals)
    room, inner, outer = (np.full(count, given) for given in (room, start, beyond))
    trial, outer_failed = np.minimum(guesses, room), np.zeros(count, bool)
    tried = np.full((2, 3, count), np.nan)  # the last three distances, and their heights
    tried[0, -1], tried[1, -1] = start, start_height
    status, answer = np.full(count, Status.UNCONVERGED), np.full(count, np.nan)
    rows = np.flatnonzero(np.isfinite(trial))
    asked = len(rows)
    for turn in range(_ROUNDS):
        if not len(rows):
            break
        advanced_to(1 - len(rows) / asked * (2 / 3) ** turn)  # a round does about a third of what is left
        sent, goal = trial[rows], goals[rows]
        height, failed, reached = heights_at(rows, sent)
        distance = sent if reached is None else reached
        failed = np.isnan(height) | (failed & np.isfinite(height))
        below = height < goal
        inner[rows[below]] = distance[below]
        outer[rows[~below]], outer_failed[rows[~below]] = distance[~below], failed[~below]
        low, high = inner[rows], outer[rows]

        hit = np.abs(height - goal) <= accuracy * goal
        stopped = below & ((distance != sent) | (sent >= room[rows]))
        bracketed = np.isfinite(high)
        collapsed = bracketed & (high - low <= resolution * np.maximum(high, _NO_DISTANCE * guesses[rows]))
        status[rows] = np.select(
            [stopped, hit & failed, hit, collapsed & outer_failed[rows], collapsed],
            [Status.LIMIT, Status.FAILED, Status.FOUND, Status.FAILED, Status.JUMP],
            Status.UNCONVERGED,
        )
        answer[rows] = np.where(hit, distance, low)

        tried[:, :2, rows] = tried[:, 1:, rows]
        tried[:, 2, rows] = distance, height
        parabola, secant = _interpolated(tried[0][:, rows], tried[1][:, rows], goal)
        late = turn >= _INTERPOLATED_ROUNDS
        high = np.where(bracketed, high, np.minimum(low * (_LATE_GROWTH if late else _GROWTH), room[rows]))
        step = np.where((low < parabola) & (parabola < high), parabola, secant)
        usable = (low < step) & (step < high) & ~(bracketed & (late and turn % 2 == 1))
        trial[rows] = np.where(usable, step, np.where(bracketed, (low + high) / 2, high))
        rows = rows[status[rows] == Status.UNCONVERGED]
    return Crossings(np.where(status <= Status.LIMIT, answer, np.nan), status)


def _interpolated(distances: Floats, heights: Floats, goal: Floats) -> tuple[Floats, Floats]:
    """Where the goal is by a parabola through three squared heights (Muller), and by the last two heights."""
    (first, second, last), (_, before, height) = distances, heights
    with np.errstate(all="ignore"):
        earlier, later = np.diff(heights**2, axis=0) / np.diff(distances, axis=0)
        curvature, gap = (later - earlier) / (last - first), goal**2 - height**2
        slope = later + curvature * (last - second)
        return (
            last + 2 * gap / (slope + np.sqrt(slope**2 + 4 * curvature * gap)),
            last + (goal - height) * (last - second) / (height - before),
        )
