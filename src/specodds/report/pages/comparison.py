"""The report of a comparison."""

from functools import partial

from specodds.comparison.compare import Comparison
from specodds.report.pages.contents import Contents, Panel, on_axes
from specodds.report.pages.fit import display_text
from specodds.report.plots.comparison import draw_models, has_null_distribution, plot_null_distribution
from specodds.report.summary import Topic


def contents(result: Comparison) -> Contents:
    draw = partial(draw_models, result)
    panels = [Panel(Topic.DATA, "Data, both fits and their residuals", display_text(result.null), draw, 5.4)]
    if has_null_distribution(result):
        caption = (
            "How much the alternative improves the fit when the null is true. The p-value is the area beyond "
            "the data's value."
        )
        panels.append(
            Panel(Topic.NULL, "The null distribution", caption, on_axes(plot_null_distribution, result))
        )
    return Contents("Which model?", panels, result.null.analysis)
