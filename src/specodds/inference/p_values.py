"""Tail probabilities and quantiles: from simulations, and as numbers of σ."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri_exp

from specodds.arrays import Floats

SIGMA_LEVELS = {2: 0.02275013, 3: 1.349898e-3, 4: 3.167124e-5, 5: 2.866516e-7}
"""One-sided tail probabilities."""
MARGINAL = 0.05
"""A p-value above this is not significant by any standard."""
POOR = 0.01
"""A goodness of fit below this is worth a warning."""
TIE = 2e-3
"""Statistics this close are equal: simulated fits are no more exact, and counts are discrete."""


class Estimate(NamedTuple):
    """A Monte Carlo number and its standard error."""

    value: float
    error: float


class PValue(NamedTuple):
    log_value: float
    relative_error: float
    basis: str = "simulation"
    """`simulation`; `formula`; `extrapolation`, beyond what simulation reached; or `bound`, where none
    reached the statistic and the p-value is at most about this."""

    @property
    def value(self) -> float:
        """Never 0: a p-value too small for a float is given as 1e-300, and `log_value` holds it."""
        return max(math.exp(self.log_value), 1e-300)

    @property
    def error(self) -> float:
        return self.value * self.relative_error

    @property
    def sigma(self) -> float:
        return one_sided_sigma(self.log_value)

    def fields(self, name: str) -> dict[str, float | str]:
        return {
            name: self.value,
            f"{name}_error": self.error,
            f"log_{name}": self.log_value,
            f"{name}_basis": self.basis,
        }


def quantile(samples: Floats, probability: float) -> Estimate:
    """The error comes from the quantiles two binomial σ to either side."""
    spread = 2 * math.sqrt(probability * (1 - probability) / len(samples))
    places = np.clip([probability - spread, probability, probability + spread], 0, 1)
    below, value, above = np.quantile(samples, places, method="weibull")
    return Estimate(float(value), float(above - below) / 4)


def simulated_p_value(simulated: Floats, observed: float) -> Estimate:
    """(k + 1)/(n + 1), where k of the n statistics reach the observed one."""
    p = (np.count_nonzero(simulated >= observed - TIE) + 1) / (len(simulated) + 1)
    return Estimate(p, math.sqrt(p * (1 - p) / len(simulated)))


def one_sided_sigma(log_p: float) -> float:
    """The number of σ beyond which a normal variable lies with probability exp(`log_p`); 0 from p = ½ on."""
    return max(-float(ndtri_exp(min(log_p, 0.0))), 0.0)
