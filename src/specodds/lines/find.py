"""The main job: is there a line, where, and how sure is it?"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from specodds.bayes.density import Density
from specodds.bayes.importance import sample_posterior
from specodds.bayes.predictive import require_reliable
from specodds.engine.analysis import Analysis, Data, as_spectra
from specodds.engine.blas import single_threaded_blas
from specodds.engine.default_bins import for_search
from specodds.engine.parallel import Progress, Runner, Workers, whole_number
from specodds.exceptions import InputError, SpecoddsError, UntrustworthyError
from specodds.frequentist.fitting import Fit
from specodds.inference.choices import chosen_answers
from specodds.inference.doubts import Doubt
from specodds.inference.null_sample import NullSample
from specodds.inference.p_values import SIGMA_LEVELS
from specodds.inference.result import recorded
from specodds.inference.simulation import check_simulations
from specodds.lines.alternatives import MARGIN
from specodds.lines.calibration import REACH, Calibration, check_sampling
from specodds.lines.candidate import Candidate
from specodds.lines.hypothesis import Hypothesis, moving
from specodds.lines.joint import Line, accept, widened
from specodds.lines.limits import Limits, find_limits
from specodds.lines.odds import Odds, line_odds
from specodds.lines.result import LineSearch
from specodds.lines.scan import Peak, Scan, scan_data, wing_of
from specodds.lines.search import Search
from specodds.lines.vetting import contested, measured
from specodds.models import Model, as_model

ANSWERS = ("p-value", "ppp", "bayes", "limits")
_MAX_LINES = 50


class _Step(NamedTuple):
    """One search, on the continuum and the lines accepted so far."""

    fit: Fit
    scan: Scan
    peaks: list[Peak]
    calibration: Calibration


@dataclass(frozen=True)
class _Plan:
    line: Model | str | None
    kind: str
    widths: Sequence[float]
    runner: Runner
    sims: int | None
    sampling: str
    alpha: float

    def step(self, fit: Fit, number: int) -> _Step:
        search = Search(
            Hypothesis.of(fit.analysis, self.line, self.kind, self.widths), fit.problem, fit.x
        ).prepare()
        scan, peaks = scan_data(search)
        label = f" for line {number}" if number > 1 else ""
        return _Step(
            fit,
            scan,
            peaks,
            Calibration(search, self.runner, peaks[0].delta, self.sims, self.sampling, self.alpha, label),
        )


@recorded
def find_lines(
    data: Data,
    model: Model | str,
    line: Model | str | None = None,
    *,
    kind: str = "emission",
    widths: Sequence[float] = (),
    velocity: tuple[float, float] | None = None,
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

    `line` defaults to an unresolved gaussian; its bounds and priors set what is searched, and `velocity` is a
    range of Doppler shifts in km/s for lines of fixed energy. `compute` chooses
    among p-value, ppp, bayes and limits. Without `sims`, a p-value is simulated until it is known to 10%. A
    line whose global p-value is below `alpha` joins the null and the search goes on, for `max_lines` searches
    at most. Upper limits are for the false-alarm rate `alpha` and this `power`.
    """
    if not (1e-7 <= alpha <= 0.5 and 0.01 <= power <= 0.99):
        raise InputError("alpha must lie from 1e-7 to 0.5, and the power from 0.01 to 0.99.")
    answers, max_lines = (
        chosen_answers(compute, ANSWERS),
        whole_number("The number of lines", max_lines, 1, _MAX_LINES),
    )
    line = line if velocity is None else moving(line, velocity)
    runner = Runner.of(seed, workers, progress)
    plan = _Plan(line, kind, widths, runner, check_simulations(sims), check_sampling(sampling), alpha)
    spectra = [for_search(spectrum, stat) for spectrum in as_spectra(data)]
    analysis, notes = Analysis.of(spectra, model, stat, background_model), list[Doubt]()
    hypothesis = Hypothesis.of(analysis, line, kind, widths)
    with single_threaded_blas():
        first = plan.step(replace(Fit.of(analysis), seed=runner.seed, workers=runner.workers), 1)
        candidates, last, final = _follow(plan, first, max_lines if "p-value" in answers else 0, notes)
        if final is not last.fit:
            text = f"The search stopped at its limit of {max_lines}; more lines may be significant."
            notes.append(Doubt("max_lines", f"{text} --max-lines raises it."))
        predictive = odds = None
        limits: tuple[Limits, ...] = ()
        with _optional("Bayesian answers", compute is None, notes):
            predictive, odds = _bayesian(first, answers, runner)
        with _optional("upper limits", compute is None, notes):
            if "limits" in answers:
                limits = _limits(last if final is last.fit else plan.step(final, max_lines + 1), power)
        if odds and odds.doubts:
            text = f"The Bayes factor could not be found reliably: {'; '.join(odds.doubts)}."
            remedy = "Narrower priors, or fixed energies for known lines, may help."
            notes.append(Doubt("missing_answer", f"{text} {remedy}"))
        null = first.calibration.null if "p-value" in answers else None
        tail = first.calibration.tail if null and limits else null
        candidates = contested(candidates, final, first.calibration)
        try:
            candidates, final = measured(candidates, final)
        except UntrustworthyError as error:
            notes.insert(0, Doubt("unconverged", f"The lines could not be measured. {error}", True))
    text = f"gaussian(Sigma={'free()' if widths else 'fixed(0)'})" if line is None else repr(as_model(line))
    odds = None if odds is None or odds.doubts else odds
    return LineSearch(
        first.fit,
        hypothesis,
        text,
        first.scan,
        tuple(candidates),
        null,
        tail,
        predictive,
        odds,
        final,
        limits,
        alpha,
        tuple(notes),
        runner.seed,
    )


@contextmanager
def _optional(answer: str, by_default: bool, notes: list[Doubt]) -> Iterator[None]:
    """An answer that was not asked for by name may be missing, with a note, without costing the others."""
    try:
        yield
    except SpecoddsError as error:
        if not by_default:
            raise
        notes.append(Doubt("missing_answer", f"There are no {answer}. {error}"))


def _follow(
    plan: _Plan, step: _Step, searches: int, notes: list[Doubt]
) -> tuple[list[Candidate], _Step, Fit]:
    """Add peaks to the null while they are significant. Returns the candidates, the last step, and the fit
    with all that were added."""
    added: list[Candidate] = []
    first = step.calibration
    while True:
        search, best, number = step.calibration.search, step.peaks[0], len(added) + 1
        if wider := _wider_lines(step, added):
            step = plan.step(wider, number)
            continue
        # An overwhelming line's p-value is extrapolated in any case, so the first search's tail serves it.
        calibration = first if min(best.delta, first.observed) > REACH else step.calibration
        significant = None
        with _optional("further searches", bool(added), notes):
            significant = bool(searches) and calibration.null.p_value(best.delta).value <= plan.alpha
        if significant is None:
            return added, step, step.fit
        fixed = search.hypothesis.position is None
        last = not significant or fixed or number == searches
        found: list[Candidate] = []
        for peak in step.peaks if last else step.peaks[:1]:
            wing = wing_of(search, peak, [c.peak for c in (*added, *found) if c.significant])
            significance = calibration.null.p_value(peak.delta) if searches else None
            line = Line(search, peak, number)
            found.append(Candidate(line, step.fit, significance, significant and peak is best, wing))
        added += found
        keep_shape = searches == 1 and plan.line is not None
        fit = accept(step.fit, found[0].line, keep_shape) if significant else step.fit
        if last:
            fit = (significant and widened(fit, [found[0].line])) or fit  # no further line will compete
            return added, step._replace(fit=fit) if fixed else step, fit
        step = plan.step(fit, number + 1)


def _wider_lines(step: _Step, added: list[Candidate]) -> Fit | None:
    """The fit with wider lines, unless a further line would do clearly better."""
    wider, delta = widened(step.fit, [candidate.line for candidate in added]), step.peaks[0].delta
    if wider and step.calibration.rough_p(delta) <= step.calibration.alpha:
        return wider if step.fit.deviance - wider.deviance > delta - MARGIN else None
    return wider


def _bayesian(step: _Step, answers: frozenset[str], runner: Runner) -> tuple[NullSample | None, Odds | None]:
    if not answers & {"ppp", "bayes"}:
        return None, None
    posterior = require_reliable(sample_posterior(Density.of(step.fit.problem, step.fit.x), runner))
    predictive = step.calibration.predictive(posterior) if "ppp" in answers else None
    return predictive, line_odds(
        step.calibration.search, step.peaks[0], posterior, runner
    ) if "bayes" in answers else None


def _limits(step: _Step, power: float) -> tuple[Limits, ...]:
    calibration = step.calibration
    threshold = calibration.tail.threshold(calibration.alpha)
    if threshold is None:
        raise UntrustworthyError(
            f"The threshold for a false-alarm rate of {calibration.alpha:g} is beyond simulation with this "
            "statistic. Raise --alpha."
        )
    search = calibration.search
    return tuple(
        find_limits(search, calibration.runner, sign, threshold, calibration.alpha, power)
        for sign in search.hypothesis.signs
    )
