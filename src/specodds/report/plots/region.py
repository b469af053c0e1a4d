"""The figure of a profile or a joint region."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from specodds.exceptions import InputError
from specodds.frequentist.fitting import Fit
from specodds.frequentist.region_result import Level, Region
from specodds.report.numbers import percent
from specodds.report.plots import BLUE, COLOURS
from specodds.report.plots.axes import legend_above, parameter_axis
from specodds.report.verdicts import delta_symbol

_STYLES = ("-", "--", ":", "-.")


def plot_profile(ax: Axes, region: Region[Fit]) -> None:
    """The statistic against one parameter, with the levels."""
    if len(region.axes) != 1:
        raise InputError("This region has two parameters. Draw it with plot_contours.")
    (axis,) = region.axes
    ax.plot(axis.values, region.delta, color="black")
    for number, level in enumerate(region.levels):
        colour, style = _look(number)
        ax.axhline(level.delta, color=colour, linestyle=style, linewidth=1, label=_label(level))
    if region.shows_best_fit:
        ax.plot(region.fit[axis.name], 0, "+", color="black", markersize=12, clip_on=False, label="best fit")
    top = 1.5 * region.levels[-1].delta
    ax.set(ylim=(0, top if region.delta.min() < top else None), ylabel=delta_symbol(region.fit))
    _frame(ax, region)


def plot_contours(ax: Axes, region: Region[Fit]) -> None:
    """The joint region of two parameters, outlined at each level."""
    if len(region.axes) != 2:
        raise InputError("This is the profile of one parameter. Draw it with plot_profile.")
    across, up = region.axes
    # The square root is nearly straight between nodes, so its contours are the truer.
    heights = np.sqrt(np.minimum(region.delta, 100 * region.levels[-1].delta)).T
    for number, level in enumerate(region.levels):
        (colour, style), height = _look(number), np.sqrt(level.delta)
        ax.contourf(across.values, up.values, heights, [-1, height], colors=[BLUE], alpha=0.1)
        if heights.min() < height < heights.max():
            ax.contour(across.values, up.values, heights, [height], colors=[colour], linestyles=[style])
        ax.plot([], [], color=colour, linestyle=style, label=_label(level))
    best = region.fit[across.name], region.fit[up.name]
    # On a bound the mark lies on the frame, and would be cut in half.
    ax.plot(*best, "+", color="black", markersize=12, clip_on=not region.shows_best_fit, label="best fit")
    ax.set(yscale="log" if up.logarithmic else "linear", ylim=up.values[[0, -1]])
    parameter_axis(ax.yaxis, up.name, up.unit, letters=36)
    _frame(ax, region)


def draw(region: Region[Fit], figure: Figure) -> None:
    (plot_profile if len(region.axes) == 1 else plot_contours)(figure.subplots(), region)


def _frame(ax: Axes, region: Region[Fit]) -> None:
    across = region.axes[0]
    ax.set(xscale="log" if across.logarithmic else "linear", xlim=across.values[[0, -1]])
    parameter_axis(ax.xaxis, across.name, across.unit)
    if region.held and len(region.fit.free) > len(region.axes):
        ax.plot([], [], " ", label="other parameters held")
    if region.levels[-1].cut_by:
        ax.plot([], [], " ", label="* cut by a bound")
    legend_above(ax)


def _look(number: int) -> tuple[str, str]:
    return COLOURS[number % len(COLOURS)], _STYLES[number % len(_STYLES)]


def _label(level: Level) -> str:
    return f"{level.sigma:.3g}σ ({percent(level.probability)}){'*' * bool(level.cut_by)}"
