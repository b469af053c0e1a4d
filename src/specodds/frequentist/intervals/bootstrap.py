"""The parametric bootstrap: refit spectra that are drawn from the best fit."""

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.engine.parallel import Runner, block_size
from specodds.frequentist.intervals.secondary_minima import SecondaryMinima
from specodds.frequentist.intervals.surface import Surface
from specodds.inference.simulation import Truths, collect, require_fitted

_ROUGH = 0.02  # of the statistic; with many counts there are no ties to resolve


def bootstrap_samples(minima: SecondaryMinima, sims: int, runner: Runner) -> Floats:
    """(sims, targets). Every fit starts from the best fit, never from the one before."""
    surface = minima.surface
    refitter, truths = surface.quick, Truths.at(surface.problem, surface.x)

    def refit(rng: np.random.Generator, count: int) -> tuple[Floats, Bools]:
        observations = truths.observations(surface.problem, rng, count)
        starts = minima.simulated_starts(surface.x, observations)
        found = surface.fit(refitter, np.full(count, -1), np.zeros(count), starts, observations)
        return surface.targets_at(found.x), found.failed

    samples, failed = collect(
        runner.simulate("bootstrap", refit, sims, block_size(surface.problem.bins)), sims
    )
    require_fitted(failed, "The bootstrap's interval")
    return samples


def bootstrap_rises(surface: Surface, targets: Ints, sims: int, runner: Runner) -> tuple[Floats, Bools]:
    """(sims, targets): Δstatistic at the true value of each target, and whether a fit failed."""
    refitter, tangents = surface.quick, [surface.tangent(target, surface.x) for target in targets]
    truths = Truths.at(surface.problem, surface.x)

    def refit(rng: np.random.Generator, count: int) -> tuple[Floats, Bools]:
        observations = truths.observations(surface.problem, rng, count)
        starts = np.tile(surface.x, (1, count, 1))
        free = surface.fit(refitter, np.full(count, -1), np.zeros(count), starts, observations, _ROUGH)
        rises, failed = np.empty((count, len(targets))), np.empty((count, len(targets)), bool)
        for k, (target, tangent) in enumerate(zip(targets, tangents, strict=True)):
            goals = np.full(count, surface.best[target])
            held = surface.fit(
                refitter, np.full(count, target), goals, starts, observations, _ROUGH, stand_in=tangent
            )
            rises[:, k], failed[:, k] = np.maximum(held.value - free.value, 0.0), held.failed | free.failed
        return rises, failed

    return collect(runner.simulate("thresholds", refit, sims, block_size(surface.problem.bins)), sims)
