"""The axes that a user may name."""

import math
from typing import NamedTuple

from specodds.data.axis import AXES, ENERGY, HC, Axis, RestFrame, Velocity
from specodds.exceptions import InputError
from specodds.report.summary import printable

_AXES = "energy, wavelength, rest-energy, rest-wavelength or velocity:LINE"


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


def _rest_energy(line: str) -> float:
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
