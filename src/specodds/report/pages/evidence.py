"""The report of an evidence."""

from specodds.bayes.evidence import Evidence
from specodds.report.pages.contents import Contents, Panel, on_axes
from specodds.report.pages.fit import spectrum_panel
from specodds.report.plots.evidence import plot_methods
from specodds.report.summary import Topic


def contents(result: Evidence) -> Contents:
    count = len(result.methods)
    panels = [spectrum_panel(result.fit)]
    if count > 1:
        caption = "Reliable methods should agree within their errors. The table has each value."
        draw = on_axes(plot_methods, result)
        panels.append(Panel(Topic.RESULT, "The methods side by side", caption, draw, 1.4 + 0.28 * count))
    return Contents("Evidence", panels, result.analysis)
