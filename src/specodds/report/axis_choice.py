"""The axes that a user may name."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from specodds.data import Spectrum
from specodds.data.axis import AXES, ENERGY, HC, Axis, RestFrame, Velocity
from specodds.data.redshift import shared_redshift
from specodds.exceptions import InputError
from specodds.instrument.resolution import line_sigmas
from specodds.models.named.component import shares_of
from specodds.models.named.line_list import looks_like_name
from specodds.report.summary import printable

_AXES = "energy, wavelength, rest-energy, rest-wavelength or velocity:LINE"
_VELOCITY_SIGMAS, _MOST_SHIFT = (
    35,
    0.35,
)  # to each side of a line: 3,000 km/s in a calorimeter, 0.3 c in a CCD


class AxisChoice(NamedTuple):
    """An axis as a user names it, before the source's redshift is known."""

    observed: Axis
    at_rest: bool = False
    line: float | None = None
    """The rest energy about which velocities are shown."""

    @classmethod
    def of(cls, text: str) -> "AxisChoice":
        quantity, _, line = str(text).partition(":")
        quantity = quantity.strip().lower().replace("_", "-")
        if quantity == "velocity":
            return cls(ENERGY, line=_rest_energy(line.strip()))
        if line or (observed := quantity.removeprefix("rest-")) not in AXES:
            raise InputError(printable(f"{text} is not an axis. Choose {_AXES}."))
        return cls(AXES[observed], observed != quantity)

    def at_redshift(self, redshift: float | None) -> Axis:
        if self.line:
            return Velocity(self.line, redshift or 0.0)
        if not self.at_rest:
            return self.observed
        if redshift is None:
            raise InputError(
                "A rest-frame axis needs the source's redshift. Give --redshift Z (with_redshift in Python)."
            )
        return RestFrame(self.observed, redshift)


def velocity_band(axis: Velocity, spectra: Sequence[Spectrum]) -> tuple[float, float]:
    """The observed energies that are shown about the axis's line."""
    energy = axis.rest_energy / (1 + axis.redshift)
    covering = [s.binned for s in spectra if s.binned.bin_lo.min() <= energy <= s.binned.bin_hi.max()]
    if not covering:
        raise InputError(
            f"The velocity axis's line is observed at {energy:.4g} keV, outside the selected bins. Check its "
            "energy and the redshift."
        )
    sigma = min(float(line_sigmas(binned, np.array(energy))) for binned in covering)
    shift = 1 + min(_VELOCITY_SIGMAS * sigma / energy or _MOST_SHIFT, _MOST_SHIFT)
    lowest, highest = min(b.bin_lo.min() for b in covering), max(b.bin_hi.max() for b in covering)
    return max(energy / shift, lowest), min(energy * shift, highest)


def check_axis(name: str, spectra: Sequence[Spectrum]) -> None:
    """Whether these spectra can be drawn against it."""
    axis = AxisChoice.of(name).at_redshift(shared_redshift(spectrum.redshift for spectrum in spectra))
    if isinstance(axis, Velocity):
        velocity_band(axis, spectra)


def _rest_energy(line: str) -> float:
    """That of a name is its strongest line's, which also leads it in a search."""
    if looks_like_name(line):
        return next(iter(shares_of(line))).energy
    try:
        number = float(line.removesuffix("A").removesuffix("Å").removesuffix("keV"))
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise InputError(
            "A velocity axis needs a line's rest energy, wavelength or name, as in velocity:6.7, "
            'velocity:21.6A or "velocity:Fe XXV w".'
        )
    return HC / number if line.endswith(("A", "Å")) else number
