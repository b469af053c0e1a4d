"""The likelihood ratio of any two models for a batch, with a global search of the alternative."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from specodds.arrays import Floats
from specodds.comparison.relation import Relation
from specodds.engine.optimiser import holding
from specodds.engine.problem import Problem
from specodds.engine.refit import Refits, Refitter
from specodds.inference.lattice import Lattice
from specodds.inference.minimum import Minimum
from specodds.inference.modes import Modes, find_modes
from specodds.inference.null_sample import Outcomes

_TOLERANCE = 0.01  # on the statistic, in a search
_BASIS_NODES = 64
_FREED, _FREED_STEPS = 2, 14  # the searched parameters are freed briefly: at a kink no descent converges


@dataclass(frozen=True, eq=False)
class GeneralRatio:
    null: Problem
    x: Floats
    source: Floats
    background: Floats
    nested: bool
    nearest: Floats
    """The alternative's point nearest to the null's best fit, `x`."""
    refit_null: Refitter
    refit_alt: Refitter
    lattice: Lattice | None
    """Over the alternative's parameters that the null does not pin down, if there are any."""

    @classmethod
    def of(cls, fit: Minimum, alt: Problem, relation: Relation, nearest: Floats) -> "GeneralRatio":
        null, layout = fit.problem, alt.layout
        source, own = null.predict(fit.x[None])[0, 0], {p.spec.name for p in null.layout.free}
        if relation.nested:
            searched = [layout.names.index(name) for name in relation.undefined]
        else:
            searched = [i for i in layout.columns_with("location") if layout.free[i].spec.name not in own]
        lattice = Lattice.of(alt, nearest, searched, source, null.expected_at(fit.x)) if searched else None
        if lattice is None:
            refit_alt = Refitter.around(alt, nearest)
        elif set(searched) & set(layout.columns_with("location", "redshift")):  # no small basis follows those
            refit_alt = Refitter(alt, alt, np.zeros((2, 0)))
        else:
            refit_alt = Refitter.along(alt, lattice.x[:: len(lattice.x) // _BASIS_NODES + 1], searched)
        refit_null, background = Refitter.around(null, fit.x), null.background(fit.x)
        return cls(null, fit.x, source, background, relation.nested, nearest, refit_null, refit_alt, lattice)

    def run(self, observations: Floats, starts: Floats | None = None) -> Outcomes:
        """Null less alternative statistic for each observation. Null fits begin at `starts`."""
        starts = np.tile(self.x, (len(observations), 1)) if starts is None else starts
        null, alt = self.refit_null(starts, observations), self.fit_alternative(observations)
        delta = np.maximum(null.value - alt.value, 0.0 if self.nested else -np.inf)
        return Outcomes(delta, null.retried | alt.retried, null.failed | alt.failed)

    def fit_alternative(self, observations: Floats) -> Refits:
        alt, rows = self.refit_alt.problem, np.arange(len(observations))
        if self.lattice is None:
            return self.refit_alt(np.tile(self.nearest, (len(rows), 1)), observations)
        tries = self.lattice.starts(observations)
        starts, owners = np.concatenate(tries), np.tile(rows, len(tries))
        bounds = holding(alt.layout, starts, self.lattice.columns)
        held = self.refit_alt(starts, observations, owners, bounds, _TOLERANCE)
        value, failed = held.value.reshape(len(tries), -1), held.failed.reshape(len(tries), -1)
        best = Modes(held.x.reshape(tries.shape), value).lowest(_FREED)
        descend = partial(find_modes, tolerance=_TOLERANCE, steps=_FREED_STEPS)
        (x,), (quick,) = descend(self.refit_alt.reduced, best.x, observations).lowest(1)
        if len(wrong := np.flatnonzero(self.refit_alt.verified(x, quick, observations, rows) != quick)):
            (x[wrong],), (quick[wrong],) = descend(alt, best.x[:, wrong], observations[wrong]).lowest(1)
        retried = np.bincount(owners, held.retried) > 0
        return Refits(x, np.minimum(quick, best.value[0]), retried, failed[value.argmin(axis=0), rows])
