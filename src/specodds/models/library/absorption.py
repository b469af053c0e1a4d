"""Photoelectric absorption, from XSPEC's cross-sections."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from importlib.resources import files

import numpy as np

from specodds.arrays import Floats
from specodds.exceptions import InputError
from specodds.models.component_type import POSITIVE, REDSHIFT, Bins, ComponentType, Evaluation, Spec
from specodds.models.library.quadrature import patched, picked
from specodds.models.registry import Maker

COLUMN = Spec(
    "nH", 1.0, (0.0, 1e6), (0.005, 50.0), "1e22 cm⁻²", domain=POSITIVE, logarithmic=True, vanishes_at=0.0
)
_COVERED = Spec("pcf", 0.5, (0.0, 1.0), (0.05, 0.95), domain=(0.0, 1.0), vanishes_at=0.0)
ABUNDANCES = {"tbabs": ("wilm", "angr", "aspl"), "phabs": ("angr", "aspl"), "wabs": ("angr",)}
"""The tables that exist for each model, the default first."""

_SAMPLES = 32  # a bin; an edge inside it is then placed to 1/64 of its width
_UNEVEN = 0.06  # the relative spread of σ in a bin from which two nodes can fail while photons still pass
_DEPTH_SPREAD = 0.5  # and the spread of optical depth from which they do
_SLOPE_SPAN = 100  # table entries over which the slope of an extrapolation is taken


@cache
def _log_table(table: str) -> tuple[Floats, Floats]:
    """ln E and ln σ, with one far entry at each end that continues the power law."""
    with files("specodds.models").joinpath("cross_sections.npz").open("rb") as file, np.load(file) as tables:
        energy, sigma = np.log(tables["energy"].astype(float)), np.log(tables[table].astype(float))
    ends, inner, far = [0, -1], [_SLOPE_SPAN, -_SLOPE_SPAN], np.array([-30.0, 40.0])
    slope = (sigma[ends] - sigma[inner]) / (energy[ends] - energy[inner])
    low, high = sigma[ends] + slope * (far - energy[ends])
    return np.r_[far[0], energy, far[1]], np.r_[low, sigma, high]


def cross_section(table: str, energy: Floats) -> Floats:
    """σ(E) in 1e-22 cm², interpolated and extrapolated log-log."""
    return np.exp(np.interp(np.log(energy), *_log_table(table)))


def _samples(table: str, lo: Floats, hi: Floats) -> Floats:
    return cross_section(
        table, lo[..., None] + (hi - lo)[..., None] * ((np.arange(_SAMPLES) + 0.5) / _SAMPLES)
    )


def opacity_nodes(table: str, lo: Floats, hi: Floats) -> Bins:
    """Two cross-sections and the first one's weight: the Gauss rule for the spread of σ within each bin.

    The mean of exp(−nH σ) over a bin is then right across an edge too, for two exponentials a bin. Then
    come the column above which two are too few, and the bin's edges.
    """
    sigma = _samples(table, lo, hi)
    mean = sigma.mean(axis=-1)
    deviation = sigma / mean[..., None] - 1
    square = deviation * deviation
    variance = square.mean(axis=-1) + 1e-30
    shift = (square * deviation).mean(axis=-1) / (2 * variance)
    half_gap = np.sqrt(shift * shift + variance)
    too_deep = np.where(half_gap > _UNEVEN, _DEPTH_SPREAD / (2 * half_gap * mean), np.inf)
    thin, thick = mean * (1 + shift - half_gap), mean * (1 + shift + half_gap)
    return thin, thick, 0.5 * (1 + shift / half_gap), too_deep, lo, hi


def transmission(table: str, bins: Bins, column: Floats) -> Evaluation:
    thin, thick, weight, too_deep, lo, hi = bins
    first, second = weight * np.exp(-column * thin), (1 - weight) * np.exp(-column * thick)
    whole: Evaluation = first + second, {"nH": lambda: -(thin * first + thick * second)}
    rough = column > too_deep
    if not rough.any():
        return whole
    if lo.ndim == 1:  # all rows share the samples
        shared = rough.any(axis=0)
        sigma = _samples(table, lo[shared], hi[shared])[np.nonzero(rough[:, shared])[1]]
    else:
        sigma = _samples(table, *picked(rough, lo, hi))
    through = np.exp(-picked(rough, column)[0][:, None] * sigma)
    return patched(whole, rough, (through.mean(axis=1), {"nH": lambda: -(sigma * through).mean(axis=1)}))


def absorber(model: str, abundances: str | None = None) -> ComponentType:
    choices = ABUNDANCES[model]
    chosen = choices[0] if abundances is None else str(abundances).lower()
    if chosen not in choices:
        raise InputError(
            f"{model} has no table for abundances={abundances!r}. Choose from: {', '.join(choices)}."
        )
    return ComponentType(
        model,
        additive=False,
        parameters=(COLUMN,),
        formula=partial(transmission, f"{model}_{chosen}"),
        prepare=partial(opacity_nodes, f"{model}_{chosen}"),
        options={"abundances": chosen},
        description="exp(−nH σ(E))",
    )


def _partial_covering(
    absorb: Callable[..., Evaluation], bins: Bins, column: Floats, covered: Floats
) -> Evaluation:
    through, slopes = absorb(bins, column)
    return 1 - covered + covered * through, {
        "nH": lambda: covered * slopes["nH"](),
        "pcf": lambda: through - 1,
    }


def _ztbabs(abundances: str | None = None) -> ComponentType:
    return replace(absorber("tbabs", abundances).redshifted("ztbabs"), description="exp(−nH σ(E(1 + z)))")


def _tbpcf(abundances: str | None = None) -> ComponentType:
    whole = absorber("tbabs", abundances)
    return replace(
        whole,
        name="tbpcf",
        parameters=(COLUMN, _COVERED, REDSHIFT),
        formula=partial(_partial_covering, whole.formula),
        description="1 − pcf + pcf exp(−nH σ(E(1 + z)))",
    )


tbabs, phabs, wabs = (
    Maker(model, partial(absorber, model), {"abundances": tables}) for model, tables in ABUNDANCES.items()
)
ztbabs = Maker("ztbabs", _ztbabs, tbabs.choices)
tbpcf = Maker("tbpcf", _tbpcf, tbabs.choices)
