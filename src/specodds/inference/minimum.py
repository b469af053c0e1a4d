"""The record of a best fit, from which every method starts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple, Self, TypeVar

from specodds.arrays import Floats, read_only
from specodds.engine.analysis import Analysis
from specodds.engine.blas import single_threaded_blas
from specodds.engine.parallel import Progress, Workers
from specodds.engine.problem import Problem
from specodds.inference import derived
from specodds.inference.best_fit import best_fit

REAL_FALL = 0.01
"""Of the statistic; refits are exact to less than this."""


class LowerMinimum(Exception):
    """A point fits better than the supposed best fit."""

    def __init__(self, x: Floats) -> None:
        super().__init__()
        self.x = x


class FitStatistic(NamedTuple):
    name: str
    value: float
    bins: int
    dof: int


@dataclass(frozen=True, eq=False, repr=False)
class Minimum:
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
    def of(cls, analysis: Analysis, also_from: Floats | None = None, workers: Workers = None) -> Self:
        with single_threaded_blas():
            analysis, problem, x, deviance = best_fit(analysis, also_from)
        return cls(analysis, problem, read_only(x), deviance, workers=workers)

    @classmethod
    def at(cls, analysis: Analysis, problem: Problem, x: Floats, workers: Workers = None) -> Self:
        """For a point that was found in another way."""
        with single_threaded_blas():
            deviance = float(problem.value(x[None])[0])
        return cls(analysis, problem, read_only(x.copy()), deviance, workers=workers)

    def restarted(self, also_from: Floats) -> Self:
        """The best fit that is found with these further starts."""
        with single_threaded_blas():
            analysis, problem, x, deviance = best_fit(self.analysis, also_from)
        return replace(self, analysis=analysis, problem=problem, x=read_only(x), deviance=deviance)

    def __getstate__(self) -> dict[str, Any]:
        """A cluster and a progress bar belong to this process."""
        workers = self.workers if isinstance(self.workers, int) else None
        return vars(self) | {"workers": workers, "progress": None}

    @cached_property
    def statistic(self) -> FitStatistic:
        statistics = [segment.statistic for segment in self.problem.segments]
        value = self.deviance + sum(statistic.offset for statistic in statistics)
        measured = sum(len(penalty.measured) for penalty in self.problem.penalties)
        dof = (
            self.problem.bins + measured - len(self.x) - sum(statistic.weightless for statistic in statistics)
        )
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

    __iter__ = None  # or Python would try the keys 0, 1, …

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

    def with_quantities(self, *quantities: derived.Quantity) -> Self:
        return replace(self, quantities=quantities)


AnyMinimum = TypeVar("AnyMinimum", bound=Minimum)
