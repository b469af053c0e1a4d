"""What a search chooses where its user gave no continuum or no range."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import mul
from typing import Any, NamedTuple

from specodds.data import Spectrum
from specodds.engine.analysis import Analysis, as_spectral_model
from specodds.engine.default_band import usable_band
from specodds.engine.default_bins import for_search
from specodds.engine.default_knots import with_knots
from specodds.frequentist.fitting import Fit
from specodds.inference.best_fit import settled
from specodds.models import Model, each, smooth
from specodds.models.library.spline import has_smooth, is_smooth

_MANY_BINS = 1000


class Chosen(NamedTuple):
    """None stands for what the user gave."""

    model: Model | None
    bands: tuple[tuple[float, float] | None, ...]
    """For each spectrum, in keV."""

    def fields(self) -> dict[str, Any]:
        return {"model": self.model and repr(self.model), "ranges": self.bands}


def search_inputs(
    spectra: Sequence[Spectrum], model: Model | str | None, stat: str | None
) -> tuple[list[Spectrum], Model, Chosen]:
    """Only a search on `smooth` chooses a band: any other continuum is fitted to all that the user passed."""
    given = _flexible(len(spectra)) if model is None else as_spectral_model(model)
    is_flexible = has_smooth(given)
    bands = tuple(
        usable_band(for_search(spectrum, stat))
        if is_flexible and not (spectrum.ranges or spectrum.channels)
        else None
        for spectrum in spectra
    )
    searched = [
        for_search(spectrum.select(*band) if band else spectrum, stat)
        for spectrum, band in zip(spectra, bands, strict=True)
    ]
    continuum = with_knots(given, searched)
    return searched, continuum, Chosen(None if continuum is given else continuum, bands)


def coarser(analysis: Analysis, given: Sequence[Spectrum]) -> Analysis | None:
    """With optimal bins for the spectra whose user chose none, if that spares most of the work."""
    spectra = tuple(
        own.group("optimal") if original.grouping is None and own.grouping == "none" else own
        for own, original in zip(analysis.spectra, given, strict=True)
    )
    before, after = (sum(len(own.binned.counts) for own in group) for group in (analysis.spectra, spectra))
    return replace(analysis, spectra=spectra) if before > max(_MANY_BINS, 2 * after) else None


def flexible_like(analysis: Analysis) -> Model:
    """`smooth`, under the shifts that set the frame of this analysis's lines."""
    shifts = [part for part in analysis.named_model.outermost if part.component_type.shift]
    return reduce(mul, [*shifts, _flexible(len(analysis.spectra))])


def continuum_fit(analysis: Analysis) -> Fit:
    """The log flux of `smooth` is linear in its parameters, so alone it needs no search for starts."""
    problem, (first, *others) = analysis.problem, analysis.components
    is_linear = is_smooth(first) and not others and not problem.layout.columns_with("redshift")
    if not is_linear or any(segment.statistic.kind.iterated for segment in problem.segments):
        return Fit.of(analysis)
    return Fit.at(*settled(analysis, problem, problem.layout.start)[:3])


def _flexible(spectra: int) -> Model:
    """Instruments, and observations, seldom agree in flux."""
    return smooth(norm=each()) if spectra > 1 else smooth()
