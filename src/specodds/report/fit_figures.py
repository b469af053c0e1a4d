"""The figures of a fit, with their captions."""

from collections.abc import Callable, Iterator
from functools import partial

from specodds.frequentist.fitting import Fit
from specodds.report.blocks import Figures, Panel, Topic, on_axes
from specodds.report.summary import listed


def figures(fit: Fit) -> Figures:
    panel = spectrum_panel(fit)
    return Figures("Best fit", panel.draw, [panel, *source_panels(fit)], fit.analysis)


def spectrum_panel(fit: Fit, title: str = "Data, best fit and residuals") -> Panel:
    from specodds.report.plots.fit import draw

    return Panel(Topic.DATA, title, display_text(fit), lambda _, figure: draw(fit, figure), 4.3)


def source_panels(fit: Fit) -> Iterator[Panel]:
    """The figures of the source alone, for a paper. A report has them only if they are asked for."""
    from specodds.report.plots import unfolded

    def panel(name: str, title: str, caption: str, plot: Callable[..., object], height: float) -> Panel:
        caption += " Any background is subtracted, and error bars are 1 σ. Bins are joined for display only."
        return Panel(Topic.DATA, title, caption, on_axes(lambda ax, _: plot(ax, fit)), height, name, "saved")

    yield panel("ratio", "Ratio to the model", "The data over the model's counts.", unfolded.plot_ratio, 2.8)
    caption = "The model has no line components, so all of it is the continuum."
    if lines := unfolded.line_names(fit):
        left_out = listed(lines) if len(lines) < 4 else f"its {len(lines)} lines"
        caption = f"The continuum is the best fit with {left_out} left out, and is not refitted."
    plot = partial(unfolded.plot_ratio, continuum=True)
    yield panel("continuum-ratio", "Ratio to the continuum", caption, plot, 3.2)
    caption = (
        "These points depend on the model: each is the data times the model's photons over its counts, so "
        "they take on its narrow features. They are no evidence for a line."
    )
    for power, title in enumerate(("photons", "E F(E)", "E²F(E)") if unfolded.can_unfold(fit) else ()):
        unfold = partial(unfolded.plot_unfolded, power=power)
        yield panel(f"{'e' * power}ufspec", f"The unfolded spectrum, as {title}", caption, unfold, 3.8)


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
