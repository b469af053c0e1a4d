"""Adaptive importance sampling: weighted draws from a posterior, and its evidence with an honest error."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from specodds.arrays import Floats
from specodds.bayes.density import Density
from specodds.bayes.learnt_proposal import LearntProposal
from specodds.bayes.location import Feature
from specodds.bayes.mixture import Proposal, effective_size, efficiency_of, log_sum_exp, normalised
from specodds.bayes.proposals import Blend, FromPrior, propose, unsearched_locations
from specodds.bayes.refinement import GOOD_EFFICIENCY, refine
from specodds.bayes.tempering import can_fade, tempered_cloud
from specodds.engine.parallel import Runner
from specodds.inference.p_values import Estimate

PRECISION = 0.005
"""The error of ln Z at which sampling stops."""

_BLOCK, _FEWEST, _MOST = 4000, 8000, 400_000
_PATIENCE = 40_000  # draws, beyond which the error that is asked for grows with their number
_MAX_TAIL_INDEX, _MIN_EFFECTIVE, _MAX_ERROR = 0.7, 400, 0.05
_SEEN = 6.0  # σ from zero
_CONFINED = 30.0  # posterior σ in a prior's range, within which a location has no second peak that is missed


@dataclass(frozen=True, eq=False)
class Weighted:
    """Independent draws from `proposal`, with the weights that make them the posterior."""

    density: Density
    proposal: Proposal
    feature: Feature | None
    """The line or edge over whose location the proposal sums."""
    t: Floats
    log_weights: Floats

    @cached_property
    def log_evidence(self) -> Estimate:
        return log_mean(self.log_weights)

    @cached_property
    def weights(self) -> Floats:
        return normalised(self.log_weights)

    @cached_property
    def doubts(self) -> tuple[str, ...]:
        """Why the result cannot be relied on; empty if it can."""
        doubts = list(weight_doubts(self.log_weights))
        mean, layout = self.weights @ self.t, self.density.layout
        spread = np.sqrt(self.weights @ (self.t - mean) ** 2)
        ranges = np.ptp(self.density.from_unit(np.outer([0.01, 0.99], np.ones(self.density.size))), axis=0)
        unsummed, unexchanged = unsearched_locations(self.density, summed=self.feature is not None)
        loose = [i for i in unsummed if ranges[i] > _CONFINED * spread[i]]
        owners = {layout.free[i].component for i in layout.columns_with("location")}
        if len(owners) > 1 and (names := [layout.names[i] for i in loose + unexchanged]):
            doubts.append(f"{' and '.join(names)} may have peaks that were not found")
        return tuple(doubts)

    def resample(self, rng: np.random.Generator, count: int) -> Floats:
        """Rows of x with equal weights."""
        return self.density.to_x(self.t[rng.choice(len(self.t), count, p=self.weights)])


def log_mean(log_weights: Floats) -> Estimate:
    count = len(log_weights)
    error = math.sqrt(max(1 / max(effective_size(log_weights), 1.0) - 1 / count, 0.0))
    return Estimate(float(log_sum_exp(log_weights)) - math.log(count), error)


def weight_doubts(log_weights: Floats) -> tuple[str, ...]:
    """Why a mean of these weights cannot be trusted."""
    size = effective_size(log_weights)
    if size < _MIN_EFFECTIVE or log_mean(log_weights).error > _MAX_ERROR:
        return (f"the weights are worth only {size:.0f} of the draws",)
    # Hill's estimate of the tail's index. A heavy tail matters only if it carries weight.
    top = np.sort(log_weights)[-int(min(3 * math.sqrt(len(log_weights)), size / 5)) :]
    if np.mean(top[1:] - top[0]) > _MAX_TAIL_INDEX and normalised(log_weights).max() > 0.003:
        return ("the weights have a heavy tail",)
    return ()


def _has_faint_part(density: Density, summed: Feature | None, t: Floats, log_weights: Floats) -> bool:
    """Whether another component is so weakly seen that the posterior may reach to where it vanishes."""
    columns = [
        index
        for index, parameter in enumerate(density.layout.free)
        if parameter.spec.vanishes_at == 0
        and parameter.spec.name != "nH"
        and not (summed and index == summed.amplitude)
    ]
    x = density.to_x(t)[:, columns]
    mean = normalised(log_weights) @ x
    return bool((mean**2 < _SEEN**2 * (normalised(log_weights) @ (x - mean) ** 2)).any())


def sample_posterior(
    density: Density, runner: Runner, precision: float = PRECISION, purpose: str = "sampling the posterior"
) -> Weighted:
    """Draw until ln Z is known to `precision`. The draws that shaped the proposal are not among them."""
    if not density.size:
        t = np.zeros((_MIN_EFFECTIVE * 2, 0))
        return Weighted(density, FromPrior(density), None, t, np.repeat(density.log_density(t[:1]), len(t)))
    rng = runner.rng(f"{purpose}: proposal")
    proposal, feature = propose(density, rng)

    def block(rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        t = proposal.draw(rng, count)
        log_weights = density.log_density(t)
        inside = np.isfinite(log_weights)
        log_weights[inside] -= proposal.log_density(t[inside])
        return np.clip(t, *density.box), log_weights

    def draw(stage: str, patient: bool) -> tuple[Floats, Floats, bool]:
        points, log_weights = [], np.zeros(0)
        for t, more in runner.simulate(stage, block, _MOST, _BLOCK):
            points.append(t)
            log_weights = np.r_[log_weights, more]
            count, error = len(log_weights), log_mean(log_weights).error
            precise = count >= _FEWEST and error <= precision * max(count / _PATIENCE, 1)
            poor = not patient and efficiency_of(log_weights) < GOOD_EFFICIENCY / 2
            if precise or poor or (count >= _MOST // 10 and error > 4 * _MAX_ERROR):
                break
        return np.concatenate(points), log_weights, poor

    t, log_weights, poor = draw(purpose, patient=False)
    if can_fade(density, feature) and (poor or _has_faint_part(density, feature, t, log_weights)):
        # The mass may lie far from every peak, where no weight would give its absence away.
        tempered = LearntProposal.like(tempered_cloud(density, runner), density.box, rng)
        proposal = Blend((*proposal.parts, tempered), np.r_[0.4 * proposal.shares, 0.6])
        t, log_weights, poor = draw(f"{purpose} after scouting", patient=False)
    if poor:
        proposal = refine(density, proposal, t, log_weights, rng)
        t, log_weights, _ = draw(f"{purpose} again", patient=True)
    return Weighted(density, proposal, feature, t, log_weights)
