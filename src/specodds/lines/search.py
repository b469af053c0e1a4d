"""The one procedure that the data and every simulated spectrum get: fit, screen, refit, refine."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from specodds.arrays import Floats, Ints
from specodds.engine.optimiser import PRECISE
from specodds.engine.per_bin import GAUSSIAN
from specodds.engine.problem import Problem
from specodds.engine.reduction import neighbourhood, reduce_across
from specodds.engine.refit import Refits, Refitter
from specodds.inference.null_sample import Outcomes
from specodds.lines.bank import Bank, build_bank
from specodds.lines.chunks import in_chunks
from specodds.lines.hypothesis import Hypothesis
from specodds.lines.line_fit import Fitted, LineFitter, Trials
from specodds.lines.local_fit import SearchSetup, search_setup
from specodds.lines.peaks import climb, vertices
from specodds.lines.screen import ERROR, ESTIMATE, LINE_COUNTS, screen
from specodds.lines.sensitivity import Sensitivity, linearised
from specodds.lines.steady_gain import require_steady_gain

_TRUSTED = 0.08  # a refit this near to its estimate shows that the estimated peak is the true one
_SATURATION_ERROR = 0.6  # of a factor's estimated ΔC, for each unit of its optical depth
_RIVAL = 0.7  # of ΔC; a factor's peak that is this near to the best is climbed
_BASIS_NODES = 150  # trial factors from which their reduced basis is made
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
    refit_null: Refitter
    fit_lines: LineFitter
    enough: float = math.inf
    """A ΔC that is surely above this is left as the screen estimates it."""

    @classmethod
    def of(cls, hypothesis: Hypothesis, null: Problem, continuum: Floats) -> "Search":
        require_steady_gain(hypothesis, null, continuum)
        source, background = null.predict(continuum[None])[0, 0], null.background(continuum)
        bank = build_bank(hypothesis, continuum, _inverse_variances(null, source + background))
        setup = search_setup(null, hypothesis.featured, bank.cores)
        refit_null = Refitter.around(null, continuum)
        reduced = refit_null.reduced
        data = linearised(reduced, null.observed, continuum[None])
        sensitivity = Sensitivity.of(hypothesis, bank, setup, data)
        full = hypothesis.added_to(null)
        if hypothesis.is_factor:
            quick = _reduced_with_factor(hypothesis, full, null, continuum, bank, sensitivity)
        else:
            quick = hypothesis.added_to(reduced)
        refit = Refitter(full, quick, refit_null.box)
        fit_lines = LineFitter(hypothesis, refit, reduced, sensitivity.guarded, continuum)
        return cls(
            hypothesis, null, continuum, source, background, bank, setup, sensitivity, refit_null, fit_lines
        )

    @property
    def norm_errors(self) -> Floats:
        return self.sensitivity.norm_errors

    def run(self, observations: Floats, starts: Floats | None = None) -> Outcomes:
        """The largest ΔC in each observation. Null fits begin at `starts`, by default the data's fit."""
        nulls = self.refit_null(
            np.tile(self.continuum, (len(observations), 1)) if starts is None else starts, observations
        )
        contenders = partial(self._contenders, observations, nulls)
        estimate, ceiling, *columns = in_chunks(contenders, len(observations), len(self.bank.track))
        trials = Trials(*columns)
        outcomes = Outcomes(np.zeros(len(observations)), nulls.retried, nulls.failed)

        def fit(trials: Trials) -> Fitted:
            fitted = self.fit_lines(trials, observations, nulls)
            np.maximum.at(outcomes.delta, trials.rows, fitted.delta)
            outcomes.retried[trials.rows[fitted.retried]] = outcomes.failed[trials.rows[fitted.failed]] = True
            return fitted

        # Where the background may hold the line, the screen can fall short of the null's minimum.
        with np.errstate(invalid="ignore"):  # an infinite estimate is never sure
            guarded, least = self.sensitivity.guarded[trials.nodes], estimate - 2 * (ceiling - estimate) - 1
        sure = (least > self.enough) & ~guarded
        np.maximum.at(outcomes.delta, trials.rows[sure], estimate[sure])
        exact, waiting = np.full(len(estimate), np.nan), ~np.isin(trials.rows, trials.rows[sure])
        # First each observation's most hopeful peak, then all that could still beat it.
        order = np.lexsort((-ceiling, trials.rows))
        chosen = order[np.unique(trials.rows[order], return_index=True)[1]]
        while len(chosen := chosen[waiting[chosen]]):
            exact[chosen], waiting[chosen] = fit(trials.take(chosen)).delta, False
            chosen = np.flatnonzero(ceiling > outcomes.delta[trials.rows])
        missed, best = np.abs(exact - estimate), outcomes.delta[trials.rows]
        doubtful = (
            (missed > _TRUSTED + 0.04 * exact) & (exact + missed + 0.1 > best) & (best < self.enough + 1)
        )
        if self.hypothesis.is_factor:  # its peaks are not quite where the first order puts them
            doubtful |= (exact + _RIVAL > best) & (best < self.enough + 1)
        if self.hypothesis.position:
            climb(fit, self.bank, trials.take(np.flatnonzero(doubtful)), exact[doubtful])
        return outcomes

    def scan(self, peaks: int, observed: Floats | None = None) -> tuple[Floats, Trials, Fitted]:
        """The signed ΔC at every node, and the strongest `peaks`, of one observation or the data."""
        observed, bank = self.null.observed if observed is None else observed, self.bank
        nulls = self.refit_null(self.continuum[None], observed, tolerance=PRECISE)
        screened = self._screen(observed, nulls.x, everywhere=True)
        curve, sign = screened[0, :, ESTIMATE].copy(), np.sign(screened[0, :, LINE_COUNTS])
        affordable = min(_CURVE_REFITS // self.null.bins, np.count_nonzero(sign))
        nodes = np.argsort(-curve - screened[0, :, ERROR])[:affordable]

        def fit(trials: Trials) -> Fitted:
            return self.fit_lines(trials, observed, nulls)

        curve[nodes] = fit(self._trials(screened, 0 * nodes, nodes, bank.coordinates[nodes])).delta
        rows, nodes, coordinates, heights = vertices(bank, curve[None], curve[None])
        best = np.argsort(-heights)[: peaks * len(np.unique(bank.grade))]
        trials = self._trials(screened, rows[best], nodes[best], coordinates[best])
        if self.hypothesis.position:
            trials = climb(fit, bank, trials, fit(trials).delta)
        return sign * curve, trials, self.fit_lines(trials, observed, nulls, 100 * PRECISE)

    def _contenders(self, observations: Floats, nulls: Refits, part: slice) -> tuple[NDArray[Any], ...]:
        """For the screen's peaks: the estimated ΔC, the most that it could be, and their `Trials`."""
        screened = self._screen(observations[part], nulls.x[part], everywhere=False)
        estimate = screened[..., ESTIMATE]
        margin = screened[..., ERROR] + 0.02 * estimate
        if self.hypothesis.is_factor:  # the deeper it is, the less its shape is that of the first order
            depth = np.abs(screened[..., LINE_COUNTS]) * self._depths
            margin += _SATURATION_ERROR * np.minimum(depth, 1.0) * (estimate + 1) + _RIVAL / 2
        rows, nodes, coordinates, heights = vertices(self.bank, estimate, estimate + margin)
        trials = self._trials(screened, rows, nodes, coordinates)
        return heights, heights + margin[rows, nodes] + 0.05, *trials._replace(rows=rows + part.start)

    @cached_property
    def _depths(self) -> Floats:
        return self.bank.depths(self.source)

    @staticmethod
    def _trials(screened: Floats, rows: Ints, nodes: Ints, coordinates: Floats) -> Trials:
        return Trials(rows, nodes, coordinates, *screened[rows, nodes, LINE_COUNTS:].T)

    def _screen(self, observations: Floats, x: Floats, everywhere: bool) -> Floats:
        signs, sensitivity = self.hypothesis.signs, self.sensitivity
        nulls = linearised(self.refit_null.reduced, observations, x)
        inflation = sensitivity.inflation * sensitivity.distinct
        return screen(self.setup, nulls, inflation, sensitivity.guarded, 1 in signs, -1 in signs, everywhere)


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
