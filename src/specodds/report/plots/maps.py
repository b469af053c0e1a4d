"""The maps of ΔC that line papers print."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from scipy.interpolate import CubicSpline
from scipy.special import chdtri

from specodds.arrays import Floats
from specodds.data.axis import Axis, RestFrame, Velocity
from specodds.lines.maps import LineMap, norm_map, width_map
from specodds.lines.result import LineSearch
from specodds.report.plots import BLUE, GREY, VERMILION
from specodds.report.plots.axes import energy_axis, legend_above, parameter_axis
from specodds.report.plots.framing import Band, framing
from specodds.report.verdicts import delta_symbol

LEVELS = tuple(float(chdtri(2, 1 - level)) for level in (0.6827, 0.9, 0.99))
"""The usual ones, for two parameters."""
_WORSE = 0.5
_OVERSHOOT = 0.03
_KINDS = (1, "emission", VERMILION), (-1, "absorption", BLUE)
_ROWS, _COLUMNS = 161, 500


def plot_norm_map(ax: Axes, result: LineSearch, *, band: Band | None = None, axis: str | None = None) -> None:
    """How much a line of each energy and norm improves the continuum's fit."""
    shown, band = framing(ax, result.continuum.analysis, axis, band)
    found = norm_map(result, band)
    hypothesis = result.hypothesis
    typical = np.median(np.abs(found.flux).max(axis=1)) / 2
    helpful = np.r_[found.flux[found.delta_statistic > LEVELS[0] / 2], -typical, typical]
    low, high = np.array([helpful.min(), helpful.max()]) + 0.12 * np.ptp(helpful) * np.array([-1, 1])
    low = 0.0 if hypothesis.is_factor else low
    # Norms are closer near zero, where a weak line beside a strong one needs them.
    norms = typical * np.sinh(np.linspace(np.arcsinh(low / typical), np.arcsinh(high / typical), _ROWS))
    delta = np.array([_between(*row, norms) for row in zip(found.flux, found.delta_statistic, strict=True)])
    places, delta = _refined(found, delta, shown)
    _contours(ax, result, places, norms, np.maximum(delta, 0) * np.sign(norms) * hypothesis.polarity)
    if np.nanmin(delta) < -_WORSE:
        ax.contour(places, norms, delta.T, [-_WORSE], colors=GREY, linewidths=0.4, linestyles="-")
    ax.plot([], [], color=GREY, lw=0.5, label=f"worse by {_WORSE}")
    ax.axhline(0, color="black", lw=0.5)
    ax.set_ylim(low, high)
    spec = hypothesis.norm.spec
    name, unit = (spec.name, spec.unit) if hypothesis.is_factor else ("Line flux", "photons/cm²/s")
    parameter_axis(ax.yaxis, name, unit, letters=24)
    _finish(ax, found, shown)


def plot_width_map(
    ax: Axes, result: LineSearch, *, band: Band | None = None, axis: str | None = None
) -> None:
    """How much the best line of each energy and width improves the continuum's fit."""
    shown, band = framing(ax, result.continuum.analysis, axis, band)
    found = width_map(result, band)
    frame = 1 + shown.redshift if isinstance(shown, RestFrame | Velocity) else 1.0
    known = found.width * frame / found.stretch[:, None]
    widths = np.linspace(known.min(), known[:, -1].min(), _ROWS // 2)
    roots = np.sign(found.norm) * np.sqrt(found.delta_statistic)  # smooth where the sign changes
    places, roots = _refined(
        found, np.array([_between(*row, widths) for row in zip(known, roots, strict=True)]), shown
    )
    unit, shown_widths = ("eV", 1e3 * widths) if widths[-1] < 1 else ("keV", widths)
    _contours(ax, result, places, shown_widths, roots * np.abs(roots))
    ax.set(ylim=shown_widths[[0, -1]], ylabel=f"Line width ({unit})")
    _finish(ax, found, shown)


def _between(known: Floats, values: Floats, wanted: Floats) -> Floats:
    """One energy's values on the rows of the figure. Beyond its points the fit is worse, or the line would
    absorb more than there is."""
    order = np.argsort(known)
    known, values = known[order], values[order]
    usable = np.isfinite(values) & np.r_[True, np.diff(known) > 0]
    if usable.sum() < 3:
        return np.full(len(wanted), np.nan)
    known = known[usable]
    within = np.clip(wanted, known[0], known[-1])
    values, after = values[usable], np.searchsorted(known, within).clip(1)
    low, high = np.sort([values[after - 1], values[after]], axis=0)
    # A peak may lie between two points, but the ringing of a spline must draw no contour.
    curve = np.clip(
        CubicSpline(known, values)(within), low - _OVERSHOOT * abs(low), high + _OVERSHOOT * abs(high)
    )
    return np.where(within == wanted, curve, np.minimum(curve, -2 * _WORSE))


def _refined(found: LineMap, values: Floats, axis: Axis) -> tuple[Floats, Floats]:
    """With energies in between, for round contours, and with nothing where the search has a gap."""
    count, steps = len(found.energy), np.diff(found.energy)
    parts = max(_COLUMNS // count, 2)
    nodes, fine = np.arange(count), np.linspace(0, count - 1, parts * (count - 1) + 1)
    gaps = steps > 4 * np.maximum(np.r_[steps[1:], 0], np.r_[0, steps[:-1]])
    unknown = np.isnan(values.sum(axis=1))
    hidden = np.r_[np.repeat(gaps | unknown[1:] | unknown[:-1], parts), False] & (fine % 1 > 1e-6)
    smooth = CubicSpline(nodes, np.nan_to_num(values))(fine)
    # A spline may overshoot, and no contour may show more than a fit gave.
    nearest = np.array([values[np.floor(fine).astype(int)], values[np.ceil(fine).astype(int)]])
    smooth = np.clip(smooth, nearest.min(axis=0), nearest.max(axis=0))
    return axis.at(np.interp(fine, nodes, found.energy)), np.where(hidden[:, None], np.nan, smooth)


def _contours(ax: Axes, result: LineSearch, places: Floats, heights: Floats, signed: Floats) -> None:
    """Beyond the usual levels, a strong line gets one for each further factor. The cross is the best."""
    top = np.nanmax(np.abs(signed), initial=0)
    further = (25.0, 100.0, 250.0) if top < 500 else 10.0 ** np.arange(2, 9)
    levels = [*LEVELS, *[level for level in further if level < top][-3:]]
    shades = np.linspace(0.2, 0.9, len(levels))
    for sign, kind, colour in _KINDS:
        if np.nanmax(sign * signed, initial=0) > levels[0]:
            fills = [to_rgba(colour, shade) for shade in shades]
            ax.contourf(places, heights, sign * signed.T, [*levels, 2 * max(top, levels[-1])], colors=fills)
            ax.contour(places, heights, sign * signed.T, levels, colors=colour, linewidths=0.4)
        if sign == result.hypothesis.polarity or not result.hypothesis.is_factor:
            ax.plot([], [], "s", color=colour, alpha=0.7, mew=0, label=kind)
    row, column = np.unravel_index(np.nan_to_num(np.abs(signed)).argmax(), signed.shape)
    ax.plot(places[row], heights[column], "+", color="black", ms=6, mew=0.9, clip_on=False)
    values = ", ".join(f"{level:.2f}" if level < 10 else f"{level:,.0f}" for level in levels)
    ax.plot([], [], ls="none", label=f"{delta_symbol(result.continuum)} = {values}")


def _finish(ax: Axes, found: LineMap, axis: Axis) -> None:
    energy_axis(ax, found.energy[0], found.energy[-1], axis)
    legend_above(ax)
