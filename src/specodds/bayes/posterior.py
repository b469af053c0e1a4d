"""The posterior of a model's parameters: samples that have converged, and all that follows from them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from specodds.arrays import Floats, read_only
from specodds.bayes import credible, marginals, posterior_export
from specodds.bayes.chains import Chains, stages
from specodds.bayes.convergence import Convergence, diagnose
from specodds.bayes.credible import Interval
from specodds.bayes.credible_region import Axis, CredibleRegion
from specodds.bayes.density import Density
from specodds.bayes.marginals import Marginal
from specodds.bayes.prior_ends import doubts_on_conflict, doubts_on_ends, refuse_default_ends, without_effect
from specodds.bayes.sampler import unsearched_locations
from specodds.engine.analysis import Analysis, Data, as_spectra
from specodds.engine.blas import single_threaded_blas
from specodds.engine.confidence import confidence
from specodds.engine.parallel import Progress, Runner, Workers, whole_number
from specodds.exceptions import InputError, UntrustworthyError, suggestion
from specodds.files import StrPath
from specodds.frequentist.fitting import Fit
from specodds.frequentist.refitting import allowing_background_lines
from specodds.inference import derived
from specodds.inference.doubts import Doubt
from specodds.inference.luminosity import luminosity
from specodds.inference.on_axis import Conversion, to_rest_frame
from specodds.inference.p_values import Estimate
from specodds.inference.result import Result, recorded
from specodds.inference.row import Fields, Row, estimates, scalars
from specodds.models import Model, fixed
from specodds.progress import stage

_WANTED, _NEEDED, _MOST = 10_000, 2000, 1_000_000  # effective samples
_IN_A_TAIL = 20  # effective samples beyond an interval's end, with which its error can be known


class Summary(NamedTuple):
    """What is reported of one parameter or derived quantity."""

    median: Estimate
    interval: Interval
    """Central: it leaves out the same probability on each side."""
    highest_density: tuple[Interval, ...]
    mode: float
    """Its value at the joint posterior's peak."""
    convergence: Convergence
    unit: str

    @property
    def has_one_peak(self) -> bool:
        """If not, the median may lie between the peaks."""
        return len(self.highest_density) == 1


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Result):
    """`posterior["PhoIndex"]` is a parameter's samples; `posterior.interval("PhoIndex")` its interval."""

    view = "posterior"

    analysis: Analysis
    density: Density
    chains: Chains
    x: Floats
    """The mode, in the order of `free`. A log-uniform prior counts as flat, so this is the peak in ln x."""
    level: float
    runner: Runner
    quantities: tuple[derived.Quantity, ...] = ()
    """Fluxes and equivalent widths to report with the parameters."""
    marginals: tuple[Marginal, ...] = ()
    """Marginals by other methods, to report beside the samples'."""
    held: tuple[str, ...] = ()
    """Free parameters that were not sampled, as they have no effect at the best fit or above it."""

    @property
    def free(self) -> tuple[str, ...]:
        return self.density.layout.names

    @property
    def listed(self) -> tuple[str, ...]:
        """The free parameters that tables and figures show: all but the modes of an area error."""
        return tuple(p.name for p in self.density.layout.free if p.is_listed)

    @property
    def seed(self) -> int:
        return self.runner.seed

    @property
    def priors(self) -> dict[str, str]:
        return self.density.describe_priors()

    @cached_property
    def mode(self) -> Mapping[str, float]:
        """Every parameter's value at the peak, fixed and tied ones too."""
        return MappingProxyType(self.density.layout.values(self.x))

    @cached_property
    def samples(self) -> Floats:
        """(chains, draws, free). Successive draws are correlated."""
        return read_only(np.clip(self.density.to_x(self.chains.t), *self.density.bounds))

    @cached_property
    def _in_rest_frame(self) -> dict[str, Conversion]:
        varying = [name for name, link in self.density.layout.links.items() if link.index >= 0]
        names = [*varying, *(quantity.name for quantity in self.quantities)]
        return {to.name: to for to in to_rest_frame(self.analysis, names)}

    @cached_property
    def draws(self) -> Mapping[str, Floats]:
        """The (chains, draws) values of each parameter that varies, and of each derived quantity."""
        links = self.density.layout.links
        values = {name: link.at(self.samples) for name, link in links.items() if link.index >= 0}
        values |= {quantity.name: self._draws_of(quantity) for quantity in self.quantities}
        values |= {name: to.of(values[to.source]) for name, to in self._in_rest_frame.items()}
        return MappingProxyType({name: read_only(array) for name, array in values.items()})

    @cached_property
    def summaries(self) -> Mapping[str, Summary]:
        modes = set(self.free) - set(self.listed)
        return MappingProxyType({name: self._summary(name) for name in self.draws if name not in modes})

    __iter__ = None  # or Python would try the keys 0, 1, …

    def __getitem__(self, name: str) -> Floats:
        return self.draws[self.find(name)].ravel()

    def find(self, name: str) -> str:
        """The full name of a parameter that varies, or of a derived quantity."""
        found = name if name in self.draws else self.density.layout.find(name)
        if found not in self.draws:
            raise InputError(f"{found} is fixed, so it has no posterior. Free it or give it a prior.")
        return found

    def unit(self, name: str) -> str:
        units = {quantity.name: quantity.unit for quantity in self.quantities}
        units |= {name: to.unit for name, to in self._in_rest_frame.items()}
        return units[name] if name in units else self.density.layout.parameters[self.find(name)].spec.unit

    def median(self, name: str) -> Estimate:
        return credible.quantile(self.draws[self.find(name)], 0.5)

    def interval(self, name: str, *, level: float | None = None, sigma: float | None = None) -> Interval:
        """The central credible interval."""
        return credible.central_interval(self.draws[self.find(name)], self._level(level, sigma))

    def highest_density(
        self, name: str, *, level: float | None = None, sigma: float | None = None
    ) -> tuple[Interval, ...]:
        """The shortest credible set, which has several pieces if the posterior has several peaks."""
        name = self.find(name)
        size = self.convergence(name).bulk_size
        return credible.highest_density_set(
            self.draws[name], self._level(level, sigma), size, self._bounds(name)
        )

    def probability(self, name: str, lower: float = -math.inf, upper: float = math.inf) -> Estimate:
        """The posterior probability between two values."""
        if not lower < upper:
            raise InputError(f"{lower:g} to {upper:g} is no range. Give the lower end first.")
        draws = self.draws[self.find(name)]
        found = credible.share((draws >= lower) & (draws <= upper))
        # If no draw lies there, the probability is small and not known to be 0.
        return Estimate(found.value, max(found.error, 1 / self.chains.effective_size))

    def convergence(self, name: str) -> Convergence:
        name = self.find(name)
        return (
            self.chains.convergence[self.free.index(name)]
            if name in self.free
            else diagnose(self.draws[name])
        )

    def axis(self, name: str) -> Axis:
        """A range that holds nearly all of the posterior."""
        name = self.find(name)
        may_be_log = name in self.free and bool(self.density.logarithmic[self.free.index(name)])
        return Axis.around(name, self.draws[name], self._bounds(name), may_be_log)

    def marginal(self, name: str, method: str = "samples") -> Marginal:
        """One parameter's density, from the `samples`, by `laplace` or by `integration`."""
        check_marginal_method(method)
        axis = self.axis(name)
        if method == "samples":
            return marginals.from_samples(axis, self.draws[axis.name])
        if axis.name not in self.free:
            raise InputError(
                f"{axis.name} is no free parameter, so its marginal comes only from the samples."
            )
        with single_threaded_blas():
            return marginals.from_density(self.density, self.chains.t, axis, method, self.runner)

    def region(self, x: str, y: str, *, level: float | Sequence[float] = (0.6827, 0.9545)) -> CredibleRegion:
        """The joint highest-density regions of two parameters or quantities."""
        first, second = self.axis(x), self.axis(y)
        if first.name == second.name:
            raise InputError(f"A region needs two parameters, and {first.name} is given twice.")
        levels = sorted({self._level(float(entry), None) for entry in np.atleast_1d(level)})
        draws = self.draws[first.name], self.draws[second.name]
        return CredibleRegion.of((first, second), *draws, levels, self.chains.effective_size)

    def flux(
        self,
        lo: float,
        hi: float,
        *,
        photons: bool = False,
        unabsorbed: derived.Absorbers = False,
        component: str | None = None,
        spectrum: int = 1,
    ) -> Summary:
        """The flux from `lo` to `hi` keV, in erg/cm²/s or photons/cm²/s."""
        return self.summary_of(
            derived.band_flux(
                self.analysis,
                lo,
                hi,
                photons=photons,
                unabsorbed=unabsorbed,
                component=component,
                spectrum=spectrum,
            )
        )

    def luminosity(self, lo: float, hi: float, **options: Any) -> Summary:
        """erg/s from `lo` to `hi` keV in the source's frame, with the options of `Fit.luminosity`."""
        return self.summary_of(luminosity(self.analysis, lo, hi, **options))

    def equivalent_width(self, component: str, *, spectrum: int = 1) -> Summary:
        """A line's equivalent width in keV, as observed."""
        return self.summary_of(derived.equivalent_width(self.analysis, component, spectrum=spectrum))

    def summary_of(self, quantity: derived.Quantity) -> Summary:
        return self.with_quantities(quantity)._summary(quantity.name)

    def with_quantities(self, *quantities: derived.Quantity) -> "Posterior":
        return replace(self, quantities=quantities)

    def with_marginals(self, *methods: str) -> "Posterior":
        others = [method for method in dict.fromkeys(methods) if method != "samples"]
        found = (self.marginal(name, method) for name in self.listed for method in others)
        return replace(self, marginals=tuple(found))

    def save_samples(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write an ECSV table with a row for each draw, and the provenance in its header."""
        units = {name: self.unit(name) for name in self.draws}
        posterior_export.write_samples(path, self.draws, units, self.to_dict()["provenance"], overwrite)

    def to_arviz(self) -> Any:
        """The chains as ArviZ holds them. This needs the extra `arviz`."""
        return posterior_export.as_arviz(self.draws, self.chains.log_density, self.to_dict()["provenance"])

    @cached_property
    def fit(self) -> Fit:
        """The best fit within the priors' ends, by which the model is tested."""
        return Fit.at(self.analysis, self.density.problem, self.density.best, self.runner.workers)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """The texts of the doubts about the priors and the samples."""
        return tuple(doubt.text for doubt in self._sample_doubts())

    def _doubts(self) -> Iterator[Doubt]:
        yield from self.fit.misfit()
        yield from self._sample_doubts()
        yield from self.fit.likelihood_doubts
        yield from derived.doubts_of(self.quantities)
        if off := [f"{each.name} by {each.method}" for each in self.marginals if not each.reliable]:
            text = f"These marginals disagree with the samples, so do not quote them: {', '.join(off)}."
            yield Doubt("unreliable_marginal", text)

    def _sample_doubts(self) -> Iterator[Doubt]:
        for name in self.held:
            yield Doubt(
                "prior_end",
                f"The data set no upper limit on {name}, and fit best where it has no effect, so it is held "
                "there. Give it a prior to learn its lower limit, and how the other parameters depend on it.",
            )
        yield from doubts_on_ends(self.density, self.chains.t)
        if split := self._with_several_peaks():
            yield Doubt(
                "several_peaks",
                f"The posterior of {', '.join(split)} has several peaks. The median may lie between them, "
                "so quote the highest-density set.",
            )
        unsummed, unexchanged = unsearched_locations(self.density)
        if unsearched := [self.free[index] for index in unsummed + unexchanged]:
            yield Doubt(
                "unsearched_location",
                f"The chains explored {', '.join(unsearched)} without trying every value, so narrow peaks "
                "may have been missed. Narrow the priors, and give each feature a window of its own.",
            )
        yield from doubts_on_conflict(self.density)

    def _summary(self, name: str) -> Summary:
        at_mode = {q.name: float(q.of(self.x[None])[0]) for q in self.quantities} | dict(self.mode)
        at_mode |= {name: to.of(at_mode[to.source]) for name, to in self._in_rest_frame.items()}
        return Summary(
            self.median(name),
            self.interval(name),
            self.highest_density(name),
            at_mode[name],
            self.convergence(name),
            self.unit(name),
        )

    def _draws_of(self, quantity: derived.Quantity) -> Floats:
        rows = self.samples.reshape(-1, len(self.free))
        is_new = np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)]
        with single_threaded_blas():
            parts = np.array_split(rows[is_new], 16)
            values = np.concatenate(list(self.runner.map(quantity.of, parts)))
        if not np.isfinite(values).all():
            raise UntrustworthyError(
                f"The {quantity.name} is undefined in part of the posterior. "
                "Narrow the priors, or leave it out."
            )
        return values[np.cumsum(is_new) - 1].reshape(self.samples.shape[:2])

    def _bounds(self, name: str) -> tuple[float, float]:
        if name not in self.free:
            return -math.inf, math.inf
        lower, upper = self.density.bounds[:, self.free.index(name)]
        return float(lower), float(upper)

    def _level(self, level: float | None, sigma: float | None) -> float:
        chosen = self.level if level is None and sigma is None else confidence(level, sigma)
        if (needed := _samples_for(chosen)) > 2 * self.chains.effective_size:
            raise UntrustworthyError(
                f"Too few samples lie outside a level of {chosen:.6g}. Run again with "
                f"effective_samples={needed} or with that level."
            )
        return chosen

    @property
    def finding(self) -> str:
        """`one_peak`, or `several_peaks` in some marginal. Chains that do not converge give no result."""
        return "several_peaks" if self._with_several_peaks() else "one_peak"

    def _with_several_peaks(self) -> list[str]:
        return [name for name, summary in self.summaries.items() if not summary.has_one_peak]

    def _row(self, fields: Fields) -> Row:
        return scalars(fields) | estimates(fields) | self.fit._goodness_row()

    def _fields(self) -> dict[str, Any]:
        layout, priors = self.density.layout, self.priors
        fields = {name: self._summary_fields(name) for name in self.summaries}
        result = {
            "level": self.level,
            "parameters": {
                name: fields[name] | {"prior": priors.get(name)}
                for name in fields
                if name in layout.parameters
            },
            "fixed": {name: value for name, value in self.mode.items() if name not in self.draws},
            "quantities": {name: fields[name] for name in fields if name not in layout.parameters},
            "priors": priors,
            "diagnostics": {
                "r_hat": self.chains.r_hat,
                "effective_samples": self.chains.effective_size,
                "chains": self.samples.shape[0],
                "draws": self.samples.shape[1],
                "acceptance": self.chains.acceptance,
                "evaluations": self.chains.evaluations,
            },
            "notes": self.notes,
            "provenance": self.analysis.provenance(self.seed) | {"priors": priors},
        }
        return derived.with_details(result, self.quantities)

    def _summary_fields(self, name: str) -> dict[str, Any]:
        summary = self.summaries[name]
        return {
            "value": summary.median.value,
            "value_error": summary.median.error,
            **summary.interval._asdict(),
            "mode": summary.mode,
            "unit": summary.unit,
            "highest_density": [piece._asdict() for piece in summary.highest_density],
            **summary.convergence._asdict(),
            "marginals": {
                marginal.method: marginal.central_interval(self.level)._asdict()
                | {"distance": marginal.distance, "reliable": marginal.reliable}
                for marginal in self.marginals
                if marginal.name == name
            },
        }


def check_marginal_method(method: str) -> None:
    if method not in marginals.METHODS:
        raise InputError(f"There is no marginal by {method}. {suggestion(method, marginals.METHODS)}")


def _samples_for(level: float) -> int:
    return math.ceil(2 * _IN_A_TAIL / (1 - level))


@recorded
@stage("sampling the posterior")
def posterior(
    data: Data,
    model: Model | str,
    *,
    level: float | None = None,
    sigma: float | None = None,
    effective_samples: int | None = None,
    redshift: float | None = None,
    stat: str | None = None,
    background_model: Model | str | None = None,
    seed: int | None = None,
    workers: Workers = None,
    progress: Progress | None = None,
) -> Posterior:
    """Sample the posterior of `model`, given a spectrum or a list of them. Nothing needs tuning.

    Intervals hold the probability `level`, or that of `sigma` σ; by default 68.3%. The chains run until they
    agree and are worth `effective_samples`: by default 10,000, or at least 2,000 if they come slowly.
    A parameter without a prior gets a wide flat one, unless the answer would depend on its width.
    """
    level, runner = confidence(level, sigma), Runner.of(seed, workers, progress)
    wanted, needed = _WANTED, _NEEDED
    if effective_samples is not None:
        wanted = needed = whole_number("The number of effective samples", effective_samples, 400, _MOST)
    if (least := _samples_for(level)) > _MOST:
        raise InputError(f"A level of {level:.10g} is beyond what samples can show. Ask for at most 4σ.")
    analysis = Analysis.of(as_spectra(data, redshift), model, stat, background_model)
    if not any(parameter.is_listed for parameter in analysis.problem.layout.free):
        raise InputError("Every parameter is fixed, so there is no posterior. Free one or give it a prior.")
    with single_threaded_blas():
        best = allowing_background_lines(Fit.of(analysis))
        analysis, density, held = _holding_idle(best.analysis, Density.of(best.problem, best.x))
        for chains in stages(density, runner, max(wanted, least), max(needed, least)):
            refuse_default_ends(density, chains.t)
        mode = _mode(density, chains)
    return Posterior(
        analysis, density, chains, read_only(mode), level, replace(runner, progress=None), held=held
    )


def _holding_idle(analysis: Analysis, density: Density) -> tuple[Analysis, Density, tuple[str, ...]]:
    """With the model's parameters that have no effect fixed, and their names."""
    owners = {part.name for part in analysis.named_model.components}
    idle = [index for index in without_effect(density) if density.layout.free[index].component in owners]
    if not 0 < len(idle) < density.size:
        return analysis, density, ()
    settings: dict[str | None, dict[str, object]] = {}
    for index in idle:
        parameter = density.layout.free[index]
        settings.setdefault(parameter.component, {})[parameter.spec.name] = fixed(
            float(f"{density.best[index]:.3g}")
        )
    model = analysis.named_model.map(lambda part: part.set(**settings.get(part.name, {})))
    analysis = replace(analysis, model=model)
    problem = analysis.problem.with_statistics([segment.statistic for segment in density.problem.segments])
    names = tuple(density.layout.names[index] for index in idle)
    return analysis, Density.of(problem, np.delete(density.best, idle)), names


def _mode(density: Density, chains: Chains) -> Floats:
    highest = chains.t[np.arange(len(chains.t)), chains.log_density.argmax(axis=1)][:8]
    peaks = density.modes(np.clip(np.vstack([density.best, density.to_x(highest)]), *density.bounds)).x
    return peaks[density.height_of_fits(peaks).argmax()]
