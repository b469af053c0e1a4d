"""One row for any result, under the names that its JSON has."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from specodds.exceptions import InputError
from specodds.frequentist.fitting import Fit
from specodds.inference.result import Result, plain_data
from specodds.lines.measure import LINE_UNITS

_LEFT_OUT = ("paragraph", "retried", "sampling", "lower_minimum", "improvement", "accepted", "on_wing_of")
_OF_THE_BATCH = ("number", "name", "status", "message", "spectrum", "sha256", "seed", "migrated")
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
_OF_A_MODEL = ("log_evidence", "log_evidence_error", "log_bayes_factor", "log_bayes_factor_error")


class Row(NamedTuple):
    cells: dict[str, Any]
    """`status` and `message`, then the numbers."""
    units: dict[str, str]
    provenance: dict[str, Any]


def row_of(result: object) -> Row:
    if isinstance(result, Mapping):
        cells = plain_data({str(key): value for key, value in result.items()})
        if all(isinstance(value, str | int | float | None) for value in cells.values()):
            cells = {"analysis_" * (key in _OF_THE_BATCH) + key: value for key, value in cells.items()}
            return Row(cells | {"status": "ok", "message": ""}, {}, {})
    if not isinstance(result, Result):
        raise InputError("The analysis must return a result of specodds, or a dict of numbers and texts.")
    found, cells, units = result.to_dict(), dict[str, Any](), dict[str, str]()
    if "candidates" in found:
        cells, units = _line(found), dict(LINE_UNITS)
    cells |= {key: value for key, value in _scalars(found).items() if key not in _LEFT_OUT}
    fit = found.get("alt", found)
    for name, entry in {**fit.get("parameters", {}), **found.get("quantities", {})}.items():
        column = name.replace(" ", "_")
        cells |= {column + ending: entry[key] for key, ending in _ENDINGS.items() if key in entry}
        units[column] = entry["unit"]
    if statistic := fit.get("statistic"):
        cells |= {"statistic": statistic["value"], "stat": statistic["name"], "dof": statistic["dof"]}
    cells |= _goodness(result)
    cells |= _ranking(found.get("models", ())) | _needed(found) | _spans(found)
    return Row(_standing(result, found.get("notes", ())) | cells, units, found["provenance"])


def _standing(result: Result, notes: Iterable[str]) -> dict[str, Any]:
    message = " ".join(result.caveats)
    return {
        "status": "ok" if result.trusted and not result.doubts else "doubtful",
        "message": message,
        "trusted": result.trusted,
        "doubts": " ".join(doubt.code for doubt in result.doubts),
        "notes": " ".join(note for note in notes if note not in message) or None,
    }


def _scalars(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if not isinstance(value, dict | list)}


def _goodness(result: Result) -> dict[str, Any]:
    """Of the fit by which the result's model is tested."""
    fit = result if isinstance(result, Fit) else getattr(result, "fit", None) or getattr(result, "alt", None)
    if not isinstance(fit, Fit):
        return {}
    goodness = fit.goodness_or_reason
    if isinstance(goodness, str):
        return {}
    return {"goodness_p_value": goodness.p_value, "goodness_p_value_error": goodness.p_value_error}


def _line(found: Mapping[str, Any]) -> dict[str, Any]:
    """The strongest candidate, and how many lines were accepted."""
    best, cells = found["candidates"][0], dict[str, Any]()
    for column, interval in best["intervals"].items():
        if interval and column in LINE_UNITS:
            cells |= {column: interval["value"]}
            cells |= {f"{column}_{end}": interval[end] for end in ("lower", "upper")}
    cells |= {key: value for key, value in _scalars(best).items() if key not in _LEFT_OUT}
    accepted = [c["energy"] for c in found["candidates"] if c["accepted"] and c["on_wing_of"] is None]
    if alternatives := found.get("alternatives"):
        cells["alternatives"] = "; ".join(other["description"] for other in alternatives)
    return cells | {
        "accepted_lines": len(accepted),
        "accepted_energies": " ".join(f"{e:.5g}" for e in accepted),
    }


def _ranking(models: Any) -> dict[str, Any]:
    return ({"best_model": models[0]["number"]} if models else {}) | {
        f"model{model['number']}_{key}": model[key]
        for model in sorted(models, key=lambda model: model["number"])
        for key in (*_OF_A_MODEL, "posterior_probability")
    }


def _needed(found: Mapping[str, Any]) -> dict[str, Any]:
    return {
        f"{curve.removeprefix('by_')}_{key}": found[curve][key]
        for curve in ("by_strength", "by_exposure")
        if curve in found
        for key in ("needed", "needed_error")
    }


def _spans(found: Mapping[str, Any]) -> dict[str, Any]:
    """The outer ends of a profile's levels, and the parameter whose they are."""
    if "levels" not in found:
        return {}
    return {"parameter": " ".join(axis["name"] for axis in found["axes"])} | {
        f"sigma{level['sigma']:.3g}_{end}": level["spans"][place][end] if level["spans"] else None
        for level in found["levels"]
        for end, place in (("lower", 0), ("upper", -1))
    }
