"""The report of a fit."""

from functools import partial

from specodds.frequentist.fitting import Fit
from specodds.report.pages.contents import Contents, Panel
from specodds.report.plots.display import displays_of
from specodds.report.plots.fit import draw
from specodds.report.summary import Topic


def display_text(fit: Fit, summed: bool = False) -> str:
    """How the points of a spectrum's figure were made."""
    displays = displays_of(fit, summed=summed)
    text = "Error bars are 1 σ."
    how = "Summed and rebinned" if displays[0].offsets[1:] else "Rebinned"
    if any(display.offsets[1:] or display.is_rebinned for display in displays):
        text = f"{how} for display only: the analysis used all {fit.statistic.bins:,} bins. {text}"
    if any(display.is_counted for display in displays):
        text += " A residual of counts is the signed root of its deviance."
    if any(display.bkg.any() for display in displays):
        text += " The background is not subtracted, but added to the model; its error is in the residuals."
    if any(display.statistic.background_treatment == "subtracted" for display in displays):
        text += " The background is subtracted."
    return text


def spectrum_panel(fit: Fit, title: str = "Data, best fit and residuals") -> Panel:
    return Panel(Topic.DATA, title, display_text(fit), partial(draw, fit), 4.3)


def contents(fit: Fit) -> Contents:
    return Contents("Best fit", [spectrum_panel(fit)], fit.analysis)
