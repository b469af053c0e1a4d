"""Samples for other programs: a table in a file, or ArviZ's container."""

import json
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from specodds.arrays import Floats
from specodds.exceptions import InputError
from specodds.files import StrPath, atomic_write, check_writable, spare_inputs
from specodds.provenance import files_in


def check_samples_destination(path: StrPath, overwrite: bool) -> None:
    if Path(path).suffix.lower() != ".ecsv":
        raise InputError(f"Samples are saved as ECSV, which the name {path} does not say. End it in .ecsv.")
    check_writable(path, overwrite=overwrite)


def write_samples(
    path: StrPath,
    draws: Mapping[str, Floats],
    units: Mapping[str, str],
    meta: dict[str, Any],
    overwrite: bool,
) -> None:
    from astropy.table import Table

    spare_inputs(path, (file["path"] for file in files_in(meta)))
    check_samples_destination(path, overwrite)
    chain, step = np.indices(next(iter(draws.values())).shape)
    columns: dict[str, Any] = {"chain": chain, "draw": step, **draws}
    # XSPEC's units are not all in Astropy's syntax, so they are descriptions.
    table = Table(
        [values.ravel() for values in columns.values()],
        names=list(columns),
        descriptions=[units.get(name) or None for name in columns],
        meta=meta,
    )
    with atomic_write(path, overwrite=overwrite) as scratch:
        table.write(scratch, format="ascii.ecsv")


def as_arviz(draws: Mapping[str, Floats], log_density: Floats, provenance: dict[str, Any]) -> Any:
    try:
        arviz = import_module("arviz")
    except ImportError:
        raise InputError(
            'ArviZ is not installed. Run pip install ".[arviz]" in the folder of specodds.'
        ) from None
    groups = {
        "posterior": {name: np.array(values) for name, values in draws.items()},
        "sample_stats": {"lp": np.array(log_density)},
    }
    exported = arviz.from_dict(**groups) if arviz.__version__.startswith("0.") else arviz.from_dict(groups)
    exported["posterior"].attrs.update(inference_library="specodds", provenance=json.dumps(provenance))
    return exported
