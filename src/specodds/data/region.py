"""The counts of one extraction region, source or background, channel by channel."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from specodds.arrays import Bools, Floats, Ints, read_only
from specodds.data.input_file import InputFile
from specodds.data.vectors import vector
from specodds.exceptions import InputError

GOOD, BAD, DUBIOUS = 0, 1, 2
STARTS_BIN, CONTINUES_BIN = 1, -1
# A total may fall short of its background by noise, and by this share for an imperfect scale.
_SHORTFALL_SIGMAS, _SHORTFALL = 5.0, 0.1
# What a region says of each channel beside its counts: the OGIP name, and the value where none is given.
_PER_CHANNEL = {
    "systematic": ("SYS_ERR", 0),
    "backscal": ("BACKSCAL", 1),
    "areascal": ("AREASCAL", 1),
    "quality": ("QUALITY", GOOD),
    "grouping": ("GROUPING", STARTS_BIN),
}


@dataclass(frozen=True, eq=False)
class Correction:
    """What a correction file says that the region holds besides source and background. It has no error."""

    rate: Floats
    """Counts/s in each channel, with CORRSCAL applied."""
    scale: float
    """CORRSCAL."""
    file: InputFile


@dataclass(frozen=True, eq=False)
class Region:
    name: str
    counts: Floats
    errors: Floats | None
    poisson: bool
    net: bool
    """Whether a background has been subtracted already."""
    exposure: float
    systematic: Floats
    """SYS_ERR, a fraction of the counts."""
    backscal: Floats
    areascal: Floats
    quality: Floats
    grouping: Floats
    file: InputFile | None
    correction: Correction | None = None
    intervals: Floats | None = None
    """(n, 2): when the counts were collected, in the mission's seconds."""

    @classmethod
    def of(
        cls,
        name: str,
        counts: ArrayLike,
        errors: ArrayLike | None = None,
        *,
        exposure: float,
        raw: bool = True,
        net: bool = False,
        file: InputFile | None = None,
        **per_channel: ArrayLike,
    ) -> "Region":
        """Check the shapes, and judge whether the counts are Poisson; never if `net` or not `raw`."""
        if not 0 < exposure < math.inf:
            raise InputError(f"{name}: the exposure is {exposure:g}. Set EXPOSURE to a positive time in s.")
        values = vector(counts, f"{name}: counts")
        sigma = None if errors is None else vector(errors, f"{name}: errors", values.size)
        columns: dict[str, Any] = {
            field: vector(per_channel.get(field, default), f"{name}: {keyword}", values.size)
            for field, (keyword, default) in _PER_CHANNEL.items()
        }
        judged = is_usable(columns["quality"]) & np.isfinite(values)
        poisson = raw and not net and _is_poisson(values[judged], None if sigma is None else sigma[judged])
        values = read_only(np.round(values)) if poisson else values
        return cls(name, values, sigma, poisson, net, float(exposure), file=file, **columns)

    @property
    def usable(self) -> Bools:
        """Channels that are not flagged bad and were exposed."""
        return is_usable(self.quality) & (self.areascal != 0)

    @property
    def collecting_power(self) -> Floats:
        """What a background's counts in this region are proportional to."""
        return self.exposure * self.backscal * self.areascal

    def shows_subtraction_of(self, background: "Region") -> bool:
        """Whether these counts, read as a total, lack this background: some are negative, they fall short of
        it, or their errors are nearer to those of net counts than to their square roots."""
        if np.any(self.counts[self.usable] < 0):
            return True
        if background.counts.size != self.counts.size:
            return False
        variance = background.counts if background.errors is None else background.errors**2
        with np.errstate(all="ignore"):  # channels that are not in use may hold anything
            scale = self.collecting_power / background.collecting_power
            under = scale * background.counts
            added = under + scale**2 * variance  # to the variance, beyond the net counts
            used = self.usable & background.usable & np.isfinite(added + self.counts) & (added > 0)
            shortfall = np.sum((under - self.counts)[used])
            if shortfall > _SHORTFALL_SIGMAS * np.sqrt(added[used].sum()) + _SHORTFALL * under[used].sum():
                return True
            if self.errors is None or self.poisson or not used.any():
                return False
            return bool(np.median(((self.errors**2 - self.counts) / added)[used]) > 0.5)

    def with_counts(self, counts: ArrayLike, exposure: float) -> "Region":
        """Whole counts are raw ones. Others keep a Gaussian region's errors, as a rate."""
        values = vector(counts, f"{self.name}: the new counts", self.counts.size)
        raw = self.poisson or is_whole(values[np.isfinite(values)])
        errors = None if raw or self.errors is None else self.errors * (exposure / self.exposure)
        new = Region.of(self.name, values, errors, exposure=exposure, net=self.net and not raw)
        return replace(
            new, **{field: getattr(self, field) for field in (*_PER_CHANNEL, "correction", "intervals")}
        )

    def with_systematic(self, fraction: float) -> "Region":
        if not (isinstance(fraction, Real) and 0 <= fraction < 1):
            raise InputError(
                f"The systematic error of {self.name} must be a fraction from 0 to below 1, such as 0.02 for "
                f"2%, not {fraction!r}."
            )
        return replace(self, systematic=read_only(np.full(self.counts.size, float(fraction))))

    def spread(self, positions: Ints, size: int) -> "Region":
        """These channels at `positions` among `size`, with the others empty and flagged bad."""
        defaults = {field: default for field, (_, default) in _PER_CHANNEL.items()}
        arrays: dict[str, Any] = {}
        for field, filler in (defaults | {"counts": 0, "errors": 0, "quality": BAD}).items():
            if (values := getattr(self, field)) is not None:
                full = np.full(size, filler, dtype=float)
                full[positions] = values
                arrays[field] = read_only(full)
        return replace(self, **arrays)


def gehrels_errors(counts: Floats) -> Floats:
    return 1 + np.sqrt(counts + 0.75)


def errors_match(errors: Floats, expected: Floats) -> Bools:
    """Equal, to the few digits that some programs write."""
    return np.abs(errors - expected) <= 1e-3 * expected


def is_whole(counts: Floats) -> bool:
    """Whole, but for the rounding of a rate that was stored in single precision."""
    whole = np.round(counts)
    return bool(np.all(np.abs(counts - whole) <= np.minimum(1e-6 * np.abs(whole), 0.25)))


def is_usable(quality: Floats) -> Bools:
    return (quality == GOOD) | (quality == DUBIOUS)


def _is_poisson(counts: Floats, errors: Floats | None) -> bool:
    if not is_whole(counts):
        return False
    if errors is None:
        return True
    if np.any(counts < 0):
        return False
    root_n = errors_match(errors, np.sqrt(counts)) | ((counts == 0) & errors_match(errors, np.ones(1)))
    return bool(np.all(root_n | errors_match(errors, gehrels_errors(counts))))
