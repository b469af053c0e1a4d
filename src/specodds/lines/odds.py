"""The Bayes factor for a line of unknown location, and how much it owes to the priors."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from specodds.arrays import Floats
from specodds.bayes.added_line import is_resampled, sample_with_line, under_other_prior
from specodds.bayes.density import Density
from specodds.bayes.importance import PRECISION, Weighted
from specodds.bayes.weights import effective_size, guarded_log_mean, log_sum_exp, normalised, weight_doubts
from specodds.engine.parallel import Runner
from specodds.engine.problem import Problem
from specodds.inference.p_values import Estimate
from specodds.lines.hypothesis import PREFIX
from specodds.lines.scan import Peak
from specodds.lines.search import Search
from specodds.models import constant, fixed
from specodds.models.priors import LogUniform, Normal, Prior, Uniform
from specodds.progress import stage

NULL_DRAWS = 12_000
"""Effective ones, of a null that is resampled. The error of its own ln Z then cancels."""

_ROUGH = 0.03  # error of ln B that is enough for a sensitivity
_LOOSER = 2.0  # where the null was hard to sample, and its own error would swamp a smaller one
_SCATTER = 3.0  # of the Bayes factor from one continuum to another, as a relative variance, at the most
_THICK = 2.0  # optical depth that a factor's default prior reaches
_CONTINUA, _PLACES = 31, 5  # on which, and at which, a line's counts are compared with the best fit's
_WIDTHS, _OFFSETS = (1, 5, 25), (0, 3)  # of a location prior: in the line's observed σ, and in its own width


class Variation(NamedTuple):
    """The Bayes factor under one other prior."""

    parameter: str
    prior: str
    log_bayes_factor: Estimate | None
    """None where the draws do not tell."""


@dataclass(frozen=True, eq=False)
class Odds:
    log_bayes_factor: Estimate
    doubts: tuple[str, ...]
    priors: dict[str, str]
    variations: tuple[Variation, ...]
    energies: Floats
    weights: Floats
    """Draws of the line's observed energy and their weights: its posterior."""


class _Draws(NamedTuple):
    """The alternative's draws for every sign of the line, weighted as one sample."""

    x: dict[str, Floats]
    log_weights: Floats
    doubts: tuple[str, ...]
    by_sign: dict[int, Weighted]


@stage("finding the Bayes factor")
def line_odds(search: Search, best: Peak, null: Weighted, runner: Runner) -> Odds:
    """The continuum has the same priors with the line and without, so the width of a default one cancels."""
    study, hypothesis = _Study(search, best, null, runner), search.hypothesis
    draws = study.sample(study.priors, PRECISION * (_LOOSER if is_resampled(null) else 1))
    described = {
        name.removeprefix(PREFIX): repr(prior) + " (default)" * (name in study.defaulted)
        for name, prior in study.priors.items()
    }
    given = [draws.x[p.name] for p in (hypothesis.position, hypothesis.width) if p]
    energies = hypothesis.energies(np.column_stack(given) if given else np.zeros((len(draws.log_weights), 0)))
    doubts = (*null.doubts, *draws.doubts)
    return Odds(
        study.factor(draws.log_weights),
        doubts,
        null.density.describe_priors() | {f"line {name}": text for name, text in described.items()},
        () if doubts else (*study.vary_amplitude(draws), *study.vary_location(draws)),
        energies,
        normalised(draws.log_weights),
    )


@dataclass(frozen=True, eq=False)
class _Study:
    search: Search
    best: Peak
    null: Weighted
    runner: Runner

    @cached_property
    def defaulted(self) -> dict[str, Prior]:
        """Priors from the instrument's sensitivity and the spectrum's total, not from any candidate."""
        search, hypothesis = self.search, self.search.hypothesis
        typical = float(np.nanmedian(search.norm_errors))
        most = max(np.abs(search.source).sum() / float(np.median(search.bank.yields)), 100 * typical)
        if not hypothesis.is_factor:
            typical, most = typical / self._brightening, most / self._brightening
        ends = (
            10.0 ** math.floor(math.log10(typical / 3)),
            10.0 ** math.ceil(math.log10(most if 1 in hypothesis.signs else 10 * typical)),
        )
        if hypothesis.is_factor:  # up to an optical depth of a few, for the trial that needs the most for it
            thick = _THICK / float((search.bank.depths(search.source) * search.bank.yields).min())
            top = min(10.0 ** math.ceil(math.log10(thick)), hypothesis.norm.upper)
            ends = min(ends[0], top / 100), top
        defaults: dict[str, Prior] = {hypothesis.norm.name: LogUniform(*ends)}
        if hypothesis.position:
            defaults[hypothesis.position.name] = self._whole_window
        if hypothesis.width:
            widths = search.bank.coordinates[:, -1]
            defaults[hypothesis.width.name] = Uniform(
                widths.min(), float(f"{max(widths.max(), 1.01 * widths.min()):.3g}")
            )
        own = {p.name for p in (hypothesis.norm, hypothesis.position, hypothesis.width) if p and p.prior}
        return {name: prior for name, prior in defaults.items() if name not in own}

    @cached_property
    def _brightening(self) -> float:
        """The power of ten by which a line gives more counts on the null's typical continuum than on its best
        fit, which may lie far along a ridge of ever thicker absorbers."""
        search = self.search
        continua = np.vstack([search.continuum, self.null.resample(self.runner.rng("continua"), _CONTINUA)])
        places = search.bank.coordinates[np.linspace(0, len(search.bank.track) - 1, _PLACES).astype(int)]
        counts = [
            search.hypothesis.profiles(continua, np.tile(at, (len(continua), 1))).sum(axis=1) for at in places
        ]
        best, *drawn = np.maximum(np.median(counts, axis=0), 1e-300)
        return 10.0 ** round(math.log10(np.median(drawn)) - math.log10(best))

    @cached_property
    def priors(self) -> dict[str, Prior]:
        hypothesis = self.search.hypothesis
        return {
            p.name: p.prior or self.defaulted[p.name]
            for p in (hypothesis.position, hypothesis.width, hypothesis.norm)
            if p
        }

    def sample(self, priors: dict[str, Prior], precision: float, known: _Draws | None = None) -> _Draws:
        """From the proposals of `known`, if only the amplitude's prior differs from theirs."""
        hypothesis = self.search.hypothesis
        # A prior on positive norms is one on the line's size, for either sign; any other is taken as written.
        signs = (
            hypothesis.signs if priors[hypothesis.norm.name].lower >= 0 and not hypothesis.is_factor else (1,)
        )
        precision *= math.sqrt(len(signs))  # their errors average out
        by_sign = {sign: self._posterior(priors, sign, precision, known) for sign in signs}
        samples = list(by_sign.values())
        total = sum(len(sample.t) for sample in samples)
        x = np.concatenate([sample.density.to_x(sample.t) for sample in samples])
        log_weights = np.concatenate(
            [s.log_weights + math.log(total / len(s.t) / len(samples)) for s in samples]
        )
        evidences = np.array([sample.log_evidence.value for sample in samples])
        mattering = [
            s for s, part in zip(samples, evidences - log_sum_exp(evidences), strict=True) if not part < -7
        ]
        return _Draws(
            dict(zip(samples[0].density.layout.names, x.T, strict=True)),
            log_weights,
            weight_doubts(log_weights)
            + tuple(dict.fromkeys(d for s in mattering for d in s.location_doubts)),
            by_sign,
        )

    def _posterior(
        self, priors: dict[str, Prior], sign: int, precision: float, known: _Draws | None
    ) -> Weighted:
        hypothesis, null = self.search.hypothesis, self.null.density
        before = known.by_sign[sign] if known else None
        problem = before.density.problem if before else self._with_line(sign)
        names, priors = problem.layout.names, priors | dict(zip(null.layout.names, null.priors, strict=True))
        best = hypothesis.layout.values(self.best.x) | {hypothesis.norm.name: sign * self.best.norm}
        start = np.array([np.clip(best[name], priors[name].lower, priors[name].upper) for name in names])
        ordered = tuple(priors[name] for name in names)
        if before:
            density = before.density.with_priors(ordered, start)
        else:
            density = Density(problem, ordered, start, labelled=True)
        purpose = "summing over the line's location" + " for absorption" * (sign < 0)
        varied = before and under_other_prior(before, density, self.runner, precision, purpose)
        return varied or sample_with_line(self.null, density, sign, self.runner, precision, purpose)

    def _with_line(self, sign: int) -> Problem:
        hypothesis, null = self.search.hypothesis, self.null.density.problem
        line = hypothesis.line if sign > 0 else constant(factor=fixed(-1), name="line_sign") * hypothesis.line
        model = hypothesis.joined(hypothesis.analysis.named_model, line)
        problem = replace(hypothesis.analysis, model=model).problem
        return problem.with_statistics([segment.statistic for segment in null.segments])

    def factor(self, log_weights: Floats) -> Estimate:
        with_line, without = guarded_log_mean(log_weights), self.null.log_evidence
        error = without.error
        if is_resampled(self.null):  # its draws cannot be told from the posterior more closely than this
            error = max(
                error,
                math.sqrt(
                    min(len(log_weights) * with_line.error**2, _SCATTER)
                    / effective_size(self.null.log_weights)
                ),
            )
        return Estimate(with_line.value - without.value, math.hypot(with_line.error, error))

    def vary_amplitude(self, known: _Draws) -> Iterator[Variation]:
        name = self.search.hypothesis.norm.name
        for factor in (0.1, 10):
            prior = _scaled(self.priors[name], factor)
            if prior.upper > self.search.hypothesis.norm.spec.domain[1] and not isinstance(prior, Normal):
                continue  # beyond the end of a table
            draws = self.sample(self.priors | {name: prior}, _ROUGH, known)
            yield Variation(
                name.removeprefix(PREFIX),
                repr(prior),
                None if draws.doubts else self.factor(draws.log_weights),
            )

    def vary_location(self, draws: _Draws) -> Iterator[Variation]:
        """What a theory that had predicted the location, more or less well, would have made of the data."""
        position, bank = self.search.hypothesis.position, self.search.bank
        if position is None:
            return
        whole = self._whole_window
        if self.priors[position.name] != whole:
            draws = self.sample(self.priors | {position.name: whole}, _ROUGH / 2)
            yield Variation(position.name.removeprefix(PREFIX), repr(whole), self.factor(draws.log_weights))
        found, places = float(self.best.x[len(self.search.hypothesis.layout.free)]), draws.x[position.name]
        sigma = bank.spread(self.best.node) or (whole.upper - whole.lower) / 100
        for width in (float(f"{times * sigma:.1g}") for times in _WIDTHS):
            for offset in _OFFSETS:
                toward_middle = math.copysign(offset * width, (whole.lower + whole.upper) / 2 - found)
                centre = round(found + toward_middle, 2 - math.floor(math.log10(width)))
                if whole.lower <= centre <= whole.upper:
                    prior = Normal(centre, width)
                    log_weights = (
                        draws.log_weights
                        + prior.within(whole.lower, whole.upper).log_density(places)
                        - whole.log_density(places)
                    )
                    known = effective_size(log_weights) >= 20
                    yield Variation(
                        position.name.removeprefix(PREFIX),
                        repr(prior),
                        self.factor(log_weights) if known else None,
                    )

    @cached_property
    def _whole_window(self) -> Uniform:
        hypothesis = self.search.hypothesis
        if hypothesis.position and hypothesis.position.prior and hypothesis.position.spec.role == "location":
            low, high = np.sort(hypothesis.positions_at(np.array(hypothesis.analysis.band)))
        else:
            low, high = hypothesis.windows()[0][0], hypothesis.windows()[-1][1]
        return Uniform(float(f"{low:.6g}"), float(f"{high:.6g}"))


def _scaled(prior: Prior, factor: float) -> Prior:
    if isinstance(prior, Normal):
        return Normal(prior.mean * factor, prior.sd * factor, prior.lower, prior.upper)
    return (LogUniform if isinstance(prior, LogUniform) else Uniform)(
        float(f"{prior.lower * factor:.12g}"), float(f"{prior.upper * factor:.12g}")
    )
