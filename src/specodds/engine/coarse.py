"""Cheap stand-ins for a problem, on which a fit finds its way to the minimum.

Responses have many energies and channels to a resolution element. With about one of each to the σ of a line,
the likelihood keeps its shape and costs a tenth or less. A calorimeter's are merged far beyond that.
"""

from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from specodds.arrays import Floats, Ints
from specodds.data.binned import Scatter, outer_edges
from specodds.engine.emulator import true_type
from specodds.engine.imperfect_evaluators import WithGain, unshifted
from specodds.engine.narrow_lines import with_narrow_lines
from specodds.engine.pooling import pooled_bins, summing
from specodds.engine.problem import Fold, Problem, Segment
from specodds.engine.statistic_kinds import CHI2, CSTAT
from specodds.engine.statistics import Statistic
from specodds.instrument.matrix import SparseMatrix
from specodds.instrument.resolution import line_sigmas, resolved_bins, runs_of
from specodds.models.grids import Grid

POOLING_MARGIN = 20.0
"""Of the statistic. Pooling shifts two nearly equal minima against each other by far less."""
_LARGE = 1_000_000  # matrix elements
_COARSE_BINS, _LEAST_MERGED = 1000, 4
_ENERGY_STEP = 0.7  # of an unresolved line's σ
_WIDEST = 0.03  # of its energy: a continuum is nearly flat across such a bin
_LEAST_SAVING = 3.0  # factor in the size of the responses


class StandIns(NamedTuple):
    pooled: Problem
    """Energies and channels merged."""
    pooled_observation: Floats
    smoothed: Problem
    """Every channel, and the lines in full; but a calorimeter's continuum is on the merged energies."""
    resolved: bool
    """Whether `pooled` is cheaper and yet shows lines about as sharply as the instrument does."""


class _Merging(NamedTuple):
    """Where each merged energy and each pooled bin begins."""

    energies: Ints
    bins: Ints
    resolved: bool


def is_large(problem: Problem) -> bool:
    return any(_is_large(segment) for segment in problem.segments)


def stand_ins(problem: Problem, observation: Floats) -> StandIns:
    """Both are the problem itself where merging would save little."""
    mergings = [_merging(segment) for segment in problem.segments]
    size = sum(_response(segment).shape[0] * segment.bins for segment in problem.segments)
    if _LEAST_SAVING * sum(len(own.energies) * len(own.bins) for own in mergings) > size:
        return StandIns(problem, observation, problem, False)
    parts = zip(problem.segments, mergings, problem.slices, strict=True)
    pooled = replace(problem, segments=tuple(_pooled(s, own, observation[0, :, at]) for s, own, at in parts))
    pooled_observation = pooled.observed.copy()
    pooled_observation[:, 0, pooled.bins :] = observation[:, 0, problem.bins :]  # the penalties' measurements
    if all(own.resolved for own in mergings):
        return StandIns(pooled, pooled_observation, problem, True)
    apart = with_narrow_lines(problem, {p.component for p in problem.layout.parameters.values()})
    segments = [
        replace(s, folds=tuple(f if own.resolved or _has_width(f) else _merged(f, s, own) for f in s.folds))
        for s, own in zip(apart.segments, mergings, strict=True)
    ]
    return StandIns(pooled, pooled_observation, replace(problem, segments=tuple(segments)), False)


def _has_width(fold: Fold) -> bool:
    parts = fold.evaluator.model.components
    return any(spec.role == "width" for part in parts for spec in part.component_type.parameters)


def _is_sampled(fold: Fold) -> bool:
    """A user's function is called at points, between which wide bins could lose a feature."""
    kinds = (true_type(part.component_type) for part in fold.evaluator.model.components)
    return any(kind.foreign and kind.local for kind in kinds)


def _response(segment: Segment) -> SparseMatrix:
    return unshifted(segment.folds[0]).matrix


def _is_large(segment: Segment) -> bool:
    return _response(segment).stored.size > _LARGE


def _merging(segment: Segment) -> _Merging:
    binned, grid = segment.statistic.binned, unshifted(segment.folds[0]).evaluator
    energies, bins = np.arange(len(grid.lo)), np.arange(segment.bins)
    if grid.outer is None:  # a table
        return _Merging(energies, bins, True)
    steps = np.minimum(_ENERGY_STEP * line_sigmas(binned, grid.lo), _WIDEST * grid.hi)
    resolved = runs_of((grid.hi - grid.lo) / steps)
    size = len(energies) // _COARSE_BINS
    if len(resolved) > _COARSE_BINS and size >= _LEAST_MERGED and _is_large(segment):
        return _Merging(energies[::size], bins[:: max(len(bins) // _COARSE_BINS, 1)], False)
    is_sampled = any(map(_is_sampled, segment.folds))
    return _Merging(energies if is_sampled else resolved, resolved_bins(binned), True)


_matrices: WeakKeyDictionary[SparseMatrix, dict[tuple[bytes, bytes], SparseMatrix]] = WeakKeyDictionary()


def _summed(matrix: SparseMatrix, rows: csr_array | None, columns: csr_array | None) -> SparseMatrix:
    """A spectrum's many fits share the work."""
    known = _matrices.setdefault(matrix, {})
    key = b"" if rows is None else rows.indptr.tobytes(), b"" if columns is None else columns.indptr.tobytes()
    if key not in known:
        summed = matrix.stored.whole() if rows is None else matrix.stored.premultiplied(rows)
        known[key] = SparseMatrix((summed if columns is None else summed @ columns.T).sorted_indices())
    return known[key]


def _merged(fold: Fold, segment: Segment, merging: _Merging) -> Fold:
    """On the merged energies, if it has the grid for which they were chosen."""
    old, firsts = fold.evaluator, merging.energies
    if isinstance(old, WithGain):
        return replace(fold, evaluator=old.around(_merged(old.unshifted, segment, merging)))
    if len(firsts) == len(old.lo) or not np.array_equal(old.lo, unshifted(segment.folds[0]).evaluator.lo):
        return fold
    lo, hi = old.lo[firsts], np.maximum.reduceat(old.hi, firsts)
    shares = (old.hi - old.lo) / np.repeat(hi - lo, np.diff(firsts, append=len(old.lo)))
    grid = Grid(lo, hi, outer_edges(lo, hi) if merging.resolved else None)
    return Fold(old.remade(old.model, old.layout, grid), _summed(fold.matrix, summing(firsts, shares), None))


def _pooled(segment: Segment, merging: _Merging, observation: Floats) -> Segment:
    binned, firsts = segment.statistic.binned, merging.bins
    sums = summing(firsts, np.ones(segment.bins))
    counts, second = np.add.reduceat(observation[:2], firsts, axis=1)
    poisson, scatter = segment.statistic.kind.is_poisson, None
    variance = second + np.maximum(counts, 1) * segment.statistic.kind.has_model_variance
    if poisson and binned.scatter:
        fraction = np.sqrt(sums @ segment.statistic.dispersion) / sums.sum(axis=1)
        scatter = Scatter(fraction, np.ones(len(firsts)))
    merged = (_merged(own, segment, merging) for own in segment.folds)
    folds = tuple(replace(fold, matrix=_summed(fold.matrix, None, sums)) for fold in merged)
    pooled = pooled_bins(binned, firsts, folds[0].matrix.stored)
    pooled = replace(
        pooled,
        grid_lo=folds[0].evaluator.lo,
        grid_hi=folds[0].evaluator.hi,
        counts=counts,
        poisson=poisson,
        errors=None if poisson else np.sqrt(variance),
        background=replace(pooled.background, counts=second) if poisson and pooled.background else None,
        scatter=scatter,
    )
    return Segment(segment.name, Statistic(CSTAT if poisson else CHI2, pooled), folds)
