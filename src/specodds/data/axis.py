"""The quantity in which a place in a spectrum is shown. All computing is in keV."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np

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


ENERGY, WAVELENGTH = _Energy(), _Wavelength()
AXES = {axis.quantity: axis for axis in (ENERGY, WAVELENGTH)}


def axis_named(quantity: str) -> Axis:
    if quantity not in AXES:
        raise InputError(f"{quantity!r} is not an axis. Choose {' or '.join(AXES)}.")
    return AXES[quantity]


def shared_axis(quantities: Iterable[str]) -> Axis:
    """Of spectra that are shown together: the first that is not the default."""
    return AXES[next((name for name in quantities if name != ENERGY.quantity), ENERGY.quantity)]
