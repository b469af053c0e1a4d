"""The view of a posterior."""

import math
from functools import partial

from specodds.bayes.credible import Interval
from specodds.bayes.posterior import Posterior
from specodds.report.blocks import Block, Figures, Panel, Records, Table, Topic, opening
from specodds.report.fit_figures import display_text, source_panels
from specodds.report.numbers import percent, plain, with_error, with_interval
from specodds.report.quantities import assumptions, captioned
from specodds.report.setting import setting

_MOST_PIECES, _MOST_MARGINALS, _MOST_PAIRS = 6, 16, 4


def _ends(interval: Interval) -> str:
    """Each end with its Monte Carlo error."""
    lower = with_error(interval.lower, interval.lower_error)
    return f"{lower} to {with_error(interval.upper, interval.upper_error)}"


def _estimates(result: Posterior) -> Table:
    rows = [
        (
            name,
            with_interval(median.value, interval.lower, interval.upper),
            plain(max(median.error, interval.lower_error, interval.upper_error), 1),
            plain(mode, 4),
            unit,
        )
        for name, (median, interval, _, mode, _, unit) in result.summaries.items()
    ]
    title = f"Medians and central {percent(result.level)} credible intervals"
    return Table(("Parameter", "Value", "MC error", "At the mode", "Unit"), rows, title)


def _sets(result: Posterior) -> Table:
    rows = []
    for name, summary in result.summaries.items():
        pieces = sorted(summary.highest_density, key=lambda piece: -piece.probability)
        shown, rest = sorted(pieces[:_MOST_PIECES]), pieces[_MOST_PIECES:]
        rows += [(name * (piece is shown[0]), _ends(piece), f"{piece.probability:.1%}") for piece in shown]
        if rest:
            share = sum(piece.probability for piece in rest)
            rows.append(("", f"{len(rest)} more, listed in the JSON", f"{share:.1%}"))
    title = f"Highest-density {percent(result.level)} sets, with Monte Carlo errors"
    return Table(("Parameter", "Range", "Probability"), rows, title)


def _marginals(result: Posterior) -> Table:
    rows = [
        (
            marginal.name,
            marginal.method,
            _ends(marginal.central_interval(result.level)),
            "agrees" if marginal.reliable else f"off by {marginal.distance:.0%}: do not quote",
        )
        for marginal in result.marginals
    ]
    title = "Central intervals by other methods"
    return Table(("Parameter", "Method", "Range", "Against the samples"), rows, title)


def _priors(result: Posterior) -> Table:
    rows = [
        (
            name,
            result.priors[name],
            f"{entry.r_hat:.3f}",
            f"{entry.bulk_size:,.0f}",
            f"{entry.tail_size:,.0f}",
        )
        for name, entry in zip(result.free, result.chains.convergence, strict=True)
        if name in result.priors
    ]
    title = "Priors, convergence, and the effective samples in the bulk and in the tails"
    return Table(("Parameter", "Prior", "R-hat", "Bulk", "Tail"), rows, title)


def summarise(result: Posterior) -> list[Block]:
    chains, draws, _ = result.samples.shape
    sampling = f"{chains} chains of {draws:,} draws, seed {result.seed}"
    verdict = (
        f"The chains converged, and are worth {result.chains.effective_size:,.0f} independent samples. Given "
        "the model and the priors, each interval holds its parameter with probability "
        f"{percent(result.level)}."
    )
    return [
        *opening(result, verdict),
        _estimates(result),
        assumptions(result.quantities),
        Topic.POSTERIOR,
        _sets(result),
        _marginals(result),
        Topic.DATA,
        setting(result.analysis, ("Statistic", result.analysis.statistic_name), ("Samples", sampling)),
        Topic.PRIORS,
        _priors(result),
    ]


def tabulate(result: Posterior) -> Records:
    rows = [
        {
            "parameter": name,
            "value": summary.median.value,
            "lower": summary.interval.lower,
            "upper": summary.interval.upper,
            "unit": summary.unit,
            "reliable": summary.has_one_peak,
        }
        for name, summary in result.summaries.items()
    ]
    caption = f"Posterior medians, with central {percent(result.level)} credible intervals."
    return Records(captioned(caption, result.quantities), rows)


def figures(result: Posterior) -> Figures:
    """A corner plot is too fine for a phone, so the page has its parts apart."""
    from specodds.report.plots import posterior as plots

    caption = f"Residuals are against the mode. {display_text(plots.at_mode(result))}"
    panels = [Panel(Topic.DATA, "Data, and what the posterior predicts", caption, plots.draw_predictive, 4.4)]
    panels += source_panels(plots.at_mode(result))

    names = plots.drawn_names(result)
    shown = names[:_MOST_MARGINALS]
    caption = f"The shaded set is the shortest that holds {percent(result.level)}."
    caption += f" These are the first {len(shown)} of {len(names)}." * (shown != names)
    draw, height = partial(plots.draw_marginals, names=shown), 0.4 + 2.0 * math.ceil(len(shown) / 2)
    panels.append(Panel(Topic.POSTERIOR, "Each parameter alone", caption, draw, height, "marginals"))

    if pairs := math.comb(len(shown), 2):
        count = min(pairs, _MOST_PAIRS)
        caption = "The regions hold 68.3% and 95.4%, and the cross is the mode."
        caption += f" These are the {count} most correlated pairs." * (count < pairs)
        draw, height = partial(plots.draw_pairs, names=shown, count=count), max(2.5 * math.ceil(count / 2), 3)
        panels.append(Panel(Topic.POSTERIOR, "Parameters in pairs", caption, draw, height, "pairs"))
    return Figures("Posterior", plots.draw, panels, result.analysis)
