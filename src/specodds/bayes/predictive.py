"""What spectra would a model give, with its parameters as uncertain as the data leave them?"""

import numpy as np

from specodds.bayes.importance import Weighted
from specodds.exceptions import UntrustworthyError
from specodds.inference.simulation import Truths


def draw_truths(posterior: Weighted, rng: np.random.Generator, count: int) -> Truths:
    problem, x = posterior.density.problem, posterior.resample(rng, count)
    refitter = posterior.density.refitter
    source = refitter.reduced.predict(x)[:, 0]
    outside = ((x < refitter.box[0]) | (x > refitter.box[1])).any(axis=1)
    source[outside] = problem.predict(x[outside])[:, 0]
    pairs = zip(problem.segments, problem.slices, strict=True)
    return Truths(
        source, np.hstack([s.statistic.draw_background(rng, source[:, bins]) for s, bins in pairs]), x
    )


def require_reliable(posterior: Weighted) -> Weighted:
    if posterior.doubts:
        raise UntrustworthyError(
            f"The null's posterior could not be sampled reliably: {'; '.join(posterior.doubts)}. "
            "Give its loosely known parameters priors, or fix them."
        )
    return posterior
