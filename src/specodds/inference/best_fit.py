"""The global minimum: starting values found from the data, and several descents."""

from typing import NamedTuple

import numpy as np

from specodds.arrays import Floats
from specodds.engine.analysis import Analysis
from specodds.engine.coarse import POOLING_MARGIN, StandIns, is_large, stand_ins
from specodds.engine.emulation import emulated_types, foreign_components, roughly_emulated
from specodds.engine.emulator import true_type
from specodds.engine.optimiser import PRECISE, QUICK, minimise
from specodds.engine.problem import Problem
from specodds.engine.settling import settle
from specodds.exceptions import InputError, UntrustworthyError
from specodds.inference.background_first import source_next, with_first_fit
from specodds.inference.converged import require_converged
from specodds.inference.gain_starts import gain_starts
from specodds.inference.locations import location_grid
from specodds.inference.modes import (
    HOPELESS,
    ROUGH,
    find_modes,
    is_simple,
    promising_starts,
    retempered_starts,
    reviving_starts,
)
from specodds.inference.relocation import relocated
from specodds.inference.sharp_features import sharp_starts
from specodds.models.component_type import ComponentType
from specodds.models.layout import Layout
from specodds.progress import stage

_LOCATION_TRIALS = 400  # at the most; a finer instrument's sharp features are found apart
_SHARP_TRIALS = 6
_RELOCATIONS = 3  # rounds over all features, at the most
_SAME_MODE = 3 * QUICK  # of the statistic, between the ends of two descents
_CONTENDING = 5.0  # of the statistic above the lowest, within which even a crawling descent goes on
_SMOOTH = 0.02  # of the statistic for each bin, by which a stand-in may differ
_PRIMINI_ROUNDS = 50
_ROUGH_MODES = 3
_EMULATIONS = 4  # a fit that moves on a smooth emulator is made exact again where it ends


class Settled(NamedTuple):
    analysis: Analysis
    problem: Problem
    x: Floats
    value: float


@stage("fitting")
def best_fit(analysis: Analysis, also_from: Floats | None = None) -> Settled:
    """Fit the real data. Primini's method changes the problem."""
    analysis = with_first_fit(analysis, _searched)
    problem = analysis.problem
    if analysis.first_fit:
        start = _staged_mode(analysis, also_from)
    else:
        start, types = _global_mode(problem, problem.observed, also_from, roam=True)
        if types:  # they serve again if the fit has not moved far since
            analysis, problem = analysis.with_types(types), problem.with_types(types)
    fit = settled(analysis, problem, start)
    if not any(segment.statistic.kind.iterated for segment in problem.segments):
        return fit
    for _ in range(_PRIMINI_ROUNDS):
        source = fit.problem.predict(fit.x[None])[0, 0]
        pairs = zip(problem.segments, problem.slices, strict=True)
        weighed = fit.problem.with_statistics(
            [s.statistic.with_model_variance(source[bins]) for s, bins in pairs]
        )
        before, found = weighed.value(fit.x[None])[0], minimise(weighed, fit.x[None], tolerance=PRECISE)
        fit = Settled(fit.analysis, weighed, found.x[0], float(found.value[0]))
        if before - fit.value < 10 * PRECISE:
            return fit
    raise UntrustworthyError("Primini's iteration did not settle. Use cstat, which it approximates.")


def settled(analysis: Analysis, problem: Problem, x: Floats) -> Settled:
    """The minimum nearest to `x`. Foreign components come back emulated about it, and exact at it."""
    for _ in range(_EMULATIONS):
        if types := emulated_types(problem, x):
            analysis, problem = analysis.with_types(types), problem.with_types(types)
        start, found = x, settle(problem, x[None], problem.observed)
        x, value = found.x[0], float(found.value[0])
        if not types or problem.value(start[None])[0] - value < QUICK:
            break
    require_converged(problem, found.converged)
    return Settled(analysis, problem, x, value)


def with_emulators(analysis: Analysis, like: Analysis | None = None) -> Analysis:
    """For a method that does not begin with a fit. Where `like` has the same foreign components, its
    emulators serve, so that their small errors cancel between the two."""
    if not (parts := foreign_components(analysis.problem)):
        return analysis
    types = {
        part.name: other.component_type
        for part in parts
        for other in (like.components if like else ())
        if true_type(other.component_type).formula is part.component_type.formula
        and other.settings == part.settings
    }
    return analysis.with_types(types) if len(types) == len(parts) else best_fit(analysis).analysis


def search_minimum(
    problem: Problem, observation: Floats, also_from: Floats | None = None, roam: bool = True
) -> tuple[Floats, float]:
    """The lowest minimum for one observation."""
    found = settle(problem, _global_mode(problem, observation, also_from, roam)[0][None], observation)
    require_converged(problem, found.converged)
    return found.x[0], float(found.value[0])


def _searched(problem: Problem, also_from: Floats | None = None) -> Floats:
    return _global_mode(problem, problem.observed, also_from, roam=True)[0]


def _staged_mode(analysis: Analysis, also_from: Floats | None) -> Floats:
    """From the background's first fit and the source's beside it, with everything free."""
    problem, x = analysis.problem, source_next(analysis, _searched)
    observed = problem.observed
    x, _ = _lowest_mode(problem, x[None] if also_from is None else np.vstack([x, also_from]), observed)
    return _lowest_mode(problem, np.vstack([x, reviving_starts(problem, observed, x)]), observed)[0]


def _global_mode(
    problem: Problem, observation: Floats, also_from: Floats | None, roam: bool
) -> tuple[Floats, dict[str, ComponentType]]:
    """A line, edge or break that the user placed starts there; others are tried across the band, if they may
    `roam`. With the mode come any emulators that were built for that."""
    layout = problem.layout
    roaming = [index for index in layout.columns_with("location") if roam and not _is_placed(layout, index)]
    plain = StandIns(problem, observation, problem, False)
    quick = plain if is_simple(layout, roaming) and not is_large(problem) else stand_ins(problem, observation)
    starts = _starts(quick.pooled, quick.pooled_observation, roaming)
    given = np.zeros((0, len(layout.free))) if also_from is None else also_from
    x, value = _lowest_mode(
        quick.smoothed, np.vstack([_descended(quick, starts, observation), given]), observation
    )
    gap = 0.0 if quick.smoothed is problem else abs(problem.value(x[None], observation)[0] - value)
    if quick.pooled is not problem and not (gap < _SMOOTH * problem.bins and np.isfinite(value)):
        # The model has finer structure than the merged energies hold.
        quick = quick._replace(smoothed=problem, resolved=False)
        x, value = _lowest_mode(problem, np.vstack([starts, given]), observation)
    elif quick.resolved and problem.value(layout.start[None], observation)[0] < value + POOLING_MARGIN:
        # The user's values may be those of a minimum that is too slight to survive pooling.
        x, value = _lowest_mode(problem, np.vstack([x, layout.start]), observation)
    if not np.isfinite(value):
        raise InputError(
            f"The model cannot describe {problem.segments[0].name}: at every start it is undefined, or "
            "expects nothing in a bin that has counts. Add a continuum, free its norm, or narrow --range."
        )
    for index in layout.columns_with("gain"):
        if len(shifted := gain_starts(quick.smoothed, observation, x, index)):
            x, value = _lowest_mode(quick.smoothed, np.vstack([x, shifted]), observation)
    if types := emulated_types(problem, x) if roaming else {}:
        quick = stand_ins(problem.with_types(types), observation)
    unmoved = 0  # features that have been tried elsewhere since the fit last improved
    for index in roaming * _RELOCATIONS:
        grid = location_grid(problem, index, 1.0, _LOCATION_TRIALS)
        scanned = _descended(quick, relocated(*quick[:2], x, index, grid), observation)
        sharp = sharp_starts(problem, x, observation, index, grid, _SHARP_TRIALS)
        before = value
        if len(scanned) or len(sharp):
            x, value = _lowest_mode(quick.smoothed, np.vstack([x, scanned, sharp]), observation)
        unmoved = 1 if value < before - ROUGH else unmoved + 1
        if unmoved == len(roaming):
            break
    others = np.vstack([reviving_starts(*quick[:2], x), retempered_starts(*quick[:2], x)])
    if len(revived := _descended(quick, others, observation)):
        x, _ = _lowest_mode(quick.smoothed, np.vstack([x, revived]), observation)
    return x, types


def _descended(quick: StandIns, starts: Floats, observation: Floats) -> Floats:
    """The minima to which `starts` lead in the pooled problem, if that resolves lines. Left out are only
    those that both it and the full problem put far above the lowest."""
    if not (quick.resolved and len(starts)):
        return starts
    modes = find_modes(quick.pooled, starts, quick.pooled_observation, within=_CONTENDING)
    x, value = modes.distinct(_SAME_MODE)
    if len(x) == 1:
        return x
    full = quick.smoothed.value(x, observation)
    return x[(value <= value[0] + POOLING_MARGIN) | (full <= full.min() + POOLING_MARGIN)]


def _starts(problem: Problem, observation: Floats, roaming: list[int]) -> Floats:
    """True calls of a foreign component are kept for the few distinct minima of its rough emulator."""
    rough = roughly_emulated(problem)
    starts = promising_starts(rough, observation, roaming)
    if rough is problem:
        return starts
    x, value = find_modes(rough, starts, observation).distinct(ROUGH)
    return x[value <= value[0] + HOPELESS][:_ROUGH_MODES]


def _lowest_mode(problem: Problem, starts: Floats, observation: Floats) -> tuple[Floats, float]:
    (x,), (value,) = find_modes(problem, starts, observation, within=_CONTENDING).lowest(1)
    return x, value


def _is_placed(layout: Layout, index: int) -> bool:
    parameter, (low, high) = layout.free[index], layout.band
    return parameter.placed and low / 2 <= parameter.value / parameter.stretch <= high * 2
