"""Is a significant peak a line, or the mark of a wrong continuum? A p-value rules out only noise.

Each common imperfection is fitted in the line's place. The line stands if it fits clearly better than all of
them and none is needed beside it. Otherwise the best one joins the continuum, and the line must still be
significant there, and stand in turn. So a true line survives a misfit elsewhere, and a false one does not
survive because no single imperfection has quite the right shape.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from specodds.arrays import Floats, read_only
from specodds.engine.accumulate import fit_levels
from specodds.engine.analysis import Analysis
from specodds.engine.optimiser import minimise
from specodds.engine.per_bin import slopes_and_weights
from specodds.frequentist.fitting import Fit
from specodds.inference.doubts import Doubt
from specodds.lines.imperfections import Imperfection, background_line, imperfections
from specodds.lines.joint import Line
from specodds.models.evaluator import Evaluator
from specodds.models.grids import Grid
from specodds.models.layout import Layout
from specodds.models.model import Component

MARGIN = 4.0
"""Of the statistic, by which a line must fit better than another explanation."""
_NEEDED = 16.0  # fall in the statistic for which an imperfection is real; noise gives it in 1 spectrum in 50
_KEPT, _BEYOND_DOUBT = 0.2, 50.0
"""A line that keeps less than this part of its ΔC on a mended continuum is what is left of the misfit, unless
it keeps this ΔC: enough imperfections can carve a rough likeness of any line."""
_ROUNDS = 3
_STARTS, _ALIKE = 2, 0.7  # for each imperfection; and the correlation from which two starts are one
_STEPS, _TOLERANCE = 30, 0.02
_PROBE = 1e-4
_CHUNK_ELEMENTS = 1 << 20


class Alternative(NamedTuple):
    description: str
    delta_statistic: float
    """What it takes off the statistic in the line's place."""


@dataclass(frozen=True)
class Contest:
    alternatives: tuple[Alternative, ...]
    """Each imperfection alone, the best first."""
    delta_statistic: float
    """The line's own, with its energy and width free."""
    explanation: tuple[str, ...] = ()
    """The imperfections that, together, do away with the line; empty if it stands."""
    remainder: float = 0.0
    """What the line still gains beside them."""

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


class _Mended(NamedTuple):
    fit: Fit
    description: str
    amplitude: str
    """The parameter that switches the imperfection off."""
    extend: Callable[[Analysis], Analysis]
    """Adds the imperfection to any model."""


def contest(null: Fit, line: Line, is_significant: Callable[[float], bool]) -> Contest:
    """Set the line against the imperfections. `is_significant` judges a fall in the statistic."""
    with_line, competitors = line.added_to(null, line.loosened(line.widest)), _mend(null, line)
    listed = tuple(Alternative(c.description, max(null.deviance - c.fit.deviance, 0.0)) for c in competitors)
    outcome, adopted = Contest(listed, null.deviance - with_line.deviance), list[str]()
    for round_ in range(_ROUNDS):
        competitors = _mend(null, line) if round_ else competitors
        if competitors and competitors[0].fit.deviance < with_line.deviance + MARGIN:
            best = competitors[0]
            null, with_line = best.fit, _best_with_line(best, line, with_line)
        else:
            beside = _mend(with_line, line, _NEEDED / 3)
            if not beside or beside[0].fit.deviance > with_line.deviance - _NEEDED:
                break
            best = beside[0]
            null, with_line = _descend(null, best.extend(null.analysis), [best.fit.parameters]), best.fit
        adopted.append(best.description)
        remainder = max(null.deviance - with_line.deviance, 0.0)
        if not is_significant(remainder) or remainder < min(_KEPT * outcome.delta_statistic, _BEYOND_DOUBT):
            return replace(outcome, explanation=tuple(dict.fromkeys(adopted)), remainder=remainder)
    return outcome


def _best_with_line(mended: _Mended, line: Line, before: Fit) -> Fit:
    """Both the imperfection and the line, starting from the fit of each."""
    faint = {line.name(line.hypothesis.norm.name): 0.1 * line.peak.norm}
    starts = [
        {**before.parameters, **mended.fit.parameters, **faint},
        {**mended.fit.parameters, **before.parameters, mended.amplitude: 0.0},
    ]
    return _descend(before, mended.extend(before.analysis), starts)


def _mend(fit: Fit, line: Line, least: float = 0.0) -> list[_Mended]:
    """The fit with each imperfection that promises to gain `least`, the best first."""
    screen, found = _Screen(fit), []
    name = f"imperfection{sum('imperfection' in part.name for part in fit.analysis.components) + 1}"
    for imperfection in imperfections(fit, line):
        factor = replace(imperfection.factor, name=name)
        starts, promise = screen.starts(replace(imperfection, factor=factor))
        if promise >= least:
            extend = partial(_multiplied, factor)
            mended = _descend(fit, extend(fit.analysis), [{**fit.parameters, **start} for start in starts])
            values = (mended.parameters[f"{name}.{spec.name}"] for spec in factor.component_type.parameters)
            found.append(
                _Mended(mended, imperfection.describe(*values), f"{name}.{imperfection.amplitude}", extend)
            )
    if fit.analysis.background_model:  # the default background may hold any line already
        extend = partial(_in_background, background_line(line, name))
        mended = _descend(fit, extend(fit.analysis), [fit.parameters])
        found.append(_Mended(mended, "a line in the background", f"background.{name}.norm", extend))
    return sorted(found, key=lambda mended: mended.fit.deviance)


def _multiplied(factor: Component, analysis: Analysis) -> Analysis:
    return replace(analysis, model=factor * analysis.named_model)


def _in_background(line: Component, analysis: Analysis) -> Analysis:
    assert analysis.background_model is not None
    return replace(analysis, background_model=analysis.background_model.named() + line)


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
        problem, parts = fit.problem, []
        predicted, count = problem.predict(fit.x[None], derive=True)[0], len(fit.analysis.spectra)
        for segment, bins in zip(problem.segments[:count], problem.slices, strict=False):
            statistic, seen, source = (
                segment.statistic,
                problem.observed[:, :, bins].copy(),
                predicted[:1, bins],
            )
            expected = source + fit_levels(statistic.levels, source.copy(), seen)[0]
            slope, weight = np.nan_to_num(slopes_and_weights(statistic.form, seen, expected)[:, 0])
            root = np.sqrt(weight)
            residual = np.divide(-slope, root, out=np.zeros(len(root)), where=root > 0)
            parts.append(
                [statistic.binned.bin_lo, statistic.binned.bin_hi, residual, *predicted[:, bins] * root]
            )
        self._lo, self._hi, self._residual, self._source, *slopes = np.hstack(parts)
        movable = [slope for slope, name in zip(slopes, fit.free, strict=True) if name not in fit.on_bound]
        self._movable = np.linalg.qr(np.reshape(movable, (-1, len(self._lo))).T)[0]
        self._band = fit.analysis.band

    def starts(self, imperfection: Imperfection) -> tuple[list[dict[str, float]], float]:
        """The most promising trials that differ, and what the best would take off the statistic."""
        factor = imperfection.factor
        layout = Layout([factor], 1, self._band)
        amplitude = layout.names.index(f"{factor.name}.{imperfection.amplitude}")
        x = np.tile(layout.start, (len(next(iter(imperfection.trials.values()))), 1))
        for name, values in imperfection.trials.items():
            x[:, layout.names.index(f"{factor.name}.{name}")] = values
        x[:, amplitude] = _PROBE
        evaluator = Evaluator(factor, layout, 0, Grid(self._lo, self._hi))

        def changes(rows: Floats) -> Floats:
            change = np.nan_to_num((evaluator.photons(rows) - 1) / _PROBE * self._source, posinf=0, neginf=0)
            return change - change @ self._movable @ self._movable.T

        chunks = np.array_split(x, -(-len(x) * len(self._lo) // _CHUNK_ELEMENTS))
        score, variance = np.hstack([[c @ self._residual, np.vecdot(c, c)] for c in map(changes, chunks)])
        best = np.clip(score / (variance + 1e-100), *layout.bounds[:, amplitude])
        gain = 2 * best * score - best**2 * variance
        order = np.argsort(-gain)[:40]
        shapes = changes(x[order]) / np.sqrt(variance[order, None] + 1e-100)
        chosen = [0]
        for place in range(1, len(order)):
            if len(chosen) < _STARTS and (np.abs(shapes[chosen] @ shapes[place]) < _ALIKE).all():
                chosen.append(place)
        x[:, amplitude] = np.clip(best, -0.7, 0.7)  # the score test holds only for a small change
        return [dict(zip(layout.names, x[order[place]].tolist(), strict=True)) for place in chosen], float(
            gain.max()
        )
