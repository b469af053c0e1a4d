"""What figures share: energy axes, labels with units, legends that hide no data, and thinned curves."""

import math
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from specodds.arrays import Floats
from specodds.data.axis import ENERGY, RestFrame
from specodds.data.axis import Axis as SpectralAxis
from specodds.report.numbers import plain
from specodds.report.plots import literal
from specodds.report.plots.ticks import label_plainly

_MOST_VERTICES = 2000
_LETTER, _HANDLE = 0.56, 3.3  # widths in a legend, in units of the font's size


def energy_axis(ax: Axes, lo: float, hi: float, shown: SpectralAxis = ENERGY) -> None:
    """From `lo` to `hi` keV, labelled with plain numbers. Energy is logarithmic over a wide band. Above a
    rest-frame axis, the top of a stack has the observed one."""
    lo, hi = shown.span(lo, hi)
    ax.set_xscale("log" if shown.is_logarithmic and lo > 0 and hi / lo > 4 else "linear")
    label_plainly(ax.xaxis)
    if lo < hi:
        ax.set_xlim(lo, hi if hi < math.inf else None)
    ax.set_xlabel(shown.label)
    cell = ax.get_subplotspec()
    if (
        isinstance(shown, RestFrame)
        and shown.redshift
        and not ax.child_axes
        and (not cell or cell.is_first_row())
    ):
        factor = shown.observed.at(1.0) / shown.at(1.0)
        top = ax.secondary_xaxis("top", functions=(lambda at: at * factor, lambda at: at / factor))
        top.set_xlabel(f"Observed {shown.observed.quantity} ({shown.unit})")
        label_plainly(top.xaxis)


def logarithmic_flux(
    ax: Axes, model: Floats, data: Floats, also: float = math.inf, depth: float = 30
) -> None:
    """A scale for the model, the data down to `depth` times below it, and `also` that height. It stays linear
    if the model is not positive."""
    model = model[np.isfinite(model)]
    if not len(model) or (lowest := model.min()) <= 0:
        return
    top = max(model.max(), np.nanmax(data, initial=0)) * 1.5
    bottom = min(np.clip(data[data > 0].min(initial=lowest) / 1.5, lowest / depth, lowest / 1.5), also)
    ax.set(yscale="log", ylim=(max(bottom, top * 1e-12), top))


def parameter_axis(axis: Axis, name: str, unit: str, *, letters: int = 48, ticks: int = 6) -> None:
    """Label an axis, in lines of at most so many `letters`. A linear one's power of ten joins its unit."""
    if axis.get_scale() == "linear":
        size = max(map(abs, axis.get_view_interval()))
        power = 0 if not size or 1e-2 <= size < 1e5 else math.floor(math.log10(size))
        axis.set_major_locator(MaxNLocator(ticks, steps=(1, 2, 2.5, 5, 10), min_n_ticks=3))
        axis.set_major_formatter(
            FuncFormatter(lambda value, _: plain(round(value / 10.0**power, 12) + 0.0, 10).replace("-", "−"))
        )
        if power:
            own = re.match(r"1e(\d+) ", unit)
            unit = f"1e{power + int(own[1])} {unit[own.end() :]}" if own else f"1e{power} {unit}".strip()
    else:
        axis.set_minor_formatter(NullFormatter())
    unit = unit.replace("1 keV", "1\N{NO-BREAK SPACE}keV")
    parts = [name, f"({unit})"] if unit else [name]
    if len(" ".join(parts)) <= letters:
        parts = [" ".join(parts)]
    lines = [line for part in parts for line in textwrap.wrap(part, letters, break_long_words=False)]
    axis.set_label_text("\n".join(literal(line.replace("\N{NO-BREAK SPACE}", " ")) for line in lines))


def legend_above(ax: Axes) -> None:
    """Outside the frame, where it hides nothing."""
    if labels := ax.get_legend_handles_labels()[1]:
        layout = _layout(labels, 72 * ax.bbox.width / ax.figure.dpi)
        if ax.child_axes:  # the observed axis
            ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), borderaxespad=4, borderpad=0.1, **layout)
        else:
            ax.legend(loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0.1, borderpad=0.1, **layout)


def grid(figure: Figure, count: int, columns: int = 2) -> list[Axes]:
    columns = min(count, columns)
    return [figure.add_subplot(math.ceil(count / columns), columns, place + 1) for place in range(count)]


def plot_each(figure: Figure, plot: Callable[..., None], result: Any, names: list[str], columns: int) -> None:
    """A grid of `plot(ax, result, name)`, with one legend, and one label for each row."""
    entries: dict[str, Artist] = {}
    for place, (ax, name) in enumerate(zip(grid(figure, len(names), columns), names, strict=True)):
        plot(ax, result, name)
        ax.set_ylabel("" if place % columns else ax.get_ylabel())
        handles, labels = ax.get_legend_handles_labels()
        entries |= zip(labels, handles, strict=True)
    layout = _layout(list(entries), 0.95 * 72 * figure.get_figwidth())
    figure.legend(entries.values(), entries, loc="outside upper center", **layout)


def stacked(figure: Figure, heights: Sequence[float]) -> list[Axes]:
    """Axes above one another, with one energy axis. `label_lowest` finishes them."""
    return list(figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0])


def label_lowest(axes: Sequence[Axes]) -> None:
    for ax in axes[:-1]:
        ax.set_xlabel("")
    axes[0].figure.align_ylabels(axes)


def thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """A long curve by the lowest and highest point of each stretch, so that no peak or gap is lost."""
    if len(x) <= _MOST_VERTICES:
        return x, y
    step = math.ceil(2 * len(x) / _MOST_VERTICES)
    rows = np.pad(y, (0, -len(y) % step), "edge").reshape(-1, step)
    extremes = np.array([np.nan_to_num(sign * rows, nan=np.inf).argmin(axis=1) for sign in (1, -1)])
    gaps = np.flatnonzero(np.diff(np.isnan(y), prepend=False))
    kept = np.unique(np.r_[0, (extremes + step * np.arange(len(rows))).ravel(), gaps, len(y) - 1])
    return x[kept], y[kept]


def _layout(labels: Sequence[str], points: float) -> dict[str, Any]:
    """As few rows as fit a width."""
    room = points / FontProperties(size="small").get_size_in_points()
    widths = np.array([_HANDLE + _LETTER * len(label) for label in labels])
    fitting = [
        n for n in range(1, len(labels) + 1) if sum(c.max() for c in np.array_split(widths, n)) <= room
    ]
    return {
        "ncols": min(fitting, key=lambda n: -(-len(labels) // n), default=1),
        "frameon": False,
        "fontsize": "small",
        "handlelength": 1.7,
        "handletextpad": 0.5,
        "columnspacing": 1.1,
        "labelspacing": 0.3,
    }
