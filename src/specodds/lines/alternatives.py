"""Is a significant peak a line, or the mark of a wrong continuum? A p-value rules out only noise.

Each common imperfection is fitted in the line's place. The line stands if it fits clearly better than all of
them and none is needed beside it. Otherwise the best one joins the continuum, and the line must still be
significant there, and stand in turn. So a true line survives a misfit elsewhere, and a false one does not
survive because no single imperfection has quite the right shape.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from specodds.arrays import Floats, read_only
from specodds.engine.analysis import Analysis
from specodds.engine.optimiser import minimise
from specodds.frequentist.fitting import Fit
from specodds.inference.doubts import Doubt
from specodds.inference.sharp_features import bin_scores
from specodds.instrument.resolution import resolved_bins
from specodds.lines.chunks import chunks
from specodds.lines.imperfections import Imperfection, imperfections
from specodds.lines.joint import Line
from specodds.models.evaluator import Evaluator
from specodds.models.grids import Grid
from specodds.models.layout import Layout

MARGIN = 4.0
"""Of the statistic, by which a line must fit better than another explanation."""
_NEEDED = 16.0  # fall in the statistic for which an imperfection is real; noise gives it in 1 spectrum in 50
_KEPT, _BEYOND_DOUBT = 0.2, 50.0
"""A line that keeps less than this part of its ΔC on a mended continuum is what is left of the misfit, unless
it keeps this ΔC: enough imperfections can carve a rough likeness of any line."""
_ROUNDS = 3
_STARTS, _ALIKE = 2, 0.7  # for each imperfection; and the correlation from which two starts are one
_UTMOST, _USUAL = 3.0, 1.5
"""How much more than its score test promises a fit may gain. An imperfection is passed over if it could not
matter at the utmost, or would not usually beat one that is fitted already."""
_STEPS, _TOLERANCE = 30, 0.02  # a looser tolerance stops at an edge's first kink, far from its minimum
_PROBE, _ROUNDING = 1e-4, 1e-12
_POOLED = 0.5  # of an unresolved line's σ, across which the screen takes a factor to be constant


class Alternative(NamedTuple):
    description: str
    delta_statistic: float
    """What it takes off the statistic in the line's place."""


@dataclass(frozen=True)
class Contest:
    alternatives: tuple[Alternative, ...]
    """Each imperfection that was fitted alone, the best first."""
    delta_statistic: float
    """The line's own, with its energy and width free."""
    explanation: tuple[str, ...] = ()
    """The imperfections that, together, do away with the line; empty if it stands."""
    remainder: float = 0.0
    """What the line still gains beside them."""
    beside_others: bool = False
    """Whether the other significant lines were in the continuum, so that the gains differ from the scan's."""

    def doubt(self, feature: str, headline: bool) -> Doubt:
        """That the `feature`, which has an explanation, is no line."""
        verdict = "is not established as a line" + ", and its significance cannot be trusted" * headline
        text = f"{feature} {verdict}: {self._causes} fits about as well or better."
        if headline:
            text += f" On a continuum mended so, a line lowers the statistic by only {self.remainder:.1f}."
            text += " Improve the model, and try again."
        return Doubt("other_explanation", text, headline)

    @property
    def _causes(self) -> str:
        """The explanation in words. Where several imperfections would each do, the data cannot say which."""
        alone = [text for text, delta in self.alternatives if delta > self.delta_statistic - MARGIN][:3]
        if len(self.explanation) > 1 or len(alone) < 2:
            return " together with ".join(self.explanation)
        return f"{', '.join(alone[:-1])} or {alone[-1]}"


class _Screened(NamedTuple):
    imperfection: Imperfection
    starts: list[dict[str, float]]
    promise: float
    """What the best start takes off the statistic, by the score test."""


class _Mended(NamedTuple):
    imperfection: Imperfection
    fit: Fit
    gain: float

    @property
    def description(self) -> str:
        return self.imperfection.describe(self.fit.parameters)


def contest(null: Fit, line: Line, is_significant: Callable[[float], bool], listed: bool = False) -> Contest:
    """Set the line against the imperfections. `is_significant` judges a fall in the statistic.

    If `listed`, every imperfection is fitted in the line's place, even where it cannot change the verdict.
    """
    with_line = line.added_to(null, line.loosened(line.widest))
    delta, adopted = null.deviance - with_line.deviance, list[str]()
    first = rivals = _Rivals(null, line)
    if listed:
        first.fit_all(-math.inf)
    for round_ in range(_ROUNDS):
        rivals = _Rivals(null, line) if round_ else rivals
        if best := rivals.best(null.deviance - with_line.deviance - MARGIN):
            null, with_line = best.fit, _best_with_line(best, line, with_line)
        elif best := _Rivals(with_line, line).best(_NEEDED):
            with_line = best.fit
            null = _descend(null, best.imperfection.added_to(null.analysis), [with_line.parameters])
        else:
            break
        adopted.append(best.description)
        remainder = max(null.deviance - with_line.deviance, 0.0)
        if not is_significant(remainder) or remainder < min(_KEPT * delta, _BEYOND_DOUBT):
            if not round_:  # the verdict names all that would do as well
                first.fit_all(delta - MARGIN)
            return Contest(first.alternatives, delta, tuple(dict.fromkeys(adopted)), remainder)
    return Contest(first.alternatives, delta)


def _best_with_line(mended: _Mended, line: Line, before: Fit) -> Fit:
    """Both the imperfection and the line, starting from the fit of each."""
    faint = {line.name(line.hypothesis.norm.name): 0.1 * line.peak.norm}
    starts = [
        {**before.parameters, **mended.fit.parameters, **faint},
        {**mended.fit.parameters, **before.parameters, mended.imperfection.switch: 0.0},
    ]
    return _descend(before, mended.imperfection.added_to(before.analysis), starts)


class _Rivals:
    """The imperfections of one fit. Each is fitted only when it may matter, and only once."""

    def __init__(self, fit: Fit, line: Line) -> None:
        screen, self._fit = _Screen(fit), fit
        self._waiting = sorted(map(screen.starts, imperfections(fit, line)), key=lambda own: -own.promise)
        self._fitted: list[_Mended] = []

    def fit_all(self, least: float) -> None:
        """Fit all that could gain `least`."""
        while self._waiting and self._waiting[0].promise >= least / _UTMOST:
            self._fit_next()

    @property
    def alternatives(self) -> tuple[Alternative, ...]:
        ranked = sorted(self._fitted, key=lambda mended: -mended.gain)
        return tuple(Alternative(mended.description, max(mended.gain, 0.0)) for mended in ranked)

    def best(self, least: float) -> _Mended | None:
        """The one that gains the most, if that is over `least`."""
        while True:
            leader = max(self._fitted, key=lambda mended: mended.gain, default=None)
            worthwhile = max(least / _UTMOST, leader.gain / _USUAL if leader else 0.0)
            if not self._waiting or self._waiting[0].promise < worthwhile:
                return leader if leader and leader.gain > least else None
            self._fit_next()

    def _fit_next(self) -> None:
        fit, (imperfection, trials, _) = self._fit, self._waiting.pop(0)
        starts = [{**fit.parameters, **trial} for trial in trials]
        mended = _descend(fit, imperfection.added_to(fit.analysis), starts)
        self._fitted.append(_Mended(imperfection, mended, fit.deviance - mended.deviance))


def _descend(fit: Fit, analysis: Analysis, starts: Sequence[Mapping[str, float]]) -> Fit:
    """Briefly, as no descent converges at the kink of an edge or a break."""
    problem = analysis.problem.with_statistics([segment.statistic for segment in fit.problem.segments])
    x = np.array([[start.get(p.name, p.value) for p in problem.layout.free] for start in starts])
    found = minimise(problem, x, tolerance=_TOLERANCE, steps=_STEPS)
    best = int(found.value.argmin())
    return replace(
        fit, analysis=analysis, problem=problem, x=read_only(found.x[best]), deviance=float(found.value[best])
    )


class _Screen:
    """Ranks an imperfection's trials by the score test. It scales each bin's counts by the factor at the
    bin's own energy, which is close enough to choose starts and spares folding."""

    def __init__(self, fit: Fit) -> None:
        problem, self._band = fit.problem, fit.analysis.band
        predicted = problem.predict(fit.x[None], derive=True)[0]
        slope, weight = np.nan_to_num(bin_scores(problem, predicted[0], problem.observed)[:, 0])
        spectra = [segment.statistic.binned for segment in problem.segments[: len(fit.analysis.spectra)]]
        seen = problem.slices[len(spectra) - 1].stop
        root, terms = np.sqrt(weight[:seen]), problem.penalty_terms(fit.x)
        source, slopes = predicted[0, :seen] * root, np.hstack([predicted[1:, :seen] * root, terms[1:]])
        residual = np.r_[np.divide(-slope[:seen], root, out=np.zeros(seen), where=root > 0), terms[0]]
        movable = np.linalg.qr(slopes[[name not in fit.on_bound for name in fit.free]].T)[0]
        residual -= movable @ (residual @ movable)
        firsts = np.concatenate(
            [
                bins.start + resolved_bins(own, _POOLED)
                for own, bins in zip(spectra, problem.slices, strict=False)
            ]
        )
        self._lo = np.minimum.reduceat(np.concatenate([own.bin_lo for own in spectra]), firsts)
        self._hi = np.maximum.reduceat(np.concatenate([own.bin_hi for own in spectra]), firsts)
        self._scores = np.add.reduceat(source * residual[:seen], firsts)
        self._weights = np.add.reduceat(source**2, firsts)
        self._absorbed = np.add.reduceat(source[:, None] * movable[:seen], firsts)

    def starts(self, imperfection: Imperfection) -> _Screened:
        """The most promising trials that differ."""
        if not imperfection.trials:
            return _Screened(imperfection, [{}], math.inf)
        factor = imperfection.component
        layout = Layout([factor], 1, self._band)
        amplitude = layout.names.index(imperfection.switch)
        x = np.tile(layout.start, (len(next(iter(imperfection.trials.values()))), 1))
        for name, values in imperfection.trials.items():
            x[:, layout.names.index(f"{factor.name}.{name}")] = values
        x[:, amplitude] = _PROBE
        evaluator = Evaluator(factor, layout, 0, Grid(self._lo, self._hi))

        def changes(rows: Floats) -> Floats:
            return np.nan_to_num((evaluator.photons(rows) - 1) / _PROBE, posinf=0, neginf=0)

        def tested(change: Floats) -> list[Floats]:
            alone, absorbed = change**2 @ self._weights, change @ self._absorbed
            return [
                change @ self._scores,
                np.maximum(alone - np.vecdot(absorbed, absorbed), _ROUNDING * alone),
            ]

        score, variance = np.hstack([tested(changes(x[part])) for part in chunks(len(x), len(self._lo))])
        best = np.clip(score / (variance + 1e-100), *layout.bounds[:, amplitude])
        gain = 2 * best * score - best**2 * variance
        order = np.argsort(-gain)[:40]
        shapes = changes(x[order]) / np.sqrt(variance[order, None] + 1e-100)
        absorbed = shapes @ self._absorbed
        correlations, chosen = shapes * self._weights @ shapes.T - absorbed @ absorbed.T, [0]
        for place in range(1, len(order)):
            if len(chosen) < _STARTS and (np.abs(correlations[chosen, place]) < _ALIKE).all():
                chosen.append(place)
        x[:, amplitude] = np.clip(best, -0.7, 0.7)  # the score test holds only for a small change
        starts = [dict(zip(layout.names, row, strict=True)) for row in x[order[chosen]].tolist()]
        return _Screened(imperfection, starts, float(gain.max()))
