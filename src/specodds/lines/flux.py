"""A line's norm is not its flux: a redshift slows its photons, and a complex has several lines."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from specodds.arrays import Floats
from specodds.engine.analysis import Analysis
from specodds.exceptions import InputError
from specodds.inference.derived import Quantity, equivalent_width
from specodds.lines.search import Search
from specodds.models.evaluator import Evaluator
from specodds.models.grids import Grid

_BEYOND_BAND, _BINS = 1e3, 4000  # a Lorentzian's wings reach far
_EXACT_NODES = 9  # the flux goes as 1 / (1 + z), which is linear in the energy


def flux_per_norm(search: Search, coordinates: Floats) -> Floats:
    """The photons/cm²/s that arrive for a norm of 1, before the continuum's factors act on them.

    A factor is measured by its strength, so it gets what turns the search's signed norm into that.
    """
    if search.hypothesis.is_factor:
        return np.full(len(coordinates), float(search.hypothesis.polarity))
    hypothesis, (low, high) = search.hypothesis, search.hypothesis.analysis.band
    edges = np.geomspace(max(low, high / _BEYOND_BAND) / _BEYOND_BAND, high * _BEYOND_BAND, _BINS + 1)
    line = Evaluator(hypothesis.framed, hypothesis.layout, 0, Grid(edges[:-1], edges[1:]))
    energies = hypothesis.energies(coordinates)
    exact = np.argsort(energies)[np.unique(np.linspace(0, len(energies) - 1, _EXACT_NODES).astype(int))]
    fluxes = line.photons(hypothesis.point(search.continuum, 1.0, coordinates[exact])).sum(axis=1)
    return np.interp(energies, energies[exact], fluxes)


def factor_width(analysis: Analysis, names: Sequence[str]) -> Quantity | None:
    """The equivalent width of a searched factor: the sum of those of its components in the model. None
    for one that has none, as a partial covering."""
    try:
        widths = [equivalent_width(analysis, name) for name in names]
    except InputError:
        return None
    return replace(widths[0], of=partial(_summed, widths))


def _summed(quantities: Sequence[Quantity], x: Floats) -> Floats:
    return np.sum([quantity.of(x) for quantity in quantities], axis=0)


def factor_widths(search: Search, norms: Floats, coordinates: Floats) -> Floats:
    """The equivalent width of the searched factor at each of these norms. It saturates, unlike a line's."""
    hypothesis, null = search.hypothesis, search.hypothesis.analysis
    analysis = replace(null, model=hypothesis.joined(null.named_model, hypothesis.line))
    width, known = (
        factor_width(analysis, [part.name for part in hypothesis.line.components]),
        np.isfinite(norms),
    )
    widths = np.full(len(norms), np.nan)
    if width and known.any():
        columns = [hypothesis.layout.names.index(name) for name in analysis.problem.layout.names]
        widths[known] = width.of(hypothesis.point(search.continuum, norms, coordinates)[known][:, columns])
    return widths
