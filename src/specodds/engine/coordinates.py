"""Coordinates in which a spectrum follows its parameters most nearly as a polynomial.

A cut-off acts through 1/kT and a reflected share through log(1 + R). The right coordinate saves two or three
degrees of an expansion, and so most of its true calls.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import boxcox, inv_boxcox

from specodds.arrays import Bools, Floats
from specodds.exceptions import InputError

_PLACES = (1 - np.cos(np.linspace(0, np.pi, 7))) / 2  # along each parameter
_TRIAL_DEGREE = 3
_PLAIN, _LOGARITHM = (1.0, 0.0), (0.0, 0.0)
_CLEARLY = 3.0  # times smaller must the residual be, for a coordinate to replace the usual one


class Coordinates(NamedTuple):
    """Box-Cox transforms of shifted parameters; a power of 1 leaves one as it is."""

    powers: Floats
    shifts: Floats

    def of(self, values: Floats) -> Floats:
        """NaN where a value lies beyond a transform's pole."""
        return np.where(self.powers == 1, values, boxcox(values + self.shifts, self.powers))

    def values(self, points: Floats) -> Floats:
        return np.where(self.powers == 1, points, inv_boxcox(points, self.powers) - self.shifts)

    def slopes(self, values: Floats) -> Floats:
        return (values + self.shifts) ** (self.powers - 1)


def straightening(
    spectra: Callable[[Floats], Floats],
    box: Floats,
    centre: Floats,
    shares: Callable[[Floats], Floats],
    scales: Bools,
) -> Coordinates:
    """Try each parameter alone across `box`. `shares` weighs the bins of spectra. The usual coordinate of the
    `scales` is their logarithm, in which wider boxes do not run into zero."""
    found = [
        _straightest(spectra, centre, axis, low, high, shares, _LOGARITHM if scale and low > 0 else _PLAIN)
        for axis, (low, high, scale) in enumerate(zip(*box, scales, strict=True))
    ]
    return Coordinates(*np.array(found).T)


@np.errstate(all="ignore")
def _straightest(
    spectra: Callable[[Floats], Floats],
    centre: Floats,
    axis: int,
    low: float,
    high: float,
    shares: Callable[[Floats], Floats],
    usual: tuple[float, float],
) -> tuple[float, float]:
    """The power and the shift."""
    places = low * (high / low) ** _PLACES if high > 3 * low > 0 else low + (high - low) * _PLACES
    try:
        along = spectra(np.where(np.arange(len(centre)) == axis, places[:, None], centre))
    except InputError:
        return usual
    used = ((along > 0) & np.isfinite(along)).all(axis=0)
    logs, weights = np.log(along[:, used]), np.nan_to_num(shares(along)[:, used])

    def error(power: float, shift: float) -> float:
        points = Coordinates(np.array(power), np.array(shift)).of(places)
        design = np.vander((points - points.mean()) / np.ptp(points), _TRIAL_DEGREE + 1)
        return float(((logs - design @ np.linalg.pinv(design) @ logs) ** 2 * weights).sum(axis=1).mean())

    shifts = [0.0] * int(low > 0) + [high / 16, high / 4] * int(0 <= low < high / 3)
    best = min([_PLAIN, *product((0.0, -0.5, -1.0), shifts)], key=lambda trial: error(*trial))
    return best if _CLEARLY * error(*best) + 1e-12 < error(*usual) else usual
