"""The words for a p-value and for a Bayes factor."""

import math

from specodds.engine.statistic_kinds import kinds_in
from specodds.frequentist.fitting import Fit
from specodds.inference.p_values import MARGINAL, Estimate, PValue
from specodds.report.numbers import plain, probability, with_error

SIGNIFICANCE = {
    "significant": "significant",
    "perhaps_significant": "perhaps significant",
    "marginal": "only marginal",
    "not_significant": "not significant",
}
"""The words for a test's `finding`."""


def delta_symbol(fit: Fit) -> str:
    return delta_symbol_of(fit.statistic.name)


def delta_symbol_of(stat: str) -> str:
    return f"Δ{kinds_in(stat)[0].symbol}" if stat else "ΔC"


def p_text(p: PValue) -> str:
    if p.basis == "bound":
        return f"≲ {plain(p.value, 1)}"
    if p.basis == "extrapolation":
        return f"≈ {probability(p.log_value)} (extrapolated)"
    return with_error(p.value, p.error) if p.error else probability(p.log_value)


def p_clause(p: PValue) -> str:
    """p = 0.004 ± 0.001, 2.7 σ."""
    text = p_text(p)
    sigma = f", {p.sigma:.1f} σ" if p.value < MARGINAL and p.basis != "bound" else ""
    return f"p {'' if text[0] in '≲≈' else '= '}{text}{sigma}"


def odds_text(log_odds: float) -> str:
    """3.6, 1,300 or 1e37."""
    if log_odds < 13:
        return f"{float(plain(math.exp(log_odds), 2)):,g}"
    return f"1e{round(log_odds / math.log(10))}"


def odds_clause(log_factor: Estimate, support: str, alternative: str, null: str) -> str:
    """ln B = 3.1 ± 0.01: odds of 22 to 1 for a line."""
    favoured = alternative if log_factor.value > 0 else null
    return (
        f"ln B = {with_error(*log_factor)}: odds of {odds_text(abs(log_factor.value))} to 1 for "
        f"{favoured}{', which decides nothing' * (support == 'undecided')}"
    )
