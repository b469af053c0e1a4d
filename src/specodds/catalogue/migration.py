"""From format 1 of the journal and the table to format 2."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from specodds.catalogue.settings import ANY
from specodds.frequentist.continuum_check import REJECTED

_CODE_DIGEST = re.compile(r" \([0-9a-f]{24}\)")
_POOR_FIT = "The model fits poorly."


def new_names(columns: Collection[str]) -> dict[str, str]:
    """Format 1 gave the Monte Carlo errors of an interval's value and ends the names of error bars."""
    stems = [name.removesuffix("_lower_error") for name in columns if name.endswith("_lower_error")]
    return {
        f"{stem}{end}_error": f"{stem}{end}_mc_error" for stem in stems for end in ("", "_lower", "_upper")
    }


def migrated_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 had a digest of the user's code after its name, and took callable objects apart."""

    def migrated(value: Any) -> Any:
        if isinstance(value, str):
            return _CODE_DIGEST.sub("", value)
        return ANY if _CODE_DIGEST.search(json.dumps(value)) else value

    return {key: migrated(value) for key, value in settings.items()}


def migrated_entry(entry: Mapping[str, Any]) -> dict[str, Any]:
    cells = entry["cells"]
    if entry["units"] or "power" in cells or "log_evidence" in cells:  # a result's, not a user's dict
        names = new_names(cells)
        cells = _with_doubts({names.get(name, name): value for name, value in cells.items()})
    return {**entry, "cells": cells, "migrated": True}


def _with_doubts(cells: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no codes, and `trusted` for line searches alone."""
    p = cells.get("goodness_p_value", 1)
    # A simulated p-value cannot fall far below 1 / simulations, so one within its error of the limit fails.
    is_rejected = _POOR_FIT in cells["message"] and p - (cells.get("goodness_p_value_error") or 0) < REJECTED
    trusted = cells.get("trusted", True) and cells.get("reliable", True) and not is_rejected
    code = "rejected_fit" if is_rejected else "caveat" * (cells["status"] == "doubtful")
    return cells | {"trusted": trusted, "doubts": code}
