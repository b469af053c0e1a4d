"""Find a scan's peaks, and their positions between the nodes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from specodds.arrays import Bools, Floats, Ints
from specodds.lines.bank import Bank
from specodds.lines.line_fit import Fitted, Trials

Fit = Callable[[Trials, Floats], Fitted]

_GAIN = 0.02  # of ΔC, below which a climb stops
_BLUNT = 4.0  # probes this far below the top of a strong line are too far apart to place it
_MAX_ROUNDS = 12


def vertices(
    bank: Bank, rows: Ints, nodes: Ints, heights: Floats, ceilings: Floats
) -> tuple[Ints, Floats, Floats]:
    """The local maxima of `heights`, and of `ceilings` away from those. Both are given at some nodes of some
    rows, in order, and are 0 elsewhere.

    Returns their places among those, and the coordinates and heights at the top of each one's parabola.
    """
    keys, own = np.append(rows * len(bank.track) + nodes, -1), np.flatnonzero(heights)

    def at(curve: NDArray[Any], places: Ints) -> NDArray[Any]:
        """In the rows of `own`."""
        wanted = rows[own] * len(bank.track) + places
        found = np.searchsorted(keys[:-1], wanted)
        return np.where(keys[found] == wanted, np.append(curve, 0)[found], 0)

    around = np.array([bank.neighbours[0, nodes[own]], nodes[own], bank.neighbours[1, nodes[own]]])

    def tops(curve: Floats) -> Bools:
        before, here, after = at(curve, around)
        return ((here > before) | (around[0] == around[1])) & (here >= after)

    is_peak = np.zeros(len(heights), bool)
    is_peak[own] = tops(heights)
    keep = is_peak[own] | (tops(ceilings) & ~at(is_peak, around).any(axis=0))
    own, nodes, around = own[keep], around[1, keep], around[:, keep]
    coordinates = bank.coordinates[nodes]
    if (around == nodes).all():
        return own, coordinates, heights[own]
    # At the end of a track the parabola goes through the last three nodes.
    middle = np.where(around[0] == nodes, around[2], np.where(around[2] == nodes, around[0], nodes))
    trio = np.array([bank.neighbours[0, middle], middle, bank.neighbours[1, middle]])
    places, values, least = bank.coordinates[trio, 0], at(heights, trio), heights[own]
    position, height = _parabola(places, values, *bank.coordinates[around[::2], 0])
    usable = (values > 0).all(axis=0) & (height > least) & is_peak[own]
    position = bank.snap(np.where(usable, position, coordinates[:, 0]))
    height = np.where(usable, _parabola(places, values, position, position)[1], least)
    return own, bank.moved(nodes, position), np.maximum(height, least)


def climb(
    fit: Fit,
    bank: Bank,
    limits: Floats,
    trials: Trials,
    delta: Floats,
    ends: Floats,
    wanted: Callable[[], Bools] | None = None,
) -> Trials:
    """Move each trial, whose ΔC is `delta`, to the top of its peak by exact refits, within its node's
    `limits`. The `ends` of its fit follow it there. `wanted` says which tops still matter.

    Each round probes three places in one batch, around the top of the last round's parabola.
    """
    coordinates, best, centres = trials.coordinates.copy(), delta.copy(), trials.coordinates[:, 0].copy()
    step = np.ptp(bank.coordinates[bank.neighbours[:, trials.nodes], 0], axis=0) * 0.3
    active = np.flatnonzero(step > 0)
    for _ in range(_MAX_ROUNDS):
        if not len(active):
            break
        low, high = limits[:, trials.nodes[active]]
        here, before, centre, reach = coordinates[active, 0], best[active], centres[active], step[active]
        # Beside the end of a track, both outer probes go inward.
        offsets = (
            0 * centre,
            np.where(centre - reach < low, 0.5, -1),
            np.where(centre + reach > high, -0.5, 1),
        )
        places, values = bank.snap(np.clip(centre + offsets * reach, low, high)), np.tile(before, (3, 1))
        probes = trials.take(owners := active[np.nonzero(new := places != here)[1]])
        fitted = fit(probes._replace(coordinates=bank.moved(probes.nodes, places[new])), ends[owners])
        values[new] = fitted.delta

        winner, gain = values.argmax(axis=0), values.max(axis=0) - before
        coordinates[active, 0] = np.where(gain > 0, np.choose(winner, places), here)
        best[active] += np.maximum(gain, 0.0)
        won = ((np.arange(3)[:, None] == winner) & (gain > 0))[new]
        ends[owners[won]] = fitted.ends[won]
        top, height = _parabola(places, values, *np.clip([centre - 2 * reach, centre + 2 * reach], low, high))
        worth = height > best[active] + _GAIN / 4
        centres[active] = np.where(worth, top, coordinates[active, 0])
        travelling = np.abs(centres[active] - centre) > 0.99 * reach
        blunt = (best[active] - values[1:].min(axis=0) > _BLUNT) & (bank.cells is None)
        step[active] *= np.where(travelling, 1.0, 0.35)
        active = active[worth | blunt | (travelling & (gain > _GAIN))]
        active = active[wanted()[active]] if wanted else active
    return trials._replace(coordinates=bank.moved(trials.nodes, coordinates[:, 0]))


def _parabola(x: Floats, y: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The highest point within [low, high] of the parabola through three points, if they differ."""
    with np.errstate(all="ignore"):
        slope = (y[1] - y[0]) / (x[1] - x[0])
        bend = ((y[2] - y[1]) / (x[2] - x[1]) - slope) / (x[2] - x[0])
        uphill = np.where(slope + bend * (low + high - x[0] - x[1]) > 0, high, low)
        top = np.clip(np.where(bend < 0, (x[0] + x[1]) / 2 - slope / (2 * bend), uphill), low, high)
        height = y[0] + (top - x[0]) * (slope + bend * (top - x[1]))
    return np.where(np.isfinite(height), top, low), np.where(np.isfinite(height), height, np.nan)
