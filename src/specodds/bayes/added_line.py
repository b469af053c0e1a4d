"""The first proposal for a model with one more line than another, whose posterior is known.

The new line may lie anywhere beside the old ones, share an old one's counts, or take an old one's place and
leave that one to roam. Each of these has a part, which is built on the known posterior.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.bayes.adaptation import Adaptation, Target, component_like
from specodds.bayes.coordinates import Logits
from specodds.bayes.density import Density, observed_sigma
from specodds.bayes.dimming import undimmed
from specodds.bayes.features import NEGLIGIBLE, Feature, overlapping
from specodds.bayes.grafting import Grafted
from specodds.bayes.importance import Weighted, sample_from, sample_posterior
from specodds.bayes.location import LocationProposal, Table, summing_parts
from specodds.bayes.proposals import Blend, Confined, FromPrior, Mixture, Proposal
from specodds.bayes.ridge import Ridge
from specodds.bayes.sampler import Start, among_rivals, defended, has_faint_part, laplace_mixture, sharp_peaks
from specodds.bayes.splitting import Split
from specodds.bayes.weights import log_sum_exp, normalised
from specodds.engine.optimiser import holding, minimise
from specodds.engine.parallel import Runner
from specodds.engine.reduction import covariance_of
from specodds.inference.modes import ROUGH
from specodds.models.priors import Normal

_SPLIT_SIZE, _SWAP_SIZE = 0.04, 0.1  # of a part, beside that in which the old lines stay as they are
_SWAP_COST = 8.0  # ln L that the new line may lose in an old one's place; its mass is then under 1%
_LADDERS = {1: np.array([0.1, 0.2, 0.4, 0.6, 0.8]), -1: 2.0 ** np.arange(-2, 2.5, 0.75)}  # of the old flux
_BASES = np.array([0.15, 0.3, 0.6, 1.0, 1.5, 2.0, 2.6, 3.4, 4.5])  # of the old flux too
_RUNG, _MOST_RUNGS = 0.3, 24  # the σ of a component in ln(amplitude); and how many are kept
_SEEN = 2.0  # gain in ln L, from which a line that roams has counts that a new one could take
_NEAR = 4.0  # observed σ, within which the new line is in an old one's place
_HARD = 0.3  # the null's efficiency below which it is resampled
_CROWD = 3  # old lines, from which a normal in all parameters is poor
_FITTED = 12_000  # of the null's draws, which are enough to shape a component
_CLEAR = 5.0  # σ by which a peak lies inside an amplitude's prior, if its fit is to serve another prior


def sample_with_line(
    null: Weighted, density: Density, sign: int, runner: Runner, precision: float, purpose: str
) -> Weighted:
    """The posterior of `density`, which has the null's parameters and a line that enters with this `sign`."""
    places = [density.layout.names.index(name) for name in null.density.layout.names]
    features = Feature.find_all(density)
    new = [feature for feature in features if feature.amplitude not in places]
    start = None
    if len(new) == 1 and len(places) + len(new[0].columns) == density.size:
        start = _Addition(null, density, places, new[0], sign).start(features)
    return sample_posterior(density, runner, precision, purpose, start)


def is_resampled(null: Weighted) -> bool:
    """Whether its own draws stand in for its proposal. What made it hard to sample then cancels from the
    Bayes factor, for one more likelihood at each draw."""
    return null.ridge is not None or null.efficiency < _HARD


def under_other_prior(
    known: Weighted, density: Density, runner: Runner, precision: float, purpose: str
) -> Weighted | None:
    """The posterior with another prior on a line's amplitude, from the fits and the proposal of `known`.
    Its very draws serve if they reach wherever the new prior has weight, and enough of them do.
    None if the fits would not serve, because either prior stops short of its best peak or of an old line."""
    changed = [index for index, prior in enumerate(density.priors) if prior != known.density.priors[index]]
    parts = summing_parts(known.proposal)
    tables = [table for part in parts for table in part.tables if [table.feature.amplitude] == changed]
    if not tables:
        return None
    cells, (amplitude,), free = tables[0].cells, changed, density.layout.free
    best = cells.gain.argmax()
    alike = [f.amplitude for f in Feature.find_all(density) if free[f.amplitude].spec == free[amplitude].spec]
    extent = max(abs(cells.peaks[best, amplitude]) + _CLEAR * cells.sigma[best], *np.abs(cells.bare[alike]))
    if extent > min(np.abs(each.bounds[:, amplitude]).max() for each in (density, known.density)):
        return None
    if density.box[0, amplitude] >= known.density.box[0, amplitude] and not isinstance(
        density.priors[amplitude], Normal
    ):
        ratios = density.log_prior(known.t, changed) - known.density.log_prior(known.t, changed)
        reweighted = replace(
            known,
            density=density,
            log_weights=known.log_weights + ratios,
            log_targets=known.log_targets + ratios,
        )
        if reweighted.log_evidence.error < precision or any(part.is_exact for part in parts):
            return reweighted

    def changed_part(part: Proposal) -> Proposal:
        if isinstance(part, LocationProposal):
            return part.with_tables([replace(table, density=density) for table in part.tables])
        if isinstance(part, Confined):
            return replace(part, part=changed_part(part.part))
        return FromPrior(density) if isinstance(part, FromPrior) else part

    proposal = Blend(tuple(map(changed_part, known.proposal.parts)), known.proposal.shares)
    adaptation = Adaptation(proposal, Target.whole(density, known.ridge), runner.rng(f"{purpose}: proposal"))
    return sample_from(adaptation, known.efficiency, runner, precision, purpose)


def _among(rungs: Mixture, log_masses: Floats, kept: Ints) -> tuple[Mixture, float]:
    """The `kept` rungs, and their size as a part."""
    peaks = Mixture(normalised(log_masses[kept] / 2), rungs.centres[kept], rungs.covariances[kept])
    return peaks, math.exp(min(float(log_sum_exp(log_masses[kept])), 0.0) / 2)


@dataclass(frozen=True, eq=False)
class _Addition:
    null: Weighted
    density: Density
    places: list[int]
    """The columns of the null's parameters."""
    line: Feature
    sign: int

    def start(self, features: list[Feature]) -> Start | None:
        density, null, line = self.density, self.null, self.line
        density.require_resolved()
        anchor = density.best.copy()
        anchor[self.places], anchor[line.amplitude] = null.density.nearest_mode, 0.0
        table = Table.scan(density, line, anchor, ridge=self._ridge)
        if table is None:
            return None
        sized: list[tuple[Proposal, float]] = [(self._beside(table), 1.0)]
        if len(peaks := sharp_peaks(table)):
            sized.append((laplace_mixture(density, np.vstack([peaks, density.best])), 1.0))
        log_odds = float(log_sum_exp(table.log_masses))
        rivals = [feature for feature in features if feature != line and line.overlaps(feature, density)]
        roaming = {own.feature: own for own in self._old_tables(0)}
        faint = [feature for feature in rivals if feature in roaming]
        if len(faint) == 1 or overlapping(density, faint):
            tables = [among_rivals(table, faint, anchor), *(own.capped() for own in self._old_tables(-1))]
            sized.append((LocationProposal(tuple(tables), *self._continuum()), 0.5))
        seen = [old for old in rivals if old not in faint or roaming[old].cells.gain.max() > _SEEN]
        if table.log_masses.max() < NEGLIGIBLE:  # else the line is needed where it is
            splits = (Split.of(null, density, self.places, line, old, self.sign) for old in seen)
            sized += [(split, _SPLIT_SIZE) for split in splits if split]
            sized += self._ridges(seen, anchor, log_odds)
        for old in seen:
            sized += self._swaps(old, anchor, log_odds)
        parts, sizes = zip(*sized, strict=True)
        was_searched = has_faint_part(null.density, Feature.find_all(null.density), null.draws)
        is_like_null = not table.obvious
        proposal = defended(density, list(parts), np.array(sizes))
        return Start(proposal, features, is_like_null, is_like_null and was_searched, self._ridge)

    @cached_property
    def _ridge(self) -> Ridge | None:
        own = [self.places.index(index) if index in self.places else -1 for index in range(self.density.size)]
        return self.null.ridge and self.null.ridge.among(own)

    def _beside(self, table: Table) -> LocationProposal:
        """The old lines that roam do not follow the new one's shift, which holds only at their best fit."""
        shifts, null = table.cells.shifts.copy(), self.null
        shifts[:, :, [index for own in self._old_tables(0) for index in own.feature.columns]] = 0.0
        table = replace(table, cells=replace(table.cells, shifts=shifts))
        is_exact = is_resampled(null)
        continuum = null if is_exact else null.proposal
        return undimmed(LocationProposal((table,), self.places, continuum, null.ridge, is_exact), null)

    def _ridges(
        self, rivals: list[Feature], anchor: Floats, log_odds: float
    ) -> Iterator[tuple[Proposal, float]]:
        """Components along the ridges on which an old line makes up for the new one, and their size.

        The new line is held at a ladder of strengths on each side. `log_odds` are those of a line elsewhere.
        """
        density, line, amplitude = self.density, self.line, self.line.amplitude
        free, ladder = density.layout.free, _LADDERS[self.sign]
        rivals = [old for old in rivals if free[old.amplitude].spec == free[amplitude].spec]
        if not rivals:
            return
        starts = np.tile(anchor, (len(rivals), 2, len(ladder), 1))
        for start, old in zip(starts, rivals, strict=True):
            sigma = observed_sigma(density.problem, old.coordinates[0], anchor)
            start[..., amplitude] = ladder * anchor[old.amplitude]
            start[..., old.amplitude] -= self.sign * start[..., amplitude]
            apart = sigma * np.array([[-1], [1]]) / np.maximum(ladder, 1)
            start[..., old.coordinates[0]] -= self.sign * ladder * apart / (1 - self.sign * ladder) / 2
            start[..., line.coordinates[0]] = anchor[old.coordinates[0]] + apart
        x = starts.reshape(-1, density.size)
        peaks, log_masses = self._rungs(x, amplitude, log_odds)
        if len(rivals) < _CROWD or self._ridge:
            yield from self._straightened(peaks, log_masses)
            return
        shifts = peaks.centres - density.to_t(anchor)
        shifts[:, [index for own in Feature.find_all(density) for index in own.columns]] = 0.0
        for old, rungs in zip(rivals, np.arange(len(x)).reshape(len(rivals), -1), strict=True):
            if len(kept := rungs[log_masses[rungs] > -_SWAP_COST]):
                own, size = _among(peaks, log_masses, kept)
                yield (
                    Grafted.of(self.null, self.places, old.columns, own.inside(density.box), shifts[kept]),
                    size / 2,
                )

    def _rungs(
        self, starts: Floats, amplitude: int, log_odds: float, steps: int = 15
    ) -> tuple[Mixture, Floats]:
        """A component at each fit from `starts` with an amplitude held; and ln of its share of the mass."""
        density, x = self.density, np.clip(starts, *self.density.bounds)
        bounds = holding(density.layout, x, [amplitude], density.bounds)
        x = minimise(density.penalised, x, bounds=bounds, tolerance=ROUGH, steps=steps).x
        t = np.clip(density.to_t(x), *density.box)
        height, precision = density.log_density(t), density.peak_precision(x)
        rung = _RUNG * (1.0 if density.logarithmic[amplitude] else np.abs(x[:, amplitude]) + 1e-100)
        precision[:, amplitude, amplitude] += rung**-2.0
        log_mass = height - np.linalg.slogdet(precision / (2 * np.pi))[1] / 2
        log_mass = np.nan_to_num(log_mass - self.null.log_evidence.value - log_odds, nan=-np.inf)
        return Mixture(np.full(len(t), 1 / len(t)), t, covariance_of(precision)), log_mass

    def _straightened(self, rungs: Mixture, log_masses: Floats) -> Iterator[tuple[Proposal, float]]:
        """Those that matter, and their size."""
        kept = np.argsort(-log_masses)[: min(np.count_nonzero(log_masses > -_SWAP_COST), _MOST_RUNGS)]
        if len(kept):
            peaks, size = _among(rungs, log_masses, kept)
            yield Target.whole(self.density, self._ridge).straightened(peaks.inside(self.density.box)), size

    def _old_tables(self, number: int) -> list[Table]:
        """Of the lines that roam in the null: the first are for each in turn, the last for all at once."""
        parts = summing_parts(self.null.proposal)
        parts = [part for part in parts if part.rest == parts[0].rest]
        return [table.within(self.density, self.places) for table in parts[number].tables] if parts else []

    def _continuum(self) -> tuple[list[int], Proposal]:
        part = summing_parts(self.null.proposal)[0]
        return [self.places[index] for index in part.rest], part.continuum

    def _swaps(self, old: Feature, anchor: Floats, log_odds: float) -> Iterator[tuple[Proposal, float]]:
        """The new line in the place of an old one, unless it fits there too badly. The old one roams, or
        becomes a broad base, to which the continuum gives way far from linearly."""
        density, line = self.density, self.line
        to, source = line.shared_columns(old, density)
        if self.sign < 0 or line.amplitude not in to:
            return
        x = anchor.copy()
        x[to], x[old.amplitude] = np.clip(anchor[source], *density.bounds[:, to]), 0.0
        x = density.modes(x[None], old.columns).x[0]
        before, after = density.log_likelihood(np.array([anchor, x]))
        table = Table.scan(density, old, x, ridge=self._ridge) if after > before - _SWAP_COST else None
        if table is None:
            return
        sigma = observed_sigma(density.problem, old.coordinates[0], anchor)
        ends = density.to_t(x + np.outer([-1, 1], _NEAR * sigma * np.eye(density.size)[line.coordinates[0]]))
        yield (
            Confined(self._swapped(table, x), line.coordinates[0], *ends[:, line.coordinates[0]]),
            _SWAP_SIZE,
        )
        for width in old.coordinates[1:]:
            if (broad := density.quantile(width, np.array(0.8))) > _NEAR * sigma:
                starts = np.tile(x, (len(_BASES), 1))
                starts[:, width], starts[:, old.amplitude] = broad, _BASES * anchor[old.amplitude]
                yield from self._straightened(*self._rungs(starts, old.amplitude, log_odds, steps=50))

    def _swapped(self, table: Table, x: Floats) -> LocationProposal:
        """With the old line drawn from its `table`, about the fit x without it."""
        density, null, line, old = self.density, self.null, self.line, table.feature
        to, source = line.shared_columns(old, density)
        inside = np.flatnonzero(np.isfinite(null.log_weights))[:_FITTED]
        t, log_weights = np.tile(density.to_t(x), (len(inside), 1)), null.log_weights[inside]
        t[:, self.places] = null.t[inside]
        for part in summing_parts(null.proposal)[:1]:
            t[:, self._continuum()[0]] = part.unshifted(null.t[inside])
        points = density.to_x(t)
        points[:, to] = points[:, source]
        for index in set(old.coordinates) - set(source):  # a width that the new line does not vary
            width = density.layout.parameters.get(self._twin(index))
            misses = np.abs(points[:, index] - (width.value if width else 0.0))
            log_weights = np.where(misses <= np.quantile(misses, 0.3), log_weights, -math.inf)
        tables = (table, *(own for own in self._old_tables(0) if own.feature != old))
        rest = sorted(set(range(density.size)) - {index for own in tables for index in own.feature.columns})
        t = np.clip(density.to_t(points), *density.box)[:, rest]
        ridge = self._ridge and self._ridge.among([i if i in self.places else -1 for i in rest])
        continuum = component_like(
            t, normalised(log_weights), ridge or Logits.around(t, density.box[:, rest])
        )
        return LocationProposal(tables, rest, continuum, ridge)

    def _twin(self, index: int) -> str:
        """The new line's parameter of the same name as this one."""
        free = self.density.layout.free
        return f"{free[self.line.amplitude].component}.{free[index].spec.name}"
