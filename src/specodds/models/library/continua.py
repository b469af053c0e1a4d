"""Power laws: straight, broken, cut off and curved."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from specodds.arrays import Floats
from specodds.models.component_type import POSITIVE, Bins, ComponentType, Evaluation, Spec, norm
from specodds.models.library.quadrature import integrate, log_nodes
from specodds.models.registry import maker, redshifted

AT_1_KEV = "photons/keV/cm²/s at 1 keV"


LEAST_SCALE = 1e-30  # keV; stands in for zero, which a prior or bound may reach
_LN_10 = math.log(10)
_HUGE_EXPONENT = 300.0  # capped, so that an absurd trial gives a huge value and not NaN
_UNDERFLOW = 750.0  # exp(−x) is zero beyond
_TAIL = 60.0  # e-foldings after which the rest of a bin adds nothing


def photon_index(name: str, default: float = 1.0) -> Spec:
    return Spec(name, default, (-3.0, 10.0), (0.0, 4.0))


def energy_scale(name: str, default: float, lowest: float) -> Spec:
    """A temperature or cut-off. XSPEC's upper limits would shut out gamma rays, so there is none."""
    return Spec(name, default, (lowest, math.inf), unit="keV", domain=POSITIVE, logarithmic=True)


def tail_steepness(lo: Floats, hi: Floats, scale: Floats, slope: Floats | float) -> Floats:
    """For `integrate`: of E^`slope` exp(−E/`scale`)."""
    return np.where(lo < _UNDERFLOW * scale, hi / scale + (np.abs(slope + 1) + 2), 0.0)


def tail_reach(lo: Floats, hi: Floats, *values: Floats) -> tuple[Floats, Floats]:
    """For `integrate`: of a density that falls as exp(−E/scale), the scale being the last value."""
    return lo, np.minimum(hi, lo + _TAIL * values[-1])


def _log_bins(lo: Floats, hi: Floats) -> Bins:
    """Centre and half-width of each bin in ln E, and its measure in ln E (1/E at a point)."""
    half = 0.5 * np.log1p((hi - lo) / lo)
    return np.log(lo) + half, half, np.where(half > 0, 2 * half, 1 / lo)


def _power_law(bins: Bins, index: Floats) -> Evaluation:
    # The integral is measure × E^(1−Γ) × sinh(u)/u, which has no special case at Γ = 1.
    centre, half, measure = bins
    u = (1 - index) * half
    square = u * u
    if square.max(initial=0.0) < 1e-3:
        sinhc, langevin = 1 + square * (1 / 6 + square / 120), u * (1 / 3 - square / 45)
    else:
        small = square < 1e-6
        sinhc = np.where(small, 1 + square / 6, np.sinh(u) / u)
        langevin = np.where(small, u / 3, 1 / np.tanh(u) - 1 / u)
    value = np.exp((1 - index) * centre) * measure * sinhc
    return value, {"PhoIndex": lambda: -value * (centre + half * langevin)}


def _broken_power_law(bins: Bins, first: Floats, energy: Floats, second: Floats) -> Evaluation:
    centre, half, measure = bins
    energy = np.maximum(energy, LEAST_SCALE)
    knee = np.log(energy)
    below = np.where(half > 0, np.clip(0.5 + (knee - centre) / (2 * half), 0, 1), centre < knee)
    above = 1 - below
    soft, soft_slopes = _power_law((centre - half * above, half * below, measure * below), first)
    hard, hard_slopes = _power_law((centre + half * below, half * above, measure * above), second)
    join = np.exp(np.minimum((second - first) * knee, _HUGE_EXPONENT))
    hard = hard * join
    return soft + hard, {
        "PhoIndx1": lambda: soft_slopes["PhoIndex"]() - hard * knee,
        "BreakE": lambda: hard * ((second - first) / energy),
        "PhoIndx2": lambda: hard_slopes["PhoIndex"]() * join + hard * knee,
    }


def _cut_off(energy: Floats, log_energy: Floats, index: Floats, cut: Floats) -> Evaluation:
    cut = np.maximum(cut, LEAST_SCALE)
    x = energy / cut
    value = np.exp(-index * log_energy - x)
    return value, {"PhoIndex": lambda: -value * log_energy, "HighECut": lambda: value * x / cut}


def _cut_off_steepness(lo: Floats, hi: Floats, index: Floats, cut: Floats) -> Floats:
    return tail_steepness(lo, hi, cut, -index)


def _log_parabola(_: Floats, log_energy: Floats, alpha: Floats, beta: Floats, pivot: Floats) -> Evaluation:
    u, curvature = log_energy - np.log(pivot), beta / _LN_10
    value = np.exp(np.minimum(u * (-alpha - curvature * u), _HUGE_EXPONENT))
    return value, {
        "alpha": lambda: -value * u,
        "beta": lambda: value * u * u / -_LN_10,
        "pivotE": lambda: value * (alpha + 2 * curvature * u) / pivot,
    }


def _log_parabola_steepness(lo: Floats, hi: Floats, alpha: Floats, beta: Floats, pivot: Floats) -> Floats:
    knee, curvature = np.log(pivot), np.abs(beta) / _LN_10
    farthest = np.maximum(knee - np.log(lo), np.log(hi) - knee)
    return 2 * curvature * farthest + (np.abs(1 - alpha) + 3 * np.sqrt(curvature))


powerlaw = maker(
    ComponentType(
        "powerlaw",
        additive=True,
        parameters=(photon_index("PhoIndex"), norm(AT_1_KEV)),
        formula=_power_law,
        prepare=_log_bins,
        description="K E^−Γ",
    )
)
zpowerlw = redshifted(powerlaw, "zpowerlw", "K (E(1 + z))^−Γ")
cutoffpl = maker(
    ComponentType(
        "cutoffpl",
        additive=True,
        parameters=(photon_index("PhoIndex"), energy_scale("HighECut", 15.0, 0.01), norm(AT_1_KEV)),
        formula=partial(integrate, _cut_off, _cut_off_steepness, tail_reach),
        prepare=log_nodes,
        description="K E^−Γ exp(−E/HighECut)",
    )
)
bknpower = maker(
    ComponentType(
        "bknpower",
        additive=True,
        parameters=(
            photon_index("PhoIndx1"),
            replace(energy_scale("BreakE", 5.0, 0.01), role="location", logarithmic=False),
            photon_index("PhoIndx2", 2.0),
            norm(AT_1_KEV),
        ),
        formula=_broken_power_law,
        prepare=_log_bins,
        description="K E^−Γ₁ below BreakE, K BreakE^(Γ₂−Γ₁) E^−Γ₂ above",
    )
)
logpar = maker(
    ComponentType(
        "logpar",
        additive=True,
        parameters=(
            Spec("alpha", 1.5, (0.0, 4.0), (0.5, 3.5)),
            Spec("beta", 0.2, (-4.0, 4.0), (-0.5, 1.0)),
            replace(energy_scale("pivotE", 1.0, 1e-10), free=False, domain=(LEAST_SCALE, math.inf)),
            norm("photons/keV/cm²/s at pivotE"),
        ),
        formula=partial(integrate, _log_parabola, _log_parabola_steepness, None),
        prepare=log_nodes,
        description="K x^(−alpha − beta log₁₀ x), x = E/pivotE",
    )
)
