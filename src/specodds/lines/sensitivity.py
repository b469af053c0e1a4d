"""What the null lets a line do at each node: how well it is measured, and what else could pass for it."""

from dataclasses import dataclass

import numpy as np

from specodds.arrays import Bools, Floats, neighbourhoods
from specodds.engine.accumulate import fit_levels
from specodds.engine.problem import Curvature, Problem
from specodds.inference.derived import is_line
from specodds.lines.bank import Bank
from specodds.lines.hypothesis import Hypothesis
from specodds.lines.local_fit import Nulls, SearchSetup, make_scratch
from specodds.lines.screen import amplitude_variances

_DEGENERATE = 20.0  # factor by which a refit raises the variance of a line
_DEGENERATE_FACTOR = 1e4  # the same for a factor, which may be nearly as broad as the continuum
_GUARD_NODES = 41
_GUARD = 0.02  # of the variance; below it a background line of 3 σ lends the source under 0.5 σ
_GUARD_SIGMA = 4.0  # of a line near the threshold


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """Arrays run over the bank's nodes."""

    norm_errors: Floats
    """The standard error of a faint line's norm."""
    inflation: Floats
    """The factor by which refitting the continuum raises its variance."""
    guarded: Bools
    """Where the blocks are too coarse to follow a line in the background, so that the null and the
    alternative are both allowed one."""
    contrast: Floats
    """Of a line near the threshold, times the background's scale. As it nears 1, the null's level takes up
    such a line, which then gains far more than its score says."""
    distinct: Bools
    """The nodes that are searched: all, but where a line would only restate one that the null has."""
    couplings: Floats
    """(nodes, 2, free): what a count of the line, and one in each background, add to the null's gradient."""

    @classmethod
    def of(cls, hypothesis: Hypothesis, bank: Bank, setup: SearchSetup, data: Nulls) -> "Sensitivity":
        couplings = np.zeros((len(bank.track), 2, data.gradient.shape[1]))
        held, refitted, with_background_line = variances = np.empty((3, len(bank.track)))
        amplitude_variances(setup, data, make_scratch(setup, data), variances, couplings)
        excess = np.nan_to_num(np.minimum(with_background_line / refitted - 1, 4 * _GUARD))
        # A running mean, because ΔC takes a small step wherever the guard switches.
        coarse = neighbourhoods(excess, _GUARD_NODES).mean(axis=1) > _GUARD
        # However faint the background, it can hold a line whose contrast nears 1 / scale.
        scale = bank.cores @ np.where(setup.feature > 0, setup.scale, 0.0)
        contrast = scale * _GUARD_SIGMA / np.sqrt(held)
        guarded = coarse | (contrast > 1)
        distinct = refitted < (_DEGENERATE_FACTOR if hypothesis.is_factor else _DEGENERATE) * held
        has_line = hypothesis.is_factor or any(map(is_line, hypothesis.analysis.named_model.components))
        return cls(
            norm_errors=np.sqrt(np.where(guarded, with_background_line, refitted)) / bank.yields,
            inflation=np.maximum(refitted / held, 1.0),
            guarded=guarded,
            contrast=contrast,
            distinct=distinct if has_line and distinct.any() else np.ones(len(distinct), bool),
            couplings=np.nan_to_num(couplings, posinf=0, neginf=0),
        )

    def stretches(self, bank: Bank) -> Floats:
        """(2, nodes): the positions between which a line may move from each node. One that is not guarded
        stops short of those that are, where it would count a background's line as the source's."""
        changes = (np.diff(bank.track, prepend=-1) != 0) | (np.diff(self.guarded, prepend=False))
        firsts, own = np.flatnonzero(changes), np.cumsum(changes) - 1
        ends = bank.coordinates[[firsts[own], np.r_[firsts[1:], len(own)][own] - 1], 0]
        return np.where(self.guarded, bank.limits, np.sort(ends, axis=0))


def linearised(null: Problem, observations: Floats, x: Floats, curvature: Curvature | None = None) -> Nulls:
    """The null's fits `x` to the `observations`, as the local fits need them."""
    predicted, curvature = null.predict(x, derive=True), curvature or null.curvature(x, observations)
    bkg, variances = np.zeros((len(x), null.bins)), [np.zeros((len(x), 0))]
    for segment, bins in zip(null.segments, null.slices, strict=True):
        if len(segment.statistic.levels.variance):
            source, seen = predicted[:, 0, bins].copy(), observations[:, :, bins].copy()
            bkg[:, bins], variance = fit_levels(segment.statistic.levels, source, seen)
            variances.append(variance)
    # A parameter that the data hardly feel, such as a far cut-off, is not linear over the step it would need.
    far = np.maximum(2 * np.ptp(null.layout.typical, axis=0), 3 * np.abs(x))
    far[:, null.layout.columns_with("norm", "linear")] = np.inf
    room = np.clip(null.layout.bounds[:, None] - x, -far, far)
    return Nulls(
        observations, predicted, bkg, np.hstack(variances), curvature.gradient, curvature.fisher, *room
    )
