"""An exponential that the compiler can vectorise. A call to the C library's keeps a loop scalar."""

import math

import numpy as np

from specodds.compiled import inlined_kernel

_LN_2 = math.log(2)
_SERIES = tuple(1 / math.factorial(order) for order in range(12, -1, -1))


@inlined_kernel
def exp(x: float) -> float:
    """As good as the rounding of `x` allows. It is 0 from −709 down and infinite from 709.5 up."""
    x = -709.0 if x < -709.0 else x
    x = 710.0 if x > 710.0 else x
    twos = np.rint(x / _LN_2)
    rest, series = x - twos * _LN_2, 0.0
    for term in _SERIES:
        series = series * rest + term
    exponent = np.int64(np.int32(twos if twos > -1023.0 else -1023.0)) + 1023  # NaN has no integer
    return series * np.int64(exponent << 52).view(np.float64)
