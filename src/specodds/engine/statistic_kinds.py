"""The fit statistics by name, and what each can do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from specodds.arrays import Floats
from specodds.engine.per_bin import GAUSSIAN, MODEL_VARIANCE, POISSON, SIGNED_POISSON
from specodds.exceptions import InputError, suggestion

_CHURAZOV_COUNTS = 10.0  # a bin's neighbourhood grows until it holds this many


def _own_counts(counts: Floats, channels: Floats) -> Floats:
    return counts


def _gehrels(counts: Floats, channels: Floats) -> Floats:
    return (1 + np.sqrt(counts + 0.75)) ** 2


def _neighbours(counts: Floats, channels: Floats) -> Floats:
    """From the counts around each bin. The bin itself is left out, so that its weight owes it nothing."""
    bins = counts.shape[-1]
    running = np.concatenate([np.zeros_like(counts[..., :1]), np.cumsum(counts, axis=-1)], axis=-1)
    widths, place = np.r_[0, np.cumsum(channels)], np.arange(bins)
    rate = counts / channels
    for reach in [2**power for power in range(bins.bit_length(), -1, -1) if bins > 1]:
        first, end = np.maximum(place - reach, 0), np.minimum(place + reach + 1, bins)
        around = running[..., end] - running[..., first] - counts
        enough = (around >= _CHURAZOV_COUNTS) | (reach >= bins)
        rate = np.where(enough, around / (widths[end] - widths[first] - channels), rate)
    return rate * channels


@dataclass(frozen=True)
class StatisticKind:
    name: str
    form: int = GAUSSIAN
    """What one bin adds; see `per_bin`."""
    background: Literal["subtracted", "blocks", "poisson bins", "gaussian bins"] = "subtracted"
    variance: Callable[[Floats, Floats], Floats] = _own_counts
    """For χ²: the variance of each bin, from the counts and the number of channels in each."""
    uses_errors: bool = False
    """Whether it takes a file's errors, and so applies to values that are not raw counts."""
    iterated: bool = False
    """Whether its variance is the previous fit's model."""
    drops_constant: bool = False
    """Whether it leaves out the deviance's terms without the model."""
    tends_to_chi_square: bool = True
    """Whether, with many counts in each bin, it follows the χ² distribution in practice."""

    @property
    def is_poisson(self) -> bool:
        return self.form <= SIGNED_POISSON

    @property
    def has_model_variance(self) -> bool:
        return self.form == MODEL_VARIANCE

    @property
    def has_level_a_bin(self) -> bool:
        return self.background in ("poisson bins", "gaussian bins")

    @property
    def symbol(self) -> str:
        return "C" if self.is_poisson else "χ²"


CSTAT = StatisticKind("cstat", POISSON, "blocks")
CHI2 = StatisticKind("chi2", uses_errors=True)
DATA_VARIANCE = StatisticKind("chi2datavar")
GEHRELS = StatisticKind("chi2gehrels", variance=_gehrels, tends_to_chi_square=False)
CHURAZOV = StatisticKind("chi2churazov", variance=_neighbours)
KINDS = {
    kind.name: kind
    for kind in (
        CSTAT,
        StatisticKind("cash", POISSON, "blocks", drops_constant=True),
        StatisticKind("wstat", POISSON, "poisson bins"),
        StatisticKind("pgstat", SIGNED_POISSON, "gaussian bins"),
        CHI2,
        DATA_VARIANCE,
        StatisticKind("chi2modvar", MODEL_VARIANCE),
        GEHRELS,
        CHURAZOV,
        StatisticKind("primini", iterated=True),
    )
}


def kind_of(name: str | None, poisson: bool = True) -> StatisticKind:
    """The statistic called `name`; by default the right likelihood for data that are `poisson` or not."""
    if not name:
        return CSTAT if poisson else CHI2
    if name.lower() not in KINDS:
        raise InputError(f"There is no statistic {name.lower()}. {suggestion(name, KINDS)}")
    return KINDS[name.lower()]


def kinds_in(names: str) -> list[StatisticKind]:
    """Of a joint fit's statistic, such as cstat+chi2."""
    return [kind_of(name) for name in names.split("+")]
