"""Integrate a function of which nothing is known over bins, for a batch of parameter values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.exceptions import InputError
from specodds.models.component_type import Bins, Evaluation, at_points
from specodds.models.users_code import UsersCode

# Five Lobatto nodes, three of which are Simpson's. The ends are among them, so an interval that ends on a
# narrow peak sees it; they lie just inside, so that a step there is seen from the right side.
_NODES = 0.5 + 0.5 * np.array([-1 + 1e-10, -np.sqrt(3 / 7), 0, np.sqrt(3 / 7), 1 - 1e-10])
_LOBATTO = np.array([9, 49, 64, 49, 9]) / 180
_SIMPSON = np.array([1, 0, 4, 0, 1]) / 6
_PLACES = np.array([np.ones(5), _NODES])  # from an interval's start and width
_RULES = np.array([_LOBATTO, _LOBATTO - _SIMPSON])  # the integral and its error
_PARTS = 4  # into which an unresolved interval is cut
_LEVELS = 26
_MOST_INTERVALS = 200_000  # for one row
_AT_ONCE = 20_000  # bins of a batch; more would not stay in the cache
_LONG_ROW = 1500  # samples, from which a call for each row is as quick as one for all
_AUDIT_PARTS = 64
_AUDIT_PERIOD = 1024  # calls


@dataclass(frozen=True, eq=False)
class Sampled(UsersCode):
    """The formula of a component that is given as `function(energies, *values)`.

    Bins are cut ever finer until their integrals settle. That cannot find a feature that no sample
    touches, so bins are first cut at every parameter's value (a line's energy nearly always is one) and at
    the energies that `features` gives. Now and then a much finer sampling audits the result.
    """

    name: str
    function: Callable[..., Floats]
    additive: bool
    features: Callable[..., Sequence[float]] | None = None
    _calls: dict[int, int] = field(default_factory=dict)

    def __call__(self, bins: Bins, *columns: Floats) -> Evaluation:
        values = np.hstack(columns) if columns else np.empty((len(np.atleast_2d(bins[0])), 0))
        lo, hi = (np.broadcast_to(edge, (len(values), edge.shape[-1])) for edge in bins)
        result = np.empty(lo.shape)
        if not result.size:
            return result, {}
        step = max(_AT_ONCE // lo.shape[1], 1)
        for rows in (slice(first, first + step) for first in range(0, len(lo), step)):
            if at_points(lo, hi):
                result[rows] = self._sample(lo[rows], np.arange(len(lo[rows])), values[rows])
            else:
                result[rows] = self._integrate(lo[rows], hi[rows], values[rows])
        calls = self._calls[lo.shape[1]] = self._calls.get(lo.shape[1], 0) + 1
        if calls.bit_count() == 1 or calls % _AUDIT_PERIOD == 0:
            self._audit(lo[-1], hi[-1], values[-1], result[-1])
        return (result if self.additive or at_points(lo, hi) else result / (hi - lo)), {}

    def _alone(self, energy: Floats, values: Floats) -> Floats:
        """The function as its author meant it: a flat array of energies, and plain numbers."""
        try:
            result = np.asarray(self.function(energy.flatten(), *values))
            result = result.astype(float, casting="same_kind")
            whole = result if result.shape == (energy.size,) else np.broadcast_to(result, energy.size)
            return whole.reshape(energy.shape)
        except ArithmeticError:  # a trial step at which the function has no value
            return np.full(energy.shape, np.nan)
        except Exception as error:
            raise InputError(
                f"{self.name} failed at the values {values.tolist()}: {type(error).__name__}: {error}. "
                "It must take a NumPy array of energies and give one number for each, for all values within "
                "its limits."
            ) from error

    def _sample(self, energy: Floats, rows: Ints, values: Floats) -> Floats:
        """The function on each line of `energy`, with the values of the row that owns it. `rows` rises."""
        firsts = np.r_[0, 1 + np.flatnonzero(rows[1:] != rows[:-1])]
        lines = [slice(*ends) for ends in pairwise([*firsts.tolist(), len(rows)])]
        used = values[rows[firsts]]
        # Broadcasting is believed only where it agrees with plain calls at the extremes of every parameter.
        witnesses = {0, len(used) - 1, *used.argmin(axis=0), *used.argmax(axis=0)}
        if len(used) > 2 * len(witnesses) and energy.size < _LONG_ROW * len(used):
            result = self._together(energy, values[rows])
            if result is not None and all(
                _same(result[lines[row]], self._alone(energy[lines[row]], used[row])) for row in witnesses
            ):
                return result
        return np.concatenate([self._alone(energy[own], row) for own, row in zip(lines, used, strict=True)])

    def _together(self, energy: Floats, values: Floats) -> Floats | None:
        try:  # NumPy is quick along the last axis, so that is the long one
            result = self.function(energy.T.copy(), *values.T.copy()[:, None])
            return np.broadcast_to(np.asarray(result, dtype=float), energy.T.shape).T
        except Exception:  # any failure only means that the function does not broadcast
            return None

    def _intervals(self, lo: Floats, hi: Floats, values: Floats) -> tuple[Floats, Ints]:
        """(2, pieces): the bins cut at each possible feature; and the flat index of each piece's bin."""
        cuts = values
        if self.features:
            cuts = np.hstack(
                [values, np.array([np.ravel(self.features(*row)) for row in values], dtype=float)]
            )
        is_cut = np.zeros(lo.shape, bool)
        for cut in cuts.T[((cuts > lo.min()) & (cuts < hi.max())).any(axis=0), :, None]:
            is_cut |= (lo < cut) & (cut < hi)
        ends, split = np.array([lo, hi]).reshape(2, -1), np.flatnonzero(is_cut)
        if not len(split):
            return ends, np.arange(lo.size)
        low, high = ends[:, split, None]
        edges = np.sort(np.hstack([low, np.fmin(np.fmax(cuts[split // lo.shape[1]], low), high), high]))
        real, counts = edges[:, 1:] > edges[:, :-1], np.ones(lo.size, np.int64)
        counts[split] = real.sum(axis=1)
        owner = np.repeat(np.arange(lo.size), counts)
        ends = ends.take(owner, axis=1)
        ends[:, np.flatnonzero(is_cut.ravel()[owner])] = edges[:, :-1][real], edges[:, 1:][real]
        return ends, owner

    def _integrate(self, lo: Floats, hi: Floats, values: Floats) -> Floats:
        (start, end), owner = self._intervals(lo, hi, values)
        total = np.zeros(lo.size)
        for _ in range(_LEVELS):
            width, rows = end - start, owner // lo.shape[1]
            samples = self._sample(np.array([start, width]).T @ _PLACES, rows, values)
            integral, error = (_RULES @ samples.T) * width
            size = np.abs(integral)
            excess = np.abs(error) - 1e-6 * size
            unsettled = np.flatnonzero(excess > 0)
            if len(unsettled):
                size = np.abs(total) + np.bincount(owner, size, lo.size)
                largest = size.reshape(lo.shape).max(axis=1)
                negligible = 1e-9 * size[owner[unsettled]] + 1e-30 * largest[rows[unsettled]]
                unsettled = unsettled[excess[unsettled] > negligible]
                integral[unsettled] = 0.0
            total += np.bincount(owner, integral, lo.size)
            if not len(unsettled):
                return total.reshape(lo.shape)
            if np.bincount(rows[unsettled]).max() > _MOST_INTERVALS:
                break
            start, end = _cut(start[unsettled], end[unsettled], _PARTS)
            owner = np.repeat(owner[unsettled], _PARTS)
        raise InputError(
            f"The integral of {self.name} does not settle near {start[0]:.6g} keV. Make it finite and "
            "free of random noise there, or narrow its parameters' limits."
        )

    def _audit(self, lo: Floats, hi: Floats, values: Floats, result: Floats) -> None:
        some = slice(len(lo) // 2, None, 2)
        if not _same(self._alone(lo, values)[some], self._alone(lo[some], values)):
            raise InputError(
                f"The value of {self.name} at one energy depends on the others that it is given. Make it a "
                "function of each energy alone; in particular, do not normalise it over its argument."
            )
        if at_points(lo, hi):
            return
        start, end = _cut(lo, hi, _AUDIT_PARTS)
        finer = self._integrate(start[None], end[None], values[None]).reshape(len(lo), -1).sum(axis=1)
        missed = np.abs(finer - result) > 1e-4 * np.abs(finer) + 1e-9 * np.abs(finer).max()
        if missed.any():
            where = int(missed.argmax())
            raise InputError(
                f"{self.name} has a feature between {lo[where]:.6g} and {hi[where]:.6g} keV that is too "
                "narrow to be found by sampling. Make its energy a parameter, or give it with features=."
            )


def _cut(start: Floats, end: Floats, parts: int) -> tuple[Floats, Floats]:
    edges = np.linspace(start, end, parts + 1, axis=1)
    return edges[:, :-1].ravel(), edges[:, 1:].ravel()


def _same(first: Floats, second: Floats) -> bool:
    if (np.abs(first - second) <= 1e-9 * np.abs(second)).all() and np.isfinite(second).all():
        return True
    floor = 1e-14 * np.abs(second[np.isfinite(second)]).max(initial=0.0)
    return np.allclose(first, second, rtol=1e-9, atol=floor, equal_nan=True)
