"""The figures of a line search."""

import math
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from specodds.arrays import Floats
from specodds.exceptions import InputError
from specodds.inference.p_values import SIGMA_LEVELS
from specodds.lines.limits import BOUND_LEVEL
from specodds.lines.result import LineSearch
from specodds.report.plots import BLUE, GREY, VERMILION, literal
from specodds.report.plots.axes import energy_axis, label_lowest, legend_above, stacked, thinned
from specodds.report.plots.display import source_counts
from specodds.report.plots.framing import Band, framing
from specodds.report.plots.labels import label_candidates
from specodds.report.plots.null import mark_observed, null_edges, plot_samples
from specodds.report.plots.spectrum import plot_both_residuals, plot_residuals, plot_spectrum
from specodds.report.plots.unfolded import plot_ratio
from specodds.report.verdicts import delta_symbol

_GLOBAL_STYLES = {2: ":", 3: "--", 5: "-"}
_LOCAL_SIGMA = 3
_BEYOND = 1.3  # times the best peak: a level from 5 σ on that lies higher would only flatten the scan
_SHARED_AXIS = 0.7  # of the band, which a search must cover to be drawn on the spectrum's axis
_Answer = TypeVar("_Answer")


def plot_lines(ax: Axes, result: LineSearch, *, band: Band | None = None, axis: str | None = None) -> None:
    """The data and the continuum, alone and with the significant peaks or else the best candidate.

    Spectra with the same bins are summed.
    """
    label = "with the significant peaks" if result.candidates[0].significant else "with best candidate"
    other = _with_lines(result) if result.candidates[0].delta_statistic else None
    labels = "continuum", label
    plot_spectrum(ax, result.continuum, other=other, labels=labels, band=band, summed=True, axis=axis)


def plot_continuum_ratio(
    ax: Axes, result: LineSearch, *, band: Band | None = None, axis: str | None = None
) -> None:
    """The net data over the continuum of the final fit, with the candidates labelled."""
    points = plot_ratio(ax, result.final, continuum=True, band=band, summed=True, axis=axis)
    label_candidates(ax, result, framing(ax, result.continuum.analysis, axis, band)[0], *points)


def close_up(result: LineSearch) -> Band:
    """The energies around the best candidate: some four times as many as hold its counts."""
    problem, best = result.continuum.problem, result.candidates[0]
    profile = result.hypothesis.profiles(result.continuum.x, best.peak.coordinates[None])[0]
    lo, hi = (
        np.concatenate([getattr(segment.statistic.binned, end) for segment in problem.segments])
        for end in ("bin_lo", "bin_hi")
    )
    core = np.abs(profile / np.where(hi > lo, hi - lo, 1.0))
    bright = core >= 0.1 * core.max()
    reach = max(1.5 * (hi[bright].max() - lo[bright].min()), 12 * np.median((hi - lo)[bright]))
    return max(lo[bright].min() - reach, lo.min()), min(hi[bright].max() + reach, hi.max())


def plot_scan(ax: Axes, result: LineSearch, *, band: Band | None = None, axis: str | None = None) -> None:
    """ΔC against energy, absorption downward, with the levels that a peak must reach: locally, and once the
    search is counted. The significant candidates, or else the best, are labelled."""
    scan, signs = result.scan, result.hypothesis.signs
    shown, framed = framing(ax, result.continuum.analysis, axis, band)
    lo, hi = band or searched_band(result, framed)
    inside = (scan.energy >= lo) & (scan.energy <= hi)
    narrowest = np.full(len(inside), True) if scan.width is None else scan.width == scan.width[0]
    for track in np.unique(scan.track):
        on = scan.track == track
        weight = 1 if narrowest[on][0] else 0.5
        order = np.flatnonzero(on)[np.argsort(scan.energy[on])]
        first, last = np.searchsorted(scan.energy[order], (lo, hi))
        near = order[max(first - 1, 0) : last + 1]
        energy, delta = scan.energy[near], scan.delta_statistic[near]
        ax.plot(*thinned(shown.at(energy), delta), color=BLUE, lw=weight, alpha=weight)
    peaks = {sign: float((sign * scan.delta_statistic[inside]).max(initial=0)) for sign in signs}
    local = float(ndtri(SIGMA_LEVELS[_LOCAL_SIGMA] / len(signs))) ** 2
    levels = [(local, f"{_LOCAL_SIGMA} σ local", GREY, "-.")]
    levels += [
        (level, f"{n} σ global", VERMILION, _GLOBAL_STYLES[n])
        for n, level in thresholds(result).items()
        if n < 5 or level < _BEYOND * max(peaks.values())
    ]
    for level, label, colour, style in levels:
        for sign in signs:
            ax.axhline(sign * level, color=colour, lw=0.9, ls=style, label=label * (sign == signs[0]))
    highest = max(level for level, *_ in levels)
    top = max(*peaks.values(), highest)
    if crowded := top > 3 * highest:  # a strong line would press the thresholds together
        ax.set_yscale("function", functions=(_fourth_root, lambda v: np.sign(v) * v**4))
        powers = range(max(len(signs) - 1, int(np.log10(top)) - 2), int(np.log10(top)) + 1)
        ax.set_yticks([0, *(sign * 10**power for sign in signs for power in powers)])
    reach = {sign: max(peak, highest) * (1.3 if crowded else 1.08) for sign, peak in peaks.items()}
    ax.set_ylim(-reach.get(-1, 0), reach.get(1, 0))
    ax.set_ylabel(delta_symbol(result.continuum) + " (absorption < 0)" * (-1 in signs))
    energy_axis(ax, lo, hi, shown)
    legend_above(ax)
    heights = np.maximum(scan.delta_statistic[narrowest], 0)
    label_candidates(ax, result, shown, shown.at(scan.energy[narrowest]), heights)


def searched_band(result: LineSearch, within: Band | None = None) -> Band:
    """All of it, if none lies `within`."""
    whole = float(result.scan.energy.min()), float(result.scan.energy.max())
    lo, hi = np.clip(within or whole, *whole)
    return (lo, hi) if lo < hi else whole


def thresholds(result: LineSearch) -> dict[int, float]:
    """The ΔC for each number of σ, once the search is counted, as far as the simulations reach."""
    samples = [sample for sample in (result.tail, result.null) if sample]  # the exact null has the last word
    return {n: level for own in samples for n in _GLOBAL_STYLES if (level := own.threshold(SIGMA_LEVELS[n]))}


def plot_null_distribution(ax: Axes, result: LineSearch) -> None:
    """The highest peak of spectra without a line, beside that of the data."""
    edges = null_edges(_required(list(filter(None, (result.null, result.predictive))), "p-value"))
    plot_samples(ax, edges, result.null, result.predictive)
    label = f"{'Highest ' * is_searched(result)}{delta_symbol(result.continuum)} of a spectrum without a line"
    mark_observed(ax, edges, result.candidates[0].delta_statistic, label)


def plot_location(ax: Axes, result: LineSearch, *, axis: str | None = None) -> None:
    """The posterior of the line's energy, if there is a line."""
    odds, scan = _required(result.odds, "bayes"), result.scan
    if not is_searched(result):
        raise InputError("The line's energy is fixed, so it has no posterior. Leave LineE free.")
    nodes = np.unique(scan.energy if scan.width is None else scan.energy[scan.width == scan.width[0]])
    middles = (nodes[1:] + nodes[:-1]) / 2
    edges = np.r_[2 * nodes[0] - middles[0], middles, 2 * nodes[-1] - middles[-1]]
    low, high = np.quantile(odds.energies, (0.001, 0.999), weights=odds.weights, method="inverted_cdf")
    if 0 < 8 * (high - low) < edges[-1] - edges[0]:  # over the whole band it would be a mere spike
        edges = np.linspace(low - (high - low) / 2, high + (high - low) / 2, 61)
    shown = framing(ax, result.continuum.analysis, axis)[0]
    places = shown.at(edges)
    density = np.histogram(odds.energies, edges, weights=odds.weights)[0] / np.abs(np.diff(places))
    energy, height = thinned(np.repeat(places, 2)[1:-1], np.repeat(density, 2))
    ax.fill_between(energy, height, color=BLUE, lw=0.5)
    ax.set(ylabel=f"Posterior density\n(per {shown.unit})", ylim=(0, None))
    energy_axis(ax, edges[0], edges[-1], shown)


def plot_prior_sensitivity(ax: Axes, result: LineSearch) -> None:
    """The Bayes factor under the priors that were used, and under others."""
    odds = _required(result.odds, "bayes")
    known = [(v, v.log_bayes_factor) for v in odds.variations if v.log_bayes_factor]
    labels = ["as quoted", *(literal(f"{v.parameter.split('.')[-1]} {v.prior}") for v, _ in known)]
    values, errors = np.transpose([odds.log_bayes_factor, *(found for _, found in known)])
    ax.axvline(values[0], color=VERMILION, lw=0.8)
    ax.errorbar(values[0], 0, xerr=errors[0], fmt="s", ms=5, color=VERMILION)
    ax.errorbar(values[1:], range(1, len(values)), xerr=errors[1:], fmt="o", ms=4, color=BLUE)
    ax.set_yticks(range(len(labels)), labels, fontsize="small")
    # At least a factor e to each side, so that noise does not look like a dependence.
    low, high = min(values.min(), values[0] - 1), max(values.max(), values[0] + 1)
    margin = 0.08 * (high - low)
    ax.set(xlim=(low - margin, high + margin), ylim=(len(labels) - 0.5, -0.5), xlabel="ln B, for a line")
    ax.locator_params(axis="x", nbins=4)
    ax.ticklabel_format(axis="x", useOffset=False)
    ax.grid(axis="y", alpha=0.25)


def plot_limits(ax: Axes, result: LineSearch, *, axis: str | None = None) -> None:
    """The upper bound and upper limit on the size of a further line."""
    shown, band = framing(ax, result.continuum.analysis, axis)
    for limits, style in zip(_required(result.limits, "limits"), ("-", "--"), strict=False):
        gaps, kind = np.flatnonzero(np.diff(limits.track)) + 1, f", {limits.kind}" * (len(result.limits) > 1)
        for norms, colour, weight, label in (
            (limits.upper_limit, VERMILION, 1.4, f"sensitivity{kind}"),
            (limits.upper_bound, BLUE, 0.9, f"{BOUND_LEVEL:.0%} upper bound{kind}"),
        ):
            places = shown.at(limits.energy)
            energy, size = thinned(*np.insert([places, np.abs(norms)], gaps, np.nan, axis=1))
            ax.plot(energy, size, style if len(energy) > 1 else "o", color=colour, lw=weight, label=label)
    hypothesis, flux = result.hypothesis, "Line flux\n(photons cm$^{-2}$ s$^{-1}$)"
    ax.set(yscale="log", ylabel=hypothesis.strength_label if hypothesis.is_factor else flux)
    energy_axis(ax, *searched_band(result, band), shown)
    legend_above(ax)


def is_searched(result: LineSearch) -> bool:
    """Whether there is a range of energies to draw."""
    return result.hypothesis.position is not None and len(np.unique(result.scan.energy)) > 2


def draw_spectrum(result: LineSearch, figure: Figure, band: Band | None = None) -> None:
    axes = stacked(figure, _spectrum_heights(result))
    _fill_spectrum(axes, result, band)
    label_lowest(axes)


def draw(result: LineSearch, figure: Figure) -> None:
    """A search of a small part of the band gets an axis of its own."""
    more = [(plot_scan, 2.2, True), (plot_location, 1.2, result.odds), (plot_limits, 1.8, result.limits)]
    plots: dict[Any, float] = {plot: height for plot, height, known in more if known and is_searched(result)}
    upper, whole, searched = _spectrum_heights(result), result.continuum.analysis.band, searched_band(result)
    heights = [*upper, *plots.values()]
    figure.set_size_inches(7.5, 1.1 * sum(heights) + 0.8)
    axes = list(figure.subplots(len(heights), height_ratios=heights))
    shown, band = framing(axes[0], result.continuum.analysis)
    is_apart = bool(plots) and not band and _share(searched, whole) < _SHARED_AXIS
    stacks = [(axes[: len(upper)], whole), (axes[len(upper) :], searched)] if is_apart else [(axes, whole)]
    for stack, _ in stacks:
        for above, ax in pairwise(stack):
            ax.sharex(stack[0])
            above.tick_params(labelbottom=False)
    _fill_spectrum(axes[: len(upper)], result, None)
    for ax, plot in zip(axes[len(upper) :], plots, strict=True):
        plot(ax, result, **({"band": band or stacks[-1][1]} if plot is plot_scan else {}))
    for stack, ends in stacks:
        energy_axis(stack[-1], *(band or ends), shown)
        label_lowest(stack)
    figure.align_ylabels(axes)


def _share(part: Band, whole: Band) -> float:
    """Of a logarithmic axis, or of a linear one if that is less."""
    share = (part[1] - part[0]) / (whole[1] - whole[0])
    return (
        min(share, math.log(part[1] / part[0], whole[1] / whole[0])) if min(whole[0], part[0]) > 0 else share
    )


def _spectrum_heights(result: LineSearch) -> list[float]:
    return [3.0, 1.1] + [1.1] * result.candidates[0].significant


def _fill_spectrum(axes: list[Axes], result: LineSearch, band: Band | None) -> None:
    plot_lines(axes[0], result, band=band)
    if result.candidates[0].significant:
        titles = "against the continuum", "with the significant peaks"
        plot_both_residuals(axes[1:], result.continuum, _with_lines(result), titles, band=band, summed=True)
    else:
        plot_residuals(axes[1], result.continuum, band=band, summed=True)


def _with_lines(result: LineSearch) -> Floats:
    if result.candidates[0].significant:
        return source_counts(result.final)
    problem = result.hypothesis.added_to(result.continuum.problem)
    return problem.predict(result.candidates[0].peak.x[None])[0, 0]


def _fourth_root(values: Floats) -> Floats:
    return np.sign(values) * np.abs(values) ** 0.25


def _required(answer: _Answer | None, name: str) -> _Answer:
    if not answer:
        raise InputError(f"This search has no answer for {name}. Put {name} in compute, and read the notes.")
    return answer
