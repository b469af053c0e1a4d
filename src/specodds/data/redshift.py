"""A source's redshift, and Doppler shifts about it. Velocities are relativistic, and positive if receding."""

import math
from collections.abc import Iterable
from typing import Any

from specodds.exceptions import InputError

LIGHT_SPEED = 299792.458
"""km/s"""


def checked_redshift(value: Any) -> float:
    try:
        redshift = float(value)
    except (TypeError, ValueError):
        redshift = math.nan
    if not -1 < redshift <= 100:
        raise InputError(f"--redshift {value} is no redshift. Give a number from -1 to 100, such as 0.0173.")
    return redshift


def shared_redshift(redshifts: Iterable[float | None]) -> float | None:
    """Of spectra that are analysed together; those that state none take the others'."""
    stated = sorted({redshift for redshift in redshifts if redshift is not None})
    if stated[1:]:
        raise InputError(
            f"The spectra have the redshifts {stated[0]:g} and {stated[1]:g}, but an analysis has one rest "
            "frame. Give one redshift, or analyse the sources apart."
        )
    return stated[0] if stated else None


def velocity_of_stretch(stretch: Any) -> Any:
    """km/s, of what stretches wavelengths by this factor."""
    return LIGHT_SPEED * (stretch**2 - 1) / (stretch**2 + 1)


def stretch_of_velocity(velocity: Any) -> Any:
    return ((LIGHT_SPEED + velocity) / (LIGHT_SPEED - velocity)) ** 0.5
