"""From what a user gives (spectra, a model, a statistic's name) to the engine's problem."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from specodds.data import Spectrum
from specodds.data.axis import Axis, RestFrame, shared_axis
from specodds.data.redshift import shared_redshift
from specodds.engine.background_model import PREFIX, FirstFit, background_parts, named_background
from specodds.engine.calibration import Gains, Instruments, constraints
from specodds.engine.default_bins import for_fit
from specodds.engine.default_knots import with_knots
from specodds.engine.problem import Fold, Problem, Segment
from specodds.engine.statistics import Statistic
from specodds.exceptions import InputError
from specodds.models import Model, as_model
from specodds.models.component_type import ComponentType
from specodds.models.layout import Layout
from specodds.models.marks import refuse_marks
from specodds.models.model import Component
from specodds.models.source_frame import at_redshift
from specodds.provenance import own_version

Data = Spectrum | Sequence[Spectrum]
MAX_FREE_PARAMETERS = 500


def as_spectra(data: Data, redshift: float | None = None) -> tuple[Spectrum, ...]:
    spectra = tuple(data) if isinstance(data, Sequence) else (data,)
    if not spectra or not all(isinstance(spectrum, Spectrum) for spectrum in spectra):
        raise InputError("Give a spectrum or a list of spectra, from specodds.load or Spectrum.from_arrays.")
    if redshift is not None:
        spectra = tuple(spectrum.with_redshift(redshift) for spectrum in spectra)
    shared_redshift(spectrum.redshift for spectrum in spectra)
    return spectra


def as_spectral_model(model: Model | str, of_background: bool = False) -> Model:
    parsed = as_model(model)
    if not parsed.additive:
        raise InputError(f"{parsed} is only a factor. Multiply it by a spectrum, as in {parsed}*powerlaw.")
    if not of_background:
        refuse_marks(parsed)
    return parsed


@dataclass(frozen=True, eq=False)
class Analysis:
    """Spectra, a model and a statistic that have been checked against each other."""

    spectra: tuple[Spectrum, ...]
    model: Model
    stat: str | None = None
    background_model: Model | None = None
    first_fit: FirstFit | None = field(default=None, kw_only=True)
    background_lines: tuple[float, ...] = ()
    """See `Statistic`."""
    trial_gains: Gains = field(default_factory=dict)
    """In place of those that the spectra state, to see whether a shift would explain a line."""

    @classmethod
    def of(
        cls,
        data: Data,
        model: Model | str,
        stat: str | None = None,
        background_model: Model | str | None = None,
    ) -> "Analysis":
        background = None if background_model is None else as_spectral_model(background_model, True)
        spectra = tuple(for_fit(spectrum, stat) for spectrum in as_spectra(data))
        redshift = shared_redshift(spectrum.redshift for spectrum in spectra)
        return cls(
            spectra, with_knots(at_redshift(as_spectral_model(model), redshift), spectra), stat, background
        )

    @cached_property
    def named_model(self) -> Model:
        return self.model.named()

    @cached_property
    def components(self) -> tuple[Component, ...]:
        background = self._named_background.components if self._named_background else ()
        return self.instruments.after(self.named_model.components + background)

    @cached_property
    def instruments(self) -> Instruments:
        return Instruments.of(self.spectra, self.trial_gains)

    @cached_property
    def band(self) -> tuple[float, float]:
        """The lowest and highest energy of the selected bins."""
        return (
            min(float(spectrum.binned.bin_lo.min()) for spectrum in self.spectra),
            max(float(spectrum.binned.bin_hi.max()) for spectrum in self.spectra),
        )

    @property
    def axis(self) -> Axis:
        """What results are shown against."""
        return shared_axis(spectrum.axis for spectrum in self.spectra)

    @property
    def redshift(self) -> float | None:
        """The source's, if the user gave it."""
        return shared_redshift(spectrum.redshift for spectrum in self.spectra)

    @property
    def rest_axis(self) -> Axis:
        """`axis` in the source's frame; without a redshift, `axis` itself."""
        return self.axis if self.redshift is None else RestFrame(self.axis, self.redshift)

    @cached_property
    def problem(self) -> Problem:
        """The spectra in order, then their background regions if a background model is fitted."""
        layout = Layout(self.components, len(self.spectra), self.band)
        sources, backgrounds = [], []
        for number, spectrum in enumerate(self.spectra):
            binned = spectrum.binned
            folds: tuple[Fold, ...] = (self.instruments.fold(self.named_model, layout, number, binned),)
            if self._named_background and binned.background:
                on, off = background_parts(self._named_background, layout, number, spectrum, self.stat)
                folds, binned = (*folds, *on), replace(binned, background=None)
                backgrounds.append(off)
            statistic = Statistic.choose(spectrum.stat or self.stat, binned, spectrum.name)
            statistic = replace(statistic, background_lines=self.background_lines)
            sources.append(Segment(spectrum.name, statistic, folds))
        if self.background_model and not backgrounds:
            raise InputError("A background model needs a spectrum with a background. Pass --bkg FILE.")
        problem = Problem(layout, (*sources, *backgrounds), penalties=constraints(layout))
        if len(layout.free) > MAX_FREE_PARAMETERS:
            raise InputError(
                f"The model has {len(layout.free)} free parameters; the limit is {MAX_FREE_PARAMETERS}."
            )
        return problem

    def with_types(self, types: Mapping[str, ComponentType]) -> "Analysis":
        """With other formulas for the components of these names."""
        background = self.background_model and self.background_model.with_types(types, PREFIX)
        return replace(self, model=self.model.with_types(types), background_model=background)

    @property
    def fitted_shifts(self) -> list[str]:
        """The free parameters that would move a line that is added under the outermost convolutions."""
        layout = self.problem.layout
        shifts = [part for part in self.named_model.outermost if part.component_type.shift]
        links = {
            layout.link(part, part.component_type.parameters[0], number)
            for part in shifts
            for number in range(len(self.spectra))
        }
        return sorted(layout.names[link.index] for link in links if link.index >= 0)

    @property
    def statistic_name(self) -> str:
        return "+".join(dict.fromkeys(segment.statistic.name for segment in self.problem.segments))

    def provenance(self, seed: int | None = None) -> dict[str, Any]:
        """All that is needed to repeat the analysis."""
        inputs = [spectrum.provenance() for spectrum in self.spectra]
        models = [model.provenance() for model in (self.model, self.background_model) if model]
        treatments = [segment.statistic.background_treatment for segment in self.problem.segments]
        return {
            "version": own_version(),
            "seed": seed,
            "inputs": inputs,
            "model": repr(self.model),
            "model_files": [file for model in models for file in model["files"]],
            "priors": {p.name: repr(p.prior) for p in self.problem.layout.free if p.prior and p.is_listed},
            **({} if self.redshift is None else {"redshift": self.redshift}),
            "statistic": self.statistic_name,
            "background": f"model {self.background_model}" if self.background_model else _shared(treatments),
            **({"background_first_fit": dict(self.first_fit.values)} if self.first_fit else {}),
            "range": _shared([entry["ranges"] for entry in inputs]),
            "grouping": _shared([entry["grouping"] for entry in inputs]),
            "abundances": {name: table for model in models for name, table in model["abundances"].items()},
        }

    @cached_property
    def _named_background(self) -> Model | None:
        return named_background(self.background_model, self.first_fit) if self.background_model else None


def _shared(values: list[Any]) -> Any:
    """One value if all spectra have the same, else the list."""
    return values[0] if all(value == values[0] for value in values) else values
