"""The figures of a line search, with their captions."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from specodds.lines.limits import BOUND_LEVEL
from specodds.lines.maps import can_map, width_names
from specodds.lines.result import LineSearch
from specodds.report.blocks import Figures, Panel, Topic, on_axes
from specodds.report.fit_figures import display_text, source_panels, spectrum_panel
from specodds.report.numbers import plain, with_error
from specodds.report.summary import listed
from specodds.report.verdicts import delta_symbol, p_clause

_SHARP = 200  # the ΔC from which a line's energy may be known better than a table's bins


def figures(result: LineSearch) -> Figures:
    from specodds.report.plots.lines import draw

    return Figures("Is there a line?", draw, _panels(result), result.continuum.analysis)


def _panels(result: LineSearch) -> Iterator[Panel]:
    from specodds.report.plots import lines as plots
    from specodds.report.plots.display import displays_of

    best, odds, searched = result.candidates[0], result.odds, plots.is_searched(result)
    quantity = result.scan.axis.quantity
    against = "without and with the significant peaks" if best.significant else "against the continuum alone"
    caption = f"Residuals are {against}. {display_text(result.continuum, summed=True)}"
    height = 4.3 + 1.1 * best.significant
    yield Panel(Topic.DATA, "Data and continuum", caption, plots.draw_spectrum, height)
    band, whole = plots.close_up(result), result.continuum.analysis.band
    if best.delta_statistic and 0 < band[1] - band[0] < 0.7 * (whole[1] - whole[0]):
        title = f"Around the best candidate, at {best.place_text(result.scan)}"
        caption = (
            "The same on a linear scale, binned for display only. Counts are at their channels' "
            "nominal energies, which may lie a little off the line's own."
        )
        yield Panel(
            Topic.DATA, title, caption, partial(plots.draw_spectrum, band=band), height - 0.4, "close-up"
        )
    if displays_of(result.continuum, summed=True)[0].is_sum:
        yield spectrum_panel(result.final, "Each spectrum on its own")._replace(name="spectra")
    for panel in source_panels(result.final):
        if panel.name == "continuum-ratio":
            kept: Any = "everywhere" if best.significant else panel.kept
            caption, draw = panel.caption + _labels_caption(result), on_axes(plots.plot_continuum_ratio)
            panel = panel._replace(caption=caption, draw=draw, kept=kept, height=3.5)
        yield panel
    if searched:
        caption = _scan_caption(result, plots.thresholds(result))
        yield Panel(Topic.SCAN, "The scan", caption, on_axes(plots.plot_scan), 3.5)
        yield from _map_panels(result)
    if result.null or result.predictive:
        draw = on_axes(plots.plot_null_distribution)
        yield Panel(Topic.NULL, "The null distribution", _null_caption(result), draw)
    if odds and searched:
        caption = (
            "Given that there is exactly one line, and given the priors. It does not say that there is one."
        )
        if best.delta_statistic > _SHARP and result.hypothesis.on_tables:
            caption += " A flat top is one bin of the table, inside which no line can be placed."
        draw = on_axes(plots.plot_location)
        yield Panel(Topic.LOCATION, f"The posterior of the line's {quantity}", caption, draw, 2.2)
    if odds and odds.variations:
        caption = "Each row changes one prior. Positive values favour a line; 2.3 is odds of 10 to 1."
        draw, height = on_axes(plots.plot_prior_sensitivity), 0.9 + 0.25 * len(odds.variations)
        yield Panel(Topic.PRIORS, "How much the Bayes factor owes to the priors", caption, draw, height)
    if result.limits and searched:
        title = f"What {'further ' * best.significant}line could hide at each {quantity}"
        yield Panel(Topic.LIMITS, title, _limits_caption(result), on_axes(plots.plot_limits))


def _map_panels(result: LineSearch) -> Iterator[Panel]:
    from specodds.report.plots.maps import plot_norm_map, plot_width_map

    if not can_map(result):
        return
    caption = (
        "Contours of how much one line improves the fit, with the continuum refitted at each point; the "
        "cross is the best. The first three are the customary 68%, 90% and 99% for two parameters. They do "
        "not count the search, so noise alone often reaches them."
    )
    if result.hypothesis.is_factor:
        caption += " The strength stops where the factor saturates, which may cut the contours off."
    elif result.candidates[0].significant:
        caption += " A strong line that the continuum lacks makes false ones of the other sign beside it."
    maps = [("norm", plot_norm_map, " The line has the best candidate's width.")]
    maps += [("width", plot_width_map, " The norm is fitted too.")] * bool(width_names(result.hypothesis))
    for name, plot, more in maps:
        title = f"{delta_symbol(result.continuum)} over the line's energy and {name}"
        yield Panel(Topic.SCAN, title, caption + more, on_axes(plot), 3.6, f"map-{name}", "on request")


def _labels_caption(result: LineSearch) -> str:
    named = any(candidate.accepted and candidate.identifications for candidate in result.candidates)
    doubted = any(candidate.significant and not candidate.accepted for candidate in result.candidates)
    return " A name is only the likeliest of a short list." * named + (
        " Brackets mark a significant peak that is not accepted as a line." * doubted
    )


def _scan_caption(result: LineSearch, levels: dict[int, float]) -> str:
    caption = (
        f"{delta_symbol(result.continuum)} is how much one line improves the continuum's fit. The local "
        "level holds only for an energy that was known beforehand. "
    )
    if levels:
        reached = listed([f"{level:.1f} for {sigma} σ" for sigma, level in levels.items()])
        caption += f"Once the search is counted, a peak needs {reached}, by simulation."
    else:
        caption += "There are too few simulations to draw the global levels, which lie higher."
    caption += _labels_caption(result)
    if result.scan.width is not None and np.ptp(result.scan.width):
        caption += " Thin curves are for wider lines."
    return caption


def _null_caption(result: LineSearch) -> str:
    sample, p = result.null or result.predictive, result.candidates[0].significance or result.predictive_p
    assert sample and p
    caption = (
        f"Each of {len(sample.delta):,} spectra was drawn from the continuum and then treated as the data "
        f"were. The chance of reaching the data's value is {p_clause(p)}."
    )
    if sample.weights is not None:
        caption += " They were importance-sampled to reach the tail, and are weighted back to the null."
    return caption


def _limits_caption(result: LineSearch) -> str:
    power, alpha = result.limits[0].power, result.limits[0].alpha
    chance = f"probability {with_error(*power)}" if math.isfinite(power.value) else "the power asked for"
    caption = (
        f"The bound ends the {BOUND_LEVEL:.0%} interval, and follows this spectrum's noise. The "
        f"sensitivity is the faintest line that the search finds with {chance}, at a false-alarm rate of "
        f"{plain(alpha, 3)}. Both are for the narrowest line searched"
    )
    caption += "." if result.hypothesis.is_factor else ", before any absorption acts on it."
    if any(np.diff(each.track).any() or np.isnan(each.upper_limit).any() for each in result.limits):
        caption += " In a gap there is no limit: it holds an accepted line, or no line there could be found."
    return caption
