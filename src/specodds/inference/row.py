"""A result as one row of a catalogue's table, under the names that its JSON has."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

Fields = Mapping[str, Any]
"""A result's JSON object, or one within it."""

SAMPLING_KEYS = ("retried", "sampling")
"""Of a simulated null distribution, what a row leaves out."""

# In a table, `nH_error` and `nH_lower_error` would pass for error bars.
_ENDINGS = {
    "value": "",
    "lower": "_lower",
    "upper": "_upper",
    "lower_kind": "_lower_kind",
    "upper_kind": "_upper_kind",
    "value_error": "_mc_error",
    "lower_error": "_lower_mc_error",
    "upper_error": "_upper_mc_error",
}


@dataclass(frozen=True)
class Row:
    """Users store these columns, so a change to any result's is a new format of the table."""

    cells: dict[str, Any] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)

    def __or__(self, other: "Row") -> "Row":
        return Row(self.cells | other.cells, self.units | other.units)


def scalars(fields: Fields, but: Collection[str] = ()) -> Row:
    return Row({k: v for k, v in fields.items() if k not in but and not isinstance(v, dict | list)})


def estimates(fields: Fields) -> Row:
    """The parameters and derived quantities, with any intervals, and the statistic of their fit."""
    cells, units = dict[str, Any](), dict[str, str]()
    for name, entry in {**fields["parameters"], **fields.get("quantities", {})}.items():
        column = name.replace(" ", "_")
        cells |= {column + ending: entry[key] for key, ending in _ENDINGS.items() if key in entry}
        units[column] = entry["unit"]
    if statistic := fields.get("statistic"):
        cells |= {"statistic": statistic["value"], "stat": statistic["name"], "dof": statistic["dof"]}
    return Row(cells, units)
