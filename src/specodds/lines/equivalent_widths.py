"""A line's equivalent width in fits that hold it.

Its interval is not the flux's: an absorber that the data leave open moves the flux and the continuum
together. The exact width takes a grid of its own, which is too slow for a fit at every node.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.engine.analysis import Analysis
from specodds.engine.imperfect_evaluators import unshifted
from specodds.engine.reduction import covariance_of
from specodds.inference.derived import Quantity, continuum_beside, continuum_in, width_against_continuum
from specodds.inference.penalised import difference_steps, value_and_gradient
from specodds.lines.chunks import chunks
from specodds.lines.search import Search
from specodds.models import Model
from specodds.models.evaluator import Evaluator
from specodds.models.grids import narrow_windows
from specodds.models.layout import Layout

_SAMPLED_NODES = 64
_LEAST_ROW = 2048  # so that a part has few nodes: an emulator works out all their bins for each row


def has_continuum(analysis: Analysis) -> bool:
    """Whether there is one over energies, against which a line has an equivalent width."""
    binned = analysis.spectra[0].binned
    at_points_from_zero = binned.bin_lo.min() <= 0 and np.array_equal(binned.bin_lo, binned.bin_hi)
    return not at_points_from_zero and bool(continuum_beside(analysis.named_model))


def quick_width(analysis: Analysis, line: Model, layout: Layout) -> Quantity:
    """Nearly in proportion to the equivalent width, from the energies of the first spectrum that has the
    line. `line` comes with the factors that act on it."""
    model = analysis.named_model
    continuum = model.only(continuum_beside(model, [part.name for part in line.sources]))
    wholes = (unshifted(s.folds[0]).evaluator for s in analysis.problem.segments[: len(analysis.spectra)])
    pairs = [(whole.of(line, layout), whole.of(continuum, layout)) for whole in wholes]
    return Quantity("equivalent width", "keV", partial(_in_first_spectrum, pairs))


def _in_first_spectrum(pairs: Sequence[tuple[Evaluator, Evaluator]], x: Floats) -> Floats:
    widths = np.zeros(len(x))
    for line, continuum in pairs:
        rows = np.flatnonzero(widths == 0)
        first, end = line.support(x[rows])
        for part in chunks(len(rows), max(4 * int((end - first).max(initial=0)), _LEAST_ROW)):
            window = narrow_windows(first[part], end[part], len(line.lo))
            widths[rows[part]] = _over_continuum(line, continuum, x[rows[part]], window)
        if widths.all():
            break
    return widths


def _over_continuum(line: Evaluator, continuum: Evaluator, x: Floats, window: Ints | None) -> Floats:
    photons, sizes = line.photons(x, window), np.where(line.hi > line.lo, line.hi - line.lo, 1.0)
    weights = np.abs(photons)
    with np.errstate(all="ignore"):
        density = continuum_in(continuum, x, window) / sizes[slice(None) if window is None else window]
        total = weights.sum(axis=1)
        return np.where(total == 0, 0.0, photons.sum(axis=1) * total / np.vecdot(weights, density))


def width_per_norm(search: Search, coordinates: Floats) -> Floats:
    """The exact equivalent width for a norm of 1 on the null's continuum."""
    hypothesis, null = search.hypothesis, search.hypothesis.analysis
    if not has_continuum(null):
        return np.full(len(coordinates), np.nan)
    analysis = replace(null, model=null.named_model.with_term(hypothesis.line))
    columns = [hypothesis.layout.names.index(name) for name in analysis.problem.layout.names]
    width = width_against_continuum(analysis, [part.name for part in hypothesis.line.sources], 0)
    widths = width.of(hypothesis.point(search.continuum, 1.0, coordinates)[:, columns])
    return np.where(np.isfinite(widths), widths, np.nan)


class SearchedWidth:
    """The `quick_width` of a searched line, and how it follows the continuum."""

    def __init__(self, search: Search) -> None:
        self._search, hypothesis = search, search.hypothesis
        self.quantity = quick_width(hypothesis.analysis, hypothesis.observed, hypothesis.layout)
        self._fisher = search.fit_lines.first_order.curvature.fisher[0]
        self.steps = difference_steps(search.null.layout, self._fisher)

    def per_norm(self, continua: Floats, nodes: Ints) -> Floats:
        search = self._search
        return self.quantity.of(search.hypothesis.point(continua, 1.0, search.bank.coordinates[nodes]))

    def slopes(self, nodes: Ints) -> Floats:
        """(nodes, free): of its logarithm, at the null's best fit; interpolated among many nodes."""
        search, hypothesis = self._search, self._search.hypothesis
        energies = hypothesis.energies(coordinates := search.bank.coordinates[nodes])
        sample = np.argsort(energies)[:: -(-len(nodes) // _SAMPLED_NODES)]
        x = hypothesis.point(search.continuum, 1.0, coordinates[sample])
        widths, slopes = value_and_gradient(self.quantity, x, self.steps, search.null.layout.bounds[1])
        with np.errstate(all="ignore"):
            relative = np.nan_to_num(slopes / widths[:, None], posinf=0.0, neginf=0.0)
        along = [np.interp(energies, energies[sample], own) for own in relative.T]
        return np.reshape(along, (len(self.steps), len(nodes))).T

    def scatter(self, slopes: Floats) -> Floats:
        """Its relative error at one norm, from that of the continuum."""
        return np.sqrt(np.abs(np.vecdot(slopes @ covariance_of(self._fisher), slopes)))
