"""Fits in which a flux or an equivalent width is held: by a norm that follows from it, or by a penalty."""

from dataclasses import dataclass, replace

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.engine.optimiser import holding
from specodds.engine.penalties import Penalty
from specodds.engine.problem import Curvature, Problem
from specodds.engine.refit import Refits, Refitter
from specodds.inference.derived import Quantity
from specodds.models.layout import Layout

_SLACK = 0.05  # of the statistic, left in the penalty; what is not corrected for goes as its square
_TIGHTENINGS, _TIGHTER = 4, 4.0
STEP = 1e-3  # of a parameter's σ with the others held, for differences


def difference_steps(layout: Layout, fisher: Floats) -> Floats:
    widest = np.ptp(layout.typical, axis=0)
    with np.errstate(all="ignore"):
        sigma = np.where(np.diag(fisher) > 0, np.diag(fisher) ** -0.5, widest)
    widest[layout.columns_with("norm", "linear")] = np.inf
    return STEP * np.minimum(sigma, widest)


def value_and_gradient(quantity: Quantity, x: Floats, steps: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """By forward differences in the first columns, which have `steps`; backward at an `upper` bound."""
    size = len(steps)
    signed = np.where(x[:, :size] + steps > upper[:size], -steps, steps)
    points = np.repeat(x[:, None], size + 1, axis=1)
    points[:, 1 + np.arange(size), np.arange(size)] += signed
    with np.errstate(all="ignore"):
        values = quantity.of(points.reshape(-1, x.shape[1])).reshape(len(x), size + 1)
        return values[:, 0], (values[:, 1:] - values[:, :1]) / signed


def tangent_quantity(quantity: Quantity, point: Floats, steps: Floats, layout: Layout) -> Quantity:
    """A quantity with the same value and slopes at `point`, which takes no spectrum to work out.

    Like a flux or an equivalent width, it is a ratio of sums of norms, times an exponential of the rest.
    """
    (value,), (slopes,) = value_and_gradient(quantity, point[None], steps, layout.bounds[1])
    relative = slopes / value if value else np.zeros(len(point))
    is_amplitude = np.isin(np.arange(len(point)), layout.columns_with("norm", "linear"))
    divides = is_amplitude & (relative * point < 0)
    above, below, exponent = slopes * (is_amplitude & ~divides), -relative * divides, relative * ~is_amplitude
    constant = value - point @ above

    def of(x: Floats) -> Floats:
        shift = x - point
        return (constant + x @ above) / (1 + shift @ below) * np.exp(shift @ exponent)

    return replace(quantity, of=of)


@dataclass(frozen=True, eq=False)
class _Goal(Penalty):
    """((quantity − goal) / width)². The goal and the width end each row of x."""

    quantity: Quantity
    steps: Floats
    upper: Floats

    def residuals(self, x: Floats, measured: Floats | None = None) -> Floats:
        with np.errstate(all="ignore"):
            return (self.quantity.of(x[:, :-2])[:, None] - x[:, -2:-1]) / x[:, -1:]

    def linearised(self, x: Floats, measured: Floats, free: int) -> tuple[Floats, Floats]:
        reached, slopes = value_and_gradient(self.quantity, x[:, :-2], self.steps, self.upper)
        return (reached[:, None] - x[:, -2:-1]) / x[:, -1:], (slopes / x[:, -1:])[:, None]


def fit_holding(
    refitter: Refitter,
    quantity: Quantity,
    steps: Floats,
    goals: Floats,
    widths: Floats,
    start: Floats,
    observations: Floats,
    rows: Ints,
    bounds: Floats,
    tolerance: float,
) -> tuple[Refits, Floats]:
    """The best fits with `quantity` at `goals`, and its values: the nearest that the bounds allow."""
    goal = _Goal(quantity, steps, refitter.problem.layout.bounds[1])
    penalised = replace(
        refitter, problem=refitter.problem.penalised(goal), reduced=refitter.reduced.penalised(goal)
    )
    x = np.column_stack([start, goals, widths])
    (value, penalty), failed, slack = np.zeros((2, len(x))), np.zeros(len(x), bool), np.arange(len(x))
    for turn in range(_TIGHTENINGS):
        before, misses = value[slack] - penalty[slack], penalty[slack]
        x[slack], value[slack], _, failed[slack] = penalised(
            x[slack], observations, rows[slack], bounds[:, slack], tolerance
        )
        penalty[slack] = np.nan_to_num(goal.residuals(x[slack])[:, 0] ** 2, posinf=0.0)
        with np.errstate(invalid="ignore"):  # at a bound, a harder pull moves neither miss nor statistic
            is_stuck = (np.abs(value[slack] - penalty[slack] - before) < _SLACK) & (turn > 0)
        is_stuck &= penalty[slack] > 0.9 * _TIGHTER**2 * misses
        slack = slack[(penalty[slack] > _SLACK) & ~is_stuck]
        if not len(slack):
            break
        x[slack, -1] /= _TIGHTER
    slack = np.flatnonzero(penalty > _SLACK)
    # The penalty's slope is the profile's, so going the rest of the way costs twice the penalty.
    value, reached = value + penalty, goals.copy()
    if len(slack):
        value[slack] = refitter.problem.value(x[slack, :-2], observations, rows[slack])
        reached[slack] = quantity.of(x[slack, :-2])
    return Refits(x[:, :-2], value, failed, failed), reached


@dataclass(frozen=True, eq=False)
class Substituted(Problem):
    """A quantity that is proportional to a `norm` takes that norm's place in x."""

    quantity: Quantity
    steps: Floats
    norm: int

    @classmethod
    def of(cls, problem: Problem, quantity: Quantity, steps: Floats, norm: int) -> "Substituted":
        return cls(problem.layout, problem.segments, quantity, steps, norm, penalties=problem.penalties)

    def refitter(self, plain: Refitter) -> Refitter:
        """The `plain` problem's, for this one."""
        reduced = self.of(plain.reduced, self.quantity, self.steps, self.norm)
        return replace(plain, problem=self, reduced=self if plain.reduced is plain.problem else reduced)

    def natural(self, x: Floats) -> Floats:
        """x with the norm in its place again."""
        point = self._with_norm(x, 1.0)
        with np.errstate(all="ignore"):
            return self._with_norm(x, x[:, self.norm] / self.quantity.of(point)) if len(x) else x

    def value(self, x: Floats, observations: Floats | None = None, rows: Ints | None = None) -> Floats:
        return super().value(self.natural(x), observations, rows)

    def curvature(self, x: Floats, observations: Floats | None = None, rows: Ints | None = None) -> Curvature:
        per_norm, slope = value_and_gradient(
            self.quantity, self._with_norm(x, 1.0), self.steps, self.layout.bounds[1]
        )
        jacobian = np.tile(np.eye(len(self.layout.free)), (len(x), 1, 1))
        with np.errstate(all="ignore"):
            norms = x[:, self.norm] / per_norm
            value, gradient, fisher, totals = super().curvature(self._with_norm(x, norms), observations, rows)
            jacobian[:, self.norm, : len(self.steps)] = -(norms / per_norm)[:, None] * slope
            jacobian[:, self.norm, self.norm] = 0.0  # it is held
            return Curvature(
                value, (gradient[:, None] @ jacobian)[:, 0], jacobian.mT @ fisher @ jacobian, totals
            )

    def _with_norm(self, x: Floats, norms: Floats | float) -> Floats:
        changed = x.copy()
        changed[:, self.norm] = norms
        return changed


def fit_substituting(
    refitter: Refitter,
    quantity: Quantity,
    steps: Floats,
    norm: int,
    fallback: Floats,
    goals: Floats,
    start: Floats,
    observations: Floats,
    rows: Ints,
    bounds: Floats,
    tolerance: float,
) -> tuple[Refits, Floats]:
    """Like `fit_holding`, but exact and far quicker, for a quantity in proportion to a norm of one sign.
    The norm's other bound is not heeded."""
    full = Substituted.of(refitter.problem, quantity, steps, norm)
    signs = np.where(full.layout.bounds[:, norm] == 0, 0.0, [-np.inf, np.inf])
    x, reached = start.copy(), np.clip(goals, *signs)
    fallbacks = np.tile(fallback, (len(x), 1))
    x[:, norm] = fallbacks[:, norm] = reached
    held = holding(full.layout, x, [norm], bounds)
    found = full.refitter(refitter)(x, observations, rows, held, tolerance, fallbacks)
    return found._replace(x=full.natural(found.x)), reached
