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
    apart = (first[:, 1:] != end[:, :-1]).any()  # else each bin's upper edge is the next one's lower
    columns, bins = np.hstack([first, end if apart else end[:, -1:]]), first.shape[1]

    def gained(sources: Floats, by_sigma: bool) -> Floats:
        upward = crossing(edges, starts, sigmas, sources, columns, by_sigma)
        return upward[..., :bins] - upward[..., upward.shape[2] - bins :]

    return within(starts, photons, first, end) + gained(photons, False), {
        "Sig_6keV": lambda: gained(photons[:, :1] * per_sigma[:, None], True)[:, 0],
        "Index": lambda: gained(photons[:, :1] * (sigmas * log)[:, None], True)[:, 0],
    }


def _smoothed_support(low: Floats, high: Floats, sigma: Floats, index: Floats) -> tuple[Floats, Floats]:
    reach = REACH * sigma * ((np.maximum([low, high], 1e-30) / _PIVOT) ** index).max(axis=0)
    return low - reach, high + reach


def _scattered(
    grid: Regridding, photons: Floats, gamma: Floats, share: Floats, up_only: Floats
) -> Evaluation:
    """Steiner et al. (2009), equations 1 and 2: power laws of index Γ above the seed, and −Γ − 1 below."""
    from specodds.models.library.scattering import power_law_tails  # Numba is slow to import
    from specodds.models.library.smoothing import within

    def binned(planes: Floats) -> Floats:
        return within(grid.starts, np.ascontiguousarray(planes), grid.first, grid.end)

    spans = np.diff(np.log(np.maximum(grid.edges, 1e-30)))
    seed, tails = binned(photons), binned(power_law_tails(spans, photons, gamma[:, 0] - 1, 1))
    if (both := up_only[:, :, None] <= 0).any():
        gap = binned(power_law_tails(spans, photons, gamma[:, 0] + 2, -1)) - tails
        tails += both * ((gamma - 1) / (1 + 2 * gamma))[:, :, None] * gap
        tails[:, -1] += both[:, 0] * 3 / (1 + 2 * gamma) ** 2 * gap[:, 0]
    return (1 - share[:, :, None]) * seed + share[:, :, None] * tails[:, :-1], {
        "Gamma": lambda: share * tails[:, -1],
        "FracSctr": lambda: tails[:, 0] - seed[:, 0],
    }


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
zmshift = maker(
    replace(zashift.build(), name="zmshift", on_factors=True, description="(zmshift*M) is M at E (1 + z)")
)
vmshift = maker(
    replace(vashift.build(), name="vmshift", on_factors=True, description="(vmshift*M) is M at E/(1 − v/c)")
)
partcov = maker(
    ComponentType(
        "partcov",
        additive=False,
        parameters=(Spec("CvrFract", 0.5, (0.0, 1.0), (0.05, 0.95), vanishes_at=0.0, share=True),),
        on_factors=True,
        description="(partcov*M) is 1 − CvrFract + CvrFract M",
    )
)
simpl = maker(
    ComponentType(
        "simpl",
        additive=False,
        parameters=(
            Spec("Gamma", 2.3, (1.0, 5.0), (1.3, 4.0), domain=(1.0, math.inf)),
            Spec("FracSctr", 0.05, (0.0, 1.0), (0.01, 0.9), vanishes_at=0.0),
            Spec("UpScOnly", 1.0, (0.0, 100.0), free=False),
        ),
        formula=_scattered,
        convolves=True,
        reach=(1e-5, 10.0),
        description="scatters a share of the photons into a power law",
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
