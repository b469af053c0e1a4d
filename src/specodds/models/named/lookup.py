"""Looking up the list: by name, or by energy."""

import math
from typing import Any

from specodds.data.axis import WAVELENGTH
from specodds.data.redshift import checked_redshift
from specodds.exceptions import InputError
from specodds.models.named.component import shares_of
from specodds.models.named.line_list import Transition, transitions


def line_list(
    name: str | None = None, *, near: float | None = None, within: float = 0.02, redshift: float = 0.0
) -> list[dict[str, Any]]:
    """Listed lines, in rising energy: those of a `name` such as "Fe XXV+XXVI", each with its `share` of the
    photons; or the lines and edges `near` an observed energy in keV, `within` this fraction of it; or all.

    A `redshift` moves the source's lines, and not the instruments' lines and edges.
    """
    stretch = 1 + checked_redshift(redshift)
    if not (0 < within < math.inf and (near is None or 0 < near < math.inf)):
        raise InputError("The energy, and the fraction within which to look, must be positive numbers.")
    shares = {} if name is None else shares_of(name)
    rows = [
        _row(line, stretch) | ({"share": shares[line]} if shares else {}) for line in shares or transitions()
    ]
    kept = [row for row in rows if near is None or abs(row["observed_energy"] - near) <= within * near]
    return sorted(kept, key=lambda row: row["observed_energy"])


def _row(line: Transition, stretch: float) -> dict[str, Any]:
    is_plasma = line.kind == "plasma"
    return {
        "line": line.line,
        "name": line.name,
        "multiplet": line.multiplet,
        "kind": line.kind,
        "energy": line.energy,
        "wavelength": float(WAVELENGTH.at(line.energy)),
        "observed_energy": line.energy / (stretch if is_plasma or line.kind == "fluorescence" else 1),
        "emissivity": line.strength if is_plasma else None,
        "kT": line.kT if is_plasma else None,
        "resonance": line.resonance,
    }
