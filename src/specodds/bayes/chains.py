"""Markov chains that advance as one batch and need no tuning.

Jumps do not depend on where a chain is, so thousands are evaluated at once. Jumps and walks are frozen
while draws are kept, so the chains are independent, and exact.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from specodds.arrays import Floats, read_only
from specodds.bayes.adaptation import POOR, mixture_like
from specodds.bayes.convergence import MAX_R_HAT, Convergence, diagnose
from specodds.bayes.coordinates import Logits
from specodds.bayes.density import Density
from specodds.bayes.metropolis import Walkers
from specodds.bayes.proposals import Blend, Draws, Proposal
from specodds.bayes.sampler import adapted_proposal
from specodds.bayes.weights import normalised, tempering_power
from specodds.engine.parallel import Runner
from specodds.exceptions import UntrustworthyError

CHAINS = 32

_PURPOSE = "sampling the posterior"
_BLOCK, _FIRST_STAGE = 64, 448  # steps
_FAR_R_HAT, _EARLY_LESSONS = 1.05, 3
_PATIENCE, _BUDGET = 150_000, 1_500_000  # likelihoods, after which less will do, and nothing more is tried
_ARCHIVE = 4000  # points, from which the steps are learnt


@dataclass(frozen=True, eq=False)
class Chains:
    t: Floats
    """(chains, steps, size), in the density's coordinates."""
    log_density: Floats
    """(chains, steps)."""
    acceptance: float
    """The share of jumps that were taken."""
    evaluations: int
    """Points that the chains have tried, warm-up included."""

    @cached_property
    def convergence(self) -> tuple[Convergence, ...]:
        return tuple(diagnose(self.t[:, :, index]) for index in range(self.t.shape[2]))

    @property
    def r_hat(self) -> float:
        return max(entry.r_hat for entry in self.convergence)

    @property
    def effective_size(self) -> float:
        return min(entry.size for entry in self.convergence)

    def followed_by(self, more: "Chains") -> "Chains":
        t, log_density = np.hstack([self.t, more.t]), np.hstack([self.log_density, more.log_density])
        return replace(more, t=t, log_density=log_density)

    def thinned(self, steps: int) -> "Chains":
        """With at most twice so many steps."""
        every = max(self.t.shape[1] // steps, 1)
        t, log_density = (read_only(array[:, ::every].copy()) for array in (self.t, self.log_density))
        return replace(self, t=t, log_density=log_density)


def stages(density: Density, runner: Runner, wanted: int, needed: int) -> Iterator[Chains]:
    """Ever longer chains, of which the last have converged; a caller may see reason to stop sooner.

    They aim at `wanted` effective samples, and settle for `needed` if those come slowly.
    """
    adaptation = adapted_proposal(density, runner, _PURPOSE, wary=True)
    sampler = _Sampler(density, adaptation.proposal, adaptation.trial, runner)
    acceptance = max(sampler.advance(_BLOCK).acceptance, 0.01)  # the warm-up
    steps = math.ceil(1.5 * wanted * (2 / acceptance - 1) / CHAINS)
    whole = sampler.advance(int(np.clip(steps, 2 * _BLOCK, _FIRST_STAGE)))
    while True:
        chains = whole.thinned(max(4 * wanted // CHAINS, 500))
        yield chains
        enough = wanted if chains.evaluations < _PATIENCE else needed
        if chains.r_hat < MAX_R_HAT and chains.effective_size >= enough:
            return
        if chains.evaluations > max(_BUDGET, 30 * needed):
            raise UntrustworthyError(_failure(density, chains, needed))
        length = whole.t.shape[1]
        is_slow = chains.effective_size < POOR * length * CHAINS
        shortfall = max(enough / max(chains.effective_size, 1), (chains.r_hat - 1) / (MAX_R_HAT - 1))
        is_young = len(sampler.learnt) < _EARLY_LESSONS
        # Chains that are far from agreement, or young and slow, serve only to learn better steps.
        if chains.r_hat > _FAR_R_HAT or (is_young and is_slow and shortfall > 3):
            sampler.learn(whole)
            whole = sampler.advance(_FIRST_STAGE if is_young else 2 * length)
        else:
            growth = np.clip(1.1 * shortfall - 1, 0.2, 1 if is_slow else 3)
            whole = whole.followed_by(sampler.advance(int(length * growth)))


def _failure(density: Density, chains: Chains, needed: int) -> str:
    pairs = zip(density.layout.names, chains.convergence, strict=True)
    slow = ", ".join(name for name, entry in pairs if not entry.r_hat < MAX_R_HAT or entry.size < needed)
    return (
        f"The chains did not converge in {slow}: after {chains.evaluations:,} steps R-hat is "
        f"{chains.r_hat:.3f} and there are {chains.effective_size:,.0f} effective samples, where under "
        f"{MAX_R_HAT} and {needed:,} are needed. The posterior has separate peaks or a long, thin ridge. "
        "Narrow those priors, give like components priors that do not overlap, or fix a parameter."
    )


class _Sampler:
    def __init__(self, density: Density, proposal: Blend, trial: Draws, runner: Runner) -> None:
        if not np.isfinite(trial.log_weights).any():
            raise UntrustworthyError(
                "No point was found at which both the priors and the data are possible. Widen the priors."
            )
        self.density, self.runner, self.rng = density, runner, runner.rng(_PURPOSE)
        self.proposal = self.adapted = proposal
        self.learnt: list[Proposal] = []
        self.evaluations = self.blocks = 0
        power = tempering_power(trial.log_weights, 4 * CHAINS)
        self._start_from(self.rng.choice(trial.t, _ARCHIVE, p=normalised(power * trial.log_weights)))
        # A walk costs a call of its own, and in many dimensions hardly moves any one parameter.
        self.walks_per_jump = 1 / max(24, 3 * density.size) if trial.efficiency > 2 * POOR else 1 / 3

    def learn(self, past: Chains) -> None:
        """Take the jumps and the walks from the later part of `past`."""
        points = self.rng.choice(past.t[:, past.t.shape[1] // 3 :].reshape(-1, self.density.size), _ARCHIVE)
        self.learnt.append(mixture_like(points, self.density.box, self.rng))
        recent = self.learnt[-2:]
        # The adapted proposal keeps a share, as it knows of peaks that the chains have seldom visited.
        self.proposal = self.adapted.with_part(Blend(tuple(recent), normalised(np.zeros(len(recent)))), 0.6)
        self._start_from(points)
        self.walks_per_jump = 1 / 3 if past.acceptance > POOR else 2
        self.advance(_BLOCK)

    def advance(self, steps: int) -> Chains:
        """Make so many jumps, with walks between them."""
        walkers, step, taken, walks = self.walkers, 0, 0, 0
        path, heights = np.empty((CHAINS, steps, self.density.size)), np.empty((CHAINS, steps))
        sizes = [min(_BLOCK, steps - first) for first in range(0, steps, _BLOCK)]
        blocks, self.blocks = enumerate(sizes, start=self.blocks), self.blocks + len(sizes)
        here = self.proposal.log_density(walkers.t)
        self.runner.report(_PURPOSE, 0, steps)
        for block in self.runner.map(self._jumps, blocks):
            for t, height, there in zip(*block, strict=True):
                moved = walkers.step(t, height, here - there)
                here[moved], taken = there[moved], taken + int(np.count_nonzero(moved))
                if due := int((step + 1) * self.walks_per_jump) - walks:
                    for _ in range(due):
                        walkers.walk(self.logits, self.archive)
                    walks, here = walks + due, self.proposal.log_density(walkers.t)
                path[:, step], heights[:, step] = walkers.t, walkers.height
                step += 1
            self.runner.report(_PURPOSE, step, steps)
        self.evaluations += (steps + walks) * CHAINS
        return Chains(path, heights, taken / (steps * CHAINS), self.evaluations)

    def _start_from(self, points: Floats) -> None:
        target, t = self.density.log_density, points[:CHAINS].copy()
        self.walkers = Walkers(target, self.rng, t, target(t))
        self.logits = Logits.around(points, self.density.box)
        self.archive = self.logits.forward(points)[0]

    def _jumps(self, block: tuple[int, int]) -> tuple[Floats, Floats, Floats]:
        """Where each chain may jump at each of a block's steps, and there ln posterior and ln proposal."""
        number, steps = block
        t = self.proposal.draw(self.runner.rng(f"{_PURPOSE}: jumps", number), steps * CHAINS)
        height, there = self.density.log_density(t), np.zeros(len(t))
        there[np.isfinite(height)] = self.proposal.log_density(t[np.isfinite(height)])
        return t.reshape(steps, CHAINS, -1), height.reshape(steps, CHAINS), there.reshape(steps, CHAINS)
