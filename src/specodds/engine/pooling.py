"""Neighbouring bins as one. Several within the σ of a line tell little more than their sum."""

from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from specodds.arrays import Floats, Ints, read_only
from specodds.data.binned import Binned, BinnedBackground
from specodds.data.stored_matrix import StoredMatrix
from specodds.engine.analysis import Analysis
from specodds.engine.statistics import Statistic
from specodds.engine.summing import with_binned
from specodds.instrument.matrix import HELD_TWICE
from specodds.instrument.resolution import resolved_bins

_STEP = 0.5  # of an unresolved line's σ, which then keeps 99% of its ΔC
_LEAST_SAVING, _FEWEST_SAVED = 1.5, 500  # as a factor, and in bins

_known: WeakKeyDictionary[Binned, dict[tuple[bytes, bytes], Binned]] = WeakKeyDictionary()


class Pooled(NamedTuple):
    analysis: Analysis
    firsts: Ints
    """Where each of its bins begins, among those of all spectra."""

    def sums(self, counts: Floats) -> Floats:
        return np.add.reduceat(counts, self.firsts, axis=-1)


def summing(firsts: Ints, weights: Floats) -> csr_array:
    """(runs, items): the weighted sum of each run."""
    ends = np.append(firsts, len(weights)).astype(np.int32)
    return csr_array((weights, np.arange(len(weights), dtype=np.int32), ends))


def pooled_bins(binned: Binned, firsts: Ints, stored: StoredMatrix) -> Binned:
    """With each run of bins as one, whose response is `stored`, and without errors of the source region."""

    def sums(values: Floats) -> Floats:
        return read_only(np.add.reduceat(values, firsts))

    if background := binned.background:
        background = BinnedBackground(
            sums(background.counts),
            None if background.errors is None else np.sqrt(sums(background.errors**2)),
            sums(background.scale * background.acceptance) / sums(background.acceptance),
            sums(background.acceptance),
        )
    return replace(
        binned,
        stored=stored,
        counts=sums(binned.counts),
        errors=None,
        systematic=np.zeros(len(firsts)),
        bin_lo=np.minimum.reduceat(binned.bin_lo, firsts),
        bin_hi=np.maximum.reduceat(binned.bin_hi, firsts),
        channels=np.add.reduceat(binned.channels, firsts),
        background=background,
        scatter=None,
        correction=None if binned.correction is None else sums(binned.correction),
    )


def finely_pooled(analysis: Analysis) -> Pooled | None:
    """In bins that still resolve a line, with the same blocks of background. None if that saves little."""
    problem = analysis.problem
    firsts = [_firsts(segment.statistic) for segment in problem.segments]
    left = sum(map(len, firsts))
    if analysis.background_model or problem.bins < max(_LEAST_SAVING * left, left + _FEWEST_SAVED):
        return None
    spectra = tuple(
        spectrum if len(own) == segment.bins else with_binned(spectrum, _with_blocks(segment.statistic, own))
        for spectrum, segment, own in zip(analysis.spectra, problem.segments, firsts, strict=True)
    )
    places = np.concatenate([own + bins.start for own, bins in zip(firsts, problem.slices, strict=True)])
    return Pooled(replace(analysis, spectra=spectra), places)


def _firsts(statistic: Statistic) -> Ints:
    """Where the pooled bins begin. Only plain counts add up, and a huge response is too dear to copy."""
    binned = statistic.binned
    every = np.arange(len(binned.counts))
    if not statistic.kind.is_poisson or binned.scatter or binned.stored.size > HELD_TWICE:
        return every
    blocks = statistic.levels.edges[:-1].astype(np.int64)
    firsts = np.union1d(resolved_bins(binned, _STEP), blocks)
    return firsts if len(firsts) > len(blocks) else every  # or each bin would have its own level


def _with_blocks(statistic: Statistic, firsts: Ints) -> Binned:
    """The searches of one spectrum share the work."""
    binned, levels = statistic.binned, statistic.levels
    known, key = _known.setdefault(binned, {}), (firsts.tobytes(), levels.edges.tobytes())
    if key not in known:
        matrix = binned.matrix @ summing(firsts, np.ones(len(binned.counts))).T
        if background := binned.background:
            binned = replace(binned, background=replace(background, acceptance=levels.share))
        pooled = pooled_bins(binned, firsts, StoredMatrix(matrix.sorted_indices()))
        if background := pooled.background:
            blocks = np.searchsorted(firsts, levels.edges.astype(np.int64))
            pooled = replace(pooled, background=replace(background, blocks=blocks))
        known[key] = pooled
    return known[key]
