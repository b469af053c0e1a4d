"""How often would a test find the alternative, if it were true?"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from specodds.arrays import Floats
from specodds.comparison.exposure import with_exposure
from specodds.comparison.failures import failed_fit_doubts
from specodds.comparison.general_ratio import GeneralRatio
from specodds.comparison.matching import shared_parameters
from specodds.comparison.pair import Pair
from specodds.engine.analysis import Analysis, Data, as_spectra
from specodds.engine.blas import single_threaded_blas
from specodds.engine.calibration import constraints
from specodds.engine.default_bins import for_test
from specodds.engine.optimiser import holding
from specodds.engine.parallel import MAX_SIMULATIONS, Progress, Runner, Workers, whole_number
from specodds.engine.settling import settle
from specodds.exceptions import InputError
from specodds.frequentist.fitting import Fit
from specodds.inference.best_fit import search_minimum
from specodds.inference.converged import require_converged
from specodds.inference.doubts import Doubt
from specodds.inference.null_sample import NullSample, simulate_ratio
from specodds.inference.p_values import TIE, Estimate
from specodds.inference.result import Result, recorded
from specodds.inference.row import SAMPLING_KEYS, Fields, Row, scalars
from specodds.lines.search import Search
from specodds.models import Model
from specodds.progress import stage

MIN_ALPHA = 1e-4
_EXCEEDANCES = 25  # null simulations beyond the threshold, at the least
_OFFSETS = np.array([-1.5, -0.5, 0.4, 1.2, 2.0, 3.0])  # σ from the threshold, of the default curves' signals
_MAX_POINTS, _MAX_FACTOR = 100, 1e6
_LEAST_THRESHOLD = 0.75  # of the data's own; at another exposure it is nearly always above this
_NO_SIGNAL = 0.05  # σ


@dataclass(frozen=True)
class Curve:
    """Power against a factor on the signal or on the exposure."""

    factor: tuple[float, ...]
    power: tuple[float, ...]
    error: tuple[float, ...]

    @classmethod
    def of(cls, measure: Callable[[float], Estimate], factors: Iterable[float]) -> "Curve":
        rising = tuple(sorted(map(float, factors)))
        points = [measure(factor) for factor in rising]
        return cls(rising, tuple(point.value for point in points), tuple(point.error for point in points))

    def needed(self, target: float) -> Estimate | None:
        """The factor at which the power reaches `target`, if the curve crosses it. Between two points, the
        power's normal deviate is taken to rise in a straight line with the factor's root."""
        for k in range(len(self.power) - 1):
            if self.power[k] < target <= self.power[k + 1]:
                z = ndtri(np.clip(self.power[k : k + 2], 1e-3, 1 - 1e-3))
                z_error = np.array(self.error[k : k + 2]) * math.sqrt(2 * math.pi) * np.exp(z * z / 2)
                (low, high), rise = np.sqrt(self.factor[k : k + 2]), max(z[1] - z[0], 1e-9)
                part = np.clip((ndtri(target) - z[0]) / rise, 0, 1)
                root, root_error = low + part * (high - low), (high - low) / rise * z_error @ [1 - part, part]
                return Estimate(float(root**2), float(2 * root * root_error))
        return None


@dataclass(frozen=True, eq=False, repr=False)
class Power(Result):
    view = "power"

    null: Fit
    truth: Fit
    """The alternative from which spectra were drawn."""
    alpha: float
    target: float
    null_sample: NullSample
    alt_sample: NullSample
    by_strength: Curve
    by_exposure: Curve
    seed: int
    signal: float
    """How far the truth lies from the nearest null, in σ."""
    best: Fit
    """The fit to the data that is tested: the null, or the better model if the null fits poorly."""

    @property
    def threshold(self) -> float:
        """The fall in the statistic beyond which the null is rejected."""
        return _thresholds(self.null_sample, self.alpha)[1]

    @property
    def power(self) -> float:
        """1 − β."""
        return _power(self.null_sample, self.alt_sample, self.alpha).value

    @property
    def power_error(self) -> float:
        return _power(self.null_sample, self.alt_sample, self.alpha).error

    def _doubts(self) -> Iterator[Doubt]:
        yield from self.best.misfit("The null" if self.best is self.null else "The alternative")
        if self.signal < _NO_SIGNAL:
            yield Doubt(
                "no_signal",
                "The alternative's true spectrum hardly differs from the null's, so the power is only the "
                "false-alarm rate. Give the signal that you have in mind, as in gaussian(norm=1e-6).",
            )
        yield from failed_fit_doubts(self.null_sample, self.alpha, "the power is too low")
        yield from self.null.weaknesses

    @property
    def finding(self) -> str:
        """`sufficient` or `insufficient` for the target; or `borderline`, within the error."""
        if abs(self.power - self.target) < 2 * self.power_error:
            return "borderline"
        return "sufficient" if self.power >= self.target else "insufficient"

    def _row(self, fields: Fields) -> Row:
        needed = {
            f"{curve}_{key}": fields[f"by_{curve}"][key]
            for curve in ("strength", "exposure")
            for key in ("needed", "needed_error")
        }
        return scalars(fields, but=SAMPLING_KEYS) | Row(needed)

    def _fields(self) -> dict[str, Any]:
        def curve(points: Curve) -> dict[str, Any]:
            value, error = points.needed(self.target) or (None, None)
            return asdict(points) | {"needed": value, "needed_error": error}

        low, threshold, high = _thresholds(self.null_sample, self.alpha)
        provenance = self.truth.analysis.provenance(self.seed)
        return {
            "alpha": self.alpha,
            "threshold": threshold,
            "threshold_error": (high - low) / 2,
            "power": self.power,
            "power_error": self.power_error,
            "target": self.target,
            "by_strength": curve(self.by_strength),
            "by_exposure": curve(self.by_exposure),
            **self.null_sample.fields(),
            "truth": dict(self.truth.parameters),
            "provenance": provenance | {"null": repr(self.null.analysis.model), "alt": provenance["model"]},
        }


@recorded
@stage("finding the power")
def power(
    data: Data,
    null: Model | str,
    alt: Model | str,
    *,
    alpha: float = 0.05,
    target: float = 0.9,
    strengths: Sequence[float] | None = None,
    exposures: Sequence[float] | None = None,
    sims: int = 1000,
    stat: str | None = None,
    background_model: Model | str | None = None,
    seed: int | None = None,
    workers: Workers = None,
    progress: Progress | None = None,
) -> Power:
    """The power of `compare`'s test at the false-alarm rate `alpha`, and what it takes to reach `target`.

    Values that `alt` gives for its own parameters are the truth; the rest are fitted to the data.
    `strengths` are factors on the difference between the two models' spectra, and `exposures` factors on the
    exposure. By default both span the rise of the power; an empty list leaves a curve out.
    """
    if not (MIN_ALPHA <= alpha < 1 and 0 < target < 1):
        raise InputError(f"alpha must lie from {MIN_ALPHA:g} to 1, and the target power between 0 and 1.")
    for factors in (strengths, exposures):
        if factors is not None and not (
            len(factors) <= _MAX_POINTS and all(0 < f <= _MAX_FACTOR for f in factors)
        ):
            raise InputError(
                f"Give at most {_MAX_POINTS} strengths or exposures, "
                f"as factors above 0 and up to {_MAX_FACTOR:g}."
            )
    runner = Runner.of(seed, workers, progress)
    sims = whole_number("The number of simulations", sims, 20, MAX_SIMULATIONS)
    nulls = max(sims, math.ceil(_EXCEEDANCES / alpha))
    alternative = Analysis.of([for_test(one, stat) for one in as_spectra(data)], alt, stat, background_model)
    with single_threaded_blas():
        given = Pair.of(null, alternative, runner.workers)
        pair = given.summed
        truth, best = _with_calibration_of(pair.null, _truth(pair)), given.null
        if best.misfit():  # which the alternative may explain
            best = min(best, given.unsummed(pair.outcome[0]), key=lambda fit: fit.deviance)
        source = pair.problem.predict(truth.x[None])[0, 0]
        null_sample = simulate_ratio(pair.ratio, runner, "simulating null spectra", 2 * nulls)
        alt_sample = simulate_ratio(pair.ratio, runner, "simulating the alternative", sims, truth=source)

        signal = math.sqrt(max(search_minimum(pair.null.problem, pair.problem.expected_at(truth.x))[1], 0.0))
        low, threshold, high = _thresholds(null_sample, alpha)
        wanted = np.maximum(math.sqrt(max(threshold, 2.0)) + _OFFSETS, 0.3)
        spanning = np.unique(wanted[wanted < signal * math.sqrt(_MAX_FACTOR)]) / signal

        def at_strength(factor: float) -> Estimate:
            scaled = pair.ratio.source + factor * (source - pair.ratio.source)
            ratio = _exact_between(pair.ratio, low, high)
            sample = simulate_ratio(ratio, runner, f"signal × {factor:.3g}", sims, truth=scaled)
            return _power(null_sample, sample, alpha)

        def at_exposure(factor: float) -> Estimate:
            longer = with_exposure(pair.null, factor, runner.rng(f"exposure {factor}"))
            # More counts feel more modes of an area error, so the parameters are no longer the same.
            fit = (
                Fit.of(longer)
                if longer.problem.penalties
                else Fit(longer, longer.problem, pair.null.x, math.nan)
            )
            ratio = Pair(fit, replace(pair.alternative, spectra=longer.spectra)).ratio
            for least in (_LEAST_THRESHOLD * low, 0.0):
                tail = _exact_between(ratio, least, math.inf)
                without = simulate_ratio(tail, runner, f"exposure × {factor:.3g}, null", nulls)
                if (own := _thresholds(without, alpha))[0] >= least:
                    break
            ratio = _exact_between(ratio, own[0], own[-1])
            scaled = ratio.source + factor * (source - pair.ratio.source)
            sample = simulate_ratio(ratio, runner, f"exposure × {factor:.3g}", sims, truth=scaled)
            return _power(without, sample, alpha)

        by_strength = Curve.of(at_strength, spanning if strengths is None else strengths)
        by_exposure = Curve.of(at_exposure, spanning**2 if exposures is None else exposures)
    samples, truth = (null_sample, alt_sample), given.unsummed(truth)
    return Power(
        given.null, truth, alpha, target, *samples, by_strength, by_exposure, runner.seed, signal, best
    )


def _exact_between(ratio: Search | GeneralRatio, low: float, high: float) -> Search | GeneralRatio:
    """A line search need not refit the spectra that are surely on one side of a threshold."""
    return replace(ratio, levels=((low, high + TIE),), is_shown=False) if isinstance(ratio, Search) else ratio


def _truth(pair: Pair) -> Fit:
    problem, shared = pair.problem, shared_parameters(pair.null.analysis, pair.alternative)
    own = [index for index, p in enumerate(problem.layout.free) if shared.get(p.name) not in pair.null.free]
    chosen = [index for index in own if problem.layout.free[index].chosen]
    if not chosen:
        return pair.outcome[0]
    x: Floats = pair.nearest.copy()
    x[chosen] = problem.layout.start[chosen]
    if len(chosen) < len(own) or not pair.relation.nested:
        # A signal that is supposed, not seen, must not bend the continuum; so only its own unknowns are
        # fitted.
        others = [index for index in range(len(x)) if index not in own and pair.relation.nested]
        fitted = settle(problem, x[None], problem.observed, holding(problem.layout, x[None], chosen + others))
        require_converged(problem, fitted.converged)
        x = fitted.x[0]
    return Fit.at(pair.alternative, problem, x, pair.null.workers)


def _with_calibration_of(null: Fit, truth: Fit) -> Fit:
    """Both models are seen by one instrument, about which the calibration's measurements are drawn."""
    if not truth.problem.penalties:
        return truth
    x = truth.x.copy()
    for index in (index for known in constraints(truth.problem.layout) for index in known.columns):
        x[index] = null.parameters[truth.free[index]]
    return Fit.at(truth.analysis, truth.problem, x, truth.workers)


def _thresholds(null: NullSample, alpha: float) -> list[float]:
    """The threshold, between its values one standard error to each side."""
    spread = math.sqrt(alpha * (1 - alpha) / len(null.delta))
    return np.quantile(
        null.delta, np.clip(1 - alpha + spread * np.array([-1, 0, 1]), 0, 1), method="higher"
    ).tolist()


def _power(null: NullSample, alt: NullSample, alpha: float) -> Estimate:
    found = alt.delta[np.isfinite(alt.delta)]  # a failed fit detects nothing
    high, value, low = (
        np.count_nonzero(found > level + TIE) / len(alt.delta) for level in _thresholds(null, alpha)
    )
    binomial = max(value * (1 - value), 1 / len(alt.delta)) / len(alt.delta)
    return Estimate(value, math.sqrt(binomial + ((high - low) / 2) ** 2))
