"""At every node: how strong a line do the data allow, and how strong must one be for a given ΔC?

A refit of the whole spectrum at every node costs nodes × bins. So each line is first fitted only where it
reaches, which tells the refit where to begin. A large search refits only where the continuum's response
matters.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.inference.crossings import Crossings, Status, find_crossings
from specodds.lines.chunks import chunks
from specodds.lines.equivalent_widths import SearchedWidth
from specodds.lines.nearby import Nearby, Noiseless
from specodds.lines.refitted import Refitted
from specodds.lines.search import Search
from specodds.progress import counted

_AFFORDABLE = 5_000_000  # nodes × bins, up to which every node is refitted
_LINEAR_SHARE = 0.1  # of a ΔC: the most that the continuum's linear step may supply to a local fit
_FARTHEST = 8.0  # times the size that Gaussian noise would need, with a count more for each unit of ΔC
_WIDTH_ACCURACY = 0.005
_WIDEST = 100.0  # times its first guess, beyond which an equivalent width counts as unbounded
_DEEPENINGS = 12  # times that a dip may go on, once an absorber has given it more room
_FAINT = 0.1  # of a line's standard error
_BOUND_ACCURACY, _ACCURACY = 0.003, 0.01  # of the root of ΔC

Solver = Callable[[Nearby | Refitted, Floats], tuple[Floats, Bools]]
"""The sizes at which some lines change the statistic by so much, and which are known. It is given the sizes
that they are near, or NaN."""


class Solved(NamedTuple):
    lines: Nearby | Refitted
    sizes: Floats
    """The magnitudes of their norms; NaN where there is none, or where it is left to a later part."""


def upper_bounds(
    search: Search, nodes: Ints, sign: int, rise: float, width: SearchedWidth | None = None
) -> tuple[Floats, Floats]:
    """The norms beyond the best at which the data's statistic is higher by `rise`; NaN where a fit failed.

    A dip stops at the deepest that there can be. What the data allow at any size has NaN.
    With the norms comes the continuum that is refitted at each. With a `width`, the fits hold that, and the
    norms are those that give it on the null's continuum.
    """
    continua = np.repeat(search.continuum[None], len(search.bank.track), axis=0)

    def solve(lines: Nearby | Refitted, near: Floats) -> tuple[Floats, Bools]:
        best, rows = lines.best(), np.arange(len(lines.nodes))
        gaussian = search.norm_errors[lines.nodes] * math.sqrt(rise)
        guesses = np.where(near > best + _FAINT * gaussian, near - best, gaussian)
        is_open = width is not None and sign > 0  # where the continuum may vanish
        steps = _steps_to(rise, lines, rows, best, guesses, _WIDEST * (best + gaussian) if is_open else np.inf)
        if isinstance(lines, Refitted):  # a local fit holds only where the continuum hardly moves
            for _ in range(_DEEPENINGS if sign < 0 and not (width or search.hypothesis.is_factor) else 0):
                if not len(rows := lines.deepened(rows[steps.status[rows] == Status.LIMIT])):
                    break
                further = _steps_to(rise, lines, rows, best[rows], 2 * steps.distance[rows])
                steps.distance[rows], steps.status[rows] = further
            continua[lines.nodes] = lines.continua
        is_unbounded = (steps.status == Status.LIMIT) & (search.hypothesis.is_factor or is_open)
        return np.where(is_unbounded, np.nan, best + steps.distance), steps.known

    return _norms(search, nodes, sign, _in_parts(search, nodes, sign, rise, solve, width)), continua[nodes]


def width_bounds(
    search: Search, nodes: Ints, sign: int, rise: float, norms: Floats, continua: Floats
) -> Floats:
    """Given those `upper_bounds`, the norms whose equivalent widths on the null's continuum are at theirs."""
    width, change = SearchedWidth(search), np.ones(len(nodes))
    moved = (continua != search.continuum).any(axis=1)
    with np.errstate(all="ignore"):
        change[moved] = width.per_norm(continua[moved], nodes[moved])
        change[moved] /= width.per_norm(search.continuum, nodes[moved])
        scatter = np.fmax(width.scatter(nodes), np.abs(np.log(change)) / math.sqrt(rise))
    # By how much, to second order, a fit that holds the width goes beyond one that holds the flux.
    shortfall = scatter**2 / 2 * np.maximum(np.abs(norms) / search.norm_errors[nodes] / math.sqrt(rise), 1.0)
    sizes = sign * norms * np.where(np.isfinite(change), change, np.nan)
    if (loose := np.isfinite(sizes) & (shortfall > _WIDTH_ACCURACY)).any():
        held, _ = upper_bounds(search, nodes[loose], sign, rise, width)
        sizes[loose] = np.maximum(sign * held, sizes[loose])
    return sign * sizes


def _steps_to(
    rise: float,
    lines: Nearby | Refitted,
    rows: Ints,
    best: Floats,
    guesses: Floats,
    room: Floats | float = np.inf,
) -> Crossings:
    return find_crossings(
        lambda own, step: lines.rise(rows[own], best[own] + step),
        np.full(len(rows), math.sqrt(rise)),
        guesses,
        accuracy=_BOUND_ACCURACY,
        resolution=_BOUND_ACCURACY,
        room=np.clip(lines.most[rows] - best, 0.0, room),
    )


def injected_norms(
    search: Search, nodes: Ints, sign: int, delta: float, near: Floats | None = None
) -> Floats:
    """Of the lines that give `delta` in spectra without noise, whose ΔC is the median. No dip may be deep
    enough. Some may be known to lie `near` these norms."""
    parts = _in_parts(search, nodes, sign, delta, _solver(search, sign, delta), near=near)
    return _norms(search, nodes, sign, parts)


def false_lines(search: Search, nodes: Ints, sign: int, delta: float) -> Iterator[Noiseless]:
    """Spectra with those lines, roughly, and the null's fits to them; a few nodes at a time.

    Where the null takes up most of a line, a faint one shows what is left of it. A factor is taken to first
    order.
    """
    solve = _solver(search, sign, delta)
    for part in _of_like_reach(search, nodes):
        sizes, known = solve(nearby := Nearby(search, part, sign), np.full(len(part), np.nan))
        if len(rest := np.flatnonzero(~(known & (nearby.linear < delta)))):
            sizes[rest] = np.fmin(_FAINT * search.norm_errors[part[rest]], _FAINT * nearby.most[rest])
            nearby.misfit(rest, sizes[rest])
        spectra = nearby.noiseless(np.nan_to_num(sizes))
        yield Noiseless._make(array[np.isfinite(sizes)] for array in spectra)


def _solver(search: Search, sign: int, delta: float) -> Solver:
    poisson = all(segment.statistic.kind.is_poisson for segment in search.null.segments)

    def solve(lines: Nearby | Refitted, near: Floats) -> tuple[Floats, Bools]:
        goals = np.full(len(lines.nodes), math.sqrt(delta))
        gaussian, counts = search.norm_errors[lines.nodes] * goals, delta / search.bank.yields[lines.nodes]
        # Beside a line of the null, which takes up ever more of a stronger one, no size may be enough.
        room = np.minimum(lines.most, _FARTHEST * (gaussian + counts))
        if search.hypothesis.polarity < 0:  # it saturates, and so may need far more
            room = lines.most
        guesses = gaussian + counts / 6 * (sign > 0 and poisson)  # the next term of the Poisson series
        guesses = np.where(near > 0, near, guesses)
        found = find_crossings(
            lines.misfit, goals, guesses, accuracy=_ACCURACY, resolution=_ACCURACY / 10, room=room
        )
        # Where a fit's own noise leaps over the goal, the size is known too.
        return np.where(found.status <= Status.JUMP, found.distance, np.nan), found.known

    return solve


def _norms(search: Search, nodes: Ints, sign: int, parts: Iterator[Solved]) -> Floats:
    norms = np.empty(len(search.bank.track))
    for lines, sizes in parts:
        norms[lines.nodes] = sign * sizes
    return norms[nodes]


def _in_parts(
    search: Search,
    nodes: Ints,
    sign: int,
    delta: float,
    solve: Solver,
    width: SearchedWidth | None = None,
    near: Floats | None = None,
) -> Iterator[Solved]:
    """The lines that change the statistic by `delta`, some of which may be known to lie `near` these norms."""
    guesses, is_large = np.full(len(search.bank.track), np.nan), len(nodes) * search.null.bins > _AFFORDABLE
    guesses[nodes] = np.nan if near is None else np.abs(near)
    if not search.hypothesis.is_factor and (is_large or np.isnan(guesses).all()):
        for part in counted("fitting lines in each part of the band", [*_of_like_reach(search, nodes)]):
            sizes, known = solve(nearby := Nearby(search, part, sign, width), guesses[part])
            holds = known & (nearby.linear < _LINEAR_SHARE * delta) & is_large
            guesses[part] = np.where(np.isnan(guesses[part]) & (nearby.linear < delta), sizes, guesses[part])
            nodes = np.setdiff1d(nodes, part[holds])
            yield Solved(nearby, np.where(holds, sizes, np.nan))
    for chunk in counted("refitting each part of the band", chunks(len(nodes), search.null.bins)):
        lines = Refitted(search, nodes[chunk], sign, width)
        yield Solved(lines, solve(lines, guesses[lines.nodes])[0])


def _of_like_reach(search: Search, nodes: Ints) -> Iterator[Ints]:
    """`nodes` in parts that fit in memory. A part is as wide as its widest line."""
    octaves = np.ceil(np.log2(np.diff(search.setup.starts.astype(np.int64))[nodes])).astype(np.int64)
    for octave in np.unique(octaves).tolist():
        own = nodes[octaves == octave]
        yield from (own[chunk] for chunk in chunks(len(own), 4 * 2**octave))
