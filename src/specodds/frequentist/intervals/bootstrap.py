"""The parametric bootstrap: refit spectra that are drawn from the best fit."""

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.engine.parallel import Runner, block_size
from specodds.frequentist.intervals.secondary_minima import SecondaryMinima
from specodds.inference.profile import Profile
from specodds.inference.simulation import Truths, collect, require_fitted

_ROUGH = 0.02  # of the statistic; with many counts there are no ties to resolve


def bootstrap_samples(minima: SecondaryMinima, sims: int, runner: Runner) -> Floats:
    """(sims, targets). Every fit starts from the best fit, never from the one before."""
    profile = minima.profile
    refitter, truths = profile.quick, Truths.at(profile.problem, profile.x)

    def refit(rng: np.random.Generator, count: int) -> tuple[Floats, Bools]:
        observations = truths.observations(profile.problem, rng, count)
        starts = minima.simulated_starts(profile.x, observations)
        found = profile.fit(refitter, np.full(count, -1), np.zeros(count), starts, observations)
        return profile.targets_at(found.x), found.failed

    samples, failed = collect(
        runner.simulate("bootstrap", refit, sims, block_size(profile.problem.bins)), sims
    )
    require_fitted(failed, "The bootstrap's interval")
    return samples


def bootstrap_rises(profile: Profile, targets: Ints, sims: int, runner: Runner) -> tuple[Floats, Bools]:
    """(sims, targets): Δstatistic at the true value of each target, and whether a fit failed."""
    refitter, tangents = profile.quick, [profile.tangent(target, profile.x) for target in targets]
    truths = Truths.at(profile.problem, profile.x)

    def refit(rng: np.random.Generator, count: int) -> tuple[Floats, Bools]:
        observations = truths.observations(profile.problem, rng, count)
        starts = np.tile(profile.x, (1, count, 1))
        free = profile.fit(refitter, np.full(count, -1), np.zeros(count), starts, observations, _ROUGH)
        rises, failed = np.empty((count, len(targets))), np.empty((count, len(targets)), bool)
        for k, (target, tangent) in enumerate(zip(targets, tangents, strict=True)):
            goals = np.full(count, profile.best[target])
            held = profile.fit(
                refitter, np.full(count, target), goals, starts, observations, _ROUGH, stand_in=tangent
            )
            rises[:, k], failed[:, k] = np.maximum(held.value - free.value, 0.0), held.failed | free.failed
        return rises, failed

    return collect(runner.simulate("thresholds", refit, sims, block_size(profile.problem.bins)), sims)
