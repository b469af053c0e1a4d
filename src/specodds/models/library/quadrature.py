"""Gauss-Legendre integrals over bins, with their derivatives.

Each bin of each row gets the nodes that its own parameters call for, so that a result does not depend on
the rest of its batch. Roughness is the most that the logarithm of an integrand changes over an interval.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from specodds.arrays import Bools, Floats
from specodds.models.component_type import Bins, Evaluation

NO_WIDTH = 1e-100  # keV; the square of a smaller width would underflow
KINK = 1e30  # a steepness that marks any bin as rough, so that it is cut to its reach
GENTLE = 0.2  # the roughness up to which two nodes are good to 4e-7
PANEL = 8.0  # and up to which eight are good to 1e-8
_MOST_PANELS = 1000

_rule = cache(np.polynomial.legendre.leggauss)


def exp(values: Floats) -> Floats:
    """Quicker than NumPy's, and may overwrite the `values`."""
    from specodds.elementary import exponentiate  # Numba is slow to import

    return exponentiate(values)


def expm1(values: Floats) -> Floats:
    """Likewise."""
    from specodds.elementary import exponentiate_less_one

    return exponentiate_less_one(values)


def integrals(
    integrand: Callable[..., Evaluation],
    start: Floats,
    end: Floats,
    roughness: Floats,
    values: Sequence[Floats],
) -> Evaluation:
    """∫ integrand(u, *values) du over a list of intervals, each with its own values."""
    panels = np.fmin(roughness // PANEL + 1, _MOST_PANELS).astype(np.int64)
    firsts = np.cumsum(panels) - panels
    owner = np.repeat(np.arange(len(panels)), panels)
    half = (0.5 * (end - start) / panels)[owner]
    centre = start[owner] + half * (2 * (np.arange(len(owner)) - firsts[owner]) + 1)
    nodes, weights = _rule(8)
    value, slopes = integrand(centre + half * nodes[:, None], *(column[owner] for column in values))

    def total(samples: Callable[[], Floats]) -> Floats:
        return np.add.reduceat(half * np.einsum("i,ij->j", weights, samples()), firsts)

    return total(lambda: value), {name: partial(total, slope) for name, slope in slopes.items()}


def picked(where: Bools, *arrays: Floats) -> list[Floats]:
    return [np.broadcast_to(array, where.shape)[where] for array in arrays]


def patched(whole: Evaluation, where: Bools, part: Evaluation) -> Evaluation:
    """`whole`, whose arrays are changed in place, with `part` at `where`."""

    def patch(array: Floats, entries: Floats) -> Floats:
        array[where] = entries
        return array

    def slope(name: str) -> Floats:
        return patch(whole[1][name](), part[1][name]())

    return patch(whole[0], part[0]), {name: partial(slope, name) for name in whole[1]}


def log_nodes(lo: Floats, hi: Floats) -> Bins:
    """Edges and width in ln E, then E, ln E and the weight of each of two nodes."""
    span = np.log1p((hi - lo) / lo)
    bins = [lo, hi, span]
    for node in _rule(2)[0]:
        energy = lo * np.exp(0.5 * (1 + node) * span)
        bins += [energy, np.log(energy), np.where(span > 0, 0.5 * span * energy, 0.5)]
    return tuple(bins)


def integrate(
    density: Callable[..., Evaluation],
    steepness: Callable[..., Floats],
    reach: Callable[..., tuple[Floats, Floats]] | None,
    bins: Bins,
    *values: Floats,
) -> Evaluation:
    """∫ density(E, ln E, *values) dE over bins from `log_nodes`; at points, the density itself.

    `steepness(lo, hi, *values)` bounds the roughness per unit of ln E. `reach(lo, hi, *values)` is the part
    of a rough bin outside which the density is negligible.
    """
    energy_1, log_1, weight_1, energy_2, log_2, weight_2 = bins[3:]
    (first, first_slopes), (second, second_slopes) = (
        density(energy_1, log_1, *values),
        density(energy_2, log_2, *values),
    )

    def slope(name: str) -> Floats:
        return weight_1 * first_slopes[name]() + weight_2 * second_slopes[name]()

    whole = weight_1 * first + weight_2 * second, {name: partial(slope, name) for name in first_slopes}
    return refined(whole, density, steepness, reach, bins, *values)


def refined(
    whole: Evaluation,
    density: Callable[..., Evaluation],
    steepness: Callable[..., Floats],
    reach: Callable[..., tuple[Floats, Floats]] | None,
    bins: Bins,
    *values: Floats,
) -> Evaluation:
    """The `whole` that two nodes give, with more in the rough bins; see `integrate`."""
    lo, hi, span = bins[:3]
    rough = span * steepness(lo, hi, *values) > GENTLE
    if not rough.any():
        return whole
    lo, hi, *own = picked(rough, lo, hi, *values)
    if reach:
        lo, hi = reach(lo, hi, *own)
    span = np.log1p((hi - lo) / lo)
    roughness = span * steepness(lo, hi, *own)
    part = integrals(partial(_per_log, density), np.zeros_like(span), span, roughness, [lo, *own])
    return patched(whole, rough, part)


def _per_log(density: Callable[..., Evaluation], rise: Floats, lo: Floats, *values: Floats) -> Evaluation:
    energy = lo * exp(rise.copy())
    return scaled(density(energy, np.log(lo) + rise, *values), energy)


def scaled(evaluation: Evaluation, factor: Floats) -> Evaluation:
    value, slopes = evaluation
    return value * factor, {name: partial(lambda slope: slope() * factor, slopes[name]) for name in slopes}
