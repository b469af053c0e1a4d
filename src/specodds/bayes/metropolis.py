"""Metropolis steps for a batch of points, and annealing with them.

A jump is drawn from a proposal wherever the point is, so for a line it goes from spike to spike. A walk is a
differential-evolution step (ter Braak & Vrugt 2008), which moves where the proposal is poor.
"""

from dataclasses import dataclass

import numpy as np

from specodds.arrays import Bools, Floats
from specodds.bayes.adaptation import mixture_like
from specodds.bayes.coordinates import Logits
from specodds.bayes.density import Density
from specodds.bayes.proposals import FromPrior, LogDensity
from specodds.bayes.weights import normalised, tempering_power
from specodds.engine.parallel import Runner

_POINTS, _MOST_TEMPERATURES = 1000, 150


@dataclass(eq=False)
class Walkers:
    """Rows of `t` that follow `target`, and its logarithm at each."""

    target: LogDensity
    rng: np.random.Generator
    t: Floats
    height: Floats

    def step(self, trial: Floats, height: Floats, log_hastings: Floats) -> Bools:
        """Which rows move to `trial`."""
        moved = height + log_hastings + self.rng.standard_exponential(len(trial)) > self.height
        self.t[moved], self.height[moved] = trial[moved], height[moved]
        return moved

    def walk(self, logits: Logits, archive: Floats) -> None:
        """By the differences between rows of `archive`, which is in `logits`."""
        (count, size), rng = self.t.shape, self.rng
        ahead, behind = archive[rng.integers(len(archive), size=(2, count))]
        # A whole difference leads from peak to peak; short steps follow a curved ridge into its narrow end.
        usual = 2.38 / np.sqrt(2 * size)
        scale = rng.choice([1, usual, usual / 3, usual / 12], (count, 1), p=[0.1, 0.4, 0.35, 0.15])
        u, log_stretch = logits.forward(self.t)
        trial = logits.backward(u + scale * (ahead - behind) * rng.normal(1, 0.01, u.shape))
        self.step(trial, self.target(trial), logits.forward(trial)[1] - log_stretch)


def anneal(density: Density, runner: Runner) -> Floats:
    """Rows of t that roughly follow the posterior, by sequential Monte Carlo from the prior.

    Fits find peaks. Where a component can fade away, most of the mass may instead lie on a low, wide plateau,
    on which that component's other parameters are free. Draws that never saw it would agree, and be wrong.
    """
    rng, prior, power = runner.rng("annealing"), FromPrior(density), 0.0

    def log_likelihood(t: Floats) -> Floats:
        return np.concatenate(list(runner.map(density.log_likelihood, np.array_split(density.to_x(t), 2))))

    def target(t: Floats) -> Floats:
        height = prior.log_density(t)
        inside = np.isfinite(height)
        height[inside] += power * log_likelihood(t[inside])
        return height

    t = prior.draw(rng, _POINTS)
    fits, visited = log_likelihood(t), [t]
    for _ in range(_MOST_TEMPERATURES if np.isfinite(fits).any() else 0):
        rise = tempering_power(fits - fits.max(), _POINTS, most=1 - power)
        power = 1.0 if rise == 1 - power else power + rise
        chosen = rng.choice(_POINTS, _POINTS, p=normalised(rise * (fits - fits.max())))
        walkers, visited = Walkers(target, rng, t[chosen], (prior.log_density(t) + power * fits)[chosen]), []
        for _ in range(6 if power == 1 else 2):
            logits = Logits.around(walkers.t, density.box)
            walkers.walk(logits, logits.forward(walkers.t)[0])
            learnt = mixture_like(walkers.t, density.box, rng)
            trial = learnt.draw(rng, _POINTS)
            walkers.step(trial, target(trial), learnt.log_density(walkers.t) - learnt.log_density(trial))
            visited.append(walkers.t.copy())
        runner.report("searching the prior", round(100 * power**0.25), 100)
        if power == 1:
            break
        t = walkers.t
        # At a tiny power, the likelihood's part of a height is lost in rounding.
        fits = (walkers.height - prior.log_density(t)) / power if power > 1e-9 else log_likelihood(t)
    return np.vstack(visited[-4:])
