"""Ranges that just contain a region."""

import math

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.frequentist.region_grid import Grid
from specodds.inference.crossings import Heights, find_crossings

_MARGIN = 1.15  # the range, in units of the region's extent from the best fit
_ACCURACY = 0.02
_FARTHEST = 350.0  # times the first guess; a region that is wider still is reported as open
_MAX_LOG_REACH = 14.0  # six decades


def enclosing_ranges(grid: Grid, delta: float, logarithmic: Bools) -> Floats:
    """(axes, 2): a little past where each axis's profile reaches `delta`, or else as far as it may go.

    These are only where a grid begins: it finds for itself whether it holds the region.
    """
    layout = grid.profile.problem.layout
    columns, side = np.repeat(grid.columns, 2), np.tile([-1.0, 1.0], len(grid.columns))
    best, in_logs = grid.profile.x[columns], np.repeat(logarithmic, 2)
    limits = np.concatenate([grid.limits(column) for column in grid.columns])
    unit = np.where(in_logs, best, 1.0)
    with np.errstate(all="ignore"):
        to_limit = np.abs(np.log(np.maximum(limits, 0) / best))
    room = np.where(in_logs, np.minimum(to_limit, _MAX_LOG_REACH), np.abs(limits - best))

    def at(distance: Floats) -> Floats:
        """The parameters' values at these distances, and exactly the limit from there on."""
        move = side * np.minimum(distance, room)
        values = np.where(in_logs, best * np.exp(move * in_logs), best + move)
        return np.where(distance >= np.where(in_logs, to_limit, room), limits, values)

    errors, widths = grid.errors()[columns], np.ptp(layout.typical, axis=0)[columns]
    is_amplitude = np.array([layout.free[column].spec.role in ("norm", "linear") for column in columns])
    guess = np.where(errors > 0, math.sqrt(delta) * errors, widths)
    reach = np.where(is_amplitude, guess, np.minimum(guess, np.maximum(widths, np.abs(best)))) / unit
    other_axes = np.repeat(grid.columns[::-1], 2)

    def heights_at(ends: Ints, distances: Floats) -> Heights:
        moves = np.zeros(len(columns))
        moves[ends] = distances
        start = np.tile(grid.profile.x, (len(ends), 1))
        start[np.arange(len(ends)), columns[ends]] = at(moves)[ends]
        rises = grid.descend(start, other_axes[ends] if len(grid.columns) == 2 else None).delta
        return Heights(np.sqrt(rises / delta))

    farthest = np.minimum(reach * _FARTHEST, room)
    found = find_crossings(
        heights_at, np.ones(len(columns)), reach, accuracy=_ACCURACY, resolution=_ACCURACY, room=farthest
    )
    return at(np.fmin(_MARGIN * found.distance, farthest)).reshape(-1, 2)
