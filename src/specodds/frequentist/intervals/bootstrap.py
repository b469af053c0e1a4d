"""The parametric bootstrap: refit spectra that are drawn from the best fit."""

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.engine.parallel import Runner, block_size
from specodds.exceptions import UntrustworthyError
from specodds.frequentist.intervals.sampling import MAX_FAILED_SHARE, draw_at
from specodds.frequentist.intervals.secondary_minima import SecondaryMinima
from specodds.frequentist.intervals.surface import Surface

_ROUGH = 0.02  # of the statistic; with many counts there are no ties to resolve


def bootstrap_samples(minima: SecondaryMinima, sims: int, runner: Runner) -> Floats:
    """(sims, targets). Every fit starts from the best fit, never from the one before."""
    surface = minima.surface
    refitter = surface.quick

    def refit(rng: np.random.Generator, count: int) -> Floats:
        observations = draw_at(surface.problem, surface.x, rng, count)
        starts = minima.simulated_starts(surface.x, observations)
        found = surface.fit(refitter, np.full(count, -1), np.zeros(count), starts, observations)
        return np.column_stack([surface.targets_at(found.x), found.failed])

    found = np.vstack(list(runner.simulate("bootstrap", refit, sims, block_size(surface.problem.bins))))
    if found[:, -1].mean() > MAX_FAILED_SHARE:
        raise UntrustworthyError(
            f"{found[:, -1].sum():,.0f} of {sims:,} simulated fits did not converge, so the bootstrap has no "
            "answer. Fix or bound the parameters that the data do not constrain."
        )
    return found[:, :-1]


def bootstrap_rises(surface: Surface, targets: Ints, sims: int, runner: Runner) -> tuple[Floats, Floats]:
    """(targets, sims): Δstatistic at the true value of each target; and the share of its fits that failed."""
    refitter, tangents = surface.quick, [surface.tangent(target, surface.x) for target in targets]

    def refit(rng: np.random.Generator, count: int) -> Floats:
        observations = draw_at(surface.problem, surface.x, rng, count)
        starts = np.tile(surface.x, (1, count, 1))
        free = surface.fit(refitter, np.full(count, -1), np.zeros(count), starts, observations, _ROUGH)
        outcomes = []
        for target, tangent in zip(targets, tangents, strict=True):
            goals = np.full(count, surface.best[target])
            held = surface.fit(
                refitter, np.full(count, target), goals, starts, observations, _ROUGH, stand_in=tangent
            )
            outcomes.append([np.maximum(held.value - free.value, 0.0), held.failed | free.failed])
        return np.array(outcomes)

    blocks = runner.simulate("thresholds", refit, sims, block_size(surface.problem.bins))
    found = np.concatenate(list(blocks), axis=2)
    return found[:, 0], found[:, 1].mean(axis=1)
