"""Fake spectra, with backgrounds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from specodds.arrays import Floats
from specodds.data import Spectrum
from specodds.data.binned import Binned
from specodds.engine.analysis import as_spectral_model
from specodds.engine.calibration import Instruments
from specodds.engine.parallel import Runner
from specodds.engine.statistics import Statistic
from specodds.exceptions import InputError
from specodds.instrument.area import all_modes
from specodds.models import Model
from specodds.models.layout import Layout
from specodds.models.source_frame import at_redshift

_OVERSHOOT = 0.01  # of the highest channel; a gain's interpolation dips below 0 beside a bare line


@dataclass(eq=False)
class _Observation:
    """All of a simulation that does not depend on its model."""

    exposures: tuple[float | None, float | None]
    template: Spectrum
    binned: Binned
    statistic: Statistic
    background: Floats
    latest: tuple[Model | str, Callable[[Runner], Floats]] | None = None
    """The last model that depends on nothing outside itself, and its expected counts."""


_observations: WeakKeyDictionary[Spectrum, _Observation] = WeakKeyDictionary()
"""The last of each template, since `simulate` is often called in a loop."""


def simulate(
    template: Spectrum,
    model: Model | str,
    *,
    exposure: float | None = None,
    background_exposure: float | None = None,
    seed: int | None = None,
) -> Spectrum:
    """A spectrum drawn from `model`, with the response, scalings and selection of `template`.

    A gain or area error that has a prior is drawn from it.
    The model's values are the truth, so every norm needs one. If the template has a background, both
    regions are drawn anew from its adaptive blocks. `exposure` and `background_exposure` are in seconds, and
    each is the template's if left out. Systematic errors are drawn too, correlated over a resolution element.
    """
    return simulator(template, model, exposure=exposure, background_exposure=background_exposure)(seed)


def simulator(
    template: Spectrum,
    model: Model | str,
    *,
    exposure: float | None = None,
    background_exposure: float | None = None,
) -> Callable[[int | None], Spectrum]:
    """`simulate` as a function of the seed alone. The model is folded once, so many spectra come quickly."""
    observation = _observations.get(template)
    if observation is None or observation.exposures != (exposure, background_exposure):
        # A copy, as a reference to the key would keep the entry for ever.
        observation = _observations[template] = _observed(replace(template), exposure, background_exposure)
    template, statistic, bkg = observation.template, observation.statistic, observation.background
    if (latest := observation.latest) and latest[0] == model:
        expected = latest[1]
    else:
        parsed = at_redshift(as_spectral_model(model), template.redshift)
        expected = _expected_counts(template, observation.binned, parsed)
        kinds = (part.component_type for part in parsed.components)
        if not any(kind.foreign or kind.file or kind.on_bins for kind in kinds):
            observation.latest = model, expected

    def draw(seed: int | None) -> Spectrum:
        runner = Runner.of(seed, 1)
        source = expected(runner)
        if statistic.binned.poisson and (source + bkg < 0).any():
            raise InputError(f"{model} expects negative counts in some channels, so it cannot be simulated.")
        counts, off = statistic.draw_counts(runner.rng("spectrum"), source[None], bkg)
        return template.with_counts(counts[0], None if off is None else off[0])

    return draw


def _observed(template: Spectrum, exposure: float | None, background_exposure: float | None) -> _Observation:
    for name, seconds in ("exposure", exposure), ("background's exposure", background_exposure):
        if seconds is not None and not 0 < seconds < np.inf:
            raise InputError(f"The {name} must be a positive number of seconds, not {seconds}.")
    if exposure is not None:
        if not template.source.poisson:
            raise InputError(
                f"The errors of {template.name} hold only for its own exposure. Leave exposure out."
            )
        template = template.with_counts(template.source.counts, exposure=exposure)
    binned = channels = template.all_channels()
    bkg = np.zeros_like(binned.counts)
    if background := binned.background:
        # Unexposed channels have no scale, and get no background.
        scale, acceptance = (
            np.where(np.isfinite(v) & (v > 0), v, 1e-30) for v in (background.scale, background.acceptance)
        )
        binned = replace(binned, background=replace(background, scale=scale, acceptance=acceptance))
    statistic = replace(Statistic.choose(None, binned, template.name), drawn_errors="smooth")
    if background:
        bkg = statistic.background_alone()
    if background_exposure is not None:
        template, statistic = _with_background_exposure(template, statistic, background_exposure)
    return _Observation((exposure, background_exposure), template, channels, statistic, bkg)


def _with_background_exposure(
    template: Spectrum, statistic: Statistic, seconds: float
) -> tuple[Spectrum, Statistic]:
    """The rate stays, and Gaussian errors of the counts grow as the root of the time."""
    region, background = template.background, statistic.binned.background
    if region is None or background is None:
        raise InputError(f"{template.name} has no background to give an exposure to. Pass one as --bkg.")
    ratio = seconds / region.exposure
    errors, binned_errors = (
        None if own.errors is None else own.errors * ratio**0.5 for own in (region, background)
    )
    region = replace(region, exposure=float(seconds), errors=errors)
    background = replace(
        background, counts=background.counts * ratio, errors=binned_errors, scale=background.scale / ratio
    )
    binned = replace(statistic.binned, background=background)
    return replace(template, background=region), replace(statistic, binned=binned)


def _expected_counts(template: Spectrum, binned: Binned, model: Model) -> Callable[[Runner], Floats]:
    """From the seed, which draws the calibration from its priors."""
    named, instruments = model.named(), Instruments.of([template], {}, all_modes)
    band = float(binned.bin_lo.min()), float(binned.bin_hi.max())
    layout = Layout(instruments.after(named.components), 1, band)
    priors = {index: p for index in layout.columns_with("gain", "area") if (p := layout.free[index].prior)}
    if unset := [p.name for index, p in enumerate(layout.free) if not p.chosen and index not in priors]:
        where = "the model" + " or the gain" * bool(instruments.gain)
        raise InputError(
            f"A simulation needs true values, and {', '.join(unset)} has none. Give it a number in {where}."
        )
    fold = instruments.fold(named, layout, 0, binned)

    def counts_at(x: Floats) -> Floats:
        counts = fold.counts(x[None])[0]
        if not np.isfinite(counts).all():
            raise InputError(f"{model} is not finite at all of the response's energies. Check its values.")
        if instruments.gain:
            counts[(counts < 0) & (counts > -_OVERSHOOT * counts.max())] = 0.0
        return counts if binned.correction is None else counts + binned.correction

    def drawn(runner: Runner) -> Floats:
        x, rng = layout.start.copy(), runner.rng("calibration")
        x[list(priors)] = [prior.quantile(np.array(rng.random())) for prior in priors.values()]
        return counts_at(x)

    central = counts_at(layout.start)
    return drawn if priors else lambda _: central
