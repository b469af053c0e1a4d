"""The report of a line search."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from specodds.lines.limits import BOUND_LEVEL
from specodds.lines.result import LineSearch
from specodds.report.numbers import plain, with_error
from specodds.report.pages.contents import Contents, Panel, on_axes
from specodds.report.pages.fit import display_text, spectrum_panel
from specodds.report.plots import lines as plots
from specodds.report.plots.display import displays_of
from specodds.report.summary import Topic, listed
from specodds.report.verdicts import delta_symbol, p_clause

_SHARP = 200
"""The ΔC from which a line's energy may be known better than a table's bins."""


def contents(result: LineSearch) -> Contents:
    panels = [*_spectra(result)]
    if searched := plots.is_searched(result):
        panels.append(_scan(result))
    if result.null or result.predictive:
        panels.append(_null(result))
    if result.odds and searched:
        caption = (
            "Given that there is exactly one line, and given the priors. It does not say that there is one."
        )
        if result.candidates[0].delta_statistic > _SHARP and result.hypothesis.on_tables:
            caption += " A flat top is one bin of the table, inside which no line can be placed."
        draw = on_axes(plots.plot_location, result)
        panels.append(Panel(Topic.LOCATION, "The posterior of the line's energy", caption, draw, 2.2))
    if result.odds and result.odds.variations:
        caption = "Each row changes one prior. Positive values favour a line; 2.3 is odds of 10 to 1."
        draw, height = on_axes(plots.plot_prior_sensitivity, result), 0.9 + 0.25 * len(result.odds.variations)
        panels.append(
            Panel(Topic.PRIORS, "How much the Bayes factor owes to the priors", caption, draw, height)
        )
    if result.limits and searched:
        panels.append(_limits(result))
    return Contents("Is there a line?", panels, result.continuum.analysis)


def _spectra(result: LineSearch) -> Iterator[Panel]:
    best, height = result.candidates[0], 4.3 + 1.1 * result.candidates[0].significant
    residuals = (
        "without and with the significant peaks" if best.significant else "against the continuum alone"
    )
    caption = f"Residuals are {residuals}. {display_text(result.continuum, summed=True)}"
    yield Panel(Topic.DATA, "Data and continuum", caption, partial(plots.draw_spectrum, result), height)
    band, whole = plots.close_up(result), result.continuum.analysis.band
    if best.delta_statistic and 0 < band[1] - band[0] < 0.7 * (whole[1] - whole[0]):
        yield Panel(
            Topic.DATA,
            f"Around the best candidate, at {result.scan.energy_text(best.energy)} keV",
            "The same on a linear scale, binned for display only. Counts are at their channels' "
            "nominal energies, which may lie a little off the line's own.",
            partial(plots.draw_spectrum, result, band=band),
            height - 0.4,
        )
    if displays_of(result.continuum, summed=True)[0].offsets[1:]:
        yield spectrum_panel(result.final, "Each spectrum on its own")


def _scan(result: LineSearch) -> Panel:
    symbol, levels = delta_symbol(result.continuum), plots.thresholds(result)
    caption = (
        f"{symbol} is how much one line improves the continuum's fit, and the dot is the best candidate. "
        "The local level holds only for an energy that was known beforehand. "
    )
    if levels:
        reached = listed([f"{level:.1f} for {sigma} σ" for sigma, level in levels.items()])
        caption += f"Once the search is counted, a peak needs {reached}, by simulation."
    else:
        caption += "There are too few simulations to draw the global levels, which lie higher."
    if result.scan.width is not None and np.ptp(result.scan.width):
        caption += " Thin curves are for wider lines."
    return Panel(Topic.SCAN, "The scan", caption, on_axes(plots.plot_scan, result))


def _null(result: LineSearch) -> Panel:
    sample, p = result.null or result.predictive, result.candidates[0].significance or result.predictive_p
    assert sample and p
    caption = (
        f"Each of {len(sample.delta):,} spectra was drawn from the continuum and then treated as the data "
        f"were. The chance of reaching the data's value is {p_clause(p)}."
    )
    if sample.weights is not None:
        caption += " They were importance-sampled to reach the tail, and are weighted back to the null."
    return Panel(Topic.NULL, "The null distribution", caption, on_axes(plots.plot_null_distribution, result))


def _limits(result: LineSearch) -> Panel:
    limits = result.limits[0]
    power = (
        f"probability {with_error(*limits.power)}"
        if np.isfinite(limits.power.value)
        else "the power asked for"
    )
    caption = (
        f"The bound ends the {BOUND_LEVEL:.0%} interval, and follows this spectrum's noise. The limit is the "
        f"faintest line that the search finds with {power}, at a false-alarm rate "
        f"of {plain(limits.alpha, 3)}. Both are for the narrowest line searched, before any absorption acts "
        "on it."
    )
    if any(np.diff(each.track).any() or np.isnan(each.upper_limit).any() for each in result.limits):
        caption += " In a gap there is no limit: it holds an accepted line, or no line there could be found."
    title = f"What {'further ' * result.candidates[0].significant}line could hide at each energy"
    return Panel(Topic.LIMITS, title, caption, on_axes(plots.plot_limits, result))
