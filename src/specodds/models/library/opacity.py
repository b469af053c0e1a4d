"""Means over bins of a cross-section that is linear between the entries of its table, edges included."""

import math

import numpy as np

from specodds.arrays import Floats
from specodds.compiled import inner_kernel, scalar_kernel
from specodds.elementary import exp

_UNEVEN = 0.1  # the relative spread of σ in a bin from which two nodes can fail while photons still pass
_DEPTH_SPREAD = 0.4  # and the spread of optical depth from which they do
_CLASS_WIDTH = 0.15  # in ln σ; narrow enough for two nodes
_CLASSES = np.exp(np.arange(-50, 25, _CLASS_WIDTH))  # their lower ends, which span every table
_NODE = 0.5 - 0.5 / math.sqrt(3)  # Gauss's first of two, in an interval from 0 to 1


def two_nodes(energy: Floats, sigma: Floats, lo: Floats, hi: Floats) -> Floats:
    """(4, bins): two cross-sections and the first one's weight, which are the Gauss rule for the spread of σ
    within each bin; then the column above which two are too few.

    The mean of exp(−nH σ) over a bin is then right across an edge too, for two exponentials a bin.
    """
    out = np.empty((4, len(lo)))
    _two_nodes(energy, sigma, lo, hi, out)
    return out


@scalar_kernel
def _two_nodes(energy: Floats, sigma: Floats, lo: Floats, hi: Floats, out: Floats) -> None:
    entry = len(energy) // 2
    for i in range(len(lo)):
        start, entry = lo[i], _entry_below(energy, lo[i], entry)
        origin = _piece(energy, sigma, entry, start, start)[1]
        first = second = third = 0.0  # moments of σ − origin
        while start < hi[i]:
            end, a, b = _piece(energy, sigma, entry, start, hi[i])
            a, b, share = a - origin, b - origin, (end - start) / (hi[i] - lo[i]) / 2
            first += share * (a + b)
            second += share * (a * a + b * b)
            third += share * (a * a * a + b * b * b)
            start, entry = end, entry + (end < hi[i])
        thin, thick, weight = _gauss_rule(origin, first, second, third)
        out[0, i], out[1, i], out[2, i] = thin, thick, weight
        out[3, i] = _DEPTH_SPREAD / (thick - thin) if thick - thin > _UNEVEN * (origin + first) else math.inf


@inner_kernel
def transmit(nodes: Floats, column: Floats, out: Floats) -> int:
    """Put the mean transmission and its derivative in `out`, by (4, rows or 1, bins) of `two_nodes`.
    Returns the number of bins for which they are too few."""
    deep = 0
    for row in range(len(column)):
        own, depth = row % nodes.shape[1], column[row]
        for i in range(nodes.shape[2]):
            thin, thick, weight = nodes[0, own, i], nodes[1, own, i], nodes[2, own, i]
            first, second = weight * exp(-depth * thin), (1 - weight) * exp(-depth * thick)
            out[0, row, i], out[1, row, i] = first + second, -(thin * first + thick * second)
            deep += depth > nodes[3, own, i]
    return deep


def mend_deep_bins(
    energy: Floats, sigma: Floats, bins: Floats, column: Floats, value: Floats, slope: Floats
) -> None:
    """Where two nodes are too few, put the mean transmission in `value` and its derivative in `slope`.

    `bins` is (3, rows or 1, bins): the column from which that is so, and the edges.
    """
    _mend(energy, sigma, bins, column, np.zeros((len(_CLASSES), 4)), value, slope)


@scalar_kernel
def _mend(
    energy: Floats, sigma: Floats, bins: Floats, column: Floats, rules: Floats, value: Floats, slope: Floats
) -> None:
    first = end = 0
    for i in range(value.shape[1]):
        if bins.shape[1] == 1 and bins[0, 0, i] == math.inf:
            continue
        ruled = -1
        for row in range(len(value)):
            own = row % bins.shape[1]
            if column[row] > bins[0, own, i]:
                if own != ruled:
                    for k in range(4 * first, 4 * end):
                        rules[k // 4, k % 4] = 0.0
                    first, end = _classify(energy, sigma, bins[1, own, i], bins[2, own, i], rules)
                    ruled = own
                mean = change = 0.0
                for k in range(first, end):
                    if rules[k, 0] > 0:
                        thin = rules[k, 0] * math.exp(-column[row] * rules[k, 1])
                        thick = rules[k, 2] * math.exp(-column[row] * rules[k, 3])
                        mean += thin + thick
                        change -= thin * rules[k, 1] + thick * rules[k, 3]
                value[row, i], slope[row, i] = mean, change


@inner_kernel
def _classify(energy: Floats, sigma: Floats, lo: float, hi: float, rules: Floats) -> tuple[int, int]:
    """Sort a bin's σ into classes, and put each one's Gauss rule in `rules`: a weight and its σ, twice.

    A bin may hold hundreds of the table's entries, but few classes. Returns the range of those.
    """
    start, entry = lo, _entry_below(energy, lo, len(energy) // 2)
    classes = _CLASSES  # each mention of a global array compiles a copy of it
    own, first, end = 0, len(rules), 0
    while start < hi:
        stop, a, b = _piece(energy, sigma, entry, start, hi)
        for node in (a, b):
            if not classes[own] <= node < classes[own + 1]:
                own = int(math.log(node / classes[0]) / _CLASS_WIDTH)
            first, end = min(first, own), max(end, own + 1)
            term = (stop - start) / (hi - lo) / 2
            for power in range(4):
                rules[own, power] += term
                term *= node - classes[own]
        start, entry = stop, entry + (stop < hi)
    for k in range(first, end):
        share = rules[k, 0]
        if share > 0:
            moments = rules[k, 1] / share, rules[k, 2] / share, rules[k, 3] / share
            rules[k, 1], rules[k, 3], weight = _gauss_rule(classes[k], *moments)
            rules[k, 0], rules[k, 2] = share * weight, share * (1 - weight)
    return first, end


@inner_kernel
def _gauss_rule(origin: float, first: float, second: float, third: float) -> tuple[float, float, float]:
    """The two nodes that have these moments about `origin`, and the lower one's weight."""
    mean = origin + first
    variance = max(second - first * first, 1e-14 * mean * mean)
    shift = (third - first * (3 * second - 2 * first * first)) / (2 * variance)
    half_gap = math.sqrt(shift * shift + variance)
    return mean + shift - half_gap, mean + shift + half_gap, 0.5 * (1 + shift / half_gap)


@inner_kernel
def _entry_below(energy: Floats, at: float, guess: int) -> int:
    """The start of the table's interval that holds `at`. Adjacent bins need no search."""
    if energy[guess] <= at < energy[guess + 1]:
        return guess
    low, high = 0, len(energy) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if energy[middle] <= at else (low, middle)
    return low


@inner_kernel
def _piece(energy: Floats, sigma: Floats, entry: int, start: float, hi: float) -> tuple[float, float, float]:
    """Where a bin leaves the table's interval `entry`, and σ at two Gauss nodes from `start` to there."""
    end = min(hi, energy[entry + 1]) if entry + 2 < len(energy) else hi
    slope = (sigma[entry + 1] - sigma[entry]) / (energy[entry + 1] - energy[entry])
    at_start, rise = sigma[entry] + slope * (start - energy[entry]), slope * (end - start)
    return end, at_start + _NODE * rise, at_start + (1 - _NODE) * rise
