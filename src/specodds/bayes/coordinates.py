"""Coordinates in which a posterior is nearly normal, so that one or a few components can follow it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import expit, ndtr

from specodds.arrays import Bools, Floats
from specodds.elementary import take_logarithms
from specodds.engine.reduction import covariance_of

_SCORES = np.array([-2.2, -1.6, -0.8, 0, 0.8, 1.6, 2.2])  # normal scores at the quantiles that shape a warp
_TAIL_SCORES = np.array([2.8, 3.5, 4.5])  # and at the knots beyond those
_KNOTS = np.r_[-_TAIL_SCORES[::-1], _SCORES, _TAIL_SCORES]
_SKEWED = 0.15  # σ by which a quantile lies off its normal score, from which a warp pays
_LOOSE = 0.25  # of a coordinate's variance, that the others must leave; a warp would bend a thinner ridge
_FAR = 1e3  # σ, beyond which a prior's end is not felt, and a logit would only lose digits


class Coordinates(Protocol):
    """In which a posterior is more nearly normal than in t."""

    def forward(self, t: Floats) -> tuple[Floats, Floats]:
        """The points u, and ln |dt/du| at each, which is ∞ outside the bounds."""

    def backward(self, u: Floats) -> Floats: ...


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
        u, span = t.copy(), self.upper - self.lower
        inner = t.T[self.closed]
        gaps = np.array([inner - self.lower[:, None], self.upper[:, None] - inner]) / span[:, None]
        below, above = take_logarithms(np.maximum(gaps, 1e-120))
        u[:, self.closed] = (below - above).T
        log_stretch = (below + above).sum(axis=0) + np.log(span).sum()
        return u, np.where((gaps < 0).any(axis=(0, 1)), np.inf, log_stretch)

    def backward(self, u: Floats) -> Floats:
        t, logits = u.copy(), u[:, self.closed]
        gap = (self.upper - self.lower) * expit(-np.abs(logits))
        t[:, self.closed] = np.where(logits < 0, self.lower + gap, self.upper - gap)
        return t

    def column(self, u: Floats, index: int) -> Floats:
        """That column of t alone, if it is no norm."""
        if not self.closed[index]:
            return u[:, index]
        place = np.count_nonzero(self.closed[:index])
        return self.lower[place] + (self.upper[place] - self.lower[place]) * expit(u[:, index])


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

    logits: Coordinates
    knots: dict[int, Floats]
    """For each warped column, its quantiles at the normal scores."""

    @classmethod
    def fitted(cls, logits: Coordinates, t: Floats, weights: Floats) -> "Warped":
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

    @classmethod
    def for_widths(cls, logits: Coordinates, peak: Floats, errors: dict[int, float], box: Floats) -> "Warped":
        """For the σ of Gaussians, with their errors at the `peak`. Each acts by its square, so its posterior
        stays level down to 0."""
        knots = {}
        for column, error in errors.items():
            square, spread, (low, high) = peak[column] ** 2, 2 * peak[column] * error, box[:, column]
            widths = np.linspace(low, min(np.sqrt(square + 7 * spread), high), 200)
            heights = np.exp(-0.5 * ((((widths[1:] + widths[:-1]) / 2) ** 2 - square) / spread) ** 2)
            t = np.tile(peak, (len(_KNOTS), 1))
            t[:, column] = np.interp(ndtr(_KNOTS), np.r_[0, heights.cumsum() / heights.sum()], widths)
            knots[column] = logits.forward(t)[0][:, column]
        return cls(logits, {column: own for column, own in knots.items() if (np.diff(own) > 0).all()})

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
