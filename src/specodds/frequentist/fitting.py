"""The best fit of a model to one or more spectra."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import compress
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from specodds.arrays import Floats, read_only
from specodds.engine.analysis import Analysis, Data
from specodds.engine.default_bins import ENOUGH, SPARSE, sparse_bins
from specodds.engine.parallel import Progress, Runner, Workers, single_threaded_blas
from specodds.engine.problem import Problem
from specodds.exceptions import UntrustworthyError
from specodds.frequentist.continuum_check import ContinuumCheck, check_continuum, misfit
from specodds.frequentist.goodness import Goodness, goodness_of_fit
from specodds.frequentist.intervals.errors import errors as intervals_of
from specodds.inference import derived
from specodds.inference.best_fit import best_fit
from specodds.inference.degeneracy import interchangeable, without_effect
from specodds.inference.doubts import Doubt
from specodds.inference.result import Result, recorded
from specodds.inference.undefined import undefined_nearby
from specodds.models import Model

if TYPE_CHECKING:
    from specodds.frequentist.region_result import Region

_FEW_BINS = 0.05  # of a spectrum, whose bias hardly moves a fit


class FitStatistic(NamedTuple):
    name: str
    value: float
    bins: int
    dof: int


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """A best fit. `fit["powerlaw.PhoIndex"]` is a parameter's value."""

    view = "fit"

    analysis: Analysis
    problem: Problem
    x: Floats
    """The free parameters, in the order of `free`."""
    deviance: float
    """The statistic as the engine has it, which differs from `statistic.value` for cash alone."""
    quantities: tuple[derived.Quantity, ...] = ()
    """Fluxes and equivalent widths to report with the parameters."""
    seed: int | None = None
    workers: Workers = None
    progress: Progress | None = None
    """These three are for the goodness of fit, where that is simulated."""

    @classmethod
    def of(cls, analysis: Analysis, also_from: Floats | None = None, workers: Workers = None) -> "Fit":
        with single_threaded_blas():
            problem, x, deviance = best_fit(analysis.problem, also_from)
        return cls(analysis, problem, read_only(x), deviance, workers=workers)

    @classmethod
    def at(cls, analysis: Analysis, problem: Problem, x: Floats, workers: Workers = None) -> "Fit":
        """For a point that was found in another way."""
        with single_threaded_blas():
            deviance = float(problem.value(x[None])[0])
        return cls(analysis, problem, read_only(x.copy()), deviance, workers=workers)

    def __getstate__(self) -> dict[str, Any]:
        """A cluster and a progress bar belong to this process."""
        workers = self.workers if isinstance(self.workers, int) else None
        return vars(self) | {"workers": workers, "progress": None}

    @cached_property
    def statistic(self) -> FitStatistic:
        statistics = [segment.statistic for segment in self.problem.segments]
        value = self.deviance + sum(statistic.offset for statistic in statistics)
        dof = self.problem.bins - len(self.x) - sum(statistic.weightless for statistic in statistics)
        return FitStatistic(self.analysis.statistic_name, value, self.problem.bins, dof)

    @cached_property
    def parameters(self) -> Mapping[str, float]:
        """Every parameter's value, fixed and tied ones too."""
        return MappingProxyType(self.problem.layout.values(self.x))

    @property
    def free(self) -> tuple[str, ...]:
        return self.problem.layout.names

    @property
    def on_bound(self) -> tuple[str, ...]:
        at_bound = (self.x == self.problem.layout.bounds).any(axis=0)
        return tuple(name for name, is_at_bound in zip(self.free, at_bound, strict=True) if is_at_bound)

    def __getitem__(self, name: str) -> float:
        return self.parameters[self.problem.layout.find(name)]

    def flux(
        self,
        lo: float,
        hi: float,
        *,
        photons: bool = False,
        unabsorbed: derived.Absorbers = False,
        component: str | None = None,
        spectrum: int = 1,
    ) -> float:
        """The flux from `lo` to `hi` keV, in erg/cm²/s or photons/cm²/s.

        `unabsorbed` leaves out the factors that have a column density, or else those that it names.
        """
        flux = derived.band_flux(
            self.analysis,
            lo,
            hi,
            photons=photons,
            unabsorbed=unabsorbed,
            component=component,
            spectrum=spectrum,
        )
        return self.value_of(flux)

    def equivalent_width(self, component: str, *, spectrum: int = 1) -> float:
        """A line's equivalent width in keV, as observed."""
        return self.value_of(derived.equivalent_width(self.analysis, component, spectrum=spectrum))

    def value_of(self, quantity: derived.Quantity) -> float:
        return float(quantity.of(self.x[None])[0])

    def with_quantities(self, *quantities: derived.Quantity) -> "Fit":
        return replace(self, quantities=quantities)

    @property
    def goodness(self) -> Goodness:
        """Could this fit have produced the data? Worked out on first use."""
        if isinstance(self.goodness_or_reason, str):
            raise UntrustworthyError(self.goodness_or_reason)
        return self.goodness_or_reason

    @cached_property
    def goodness_or_reason(self) -> Goodness | str:
        """The goodness of fit, or why it is unknown; the fit itself is worth showing either way."""
        try:
            return goodness_of_fit(self, seed=self.seed, workers=self.workers, progress=self.progress)
        except UntrustworthyError as error:
            return str(error)

    @cached_property
    def check(self) -> ContinuumCheck:
        """The p-values of the goodness of fit and of the test for broad residuals."""
        return check_continuum(self)

    def misfit(self, subject: str = "The model") -> list[Doubt]:
        """Whether the data contradict the model, for any analysis that takes it as true."""
        return misfit(self, subject)

    errors = intervals_of

    @recorded
    def region(
        self,
        *parameters: str,
        sigma: float | Sequence[float] | None = None,
        level: float | Sequence[float] | None = None,
        ranges: Mapping[str, tuple[float, float]] | None = None,
        steps: int | Sequence[int] | None = None,
        log: str | Sequence[str] = (),
        hold: bool = False,
        workers: Workers = None,
        progress: Progress | None = None,
    ) -> "Region":
        """The profile of one parameter or the joint region of two, by default at 1, 2 and 3σ.

        The other parameters are refitted at each node, unless `hold` is set. An axis without an entry in
        `ranges` contains the outermost level; those named in `log` have logarithmic steps.
        """
        from specodds.frequentist.regions import region

        return region(
            self,
            *parameters,
            sigma=sigma,
            level=level,
            ranges=ranges,
            steps=steps,
            log=log,
            hold=hold,
            workers=workers,
            progress=progress,
        )

    def _doubts(self) -> list[Doubt]:
        undefined = [
            Doubt("undefined_quantity", f"The {quantity.name} is undefined at the best fit.")
            for quantity in self.quantities
            if np.isnan(self.value_of(quantity))
        ]
        return [*self.misfit(), *self.weaknesses, *undefined]

    @cached_property
    def weaknesses(self) -> tuple[Doubt, ...]:
        """The doubts other than the misfit: of the statistic, and of parameters that the data leave open."""
        return (*self.likelihood_doubts, *self._parameter_doubts())

    @cached_property
    def likelihood_doubts(self) -> tuple[Doubt, ...]:
        """Those of the `weaknesses` that no prior cures: an unsuitable statistic, or an undefined model."""
        with single_threaded_blas():
            return (*self._statistic_doubts(), *undefined_nearby(self.problem, self.x))

    @property
    def notes(self) -> list[str]:
        """The texts of the `weaknesses`."""
        return [doubt.text for doubt in self.weaknesses]

    def _statistic_doubts(self) -> Iterator[Doubt]:
        for spectrum in self.analysis.spectra:
            if sparse := sparse_bins(spectrum):
                yield Doubt(
                    "sparse_bins",
                    f"{sparse} bins of {spectrum.name} have errors made from under {SPARSE} counts, "
                    f"where χ² is biased and makes false dips. Use --group effective:{ENOUGH}.",
                    disqualifies=sparse > _FEW_BINS * len(spectrum.binned.counts),
                )
        for segment in self.problem.segments:
            statistic, counts = segment.statistic, segment.statistic.binned.counts
            background = statistic.binned.background
            if statistic.weightless:
                yield Doubt(
                    "weightless_bins",
                    f"{statistic.weightless} bins of {segment.name} have an error of 0 "
                    "and, as in XSPEC, no weight.",
                )
            if not statistic.kind.is_poisson and statistic.binned.poisson and np.median(counts) < SPARSE:
                yield Doubt(
                    "biased_statistic",
                    f"Most bins of {segment.name} have under {SPARSE} counts, where χ² is biased. "
                    "The default statistic is not.",
                )
            if (
                statistic.kind.background == "poisson bins"
                and background
                and np.mean(background.counts == 0) > 0.1
            ):
                yield Doubt(
                    "biased_statistic",
                    f"The background of {segment.name} has many empty bins, which bias wstat. "
                    "The default statistic is not biased by them.",
                )

    def _parameter_doubts(self) -> Iterator[Doubt]:
        if self.statistic.dof < 1:
            yield Doubt(
                "too_few_bins",
                "There are no more bins than free parameters, so the data do not determine the model.",
                disqualifies=self.statistic.dof < 0,
            )
        if names := ", ".join(compress(self.free, without_effect(self.problem, self.x))):
            yield Doubt(
                "no_effect", f"These have no effect on the best fit, so their values mean nothing: {names}."
            )
        if names := ", ".join(compress(self.free, interchangeable(self.problem, self.x))):
            yield Doubt("degenerate", f"The data determine only a combination of {names}. Fix one of them.")

    def parameter_fields(self) -> dict[str, dict[str, Any]]:
        fields: dict[str, dict[str, Any]] = {
            name: {
                "value": self.parameters[name],
                "unit": p.spec.unit,
                "free": p.free,
                "on_bound": name in self.on_bound,
            }
            for name, p in self.problem.layout.parameters.items()
        }
        return fields

    def _fields(self) -> dict[str, Any]:
        goodness = self.goodness_or_reason
        return {
            "statistic": self.statistic._asdict(),
            "goodness": None if isinstance(goodness, str) else asdict(goodness),
            "parameters": self.parameter_fields(),
            "quantities": {q.name: {"value": self.value_of(q), "unit": q.unit} for q in self.quantities},
            "notes": [*self.notes, goodness] if isinstance(goodness, str) else self.notes,
            "provenance": self.analysis.provenance(None if isinstance(goodness, str) else goodness.seed),
        }


def fit(
    data: Data,
    model: Model | str,
    *,
    stat: str | None = None,
    background_model: Model | str | None = None,
    seed: int | None = None,
    workers: Workers = None,
    progress: Progress | None = None,
) -> Fit:
    """Fit `model` to a spectrum, or jointly to a list of them. No starting values are needed.

    `stat` defaults to the right likelihood for the data. A background is described by adaptive blocks,
    unless `background_model` is given or the statistic has its own treatment. `seed`, `workers` and
    `progress` serve the goodness of fit, where that is simulated; the seed is 0 by default.
    """
    Runner.of(seed, workers)  # refuses bad values before the work
    best = Fit.of(Analysis.of(data, model, stat, background_model), workers=workers)
    return replace(best, seed=seed, progress=progress)
