"""Quantities that follow from a model's parameters: band flux and equivalent width."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.engine.analysis import Analysis
from specodds.engine.parallel import whole_number
from specodds.exceptions import InputError, suggestion
from specodds.inference.absorbers import without_absorption
from specodds.inference.doubts import Doubt
from specodds.models.evaluator import Evaluator
from specodds.models.grids import Grid
from specodds.models.model import Component, Model
from specodds.models.tree import ERG_PER_KEV

_FLUX_BINS = 2000
_CONVOLVED_BINS = 500  # for each factor e in energy: a convolution's work goes as their square
_WIDTH_BINS = 8000
_BEYOND_BAND = 10.0  # a line's photons count this factor beyond the fitted energies
_FACTOR_REACH = 100.0  # an edge absorbs 1e-4 of its photons beyond this factor
_FADING = re.compile(r"z?(edge|smedge|notch|v?(g|lor|voigt)abs)")
"""The factors that return to 1 so fast that their integral converges. `cyclabs` tends to less than 1."""
_CHUNK_ELEMENTS = 1 << 18

Absorbers = bool | str | Collection[str]
"""True for the factors that have a column density, or the names of factors."""


@dataclass(frozen=True)
class Quantity:
    """A number that is computed from the free parameters."""

    name: str
    unit: str
    of: Callable[[Floats], Floats]
    """From (rows, free) to (rows,). No lambda or closure, as results that hold it are pickled."""
    note: str = ""
    """What it assumes, as a sentence."""
    doubts: tuple[Doubt, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Further entries of its JSON."""
    among_parameters: bool = False
    """Whether the JSON lists it with the parameters as well."""

    def mapped(self, function: Callable[[Any], Any]) -> Callable[[Floats], Floats]:
        """A function of its value, as a function of the free parameters."""
        return partial(_composed, function, self.of)


def with_details(fields: dict[str, Any], quantities: Iterable[Quantity]) -> dict[str, Any]:
    """A result's JSON, changed in place to hold all that its quantities say of themselves."""
    for quantity in quantities:
        fields["quantities"][quantity.name] |= quantity.details
        if quantity.among_parameters:
            fields["parameters"][quantity.name] = fields["quantities"][quantity.name]
    return fields


def doubts_of(quantities: Iterable[Quantity]) -> list[Doubt]:
    return list(dict.fromkeys(doubt for quantity in quantities for doubt in quantity.doubts))


def is_line(component: Component) -> bool:
    return component.additive and {"location", "width"} <= {
        spec.role for spec in component.component_type.parameters
    }


def continuum_beside(model: Model, line: Collection[str] = ()) -> list[str]:
    """The names of the sources against which a `line` has its equivalent width."""
    return [part.name for part in model.sources if part.name not in line and not is_line(part)]


def band_flux(
    analysis: Analysis,
    lo: float,
    hi: float,
    *,
    photons: bool = False,
    unabsorbed: Absorbers = False,
    component: str | None = None,
    spectrum: int = 1,
) -> Quantity:
    """The flux from `lo` to `hi` keV. `unabsorbed` leaves out absorbing factors."""
    if not 0 < lo < hi < math.inf:
        raise InputError(f"A flux needs a band of positive energies, the lower one first, not {lo:g}:{hi:g}.")
    model = analysis.named_model
    if component is not None:
        model = model.only([_source(analysis, component)])
    if unabsorbed:
        model = without_absorption(model, unabsorbed)
    bins = min(50 + int(_CONVOLVED_BINS * math.log(hi / lo)), _FLUX_BINS) if model.convolved else _FLUX_BINS
    edges = np.geomspace(lo, hi, bins + 1)
    grid = Grid(edges[:-1], edges[1:])
    evaluator = Evaluator(model, analysis.problem.layout, _index(analysis, spectrum), grid)
    weights = np.ones(bins) if photons else ERG_PER_KEV * np.sqrt(edges[1:] * edges[:-1])
    words = [
        "unabsorbed" * bool(unabsorbed),
        "photon" * photons,
        "flux",
        f"of {component}" if component else "",
        f"{lo:g}-{hi:g} keV",
    ]
    unit = "photons/cm²/s" if photons else "erg/cm²/s"
    return Quantity(
        " ".join(filter(None, words)),
        unit,
        partial(_in_chunks, partial(_flux, evaluator, weights), bins),
    )


def equivalent_width(analysis: Analysis, component: str, *, spectrum: int = 1) -> Quantity:
    """The line's photons over the continuum at its centre, as observed. Other lines are no continuum.

    The integral of line / continuum would diverge in the wings of a Lorentzian over an absorbed continuum.
    That of an absorbing factor is the integral of (model − continuum) / continuum, which is negative.
    """
    number, parts = _index(analysis, spectrum), analysis.named_model.components
    if factor := next((p for p in parts if not p.additive and p.name.lower() == component.lower()), None):
        return _width_of_factor(analysis, factor, number)
    if component.lower() not in (part.name.lower() for part in parts):
        hint = suggestion(component, [part.name for part in parts])
        raise InputError(f"The model has no component {component}. {hint}")
    return width_against_continuum(analysis, [_source(analysis, component)], number)


def _width_of_factor(analysis: Analysis, factor: Component, number: int) -> Quantity:
    kind, model, name = factor.component_type, analysis.named_model, f"equivalent width of {factor.name}"
    (low, high), note = analysis.band, ""
    if kind.is_convolution or not (
        _FADING.fullmatch(kind.name) or kind.name == "cyclabs" or kind.file or kind.foreign
    ):
        raise InputError(f"{factor.name} is no line, edge or table, so it has no equivalent width. Name one.")
    low = max(low, 1e-5 * high)
    edges = np.geomspace(low, high, _WIDTH_BINS + 1)
    if _FADING.fullmatch(kind.name):
        outward = np.geomspace(1, _FACTOR_REACH, _WIDTH_BINS // 8)[1:]
        edges = np.r_[low / outward[::-1], edges, high * outward]
    else:
        note = f"The {name} is taken over the fitted {low:.3g} to {high:.3g} keV, and depends on that band."
    on_grid = partial(
        Evaluator, layout=analysis.problem.layout, spectrum=number, grid=Grid(edges[:-1], edges[1:])
    )
    continuum = continuum_beside(model)
    covered = [own for own in continuum if factor.name in (p.name for p in model.only([own]).components)]
    if not covered:
        raise InputError(f"{factor.name} acts on no continuum, so it has no equivalent width.")
    unabsorbed = model.without([factor.name])
    parts = [] if covered == continuum else [on_grid(unabsorbed.only(own)) for own in (covered, continuum)]
    alone = on_grid(factor)
    widths = partial(_in_chunks, partial(_absorbed_widths, alone, parts), len(edges))
    columns = sorted({column for evaluator in (alone, *parts) for column in evaluator.columns})
    return Quantity(name, "keV", partial(_once_for_each, widths, columns), note)


def _once_for_each(function: Callable[[Floats], Floats], columns: list[int], x: Floats) -> Floats:
    """It depends on these columns alone, so most rows of a gradient's differences are alike."""
    _, first, alike = np.unique(x[:, columns], axis=0, return_index=True, return_inverse=True)
    return function(x[first])[alike]


def continuum_in(continuum: Evaluator, x: Floats, window: Ints | None) -> Floats:
    """Its photons in each row's window. Some models would work out every bin for each of like rows."""
    if window is None or len(window) == 1 or np.ptp(x[:, continuum.columns], axis=0).any():
        return continuum.photons(x, window)
    return continuum.photons(x[:1])[0, window]


def _absorbed_widths(factor: Evaluator, covered_and_all: Sequence[Evaluator], x: Floats) -> Floats:
    """Continuum that the factor does not cover fills the feature in."""
    depth = factor.photons(x) - 1
    depth[np.abs(depth) < 1e-13] = 0  # the rounding of a bin's mean, lest no line have a width
    if covered_and_all:
        covered, whole = (continuum.photons(x) for continuum in covered_and_all)
        depth *= np.divide(covered, whole, out=np.zeros_like(whole), where=whole > 0)
    return depth @ (factor.hi - factor.lo)


def _composed(outer: Callable[[Floats], Floats], inner: Callable[[Floats], Floats], x: Floats) -> Floats:
    return outer(inner(x))


def width_against_continuum(analysis: Analysis, line: Sequence[str], number: int) -> Quantity:
    """Of the sources with the names in `line`, together."""
    model, layout, name = analysis.named_model, analysis.problem.layout, line[0]
    if not (continuum := continuum_beside(model, line)):
        raise InputError(f"An equivalent width needs a continuum beside {name}. Add one to the model.")
    low, high = analysis.band
    edges = np.geomspace(max(low, 1e-5 * high) / _BEYOND_BAND, high * _BEYOND_BAND, _WIDTH_BINS + 1)
    grid = Grid(edges[:-1], edges[1:])
    above, below = (Evaluator(model.only(names), layout, number, grid) for names in (line, continuum))
    widths = partial(_widths, above, below)
    return Quantity(f"equivalent width of {name}", "keV", partial(_in_chunks, widths, _WIDTH_BINS))


def _flux(evaluator: Evaluator, weights: Floats, x: Floats) -> Floats:
    return evaluator.photons(x) @ weights


def _widths(line: Evaluator, continuum: Evaluator, x: Floats) -> Floats:
    """Each is evaluated only where it is needed: the line where it reaches, the continuum at its centre."""
    (first, end), size, rows = line.support(x), len(line.lo), np.arange(len(x))
    reach = max(int((end - first).max()), 1)
    window = np.minimum(first, size - reach)[:, None] + np.arange(reach)
    excess = line.photons(x, window)
    running = np.cumsum(np.abs(excess), axis=1)
    middle = np.argmax(running >= running[:, -1:] / 2, axis=1)
    at, centres = window[rows, middle], (line.hi + line.lo) / 2
    with np.errstate(all="ignore"):
        beyond = (running[rows, middle] - running[:, -1] / 2) / np.abs(excess[rows, middle])
        median = line.hi[at] - np.nan_to_num(beyond) * (line.hi - line.lo)[at]
        pair = np.clip(np.searchsorted(centres, median), 1, size - 1)[:, None] + [-1, 0]
        below, above = (continuum_in(continuum, x, pair) / (line.hi - line.lo)[pair]).T
        density = below + (above - below) * (median - centres[pair[:, 0]]) / np.diff(centres[pair])[:, 0]
        return np.select([running[:, -1] == 0, density > 0], [0.0, excess.sum(axis=1) / density], np.nan)


def _in_chunks(function: Callable[[Floats], Floats], bins: int, x: Floats) -> Floats:
    step = max(_CHUNK_ELEMENTS // bins, 1)
    return np.concatenate([function(x[top : top + step]) for top in range(0, len(x), step)])


def _index(analysis: Analysis, spectrum: int) -> int:
    return whole_number("spectrum", spectrum, 1, len(analysis.spectra)) - 1


def _source(analysis: Analysis, component: str) -> str:
    """The name of the additive component that a user means."""
    names = {part.name.lower(): part.name for part in analysis.named_model.sources}
    if component.lower() not in names:
        hint = suggestion(component, names.values())
        raise InputError(f"The model has no additive component {component}. {hint}")
    if names[component.lower()] in analysis.named_model.entangled:
        raise InputError(
            f"{component} has no photons of its own: it shares a convolution that is not linear. Give each "
            "source its own convolution, or ask for the whole."
        )
    return names[component.lower()]
