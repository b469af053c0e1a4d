"""The report of a posterior. A corner plot is too fine for a phone, so its parts are drawn apart."""

from itertools import combinations

import numpy as np
from matplotlib.figure import Figure

from specodds.bayes.posterior import Posterior
from specodds.report.numbers import percent
from specodds.report.pages.contents import Contents, Panel
from specodds.report.pages.fit import display_text
from specodds.report.plots import posterior as plots
from specodds.report.plots.axes import grid, shared_legend, stacked
from specodds.report.summary import Topic

_MOST_MARGINALS, _MOST_PAIRS = 16, 4


def contents(result: Posterior) -> Contents:
    names = plots.drawn_names(result)
    predictive = Panel(
        Topic.DATA,
        "Data, and what the posterior predicts",
        f"Residuals are against the mode. {display_text(plots.at_mode(result))}",
        lambda figure: plots.fill_predictive(stacked(figure, (3, 1)), result),
        4.4,
    )
    panels = [predictive, _marginals(result, names), *([_regions(result, names)] if names[1:] else [])]
    return Contents("Posterior", panels, result.analysis)


def _marginals(result: Posterior, names: list[str]) -> Panel:
    shown = names[:_MOST_MARGINALS]

    def draw(figure: Figure) -> None:
        for place, (ax, name) in enumerate(
            zip(grid(figure, len(shown), min(len(shown), 2)), shown, strict=True)
        ):
            plots.plot_marginal(ax, result, name)
            ax.set_ylabel("" if place % 2 else ax.get_ylabel())
        shared_legend(figure)

    caption = f"The shaded set is the shortest that holds {percent(result.level)}."
    caption += f" These are the first {len(shown)} of {len(names)}." * (shown != names)
    return Panel(Topic.POSTERIOR, "Each parameter alone", caption, draw, 0.4 + 2.0 * -(-len(shown) // 2))


def _regions(result: Posterior, names: list[str]) -> Panel:
    ranks = {name: result[name].argsort().argsort().astype(float) for name in names[:_MOST_MARGINALS]}
    pairs = sorted(
        combinations(ranks, 2), key=lambda pair: -abs(np.corrcoef(ranks[pair[0]], ranks[pair[1]])[0, 1])
    )
    shown = pairs[:_MOST_PAIRS]

    def draw(figure: Figure) -> None:
        for ax, pair in zip(grid(figure, len(shown), min(len(shown), 2)), shown, strict=True):
            plots.plot_region(ax, result, *pair)
            ax.tick_params(labelsize="small")
            for axis in (ax.xaxis, ax.yaxis):
                axis.label.set_fontsize("small")

    caption = "The regions hold 68.3% and 95.4%, and the cross is the mode."
    caption += f" These are the {len(shown)} most correlated pairs." * (shown != pairs)
    return Panel(Topic.POSTERIOR, "Parameters in pairs", caption, draw, max(2.5 * -(-len(shown) // 2), 3))
