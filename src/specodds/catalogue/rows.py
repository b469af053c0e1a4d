"""One row for any result, under the names that its JSON has."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from specodds.bayes.posterior import Posterior
from specodds.engine.result import Result, plain_data
from specodds.engine.tails import POOR
from specodds.exceptions import InputError
from specodds.frequentist.fitting import Fit
from specodds.lines.measure import LINE_UNITS

_LEFT_OUT = ("paragraph", "retried", "sampling", "lower_minimum", "improvement", "accepted", "on_wing_of")
_OF_A_PARAMETER = ("lower", "upper", "lower_kind", "upper_kind", "lower_error", "upper_error")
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
        cells |= {column: entry["value"]} | {
            f"{column}_{key}": entry[key] for key in _OF_A_PARAMETER if key in entry
        }
        cells |= {f"{column}_error": entry["value_error"]} if "value_error" in entry else {}
        units[column] = entry["unit"]
    if statistic := fit.get("statistic"):
        cells |= {"statistic": statistic["value"], "stat": statistic["name"], "dof": statistic["dof"]}
    cells |= _goodness(result)
    cells |= _ranking(found.get("models", ())) | _needed(found) | _spans(found.get("levels", ()))
    caveats = result.caveats + ["The model fits poorly."] * (cells.get("goodness_p_value", 1) < POOR)
    holds = not caveats and cells.get("trusted", True) and cells.get("reliable", True)
    message = " ".join(dict.fromkeys([*caveats, *found.get("notes", ())]))
    return Row(
        {"status": "ok" if holds else "doubtful", "message": message} | cells, units, found["provenance"]
    )


def _scalars(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if not isinstance(value, dict | list)}


def _goodness(result: Result) -> dict[str, Any]:
    """Nobody looks at every source's residuals, so an analysis that takes its model as true tests it."""
    fit = result if isinstance(result, Fit) else getattr(result, "fit", None) or getattr(result, "alt", None)
    if isinstance(result, Posterior):
        fit = Fit.of(result.analysis, result.density.best)
    if not isinstance(fit, Fit):
        return {}
    goodness = (fit if fit is result else replace(fit, workers=1)).goodness_or_reason
    if isinstance(goodness, str):
        return {}
    return {"goodness_p_value": goodness.p_value, "goodness_p_value_error": goodness.p_value_error}


def _line(found: Mapping[str, Any]) -> dict[str, Any]:
    """The strongest candidate, and how many lines were accepted."""
    best, cells = found["candidates"][0], dict[str, Any]()
    for name, interval in best["intervals"].items():
        if interval and (column := "norm" if name == "flux" else name) in LINE_UNITS:
            cells |= {column: interval["value"]}
            cells |= {f"{column}_{end}": interval[end] for end in ("lower", "upper")}
    cells |= {key: value for key, value in _scalars(best).items() if key not in _LEFT_OUT}
    accepted = [c["energy"] for c in found["candidates"] if c["accepted"] and c["on_wing_of"] is None]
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


def _spans(levels: Any) -> dict[str, Any]:
    """The outer ends of a profile's levels."""
    return {
        f"sigma{level['sigma']:.3g}_{end}": level["spans"][place][end]
        for level in levels
        if level["spans"]
        for end, place in (("lower", 0), ("upper", -1))
    }
