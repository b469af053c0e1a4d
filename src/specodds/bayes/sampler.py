"""The proposal from which both an evidence and a posterior are sampled.

It starts from the modes and from a table over each line's location, is searched for what those miss, and is
then adapted. It is frozen before any draw that counts is made.
"""

from collections import Counter
from itertools import combinations, permutations

import numpy as np

from specodds.arrays import Floats, spread_points
from specodds.bayes.adaptation import GOOD, POOR, Adaptation, Target, mixture_like
from specodds.bayes.density import Density
from specodds.bayes.location import Feature, LocationProposal
from specodds.bayes.metropolis import anneal
from specodds.bayes.proposals import Blend, Draws, FromPrior, Mixture, Proposal
from specodds.bayes.weights import log_mean, normalised
from specodds.engine.emulation import foreign_components
from specodds.engine.optimiser import holding, minimise
from specodds.engine.parallel import Runner
from specodds.engine.reduction import covariance_of
from specodds.progress import stage

_NEGLIGIBLE = 12.0  # a mode this far below the best in ln Z is left out
_SHARP_GAIN = 15.0  # ln L above which a line's peak may be narrower than a cell
_MOST_FEATURES, _MOST_EXCHANGED = 6, 3
_SEEN = 6.0  # σ from zero, beyond which a component is not taken to fade away
_LOOSE, _NODES = 100.0, 8  # σ in a prior's range, within which it is profiled, and at how many points
_FROM_PRIOR = 0.01  # share of the first draws, which bounds their weights
_MISSED = 3.0  # ln of a weight, over the mean, that shows a proposal to be too thin


@stage("adapting a proposal")
def adapted_proposal(
    density: Density, runner: Runner, purpose: str, goal: float = GOOD, wary: bool = False
) -> Adaptation:
    """The whole prior is searched if the draws stay poor, or if a component may fade away: one that is
    faint, or if `wary` any that the model can spare."""
    rng = runner.rng(f"{purpose}: proposal")
    first = _first_proposal(density, rng)
    tables = location_tables(first)
    summed = min(tables, key=lambda table: table.obvious).feature.amplitude if tables else None

    def may_fade(trial: Draws) -> bool:
        return _has_spare_part(density, summed) and (wary or _has_faint_part(density, summed, trial))

    target = Target(density, density.best, list(range(density.size)))
    adaptation = Adaptation(first, target, rng)
    if not may_fade(adaptation.trial):
        if adaptation.trial.efficiency < goal and (
            ridges := _missed_ridges(density, first, adaptation.trial)
        ):
            adaptation = Adaptation(first.with_part(ridges, 0.4), target, rng)
        trial = adaptation.improve(goal).trial
        if trial.efficiency > POOR and not may_fade(trial):
            return adaptation
    # The mass may lie far from every peak, where no weight would give its absence away.
    searched = adaptation.proposal.with_part(mixture_like(anneal(density, runner), density.box, rng), 0.6)
    return Adaptation(searched, target, rng).improve(goal)


def location_tables(proposal: Blend) -> list[LocationProposal]:
    """The parts that sum over the location of a line or edge."""
    return [part for part in proposal.parts if isinstance(part, LocationProposal)]


def _first_proposal(density: Density, rng: np.random.Generator) -> Blend:
    density.require_resolved()
    features = _summed_features(density)
    anchors = _arrangements(density, features)
    built = (LocationProposal.build(density, feature, rng, at) for at in anchors for feature in features)
    tables = [table for table in built if table]
    parts: list[Proposal] = [*tables] or [find_peaks(density)]
    if tables:
        tops = [table.peaks[np.argsort(-table.log_masses)[:4]] for table in tables]
        bare = tops[0][:1].copy()
        bare[:, [feature.amplitude for feature in features]] = 0.0
        starts = np.clip(np.vstack([*tops, anchors]), *density.bounds)
        if density.log_likelihood(starts).max() > density.log_likelihood(bare)[0] + _SHARP_GAIN:
            parts.append(_laplace_mixture(density, starts))
    share = _FROM_PRIOR / (10 if foreign_components(density.problem) else 1)  # each is then a true call
    return Blend(tuple(parts), np.full(len(parts), 1 / len(parts))).with_part(FromPrior(density), share)


def _missed_ridges(density: Density, proposal: Blend, trial: Draws) -> Mixture | None:
    """Components along the profiles of the posterior, if `proposal` is too thin somewhere on them.

    Where a parameter loses its meaning, as an index does when its break leaves the band, a ridge runs to the
    prior's end. Draws would reach that too seldom to learn of it, or to show it in their scatter.
    """
    summed = [column for table in location_tables(proposal) for column in table.feature.columns]
    x = _profiles(density, summed)
    t = np.clip(density.to_t(x), *density.box)
    height = density.log_density(t)
    if not (height > proposal.log_density(t) + log_mean(trial.log_weights).value + _MISSED).any():
        return None
    precision = density.peak_precision(x)
    log_mass = height - 0.5 * np.linalg.slogdet(precision)[1]
    return Mixture(normalised(0.3 * log_mass), t, covariance_of(precision))  # far ends get draws too


def _profiles(density: Density, summed: list[int]) -> Floats:
    """The mode, and the fits nearly as good in which a loose parameter is held at points across its prior."""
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
        height = density.log_density(np.clip(density.to_t(x), *density.box))
        x = x[height >= height.max() - _NEGLIGIBLE]
    return x


def _has_spare_part(density: Density, summed: int | None) -> bool:
    """Whether the model has a component to spare, besides the line whose amplitude is in column `summed`."""
    free = density.layout.free
    sizes = Counter(parameter.component for parameter in free)
    fading = {
        p.component
        for p in free
        if p.spec.role == "norm" or (p.spec.vanishes_at is not None and sizes[p.component] > 1)
    }
    return len(fading - {None if summed is None else free[summed].component}) > 1


def _has_faint_part(density: Density, summed: int | None, draws: Draws) -> bool:
    """Whether another component is so weakly seen that the posterior may reach to where it vanishes."""
    columns = [
        index
        for index, parameter in enumerate(density.layout.free)
        if parameter.spec.vanishes_at == 0 and parameter.spec.name != "nH" and index != summed
    ]
    x, weights = density.to_x(np.clip(draws.t, *density.box))[:, columns], normalised(draws.log_weights)
    mean = weights @ x
    return bool((mean**2 < _SEEN**2 * (weights @ (x - mean) ** 2)).any())


def find_peaks(density: Density) -> Mixture:
    """The modes that are reached from the best fit and from points across the prior, highest first."""
    count = 8 + 4 * density.size if density.size > 3 else 8
    starts = np.vstack([density.best, density.to_x(density.from_unit(spread_points(count, density.size)))])
    return _laplace_mixture(density, starts)


def unsearched_locations(density: Density, summed: bool) -> tuple[list[int], list[int]]:
    """Columns of the locations that are not summed over, and of those that are not exchanged."""
    features = _summed_features(density) if summed else []
    overlapping = _overlapping(density, features)
    covered = {index for feature in features for index in feature.coordinates}
    left = [index for index in density.layout.columns_with("location") if index not in covered]
    return left, [feature.coordinates[0] for feature in overlapping] * (len(overlapping) > _MOST_EXCHANGED)


def _summed_features(density: Density) -> list[Feature]:
    """The features that can move, and one that cannot, whose amplitude still gains from a table."""
    found = Feature.find_all(density)
    moving = [feature for feature in found if feature.moves(density)]
    return moving[:_MOST_FEATURES] + [feature for feature in found if feature not in moving][:1]


def _overlapping(density: Density, features: list[Feature]) -> list[Feature]:
    """The features whose location priors overlap another's, so that either could explain one bump."""
    locations = density.layout.columns_with("location")
    placed = [
        feature for feature in features if feature.moves(density) and feature.coordinates[0] in locations
    ]
    windows = {f: density.priors[f.coordinates[0]].quantile(np.array([1e-4, 1 - 1e-4])) for f in placed}
    pairs = [
        (a, b)
        for a, b in combinations(placed, 2)
        if windows[a][0] < windows[b][1] and windows[b][0] < windows[a][1]
    ]
    return [feature for feature in placed if any(feature in pair for pair in pairs)]


def _arrangements(density: Density, features: list[Feature]) -> Floats:
    """The best fit, and the fits nearly as good in which overlapping features have changed places."""
    overlapping = _overlapping(density, features)
    if not 2 <= len(overlapping) <= _MOST_EXCHANGED:
        return density.best[None]
    starts = []
    for order in list(permutations(overlapping))[1:]:
        x = density.best.copy()
        for taker, giver in zip(overlapping, order, strict=True):
            for to, source in zip(taker.columns, giver.columns, strict=False):
                if density.layout.free[to].spec.role == density.layout.free[source].spec.role:
                    x[to] = density.best[source]
        starts.append(x)
    fits = np.vstack([density.best, density.modes(np.array(starts)).x])
    heights = density.log_likelihood(fits)
    return fits[heights >= heights[0] - 2 * _NEGLIGIBLE]


def _laplace_mixture(density: Density, starts: Floats) -> Mixture:
    """A component for each distinct mode that the starts lead to, if it holds some of the evidence."""
    modes = density.modes(starts).x
    t = np.clip(density.to_t(modes), *density.box)
    height = density.log_density(t)
    if (possible := np.isfinite(height)).any():  # a start where the model is impossible goes nowhere
        modes, t, height = modes[possible], t[possible], height[possible]
    precision = density.peak_precision(modes)
    log_mass = height - 0.5 * np.linalg.slogdet(precision)[1]
    kept: list[int] = []
    for index in np.argsort(-height):
        apart = all((t[index] - t[other]) @ precision[other] @ (t[index] - t[other]) > 2 for other in kept)
        if not kept or (apart and len(kept) < 5 and log_mass[index] > log_mass[kept].max() - _NEGLIGIBLE):
            kept.append(int(index))
    shares = normalised(np.nan_to_num(log_mass[kept], neginf=-1e9)) + 0.05
    return Mixture(shares / shares.sum(), t[kept], covariance_of(precision[kept]))
