"""How a kind of component is declared: its parameters and its formula."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.data.redshift import LIGHT_SPEED as LIGHT_SPEED

Role = Literal["norm", "linear", "location", "width", "redshift", "flux", "shape", "gain", "area"]
Bins = tuple[Floats, ...]
Evaluation = tuple[Floats, Mapping[str, Callable[[], Floats]]]
"""A formula's value, and by parameter name a function that gives its derivative when asked."""
BoundFormula = Callable[[Mapping[str, Floats]], Evaluation]
STRETCH = "1 + z"
"""Names the emitted energy over the observed, where a formula takes it as it would a parameter."""


@dataclass(frozen=True)
class Spec:
    """A parameter as its component declares it."""

    name: str
    default: float
    limits: tuple[float, float] = (-math.inf, math.inf)
    """Default bounds of a fit. A user's bounds replace them."""
    typical: tuple[float, float] | None = None
    """Where starting values are looked for; None for energies, which follow the spectrum's band."""
    unit: str = ""
    free: bool = True
    role: Role = "shape"
    """`norm` scales the component and `redshift` shifts it, both outside its formula. The model is
    linear in a `linear` parameter. A `location` is the energy of a line, edge or break, and a `width`
    that of a line. A `flux` is what a `Meter` sets. `gain` and `area` are the instrument's."""
    domain: tuple[float, float] = (-math.inf, math.inf)
    """Where the formula has a meaning. No setting may leave it."""
    is_fragile: bool = False
    """Whether the formula may crash beyond the `limits`, so that a tie keeps within them."""
    logarithmic: bool = False
    """Whether the parameter is a positive scale, explored by factors."""
    vanishes_at: float | None = None
    """A value at which the component has no effect, whatever its other parameters are."""
    squared: bool = False
    """Whether a small value acts only through its square, as a Gaussian's σ does. Its derivative is then
    given as if it were at least `LEAST_ROOT`, so that the derivative by the square is known at 0 too."""
    share: bool = False
    """Whether it is the share of the photons on which the component acts, so that counts are linear in it."""
    is_break: bool = False
    """Whether it is a `location` at which a continuum only changes its slope."""
    corners: tuple[float, ...] = ()
    """Values at which the formula has a kink, as where it interpolates a table. Emulators are cut there."""

    @property
    def is_scale(self) -> bool:
        return self.logarithmic and self.role == "shape" and self.vanishes_at is None

    @property
    def is_thermal(self) -> bool:
        """Whether it is a temperature, or a cut-off, which acts as one."""
        return self.is_scale and self.unit == "keV"


POSITIVE = (0.0, math.inf)
LEAST_ROOT = 1e-12
REDSHIFT = Spec(
    "Redshift", 0.0, (-0.999, 10.0), (0.0, 2.0), free=False, role="redshift", domain=(-0.9999, math.inf)
)


def norm(unit: str) -> Spec:
    return Spec("norm", 1.0, POSITIVE, unit=unit, role="norm", vanishes_at=0.0)


def edges(lo: Floats, hi: Floats) -> Bins:
    return lo, hi


def stacked(bins: Bins) -> Floats:
    """(arrays, rows or 1, bins), as kernels take them."""
    return np.array(bins).reshape(len(bins), *(1, *bins[0].shape)[-2:])


def at_points(lo: Floats, hi: Floats) -> bool:
    """Whether a grid is of points. One never mixes points with bins."""
    return bool(lo.size and lo.flat[0] == hi.flat[0])


class Shift(NamedTuple):
    """A change of frame, by one parameter."""

    stretch: Callable[[Floats], Floats]
    """From the parameter's values, the emitted energy over the observed."""
    dilates: bool
    """Whether the photons arrive more slowly by that factor."""


def _one_plus(redshift: Floats) -> Floats:
    return 1 + redshift


COSMOLOGICAL = Shift(_one_plus, dilates=True)


class Regridding(NamedTuple):
    """Where a convolution finds its photons and where it leaves them, on a contiguous, extended grid."""

    edges: Floats
    starts: Ints
    """For each row, the bin of its first photons. Bins before these and after them are empty."""
    first: Ints
    end: Ints
    """(rows or 1, bins): the edges between which each bin of the result lies."""
    stretch: Floats
    """(rows, 1): energies in the component's frame are `edges` times this."""


class Meter(NamedTuple):
    """Scales what follows it to the flux or luminosity in its last parameter. The others are fixed."""

    band: Callable[..., tuple[float, float, float]]
    """From those others: the observed band in keV, and the flux for a unit of the last."""
    in_ergs: bool = True
    """If so, the last parameter is a decimal logarithm. If not, the flux is of photons."""


def _unity(bins: Bins, *_values: Floats) -> Evaluation:
    return np.ones_like(bins[0]), {}


class SourceFile(NamedTuple):
    path: str
    sha256: str


@dataclass(frozen=True, eq=False)
class ComponentType:
    """A kind of component.

    `prepare(lo, hi)` turns energy bins (keV; lo == hi for points) into arrays of the same shape that do
    not depend on the parameters. `formula(bins, *values)` gets those arrays and, as columns of shape
    (rows, 1), the parameters other than norm and redshift. It gives photons/cm²/s in each bin for a norm
    of 1 (per keV at points), or the mean factor over each bin. The bins have the shape (bins,) or
    (rows, bins). Derivatives that it leaves out are taken numerically.
    """

    name: str
    additive: bool
    parameters: tuple[Spec, ...]
    formula: Callable[..., Evaluation] = _unity
    prepare: Callable[[Floats, Floats], Bins] = edges
    support: Callable[..., tuple[Floats, Floats]] | None = None
    """For a narrow component: from the formula's values, the energies outside which it is negligible.
    A convolution's first takes those of the spectrum on which it acts."""
    options: Mapping[str, object] = field(default_factory=dict)
    """Choices that are not parameters (abundances, a file), printed with the model."""
    description: str = ""
    file: SourceFile | None = None
    """The file from which the component was read."""
    shared_formula: Callable[..., Evaluation] | None = None
    """For a line: the formula through a response, which is smooth in the energy however narrow the line is.
    Its bins are four arrays: the edge before each bin, the bin's own two, and the edge after it."""
    on_bins: Callable[[Floats, Mapping[str, float]], BoundFormula] | None = None
    """In place of `formula`, for a component that gains by working on each grid beforehand. It takes the
    observed bins, as `shared_formula` does, and the values that are fixed, `STRETCH` among them if it is.
    Without a response, the outer edges are the bins' own. What it returns takes each value by name, for all
    rows, and is in the emitted frame as a formula is. It may give the derivative by `STRETCH`."""
    local: bool = True
    """Whether a bin's value is independent of the other bins. If so, the formula may get any subset of a
    grid; if not, it gets the whole."""
    convolves: bool = False
    """Whether it spreads the photons of what follows it. Its formula is then
    `formula(regridding, photons, *values)`, from (rows, planes, bins) to the same planes in the wanted bins:
    the photons, then their derivatives. Its own derivatives are those of the first plane."""
    linear: bool = True
    """Whether a convolution of a sum is the sum of the convolutions."""
    reach: tuple[float, float] | None = None
    """For a convolution that carries photons across decades: the energies from which it takes them."""
    on_factors: bool = False
    """Whether it acts on the factors in its brackets. If it is no shift, it weighs them against 1 by its
    one parameter."""
    meter: Meter | None = None
    shift: Shift | None = None
    """Puts what follows it in another frame, which is exact and needs no formula."""
    foreign: bool = False
    """Whether the formula is a user's or another library's. It may be slow, so it is emulated near a fit."""
    exact_formula: Callable[..., Evaluation] | None = None
    """Where `formula` is an emulator: what it calls for rows that it does not cover. Their derivatives may be
    NaN, and are then taken numerically from this."""
    precision: float = 1e-15
    """The relative rounding of the formula's values, which sets the steps of numerical derivatives."""

    @property
    def arguments(self) -> list[Spec]:
        """The parameters that the formula takes."""
        return [spec for spec in self.parameters if spec.role not in ("norm", "redshift")]

    @property
    def is_convolution(self) -> bool:
        """In XSPEC's sense: it acts on all that follows it in its product."""
        return self.convolves or self.on_factors or self.shift is not None or self.meter is not None

    def redshifted(self, name: str | None = None) -> "ComponentType":
        """The same with a Redshift, before the norm as XSPEC has it."""
        specs = sorted((*self.parameters, REDSHIFT), key=lambda spec: spec.role == "norm")
        return replace(self, name=name or self.name, parameters=tuple(specs))
