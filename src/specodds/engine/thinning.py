"""A continuum that is called in a few of its bins, and interpolated in the others.

Many of XSPEC's models cost in proportion to their bins, and a response has thousands.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.elementary import exponentiate
from specodds.models.on_grid import OnGrid

_STEP, _ORDER = 0.1, 6  # between knots, in ln E; and how many of them a polynomial goes through
_NEAR, _SPARSER = 2.0, 3.0  # beyond this factor from the fitted band, knots lie so much further apart
_LEAST_SAVING = 2.5  # factor in the number of bins
_FLOOR = 1e-14  # of the greatest height in the band; it keeps a cut-off's logarithm finite
_HALVING = 8.0  # by which the error falls, at the least, with twice the knots; 2⁶ for a smooth spectrum
_BEYOND = 1.5  # factor outside the fitted band, from which a response may still bring photons in


@dataclass(frozen=True, eq=False)
class Thinned:
    """What is interpolated is the ratio to one whole spectrum, so features that stay in place are kept."""

    formula: OnGrid
    edges: Floats
    reference: Floats
    knots: Ints
    """The bins that are called."""
    interpolation: Floats
    """(knots, bins)."""
    misses: Floats
    """(knots, knots): the error at each knot, had every other knot been left out."""
    widths: Floats
    """Of the energies for which each knot stands; 0 far from the fitted band."""
    tolerance: float
    """Of the mean square of the relative error, over the photons."""

    @classmethod
    def of(
        cls, formula: OnGrid, edges: Floats, values: Floats, band: tuple[float, float], tolerance: float
    ) -> "Thinned | None":
        """About the spectrum of these `values`. None if that is no continuum, or little would be saved."""
        places = np.log(edges[1:] * edges[:-1]) / 2
        within = np.clip(places, *np.log([band[0] / _NEAR, band[1] * _NEAR]))
        spaced = within + (places - within) / _SPARSER
        knots = np.union1d(np.unique(spaced // _STEP, return_index=True)[1], len(places) - 1)
        if not 2 * _ORDER <= len(knots) < len(places) / (2 * _LEAST_SAVING):
            return None
        reference, own = formula.on(edges, values[None])[0], places[knots]
        if not (reference.min() >= 0 and 0 < reference.max() < np.inf):
            return None
        misses = -np.eye(len(knots))
        for kept, left in (np.s_[::2, 1::2], np.s_[1::2, ::2]):
            misses[kept, left] = _interpolation(own[kept], own[left])
        energies = np.exp(own)
        widths = np.gradient(energies) * ((energies > band[0] / _BEYOND) & (energies < band[1] * _BEYOND))
        reference = reference + _FLOOR * reference[knots].max(where=widths > 0, initial=0.0)
        return cls(formula, edges, reference, knots, _interpolation(own, places), misses, widths, tolerance)

    @cached_property
    def _called(self) -> tuple[Floats, Ints]:
        """The edges, and which of their bins are the knots."""
        called = np.union1d(self.knots, self.knots + 1)
        return self.edges[called], np.searchsorted(called, self.knots)

    @np.errstate(all="ignore")
    def at(self, values: Floats, bins: Ints | slice = slice(None)) -> Floats:
        """(rows, bins). A row that is not smooth from knot to knot is called in every bin."""
        edges, places = self._called
        heights = self.formula.on(edges, values)[:, places]
        floors = _FLOOR * heights.max(axis=1, where=self.widths > 0, initial=0.0, keepdims=True)
        ratios, photons = np.log((heights + floors) / self.reference[self.knots]), heights * self.widths
        errors = np.vecdot(photons, (ratios @ self.misses / _HALVING) ** 2) / photons.sum(axis=1)
        whole = exponentiate(ratios @ self.interpolation[:, bins])
        whole *= self.reference[bins]
        if (rough := ~(errors <= self.tolerance)).any():
            whole[rough] = self.formula.on(self.edges, values[rough])[:, bins]
        return whole


def _interpolation(knots: Floats, places: Floats) -> Floats:
    """(knots, places): the weights of Lagrange's polynomial through the nearest knots."""
    first = np.clip(np.searchsorted(knots, places) - _ORDER // 2, 0, len(knots) - _ORDER)
    nearest = first + np.arange(_ORDER)[:, None]
    weights = np.zeros((len(knots), len(places)))
    for member, own in enumerate(nearest):
        others = knots[np.delete(nearest, member, axis=0)]
        weights[own, np.arange(len(places))] = np.prod((places - others) / (knots[own] - others), axis=0)
    return weights
