"""At every energy: how strong a line do the data allow, and how strong would one have to be to be found?"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from specodds.arrays import Floats, Ints, read_only
from specodds.engine.analysis import Analysis
from specodds.engine.parallel import Runner
from specodds.exceptions import UntrustworthyError
from specodds.inference.null_sample import simulate_ratio
from specodds.inference.p_values import TIE, Estimate
from specodds.inference.simulation import Truths
from specodds.lines.calibration import Calibration
from specodds.lines.equivalent_widths import width_per_norm
from specodds.lines.flux import factor_widths, flux_per_norm
from specodds.lines.search import Search
from specodds.lines.strengths import injected_norms, upper_bounds, width_bounds

BOUND_LEVEL = 0.9
BOUND_RISE = float(ndtri((1 + BOUND_LEVEL) / 2)) ** 2
_TARGETED = 0.2  # of its energy: the widest window over which one bound speaks for a line
BOUND_UNITS = {
    f"{kind}_{name}_bound": "photons/cm²/s" if name == "flux" else "keV"
    for kind in ("emission", "absorption")
    for name in ("flux", "equivalent_width", "rest_equivalent_width")
}
_PILOT_SPECTRA, _SPECTRA = 300, 700  # to correct the limits, and to measure their power afterwards
_FEWEST_RARE = 15  # misses or detections that are expected, however extreme the power
_AGREEMENT = 2.5  # standard errors by which the measured power may miss
_MEASUREMENTS = 6
_LINEAR_SHORTFALL = 0.2  # in σ of the power; a longer correction owes more to its slope than to chance
_LEAST_ROOT = 0.3  # of the noiseless ΔC; a fainter line is lost in the tolerance of the fits


def strength_units(unit: str) -> dict[str, str]:
    """Of the columns that hold a factor's strength."""
    return dict.fromkeys(("norm", "emission_strength_bound", "absorption_strength_bound"), unit)


@dataclass(frozen=True, eq=False)
class Limits:
    """Fluxes, as `Measures` has them, for the narrowest line that was searched; negative for absorption.
    Of a factor, its strengths."""

    kind: str
    energy: Floats
    track: Ints
    upper_bound: Floats
    """The far end of the two-sided 90% interval, which papers call a 90% upper limit; NaN where its fit
    failed."""
    upper_limit: Floats
    """The faintest line that the search finds with `power` at the false-alarm rate `alpha`; NaN if none
    is, or where its fit failed."""
    alpha: float
    power: Estimate
    """Measured on lines at these limits, at random energies, in spectra that did not serve to set them. NaN
    if there is no limit at any energy."""
    threshold: float
    equivalent_width_bound: Floats
    equivalent_width_limit: Floats
    """The same two as equivalent widths: keV as observed; NaN where there is none. The bound is from its
    own profile."""
    quantity: str = "flux"
    """Or `strength`."""

    @property
    def is_targeted(self) -> bool:
        """Whether the line's energy was fixed, or kept to a narrow window."""
        return bool(np.ptp(self.energy) <= _TARGETED * self.energy.mean())

    def highest_bounds(self, redshift: float | None) -> dict[str, float]:
        """For a targeted line, the bounds that hold wherever in its window it lies. They have its sign."""
        widths = self.equivalent_width_bound
        bounds = {self.quantity: self.upper_bound, "equivalent_width": widths}
        if redshift is not None:
            bounds["rest_equivalent_width"] = widths * (1 + redshift)
        return {
            f"{self.kind}_{name}_bound": float(ends[np.argmax(np.abs(ends))])
            for name, ends in bounds.items()
            if self.is_targeted
        }

    def fields(self, analysis: Analysis) -> dict[str, Any]:
        fields = {key: value for key, value in vars(self).items() if key != "track"}
        if analysis.redshift is not None:
            for name in ("energy", "equivalent_width_bound", "equivalent_width_limit"):
                fields[f"rest_{name}"] = fields[name] * (1 + analysis.redshift)
        return (
            fields
            | {analysis.axis.quantity: analysis.axis.at(self.energy)}
            | {"power": self.power.value, "power_error": self.power.error, "bound_level": BOUND_LEVEL}
        )


def find_limits(calibration: Calibration, power: float) -> tuple[Limits, ...]:
    """For each sign that is searched."""
    search, alpha, bank = calibration.search, calibration.alpha, calibration.search.bank
    threshold = calibration.tail.threshold(alpha)
    if threshold is None:
        raise UntrustworthyError(
            f"The threshold for a false-alarm rate of {alpha:g} is beyond simulation with this statistic. "
            "Raise --alpha."
        )
    nodes = np.arange(len(bank.track))
    if search.hypothesis.width:
        nodes = nodes[bank.grade == bank.grade[0]]
    distinct = search.sensitivity.distinct[nodes]
    nodes = nodes[distinct | ~distinct.any()]
    coordinates = bank.coordinates[nodes]
    flux, is_factor = flux_per_norm(search, coordinates), search.hypothesis.is_factor
    per_norm = flux if is_factor else width_per_norm(search, coordinates)

    def of_sign(sign: int) -> Limits:
        norms, measured = _upper_limits(
            calibration.simulated, calibration.runner, nodes, sign, threshold, power
        )
        found = upper_bounds(search, nodes, sign, BOUND_RISE)
        bounds = found.norms
        if is_factor:
            widths = [factor_widths(search, own, coordinates) for own in (bounds, norms)]
        else:
            widths = [bounds * per_norm, norms * per_norm]
            if np.isfinite(widths[0]).any():
                widths[0] = per_norm * width_bounds(search, nodes, sign, BOUND_RISE, found)
        return Limits(
            kind="emission" if sign > 0 else "absorption",
            energy=read_only(search.hypothesis.energies(coordinates)),
            track=read_only(bank.track[nodes] + nodes - np.arange(len(nodes))),
            upper_bound=read_only(bounds * flux),
            upper_limit=read_only(norms * flux),
            alpha=alpha,
            power=measured,
            threshold=threshold,
            equivalent_width_bound=read_only(widths[0]),
            equivalent_width_limit=read_only(widths[1]),
            quantity="strength" if is_factor else "flux",
        )

    return tuple(map(of_sign, search.hypothesis.signs))


def _upper_limits(
    search: Search, runner: Runner, nodes: Ints, sign: int, threshold: float, power: float
) -> tuple[Floats, Estimate]:
    """The norms that share one noiseless ΔC, corrected until fresh simulations confirm their power."""
    # The root of ΔC scatters about its noiseless value by nearly 1; injected lines correct that for the
    # search.
    root = math.sqrt(threshold) + float(ndtri(power))
    spectra = max(_SPECTRA, math.ceil(_FEWEST_RARE / min(power, 1 - power)))
    allowed = _AGREEMENT * math.sqrt(power * (1 - power) / spectra)
    search = replace(search, levels=((threshold, threshold),), is_shown=False)
    per_root, corrected, counts = np.full(len(nodes), np.nan), [], []
    for turn in range(1 + _MEASUREMENTS):
        root = max(root, _LEAST_ROOT)
        norms = injected_norms(search, nodes, sign, root**2, root * per_root)
        per_root, possible = norms / root, np.isfinite(norms)
        if not possible.any():
            return norms, Estimate(math.nan, math.nan)
        purpose = f"injecting {'lines' if sign > 0 else 'dips'}, round {turn + 1}"
        count = spectra if turn else spectra * _PILOT_SPECTRA // _SPECTRA
        found = _injected_deltas(search, runner, purpose, count, nodes[possible], norms[possible])
        detections = np.count_nonzero(found > threshold + TIE)
        share, padded = detections / count, (detections + 0.5) / (count + 1)
        measured = Estimate(share, math.sqrt(padded * (1 - padded) / count))
        if turn and abs(share - power) <= allowed:
            return norms, measured
        # Far from the threshold ΔC is only rough, so its scatter can only show that counts are few.
        shortfall = float(ndtri(power) - ndtri(padded))
        corrected.append(root + min(float(np.std(np.sqrt(found))), 1.0) * shortfall)
        counts.append(count / (1 + (shortfall / _LINEAR_SHORTFALL) ** 2))
        root = float(np.average(corrected, weights=counts))
    raise UntrustworthyError(
        f"The upper limits could not be brought to a power of {power:g}: after {_MEASUREMENTS} corrections, "
        f"injected lines are found with {measured.value:.3f} ± {measured.error:.3f}. Choose a --power "
        "that is well above --alpha, or narrow the search."
    )


def _injected_deltas(
    search: Search, runner: Runner, purpose: str, count: int, nodes: Ints, norms: Floats
) -> Floats:
    """The search's ΔC in `count` spectra, each with the line of a random node. A failed fit finds nothing."""

    def with_lines(rng: np.random.Generator, size: int) -> Truths:
        chosen = rng.choice(len(nodes), size)
        coordinates = search.bank.coordinates[nodes[chosen]]
        excess = search.hypothesis.excess(search.continuum, norms[chosen], coordinates)
        return Truths(search.source + excess, search.background[None])

    return np.nan_to_num(simulate_ratio(search, runner, purpose, count, truth=with_lines).delta, posinf=0)
