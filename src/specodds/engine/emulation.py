"""Replace a problem's foreign components by emulators: closely about a fit, or roughly on the way to one."""

import math
from copy import copy
from dataclasses import replace

import numpy as np

from specodds.arrays import Floats
from specodds.engine.atlas import Accuracy, Atlas
from specodds.engine.coordinates import Coordinates, straightening
from specodds.engine.emulator import Emulator, TrueFormula, true_type
from specodds.engine.problem import Problem
from specodds.engine.reduction import covariance_of
from specodds.engine.seen_counts import SeenCounts
from specodds.models.component_type import LEAST_ROOT, ComponentType
from specodds.models.convolved_terms import terms_of
from specodds.models.layout import Link
from specodds.models.model import Component
from specodds.progress import stage

_CLOSE = Accuracy(wanted=1e-4, needed=2e-3)  # a χ² of 1e-4 moves the statistic by about 0.02
_ROUGH = Accuracy(wanted=1e-5, needed=1e-4)  # for each count: errors of 0.3% and 1%
_RADIUS = 6.0  # σ of the central box, which then holds nearly every simulated fit
_WIDEST = 30.0  # factor each way, for a scale that the data do not constrain
_SNAP = 0.2  # of the box: it reaches on to a bound so near, as one of 1000 keV is to 100 in 1/kT
_RESOLVED = 0.1  # of a box's top: a width that stays above it is a scale, and does not act by its square
_NEAR = 4.0  # of the statistic above its minimum
_DETECTABLE = 10.0  # σ of a norm alone: a faint component is emulated well enough for that much of it


def foreign_components(problem: Problem) -> list[Component]:
    """Those whose formula is evaluated anew when a free parameter moves, and then the convolved terms."""
    return _single_components(problem) + _convolved_terms(problem)


def _single_components(problem: Problem) -> list[Component]:
    """What a foreign convolution acts on is emulated with it, as judging it alone takes many true calls."""
    models = [fold.evaluator.model for segment in problem.segments for fold in segment.folds]
    terms = (term for model in models for term in terms_of(model) if term.has_foreign_convolution)
    inside = {part.name for term in terms for part in term.model.components}
    parts = {part.name: part for model in models for part in model.components if part.name not in inside}
    foreign = (p for p in parts.values() if p.component_type.foreign and not p.component_type.convolves)
    return [part for part in foreign if _varies(problem, part)]


def _convolved_terms(problem: Problem, foreign_only: bool = False) -> list[Component]:
    """Each as one component, with any emulator that it has. A line under our own convolutions is quick."""
    parts: dict[str, Component] = {}
    evaluators = [fold.evaluator for segment in problem.segments for fold in segment.folds]
    grids = [(evaluator.spectrum, evaluator.grid) for evaluator in evaluators]
    for evaluator in evaluators:
        for term in terms_of(evaluator.model):
            quick = foreign_only or term.model.sources[0].component_type.support
            if term.name not in parts and (term.has_foreign_convolution or not quick):
                kind = term.true_type(problem.layout, grids)
                part = term.component(kind)
                if term.stand_in and isinstance(old := term.stand_in.formula, Emulator):
                    part = term.component(
                        _with(part, replace(old, true=replace(old.true, component_type=kind)))
                    )
                parts[term.name] = part
    return [part for part in parts.values() if _varies(problem, part)]


def _varies(problem: Problem, part: Component) -> bool:
    return any(link.index >= 0 for links in _links(problem, part) for link in links)


@stage("building emulators")
def roughly_emulated(problem: Problem) -> Problem:
    """Good enough to rank starting values all over their typical ranges, to which an emulator confines
    it. It is the problem itself where nothing quicker is."""
    layout, columns = problem.layout, []
    ranges = np.sort([*layout.typical, layout.start], axis=0)[[0, 2]]
    counts = sum(segment.statistic.information for segment in problem.segments)
    terms = _convolved_terms(problem, foreign_only=True)
    types = {term.name: term.component_type for term in terms}  # even a true term remembers its values
    for part in _single_components(problem) + terms:
        box = _span(problem, part, ranges)
        moving = (box[0] < box[1]) & [spec.role == "location" for spec in part.component_type.arguments]
        if not moving.any() and (seen := SeenCounts.of(problem, part, layout.start, alone=True)):
            start = _span(problem, part, layout.start[None])[:1]
            true = _true_formula(part, seen, box, start[0])
            accuracy = Accuracy(counts * _ROUGH.wanted, counts * _ROUGH.needed)
            true, merged = (
                true.with_thinning(start[0], true.points(box), seen, accuracy.wanted),
                true.merged(),
            )
            serves = (
                merged is not true and seen.misfit_to(true.at(start))(merged.at(start)) <= accuracy.wanted
            )
            if atlas := Atlas(merged if serves else true, seen, accuracy, true.corners).about(
                true.points(box)
            ):
                types[part.name] = _with(part, Emulator(true, atlas))
                columns += [
                    link.index for links in _links(problem, part) for link in links if link.index >= 0
                ]
            elif true.thinned:
                types[part.name] = replace(part.component_type, formula=true.binned, local=True)
    if not types:
        return problem
    confined, bounds = copy(layout), layout.bounds.copy()
    bounds[:, columns] = ranges[:, columns]
    confined.bounds = bounds
    return replace(problem.with_types(types), layout=confined)


@stage("building emulators")
def emulated_types(problem: Problem, x: Floats) -> dict[str, ComponentType]:
    """For each foreign component, a formula that is exact at `x` and, if its check passes, quick near it."""
    if not foreign_components(problem):
        return {}
    layout, visible = problem.layout, x.copy()
    norms = layout.columns_with("norm")
    with np.errstate(divide="ignore"):
        faintest = _DETECTABLE / np.sqrt(np.diag(problem.curvature(x[None]).fisher[0])[norms])
    visible[norms] = np.where(np.abs(x[norms]) < np.nan_to_num(faintest, posinf=0.0), faintest, x[norms])
    sigma = np.sqrt(np.diag(covariance_of(np.nan_to_num(problem.curvature(visible[None]).fisher[0]))))
    reach = _RADIUS * np.where(sigma > 0, sigma, np.inf)
    scales = (layout.bounds[0] > 0) & (reach > 0.5 * np.abs(x))
    far = np.maximum(np.ptp(layout.typical, axis=0), 3 * np.abs(x))
    with np.errstate(all="ignore"):
        by_factors = x * np.exp(np.outer([-1, 1], np.minimum(reach / x, math.log(_WIDEST))))
    near = np.clip(
        np.where(scales, by_factors, x + np.outer([-1, 1], np.minimum(reach, far))), *layout.bounds
    )
    types = {part.name: _emulated_type(problem, part, visible, near) for part in _single_components(problem)}
    problem = problem.with_types(types) if types else problem
    return types | {
        part.name: _emulated_type(problem, part, visible, near) for part in _convolved_terms(problem)
    }


def _emulated_type(problem: Problem, part: Component, x: Floats, near: Floats) -> ComponentType:
    box, at = _span(problem, part, near), _span(problem, part, x[None])
    exact_at = np.array([links[0].at(x) for links in _links(problem, part)])
    if isinstance(old := part.component_type.formula, Emulator) and _is_central(old, box, at):
        return _with(part, replace(old, exact_at=exact_at))
    if seen := SeenCounts.of(problem, part, x):
        true = _true_formula(part, seen, box, exact_at)
        roams = any(spec.role == "location" for spec in np.array(true.component_type.arguments)[true.varied])
        # A term of our own is quicker to compute at stray rows than to chart there.
        roams |= true.own_term is not None
        limits = true.points(_span(problem, part, problem.layout.bounds))
        limits[np.isnan(limits)] = -np.inf
        centre = true.points(at).mean(axis=0)
        covered = true.points(box)
        covered = np.where(np.abs(limits - covered) < _SNAP * np.ptp(covered, axis=0), limits, covered)
        true = true.with_thinning(exact_at, covered, seen, _CLOSE.wanted)
        if atlas := Atlas(true, seen, _CLOSE, true.corners).about(covered, centre, None if roams else limits):
            return _with(part, Emulator(true, atlas, exact_at))
    return true_type(part.component_type)


def ragged_components(problem: Problem) -> list[str]:
    """Those whose emulators average out their numerical noise."""
    emulators = {part.name: part.component_type.formula for part in foreign_components(problem)}
    return [n for n, own in emulators.items() if isinstance(own, Emulator) and own.atlas.accuracy.is_ragged]


def numerical_noise(problem: Problem, x: Floats) -> float:
    """The scatter of the true statistic about the emulated one, at points within 2 σ of the best fit."""
    covariance = covariance_of(np.nan_to_num(problem.curvature(x[None]).fisher[0]))
    sigma = np.sqrt(np.diag(covariance))
    steps = covariance[sigma > 0] / sigma[sigma > 0, None]  # each parameter moves, and the others follow
    points = np.clip(x + np.multiply.outer([-1, -0.5, 0.5, 1], steps), *problem.layout.bounds).reshape(
        -1, len(x)
    )
    heights = problem.value(np.vstack([x, points]))
    near = points[heights[1:] - heights[0] < _NEAR]
    return float(np.std(emulation_error(problem, np.vstack([x, near]))))


def unemulated(problem: Problem) -> Problem:
    types = {part.name: true_type(part.component_type) for part in foreign_components(problem)}
    return problem.with_types(types) if types else problem


def without_shells(problem: Problem) -> Problem:
    """For a few points far from the fit, at which the true formula is cheaper to call than to emulate."""
    types = {
        part.name: replace(kind, formula=replace(emulator, atlas=replace(emulator.atlas, boxes=[])))
        for part in foreign_components(problem)
        if isinstance(emulator := (kind := part.component_type).formula, Emulator)
    }
    return problem.with_types(types) if types else problem


def emulation_error(problem: Problem, x: Floats) -> Floats:
    """For each row, by how much the emulators raise the real data's statistic."""
    if not foreign_components(problem):
        return np.zeros(len(x))
    plain = replace(problem, segments=tuple(replace(segment, feature=None) for segment in problem.segments))
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(plain.value(x) - unemulated(plain).value(x), posinf=0.0, neginf=0.0)


def _with(part: Component, emulator: Emulator) -> ComponentType:
    return replace(part.component_type, formula=emulator, exact_formula=emulator.true.binned, local=True)


def _is_central(emulator: Emulator, box: Floats, at: Floats) -> bool:
    """Whether an emulator's central box still serves a fit: it holds the middle third of the fit's own."""
    true, (low, high) = emulator.true, emulator.atlas.boxes[0]
    if not ((box[0] < box[1]) == true.varied).all() or (at != true.values)[:, ~true.varied].any():
        return False
    middle = true.points(at)
    inner = middle + np.clip((true.points(box) - middle) / 3, (low - high) / 4, (high - low) / 4)
    return bool((inner[0] >= low).all() and (inner[1] <= high).all() and emulator.atlas.is_home(middle)[0])


def _true_formula(part: Component, seen: SeenCounts, box: Floats, centre: Floats) -> TrueFormula:
    varied = box[0] < box[1]
    plain = Coordinates(np.ones(varied.sum()), np.zeros(varied.sum()))
    true = TrueFormula(true_type(part.component_type), seen.edges, box[0], varied, plain)
    specs = part.component_type.arguments
    scales, squared = np.array([(spec.logarithmic, spec.squared) for spec in specs])[varied].T
    is_resolved = box[0, varied] > _RESOLVED * box[1, varied]
    scales, squared = scales | (squared & is_resolved), squared & ~is_resolved
    coordinates = straightening(true.merged(), box[:, varied], centre[varied], seen.shares, scales)
    coordinates.powers[squared], coordinates.shifts[squared] = 2.0, LEAST_ROOT  # see `Spec.squared`
    return replace(true, coordinates=coordinates)


def _links(problem: Problem, part: Component) -> list[list[Link]]:
    """For each argument of the formula, its link in each spectrum."""
    spectra = sorted({fold.evaluator.spectrum for segment in problem.segments for fold in segment.folds})
    return [[problem.layout.link(part, spec, n) for n in spectra] for spec in part.component_type.arguments]


def _span(problem: Problem, part: Component, box: Floats) -> Floats:
    """(2, arguments): the range that the formula's arguments take, in all spectra, for x in `box`."""
    values = np.array([[link.at(box) for link in links] for links in _links(problem, part)])
    return np.array([values.min(axis=(1, 2)), values.max(axis=(1, 2))])
