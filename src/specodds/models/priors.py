"""Prior distributions. A prior's support also bounds a fit."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtr, ndtri

from specodds.arrays import Floats
from specodds.exceptions import InputError
from specodds.models.number_text import exact, require_finite

_LARGEST, _NARROWEST = 1e100, 1e-100  # beyond these, squares and their products overflow
_FINEST = 1e-10  # of a value: a narrower prior on it would hold too few floating-point numbers


@dataclass(frozen=True, repr=False)
class _Started:
    start: float | None = field(default=None, kw_only=True)
    """Where a fit begins, which leaves the density as it is. By default at the median."""

    @property
    def _start_text(self) -> str:
        return "" if self.start is None else f", start={exact(self.start)}"


class Prior(_Started, ABC):
    """A proper density on [lower, upper]."""

    lower: float
    upper: float

    @abstractmethod
    def log_density(self, x: Floats) -> Floats:
        """ln of the density at `x` inside the support."""

    @abstractmethod
    def cdf(self, x: Floats) -> Floats:
        """The probability below `x`, for `x` inside the support."""

    @abstractmethod
    def quantile(self, p: Floats) -> Floats:
        """The inverse of `cdf`."""


def _check_order(prior: Prior) -> None:
    require_finite("A prior's end", prior.lower, prior.upper)
    if prior.lower >= prior.upper:
        raise InputError(f"{prior} needs its lower end first.")
    _check_scale(prior, max(-prior.lower, prior.upper), prior.upper - prior.lower)


def _check_scale(prior: Prior, size: float, width: float) -> None:
    if max(size, width / 2) > _LARGEST:
        raise InputError(f"{prior} reaches too far to compute with. Keep its numbers within ±{_LARGEST:g}.")
    if width < max(_NARROWEST, _FINEST * size):
        raise InputError(f"{prior} is too narrow to compute with. Widen it, or hold the value with fixed(x).")


@dataclass(frozen=True, repr=False)
class Uniform(Prior):
    """Flat between two ends."""

    lower: float
    upper: float

    def __post_init__(self) -> None:
        _check_order(self)

    def __repr__(self) -> str:
        return f"uniform({exact(self.lower)}, {exact(self.upper)}{self._start_text})"

    def log_density(self, x: Floats) -> Floats:
        return np.full(np.shape(x), -math.log(self.upper - self.lower))

    def cdf(self, x: Floats) -> Floats:
        return (x - self.lower) / (self.upper - self.lower)

    def quantile(self, p: Floats) -> Floats:
        return np.minimum(self.lower + p * (self.upper - self.lower), self.upper)


@dataclass(frozen=True, repr=False)
class LogUniform(Prior):
    """Flat in the logarithm between two positive ends."""

    lower: float
    upper: float

    def __post_init__(self) -> None:
        _check_order(self)
        if self.lower <= 0:
            raise InputError(f"{self} needs positive ends. Give the values, not their logarithms.")
        if self.lower < _NARROWEST:
            raise InputError(f"{self} reaches too far to compute with. Start it at {_NARROWEST:g} or above.")

    def __repr__(self) -> str:
        return f"loguniform({exact(self.lower)}, {exact(self.upper)}{self._start_text})"

    def log_density(self, x: Floats) -> Floats:
        return -np.log(x * math.log(self.upper / self.lower))

    def cdf(self, x: Floats) -> Floats:
        return np.log(x / self.lower) / math.log(self.upper / self.lower)

    def quantile(self, p: Floats) -> Floats:
        return np.minimum(self.lower * (self.upper / self.lower) ** p, self.upper)


@dataclass(frozen=True, repr=False)
class Normal(Prior):
    """A normal density, cut to its parameter's limits and renormalised there."""

    mean: float
    sd: float
    lower: float = -math.inf
    upper: float = math.inf

    def __post_init__(self) -> None:
        require_finite("A prior's mean or standard deviation", self.mean, self.sd)
        if self.sd <= 0:
            raise InputError(f"{self} needs a positive standard deviation.")
        _check_scale(self, abs(self.mean), self.sd)
        if not self._ends[1] - self._ends[0] > 1e-6:
            raise InputError(f"{self} has almost no probability within its limits. Change its mean or width.")

    def __repr__(self) -> str:
        ends = {"lower": self.lower, "upper": self.upper}
        cuts = "".join(f", {key}={exact(end)}" for key, end in ends.items() if not math.isinf(end))
        return f"normal({exact(self.mean)}, {exact(self.sd)}{cuts}{self._start_text})"

    @property
    def _ends(self) -> tuple[float, float]:
        return ndtr((self.lower - self.mean) / self.sd), ndtr((self.upper - self.mean) / self.sd)

    def within(self, lower: float, upper: float) -> "Normal":
        return replace(self, lower=max(lower, self.lower), upper=min(upper, self.upper))

    def log_density(self, x: Floats) -> Floats:
        below, above = self._ends
        return -0.5 * ((x - self.mean) / self.sd) ** 2 - math.log(
            self.sd * math.sqrt(2 * math.pi) * (above - below)
        )

    def cdf(self, x: Floats) -> Floats:
        below, above = self._ends
        return (ndtr((x - self.mean) / self.sd) - below) / (above - below)

    def quantile(self, p: Floats) -> Floats:
        below, above = self._ends
        return np.clip(self.mean + self.sd * ndtri(below + p * (above - below)), self.lower, self.upper)


uniform = Uniform
loguniform = LogUniform
normal = Normal
