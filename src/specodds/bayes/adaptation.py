"""Fitting a proposal to a target, by population Monte Carlo (Cappé et al. 2008).

A first proposal knows where the peaks are. A mixture learns from weighted draws what that one lacks.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from specodds.arrays import Floats
from specodds.bayes.coordinates import Coordinates, CountLogits, Logits, Warped
from specodds.bayes.density import Density
from specodds.bayes.features import continuum_norms
from specodds.bayes.proposals import Blend, Draws, LogitMixture, Mixture
from specodds.bayes.ridge import Ridge
from specodds.bayes.tracing import Traced
from specodds.bayes.weights import log_sum_exp, normalised, tempering_power
from specodds.engine.reduction import covariance_of
from specodds.progress import advanced, stage

GOOD, POOR = 0.7, 0.2
"""Effective draws for each draw, at which a proposal is left alone, and at which it lacks something."""
ON_RIDGE = 3.0
"""The factor of that efficiency which a sound proposal may lose on a ridge."""

_ROUNDS, _EM_STEPS = 12, 8
_FITTED = 4000  # points, which set the cost of a step of expectation-maximisation
_NEW_COMPONENTS, _MOST_COMPONENTS = 12, 12  # in a round, and in a fit from nothing
_POINTS = 20  # effective points for each dimension, which determine a component
_CURVATURE_WORTH, _GUESS_WORTH = 10, 0.1  # points for each dimension, that a starting shape counts for
_DEFENSIVE = 0.1  # share that is kept for the first proposal
_KEPT = 0.35  # of its share, that a part keeps when they are dealt anew
_KNOWN = 4.0  # σ above 0, from which a norm is taken in its logarithm
_UNRESOLVED = 6.0  # σ above 0, within which a line's width may be 0
_FEW, _MANY = 4, 24  # dimensions: in which a mixture can follow any shape, and in which it learns little
_MOST_TRIED = 6000  # draws in a round
_EVENING = 0.6  # power of the components' shares: a small one is the likeliest to be underrated
_IDLE = 12.0  # ln of the factor below the larger weights, from which a point is not kept
_SLIGHT = 0.01  # of the largest share; a component with less is dropped
_THINNER = 0.8  # ratio of variances, below which counts are worth their cost as a coordinate


@dataclass(frozen=True, eq=False)
class Target:
    """The posterior of some `columns` of t, with the other parameters held at `x`."""

    density: Density
    x: Floats
    columns: list[int]
    ridge: Ridge | None = None

    @classmethod
    def whole(cls, density: Density, ridge: Ridge | None = None) -> "Target":
        return cls(density, density.best, list(range(density.size)), ridge)

    @property
    def box(self) -> Floats:
        return self.density.box[:, self.columns]

    def log_density(self, t: Floats) -> Floats:
        whole, x = self._completed(t)
        out = self.density.log_prior(whole, self.columns)
        out[np.isfinite(out)] += self.density.log_likelihood(x[np.isfinite(out)])
        return out

    def precision(self, t: Floats) -> Floats:
        return self.density.peak_precision(self._completed(t)[1])[:, self.columns][:, :, self.columns]

    def logits(self, t: Floats) -> Coordinates:
        """Coordinates for points like these: counts replace a norm where that straightens its ridge."""
        if self.ridge:
            return self._along_ridge
        plain, x = Logits.around(t, self.box), self._completed(t)[1]
        norms = self.density.layout.columns_with("norm")
        positive = [i for i, column in enumerate(self.columns) if column in norms and x[:, column].min() > 0]
        if not positive or len(t) <= t.shape[1]:
            return plain
        before = _conditional_variances(plain, t)
        after = _conditional_variances(self._counting(plain, positive), t)
        bent = [place for place in positive if after[place] < _THINNER * before[place]]
        return self._counting(plain, bent) if bent else plain

    @cached_property
    def _along_ridge(self) -> Ridge:
        """With counts in place of the continuum's norms. Those need no path."""
        assert self.ridge
        norms = [
            index
            for index in continuum_norms(self.density)
            if self.ridge.is_clear[index] and self.x[index] > 0
        ]
        if not norms:
            return self.ridge
        return replace(self.ridge.leaving(norms), logits=self._counting(self.ridge.logits, norms))

    def along(self, traced: Traced) -> LogitMixture:
        """A component for each stretch of the ridge."""
        stretches = Mixture(normalised(traced.log_masses) + 1e-12, traced.t, covariance_of(traced.precisions))
        top = traced.log_masses.argmax()
        warped = self._with_widths_warped(traced.ridge, traced.t[top], stretches.covariances[top])
        carried = _carried(stretches.inside(self.box), warped).mixture
        centres, covariances = carried.centres.copy(), carried.covariances.copy()
        for index in warped.knots:  # which is now a standard normal
            scale = np.sqrt(covariances[:, index, index, None])
            covariances[:, index] /= scale
            covariances[:, :, index] /= scale
            centres -= covariances[:, index] * centres[:, index, None]
        return _evened(LogitMixture(warped, Mixture(carried.shares, centres, covariances)))

    def _with_widths_warped(self, ridge: Ridge, peak: Floats, covariance: Floats) -> Warped:
        """The ridge's coordinates, in which the widths that may be 0 are normal too."""
        leaders, errors = [path.leader for path in ridge.paths], np.sqrt(np.diag(covariance))
        widths = {
            index: errors[index]
            for index, parameter in enumerate(self.density.layout.free)
            if parameter.spec.squared and index not in leaders and not self.density.logarithmic[index]
            if errors[index] < peak[index] < _UNRESOLVED * errors[index]
        }
        return Warped.for_widths(self._along_ridge, peak, widths, self.box)

    def straightened(self, peaks: Mixture) -> LogitMixture | Mixture:
        """Peaks that were fitted in t: along the ridge, or else with counts in place of each continuum's norm
        that is well known."""
        if self.ridge:
            return _carried(peaks, self._along_ridge)
        centres, sigmas = peaks.centres, np.sqrt(np.diagonal(peaks.covariances, axis1=1, axis2=2))
        is_known = self.density.logarithmic[self.columns] | (centres > _KNOWN * sigmas).all(axis=0)
        norms = [i for i, c in enumerate(self.columns) if c in continuum_norms(self.density) and is_known[i]]
        if not norms:
            return peaks
        logits = self._counting(Logits(np.zeros(len(self.columns), bool), *np.zeros((2, 0))), norms)
        return _carried(peaks, logits)

    def _counting(self, plain: Logits, norms: list[int]) -> CountLogits:
        closed = plain.closed & ~np.isin(np.arange(len(self.columns)), norms)
        linear = [place for place in norms if not self.density.logarithmic[self.columns[place]]]
        lower, upper = self.box[:, closed]
        return CountLogits(closed, lower, upper, norms, linear, partial(self._log_brightness, norms))

    def _log_brightness(self, norms: list[int], t: Floats) -> Floats:
        x = self._completed(np.clip(t, *self.box))[1]
        return self.density.brightness.log(x)[:, self.columns][:, norms]

    def _completed(self, t: Floats) -> tuple[Floats, Floats]:
        whole, x = np.tile(self.density.to_t(self.x), (len(t), 1)), np.tile(self.x, (len(t), 1))
        whole[:, self.columns] = t
        x[:, self.columns] = self.density.to_x(whole)[:, self.columns]
        return whole, x


@dataclass(frozen=True, eq=False)
class _Pool:
    """The draws of all rounds, as one sample from the mixture of their proposals (Cornuet et al. 2012)."""

    first: Blend
    """Whose parts every proposal begins with."""
    rounds: tuple[tuple[Blend, int], ...]
    """Each proposal, and the number of its draws."""
    t: Floats
    log_first: Floats
    """(parts, points): the density of each of those parts."""
    log_targets: Floats
    log_sampled: Floats
    """Σ draws × proposal at each point."""
    log_latest: Floats
    """The last proposal at each point."""

    @classmethod
    def empty(cls, first: Blend, size: int) -> "_Pool":
        return cls(first, (), np.zeros((0, size)), np.zeros((len(first.parts), 0)), *np.zeros((3, 0)))

    @property
    def log_weights(self) -> Floats:
        return self.log_targets - self.log_sampled

    def efficiency_of(self, proposal: Blend) -> float:
        """By all the draws, which may have met what its own did not."""
        excess = self.log_targets - _log_blend(proposal, self.t, self.log_first)
        return math.exp(2 * log_sum_exp(self.log_weights) - log_sum_exp(self.log_weights + excess))

    def extended(self, proposal: Blend, draws: Draws) -> "_Pool":
        # Points of no weight teach nothing, and every later proposal would be evaluated at them.
        inside, count = (
            draws.log_weights > np.quantile(draws.log_weights, 0.9, method="lower") - _IDLE,
            len(draws.t),
        )
        new = draws.t[inside]
        at_new = np.array([part.log_density(new) for part in self.first.parts])
        t, log_first = np.r_[self.t, new], np.c_[self.log_first, at_new]
        latest, earlier = _log_blend(proposal, t, log_first), np.full(len(new), -np.inf)
        for past, drawn in self.rounds:
            earlier = np.logaddexp(earlier, math.log(drawn) + _log_blend(past, new, at_new))
        targets = np.r_[self.log_targets, draws.log_targets[inside]]
        sampled = np.logaddexp(np.r_[self.log_sampled, earlier], math.log(count) + latest)
        return _Pool(self.first, (*self.rounds, (proposal, count)), t, log_first, targets, sampled, latest)


def _log_blend(blend: Blend, t: Floats, known: Floats) -> Floats:
    """Its density, where that of its first parts is `known`."""
    parts = np.vstack([known, *(part.log_density(t) for part in blend.parts[len(known) :])])
    return log_sum_exp(parts + np.log(blend.shares)[:, None])


class Adaptation:
    """`proposal` is the best so far, and `trial` the draws by which that is known."""

    def __init__(self, first: Blend, target: Target, rng: np.random.Generator) -> None:
        self.first, self.target, self.rng = first, target, rng
        self.proposal = first
        self._pool = _Pool.empty(first, len(target.columns))
        self._learnt: LogitMixture | None = None
        self._is_whole = len(target.columns) > _FEW

    @cached_property
    def trial(self) -> Draws:
        return self._tried(self.proposal)

    @property
    def poor(self) -> float:
        """The efficiency at which it lacks something. Even a sound proposal loses some in each dimension, and
        more on a ridge."""
        return float(POOR ** max(len(self.target.columns) / 12, 1) / (ON_RIDGE if self.target.ridge else 1))

    @stage("adapting a proposal")
    def improve(self, goal: float = GOOD) -> "Adaptation":
        """Learn until the efficiency reaches `goal`, or has stopped rising."""
        latest, best, stale = self.trial, self.trial.efficiency, 0
        if best >= goal or np.isfinite(latest.log_weights).sum() < _POINTS:
            return self
        self._pool = self._pool.extended(self.proposal, latest)
        rounds = _ROUNDS if len(self.target.columns) <= _MANY else _ROUNDS // 3
        for done in range(rounds):
            advanced("rounds of adapting a proposal", done, rounds, at_most=True)
            proposal = self._learn(latest.efficiency)
            latest = self._tried(proposal)
            self._pool = self._pool.extended(proposal, latest)
            if latest.efficiency < best / 2:  # an earlier trial may have been lucky
                best = min(best, self._pool.efficiency_of(self.proposal))
            stale = 0 if latest.efficiency > 1.1 * best or best < self.poor else stale + 1
            if self._is_whole and latest.efficiency < 1.5 * best:
                self._is_whole, stale = False, 0
            if latest.efficiency > 0.9 * best:  # the later has seen more
                self.proposal, self.trial, best = proposal, latest, latest.efficiency
            if best >= goal or stale >= (1 if best > 0.8 * goal else 2):
                break
        return self

    def reshare(self) -> None:
        """Give each part the share of the draws that would make the trial's weights the most even. Each keeps
        some, for what the trial has not met."""
        inside, old = np.isfinite(self.trial.log_weights), self.proposal.shares
        parts = self.proposal.log_parts(self.trial.t[inside])
        relative = np.exp(parts - log_sum_exp(parts)) / old[:, None]
        squares, shares = normalised(2 * self.trial.log_weights[inside]), old
        for _ in range(_EM_STEPS):
            shares = shares * np.sqrt(relative @ (squares / (shares @ relative) ** 2))
            shares = np.maximum(shares / shares.sum(), _KEPT * old)
        self.proposal = replace(self.proposal, shares=shares / shares.sum())

    def _tried(self, proposal: Blend) -> Draws:
        return Draws.of(proposal, self.target.log_density, self.rng, trial_size(len(self.target.columns)))

    def _learn(self, efficiency: float) -> Blend:
        """Fit a mixture to the draws so far. In many dimensions it is one component for as long as that
        pays; then components are added where the weights are largest."""
        pool = self._pool
        t, log_weights = pool.t, pool.log_weights
        # A proposal that is too thin costs more than one too thick, so what it lacks counts for more.
        lack = pool.log_targets - pool.log_latest
        emphasised = log_weights + min(efficiency, 0.4) * lack
        power = tempering_power(emphasised, _POINTS * t.shape[1])  # keeps a few draws from ruling the fit
        weights = normalised(power * emphasised)
        rows, repeats = np.unique(self.rng.choice(len(t), _FITTED, p=weights), return_counts=True)
        if self._is_whole:
            start = component_like(t, weights, self.target.logits(t[rows]))
            self._learnt, shares = _fitted(start, t, weights, _GUESS_WORTH, pool.log_first, self.first.shares)
        else:
            logits = self._learnt.logits if self._learnt else self.target.logits(t[rows])
            # Gumbel noise makes this a weighted choice without replacement.
            urgency = log_weights + 2 * lack + self.rng.gumbel(size=len(t))
            seeds = t[np.argsort(urgency)[-_NEW_COMPONENTS:]]
            grown = _seeded(logits, seeds, self.target.precision(seeds), _spread(logits, t[rows]) * 4)
            if self._learnt:
                grown = self._learnt.mixture.with_components(grown, 1 / 3)
            start = LogitMixture(logits, grown)
            self._learnt, shares = _fitted(
                start,
                t[rows],
                repeats / _FITTED,
                _CURVATURE_WORTH,
                pool.log_first[:, rows],
                self.first.shares,
            )
        # The first proposal alone knows of peaks that no draw has hit yet.
        shares = (1 - _DEFENSIVE) * shares + _DEFENSIVE * np.r_[self.first.shares, 0.0]
        return Blend((*self.first.parts, _evened(self._learnt)), shares)


def _carried(peaks: Mixture, logits: Coordinates) -> LogitMixture:
    """The same peaks, to first order, in other coordinates."""
    variances = np.diagonal(peaks.covariances, axis1=1, axis2=2).min(axis=0)
    u, back = logits.forward(peaks.centres)[0], 1e-5 * np.sqrt(variances) + 1e-150
    moved = logits.forward((peaks.centres[:, None] + np.diag(back)).reshape(-1, len(back)))[0]
    slopes = (moved.reshape(len(u), len(back), -1) - u[:, None]) / back[:, None]
    return LogitMixture(logits, Mixture(peaks.shares, u, slopes.mT @ peaks.covariances @ slopes))


def trial_size(dimensions: int) -> int:
    return min(1000 + 200 * dimensions, _MOST_TRIED)


def mixture_like(t: Floats, box: Floats, rng: np.random.Generator) -> LogitMixture:
    """A proposal that is fitted to points of equal weight."""
    count = np.clip(len(t) // (2 * _POINTS * t.shape[1]), 1, _MOST_COMPONENTS)
    logits = Logits.around(t, box)
    spread = _spread(logits, t) / count ** (1 / t.shape[1])
    start = LogitMixture(logits, _seeded(logits, rng.choice(t, count), np.zeros_like(spread), spread))
    return _evened(
        _fitted(start, t, np.full(len(t), 1 / len(t)), _GUESS_WORTH, np.zeros((0, len(t))), np.zeros(0))[0]
    )


def component_like(t: Floats, weights: Floats, logits: Coordinates) -> LogitMixture:
    """A proposal of one component that is fitted to weighted points."""
    warped = Warped.fitted(logits, t, weights)
    shape = _spread(warped, t[weights > 0.01 / len(t)])
    return LogitMixture(warped, _maximised(warped.forward(t)[0], weights[None], shape, _GUESS_WORTH))


def _spread(logits: Coordinates, t: Floats) -> Floats:
    return np.atleast_2d(np.cov(logits.forward(t)[0].T))


def _conditional_variances(logits: Coordinates, t: Floats) -> Floats:
    """Of each column of t given the others, under a normal that is fitted in u."""
    spread = _spread(logits, t)
    slopes = np.diagonal(_slopes(logits, t[:: len(t) // 64 + 1], spread), axis1=1, axis2=2)
    with np.errstate(all="ignore"):
        return np.exp(2 * np.log(slopes).mean(axis=0)) / np.diag(covariance_of(spread))


def _slopes(logits: Coordinates, t: Floats, spread: Floats) -> Floats:
    """(rows, u, t): dt/du, by differences that are small beside a covariance."""
    u, steps = logits.forward(t)[0], 1e-4 * np.sqrt(np.diag(spread)) + 1e-150
    moved = u[:, None] + np.r_[np.zeros((1, len(steps))), np.diag(steps)]
    back = logits.backward(moved.reshape(-1, len(steps))).reshape(moved.shape)
    return (back[:, 1:] - back[:, :1]) / steps[:, None]


def _seeded(logits: Coordinates, seeds: Floats, precisions: Floats, widest: Floats) -> Mixture:
    """A component at each seed, shaped by the precision there, and no wider than a covariance."""
    slopes = _slopes(logits, seeds, widest)
    precisions = slopes @ precisions @ slopes.mT + covariance_of(widest)
    return Mixture(np.full(len(seeds), 1 / len(seeds)), logits.forward(seeds)[0], covariance_of(precisions))


def _fitted(
    start: LogitMixture, t: Floats, weights: Floats, worth: float, log_fixed: Floats, shares: Floats
) -> tuple[LogitMixture, Floats]:
    """Expectation-maximisation beside some fixed parts, whose best shares are returned with its own."""
    (u, log_stretch), mixture = start.logits.forward(t), start.mixture
    others = log_fixed + np.log(shares)[:, None] + log_stretch
    for _ in range(_EM_STEPS):
        parts = np.vstack([others, mixture.log_parts(u)])
        memberships = np.exp(parts - log_sum_exp(parts)) * weights + 1e-100
        new_shares = memberships[: len(others)].sum(axis=1)
        others, shares = others + np.log(new_shares / shares)[:, None], new_shares
        mixture = _maximised(u, memberships[len(others) :], start.mixture.covariances, worth)
    kept = mixture.shares > _SLIGHT * mixture.shares.max()
    own = mixture.shares[kept].sum()
    mixture = Mixture(mixture.shares[kept] / own, mixture.centres[kept], mixture.covariances[kept])
    return LogitMixture(start.logits, mixture), np.r_[shares, own] / (shares.sum() + own)


def _maximised(u: Floats, memberships: Floats, shapes: Floats, worth: float) -> Mixture:
    """Each component fitted to its members. One that has few stays near its matrix in `shapes`."""
    shares = memberships.sum(axis=1)
    weights = memberships / shares[:, None]
    centres = weights @ u
    seen = np.empty((len(shares), u.shape[1], u.shape[1]))
    for own, centre, out in zip(weights, centres, seen, strict=True):
        members = np.flatnonzero(own > 1e-4 / len(u))  # most points belong to other components
        offsets = (u[members] - centre) * np.sqrt(own[members, None])
        np.matmul(offsets.T, offsets, out=out)
    trust = (1 / (1 + worth * u.shape[1] * np.sum(weights**2, axis=1)))[:, None, None]
    return Mixture(shares, centres, trust * seen + (1 - trust) * shapes)


def _evened(learnt: LogitMixture) -> LogitMixture:
    """With more even shares."""
    shares = normalised(_EVENING * np.log(learnt.mixture.shares))
    return LogitMixture(learnt.logits, replace(learnt.mixture, shares=shares))
