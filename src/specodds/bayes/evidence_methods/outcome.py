"""What each way of computing an evidence starts from, and what it returns."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from specodds.bayes.density import Density
from specodds.bayes.importance import Weighted, sample_posterior
from specodds.engine.parallel import Runner

MAX_ERROR = 0.1
"""Of ln Z, for a method whose error is itself only a rough guide."""


@dataclass(frozen=True)
class LogEvidence:
    """ln Z, or from `savage_dickey` ln B. Value and error are NaN where the method cannot apply."""

    value: float
    error: float
    method: str
    doubts: tuple[str, ...] = ()
    """Why the method's own diagnostics do not trust it."""

    @classmethod
    def inapplicable(cls, method: str, why: str) -> "LogEvidence":
        return cls(math.nan, math.nan, method, (why,))

    @property
    def applies(self) -> bool:
        return math.isfinite(self.value)

    @property
    def reliable(self) -> bool:
        return not self.doubts and self.applies and math.isfinite(self.error)

    def headline(self, key: str = "log_evidence") -> dict[str, Any]:
        return {key: self.value, f"{key}_error": self.error, "method": self.method, "reliable": self.reliable}

    def fields(self, key: str = "log_evidence") -> dict[str, Any]:
        return self.headline(key) | {"doubts": self.doubts}


@dataclass(frozen=True, eq=False)
class Integral:
    """One evidence to be computed. Methods that need the posterior share one sample of it."""

    density: Density
    runner: Runner

    @cached_property
    def posterior(self) -> Weighted:
        return sample_posterior(self.density, self.runner)


def doubts_where(*checks: tuple[object, str]) -> tuple[str, ...]:
    """The messages whose conditions hold."""
    return tuple(message for failed, message in checks if failed)
