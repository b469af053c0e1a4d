"""Gaussian smoothing of binned photons, on any contiguous grid and with a width for each bin."""

import math

import numpy as np
from scipy.special import ndtr

from specodds.arrays import Floats, Ints
from specodds.compiled import inner_kernel, kernel
from specodds.models.library.lines import REACH, normal_density

_STEPS = 256  # of the table in each σ, from which a cubic is good to 1e-12
_Z = np.arange(REACH * _STEPS + 2) / _STEPS
_TABLE = np.column_stack([normal_density(_Z) - _Z * ndtr(-_Z), ndtr(-_Z), normal_density(_Z)])
"""The integral of the normal tail from z on, the tail, and the density."""


@kernel
def within(starts: Ints, photons: Floats, first: Ints, end: Ints) -> Floats:
    """The photons between each pair of edges; see `Regridding`."""
    out = np.zeros((len(photons), photons.shape[1], first.shape[1]))
    for row in range(len(photons)):
        own, start = row % len(first), starts[row]
        for plane in range(photons.shape[1]):
            for k in range(first.shape[1]):
                for i in range(max(first[own, k] - start, 0), min(end[own, k] - start, photons.shape[2])):
                    out[row, plane, k] += photons[row, plane, i]
    return out


@kernel
def crossing(
    edges: Floats, starts: Ints, sigmas: Floats, photons: Floats, at: Ints, by_sigma: bool
) -> Floats:
    """The photons that go up across each of the edges `at`, less those that go down; or the derivative of
    that by σ. With one row of `sigmas`, all rows have the same weights."""
    out, weights = np.empty((len(photons), photons.shape[1], at.shape[1])), np.empty(photons.shape[2])
    first = end = 0
    for k in range(at.shape[1]):
        for row in range(len(photons)):
            if row < len(sigmas):
                edge = at[row % len(at), k]
                first = _weigh(edges, edge, starts[row], sigmas[row], -1, by_sigma, weights) + 1
                end = _weigh(edges, edge, starts[row], sigmas[row], 1, by_sigma, weights)
            for plane in range(photons.shape[1]):
                total = 0.0
                for i in range(np.uint64(first), np.uint64(end)):
                    total += weights[i] * photons[row, plane, i]
                out[row, plane, k] = total
    return out


@inner_kernel
def _weigh(
    edges: Floats,
    edge: int,
    start: int,
    sigmas: Floats,
    side: int,
    by_sigma: bool,
    weights: Floats,
) -> int:
    """Fill in the share that crosses `edge` from each bin on one `side`. Returns the first bin out of reach.

    Photons lie evenly in their bin and are binned again, which spreads them too. The kernel is narrowed so
    that the whole adds a variance of σ²: by Sheppard's correction, and for a small σ to a width at which
    neighbours exchange the share σ² / 2h². The two join smoothly.
    """
    spacing = (edges[min(edge + 1, len(edges) - 1)] - edges[max(edge - 1, 0)]) / 2
    i = min(max(edge - start, 0), len(sigmas)) - (side < 0)
    last_sigma = width = by_width = beyond = 0.0
    while 0 <= i < len(sigmas):
        size, sigma = edges[start + i + 1] - edges[start + i], sigmas[i]
        near = abs(edges[start + i + (side < 0)] - edges[edge])
        if near > REACH * sigma:
            break
        if sigma != last_sigma:
            if 3 * sigma**2 < spacing**2:
                width = math.sqrt(1.5) * sigma**2 / spacing
                by_width = 2 * width / sigma
            else:
                width = math.sqrt(sigma**2 - spacing**2 / 6)
                by_width = sigma / width
            last_sigma, beyond = sigma, _beyond(near / width, by_sigma)
        further = _beyond((near + size) / width, by_sigma)
        weights[i] = -side * (beyond - further) * (by_width if by_sigma else width) / size
        beyond = further
        i += side
    return i


@inner_kernel
def _beyond(z: float, by_sigma: bool) -> float:
    """The integral of the normal tail from z on; or the density, which is how σ × that follows σ."""
    if not z < REACH:
        return 0.0
    node = int(z * _STEPS + 0.5)
    at, density = node / _STEPS, _TABLE[node, 2]
    step = z - at
    if by_sigma:
        return density * (1 - step * (at - step * (at * at - 1) / 2))
    return _TABLE[node, 0] - step * (_TABLE[node, 1] - step * density * (0.5 - step * at / 6))
