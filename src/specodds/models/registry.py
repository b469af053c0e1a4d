"""The callables with which a user makes components: `powerlaw(PhoIndex=2)`."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

from specodds.exceptions import InputError
from specodds.models.component_type import ComponentType, Spec
from specodds.models.model import Component


class Outline(NamedTuple):
    """What can be said of a kind of component before its options are known."""

    additive: bool
    description: str
    parameters: tuple[Spec, ...]
    options: Mapping[str, object]
    convolution: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Maker:
    """Makes components of one kind. Keywords set parameters, `name`, or the options that `build` takes."""

    name: str
    build: Callable[..., ComponentType]
    choices: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each option that is one of a few words, those words."""

    def __repr__(self) -> str:
        return f"<component {self.name}: call it, as in {self.name}(), to use it in a model>"

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.build)

    @property
    def options(self) -> tuple[str, ...]:
        return tuple(self._signature.parameters)

    def outline(self) -> Outline:
        built = self.build()
        return Outline(
            built.additive, built.description, built.parameters, built.options, built.is_convolution
        )

    def __call__(self, /, *options: object, **keywords: object) -> Component:
        reserved = (*self.options, "name")
        named = {key.lower(): keywords.pop(key) for key in list(keywords) if key.lower() in reserved}
        name = named.pop("name", "")
        if not isinstance(name, str) or (name and not name.isidentifier()):
            raise InputError(f"{name!r} cannot name a component. Use letters, digits and underscores.")
        try:
            self._signature.bind(*options, **named)
        except TypeError as error:
            takes = f"takes {', '.join(self.options)}, and " if self.options else "takes "
            raise InputError(
                f"{self.name}(...): {error}. It {takes}parameters by name, as in powerlaw(PhoIndex=2)."
            ) from None
        return Component(self.build(*options, **named), name=name).set(**keywords)

    def __add__(self, other: object) -> Component:
        raise InputError(f"Call {self.name} to make a component of it: {self.name}().")

    __radd__ = __mul__ = __rmul__ = __add__


def maker(component_type: ComponentType) -> Maker:
    """The maker of a component that has no options."""
    return Maker(component_type.name, partial(_itself, component_type))


def _itself(component_type: ComponentType) -> ComponentType:
    """Unlike a lambda, this can be pickled."""
    return component_type


def redshifted(plain: Maker, name: str, description: str) -> Maker:
    """The maker of a component without options, under the name that it has with a Redshift."""
    return maker(replace(plain.build().redshifted(name), description=description))
