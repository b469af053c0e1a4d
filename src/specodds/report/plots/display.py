"""Bins for display only: a spectrum's own, joined until each expects enough counts to be seen."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.sparse import csr_array, hstack
from scipy.special import gammaincinv, ndtr, xlogy

from specodds.arrays import Floats, Ints
from specodds.data import Spectrum
from specodds.data.axis import Axis
from specodds.data.binned import Binned
from specodds.engine.statistic_kinds import CSTAT
from specodds.engine.statistics import Statistic
from specodds.exceptions import InputError
from specodds.frequentist.fitting import Fit
from specodds.report.headers import legend_names
from specodds.report.plots.framing import Band, observed_axis

_DISPLAY_COUNTS = 20
_FEWEST_POINTS, _MOST_POINTS, _MOST_IN_BAND = 12, 160, 50
_FEWEST_NET = 5


@dataclass(frozen=True)
class Display:
    """One spectrum in display bins."""

    name: str
    statistic: Statistic
    exposure: float
    kept: Ints
    """The places of the bins that are shown, among the spectrum's."""
    offsets: tuple[int, ...]
    """The place of its first bin among those of all spectra; several for a sum."""
    most: int
    """How many display bins it may have."""
    observed: Floats
    source: Floats
    bkg: Floats
    """The data, the model's counts and the background's, in the spectrum's own bins."""
    bkg_noise: csr_array
    """(bins, blocks): how far an error of 1 σ in each of the background's levels moves `bkg`."""
    systematic: Floats
    """(2, bins): the systematic variance of each bin, and the widened one that the statistic assumes."""
    axis: Axis
    number: int = 0
    """Of its spectrum, counted from 0."""
    is_net: bool = False
    """Whether the background will be subtracted, so that a bin needs more counts."""

    @property
    def binned(self) -> Binned:
        return self.statistic.binned

    @cached_property
    def starts(self) -> Ints:
        counts = self.source + self.bkg
        if self.is_net:  # as many as would give the net counts their signal to noise
            variance = counts if self.is_counted else self._own_variance
            counts = self.source**2 / np.where(variance > 0, variance, np.inf)
        return _starts(self.binned, self.kept, counts[self.kept], self.most, self.is_net)

    @property
    def is_sum(self) -> bool:
        return len(self.offsets) > 1

    @property
    def is_rebinned(self) -> bool:
        return len(self.starts) < len(self.kept)

    @property
    def is_counted(self) -> bool:
        return self.statistic.kind.is_poisson

    @cached_property
    def edges(self) -> tuple[Floats, Floats]:
        """Of the spectrum's own bins. These, and all other places, are on the axis."""
        return self.axis.span(self.binned.bin_lo, self.binned.bin_hi)

    @property
    def band(self) -> Band:
        """keV."""
        return self.binned.bin_lo[self.kept].min(), self.binned.bin_hi[self.kept].max()

    @cached_property
    def lo(self) -> Floats:
        return np.minimum.reduceat(self.edges[0][self.kept], self.starts)

    @cached_property
    def hi(self) -> Floats:
        return np.maximum.reduceat(self.edges[1][self.kept], self.starts)

    @property
    def centre(self) -> Floats:
        return (
            np.sqrt(self.lo * self.hi)
            if self.lo.min() > 0 and not self.axis.is_falling
            else (self.lo + self.hi) / 2
        )

    @cached_property
    def data(self) -> Floats:
        return self.total(self.observed)

    @cached_property
    def background(self) -> Floats:
        return self.total(self.bkg)

    @cached_property
    def model(self) -> Floats:
        """With the background."""
        return self.total(self.source) + self.background

    @property
    def error_bars(self) -> Floats:
        """The lower and upper ends at 1 σ. For counts they are Poisson, so an empty bin has a bar too."""
        if not self.is_counted:
            return self.data + np.outer((-1, 1), self._spread)
        ends = np.nan_to_num([gammaincinv(self.data, ndtr(-1)), gammaincinv(self.data + 1, ndtr(1))])
        lengths = np.sqrt((ends - self.data) ** 2 + self._systematic_variance)
        return np.maximum(self.data + np.array([[-1], [1]]) * lengths, 0.0)

    def with_other(self, other: Floats) -> Floats:
        """`model`, for other source counts in the bins of all spectra."""
        return self.share(other) + self.background

    def residuals(self, model: Floats) -> Floats:
        """In σ: for counts, the signed root of the deviance, allowing for the other errors."""
        data = self.data
        with np.errstate(all="ignore"):
            if not self.is_counted:
                return (data - model) / self._spread
            residuals = np.sign(data - model) * np.sqrt(2 * np.abs(model - data + xlogy(data, data / model)))
            variance = self.background_variance + self._systematic_variance
            return residuals / np.sqrt(1 + np.where(variance > 0, variance / model, 0.0))

    def total(self, values: Floats) -> Floats:
        """From the spectrum's bins to those of the display."""
        return np.add.reduceat(values[self.kept], self.starts)

    def share(self, values: Floats) -> Floats:
        """From the bins of all spectra to those of the display."""
        return np.sum([self.total(values[offset:]) for offset in self.offsets], axis=0)

    @cached_property
    def sizes(self) -> Floats:
        """In observed keV or Å; for points, how many each bin holds."""
        lo, hi = observed_axis(self.axis).span(self.binned.bin_lo, self.binned.bin_hi)
        size = self.total(hi - lo)
        return size if size.all() else self.total(np.ones(len(self.source)))

    def density(self, totals: Floats) -> Floats:
        return totals / self.exposure / self.sizes

    def steps(self, totals: Floats) -> Floats:
        return self.level(self.density(totals))

    def level(self, heights: Floats) -> Floats:
        """The vertices of a curve that is level across each bin and broken at gaps."""
        order = np.argsort(self.lo)
        lo, hi, height = self.lo[order], self.hi[order], heights[order]
        gaps = np.flatnonzero((lo[1:] - hi[:-1] > 0.5 * (hi - lo)[1:]) & has_widths(self.binned)) + 1
        return np.insert(np.array([np.ravel([lo, hi], "F"), np.repeat(height, 2)]), 2 * gaps, np.nan, axis=1)

    @cached_property
    def background_variance(self) -> Floats:
        """Of `background`. Within a block the errors are one and the same, so they add before squaring."""
        shape = len(self.starts), len(self.bkg)
        joining = csr_array((np.ones(len(self.kept)), self.kept, np.r_[self.starts, len(self.kept)]), shape)
        return (joining @ self.bkg_noise).power(2).sum(axis=1)

    @cached_property
    def _systematic_variance(self) -> Floats:
        """Errors add linearly within a resolution element, and in quadrature beyond."""
        own, widened = self.systematic
        return np.minimum(self.total(np.sqrt(own)) ** 2, self.total(widened))

    @property
    def _own_variance(self) -> Floats:
        """Of each of the spectrum's bins, under a χ², without the systematic errors."""
        statistic = self.statistic
        variance = np.where(np.isfinite(statistic.observed[1]), statistic.observed[1], np.nan)
        return np.abs(variance + self.source * statistic.kind.has_model_variance - self.systematic[1])

    @property
    def _spread(self) -> Floats:
        return np.sqrt(self.total(self._own_variance) + self._systematic_variance)


def has_widths(binned: Binned) -> bool:
    """Whether these are bins of energy, and not points at any x."""
    return bool((binned.bin_hi > binned.bin_lo).all())


def source_counts(fit: Fit) -> Floats:
    return fit.problem.predict(fit.x[None])[0, 0]


def displays_of(
    fit: Fit, band: Band | None = None, summed: bool = False, axis: Axis | None = None, net: bool = False
) -> list[Display]:
    """Each spectrum that has bins in the `band`; or their sum, if they are counts in the same bins. The
    regions of a fitted background follow, unless the counts are to be `net`."""
    problem, source, spectra = fit.problem, source_counts(fit), fit.analysis.spectra
    segments = problem.segments[: len(spectra)] if net else problem.segments
    names = [*legend_names(spectra), *(segment.name for segment in segments[len(spectra) :])]
    points, axis = _MOST_IN_BAND if band else _MOST_POINTS, axis or fit.analysis.axis
    most, displays = max(points // len(segments), 2 * _FEWEST_POINTS), []
    for number, (segment, bins) in enumerate(zip(segments, problem.slices, strict=False)):
        display = _display(names[number], segment.statistic, source[bins], band, most, axis)
        if len(display.kept):
            displays.append(replace(display, offsets=(bins.start,), number=number, is_net=net))
    if not displays:
        raise InputError("The band holds no selected bins. Choose one that does.")
    sources = [display for display in displays if display.number < len(spectra)]
    return (
        [_summed(sources, points), *displays[len(sources) :]]
        if summed and _can_be_summed(sources)
        else displays
    )


def display_alone(spectrum: Spectrum, axis: Axis, band: Band | None) -> Display:
    """Without a model. The smoothed data choose the bins in its place."""
    statistic = Statistic.choose(spectrum.stat, spectrum.binned, spectrum.name)
    smoothed = uniform_filter1d(np.abs(statistic.observed[0]), 1 + len(spectrum.binned.counts) // 20)
    display = _display(legend_names([spectrum])[0], statistic, smoothed, band, _MOST_POINTS, axis)
    return replace(display, source=smoothed - display.bkg)


def _display(
    name: str, statistic: Statistic, source: Floats, band: Band | None, most: int, axis: Axis
) -> Display:
    binned, (lo, hi) = statistic.binned, band or (-np.inf, np.inf)
    kept = np.flatnonzero((binned.bin_hi >= lo) & (binned.bin_lo <= hi) & np.isfinite(axis.at(binned.bin_lo)))
    # From the background region alone: fitted levels would take up part of a line that the model lacks.
    modelled = statistic.kind.is_poisson and binned.background
    bkg = statistic.background_alone() if modelled else np.zeros(len(source))
    noise = _background_noise(statistic) if modelled else csr_array((len(source), 1))
    widened = statistic.systematic**2 * statistic.widening
    if statistic.kind.is_poisson:
        widened = statistic.dispersion * (source + bkg) ** 2
    counts = statistic.observed[0], source, bkg, noise, np.array([widened / statistic.widening, widened])
    return Display(name, statistic, binned.exposure, kept, (0,), most, *counts, axis)


def _background_noise(statistic: Statistic) -> csr_array:
    background = statistic.binned.background
    assert background is not None
    levels = (statistic if statistic.kind is CSTAT else Statistic(CSTAT, statistic.binned)).levels
    blocks = levels.block_of_bin
    sigma = np.sqrt(
        np.bincount(blocks, background.counts if background.errors is None else background.errors**2)
    )
    return csr_array((levels.share * levels.scale * sigma[blocks], (np.arange(len(blocks)), blocks)))


def _can_be_summed(displays: list[Display]) -> bool:
    return len(displays) > 1 and all(
        display.is_counted and np.array_equal(display.binned.bin_lo, displays[0].binned.bin_lo)
        for display in displays
    )


def _summed(displays: list[Display], most: int) -> Display:
    """A line that a joint search finds may be too faint to see in any one spectrum."""
    names = ("exposure", "observed", "source", "bkg", "systematic")
    totals: dict[str, Any] = {name: sum(getattr(display, name) for display in displays) for name in names}
    totals["bkg_noise"] = hstack([display.bkg_noise for display in displays], format="csr")
    offsets = tuple(display.offsets[0] for display in displays)
    return replace(displays[0], name=f"sum of {len(displays)}", offsets=offsets, most=most, **totals)


def _starts(binned: Binned, kept: Ints, model: Floats, most: int, is_net: bool) -> Ints:
    """Bins follow the model, not the data, whose fluctuations would then seem to be features."""
    if len(kept) <= most and np.median(model) >= _DISPLAY_COUNTS / 2:  # as a grouped spectrum is
        return np.arange(len(kept))
    shares = (
        np.minimum(np.abs(model) / _DISPLAY_COUNTS, 1) if binned.poisson or is_net else np.ones(len(model))
    )
    # Where the background drowns the source, one bin would otherwise take all that is left.
    progress = np.cumsum(np.maximum(shares, is_net * _FEWEST_NET / len(model)))
    points = round(min(max(progress[-1], _FEWEST_NET if is_net else _FEWEST_POINTS), most))
    steps = np.floor(progress * points / max(progress[-1], 1e-9) - 1e-9)
    sizes, centres = (binned.bin_hi - binned.bin_lo)[kept], (binned.bin_lo + binned.bin_hi)[kept] / 2
    gap = (np.abs(np.diff(centres)) > 2 * (sizes[1:] + sizes[:-1])) & sizes.all()
    return np.flatnonzero(np.r_[True, (np.diff(steps) > 0) | gap])
