"""A run's settings as plain data, so that a later run can tell whether it has the same."""

import hashlib
import json
import os
from collections.abc import Mapping, Set
from dataclasses import fields, is_dataclass
from functools import partial
from types import MethodType
from typing import Any

import numpy as np

from specodds.models import Model
from specodds.models.registry import Maker

ANY = {"unknown": True}
"""In place of a setting that a migration could not recover."""


def described(value: Any, inside: tuple[int, ...] = ()) -> Any:
    """Of code, and of objects that are not plain data, only the name is kept: `recheck` sees their effect."""
    if id(value) in inside:
        return "..."
    part = partial(described, inside=(*inside, id(value)))
    match value:
        case np.generic():
            return part(value.item())
        case None | bool() | int() | str():
            return value
        case float():
            return value if np.isfinite(value) else repr(value)
        case os.PathLike():
            return os.fspath(value)
        case Maker():
            return part(value())
        case Model():
            return repr(value)
        case np.ndarray() if hasattr(value, "unit"):  # Astropy's Quantity or Column
            return [part(np.asarray(value).tolist()), str(value.unit)]
        case np.ndarray():
            return (
                part(value.tolist()) if value.dtype.hasobject else hashlib.sha256(value.tobytes()).hexdigest()
            )
        case Mapping():
            return {str(key): part(entry) for key, entry in value.items()}
        case Set():
            return sorted(map(part, value), key=str)
        case list() | tuple():
            return list(map(part, value))
        case partial():
            return part([value.func, value.args, value.keywords])
        case MethodType():
            return part([value.__func__, value.__self__])
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: part(getattr(value, field.name)) for field in fields(value)}
    return getattr(value, "__name__", type(value).__name__)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:24]


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    changed = [key for key in {**old, **new} if old.get(key) not in (new.get(key), ANY)]
    return "; ".join(f"{key} was {old.get(key)!s:.200}, and is {new.get(key)!s:.200}" for key in changed)
