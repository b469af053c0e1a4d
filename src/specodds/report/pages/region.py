"""The report of a profile or a joint region."""

from functools import partial

from specodds.frequentist.fitting import Fit
from specodds.frequentist.region_result import Region
from specodds.report.pages.contents import Contents, Panel
from specodds.report.pages.fit import spectrum_panel
from specodds.report.plots.region import draw
from specodds.report.summary import Topic


def contents(region: Region[Fit]) -> Contents:
    title = "Profile" if len(region.axes) == 1 else "Confidence region"
    caption = "Each level is a rise of the statistic above the best fit, as the table gives it."
    if len(region.fit.free) > len(region.axes):
        caption += f" The other parameters were {'held' if region.held else 'refitted at each node'}."
    panels = [Panel(Topic.RESULT, title, caption, partial(draw, region), 4.0), spectrum_panel(region.fit)]
    return Contents(title, panels, region.fit.analysis)
