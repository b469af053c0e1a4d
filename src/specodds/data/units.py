"""Conversion of a file's units to keV and cm²."""

import numpy as np

from specodds.arrays import Floats
from specodds.data.axis import ANGSTROM_NAMES
from specodds.exceptions import InputError
from specodds.quiet import without_warnings

# The usual spellings, in any case, as old files are written in capitals.
_KEV = {"": 1.0, "kev": 1.0, "ev": 1e-3, "mev": 1e3, "gev": 1e6, "tev": 1e9}
_CM2 = {"": 1.0, "cm2": 1.0, "m2": 1e4, "mm2": 1e-2}


def to_kev(values: Floats, unit: str, where: str) -> Floats:
    """Energies, wavelengths or frequencies as keV. No unit means keV."""
    if unit.lower() in _KEV and unit != "meV":
        return values * _KEV[unit.lower()]
    from astropy import units

    try:
        with without_warnings(), np.errstate(divide="ignore"):
            known = units.Unit("Angstrom" if unit.lower() in ANGSTROM_NAMES else unit)
            return known.to(units.keV, values, equivalencies=units.spectral())
    except (ValueError, TypeError):
        raise InputError(f"{where} is in {unit!r}, which is not a unit of energy. Give it in keV.") from None


def to_cm2(values: Floats, unit: str, where: str) -> Floats:
    """Areas as cm². No unit means cm²."""
    plain = "".join(filter(str.isalnum, unit.lower().replace("²", "2")))
    if plain not in _CM2:
        raise InputError(f"{where} is in {unit!r}, which is not a unit of area. Give it in cm**2.")
    return values * _CM2[plain]
