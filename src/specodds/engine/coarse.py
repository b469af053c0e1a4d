"""Cheap stand-ins for a problem with a large response, on which a fit finds its way to the minimum."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from specodds.arrays import Floats
from specodds.data.binned import BinnedBackground, Scatter
from specodds.engine.narrow_lines import with_narrow_lines
from specodds.engine.problem import Fold, Problem, Segment
from specodds.engine.statistic_kinds import CHI2, CSTAT
from specodds.engine.statistics import Statistic
from specodds.instrument.matrix import SparseMatrix
from specodds.models.grids import Grid

_LARGE = 1_000_000  # matrix elements
_COARSE_BINS, _LEAST_MERGED = 1000, 4


class StandIns(NamedTuple):
    pooled: Problem
    """Energies and channels merged, as if a CCD had seen the source."""
    pooled_observation: Floats
    smoothed: Problem
    """Every channel, and the lines in full, but the continuum on the merged energies."""


def stand_ins(problem: Problem, observation: Floats) -> StandIns:
    """Both are the problem itself where that is small."""
    if not any(_merged_rows(fold) for segment in problem.segments for fold in segment.folds):
        return StandIns(problem, observation, problem)
    pairs = zip(problem.segments, problem.slices, strict=True)
    pooled = replace(problem, segments=tuple(_pooled(s, observation[0, :, bins]) for s, bins in pairs))
    apart = with_narrow_lines(problem, {p.component for p in problem.layout.parameters.values()})
    segments = [
        replace(s, folds=tuple(fold if _has_width(fold) else _merged(fold) for fold in s.folds))
        for s in apart.segments
    ]
    pooled_observation = pooled.observed.copy()
    pooled_observation[:, 0, pooled.bins :] = observation[:, 0, problem.bins :]  # the penalties' measurements
    return StandIns(pooled, pooled_observation, replace(problem, segments=tuple(segments)))


def _has_width(fold: Fold) -> bool:
    parts = fold.evaluator.model.components
    return any(spec.role == "width" for part in parts for spec in part.component_type.parameters)


def _merged_rows(fold: Fold) -> int:
    """How many energies to merge; 0 for none."""
    size = fold.matrix.shape[0] // _COARSE_BINS
    large = isinstance(fold.matrix, SparseMatrix) and fold.matrix.sparse.nnz > _LARGE
    return size if large and size >= _LEAST_MERGED and (fold.evaluator.hi > fold.evaluator.lo).all() else 0


def _merged(fold: Fold) -> Fold:
    size, old = _merged_rows(fold), fold.evaluator
    if not size:
        return fold
    assert isinstance(fold.matrix, SparseMatrix)
    lo, hi = old.lo[::size], np.maximum.reduceat(old.hi, np.arange(0, len(old.hi), size))
    shares = (old.hi - old.lo) / np.repeat(hi - lo, size)[: len(old.lo)]
    return Fold(old.remade(old.model, old.layout, Grid(lo, hi)), fold.matrix.merged(shares, size))


def _pooled(segment: Segment, observation: Floats) -> Segment:
    binned, size = segment.statistic.binned, max(segment.bins // _COARSE_BINS, 1)
    places = np.arange(segment.bins)
    firsts, pooling = places[::size], csr_array((np.ones(segment.bins), (places, places // size)))
    counts, second = np.add.reduceat(observation[:2], firsts, axis=1)
    poisson, background = segment.statistic.kind.is_poisson, binned.background
    if poisson and background:
        acceptance = background.acceptance @ pooling
        background = BinnedBackground(
            second,
            None if background.errors is None else np.sqrt(background.errors**2 @ pooling),
            (background.scale * background.acceptance) @ pooling / acceptance,
            acceptance,
        )
    variance = second + np.maximum(counts, 1) * segment.statistic.kind.has_model_variance
    scatter = None
    if poisson and binned.scatter:
        fraction = np.sqrt(segment.statistic.dispersion @ pooling) / pooling.sum(axis=0)
        scatter = Scatter(fraction, np.ones(len(firsts)))
    folds = []
    for fold in map(_merged, segment.folds):
        assert isinstance(fold.matrix, SparseMatrix)
        folds.append(replace(fold, matrix=SparseMatrix((fold.matrix.sparse @ pooling).sorted_indices())))
    grid, response = folds[0].evaluator, folds[0].matrix
    assert isinstance(response, SparseMatrix)
    binned = replace(
        binned,
        grid_lo=grid.lo,
        grid_hi=grid.hi,
        matrix=response.sparse,
        counts=counts,
        poisson=poisson,
        errors=None if poisson else np.sqrt(variance),
        systematic=np.zeros(len(firsts)),
        bin_lo=np.minimum.reduceat(binned.bin_lo, firsts),
        bin_hi=np.maximum.reduceat(binned.bin_hi, firsts),
        channels=np.add.reduceat(binned.channels, firsts),
        background=background if poisson else None,
        scatter=scatter,
        correction=None if binned.correction is None else binned.correction @ pooling,
    )
    return Segment(segment.name, Statistic(CSTAT if poisson else CHI2, binned), tuple(folds))
