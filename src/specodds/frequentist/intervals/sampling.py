"""What the bootstrap and the Neyman construction share: simulated spectra, and quantiles with errors."""

import math

import numpy as np

from specodds.arrays import Floats
from specodds.engine.problem import Problem
from specodds.inference.p_values import Estimate

MAX_FAILED_SHARE = 0.02
"""Of the simulated fits, which may stop short of convergence before an end is called unreliable."""


def draw_at(problem: Problem, truth: Floats, rng: np.random.Generator, count: int) -> Floats:
    """Observations of the model at `truth`, on the background that suits the real data there."""
    source = np.broadcast_to(problem.predict(truth[None])[0], (count, problem.bins))
    return problem.draw(rng, source, problem.background(truth))


def quantile(samples: Floats, probability: float) -> Estimate:
    """The error comes from the quantiles two binomial σ to either side."""
    spread = 2 * math.sqrt(probability * (1 - probability) / len(samples))
    places = np.clip([probability - spread, probability, probability + spread], 0, 1)
    below, value, above = np.quantile(samples, places, method="weibull")
    return Estimate(float(value), float(above - below) / 4)
