"""A transient's background, from a polynomial in time through each channel's rate before and after it."""

from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss, legvander

from specodds.arrays import Floats
from specodds.data.file_parts import whole_file
from specodds.data.ogip_spectrum import PhaRecord
from specodds.data.region import Region
from specodds.data.time_series import SummedRecord, Times, TimeSeries, parse_times, times_text
from specodds.exceptions import InputError

MAX_ORDER = 4
_ORDER_COST = 4.0  # fall in χ² that a further term must bring: less adds noise, more leaves curvature out
# A light curve is refused if its scatter is both this large and this significant. Real rates flicker.
_WORST_REDUCED_CHI2, _WORST_SIGMAS = 2.0, 6.0


class _Fit(NamedTuple):
    order: int
    solver: Floats
    """(terms, rows): from the rows' counts to the coefficients."""
    chi2: float


def polynomial_background(record: PhaRecord, source: Region, times: Times, order: int | None) -> Region:
    """The counts expected during the source's rows, with Gaussian errors.

    Rates are weighted by their exposure alone. The estimate is then linear in the counts, and so is unbiased
    however few they are, as is its variance.
    """
    series, spans = TimeSeries(record.table), parse_times(times, "--bkg-time")
    on, off = record.positions, series.good(series.within(spans), f"--bkg-time {times_text(spans)}")
    if np.intersect1d(on, off).size:
        raise InputError(f"--bkg-time takes in rows of {record.name}. Give times when the source is off.")
    file = replace(whole_file(record.file), role="background")
    summed = SummedRecord(file, series, off).region()
    if not summed.poisson:
        raise InputError(f"{summed.name} does not hold raw counts, which --bkg-time needs. Pass --bkg FILE.")
    exposures = series.values("EXPOSURE", off)
    counts = (
        series.values("COUNTS", off) if record.table.has("COUNTS") else series.values("RATE", off) * exposures
    )
    counts = np.where(summed.usable, counts, 0.0)

    domain = series.times[off].min(), series.times[off].max()
    design = exposures * _mean_terms(series.times[off], domain)
    fit = _best_fit(summed.name, design, exposures[:, 0], counts.sum(axis=1), order)
    during = series.values("EXPOSURE", on)[:, 0] @ _mean_terms(series.times[on], domain)
    weights = during[: fit.order + 1] @ fit.solver
    variance = np.maximum(weights**2 @ counts, np.mean(weights**2))  # an empty channel gets one count's
    return Region.of(
        f"a polynomial of order {fit.order} through {summed.name}",
        weights @ counts,
        np.sqrt(variance),
        exposure=source.exposure,
        raw=False,
        file=series.file_part(file, off, bkg_time=times_text(spans), bkg_order=fit.order),
        backscal=summed.backscal,
        areascal=summed.areascal,
        quality=summed.quality,
    )


def _mean_terms(times: Floats, domain: tuple[float, float]) -> Floats:
    """(rows, terms): each Legendre polynomial's mean over each row."""
    scaled = (2 * times - domain[0] - domain[1]) / (domain[1] - domain[0])
    nodes, weights = leggauss(MAX_ORDER // 2 + 1)
    points = scaled.mean(axis=1, keepdims=True) + np.diff(scaled) / 2 * nodes
    return np.asarray(weights @ legvander(points, MAX_ORDER) / 2)


def _best_fit(name: str, design: Floats, exposures: Floats, totals: Floats, order: int | None) -> _Fit:
    """The order is judged on the sum of all channels. By default it is at least 1, so that the errors allow
    for a slope that is too slight to see."""
    if order is not None and not (isinstance(order, Integral) and 0 <= order <= MAX_ORDER):
        raise InputError(f"--bkg-order is {order!r}. Give a whole number from 0 to {MAX_ORDER}.")
    orders = [
        own for own in (range(1, MAX_ORDER + 1) if order is None else [int(order)]) if own < totals.size
    ]
    if not orders:
        raise InputError(f"{name} has too few rows for a polynomial. Widen --bkg-time, or lower --bkg-order.")
    roots, mean_rate = np.sqrt(exposures), max(totals.sum(), 1.0) / exposures.sum()

    def fit(order: int) -> _Fit:
        terms = design[:, : order + 1]
        solver = np.linalg.pinv(terms / roots[:, None]) / roots
        return _Fit(order, solver, np.sum((totals - terms @ (solver @ totals)) ** 2 / exposures) / mean_rate)

    best = min(map(fit, orders), key=lambda own: own.chi2 + _ORDER_COST * own.order)
    freedom = max(totals.size - best.order - 1, 1)
    if best.chi2 > max(_WORST_REDUCED_CHI2 * freedom, freedom + _WORST_SIGMAS * (np.sqrt(2 * freedom) + 2)):
        raise InputError(
            f"A polynomial of order {best.order} does not describe the light curve of {name}: χ² is "
            f"{best.chi2:.0f} for {freedom} degrees of freedom. Give --bkg-time shorter intervals, in which "
            "the source is off."
        )
    return best
