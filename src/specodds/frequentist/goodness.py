"""Could the best fit have produced the data? By a formula where one holds, and otherwise by simulation."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from specodds.engine.blas import single_threaded_blas
from specodds.engine.parallel import Progress, Runner, Workers
from specodds.engine.statistic_kinds import CHURAZOV, DATA_VARIANCE, GEHRELS
from specodds.engine.statistics import Statistic
from specodds.exceptions import UntrustworthyError
from specodds.frequentist.cstat_moments import conditional_moments
from specodds.frequentist.goodness_simulation import simulated_statistics
from specodds.inference.minimum import Minimum
from specodds.inference.p_values import TIE, simulated_p_value
from specodds.progress import stage

DEFAULT_SEED = 0
"""A fit gives the same output each time, though its goodness may be simulated."""

_FEWEST_COUNTS, _COUNTS_A_PARAMETER = 100, 20  # in all bins together, for the moments of C
_MAX_UNMATCHED_KURTOSIS = 0.25  # which moves a p of 1% by about a fifth
_CHI_SQUARE_COUNTS = 100  # in every bin; with fewer, a variance taken from the counts widens the tail
_GAUSSIAN_COUNTS = 20  # in the median bin, for a file's own errors to be taken at their word
_MAX_CHI_SQUARE_BIAS = 0.1  # of the mean, in standard deviations
_AS_NORMAL = 1e6  # counts
_SMALLEST_P = 1e-4  # a formula's tail has not been checked further out


@dataclass(frozen=True)
class Goodness:
    """How a fit's statistic compares with those that a true model would give."""

    p_value: float
    """The chance of so large a statistic, if the model is true."""
    method: Literal["chi2", "moments", "simulation"]
    expected: float
    spread: float
    """The mean and standard deviation of the statistic, if the model is true."""
    p_value_error: float | None = None
    expected_error: float | None = None
    spread_error: float | None = None
    """Monte Carlo errors; None for a formula."""
    simulations: int = 0
    beyond_simulations: bool = False
    """Whether no simulated spectrum fitted as badly, so that `p_value` is only an upper limit.

    A true model does so in 0.1% of spectra, however many were simulated."""
    seed: int | None = None
    reason: str = ""
    """Why no formula holds."""

    @property
    def p_text(self) -> str:
        """p = 0.004 ± 0.002."""
        if self.p_value_error is None:
            return formula_p_text(self.p_value)
        if self.beyond_simulations:
            return f"p ≲ {self.p_value:.1g}"
        return f"p = {self.p_value:.3f} ± {self.p_value_error:.3f}"


def formula_p_text(p: float) -> str:
    return f"p < {_SMALLEST_P:g}" if p < _SMALLEST_P else f"p = {p:.{3 if p > 0.99 else 2}g}"


@stage("judging the fit")
def goodness_of_fit(
    fit: Minimum, *, seed: int | None = None, workers: Workers = None, progress: Progress | None = None
) -> Goodness:
    """Test the fit against the data. The test ignores any alternative, so it cannot choose between models."""
    runner = Runner.of(DEFAULT_SEED if seed is None else seed, workers, progress)
    if fit.statistic.dof < 1:
        raise UntrustworthyError(
            "The goodness of fit cannot be tested without more bins than free parameters. Use more bins."
        )
    statistics = [_as_counts(segment.statistic) for segment in fit.problem.segments]
    with single_threaded_blas():
        if any(statistic.widening.max() > 1 for statistic in statistics):
            outcome: Goodness | str = "systematic errors are correlated between bins"
        elif all(not statistic.kind.is_poisson for statistic in statistics):
            outcome = _by_chi_square(fit, statistics)
        else:
            outcome = _by_moments(fit, statistics)
        if isinstance(outcome, Goodness):
            return outcome
        return _by_simulation(fit, statistics, runner, reason=outcome)


def _as_counts(statistic: Statistic) -> Statistic:
    """Errors that a file made from its own counts scatter with them, and do not make the counts Gaussian."""
    if not (statistic.is_gaussian and statistic.binned.poisson):
        return statistic
    for kind in (DATA_VARIANCE, GEHRELS):
        from_counts = replace(statistic, kind=kind)
        if np.allclose(from_counts.observed, statistic.observed, rtol=1e-3):
            return from_counts
    if np.median(statistic.binned.counts) < _GAUSSIAN_COUNTS:
        raise UntrustworthyError(
            "The goodness of fit is unknown: the counts are too few to be Gaussian with the file's errors. "
            "Use the default statistic."
        )
    return statistic


def _by_chi_square(fit: Minimum, statistics: list[Statistic]) -> Goodness | str:
    """The result, or why the formula does not hold."""
    dof = fit.statistic.dof + len(fit.on_bound)  # a parameter on its bound takes up no misfit
    spread = math.sqrt(2 * dof)
    if sum(map(_chi_square_bias, statistics)) > _MAX_CHI_SQUARE_BIAS * spread:
        return "at these counts the statistic does not follow the χ² distribution"
    return Goodness(float(chdtrc(dof, fit.deviance)), "chi2", float(dof), spread)


def _chi_square_bias(statistic: Statistic) -> float:
    """Roughly how far the mean of this spectrum's χ² is from its number of bins."""
    if statistic.is_gaussian:
        return 0.0
    counts, background = statistic.binned.counts, statistic.binned.background
    if background is not None and background.errors is None:
        counts = np.minimum(counts, background.counts / np.minimum(background.scale, 1) ** 2)
    # Churazov's variance is also off wherever the spectrum curves, however many counts there are.
    if counts.min() < _CHI_SQUARE_COUNTS or statistic.kind is CHURAZOV:
        return math.inf
    return float(np.sum(2 / np.sqrt(counts) if statistic.kind is GEHRELS else 1 / counts))


def _by_moments(fit: Minimum, statistics: list[Statistic]) -> Goodness | str:
    """The result, or why the formula does not hold."""
    if any(not statistic.kind.is_poisson for statistic in statistics):
        return "the spectra have different statistics"
    if any(statistic.binned.background for statistic in statistics):
        return "the background is fitted too"
    if any(statistic.binned.scatter for statistic in statistics):
        return "the counts have systematic errors"
    counts = fit.problem.observed[0, 0, : fit.problem.bins]
    if counts.sum() < max(_FEWEST_COUNTS, _COUNTS_A_PARAMETER * len(fit.x)):
        return "there are few counts"
    predicted = fit.problem.predict(fit.x[None], derive=True)[0]
    # A constraint's normal measurement is as good as a bin with very many counts.
    terms = fit.problem.penalty_terms(fit.x) * math.sqrt(_AS_NORMAL)
    counts = np.r_[counts, _AS_NORMAL + terms[0]]
    terms[0] = _AS_NORMAL
    predicted = np.hstack([predicted, terms])
    interior = np.array([name not in fit.on_bound for name in fit.free], dtype=bool)
    moments = conditional_moments(counts, predicted[0], predicted[1:], interior)
    if not abs(moments.unmatched_kurtosis) <= _MAX_UNMATCHED_KURTOSIS:
        return "a few bins or counts dominate the statistic"
    offset = fit.statistic.value - fit.deviance
    return Goodness(moments.tail(fit.deviance), "moments", moments.mean + offset, moments.spread)


def _by_simulation(fit: Minimum, statistics: list[Statistic], runner: Runner, reason: str) -> Goodness:
    simulated = simulated_statistics(fit.problem.with_statistics(statistics), fit.x, fit.deviance, runner)
    p_value = simulated_p_value(simulated, fit.deviance)
    finite = simulated[np.isfinite(simulated)]
    squares, spread = (finite - finite.mean()) ** 2, float(finite.std())
    return Goodness(
        float(p_value.value),
        "simulation",
        float(finite.mean()) + fit.statistic.value - fit.deviance,
        spread,
        p_value_error=max(p_value.error, 1 / (len(simulated) + 1)),
        expected_error=spread / math.sqrt(len(finite)),
        spread_error=float(squares.std()) / (2 * spread * math.sqrt(len(finite))) if spread else 0.0,
        simulations=len(simulated),
        beyond_simulations=bool(simulated.max() < fit.deviance - TIE),
        seed=runner.seed,
        reason=reason,
    )
