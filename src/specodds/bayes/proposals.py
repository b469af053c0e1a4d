"""A distribution to draw from that is close to a posterior, and has heavier tails."""

from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np

from specodds.arrays import Floats, spread_points
from specodds.bayes.density import Density
from specodds.bayes.location import Feature, LocationProposal
from specodds.bayes.mixture import Mixture, Proposal, adapt, log_sum_exp, normalised
from specodds.engine.reduction import covariance_of

_NEGLIGIBLE = 12.0  # a mode this far below the best in ln Z is left out
_SHARP_GAIN = 15.0  # ln L above which a line's peak may be narrower than a cell
_MOST_FEATURES, _MOST_EXCHANGED = 6, 3
_SHARE_DRAWS = 2000


@dataclass(frozen=True, eq=False)
class Blend:
    """Several proposals, each drawn from with its share."""

    parts: tuple[Proposal, ...]
    shares: Floats

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        pairs = zip(self.parts, rng.multinomial(count, self.shares), strict=True)
        return rng.permutation(np.concatenate([part.draw(rng, n) for part, n in pairs]))

    def log_parts(self, t: Floats) -> Floats:
        """(parts, rows): the density of each, without its share."""
        return np.array([part.log_density(t) for part in self.parts])

    def log_density(self, t: Floats) -> Floats:
        return log_sum_exp(np.log(self.shares)[:, None] + self.log_parts(t))


@dataclass(frozen=True, eq=False)
class FromPrior:
    density: Density

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return self.density.from_unit(rng.uniform(1e-16, 1, (count, self.density.size)))

    def log_density(self, t: Floats) -> Floats:
        return self.density.log_priors(t).sum(axis=1)


def propose(density: Density, rng: np.random.Generator) -> tuple[Blend, Feature | None]:
    """A first proposal, and of the lines and edges over whose locations it sums, the least known."""
    density.require_resolved()
    features = _summed_features(density)
    anchors = _arrangements(density, features)
    built = (
        LocationProposal.build(density, f, rng, at, f is features[0]) for at in anchors for f in features
    )
    tables = [table for table in built if table]
    if not tables:
        smooth = adapt(find_peaks(density), density.log_density, rng)
        return Blend((smooth, FromPrior(density)), np.array([0.98, 0.02])), None
    tops = [table.peaks[np.argsort(-table.log_masses)[:4]] for table in tables]
    bare = tops[0][:1].copy()
    bare[:, [feature.amplitude for feature in features]] = 0.0
    starts = np.clip(np.vstack([*tops, anchors]), *density.bounds)
    parts: list[Proposal] = [*tables]
    if density.log_likelihood(starts).max() > density.log_likelihood(bare)[0] + _SHARP_GAIN:
        parts.append(adapt(_laplace_mixture(density, density.modes(starts)), density.log_density, rng))
    blend = Blend((*parts, FromPrior(density)), np.r_[np.full(len(parts), 0.99 / len(parts)), 0.01])
    if len(parts) > 1:
        t = blend.draw(rng, _SHARE_DRAWS)
        target = density.log_density(t)
        t, target = t[np.isfinite(target)], target[np.isfinite(target)]
        weights = normalised(target - blend.log_density(t))
        shares = best_shares(blend.log_parts(t), weights, blend.shares)
        blend = Blend(blend.parts, 0.9 * shares + 0.1 * blend.shares)
    return blend, min(tables, key=lambda table: table.obvious).feature


def best_shares(log_parts: Floats, weights: Floats, shares: Floats, steps: int = 8) -> Floats:
    """The shares with which some densities best describe weighted points."""
    parts = np.exp(log_parts - log_parts.max(axis=0))
    for _ in range(steps):
        shares = shares * (parts @ (weights / (shares @ parts))) + 1e-12
    return shares / shares.sum()


def find_peaks(density: Density) -> Mixture:
    """The modes that are reached from the best fit and from points across the prior, highest first."""
    count = 8 + 4 * density.size if density.size > 3 else 8
    starts = np.vstack([density.best, density.to_x(density.from_unit(spread_points(count, density.size)))])
    return _laplace_mixture(density, density.modes(starts))


def unsearched_locations(density: Density, summed: bool) -> tuple[list[int], list[int]]:
    """Columns of the locations that `propose` does not sum over, and of those it does not exchange."""
    features = _summed_features(density) if summed else []
    minima = _minima(density, features)
    covered = {index for feature in features for index in feature.coordinates}
    left = [index for index in density.layout.columns_with("location") if index not in covered]
    return left, [feature.coordinates[0] for feature in minima] * (len(minima) > _MOST_EXCHANGED)


def _summed_features(density: Density) -> list[Feature]:
    """Those that can move, and one that cannot, whose amplitude still gains from a table."""
    found = Feature.find_all(density)
    moving = [feature for feature in found if feature.moves(density)]
    return moving[:_MOST_FEATURES] + [feature for feature in found if feature not in moving][:1]


def _minima(density: Density, features: list[Feature]) -> list[Feature]:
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
    """The best fit, and the fits nearly as good in which rival features have changed places."""
    minima = _minima(density, features)
    if not 2 <= len(minima) <= _MOST_EXCHANGED:
        return density.best[None]
    starts = []
    for order in list(permutations(minima))[1:]:
        x = density.best.copy()
        for taker, giver in zip(minima, order, strict=True):
            for to, source in zip(taker.columns, giver.columns, strict=False):
                if density.layout.free[to].spec.role == density.layout.free[source].spec.role:
                    x[to] = density.best[source]
        starts.append(x)
    fits = np.vstack([density.best, density.modes(np.array(starts))])
    heights = density.log_likelihood(fits)
    return fits[heights >= heights[0] - 2 * _NEGLIGIBLE]


def _laplace_mixture(density: Density, modes: Floats) -> Mixture:
    """A component for each distinct mode that holds some of the evidence."""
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
