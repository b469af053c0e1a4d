"""A model's values at given energies, outside any analysis."""

import math
from typing import Any

import numpy as np

from specodds.arrays import Floats
from specodds.data.units import to_kev
from specodds.exceptions import InputError
from specodds.models.evaluator import Evaluator
from specodds.models.grids import Grid
from specodds.models.layout import Layout
from specodds.models.model import Model
from specodds.models.settings import Each

_NEIGHBOUR = 0.02  # of an energy: others so near make a grid with it
_NARROW = 2e-4  # of an energy: half the bin that stands for it where a model needs bins
_ANY_BAND = 1e-30, 1e30


def at_energies(model: Model, energies: Any) -> Any:
    """See `Model.__call__`."""
    unit = getattr(energies, "unit", None)
    kev = _checked(energies if unit is None else to_kev(energies.value, str(unit), "An energy"))
    points, places = np.unique(kev, return_inverse=True)
    values = (_values(model.named(), points) if len(points) else points)[places].reshape(kev.shape)[()]
    if unit is None:
        return values
    from astropy import units

    return values * units.Unit("ph / (cm2 s keV)" if model.additive else "")


def _checked(energies: Any) -> Floats:
    try:
        kev = np.asarray(energies, float)
    except (TypeError, ValueError):
        kev = np.array(math.nan)
    if not ((kev > 0) & (kev < math.inf)).all():
        raise InputError("A model is called on positive, finite energies: numbers in keV, or a Quantity.")
    return kev


def _values(model: Model, points: Floats) -> Floats:
    for part in model.components:
        for name in (name for name, setting in part.settings.items() if isinstance(setting, Each)):
            raise InputError(
                f"{part.name}.{name} has a value for each spectrum, so the model has no one value at an "
                "energy. Give it one value."
            )
    if model.convolved and not model.additive:
        raise InputError(f"{model} acts on a spectrum, and has no value alone. Multiply it by one.")
    layout = Layout(model.components, 1, _ANY_BAND)
    # A fit would move an unset value into its own band.
    x = np.array([[p.value if p.chosen or p.prior else p.spec.default for p in layout.free]], float)
    x = np.clip(x, *layout.bounds)
    types = [part.component_type for part in model.components]
    if all(kind.local and not (kind.convolves or kind.on_bins or kind.file) for kind in types):
        return Evaluator(model, layout, 0, Grid(points, points)).photons(x)[0].copy()
    gaps = np.r_[math.inf, np.diff(points), math.inf]
    nearest = np.minimum(gaps[1:], gaps[:-1])
    half = np.minimum(nearest / 2, _NARROW * points)
    if any(kind.additive and kind.on_bins for kind in types):  # a plasma's lines would fall between the bins
        half = np.where(nearest < _NEIGHBOUR * points, nearest / 2, half)
    means = Evaluator(model, layout, 0, Grid(points - half, points + half)).photons(x)[0]
    return means / (2 * half) if model.additive else means.copy()
