"""Ways to compute an evidence. Each gives an error and its own verdict."""

import math
from collections.abc import Callable
from dataclasses import replace

from specodds.bayes.evidence_methods.laplace import laplace
from specodds.bayes.evidence_methods.monte_carlo import bridge, harmonic_mean, importance, prior_monte_carlo
from specodds.bayes.evidence_methods.nested_sampling import nested
from specodds.bayes.evidence_methods.outcome import Integral, LogEvidence
from specodds.bayes.evidence_methods.quadrature import cubature, grid
from specodds.exceptions import UntrustworthyError

__all__ = ["METHODS", "Integral", "LogEvidence", "default_evidence", "nested_sampling", "solve", "trusted"]

_METHODS: dict[str, Callable[[Integral], LogEvidence]] = {
    "laplace": laplace,
    "grid": grid,
    "cubature": cubature,
    "prior-mc": prior_monte_carlo,
    "harmonic": harmonic_mean,
    "bridge": bridge,
    "importance": importance,
    "nested": nested,
}
METHODS = tuple(_METHODS)


def solve(method: str, integral: Integral) -> LogEvidence:
    """ln Z by one of `METHODS`, reliable or not."""
    if not integral.density.size and method != "harmonic":  # the evidence is then the likelihood
        return replace(importance(integral), method=method, error=0.0)
    return _METHODS[method](integral)


def default_evidence(integral: Integral) -> LogEvidence:
    """A reliable ln Z: by importance sampling, or by nested sampling where that has doubts."""
    first = solve("importance", integral)
    return first if first.reliable else trusted(first, solve("nested", integral))


def trusted(by_importance: LogEvidence, by_nesting: LogEvidence) -> LogEvidence:
    """The one of the two that the default takes."""
    if by_importance.reliable:
        return by_importance
    # Importance sampling that misses a peak errs low, so even a doubtful value is a floor.
    margin = 4 * math.hypot(by_importance.error, by_nesting.error)
    too_low = by_importance.value - by_nesting.value > margin
    if by_nesting.reliable and not too_low:
        return by_nesting
    reasons = by_nesting.doubts or ("it missed evidence that importance sampling found",)
    raise UntrustworthyError(
        f"No reliable evidence was reached. Importance sampling: {'; '.join(by_importance.doubts)}. "
        f"Nested sampling: {'; '.join(reasons)}. Narrower priors or fewer free parameters may help, "
        "and `evidence --method all` shows every estimate."
    )
