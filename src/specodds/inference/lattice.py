"""Starts for a batch of spectra, where a model has parameters that no descent would find: an edge's energy,
a second temperature.

Those are laid on a lattice. The model is linearised once at each node, so that one matrix product ranks the
nodes for a whole batch.
"""

from dataclasses import dataclass

import numpy as np

from specodds.arrays import Floats, spread_points
from specodds.compiled import inner_kernel
from specodds.engine.bounded_step import bounded_step, step_workspace
from specodds.engine.optimiser import holding, minimise
from specodds.engine.problem import Curvature, Problem
from specodds.exceptions import InputError
from specodds.inference.locations import location_grid
from specodds.inference.modes import values_across
from specodds.inference.sharp_features import bin_scores, sharp_starts
from specodds.models.layout import Layout

_LOCATION_NODES, _OTHER_NODES, _MAX_NODES = 160, 5, 1200
_STEP, _TOO_COARSE = 0.7, 1.4  # between locations, in a line's observed σ
_MAX_ELEMENTS = 100_000_000  # of the linearised models
_PICKS, _SHARP_PICKS = 3, 2
_APART = 0.04  # of a location's range; six times as much for other parameters


@dataclass(frozen=True, eq=False)
class Lattice:
    problem: Problem
    centre: Floats
    columns: list[int]
    source: Floats
    """The counts about which the spectra scatter."""
    x: Floats
    places: Floats
    """(nodes, dimensions): where each node lies, in units of what counts as apart."""
    changes: Floats
    """(nodes, 1 + free, bins): its counts less `source`, and their derivatives."""
    curvature: Curvature
    room: Floats
    """(2, nodes, free): how far each parameter may move."""
    coarse_grids: dict[int, Floats]
    """Of the lines that the instrument resolves more finely than the lattice does."""

    @classmethod
    def of(
        cls, problem: Problem, centre: Floats, columns: list[int], source: Floats, expected: Floats
    ) -> "Lattice":
        """Over `columns`. The other parameters are fitted, from `centre`, to the noiseless `expected`."""
        layout = problem.layout
        located = [index for index in columns if index in layout.columns_with("location")]
        grids = {index: location_grid(problem, index, _STEP, _LOCATION_NODES) for index in located}
        others = _OTHER_NODES if located else 6 * _OTHER_NODES
        fractions = _unit_lattice([len(grids[index]) if index in grids else others for index in columns])
        if len(fractions) * (1 + len(layout.free)) * problem.bins > _MAX_ELEMENTS:
            raise InputError(
                f"A search over {', '.join(layout.names[index] for index in columns)} needs too much memory "
                f"in {problem.bins:,} bins. Narrow --range, group the spectrum, or fix the parameter."
            )
        x = np.tile(centre, (len(fractions), 1))
        for index, own in zip(columns, fractions.T, strict=True):
            grid = grids.get(index)
            x[:, index] = _values(layout, index, own) if grid is None else grid[(own * len(grid)).astype(int)]
        bounds = holding(layout, x, columns)
        x = minimise(problem, x, expected, bounds=bounds, steps=20).x
        changes = np.nan_to_num(problem.predict(x, derive=True), copy=False)
        changes[:, 0] -= source
        places = fractions[:, np.isin(columns, located)] / _APART if located else fractions / (6 * _APART)
        coarse = {index: grid for index, grid in grids.items() if _misses_lines(problem, index, grid)}
        curvature = problem.curvature(x, expected)
        return cls(problem, centre, columns, source, x, places, changes, curvature, bounds - x, coarse)

    def starts(self, observations: Floats) -> Floats:
        """(tries, rows, free): each observation's most promising nodes that lie apart, and then its sharp
        features between the nodes."""
        slopes = bin_scores(self.problem, self.source, observations)[0]
        pulls = np.tensordot(slopes, self.changes, (1, 2))
        value = np.nan_to_num(_linear_minima(pulls, *self.curvature[:3], self.room), nan=np.inf)
        starts = []
        for _ in range(_PICKS):
            nodes = value.argmin(axis=1)
            starts.append(self.x[nodes])
            value[(np.abs(self.places - self.places[nodes, None]) < 1).all(axis=2)] = np.inf
        for index, grid in self.coarse_grids.items():
            tries = np.tile(starts[0], (_SHARP_PICKS, 1, 1))
            for row, observation in enumerate(observations[:, None]):
                sharp = sharp_starts(self.problem, self.centre, observation, index, grid, _SHARP_PICKS)
                tries[: len(sharp), row] = sharp
            starts += list(tries)
        return np.array(starts)


def _misses_lines(problem: Problem, index: int, grid: Floats) -> bool:
    """Whether a feature can hide between the nodes. An edge or a break, which has no width, is felt afar."""
    layout = problem.layout
    roles = {p.spec.role for p in layout.parameters.values() if p.component == layout.free[index].component}
    return "width" in roles and len(location_grid(problem, index, _TOO_COARSE, len(grid) + 1)) > len(grid)


def _unit_lattice(sizes: list[int]) -> Floats:
    """Points in the unit cube: a full grid of these sizes, if that is small enough."""
    if np.prod(sizes, dtype=float) > _MAX_NODES:
        return spread_points(_MAX_NODES, len(sizes))
    return (np.indices(sizes).reshape(len(sizes), -1).T + 0.5) / sizes


def _values(layout: Layout, index: int, fractions: Floats) -> Floats:
    spec, (low, high) = layout.free[index].spec, layout.typical[:, index]
    if spec.logarithmic and spec.role != "width":  # the band still feels values beyond the typical ones
        low, high = np.clip([low / 5, high * 5], *layout.bounds[:, index])
    return values_across(low, high, fractions, logarithmic=high > 3 * low)


def _linear_minima(pulls: Floats, value: Floats, gradient: Floats, fisher: Floats, room: Floats) -> Floats:
    """(rows, nodes): the minimum of each node's quadratic, up to a constant for each row."""
    size, out = gradient.shape[1], np.empty(pulls.shape[:2])
    _minimise_nodes(pulls, value, gradient, fisher, room, np.empty((2, size)), step_workspace(size), out)
    return out


@inner_kernel
def _minimise_nodes(
    pulls: Floats,
    value: Floats,
    gradient: Floats,
    fisher: Floats,
    room: Floats,
    vectors: Floats,
    work: Floats,
    out: Floats,
) -> None:
    size, slope, step = gradient.shape[1], vectors[0], vectors[1]
    for row in range(len(out)):
        for node in range(len(value)):
            for p in range(size):
                slope[p] = gradient[node, p] + pulls[row, node, 1 + p]
            fall = bounded_step(size, slope, fisher[node], room[0, node], room[1, node], 0.0, step, work)
            out[row, node] = value[node] + 2 * pulls[row, node, 0] - fall
