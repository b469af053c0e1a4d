"""Components from plain NumPy functions."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Unpack, overload

from specodds.arrays import Floats
from specodds.exceptions import InputError
from specodds.models.component_type import Spec, norm
from specodds.models.declaring import Hints, component_name, declare, sampled_shape
from specodds.models.registry import Maker, maker

Function = Callable[..., Floats]


class _Decorator:
    """Turns `f(E, a=1.0, b=2.0)`, with E an array in keV, into a maker of components.

    `@additive` is for photons/cm²/s/keV and adds a `norm`; `@multiplicative` is for a factor. Either can be
    called with hints first: `@additive(limits={"w": (0, 1)}, locations=["E0"], widths=["w"])`.
    """

    def __init__(self, additive: bool) -> None:
        self._additive = additive

    @overload
    def __call__(self, function: Function, /, **hints: Unpack[Hints]) -> Maker: ...

    @overload
    def __call__(self, /, **hints: Unpack[Hints]) -> Callable[[Function], Maker]: ...

    def __call__(
        self, function: Function | None = None, /, **hints: Unpack[Hints]
    ) -> Maker | Callable[[Function], Maker]:
        if function is None:
            return partial(self, **hints)
        name = component_name(getattr(function, "__name__", ""), hints)
        specs = _specs(name, function)
        if self._additive and any(spec.name.lower() == "norm" for spec in specs):
            raise InputError(f"@additive gives {name} a norm that multiplies it. Remove the function's own.")
        specs = declare(name, [*specs, *[norm("")] * self._additive], hints)
        own = len(specs) - self._additive
        call = partial(_by_name, function, [spec.name for spec in specs[:own]])
        shape = sampled_shape(name, call, specs[:own], self._additive, hints)
        summary = (inspect.getdoc(function) or "").partition("\n")[0]
        return maker(replace(shape, parameters=tuple(specs), description=summary))


def _specs(name: str, function: Function) -> list[Spec]:
    example = "Write it like def f(E, slope=1.0)."
    try:
        _energy, *parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        raise InputError(f"A component needs a function of energy, not {function!r}. {example}") from None
    for parameter in parameters:
        if parameter.default is parameter.empty or parameter.kind is parameter.POSITIONAL_ONLY:
            raise InputError(f"{name}'s {parameter.name} must be a keyword with a default value. {example}")
    return [Spec(parameter.name, parameter.default) for parameter in parameters]


def _by_name(function: Function, names: list[str], energy: Floats, *values: Floats) -> Floats:
    return function(energy, **dict(zip(names, values, strict=True)))


additive = _Decorator(additive=True)
multiplicative = _Decorator(additive=False)
