"""Far tails by importance sampling: draw spectra that hold a false line, and weight them back to the null.

The likeliest way for noise to fake a line is the line less what the null's fit takes up of it. Each such
pattern tilts the null exponentially. Spectra come from a mixture of the tilts over all nodes and a few
strengths; a share of plain null spectra bounds the weights. A tilt is kept as a part in the line's own
bins and a step of the continuum, which reaches them all.

With systematic errors, a tilt moves both the factor on each bin and the counts, given that factor. At the
null's best fit the factors cancel from the weights, which are then those of the negative binomial.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from specodds.arrays import Floats, Ints
from specodds.bayes.weights import log_sum_exp
from specodds.elementary import exponentiate, exponentiate_less_one
from specodds.engine.problem import Problem
from specodds.engine.systematics import gamma_factors
from specodds.inference.simulation import Truths
from specodds.instrument.panels import Folding, Panels, fold_all
from specodds.lines.chunks import chunks
from specodds.lines.first_order import FirstOrder
from specodds.lines.nearby import Noiseless
from specodds.lines.screen import MAX_DEPTH
from specodds.lines.search import Search
from specodds.lines.strengths import false_lines

PLAIN_SHARE = 0.25
_NEGLIGIBLE = 1e-5  # of a pattern's largest bin, in information
_MAX_LOG_TILT, _MAX_RESCALES, _MAX_GROWTHS = 30.0, 40, 4
_LEAST_CHANCE = 0.2  # with few counts, a line's cost tells its chance only roughly
_FELT = 0.4, 1.5  # fall of C from which a tilt holds the continuum's step: in a small search, and a large one
_LONGEST_ROW = 1 << 18  # leaves four rows to a chunk, which share one pass over the tilts
_LARGE = 5_000_000  # nodes × bins


def can_tilt(problem: Problem) -> bool:
    """Whether observations are the counts themselves, or normal: not so for a χ² of Poisson counts."""
    return all(s.statistic.kind.is_poisson or s.statistic.is_gaussian for s in problem.segments)


class _Noise(NamedTuple):
    """Arrays run over the source region's bins, then the background region's if any of those is drawn."""

    mean: Floats
    """At the null's best fit; 0 where nothing is drawn."""
    variance: Floats
    """Of normal data; 0 for Poisson counts."""
    dispersion: Floats
    """Of counts; see `per_bin`."""

    def at(self, places: Ints) -> "_Noise":
        return _Noise(*(own[places] for own in self))

    def tilts(self, change: Floats) -> tuple[Floats, Floats]:
        """The tilts that make these changes, of ln counts or of a normal mean over its variance, and what
        each bin's adds to C."""
        mean, variance, dispersion = self
        tilt, growth = change, exponentiate(np.minimum(change, _MAX_LOG_TILT))
        costs = 2 * np.abs(mean) * (growth * (tilt - 1) + 1)
        if variance.any():
            costs = np.where(variance > 0, variance * tilt**2, costs)
        if dispersion.any():  # the factor supplies a part of the growth
            counts = np.maximum(mean, 0.0)
            log_factor = np.log1p(dispersion * counts * (growth - 1) / (1 + dispersion * counts))
            tilt = change - log_factor
            paid = np.divide(log_factor, dispersion, out=np.zeros(tilt.shape), where=dispersion > 0)
            costs = np.where(dispersion > 0, 2 * (counts * growth * tilt - paid), costs)
        return tilt, costs

    def factors(self, tilt: Floats) -> Floats:
        """By how much a tilt raises each bin's systematic factor."""
        excess = self.dispersion * np.maximum(self.mean, 0.0)
        return 1 / (1 - excess * np.expm1(np.minimum(tilt, _MAX_LOG_TILT)))

    def growth(self, tilt: Floats) -> Floats:
        """By how much a tilt's log normalisation grows with each bin's mean."""
        growth = exponentiate_less_one(np.minimum(tilt, _MAX_LOG_TILT))
        return np.where(self.variance > 0, tilt, growth) if self.variance.any() else growth

    def constant(self, tilt: Floats) -> Floats:
        """The rest of it; NaN for a tilt that no factor can follow."""
        constant = 0.5 * tilt**2 * self.variance
        if self.dispersion.any():
            with np.errstate(all="ignore"):
                constant += np.log(self.factors(tilt)) / np.where(
                    self.dispersion > 0, self.dispersion, np.inf
                )
        return constant


@dataclass(frozen=True, eq=False)
class Tilts:
    """A tilt changes the bins' natural parameters by its row of `local` + `steps` @ `influence`."""

    problem: Problem
    """It draws counts without systematic errors, as those are tilted here."""
    noise: _Noise
    scale: Floats
    """By bin: the source region's background for each count of the other region; 0 if that is not drawn."""
    local: csr_array
    steps: Floats
    influence: Floats
    portions: Floats
    """How often each is drawn, relative to the others."""
    truths: Truths
    """The null's best fit."""

    @classmethod
    def build(cls, search: Search, strengths: Sequence[tuple[float, float]]) -> "Tilts | None":
        """Tilts at every node for each (ΔC, relative share) of `strengths`. None if no line can reach
        them."""
        problem, null = search.null, search.fit_lines.first_order
        variance, scale = np.zeros((2, problem.bins)), np.zeros(problem.bins)
        for segment, bins in zip(problem.segments, problem.slices, strict=True):
            statistic, background = segment.statistic, segment.statistic.binned.background
            if statistic.is_gaussian:
                variance[0, bins] = np.minimum(statistic.observed[1], 1e200)
            elif background:
                scale[bins] = background.scale
                variance[1, bins] = 0 if background.errors is None else background.errors**2 + 1e-10
        drawn = np.array([np.ones(problem.bins), scale > 0])
        dispersion = np.array([search.setup.dispersion, 0 * scale]) * (variance == 0)
        regions, mean = len(null.influence), null.expected[0, :2, : problem.bins] * drawn
        noise = _Noise(*(own[:regions].ravel() for own in (mean, variance, dispersion)))
        influence = np.vstack([own * seen[:, None] for own, seen in zip(null.influence, drawn, strict=False)])
        nodes = np.flatnonzero(search.sensitivity.distinct)
        if search.bank.relative_widths is not None:  # they reach many bins, and the widths overlap well
            nodes = nodes[::2]
        parts, portions, least = [], [], _FELT[len(nodes) * problem.bins > _LARGE]
        for delta, share in strengths:
            found = [
                _patterns(spectra, null, influence, drawn[:regions].ravel(), noise, delta, least)
                for sign in search.hypothesis.signs
                for spectra in false_lines(search, nodes, sign, delta)
            ]
            parts += found
            chances = np.concatenate([[], *(part.chances for part in found)])
            portions.append(share * chances / max(chances.sum(), 1e-300))
        if not sum(map(len, portions)):
            return None
        if noise.dispersion.any():
            problem = problem.with_statistics(
                [replace(s.statistic, drawn_errors="none") for s in problem.segments]
            )
        local, steps = vstack([p.local for p in parts], format="csr"), np.vstack([p.steps for p in parts])
        truths = Truths(search.source[None], search.background[None])
        tilts = cls(problem, noise, scale, local, steps, influence.T.copy(), np.concatenate(portions), truths)
        del parts, found
        _ = tilts._by_data, tilts._usual_costs, tilts._log_heights  # once, and not in each worker
        return tilts

    @cached_property
    def shares(self) -> Floats:
        """Of the tilts, and last of the plain spectra."""
        portions = self.portions * np.isfinite(self._constants)
        return np.r_[portions / portions.sum() * (1 - PLAIN_SHARE), PLAIN_SHARE]

    def draw(self, rng: np.random.Generator, truths: Truths, count: int) -> tuple[Floats, Floats]:
        """Observations, and the logarithms of their weights. `truths` has one row, or one for each."""
        size, noise, mean = self.problem.bins, self.noise, self._means(truths)
        chosen = rng.choice(len(self.shares), count, p=self.shares)
        tilt = self._whole(np.minimum(chosen, len(self.steps) - 1))
        tilt[chosen == len(self.steps)] = 0.0
        moved = exponentiate(np.minimum(tilt, _MAX_LOG_TILT))
        moved *= mean
        if noise.variance.any():
            moved = np.where(noise.variance > 0, mean + noise.variance * tilt, moved)
        if noise.dispersion.any():
            factors = gamma_factors(rng, noise.dispersion, count) * noise.factors(tilt)
            moved *= factors
            mean = (mean - np.maximum(noise.mean, 0.0) * (noise.dispersion > 0)) * factors
        bkg = truths.background
        if len(noise.mean) > size:
            bkg = np.where(self.scale > 0, moved[:, size:] * self.scale, bkg)
        source = moved[:, :size]
        source -= bkg * (noise.variance[:size] == 0)
        observations = self.problem.draw(rng, source, bkg, truths.x)
        return observations, self._log_weights(observations[:, : len(noise.mean) // size, :size], mean)

    def _log_weights(self, observations: Floats, mean: Floats) -> Floats:
        is_usual = len(mean) == 1 and np.array_equal(mean, self._means(self.truths))
        costs = self._usual_costs if is_usual else self._costs(mean)
        costs, totals = np.broadcast_to(costs, (len(observations), len(self.steps))), []
        for part in chunks(len(observations), min(8 * len(self.steps), _LONGEST_ROW)):  # to stay in the cache
            data = observations[part].reshape(-1, len(self.noise.mean))
            data = np.where(np.isfinite(data), data, 0.0) if self.noise.variance.any() else data
            gains = data @ self.influence.T @ self.steps.T
            gains += self._log_heights
            gains -= costs[part]
            _add_folded(self._by_data, data, gains)
            totals.append(log_sum_exp(gains, 1))
        return -np.logaddexp(np.log(PLAIN_SHARE), np.concatenate(totals))

    def _means(self, truths: Truths) -> Floats:
        on = truths.source + truths.background * (self.noise.variance[: self.problem.bins] == 0)
        if len(self.noise.mean) == self.problem.bins:
            return on
        off = truths.background / np.where(self.scale > 0, self.scale, np.inf)
        return np.hstack([on, np.broadcast_to(off, on.shape)])

    def _whole(self, chosen: Ints) -> Floats:
        tilts, local = self.steps[chosen] @ self.influence, self.local[chosen].tocoo()
        tilts[local.row, local.col] += local.data
        return tilts

    @cached_property
    def _wide(self) -> Ints:
        """The tilts that have a step."""
        return np.flatnonzero(self.steps.any(axis=1))

    @cached_property
    def _wide_parts(self) -> list[Ints]:
        return [self._wide[part] for part in chunks(len(self._wide), 8 * len(self.noise.mean))]

    @cached_property
    def _by_data(self) -> Panels:
        return Panels.of(self.local.T.tocsr())

    @cached_property
    def _by_mean(self) -> Panels:
        return Panels.of(self._of_local(_Noise.growth).T.tocsr())

    def _of_local(self, term: Callable[[_Noise, Floats], Floats]) -> csr_array:
        local, values = self.local, np.empty(self.local.nnz)
        for part in chunks(local.nnz, 8):
            values[part] = term(self.noise.at(local.indices[part]), local.data[part])
        return csr_array((values, local.indices, local.indptr), local.shape)

    def _costs(self, means: Floats, local: Floats | None = None) -> Floats:
        """(rows, tilts): the part of the log normalisation that follows the means. That of the `local` parts
        may be known."""
        costs = np.zeros((len(means), len(self.steps))) if local is None else local
        if local is None:
            _add_folded(self._by_mean, means, costs)
        for part in self._wide_parts:
            costs[:, part] = means @ self.noise.growth(self._whole(part)).T
        return costs

    @cached_property
    def _usual_costs(self) -> Floats:
        means = self._means(self.truths)
        return self._costs(means, (self._of_local(_Noise.growth) @ means[0])[None])

    @cached_property
    def _constants(self) -> Floats:
        noise = self.noise
        if not (noise.variance.any() or noise.dispersion.any()):
            return np.zeros(len(self.steps))
        constants = self._of_local(_Noise.constant).sum(axis=1)
        for part in self._wide_parts:
            constants[part] = noise.constant(self._whole(part)).sum(axis=1)
        return constants

    @cached_property
    def _log_heights(self) -> Floats:
        with np.errstate(all="ignore"):
            return np.where(self.shares[:-1] > 0, np.log(self.shares[:-1]) - self._constants, -np.inf)


def _add_folded(panels: Panels, rows: Floats, sums: Floats) -> None:
    fold_all([Folding.of(panels, rows[:, None], None, np.zeros(1, np.int64))], sums[:, None])


class _Patterns(NamedTuple):
    local: csr_array
    steps: Floats
    chances: Floats
    """How often noise fakes each line, relative to the others."""


def _patterns(
    spectra: Noiseless,
    null: FirstOrder,
    influence: Floats,
    drawn: Floats,
    noise: _Noise,
    delta: float,
    least: float,
) -> _Patterns:
    """The tilts that turn the null's fits into the spectra."""
    regions, size = null.influence.shape[:2]
    columns = np.hstack([spectra.bins + region * size for region in range(regions)])
    counted = (drawn[columns] > 0) & (np.diff(columns, prepend=-1) != 0)  # padding repeats a bin
    seen, fitted = (np.where(counted, own[:, :regions].reshape(columns.shape), 0.0) for own in spectra[1:3])
    ratio = np.log(np.maximum(seen, 1e-30) / np.maximum(fitted, 1e-30)).clip(-_MAX_LOG_TILT, _MAX_LOG_TILT)
    noise = noise.at(columns)
    change = np.divide(seen - fitted, noise.variance, out=ratio, where=noise.variance > 0)

    falls = np.vecdot(spectra.steps @ null.curvature.fisher[0], spectra.steps)
    felt = falls * delta > least * np.clip(noise.tilts(change)[1].sum(axis=1) - falls, 0.0, delta)
    stepped, outside = np.zeros(columns.shape), np.zeros(len(columns))
    for part in chunks(len(columns), 4 * columns.shape[1] * (1 + influence.shape[1])):
        rows = part.start + np.flatnonzero(felt[part])
        stepped[rows] = np.matvec(influence[columns[rows]], spectra.steps[rows]) * counted[rows]
    counts = np.maximum(noise.mean, 0.0)
    step_change = stepped * (1 + noise.dispersion * counts)
    inside = (stepped * step_change * np.where(noise.variance > 0, noise.variance, counts)).sum(axis=1)
    outside[felt] = np.maximum(falls - inside, 0.0)[felt]
    tilt, factors = _scaled(change + step_change, noise, outside, delta * spectra.costs)
    tilt -= factors[:, None] * stepped

    kept = tilt != 0
    starts = np.r_[0, np.cumsum(np.count_nonzero(kept, axis=1))].astype(np.int32)
    local = csr_array((tilt[kept], columns[kept].astype(np.int32), starts), shape=(len(tilt), len(drawn)))
    chances = np.maximum(np.exp(-delta * (spectra.costs - 1) / 2), _LEAST_CHANCE)
    return _Patterns(local, spectra.steps * (factors * felt)[:, None], chances)


def _scaled(change: Floats, noise: _Noise, outside: Floats, delta: Floats) -> tuple[Floats, Floats]:
    """The tilts for each row of `change`, made about as unlikely as a ΔC of `delta`, and the factors that
    this took. One that is likelier cannot give it. The other bins add `outside` to C."""
    (tilt, costs), factors = noise.tilts(change), np.ones(len(change))
    for turn in range(_MAX_RESCALES):
        total = costs.sum(axis=1) + outside * factors**2
        weak = (total < 0.9 * delta) & (total > 0) & (turn < _MAX_GROWTHS)
        if not len(rows := np.flatnonzero(weak | (total > 1.5 * delta + 2))):
            break
        own, old = noise.at(rows), change[rows]
        factor = np.where(weak[rows], np.sqrt(delta[rows] / total[rows]), 0.8)[:, None]
        in_counts = np.log1p(np.maximum(factor * np.expm1(np.minimum(old, _MAX_LOG_TILT)), -MAX_DEPTH))
        in_counts = np.where(old < 0, np.minimum(in_counts, old), in_counts)
        change[rows] = np.where(weak[rows, None] & (own.variance == 0), in_counts, factor * old)
        factors[rows] *= factor[:, 0]
        tilt[rows], costs[rows] = own.tilts(change[rows])
    return tilt * (costs > _NEGLIGIBLE * costs.max(axis=1, keepdims=True, initial=0)), factors
