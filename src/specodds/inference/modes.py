"""The search for the modes of a likelihood, or of a posterior whose prior is a penalty: where to start, and
descents from many starts at once."""

from functools import partial
from typing import NamedTuple

import numpy as np

from specodds.arrays import Floats, spread_points
from specodds.engine.emulation import foreign_components
from specodds.engine.optimiser import QUICK, holding, minimise
from specodds.engine.per_bin import POISSON
from specodds.engine.problem import Problem
from specodds.engine.settling import HORIZON
from specodds.inference.metered import metered_terms
from specodds.models.layout import Layout
from specodds.models.placed import without_slopes

HOPELESS = 60.0
"""A minimum this far above the lowest matters at no confidence level."""
ROUGH = 0.1
"""A tolerance on the statistic that is enough to rank starts."""
_REVIVALS = 8  # trials for each parameter of a component that is switched off
_TEMPERATURES, _SHARES, _RETEMPERED = 8, (0.02, 0.5), 3  # that a continuum is tried with; and starts kept
_FIRST_ROUND = 7  # steps; each later round is as long as all before it
_LINE_SHARE = 0.02  # of a continuum's counts, with which a line starts


class Modes(NamedTuple):
    """Where each start has led, in the shape of the starts."""

    x: Floats
    value: Floats

    def lowest(self, count: int) -> "Modes":
        """The best `count` tries, lowest first."""
        order = np.argsort(self.value, axis=0, kind="stable")[:count]
        return Modes(
            np.take_along_axis(self.x, order[..., None], 0), np.take_along_axis(self.value, order, 0)
        )

    def distinct(self, apart: float) -> "Modes":
        """Of one search: lowest first, without the tries that end within `apart` of a lower one."""
        x, value = self.lowest(len(self.value))
        with np.errstate(invalid="ignore"):
            kept = np.r_[True, np.diff(value) > apart]
        return Modes(x[kept], value[kept])


def find_modes(
    problem: Problem,
    starts: Floats,
    observations: Floats | None = None,
    held: list[int] | None = None,
    bounds: Floats | None = None,
    tolerance: float = QUICK,
    steps: int = 450,
    within: float = HOPELESS,
) -> Modes:
    """Descend from (tries, free) `starts`, with the `held` columns kept where each start has them.

    A try is given up, and left where it is, once its pace will not bring it `within` reach of the lowest.
    With (tries, rows, free) starts, each row is a search of its own, in its own observation if it has one.
    """
    shape = starts.shape[:-1]
    x = np.array(starts, float, order="C").reshape(np.prod(shape), starts.shape[-1])
    value, active = np.full(len(x), np.inf), np.arange(len(x))
    rows = active % (1 if observations is None else len(observations))
    limits, done = holding(problem.layout, x, held or [], bounds), 0
    while len(active) and done < steps:
        length = min(max(done, _FIRST_ROUND), steps - done)
        found = minimise(problem, x[active], observations, rows[active], limits[:, active], tolerance, length)
        with np.errstate(invalid="ignore"):  # an impossible start neither falls nor goes on
            fall, done = value[active] - found.value, done + length
            at_this_pace = found.value - fall * min(steps - done, HORIZON) / length
        x[active], value[active] = found.x, found.value
        lowest = value.reshape(shape[0], -1).min(axis=0)
        hopeful = at_this_pace < lowest[active % len(lowest)] + within
        active = active[~found.converged & hopeful & (fall > tolerance)]
    return Modes(x.reshape(starts.shape), value.reshape(shape))


def values_across(low: float, high: float, fractions: Floats, logarithmic: bool = False) -> Floats:
    """Values at `fractions` of a range, which are taken by factors if it spans a decade."""
    by_factors = low > 0 and (logarithmic or high > 10 * low)
    return low * (high / low) ** fractions if by_factors else low + (high - low) * fractions


def is_simple(layout: Layout, roaming: list[int]) -> bool:
    """Whether a few trial points are enough to start a fit."""
    varied = layout.columns_with("shape", "width", "redshift") + roaming
    return len(layout.columns_with("norm", "linear", "flux")) <= 1 and len(varied) <= 2


def promising_starts(problem: Problem, observation: Floats, roaming: list[int]) -> Floats:
    """The best of many points across the parameters' typical ranges, and the user's own values.

    Of the locations, only the `roaming` ones are varied. Each further stage takes longer over fewer points.
    """
    layout = problem.layout
    amplitudes = layout.columns_with("norm", "linear", "flux")
    varied = layout.columns_with("shape", "width", "redshift") + roaming
    simple = is_simple(layout, roaming)
    count = 1 + (8 if simple else 24) * min(len(varied), 8)
    probes = np.vstack([layout.start, _scattered(layout, layout.start, varied, count - 1)])
    _match_counts(problem, probes, observation)
    if simple:
        ranked = Modes(probes, problem.value(probes, observation))
    else:
        shapes = [index for index in range(len(layout.free)) if index not in amplitudes]
        probes, value = find_modes(problem, probes, observation, shapes, tolerance=ROUGH, steps=4)
        kept = np.r_[0, 1 + np.argsort(value[1:])[: count // 3]]
        ranked = find_modes(problem, probes[kept], observation, tolerance=ROUGH, steps=6)
    return np.vstack([ranked.lowest(2 if simple else 8).x, *_users_starts(layout, ranked.x[0])])


def reviving_starts(problem: Problem, observation: Floats, x: Floats) -> Floats:
    """A component that a descent has switched off has no slope in its shape, so it is tried in others."""
    layout, trials = problem.layout, []
    for index, parameter in enumerate(layout.free):
        own = [i for i in layout.columns_of(parameter.component) if i != index]
        shapes = [i for i in own if layout.free[i].spec.role == "shape"]
        if shapes and x[index] == parameter.spec.vanishes_at:
            trials.append(_scattered(layout, x, shapes, _REVIVALS * len(shapes)))
    if not trials:
        return np.zeros((0, len(x)))
    return find_modes(problem, np.vstack(trials), observation, tolerance=ROUGH, steps=6).lowest(2).x


def retempered_starts(problem: Problem, observation: Floats, x: Floats) -> Floats:
    """One of several continua may fit better at another temperature, also one whose peak is below the band.
    Each is tried with a small share of the counts and a large one, and held until the others give way."""
    layout, found = problem.layout, [np.zeros((0, len(x)))]
    norms, lines = layout.columns_with("norm"), _lines(layout)
    continua = {layout.free[index].component for index in norms} - lines
    if len(continua) < 2 or foreign_components(problem):  # whose true calls are too dear
        return found[0]
    descend = partial(find_modes, problem, observations=observation, tolerance=ROUGH, steps=_FIRST_ROUND)
    shares, fractions = (part.ravel() for part in np.meshgrid(_SHARES, np.linspace(0, 1, _TEMPERATURES)))
    for index, parameter in enumerate(layout.free):
        if parameter.spec.is_thermal and parameter.component in continua and not parameter.spectrum:
            own = [i for i in norms if layout.free[i].component == parameter.component]
            trials, (low, high) = np.tile(x, (len(shares), 1)), layout.typical[:, index]
            trials[:, index] = values_across(max(low / 2, parameter.lower), high, fractions, True)
            totals = problem.total_counts(np.vstack([x, trials]))
            with np.errstate(all="ignore"):
                norm = shares * totals[0, 0] / totals[1:, 1:][:, own].sum(axis=1)
            trials[:, own] = np.nan_to_num(norm, posinf=0.0)[:, None]
            found.append(descend(descend(trials, held=[index]).x).distinct(ROUGH).x[:_RETEMPERED])
    return np.vstack(found)


def _lines(layout: Layout) -> set[str]:
    return {p.component for p in layout.parameters.values() if p.spec.role == "width"}


def _scattered(layout: Layout, x: Floats, columns: list[int], count: int) -> Floats:
    """Copies of x whose `columns` are spread over their typical ranges."""
    points = np.tile(x, (count, 1))
    for index, fractions in zip(columns, spread_points(count, len(columns)).T, strict=True):
        low, high = layout.typical[:, index]
        points[:, index] = values_across(low, high, fractions, layout.free[index].spec.logarithmic)
    return points


def _users_starts(layout: Layout, refined: Floats) -> list[Floats]:
    """If the user gave values: the point that they led to, and that point with them put back."""
    chosen = [parameter.chosen for parameter in layout.free]
    return [refined, np.where(chosen, layout.start, refined)] if any(chosen) else []


def _match_counts(problem: Problem, probes: Floats, observation: Floats) -> None:
    """Set the norms so that the terms share the observed counts, a line taking little."""
    layout = problem.layout
    scales = [i for i, p in enumerate(layout.free) if p.spec.role == "norm" or p.spec.name == "c0"]
    metered = metered_terms(problem)
    if not scales and not metered:
        return
    probes[:, layout.columns_with("norm", "linear")] = 0.0
    scales = [i for i in scales if not any(i in term.norms for term in metered)]
    net = 0.0
    for segment, bins in zip(problem.segments, problem.slices, strict=True):
        data, second = observation[0, :2, bins]
        levels = segment.statistic.levels
        bkg = levels.scale @ second if len(levels.scale) else 0.0
        net += max(data.sum() - bkg, 0.05 * np.abs(data).sum(), 0.5 * (segment.statistic.form == POISSON))
    lines = _lines(layout)
    shares = np.array([_LINE_SHARE if layout.free[i].component in lines else 1.0 for i in scales])
    for term in metered:
        term.match(probes, net / (len(metered) + shares.sum()), _LINE_SHARE)
    with without_slopes(set(range(len(layout.free))) - set(scales)):
        totals = problem.total_counts(probes)
    with np.errstate(all="ignore"):
        norms = np.maximum(net - totals[:, :1], 0.05 * net) * shares / shares.sum() / totals[:, 1:][:, scales]
    probes[:, scales] = np.nan_to_num(norms, nan=0.0, posinf=0.0, neginf=0.0)
    probes[:] = np.clip(probes, *layout.bounds)
