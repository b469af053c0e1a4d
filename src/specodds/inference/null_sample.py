"""The distribution of a likelihood ratio, by simulation."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from specodds.arrays import Bools, Floats, read_only
from specodds.engine.parallel import Runner, block_size
from specodds.engine.problem import Problem
from specodds.inference.best_fit import search_minimum
from specodds.inference.p_values import TIE, PValue, simulated_p_value
from specodds.inference.simulation import Truths, collect, require_fitted
from specodds.progress import expect

RELATIVE_ERROR = 0.1
"""Of a p-value, at which simulation stops unless a number of spectra is given."""

_FEWEST, MOST_SPECTRA = 1_000, 10_000
_LARGER_BLOCKS = 3  # than usual, since few of their spectra are refitted, and small batches are dear
_ANCHOR = 30  # simulations beyond the point from which a tail is extrapolated


class Outcomes(NamedTuple):
    """For each observation of a batch."""

    delta: Floats
    """The largest ΔC."""
    retried: Bools
    failed: Bools


class Ratio(Protocol):
    """A procedure that gives each observation its fall in the statistic."""

    @property
    def null(self) -> Problem: ...
    @property
    def source(self) -> Floats: ...
    @property
    def background(self) -> Floats: ...
    def run(self, observations: Floats, starts: Floats | None = None) -> Outcomes: ...


class Proposal(Protocol):
    """For importance sampling: a mixture that draws observations with the logarithms of their weights."""

    @property
    def shares(self) -> Floats: ...
    def draw(self, rng: np.random.Generator, truths: Truths, count: int) -> tuple[Floats, Floats]: ...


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
        if self.weights is None or not reached.any() or reached.all():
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

    def joined(self, more: "NullSample") -> "NullSample":
        """With further spectra, drawn in the same way."""
        weights = None if self.weights is None else read_only(np.r_[self.weights, more.weights])
        retried, failed = self.retried + more.retried, self.failed + more.failed
        delta = read_only(np.r_[self.delta, more.delta])
        return replace(self, delta=delta, retried=retried, failed=failed, weights=weights)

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


def simulate_ratio(
    ratio: Ratio,
    runner: Runner,
    purpose: str,
    total: int | None,
    observed: float = 0.0,
    truth: Floats | Callable[[np.random.Generator, int], Truths] | None = None,
    proposal: Proposal | None = None,
    known: NullSample | None = None,
) -> NullSample:
    """`total` spectra; by default, as many as the p-value of `observed` needs, with any that are `known`.

    They are drawn from the null's best fit, or from `truth`: source counts, or a function that draws them.
    Unless that function names the parameters, the constrained ones are those of the null's best fit.
    """
    best = search_minimum(ratio.null, ratio.null.observed)[0][None] if ratio.null.penalties else None

    def block(rng: np.random.Generator, count: int) -> tuple[Floats, Floats, Bools, Bools]:
        if callable(truth):
            truths = truth(rng, count)
        else:
            truths = Truths(np.atleast_2d(ratio.source if truth is None else truth), ratio.background[None])
        starts, truths = truths.x, truths._replace(x=best if truths.x is None else truths.x)
        if proposal:
            observations, log_weights = proposal.draw(rng, truths, count)
        else:  # no weights are kept, as there may be very many spectra
            observations, log_weights = truths.observations(ratio.null, rng, count), np.empty((count, 0))
        delta, retried, failed = ratio.run(observations, starts)
        return np.where(failed, np.inf, delta), np.exp(log_weights), retried, failed

    def is_precise(found: tuple[Floats, Floats, Bools, Bools]) -> bool:
        sample = NullSample(found[0], weights=found[1] if proposal else None)
        sample = known.joined(sample) if known else sample
        count, error = len(sample.delta), sample.p_value(observed).relative_error
        expect(max(_FEWEST, count * (error / RELATIVE_ERROR) ** 2) - count + len(found[0]))
        return count >= _FEWEST and error <= RELATIVE_ERROR

    row_size = max(ratio.null.bins, len(proposal.shares) // 4 if proposal else 0)
    most, size = total or MOST_SPECTRA, block_size(max(row_size // _LARGER_BLOCKS, 1))
    delta, weights, retried, failed = collect(
        runner.simulate(purpose, block, most, size if total else min(size, _FEWEST // 2)),
        most,
        None if total else is_precise,
    )
    require_fitted(failed, "The distribution of the likelihood ratio")
    sample = NullSample(
        read_only(delta), int(retried.sum()), int(failed.sum()), read_only(weights) if proposal else None
    )
    return known.joined(sample) if known else sample
