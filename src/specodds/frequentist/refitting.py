"""From one fit to a nearby one: with a changed model, or a background that may hold the model's lines."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from specodds.arrays import read_only
from specodds.engine.analysis import Analysis
from specodds.engine.emulation import foreign_components
from specodds.engine.optimiser import PRECISE
from specodds.engine.problem import Problem
from specodds.engine.settling import settle
from specodds.inference.best_fit import settled
from specodds.inference.converged import require_converged
from specodds.inference.minimum import AnyMinimum
from specodds.models import Model

_INTERIM = 1e-5  # of the statistic, which places a parameter to 0.003 σ


def refitted(
    fit: AnyMinimum, model: Model, start: Mapping[str, float], *, interim: bool = False
) -> AnyMinimum:
    """The nearest minimum of `model`, by the very statistics of `fit`. Parameters that are not in `start`
    begin where the model has them. An `interim` fit, whose last digits nobody is shown, need not converge."""
    analysis = replace(fit.analysis, model=model)
    problem = analysis.problem.with_statistics([segment.statistic for segment in fit.problem.segments])
    return _settled(fit, analysis, problem, start, interim)


def allowing_background_lines(fit: AnyMinimum) -> AnyMinimum:
    """The fit with a background that may hold each of the model's lines, however faint they are.

    The interval of a line's flux needs that. A statistic that is compared between models cannot have it.
    """
    energies = []
    for part in fit.analysis.named_model.components:
        links = {spec.role: fit.problem.layout.link(part, spec, 0) for spec in part.component_type.parameters}
        if {"location", "width"} <= links.keys():
            stretch = fit.problem.layout.frame(part, 0).stretch(fit.x)
            energies.append(float(links["location"].at(fit.x) / stretch))
    if not energies or not any(spectrum.background for spectrum in fit.analysis.spectra):
        return fit
    analysis = replace(fit.analysis, background_lines=tuple(energies))
    pairs = zip(analysis.problem.segments, fit.problem.segments, strict=True)
    if all(np.array_equal(new.statistic.levels.edges, old.statistic.levels.edges) for new, old in pairs):
        return fit
    return _settled(fit, analysis, analysis.problem, fit.parameters)


def _settled(
    fit: AnyMinimum, analysis: Analysis, problem: Problem, start: Mapping[str, float], interim: bool = False
) -> AnyMinimum:
    x = np.array([[start.get(parameter.name, parameter.value) for parameter in problem.layout.free]])
    # Emulators are made anew only where the descent ends.
    found = settle(problem, x, problem.observed, tolerance=_INTERIM if interim else PRECISE)
    require_converged(problem, np.isfinite(found.value) if interim else found.converged)
    best, deviance = found.x[0], float(found.value[0])
    if foreign_components(problem) and not interim:
        analysis, problem, best, deviance = settled(analysis, problem, best)
    return replace(fit, analysis=analysis, problem=problem, x=read_only(best), deviance=deviance)
