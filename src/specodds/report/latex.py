"""An Astropy table as LaTeX that needs no package.

A column is typeset together with those that qualify it: `X_lower` and `X_upper`, `X_error`, and for a p-value
`X_basis` and `log_X`. Those of `value` are `lower`, `upper`, `lower_kind` and `upper_kind`.
"""

import math
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy import units

from specodds.exceptions import InputError, suggestion
from specodds.report.numbers import end_text, limit_text, plain, probability, with_error, with_interval
from specodds.report.summary import printable
from specodds.report.verdicts import delta_symbol_of

if TYPE_CHECKING:  # it is slow to import, and a paragraph needs only `escape` and `as_math`
    from astropy.table import Column, Table

_QUALIFIERS = ("lower", "upper", "lower_kind", "upper_kind", "error", "basis")
_VERDICTS = ("reliable", "trusted")
_ON_REQUEST = (
    *("sigma_local", "sigma_global", "on_wing_of", "test_statistic", "number"),
    *("area_error", "area_error_sigma", "ordinary_area_error"),
)
_SUPERSEDED = {
    "norm": ("flux", "emission_flux_bound", "absorption_flux_bound"),
    "width": ("rest_width",),
    "equivalent_width": ("rest_equivalent_width",),
    "emission_equivalent_width_bound": ("emission_rest_equivalent_width_bound",),
    "absorption_equivalent_width_bound": ("absorption_rest_equivalent_width_bound",),
    "p_local": ("p_global",),
    "significant": ("accepted",),
} | dict.fromkeys(("redshift", "velocity_over_c", "could_be", "implied_velocity"), ("velocity",))
"""So that a table fits a page, a column is left out beside any of these, which tell a reader more."""
_HEADINGS = {
    "p_local": r"$p_\mathrm{local}$",
    "p_global": r"$p_\mathrm{global}$",
    "p_value": "$p$",
    "ppp": r"$p_\mathrm{pp}$",
    "sigma": r"Level ($\sigma$)",
    "sigma_local": r"Local $\sigma$",
    "sigma_global": r"Global $\sigma$",
    "equivalent_width": "EW",
    "rest_equivalent_width": "Rest EW",
    "velocity_over_c": "$v/c$",
    "log_evidence": r"$\ln Z$",
    "log_bayes_factor": r"$\ln B$",
    "prior_probability": "Prior $P$",
    "posterior_probability": "Posterior $P$",
}
_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "<": "$<$", ">": "$>$", "|": "$|$"}
    # After a row's end, these would be read as its options.
    | {"[": "{[}", "]": "{]}", "*": "{*}"}
    | {"Δ": r"$\Delta$", "χ": r"$\chi$", "σ": r"$\sigma$", "²": "$^2$", "±": r"$\pm$"}
    | {"Ω": r"$\Omega$", "Λ": r"$\Lambda$"}
)
_MATHEMATICS = {
    r" −(\S+) \+([^)]+)": r"_{-\1}^{+\2}",
    "±": r"\\pm",
    "inf|∞": r"\\infty",
    r"e(-?\d+)": r" \\times 10^{\1}",
    r"(?<![\d.])1 \\times ": "",
}
_BOUND = re.compile("(emission|absorption)_(.+)_bound")
_DAGGER = r"\textsuperscript{\dag}"
_LONGEST_TEXT = 40
_FRAME = r"""\begin{table}
\centering
\caption{%s}
\renewcommand{\arraystretch}{1.3}
\begin{tabular}{%s}
\hline
%s\hline
%s\hline
\end{tabular}
\end{table}"""


def as_latex(table: "Table", columns: Sequence[str] | None = None) -> str:
    names = _main_columns(table) if columns is None else [columns] if isinstance(columns, str) else columns
    for name in names:
        if name not in table.colnames:
            raise InputError(f"The table has no column {name}. {suggestion(name, table.colnames)}")
    if not names:
        raise InputError("A table needs a column. Leave columns out, or name some.")
    rows = [{name: row[name] for name in table.colnames if row[name] is not np.ma.masked} for row in table]
    body = [[_cell(row, name) for name in names] for row in rows]
    caption = escape(table.meta.get("caption", ""))
    if doubtful := [cells for row, cells in zip(rows, body, strict=True) if _is_doubtful(row)]:
        are_wings = all(row.get(name, True) for row in rows for name in _VERDICTS)
        reason = "May be a misfit of a stronger line's wing" if are_wings else "Not reliable; see the verdict"
        caption += f" {_DAGGER}{reason}."
        for cells in doubtful:
            cells[0] += _DAGGER
    head = [[_heading(table, name) for name in names]]
    if any(table[name].unit for name in names):
        head.append([f"({_unit(table[name].unit)})" if table[name].unit else "" for name in names])
    alignment = "".join(_alignment(table[name]) for name in names)
    return _FRAME % (caption.strip(), alignment, _lines(head), _lines(body))


def escape(text: str) -> str:
    return printable(text).translate(_ESCAPES)


def _lines(rows: Sequence[Sequence[str]]) -> str:
    return "".join(" & ".join(cells) + " \\\\\n" for cells in rows)


def _alignment(column: "Column") -> str:
    if column.dtype.kind != "U":
        return "c"
    return r"p{0.3\linewidth}" if any(len(str(text)) > _LONGEST_TEXT for text in column) else "l"


def _qualifier(name: str, kind: str) -> str:
    return kind if name == "value" else f"{name}_{kind}"


def _main_columns(table: "Table") -> list[str]:
    qualifiers = {_qualifier(name, kind) for name in table.colnames for kind in _QUALIFIERS}
    others = {*qualifiers, *(f"log_{name}" for name in table.colnames), *_VERDICTS, *_ON_REQUEST}
    filled = [name for name in table.colnames if name not in others and not _is_empty(table[name])]
    return [name for name in filled if not any(better in filled for better in _SUPERSEDED.get(name, ()))]


def _is_empty(column: "Column") -> bool:
    return bool(np.ma.getmaskarray(column).all()) or (column.dtype.kind == "U" and not any(column))


def _is_doubtful(row: Mapping[str, Any]) -> bool:
    return "on_wing_of" in row or not all(row.get(name, True) for name in _VERDICTS)


def _heading(table: "Table", name: str) -> str:
    if name == "delta_statistic":
        symbol = delta_symbol_of(table.meta["stat"]) if "stat" in table.meta else "Δstatistic"
        return escape(symbol).replace("$$", "").replace("$C", " C$")
    if bound := _BOUND.fullmatch(name):
        quantity = bound[2].replace("equivalent_width", "EW").replace("rest_", "rest-frame ")
        return f"{bound[1].capitalize()} {quantity}"
    return _HEADINGS.get(name) or escape(name.replace("_", " ").capitalize())


def _unit(given: units.UnitBase | str) -> str:
    unit = units.Unit(given, parse_strict="silent")
    if isinstance(unit, units.UnrecognizedUnit):  # a table model's header may say anything
        return escape(str(given))
    return unit.to_string("latex_inline").replace(r"{1 \times ", "{") if str(given) else ""


def _cell(row: Mapping[str, Any], name: str) -> str:
    value = row.get(name)
    if isinstance(value, str):
        return _unit(str(value)) if name == "unit" else escape(value)
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if value is None or math.isnan(value):
        return "--"
    if isinstance(value, np.integer):
        return f"${value}$"
    return _number(row, name)


def _number(row: Mapping[str, Any], name: str) -> str:
    value = float(row[name])
    lower, upper, lower_kind, upper_kind, error, basis = (row.get(_qualifier(name, q)) for q in _QUALIFIERS)
    if lower is not None and upper is not None:
        closed = [kind in (None, "closed") for kind in (lower_kind, upper_kind)]
        if not any(closed):
            return "unconstrained"
        if not all(closed):
            return as_math(limit_text(lower, upper, closed[1]))
        if not lower <= value <= upper:  # a biased bootstrap
            centre, low, high = (as_math(end_text(each, upper - lower)) for each in (value, lower, upper))
            return f"{centre} ({low} to {high})"
        return as_math(with_interval(value, float(lower), float(upper)))
    if _BOUND.fullmatch(name):
        return as_math(limit_text(min(value, 0.0), max(value, 0.0), value > 0))
    if basis == "bound":
        return as_math(rf"\leq {plain(value, 1)}")
    if error and basis != "extrapolation":
        return as_math(with_error(value, float(error)))
    if (logarithm := row.get(f"log_{name}")) is not None:
        if name == "posterior_probability" and value > 0.99:  # never rounded to certainty
            return "$> 0.99$"
        return as_math(r"\approx " * (basis == "extrapolation") + probability(logarithm))
    if name in ("lower", "upper") and "lower" in row and "upper" in row:
        return as_math(end_text(value, row["upper"] - row["lower"]))
    return f"${value:.2f}$" if name.endswith("_statistic") else as_math(plain(value, 4))


def as_math(number: str) -> str:
    """A number as the terminal shows it, typeset."""
    for pattern, spelling in _MATHEMATICS.items():
        number = re.sub(pattern, spelling, number)
    return f"${number}$"
