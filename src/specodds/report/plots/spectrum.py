"""Data, model and residuals, rebinned for display only."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from specodds.arrays import Floats
from specodds.data import Spectrum
from specodds.data.axis import ENERGY
from specodds.engine.analysis import Analysis
from specodds.frequentist.fitting import Fit
from specodds.models import powerlaw
from specodds.report.plots import BLUE, COLOURS, GREY, VERMILION, literal
from specodds.report.plots.axes import energy_axis, legend_above, logarithmic_flux
from specodds.report.plots.display import Display, display_alone, displays_of, has_widths
from specodds.report.plots.framing import Band, framing, observed_axis

_MARKERS = "os^Dv<"
_LONGEST_NAME = 34
_BACKGROUND_DEPTH = 30  # times below the data's frame; a fainter background would flatten the data


def plot_spectrum(
    ax: Axes,
    fit: Fit,
    *,
    other: Floats | None = None,
    labels: tuple[str, str] = ("model", "other model"),
    band: Band | None = None,
    summed: bool = False,
    axis: str | None = None,
) -> None:
    """The data and the fit, with any background; in a `band` of keV, a close-up on a linear scale.

    `other` has a second model's source counts in every bin. `summed` adds up spectra that have the same bins.
    """
    shown, band = framing(ax, fit.analysis, axis, band)
    displays = displays_of(fit, band, summed, shown)
    alone, names = len(displays) == 1, names_of(displays)
    for number, display in enumerate(displays):
        colour = COLOURS[number % len(COLOURS)]
        heights, ends = display.density(display.data), display.density(display.error_bars)
        crosses(ax, displays, number, heights, ends, names[number])
        if other is not None:
            steps = display.steps(display.with_other(other))
            ax.plot(*steps, "-" if alone else "--", color=VERMILION if alone else colour, lw=1.2)
        ax.plot(*display.steps(display.model), color=colour, lw=1.2)
    ax.plot([], [], color=BLUE if alone else GREY, lw=1.2, label=labels[0])
    if other is not None:
        ax.plot([], [], "-" if alone else "--", color=VERMILION if alone else GREY, lw=1.2, label=labels[1])
    _scale(ax, displays, logarithmic=band is None)
    _backgrounds(ax, displays, "background (included)")
    finish_spectral_axis(ax, displays, band)
    legend_above(ax)


def plot_data(ax: Axes, spectrum: Spectrum, *, band: Band | None = None, axis: str | None = None) -> None:
    """A spectrum without a model, and its background as scaled to the source's region."""
    shown, band = framing(ax, Analysis((spectrum,), powerlaw()), axis, band)
    displays = [display := display_alone(spectrum, shown, band)]
    heights, ends = display.density(display.data), display.density(display.error_bars)
    crosses(ax, displays, 0, heights, ends, names_of(displays)[0])
    _scale(ax, displays, logarithmic=band is None)
    if background := spectrum.binned.background:
        scaled = display.total(background.counts * background.scale)
        label = f"background ({'included' if display.is_counted else 'subtracted'})"
        ax.plot(*display.steps(scaled), color=VERMILION, lw=0.9, label=label)
        _reach_down(ax, display.density(scaled))
    finish_spectral_axis(ax, displays, band)
    legend_above(ax)


def plot_residuals(
    ax: Axes,
    fit: Fit,
    *,
    other: Floats | None = None,
    band: Band | None = None,
    summed: bool = False,
    axis: str | None = None,
) -> None:
    """Residuals in σ, in the bins of `plot_spectrum`: against the fit, or against the `other` model if given.

    For counts they are the signed root of each display bin's deviance.
    """
    shown, band = framing(ax, fit.analysis, axis, band)
    displays = displays_of(fit, band, summed, shown)
    for number, display in enumerate(displays):
        residuals = display.residuals(display.model if other is None else display.with_other(other))
        crosses(ax, displays, number, residuals, residuals + np.array([[-1], [1]]))
    ax.axhline(0, color=GREY if displays[1:] else BLUE if other is None else VERMILION, lw=1)
    ax.locator_params(axis="y", nbins=4, integer=True)
    ax.set_ylabel("Residual\n(σ)")
    finish_spectral_axis(ax, displays, band)


def plot_both_residuals(
    axes: Sequence[Axes], fit: Fit, other: Floats, titles: Sequence[str], **bins: Any
) -> None:
    """Against the fit, and below that against the `other` model."""
    for ax, counts, title in zip(axes, (None, other), titles, strict=True):
        plot_residuals(ax, fit, other=counts, **bins)
        ax.set_title(title, loc="left", fontsize="small", pad=3)


def colour_of(displays: Sequence[Display], number: int) -> str:
    return GREY if len(displays) == 1 else COLOURS[number % len(COLOURS)]


def crosses(
    ax: Axes, displays: Sequence[Display], number: int, heights: Floats, ends: Floats, label: str = ""
) -> None:
    """Points with error bars. As one broken line, these are ten times quicker to draw than `errorbar`'s."""
    display, gap = displays[number], np.full(len(heights), np.nan)
    colour = colour_of(displays, number)
    across = np.ravel([display.lo, display.hi, gap, display.centre, display.centre, gap], "F")
    up = np.ravel([heights, heights, gap, *ends, gap], "F")
    ax.plot(across, up, color=colour, lw=0.6, alpha=0.8, solid_capstyle="butt")
    size = 1.8 if len(heights) > 60 else 3
    ax.plot(
        display.centre, heights, _MARKERS[number % len(_MARKERS)], color=colour, ms=size, mew=0, label=label
    )


def names_of(displays: Sequence[Display]) -> list[str]:
    """For the legend. Where colours repeat, names would mislead."""
    if len(displays) > len(COLOURS):
        return [f"{len(displays)} spectra"] + [""] * (len(displays) - 1)
    names = [display.name for display in displays]
    half = _LONGEST_NAME // 2
    names = [name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}" for name in names]
    return [
        literal(name) + f" ({number})" * (names.count(name) > 1) for number, name in enumerate(names, start=1)
    ]


def _scale(ax: Axes, displays: Sequence[Display], *, logarithmic: bool) -> None:
    binned = [display.binned for display in displays]
    if not all(map(has_widths, binned)):
        ax.set_ylabel("Counts" if binned[0].poisson else "y")
    else:
        per_second = " s$^{-1}$" * any(b.exposure != 1 for b in binned)
        ax.set_ylabel(f"Counts{per_second} {observed_axis(displays[0].axis).unit}$^{{-1}}$")
        if logarithmic:
            model = np.concatenate([display.density(display.model) for display in displays])
            logarithmic_flux(ax, model, np.concatenate([d.density(d.data) for d in displays]))
    if ax.get_yscale() == "linear":
        ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    ax.set_ylim(ax.get_ylim())


def _backgrounds(ax: Axes, displays: Sequence[Display], label: str) -> None:
    """They are part of the models' curves. Each is also drawn apart, whole, unless it is too faint."""
    floor = ax.get_ylim()[0]
    for number, display in enumerate(displays):
        heights = display.density(display.background)
        least = floor / _BACKGROUND_DEPTH if ax.get_yscale() == "log" else floor / 2
        if heights.any() and np.median(heights) > least:
            ax.plot(
                *display.steps(display.background), ":", color=colour_of(displays, number), lw=1, label=label
            )
            _reach_down(ax, heights)
            label = ""


def _reach_down(ax: Axes, heights: Floats) -> None:
    """Lower the frame to the positive `heights`, except to a few that are far below the rest."""
    if len(heights := heights[heights > 0]):
        lowest = max(heights.min(), np.median(heights) / 300) / 1.4 if ax.get_yscale() == "log" else 0.0
        ax.set_ylim(bottom=min(ax.get_ylim()[0], lowest))


def finish_spectral_axis(ax: Axes, displays: Sequence[Display], band: Band | None) -> None:
    axis, bands = displays[0].axis, [display.band for display in displays]
    if axis is not ENERGY or all(has_widths(display.binned) for display in displays):
        lo, hi = band or (np.min(bands), np.max(bands))
        energy_axis(ax, lo, hi, axis)
    else:
        ax.set_xlabel("x, or energy (keV)")
