"""Values whose errors were made from their own counts, as in a net spectrum.

A bin that is low by chance then has too small an error. χ² is biased by that, and takes it for a dip.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from specodds.arrays import Floats, Ints

_FOLLOWING = 0.5  # correlation between the noise of the values and that of their variances
_FEWEST_BINS = 12
_ROUGH, _ROUGH_SHARE = 0.02, 0.25  # counted variances are this rough; a model's only at edges
_MEDIAN_SQUARE = 0.455  # of a standard normal variable
_NEIGHBOURS = 7  # bins to each side


def variance_of_a_count(values: Floats, variances: Floats, channels: Ints, counted: bool) -> float:
    """What one count adds to a bin's variance, as the variances' scatter shows; 0 if they owe it nothing.

    Unless the values are known to be `counted` by a detector, their errors must also rise and fall with them.
    """
    known = np.isfinite(values) & np.isfinite(variances)
    rates, sizes = np.array([values, variances])[:, known] / channels[known], channels[known]
    if len(sizes) < _FEWEST_BINS:
        return 0.0
    noise = np.diff(rates, 2, axis=1)
    level = np.convolve(rates[1], np.ones(3) / 3, "valid")
    if np.sum(np.abs(noise[1]) > _ROUGH * level) <= _ROUGH_SHARE * np.count_nonzero(level):
        return 0.0
    scatters = level > 0
    expected = np.convolve(rates[1] / sizes, [1, 4, 1], "valid")[scatters]
    noise = noise[:, scatters] / np.sqrt(expected)
    if not counted and noise[0] @ noise[1] < _FOLLOWING * np.linalg.norm(noise, axis=1).prod():
        return 0.0
    # Weighted, since the many bins without a count scatter only as their scaled background does.
    return float(np.quantile(noise[1] ** 2, 0.5, weights=expected, method="inverted_cdf") / _MEDIAN_SQUARE)


def floored(errors: Floats, channels: Ints) -> Floats:
    """Each error that lies below its neighbours', raised until χ² equals the Poisson deviance to third order.

    That variance is two thirds the expected one, and one third the bin's own.
    """
    rate = errors**2 / channels
    around = sliding_window_view(np.pad(rate, _NEIGHBOURS, "edge"), 2 * _NEIGHBOURS + 1)
    # Neighbours in pairs, so that a slope cancels; and their median, so that a line is left out.
    expected = np.median(np.sqrt(around * around[:, ::-1])[:, :_NEIGHBOURS], axis=1)
    return np.where(errors > 0, np.sqrt(np.maximum(rate, (rate + 2 * expected) / 3) * channels), 0.0)
