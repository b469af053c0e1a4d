"""Choose how to simulate a search's null distribution: plainly, or by importance sampling for a far tail."""

import math
from bisect import bisect
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtr

from specodds.bayes.importance import Weighted
from specodds.bayes.predictive import draw_truths
from specodds.engine.parallel import Runner
from specodds.engine.pooling import Pooled, finely_pooled
from specodds.exceptions import InputError, suggestion
from specodds.inference.null_sample import MOST_SPECTRA, RELATIVE_ERROR, NullSample, simulate_ratio
from specodds.inference.p_values import SIGMA_LEVELS
from specodds.inference.simulation import Truths
from specodds.lines.bank import SPACING
from specodds.lines.search import EVERYWHERE, Levels, Search
from specodds.lines.tilting import Tilts, can_tilt

SHOWN_SIGMAS = 2, 3, 5
"""The first search's thresholds that figures show."""
SAMPLINGS = ("auto", "plain", "importance")
REACH = 64.0
"""The ΔC, 8 σ locally, beyond which the lattice is too coarse to sample and the tail is extrapolated."""

_PLAIN_P, _PLAIN_EXCEEDANCES = 0.03, 100
_THRESHOLD_SPECTRA, _MORE_SPECTRA = 1000, 10_000
_FEWEST_BEYOND = 12  # plain spectra, that place a threshold
_CLEAR = 1e-3  # of alpha; a rough p-value below this leaves no doubt that the search goes on
_LIKELY = 0.1  # the same, below which it very likely does
_WINDOW = 1.5  # of ΔC, to each side of where a threshold is expected
_MOVED, _LOCAL = (
    0.1,
    0.05,
)  # a node whose error changes by this part has moved; a null is alike if so few have
_NEARLY_PRECISE = 1.3 * RELATIVE_ERROR  # from which adding to a sample costs less than a new one
_COMMON = 0.05  # a p-value whose threshold any plain sample knows


@dataclass(frozen=True)
class Sampling:
    """What the user asks of the simulations."""

    sims: int | None = None
    method: str = "auto"
    alpha: float = SIGMA_LEVELS[3]

    def __post_init__(self) -> None:
        if self.method not in SAMPLINGS:
            raise InputError(f"There is no sampling {self.method}. {suggestion(str(self.method), SAMPLINGS)}")


@dataclass(frozen=True, eq=False)
class Calibration:
    search: Search
    runner: Runner
    observed: float
    sampling: Sampling = field(default_factory=Sampling)
    number: int = 1
    """Of the line that is searched for. Each search has its own random numbers."""
    others: tuple[float, ...] = ()
    """The ΔC of weaker peaks, which get p-values too if this search is the last."""
    may_go_on: bool = False
    """Whether a significant line is followed by a further search."""
    first: "Calibration | None" = None
    """That of the first search, if this is a later one."""
    _lent: list[NullSample] = field(default_factory=list, init=False)

    @property
    def alpha(self) -> float:
        return self.sampling.alpha

    @property
    def simulated(self) -> Search:
        """The search that simulated spectra get."""
        return self._pooled[0] if self._pooled else self.search

    @cached_property
    def _pooled(self) -> tuple[Search, Pooled] | None:
        """Pooling moves a p-value by about 1%, which more spectra than the default could show."""
        if (self.sampling.sims or 0) > MOST_SPECTRA:
            return None
        pooled = finely_pooled(self.search.hypothesis.analysis)
        search = pooled and self.search.on_pooled(pooled)
        return (search, pooled) if pooled and search else None

    def _truths(self, posterior: Weighted, rng: np.random.Generator, count: int) -> Truths:
        truths = draw_truths(posterior, rng, count)
        if self._pooled is None:
            return truths
        sums = self._pooled[1].sums
        return Truths(sums(truths.source), sums(truths.background), truths.x)

    @cached_property
    def null(self) -> NullSample:
        """Spectra from the null's best fit. Those of the first search are all exact, as results keep them."""
        if self._borrowed:
            return self._borrowed
        levels = self._levels(*() if self._is_interim else self.others) if self.number > 1 else EVERYWHERE
        if self.number > 1 and self._serves_as_tail:
            levels += self._windows
        return self._simulate("simulating null spectra", self.sampling.sims, levels, self._is_far)

    @cached_property
    def _borrowed(self) -> NullSample | None:
        """The first search's spectra, where the lines that were added since have changed the null only
        locally. The far tail is a sum over the nodes, and nearly all of its terms are then the same."""
        if self.first is None or self.sampling.sims or not self._is_far:
            return None
        own, theirs = self.search.norm_errors, self.first.search.norm_errors
        is_alike = own.shape == theirs.shape and np.isclose(own, theirs, _MOVED, 0).mean() > 1 - _LOCAL
        return self.first._lend(self.observed, self.number) if is_alike else None

    def _lend(self, delta: float, number: int) -> NullSample | None:
        """Its null spectra, and as many more as the p-value of `delta` needs; None if that would be many."""
        sample = self._lent[-1] if self._lent else self.null
        p = sample.p_value(delta)
        if p.basis != "simulation" or p.relative_error > _NEARLY_PRECISE:
            return None
        if p.relative_error > RELATIVE_ERROR:
            search = replace(self.simulated, is_shown=False)
            purpose, tilts = f"simulating more for line {number}", self._tilts if self._is_far else None
            self._lent.append(
                sample := simulate_ratio(search, self.runner, purpose, None, delta, None, tilts, sample)
            )
        return sample

    def predictive(self, posterior: Weighted) -> NullSample:
        """Spectra from the null's posterior."""
        purpose = "simulating from the posterior"
        return self._simulate(purpose, self.sampling.sims, self._levels(), self._is_far, posterior)

    @cached_property
    def tail(self) -> NullSample:
        """A sample that reaches the threshold for `alpha`, and is exact around each that is read."""
        reaches = self._serves_as_tail and self.null.weights is not None and self.null.threshold(self.alpha)
        if reaches and (self.number == 1 or self._borrowed or self._covers(self._windows, self.null)):
            return self.null
        # A loose continuum can fake a line in ways that no tilt follows. Plain spectra then do better.
        attempts = [(_THRESHOLD_SPECTRA, True), (_MORE_SPECTRA, _MORE_SPECTRA * self.alpha < _FEWEST_BEYOND)]
        if self._tilts is None:
            attempts = [(min(math.ceil(20 / self.alpha), 30_000), False)]
        for total, tilted in attempts:
            simulate, windows = partial(self._simulate, "finding the threshold", total), self._windows
            while not self._covers(windows, sample := simulate(windows, tilted)):  # the same spectra again
                windows += _around(self._thresholds(sample))
            if sample.threshold(self.alpha):
                break
        return sample

    def rough_p(self, delta: float) -> float:
        """From the expected number of upcrossings; good enough to choose the sampling."""
        search, tail = self.search, float(ndtr(-math.sqrt(delta)))
        nodes = len(search.bank.track) / math.sqrt(max(len(np.unique(search.bank.track)), 1))
        crossings = (nodes - 1) * SPACING * math.sqrt(2) / (2 * math.pi) * math.exp(-delta / 2)
        return -math.expm1(-len(search.hypothesis.signs) * min(tail + crossings, nodes * tail))

    @property
    def _is_far(self) -> bool:
        p, sampling = self.rough_p(self.observed), self.sampling
        plain_will_do = p > _PLAIN_P or p * (sampling.sims or 0) >= _PLAIN_EXCEEDANCES
        return sampling.method == "importance" or (sampling.method == "auto" and not plain_will_do)

    @property
    def _is_interim(self) -> bool:
        """Whether nothing but the observed p-value will be asked of a later search."""
        return self.number > 1 and self.may_go_on and self.rough_p(self.observed) < _CLEAR * self.alpha

    @property
    def _serves_as_tail(self) -> bool:
        return self._is_far and (self.number == 1 or self.rough_p(self.observed) >= _LIKELY * self.alpha)

    def _rough_threshold(self, p: float) -> float:
        deltas = np.arange(1, REACH, 0.25).tolist()
        return deltas[min(bisect(deltas, -p, key=lambda delta: -self.rough_p(delta)), len(deltas) - 1)]

    def _levels(self, *others: float) -> Levels:
        """Where a simulated ΔC must be exact, for the p-values of the observed one and of `others`."""
        deltas = [self.observed, *others] + [self._reach] * (self.observed > REACH)
        return tuple((delta, delta) for delta in deltas)

    @property
    def _tail_p_values(self) -> list[float]:
        shown = [SIGMA_LEVELS[n] for n in SHOWN_SIGMAS if self.number == 1 and "null" in vars(self)]
        return [self.alpha, *(p for p in shown if not self.null.threshold(p))]

    @cached_property
    def _windows(self) -> Levels:
        """Where the thresholds are expected. Null spectra, if there are any yet, correct the rough ones."""
        known = self.null.threshold(_COMMON) if "null" in vars(self) else None
        offset = known - self._rough_threshold(_COMMON) if known else 0.0
        return _around(self._rough_threshold(p) + offset for p in self._tail_p_values)

    def _thresholds(self, sample: NullSample) -> list[float]:
        return list(filter(None, map(sample.threshold, self._tail_p_values)))

    def _covers(self, windows: Levels, sample: NullSample) -> bool:
        return all(any(low <= level <= high for low, high in windows) for level in self._thresholds(sample))

    @cached_property
    def _reach(self) -> float:
        """For an overwhelming line, the tail is extrapolated from 5 σ."""
        return REACH if self.observed <= REACH else self._rough_threshold(min(SIGMA_LEVELS[5], self.alpha))

    @cached_property
    def _tilts(self) -> Tilts | None:
        if not can_tilt(self.search.null):
            return None
        strengths = [] if self._is_interim else [(self._rough_threshold(self.alpha), 2.0)]
        if self.number == 1:  # its thresholds are shown up to 5 σ
            strengths.append((self._rough_threshold(SIGMA_LEVELS[5]), 1.0))
        if self._is_far or self._is_interim:
            strengths.append((max(min(self.observed, self._reach), 1.0), 5.0))
        return Tilts.build(self.simulated, strengths)

    def _simulate(
        self, purpose: str, total: int | None, levels: Levels, tilted: bool, posterior: Weighted | None = None
    ) -> NullSample:
        tilts, hypothesis = self._tilts if tilted else None, self.search.hypothesis
        total = _THRESHOLD_SPECTRA if total is None and self.observed > REACH else total
        truth = partial(self._truths, posterior) if posterior else None
        purpose += f" for line {self.number}" if self.number > 1 else ""
        search = replace(self.simulated, levels=levels, is_shown=posterior is not None)
        sample = simulate_ratio(search, self.runner, purpose, total, self.observed, truth, tilts)
        if tilts is None:
            return sample
        free_width = hypothesis.width is not None and not hypothesis.widths
        return replace(sample, reach=self._reach, dimensions=(hypothesis.position is not None) + free_width)


def _around(thresholds: Iterable[float]) -> Levels:
    return tuple((level - _WINDOW, level + _WINDOW) for level in thresholds)
