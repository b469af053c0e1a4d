"""The commonest continua on narrow bins, in loops that vectorise.

`bins` is (arrays, rows or 1, bins), and `out` is (planes, rows, bins): the value, then its derivatives.
"""

from specodds.arrays import Floats
from specodds.compiled import inner_kernel
from specodds.elementary import exp

_SERIES = 0.04  # up to this u², the series of sinh(u)/u is good to rounding


@inner_kernel
def power_law(bins: Floats, index: Floats, out: Floats) -> int:
    """On bins from `continua._log_bins`. Returns the number of those that are too wide for it."""
    wide = 0
    for row in range(out.shape[1]):
        own, power = row % bins.shape[1], 1 - index[row % len(index)]
        for i in range(out.shape[2]):
            centre, half = bins[0, own, i], bins[1, own, i]
            u = power * half
            s = u * u
            sinhc = 1 + s * (1 / 6 + s * (1 / 120 + s * (1 / 5040 + s / 362880)))
            by_u = u * (1 / 3 + s * (1 / 30 + s * (1 / 840 + s / 45360)))
            height = exp(power * centre) * bins[2, own, i]
            out[0, row, i], out[1, row, i] = height * sinhc, -height * (centre * sinhc + half * by_u)
            wide += s > _SERIES
    return wide


@inner_kernel
def cut_off_power_law(nodes: Floats, index: Floats, cut: Floats, out: Floats) -> None:
    """By the two nodes of `quadrature.log_nodes`."""
    for row in range(out.shape[1]):
        own, slope, rate = row % nodes.shape[1], index[row], 1 / cut[row]
        for i in range(out.shape[2]):
            x_1, log_1 = nodes[0, own, i] * rate, nodes[1, own, i]
            x_2, log_2 = nodes[3, own, i] * rate, nodes[4, own, i]
            first = nodes[2, own, i] * exp(-slope * log_1 - x_1)
            second = nodes[5, own, i] * exp(-slope * log_2 - x_2)
            out[0, row, i] = first + second
            out[1, row, i] = -first * log_1 - second * log_2
            out[2, row, i] = (first * x_1 + second * x_2) * rate
