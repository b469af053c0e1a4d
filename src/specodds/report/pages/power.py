"""The report of a power study."""

from specodds.comparison.power import Power
from specodds.report.pages.contents import Contents, Panel, on_axes
from specodds.report.pages.fit import spectrum_panel
from specodds.report.plots.power import plot_distributions, plot_exposure, plot_strength
from specodds.report.summary import Topic


def contents(result: Power) -> Contents:
    caption = (
        "Beyond the threshold the null is rejected. The shaded areas are the false-alarm rate α and the "
        "power 1 − β."
    )
    panels = [
        Panel(Topic.RESULT, "The test under both models", caption, on_axes(plot_distributions, result)),
        spectrum_panel(result.null, "Data, the null's best fit and residuals"),
    ]
    for curve, plot, varied, scaled in (
        (result.by_strength, plot_strength, "signal", "The difference between the two models' spectra"),
        (result.by_exposure, plot_exposure, "exposure", "The exposure of each spectrum"),
    ):
        if curve.factor:
            caption = f"{scaled} is scaled by the factor. Error bars are Monte Carlo errors."
            panels.append(
                Panel(Topic.POWER, f"Power against the {varied}", caption, on_axes(plot, result), 2.6)
            )
    return Contents("Power of the test", panels, result.null.analysis)
