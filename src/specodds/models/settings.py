"""What a user can say about a parameter: a value, fixed or free, bounds, a prior, a tie."""

from dataclasses import dataclass
from numbers import Real

from specodds.exceptions import InputError
from specodds.models.number_text import exact, require_finite
from specodds.models.priors import Prior


@dataclass(frozen=True, repr=False)
class Value:
    """A number, free or fixed. Whatever is None stays as the component has it by default."""

    value: float | None = None
    free: bool | None = None
    lower: float | None = None
    upper: float | None = None
    start: float | None = None
    """In place of `value`: one more start, with which a feature is still looked for across the band."""

    def __post_init__(self) -> None:
        given = (number for number in (self.value, self.lower, self.upper, self.start) if number is not None)
        require_finite("A parameter's value or bound", *given)
        if self.value is not None and self.start is not None:
            raise InputError(f"{self} has both a value and a start. Give one.")
        if self.lower is not None and self.upper is not None and self.lower >= self.upper:
            raise InputError(f"{self} needs its lower bound below its upper bound.")

    def __repr__(self) -> str:
        given = {"": self.value, "lower=": self.lower, "upper=": self.upper, "start=": self.start}
        text = ", ".join(f"{key}{exact(number)}" for key, number in given.items() if number is not None)
        return text if self.free is None else f"{'free' if self.free else 'fixed'}({text})"


@dataclass(frozen=True, repr=False)
class Tie:
    """The parameter equals `factor` × another + `offset`."""

    target: str
    factor: float = 1.0
    offset: float = 0.0

    def __post_init__(self) -> None:
        require_finite("A tie's factor or offset", self.factor, self.offset)
        if not isinstance(self.target, str) or self.factor == 0:
            raise InputError('A tie needs a name and a non-zero factor, as in tied("gaussian_1.LineE", 1.1).')

    def __repr__(self) -> str:
        factor = "" if self.factor == 1 else f", factor={exact(self.factor)}"
        offset = "" if self.offset == 0 else f", offset={exact(self.offset)}"
        return f'tied("{self.target}"{factor}{offset})'


Single = Value | Prior | Tie


@dataclass(frozen=True, repr=False)
class Each:
    """Every spectrum of a joint analysis has its own parameter. The last setting serves all the rest."""

    settings: tuple[Single, ...]

    def __repr__(self) -> str:
        return f"each({', '.join(map(repr, self.settings))})"


Setting = Single | Each


def fixed(value: float | None = None) -> Value:
    """Hold a parameter at `value`."""
    return Value(value, free=False)


def free(
    value: float | None = None,
    lower: float | None = None,
    upper: float | None = None,
    *,
    start: float | None = None,
) -> Value:
    """Fit a parameter, from `value` if given, between bounds that replace the default limits."""
    return Value(value, free=True, lower=lower, upper=upper, start=start)


tied = Tie


def each(*settings: Single | float) -> Each:
    """Give each spectrum its own parameter: `each()`, or `each(fixed(1), free(1))` to cross-calibrate."""
    singles = []
    for setting in map(as_setting, settings or (free(),)):
        if isinstance(setting, Each):
            raise InputError("each(...) cannot hold another each(...).")
        singles.append(setting)
    return Each(tuple(singles))


def as_setting(given: object) -> Setting:
    if isinstance(given, Setting):
        return given
    if isinstance(given, Real) and not isinstance(given, bool):
        return Value(float(given))
    raise InputError(
        f"{given!r} cannot set a parameter. Give a number, or fixed, free, uniform, loguniform, normal, "
        "tied or each."
    )
