"""Find a scan's peaks, and their positions between the nodes."""

from collections.abc import Callable

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.lines.bank import Bank
from specodds.lines.line_fit import Fitted, Trials

_GAIN = 0.02  # of ΔC, below which a climb stops
_BLUNT = 4.0  # probes this far below the top of a strong line are too far apart to place it
_MAX_ROUNDS = 12


def vertices(bank: Bank, heights: Floats, ceilings: Floats) -> tuple[Ints, Ints, Floats, Floats]:
    """The local maxima of (rows, nodes) `heights`, and of `ceilings` away from those.

    Returns their rows, nodes, and coordinates and heights at the top of a parabola through three nodes.
    """
    rows, nodes = np.nonzero(heights)
    around = np.array([bank.neighbours[0, nodes], nodes, bank.neighbours[1, nodes]])

    def tops(curve: Floats) -> Bools:
        before, here, after = curve[rows, around]
        return ((here > before) | (around[0] == nodes)) & (here >= after)

    is_peak = np.zeros(heights.shape, bool)
    is_peak[rows, nodes] = tops(heights)
    keep = is_peak[rows, nodes] | (tops(ceilings) & ~is_peak[rows, around].any(axis=0))
    rows, nodes, around = rows[keep], nodes[keep], around[:, keep]
    coordinates = bank.coordinates[nodes]
    if (around == nodes).all():
        return rows, nodes, coordinates, heights[rows, nodes]
    # At the end of a track the parabola goes through the last three nodes.
    middle = np.where(around[0] == nodes, around[2], np.where(around[2] == nodes, around[0], nodes))
    trio = np.array([bank.neighbours[0, middle], middle, bank.neighbours[1, middle]])
    position, height = _parabola(
        bank.coordinates[trio, 0], heights[rows, trio], *bank.coordinates[around[::2], 0]
    )
    usable = (heights[rows, trio] > 0).all(axis=0) & (height > heights[rows, nodes]) & is_peak[rows, nodes]
    position = bank.snap(np.where(usable, position, coordinates[:, 0]))
    height = np.where(
        usable,
        _parabola(bank.coordinates[trio, 0], heights[rows, trio], position, position)[1],
        heights[rows, nodes],
    )
    coordinates[:, 0] = position
    return rows, nodes, coordinates, np.maximum(height, heights[rows, nodes])


def climb(
    fit: Callable[[Trials], Fitted], bank: Bank, trials: Trials, delta: Floats
) -> tuple[Trials, Fitted]:
    """Move each trial, whose ΔC is `delta`, to the top of its peak by exact refits."""
    coordinates, count = trials.coordinates.copy(), len(delta)
    best = Fitted(delta.copy(), np.zeros((count, 0)), *np.zeros((2, count), bool))
    step = np.ptp(bank.coordinates[bank.neighbours[:, trials.nodes], 0], axis=0) * 0.3
    active = np.flatnonzero(step > 0)

    def probe(chosen: Ints, positions: Floats) -> Floats:
        moved = coordinates[chosen]
        moved[:, 0] = positions
        fitted = fit(trials.take(chosen)._replace(coordinates=moved))
        best.retried[chosen[fitted.retried]] = best.failed[chosen[fitted.failed]] = True
        return fitted.delta

    for _ in range(_MAX_ROUNDS):
        if not len(active):
            break
        low, high = bank.limits[:, trials.nodes[active]]
        here, before = coordinates[active, 0], best.delta[active]
        # Beside the end of a track, both probes go inward.
        offsets = np.array(
            [np.where(here - step[active] < low, 0.5, -1), np.where(here + step[active] > high, -0.5, 1)]
        )
        sides = bank.snap(np.clip(here + offsets * step[active], low, high))
        places = np.vstack([here, sides])
        values = np.vstack([before, probe(np.tile(active, 2), sides.ravel()).reshape(2, -1)])
        top, predicted_decrease = _parabola(
            places,
            values,
            np.maximum(here - 2 * step[active], low),
            np.minimum(here + 2 * step[active], high),
        )
        top, reached, worth = (
            bank.snap(top),
            np.zeros(len(active)),
            np.flatnonzero(predicted_decrease > values.max(axis=0) + _GAIN / 4),
        )
        reached[worth] = probe(active[worth], top[worth])
        places, values = np.vstack([places, top]), np.vstack([values, reached])
        winner = values.argmax(axis=0), np.arange(len(active))
        coordinates[active, 0], best.delta[active] = places[winner], values[winner]
        travelling = np.abs(places[winner] - here) > 0.99 * step[active]
        surprised = np.abs(predicted_decrease - values[winner]) > _GAIN
        blunt = (values[winner] - values[1:3].min(axis=0) > _BLUNT) & (bank.cells is None)
        step[active] *= np.where(travelling, 1.0, 0.35)
        active = active[blunt | ((values[winner] > before + _GAIN) & (travelling | surprised))]
    return trials._replace(coordinates=coordinates), best


def _parabola(x: Floats, y: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The highest point within [low, high] of the parabola through three points, if they differ."""
    with np.errstate(all="ignore"):
        slope = (y[1] - y[0]) / (x[1] - x[0])
        bend = ((y[2] - y[1]) / (x[2] - x[1]) - slope) / (x[2] - x[0])
        uphill = np.where(slope + bend * (low + high - x[0] - x[1]) > 0, high, low)
        top = np.clip(np.where(bend < 0, (x[0] + x[1]) / 2 - slope / (2 * bend), uphill), low, high)
        height = y[0] + (top - x[0]) * (slope + bend * (top - x[1]))
    return np.where(np.isfinite(height), top, low), np.where(np.isfinite(height), height, np.nan)
