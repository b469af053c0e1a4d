"""`specodds names`"""

import re
from json import dumps
from typing import Annotated, Any

from cyclopts import Parameter

import specodds
from specodds.cli.options import Flag
from specodds.report.blocks import Table
from specodds.report.summary import as_text

_PLACE = re.compile(r"([-+]?[\d.]+(?:e[-+]?\d+)?) ?(keV|A|Å)?", re.IGNORECASE)
_COMPLEXES = (
    'Join names with +, as in --line "Fe XXV+XXVI" or "Fe Ka+Kb". An ion alone means its Heα or Lyα lines. '
    "Weaker lines go by their wavelengths; look them up by energy."
)


def names(
    query: str | None = None,
    /,
    *,
    redshift: Annotated[float, Parameter(metavar="Z", allow_leading_hyphen=True)] = 0.0,
    within: Annotated[float, Parameter(metavar="FRACTION")] = 0.02,
    json: Flag = False,
) -> None:
    """List the named lines, or look up a name, an energy or a wavelength.

    To see what lies near 6.58 keV in a source at z = 0.0173, and what a complex holds:

    ```
    specodds names 6.58 --redshift 0.0173
    specodds names "Fe XXV+XXVI"
    ```

    Parameters
    ----------
    query
        A name, an observed energy in keV, or an observed wavelength such as `15.01A`.
    redshift
        The source's. It does not move the instruments' lines and edges.
    within
        How far from the energy to look, as a fraction of it.
    json
        Print one JSON object instead of text.
    """
    near = None if query is None else _energy(query)
    rows = specodds.line_list(query if near is None else None, near=near, within=within, redshift=redshift)
    if json:
        print(dumps({"lines": rows}, indent=2))
    elif query is None:
        print(as_text([_table([row for row in rows if not row["line"].endswith("Å")], redshift), _COMPLEXES]))
    else:
        print(
            as_text([_table(rows, redshift)])
            if rows
            else f"Nothing listed lies near {query}. Raise --within."
        )


def _energy(query: str) -> float | None:
    from specodds.data.axis import WAVELENGTH

    if (
        not (match := _PLACE.fullmatch(query.strip()))
        or match[1].count(".") > 1
        or match[1].strip("+-") == "."
    ):
        return None
    value = float(match[1])
    is_length = match[2] is not None and match[2].lower() != "kev"
    return float(WAVELENGTH.at(value)) if is_length and value > 0 else value  # hc/x is its own inverse


def _table(rows: list[dict[str, Any]], redshift: float) -> Table:
    columns = {
        "Line": ("line", ""),
        "Energy (keV)": ("energy", ".4f"),
        "Wavelength (Å)": ("wavelength", ".4f"),
    }
    columns |= {"Observed (keV)": ("observed_energy", ".4f")} if redshift else {}
    columns |= {"Share": ("share", ".3f")} if "share" in rows[0] else {}
    columns |= {"Emissivity": ("emissivity", ".1e"), "at kT (keV)": ("kT", "g")}
    cells = [
        (
            *("" if row[key] is None else format(row[key], spec) for key, spec in columns.values()),
            "resonance" if row["resonance"] else row["kind"] * (row["kind"] != "plasma"),
        )
        for row in rows
    ]
    return Table(
        (*columns, ""), cells, "From AtomDB and XrayDB. Emissivities are at their peak, in photons cm³/s"
    )
