"""From a fit and a request to intervals: the choice of method, and a new start at a lower minimum."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from specodds.arrays import Ints, read_only
from specodds.engine.confidence import confidence
from specodds.engine.parallel import MAX_SIMULATIONS, Progress, Runner, Workers, whole_number
from specodds.exceptions import InputError, UntrustworthyError, suggestion
from specodds.frequentist.checked_fit import AnyFit, CheckedFit
from specodds.frequentist.intervals.advice import doubts_about, remarks_on
from specodds.frequentist.intervals.behaviour import Regime
from specodds.frequentist.intervals.methods import Methods
from specodds.frequentist.intervals.result import Interval, Intervals
from specodds.frequentist.intervals.secondary_minima import SecondaryMinima
from specodds.frequentist.lower_minimum import adopting_lower_minima
from specodds.inference import derived
from specodds.inference.minimum import REAL_FALL
from specodds.inference.profile import Profile
from specodds.inference.result import recorded

SIDE_BY_SIDE = ("uncertainty", "projection", "covariance")
METHODS = ("auto", *SIDE_BY_SIDE, "bootstrap", "neyman", "all")
_DEFAULT_SIMULATIONS = {"auto": 1000, "neyman": 1000, "bootstrap": 4000}
_TAIL, _LEAST_TAIL = 25, 10  # simulations beyond the level: by default, and at the least
_MOST_BY_DEFAULT = 10_000
_SMOOTH_SHARE = 4  # times fewer for a threshold that is near the nominal one, which leave an end good to 6%
_RUNAWAY = 1e3  # times the highest typical value
Band = tuple[float, float]


class _Simulations(NamedTuple):
    number: int
    """At each end; 0 if the method takes none, or the level is beyond the default's."""
    least: int = 0
    asked: bool = False


@recorded
def errors(
    fit: AnyFit,
    parameters: str | Sequence[str] = (),
    *,
    level: float | None = None,
    sigma: float | None = None,
    method: str = "auto",
    flux: Band | Sequence[Band] | None = None,
    equivalent_width: str | Sequence[str] | None = None,
    quantities: Sequence[derived.Quantity] = (),
    sims: int | None = None,
    seed: int | None = None,
    workers: Workers = None,
    progress: Progress | None = None,
) -> Intervals[AnyFit]:
    """Confidence intervals of `parameters` (by default all) at a `level` or a number of σ (by default 1σ).

    The `method` is `uncertainty`, `projection`, `covariance`, `bootstrap`, `neyman`, or `all` for the first
    three side by side. The default is projection where that holds, and the Neyman construction elsewhere.
    `flux` is a band in keV and `equivalent_width` a line's name, or each a list of them; `quantities`
    takes any others.
    """
    if not isinstance(fit, CheckedFit):
        raise InputError("Intervals need a best fit. Write errors(fit(data, model)).")
    level, method, runner = confidence(level, sigma), method.lower(), Runner.of(seed, workers, progress)
    if method not in METHODS:
        raise InputError(f"There is no method {method}. {suggestion(method, METHODS)}")
    if not len(fit.x):
        raise InputError(
            "The model has no free parameter, so there is no interval. Free one with free(value)."
        )
    counts = _simulations(method, level, sims)
    wanted = [
        *fit.quantities,
        *quantities,
        *(derived.band_flux(fit.analysis, *band) for band in _bands(flux)),
        *(
            derived.equivalent_width(fit.analysis, line)
            for line in _names(equivalent_width, "equivalent_width")
        ),
    ]
    if wanted and method == "uncertainty":
        raise InputError(
            f"The method uncertainty holds all other parameters, which leaves the {wanted[0].name} "
            "no interval. Use projection."
        )
    unique = tuple({quantity.name: quantity for quantity in wanted}.values())
    names = _chosen(fit, parameters)
    return adopting_lower_minima(
        fit.with_quantities(*unique),
        lambda best, improvement: _intervals(best, improvement, names, level, method, counts, runner),
    )


def _bands(flux: Band | Sequence[Band] | None) -> list[list[float]]:
    with suppress(TypeError, ValueError):
        bands = np.array([] if flux is None else flux, dtype=float)
        if not bands.size or (bands.ndim in (1, 2) and bands.shape[-1] == 2):
            return bands.reshape(-1, 2).tolist()
    raise InputError(f"flux is {flux!r}. Give a band in keV, such as (2, 10), or a list of bands.")


def _names(given: str | Sequence[str] | None, keyword: str) -> list[str]:
    names = (
        list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given] * bool(given)
    )
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{keyword} is {given!r}. Give a name, or a list of names.")
    return list(map(str, names))


def _simulations(method: str, level: float, sims: int | None) -> _Simulations:
    sims = None if sims is None else whole_number("The number of simulations", sims, 1, MAX_SIMULATIONS)
    if method not in _DEFAULT_SIMULATIONS:
        return _Simulations(0)
    tail = (1 - level) / (2 if method == "bootstrap" else 1)
    least = max(math.ceil(_LEAST_TAIL / tail - 1e-6), 100)
    count = sims or min(max(_DEFAULT_SIMULATIONS[method], math.ceil(_TAIL / tail)), _MOST_BY_DEFAULT)
    if count >= least:
        return _Simulations(count, least, sims is not None)
    if method == "auto" and sims is None:
        return _Simulations(0, least)
    raise InputError(
        f"{count:,} simulations are too few for this level. Give --sims {least} or more, or lower the level."
    )


def _chosen(fit: CheckedFit, parameters: str | Sequence[str]) -> list[str]:
    layout = fit.problem.layout
    names = [layout.find(name) for name in _names(parameters, "parameters")]
    varying = [name for name, link in layout.links.items() if link.index >= 0]
    for name in names:
        if name not in varying:
            raise InputError(f"{name} is fixed, so it has no interval. Free it with free(value).")
    return names or varying


def _intervals(
    fit: AnyFit,
    improvement: float,
    names: list[str],
    level: float,
    method: str,
    counts: _Simulations,
    runner: Runner,
) -> Intervals[AnyFit]:
    layout, fit = fit.problem.layout, _within_reach(fit)
    profile = Profile(fit.problem, fit.x, fit.deviance, fit.quantities)
    methods = Methods(SecondaryMinima.of(profile), level)
    of_quantities = range(len(fit.x), len(profile.names))
    targets = np.unique([*(layout.links[name].index for name in names), *of_quantities])

    def by_name(found: dict[int, Interval]) -> MappingProxyType[str, Interval]:
        links = {name: layout.links[name] for name in names if layout.links[name].index in found}
        return MappingProxyType(
            {n: found[link.index].through(link, layout.parameters[n].spec.unit) for n, link in links.items()}
            | {profile.names[target]: found[target] for target in of_quantities if target in found}
        )

    # Projection comes first for every method: it finds lower minima, and judges the surface.
    by_target = methods.projection(targets)
    if method == "auto":
        by_target |= _by_default(methods, targets, counts, runner)
    elif method not in ("projection", "all"):
        by_target = _by_method(methods, method, targets, counts.number, runner)
    found = by_name(by_target)
    compared = {name: by_name(getattr(methods, name)(targets)) for name in SIDE_BY_SIDE if method == "all"}
    target_of = {name: layout.links[name].index for name in names} | {
        profile.names[t]: t for t in of_quantities
    }
    regimes = {name: methods.behaviours[target].regime for name, target in target_of.items()}
    return Intervals(
        replace(fit, seed=runner.seed, workers=runner.workers),
        level,
        method,
        MappingProxyType({name: found[name] for name in names}),
        MappingProxyType({quantity.name: found[quantity.name] for quantity in fit.quantities}),
        MappingProxyType(compared),
        improvement,
        tuple(remarks_on(found, method, improvement)),
        tuple(doubts_about(found, regimes, method, counts.least)),
        methods.minima,
    )


def _within_reach(fit: AnyFit) -> AnyFit:
    """A cut-off that ran off towards infinity is brought back by powers of ten, while it fits as well.

    From 1e10 keV, no search could resolve an end at a few hundred.
    """
    layout, x = fit.problem.layout, fit.x.copy()
    for index in layout.columns_with("shape"):
        if layout.free[index].spec.logarithmic and x[index] > _RUNAWAY * layout.typical[1, index] > 0:
            trials = np.tile(x, (int(np.log10(x[index] / layout.typical[1, index])), 1))
            trials[:, index] /= 10.0 ** np.arange(len(trials))
            as_good = fit.problem.value(trials) < fit.deviance + REAL_FALL / 2
            x = trials[max(np.logical_and.accumulate(as_good).sum() - 1, 0)]
    return replace(fit, x=read_only(x))


def _by_default(methods: Methods, targets: Ints, counts: _Simulations, runner: Runner) -> dict[int, Interval]:
    """The Neyman intervals that take the place of projection: simulated only where no formula holds."""
    regimes = {int(target): methods.behaviours[target].regime for target in targets}

    def those(*wanted: Regime) -> Ints:
        return np.array([target for target, regime in regimes.items() if regime in wanted], np.int64)

    bounded, sims = (Regime.BOUNDED, Regime.BOUNDED_NUISANCE), counts.number
    if methods.count:
        return methods.exact_neyman(those(*bounded, Regime.IRREGULAR))
    if counts.asked:
        return methods.neyman(those(*bounded, Regime.BENT, Regime.IRREGULAR, Regime.RIVALLED), sims, runner)
    found = methods.asymptotic_neyman(those(*bounded))
    if sims:
        found |= methods.calibrated_neyman(
            those(Regime.BENT), max(sims // _SMOOTH_SHARE, counts.least), runner
        )
        found |= methods.neyman(those(Regime.IRREGULAR), sims, runner)
    return found


def _by_method(
    methods: Methods, method: str, targets: Ints, sims: int, runner: Runner
) -> dict[int, Interval]:
    if method == "neyman":
        return methods.exact_neyman(targets) if methods.count else methods.neyman(targets, sims, runner)
    if method == "bootstrap":
        return methods.bootstrap(targets, sims, runner)
    found = (methods.covariance if method == "covariance" else methods.uncertainty)(targets)
    if not found:
        raise UntrustworthyError(
            "There is no covariance: the statistic does not curve upward in every direction, as happens on a "
            "bound or when the data do not constrain a parameter. Leave --method out, or fix that parameter."
        )
    return found
