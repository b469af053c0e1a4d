"""The report of a ranking of models."""

from specodds.bayes.ranking import Ranking
from specodds.report.pages.contents import Contents, Panel, on_axes
from specodds.report.pages.fit import spectrum_panel
from specodds.report.plots.ranking import plot_ranking
from specodds.report.summary import Topic


def contents(result: Ranking) -> Contents:
    fit = result.best.fit
    caption = "Each model against the most probable. P is its posterior probability."
    panels = [
        Panel(
            Topic.RESULT,
            "Bayes factors",
            caption,
            on_axes(plot_ranking, result),
            1 + 0.45 * len(result.models),
        ),
        spectrum_panel(fit, f"Data, the best fit of model {result.models[0].number} and residuals"),
    ]
    return Contents("Which model?", panels, fit.analysis)
