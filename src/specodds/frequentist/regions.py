"""Profiles of one parameter and joint regions of two."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from specodds.arrays import Bools, Floats, Ints, read_only
from specodds.engine.confidence import confidence, delta_statistic, probability_to_sigma
from specodds.engine.parallel import Runner, whole_number
from specodds.exceptions import InputError, UntrustworthyError
from specodds.frequentist.checked_fit import AnyFit
from specodds.frequentist.lower_minimum import adopting_lower_minima
from specodds.frequentist.region_result import Axis, Level, Region, Span
from specodds.inference.crossings import Heights, find_crossings
from specodds.inference.profile import Profile
from specodds.inference.profile_grid import Grid, Nodes
from specodds.models.layout import Layout
from specodds.progress import stage

MAX_STEPS = {1: 10_001, 2: 501}
"""On each axis, by the number of axes."""
_DEFAULT_STEPS = {1: (101, 401, 1601), 2: (41, 101)}  # the first that resolves the innermost level
_RESOLVED = {1: 10, 2: 50}  # nodes inside it
_MAX_WIDENINGS = 3
_MAX_FAILED = 0.02
_SPAN_ACCURACY = 2e-3  # of √Δstatistic, relative; the refits are no more exact


class _Request(NamedTuple):
    columns: list[int]
    probabilities: list[float]
    ranges: dict[int, tuple[float, float]]
    steps: list[list[int]]
    """The grids to try in turn."""
    logarithmic: Bools
    hold: bool


@stage("mapping the region")
def region(
    fit: AnyFit,
    parameters: Sequence[str],
    sigma: float | Sequence[float] | None,
    level: float | Sequence[float] | None,
    ranges: Mapping[str, tuple[float, float]] | None,
    steps: int | Sequence[int] | None,
    log: str | Sequence[str],
    hold: bool,
    runner: Runner,
) -> Region[AnyFit]:
    """See `Fit.region`."""
    layout = fit.problem.layout
    columns = _columns(layout, parameters)
    in_logs = [_axis_column(layout, columns, name) for name in ([log] if isinstance(log, str) else log)]
    request = _Request(
        columns,
        _probabilities(level, sigma),
        dict(_range(layout, columns, name, ends) for name, ends in (ranges or {}).items()),
        _steps(steps, len(columns)),
        np.isin(columns, in_logs),
        hold,
    )
    return adopting_lower_minima(fit, lambda best, improvement: _map(best, request, runner, improvement))


def _map(fit: AnyFit, request: _Request, runner: Runner, improvement: float) -> Region[AnyFit]:
    columns = request.columns
    others = [] if request.hold else [column for column in range(len(fit.x)) if column not in columns]
    grid = Grid(Profile(fit.problem, fit.x, fit.deviance), columns, others, runner)
    deltas = [delta_statistic(probability, len(columns)) for probability in request.probabilities]
    axes, nodes = _resolved_grid(grid, request, deltas[0], deltas[-1])
    near = nodes.delta < 2 * deltas[-1]
    if (failed := np.count_nonzero(nodes.failed & near)) > _MAX_FAILED * near.sum():
        raise UntrustworthyError(
            f"The refits at {failed} nodes in or near the region did not converge. Fix or bound the "
            "parameters that the data do not constrain, or hold the others."
        )
    delta = read_only(nodes.delta.reshape([len(axis.values) for axis in axes]))
    holds_best = all(axis.holds(fit[axis.name]) for axis in axes)
    profiled = [_spans(grid, nodes, rise) if len(axes) == 1 else ((), 0) for rise in deltas]
    levels = tuple(
        Level(
            probability,
            probability_to_sigma(probability),
            rise,
            _bounds_met(grid, nodes.x[nodes.delta < rise]),
            holds_best and not _open_ends(grid, axes, delta, rise).any(),
            spans,
        )
        for probability, rise, (spans, _) in zip(request.probabilities, deltas, profiled, strict=True)
    )
    unconverged = int(nodes.failed.sum()) + sum(lost for _, lost in profiled)
    return Region(fit, axes, delta, levels, request.hold, improvement, unconverged)


def _resolved_grid(
    grid: Grid, request: _Request, inner: float, outer: float
) -> tuple[tuple[Axis, ...], Nodes]:
    """Widen the automatic ranges until they hold the `outer` level; refine until the `inner` is resolved."""
    layout, columns = grid.profile.problem.layout, grid.columns
    for column in np.array(columns)[request.logarithmic]:
        if not request.ranges.get(column, (grid.profile.x[column],))[0] > 0:
            raise InputError(
                f"A logarithmic axis needs positive values of {layout.names[column]}. Give it a range above "
                "zero, or use a linear axis."
            )
    automatic = np.array([column not in request.ranges for column in columns])
    ends = np.zeros((len(columns), 2))
    if automatic.any():
        ends = grid.enclosing_ranges(outer, request.logarithmic & automatic)
    for column, given in request.ranges.items():
        ends[columns.index(column)] = given
    sizes, widenings = list(request.steps), 0
    while True:
        axes = tuple(
            _axis(layout, *settings)
            for settings in zip(columns, ends, sizes[0], request.logarithmic, strict=True)
        )
        nodes = grid.nodes([axis.values for axis in axes])
        # The grid can follow a valley further than the search for the ranges, which starts at the best fit.
        short = _open_ends(grid, axes, nodes.delta.reshape(sizes[0]), outer) & automatic[:, None]
        wider = np.where(short, grid.widened(ends, request.logarithmic), ends)
        inside = np.count_nonzero(nodes.delta < inner)
        if widenings < _MAX_WIDENINGS and (wider != ends).any():
            ends, widenings = wider, widenings + 1
        elif len(sizes) > 1 and inside < _RESOLVED[len(axes)] and (inside or len(axes) == 1):
            sizes.pop(0)  # but a finer plane is costly, and would not resolve a level that this one misses
        else:
            return axes, nodes


def _axis(layout: Layout, column: int, ends: Floats, steps: int, logarithmic: bool) -> Axis:
    parameter, spaced = layout.free[column], np.geomspace if logarithmic else np.linspace
    values = read_only(np.asarray(spaced(ends[0], ends[1], steps), dtype=float))
    return Axis(parameter.name, parameter.spec.unit, values, bool(logarithmic))


def _open_ends(grid: Grid, axes: Sequence[Axis], delta: Floats, rise: float) -> Bools:
    """(axes, 2): the sides of the grid that the level crosses, other than at a bound."""
    bounds = grid.profile.problem.layout.bounds[:, grid.columns].T
    lowest = [[delta.take(end, axis=number).min() for end in (0, -1)] for number in range(len(axes))]
    return (np.array(lowest) < rise) & (np.array([axis.values[[0, -1]] for axis in axes]) != bounds)


def _bounds_met(grid: Grid, inside: Floats) -> tuple[str, ...]:
    layout = grid.profile.problem.layout
    met = (np.vstack([grid.profile.x, inside]) == layout.bounds[:, None]).any(axis=(0, 1))
    return tuple(layout.names[column] for column in grid.columns + grid.refitted if met[column])


def _spans(grid: Grid, nodes: Nodes, rise: float) -> tuple[tuple[Span, ...], int]:
    """Where a profile lies below `rise`, and how many of those ends could not be found between their nodes.

    Such an end is left open at the last node that is inside, as one on the grid's edge is.
    """
    (column,) = grid.columns
    x, heights = nodes.x, np.sqrt(nodes.delta / rise)
    if x[0, column] < grid.profile.x[column] < x[-1, column]:
        place = np.searchsorted(x[:, column], grid.profile.x[column])
        x, heights = np.insert(x, place, grid.profile.x, axis=0), np.insert(heights, place, 0.0)
    changes: Ints = np.flatnonzero(np.diff(np.r_[False, heights < 1, False])).reshape(-1, 2)
    inside, outside = (changes - np.array([0, 1])).ravel(), (changes - np.array([1, 0])).ravel()
    ends, between = x[inside, column], np.flatnonzero((outside >= 0) & (outside < len(x)))
    on_bound = np.isin(ends, grid.profile.problem.layout.bounds[:, column])
    inside, outside = inside[between], outside[between]
    steps = x[outside, column] - x[inside, column]

    def heights_at(rows: Ints, shares: Floats) -> Heights:
        start = x[inside[rows]]
        start[:, column] += shares * steps[rows]
        found = grid.descend(start)
        return Heights(np.sqrt(found.delta / rise), found.failed)

    # The root of the rise is nearly straight between nodes, unless the outer one is impossible.
    climbs = heights[outside] - heights[inside]
    guesses = np.where(np.isfinite(climbs), (1 - heights[inside]) / climbs, 0.5)
    found = find_crossings(
        heights_at,
        np.ones(len(between)),
        guesses,
        accuracy=_SPAN_ACCURACY,
        resolution=_SPAN_ACCURACY,
        start_height=heights[inside],
        beyond=1.0,
    )
    ends[between] += np.nan_to_num(found.distance) * steps
    on_bound[between] = False
    crossed = np.isin(np.arange(len(ends)), between[found.known])
    kinds = np.select([crossed, on_bound], ["crossing", "bound"], "edge")
    spans = map(Span, ends[::2].tolist(), ends[1::2].tolist(), kinds[::2].tolist(), kinds[1::2].tolist())
    return tuple(spans), int(np.count_nonzero(~found.known))


def _columns(layout: Layout, parameters: Sequence[str]) -> list[int]:
    if len(parameters) not in (1, 2) or not all(isinstance(name, str) for name in parameters):
        raise InputError(
            f"Name one parameter for a profile, or two for a region. Free are: {', '.join(layout.names)}."
        )
    names = [layout.find(name) for name in parameters]
    for name in names:
        if tie := layout.parameters[name].tie:
            raise InputError(f"{name} is tied to {tie.target}, so it has no region. Name that one instead.")
        if name not in layout.names:
            raise InputError(f"{name} is fixed, so it has no region. Free it in the model with free(value).")
    if len(set(names)) < len(names):
        raise InputError(f"{names[0]} is named twice. Name two different parameters, or one for a profile.")
    return [layout.names.index(name) for name in names]


def _axis_column(layout: Layout, columns: list[int], name: str) -> int:
    axes = {layout.names[column]: column for column in columns}
    if layout.find(name) not in axes:
        raise InputError(f"{name} is not an axis of the region. Name {' or '.join(axes)}.")
    return axes[layout.find(name)]


def _range(
    layout: Layout, columns: list[int], name: str, ends: tuple[float, float]
) -> tuple[int, tuple[float, float]]:
    column = _axis_column(layout, columns, name)
    lower, upper = layout.bounds[:, column]
    if np.shape(ends) != (2,) or not -math.inf < ends[0] < ends[1] < math.inf:
        raise InputError(f"The range of {name} is {ends}. Give two finite numbers, the lower first.")
    if ends[0] < lower or ends[1] > upper:
        raise InputError(
            f"The range of {name}, {ends[0]:g} to {ends[1]:g}, passes its bounds, {lower:g} to {upper:g}. "
            "Narrow it, or widen the bounds with free(value, lower, upper)."
        )
    return column, (float(ends[0]), float(ends[1]))


def _probabilities(
    level: float | Sequence[float] | None, sigma: float | Sequence[float] | None
) -> list[float]:
    levels, sigmas = (np.ravel(() if given is None else given).tolist() for given in (level, sigma))
    if levels and sigmas:
        confidence(levels[0], sigmas[0])  # which refuses the two together
    if levels:
        return sorted({confidence(level=value) for value in levels})
    return sorted({confidence(sigma=value) for value in sigmas or (1, 2, 3)})


def _steps(steps: int | Sequence[int] | None, axes: int) -> list[list[int]]:
    if steps is None:
        return [[count] * axes for count in _DEFAULT_STEPS[axes]]
    counts = [whole_number("The number of steps", n, 3, MAX_STEPS[axes]) for n in np.ravel(steps).tolist()]
    if len(counts) not in (1, axes):
        raise InputError(f"{len(counts)} numbers of steps are given. Give one, or one for each parameter.")
    return [counts * (axes // len(counts))]
