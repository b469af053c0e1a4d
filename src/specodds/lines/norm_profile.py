"""The norms at which a line's fit to the data is worse than its best by a given amount."""

from collections.abc import Callable

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.engine.optimiser import PRECISE, holding
from specodds.engine.refit import Refits
from specodds.inference.crossings import Heights, find_crossings
from specodds.lines.line_fit import Fitted, Trials
from specodds.lines.nearby import LINEAR_SHARE, Nearby, local_parts
from specodds.lines.search import Search

_CHUNK_ELEMENTS = 1 << 19
_ACCURACY = 0.003  # of the root of the statistic's rise, and of a step to where it jumps


def fit_data(search: Search, nodes: Ints, coordinates: Floats, norms: Floats) -> Fitted:
    """Fit the data with lines at `coordinates`, near `nodes`, from `norms`, whose signs they keep."""
    observed, zeros = search.null.observed, np.zeros(len(nodes))
    nulls = Refits(search.continuum[None], search.null.value(search.continuum[None]), *np.zeros((2, 1), bool))
    trials = Trials(0 * nodes, nodes, coordinates, norms * search.bank.yields[nodes], zeros, zeros)
    return search.fit_lines(trials, observed, nulls, 1000 * PRECISE)


def norm_ends(search: Search, nodes: Ints, best: Floats, rises: Floats, direction: int, sign: int) -> Floats:
    """From each row of `best`, an x of the alternative, move the norm in `direction` until the statistic,
    with all else refitted, has risen by `rises`. A norm stops at 0, and at the deepest absorption there can
    be. NaN where the search or its last fit did not converge."""
    hypothesis, fitter = search.hypothesis, search.fit_lines
    amplitude, size = hypothesis.amplitude, len(hypothesis.layout.free)
    profiles, guarded = (
        hypothesis.profiles(search.continuum, best[:, size:]),
        search.guarded[nodes] & (sign > 0),
    )
    seen = (
        fitter.with_features(search.null.observed, profiles * guarded[:, None])
        if hypothesis.featured
        else search.null.observed
    )
    start, lowest = best[:, amplitude], fitter.refit.reduced.value(best, seen)
    if direction == sign:
        room = (
            np.full(len(best), np.inf)
            if sign > 0
            else fitter.deepest(search.continuum[None], profiles) + start
        )
    else:
        room = np.abs(start)
    x = best.copy()

    def height_at(active: Ints, step: Floats) -> Heights:
        trial = x[active]
        trial[:, amplitude] = start[active] + direction * step
        bounds = holding(hypothesis.layout, trial, [amplitude])
        bounds[:, ~guarded[active], amplitude + 1 :] = 0.0
        safe = trial.copy()  # a dip that is too deep for this row's continuum still fits on the null's
        safe[:, :amplitude] = search.continuum
        rows = active if len(seen) > 1 else 0 * active
        fits = fitter.refit(trial, seen, rows, bounds, fallback=safe, walled=sign < 0)
        x[active] = fits.x
        return Heights(np.sqrt(np.maximum(fits.value - lowest[active], 0.0)), fits.failed)

    return start + direction * _steps(height_at, rises, search.norm_errors[nodes], room)


def upper_bounds(search: Search, nodes: Ints, rise: float, sign: int) -> Floats:
    """At each of the rising `nodes`, the norm beyond its best at which the statistic is higher by `rise`.

    NaN where a fit failed.
    """
    bounds = np.full(len(nodes), np.nan)
    for part in local_parts(search, nodes):
        bounds[np.searchsorted(nodes, part)] = _local_bounds(search, part, rise, sign)
    left, step = np.flatnonzero(np.isnan(bounds)), max(_CHUNK_ELEMENTS // search.null.bins, 1)
    for top in range(0, len(left), step):
        part = nodes[left[top : top + step]]
        best = fit_data(search, part, search.bank.coordinates[part], sign * 1e-6 * search.norm_errors[part])
        ends = norm_ends(search, part, best.x, np.full(len(part), rise), sign, sign)
        bounds[left[top : top + step]] = np.where(best.failed, np.nan, ends)
    return bounds


def _local_bounds(search: Search, nodes: Ints, rise: float, sign: int) -> Floats:
    """NaN where a local fit does not hold."""
    lines, yields = Nearby(search, nodes, sign, search.null.observed), search.bank.yields[nodes]
    best = lines.best()
    linear = best.linear.copy()

    def height_at(active: Ints, step: Floats) -> Heights:
        fits = lines.held(active, best.counts[active] + sign * step)
        linear[active] = fits.linear
        return Heights(np.sqrt(np.maximum(best.fall[active] - fits.fall, 0.0)))

    room = lines.most - np.abs(best.counts)
    steps = _steps(height_at, np.full(len(nodes), rise), search.norm_errors[nodes] * yields, room)
    return np.where(linear < LINEAR_SHARE * rise, (best.counts + sign * steps) / yields, np.nan)


def _steps(
    height_at: Callable[[Ints, Floats], Heights], rises: Floats, errors: Floats, room: Floats
) -> Floats:
    """For each row, the step of at most `room` at which the statistic has risen by `rises`."""
    goals = np.sqrt(np.maximum(rises, 0.0))
    return find_crossings(
        height_at, goals, errors * goals, accuracy=_ACCURACY, resolution=_ACCURACY, room=np.maximum(room, 0.0)
    ).distance
