"""A wrong model makes false lines and intervals, so a fit is tested: overall, and for broad residuals."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from specodds.arrays import Bools
from specodds.data import Spectrum
from specodds.data.axis import Axis
from specodds.engine.blas import single_threaded_blas
from specodds.frequentist.goodness import Goodness, formula_p_text
from specodds.inference.doubts import Doubt
from specodds.inference.minimum import Minimum
from specodds.inference.p_values import POOR

REJECTED, GROSSLY_REJECTED = 1e-3, 1e-6
"""The p-value below which a model, and a line on it, is not to be trusted; and below which not even the
absence of a line is, as a misfit must be gross to hide one."""

_WAVES_SHARE = 0.1
"""Of the false alarms of the goodness of fit, how many the test for broad residuals may add. It loses little
power by so small a share, since its p-value falls steeply with a misfit."""
_BANDS, _BAND_COUNTS = 16, 30
_STANDS_OUT = 3.0  # σ, from which a band's residual is worth pointing to
_CALIBRATION = 0.1  # of the model: the most that an instrument's calibration is plausibly off


class BandResidual(NamedTuple):
    sigma: float
    share: float
    """The net counts over the model's, less 1."""
    place: str

    def __str__(self) -> str:
        size = f"{100 * abs(self.share):.{1 if abs(self.share) < 0.1 else 0}f}% " * (abs(self.share) < 10)
        side = "above" if self.sigma > 0 else "below"
        return f"{self.place} the data lie {size}{side} the model ({abs(self.sigma):.1f} standard errors)"


@dataclass(frozen=True)
class ContinuumCheck:
    """A p-value is None where its test cannot be made."""

    p_goodness: float | None
    p_waves: float | None
    worst_band: BandResidual | None = None
    """The band with the largest residual, if that stands out."""

    def fields(self) -> dict[str, float | None]:
        return {"p_goodness": self.p_goodness, "p_waves": self.p_waves}

    @property
    def remedy(self) -> str:
        """Where to look, and what to try, if a test failed."""
        if self.worst_band is None:
            return "No broad band stands out, so look for narrow features in the residuals, with --plot."
        text = f"{self.worst_band}, the most of any broad band. See the residuals with --plot, then improve "
        text += "the model or narrow --range."
        if abs(self.worst_band.share) < _CALIBRATION:
            text += " If calibration may be off by that much, allow for it with --area-error or --systematic."
        return text

    def allows(self, claim: bool) -> bool:
        """Whether a search's result stands, given whether it `claim`s even a marginal line."""
        return all(
            p is None or p >= (REJECTED if claim else GROSSLY_REJECTED)
            for p in (self.p_goodness, self.p_waves)
        )


def check_continuum(fit: Minimum, goodness: Goodness | str) -> ContinuumCheck:
    """`goodness` is the fit's, or the reason why that is unknown."""
    with single_threaded_blas():
        p_waves, worst = _waves(fit)
    if isinstance(goodness, str):
        return ContinuumCheck(None, p_waves, worst)
    return ContinuumCheck(REJECTED / 2 if goodness.beyond_simulations else goodness.p_value, p_waves, worst)


def misfit(goodness: Goodness | str, check: ContinuumCheck, subject: str) -> list[Doubt]:
    """The doubt, if any, that the two tests cast on the model that `subject` names."""
    unknown = [Doubt("goodness_unknown", goodness)] if isinstance(goodness, str) else []
    failed = {}
    if isinstance(goodness, Goodness) and check.p_goodness is not None and check.p_goodness < POOR:
        failed[f"goodness of fit {goodness.p_text}"] = check.p_goodness
    if check.p_waves is not None and check.p_waves < POOR * _WAVES_SHARE:
        failed[f"broad residuals {formula_p_text(check.p_waves)}"] = check.p_waves / _WAVES_SHARE
    if not failed:
        return _too_close(goodness, subject) if isinstance(goodness, Goodness) else unknown
    poorly = f"{subject} fits poorly ({'; '.join(sorted(failed, key=failed.__getitem__))})"
    if min(failed.values()) < REJECTED:
        text = f"{poorly}: the data reject it, and with it the numbers that rest on it."
        return [
            Doubt("rejected_fit", f"{text} {check.remedy}", True),
            *unknown,
        ]
    text = f"{poorly}, so numbers that rest on it may mislead. {check.remedy}"
    return [Doubt("poor_fit", text), *unknown]


def _too_close(goodness: Goodness, subject: str) -> list[Doubt]:
    text = (
        f"{subject} fits more closely than the errors lead one to expect (goodness of fit {goodness.p_text})"
    )
    is_too_close = goodness.method == "chi2" and goodness.p_value > 1 - POOR
    return [Doubt("errors_too_large", f"{text}: are they too large?")] * is_too_close


def _place(spectrum: Spectrum, chosen: Bools, axis: Axis, is_alone: bool) -> str:
    lo, hi = spectrum.binned.bin_lo[chosen], spectrum.binned.bin_hi[chosen]
    first, last = axis.span(lo.min(), hi.max())
    unit = f" {axis.unit}" * bool((hi > lo).any())  # a table's points may be of any x
    return f"From {first:.4g} to {last:.4g}{unit}" + f" of {spectrum.name}" * (not is_alone)


def _waves(fit: Minimum) -> tuple[float | None, BandResidual | None]:
    """The χ² test of the net counts in a few wide bands, which a misfit too gentle for single bins fails."""
    problem, columns = fit.problem, []
    predicted, bkg = problem.predict(fit.x[None], derive=True)[0], problem.background(fit.x)
    spectra, worst, highest = fit.analysis.spectra, None, _STANDS_OUT
    for number, (segment, bins) in enumerate(zip(problem.segments, problem.slices, strict=True)):
        statistic, source = segment.statistic, predicted[0, bins]
        (data, second), background = statistic.observed, statistic.binned.background
        variance = second + source * statistic.kind.has_model_variance
        if statistic.kind.is_poisson:
            expected = np.abs(source) + bkg[bins]
            variance = expected + statistic.dispersion * expected**2
            if background:
                data = data - background.scale * second
                variance = variance + background.scale * (
                    bkg[bins] if background.errors is None else background.scale * background.errors**2
                )
        used = np.isfinite(variance)
        running = np.cumsum(np.sqrt(variance) * used if statistic.binned.poisson else used)
        bands = (
            int(np.clip(variance[used].sum() / _BAND_COUNTS / 2, 1, _BANDS))
            if statistic.binned.poisson
            else _BANDS
        )
        band = np.minimum(running * bands / max(running[-1], 1e-300), bands - 1).astype(np.int64)
        sums = np.array(
            [
                np.bincount(band[used], row[used], bands)
                for row in (variance, data - source, *predicted[1:, bins])
            ]
        )
        enough = sums[0] > (_BAND_COUNTS / 2 if statistic.binned.poisson else 0)
        columns.append(sums[1:, enough] / np.sqrt(sums[0, enough]))
        sigmas = columns[-1][0]
        if number < len(spectra) and np.abs(sigmas).max(initial=0.0) > highest:
            k = int(np.argmax(np.abs(sigmas)))
            chosen, highest = used & (band == np.flatnonzero(enough)[k]), abs(sigmas[k])
            share = (data - source)[chosen].sum() / max(abs(source[chosen].sum()), 1e-100)
            place = _place(spectra[number], chosen, fit.analysis.axis, len(spectra) == 1)
            worst = BandResidual(float(sigmas[k]), float(share), place)
    residuals, *slopes = np.hstack([*columns, problem.penalty_terms(fit.x)])
    movable = [
        slope / np.linalg.norm(slope)
        for slope, name in zip(slopes, fit.free, strict=True)
        if name not in fit.on_bound and slope.any()
    ]
    if len(residuals) <= len(movable):
        return None, worst
    solution, _, rank, _ = np.linalg.lstsq(np.reshape(movable, (-1, len(residuals))).T, residuals, rcond=1e-6)
    left = residuals - solution @ np.reshape(movable, (-1, len(residuals)))
    return float(chdtrc(len(residuals) - rank, left @ left)), worst
