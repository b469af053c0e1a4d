"""Refits of simulated spectra, where a few stubborn rows must not cost more than all the rest."""

from dataclasses import dataclass

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.engine.optimiser import QUICK, minimise, row_bounds
from specodds.engine.problem import default_rows
from specodds.engine.refit import Refits, Refitter

_STEPS = 20
_AGREEMENT = 0.02  # between the reduced and the full statistic, for a fit in the reduced basis to stand
_STILL_FALLING = 0.1  # of the statistic in so many steps; less, in a few rows, moves no threshold


@dataclass(frozen=True, eq=False)
class BriskRefitter(Refitter):
    """A row fails if it is still falling after several tries, and is not nursed to the bottom of a kink."""

    def __call__(
        self,
        start: Floats,
        observations: Floats | None = None,
        rows: Ints | None = None,
        bounds: Floats | None = None,
        tolerance: float = QUICK,
        fallback: Floats | None = None,
        walled: Bools | bool = False,
    ) -> Refits:
        observations = self.problem.observed if observations is None else observations
        rows = default_rows(len(start), len(observations)) if rows is None else rows
        bounds = row_bounds(self.problem.layout, len(start), bounds)
        x, quick, converged, remainder = minimise(
            self.reduced, start, observations, rows, bounds, tolerance, _STEPS
        )
        value = self._verified(x, quick, observations, rows)
        retried = ~converged | ~np.isclose(value, quick, rtol=0, atol=_AGREEMENT)
        impossible = ~np.isfinite(value)
        x[impossible] = (start if fallback is None else fallback)[impossible]
        value, again = value - remainder, np.flatnonzero(retried)
        for _ in range(3):
            if not len(again):
                break
            found = minimise(
                self.problem, x[again], observations, rows[again], bounds[:, again], tolerance, _STEPS
            )
            falling = ~found.converged & (found.value < value[again] - _STILL_FALLING)
            x[again], value[again] = found.x, found.value - found.remainder
            again = again[falling]
        return Refits(x, value, retried, np.isin(np.arange(len(x)), again) | ~np.isfinite(value))
