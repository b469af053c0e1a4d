"""Where a spectrum has narrow bumps or dips that a coarse lattice of trial energies would step over.

A matched filter tries every energy of the response, in one pass over it. It only ranks; fits follow.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from specodds.arrays import Floats, Ints
from specodds.engine.accumulate import fit_levels
from specodds.engine.per_bin import SIGNED_POISSON, slopes_and_weights
from specodds.engine.problem import Problem
from specodds.inference.locations import placed, strengths_of, without_feature

_RESOLVED = 0.4  # of a line's effective width, 3.5 σ: a lattice this fine misses nothing
_WIDER = 3  # factor between the widths that are tried


class SharpFeatures(NamedTuple):
    """At the response's energies, in rising order."""

    lo: Floats
    hi: Floats
    strength: Floats
    """Roughly the ΔC of a line or dip; 0 where the lattice is fine enough."""
    spans: Ints
    """Over how many energies that line is spread."""

    def peaks(self, count: int) -> tuple[Floats, Floats]:
        """The energies and rough σ of the strongest."""
        reach = int(np.median(self.spans)) if len(self.spans) else 0
        around = sliding_window_view(np.pad(self.strength, (reach, reach + 1)), 2 * reach + 1)[:-1].max(
            axis=1
        )
        tops = np.flatnonzero((self.strength == around) & (around > 0))
        tops = tops[np.argsort(-self.strength[tops])[:count]]
        sizes = np.where(self.hi > self.lo, self.hi - self.lo, np.diff(self.lo, prepend=self.lo[1:2]))
        return (self.lo + self.hi)[tops] / 2, np.abs(sizes[tops]) * self.spans[tops] / 4


def sharp_starts(
    problem: Problem, x: Floats, observation: Floats, index: int, grid: Floats, count: int
) -> Floats:
    """Up to `count` copies of x, with one feature switched off and put on the strongest bumps or dips, as
    suits it, that its location `grid` steps over."""
    layout, stretch = problem.layout, problem.layout.free[index].stretch
    bare = without_feature(layout, x, index)
    sign = sign_of(problem, bare, index, grid)
    energies, sigmas = sharp_features(problem, bare, observation, grid / stretch, sign).peaks(count)
    return placed(layout, bare, index, energies * stretch, sigmas * stretch)


def sign_of(problem: Problem, x: Floats, index: int, grid: Floats) -> float:
    """1 for a feature that can only add counts, −1 for one that can only take them away, else 0."""
    strengths = strengths_of(problem.layout, index)
    if len(strengths) != 1:
        return 0.0
    low, high = problem.layout.bounds[:, strengths[0]]
    x = placed(problem.layout, x, index, grid[[len(grid) // 2]])
    slope = np.nan_to_num(problem.total_counts(x)[0, 1 + strengths[0]])
    return float(np.sign(slope) * (int(high > 0) - int(low < 0)))


@np.errstate(all="ignore")  # without its feature, a model may expect nothing in some bins
def sharp_features(
    problem: Problem, x: Floats, observation: Floats, lattice: Floats, sign: float, widest: float = np.inf
) -> SharpFeatures:
    """What the model at `x` leaves unexplained between the rising energies of `lattice`. A `sign` keeps only
    the bumps, or only the dips. No resolved one is wider than `widest`."""
    grid = max((segment.folds[0].evaluator for segment in problem.segments), key=lambda grid: len(grid.lo))
    centres = (grid.lo + grid.hi) / 2
    inside = (grid.hi > lattice[0]) & (grid.lo < lattice[-1])
    lo, hi, centres = grid.lo[inside], grid.hi[inside], centres[inside]
    strength, spans = np.zeros(len(lo)), np.ones(len(lo), np.int64)
    cell = np.searchsorted(lattice, centres)
    stride = np.bincount(cell)[cell]
    if stride.max(initial=0) <= 1:
        return SharpFeatures(lo, hi, strength, spans)
    score, weight, skew, shared = _filter(problem, x, observation, centres)
    resolution = np.divide(shared, weight, out=np.full(len(lo), np.inf), where=weight > 0)
    missed = stride > _RESOLVED * resolution
    span = max(int(np.median(resolution[missed]) / 2), 1) if missed.any() else 0
    finest = span
    while 0 < span <= max(stride.max(), finest):
        width = 1 if span == finest else span
        boxcar = np.full(width, 1 / width)
        excess, alone, together = (np.convolve(sums, boxcar, "same") for sums in (score, weight, shared))
        # A boxcar's variance: that of one energy while it is unresolved, and falling once it is wider.
        variance = np.hypot(1 / (alone + 1e-100), width / (together + 1e-100)) ** -1 if width > 1 else alone
        found = poisson_gain(excess, variance + 1e-100, skew * (variance / (alone + 1e-100)) ** 2)
        is_sought = missed & ((span == finest) | (span * (hi - lo) <= widest))
        found = np.where(is_sought & (excess * sign >= 0) & np.isfinite(found), found, 0.0)
        spans[found > strength], strength = span, np.maximum(found, strength)
        span *= _WIDER
    return SharpFeatures(lo, hi, strength, spans)


def bin_scores(problem: Problem, source: Floats, observations: Floats) -> Floats:
    """(2, rows, bins): the slope and the weight of half the statistic in each bin, at `source` counts."""
    scores = np.empty((2, len(observations), problem.bins))
    for segment, bins in zip(problem.segments, problem.slices, strict=True):
        seen, own = observations[:, :2, bins].copy(), np.tile(source[bins], (len(observations), 1))
        expected = own + fit_levels(segment.statistic.levels, own, seen)[0]
        slopes_and_weights(segment.statistic.form, seen, expected, found := np.empty((2, *expected.shape)))
        scores[:, :, bins] = found
        if len(dispersion := segment.statistic.levels.dispersion):
            scores[:, :, bins] /= 1 + dispersion * np.maximum(expected, 0.0)
    return scores


def _filter(problem: Problem, x: Floats, observation: Floats, centres: Floats) -> Floats:
    """(4, energies): `SparseMatrix.matched` of all spectra together."""
    scores = np.nan_to_num(bin_scores(problem, problem.predict(x[None])[0, 0], observation)[:, 0])
    sums = np.zeros((4, len(centres)))
    for segment, bins in zip(problem.segments, problem.slices, strict=True):
        fold, (slopes, weights) = segment.folds[0], scores[:, bins]
        own = fold.matrix.matched(-slopes, weights, weights**2 * (segment.statistic.form <= SIGNED_POISSON))
        energies = (fold.evaluator.lo + fold.evaluator.hi) / 2
        sums += [np.interp(centres, energies, row, 0.0, 0.0) for row in own]
    return sums


def poisson_gain(score: Floats, variance: Floats, skew: Floats) -> Floats:
    """The ΔC of one bin whose score has these moments. The square of the score alone would make every lone
    count a strong line."""
    contrast = np.clip(score * skew / variance**2, -0.999, 1e100)
    safe = np.where(np.abs(contrast) < 1e-4, 1e-4, contrast)
    return score**2 / variance * 2 * ((1 + safe) * np.log1p(safe) - safe) / safe**2
