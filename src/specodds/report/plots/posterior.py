"""The figures of a posterior: marginals, joint regions, a corner of both, and the predicted spectrum."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from specodds.bayes.credible_region import Axis
from specodds.bayes.marginals import from_samples
from specodds.bayes.posterior import Posterior
from specodds.engine.blas import single_threaded_blas
from specodds.exceptions import InputError
from specodds.frequentist.fitting import Fit
from specodds.report.numbers import percent
from specodds.report.plots import BLUE, COLOURS, GREEN, SKY, VERMILION
from specodds.report.plots.axes import grid, label_lowest, legend_above, parameter_axis, plot_each, stacked
from specodds.report.plots.display import displays_of
from specodds.report.plots.framing import framing
from specodds.report.plots.spectrum import plot_residuals, plot_spectrum

_MOST_IN_CORNER, _PREDICTIONS, _PREDICTED_BINS = 12, 400, 4_000_000


def plot_marginal(ax: Axes, result: Posterior, name: str) -> None:
    """The density from the samples with its highest-density set shaded, and any by other methods."""
    axis = result.axis(name)
    pieces = result.summaries[axis.name].highest_density
    bins = 200 if len(pieces) > 1 else 50
    sampled, edges = from_samples(axis, result.draws[axis.name], bins), axis.points(bins + 1)
    # On a logarithmic axis, areas are probabilities only if the density is that of the logarithm.
    height = sampled.density * sampled.values**axis.logarithmic
    ax.stairs(height, edges, color=BLUE, label="samples")
    for piece in pieces:
        label = f"{percent(result.level)} set" if piece is pieces[0] else None
        ax.stairs(
            height, np.clip(edges, piece.lower, piece.upper), fill=True, color=SKY, alpha=0.5, label=label
        )
    for other in result.marginals:
        if other.name == axis.name and other.method != "samples":
            colour, style = (VERMILION, "--") if other.method == "laplace" else (GREEN, "-")
            curve = other.density * other.values**axis.logarithmic
            ax.plot(other.values, curve, style, color=colour, lw=1, label=other.method)
    ax.set(yticks=[], ylim=(0, 1.2 * height.max()), ylabel="Posterior density")
    _label(ax, "x", result, axis)


def plot_region(
    ax: Axes, result: Posterior, x: str, y: str, level: Sequence[float] = (0.6827, 0.9545)
) -> None:
    """The joint credible regions of two parameters, and the mode."""
    region = result.region(x, y, level=level)
    heights = np.unique(np.r_[region.thresholds, 2 * region.density.max()])
    shades = [(BLUE, alpha) for alpha in np.linspace(0.2, 0.6, len(heights) - 1)]
    ax.contourf(region.x, region.y, region.density.T, heights, colors=shades)
    ax.contour(region.x, region.y, region.density.T, heights[:-1], colors=BLUE, linewidths=0.6)
    ax.plot(*(result.summaries[axis.name].mode for axis in region.axes), "+", color=VERMILION)
    _label(ax, "x", result, region.axes[0])
    _label(ax, "y", result, region.axes[1])


def plot_corner(axes: Any, result: Posterior, names: Sequence[str] | None = None) -> None:
    """Marginals on the diagonal of a square array of `axes`, and joint regions below it."""
    names, axes = result.listed if names is None else names, np.atleast_2d(axes)
    if axes.shape != (len(names),) * 2:
        raise InputError(f"{len(names)} parameters need as many rows and columns of axes, not {axes.shape}.")
    for (row, column), ax in np.ndenumerate(axes):
        if column > row:
            ax.set_axis_off()
            continue
        if column == row:
            plot_marginal(ax, result, names[row])
        else:
            plot_region(ax, result, names[column], names[row])
        ax.tick_params(labelsize="small", labelbottom=row == len(names) - 1, labelleft=column == 0)
        ax.tick_params(axis="x", labelrotation=45)
        ax.set_xlabel(ax.get_xlabel() * (row == len(names) - 1), fontsize="x-small")
        ax.set_ylabel(ax.get_ylabel() * (column == 0), fontsize="x-small")


def plot_predictive(ax: Axes, result: Posterior, level: float = 0.9) -> None:
    """The data, the model at the mode, and the band in which new data would fall."""
    problem, rng = result.density.problem, result.runner.rng("predicted spectra")
    # Fewer for a calorimeter, whose spectra would fill the memory.
    count = int(np.clip(_PREDICTED_BINS // problem.bins, 60, _PREDICTIONS))
    plot_spectrum(ax, at_mode(result), labels=("mode", ""))
    shown, band = framing(ax, result.analysis)
    with single_threaded_blas():
        x = rng.choice(result.samples.reshape(-1, len(result.free)), count)
        drawn = problem.draw(rng, problem.predict(x)[:, 0], problem.background(result.x), x)
        predicted = drawn[:, 0, : problem.bins]
    for number, display in enumerate(displays_of(at_mode(result), band, axis=shown)):
        totals = display.share(predicted.T)
        (energy, low), (_, high) = map(
            display.steps, np.quantile(totals, [0.5 - level / 2, 0.5 + level / 2], axis=1)
        )
        label = None if number else f"{percent(level)} of predicted data"
        ax.fill_between(energy, low, high, color=COLOURS[number % len(COLOURS)], alpha=0.2, lw=0, label=label)
    legend_above(ax)


def at_mode(result: Posterior) -> Fit:
    problem = result.density.problem
    return Fit(result.analysis, problem, result.x, float(problem.value(result.x[None])[0]))


def drawn_names(result: Posterior) -> list[str]:
    return [*result.listed, *(quantity.name for quantity in result.quantities)]


def draw_marginals(result: Posterior, figure: Figure, names: list[str]) -> None:
    plot_each(figure, plot_marginal, result, names, columns=2)


def draw_pairs(result: Posterior, figure: Figure, names: list[str], count: int) -> None:
    """The joint regions of the `count` pairs whose ranks are the most correlated."""
    correlation = np.abs(np.corrcoef([result[name].argsort().argsort() for name in names]))
    pairs = sorted(combinations(range(len(names)), 2), key=lambda pair: -correlation[pair])
    for ax, (x, y) in zip(grid(figure, count), pairs, strict=False):
        plot_region(ax, result, names[x], names[y])
        ax.tick_params(labelsize="small")
        for axis in (ax.xaxis, ax.yaxis):
            axis.label.set_fontsize("small")


def draw_predictive(result: Posterior, figure: Figure) -> None:
    _fill_predictive(stacked(figure, (3, 1)), result)


def _fill_predictive(axes: Sequence[Axes], result: Posterior) -> None:
    """The predicted spectrum above the residuals."""
    plot_predictive(axes[0], result)
    plot_residuals(axes[1], at_mode(result))
    label_lowest(axes)


def draw(result: Posterior, figure: Figure) -> None:
    names = drawn_names(result)
    shown = names[:_MOST_IN_CORNER]
    side = max(1.6 * len(shown) + 1.2, 5.5)
    figure.set_size_inches(side + 6, side)
    halves = figure.add_gridspec(1, 2, width_ratios=(side, 6))
    left, right = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    corner = left.subplots(len(shown), len(shown), squeeze=False)
    plot_corner(corner, result, shown)
    title = "Regions hold 68.3% and 95.4%\n+ is the mode" if len(shown) > 1 else ""
    title += f"\nThe first {len(shown)} of {len(names)} parameters" * (shown != names)
    look: dict[str, Any] = {"title_fontsize": "small", "fontsize": "small", "frameon": False}
    left.legend(*corner[0, 0].get_legend_handles_labels(), loc="upper right", title=title, **look)
    rows = right.add_gridspec(3, height_ratios=(3, 1, max(0.75 * (side - 5.5), 1e-3)))
    top = right.add_subplot(rows[0])
    top.tick_params(labelbottom=False)
    _fill_predictive([top, right.add_subplot(rows[1], sharex=top)], result)


def _label(ax: Axes, which: str, result: Posterior, axis: Axis) -> None:
    scale = "log" if axis.logarithmic else "linear"
    ax.set(**{f"{which}scale": scale, f"{which}lim": (axis.lower, axis.upper)})
    parameter_axis(getattr(ax, f"{which}axis"), axis.name, result.unit(axis.name), letters=24, ticks=4)
