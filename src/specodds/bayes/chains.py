"""Markov chains that advance as one batch and need no tuning.

A jump is an independence Metropolis step. Jumps do not depend on where a chain is, so thousands are
evaluated at once, and for a line they go from spike to spike. A walk is a differential-evolution step
(ter Braak & Vrugt 2008), which converges where the jumps' proposal is poor. Both are adapted between
stages and frozen within one, so the chains of a stage are independent, and exact.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from specodds.arrays import Floats, read_only
from specodds.bayes.convergence import MAX_R_HAT, Convergence, diagnose
from specodds.bayes.density import Density
from specodds.bayes.importance import weight_doubts
from specodds.bayes.learnt_proposal import LearntProposal, Unbounded
from specodds.bayes.mixture import Proposal
from specodds.bayes.proposals import Blend
from specodds.bayes.tempering import differential_steps, tempered_cloud
from specodds.engine.parallel import Runner
from specodds.exceptions import UntrustworthyError

CHAINS = 32

_PURPOSE = "sampling the posterior"
_BLOCK_STEPS = 64
_WARM_UP, _FIRST_STAGE = 64, 448  # steps
_FAR_R_HAT = 1.05
_TROUBLE = 0.03  # effective samples a step, below which the proposal may lack a part of the posterior
_SLOW = 0.2  # effective samples a step, below which the proposal is worth learning anew
_EARLY_LESSONS = 3
_PATIENCE, _BUDGET = 150_000, 1_500_000  # likelihoods, after which less will do, and nothing more is tried
_GOOD_ACCEPTANCE, _FAIR_ACCEPTANCE = 0.25, 0.1
_STRANDED = 25.0  # ln density below the best chain's, beyond the spread that the dimension explains
_ARCHIVE = 4000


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


def stages(
    density: Density, proposal: Proposal, runner: Runner, wanted: int, needed: int, wary: bool = False
) -> Iterator[Chains]:
    """Ever longer chains, of which the last have converged; a caller may see reason to stop sooner.

    They aim at `wanted` effective samples, and settle for `needed` if those come slowly. If `wary`, or
    once they meet trouble, the whole prior is searched for mass that the proposal lacks.
    """
    sampler = _Sampler(density, proposal, runner)
    if wary:
        sampler.search_prior()
    whole = sampler.warm_up()
    steps, fresh = min(_steps_for(wanted, whole.acceptance), _FIRST_STAGE), True
    while True:
        stage = sampler.advance(steps)
        whole = stage if fresh else whole.followed_by(stage)
        chains = whole.thinned(max(4 * wanted // CHAINS, 500))
        yield chains
        enough = wanted if sampler.evaluations < _PATIENCE else needed
        if chains.r_hat < MAX_R_HAT and chains.effective_size >= enough:
            return
        if sampler.evaluations > max(_BUDGET, 30 * needed):
            raise UntrustworthyError(_failure(density, chains, needed))
        length = whole.t.shape[1]
        efficiency = chains.effective_size / (length * CHAINS)
        # Chains that are far from agreement, or young and slow, serve only to learn better steps.
        shortfall = max(enough / max(chains.effective_size, 1), (chains.r_hat - 1) / (MAX_R_HAT - 1))
        is_slow = efficiency < _SLOW and shortfall > 3 and sampler.lessons < _EARLY_LESSONS
        if fresh := chains.r_hat > _FAR_R_HAT or is_slow:
            sampler.adapt(whole, relearn=True)
            if efficiency < _TROUBLE and not sampler.has_searched:
                sampler.search_prior()
                sampler.warm_up()
            steps = _FIRST_STAGE if sampler.lessons <= _EARLY_LESSONS else 2 * length
        else:
            steps = int(length * np.clip(1.1 * shortfall - 1, 0.2, 3 if efficiency > _SLOW else 1))


def _steps_for(wanted: int, acceptance: float) -> int:
    return max(math.ceil(1.5 * wanted * (2 / max(acceptance, 0.01) - 1) / CHAINS), 2 * _WARM_UP)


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
    def __init__(self, density: Density, proposal: Proposal, runner: Runner) -> None:
        self.density, self.runner, self.rng = density, runner, runner.rng(_PURPOSE)
        self.proposal = self.base = proposal
        self.learnt: list[Proposal] = []
        self.has_searched = False
        self.evaluations = self.blocks = self.lessons = 0
        self.walks_per_jump, self.archive = 0.0, np.zeros((0, density.size))
        self.log_weights, self.unbounded = np.zeros(0), Unbounded(density.box)
        # The proposal's tails are heavier than the posterior's, so these starts are spread as R-hat needs.
        t, height, _ = (array.reshape(-1, *array.shape[2:]) for array in self._jumps((0, 8)))
        possible = np.flatnonzero(np.isfinite(height))
        if not len(possible):
            raise UntrustworthyError(
                "No point was found at which both the priors and the data are possible. Widen the priors."
            )
        self.t, self.height = t[np.resize(possible, CHAINS)], height[np.resize(possible, CHAINS)]

    def search_prior(self) -> None:
        """Half the chains restart from what is found, so R-hat sees any difference from the proposal."""
        cloud = tempered_cloud(self.density, self.runner)
        found = LearntProposal.like(cloud, self.density.box, self.rng)
        self.base, self.has_searched = Blend((self.base, found), np.array([0.5, 0.5])), True
        self.proposal, self.learnt = self.base, []
        self.t[::2] = self.rng.choice(cloud, CHAINS // 2)
        self.height = self.density.log_density(self.t)

    def warm_up(self) -> Chains:
        past = self.advance(_WARM_UP)
        self.adapt(past, relearn=False)
        for _ in range(3):
            if past.acceptance < _GOOD_ACCEPTANCE:
                past = self.advance(2 * _WARM_UP)
                self.adapt(past, relearn=True)
        return past

    def advance(self, steps: int) -> Chains:
        """Make so many jumps, with walks between them."""
        path, heights = np.empty((steps, *self.t.shape)), np.empty((steps, CHAINS))
        sizes = [min(_BLOCK_STEPS, steps - first) for first in range(0, steps, _BLOCK_STEPS)]
        blocks, self.blocks = enumerate(sizes, start=self.blocks + 1), self.blocks + len(sizes)
        step, taken, owed, log_weights = 0, 0, 0.0, []
        weight = self.height - self.proposal.log_density(self.t)
        self.runner.report(_PURPOSE, 0, steps)
        for block in self.runner.map(self._jumps, blocks):
            log_weights.append(block[2].ravel())
            for t, height, new_weight in zip(*block, strict=True):
                moved = new_weight + self.rng.standard_exponential(CHAINS) > weight
                self.t[moved], self.height[moved], weight[moved] = t[moved], height[moved], new_weight[moved]
                taken, owed = taken + int(np.count_nonzero(moved)), owed + self.walks_per_jump
                if owed >= 1:
                    for _ in range(int(owed)):
                        self._walk()
                    owed, weight = owed % 1, self.height - self.proposal.log_density(self.t)
                path[step], heights[step] = self.t, self.height
                step += 1
            self.runner.report(_PURPOSE, step, steps)
        self.evaluations += steps * CHAINS
        self.log_weights = np.concatenate(log_weights)
        return Chains(path.swapaxes(0, 1), heights.T, taken / (steps * CHAINS), self.evaluations)

    def adapt(self, past: Chains, relearn: bool) -> None:
        """Learn the walks from the later part of `past`, and if asked the jumps too."""
        first = past.t.shape[1] // 3
        level = past.log_density[:, first:].max(axis=1)
        alive = level >= level.max() - _STRANDED - self.density.size
        rescuers = self.rng.choice(np.flatnonzero(alive), np.count_nonzero(~alive))
        self.t[~alive], self.height[~alive] = self.t[rescuers], self.height[rescuers]
        points = past.t[alive, first:].reshape(-1, self.density.size)
        archive = points[self.rng.permutation(len(points))[:_ARCHIVE]]
        self.archive = self.unbounded.forward(archive)[0]
        if past.acceptance < _GOOD_ACCEPTANCE:
            self.walks_per_jump = 1 / 2 if past.acceptance >= _FAIR_ACCEPTANCE else 2
        else:
            self.walks_per_jump = 1 / 3 if self.lessons or weight_doubts(self.log_weights) else 1 / 24
        if relearn:
            self.learnt = [LearntProposal.like(archive, self.density.box, self.rng), *self.learnt[:1]]
            shares = np.array([0.3, 0.5, 0.2])[: 1 + len(self.learnt)]
            self.proposal = Blend((self.base, *self.learnt), shares / shares.sum())
            self.lessons += 1

    def _jumps(self, block: tuple[int, int]) -> tuple[Floats, Floats, Floats]:
        """Where each chain may jump at each of a block's steps, the ln density there, and the ln weight."""
        number, steps = block
        t = self.proposal.draw(self.runner.rng(f"{_PURPOSE}: jumps", number), steps * CHAINS)
        height = self.density.log_density(t)
        weight, inside = np.full(len(t), -np.inf), np.isfinite(height)
        weight[inside] = height[inside] - self.proposal.log_density(t[inside])
        return t.reshape(steps, CHAINS, -1), height.reshape(steps, CHAINS), weight.reshape(steps, CHAINS)

    def _walk(self) -> None:
        rng = self.rng
        u, log_stretch = self.unbounded.forward(self.t)
        t = self.unbounded.backward(u + differential_steps(self.archive, CHAINS, rng))
        height = self.density.log_density(t)
        gain = height + self.unbounded.forward(t)[1] - self.height - log_stretch
        moved = gain + rng.standard_exponential(CHAINS) > 0
        self.t[moved], self.height[moved] = t[moved], height[moved]
        self.evaluations += CHAINS
