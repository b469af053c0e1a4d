"""A proposal in which a new line shares the counts of an old one (Richardson & Green 1997).

The data fix the pair's flux, mean energy and variance, which confines it to a thin, curved sheet. So these
are drawn as the old line's alone, and split.
"""

import math
from dataclasses import dataclass

import numpy as np

from specodds.arrays import Floats
from specodds.bayes.density import Density
from specodds.bayes.features import Feature
from specodds.bayes.importance import Weighted
from specodds.bayes.proposals import Proposal

_MOST_RATIO = 40.0  # of the new line's flux to the old one's
_ROUNDING = 1e-8  # of a pair's variance: a narrower line could not be found again from it, to weigh the draw
_REACHES = np.array([2.0, 0.7, 0.2])  # of the separation at which a pair would look skewed


@dataclass(frozen=True, eq=False)
class Split:
    density: Density
    null: Proposal
    places: list[int]
    """The columns of the null's parameters."""
    new: Feature
    old: Feature
    sign: int
    fixed_width: float
    """The new line's, if it has no free one."""
    error: float
    """Of the old line's flux, as a part of it."""
    sigma: float
    """The old line's observed width."""

    @classmethod
    def of(
        cls, null: Weighted, density: Density, places: list[int], new: Feature, old: Feature, sign: int
    ) -> "Split | None":
        """For two lines of one type, whose energies are free."""
        layout = density.layout
        own, other = (layout.free[feature.coordinates[0]] for feature in (new, old))
        widths = [
            p for p in layout.parameters.values() if (p.component, p.spec.role) == (own.component, "width")
        ]
        x = null.density.to_x(null.t)[:, [places.index(index) for index in old.columns[:2]]]
        flux = (mean := null.weights @ x)[0]
        flux_error, energy_error = np.sqrt(null.weights @ (x - mean) ** 2)
        is_like = (
            layout.free[new.amplitude].spec == layout.free[old.amplitude].spec and own.spec == other.spec
        )
        if not (is_like and widths and own.stretch == other.stretch and flux > flux_error > 0):
            return None
        error = flux_error / flux
        return cls(
            density, null.proposal, places, new, old, sign, widths[0].value, error, energy_error / error
        )

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        density, (amplitude, location, *width) = self.density, self.old.columns
        t = np.zeros((count, density.size))
        t[:, self.places] = self.null.draw(rng, count)
        x, ratio = density.to_x(t), np.exp(rng.uniform(*self._log_ratios, count))
        part = ratio / (1 + ratio) if self.sign > 0 else -ratio
        apart = rng.uniform(-1, 1, count) * rng.choice(_REACHES, count) * self._reach(part)
        for index in self.new.coordinates[1:]:
            x[:, index] = density.quantile(index, rng.random(count))
        possible = (x[:, [amplitude, *width]] > 0).all(axis=1)
        x[:, self.new.amplitude], x[:, amplitude] = (
            np.abs(part) * x[:, amplitude],
            (1 - part) * x[:, amplitude],
        )
        x[:, self.new.coordinates[0]] = x[:, location] + (1 - part) * apart
        x[:, location] -= part * apart
        for index in width:
            added = self._added_variance(x, part, apart)
            possible &= x[:, index] ** 2 > _ROUNDING * np.abs(added)
            variance = (x[:, index] ** 2 - added) / (1 - part)
            x[:, index], possible = np.sqrt(np.abs(variance)), possible & (variance > 0)
        t = density.to_t(x)
        t[~possible, location] = density.box[0, location] - 1  # outside the prior, so of no weight
        return t

    def log_density(self, t: Floats) -> Floats:
        density, (amplitude, location, *width) = self.density, self.old.columns
        x, out = density.to_x(t), np.full(len(t), -np.inf)
        with np.errstate(all="ignore"):
            flux = x[:, amplitude] + self.sign * x[:, self.new.amplitude]
            part, apart = (
                self.sign * x[:, self.new.amplitude] / flux,
                x[:, self.new.coordinates[0]] - x[:, location],
            )
            log_ratio = np.log(self.sign * part / (1 - np.maximum(part, 0)))
            reaches = _REACHES * self._reach(part)[:, None]
            of_apart = np.mean((np.abs(apart)[:, None] < reaches) / (2 * reaches), axis=1)
        low, high = self._log_ratios
        rows = np.flatnonzero((flux > 0) & (log_ratio > low) & (log_ratio < high) & (of_apart > 0))
        x, part, apart, flux = x[rows], part[rows], apart[rows], flux[rows]
        merged = x.copy()
        merged[:, amplitude], merged[:, location] = flux, x[:, location] + part * apart
        factor = of_apart[rows] / ((high - low) * np.abs(part) * (1 - np.maximum(part, 0)) * flux)
        for index in width:
            variance = (1 - part) * x[:, index] ** 2 + self._added_variance(x, part, apart)
            merged[:, index] = np.sqrt(np.abs(variance)) + 1e-150
            factor *= (variance > 0) * (1 - part) * x[:, index] / merged[:, index]
        merged = density.to_t(merged)
        own = [*self.old.columns, *self.new.columns[:2]]
        log_stretch = t[rows][:, own] @ density.logarithmic[own]
        log_stretch -= merged[:, self.old.columns] @ density.logarithmic[self.old.columns]
        out[rows] = self.null.log_density(merged[:, self.places]) + log_stretch
        with np.errstate(divide="ignore"):
            out[rows] += np.log(factor) + density.log_prior(t[rows], self.new.coordinates[1:])
        return out

    @property
    def _log_ratios(self) -> tuple[float, float]:
        """The range of the new line's flux: beside the old one's, or if it absorbs beside their sum."""
        return math.log(self.error), math.log(_MOST_RATIO)

    def _reach(self, part: Floats) -> Floats:
        return self.sigma * np.minimum(np.cbrt(4 * self.error / np.abs(part * (1 - part))), 1.5)

    def _added_variance(self, x: Floats, part: Floats, apart: Floats) -> Floats:
        width = x[:, self.new.coordinates[1]] if self.new.coordinates[1:] else self.fixed_width
        return part * width**2 + part * (1 - part) * apart**2
