"""Components that move the photons of all that follows them in their product."""

import math
from dataclasses import replace

import numpy as np

from specodds.arrays import Floats
from specodds.models.component_type import (
    COSMOLOGICAL,
    LEAST_ROOT,
    LIGHT_SPEED,
    REDSHIFT,
    ComponentType,
    Evaluation,
    Regridding,
    Shift,
    Spec,
)
from specodds.models.library.lines import REACH, SIGMA
from specodds.models.registry import maker

_PIVOT = 6.0  # keV


def _doppler(velocity: Floats) -> Floats:
    return 1 / (1 - velocity / LIGHT_SPEED)


def _smoothed(grid: Regridding, photons: Floats, sigma: Floats, index: Floats) -> Evaluation:
    """A bin keeps its photons, and gains and loses those that cross its edges."""
    from specodds.models.library.smoothing import crossing, within  # Numba is slow to import

    edges, starts, first, end, stretch = grid
    alike = len(first) == 1 and not starts.any() and all((v == v[0]).all() for v in (sigma, index, stretch))
    rows = slice(1 if alike else None)  # rows that are alike share their weights
    centres = ((edges[1:] + edges[:-1]) / 2)[starts[rows, None] + np.arange(photons.shape[2])]
    log = np.log(np.maximum(centres * stretch[rows] / _PIVOT, 1e-30))
    per_sigma = np.exp(index[rows] * log) / stretch[rows]
    sigmas = np.maximum(sigma[rows], LEAST_ROOT) * per_sigma
    columns, places = np.unique(np.hstack([first, end]), axis=1, return_inverse=True)
    columns = np.ascontiguousarray(columns)

    def gained(sources: Floats, by_sigma: bool) -> Floats:
        upward = crossing(edges, starts, sigmas, sources, columns, by_sigma)
        return np.subtract(*np.split(upward[..., places.ravel()], 2, axis=2))

    return within(starts, photons, first, end) + gained(photons, False), {
        "Sig_6keV": lambda: gained(photons[:, :1] * per_sigma[:, None], True)[:, 0],
        "Index": lambda: gained(photons[:, :1] * (sigmas * log)[:, None], True)[:, 0],
    }


def _smoothed_support(low: Floats, high: Floats, sigma: Floats, index: Floats) -> tuple[Floats, Floats]:
    reach = REACH * sigma * ((np.maximum([low, high], 1e-30) / _PIVOT) ** index).max(axis=0)
    return low - reach, high + reach


zashift = maker(
    ComponentType(
        "zashift",
        additive=False,
        parameters=(REDSHIFT,),
        shift=COSMOLOGICAL,
        description="moves photons to E/(1 + z); 1/(1 + z) of them arrive",
    )
)
_VELOCITY = Spec(
    "Velocity",
    0.0,
    (-1e4, 1e4),
    unit="km/s",
    typical=(-3e3, 3e3),
    free=False,
    domain=(-math.inf, 0.999 * LIGHT_SPEED),
)
vashift = maker(
    ComponentType(
        "vashift",
        additive=False,
        parameters=(_VELOCITY,),
        shift=Shift(_doppler, dilates=False),
        description="moves photons to E (1 − v/c)",
    )
)
gsmooth = maker(
    ComponentType(
        "gsmooth",
        additive=False,
        parameters=(
            replace(SIGMA, name="Sig_6keV", default=1.0, limits=(0.0, 20.0), squared=True),
            Spec("Index", 0.0, (-1.0, 1.0), (-1.0, 1.0), free=False),
        ),
        formula=_smoothed,
        support=_smoothed_support,
        convolves=True,
        description="spreads photons by a Gaussian with σ = Sig_6keV (E/6 keV)^Index",
    )
)
