"""The one procedure that the data and every simulated spectrum get: fit, screen, refit, refine."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from specodds.arrays import Bools, Floats, Ints
from specodds.engine.accumulate import fit_levels
from specodds.engine.optimiser import PRECISE
from specodds.engine.per_bin import GAUSSIAN
from specodds.engine.problem import Problem
from specodds.engine.refit import Refits, Refitter
from specodds.inference.derived import is_line
from specodds.inference.null_sample import Outcomes
from specodds.lines.bank import Bank, build_bank
from specodds.lines.hypothesis import Hypothesis
from specodds.lines.line_fit import Fitted, LineFitter, Trials
from specodds.lines.local_fit import Nulls, SearchSetup, search_setup
from specodds.lines.peaks import climb, vertices
from specodds.lines.screen import ERROR, ESTIMATE, LINE_COUNTS, amplitude_variances, screen

_SCREEN_ELEMENTS = 1 << 20
_TRUSTED = 0.08  # a refit this near to its estimate shows that the estimated peak is the true one
_DEGENERATE = 20.0  # factor by which a refit raises the variance of a line
_GUARD_NODES = 20
_GUARD = 0.02  # of the variance; below it a background line of 3 σ lends the source under 0.5 σ
_GUARD_SIGMA = 4.0  # of a line near the threshold
_CURVE_REFITS = 20_000_000  # nodes × bins of the data's scan that are refitted rather than estimated


@dataclass(frozen=True, eq=False)
class Search:
    hypothesis: Hypothesis
    null: Problem
    continuum: Floats
    """The null's best fit to the data."""

    @cached_property
    def refit_null(self) -> Refitter:
        return Refitter.around(self.null, self.continuum)

    @cached_property
    def fit_lines(self) -> LineFitter:
        full, reduced = map(self.hypothesis.added_to, (self.null, self.refit_null.reduced))
        return LineFitter(
            self.hypothesis,
            Refitter(full, reduced, self.refit_null.box),
            self.refit_null.reduced,
            self.guarded,
        )

    @cached_property
    def source(self) -> Floats:
        return self.null.predict(self.continuum[None])[0, 0]

    @cached_property
    def background(self) -> Floats:
        return self.null.background(self.continuum)

    @cached_property
    def weights(self) -> Floats:
        """Each bin's inverse variance under the null."""
        gaussian = np.concatenate([np.full(s.bins, s.statistic.form == GAUSSIAN) for s in self.null.segments])
        counts = np.abs(self.source + self.background)
        return 1 / np.where(gaussian, self.null.observed[0, 1], counts + 1e-4 * counts.mean() + 1e-12)

    @cached_property
    def bank(self) -> Bank:
        return build_bank(self.hypothesis, self.continuum, self.weights)

    @cached_property
    def variances(self) -> Floats:
        """The variance of a faint line's counts at each node; see `amplitude_variances`."""
        return amplitude_variances(self.setup, self.nulls_of(self.null.observed, self.continuum[None]))

    @cached_property
    def guarded(self) -> Bools:
        """The nodes at which the blocks are too coarse to follow a line in the background, so that the
        null and the alternative are both allowed one."""
        excess = np.minimum(self.variances[2] / self.variances[1] - 1, 4 * _GUARD)
        # A running mean, because ΔC takes a small step wherever the guard switches.
        padded = np.pad(np.nan_to_num(excess), _GUARD_NODES, "edge")
        coarse = sliding_window_view(padded, 2 * _GUARD_NODES + 1).mean(axis=1) > _GUARD
        # However faint the background, it can hold a line whose contrast nears 1 / scale.
        scale = self.bank.cores @ np.where(self.setup.feature > 0, self.setup.scale, 0.0)
        return coarse | (scale * _GUARD_SIGMA > np.sqrt(self.variances[0]))

    @cached_property
    def norm_errors(self) -> Floats:
        """The standard error of a faint line's norm at each node."""
        return np.sqrt(np.where(self.guarded, self.variances[2], self.variances[1])) / self.bank.yields

    @cached_property
    def distinct(self) -> Bools:
        """The nodes that are searched: all, but where a line would only restate one that the null has."""
        distinct = self.variances[1] < _DEGENERATE * self.variances[0]
        has_line = any(map(is_line, self.hypothesis.analysis.named_model.components))
        return distinct if has_line and distinct.any() else np.ones(len(distinct), bool)

    def prepare(self) -> "Search":
        """Build all that simulations share, so that workers only read it."""
        _ = self.fit_lines, self.variances, self.bank.neighbours, self.bank.limits
        return self

    def run(self, observations: Floats, starts: Floats | None = None) -> Outcomes:
        """The largest ΔC in each observation. Null fits begin at `starts`, by default the data's fit."""
        nulls = self.refit_null(
            np.tile(self.continuum, (len(observations), 1)) if starts is None else starts, observations
        )
        step = max(_SCREEN_ELEMENTS // len(self.bank.track), 1)
        peaks = [
            self._contenders(observations, nulls, slice(top, top + step))
            for top in range(0, len(observations), step)
        ]
        trials = Trials(*map(np.concatenate, zip(*(trials for trials, _, _ in peaks), strict=True)))
        estimate, ceiling = (np.concatenate([peak[part] for peak in peaks]) for part in (1, 2))
        outcomes = Outcomes(np.zeros(len(observations)), nulls.retried, nulls.failed)

        def record(chosen: Trials, fitted: Fitted) -> None:
            np.maximum.at(outcomes.delta, chosen.rows, fitted.delta)
            outcomes.retried[chosen.rows[fitted.retried]] = True
            outcomes.failed[chosen.rows[fitted.failed]] = True

        # First each observation's most hopeful peak, then all that could still beat it.
        order = np.lexsort((-ceiling, trials.rows))
        chosen = order[np.unique(trials.rows[order], return_index=True)[1]]
        exact = np.full(len(estimate), np.nan)
        while len(chosen):
            fitted = self.fit_lines(trials.take(chosen), observations, nulls)
            record(trials.take(chosen), fitted)
            exact[chosen] = fitted.delta
            chosen = np.flatnonzero(np.isnan(exact) & (ceiling > outcomes.delta[trials.rows]))
        missed = np.abs(exact - estimate)
        doubtful = np.flatnonzero(
            (missed > _TRUSTED + 0.04 * exact) & (exact + missed + 0.1 > outcomes.delta[trials.rows])
        )
        if len(doubtful) and self.hypothesis.position:
            chosen_trials = trials.take(doubtful)
            record(
                *climb(
                    lambda t: self.fit_lines(t, observations, nulls),
                    self.bank,
                    chosen_trials,
                    exact[doubtful],
                )
            )
        return outcomes

    def scan(self, peaks: int, observed: Floats | None = None) -> tuple[Floats, Trials, Fitted]:
        """The signed ΔC at every node, and the strongest `peaks`, of one observation or the data."""
        observed, bank = self.null.observed if observed is None else observed, self.bank
        nulls = self.refit_null(self.continuum[None], observed, tolerance=PRECISE)
        screened = self._screen(observed, nulls.x, everywhere=True)
        curve, sign = screened[0, :, ESTIMATE].copy(), np.sign(screened[0, :, LINE_COUNTS])
        nodes = np.argsort(-curve - screened[0, :, ERROR])[
            : min(_CURVE_REFITS // self.null.bins, np.count_nonzero(sign))
        ]

        def fit(trials: Trials) -> Fitted:
            return self.fit_lines(trials, observed, nulls)

        curve[nodes] = fit(self._trials(screened, 0 * nodes, nodes, bank.coordinates[nodes])).delta
        rows, nodes, coordinates, heights = vertices(bank, curve[None], curve[None])
        best = np.argsort(-heights)[
            : peaks * len(np.unique(bank.coordinates[:, -1]) if self.hypothesis.width else [0])
        ]
        trials = self._trials(screened, rows[best], nodes[best], coordinates[best])
        if self.hypothesis.position:
            trials, _ = climb(fit, bank, trials, fit(trials).delta)
        return sign * curve, trials, self.fit_lines(trials, observed, nulls, 100 * PRECISE)

    def _contenders(self, observations: Floats, nulls: Refits, part: slice) -> tuple[Trials, Floats, Floats]:
        """The screen's peaks, their estimated ΔC, and the most that it could be."""
        screened = self._screen(observations[part], nulls.x[part], everywhere=False)
        estimate = screened[..., ESTIMATE]
        margin = screened[..., ERROR] + 0.02 * estimate
        rows, nodes, coordinates, heights = vertices(self.bank, estimate, estimate + margin)
        trials = self._trials(screened, rows, nodes, coordinates)
        return trials._replace(rows=rows + part.start), heights, heights + margin[rows, nodes] + 0.05

    @staticmethod
    def _trials(screened: Floats, rows: Ints, nodes: Ints, coordinates: Floats) -> Trials:
        return Trials(rows, nodes, coordinates, *screened[rows, nodes, LINE_COUNTS:].T)

    def _screen(self, observations: Floats, x: Floats, everywhere: bool) -> Floats:
        signs, (held, refitted, _) = self.hypothesis.signs, self.variances
        return screen(
            self.setup,
            self.nulls_of(observations, x),
            np.maximum(refitted / held, 1.0) * self.distinct,
            self.guarded,
            1 in signs,
            -1 in signs,
            everywhere,
        )

    def nulls_of(self, observations: Floats, x: Floats) -> Nulls:
        problem = self.refit_null.reduced
        predicted, curvature = problem.predict(x, derive=True), problem.curvature(x, observations)
        bkg, variances = np.zeros((len(x), problem.bins)), [np.zeros((len(x), 0))]
        for segment, bins in zip(problem.segments, problem.slices, strict=True):
            if len(segment.statistic.levels.variance):
                bkg[:, bins], variance = fit_levels(
                    segment.statistic.levels, predicted[:, 0, bins].copy(), observations[:, :, bins].copy()
                )
                variances.append(variance)
        lower, upper = problem.layout.bounds[:, None] - x
        return Nulls(
            observations,
            predicted,
            bkg,
            np.hstack(variances),
            curvature.gradient,
            curvature.fisher,
            lower,
            upper,
        )

    @cached_property
    def setup(self) -> SearchSetup:
        return search_setup(self.null, self.hypothesis.featured, self.bank.cores)
