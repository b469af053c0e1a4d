"""The main job: is there a line, where, and how sure is it?"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from specodds.bayes.density import Density
from specodds.bayes.importance import sample_posterior
from specodds.bayes.predictive import require_reliable
from specodds.engine.analysis import Analysis, Data, as_spectra
from specodds.engine.blas import single_threaded_blas
from specodds.engine.parallel import Progress, Runner, Workers, whole_number
from specodds.engine.summing import summed
from specodds.exceptions import InputError, SpecoddsError, UntrustworthyError
from specodds.frequentist.fitting import Fit
from specodds.inference.choices import chosen_answers
from specodds.inference.doubts import Doubt
from specodds.inference.null_sample import NullSample
from specodds.inference.p_values import SIGMA_LEVELS
from specodds.inference.result import recorded
from specodds.inference.simulation import check_simulations
from specodds.lines.alternatives import MARGIN
from specodds.lines.calibration import REACH, Calibration, Sampling
from specodds.lines.candidate import Candidate
from specodds.lines.defaults import Chosen, coarser, continuum_fit, flexible_like, search_inputs
from specodds.lines.frame import in_source_frame, moving
from specodds.lines.hypothesis import Hypothesis
from specodds.lines.joint import Line, accept, next_number, widened
from specodds.lines.limits import Limits, find_limits
from specodds.lines.naming import as_line, at_models_redshift
from specodds.lines.odds import NULL_DRAWS, Odds, line_odds
from specodds.lines.result import LineSearch
from specodds.lines.scan import Peak, Scan, scan_data, wing_of
from specodds.lines.search import Search
from specodds.lines.vetting import contested, measured
from specodds.models import Model, as_model
from specodds.models.library.spline import has_smooth
from specodds.progress import advanced, announce, stage

ANSWERS = ("p-value", "ppp", "bayes", "limits")
_MAX_LINES = 50
_AMPLE = 4 * REACH  # a ΔC that can spare the few per cent that optimal bins take


class _Step(NamedTuple):
    """One search, on the continuum and the lines accepted so far."""

    fit: Fit
    search: Search
    scan: Scan
    peaks: list[Peak]
    calibration: Calibration


@dataclass(frozen=True)
class _Plan:
    """What the user asked for, and the notes of what could not be had."""

    line: Model | str | None
    kind: str
    widths: Sequence[float]
    answers: frozenset[str]
    by_default: bool
    """Whether the answers were not asked for by name."""
    max_lines: int
    power: float
    sampling: Sampling
    runner: Runner
    notes: list[Doubt] = field(default_factory=list)

    @property
    def line_text(self) -> str:
        default = f"gaussian(Sigma={'free()' if self.widths else 'fixed(0)'})"
        return default if self.line is None else repr(as_model(self.line))

    def hypothesis(self, analysis: Analysis) -> Hypothesis:
        return Hypothesis.of(analysis, self.line, self.kind, self.widths)

    def first_step(self, analysis: Analysis) -> _Step:
        fit = replace(continuum_fit(analysis), seed=self.runner.seed, workers=self.runner.workers)
        return self.step(fit, 1)

    @stage("scanning the data")
    def step(self, fit: Fit, number: int, before: _Step | None = None) -> _Step:
        search = Search.of(
            self.hypothesis(fit.analysis), fit.problem, fit.x, before.search.bank if before else None
        )
        scan, peaks = scan_data(replace(search, is_shown=number == 1))
        best, *others = (peak.delta for peak in peaks)
        calibration = Calibration(
            self._for_simulations(search),
            self.runner,
            best,
            self.sampling,
            number,
            tuple(others),
            number < self.max_lines,
            before and (before.calibration.first or before.calibration),
        )
        return _Step(fit, search, scan, peaks, calibration)

    def _for_simulations(self, search: Search) -> Search:
        """The same search, but of their sum where some spectra can be added up without loss."""
        analysis, parameters = search.hypothesis.analysis, search.hypothesis.layout.parameters.values()
        if any(p.spectrum for p in parameters) or (fewer := summed(analysis)) is analysis:
            return search
        return Search.of(self.hypothesis(fewer), fewer.problem, search.continuum, search.bank)

    @contextmanager
    def attempting(self, answer: str, optional: bool) -> Iterator[None]:
        """An optional answer may be missing, with a note, without costing the others."""
        try:
            yield
        except SpecoddsError as error:
            if not optional:
                raise
            self.notes.append(Doubt("missing_answer", f"There are no {answer}. {error}"))


@recorded
@stage("searching for lines")
def find_lines(
    data: Data,
    model: Model | str | None = None,
    line: Model | str | None = None,
    *,
    kind: str = "emission",
    widths: Sequence[float] = (),
    velocity: tuple[float, float] | None = None,
    redshift: float | None = None,
    compute: str | Iterable[str] | None = None,
    sims: int | None = None,
    sampling: str = "auto",
    alpha: float = SIGMA_LEVELS[3],
    power: float = 0.9,
    max_lines: int = 5,
    stat: str | None = None,
    background_model: Model | str | None = None,
    seed: int | None = None,
    workers: Workers = None,
    progress: Progress | None = None,
) -> LineSearch:
    """Search for lines on the continuum `model`, and say how sure they are once the search is counted.

    `model` defaults to `smooth`, with which a spectrum that has no selected range is searched in its usable
    band. `line` defaults to an unresolved gaussian; its bounds and priors set what is searched, and
    `velocity` is a range of Doppler shifts in km/s for lines of fixed energy. `compute` chooses among
    p-value, ppp, bayes and limits. Without `sims`, a p-value is simulated until it is known to 10%. A line
    whose global p-value is below `alpha` joins the null and the search goes on, for `max_lines` searches at
    most. Upper limits are for the false-alarm rate `alpha` and this `power`.

    With a `redshift`, here or on the spectra, `line`, `widths` and `velocity` are in the source's frame.
    """
    if not (1e-7 <= alpha <= 0.5 and 0.01 <= power <= 0.99):
        raise InputError("alpha must lie from 1e-7 to 0.5, and the power from 0.01 to 0.99.")
    line = as_line(line, kind)
    plan = _Plan(
        line=line,
        kind=kind,
        widths=widths,
        answers=chosen_answers(compute, ANSWERS),
        by_default=compute is None,
        max_lines=whole_number("The number of lines", max_lines, 1, _MAX_LINES),
        power=power,
        sampling=Sampling(check_simulations(sims), sampling, alpha),
        runner=Runner.of(seed, workers, progress),
    )
    given = as_spectra(data, redshift)
    spectra, continuum, chosen = search_inputs(given, model, stat)
    analysis = Analysis.of(spectra, continuum, stat, background_model)
    line = at_models_redshift(line, analysis)
    if velocity is not None:
        line, redshift = moving(None if line is None else as_model(line), velocity, analysis)
        given = as_spectra(given, redshift)
        analysis = replace(analysis, spectra=as_spectra(analysis.spectra, redshift))
    elif analysis.redshift is not None and (line is not None or widths):
        line = in_source_frame(as_model(plan.line_text if line is None else line), analysis)
    plan = replace(plan, line=line)
    plan.hypothesis(analysis)  # refuse what is no line before any work is done
    again = partial(
        _search_aside,
        given,
        flexible_like(analysis),
        plan.line,
        kind=kind,
        widths=tuple(widths),
        compute="p-value",
        sims=sims,
        sampling=sampling,
        alpha=alpha,
        max_lines=max_lines,
        stat=stat,
        background_model=background_model,
        seed=plan.runner.seed,
        workers=plan.runner.workers,
    )
    with single_threaded_blas():
        first = plan.first_step(analysis)
        if has_smooth(continuum) and first.peaks[0].delta > _AMPLE and (grouped := coarser(analysis, given)):
            first = plan.first_step(grouped)  # further lines are likely, and each costs a whole search
        return _find(plan, first, chosen, again)


@stage("searching on a flexible continuum", aside=True)
def _search_aside(*arguments: Any, **keywords: Any) -> LineSearch:
    return find_lines(*arguments, **keywords)


def _find(plan: _Plan, first: _Step, chosen: Chosen, on_smooth: Callable[[], LineSearch]) -> LineSearch:
    candidates, last, final = _follow(plan, first)
    if final is not last.fit:
        text = f"The search stopped at its limit of {plan.max_lines}; more lines may be significant."
        plan.notes.append(Doubt("max_lines", f"{text} --max-lines raises it."))
    predictive = odds = None
    limits: tuple[Limits, ...] = ()
    with plan.attempting("Bayesian answers", plan.by_default):
        predictive, odds = _bayesian(plan, first)
    if "limits" in plan.answers:
        with plan.attempting("upper limits", plan.by_default), stage("finding upper limits"):
            if final is not last.fit:
                last = plan.step(final, plan.max_lines + 1, last)
                if plan.by_default:
                    _refuse_unfinished(last)
                # Its peak gets no p-value, so no spectra need be simulated for one.
                last = last._replace(calibration=replace(last.calibration, observed=0.0))
            limits = find_limits(last.calibration, plan.power)
    null = first.calibration.null if "p-value" in plan.answers else None
    with stage("trying other explanations"):
        candidates = contested(candidates, final, first.calibration)
    try:
        with stage("measuring the lines"):
            candidates, final = measured(candidates, final)
    except UntrustworthyError as error:
        plan.notes.insert(0, Doubt("unconverged", f"The lines could not be measured. {error}", True))
    return LineSearch(
        continuum=first.fit,
        hypothesis=first.search.hypothesis,
        line=plan.line_text,
        scan=first.scan,
        candidates=tuple(candidates),
        null=null,
        tail=first.calibration.tail if null and limits else null,
        predictive=predictive,
        odds=odds,
        final=final,
        limits=limits,
        alpha=plan.sampling.alpha,
        omissions=tuple(plan.notes),
        seed=plan.runner.seed,
        chosen=chosen,
        search_on_smooth=on_smooth,
    )


@stage("searching for lines")
def _follow(plan: _Plan, step: _Step) -> tuple[list[Candidate], _Step, Fit]:
    """Add peaks to the null while they are significant. Returns the candidates, the last step, and the fit
    with all that were added."""
    searches = plan.max_lines if "p-value" in plan.answers else 0
    added: list[Candidate] = []
    first = step.calibration
    while True:
        search, best, number = step.search, step.peaks[0], len(added) + 1
        advanced("searches for a line", number - 1, searches, at_most=True)
        if wider := _wider_lines(step, added):
            step = plan.step(wider, number, step)
            continue
        # An overwhelming line's p-value is extrapolated in any case, so the first search's tail serves it.
        calibration = first if min(best.delta, first.observed) > REACH else step.calibration
        significant = None
        with plan.attempting("further searches", optional=bool(added)), stage("preparing to simulate"):
            significant = bool(searches) and calibration.null.p_value(best.delta).value <= calibration.alpha
        if significant is None:
            return added, step, step.fit
        fixed = search.hypothesis.position is None
        last = not significant or fixed or number == searches
        found: list[Candidate] = []
        for peak in step.peaks if last else step.peaks[:1]:
            wing = wing_of(search, peak, [c.peak for c in (*added, *found) if c.significant])
            significance = calibration.null.p_value(peak.delta) if searches else None
            line = Line(search, peak, next_number(step.fit))
            is_claimed = significant and peak is best
            found.append(Candidate(line, step.fit, significance, is_claimed, wing, step.calibration.search))
        added += found
        if significant:
            announce(_provisional(found[0], step.scan))
        keep_shape = searches == 1 and plan.line is not None
        with stage("fitting with the new line"):
            fit = accept(step.fit, found[0].line, keep_shape) if significant else step.fit
        if last:
            fit = (significant and widened(fit, [found[0].line])) or fit  # no further line will compete
            return added, step._replace(fit=fit) if fixed else step, fit
        step = plan.step(fit, number + 1, step)


def _provisional(candidate: Candidate, scan: Scan) -> str:
    line, p = candidate.line, candidate.significance
    assert p
    error = f" ± {p.error:.1g}" if p.basis == "simulation" else f" ({p.basis})"
    value = f"= {p.value:.2g}" if p.value > 1e-300 else "< 1e-300"
    return (
        f"Provisional line {line.number}, before the checks that may doubt it: "
        f"{'absorption' if line.is_dip else 'emission'} at {scan.place_text(candidate.energy)}, "
        f"{candidate.sigma_local:.1f} σ locally, global p {value}{error}."
    )


def _refuse_unfinished(step: _Step) -> None:
    """Limits beside many lines would take longer than all the rest, and `smooth` bends to any line that
    is left out."""
    calibration = step.calibration
    if has_smooth(step.fit.analysis.model) and calibration.rough_p(calibration.observed) <= calibration.alpha:
        raise UntrustworthyError(
            "The model still lacks a significant line. Raise --max-lines, or ask with --compute limits."
        )


@stage("widening the lines")
def _wider_lines(step: _Step, added: list[Candidate]) -> Fit | None:
    """The fit with wider lines, unless a further line would do clearly better."""
    wider, delta = widened(step.fit, [candidate.line for candidate in added]), step.peaks[0].delta
    if wider and step.calibration.rough_p(delta) <= step.calibration.alpha:
        return wider if step.fit.deviance - wider.deviance > delta - MARGIN else None
    return wider


@stage("Bayesian answers")
def _bayesian(plan: _Plan, step: _Step) -> tuple[NullSample | None, Odds | None]:
    if not plan.answers & {"ppp", "bayes"}:
        return None, None
    density = Density.of(step.calibration.search.null, step.fit.x, labelled=True)
    posterior = require_reliable(sample_posterior(density, plan.runner, on_ridge=NULL_DRAWS))
    predictive = step.calibration.predictive(posterior) if "ppp" in plan.answers else None
    if "bayes" not in plan.answers:
        return predictive, None
    odds = line_odds(step.calibration.search, step.peaks[0], posterior, plan.runner)
    if odds.doubts:
        text = f"The Bayes factor could not be found reliably: {'; '.join(odds.doubts)}."
        remedy = "Narrower priors, or fixed energies for known lines, may help."
        plan.notes.append(Doubt("missing_answer", f"{text} {remedy}"))
    return predictive, None if odds.doubts else odds
