"""Far tails by importance sampling: draw spectra that hold a false line, and weight them back to the null.

The likeliest way for noise to fake a line is the line less what the null's fit takes up of it. Each such
pattern tilts the null exponentially. Spectra come from a mixture of the tilts over all nodes and a few
strengths; a share of plain null spectra bounds the weights.

With systematic errors, a tilt moves both the factor on each bin and the counts, given that factor. At the
null's best fit the factors cancel from the weights, which are then those of the negative binomial.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, vstack

from specodds.arrays import Bools, Floats
from specodds.bayes.weights import log_sum_exp
from specodds.engine.problem import Problem
from specodds.engine.systematics import gamma_factors
from specodds.inference.simulation import Truths
from specodds.instrument.matrix import SparseMatrix
from specodds.lines.refitted import Noiseless
from specodds.lines.search import Search
from specodds.lines.strengths import inject

PLAIN_SHARE = 0.25
_NEGLIGIBLE = 1e-5  # of a pattern's largest bin, in information
_MAX_LOG_TILT, _MAX_SHRINKS = 30.0, 40


def can_tilt(problem: Problem) -> bool:
    """Whether observations are the counts themselves, or normal: not so for a χ² of Poisson counts."""
    return all(s.statistic.kind.is_poisson or s.statistic.is_gaussian for s in problem.segments)


@dataclass(frozen=True, eq=False)
class Tilts:
    """Arrays run over the source region's bins, then the background region's."""

    problem: Problem
    """It draws counts without systematic errors, as those are tilted here."""
    dispersion: Floats
    """Of counts; see `per_bin`."""
    null_mean: Floats
    """At the null's best fit, where there is dispersion; else 0."""
    variance: Floats
    """Of normal data; 0 for Poisson counts."""
    scale: Floats
    """By bin: the source region's background for each count of the other region; 0 if that is not drawn."""
    patterns: csr_array
    """(tilts, 2 bins): the change of each natural parameter."""
    by_data: SparseMatrix
    by_mean: SparseMatrix
    """These two have rows only for the bins that are drawn."""
    log_heights: Floats
    shares: Floats

    @classmethod
    def build(cls, search: Search, strengths: Sequence[tuple[float, float]]) -> "Tilts | None":
        """Tilts at every node for each (ΔC, relative share) of `strengths`. None if no line can reach
        them."""
        problem = search.null
        planes, scale = np.zeros((2, problem.bins)), np.zeros(problem.bins)
        dispersion = np.r_[search.setup.dispersion, np.zeros(problem.bins)]
        for segment, bins in zip(problem.segments, problem.slices, strict=True):
            statistic, background = segment.statistic, segment.statistic.binned.background
            if statistic.is_gaussian:
                planes[0, bins] = np.minimum(statistic.observed[1], 1e200)
            elif background:
                scale[bins] = background.scale
                planes[1, bins] = 0 if background.errors is None else background.errors**2 + 1e-10
        drawn, variance = np.r_[np.ones(problem.bins, bool), scale > 0], planes.ravel()
        dispersion[variance > 0] = 0.0
        expected = problem.noiseless(search.source[None], search.background, search.continuum)
        mean, parts, portions = expected[:, :, : problem.bins].ravel(), [], []
        nodes = np.flatnonzero(search.sensitivity.distinct)
        if search.bank.relative_widths is not None:  # each costs several refits, and the widths overlap well
            nodes = nodes[::2]
        for delta, share in strengths:
            found = [
                _patterns(lines.noiseless(), drawn, mean, variance, dispersion, delta)
                for sign in search.hypothesis.signs
                for lines in inject(search, nodes, sign, delta)
            ]
            parts += found
            count = sum(part.shape[0] for part in found)
            portions.append(np.full(count, share / max(count, 1)))
        weights = np.concatenate(portions)
        if not len(weights):
            return None
        patterns = vstack(parts, format="csr")
        del parts, found
        weights, by_bin = weights / weights.sum() * (1 - PLAIN_SHARE), patterns.T.tocsr()[drawn]
        normal = np.repeat(variance[drawn] > 0, np.diff(by_bin.indptr))
        growth = np.where(normal, by_bin.data, np.expm1(np.minimum(by_bin.data, _MAX_LOG_TILT)))
        by_data = SparseMatrix(by_bin)
        by_mean = SparseMatrix(csr_array((growth, by_bin.indices, by_bin.indptr), by_bin.shape))
        log_heights = np.log(weights) - 0.5 * (patterns * patterns) @ variance
        null_mean = np.where(dispersion > 0, np.maximum(mean, 0.0), 0.0)
        if dispersion.any():
            own = dispersion[patterns.indices]
            log_factors = np.log(_factor(patterns.data, own * null_mean[patterns.indices]))
            costs = np.divide(log_factors, own, out=np.zeros(len(own)), where=own > 0)
            log_heights -= csr_array((costs, patterns.indices, patterns.indptr), patterns.shape).sum(axis=1)
            problem = problem.with_statistics(
                [replace(s.statistic, drawn_errors="none") for s in problem.segments]
            )
        shares = np.r_[weights, PLAIN_SHARE]
        return cls(
            problem, dispersion, null_mean, variance, scale, patterns, by_data, by_mean, log_heights, shares
        )

    def draw(self, rng: np.random.Generator, truths: Truths, count: int) -> tuple[Floats, Floats]:
        """Observations, and the logarithms of their weights. `truths` has one row, or one for each."""
        size, counted = self.problem.bins, self.variance[: self.problem.bins] == 0
        off = np.divide(
            truths.background, self.scale, out=np.zeros_like(truths.background), where=self.scale > 0
        )
        mean = np.hstack([truths.source + truths.background * counted, off])
        chosen = rng.choice(len(self.shares), count, p=self.shares)
        tilted = np.flatnonzero(chosen < len(self.log_heights))
        tilt = self.patterns[chosen[tilted]].tocoo()
        moved = np.array(np.broadcast_to(mean, (count, 2 * size)))
        at, variance = (tilted[tilt.row], tilt.col), self.variance[tilt.col]
        moved[at] = np.where(
            variance > 0,
            moved[at] + variance * tilt.data,
            moved[at] * np.exp(np.minimum(tilt.data, _MAX_LOG_TILT)),
        )
        if self.dispersion.any():
            factors = gamma_factors(rng, self.dispersion, count)
            factors[at] *= _factor(tilt.data, (self.dispersion * self.null_mean)[tilt.col])
            moved, mean = moved * factors, (mean - self.null_mean) * factors
        bkg = np.where(self.scale > 0, moved[:, size:] * self.scale, truths.background)
        observations = self.problem.draw(rng, moved[:, :size] - bkg * counted, bkg, truths.x)

        drawn = np.r_[np.ones(size, bool), self.scale > 0]
        data, mean = observations[:, :2, :size].reshape(count, -1).compress(drawn, 1), mean.compress(drawn, 1)
        gains, costs = (np.empty((len(rows), 1, len(self.log_heights))) for rows in (data, mean))
        self.by_data.apply(np.nan_to_num(data)[:, None], None, gains, False)
        self.by_mean.apply(mean[:, None], None, costs, False)
        gains -= costs - self.log_heights
        return observations, -np.logaddexp(np.log(PLAIN_SHARE), log_sum_exp(gains[:, 0], 1))


def _factor(tilt: Floats, excess: Floats) -> Floats:
    """By how much a tilt raises a bin's factor. `excess` is its systematic variance over its Poisson one."""
    return 1 / (1 - excess * np.expm1(np.minimum(tilt, _MAX_LOG_TILT)))


def _patterns(
    spectra: Noiseless, drawn: Bools, mean: Floats, variance: Floats, dispersion: Floats, delta: float
) -> csr_array:
    columns = np.hstack([spectra.bins, spectra.bins + len(mean) // 2])
    seen, fitted = (np.where(drawn[columns], array.reshape(columns.shape), 0.0) for array in spectra[1:])
    tilt = _pattern(
        seen, fitted, np.where(drawn, mean, 0.0)[columns], variance[columns], dispersion[columns], delta
    )
    rows, places = np.nonzero(tilt)
    indices = rows.astype(np.int32), columns[rows, places].astype(np.int32)
    return csr_array((tilt[rows, places], indices), shape=(len(tilt), len(mean)))


def _pattern(
    seen: Floats, fitted: Floats, mean: Floats, variance: Floats, dispersion: Floats, delta: float
) -> Floats:
    """The tilts that turn each row of `fitted` into that of `seen`, kept about as unlikely under `mean` as a
    ΔC of `delta`."""
    normal, spread = variance > 0, np.where(variance > 0, variance, 1.0)
    ratio = np.log(np.maximum(seen, 1e-30) / np.maximum(fitted, 1e-30)).clip(-_MAX_LOG_TILT, _MAX_LOG_TILT)
    change = np.where(normal, (seen - fitted) / spread, ratio)
    for _ in range(_MAX_SHRINKS):
        tilt, growth = change, np.exp(np.minimum(change, _MAX_LOG_TILT))
        costs = np.where(normal, spread * tilt**2, 2 * np.abs(mean) * (growth * (tilt - 1) + 1))
        if dispersion.any():  # the factor supplies a part of the growth
            counts = np.maximum(mean, 0.0)
            log_factor = np.log1p(dispersion * counts * (growth - 1) / (1 + dispersion * counts))
            tilt = change - log_factor
            paid = np.divide(log_factor, dispersion, out=np.zeros(tilt.shape), where=dispersion > 0)
            costs = np.where(dispersion > 0, 2 * (counts * growth * tilt - paid), costs)
        excessive = costs.sum(axis=1) > 1.5 * delta + 2
        if not excessive.any():
            break
        change[excessive] *= 0.8
    return tilt * (costs > _NEGLIGIBLE * costs.max(axis=1, keepdims=True, initial=0))
