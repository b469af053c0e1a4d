"""Do the data prefer the alternative to the null?"""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from typing import Any

from specodds.bayes.density import Density
from specodds.bayes.evidence_methods import Integral, default_evidence
from specodds.bayes.importance import Weighted
from specodds.bayes.predictive import draw_truths, require_reliable
from specodds.comparison.failures import failed_fit_doubts
from specodds.comparison.formulas import FTest, f_test, likelihood_ratio_test
from specodds.comparison.pair import Pair
from specodds.comparison.relation import Relation
from specodds.engine.analysis import Analysis, Data, as_spectra
from specodds.engine.blas import single_threaded_blas
from specodds.engine.default_bins import for_test
from specodds.engine.parallel import Progress, Runner, Workers
from specodds.engine.statistic_kinds import kinds_in
from specodds.exceptions import InputError, SpecoddsError, UntrustworthyError, suggestion
from specodds.frequentist.fitting import Fit
from specodds.inference.choices import chosen_answers
from specodds.inference.doubts import Doubt
from specodds.inference.null_sample import NullSample, simulate_ratio
from specodds.inference.p_values import MARGINAL, Estimate, PValue
from specodds.inference.result import Result, recorded
from specodds.inference.row import SAMPLING_KEYS, Fields, Row, estimates, scalars
from specodds.inference.simulation import check_simulations
from specodds.inference.verdicts import significance_of, support_of
from specodds.lines.calibration import Calibration
from specodds.lines.search import Search
from specodds.models import Model
from specodds.progress import stage

METHODS = ("auto", "simulation", "lrt", "ftest")
ANSWERS = ("p-value", "ppp", "bayes")
_MISSED = 6.0  # of the fall in the statistic


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """What was not asked for, or could not be had (see `notes`), is None."""

    view = "comparison"

    null: Fit
    alt: Fit
    relation: Relation
    delta_statistic: float
    """The null's statistic less the alternative's."""
    test_statistic: float
    """The same by the procedure that simulated spectra get, to which the p-values belong. That searches a
    lattice, and for a line lets the background hold one too, so the two can differ."""
    seed: int
    prior_odds: float
    method: str | None = None
    """Which of lrt, ftest and simulation gave `p_value`."""
    sample: NullSample | None = None
    predictive: NullSample | None = None
    odds: Estimate | None = None
    """ln B, for the alternative against the null."""
    notes: tuple[str, ...] = ()
    other_explanations: tuple[Doubt, ...] = ()
    """Of a line that the test favours."""
    adds_line: bool = False
    """Whether the alternative was tested by the line search."""

    @property
    def lrt_p_value(self) -> float | None:
        """What the textbook likelihood-ratio test says, valid here or not."""
        extra = self.relation.extra_parameters
        return likelihood_ratio_test(self.delta_statistic, extra) if extra > 0 else None

    @property
    def f_test(self) -> FTest | None:
        """What the textbook F-test says, valid here or not; for χ² statistics only."""
        null, alt = self.null.statistic, self.alt.statistic
        applies = (
            not any(kind.is_poisson for kind in kinds_in(null.name))
            and null.dof > alt.dof > 0
            and alt.value > 0
        )
        return f_test(null.value, null.dof, alt.value, alt.dof) if applies else None

    @property
    def significance(self) -> PValue | None:
        if self.sample or self.method is None:
            return self.sample.p_value(self.test_statistic) if self.sample else None
        p = self.f_test.p_value if self.method == "ftest" and self.f_test else self.lrt_p_value
        return PValue(math.log(p), 0.0, "formula") if p else PValue(math.log(1e-300), 0.0, "bound")

    @property
    def p_value(self) -> float | None:
        return self.significance and self.significance.value

    @property
    def p_value_error(self) -> float | None:
        return self.significance and self.significance.error

    @property
    def predictive_p(self) -> PValue | None:
        return self.predictive.p_value(self.test_statistic) if self.predictive else None

    @property
    def ppp(self) -> float | None:
        return self.predictive_p and self.predictive_p.value

    @property
    def log_bayes_factor(self) -> float | None:
        return self.odds and self.odds.value

    @property
    def log_bayes_factor_error(self) -> float | None:
        return self.odds and self.odds.error

    @property
    def log_posterior_odds(self) -> float | None:
        return self.odds and self.odds.value + math.log(self.prior_odds)

    def _doubts(self) -> Iterator[Doubt]:
        # A null that fits badly is what the test is for. The model that it favours must describe the data.
        p = self.significance or self.predictive_p
        if self.delta_statistic < 0 and not (p and p.value <= MARGINAL):
            yield from self.null.misfit("Even the better model, the null,")
        else:
            yield from self.alt.misfit("The alternative")
        yield from self.other_explanations
        if not self.relation.nested:
            text = "Rejecting the null does not show that the alternative is right. Swap the two to test it."
            yield Doubt("not_nested", text)
        if p and (sample := self.sample or self.predictive):
            yield from failed_fit_doubts(sample, p.value, "the p-value is too high")
            if not self.adds_line and significance_of(p) in ("marginal", "not_significant"):
                yield from self._weak_search()
        yield from self.alt.weaknesses

    def _weak_search(self) -> Iterator[Doubt]:
        found, best = self.test_statistic, self.delta_statistic
        if best > max(found + _MISSED, 1.5 * found):
            text = (
                f"The alternative improves the statistic by {best:.1f}, but the search that simulated "
                f"spectra get reaches only {found:.1f}, so the test is weak. Narrow its parameters' bounds."
            )
            yield Doubt("weak_search", text, True)

    @property
    def finding(self) -> str:
        """The significance of the evidence against the null, at 3 σ."""
        return significance_of(self.significance)

    @property
    def support(self) -> str:
        """What the Bayes factor supports: the `alternative`, the `null`, or `undecided`."""
        return support_of(self.log_bayes_factor)

    def _row(self, fields: Fields) -> Row:
        test = scalars(fields, but=("support", *SAMPLING_KEYS))
        return test | estimates(fields["alt"]) | self.alt._goodness_row()

    def _fields(self) -> dict[str, Any]:
        provenance, sample = self.alt.analysis.provenance(self.seed), self.sample or self.predictive
        names = (
            "delta_statistic test_statistic p_value p_value_error method ppp "
            "log_bayes_factor log_bayes_factor_error support prior_odds log_posterior_odds notes"
        )
        return {
            **{name: getattr(self, name) for name in names.split()},
            **(self.significance.fields("p_value") if self.significance else {}),
            **(self.predictive_p.fields("ppp") if self.predictive_p else {}),
            "relation": asdict(self.relation),
            "textbook": {
                "valid": not self.relation.obstacles,
                "lrt_p_value": self.lrt_p_value,
                "f_test": self.f_test and self.f_test._asdict(),
            },
            **(sample.fields() if sample else {"simulations": 0}),
            "null": {"statistic": self.null.statistic._asdict(), "parameters": self.null.parameter_fields()},
            "alt": {"statistic": self.alt.statistic._asdict(), "parameters": self.alt.parameter_fields()},
            "provenance": provenance | {"null": repr(self.null.analysis.model), "alt": provenance["model"]},
        }


@recorded
@stage("comparing the models")
def compare(
    data: Data,
    null: Model | str,
    alt: Model | str,
    *,
    compute: str | Iterable[str] | None = None,
    method: str = "auto",
    sims: int | None = None,
    prior_odds: float = 1.0,
    stat: str | None = None,
    background_model: Model | str | None = None,
    seed: int | None = None,
    workers: Workers = None,
    progress: Progress | None = None,
) -> Comparison:
    """Test `null` against `alt`: by formula where that is valid, by simulation elsewhere, and by Bayes
    factor.

    `compute` chooses among p-value, ppp and bayes; the last needs a prior on every free parameter. Without
    `sims`, simulation goes on until a p-value is known to 10%, or for 10,000 spectra.
    """
    if method not in METHODS:
        raise InputError(f"There is no method {method}. {suggestion(str(method), METHODS)}")
    if not 0 < prior_odds < math.inf:
        raise InputError(f"The prior odds must be a positive number, not {prior_odds}.")
    answers, runner = chosen_answers(compute, ANSWERS), Runner.of(seed, workers, progress)
    sims = check_simulations(sims)
    alternative = Analysis.of([for_test(one, stat) for one in as_spectra(data)], alt, stat, background_model)
    with single_threaded_blas():
        pair = Pair.of(null, alternative, runner.workers)
        obstacles = pair.relation.obstacles
        if method in ("lrt", "ftest") and obstacles:
            raise UntrustworthyError(
                f"{method} does not hold here: {'; '.join(obstacles)}. Leave the method out, to simulate."
            )
        tested, relation = pair.summed, pair.relation
        fit, delta = pair.unsummed(tested.outcome[0]), tested.outcome[1]
        fall = max(pair.null.deviance - fit.deviance, 0.0 if relation.nested else -math.inf)
        result = Comparison(
            pair.null, fit, relation, fall, delta, runner.seed, prior_odds, adds_line=pair.line is not None
        )
        if method == "ftest" and result.f_test is None:
            raise InputError("The F-test is for χ² statistics only. Leave the method out.")
        if "p-value" in answers:
            chosen = method if method != "auto" else "simulation" if obstacles else "lrt"
            sample = _simulate(tested, runner, sims) if chosen == "simulation" else None
            result = replace(result, method=chosen, sample=sample)
        notes: list[str] = []
        null_integral = cache(partial(_integral, tested.null, runner))  # one posterior serves both answers
        if "ppp" in answers:
            with _optional("ppp", notes, required=compute is not None):
                posterior = require_reliable(null_integral().posterior)
                result = replace(result, predictive=_simulate(tested, runner, sims, posterior))
        if "bayes" in answers:
            with _optional("Bayes factor", notes, required=compute is not None):
                # Each model has its own random numbers, so that the two errors are independent.
                alt_integral = _integral(tested.outcome[0], replace(runner, seed=runner.seed + 1))
                result = replace(result, odds=_log_bayes_factor(null_integral(), alt_integral))
        p = result.significance or result.predictive_p
        if (p and p.value <= MARGINAL) or result.support == "alternative":
            result = replace(result, other_explanations=pair.other_explanations(runner))
    return replace(result, notes=tuple(notes))


@contextmanager
def _optional(answer: str, notes: list[str], required: bool) -> Iterator[None]:
    """An answer that was not asked for by name, and cannot be had, becomes a note."""
    try:
        yield
    except SpecoddsError as error:
        if required:
            raise
        notes.append(f"There is no {answer}. {error}")


def _simulate(pair: Pair, runner: Runner, sims: int | None, posterior: Weighted | None = None) -> NullSample:
    """The test statistic under the null's best fit, or under its `posterior`."""
    delta = pair.outcome[1]
    if isinstance(pair.ratio, Search) and sims is None:
        calibration = Calibration(pair.ratio, runner, delta)
        return calibration.predictive(posterior) if posterior else calibration.null
    purpose = "simulating from the posterior" if posterior else "simulating null spectra"
    truth = partial(draw_truths, posterior) if posterior else None
    return simulate_ratio(pair.ratio, runner, purpose, sims, delta, truth)


def _integral(fit: Fit, runner: Runner) -> Integral:
    return Integral(Density.of(fit.problem, fit.x), runner)


def _log_bayes_factor(null: Integral, alt: Integral) -> Estimate:
    for integral in (alt, null):
        integral.density.require_proper()
    with_it, without = default_evidence(alt), default_evidence(null)
    if doubts := (*with_it.doubts, *without.doubts):
        raise UntrustworthyError(f"No evidence could be relied on: {'; '.join(doubts)}. Narrow the priors.")
    return Estimate(with_it.value - without.value, math.hypot(with_it.error, without.error))
