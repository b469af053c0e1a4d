"""Luminosity distances, from a cosmology or as a user gives them. Astropy is imported on first use."""

import math
import re
from contextlib import suppress
from typing import Any

from specodds.exceptions import InputError, suggestion

DEFAULT_COSMOLOGY = "Planck18"
_NAMED = re.compile(r"H_?0\s*=\s*([^\s,]+)[\s,]+Om0?\s*=\s*([^\s,]+)", re.IGNORECASE)
_FORMS = (
    'Give a name such as Planck18 or WMAP9, "H0=70, Om=0.3", or XSPEC\'s H0, q0 and Λ0, as in "70 0 0.73".'
)


def luminosity_distance(redshift: float, cosmology: Any) -> tuple[float, str]:
    """In Mpc, with the cosmology's description. `cosmology` is Astropy's, its name, or its numbers."""
    universe, description = _cosmology(cosmology)
    return float(universe.luminosity_distance(redshift).to_value("Mpc")), description


def distance_in_mpc(given: Any) -> float:
    """Of an Astropy quantity, or text such as "8.5 kpc". A bare number could be in kpc or Mpc."""
    from astropy import units

    with suppress(TypeError, ValueError):
        if 0 < (distance := float(units.Quantity(given).to_value("Mpc"))) < math.inf:
            return distance
    raise InputError(f"--distance {given} is not a positive length with its unit. Write 8.5kpc or 4.2Mpc.")


def _cosmology(given: Any) -> tuple[Any, str]:
    from astropy import cosmology

    if isinstance(given, cosmology.FLRW):
        return given, given.name or f"H0 = {given.H0.value:g}, Ωm = {given.Om0:g}, ΩΛ = {given.Ode0:.4g}"
    text = " ".join(map(str, given)) if isinstance(given, list | tuple) else str(given).strip()
    names = {name.lower(): name for name in cosmology.available}
    if name := names.get(text.lower()):
        return getattr(cosmology, name), name
    hubble, matter, dark_energy = _densities(text, list(names.values()))
    universe = cosmology.LambdaCDM(H0=hubble, Om0=matter, Ode0=dark_energy)
    return _cosmology(universe)


def _densities(text: str, names: list[str]) -> tuple[float, float, float]:
    """H0, Ωm and ΩΛ."""
    named = _NAMED.fullmatch(text)
    try:
        hubble, *others = map(float, named.groups() if named else re.split(r"[\s,]+", text))
    except ValueError:
        hint = suggestion(text, names) if text.isalnum() else _FORMS
        raise InputError(f"There is no cosmology {text}. {hint}") from None
    match others:
        case [matter]:
            dark_energy = 1 - matter
        case [deceleration, dark_energy]:  # XSPEC is flat if Λ0 is not 0, and then ignores q0
            matter = 1 - dark_energy if dark_energy else 2 * deceleration
        case _:
            matter = dark_energy = math.nan
    if not (10 <= hubble <= 500 and 0 <= matter <= 2 and 0 <= dark_energy <= 1):
        raise InputError(f"--cosmology {text} needs H0 in km/s/Mpc, and densities from 0 to 1. {_FORMS}")
    return hubble, matter, dark_energy
