"""How summaries and tables say which frame a number is in."""

from specodds.lines.candidate import Candidate
from specodds.lines.result import LineSearch


def place_heading(result: LineSearch) -> str:
    """Of a column of observed places."""
    axis = result.scan.axis
    return (
        axis.label
        if result.continuum.analysis.redshift is None
        else f"Observed {axis.quantity} ({axis.unit})"
    )


def place_text(result: LineSearch, candidate: Candidate) -> str:
    """Where a candidate lies, in both frames."""
    scan, text = result.scan, result.scan.place_text(candidate.energy)
    if result.continuum.analysis.redshift is None:
        return text
    digits = len(scan.number_text(candidate.energy).replace(".", "").lstrip("0"))
    rest = f"{result.continuum.analysis.rest_axis.at(candidate.energy):#.{digits}g}".rstrip(".")
    return f"{text} ({rest} {scan.axis.unit} in the rest frame)"
