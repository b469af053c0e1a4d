"""Intervals as a user gets them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Generic, Literal

import numpy as np

from specodds.arrays import Floats
from specodds.engine.blas import single_threaded_blas
from specodds.engine.confidence import delta_statistic, probability_to_sigma
from specodds.exceptions import InputError
from specodds.frequentist.checked_fit import AnyFit
from specodds.frequentist.goodness import Goodness
from specodds.frequentist.intervals.secondary_minima import SecondaryMinima
from specodds.inference.derived import with_details
from specodds.inference.doubts import Doubt
from specodds.inference.on_axis import conversions
from specodds.inference.profile import Profile
from specodds.inference.result import Result
from specodds.inference.row import Fields, Row, estimates, scalars
from specodds.models.layout import Link

EndKind = Literal["closed", "limit", "infinite"]
_ENDS = ("{}", "{}_kind", "{}_error", "{}_delta_statistic")


@dataclass(frozen=True)
class Interval:
    """`lower` and `upper` are the ends, not offsets."""

    value: float
    lower: float
    upper: float
    method: str
    unit: str = ""
    lower_kind: EndKind = "closed"
    """`closed` if the data set the end, `limit` if the parameter's range does, or `infinite`."""
    upper_kind: EndKind = "closed"
    lower_error: float | None = None
    """The Monte Carlo error of a simulated end."""
    upper_error: float | None = None
    lower_delta_statistic: float | None = None
    """The threshold that the Neyman construction found at the end."""
    upper_delta_statistic: float | None = None
    objection: str = ""
    """What speaks against Δstatistic = n² here; empty where the surface is well behaved."""
    converged: bool = True
    doubt: str = ""
    """The code of the doubt that it raises, if any."""
    simulations: int = 0
    """The spectra behind each end."""

    @property
    def one_sided(self) -> bool:
        return (self.lower_kind == "closed") != (self.upper_kind == "closed")

    @property
    def reliable(self) -> bool:
        """Whether the method can be expected to cover at its level here."""
        return self.doubt in ("", "bent_profile")

    def through(self, link: Link, unit: str) -> "Interval":
        """The interval of a parameter that is tied to this one."""
        return self.mapped(lambda value: link.factor * value + link.offset, lambda _: link.factor, unit)

    def mapped(
        self, function: Callable[[float], float], slope: Callable[[float], float], unit: str
    ) -> "Interval":
        """The interval of a monotonic function of this parameter."""
        changes: dict[str, Any] = {"value": function(self.value), "unit": unit}
        is_falling = function(self.lower) > function(self.upper)
        for new, old in zip(("lower", "upper"), ("lower", "upper")[:: -1 if is_falling else 1], strict=True):
            changes |= {field.format(new): getattr(self, field.format(old)) for field in _ENDS}
            if changes[f"{new}_error"]:
                changes[f"{new}_error"] *= abs(float(slope(changes[new])))
            changes[new] = function(changes[new])
        return replace(self, **changes)

    def fields(self) -> dict[str, Any]:
        entries = asdict(self) | {"one_sided": self.one_sided, "reliable": self.reliable}
        del entries["doubt"]
        return entries


def link_of(profile: Profile, name: str) -> Link:
    """How a parameter or a quantity follows from one of the profile's targets."""
    return profile.problem.layout.links.get(name) or Link(profile.names.index(name), 1.0, 0.0)


@dataclass(frozen=True, eq=False, repr=False)
class Intervals(Result, Generic[AnyFit]):
    """Confidence intervals. `intervals["PhoIndex"]` is one `Interval`."""

    view = "intervals"

    fit: AnyFit
    """The best fit, which is a new one if the search met a lower minimum."""
    level: float
    method: str
    """As asked for; `auto` by default. Each interval names the method that gave it."""
    parameters: Mapping[str, Interval]
    quantities: Mapping[str, Interval]
    side_by_side: Mapping[str, Mapping[str, Interval]]
    """For the method `all`: by method, then by name."""
    improvement: float
    """How far the statistic fell below that of the fit that was given."""
    remarks: tuple[str, ...]
    """What was done, and why. None is a warning."""
    _own_doubts: tuple[Doubt, ...]
    _minima: SecondaryMinima

    def _doubts(self) -> list[Doubt]:
        return [*self.fit.misfit(), *self._own_doubts, *self.fit.weaknesses]

    @property
    def simulations(self) -> int:
        """The most that any interval took."""
        return max(interval.simulations for interval in self.intervals.values())

    @property
    def seed(self) -> int | None:
        """None if nothing was simulated, for an interval or for the goodness of fit."""
        goodness = None if self.simulations else self.fit.goodness_or_reason
        return goodness.seed if isinstance(goodness, Goodness) else self.fit.seed

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.remarks, *(doubt.text for doubt in self._own_doubts), *self.fit.notes)

    @property
    def sigma(self) -> float:
        return probability_to_sigma(self.level)

    @property
    def intervals(self) -> dict[str, Interval]:
        return {**self.parameters, **self.quantities}

    @property
    def converted(self) -> dict[str, Interval]:
        """The intervals of places and widths on the spectra's axis, if that is not energy."""
        found = self.intervals
        values = {**self.fit.parameters, **{name: interval.value for name, interval in found.items()}}
        return {
            to.name: found[to.source].mapped(to.of, to.slope, to.unit)
            for to in conversions(self.fit.analysis, values)
            if to.source in found
        }

    @property
    def well_behaved(self) -> bool:
        """Whether projection and covariance agree, far from every bound that matters."""
        return not any(interval.objection for interval in self.intervals.values())

    @property
    def covariance(self) -> Floats | None:
        """Of the free parameters, in the order of `fit.free`; None if the surface does not curve upward."""
        covariance, size = self._minima.profile.covariance, len(self.fit.x)
        return None if covariance is None else covariance[:size, :size].copy()

    __iter__ = None  # or Python would try the keys 0, 1, …

    def __getitem__(self, name: str) -> Interval:
        if name in self.quantities:
            return self.quantities[name]
        full = self.fit.problem.layout.find(name)
        if full not in self.parameters:
            raise InputError(f"There is no interval of {full}, only of {', '.join(self.intervals)}.")
        return self.parameters[full]

    def curve(self, name: str, points: int = 61) -> tuple[Floats, Floats]:
        """Values of a parameter or a quantity across its interval, and the profile's Δstatistic there."""
        profile, interval = self._minima.profile, self[name]
        full = name if name in self.quantities else self.fit.problem.layout.find(name)
        target, factor, offset = link_of(profile, full)
        best = profile.best[target]
        reaches = (np.array([interval.lower, interval.upper]) - interval.value) / factor
        fallback = 4 * max([abs(r) for r in reaches if 0 < abs(r) < math.inf], default=profile.scale[target])
        reaches = np.where(np.isinf(reaches), np.sign(reaches) * fallback, 1.5 * reaches)
        first, last = np.clip(best + reaches, *profile.bounds[:, target])
        goals = np.unique(np.r_[np.linspace(first, last, points), best])
        with single_threaded_blas():
            starts = self._minima.starts(np.tile(profile.x, (len(goals), 1)))
            held = profile.fit(profile.exact, np.full(len(goals), target), goals, starts)
        return factor * held.reached + offset, held.value - profile.minimum

    @property
    def finding(self) -> str:
        """`well_behaved`; `irregular`, which the methods allow for; or `unreliable`, if any interval is."""
        if not all(interval.reliable for interval in self.intervals.values()):
            return "unreliable"
        return "well_behaved" if self.well_behaved else "irregular"

    def _row(self, fields: Fields) -> Row:
        own = scalars(fields, but=("lower_minimum", "improvement"))
        return own | estimates(fields) | self.fit._goodness_row()

    def _fields(self) -> dict[str, Any]:
        def entries(intervals: Mapping[str, Interval]) -> dict[str, Any]:
            return {
                name: interval.fields()
                | {
                    method: found[name].fields()
                    for method, found in self.side_by_side.items()
                    if name in found
                }
                for name, interval in intervals.items()
            }

        fields = {
            "level": self.level,
            "sigma": self.sigma,
            "delta_statistic": delta_statistic(self.level),
            "method": self.method,
            "statistic": self.fit.statistic._asdict(),
            "parameters": entries(self.parameters),
            "quantities": entries({**self.quantities, **self.converted}),
            "well_behaved": self.well_behaved,
            "covariance": {"parameters": self.fit.free, "matrix": self.covariance},
            "lower_minimum": self.improvement > 0,
            "improvement": self.improvement,
            "simulations": self.simulations,
            "notes": self.notes,
            "provenance": self.fit.analysis.provenance(self.seed),
        }
        return with_details(fields, self.fit.quantities)
