"""Figures of the source alone: unfolded spectra, and ratios to a model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from specodds.arrays import Floats
from specodds.engine.problem import Fold
from specodds.exceptions import InputError
from specodds.frequentist.fitting import Fit
from specodds.inference.derived import is_line
from specodds.models import Model
from specodds.models.evaluator import Evaluator
from specodds.models.grids import Grid, nearest_edges
from specodds.report.plots import BLUE, COLOURS, GREY, VERMILION, literal
from specodds.report.plots.axes import legend_above, logarithmic_flux
from specodds.report.plots.display import Display, displays_of, has_widths
from specodds.report.plots.framing import Band, framing, observed_axis
from specodds.report.plots.spectrum import colour_of, crosses, finish_spectral_axis, names_of

_FINE_BINS = 2000  # a product of components is the product of their means in each bin
_DASHES = "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2))
_COMPONENT_DEPTH = 10  # how far below the model's lowest a component's peak is still brought into the frame


def plot_unfolded(
    ax: Axes, fit: Fit, *, power: int = 0, band: Band | None = None, axis: str | None = None
) -> None:
    """The photon spectrum times energy to the `power` 0, 1 or 2, with each additive component.

    As in XSPEC, a point is the net counts times the model's photons over the model's counts. So the points
    depend on the model, and follow any narrow feature that it has.
    """
    if power not in (0, 1, 2):
        raise InputError(f"An unfolded spectrum is weighted by energy to the power 0, 1 or 2, not {power}.")
    if not can_unfold(fit):
        raise InputError("A table of points has no photon spectrum. Give bins of energy, or a response.")
    shown, band = framing(ax, fit.analysis, axis, band)
    model, displays = fit.analysis.named_model, displays_of(fit, band, axis=shown, net=True)
    folded, names, alone = counts_of(fit, model), names_of(displays), len(displays) == 1
    components, totals, points, peaks = list(_components(fit)), [], [], []
    for number, display in enumerate(displays):
        weights = _weights(display, power)
        total, counts = weights * _photons(fit, model, display), display.share(folded)
        heights, ends = _over(display, counts, counts)
        crosses(ax, displays, number, heights * total, ends * total, names[number])
        colour = BLUE if alone else colour_of(displays, number)
        ax.plot(*display.level(total), color=colour, lw=1.1, zorder=3)
        for place, (_, part) in enumerate(components):
            own = weights * _photons(fit, part, display)
            curve = display.level(np.where(own > 0, own, np.nan))
            ax.plot(*curve, **_component_style(place, None if alone else colour))
            peaks.append(np.nanmax(own, initial=0))
        totals.append(total)
        points.append(heights * total)
    ax.plot([], [], color=BLUE if alone else GREY, lw=1.1, label="model")
    for place, (name, _) in enumerate(components):
        ax.plot([], [], **_component_style(place, None if alone else GREY), label=literal(name))
    lowest = np.nanmin(np.concatenate(totals))
    faint = [peak / 2 for peak in peaks if peak > lowest / _COMPONENT_DEPTH]
    logarithmic_flux(ax, np.concatenate(totals), np.concatenate(points), min(faint, default=np.inf), depth=4)
    ax.set_ylabel(_flux_label(observed_axis(shown).unit, power))
    finish_spectral_axis(ax, displays, band)
    legend_above(ax)


def plot_ratio(
    ax: Axes,
    fit: Fit,
    *,
    continuum: bool = False,
    band: Band | None = None,
    summed: bool = False,
    axis: str | None = None,
) -> tuple[Floats, Floats]:
    """The net data over the model; or, with the model as a curve, over its `continuum`, which is the model
    without its lines and is not refitted. Returns the places and heights of the first spectrum's points."""
    shown, band = framing(ax, fit.analysis, axis, band)
    model, displays = fit.analysis.named_model, displays_of(fit, band, summed, shown, net=True)
    lines = line_names(fit) if continuum else []
    folded, names, alone = counts_of(fit, model), names_of(displays), len(displays) == 1
    reference, drawn = counts_of(fit, model.without(lines)) if lines else folded, []
    for number, display in enumerate(displays):
        counts, below = display.share(folded), display.share(reference)
        heights, ends = _over(display, counts, below)
        crosses(ax, displays, number, heights, ends, names[number])
        drawn.append([display.centre, heights, *ends])
        if lines:
            curve = display.level(counts / np.where(below > 0, below, np.nan))
            ax.plot(*curve, color=VERMILION if alone else colour_of(displays, number), lw=1.1, zorder=3)
    ax.plot([], [], color=VERMILION if alone else GREY, lw=1.1, label="model" * bool(lines))
    ax.axhline(1, color=BLUE if alone else GREY, lw=0.9)
    _limit_ratios(ax, *np.concatenate(drawn, axis=1)[1:])
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set_ylabel(f"Data / {'continuum' if continuum else 'model'}")
    finish_spectral_axis(ax, displays, band)
    legend_above(ax)
    return drawn[0][0], drawn[0][3]


def can_unfold(fit: Fit) -> bool:
    return all(has_widths(spectrum.binned) for spectrum in fit.analysis.spectra)


def line_names(fit: Fit) -> list[str]:
    """The components that have an energy and a width: lines, and factors such as `gabs`. If every source
    is a line, they are the continuum."""
    model = fit.analysis.named_model
    has_continuum = not all(map(is_line, model.sources))
    return [
        part.name
        for part in model.components
        if {"location", "width"} <= {spec.role for spec in part.component_type.parameters}
        and (has_continuum or not part.additive)
    ]


def counts_of(fit: Fit, model: Model) -> Floats:
    """What a part of the fit's model gives in the bins of all spectra, without a background's model."""
    problem, counts = fit.problem, np.zeros(fit.problem.bins)
    for segment, bins in zip(problem.segments[: len(fit.analysis.spectra)], problem.slices, strict=False):
        whole = segment.folds[0]
        counts[bins] = Fold(whole.evaluator.of(model, problem.layout), whole.matrix).counts(fit.x[None])[0]
    return counts


def _components(fit: Fit) -> Iterator[tuple[str, Model]]:
    """Each source with all that acts on it. Where they are many, the lines are drawn as one."""
    model = fit.analysis.named_model
    sources = [part for part in model.sources if part.name not in model.entangled]
    if len(model.sources) == 1:
        return
    lines = [part.name for part in sources if is_line(part)] if len(sources) > len(_DASHES) else []
    yield from ((part.name, model.only([part.name])) for part in sources if part.name not in lines)
    if lines:
        yield "lines", model.only(lines)


def _component_style(place: int, colour: str | None) -> dict[str, Any]:
    own = COLOURS[1:][place % (len(COLOURS) - 1)]
    return {"color": colour or own, "ls": _DASHES[place % len(_DASHES)], "lw": 1.0, "zorder": 2.5}


def _over(display: Display, source: Floats, divisor: Floats) -> tuple[Floats, Floats]:
    """The net counts and the ends of their bars, over `divisor`. All but the model's `source` counts is
    background."""
    net, divisor = display.data - (display.model - source), np.where(divisor > 0, divisor, np.nan)
    lengths = np.sqrt((display.error_bars - display.data) ** 2 + display.background_variance)
    return net / divisor, (net + np.array([[-1], [1]]) * lengths) / divisor


def _photons(fit: Fit, model: Model, display: Display) -> Floats:
    """photons/cm²/s between the nominal energies of each display bin; NaN where these are not positive."""
    lo, hi = (end[display.kept] for end in (display.binned.bin_lo, display.binned.bin_hi))
    coarse = np.unique(np.r_[lo, hi])
    coarse = coarse[(coarse > 0) & np.r_[True, np.diff(coarse) > 1e-3 * (hi - lo).min()]]
    parts = -(-_FINE_BINS // len(coarse))
    edges = np.r_[np.geomspace(coarse[:-1], coarse[1:], parts, endpoint=False, axis=1).ravel(), coarse[-1]]
    evaluator = Evaluator(model, fit.problem.layout, display.number, Grid(edges[:-1], edges[1:]))
    between = np.r_[evaluator.photons(fit.x[None])[0].reshape(-1, parts).sum(axis=1), 0.0]
    ends = np.ravel([nearest_edges(coarse, lo), nearest_edges(coarse, hi)], "F")
    return np.add.reduceat(np.where(lo > 0, np.add.reduceat(between, ends)[::2], np.nan), display.starts)


def _weights(display: Display, power: int) -> Floats:
    """What turns a bin's photons into the plotted quantity. Its energy is the geometric mean of its ends."""
    lo = np.minimum.reduceat(display.binned.bin_lo[display.kept], display.starts)
    hi = np.maximum.reduceat(display.binned.bin_hi[display.kept], display.starts)
    energy = np.sqrt(np.where(lo > 0, lo * hi, np.nan))
    return (1.0, energy, energy * observed_axis(display.axis).at(energy))[power] / display.sizes


def _flux_label(unit: str, power: int) -> str:
    symbols = ("$F(E)$", "$E\\,F(E)$", "$E^2 F(E)$") if unit == "keV" else ("$F(λ)$", "$f_λ$", "$λ f_λ$")
    per_unit = f" {unit}$^{{-1}}$" * (power < 2)
    return f"{symbols[power]} ({'keV' if power else 'photons'} cm$^{{-2}}$ s$^{{-1}}${per_unit})"


def _limit_ratios(ax: Axes, heights: Floats, lower: Floats, upper: Floats) -> None:
    """A few points without information would otherwise set the scale."""
    if not (known := np.isfinite(heights + lower + upper)).any():
        return
    reach = 3 * np.median((upper - lower)[known])
    telling = known & ((upper - lower <= reach) | (np.abs(heights - 1) > 1.5 * (upper - lower)))
    low, high = min(lower[telling].min(), 1), max(upper[telling].max(), 1)
    ax.set_ylim(low - 0.06 * (high - low), high + 0.06 * (high - low))
