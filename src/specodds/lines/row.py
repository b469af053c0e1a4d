"""A line search as a row of a catalogue's table."""

from typing import Any

from specodds.inference.row import SAMPLING_KEYS, Fields, Row, estimates, scalars
from specodds.lines.limits import BOUND_UNITS, strength_units
from specodds.lines.measure import LINE_UNITS
from specodds.models.named.line_list import in_ascii

_NAMING = "identification_redshift", "instrumental"


def first_name(candidate: Fields) -> dict[str, Any]:
    """A table's cells for what a candidate could be; none where there is nothing to say."""
    own = candidate["instrumental"]
    cells: dict[str, Any] = {"instrumental": in_ascii(own)} if own else {}
    for found in candidate["identifications"][:1]:
        cells |= {"could_be": in_ascii(found["name"]), "implied_velocity": found["velocity"]}
    return cells


def search_row(fields: Fields) -> Row:
    """The strongest candidate, how many lines were accepted, and the continuum's fit."""
    best, cells = fields["candidates"][0], dict[str, Any]()
    for column, interval in best["intervals"].items():
        if interval and column in LINE_UNITS:
            cells |= {column: interval["value"]}
            cells |= {f"{column}_{end}": interval[end] for end in ("lower", "upper")}
    area_error = [key for key in best if "area_error" in key]
    cells |= scalars(best, but=("accepted", "on_wing_of", *_NAMING, *area_error)).cells
    if alternatives := fields["alternatives"]:
        cells["alternatives"] = "; ".join(other["description"] for other in alternatives)
    accepted = [c["energy"] for c in fields["candidates"] if c["accepted"] and c["on_wing_of"] is None]
    cells |= {"accepted_lines": len(accepted), "accepted_energies": " ".join(f"{e:.5g}" for e in accepted)}
    if (redshift := fields.get("redshift")) is not None:
        cells |= first_name(best)
        cells["accepted_rest_energies"] = " ".join(f"{e * (1 + redshift):.5g}" for e in accepted)
    if model := fields["chosen"]["model"]:
        cells["chosen_model"] = model
    if any(ranges := fields["chosen"]["ranges"]):
        cells["chosen_range"] = " ".join(f"{band[0]:g}:{band[1]:g}" if band else ":" for band in ranges)
    of_search = scalars(fields, but=("paragraph", "support", "redshift", *SAMPLING_KEYS))
    units = LINE_UNITS | BOUND_UNITS | {"implied_velocity": "km/s"}
    if strength := fields.get("strength"):
        units |= strength_units(strength["unit"])
    return Row(cells, units) | of_search | estimates(fields)
