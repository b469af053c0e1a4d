"""Simulated spectra that could not be fitted count as false alarms, which is cautious but not free."""

import numpy as np

from specodds.inference.doubts import Doubt
from specodds.inference.null_sample import NullSample

_NOTICED, _DECISIVE = 0.2, 0.5  # of a tail probability


def failed_fit_doubts(sample: NullSample, tail: float, consequence: str) -> list[Doubt]:
    """Whether failed fits make up much of the `tail` probability that is read from the sample."""
    share = np.average(np.isinf(sample.delta), weights=sample.weights) / tail
    text = (
        f"{sample.failed} of {len(sample.delta):,} simulated spectra could not be fitted and count as false "
        f"alarms, so {consequence}. Fix or bound the parameters that the data do not constrain."
    )
    return [Doubt("failed_simulations", text, bool(share > _DECISIVE))] if share > _NOTICED else []
