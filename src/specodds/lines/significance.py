"""The distribution of a likelihood ratio, by simulation."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from specodds.arrays import Floats, read_only
from specodds.bayes.importance import Weighted
from specodds.bayes.predictive import Truths, draw_truths
from specodds.engine.parallel import MAX_SIMULATIONS, Runner, block_size, whole_number
from specodds.engine.problem import Problem
from specodds.exceptions import UntrustworthyError
from specodds.inference.p_values import TIE, one_sided_sigma, simulated_p_value
from specodds.lines.search import Outcomes
from specodds.lines.tilting import Tilts

RELATIVE_ERROR = 0.1
"""Of a p-value, at which simulation stops unless a number of spectra is given."""

_MAX_FAILED = 0.02
_FEWEST, _MOST = 1_000, 10_000
_ANCHOR = 30  # simulations beyond the point from which a tail is extrapolated


class Ratio(Protocol):
    """A procedure that gives each observation its fall in the statistic."""

    @property
    def null(self) -> Problem: ...
    @property
    def source(self) -> Floats: ...
    @property
    def background(self) -> Floats: ...
    def run(self, observations: Floats, starts: Floats | None = None) -> Outcomes: ...


class PValue(NamedTuple):
    log_value: float
    relative_error: float
    basis: str = "simulation"
    """`simulation`; `formula`; `extrapolation`, beyond what simulation reached; or `bound`, where none
    reached the statistic and the p-value is at most about this."""

    @property
    def value(self) -> float:
        """Never 0: a p-value too small for a float is given as 1e-300, and `log_value` holds it."""
        return max(math.exp(self.log_value), 1e-300)

    @property
    def error(self) -> float:
        return self.value * self.relative_error

    @property
    def sigma(self) -> float:
        return one_sided_sigma(self.log_value)

    def fields(self, name: str) -> dict[str, float | str]:
        return {
            name: self.value,
            f"{name}_error": self.error,
            f"log_{name}": self.log_value,
            f"{name}_basis": self.basis,
        }


@dataclass(frozen=True, eq=False)
class NullSample:
    delta: Floats
    """The statistic of each simulated spectrum; infinite, to be cautious, where a fit failed twice."""
    retried: int = 0
    failed: int = 0
    weights: Floats | None = None
    """Importance weights, whose mean is 1 in expectation; None for plain simulation."""
    reach: float = math.inf
    """The statistic up to which the importance sampling was aimed."""
    dimensions: int | None = None
    """How many coordinates were searched, if the tail may be extrapolated."""

    def p_value(self, delta: float) -> PValue:
        reached = self.delta >= delta - TIE
        anchor = min(self.reach, self._anchor)
        if (
            self.dimensions is not None
            and 0 < anchor < delta
            and (delta > self.reach or (self.weights is not None and reached.sum() < 5))
        ):
            # Gross & Vitells (2010): far out, p falls as exp(−ΔC/2) × ΔC^((dimensions − 1)/2).
            known = self.p_value(anchor)
            fall = (delta - anchor) / 2 - (self.dimensions - 1) / 2 * math.log(delta / anchor)
            return PValue(known.log_value - fall, known.relative_error, "extrapolation")
        if self.weights is None or not reached.any():
            p = simulated_p_value(self.delta, delta)
            return PValue(math.log(p.value), p.error / p.value, "simulation" if reached.any() else "bound")
        shares = self.weights / self.weights.sum()
        value = float(shares @ reached)
        if value < 0.1:  # normalising would only add the noise of the plain spectra's number
            terms = self.weights * reached
            return PValue(math.log(terms.mean()), float(terms.std() / terms.mean()) / math.sqrt(len(terms)))
        return PValue(min(math.log(value), 0.0), math.sqrt(float(shares**2 @ (reached - value) ** 2)) / value)

    def threshold(self, p: float) -> float | None:
        """The statistic whose p-value is `p`, if enough simulations lie beyond it."""
        order = np.argsort(-self.delta)
        weights = np.ones(len(order)) if self.weights is None else self.weights[order]
        beyond = int(np.searchsorted(np.cumsum(weights) / len(order), p))
        known = 10 <= beyond < len(order) and weights[:beyond].sum() ** 2 >= 9.99 * np.sum(
            weights[:beyond] ** 2
        )
        return float(self.delta[order[beyond]]) if known and np.isfinite(self.delta[order[beyond]]) else None

    def fields(self) -> dict[str, int | str]:
        sampling = "plain" if self.weights is None else "importance"
        return {
            "simulations": len(self.delta),
            "sampling": sampling,
            "retried": self.retried,
            "failed": self.failed,
        }

    @property
    def _anchor(self) -> float:
        return float(np.sort(self.delta)[-_ANCHOR]) if len(self.delta) > 2 * _ANCHOR else 0.0


def check_simulations(sims: int | None) -> int | None:
    return None if sims is None else whole_number("The number of simulations", sims, 1, MAX_SIMULATIONS)


def simulate_ratio(
    ratio: Ratio,
    runner: Runner,
    purpose: str,
    total: int | None,
    observed: float = 0.0,
    truth: Floats | Weighted | Callable[[np.random.Generator, int], Floats] | None = None,
    tilts: Tilts | None = None,
) -> NullSample:
    """`total` spectra; by default, as many as the p-value of `observed` needs.

    They are drawn from the null's best fit, or from `truth`: source counts, a function that draws them, or
    the null's posterior.
    """

    def block(rng: np.random.Generator, count: int) -> tuple[Outcomes, Floats | float]:
        if isinstance(truth, Weighted):
            truths = draw_truths(truth, rng, count)
        else:
            source = ratio.source if truth is None else truth(rng, count) if callable(truth) else truth
            truths = Truths(np.atleast_2d(source), ratio.background[None], None)
        if tilts:
            observations, log_weights = tilts.draw(rng, truths, count)
            return ratio.run(observations, truths.x), np.exp(log_weights)
        source = np.broadcast_to(truths.source, (count, ratio.null.bins))
        return ratio.run(ratio.null.draw(rng, source, truths.background), truths.x), 1.0

    delta, done, retried, failed = np.empty(total or _MOST), 0, 0, 0
    weights, size = (
        np.empty(len(delta) if tilts else 0),
        block_size(max(ratio.null.bins, len(tilts.shares) // 4 if tilts else 0)),
    )
    for outcomes, more in runner.simulate(
        purpose, block, len(delta), size if total else min(size, _FEWEST // 2)
    ):
        rows = slice(done, done + len(outcomes.delta))
        delta[rows], weights[rows] = np.where(outcomes.failed, np.inf, outcomes.delta), more
        done, retried, failed = (
            rows.stop,
            retried + int(outcomes.retried.sum()),
            failed + int(outcomes.failed.sum()),
        )
        if not total and done >= _FEWEST:
            p = NullSample(delta[:done], weights=weights[:done] if tilts else None).p_value(observed)
            if p.relative_error <= RELATIVE_ERROR:
                break
    if failed > _MAX_FAILED * done + 1:
        raise UntrustworthyError(
            f"{failed} of {done} simulated spectra could not be fitted. The model has more freedom than "
            "the data constrain: fix or bound some of its parameters."
        )
    return NullSample(read_only(delta[:done]), retried, failed, read_only(weights[:done]) if tilts else None)
