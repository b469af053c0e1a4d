"""Distributions that are easy to draw from, and stand in for a posterior."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import expit, ndtr

from specodds.arrays import Bools, Floats
from specodds.bayes.density import Density
from specodds.bayes.weights import effective_size, log_sum_exp
from specodds.engine.reduction import covariance_of

_WINGS, _WING_FREEDOM = 0.1, 6.0  # their share, and tails heavy enough to bound a skewed posterior's weights
_CACHED = 1 << 15  # whitened coordinates at a time
_SCORES = np.array([-2.2, -1.6, -0.8, 0, 0.8, 1.6, 2.2])  # normal scores at the quantiles that shape a warp
_TAIL_SCORES = np.array([2.8, 3.5, 4.5])  # and at the knots beyond those
_KNOTS = np.r_[-_TAIL_SCORES[::-1], _SCORES, _TAIL_SCORES]
_SKEWED = 0.15  # σ by which a quantile lies off its normal score, from which a warp pays
_LOOSE = 0.25  # of a coordinate's variance, that the others must leave; a warp would bend a thinner ridge
_FAR = 1e3  # σ, beyond which a prior's end is not felt, and a logit would only lose digits

LogDensity = Callable[[Floats], Floats]


class Proposal(Protocol):
    def draw(self, rng: np.random.Generator, count: int) -> Floats: ...
    def log_density(self, t: Floats) -> Floats: ...


class Draws(NamedTuple):
    """Rows of t from a proposal, and ln(target / proposal) at each."""

    t: Floats
    log_weights: Floats

    @classmethod
    def of(cls, proposal: Proposal, target: LogDensity, rng: np.random.Generator, count: int) -> "Draws":
        t = proposal.draw(rng, count)
        log_weights = target(t)
        inside = np.isfinite(log_weights)
        log_weights[inside] -= proposal.log_density(t[inside])
        return cls(t, log_weights)

    @classmethod
    def joined(cls, blocks: Sequence["Draws"]) -> "Draws":
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))

    @property
    def efficiency(self) -> float:
        return effective_size(self.log_weights) / len(self.t)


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
class Mixture:
    """Of Student's t distributions, each a core with wider wings.

    A heavy tail costs efficiency in every dimension, so the more there are, the more nearly normal is a core.
    """

    shares: Floats
    centres: Floats
    covariances: Floats
    """(components, size, size): the scale matrices."""

    @cached_property
    def _roots(self) -> tuple[Floats, Floats, Floats]:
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
        for component, (centre, root) in enumerate(zip(self.centres, self._roots[0], strict=True)):
            rows = np.flatnonzero(chosen == component)
            t[rows] = centre + t[rows] @ root.T
        return t

    def log_parts(self, t: Floats) -> Floats:
        """(components, rows): share × density of each."""
        (count, size), (_, inverses, log_roots) = self.centres.shape, self._roots
        whitening, origin = inverses.mT.reshape(count * size, size), self.centres[0]
        offsets = np.vecmat(self.centres - origin, inverses)[:, :, None]
        out, step = np.empty((count, len(t))), max(_CACHED // max(count * size, 1), 128)
        for first in range(0, len(t), step):
            rows = t[first : first + step] - origin
            whitened = (whitening @ rows.T).reshape(count, size, len(rows))
            whitened -= offsets
            distances = np.minimum(np.einsum("kir,kir->kr", whitened, whitened), 1e200)
            core, wings = (_log_student(distances, size, *profile) for profile in self._profiles)
            out[:, first : first + step] = wings + np.log(1 + np.exp(np.maximum(core - wings, -40.0)))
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
    return constant - (freedom + size) / 2 * np.log(1 + distances / (freedom * spread))


@dataclass(frozen=True, eq=False)
class Logits:
    """Coordinates u without bounds: the logits of the `closed` columns of t, and the others as they are.

    A posterior that crowds against a bound, or narrows to a funnel toward a norm of 0, is nearly normal in u.
    """

    closed: Bools
    lower: Floats
    upper: Floats

    @classmethod
    def around(cls, t: Floats, box: Floats) -> "Logits":
        felt = np.abs(box - t.mean(axis=0)).min(axis=0) < _FAR * t.std(axis=0)
        closed = felt & np.isfinite(box).all(axis=0)
        return cls(closed, *box[:, closed])

    def forward(self, t: Floats) -> tuple[Floats, Floats]:
        """The points u, and ln |dt/du| at each, which is ∞ outside the bounds."""
        u, span = t.copy(), self.upper - self.lower
        inner = t.T[self.closed]
        gaps = np.array([inner - self.lower[:, None], self.upper[:, None] - inner]) / span[:, None]
        below, above = np.log(np.maximum(gaps, 1e-120))
        u[:, self.closed] = (below - above).T
        log_stretch = (below + above).sum(axis=0) + np.log(span).sum()
        return u, np.where((gaps < 0).any(axis=(0, 1)), np.inf, log_stretch)

    def backward(self, u: Floats) -> Floats:
        t, logits = u.copy(), u[:, self.closed]
        gap = (self.upper - self.lower) * expit(-np.abs(logits))
        t[:, self.closed] = np.where(logits < 0, self.lower + gap, self.upper - gap)
        return t


@dataclass(frozen=True, eq=False)
class CountLogits(Logits):
    """In which each of the columns `norms` is ln(norm × brightness): but for a constant, ln counts."""

    norms: list[int]
    linear: list[int]
    """Those of them for which t is the norm itself, and not its logarithm."""
    log_brightness: Callable[[Floats], Floats]
    """(rows, norms)."""

    def forward(self, t: Floats) -> tuple[Floats, Floats]:
        u, log_stretch = super().forward(t)
        u[:, self.linear] = np.log(np.maximum(t[:, self.linear], 1e-300))
        log_stretch += np.where(t[:, self.linear] > 0, u[:, self.linear], np.inf).sum(axis=1)
        u[:, self.norms] += self.log_brightness(t)
        return u, log_stretch

    def backward(self, u: Floats) -> Floats:
        t = super().backward(u)
        t[:, self.norms] -= self.log_brightness(t)
        t[:, self.linear] = np.exp(np.minimum(t[:, self.linear], 700))
        return t


@dataclass(frozen=True, eq=False)
class Warped:
    """Logits, of which the skewed or flat ones are stretched piecewise until they are normal.

    A mixture would need a component for every combination of such coordinates.
    """

    logits: Logits
    knots: dict[int, Floats]
    """For each warped column, its quantiles at the normal scores."""

    @classmethod
    def fitted(cls, logits: Logits, t: Floats, weights: Floats) -> "Warped":
        u = logits.forward(t)[0]
        offsets = u - weights @ u
        covariance = (offsets.T * weights) @ offsets
        variances, knots = np.diag(covariance), {}
        for column in np.flatnonzero(_LOOSE * variances * np.diag(covariance_of(covariance)) < 1).tolist():
            quantiles = np.quantile(u[:, column], ndtr(_SCORES), weights=weights, method="inverted_cdf")
            if (np.diff(quantiles) > 0).all():
                scores = (quantiles - weights @ u[:, column]) / np.sqrt(variances[column])
                if np.abs(scores - _SCORES).max() > _SKEWED + 5 * np.linalg.norm(weights):
                    knots[column] = _with_tails(quantiles, u[:, column], weights)
        return cls(logits, knots)

    def forward(self, t: Floats) -> tuple[Floats, Floats]:
        u, log_stretch = self.logits.forward(t)
        for column, knots in self.knots.items():
            u[:, column], slopes = _piecewise(u[:, column], knots, _KNOTS)
            log_stretch -= np.log(slopes)
        return u, log_stretch

    def backward(self, u: Floats) -> Floats:
        u = u.copy()
        for column, knots in self.knots.items():
            u[:, column] = _piecewise(u[:, column], _KNOTS, knots)[0]
        return self.logits.backward(u)


def _with_tails(quantiles: Floats, u: Floats, weights: Floats) -> Floats:
    """With the knots of an exponential tail on each side, such as a logit has where a posterior is level up
    to a bound."""
    falls, tails = np.log(ndtr(-_SCORES[-1]) / ndtr(-_TAIL_SCORES)), []
    for side, end, inner in ((-1, *quantiles[:2]), (1, *quantiles[:-3:-1])):
        excess = weights @ np.maximum(side * (u - end), 0) / ndtr(-_SCORES[-1])
        tails.append(end + side * falls * max(excess, 0.7 * abs(end - inner)))
    return np.r_[tails[0][::-1], quantiles, tails[1]]


def _piecewise(x: Floats, knots: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The broken line through the knots, continued beyond them, and its slope."""
    piece = np.searchsorted(knots[1:-1], x)
    slopes = (np.diff(values) / np.diff(knots))[piece]
    return values[piece] + slopes * (x - knots[piece]), slopes


@dataclass(frozen=True, eq=False)
class LogitMixture:
    logits: Logits | Warped
    mixture: Mixture

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return self.logits.backward(self.mixture.draw(rng, count))

    def log_density(self, t: Floats) -> Floats:
        u, log_stretch = self.logits.forward(t)
        return self.mixture.log_density(u) - log_stretch
