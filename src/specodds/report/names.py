"""What a search's candidates could be, in words and in a table."""

import math

from specodds.lines.candidate import Candidate
from specodds.lines.naming import is_named
from specodds.lines.result import LineSearch
from specodds.models.named.identify import Identification
from specodds.report.blocks import Table
from specodds.report.frame import place_heading
from specodds.report.numbers import with_error

_SHOWN = 3


def names_table(result: LineSearch) -> Table:
    """Of the best candidate and the significant ones; the rest are noise, and JSON alone names them."""
    best, *further = result.candidates
    shown = [c for c in (best, *(c for c in further if c.significant)) if c.feature]
    # A line that was asked for by name has its velocity among its measures, with no gain error added.
    shown = [c for c in shown if c.coincidence or not is_named(c.line)]
    rows = []
    for candidate in shown:
        cells = [_cells(found) for found in candidate.identifications[:_SHOWN]] or [
            ("nothing listed", "", "")
        ]
        if own := candidate.coincidence:
            cells.append((f"the instrument's {own.name}", f"{own.energy:.4f}", ""))
        place = result.scan.number_text(candidate.energy, 1)
        rows += [(place * (n == 0), *own) for n, own in enumerate(cells)]
    title = f"What {'each' if shown[1:] else 'it'} could be if real, likeliest first, {_frame(best)}"
    return Table((place_heading(result), "Could be", "At rest (keV)", "Velocity (km/s)"), rows, title)


def _cells(found: Identification) -> tuple[str, str, str]:
    name = found.name
    if len(found.lines) == 1 and found.lines[0].startswith(name):  # one of a resolved doublet
        name = found.lines[0]
    if math.isnan(found.velocity_error):
        return name, f"{found.energy:.4f}", f"{round(found.velocity)}, as fixed"
    return name, f"{found.energy:.4f}", with_error(found.velocity, found.velocity_error)


def _frame(candidate: Candidate) -> str:
    redshift = candidate.naming_redshift
    if redshift is None:
        return "assuming z = 0 (give --redshift)"
    whose = "the model's " if candidate.null.analysis.redshift is None else ""
    return f"at {whose}z = {redshift:.5g}"
