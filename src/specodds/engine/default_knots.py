"""The knots of a `smooth` whose user gave none.

They follow the response, the signal-to-noise ratio of the whole spectrum and where its counts run out. A
simulated spectrum would get nearly the same, so simulations keep them.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from specodds.arrays import Floats
from specodds.data import Spectrum
from specodds.data.binned import Binned
from specodds.engine.net_counts import NetCounts
from specodds.exceptions import InputError
from specodds.instrument.resolution import resolution_elements
from specodds.models import Model, fixed, free
from specodds.models.layout import Layout
from specodds.models.library.spline import IRON_EDGE, lacks_knots, smooth
from specodds.models.model import Component
from specodds.models.settings import Value

_STEP_AT_ONE_COUNT, _STEP_POWER = 2.2, -1 / 7
"""The step in ln E is 0.9 for 500 counts and 0.3 for a million: a spline's error falls as about the fourth
power of its step, and must stay below the noise."""
_ELEMENTS = 7.0  # the least step, at which the spline takes a fifth of a line's ΔC
_SOFT, _SOFT_STEP, _SOFT_ELEMENTS = 1.6, 0.6, 2.2
"""Below this energy in keV, absorption and soft excesses bend a spectrum sharply: the step is shorter by this
factor, and may be as few resolution elements as this."""
_COUNTS_PER_STEP = 40.0  # with fewer, an index or a column is hardly determined
_MOST_STEPS = 15
_SEEN = 3.0  # σ of the source beyond each outer knot
_CELLS = 200
_EDGE_REACH, _EDGE_COUNTS = 1.25, 300.0
"""With so many counts within this factor on each side, a common iron edge would show."""


def with_knots(model: Model, spectra: Sequence[Spectrum]) -> Model:
    """The model with knots for each `smooth` that lacks them."""
    if not any(map(lacks_knots, model.components)):
        return model
    binned, named = [spectrum.binned for spectrum in spectra], iter(model.named().components)
    net = NetCounts.joined([NetCounts.of(own) for own in binned])
    if not 0 < net.energy[0] < net.energy[-1]:
        raise InputError("smooth needs several bins, all at positive energies. Change --range or the model.")

    def place(part: Component) -> Component:
        framed = next(named)
        if not lacks_knots(part):
            return part
        count, stretch = part.component_type.options.get("knots"), _stretch(framed)
        knots = _knots(binned, net, count if isinstance(count, int) else None) * stretch
        digits = 1 + max(math.ceil(-math.log10(np.diff(np.log(knots)).min() / 2)), 1)
        placed = smooth([f"{knot:.{digits}g}" for knot in knots])
        if _shows_edge(net, IRON_EDGE / stretch):
            placed = placed.set(FeTau=free())
        if net.effective_counts(*knots[[0, -1]] / stretch) < _COUNTS_PER_STEP:
            placed = placed.set(nH=fixed(0))
        return replace(placed.set(**part.settings), name=part.name)

    return model.map(place)


def _stretch(part: Component) -> float:
    """Knots are in the component's own frame."""
    redshift = part.settings.get("Redshift")
    own = {"Redshift": redshift} if isinstance(redshift, Value) else {}
    layout = Layout([replace(part, settings=own)], 1, (1.0, 2.0))
    return layout.free[0].stretch


def _shows_edge(net: NetCounts, edge: float) -> bool:
    sides = (edge / _EDGE_REACH, edge), (edge, edge * _EDGE_REACH)
    return all(net.effective_counts(*side) >= _EDGE_COUNTS for side in sides)


def _knots(binned: Sequence[Binned], net: NetCounts, count: int | None) -> Floats:
    low, high = _seen_between(net, NetCounts.joined([_direct(own) for own in binned]))
    effective_counts = net.effective_counts(low, high)
    edges, span = np.geomspace(low, high, _CELLS + 1), math.log(high / low)
    step = min(_STEP_AT_ONE_COUNT * max(effective_counts, 1.0) ** _STEP_POWER, span / 2)
    elements = np.max([np.diff(np.interp(edges, *resolution_elements(own))) for own in binned], axis=0)
    is_soft = edges[1:] < _SOFT
    wanted = span / _CELLS / (step * np.where(is_soft, _SOFT_STEP, 1.0))
    resolved = elements / np.where(is_soft, _SOFT_ELEMENTS, _ELEMENTS)
    steps = np.r_[0.0, np.cumsum(np.minimum(wanted, resolved + 1e-9))]
    if count is None:
        count = 1 + max(min(round(steps[-1]), int(effective_counts / _COUNTS_PER_STEP), _MOST_STEPS), 1)
    return np.interp(np.linspace(0, steps[-1], count), steps, edges)


def _direct(binned: Binned) -> NetCounts:
    """The net counts, but negative where most are the response's shelf of harder photons, as below a heavy
    absorber's cut-off. Spreading the counts by the response once more doubles a shelf, and keeps the rest."""
    matrix = binned.matrix
    net, efficiency = NetCounts.of(binned), matrix.sum(axis=1)
    rows = np.minimum(np.searchsorted(binned.grid_hi, net.energy), len(efficiency) - 1)
    photons = np.bincount(rows, net.counts, len(efficiency)) / np.where(efficiency > 0, efficiency, np.inf)
    spread = (photons @ matrix)[np.argsort(binned.bin_lo + binned.bin_hi, kind="stable")]
    return net._replace(counts=3 * net.counts - 2 * spread)


def _seen_between(net: NetCounts, direct: NetCounts) -> tuple[float, float]:
    """The energies beyond which too little of the source is left to fix a knot; or all, if it is so faint."""

    def first_seen(way: int) -> float:
        counts = np.minimum(np.cumsum(net.counts[::way]), np.cumsum(direct.counts[::way]))
        seen = counts > _SEEN * np.sqrt(np.cumsum(net.variance[::way]))
        return float(net.energy[::way][seen.argmax()])

    low, high = first_seen(1), first_seen(-1)
    return (low, high) if low < high else (net.energy[0], net.energy[-1])
