"""Importance sampling: weighted draws from a posterior, and its evidence with an honest error."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.bayes.adaptation import GOOD, ON_RIDGE, POOR, Adaptation, Target, trial_size
from specodds.bayes.density import Density
from specodds.bayes.proposals import Blend, Draws, FromPrior
from specodds.bayes.ridge import Ridge
from specodds.bayes.sampler import Start, adapted_proposal, unsearched_locations
from specodds.bayes.weights import MAX_ERROR, guarded_log_mean, log_mean, normalised, weight_doubts
from specodds.engine.parallel import Runner
from specodds.inference.p_values import Estimate
from specodds.progress import expect

PRECISION = 0.005
"""The error of ln Z at which sampling stops."""

_BLOCK, _FEWEST, _MOST = 4000, 8000, 400_000
_ROUGH = 0.02  # an error for which one block may do
_PATIENCE = 40_000  # draws, beyond which the error that is asked for grows with their number
_WORTH_A_ROUND = 8  # trials' worth of draws, of which a round of adaptation would save less than it costs
_CONFINED = 30.0  # posterior σ in a prior's range, within which a location has no second peak that is missed


@dataclass(frozen=True, eq=False)
class Weighted:
    """Independent draws from `proposal`, with the weights that make them the posterior."""

    density: Density
    proposal: Blend
    t: Floats
    log_weights: Floats
    log_targets: Floats
    """The density at each draw."""
    ridge: Ridge | None = None
    """That the proposal has straightened."""

    @cached_property
    def log_evidence(self) -> Estimate:
        return guarded_log_mean(self.log_weights)

    @cached_property
    def weights(self) -> Floats:
        return normalised(self.log_weights)

    @cached_property
    def doubts(self) -> tuple[str, ...]:
        """Why the result cannot be relied on; empty if it can."""
        return weight_doubts(self.log_weights) + self.location_doubts

    @cached_property
    def location_doubts(self) -> tuple[str, ...]:
        mean, layout = self.weights @ self.t, self.density.layout
        spread = np.sqrt(self.weights @ (self.t - mean) ** 2)
        ranges = np.ptp(self.density.from_unit(np.outer([0.01, 0.99], np.ones(self.density.size))), axis=0)
        unsummed, unexchanged = unsearched_locations(self.density)
        loose = [i for i in unsummed if ranges[i] > _CONFINED * spread[i]]
        owners = {layout.free[i].component for i in layout.columns_with("location")}
        if len(owners) > 1 and (names := [layout.names[i] for i in loose + unexchanged]):
            return (f"{' and '.join(names)} may have peaks that were not found",)
        return ()

    def resample(self, rng: np.random.Generator, count: int) -> Floats:
        """Rows of x with equal weights."""
        return self.density.to_x(self.draw(rng, count))

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """With `log_density`, this makes the posterior itself a proposal."""
        return self.t[rng.choice(len(self.t), count, p=self.weights)]

    def log_density(self, t: Floats) -> Floats:
        """That of its own draws is looked up."""
        order, firsts = self._sorted
        nearest = order[np.searchsorted(firsts[:-1], t[:, :1].sum(axis=1))]
        out, is_new = self.log_targets[nearest], (self.t[nearest] != t).any(axis=1)
        out[is_new] = self.density.log_density(t[is_new])
        return out - self.log_evidence.value

    @cached_property
    def _sorted(self) -> tuple[Ints, Floats]:
        """By the first column, or by 0 if there is none."""
        firsts = self.t[:, :1].sum(axis=1)
        return (order := np.argsort(firsts)), firsts[order]

    @property
    def draws(self) -> Draws:
        return Draws(self.t, self.log_weights, self.log_targets)

    @property
    def efficiency(self) -> float:
        return self.draws.efficiency


def sample_posterior(
    density: Density,
    runner: Runner,
    precision: float = PRECISION,
    purpose: str = "sampling the posterior",
    start: Start | None = None,
    on_ridge: int | None = None,
) -> Weighted:
    """Draw until ln Z is known to `precision`; or, if a ridge had to be straightened, until the draws are
    worth `on_ridge`. Those that shaped the proposal are not among them."""
    if not density.size:
        t, prior = np.zeros((_FEWEST, 0)), Blend((FromPrior(density),), np.ones(1))
        heights = np.repeat(density.log_density(t[:1]), len(t))
        return Weighted(density, prior, t, heights, heights)

    def wanted(target: Target, efficiency: float = 0.0) -> float:
        return math.sqrt((1.01 - efficiency) / on_ridge) if on_ridge and target.ridge else precision

    adaptation = adapted_proposal(density, runner, purpose, lambda own: _goal(own, wanted(own)), start=start)
    expected = adaptation.trial.efficiency
    is_long = (1 - expected) / precision**2 > 2 * _FEWEST * expected
    if start and adaptation.proposal is start.proposal and is_long and expected > POOR:
        adaptation.reshare()
    return sample_from(adaptation, expected, runner, wanted(adaptation.target, expected), purpose)


def _goal(target: Target, precision: float) -> float:
    """The efficiency beyond which adapting would cost more than it saves."""
    harder = ON_RIDGE if target.ridge else 1  # a round gains less there
    cheap = max(_FEWEST, _WORTH_A_ROUND * math.sqrt(harder) * trial_size(target.density.size))
    return float(np.clip(1 / (1 + cheap * precision**2), 1.5 * POOR / harder, GOOD))


def sample_from(
    adaptation: Adaptation, expected: float, runner: Runner, precision: float, purpose: str
) -> Weighted:
    """It is adapted further if its draws fall far short of the `expected` efficiency."""
    density, fewest = adaptation.target.density, _FEWEST if precision < _ROUGH else _BLOCK
    poor = min(adaptation.poor, expected / 3)

    def draw(stage: str, least_efficiency: float) -> Draws:
        block, blocks = partial(Draws.of, adaptation.proposal, density.log_density), []
        for more in runner.simulate(stage, block, _MOST, _BLOCK):
            blocks.append(more)
            draws = Draws.joined(blocks)
            count, error = len(draws.t), log_mean(draws.log_weights).error
            needed = count * (error / precision) ** 2
            expect(max(fewest, min(needed, (needed * _PATIENCE**2) ** (1 / 3))))
            precise = count >= fewest and error <= precision * max(count / _PATIENCE, 1)
            hopeless = count >= _PATIENCE and error > 4 * MAX_ERROR
            if precise or hopeless or draws.efficiency < least_efficiency:
                break
        return draws

    draws = draw(purpose, poor)
    if draws.efficiency < poor:  # they have met what the proposal's trials did not
        top = int(draws.log_weights.argmax()) // _BLOCK * _BLOCK
        adaptation.trial = Draws(*(own[top : top + _BLOCK] for own in draws))
        adaptation.improve(_goal(adaptation.target, precision))
        draws = draw(f"{purpose} again", 0.0)
    t = np.clip(draws.t, *density.box)
    return Weighted(
        density, adaptation.proposal, t, draws.log_weights, draws.log_targets, adaptation.target.ridge
    )
