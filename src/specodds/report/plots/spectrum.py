"""Data, model and residuals, rebinned for display only."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from specodds.arrays import Floats
from specodds.data.axis import ENERGY
from specodds.frequentist.fitting import Fit
from specodds.report.plots import BLUE, COLOURS, GREY, VERMILION, literal
from specodds.report.plots.axes import energy_axis, legend_above
from specodds.report.plots.display import Band, Display, displays_of, has_widths

_MARKERS = "os^Dv<"
_LONGEST_NAME = 34


def plot_spectrum(
    ax: Axes,
    fit: Fit,
    *,
    other: Floats | None = None,
    labels: tuple[str, str] = ("model", "other model"),
    band: Band | None = None,
    summed: bool = False,
) -> None:
    """The data and the fit, with any background; in a `band` of keV, a close-up on a linear scale.

    `other` has a second model's source counts in every bin. `summed` adds up spectra that have the same bins.
    """
    displays = displays_of(fit, band, summed)
    alone, names = len(displays) == 1, _names(displays)
    for number, display in enumerate(displays):
        colour = COLOURS[number % len(COLOURS)]
        _crosses(ax, displays, number, display.density(display.data), display.density(display.error_bars))
        ax.lines[-1].set_label(names[number])
        if other is not None:
            steps = display.steps(display.with_other(other))
            ax.plot(*steps, "-" if alone else "--", color=VERMILION if alone else colour, lw=1.2)
        ax.plot(*display.steps(display.model), color=colour, lw=1.2)
    ax.plot([], [], color=BLUE if alone else GREY, lw=1.2, label=labels[0])
    if other is not None:
        ax.plot([], [], "-" if alone else "--", color=VERMILION if alone else GREY, lw=1.2, label=labels[1])
    _scale(ax, displays, logarithmic=band is None)
    _backgrounds(ax, displays)
    _energies(ax, displays, band)
    legend_above(ax)


def plot_residuals(
    ax: Axes, fit: Fit, *, other: Floats | None = None, band: Band | None = None, summed: bool = False
) -> None:
    """Residuals in σ, in the bins of `plot_spectrum`: against the fit, or against the `other` model if given.

    For counts they are the signed root of each display bin's deviance.
    """
    displays = displays_of(fit, band, summed)
    for number, display in enumerate(displays):
        residuals = display.residuals(display.model if other is None else display.with_other(other))
        _crosses(ax, displays, number, residuals, residuals + np.array([[-1], [1]]))
    ax.axhline(0, color=GREY if displays[1:] else BLUE if other is None else VERMILION, lw=1)
    ax.locator_params(axis="y", nbins=4, integer=True)
    ax.set_ylabel("Residual\n(σ)")
    _energies(ax, displays, band)


def plot_both_residuals(
    axes: Sequence[Axes], fit: Fit, other: Floats, titles: Sequence[str], **bins: Any
) -> None:
    """Against the fit, and below that against the `other` model."""
    for ax, counts, title in zip(axes, (None, other), titles, strict=True):
        plot_residuals(ax, fit, other=counts, **bins)
        ax.set_title(title, loc="left", fontsize="small", pad=3)


def _crosses(ax: Axes, displays: Sequence[Display], number: int, heights: Floats, ends: Floats) -> None:
    """Points with error bars. As one broken line, these are ten times quicker to draw than `errorbar`'s."""
    display, gap = displays[number], np.full(len(heights), np.nan)
    colour = GREY if len(displays) == 1 else COLOURS[number % len(COLOURS)]
    across = np.ravel([display.lo, display.hi, gap, display.centre, display.centre, gap], "F")
    up = np.ravel([heights, heights, gap, *ends, gap], "F")
    ax.plot(across, up, color=colour, lw=0.6, alpha=0.8, solid_capstyle="butt")
    size = 1.8 if len(heights) > 60 else 3
    ax.plot(display.centre, heights, _MARKERS[number % len(_MARKERS)], color=colour, ms=size, mew=0)


def _names(displays: Sequence[Display]) -> list[str]:
    """For the legend. Where colours repeat, names would mislead."""
    if len(displays) > len(COLOURS):
        return [f"{len(displays)} spectra"] + [""] * (len(displays) - 1)
    names = [display.name for display in displays]
    half = _LONGEST_NAME // 2
    names = [name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}" for name in names]
    return [
        literal(name) + f" ({number})" * (names.count(name) > 1) + ", rebinned" * display.is_rebinned
        for number, (name, display) in enumerate(zip(names, displays, strict=True), start=1)
    ]


def _scale(ax: Axes, displays: Sequence[Display], *, logarithmic: bool) -> None:
    binned = [display.binned for display in displays]
    lowest, top = min(display.density(display.model).min() for display in displays), ax.dataLim.y1
    if not all(map(has_widths, binned)):
        ax.set_ylabel("Counts" if binned[0].poisson else "y")
    else:
        per_second = " s$^{-1}$" * any(b.exposure != 1 for b in binned)
        ax.set_ylabel(f"Counts{per_second} {displays[0].axis.unit}$^{{-1}}$")
        if logarithmic and lowest > 0:
            seen = np.concatenate([display.density(display.data) for display in displays])
            bottom = np.clip(seen[seen > 0].min(initial=lowest) / 1.5, lowest / 30, lowest / 2.5)
            ax.set(yscale="log", ylim=(max(bottom, top * 1e-12), top * 1.3))
    if ax.get_yscale() == "linear":
        ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    ax.set_ylim(ax.get_ylim())


def _backgrounds(ax: Axes, displays: Sequence[Display]) -> None:
    """They are part of the models' curves, and are drawn apart where they reach into the frame."""
    label = "background (included)"
    for number, display in enumerate(displays):
        if display.density(display.background).max() > max(ax.get_ylim()[0], 0):
            colour = GREY if len(displays) == 1 else COLOURS[number % len(COLOURS)]
            ax.plot(*display.steps(display.background), ":", color=colour, lw=0.9, label=label)
            label = ""


def _energies(ax: Axes, displays: Sequence[Display], band: Band | None) -> None:
    axis, bands = displays[0].axis, [display.band for display in displays]
    if axis is not ENERGY or all(has_widths(display.binned) for display in displays):
        lo, hi = band or (np.min(bands), np.max(bands))
        energy_axis(ax, lo, hi, axis)
    else:
        ax.set_xlabel("x, or energy (keV)")
