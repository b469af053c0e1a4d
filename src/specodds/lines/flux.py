"""A line's norm is not its flux: a redshift slows its photons, and a complex has several lines."""

import numpy as np

from specodds.arrays import Floats
from specodds.lines.search import Search
from specodds.models.evaluator import Evaluator
from specodds.models.grids import Grid

_BEYOND_BAND, _BINS = 1e3, 4000  # a Lorentzian's wings reach far
_EXACT_NODES = 9  # the flux goes as 1 / (1 + z), which is linear in the energy


def flux_per_norm(search: Search, coordinates: Floats) -> Floats:
    """The photons/cm²/s that arrive for a norm of 1, before the continuum's factors act on them."""
    hypothesis, (low, high) = search.hypothesis, search.hypothesis.analysis.band
    edges = np.geomspace(max(low, high / _BEYOND_BAND) / _BEYOND_BAND, high * _BEYOND_BAND, _BINS + 1)
    line = Evaluator(hypothesis.framed, hypothesis.layout, 0, Grid(edges[:-1], edges[1:]))
    energies = hypothesis.energies(coordinates)
    exact = np.argsort(energies)[np.unique(np.linspace(0, len(energies) - 1, _EXACT_NODES).astype(int))]
    fluxes = line.photons(hypothesis.point(search.continuum, 1.0, coordinates[exact])).sum(axis=1)
    return np.interp(energies, energies[exact], fluxes)
