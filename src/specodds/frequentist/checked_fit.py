"""A best fit with its goodness and its doubts, which every result that rests on it passes on."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, TypeVar

import numpy as np

from specodds.data.axis import ENERGY
from specodds.engine.blas import single_threaded_blas
from specodds.engine.default_bins import ENOUGH, SPARSE, sparse_bins
from specodds.engine.emulation import numerical_noise, ragged_components
from specodds.engine.emulator import true_type
from specodds.exceptions import UntrustworthyError
from specodds.frequentist.continuum_check import ContinuumCheck, check_continuum, misfit
from specodds.frequentist.goodness import Goodness, goodness_of_fit
from specodds.inference.degeneracy import interchangeable, without_effect
from specodds.inference.derived import Absorbers, doubts_of, with_details
from specodds.inference.doubts import Doubt
from specodds.inference.luminosity import luminosity
from specodds.inference.minimum import Minimum
from specodds.inference.on_axis import converted
from specodds.inference.p_values import MARGINAL
from specodds.inference.result import Result
from specodds.inference.row import Fields, Row, estimates, scalars
from specodds.inference.undefined import undefined_nearby
from specodds.models import Model
from specodds.models.starting import with_starts

_LEFT_OUT = 0.2  # of a bin's variance, which would widen an interval by a tenth
_MOST_NOISE = 0.5  # of the statistic, which would move the end of an interval by a quarter
_FEW_BINS = 0.05  # of a spectrum, whose bias hardly moves a fit


@dataclass(frozen=True, eq=False, repr=False)
class CheckedFit(Minimum, Result):
    view = "fit"

    @cached_property
    def model(self) -> Model:
        """The model with the fitted values, still free, with its bounds, priors and ties."""
        exact = self.analysis.model.map(
            lambda part: replace(part, component_type=true_type(part.component_type), stand_ins={})
        )
        return with_starts(exact, self.parameters)

    def luminosity(
        self,
        lo: float,
        hi: float,
        *,
        redshift: float | None = None,
        cosmology: Any = None,
        distance: Any = None,
        unabsorbed: Absorbers = True,
        component: str | None = None,
        spectrum: int = 1,
    ) -> float:
        """erg/s from `lo` to `hi` keV in the source's frame.

        `redshift` defaults to the spectra's, else the model's. `cosmology` is one of Astropy's, its name
        (by default Planck18) or `(H0, Om)`; a `distance`, such as "8.5 kpc", takes its place.
        """
        frame = {"redshift": redshift, "cosmology": cosmology, "distance": distance}
        return self.value_of(
            luminosity(
                self.analysis, lo, hi, unabsorbed=unabsorbed, component=component, spectrum=spectrum, **frame
            )
        )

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
        return check_continuum(self, self.goodness_or_reason)

    def misfit(self, subject: str = "The model") -> list[Doubt]:
        """Whether the data contradict the model, for any analysis that takes it as true."""
        return misfit(self.goodness_or_reason, self.check, subject)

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
        return (*self.likelihood_doubts, *self._parameter_doubts(), *doubts_of(self.quantities))

    @cached_property
    def likelihood_doubts(self) -> tuple[Doubt, ...]:
        """Those of the `weaknesses` that no prior cures: an unsuitable statistic, or a flawed model."""
        with single_threaded_blas():
            return (*self._statistic_doubts(), *undefined_nearby(self.problem, self.x), *self._ragged())

    def _ragged(self) -> Iterator[Doubt]:
        if names := " and ".join(ragged_components(self.problem)):
            noise = numerical_noise(self.problem, self.x)
            yield Doubt(
                "ragged_model",
                f"With this many counts, the numerical noise of {names} moves the statistic by about "
                f"{noise:.1g}. Intervals and simulations use a smooth version of it.",
                disqualifies=noise > _MOST_NOISE,
            )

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
            if (scatter := statistic.binned.scatter) and not statistic.widened:
                left_out = (scatter.span - 1) * statistic.systematic**2
                variance = statistic.observed[1] + counts * statistic.kind.has_model_variance
                if np.mean(left_out > _LEFT_OUT * variance) > _FEW_BINS:
                    yield Doubt(
                        "independent_errors",
                        f"As in XSPEC, {statistic.name} takes the systematic errors of {segment.name} as "
                        "independent in bins finer than the resolution, so a calibration residual can pass "
                        "for a line and intervals may be too narrow. Leave --stat out to allow for that.",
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

    def converted(self) -> dict[str, dict[str, Any]]:
        """Places and widths on the spectra's axis, if that is not energy, and in the source's frame."""
        if self.analysis.axis is ENERGY and self.analysis.redshift is None:
            return {}
        return converted(
            self.analysis, {**self.parameters, **{q.name: self.value_of(q) for q in self.quantities}}
        )

    def parameter_fields(self) -> dict[str, dict[str, Any]]:
        fields: dict[str, dict[str, Any]] = {
            name: {
                "value": self.parameters[name],
                "unit": p.spec.unit,
                "free": p.free,
                "on_bound": name in self.on_bound,
            }
            for name, p in self.problem.layout.parameters.items()
            if p.is_listed
        }
        return fields

    @property
    def finding(self) -> str:
        """`consistent`, `marginal` or `poor`, by the tests of the fit; `too_close`; or `untested`."""
        if misfits := self.misfit():
            return {"goodness_unknown": "untested", "errors_too_large": "too_close"}.get(
                misfits[0].code, "poor"
            )
        return "marginal" if self.goodness.p_value < MARGINAL else "consistent"

    def _row(self, fields: Fields) -> Row:
        return scalars(fields) | estimates(fields) | self._goodness_row()

    def _goodness_row(self) -> Row:
        if isinstance(goodness := self.goodness_or_reason, str):
            return Row()
        return Row({"goodness_p_value": goodness.p_value, "goodness_p_value_error": goodness.p_value_error})

    def _fields(self) -> dict[str, Any]:
        goodness = self.goodness_or_reason
        fields = {
            "statistic": self.statistic._asdict(),
            "goodness": None if isinstance(goodness, str) else asdict(goodness),
            "parameters": self.parameter_fields(),
            "quantities": {q.name: {"value": self.value_of(q), "unit": q.unit} for q in self.quantities}
            | self.converted(),
            "notes": [*self.notes, goodness] if isinstance(goodness, str) else self.notes,
            "provenance": self.analysis.provenance(None if isinstance(goodness, str) else goodness.seed),
        }
        return with_details(fields, self.quantities)


AnyFit = TypeVar("AnyFit", bound=CheckedFit)
"""Intervals and regions hand back the kind of fit that they were given."""
