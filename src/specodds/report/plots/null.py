"""A statistic's distribution under the null, beside the data's value."""

import numpy as np
from matplotlib.axes import Axes

from specodds.arrays import Floats
from specodds.inference.null_sample import NullSample
from specodds.report.plots import BLUE, GREEN, VERMILION
from specodds.report.plots.axes import legend_above


def null_edges(samples: list[NullSample], top: float = 1.0) -> Floats:
    """Bins that hold the `samples`, and reach at least from 0 to `top`."""
    values = np.concatenate([[0.0, top], *(sample.delta[np.isfinite(sample.delta)] for sample in samples)])
    count = np.clip(np.sqrt(min((len(sample.delta) for sample in samples), default=1e4)), 15, 50)
    return np.linspace(values.min(), values.max(), int(count) + 1)


def plot_samples(ax: Axes, edges: Floats, null: NullSample | None, predictive: NullSample | None) -> None:
    for sample, label, look in (
        (null, "from the best fit", {"color": BLUE, "fill": True, "alpha": 0.45}),
        (predictive, "from the posterior", {"color": GREEN, "baseline": None, "lw": 1.2}),
    ):
        if sample:
            # Summed bin by bin: `histogram` differences a running sum, which loses the tail's tiny weights.
            places = np.clip(np.searchsorted(edges, sample.delta, "right") - 1, 0, len(edges) - 2)
            weights = np.isfinite(sample.delta) * (1.0 if sample.weights is None else sample.weights)
            totals = np.bincount(places, weights, len(edges) - 1)
            ax.stairs(totals / len(sample.delta) / np.diff(edges), edges, label=f"simulated {label}", **look)


def mark_observed(ax: Axes, edges: Floats, observed: float, label: str) -> None:
    """Finish the figure. A value far from the distribution gets an arrow, so that its shape stays visible."""
    low, high = edges[0], edges[-1]
    if low - (high - low) <= observed <= high + (high - low):
        ax.axvline(observed, color=VERMILION, label=f"the data: {observed:.1f}")
    else:
        side, marker = (1, ">") if observed > high else (0, "<")
        text = f"the data: {observed:.1f}, off the scale"
        ax.plot(side, 0.5, marker, color=VERMILION, transform=ax.transAxes, clip_on=False, label=text)
    ax.set(xlabel=label, ylabel="Probability density", yscale="log")
    legend_above(ax)
