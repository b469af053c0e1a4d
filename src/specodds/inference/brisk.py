"""Refits of simulated spectra, where a few stubborn rows must not cost more than all the rest."""

from dataclasses import dataclass

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.engine.optimiser import Minima, minimise
from specodds.engine.refit import Refits, Refitter

_STEPS = 20
_AGREEMENT = 0.02  # between the reduced and the full statistic, for a fit in the reduced basis to stand
_STILL_FALLING = 0.1  # of the statistic in so many steps; less, in a few rows, moves no threshold


@dataclass(frozen=True, eq=False)
class BriskRefitter(Refitter):
    """A row fails if it is still falling after several tries, and is not nursed to the bottom of a kink."""

    _reduced_steps = _STEPS

    def _retry(
        self,
        reduced: Minima,
        value: Floats,
        fallback: Floats,
        observations: Floats,
        rows: Ints,
        bounds: Floats,
        tolerance: float,
        walled: Bools | bool,
    ) -> Refits:
        x, quick, converged, remainder = reduced
        retried = ~converged | ~np.isclose(value, quick, rtol=0, atol=_AGREEMENT)
        impossible = ~np.isfinite(value)
        x[impossible] = fallback[impossible]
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
