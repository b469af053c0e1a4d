"""The shape of the documents, against which a file is checked before any of it is shown."""

import re
from types import NoneType
from typing import Any

# A dict is an object with at least these keys, a list an array of such items, and a tuple any of these.
_TABLE = {"title": str, "columns": [str], "rows": [[str]]}
_BLOCK = ({"text": str}, {"doubt": str}, {"heading": str}, {"table": _TABLE})
_MODEL = ({"expression": str, "files": [{"path": str, "sha256": str}]}, {"absent": str})
RESULT = {
    "kind": str,
    "finding": str,
    "doubts": [{"code": str, "text": str, "disqualifies": bool}],
    "summary": [_BLOCK],
    "page": {
        "title": str,
        "subject": str,
        "headings": [str],
        "repeat": {"text": str, "code": str},
        "provenance": [_TABLE],
        "version": str,
    },
    "figures": [{"name": str, "panel": (NoneType, {"heading": str, "title": str, "caption": str})}],
    "models": {"best": _MODEL, "continuum": _MODEL},
    "inputs": [{"role": str, "path": str, "relative": str, "sha256": str}],
}
RECORDS = {"caption": str, "rows": [dict], "units": dict, "stat": str}
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def without_controls(value: Any) -> Any:
    """For text that is handed to other code, which may print it."""
    if isinstance(value, dict):
        return {without_controls(key): without_controls(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [*map(without_controls, value)]
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], value) if isinstance(value, str) else value


def checked(document: Any, shape: dict[str, Any]) -> Any:
    for key, part in shape.items():
        if not _conforms(document[key], part):
            raise ValueError(f"malformed {key}")
    return document


def _conforms(value: Any, shape: Any) -> bool:
    if isinstance(shape, type):
        return isinstance(value, shape)
    if isinstance(shape, tuple):
        return any(_conforms(value, choice) for choice in shape)
    if isinstance(shape, list):
        return isinstance(value, list) and all(_conforms(item, shape[0]) for item in value)
    return isinstance(value, dict) and all(k in value and _conforms(value[k], s) for k, s in shape.items())
