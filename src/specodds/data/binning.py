"""Applying a set of bins to counts, background and response, and refusing what cannot be fitted."""

import math

import numpy as np
from scipy.sparse import csr_array

from specodds.arrays import Bools, Floats, read_only
from specodds.data.binned import Binned, BinnedBackground, Scatter
from specodds.data.grouping import Bins
from specodds.data.region import Region, errors_match, gehrels_errors
from specodds.data.response import Response, lock
from specodds.data.stored_matrix import StoredMatrix
from specodds.exceptions import InputError

_ROWS_AT_ONCE = 512  # of a response; all at once would take another copy of it
_RESOLUTION_SAMPLES = 256  # channels at which the resolution is measured
_SHARE_BINS = 15  # over which the background's share of the counts is averaged, to calm its noise
_LEAST_FRACTION = 1e-9  # a smaller systematic error is none; its inverse square could overflow


def bin_for_analysis(source: Region, background: Region | None, response: Response, bins: Bins) -> Binned:
    """Check the channels in use, and deal with the bins that no photon can reach.

    With a background they stay: it explains their counts, and they measure it. Without one they must be
    empty. A Poisson likelihood is undefined there, so they go; χ² counts them, as in XSPEC.
    """
    for region in filter(None, (source, background)):
        _check_values(region, response, bins, is_scaled=background is not None)
    matrix = _counts_matrix(source, response, bins)
    reached = np.ones(matrix.shape[0]) @ matrix > 0
    if not reached.any():
        raise InputError(
            f"{source.name}: the response is zero in all the selected bins. Select a range within "
            f"{response.energy_lo[0]:.4g}:{response.energy_hi[-1]:.4g} keV, or check the RMF and ARF."
        )
    if background is None and not reached.all():
        _refuse_unreachable_counts(source, response, bins, reached)
        if source.poisson:
            bins, matrix = bins.only(reached), matrix[:, np.flatnonzero(reached)]
    return _assemble(source, background, response, bins, matrix)


def bin_unchecked(source: Region, background: Region | None, response: Response, bins: Bins) -> Binned:
    """Every one of `bins`, whatever it holds."""
    return _assemble(source, background, response, bins, _counts_matrix(source, response, bins))


def _assemble(
    source: Region, background: Region | None, response: Response, bins: Bins, matrix: csr_array
) -> Binned:
    filled = np.flatnonzero(np.diff(matrix.indptr))
    first, stop = (filled[0], filled[-1] + 1) if filled.size else (0, matrix.shape[0])
    trimmed = csr_array(
        (matrix.data, matrix.indices, matrix.indptr[first : stop + 1]), shape=(stop - first, matrix.shape[1])
    )
    bin_lo, bin_hi = bins.edges(response)
    return Binned(
        counts=read_only(bins.sum(source.counts)),
        poisson=source.poisson,
        errors=_errors(source, bins),
        systematic=_systematic(source, bins),
        bin_lo=read_only(bin_lo),
        bin_hi=read_only(bin_hi),
        channels=read_only(bins.sizes),
        members=read_only(bins.channels),
        grid_lo=response.energy_lo[first:stop],
        grid_hi=response.energy_hi[first:stop],
        stored=StoredMatrix(lock(trimmed)),
        exposure=source.exposure,
        background=None if background is None else _background(source, background, bins),
        scatter=_scatter(source, background, response, bins),
        correction=_correction(source, bins),
    )


def _correction(source: Region, bins: Bins) -> Floats | None:
    correction = source.correction
    return None if correction is None else read_only(bins.sum(correction.rate) * source.exposure)


def _counts_matrix(source: Region, response: Response, bins: Bins) -> csr_array:
    channels = bins.channels
    contiguous = channels[-1] - channels[0] + 1 == channels.size
    whole = response.matrix
    if channels.size == response.channels:  # the indices, a third of a large matrix, are then shared
        matrix = csr_array((whole.data.astype(float), whole.indices, whole.indptr.copy()), shape=whole.shape)
    else:
        matrix = whole[:, slice(channels[0], channels[-1] + 1) if contiguous else channels]
        matrix.data = matrix.data.astype(float, copy=False)
    area = np.ones(matrix.shape[0]) if response.area is None else response.area
    for top in range(0, matrix.shape[0], _ROWS_AT_ONCE):
        starts = matrix.indptr[top : top + _ROWS_AT_ONCE + 1]
        factors = area[top : top + _ROWS_AT_ONCE] * source.exposure
        matrix.data[starts[0] : starts[-1]] *= np.repeat(factors, np.diff(starts))
    areascal = source.areascal[channels]
    if np.any(areascal != 1):
        matrix.data *= np.where(_positive(areascal), areascal, 0)[matrix.indices]
    if bins.starts.size < channels.size:
        columns = bins.labels.astype(matrix.indices.dtype)[matrix.indices]
        matrix = csr_array((matrix.data, columns, matrix.indptr), shape=(matrix.shape[0], bins.starts.size))
        matrix.sum_duplicates()
    if not matrix.data.all():
        matrix.indices = np.require(matrix.indices, requirements="W")
        matrix.eliminate_zeros()
    return matrix


def _systematic(region: Region, bins: Bins) -> Floats:
    """Added linearly, so that 1% in each channel is 1% of the bin."""
    with np.errstate(invalid="ignore"):  # channels that are not in use may hold anything
        return read_only(np.abs(bins.sum(region.systematic * region.counts)))


def _scatter(source: Region, background: Region | None, response: Response, bins: Bins) -> Scatter | None:
    """A background of raw counts lends its systematic error to its share of the source region's counts.
    Any other has that error among its own."""
    fraction = _fraction(source, bins)
    if background is not None and background.poisson and (own := _fraction(background, bins)).any():
        off = _background(source, background, bins)
        under, total = (
            np.convolve(np.nan_to_num(np.abs(counts)), np.ones(_SHARE_BINS))[_SHARE_BINS // 2 :][: len(own)]
            for counts in (off.scale * off.counts, bins.sum(source.counts))
        )
        fraction = np.hypot(
            fraction, own * np.divide(under, total, out=np.ones(len(own)), where=under < total)
        )
    fraction[fraction < _LEAST_FRACTION] = 0.0
    if not fraction.any():
        return None
    span = bins.sum(_element_channels(response)) / bins.sizes**2
    return Scatter(read_only(fraction), read_only(np.maximum(span, 1.0)))


def _fraction(region: Region, bins: Bins) -> Floats:
    """SYS_ERR of each bin: the mean of its channels', by their counts if it has any."""
    if not region.systematic.any():
        return np.zeros(bins.starts.size)
    # Channels that are not in use may hold anything.
    fractions = np.where(_positive(region.systematic), region.systematic, 0.0)
    counts = np.where(_positive(region.counts), region.counts, 0.0) + 1e-12
    return bins.sum(fractions * counts) / bins.sum(counts)


def _element_channels(response: Response) -> Floats:
    """At each channel, how many channels the response mixes: (Σ p)² / Σ p² of a line's profile p. An error
    that is folded through the response is correlated over as many."""
    sampled = np.arange(0, response.channels, max(response.channels // _RESOLUTION_SAMPLES, 1))
    filled = np.flatnonzero(np.diff(response.matrix.indptr))
    centres = (response.channel_lo[sampled] + response.channel_hi[sampled]) / 2
    rows = filled[np.minimum(np.searchsorted(response.energy_hi[filled], centres), filled.size - 1)]
    profiles = response.matrix[rows].astype(float)
    widths = profiles.sum(axis=1) ** 2 / np.maximum(profiles.power(2).sum(axis=1), 1e-300)
    return np.interp(np.arange(response.channels), sampled, widths)


def _errors(region: Region, bins: Bins) -> Floats | None:
    if region.errors is None:
        return None
    counts, errors = region.counts[bins.channels], region.errors[bins.channels]
    if region.poisson and np.all(counts >= 0) and errors_match(errors, gehrels_errors(counts)).all():
        return read_only(gehrels_errors(bins.sum(region.counts)))  # these do not add in quadrature
    return read_only(np.sqrt(np.add.reduceat(errors**2, bins.starts)))


def _background(source: Region, background: Region, bins: Bins) -> BinnedBackground:
    # Only `bin_unchecked` brings channels without a valid scale here. They get a scale of zero.
    in_source, in_background = source.collecting_power, background.collecting_power
    valid = _positive(in_source) & _positive(in_background)
    typical = np.median(in_background[valid]) if valid.any() else 1.0
    acceptance = bins.sum(np.where(valid, in_background, typical))
    errors = None if background.poisson else _errors(background, bins)
    return BinnedBackground(
        counts=read_only(bins.sum(background.counts)),
        errors=None if errors is None else read_only(np.hypot(errors, _systematic(background, bins))),
        scale=read_only(bins.sum(np.where(valid, in_source, 0)) / acceptance),
        acceptance=read_only(acceptance / typical),
    )


def _positive(values: Floats) -> Bools:
    return (values > 0) & (values < math.inf)


def _check_values(region: Region, response: Response, bins: Bins, *, is_scaled: bool) -> None:
    """BACKSCAL matters only if a background `is_scaled` to the source."""

    def require(valid: Bools, what: str, values: Floats, advice: str = "") -> None:
        wrong = bins.channels[~valid[bins.channels]]
        if wrong.size:
            energy = (response.channel_lo[wrong[0]] + response.channel_hi[wrong[0]]) / 2
            others = f" (and invalid in {wrong.size - 1} more channels)" if wrong.size > 1 else ""
            raise InputError(
                f"{region.name}: {what} at {energy:.5g} keV is {values[wrong[0]]:g}{others}. "
                f"Correct it, or leave that energy out of the range.{advice}"
            )

    require(np.isfinite(region.counts), "the number of counts", region.counts)
    if region.errors is None:
        advice = " A spectrum with its background subtracted needs errors."
        require(region.counts >= 0, "the number of counts", region.counts, advice)
    else:
        require(_positive(region.errors) | (region.errors == 0), "the error", region.errors)
    require(_positive(region.areascal), "AREASCAL", region.areascal)
    require(_positive(region.systematic) | (region.systematic == 0), "SYS_ERR", region.systematic)
    if is_scaled:
        advice = " To do without the background, pass --bkg none."
        require(_positive(region.backscal), "BACKSCAL or background_scale", region.backscal, advice)


def _refuse_unreachable_counts(source: Region, response: Response, bins: Bins, reached: Bools) -> None:
    stranded = ~reached & (bins.sum(source.counts) != 0)
    if not stranded.any():
        return
    lo, hi = bins.edges(response)
    stretch = np.cumsum(stranded)
    best = reached & (stretch == np.bincount(stretch[reached]).argmax())
    # From the middles of the end bins, so that rounding cannot let a neighbour back in.
    middles = (lo[best] + hi[best]) / 2
    start, stop = (middles.min(), middles.max()) if best.sum() > 1 else (lo[best][0], hi[best][0])
    raise InputError(
        f"{source.name}: {stranded.sum()} selected bins hold counts but have no response, the first at "
        f"{lo[stranded][0]:.5g} keV, so no model can explain them. Select --range {start:.6g}:{stop:.6g} "
        "or a part of it."
    )
