"""Distributions that are easy to draw from, and stand in for a posterior."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from specodds.arrays import Bools, Floats
from specodds.bayes.coordinates import Coordinates
from specodds.bayes.density import ROUNDED_AWAY, Density
from specodds.bayes.weights import effective_size, log_sum_exp
from specodds.elementary import exponentiate, take_logarithms
from specodds.engine.reduction import covariance_of

_WINGS, _WING_FREEDOM = 0.1, 6.0  # their share, and tails heavy enough to bound a skewed posterior's weights
_CACHED = 1 << 15  # whitened coordinates at a time

LogDensity = Callable[[Floats], Floats]


class Proposal(Protocol):
    def draw(self, rng: np.random.Generator, count: int) -> Floats: ...
    def log_density(self, t: Floats) -> Floats: ...


class Draws(NamedTuple):
    """Rows of t from a proposal, and at each ln(target / proposal) and ln target."""

    t: Floats
    log_weights: Floats
    log_targets: Floats

    @classmethod
    def of(cls, proposal: Proposal, target: LogDensity, rng: np.random.Generator, count: int) -> "Draws":
        t = proposal.draw(rng, count)
        log_targets = target(t)
        log_targets[log_targets < -ROUNDED_AWAY] = -np.inf  # its digits would swamp the proposal's
        log_weights, inside = log_targets.copy(), np.isfinite(log_targets)
        log_weights[inside] -= proposal.log_density(t[inside])
        return cls(t, log_weights, log_targets)

    @classmethod
    def joined(cls, blocks: Sequence["Draws"]) -> "Draws":
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))

    @property
    def efficiency(self) -> float:
        return effective_size(self.log_weights) / len(self.t)

    @property
    def overlap(self) -> float:
        """Of the proposal with its target. Unlike the efficiency, it does not hang on the largest weight."""
        return effective_size(self.log_weights / 2) / len(self.t)


@dataclass(frozen=True, eq=False)
class FromPrior:
    density: Density

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return self.density.from_unit(rng.uniform(1e-16, 1, (count, self.density.size)))

    def log_density(self, t: Floats) -> Floats:
        return self.density.log_prior(t)


@dataclass(frozen=True, eq=False)
class Blend:
    """Several proposals, each drawn from with its share."""

    parts: tuple[Proposal, ...]
    shares: Floats

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        pairs = zip(self.parts, rng.multinomial(count, self.shares), strict=True)
        return rng.permutation(np.concatenate([part.draw(rng, n) for part, n in pairs]))

    def log_parts(self, t: Floats) -> Floats:
        """(parts, rows): share × density of each."""
        return np.log(self.shares)[:, None] + [part.log_density(t) for part in self.parts]

    def log_density(self, t: Floats) -> Floats:
        return log_sum_exp(self.log_parts(t))

    def with_part(self, part: Proposal, share: float) -> "Blend":
        return Blend((*self.parts, part), np.r_[(1 - share) * self.shares, share])


@dataclass(frozen=True, eq=False)
class Confined:
    """A proposal that is kept to a range of one column, and so costs nothing elsewhere. What it draws outside
    is lost."""

    part: Proposal
    column: int
    low: float
    high: float

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        t = self.part.draw(rng, count)
        t[~self._holds(t), self.column] = -1e100  # outside the prior
        return t

    def log_density(self, t: Floats) -> Floats:
        out, rows = np.full(len(t), -np.inf), np.flatnonzero(self._holds(t))
        if len(rows):
            out[rows] = self.part.log_density(t[rows])
        return out

    def _holds(self, t: Floats) -> Bools:
        return (t[:, self.column] >= self.low) & (t[:, self.column] <= self.high)


@dataclass(frozen=True, eq=False)
class Mixture:
    """Of Student's t distributions, each a core with wider wings.

    A heavy tail costs efficiency in every dimension, so the more there are, the more nearly normal is a core.
    """

    shares: Floats
    centres: Floats
    covariances: Floats
    """(components, size, size): the scale matrices."""

    @cached_property
    def roots(self) -> tuple[Floats, Floats, Floats]:
        """Each matrix's root and its inverse, taken at unit diagonal, and the root's log determinant."""
        scale = np.sqrt(np.diagonal(self.covariances, axis1=1, axis2=2)) + 1e-150
        values, vectors = np.linalg.eigh(self.covariances / scale[:, :, None] / scale[:, None, :])
        spread = np.sqrt(np.maximum(values, 1e-14))[:, None, :]
        return (
            scale[:, :, None] * vectors * spread,
            vectors / spread / scale[:, :, None],
            np.log(scale * spread[:, 0]).sum(axis=1),
        )

    @property
    def _profiles(self) -> Floats:
        """(2, 3): the share, degrees of freedom and squared scale of the core and of the wings."""
        size = max(self.centres.shape[1], 1)
        return np.array(
            [[1 - _WINGS, 4 + size * max(2, size / 8), 1], [_WINGS, _WING_FREEDOM, 1 + min(3, 9 / size)]]
        )

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        chosen = rng.choice(len(self.shares), count, p=self.shares)
        _, freedom, spread = self._profiles[(rng.random(count) < _WINGS).astype(int)].T
        t = rng.standard_normal((count, self.centres.shape[1]))
        t *= np.sqrt(spread * freedom / rng.chisquare(freedom))[:, None]
        for component, (centre, root) in enumerate(zip(self.centres, self.roots[0], strict=True)):
            rows = np.flatnonzero(chosen == component)
            t[rows] = centre + t[rows] @ root.T
        return t

    def log_parts(self, t: Floats) -> Floats:
        """(components, rows): share × density of each."""
        (count, size), (_, inverses, log_roots) = self.centres.shape, self.roots
        whitening, origin = inverses.mT.reshape(count * size, size), self.centres[0]
        offsets = np.vecmat(self.centres - origin, inverses)[:, :, None]
        out, step = np.empty((count, len(t))), max(_CACHED // max(count * size, 1), 128)
        for first in range(0, len(t), step):
            rows = t[first : first + step] - origin
            whitened = (whitening @ rows.T).reshape(count, size, len(rows))
            whitened -= offsets
            distances = np.minimum(np.einsum("kir,kir->kr", whitened, whitened), 1e200)
            core, wings = (_log_student(distances, size, *profile) for profile in self._profiles)
            out[:, first : first + step] = wings + take_logarithms(1 + exponentiate(core - wings))
        return out + (np.log(self.shares) - log_roots)[:, None]

    def inside(self, box: Floats) -> "Mixture":
        """With each centre moved away from an end that it is near, where half of the draws would be lost."""
        variances = np.diagonal(self.covariances, axis1=1, axis2=2) + 1e-300
        margin = np.minimum(0.7 * np.sqrt(variances), np.ptp(box, axis=0) / 2)
        wanted = np.clip(self.centres, box[0] + margin, box[1] - margin) - self.centres
        pressed = wanted != 0
        among = covariance_of(self.covariances * pressed[:, None] * pressed[:, :, None])
        return replace(self, centres=self.centres + np.matvec(self.covariances, np.matvec(among, wanted)))

    def log_density(self, t: Floats) -> Floats:
        return log_sum_exp(self.log_parts(t))

    def with_components(self, other: "Mixture", share: float) -> "Mixture":
        return Mixture(
            np.r_[(1 - share) * self.shares, share * other.shares],
            np.r_[self.centres, other.centres],
            np.r_[self.covariances, other.covariances],
        )


def _log_student(distances: Floats, size: int, share: float, freedom: float, spread: float) -> Floats:
    """share × the density of a t distribution at these squared distances."""
    constant = math.lgamma((freedom + size) / 2) - math.lgamma(freedom / 2)
    constant += math.log(share) - size / 2 * math.log(freedom * spread * math.pi)
    return constant - (freedom + size) / 2 * take_logarithms(1 + distances / (freedom * spread))


@dataclass(frozen=True, eq=False)
class LogitMixture:
    logits: Coordinates
    mixture: Mixture

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return self.logits.backward(self.mixture.draw(rng, count))

    def log_density(self, t: Floats) -> Floats:
        u, log_stretch = self.logits.forward(t)
        return self.mixture.log_density(u) - log_stretch
