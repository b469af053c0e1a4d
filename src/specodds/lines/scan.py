"""The peaks of the data's scan, one for each feature."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from specodds.arrays import Floats, Ints, read_only
from specodds.data.axis import ENERGY, Axis
from specodds.engine.emulation import emulation_error
from specodds.inference.converged import require_converged
from specodds.lines.search import Search

MAX_CANDIDATES = 5
_WING_OVERLAP = 0.15  # about four observed σ apart
_WING_COUNTS = 0.2  # of a peak's height that a stronger line's tail supplies
_WIDENED = 2.0  # how much wider than the searched line that stronger one may be
_FLANKS, _DROP = (1.5, 3.5), 1.5  # observed σ from a sharp peak, where ΔC is lower by this much
_SAME_FEATURE = 0.6  # overlap of two profiles from which the weaker peak is no candidate of its own


@dataclass(frozen=True, eq=False)
class Peak:
    x: Floats
    """The alternative's best fit."""
    node: int
    coordinates: Floats
    delta: float
    energy: float
    norm: float
    """Or a factor's strength, which is positive even if it absorbs."""
    log_p_local: float
    is_sharp: bool
    """Whether the scan falls away on both sides, so that the line's 1 σ region is one simple valley."""


@dataclass(frozen=True, eq=False)
class Scan:
    """ΔC at every line tried; negative for absorption."""

    energy: Floats
    delta_statistic: Floats
    width: Floats | None
    track: Ints
    """Lines on one track have one width, and follow each other in energy."""
    axis: Axis = ENERGY
    is_relative: bool = False
    """Whether `width` is a part of the energy, and not in keV."""

    def place_text(self, energy: float) -> str:
        return f"{self.number_text(energy)} {self.axis.unit}"

    def number_text(self, energy: float, extra_digits: int = 0) -> str:
        """On the axis, to a fraction of the scan's step, which follows the instrument's resolution."""
        distances = np.unique(np.abs(self.energy[self.track == self.track[0]] - energy))
        step = distances[min(4, len(distances) - 1)] / 2
        digits = math.ceil(math.log10(abs(energy) / step) + 0.5) if step > 0 and energy else 4
        return f"{self.axis.at(energy):#.{min(max(digits, 3), 7) + extra_digits}g}".rstrip(".")


def _counts(search: Search, peaks: list[Peak]) -> Floats:
    hypothesis, coordinates = search.hypothesis, np.array([peak.coordinates for peak in peaks])
    norms = hypothesis.polarity * np.array([peak.norm for peak in peaks])
    return hypothesis.excess(search.continuum, norms, coordinates)


def _overlaps(counts: Floats) -> Floats:
    """How alike the rows are, pair by pair: 1 if the same, 0 if apart, −1 if opposite."""
    # Taken from the profiles, not their roots, whose long tails would make distant lines look alike.
    shapes = counts / np.maximum(np.linalg.norm(counts, axis=1, keepdims=True), 1e-300)
    products = shapes @ shapes.T
    return np.sign(products) * np.sqrt(np.abs(products))


def wing_of(search: Search, peak: Peak, lines: list[Peak]) -> float | None:
    """The energy of the one among `lines` whose misfit shape could pass for `peak`, if there is one."""
    if not lines:
        return None
    counts = _counts(search, [peak, *lines])
    beneath = np.abs(counts[1:] @ counts[0]) / max(counts[0] @ counts[0], 1e-300)
    if search.hypothesis.position:
        # A strong line is seldom just the searched shape: it has a width of its own, or a Compton shoulder.
        spreads = np.array([search.bank.spread(line.node) for line in lines]) + 1e-100
        distances = np.array([line.coordinates[0] - peak.coordinates[0] for line in lines]) / spreads
        ratios = np.abs(counts[1:].sum(axis=1)) / max(abs(counts[0].sum()), 1e-100)
        variance = 1 + _WIDENED**2
        beneath = np.maximum(
            beneath, ratios * np.sqrt(2 / variance) * np.exp(-(distances**2) / (2 * variance))
        )
    nearness = np.maximum(beneath / _WING_COUNTS, np.abs(_overlaps(counts)[0, 1:]) / _WING_OVERLAP)
    return lines[int(nearness.argmax())].energy if nearness.max() > 1 else None


def scan_data(search: Search) -> tuple[Scan, list[Peak]]:
    """The scan and its strongest peaks, strongest first."""
    hypothesis, bank = search.hypothesis, search.bank
    curve, trials, fitted = search.scan(2 * MAX_CANDIDATES)
    require_converged(search.null, ~fitted.failed[np.argsort(-fitted.delta)[:1]])
    emulated = emulation_error(search.fit_lines.refit.problem, fitted.x)
    delta = fitted.delta + (fitted.delta > 0) * (
        emulated - emulation_error(search.null, search.continuum[None])
    )
    found = [
        (fitted.x[k], int(trials.nodes[k]), float(delta[k]))
        for k in np.argsort(-delta, kind="stable")
        if delta[k] > 0 and not fitted.failed[k]
    ]
    nothing = hypothesis.point(search.continuum, 0.0, bank.coordinates[:1])[0], 0, 0.0
    peaks = [_peak(search, curve, *one) for one in found or [nothing]]
    same = _overlaps(_counts(search, peaks)) > _SAME_FEATURE
    kept: list[int] = []
    for index in range(len(peaks)):
        if len(kept) < MAX_CANDIDATES and not same[index, kept].any():
            kept.append(index)
    width = read_only(bank.coordinates[:, -1].copy()) if hypothesis.width else None
    if bank.relative_widths is not None:
        width = read_only(bank.relative_widths[bank.grade])
    energies, track = read_only(hypothesis.energies(bank.coordinates)), read_only(bank.track.copy())
    is_relative = bank.relative_widths is not None
    scan = Scan(energies, read_only(curve), width, track, hypothesis.analysis.axis, is_relative)
    return scan, [peaks[index] for index in kept]


def _peak(search: Search, curve: Floats, x: Floats, node: int, delta: float) -> Peak:
    hypothesis, bank, x = search.hypothesis, search.bank, read_only(x.copy())
    coordinates, norm = x[len(hypothesis.layout.free) :], float(x[hypothesis.amplitude])
    is_sharp = hypothesis.width is None
    if is_sharp and hypothesis.position:
        distances = np.abs(bank.coordinates[:, 0] - coordinates[0]) / (bank.spread(node) + 1e-100)
        flanks = curve[(distances > _FLANKS[0]) & (distances < _FLANKS[1])]
        is_sharp = bool((np.sign(norm) * hypothesis.polarity * flanks < delta - _DROP).all())
    log_p = float(log_ndtr(-math.sqrt(delta))) + math.log(len(hypothesis.signs)) if delta > 0 else 0.0
    return Peak(
        x, node, coordinates, delta, float(hypothesis.energies(coordinates[None])[0]), norm, log_p, is_sharp
    )
