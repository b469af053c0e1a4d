"""`smooth`: an absorbed continuum whose log flux is a natural cubic spline in log energy."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from numbers import Integral
from typing import NoReturn

import numpy as np

from specodds.arrays import Floats
from specodds.exceptions import InputError
from specodds.models.component_type import Bins, ComponentType, Evaluation, Spec, norm
from specodds.models.library.absorption import COLUMN, cross_section, opacity_nodes
from specodds.models.library.quadrature import exp, log_nodes
from specodds.models.model import Component, Model
from specodds.models.number_text import exact
from specodds.models.registry import Maker

MAX_KNOTS = 30
IRON_EDGE = 7.112  # keV
_TABLE = "tbabs_wilm"
_HUGE_EXPONENT = 200.0  # capped, so that an absurd trial gives a huge value and not NaN
_COLUMN = replace(COLUMN, default=0.01, limits=(0.0, 1e3))
_IRON = Spec("FeTau", 0.0, (0.0, 10.0), (0.0, 0.5), free=False)
_INDEX = Spec("PhoIndx", 2.0, (-30.0, 30.0), (0.0, 4.0))
_NORM = norm("photons/keV/cm²/s")  # at the middle knot
_DESCRIPTION = "an absorbed natural spline in log flux against log energy, with knots that follow the data"


def _cardinal_splines(knots: Floats, at: Floats) -> Floats:
    """(*at.shape, knots): the natural cubic splines that are 1 at one knot and 0 at the others.

    Each is a line plus Σ c |x − knot|³, with Σ c = Σ c knot = 0 so that it runs straight beyond the ends.
    """

    def terms(x: Floats) -> Floats:
        x = x[..., None]
        return np.concatenate([np.abs(x - scaled) ** 3, np.ones_like(x), x], axis=-1)

    scaled, at = ((x - knots[0]) / np.ptp(knots) for x in (knots, at))
    system = np.zeros((len(knots) + 2, len(knots) + 2))
    system[:-2] = terms(scaled)
    system[-2:, :-2] = system[:-2, -2:].T
    return terms(at) @ np.linalg.inv(system)[:, :-2]


def _design(knots: Floats, lo: Floats, hi: Floats) -> Bins:
    """For each of a bin's two nodes: its weight, then the derivatives of ln flux, which is linear in the
    parameters. Absorption adds only what the spline lacks, and is 1 at the knots: otherwise nH and the
    indices would be almost degenerate."""
    nodes = np.array(log_nodes(lo, hi)[3:]).reshape(2, 3, *lo.shape)
    energy, log_energy, weight = nodes.swapaxes(0, 1)
    thin, thick, share = opacity_nodes(_TABLE, lo, hi)[:3]
    opacity = cross_section(_TABLE, energy)
    # The bin's own mean, wherever in it an edge lies.
    opacity *= (share * thin + (1 - share) * thick) / np.average(opacity, axis=0, weights=weight)
    splines = _cardinal_splines(np.log(knots), log_energy)
    falls = np.tri(len(knots), len(knots) - 1, -1) * np.diff(np.log(knots))
    by_index = np.moveaxis(splines @ (falls[len(knots) // 2] - falls), -1, 1)
    by_column = splines @ cross_section(_TABLE, knots) - opacity
    by_iron = splines @ _iron_edge(knots, knots, knots) - _iron_edge(lo, hi, energy)
    return tuple(array for n in range(2) for array in (weight[n], by_column[n], by_iron[n], *by_index[n]))


def _iron_edge(lo: Floats, hi: Floats, energy: Floats) -> Floats:
    """An optical depth of 1 at the edge, in the share of each bin that lies above it."""
    above = np.clip((hi - IRON_EDGE) / np.maximum(hi - lo, 1e-100), 0, 1)
    return above * (IRON_EDGE / np.maximum(energy, IRON_EDGE)) ** 3


def _spline(names: tuple[str, ...], bins: Bins, *values: Floats) -> Evaluation:
    nodes, x = np.array(bins).reshape(2, 1 + len(values), *bins[0].shape), np.hstack(values)
    design = nodes[:, 1:]
    log_flux = x @ design if design.ndim == 3 else np.einsum("...k,nk...b->n...b", x, design)
    first, second = exp(np.minimum(log_flux, _HUGE_EXPONENT))
    first *= nodes[0, 0]
    second *= nodes[1, 0]

    def slope(k: int) -> Floats:
        return first * design[0, k] + second * design[1, k]

    return first + second, {name: partial(slope, k) for k, name in enumerate(names)}


def _without_knots(*_: Floats) -> NoReturn:
    raise InputError('Here smooth cannot choose its knots. Give them in keV, as in smooth(knots="0.5 2 7").')


def _energies(knots: object) -> list[float]:
    try:
        given = knots.replace(",", " ").split() if isinstance(knots, str) else knots
        energies = [float(knot) for knot in given] if isinstance(given, Iterable) else []
    except (TypeError, ValueError):
        energies = []
    rising = all(low < high for low, high in pairwise([0.0, *energies, math.inf]))
    if not (rising and 2 <= len(energies) <= MAX_KNOTS):
        raise InputError(
            f"smooth cannot have knots={knots!r}. Give from 2 to {MAX_KNOTS}: their number, or their rising "
            'energies in keV, as in knots="0.5 2 7".'
        )
    return energies


def _build(knots: object = None) -> ComponentType:
    unplaced = ComponentType(
        "smooth",
        additive=True,
        parameters=(_COLUMN, _IRON, _NORM),
        prepare=_without_knots,
        description=_DESCRIPTION,
    )
    if knots is None:
        return unplaced
    if isinstance(knots, Integral) and 2 <= int(knots) <= MAX_KNOTS:
        return replace(unplaced, options={"knots": int(knots)})
    energies = _energies(knots)
    shapes = _COLUMN, _IRON, *(replace(_INDEX, name=f"{_INDEX.name}{k}") for k in range(1, len(energies)))
    return replace(
        unplaced,
        parameters=(*shapes, _NORM),
        formula=partial(_spline, tuple(spec.name for spec in shapes)),
        prepare=partial(_design, np.array(energies)),
        options={"knots": " ".join(map(exact, energies))},
    )


smooth = Maker("smooth", _build)


def is_smooth(part: Component) -> bool:
    """A user's own component may bear the name."""
    return part.component_type.description == _DESCRIPTION


def has_smooth(model: Model) -> bool:
    return any(map(is_smooth, model.components))


def lacks_knots(part: Component) -> bool:
    return part.component_type.prepare is _without_knots
