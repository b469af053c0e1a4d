"""The figures of a fit, with their captions."""

from specodds.frequentist.fitting import Fit
from specodds.report.blocks import Figures, Panel, Topic


def figures(fit: Fit) -> Figures:
    panel = spectrum_panel(fit)
    return Figures("Best fit", panel.draw, [panel], fit.analysis)


def spectrum_panel(fit: Fit, title: str = "Data, best fit and residuals") -> Panel:
    from specodds.report.plots.fit import draw

    return Panel(Topic.DATA, title, display_text(fit), lambda _, figure: draw(fit, figure), 4.3)


def display_text(fit: Fit, summed: bool = False) -> str:
    """How the points of a spectrum's figure were made."""
    from specodds.report.plots.display import displays_of

    displays = displays_of(fit, summed=summed)
    text = "Error bars are 1 σ."
    how = "Summed and rebinned" if displays[0].is_sum else "Rebinned"
    if any(display.is_sum or display.is_rebinned for display in displays):
        text = f"{how} for display only: the analysis used all {fit.statistic.bins:,} bins. {text}"
    if any(display.is_counted for display in displays):
        text += " A residual of counts is the signed root of its deviance."
    if any(display.bkg.any() for display in displays):
        text += " The background is not subtracted, but added to the model; its error is in the residuals."
    if any(display.statistic.background_treatment == "subtracted" for display in displays):
        text += " The background is subtracted."
    return text
