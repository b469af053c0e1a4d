"""At every node: how strong a line do the data allow, and how strong must one be for a given ΔC?

A refit of the whole spectrum at every node costs nodes × bins. So each line is first fitted only where it
reaches, which tells the refit where to begin. A large search refits only where the continuum's response
matters. A refit's correction changes slowly, so a slight one is interpolated between nodes a σ apart.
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

_AFFORDABLE = 5_000_000  # nodes × bins, from which local fits may stand
_WORTH_SKIPPING, _STRIDE = 400_000, 3  # nodes × bins, from which one node in so many is refitted first
_SLIGHT, _ALIKE = 0.02, 0.01  # of a size: what such a refit may change, and beside its neighbour's change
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


class Bounds(NamedTuple):
    norms: Floats
    continua: Floats
    """At each bound."""
    is_refitted: Bools
    """Whether that continuum is a fit, and not one linear step."""


def upper_bounds(
    search: Search, nodes: Ints, sign: int, rise: float, width: SearchedWidth | None = None
) -> Bounds:
    """The norms beyond the best at which the data's statistic is higher by `rise`; NaN where a fit failed.

    A dip stops at the deepest that there can be. What the data allow at any size has NaN.
    With a `width`, the fits hold that, and the norms are those that give it on the null's continuum.
    """
    continua = np.repeat(search.continuum[None], len(search.bank.track), axis=0)
    is_refitted = np.zeros(len(continua), bool)

    def solve(lines: Nearby | Refitted, near: Floats) -> tuple[Floats, Bools]:
        best, rows = lines.best(), np.arange(len(lines.nodes))
        gaussian = search.norm_errors[lines.nodes] * math.sqrt(rise)
        guesses = np.where(near > best + _FAINT * gaussian, near - best, gaussian)
        is_open = width is not None and sign > 0  # where the continuum may vanish
        steps = _steps_to(
            rise, lines, rows, best, guesses, _WIDEST * (best + gaussian) if is_open else np.inf
        )
        if isinstance(lines, Refitted):  # a local fit holds only where the continuum hardly moves
            for _ in range(_DEEPENINGS if sign < 0 and not (width or search.hypothesis.is_factor) else 0):
                if not len(rows := lines.deepened(rows[steps.status[rows] == Status.LIMIT])):
                    break
                further = _steps_to(rise, lines, rows, best[rows], 2 * steps.distance[rows])
                steps.distance[rows], steps.status[rows] = further
        continua[lines.nodes], is_refitted[lines.nodes] = lines.continua, isinstance(lines, Refitted)
        is_unbounded = (steps.status == Status.LIMIT) & (search.hypothesis.is_factor or is_open)
        return np.where(is_unbounded, np.nan, best + steps.distance), steps.known

    return Bounds(_norms(search, nodes, sign, rise, solve, width), continua[nodes], is_refitted[nodes])


def width_bounds(search: Search, nodes: Ints, sign: int, rise: float, bounds: Bounds) -> Floats:
    """Given those `upper_bounds`, the norms whose equivalent widths on the null's continuum are at theirs."""
    width, (norms, continua, moved) = SearchedWidth(search), bounds
    slopes = width.slopes(nodes)
    with np.errstate(all="ignore"):
        change = np.exp(np.vecdot(slopes, continua - search.continuum))
        change[moved] = width.per_norm(continua[moved], nodes[moved])
        change[moved] /= width.per_norm(search.continuum, nodes[moved])
        scatter = np.fmax(width.scatter(slopes), np.abs(np.log(change)) / math.sqrt(rise))
    # By how much, to second order, a fit that holds the width goes beyond one that holds the flux.
    shortfall = scatter**2 / 2 * np.maximum(np.abs(norms) / search.norm_errors[nodes] / math.sqrt(rise), 1.0)
    sizes = sign * norms * np.where(np.isfinite(change), change, np.nan)
    if (loose := np.isfinite(sizes) & (shortfall > _WIDTH_ACCURACY)).any():
        held = upper_bounds(search, nodes[loose], sign, rise, width).norms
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
    return _norms(search, nodes, sign, delta, _solver(search, sign, delta), near=near)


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


def _norms(
    search: Search,
    nodes: Ints,
    sign: int,
    delta: float,
    solve: Solver,
    width: SearchedWidth | None = None,
    near: Floats | None = None,
) -> Floats:
    """Of the lines that change the statistic by `delta`. Some may be known to lie `near` these norms."""
    sizes, guesses = np.full((2, len(search.bank.track)), np.nan)
    guesses[nodes], left = np.nan if near is None else np.abs(near), nodes
    is_large = len(nodes) * search.null.bins > _AFFORDABLE
    if not search.hypothesis.is_factor and (is_large or np.isnan(guesses).all()):
        for part in counted("fitting lines in each part of the band", [*_of_like_reach(search, nodes)]):
            sizes[part], known = solve(nearby := Nearby(search, part, sign, width), guesses[part])
            guesses[part] = np.where(nearby.linear < delta, sizes[part], guesses[part])
            left = np.setdiff1d(left, part[known & (nearby.linear < _LINEAR_SHARE * delta) & is_large])

    def refit(own: Ints) -> None:
        for chunk in counted("refitting each part of the band", chunks(len(own), search.null.bins)):
            sizes[own[chunk]] = solve(Refitted(search, own[chunk], sign, width), guesses[own[chunk]])[0]

    if len(left) * search.null.bins > _WORTH_SKIPPING and np.isfinite(guesses[left]).any():
        refit(sampled := left[left % _STRIDE == 0])
        corrections = np.full(len(sizes), np.nan)
        corrections[sampled] = sizes[sampled] / guesses[sampled]
        left = left[left % _STRIDE > 0]
        sizes[left] = guesses[left] * _between(corrections, search.bank.track, left)
        left = left[np.isnan(sizes[left])]
    refit(left)
    return sign * sizes[nodes]


def _between(corrections: Floats, track: Ints, nodes: Ints) -> Floats:
    """Interpolated from the sampled node on each side, where both are slight and alike; else NaN."""
    ends = np.minimum(nodes - nodes % _STRIDE + np.array([[0], [_STRIDE]]), len(track) - 1)
    below, above = both = np.where(track[ends] == track[nodes], corrections[ends], np.nan)
    is_smooth = (np.abs(both - 1) < _SLIGHT).all(axis=0) & (np.abs(above - below) < _ALIKE)
    return np.where(is_smooth, below + (above - below) * (nodes % _STRIDE) / _STRIDE, np.nan)


def _of_like_reach(search: Search, nodes: Ints) -> Iterator[Ints]:
    """`nodes` in parts that fit in memory. A part is as wide as its widest line."""
    octaves = np.ceil(np.log2(np.diff(search.setup.starts.astype(np.int64))[nodes])).astype(np.int64)
    for octave in np.unique(octaves).tolist():
        own = nodes[octaves == octave]
        yield from (own[chunk] for chunk in chunks(len(own), 4 * 2**octave))
