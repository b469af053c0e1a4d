"""The proposal from which both an evidence and a posterior are sampled.

It starts from the modes and from a table over each line's location, is searched for what those miss, and is
then adapted. It is frozen before any draw that counts is made.
"""

import math
from collections import Counter
from collections.abc import Callable
from itertools import permutations
from typing import NamedTuple

import numpy as np

from specodds.arrays import Floats, spread_points
from specodds.bayes.adaptation import GOOD, Adaptation, Target, mixture_like
from specodds.bayes.breaks import BreakScan, break_columns
from specodds.bayes.density import Density
from specodds.bayes.features import NEGLIGIBLE, Feature, firm_features, overlapping
from specodds.bayes.location import LocationProposal, Table, summing_parts
from specodds.bayes.metropolis import anneal
from specodds.bayes.proposals import Blend, Draws, FromPrior, Mixture, Proposal
from specodds.bayes.ridge import Ridge
from specodds.bayes.tracing import trace_ridge
from specodds.bayes.weights import log_mean, normalised
from specodds.engine.emulation import foreign_components
from specodds.engine.optimiser import holding, minimise
from specodds.engine.parallel import Runner
from specodds.engine.reduction import covariance_of
from specodds.progress import stage

_SHARP_GAIN = 15.0  # ln L above which a line's peak may be narrower than a cell
_MOST_EXCHANGED, _MOST_MODES = 3, 8
_RELABELLED = 0.1  # ln L within which a fit with features exchanged is the same fit
_SEEN = 6.0  # σ from zero, beyond which a component is not taken to fade away
_LOOSE, _NODES = 100.0, 8  # σ in a prior's range, within which it is profiled, and at how many points
_FROM_PRIOR = 0.01  # share of the first draws, which bounds their weights
_BENT = 0.3  # an efficiency below which a ridge is worth tracing
_MISSED = 3.0  # ln of a weight, over the mean, that shows a proposal to be too thin


class Start(NamedTuple):
    """A first proposal, and what need not be searched for after it."""

    proposal: Blend
    covered: list[Feature]
    """The features that it has a table for, and those that the data hold firmly in place."""
    has_ridges: bool = False
    has_plateaus: bool = False
    ridge: Ridge | None = None


@stage("adapting a proposal")
def adapted_proposal(
    density: Density,
    runner: Runner,
    purpose: str,
    goal: Callable[[Target], float] = lambda _: GOOD,
    wary: bool = False,
    start: Start | None = None,
) -> Adaptation:
    """The whole prior is searched if the draws stay poor, or if a component may fade away: one that is
    faint, or if `wary` any that the model can spare."""
    rng = runner.rng(f"{purpose}: proposal")
    first, covered, has_ridges, has_plateaus, ridge = start or _first_proposal(density, rng)
    has_spare_part = not has_plateaus and _has_spare_part(density, covered)

    def may_fade(trial: Draws) -> bool:
        return has_spare_part and (wary or has_faint_part(density, covered, trial))

    adaptation = Adaptation(first, Target.whole(density, ridge), rng)
    if break_columns(density):
        adaptation = _with_breaks(adaptation)
    if not may_fade(adaptation.trial):
        if adaptation.trial.efficiency < goal(adaptation.target) and not has_ridges:
            adaptation = _with_ridges(adaptation)
        trial = adaptation.improve(goal(adaptation.target)).trial
        is_explained = has_ridges or adaptation.target.ridge is not None
        if (is_explained or trial.efficiency > adaptation.poor) and not may_fade(trial):
            return adaptation
    # The mass may lie far from every peak, where no weight would give its absence away.
    searched = adaptation.proposal.with_part(mixture_like(anneal(density, runner), density.box, rng), 0.6)
    return Adaptation(searched, adaptation.target, rng).improve(goal(adaptation.target))


def _with_ridges(adaptation: Adaptation) -> Adaptation:
    """With the ridge through the mode straightened, if that helps; and with any other that is missed."""
    density, first, rng = adaptation.target.density, adaptation.first, adaptation.rng
    parts = summing_parts(first)[:1]
    summed = [index for part in parts for table in part.tables for index in table.feature.columns]
    if adaptation.trial.efficiency < _BENT and not parts and (traced := trace_ridge(density)):
        target = Target.whole(density, traced.ridge)
        tried = Adaptation(first.with_part(target.along(traced), 0.85), target, rng)
        # Draws that never reach the ridge can overlap well with the little that they see.
        found = log_mean(tried.trial.log_weights).value - log_mean(adaptation.trial.log_weights).value
        if tried.trial.overlap * math.exp(np.clip(found, 0, 3)) > 1.3 * adaptation.trial.overlap:
            adaptation = tried
    return _with_missed(adaptation, fits_along_ridges(density, summed))


def _with_breaks(adaptation: Adaptation) -> Adaptation:
    """With the other places of a break that the proposal misses, and the lines' places there."""
    scan, first, trial = BreakScan.of(adaptation.target.density), adaptation.first, adaptation.trial
    for tables, fits in scan.with_lines_moved(log_mean(trial.log_weights).value):
        if missed := missed_at(tables[0].density, adaptation.first, trial, fits):
            first = first.with_part(LocationProposal.around(tables, None), 0.2).with_part(missed, 0.2)
    if first is not adaptation.first:
        adaptation = Adaptation(first, adaptation.target, adaptation.rng)
    return _with_missed(adaptation, scan.good_fits())


def _with_missed(adaptation: Adaptation, fits: Floats) -> Adaptation:
    first, target = adaptation.first, adaptation.target
    if missed := missed_at(target.density, first, adaptation.trial, fits):
        part = (target.straightened(missed.inside(target.box)), 0.15) if target.ridge else (missed, 0.4)
        return Adaptation(first.with_part(*part), target, adaptation.rng)
    return adaptation


def _first_proposal(density: Density, rng: np.random.Generator) -> Start:
    density.require_resolved()
    features = Feature.find_all(density)
    # A lone feature keeps its table, as the fit may have left the search for its location to that.
    is_lone = len(features) == 1 and not density.labelled
    firm = [] if is_lone else firm_features(density, features)
    anchors = _arrangements(density, features)
    parts: list[Proposal] = []
    peaks = [anchors]
    for anchor in anchors:
        # In another arrangement it may be another feature that lies on the faint bump.
        unsure = [f for f in features if f not in firm or (len(anchors) > 1 and len(firm) < len(features))]
        scanned = [table for feature in unsure if (table := Table.scan(density, feature, anchor))]
        peaks += [sharp_peaks(table) for table in scanned]
        if tables := [table for table in scanned if is_lone or not table.is_firm]:
            parts += _sums_over(tables, anchor, rng)
    if not parts and (is_lone or not any(feature.moves(density) for feature in features)):
        parts.append(find_peaks(density))
    elif not parts or len(np.vstack(peaks)) > len(anchors):
        parts.append(Target.whole(density).straightened(laplace_mixture(density, np.vstack(peaks))))
    return Start(defended(density, parts, np.ones(len(parts))), features)


def _sums_over(tables: list[Table], anchor: Floats, rng: np.random.Generator) -> list[LocationProposal]:
    """Each feature roams while the others stay; and those whose priors overlap share all their bumps."""
    density, apart = tables[0].density, LocationProposal.around(tables, rng)
    rivals = overlapping(density, [table.feature for table in tables])
    shared = [among_rivals(table, rivals, anchor) if table.feature in rivals else table for table in tables]
    return [apart, apart.with_tables(shared)] if rivals else [apart]


def among_rivals(table: Table, rivals: list[Feature], anchor: Floats) -> Table:
    """The table of a feature that may lie on the bump of any of its `rivals`, or leave its own to them."""
    absent = [feature for feature in rivals if feature != table.feature]
    return (Table.scan(table.density, table.feature, anchor, absent) or table).capped()


def sharp_peaks(table: Table) -> Floats:
    """The fits in the best cells, if the feature is so strong that its peak may be narrower than one."""
    return table.best_fits(4 if table.cells.gain.max() > _SHARP_GAIN else 0)


def defended(density: Density, parts: list[Proposal], sizes: Floats) -> Blend:
    """The parts, with shares in proportion to their `sizes`, and a few draws from the prior."""
    share = _FROM_PRIOR / (10 if foreign_components(density.problem) else 1)  # each is then a true call
    return Blend(tuple(parts), sizes / sizes.sum()).with_part(FromPrior(density), share)


def missed_at(density: Density, proposal: Blend, trial: Draws, x: Floats) -> Mixture | None:
    """A component at each of these fits, if `proposal` is too thin at any."""
    t = np.clip(density.to_t(x), *density.box)
    height = density.log_density(t)
    if not (height > proposal.log_density(t) + log_mean(trial.log_weights).value + _MISSED).any():
        return None
    precision = density.peak_precision(x)
    log_mass = height - 0.5 * np.linalg.slogdet(precision)[1]
    return Mixture(normalised(0.3 * log_mass), t, covariance_of(precision))  # far ends get draws too


def fits_along_ridges(density: Density, summed: list[int]) -> Floats:
    """The mode, and the fits nearly as good in which a loose parameter is held at points across its prior.

    Where a parameter loses its meaning, as an index does when its break leaves the band, a ridge runs to the
    prior's end. Draws would reach that too seldom to learn of it, or to show it in their scatter.
    """
    x = np.clip(density.nearest_mode, *density.bounds)[None]
    nodes = density.from_unit(np.outer((np.arange(_NODES) + 0.5) / _NODES, np.ones(density.size)))
    least_sigma = np.ptp(nodes, axis=0) / _LOOSE
    least_sigma[[*summed, *density.layout.columns_with("norm")]] = np.inf
    for _ in range(2):  # one parameter's profile leads to where another comes loose
        sigmas = np.sqrt(np.diagonal(covariance_of(density.peak_precision(x)), axis1=1, axis2=2))
        starts, bounds = [], []
        for column in np.flatnonzero(sigmas.max(axis=0) > least_sigma).tolist():
            loosest = sigmas[:, column].argmax()
            least_sigma[column] = 2 * sigmas[loosest, column]
            starts.append(np.where(np.arange(density.size) == column, density.to_x(nodes), x[loosest]))
            bounds.append(holding(density.layout, starts[-1], [column], density.bounds))
        if not starts:
            break
        held = np.hstack(bounds)
        x = np.r_[x, minimise(density.penalised, np.vstack(starts), bounds=held, tolerance=0.1, steps=12).x]
        height = density.height_of_fits(x)
        x = x[height >= height.max() - NEGLIGIBLE]
    return x


def _has_spare_part(density: Density, covered: list[Feature]) -> bool:
    """Whether the model has a component to spare, besides the `covered` features."""
    free = density.layout.free
    sizes = Counter(parameter.component for parameter in free)
    fading = {
        p.component
        for p in free
        if p.spec.role == "norm" or (p.spec.vanishes_at is not None and sizes[p.component] > 1)
    }
    return len(fading - {free[feature.amplitude].component for feature in covered}) > 1


def has_faint_part(density: Density, covered: list[Feature], draws: Draws) -> bool:
    """Whether another component is so weakly seen that the posterior may reach to where it vanishes."""
    amplitudes = [feature.amplitude for feature in covered]
    columns = [
        index
        for index, parameter in enumerate(density.layout.free)
        if parameter.spec.vanishes_at == 0 and parameter.spec.name != "nH" and index not in amplitudes
    ]
    x, weights = density.to_x(np.clip(draws.t, *density.box))[:, columns], normalised(draws.log_weights)
    mean = weights @ x
    return bool((mean**2 < _SEEN**2 * (weights @ (x - mean) ** 2)).any())


def find_peaks(density: Density) -> Mixture:
    """The modes that are reached from the best fit and from points across the prior, highest first."""
    kinds = len({(parameter.component, parameter.spec.name) for parameter in density.layout.free})
    count = 8 + 4 * kinds if density.size > 3 else 8
    starts = np.vstack([density.best, density.to_x(density.from_unit(spread_points(count, density.size)))])
    return laplace_mixture(density, starts)


def unsearched_locations(density: Density) -> tuple[list[int], list[int]]:
    """Columns of the locations that are not scanned, and of those that are not exchanged."""
    features = Feature.find_all(density)
    rivals = [] if density.labelled else overlapping(density, features)
    covered = {index for feature in features for index in feature.coordinates} | {*break_columns(density)}
    left = [index for index in density.layout.columns_with("location") if index not in covered]
    return left, [feature.coordinates[0] for feature in rivals] * (len(rivals) > _MOST_EXCHANGED)


def _arrangements(density: Density, features: list[Feature]) -> Floats:
    """The best fit, and the fits nearly as good in which overlapping features have changed places."""
    rivals = overlapping(density, features)
    if not 2 <= len(rivals) <= _MOST_EXCHANGED:
        return density.best[None]
    starts = []
    for order in list(permutations(rivals))[1:]:
        x = density.best.copy()
        for taker, giver in zip(rivals, order, strict=True):
            to, source = taker.shared_columns(giver, density)
            x[to] = density.best[source]
        starts.append(x)
    fits = np.vstack([density.best, density.modes(np.array(starts)).x])
    heights = density.log_likelihood(fits)
    is_copy = np.r_[False, np.abs(heights[1:] - heights[0]) < _RELABELLED]
    return fits[(heights >= heights[0] - 2 * NEGLIGIBLE) & ~(is_copy & density.labelled)]


def laplace_mixture(density: Density, starts: Floats) -> Mixture:
    """A component for each distinct mode that the starts lead to, if it holds some of the evidence."""
    modes = density.modes(np.clip(starts, *density.bounds)).x
    t = np.clip(density.to_t(modes), *density.box)
    height = density.log_density(t)
    if (possible := np.isfinite(height)).any():  # a start where the model is impossible goes nowhere
        modes, t, height = modes[possible], t[possible], height[possible]
    precision = density.peak_precision(modes)
    log_mass = height - 0.5 * np.linalg.slogdet(precision)[1]
    kept: list[int] = []
    for index in np.argsort(-height):
        apart = all((t[index] - t[other]) @ precision[other] @ (t[index] - t[other]) > 2 for other in kept)
        if not kept or (
            apart and len(kept) < _MOST_MODES and log_mass[index] > log_mass[kept].max() - NEGLIGIBLE
        ):
            kept.append(int(index))
    shares = normalised(np.nan_to_num(log_mass[kept], neginf=-1e9)) + 0.05
    return Mixture(shares / shares.sum(), t[kept], covariance_of(precision[kept])).inside(density.box)
