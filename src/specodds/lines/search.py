"""The one procedure that the data and every simulated spectrum get: fit, screen, refit, refine."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from specodds.arrays import Bools, Floats, Ints
from specodds.engine.optimiser import PRECISE
from specodds.engine.per_bin import GAUSSIAN, NEGATIVE_BINOMIAL
from specodds.engine.pooling import Pooled, summing
from specodds.engine.problem import Curvature, Problem
from specodds.engine.reduction import neighbourhood, reduce_across
from specodds.engine.refit import Attainable, Refits, Refitter
from specodds.inference.null_sample import Outcomes
from specodds.instrument.panels import Panels
from specodds.lines.bank import Bank, build_bank
from specodds.lines.chunks import in_chunks
from specodds.lines.first_order import FirstOrder
from specodds.lines.hypothesis import Hypothesis
from specodds.lines.line_fit import TOLERANCE, Fitted, LineFitter, Trials
from specodds.lines.local_fit import SearchSetup, search_setup
from specodds.lines.peaks import Fit, climb, vertices
from specodds.lines.screen import ERROR, ESTIMATE, LINE_COUNTS, Screened, Sieve, screen
from specodds.lines.sensitivity import Sensitivity, linearised
from specodds.lines.steady_gain import require_steady_gain

Levels = tuple[tuple[float, float], ...]
"""Ranges of ΔC."""
EVERYWHERE: Levels = ((0.0, math.inf),)

_TRUSTED = 0.08  # a refit this near to its estimate shows that the estimated peak is the true one
_SATURATION_ERROR = 0.6  # of a factor's estimated ΔC, for each unit of its optical depth
_DIP_ERROR = 0.1  # the same for an absorption line, whose peak is the sharper the nearer it is to empty bins
_NEAR, _CLOSE = 1.0, 0.1  # of C above the null's minimum: where the screen holds, and where a step is safe
_ON_COURSE = 100.0  # the same, from where a descent goes on and need not begin anew
_CLIMB = 3.0  # times what the estimate missed: the most that a climb gains
_LEEWAY = 0.2  # of ΔC, beyond its margin, for an estimate that no refit follows
_SPOT_CHECK = 32  # one row in this many is refitted wherever its ΔC lies
_ASTRAY, _WIDENING = 0.02, 3.0  # if this part of the refits is outside the margins, they grow by this factor
_TAKEN_UP = 1.2  # of the score statistic: what a line gains besides, if the null's level has taken it up
_RIVAL = 0.7  # of ΔC; a factor's peak that is this near to the best is climbed
_FLANK = 0.9  # of a peak, which the nodes beside it reach
_BASIS_NODES = 150  # trial factors from which their reduced basis is made
_POOLING_LOSS = 0.015, 0.05  # of a line's ΔC: on average, and at any node
_CURVE_REFITS = 20_000_000  # nodes × bins of the data's scan that are refitted rather than estimated


@dataclass(frozen=True, eq=False)
class Search:
    """All that the spectra share. `run` gives each its ΔC, and `scan` the data their peaks."""

    hypothesis: Hypothesis
    null: Problem
    continuum: Floats
    """The null's best fit to the data."""
    source: Floats
    background: Floats
    """The counts of that fit."""
    bank: Bank
    setup: SearchSetup
    sensitivity: Sensitivity
    sieve: Sieve
    refit_null: Refitter
    fit_lines: LineFitter
    levels: Levels = EVERYWHERE
    """The ranges of ΔC in which `run` is exact. One that is surely outside is left as the screen has it."""
    is_shown: bool = True
    """Whether the screen seeks the highest peak outside the `levels` too, as a histogram needs."""

    @classmethod
    def of(
        cls, hypothesis: Hypothesis, null: Problem, continuum: Floats, like: Bank | None = None
    ) -> "Search":
        """With the nodes of `like`, if the same line was sought in the same data before."""
        require_steady_gain(hypothesis, null, continuum)
        expected = null.predict(continuum[None])[0, 0] + null.background(continuum)
        bank = build_bank(hypothesis, continuum, _inverse_variances(null, expected), like)
        return cls._on(hypothesis, null, continuum, bank)

    def on_pooled(self, pooled: Pooled) -> "Search | None":
        """The same search of those bins, unless its lines would lose too much of their ΔC there."""
        analysis, pooling = pooled.analysis, summing(pooled.firsts, np.ones(self.null.bins)).T
        fine, expected = self.bank.cores, np.maximum(self.source + self.background, 1e-100)
        cores = (fine @ pooling).sorted_indices()
        kept = (cores**2 @ (1 / pooled.sums(expected))) / (fine**2 @ (1 / expected))
        if not (kept.mean() > 1 - _POOLING_LOSS[0] and kept.min() > 1 - _POOLING_LOSS[1]):
            return None
        hypothesis, bank = replace(self.hypothesis, analysis=analysis), replace(self.bank, cores=cores)
        return self._on(hypothesis, analysis.problem, self.continuum, bank, self.sensitivity)

    @classmethod
    def _on(
        cls,
        hypothesis: Hypothesis,
        null: Problem,
        continuum: Floats,
        bank: Bank,
        sensitivity: Sensitivity | None = None,
    ) -> "Search":
        source, background = null.predict(continuum[None])[0, 0], null.background(continuum)
        setup = search_setup(null, hypothesis.featured, bank.cores)
        refit_null = Refitter.around(null, continuum)
        reduced = refit_null.reduced
        if sensitivity is None:
            data = linearised(reduced, null.observed, continuum[None])
            sensitivity = Sensitivity.of(hypothesis, bank, setup, data)
        full = hypothesis.added_to(null)
        if hypothesis.is_factor:
            quick = _reduced_with_factor(hypothesis, full, null, continuum, bank, sensitivity)
        else:
            quick = hypothesis.added_to(reduced)
        refit = Refitter(full, quick, refit_null.box)
        expected = linearised(reduced, null.noiseless(source[None], background, continuum), continuum[None])
        first_order = FirstOrder.of(reduced, continuum, setup, expected)
        fit_lines = LineFitter(hypothesis, refit, reduced, sensitivity, first_order)
        sieve = _sieve(hypothesis, bank, setup, sensitivity, source)
        return cls(
            hypothesis,
            null,
            continuum,
            source,
            background,
            bank,
            setup,
            sensitivity,
            sieve,
            refit_null,
            fit_lines,
        )

    @property
    def norm_errors(self) -> Floats:
        return self.sensitivity.norm_errors

    def run(self, observations: Floats, starts: Floats | None = None) -> Outcomes:
        """The largest ΔC in each observation. A null fit that needs more than a linear step begins at
        `starts`, by default the data's fit."""
        count = len(observations)
        x, curvature, remainders, retried, failed = self._rough_nulls(observations, starts)
        contenders = partial(self._contenders, observations, x, curvature, remainders)
        row_size = max(len(self.bank.track), self.null.bins * (1 + x.shape[1]) // 2)
        heights, margins, *columns = in_chunks(contenders, count, row_size)
        rough, close = x.copy(), remainders < _CLOSE  # from further off, a step must be seen to go down
        x[close] = self.fit_lines.first_order.step(
            x[close], curvature.gradient[close], curvature.fisher[close]
        )
        trials, estimate = Trials(*columns), np.zeros(count)
        np.maximum.at(estimate, trials.rows, heights)
        outcomes = Outcomes(estimate.copy(), retried, failed)
        # The screen's margins are put to the test by a sample of the rows, and by all that are refitted.
        refitted, due, scale = np.zeros(count, bool), failed | (np.arange(count) % _SPOT_CHECK == 0), 1.0
        due |= remainders >= _NEAR  # a fit that a step would still improve is in no parabola
        while True:
            low, high = np.zeros((2, count))
            np.fmax.at(low, trials.rows, heights - scale * (2 * margins + _LEEWAY))
            np.fmax.at(high, trials.rows, heights + scale * (margins + _LEEWAY))
            if not (due := (due | self._matters(low, high)) & ~refitted).any():
                return outcomes
            own = np.flatnonzero(due[trials.rows])
            peaks = trials.take(own)._replace(rows=np.cumsum(due)[trials.rows[own]] - 1)
            nulls = self.refit_null(
                x[due],
                observations[due],
                tolerance=TOLERANCE,
                fallback=np.tile(self.continuum, (int(due.sum()), 1)),
                attainable=Attainable(curvature.value[due], rough[due]),
            )
            exact = self._refit(observations[due], nulls, peaks, heights[own], margins[own])
            outcomes.delta[due], retried[due], failed[due] = (
                exact.delta,
                retried[due] | exact.retried,
                exact.failed,
            )
            refitted |= due
            astray = refitted & ((outcomes.delta < low) | (outcomes.delta > high))
            if np.count_nonzero(astray) > _ASTRAY * np.count_nonzero(refitted):
                scale *= _WIDENING

    def _matters(self, low: Floats, high: Floats) -> Bools:
        """Whether a ΔC between these could lie within the `levels`."""
        first, last = np.array(self.levels).T[:, :, None]
        return ((low <= last) & (high >= first)).any(axis=0)

    def _refit(
        self, observations: Floats, nulls: Refits, trials: Trials, heights: Floats, margins: Floats
    ) -> Outcomes:
        """Fit those of the screen's peaks that could be the highest."""
        outcomes = Outcomes(np.zeros(len(observations)), nulls.retried, nulls.failed)

        def fit(trials: Trials, ends: Floats | None = None) -> Fitted:
            fitted = self.fit_lines(trials, observations, nulls, ends=ends)
            np.maximum.at(outcomes.delta, trials.rows, fitted.delta)
            outcomes.retried[trials.rows[fitted.retried]] = outcomes.failed[trials.rows[fitted.failed]] = True
            return fitted

        def is_open(rows: Ints) -> Bools:
            return self._matters(outcomes.delta[rows], np.full(len(rows), np.inf))

        exact, ceiling = np.full(len(heights), np.nan), heights + margins
        ends = np.zeros((len(heights), 2, len(self.hypothesis.layout.free)))
        # First each observation's most hopeful peak, then all that could still beat it.
        order = np.lexsort((-ceiling, trials.rows))
        chosen = order[np.unique(trials.rows[order], return_index=True)[1]]
        while len(chosen):
            exact[chosen], *_, ends[chosen] = fit(trials.take(chosen))
            best = outcomes.delta[trials.rows]
            chosen = np.flatnonzero(
                (ceiling > best) & np.isnan(exact) & self._matters(best, ceiling + _LEEWAY)
            )
        np.fmax.at(outcomes.delta, trials.rows, np.where(np.isnan(exact), heights, 0.0))
        missed, best = np.abs(exact - heights), outcomes.delta[trials.rows]
        doubtful = (missed > _TRUSTED + 0.04 * exact) & (exact + missed + 0.1 > best)
        if self.hypothesis.is_factor:  # its peaks are not quite where the first order puts them
            doubtful |= exact + _RIVAL > best
        doubtful &= self._matters(
            best, exact + _CLIMB * missed + _LEEWAY + _RIVAL * self.hypothesis.is_factor
        )
        if self.hypothesis.position:
            peaks = trials.take(np.flatnonzero(doubtful))
            self._climb(fit, peaks, exact[doubtful], ends[doubtful], partial(is_open, peaks.rows))
        return outcomes

    def scan(self, peaks: int, observed: Floats | None = None) -> tuple[Floats, Trials, Fitted]:
        """The signed ΔC at every node, and the strongest `peaks`, of one observation or the data. Unless the
        scan `is_shown`, it is exact only where it could reach one of those."""
        observed, bank = self.null.observed if observed is None else observed, self.bank
        nulls = self.refit_null(self.continuum[None], observed, tolerance=PRECISE)
        linear = linearised(self.refit_null.reduced, observed, nulls.x)
        rows, nodes, values = screened = screen(self.setup, self.sieve, linear, np.zeros(1), None)
        heights, count = values[:, ESTIMATE].copy(), peaks * len(np.unique(bank.grade))
        ceilings = heights + self._margins(screened)
        due = np.argsort(-heights - values[:, ERROR])[: _CURVE_REFITS // self.null.bins]
        if not self.is_shown:
            floors = np.maximum(3 * heights - 2 * ceilings, 0.0)
            tops = np.sort(floors[vertices(bank, rows, nodes, floors, floors)[0]])
            due = due[ceilings[due] >= (_FLANK * tops[-count] if len(tops) >= count else 0.0)]

        def fit(trials: Trials, ends: Floats | None = None) -> Fitted:
            return self.fit_lines(trials, observed, nulls, ends=ends)

        heights[due] = fit(_trials(screened, due, bank.coordinates[nodes[due]])).delta
        places, coordinates, tops = vertices(bank, rows, nodes, heights, heights)
        best = np.argsort(-tops)[:count]
        trials, curve = _trials(screened, places[best], coordinates[best]), np.zeros(len(bank.track))
        delta, *_, ends = fit(trials)
        if self.hypothesis.position:
            trials = self._climb(fit, trials, delta, ends)
        curve[nodes] = np.sign(values[:, LINE_COUNTS]) * heights
        return curve, trials, self.fit_lines(trials, observed, nulls, 100 * PRECISE, ends)

    @cached_property
    def _stretches(self) -> Floats:
        return self.sensitivity.stretches(self.bank)

    def _climb(
        self, fit: Fit, trials: Trials, delta: Floats, ends: Floats, wanted: Callable[[], Bools] | None = None
    ) -> Trials:
        return climb(fit, self.bank, self._stretches, trials, delta, ends, wanted)

    def _rough_nulls(
        self, observations: Floats, starts: Floats | None
    ) -> tuple[Floats, Curvature, Floats, Bools, Bools]:
        """Near enough to each null's minimum for the screen: x, the curvature there, what a step would still
        gain, and whether a fit was retried and failed."""
        first_order, null = self.fit_lines.first_order, self.refit_null.reduced
        x, (retried, failed) = first_order.starts(observations), np.zeros((2, len(observations)), bool)
        curvature = null.curvature(x, observations)
        remainders = first_order.remainders(x, curvature)
        if len(far := np.flatnonzero(~(remainders < _NEAR))):
            start = np.tile(self.continuum, (len(far), 1)) if starts is None else starts[far]
            start = np.where(remainders[far, None] < _ON_COURSE, x[far], start)
            x[far], _, retried[far], failed[far] = self.refit_null(start, observations, far, tolerance=_CLOSE)
            nearer = null.curvature(x[far], observations, far)
            for whole, own in zip(curvature, nearer, strict=True):
                whole[far] = own
            remainders[far] = np.fmin(first_order.remainders(x[far], nearer), _NEAR)
        return x, curvature, remainders, retried, failed

    def _contenders(
        self, observations: Floats, x: Floats, curvature: Curvature, remainders: Floats, part: slice
    ) -> tuple[NDArray[Any], ...]:
        """For the screen's peaks: the estimated ΔC, by how much it could be more, and their `Trials`."""
        own = Curvature._make(array[part] for array in curvature)
        nulls = linearised(self.refit_null.reduced, observations[part], x[part], own)
        levels = EVERYWHERE if self.is_shown or self.hypothesis.is_factor else self.levels
        rows, nodes, values = screened = screen(
            self.setup, self.sieve, nulls, remainders[part], np.array(levels, float)
        )
        estimate, margin = values[:, ESTIMATE], self._margins(screened)
        places, coordinates, heights = vertices(self.bank, rows, nodes, estimate, estimate + margin)
        trials = _trials(screened, places, coordinates)
        return heights, margin[places], *trials._replace(rows=trials.rows + part.start)

    def _margins(self, screened: Screened) -> Floats:
        """How far a refit near each node may exceed the screen's estimate."""
        estimate, counts = screened.values[:, ESTIMATE], screened.values[:, LINE_COUNTS]
        margin = screened.values[:, ERROR] + 0.02 * estimate + 0.05
        depth = np.minimum(np.abs(counts) * self.sieve.depths[screened.nodes], 1.0)
        if self.hypothesis.is_factor:  # the deeper it is, the less its shape is that of the first order
            return margin + _SATURATION_ERROR * depth * (estimate + 1) + _RIVAL / 2
        return margin + _DIP_ERROR * depth * estimate * (counts < 0)


def _trials(screened: Screened, places: Ints, coordinates: Floats) -> Trials:
    starts = screened.values[places, LINE_COUNTS:].T
    return Trials(screened.rows[places], screened.nodes[places], coordinates, *starts)


def _sieve(
    hypothesis: Hypothesis, bank: Bank, setup: SearchSetup, sensitivity: Sensitivity, source: Floats
) -> Sieve:
    panels = Panels.of(bank.cores.T.tocsr())
    return Sieve(
        profiles=panels.elements,
        runs=panels.runs,
        inflation=sensitivity.inflation
        * (1 + _TAKEN_UP * np.minimum(sensitivity.contrast, 1.0) ** 2)
        * sensitivity.distinct,
        depths=bank.depths(source),
        guarded=sensitivity.guarded,
        emission=1 in hypothesis.signs,
        absorption=-1 in hypothesis.signs,
        is_poisson=bool((setup.form <= NEGATIVE_BINOMIAL).all()),
        is_alone=bool((setup.feature == 1).all()),
    )


def _reduced_with_factor(
    hypothesis: Hypothesis,
    full: Problem,
    null: Problem,
    continuum: Floats,
    bank: Bank,
    sensitivity: Sensitivity,
) -> Problem:
    """One basis for the continuum times any trial. The kink of an edge or a table moves through them all."""
    if hypothesis.position and (hypothesis.is_edge or hypothesis.position.spec.role == "redshift"):
        return full
    nodes = np.linspace(0, len(bank.track) - 1, _BASIS_NODES).astype(int)
    depths = bank.depths(null.predict(continuum[None])[0, 0]) * bank.yields
    sizes = np.fmin(5 * sensitivity.norm_errors, 2 / depths)[nodes]
    sizes *= np.resize([1.0, 0.1, 2.0, 0.5, 0.0, 1.5, 0.25], len(nodes))
    sizes = np.minimum(sizes, hypothesis.layout.bounds[1, hypothesis.amplitude])
    rows = hypothesis.point(continuum, hypothesis.polarity * sizes, bank.coordinates[nodes])
    return reduce_across(full, rows, neighbourhood(null, continuum))


def _inverse_variances(null: Problem, expected: Floats) -> Floats:
    gaussian = np.concatenate([np.full(s.bins, s.statistic.form == GAUSSIAN) for s in null.segments])
    counts, dispersion = np.abs(expected), np.concatenate([s.statistic.dispersion for s in null.segments])
    variance = counts + dispersion * counts**2 + 1e-4 * counts.mean() + 1e-12
    return 1 / np.where(gaussian, null.observed[0, 1, : null.bins], variance)
