"""The best-fit models that a file holds, as expressions."""

from typing import Any

from specodds.exceptions import SpecoddsError
from specodds.frequentist.fitting import Fit
from specodds.report.pages.script import has_text


def stored_models(result: Any) -> dict[str, dict[str, Any]]:
    continuum = {"absent": "only a line search has a continuum's model"}
    best = {"absent": f"a result of {result.view} has no single best fit"}
    match result.view:
        case "fit":
            best = _stored(result)
        case "intervals" | "region" | "posterior" | "evidence":
            best = _stored(result.fit)
        case "ranking":
            best = _stored(result.best.fit)
        case "comparison":
            best = _stored(result.alt)
        case "lines":
            best, continuum = _stored(result.final), _stored(result.continuum)
    return {"best": best, "continuum": continuum}


def _stored(fit: Fit) -> dict[str, Any]:
    try:
        model = fit.model
    except SpecoddsError as error:  # the numbers are worth keeping without it
        return {"absent": str(error).rstrip(".")}
    if own := [part.component_type.name for part in model.components if not has_text(part)]:
        return {"absent": f"its component {own[0]} was made in Python, and a saved result holds no code"}
    return {"expression": repr(model), "files": model.provenance()["files"]}
