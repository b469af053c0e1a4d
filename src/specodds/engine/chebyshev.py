"""A spectrum as a polynomial in its parameters, fitted by least squares in a box."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import lstsq
from scipy.sparse import csr_array

from specodds.arrays import Bools, Floats, Ints, spread_points
from specodds.compiled import inner_kernel
from specodds.elementary import exponentiate

_AT_ONCE = 60_000  # values of terms, which then stay in the cache
_RANKS = 6, 9, 13, 20
_COMPARED = 48  # samples, at the least, on which the two kinds of expansion are compared
_CLEARLY = 3.0  # times better must the plain kind be: each change of kind leaves a step in the spectrum


@dataclass(frozen=True, eq=False)
class Expansion:
    box: Floats
    """(2, dimensions)."""
    degree: int
    coefficients: Floats
    """(bins, terms), in the order of `_orders`."""
    logarithmic: Bools
    """The bins whose logarithm is expanded."""

    def spectra(self, points: Floats, bins: Ints | slice = slice(None)) -> Floats:
        """(rows, bins)."""
        coefficients, logarithmic = self.coefficients[bins].T, self.logarithmic[bins]
        series, step = np.empty((len(points), len(logarithmic))), _AT_ONCE // len(coefficients)
        for rows in (slice(first, first + step) for first in range(0, len(points), step)):
            np.matmul(_terms(points[rows], self.box, self.degree).T, coefficients, out=series[rows])
        if logarithmic.all():
            return exponentiate(series)
        plain = series[:, ~logarithmic]
        series = exponentiate(series)
        series[:, ~logarithmic] = plain
        return series

    def slopes(self, points: Floats, bins: Ints | slice, spectra: Floats) -> Floats:
        """(dimensions, rows, bins): the derivatives of the `spectra` at these points."""
        slopes = _terms(points, self.box, self.degree - 1).T @ self._derivatives[:, bins].mT
        slopes *= np.where(self.logarithmic[bins], spectra, 1.0)
        return slopes

    @cached_property
    def _derivatives(self) -> Floats:
        """(dimensions, bins, terms): the series' derivatives, as series of one degree less."""
        matrices, widths = _differentiations(self.box.shape[1], self.degree), np.ptp(self.box, axis=0)
        pairs = zip(matrices, widths, strict=True)
        return np.array([self.coefficients @ (matrix * (2 / width)) for matrix, width in pairs], order="C")

    def through(self, point: Floats, spectrum: Floats) -> "Expansion":
        """With its constant term changed so that it gives `spectrum` at `point`."""
        own, coefficients = self.spectra(point[None])[0], self.coefficients.copy()
        with np.errstate(all="ignore"):
            change = np.where(self.logarithmic, np.log(spectrum / own), spectrum - own)
        coefficients[:, 0] += np.nan_to_num(change, nan=0.0, posinf=0.0, neginf=0.0)
        return replace(self, coefficients=coefficients)

    def of_lower_ranks(self, weights: Floats) -> Iterator["Expansion"]:
        """With the terms combined into a few series, and then ever more. `weights` are as for `roughest`."""
        varying = self.coefficients[:, 1:]
        combinations = np.linalg.svd(varying * (np.sqrt(weights) / self._sizes)[:, None], False)[2]
        for rank in _RANKS:
            kept = varying @ combinations[:rank].T @ combinations[:rank]
            yield replace(self, coefficients=np.c_[self.coefficients[:, 0], kept])

    @property
    def _sizes(self) -> Floats:
        """What a coefficient of each bin is relative to."""
        return np.where(self.logarithmic, 1.0, np.abs(self.coefficients[:, 0]) + 1e-300)

    def roughest(self, weights: Floats) -> int:
        """The dimension in which the series converges most slowly, given each bin's share of the counts."""
        power = weights @ np.minimum(np.abs(self.coefficients) / self._sizes[:, None], 1e3) ** 2
        orders = _orders(self.box.shape[1], self.degree)
        return int(np.argmax((power * (orders.sum(axis=1) == self.degree)) @ orders**2))


def sample_points(box: Floats, count: int) -> Floats:
    """The first of a sequence that crowds the faces of the box, as Chebyshev's nodes do."""
    return box[0] + np.ptp(box, axis=0) * (1 - np.cos(np.pi * spread_points(count, box.shape[1]))) / 2


def fitted_expansions(box: Floats, degree: int, points: Floats, spectra: Floats) -> list[Expansion]:
    """One of the spectrum itself, whose errors at a moving feature cancel in a response; and one of its
    logarithm, but for the bins where that fits clearly worse."""
    design, positive = _terms(points, box, degree).T, (spectra > 0).all(axis=0)
    inverse = lstsq(design, np.eye(len(points)), lapack_driver="gelsy")[0]
    plain, logs = inverse @ spectra, inverse @ np.log(np.where(positive, spectra, 1.0))
    some, seen = design[:: max(len(points) // _COMPARED, 1)], spectra[:: max(len(points) // _COMPARED, 1)]
    misses = [np.abs(fitted / seen - 1).sum(axis=0) for fitted in (some @ plain, np.exp(some @ logs))]
    better, plain, logs = positive & (misses[1] <= _CLEARLY * misses[0]), plain.T, logs.T
    return [
        Expansion(box, degree, np.ascontiguousarray(np.where(mask[:, None], logs, plain)), mask)
        for mask in (better, np.zeros_like(better))
    ]


@cache
def _orders(dimensions: int, degree: int) -> Ints:
    """(terms, dimensions): of each term's Chebyshev polynomials. The first term is the constant, and each
    comes after its factors."""
    picks = combinations_with_replacement(range(dimensions + 1), degree)
    return np.array([np.bincount(pick, minlength=dimensions + 1)[1:] for pick in picks])


@cache
def _places(dimensions: int, degree: int) -> dict[tuple[int, ...], int]:
    return {tuple(own): place for place, own in enumerate(_orders(dimensions, degree).tolist())}


@cache
def _factors(dimensions: int, degree: int) -> Ints:
    """(terms, 3): for each term but the first, two earlier ones, and how it follows from them. That is as
    their product, for −1; else by the recurrence of the polynomials in that dimension."""
    places, factors = _places(dimensions, degree), [(0, 0, -1)]
    for own in _orders(dimensions, degree)[1:]:
        axis = int(own.argmax())
        step = (np.arange(dimensions) == axis).astype(int)
        if own[axis] < own.sum():
            first, second, axis = own[axis] * step, own - own[axis] * step, -1
        else:
            first, second = own - step, np.maximum(own - 2 * step, 0)
        factors.append((places[*first.tolist()], places[*second.tolist()], axis))
    return np.array(factors, np.int64)


def _terms(points: Floats, box: Floats, degree: int) -> Floats:
    """(terms, rows): each product of polynomials."""
    scaled = np.ascontiguousarray(((points - box[0]) * (2 / (box[1] - box[0])) - 1).T)
    factors = _factors(len(scaled), degree)
    _multiply_out(scaled, factors, terms := np.empty((len(factors), len(points))))
    return terms


@inner_kernel
def _multiply_out(scaled: Floats, factors: Ints, terms: Floats) -> None:
    for term in range(len(factors)):
        out, first, second = terms[term], terms[factors[term, 0]], terms[factors[term, 1]]
        x = scaled[max(factors[term, 2], 0)]
        if term == 0 or factors[term, 0] == 0:
            for row in range(len(out)):
                out[row] = x[row] if term else 1.0
        elif factors[term, 2] < 0:
            for row in range(len(out)):
                out[row] = first[row] * second[row]
        else:
            for row in range(len(out)):
                out[row] = 2 * x[row] * first[row] - second[row]


@cache
def _differentiations(dimensions: int, degree: int) -> list[csr_array]:
    """For each dimension, the matrix from a series' coefficients to those of its derivative.

    T′(n) = 2n (T(n − 1) + T(n − 3) + …), in which T(0) counts half.
    """
    orders = _orders(dimensions, degree).tolist()
    places = _places(dimensions, degree - 1)
    matrices = np.zeros((dimensions, len(orders), len(places)))
    for term, own in enumerate(orders):
        for axis, order in enumerate(own):
            for lower in range(order - 1, -1, -2):
                matrices[axis, term, places[*own[:axis], lower, *own[axis + 1 :]]] = order * (1 + (lower > 0))
    return [csr_array(matrix) for matrix in matrices]
