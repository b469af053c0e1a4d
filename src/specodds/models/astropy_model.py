"""Components from Astropy's models."""

import copy
import threading
from functools import partial
from typing import Any, Unpack

import numpy as np

from specodds.arrays import Floats
from specodds.exceptions import InputError
from specodds.models.component_type import Spec
from specodds.models.declaring import (
    PROBE,
    Hints,
    component_name,
    declare,
    open_limits,
    sampled_shape,
    with_norm,
)
from specodds.models.model import Component

_ONE_AT_A_TIME = threading.RLock()  # a model may keep state between the lines of its `evaluate`


def from_astropy(model: Any, *, additive: bool, **hints: Unpack[Hints]) -> Component:
    """A copy of an Astropy model of E in keV: photons/cm²/s/keV if `additive`, else a factor.

    Its parameters keep their values, bounds and fixed state. Change them with `.set(...)`.
    """
    from astropy.modeling import Model

    if not isinstance(model, Model) or (model.n_inputs, model.n_outputs, len(model)) != (1, 1, 1):
        raise InputError(
            "from_astropy needs one Astropy model with one input and one output, such as Gaussian1D()."
        )
    model = copy.deepcopy(model)
    name = component_name(type(model).__name__.lower(), hints)
    specs = declare(name, [_spec(name, key, getattr(model, key)) for key in model.param_names], hints)
    function = partial(_evaluate, model)
    with np.errstate(all="ignore"):
        expected = model(PROBE)
        plain = not hasattr(expected, "unit") and np.allclose(
            function(PROBE, *(spec.default for spec in specs)), expected, rtol=1e-9, atol=0, equal_nan=True
        )
    if not plain:
        raise InputError(
            f"{name} converts units or its parameters, so it cannot be wrapped. Call it in a function of "
            "E in keV that gives plain numbers, and decorate that with @additive or @multiplicative."
        )
    if additive:
        # With the model's own values, as a narrow line is zero nearly everywhere else.
        specs = with_norm(specs, partial(function, np.r_[PROBE, [s.default for s in specs if s.default > 0]]))
    return Component(sampled_shape(name, function, specs, additive, hints))


def _spec(model: str, name: str, parameter: Any) -> Spec:
    if parameter.tied:
        raise InputError(f"{model}.{name} is tied in Astropy. Untie it, and use .set({name}=tied(...)).")
    if parameter.unit is not None or parameter.size != 1:
        raise InputError(
            f"{model}.{name} has a unit or several values. Give plain numbers, with energies in keV."
        )
    return Spec(
        name,
        np.asarray(parameter.value, float).item(),
        open_limits(*parameter.bounds),
        free=not parameter.fixed,
    )


def _evaluate(model: Any, energy: Floats, *values: Floats | float) -> Floats:
    with _ONE_AT_A_TIME:
        return model.evaluate(energy, *map(np.atleast_1d, values))
