"""From a fit and a request to intervals: the choice of method, and a new start at a lower minimum."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np

from specodds.arrays import read_only
from specodds.engine.confidence import confidence
from specodds.engine.parallel import Progress, Runner, Workers
from specodds.exceptions import InputError, UntrustworthyError, suggestion
from specodds.frequentist.checked_fit import AnyFit, CheckedFit
from specodds.frequentist.intervals.advice import doubts_about, least_simulations, remarks_on
from specodds.frequentist.intervals.methods import Methods
from specodds.frequentist.intervals.result import Interval, Intervals, link_of
from specodds.frequentist.intervals.secondary_minima import SecondaryMinima
from specodds.frequentist.lower_minimum import adopting_lower_minima
from specodds.inference import derived
from specodds.inference.luminosity import luminosity as band_luminosity
from specodds.inference.minimum import REAL_FALL
from specodds.inference.profile import Profile
from specodds.inference.result import recorded
from specodds.inference.simulation import check_simulations
from specodds.progress import stage

SIDE_BY_SIDE = ("uncertainty", "projection", "covariance")
METHODS = ("auto", *SIDE_BY_SIDE, "bootstrap", "neyman", "all")
_DEFAULT_SIMULATIONS = {"auto": 1000, "neyman": 1000, "bootstrap": 4000}
_TAIL, _MOST_BY_DEFAULT = 25, 10_000  # simulations beyond the level, and in all
_RUNAWAY = 1e3  # times the highest typical value
Band = tuple[float, float]


@recorded
@stage("finding intervals")
def errors(
    fit: AnyFit,
    parameters: str | Sequence[str] = (),
    *,
    level: float | None = None,
    sigma: float | None = None,
    method: str = "auto",
    flux: Band | Sequence[Band] | None = None,
    luminosity: Band | Sequence[Band] | None = None,
    cosmology: Any = None,
    distance: Any = None,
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
    takes any others. `luminosity` is a rest-frame band; see `Fit.luminosity` for `cosmology` and `distance`.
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
    count = _simulations(method, level, check_simulations(sims))
    wanted = [
        *fit.quantities,
        *quantities,
        *(derived.band_flux(fit.analysis, *band) for band in _bands(flux)),
        *(
            band_luminosity(fit.analysis, *band, cosmology=cosmology, distance=distance)
            for band in _bands(luminosity)
        ),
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

    def around(best: AnyFit, improvement: float) -> Intervals[AnyFit]:
        best = replace(_within_reach(best), seed=runner.seed, workers=runner.workers)
        minima = SecondaryMinima.of(Profile(best.problem, best.x, best.deviance, best.quantities))
        return _intervals(best, improvement, names, Methods(minima, method, level, count, bool(sims), runner))

    return adopting_lower_minima(fit.with_quantities(*unique), around)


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


def _simulations(method: str, level: float, sims: int | None) -> int:
    if method not in _DEFAULT_SIMULATIONS:
        return 0
    tail = (1 - level) / (2 if method == "bootstrap" else 1)
    count = sims or min(max(_DEFAULT_SIMULATIONS[method], math.ceil(_TAIL / tail)), _MOST_BY_DEFAULT)
    if count >= (least := least_simulations(tail)):
        return count
    if method == "auto" and sims is None:
        return 0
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
    return names or [name for name in varying if layout.parameters[name].is_listed] or varying


def _intervals(fit: AnyFit, improvement: float, names: list[str], methods: Methods) -> Intervals[AnyFit]:
    profile, method = methods.minima.profile, methods.method
    units = {name: fit.problem.layout.parameters[name].spec.unit for name in names}
    units |= {quantity.name: quantity.unit for quantity in fit.quantities}
    links = {name: link_of(profile, name) for name in units}
    targets = np.unique([link.index for link in links.values()])

    def by_name(method: str) -> MappingProxyType[str, Interval]:
        found = getattr(methods, method)(targets)
        known = {name: link for name, link in links.items() if link.index in found}
        return MappingProxyType({n: found[link.index].through(link, units[n]) for n, link in known.items()})

    # Projection comes first for every method: it finds lower minima, and judges the surface.
    found = by_name("projection")
    if method not in ("projection", "all") and not (found := by_name(method)):
        raise UntrustworthyError(
            "There is no covariance: the statistic does not curve upward in every direction, as happens on a "
            "bound or when the data do not constrain a parameter. Leave --method out, or fix that parameter."
        )
    return Intervals(
        fit,
        methods.level,
        method,
        MappingProxyType({name: found[name] for name in names}),
        MappingProxyType({quantity.name: found[quantity.name] for quantity in fit.quantities}),
        MappingProxyType({name: by_name(name) for name in SIDE_BY_SIDE if method == "all"}),
        improvement,
        tuple(remarks_on(found, method, improvement)),
        tuple(doubts_about(found, method, methods.level)),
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
