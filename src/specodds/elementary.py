"""An exponential and a logarithm that the compiler can vectorise. A call to the C library's keeps a loop
scalar, and NumPy's are scalar too without AVX-512."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from specodds.arrays import Floats
from specodds.compiled import inlined_kernel, inner_kernel

_LN_2 = math.log(2)
_EXPONENTIAL, _LESS_ONE, _LOGARITHM = range(3)


def _economised(taylor: list[float], domain: list[float], terms: int) -> tuple[float, tuple[float, ...]]:
    """A shorter series that is as good within the domain: its highest coefficient, and the others in turn."""
    shorter = Polynomial(taylor).convert(domain, Chebyshev).truncate(terms)
    highest, *others = map(float, shorter.convert(kind=Polynomial).coef[::-1])
    return highest, tuple(others)


_EXP = _economised([1 / math.factorial(order) for order in range(15)], [-_LN_2 / 2, _LN_2 / 2], 12)
_ARTANH = _economised([2 / order for order in range(1, 25, 2)], [0.0, 0.201**2], 8)  # 2 artanh(s) / s, in s²


@inlined_kernel
def exp(x: float) -> float:
    """As good as the rounding of `x` allows. It is 0 from −709 down and infinite from 709.5 up."""
    x = -709.0 if x < -709.0 else x
    x = 710.0 if x > 710.0 else x
    twos = np.rint(x / _LN_2)
    rest, series = x - twos * _LN_2, _EXP[0]
    for term in _EXP[1]:
        series = series * rest + term
    exponent = np.int64(np.int32(twos if twos > -1023.0 else -1023.0)) + 1023  # NaN has no integer
    return series * np.int64(exponent << 52).view(np.float64)


@inlined_kernel
def log_ratio(above: float, below: float) -> float:
    """ln(above / below) of positive, finite numbers, to rounding.

    Their bits give the power of 2 that brings them within a factor of 1.5 of each other."""
    bits = np.float64(above).view(np.int64)
    twos = (bits - np.float64(below).view(np.int64) + (1 << 51)) >> 52
    near = np.int64(bits - (twos << 52)).view(np.float64)
    s, series = (near - below) / (near + below), _ARTANH[0]
    for term in _ARTANH[1]:
        series = series * (s * s) + term
    return np.float64(np.int32(twos)) * _LN_2 + s * series


def exponentiate(values: Floats) -> Floats:
    """Like the next two, it may overwrite the `values`."""
    return _replaced(values, _EXPONENTIAL)


def exponentiate_less_one(values: Floats) -> Floats:
    """To 13 digits, also near 0."""
    return _replaced(values, _LESS_ONE)


def take_logarithms(values: Floats) -> Floats:
    """Of positive numbers."""
    return _replaced(values, _LOGARITHM)


def _replaced(values: Floats, function: int) -> Floats:
    values = np.asarray(values, float, order="C")
    _replace(values.reshape(-1), function)
    return values


@inner_kernel
def _replace(values: Floats, function: int) -> None:
    for i in range(len(values) if function == _EXPONENTIAL else 0):
        values[i] = exp(values[i])
    for i in range(len(values) if function == _LESS_ONE else 0):
        x = values[i]
        near, far = x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x / 120)))), exp(x) - 1
        values[i] = near if abs(x) < 0.005 else far
    for i in range(len(values) if function == _LOGARITHM else 0):
        logarithm = log_ratio(values[i], 1.0)
        values[i] = logarithm if values[i] < math.inf else values[i]
