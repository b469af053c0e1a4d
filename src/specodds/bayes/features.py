"""The lines and edges of a model: which could change places, and which the data hold firmly in place."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from specodds.arrays import Floats
from specodds.bayes.density import Density
from specodds.engine.optimiser import minimise, row_bounds
from specodds.engine.reduction import covariance_of
from specodds.inference.modes import ROUGH
from specodds.inference.sharp_features import bin_scores

NEGLIGIBLE = 12.0
"""A part of a posterior that is this far below the rest in ln Z is left out."""


@dataclass(frozen=True)
class Feature:
    """Where x holds the parameters of a line or edge."""

    amplitude: int
    coordinates: tuple[int, ...]
    """Its location and width, where they are free."""

    @property
    def columns(self) -> list[int]:
        return [self.amplitude, *self.coordinates]

    def moves(self, density: Density) -> bool:
        return any(density.layout.free[index].spec.role != "width" for index in self.coordinates)

    def location(self, density: Density) -> int | None:
        """The column of its energy, if that is free."""
        return next((i for i in self.coordinates if density.layout.free[i].spec.role == "location"), None)

    def overlaps(self, other: "Feature", density: Density) -> bool:
        """Whether their location priors do, so that either could explain one bump."""
        places = [index for index in (self.location(density), other.location(density)) if index is not None]
        windows = np.array([density.priors[index].quantile(np.array([1e-4, 1 - 1e-4])) for index in places])
        return len(places) == 2 and bool(windows[:, 0].max() < windows[:, 1].min())

    def shared_columns(self, other: "Feature", density: Density) -> tuple[list[int], list[int]]:
        """Its columns and the other's, for the parameters that both have."""
        roles = [parameter.spec.role for parameter in density.layout.free]
        pairs = [(a, b) for a, b in zip(self.columns, other.columns, strict=False) if roles[a] == roles[b]]
        return [a for a, _ in pairs], [b for _, b in pairs]

    @classmethod
    def find(cls, density: Density) -> "Feature | None":
        """The feature whose location is least known."""
        return next(iter(cls.find_all(density)), None)

    @classmethod
    def find_all(cls, density: Density) -> list["Feature"]:
        """The components that have a location and can vanish, the least known location first."""
        layout, found = density.layout, []
        located = {p.component for p in layout.parameters.values() if p.spec.role == "location"}
        for owner in sorted(located):
            own = layout.columns_of(owner)
            switches = [index for index in own if layout.free[index].spec.vanishes_at == 0]
            places, widths = (
                [i for i in layout.columns_with(*roles) if i in own][:1]
                for roles in (("location", "redshift"), ("width",))
            )
            # The norm of a broken power law switches off a whole continuum, not a feature.
            is_feature = not any(
                p.component == owner and p.spec.role == "shape" and p.spec.vanishes_at is None
                for p in layout.parameters.values()
            )
            if len(switches) == 1 and is_feature:
                spread = np.ptp(density.priors[places[0]].quantile(np.array([0.05, 0.95]))) if places else 0.0
                found.append((spread, cls(switches[0], (*places, *widths))))
        return [feature for _, feature in sorted(found, key=lambda entry: -entry[0])]


def continuum_norms(density: Density) -> list[int]:
    lines = {feature.amplitude for feature in Feature.find_all(density)}
    return [index for index in density.layout.columns_with("norm") if index not in lines]


def overlapping(density: Density, features: list[Feature]) -> list[Feature]:
    """The features whose location priors overlap another's."""
    pairs = [(a, b) for a, b in combinations(features, 2) if a.overlaps(b, density)]
    return [feature for feature in features if any(feature in pair for pair in pairs)]


def firm_features(density: Density, features: list[Feature]) -> list[Feature]:
    """Those whose peak outweighs all the rest of their prior, so that it need not be scanned.

    Anywhere else a feature leaves its own bump unexplained, and can gain no more than the best fit's
    residuals have to give.
    """
    if not features:
        return []
    best, problem = np.clip(density.best, *density.bounds), density.refitter.problem
    bare, bounds = (
        np.tile(best, (len(features), 1)),
        row_bounds(density.layout, len(features), density.bounds),
    )
    for row, feature in enumerate(features):
        bare[row, feature.amplitude] = 0.0
        bounds[:, row, feature.columns] = bare[row, feature.columns]
    without = minimise(problem, bare, bounds=bounds, tolerance=ROUGH, steps=40).value
    gains = (without - problem.value(best[None])) / 2
    covariance = covariance_of(density.peak_precision(best[None])[0])
    t = np.clip(density.to_t(best[None]), *density.box)
    rival, firm = _residual_gain(density, best), []
    for feature, gain in zip(features, gains, strict=True):
        own = feature.columns
        log_volume = np.linalg.slogdet(2 * np.pi * covariance[own][:, own])[1] / 2
        if gain + min(density.log_prior(t, own)[0] + log_volume, 0.0) > rival + NEGLIGIBLE:
            firm.append(feature)
    return firm


def _residual_gain(density: Density, x: Floats) -> float:
    """Twice the most that ln L could gain by raising or lowering a run of bins in each spectrum. The factor
    allows for a profile that suits a bump better, and for the continuum's giving way."""
    problem, total = density.problem, 0.0
    scores = np.nan_to_num(bin_scores(problem, problem.predict(x[None])[0, 0], problem.observed)[:, 0])
    for bins in problem.slices:
        running = np.cumsum(np.pad(scores[:, bins], ((0, 0), (1, 0))), axis=1)
        spans = 2 ** np.arange((bins.stop - bins.start).bit_length())
        slopes, weights = np.hstack([running[:, span:] - running[:, :-span] for span in spans])
        total += float(np.max(slopes**2 / np.maximum(weights, 1e-100)))
    return total
