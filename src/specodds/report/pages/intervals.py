"""The report of confidence intervals."""

from functools import partial

from specodds.frequentist.fitting import Fit
from specodds.frequentist.intervals.result import Intervals
from specodds.report.pages.contents import Contents, Panel
from specodds.report.pages.fit import spectrum_panel
from specodds.report.plots.intervals import draw_profiles, drawn_names
from specodds.report.summary import Topic


def contents(result: Intervals[Fit]) -> Contents:
    count = len(drawn_names(result))
    profiles = Panel(
        Topic.PROFILES,
        "Each profile, with its interval",
        "The rise of the statistic, with all other parameters refitted. Where it follows the dotted "
        "parabola, the covariance describes it.",
        partial(draw_profiles, result, columns=min(count, 2)),
        0.7 + 2.2 * -(-count // 2),
    )
    panels = [spectrum_panel(result.fit), profiles]
    return Contents("Confidence intervals", panels, result.fit.analysis)
