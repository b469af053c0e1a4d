"""Gaussian, Lorentzian and Voigt lines in emission, and the Gaussian in absorption."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import wofz

from specodds.arrays import Floats
from specodds.models.component_type import (
    POSITIVE,
    Bins,
    ComponentType,
    Evaluation,
    Spec,
    at_points,
    norm,
    stacked,
)
from specodds.models.library.quadrature import NO_WIDTH
from specodds.models.registry import maker, redshifted

LINE_FLUX = "photons/cm²/s"
LINE_ENERGY = Spec("LineE", 6.5, POSITIVE, unit="keV", role="location", domain=POSITIVE)
SIGMA = Spec("Sigma", 0.1, POSITIVE, unit="keV", role="width", domain=POSITIVE)
REACH = 6.0  # in σ; 1e-9 of the flux lies beyond
_UNDERFLOW = 37.0  # in σ; exponentials that underflow are slow
_ASYMPTOTIC = 100.0  # in σ; beyond, differences lose the slopes of a Voigt profile, and a series has them


def normal_density(z: Floats) -> Floats:
    return np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)


def _emission(names: Sequence[str | None], bins: Bins, *values: Floats) -> Evaluation:
    """`names` are those of the energy, the Gaussian's σ and the Lorentzian's FWHM; None for one that is 0."""
    from specodds.models.library.sharing import emitted  # Numba is slow to import

    lines, wings = np.zeros((len(values[0]), 3)), True if names[2] else None
    places = [place for place, name in enumerate(names) if name]
    for place, column in zip(places, values, strict=True):
        lines[:, place, None] = column
    if at_points(*bins[:2]):
        planes = _densities(bins[0], lines, wings)
    else:
        planes = np.zeros((4, len(lines), bins[0].shape[-1]))
        emitted(stacked(bins), lines, wings, planes)
    return planes[0], {str(names[place]): planes[1 + place].view for place in places}


def _densities(points: Floats, lines: Floats, wings: bool | None) -> Floats:
    """As `emitted`, at points. A line of no width is invisible."""
    from specodds.models.library.sharing import lost

    energy, sigma, fwhm = lines.T[:, :, None]
    visible, sigma = np.maximum(sigma, fwhm) >= NO_WIDTH, np.maximum(sigma, NO_WIDTH)
    planes = _voigt(points - energy + 0.5j * fwhm, sigma) if wings else _normal(points - energy, sigma)
    planes[:, ~visible[:, 0]] = 0.0
    below = lost(lines, wings)[:, :, None]
    planes /= 1 - below[0]
    planes[1:] += planes[0] * below[1:] / (1 - below[0])
    return planes


def _normal(offset: Floats, sigma: Floats) -> Floats:
    z = offset / sigma
    planes, near = np.zeros((4, *z.shape)), ~(np.abs(z) > _UNDERFLOW)
    np.exp(-0.5 * z * z, out=planes[0], where=near)
    planes[0] /= math.sqrt(2 * math.pi) * sigma
    planes[1] = planes[0] * z / sigma
    planes[2] = planes[1] * z - planes[0] / sigma
    return planes


def _voigt(at: NDArray[np.complex128], sigma: Floats) -> Floats:
    """`at` is the offset from the centre, plus i times the Lorentzian's half-width."""
    density = wofz(at / (math.sqrt(2) * sigma)) / (math.sqrt(2 * math.pi) * sigma)
    far, q = np.abs(at) > _ASYMPTOTIC * sigma, (sigma / at) ** 2
    slope = np.where(far, -density / at * (1 + q * (2 + 10 * q)), (1j / math.pi - at * density) / sigma**2)
    by_sigma = np.where(far, -slope * sigma / at * (2 + 6 * q), -(density + at * slope) / sigma)
    return np.array([density.real, -slope.real, by_sigma.real, -slope.imag / 2])


def _gaussian_support(energy: Floats, sigma: Floats) -> tuple[Floats, Floats]:
    return energy - REACH * sigma, energy + REACH * sigma


def _absorption(bins: Bins, energy: Floats, sigma: Floats, strength: Floats) -> Evaluation:
    from specodds.models.library.sharing import transmitted

    knots, lines = stacked(bins), np.concatenate([energy, sigma, strength], axis=1)

    def planes(count: int) -> Floats:
        out = np.empty((count, len(lines), knots.shape[2]))
        transmitted(knots, lines, out)
        return out

    sloped = cache(partial(planes, 4))
    return planes(1)[0], {
        "LineE": lambda: sloped()[1],
        "Sigma": lambda: sloped()[2],
        "Strength": lambda: sloped()[3],
    }


def _line(name: str, sigma: Spec | None, fwhm: Spec | None, profile: str) -> ComponentType:
    specs = LINE_ENERGY, sigma, fwhm
    formula = partial(_emission, [spec.name if spec else None for spec in specs])
    return ComponentType(
        name,
        additive=True,
        parameters=(*filter(None, specs), norm(LINE_FLUX)),
        formula=formula,
        shared_formula=formula,
        support=None if fwhm else _gaussian_support,
        description=f"K × {profile}, renormalised over E > 0",
    )


_DOPPLER = replace(SIGMA, squared=True)
_LORENTZIAN = "the Lorentzian with FWHM Width"
gaussian = maker(_line("gaussian", _DOPPLER, None, "the normal density (a delta if Sigma = 0)"))
zgauss = redshifted(gaussian, "zgauss", "gaussian in the source's frame; K/(1 + z) photons arrive")
lorentz = maker(_line("lorentz", None, replace(SIGMA, name="Width"), _LORENTZIAN))
zlorentz = redshifted(
    maker(_line("lorentz", None, replace(SIGMA, name="Width", default=0.01), _LORENTZIAN)),
    "zlorentz",
    "lorentz in the source's frame; K/(1 + z) photons arrive",
)
voigt = maker(
    _line(
        "voigt",
        replace(_DOPPLER, default=0.01),
        replace(SIGMA, name="Gamma", default=0.01),
        "a Gaussian convolved with a Lorentzian of FWHM Gamma",
    )
)
zvoigt = redshifted(voigt, "zvoigt", "voigt in the source's frame; K/(1 + z) photons arrive")
gabs = maker(
    ComponentType(
        "gabs",
        additive=False,
        parameters=(
            replace(LINE_ENERGY, default=1.0),
            replace(SIGMA, default=0.01),
            Spec("Strength", 1.0, POSITIVE, unit="keV", logarithmic=True, vanishes_at=0.0),
        ),
        formula=_absorption,
        shared_formula=_absorption,
        description="exp(−Strength × the normal density, renormalised over E > 0)",
    )
)
zgabs = redshifted(gabs, "zgabs", "gabs in the source's frame")
