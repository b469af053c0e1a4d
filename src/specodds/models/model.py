"""Models: immutable trees of sums, products and convolutions of components."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

from specodds.exceptions import InputError, suggestion
from specodds.models.component_type import ComponentType
from specodds.models.settings import Each, Setting, Single, Tie, Value, as_setting, fixed

MAX_COMPONENTS = 200


def meanings(name: str, known: Collection[str]) -> list[str]:
    """The full parameter names that `name` can mean, in any letter case and perhaps without its component."""
    wanted = name.lower()
    exact = [full for full in known if full.lower() == wanted]
    return exact or [full for full in known if full.lower().endswith(f".{wanted}")]


class Model(ABC):
    """Combine models with `+` and `*`. A component that is used twice has two sets of parameters."""

    _at_energies: ClassVar[Callable[["Model", Any], Any]]
    """The evaluator builds on this file, so the package hands it down."""

    @property
    @abstractmethod
    def additive(self) -> bool:
        """Whether this is a spectrum, rather than a factor."""

    @property
    @abstractmethod
    def components(self) -> tuple["Component", ...]:
        """The components, from left to right."""

    @abstractmethod
    def _pruned(self, names: Container[str]) -> "Model | None":
        """Without these components; None if nothing is left."""

    @abstractmethod
    def framed(self, shifts: tuple["Component", ...] = ()) -> "Model":
        """With each component's `shifts` set, under these, and each source's `scaling`."""

    @abstractmethod
    def map(self, change: Callable[["Component"], "Component"]) -> "Model":
        """The same expression with each component changed, from left to right."""

    def __call__(self, energies: Any) -> Any:
        """Photons/cm²/s/keV at energies in keV, or a factor's transmission. A Quantity gives a Quantity.

        With a plasma, a value is the mean over a bin that reaches halfway to the nearest other energy, so
        that a grid keeps every line's flux; or over a narrow bin, if no other is within 2%.
        """
        return self._at_energies(energies)

    def __add__(self, other: "Model") -> "Model":
        return Sum(_operands(Sum, self, other)) if isinstance(other, Model) else NotImplemented

    def __mul__(self, other: "Model") -> "Model":
        if not isinstance(other, Model):
            return NotImplemented
        if _needs_brackets(self):
            return Bracket(_operands(Product, self, other))
        if isinstance(self, Bracket) and not other.additive and not isinstance(other, Bracket):
            raise InputError(
                f"Python does not tell whether {other} is inside the brackets of {self}. To leave it out, "
                f"write it first; to take it in, write {self.components[0].component_type.name}() * (a * b)."
            )
        return Product(_operands(Product, self, other))

    @property
    def sources(self) -> tuple["Component", ...]:
        """The additive components."""
        return tuple(part for part in self.components if part.additive)

    @property
    def convolved(self) -> bool:
        """Whether any component spreads the photons of others."""
        return any(part.component_type.convolves for part in self.components)

    @property
    def outermost(self) -> tuple["Component", ...]:
        """The factors and convolutions under which `with_term` adds a term."""
        return ()

    @property
    def entangled(self) -> set[str]:
        """In a named model, the sources that change each other's photons, so that they do not simply add."""
        return set()

    def with_term(self, term: "Model") -> "Model":
        """Add `term` under the outermost factors, shifts and smoothing. It stays outside a meter's flux, and
        outside a convolution that would leave no line of it."""
        return self + term

    def without(self, names: Container[str]) -> "Model":
        """The named model less these components, and less what acts on them alone. Some source must stay."""
        pruned = self._pruned(names)
        assert pruned is not None
        return pruned

    def only(self, names: Container[str]) -> "Model":
        """These sources of the named model, with all that acts on them."""
        return self.without({part.name for part in self.sources if part.name not in names})

    def with_types(self, types: Mapping[str, ComponentType], prefix: str = "") -> "Model":
        """With other formulas for the components of these names, which are `prefix` and those of `named`.
        A name such as `kdblur*pexrav` gives a source one of its `stand_ins`."""
        names = (prefix + part.name for part in self._with_names().components)

        def change(part: Component) -> Component:
            name, scaling = next(names), part.scaling
            return replace(
                part,
                component_type=types.get(name, part.component_type),
                scaling=scaling and Scaling(scaling.meter, scaling.measured.with_types(types, prefix)),
                stand_ins=part.stand_ins | {key: types[key] for key in types if key.endswith(f"*{name}")},
            )

        return self.map(change)

    def named(self) -> "Model":
        """The same model with every component named: `powerlaw`, or `gaussian_1` and `gaussian_2`."""
        return self._with_names().framed()

    def _with_names(self) -> "Model":
        repeats = Counter(part.component_type.name for part in self.components if not part.name)
        seen: Counter[str] = Counter()

        def give_name(part: Component) -> Component:
            if part.name:
                return part
            kind = part.component_type.name
            seen[kind] += 1
            return replace(part, name=kind if repeats[kind] == 1 else f"{kind}_{seen[kind]}")

        model = self.map(give_name)
        name, uses = Counter(part.name.lower() for part in model.components).most_common(1)[0]
        if uses > 1:
            raise InputError(f"Two components are called {name}. Give one of them another name.")
        return model

    def provenance(self) -> dict[str, Any]:
        """JSON-ready: the expression, each absorber's abundances, and each table's file and checksum."""
        types = {part.name: part.component_type for part in self.named().components}
        return {
            "expression": repr(self),
            "abundances": {
                name: own.options["abundances"] for name, own in types.items() if "abundances" in own.options
            },
            "files": [{"component": name, **own.file._asdict()} for name, own in types.items() if own.file],
        }

    def prefixed(self, prefix: str) -> "Model":
        """The named model with `prefix` before each name, so that it can join another."""
        model = self.named()
        own = [
            f"{part.name}.{spec.name}" for part in model.components for spec in part.component_type.parameters
        ]

        def follow(setting: Single) -> Single:
            if not isinstance(setting, Tie):
                return setting
            target, bracket, spectrum = setting.target.partition("[")
            meant = meanings(target, own)
            return (
                replace(setting, target=prefix + meant[0] + bracket + spectrum)
                if len(meant) == 1
                else setting
            )

        def rename(part: Component) -> Component:
            settings = {
                key: Each(tuple(map(follow, given.settings))) if isinstance(given, Each) else follow(given)
                for key, given in part.settings.items()
            }
            return replace(part, settings=settings, name=prefix + part.name)

        return model.map(rename).named()


class Scaling(NamedTuple):
    """How a meter scales a source. It stays as it is when components are left out of the model."""

    meter: "Component"
    measured: Model
    """All that the meter acts on, in the meter's frame."""


@dataclass(frozen=True, eq=False, repr=False)
class Component(Model):
    component_type: ComponentType
    settings: Mapping[str, Setting] = field(default_factory=dict)
    name: str = ""
    shifts: tuple["Component", ...] = ()
    """In a named model, the shifts that act on it."""
    scaling: Scaling | None = None
    stand_ins: dict[str, ComponentType] = field(default_factory=dict)
    """Quick formulas for the source together with its convolutions; see `convolved_terms`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "settings", MappingProxyType(dict(self.settings)))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        placing = self.shifts, self.scaling, self.stand_ins
        return Component, (self.component_type, dict(self.settings), self.name, *placing)

    def __repr__(self) -> str:
        arguments = [
            f"{key}={value!r}"
            for key, value in (*self.component_type.options.items(), *self.settings.items())
        ]
        if self.name and self.name != self.component_type.name:
            arguments.append(f"name={self.name!r}")
        return (
            f"{self.component_type.name}({', '.join(arguments)})" if arguments else self.component_type.name
        )

    @property
    def additive(self) -> bool:
        return self.component_type.additive

    @property
    def components(self) -> tuple["Component", ...]:
        return (self,)

    def _pruned(self, names: Container[str]) -> Model | None:
        return None if self.name in names else self

    def framed(self, shifts: tuple["Component", ...] = ()) -> Model:
        return replace(self, shifts=shifts, scaling=None)

    def map(self, change: Callable[["Component"], "Component"]) -> Model:
        return change(self)

    def set(self, /, **settings: object) -> "Component":
        """A copy with these parameters set. Any component that has energies accepts `Redshift`."""
        own = self.component_type
        unknown = set(map(str.lower, settings)) - {spec.name.lower() for spec in own.parameters}
        if "redshift" in unknown and not (own.shift or own.meter or own.on_factors):
            own = own.redshifted()
        known = {spec.name.lower(): spec.name for spec in own.parameters}
        changes: dict[str, Setting] = {}
        for key, given in settings.items():
            if key.lower() not in known:
                raise InputError(f"{own.name} has no parameter {key}. {suggestion(key, known.values())}")
            if known[key.lower()] in changes:
                raise InputError(f"{own.name}.{key} is set twice. Remove one setting.")
            changes[known[key.lower()]] = as_setting(given)
        return replace(self, component_type=own, settings={**self.settings, **changes})


@dataclass(frozen=True, eq=False, repr=False)
class _Compound(Model):
    parts: tuple[Model, ...]

    @property
    def additive(self) -> bool:
        return any(part.additive for part in self.parts)

    @property
    def components(self) -> tuple[Component, ...]:
        return tuple(component for part in self.parts for component in part.components)

    @property
    def entangled(self) -> set[str]:
        return set().union(*(part.entangled for part in self.parts))

    def map(self, change: Callable[[Component], Component]) -> Model:
        return type(self)(tuple(part.map(change) for part in self.parts))


class Sum(_Compound):
    def __init__(self, parts: tuple[Model, ...]) -> None:
        for part in parts:
            if not part.additive:
                raise InputError(f"{part} is a factor and cannot be added. Multiply by it: {part}*powerlaw.")
        super().__init__(parts)

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))

    def _pruned(self, names: Container[str]) -> Model | None:
        kept = [pruned for part in self.parts if (pruned := part._pruned(names))]
        return reduce(add, kept) if kept else None

    def framed(self, shifts: tuple[Component, ...] = ()) -> Model:
        return Sum(tuple(part.framed(shifts) for part in self.parts))


class Bracket(_Compound):
    """A factor: a convolution such as partcov, then the factors on which it acts."""

    def __init__(self, parts: tuple[Model, ...]) -> None:
        for part in parts[1:]:
            if part.additive or (isinstance(part, Component) and part.component_type.is_convolution):
                raise _misplaced(parts[0])
        super().__init__(parts)

    def __repr__(self) -> str:
        return f"({'*'.join(map(repr, self.parts))})"

    def _pruned(self, names: Container[str]) -> Model | None:
        kept = tuple(pruned for part in self.parts[1:] if (pruned := part._pruned(names)))
        return Bracket((self.parts[0], *kept)) if kept else None

    def framed(self, shifts: tuple[Component, ...] = ()) -> Model:
        first = self.components[0]
        inner = (*shifts, first) if first.component_type.shift else shifts
        return Bracket((first.framed(shifts), *(part.framed(inner) for part in self.parts[1:])))


class Product(_Compound):
    def __init__(self, parts: tuple[Model, ...]) -> None:
        spectra = [part for part in parts if part.additive]
        if len(spectra) > 1:
            raise InputError(f"{spectra[0]} and {spectra[1]} are both additive. Join them with +, not *.")
        for part in filter(_needs_brackets, parts):
            raise _misplaced(part)
        for part in parts[parts.index(spectra[0]) + 1 :] if spectra else ():
            if isinstance(part, Component) and part.component_type.is_convolution:
                raise InputError(f"{part} acts on what follows it. Write it before {spectra[0]}.")
        super().__init__(parts)

    def __repr__(self) -> str:
        return "*".join(f"({part})" if isinstance(part, Sum | Product) else repr(part) for part in self.parts)

    @property
    def outermost(self) -> tuple[Component, ...]:
        return tuple(part for part in self.split(_spreads_lines)[0] if isinstance(part, Component))

    @property
    def entangled(self) -> set[str]:
        _, first, operand = self.split(lambda part: not part.component_type.linear)
        joined = {part.name for part in operand.sources} if first and len(operand.sources) > 1 else set()
        return joined | super().entangled

    def split(self, acts: Callable[[Component], bool]) -> tuple[tuple[Model, ...], Component | None, Model]:
        """The factors before the first convolution that `acts`, that convolution, and what follows it.
        Without one: all factors, None and the spectrum."""
        for place, part in enumerate(self.parts):
            if isinstance(part, Component) and acts(part):
                return self.parts[:place], part, _product(self.parts[place + 1 :])
        factors = tuple(part for part in self.parts if not part.additive)
        return factors, None, next(part for part in self.parts if part.additive)

    def _pruned(self, names: Container[str]) -> Model | None:
        kept = tuple(pruned for part in self.parts if (pruned := part._pruned(names)))
        # A product that is left of a sum stays apart, or its convolutions would act on later factors.
        return _product(kept) if any(part.additive for part in kept) else None

    def framed(self, shifts: tuple[Component, ...] = ()) -> Model:
        parts = []
        for place, part in enumerate(self.parts):
            parts.append(part.framed(shifts))
            if isinstance(part, Component) and part.component_type.shift:
                shifts = (*shifts, part)
            if isinstance(part, Component) and part.component_type.meter and self.additive:
                operand = _metered(part, Product(self.parts[place + 1 :]), shifts)
                return Product((*parts, *_operands(Product, operand)))
        return Product(tuple(parts))

    def with_term(self, term: Model) -> Model:
        start = next(place for place, part in enumerate(self.parts) if part.additive or _spreads_lines(part))
        if (
            start
            and _is_meter(self.parts[start - 1])
            and (self.parts[-1].additive or not self.parts[start].additive)
        ):
            start -= 1
        end = start + 1 if self.parts[start].additive else len(self.parts)
        before = (_limited(part, len(self.sources)) for part in self.parts[:start])
        return _product((*before, _product(self.parts[start:end]) + term, *self.parts[end:]))


def _product(parts: tuple[Model, ...]) -> Model:
    return Product(parts) if len(parts) > 1 else parts[0]


def _needs_brackets(part: Model) -> bool:
    return isinstance(part, Component) and part.component_type.on_factors


def _misplaced(part: Model) -> InputError:
    name = part.components[0].component_type.name
    return InputError(
        f"{name} acts on factors alone, and needs brackets around itself and them: ({name}*tbabs)*powerlaw."
    )


def _is_meter(part: Model) -> bool:
    return isinstance(part, Component) and part.component_type.meter is not None


def _spreads_lines(part: Model) -> bool:
    return isinstance(part, Component) and part.component_type.convolves and not part.component_type.support


def _limited(part: Model, sources: int) -> Model:
    """A meter that keeps to its first `sources`, if it has no limit yet."""
    if not (isinstance(part, Component) and part.component_type.meter):
        return part
    kind = part.component_type
    return replace(part, component_type=replace(kind, options={"sources": sources, **kind.options}))


def _metered(meter: Component, operand: Model, shifts: tuple[Component, ...]) -> Model:
    """What follows a meter: framed, with one norm held, and with each source's `scaling`."""
    for inner in filter(_is_meter, operand.components):
        raise InputError(
            f"{meter.name} would rescale the flux that {inner.components[0].name} sets. Give each its own "
            "term, as in cflux*powerlaw + cflux*gaussian."
        )
    limit = meter.component_type.options.get("sources")
    sources = operand.sources[: limit if isinstance(limit, int) else None]
    held, names = _with_norm_held(meter, sources), {part.name for part in sources}
    operand = operand.map(lambda part: held.get(part.name, part))
    scaling = Scaling(meter, operand.only(names).framed())
    return operand.framed(shifts).map(lambda p: replace(p, scaling=scaling) if p.name in names else p)


def _with_norm_held(meter: Component, sources: tuple[Component, ...]) -> dict[str, Component]:
    """A meter takes the place of one norm. Unless one is fixed already, the first continuum's is held."""
    norms = {
        f"{part.name}.{spec.name}": (part, spec.name, part.settings.get(spec.name, Value()))
        for part in sorted(sources, key=lambda part: part.component_type.support is not None)
        for spec in part.component_type.parameters
        if spec.role in ("norm", "linear")
    }

    def sets_scale(setting: Setting) -> bool:
        if isinstance(setting, Each):
            return all(map(sets_scale, setting.settings))
        if isinstance(setting, Tie):
            return not meanings(setting.target.partition("[")[0], norms)
        return isinstance(setting, Value) and setting.free is False and setting.value != 0

    if not norms or any(sets_scale(setting) for _, _, setting in norms.values()):
        return {}
    for part, name, setting in norms.values():
        if isinstance(setting, Value) and setting.free is None:
            return {part.name: part.set(**{name: fixed(setting.value or 1.0)})}
    raise InputError(
        f"{meter.name} sets the flux, so {next(iter(norms))} has no effect. Leave that unset or fixed at 1, "
        f"and give any prior, bounds or each() to {meter.component_type.parameters[-1].name}."
    )


def require_few_components(models: Collection[Model]) -> None:
    if sum(len(model.components) for model in models) > MAX_COMPONENTS:
        raise InputError(f"The model has more than {MAX_COMPONENTS} components, which is the limit.")


def _operands(kind: type[_Compound], *models: Model) -> tuple[Model, ...]:
    require_few_components(models)

    def flatten(model: Model) -> Iterator[Model]:
        yield from model.parts if isinstance(model, kind) else (model,)

    return tuple(part for model in models for part in flatten(model))
