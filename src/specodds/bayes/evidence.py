"""The evidence of one model."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any

from specodds.bayes.density import Density
from specodds.bayes.evidence_methods import (
    METHODS,
    Integral,
    LogEvidence,
    default_evidence,
    nested_sampling,
    solve,
    trusted,
)
from specodds.bayes.evidence_methods.density_ratio import savage_dickey, vanishing_parameter
from specodds.bayes.prior_ends import doubts_on_conflict
from specodds.engine.analysis import Analysis, Data
from specodds.engine.blas import single_threaded_blas
from specodds.engine.parallel import Progress, Runner, Workers
from specodds.exceptions import InputError, UntrustworthyError, suggestion
from specodds.frequentist.fitting import Fit
from specodds.inference.best_fit import search_minimum, with_emulators
from specodds.inference.derived import is_line
from specodds.inference.doubts import Doubt
from specodds.inference.result import Result, recorded
from specodds.inference.row import Fields, Row, scalars
from specodds.models import Model
from specodds.progress import stage

_CHOICES = ("auto", *METHODS, "all")


@dataclass(frozen=True, eq=False, repr=False)
class Evidence(Result):
    """ln Z = ln ∫ prior × likelihood."""

    view = "evidence"

    analysis: Analysis
    density: Density
    estimate: LogEvidence
    methods: Mapping[str, LogEvidence]
    """Every method that was asked for, by name."""
    seed: int
    savage_dickey: LogEvidence | None = None
    """With `method="all"`: ln B for the component that the parameter `vanishing` switches off."""
    vanishing: str | None = None
    workers: int | None = None
    """For the goodness of fit, where that is simulated."""

    @property
    def log_evidence(self) -> float:
        return self.estimate.value

    @property
    def log_evidence_error(self) -> float:
        return self.estimate.error

    @property
    def method(self) -> str:
        return self.estimate.method

    @property
    def reliable(self) -> bool:
        return self.estimate.reliable

    @property
    def priors(self) -> dict[str, str]:
        return self.density.describe_priors()

    @cached_property
    def fit(self) -> Fit:
        """The best fit within the priors' ends, by which the model is tested."""
        problem, best = self.density.problem, self.density.best
        if problem.layout.columns_with("location"):  # which the integral may have searched, and the fit not
            with suppress(UntrustworthyError):  # the fit that converged serves, if this one does not
                return Fit.of(self.analysis, best, self.workers)
        return Fit.at(self.analysis, problem, best, self.workers)

    @property
    def notes(self) -> list[str]:
        """The texts of the doubts about the priors."""
        return [doubt.text for doubt in (*self._background_doubts(), *self._prior_doubts())]

    def _doubts(self) -> Iterator[Doubt]:
        yield from self.fit.misfit()
        yield from doubts_on_conflict(self.density)
        yield from self.integral_doubts()
        yield from self._background_doubts()
        others = {**self.methods, "Savage–Dickey": self.savage_dickey}
        if names := [name for name, each in others.items() if each and each.doubts and name != self.method]:
            yield Doubt("unreliable_method", f"These estimates are not reliable here: {', '.join(names)}.")

    def integral_doubts(self) -> Iterator[Doubt]:
        """Those that also matter beside another model, however well this one fits."""
        if not self.reliable:
            reasons = "; ".join(self.estimate.doubts)
            yield Doubt(
                "unreliable_evidence",
                f"The evidence by the method {self.method} is NOT reliable: {reasons}. Leave --method out "
                "for one that is.",
                disqualifies=True,
            )
        yield from self._prior_doubts()
        yield from self.fit.likelihood_doubts

    def _background_doubts(self) -> Iterator[Doubt]:
        if any(len(segment.statistic.levels.scale) for segment in self.density.problem.segments):
            yield Doubt(
                "improper_background",
                "The background's levels have no proper prior, so ln Z holds up to a constant. That cancels "
                "between models with the same data and background treatment.",
            )

    def _prior_doubts(self) -> Iterator[Doubt]:
        density = self.density
        cut = [
            parameter.name
            for parameter, best, ends in zip(density.layout.free, density.best, density.bounds.T, strict=True)
            if best in ends
            and best not in parameter.spec.limits
            and parameter.spec.role not in ("location", "width")
            and not (parameter.spec.vanishes_at == 0 and abs(best) < abs(ends).max())
        ]
        if cut:
            text = f"The best fit lies at the end of the prior on {', '.join(cut)}: it may be too narrow."
            yield Doubt("prior_end", text)

    @property
    def finding(self) -> str:
        """`reliable` or `unreliable`, by the method's own checks."""
        return "reliable" if self.reliable else "unreliable"

    def _row(self, fields: Fields) -> Row:
        return scalars(fields) | self.fit._goodness_row()

    def _fields(self) -> dict[str, Any]:
        ratio = self.savage_dickey
        return {
            **self.estimate.headline(),
            "priors": self.priors,
            "methods": {name: found.fields() for name, found in self.methods.items()},
            "savage_dickey": ratio and {"parameter": self.vanishing, **ratio.fields("log_bayes_factor")},
            "notes": self.notes,
            "provenance": self.analysis.provenance(self.seed),
        }


@recorded
def evidence(
    data: Data,
    model: Model | str,
    *,
    method: str = "auto",
    stat: str | None = None,
    background_model: Model | str | None = None,
    seed: int | None = None,
    workers: Workers = None,
    progress: Progress | None = None,
) -> Evidence:
    """The marginal likelihood of `model`, each of whose free parameters needs a prior.

    `auto` gives a reliable result or raises `UntrustworthyError`. A named method (`laplace`, `grid`,
    `cubature`, `prior-mc`, `harmonic`, `bridge`, `importance`, `nested`) gives its result and its verdict,
    `reliable`. `all` runs every one.
    """
    runner, method = Runner.of(seed, workers, progress), checked_method(method)
    analysis = Analysis.of(data, model, stat, background_model)
    return evidence_of(analysis, proper_density(analysis, method), method, runner)


def checked_method(method: str) -> str:
    name = str(method).lower()
    if name not in _CHOICES:
        raise InputError(f"There is no evidence method {method}. {suggestion(name, _CHOICES)}")
    if name == "nested" and not nested_sampling.is_installed():
        raise InputError(nested_sampling.MISSING)
    return name


def proper_density(analysis: Analysis, method: str = "all") -> Density:
    with single_threaded_blas():
        # Importance sampling sums over a lone line's location, which finds it sooner than a fit would.
        problem, lines = with_emulators(analysis).problem, sum(map(is_line, analysis.components))
        summed = method in ("auto", "importance") and lines == 1 == len(
            problem.layout.columns_with("location")
        )
        density = Density.of(problem, search_minimum(problem, problem.observed, roam=not summed)[0])
    density.require_proper()
    return density


@stage("finding the evidence")
def evidence_of(analysis: Analysis, density: Density, method: str, runner: Runner) -> Evidence:
    integral, ratio, vanishing = Integral(density, runner), None, None
    with single_threaded_blas():
        if method == "all":
            methods = {name: solve(name, integral) for name in METHODS}
            try:
                chosen = trusted(methods["importance"], methods["nested"])
            except UntrustworthyError:
                chosen = methods["importance"]  # shown with its doubts, beside the others
            if (column := vanishing_parameter(density)) is not None:
                ratio, vanishing = savage_dickey(integral, column), density.layout.names[column]
        else:
            chosen = default_evidence(integral) if method == "auto" else solve(method, integral)
            methods = {chosen.method: chosen}
            if not chosen.applies:
                raise UntrustworthyError(
                    f"{method} gives no result here: {'; '.join(chosen.doubts)}. Leave --method out."
                )
    return Evidence(
        analysis, density, chosen, MappingProxyType(methods), runner.seed, ratio, vanishing, runner.workers
    )
