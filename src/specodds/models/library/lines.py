"""Emission lines."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from specodds.arrays import Floats
from specodds.models.component_type import (
    LEAST_ROOT,
    POSITIVE,
    Bins,
    ComponentType,
    Evaluation,
    Spec,
    at_points,
    norm,
)
from specodds.models.library.sharing import Integral, SharedLine
from specodds.models.registry import maker, redshifted

LINE_FLUX = "photons/cm²/s"
LINE_ENERGY = Spec("LineE", 6.5, POSITIVE, unit="keV", role="location", domain=POSITIVE)
SIGMA = Spec("Sigma", 0.1, POSITIVE, unit="keV", role="width", domain=POSITIVE)
REACH = 6.0  # in σ; 1e-9 of the flux lies beyond
NO_WIDTH = 1e-100  # keV; the square of a smaller width would underflow


def normal_density(z: Floats) -> Floats:
    return np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)


def _gaussian(bins: Bins, energy: Floats, sigma: Floats) -> Evaluation:
    lo, hi = bins
    delta = sigma < NO_WIDTH
    if delta.all() and not at_points(lo, hi):
        inside = ((lo <= energy) & (energy < hi)).astype(float)
        return inside, dict.fromkeys(("LineE", "Sigma"), partial(np.zeros, inside.shape))
    sigma = np.where(delta, 1.0, sigma)
    low, high, zero = (lo - energy) / sigma, (hi - energy) / sigma, energy / sigma
    kept = ndtr(zero)
    smooth = ~delta / (sigma * kept)
    lost = normal_density(zero)
    if at_points(lo, hi):
        density = normal_density(low) * smooth
        return density, {
            "LineE": lambda: density * (low - lost / kept) / sigma,
            "Sigma": lambda: density * (low * low - 1 + zero * lost / kept) / sigma,
        }
    side = np.where(low > 0, -1.0, 1.0)  # take the difference in the near tail, where it keeps its digits
    value = side * (ndtr(side * high) - ndtr(side * low)) / kept
    if delta.any():
        value = np.where(delta, (lo <= energy) & (energy < hi), value)
    return value, {
        "LineE": lambda: smooth * (normal_density(low) - normal_density(high) - value * lost),
        "Sigma": lambda: (
            smooth * (low * normal_density(low) - high * normal_density(high) + value * zero * lost)
        ),
    }


def _gaussian_integrals(offset: Floats, sigma: Floats) -> tuple[Integral, Integral]:
    sigma = np.maximum(sigma, NO_WIDTH)
    z = offset / sigma
    share, height = ndtr(z), normal_density(z)
    once = offset * share + sigma * height
    twice = (offset * once + sigma * sigma * share) / 2
    return (
        Integral(share, height / sigma, -z * height / sigma),
        Integral(twice, once, np.maximum(sigma, LEAST_ROOT) * share),
    )


def _gaussian_support(energy: Floats, sigma: Floats) -> tuple[Floats, Floats]:
    return energy - REACH * sigma, energy + REACH * sigma


def _lorentzian(bins: Bins, energy: Floats, width: Floats) -> Evaluation:
    lo, hi = bins
    half = np.maximum(0.5 * width, NO_WIDTH)
    low, high, square = lo - energy, hi - energy, half * half
    kept = np.arctan2(half, -energy)  # π × the share above zero energy
    smooth = (half > NO_WIDTH) / kept
    lost = 1 / kept / (energy * energy + square)
    if at_points(lo, hi):
        inverse = 1 / (low * low + square)
        density = half * smooth * inverse
        return density, {
            "LineE": lambda: density * (2 * low * inverse - half * lost),
            "Width": lambda: 0.5 * density * (1 / half - 2 * half * inverse + energy * lost),
        }
    value = np.arctan2(half * (hi - lo), square + low * high) / kept

    def at_edges(on_low: Floats, on_high: Floats) -> Floats:
        return (on_low / (low * low + square) - on_high / (high * high + square)) / kept

    return value, {
        "LineE": lambda: (half > NO_WIDTH) * at_edges(half, half) - value * half * lost,
        "Width": lambda: 0.5 * (at_edges(low, high) + value * energy * lost),
    }


def _lorentzian_integrals(offset: Floats, width: Floats) -> tuple[Integral, Integral]:
    half = np.maximum(0.5 * width, NO_WIDTH)
    square = offset * offset + half * half
    share, log = np.arctan2(half, -offset) / math.pi, np.log(square) / (2 * math.pi)
    twice = (offset * offset - half * half) * share / 2 - half * offset * log
    return (
        Integral(share, half / (math.pi * square), -offset / (2 * math.pi * square)),
        Integral(twice, offset * share - half * log, -(half * share + offset * log) / 2),
    )


gaussian = maker(
    ComponentType(
        "gaussian",
        additive=True,
        parameters=(LINE_ENERGY, replace(SIGMA, squared=True), norm(LINE_FLUX)),
        formula=_gaussian,
        shared_formula=SharedLine(_gaussian, _gaussian_integrals, "Sigma", resolved=1.0, reach=REACH + 2),
        support=_gaussian_support,
        description="K × the normal density, renormalised over E > 0; Sigma = 0 is a delta",
    )
)
zgauss = redshifted(gaussian, "zgauss", "gaussian in the source's frame; K/(1 + z) photons arrive")
lorentz = maker(
    ComponentType(
        "lorentz",
        additive=True,
        parameters=(LINE_ENERGY, replace(SIGMA, name="Width"), norm(LINE_FLUX)),
        formula=_lorentzian,
        shared_formula=SharedLine(_lorentzian, _lorentzian_integrals, "Width", resolved=3.0, reach=300.0),
        description="K × the Lorentzian with FWHM Width, renormalised over E > 0",
    )
)
