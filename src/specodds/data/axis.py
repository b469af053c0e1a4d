"""The quantity in which a place in a spectrum is shown. All computing is in keV."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from specodds.data.redshift import LIGHT_SPEED, velocity_of_stretch
from specodds.exceptions import InputError

HC = 12.398419843320026
"""keV Å, exact in the SI."""
ANGSTROM_NAMES = ("a", "å", "aa", "angstrom", "angstroms")


class Axis(ABC):
    """A monotonic transformation of energy. Methods take numbers or arrays."""

    quantity: str
    unit: str
    fine_unit: str
    """A thousandth of `unit`."""
    is_logarithmic: bool
    """Whether a wide band is drawn so."""
    is_falling = False
    """Whether it falls as energy rises."""

    @abstractmethod
    def at(self, energy: Any) -> Any:
        """The place of an energy in keV."""

    @abstractmethod
    def per_kev(self, energy: Any) -> Any:
        """The size of the derivative of `at`, which converts small widths and densities."""

    @property
    def label(self) -> str:
        return f"{self.quantity.capitalize()} ({self.unit})"

    def text(self, energy: float, digits: int = 3) -> str:
        return f"{self.at(energy):.{digits}g} {self.unit}"

    def span(self, lo: Any, hi: Any) -> tuple[Any, Any]:
        """The places of two energies, the lower place first."""
        ends = self.at(lo), self.at(hi)
        return np.minimum(*ends), np.maximum(*ends)


class _Energy(Axis):
    quantity, unit, fine_unit, is_logarithmic = "energy", "keV", "eV", True

    def at(self, energy: Any) -> Any:
        return energy

    def per_kev(self, energy: Any) -> Any:
        return np.ones_like(energy, dtype=float)[()]


class _Wavelength(Axis):
    quantity, unit, fine_unit, is_logarithmic = "wavelength", "Å", "mÅ", False
    is_falling = True

    def at(self, energy: Any) -> Any:
        with np.errstate(divide="ignore"):
            return HC / np.maximum(energy, 0.0)

    def per_kev(self, energy: Any) -> Any:
        return self.at(energy) ** 2 / HC


class RestFrame(Axis):
    """An observed axis as it is in the frame of a source. Its methods still take observed energies."""

    def __init__(self, observed: Axis, redshift: float) -> None:
        self.observed, self.redshift = observed, redshift
        self.quantity, self.unit, self.fine_unit = (
            f"rest_{observed.quantity}",
            observed.unit,
            observed.fine_unit,
        )
        self.is_logarithmic, self.is_falling = observed.is_logarithmic, observed.is_falling

    def at(self, energy: Any) -> Any:
        return self.observed.at(energy * (1 + self.redshift))

    def per_kev(self, energy: Any) -> Any:
        return self.observed.per_kev(energy * (1 + self.redshift)) * (1 + self.redshift)

    @property
    def label(self) -> str:
        return f"Rest-frame {self.observed.quantity} ({self.unit})"


@dataclass(frozen=True)
class Velocity(Axis):
    """The Doppler shift, in the frame of a source, that takes a line to each observed energy."""

    rest_energy: float
    redshift: float = 0.0

    quantity, unit, fine_unit, is_logarithmic = "velocity", "km/s", "m/s", False
    is_falling = True

    def at(self, energy: Any) -> Any:
        return -velocity_of_stretch(self._blueshift(energy))

    def per_kev(self, energy: Any) -> Any:
        blueshift = self._blueshift(energy)
        return 4 * LIGHT_SPEED * blueshift * self._blueshift(1.0) / (1 + blueshift**2) ** 2

    def text(self, energy: float, digits: int = 3) -> str:
        return f"{float(f'{self.at(energy):.{digits}g}'):g} {self.unit}"

    def _blueshift(self, energy: Any) -> Any:
        return energy * (1 + self.redshift) / self.rest_energy


ENERGY, WAVELENGTH = _Energy(), _Wavelength()
AXES = {axis.quantity: axis for axis in (ENERGY, WAVELENGTH)}


def axis_named(quantity: str) -> Axis:
    if quantity not in AXES:
        raise InputError(f"{quantity!r} is not an axis. Choose {' or '.join(AXES)}.")
    return AXES[quantity]


def shared_axis(quantities: Iterable[str]) -> Axis:
    """Of spectra that are shown together: the first that is not the default."""
    return AXES[next((name for name in quantities if name != ENERGY.quantity), ENERGY.quantity)]
