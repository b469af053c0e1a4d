"""Power laws: straight, broken, cut off and curved."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate

import numpy as np

from specodds.arrays import Floats
from specodds.models.component_type import POSITIVE, Bins, ComponentType, Evaluation, Spec, norm, stacked
from specodds.models.library.quadrature import GENTLE, KINK, exp, integrate, log_nodes, refined, scaled
from specodds.models.registry import maker, redshifted

AT_1_KEV = "photons/keV/cm²/s at 1 keV"


LEAST_SCALE = 1e-30  # keV; stands in for zero, which a prior or bound may reach
_ERG_PER_KEV, _HZ_PER_KEV = 1.602176634e-9, 2.417989242e17
_BAND_PIVOT = 100.0  # keV
_LN_10 = math.log(10)
_HUGE_EXPONENT = 300.0  # capped, so that an absurd trial gives a huge value and not NaN
UNDERFLOW = 750.0  # exp(−x) is zero beyond
TAIL = 60.0  # e-foldings after which the rest of a bin adds nothing


def photon_index(name: str, default: float = 1.0) -> Spec:
    return Spec(name, default, (-3.0, 10.0), (0.0, 4.0))


def energy_scale(name: str, default: float, lowest: float, highest: float = math.inf) -> Spec:
    """A temperature or cut-off. Most of XSPEC's upper limits would shut out gamma rays."""
    return Spec(name, default, (lowest, highest), unit="keV", domain=POSITIVE, logarithmic=True)


def break_energy(name: str, default: float, lowest: float) -> Spec:
    return replace(energy_scale(name, default, lowest), role="location", logarithmic=False, is_break=True)


def tail_steepness(lo: Floats, hi: Floats, scale: Floats, slope: Floats | float) -> Floats:
    """For `integrate`: of E^`slope` exp(−E/`scale`)."""
    return np.where(lo < UNDERFLOW * scale, hi / scale + (np.abs(slope + 1) + 2), 0.0)


def tail_reach(lo: Floats, hi: Floats, *values: Floats) -> tuple[Floats, Floats]:
    """For `integrate`: of a density that falls as exp(−E/scale), the scale being the last value."""
    return lo, np.minimum(hi, lo + TAIL * values[-1])


def _log_bins(lo: Floats, hi: Floats) -> Bins:
    """Centre and half-width of each bin in ln E, and its measure in ln E (1/E at a point)."""
    half = 0.5 * np.log1p((hi - lo) / lo)
    return np.log(lo) + half, half, np.where(half > 0, 2 * half, 1 / lo)


def _power_law(bins: Bins, index: Floats) -> Evaluation:
    # The integral is measure × E^(1−Γ) × sinh(u)/u, which has no special case at Γ = 1.
    from specodds.models.library.power_laws import power_law  # Numba is slow to import

    arrays = stacked(bins)
    planes = np.empty((2, len(index) if arrays.shape[1] == 1 else arrays.shape[1], arrays.shape[2]))
    if power_law(arrays, index.flatten(), planes):
        centre, half, measure = bins
        u = (1 - index) * half
        wide = np.abs(u) > 0.1
        value = np.exp((1 - index) * centre) * measure * (np.sinh(u) / u)
        np.copyto(planes, [value, -value * (centre + half * (1 / np.tanh(u) - 1 / u))], where=wide)
    return planes[0], {"PhoIndex": planes[1].view}


def _share_below(bins: Bins, knee: Floats) -> Floats:
    """Of each bin in ln E, below ln E = `knee`."""
    centre, half, _ = bins
    return np.where(half > 0, np.clip(0.5 + (knee - centre) / (2 * half), 0, 1), centre < knee)


def _segment(
    bins: Bins, start: Floats | float, end: Floats | float, index: Floats, log_norm: Floats | float
) -> tuple[Floats, Callable[[], Floats]]:
    """A power law in the part of each bin between two of its shares, and its derivative by the index."""
    centre, half, measure = bins
    part = centre + half * (start + end - 1), half * (end - start), measure * (end - start)
    value, slopes = scaled(_power_law(part, index), np.exp(np.minimum(log_norm, _HUGE_EXPONENT)))
    return value, slopes["PhoIndex"]


def _broken_power_law(breaks: Sequence[str], bins: Bins, *values: Floats) -> Evaluation:
    """`values` are indices with the `breaks` between them. None counts as below the one before."""
    indices, energies = values[::2], np.maximum(values[1::2], LEAST_SCALE)
    knees, bends = np.log(np.maximum.accumulate(energies)), np.diff(indices, axis=0)
    shares: list[Floats | float] = [0.0, *(_share_below(bins, knee) for knee in knees), 1.0]
    log_norms = [0.0, *np.cumsum(bends * knees, axis=0)]
    segments = [
        _segment(bins, shares[k], shares[k + 1], indices[k], log_norms[k]) for k in range(len(indices))
    ]
    above = list(accumulate(value for value, _ in reversed(segments)))[::-1]  # from each segment on

    def by_index(k: int) -> Floats:
        slope = segments[k][1]()
        slope = slope + above[k] * knees[k - 1] if k else slope
        return slope - above[k + 1] * knees[k] if k < len(breaks) else slope

    def by_break(k: int) -> Floats:
        acting = np.log(energies[k]) == knees
        return reduce(
            np.add, (above[j + 1] * (acting[j] * bends[j] / energies[k]) for j in range(k, len(breaks)))
        )

    slopes = {f"PhoIndx{k + 1}": partial(by_index, k) for k in range(len(indices))}
    return above[0], slopes | {name: partial(by_break, k) for k, name in enumerate(breaks)}


def _pegged_power_law(bins: Bins, index: Floats, first: Floats, last: Floats) -> Evaluation:
    """1e-12 erg/cm²/s between two energies, or 1 μJy if they are equal; unpegged if either is 0 or less."""
    lo, hi = np.minimum(first, last), np.maximum(first, last)
    pegged = lo > 0
    band = _log_bins(
        np.where(pegged, np.maximum(lo, LEAST_SCALE), 1.0), np.where(pegged, np.maximum(hi, LEAST_SCALE), 1.0)
    )
    flux, flux_slopes = _power_law(band, index - 1)
    unit = np.where(hi > lo, 1e-12, 1e-29 * _HZ_PER_KEV) / _ERG_PER_KEV
    value, slopes = scaled(_power_law(bins, index), np.where(pegged, unit / flux, 1.0))
    return value, {"PhoIndex": lambda: slopes["PhoIndex"]() - value * (flux_slopes["PhoIndex"]() / flux)}


def _cut_off(energy: Floats, log_energy: Floats, index: Floats, cut: Floats) -> Evaluation:
    cut = np.maximum(cut, LEAST_SCALE)
    x = energy / cut
    value = exp(-index * log_energy - x)
    return value, {"PhoIndex": lambda: -value * log_energy, "HighECut": lambda: value * x / cut}


def _cut_off_steepness(lo: Floats, hi: Floats, index: Floats, cut: Floats) -> Floats:
    return tail_steepness(lo, hi, cut, -index)


def _cut_off_power_law(bins: Bins, index: Floats, cut: Floats) -> Evaluation:
    from specodds.models.library.power_laws import cut_off_power_law

    planes, least = np.empty((3, len(index), bins[0].shape[-1])), np.maximum(cut.flatten(), LEAST_SCALE)
    cut_off_power_law(stacked(bins[3:]), index.flatten(), least, planes)
    whole = planes[0], {"PhoIndex": planes[1].view, "HighECut": planes[2].view}
    steepest = bins[1] / least.min(initial=np.inf) + (np.abs(1 - index).max(initial=0.0) + 2)
    if (bins[2] * steepest <= GENTLE).all():
        return whole
    return refined(whole, _cut_off, _cut_off_steepness, tail_reach, bins, index, cut)


def _band_bins(lo: Floats, hi: Floats) -> Bins:
    return *_log_bins(lo, hi), *log_nodes(lo, hi)


def _below_break(energy: Floats, log_energy: Floats, knee: Floats, alpha: Floats, cut: Floats) -> Evaluation:
    return scaled(
        _cut_off(energy, log_energy - math.log(_BAND_PIVOT), -alpha, cut), (energy < knee).astype(float)
    )


def _below_break_steepness(lo: Floats, hi: Floats, knee: Floats, alpha: Floats, cut: Floats) -> Floats:
    return np.where(hi <= knee, tail_steepness(lo, hi, cut, alpha), KINK * (lo < knee))


def _below_break_reach(lo: Floats, hi: Floats, knee: Floats, *_: Floats) -> tuple[Floats, Floats]:
    return lo, np.minimum(hi, knee)


def _band(bins: Bins, alpha: Floats, beta: Floats, cut: Floats) -> Evaluation:
    """Band et al. (1993). The break falls to 0 as beta rises to alpha, and stays there."""
    cut, bend = np.maximum(cut, LEAST_SCALE), np.maximum(alpha - beta, 0.0)
    knee = np.maximum(bend * cut, LEAST_SCALE)
    soft, slopes = integrate(
        _below_break, _below_break_steepness, _below_break_reach, bins[3:], knee, alpha, cut
    )
    log_knee, log_pivot = np.log(knee / _BAND_PIVOT) * (bend > 0), math.log(_BAND_PIVOT)
    start = _share_below(bins[:3], np.log(knee))
    hard, by_index = _segment(bins[:3], start, 1.0, -beta, bend * (log_knee - 1) - beta * log_pivot)
    return soft + hard, {
        "alpha": lambda: hard * log_knee - slopes["PhoIndex"](),
        "beta": lambda: -by_index() - hard * (log_knee + log_pivot),
        "tem": lambda: slopes["HighECut"]() + hard * (bend / cut),
    }


def _log_parabola(_: Floats, log_energy: Floats, alpha: Floats, beta: Floats, pivot: Floats) -> Evaluation:
    u, curvature = log_energy - np.log(pivot), beta / _LN_10
    value = exp(np.minimum(u * (-alpha - curvature * u), _HUGE_EXPONENT))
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
_PEG = Spec("eMin", 2.0, (-100.0, 1e10), unit="keV", free=False)
pegpwrlw = maker(
    ComponentType(
        "pegpwrlw",
        additive=True,
        parameters=(
            photon_index("PhoIndex"),
            _PEG,
            replace(_PEG, name="eMax", default=10.0),
            norm("1e-12 erg/cm²/s"),
        ),
        formula=_pegged_power_law,
        prepare=_log_bins,
        description="E^−Γ, with a flux of K from eMin to eMax; if these are equal, K μJy there",
    )
)
cutoffpl = maker(
    ComponentType(
        "cutoffpl",
        additive=True,
        parameters=(photon_index("PhoIndex"), energy_scale("HighECut", 15.0, 0.01), norm(AT_1_KEV)),
        formula=_cut_off_power_law,
        prepare=log_nodes,
        description="K E^−Γ exp(−E/HighECut)",
    )
)
zcutoffpl = redshifted(cutoffpl, "zcutoffpl", "cutoffpl at E(1 + z)")
bknpower = maker(
    ComponentType(
        "bknpower",
        additive=True,
        parameters=(
            photon_index("PhoIndx1"),
            break_energy("BreakE", 5.0, 0.01),
            photon_index("PhoIndx2", 2.0),
            norm(AT_1_KEV),
        ),
        formula=partial(_broken_power_law, ["BreakE"]),
        prepare=_log_bins,
        description="K E^−Γ₁ below BreakE, K BreakE^(Γ₂−Γ₁) E^−Γ₂ above",
    )
)
zbknpower = redshifted(bknpower, "zbknpower", "bknpower at E(1 + z)")
bkn2pow = maker(
    ComponentType(
        "bkn2pow",
        additive=True,
        parameters=(
            photon_index("PhoIndx1"),
            break_energy("BreakE1", 5.0, 0.0),
            photon_index("PhoIndx2", 2.0),
            break_energy("BreakE2", 10.0, 0.0),
            photon_index("PhoIndx3", 3.0),
            norm(AT_1_KEV),
        ),
        formula=partial(_broken_power_law, ["BreakE1", "BreakE2"]),
        prepare=_log_bins,
        description="K E^−Γ₁, which breaks to Γ₂ at BreakE1 and to Γ₃ at BreakE2",
    )
)
grbm = maker(
    ComponentType(
        "grbm",
        additive=True,
        parameters=(
            Spec("alpha", -1.0, (-10.0, 5.0), (-1.8, 0.5)),
            Spec("beta", -2.0, (-10.0, 10.0), (-4.0, -1.9)),
            energy_scale("tem", 300.0, 10.0, 1e4),
            norm("photons/keV/cm²/s at 100 keV"),
        ),
        formula=_band,
        prepare=_band_bins,
        description="Band's function: K (E/100)^alpha exp(−E/tem), and ∝ E^beta above (alpha − beta) tem",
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
zlogpar = redshifted(logpar, "zlogpar", "logpar at E(1 + z)")
