"""A search for all of a posterior's mass, by tempering: sequential Monte Carlo from the prior.

Fits find peaks. Where a component can fade away, most of the mass may instead lie on a low, wide plateau,
on which that component's other parameters are free. Chains that never saw it would agree, and be wrong.
"""

from collections import Counter

import numpy as np

from specodds.arrays import Floats
from specodds.bayes.density import Density
from specodds.bayes.learnt_proposal import LearntProposal, Unbounded
from specodds.bayes.location import Feature
from specodds.bayes.mixture import effective_size, normalised
from specodds.bayes.proposals import FromPrior
from specodds.engine.parallel import Runner

_POINTS, _BATCH = 1000, 500
_MOVES, _MOST_ROUNDS = 4, 150
_SURVIVING = 0.5  # of the effective size, in each round


def can_fade(density: Density, feature: Feature | None) -> bool:
    """Whether the model has a component to spare, besides a line whose location is summed over."""
    owners = [parameter.component for parameter in density.layout.free]
    sizes, summed = Counter(owners), owners[feature.amplitude] if feature else None
    fading = {
        owner
        for owner, parameter in zip(owners, density.layout.free, strict=True)
        if parameter.spec.role == "norm" or (parameter.spec.vanishes_at is not None and sizes[owner] > 1)
    }
    return len(fading - {summed}) > 1


def differential_steps(cloud: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Symmetric steps, from the differences between rows of `cloud`."""
    ahead, behind = cloud[rng.integers(len(cloud), size=(2, count))]
    # A whole difference leads from peak to peak; short steps follow a curved ridge into its narrow end.
    usual = 2.38 / np.sqrt(2 * cloud.shape[1])
    scale = rng.choice([1, usual, usual / 3, usual / 12], (count, 1), p=[0.1, 0.4, 0.35, 0.15])
    return scale * (ahead - behind) * rng.normal(1, 0.01, ahead.shape)


def tempered_cloud(density: Density, runner: Runner) -> Floats:
    """Rows of t that roughly follow the posterior. They shape a proposal, and are never reported."""
    rng, prior, unbounded = runner.rng("scouting"), FromPrior(density), Unbounded(density.box)

    def heights(t: Floats) -> Floats:
        """(2, rows): ln prior and ln likelihood."""
        log_prior, total = (
            prior.log_density(t),
            np.concatenate(list(runner.map(density.log_density, np.array_split(t, len(t) // _BATCH)))),
        )
        possible = np.isfinite(total)
        return np.array([log_prior, np.where(possible, total - np.where(possible, log_prior, 0), -1e250)])

    t, power = prior.draw(rng, _POINTS), 0.0
    visited: list[Floats] = []
    now = heights(t)
    for _ in range(_MOST_ROUNDS):
        rise = 1 - power
        possible = np.count_nonzero(now[1] > -1e250)
        while effective_size(rise * now[1]) < _SURVIVING * possible and rise > 1e-30:
            rise *= 0.8
        is_last, power = rise == 1 - power, power + rise
        chosen = rng.choice(_POINTS, _POINTS, p=normalised(rise * (now[1] - now[1].max())))
        t, now, visited = t[chosen], now[:, chosen], []
        for move in range(_MOVES * (3 if is_last else 1)):
            if move % 2:
                learnt = LearntProposal.like(t, density.box, rng)
                trial = learnt.draw(rng, _POINTS)
                bias = learnt.log_density(t) - learnt.log_density(trial)
            else:
                u, log_stretch = unbounded.forward(t)
                trial = unbounded.backward(u + differential_steps(u, _POINTS, rng))
                bias = unbounded.forward(trial)[1] - log_stretch
            new = heights(trial)
            moved = new[0] - now[0] + power * (new[1] - now[1]) + bias + rng.standard_exponential(_POINTS) > 0
            t[moved], now[:, moved] = trial[moved], new[:, moved]
            visited.append(t.copy())
        runner.report("searching the prior", round(100 * power**0.25), 100)
        if is_last:
            break
    return np.vstack(visited[-1::-3])
