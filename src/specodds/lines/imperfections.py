"""How a continuum or an instrument is commonly wrong, as factors on the model or a gain shift."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from specodds.arrays import Floats
from specodds.data.axis import Axis
from specodds.elementary import exponentiate
from specodds.engine.analysis import Analysis
from specodds.engine.calibration import GAIN, Gains
from specodds.frequentist.fitting import Fit
from specodds.inference.locations import energy_grid
from specodds.instrument.gain import can_shift
from specodds.lines.joint import Line
from specodds.models import edge, free, gaussian, tbpcf, tied
from specodds.models.component_type import Bins, ComponentType, Evaluation, Spec
from specodds.models.model import Component
from specodds.models.settings import Single

_HUMP_OVER_LINE = 2.0  # the narrowest hump over the widest line; any closer, and each passes for the other
_WIDEST_HUMP = 1.0  # σ in ln E
_STEP, _PLACES = 1.25, 120  # observed σ between trials, and the most across the band
_NEARBY = np.array([-6, -4, -3, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 6])  # observed σ from the line
_LARGEST_GAIN = 0.03  # of the slope
_MOST_GAINS = 4  # of more spectra, those of one instrument shift together; apart they would fit the noise
_HEIGHTS = -5.0, 100.0


@dataclass(frozen=True, eq=False)
class Imperfection:
    component: Component
    """A factor on the model, or a line in the background's."""
    amplitude: str
    """The parameter that switches it off, at 0."""
    trials: Mapping[str, Floats]
    """Values of its other parameters to rank by the score test; none if that cannot judge it."""
    text: Callable[..., str]
    """From its parameters' values, in order."""

    @property
    def switch(self) -> str:
        """What a fit calls the amplitude."""
        return self._in_fit(self.amplitude)

    def describe(self, values: Mapping[str, float]) -> str:
        specs = self.component.component_type.parameters
        return self.text(*(values[self._in_fit(spec.name)] for spec in specs))

    def added_to(self, analysis: Analysis) -> Analysis:
        if analysis.background_model and self.component.additive:
            return replace(analysis, background_model=analysis.background_model.named() + self.component)
        return replace(analysis, model=self.component * analysis.named_model)

    def _in_fit(self, parameter: str) -> str:
        return "background." * self.component.additive + f"{self.component.name}.{parameter}"


@dataclass(frozen=True, eq=False)
class _GainShift(Imperfection):
    """It moves the response, and its `text` takes a fit's values by name."""

    gains: Gains

    def describe(self, values: Mapping[str, float]) -> str:
        return self.text(values)

    def added_to(self, analysis: Analysis) -> Analysis:
        return replace(analysis, trial_gains=self.gains)

    def _in_fit(self, parameter: str) -> str:
        return f"gain.{parameter}"


def imperfections(fit: Fit, line: Line) -> list[Imperfection]:
    """Those that could pass for `line` on the model of `fit`."""
    name = f"imperfection{sum('imperfection' in part.name for part in fit.analysis.components) + 1}"
    found = _factors(fit, line)
    # The default background may hold any line already, and no factor acts on a background.
    if fit.analysis.background_model and not line.hypothesis.is_factor:
        found.append(_background_line(line))
    return [replace(own, component=replace(own.component, name=name)) for own in found]


def _factors(fit: Fit, line: Line) -> list[Imperfection]:
    (low, high), energy = fit.analysis.band, line.peak.energy
    low = max(low, 1e-4 * high)
    if not low / 2 <= energy <= 2 * high:  # they are all shaped in ln E
        return []
    resolved = energy_grid((spectrum.binned for spectrum in fit.analysis.spectra), low, high, _STEP, _PLACES)
    axis = fit.analysis.axis
    places = np.unique(np.clip(np.r_[resolved, energy + _NEARBY * line.observed_width], low, high))
    inside, anywhere = free(energy, min(low, energy), max(high, energy)), free(energy, low / 2, 2 * high)
    narrow = line.observed_width / energy
    broad = min(_HUMP_OVER_LINE * line.widest / energy, _WIDEST_HUMP / 2)
    hump_places = np.r_[np.geomspace(low / 1.5, 1.5 * high, 20), energy]
    is_excess, is_edge = not line.is_dip, line.hypothesis.is_edge
    opposite = free(0, _HEIGHTS[0] * (is_excess or is_edge), _HEIGHTS[1] * (is_edge or not is_excess))
    found = [
        Imperfection(
            Component(_BUMP).set(
                centre=anywhere, sigma=free(broad, broad, _WIDEST_HUMP), height=free(0, *_HEIGHTS)
            ),
            "height",
            _every_pair(centre=hump_places, sigma=np.geomspace(broad, _WIDEST_HUMP / 1.5, 4)),
            partial(_hump_text, axis, low, high),
        ),
        Imperfection(
            Component(_BUMP).set(
                centre=inside, sigma=free(narrow, narrow / 10, max(broad, narrow)), height=opposite
            ),
            "height",
            _every_pair(centre=places, sigma=np.array([min(narrow, broad), broad / 2])),
            lambda centre, _, height: (
                f"an {'emission' if height > 0 else 'absorption'} line at {axis.text(centre)}"
            ),
        ),
        Imperfection(
            edge(edgeE=inside, MaxTau=free(0, 0, 10)),
            "MaxTau",
            {"edgeE": places},
            lambda at, _: f"an absorption edge at {axis.text(at)}",
        ),
        Imperfection(
            Component(_BREAK).set(at=inside),
            "change",
            {"at": np.r_[np.geomspace(low, high, 22)[1:-1], energy]},
            lambda at, _: f"a break at {axis.text(at)}",
        ),
        Imperfection(
            Component(_CURVATURE).set(pivot=math.sqrt(low * high)),
            "bend",
            {"tilt": np.zeros(1)},
            lambda *_: "a curved continuum",
        ),
        Imperfection(
            tbpcf(nH=free(1, 0.003, 1000), pcf=free(0, 0, 1)),
            "pcf",
            {"nH": np.geomspace(0.01, 300, 16)},
            lambda *_: "partial covering",
        ),
    ]
    return [*(own for own in found if not (is_edge and own.amplitude == "MaxTau")), *_gain_shift(fit, line)]


def _background_line(line: Line) -> Imperfection:
    energy, sigma = max(line.peak.energy, 0.0), line.observed_width
    component = gaussian(
        LineE=free(energy, max(energy - 2 * sigma, 0), energy + 2 * sigma),
        Sigma=free(0.4 * sigma, 0, line.widest),
        norm=free(line.peak.norm / 2, *sorted((0, 1e3 * line.peak.norm))),
    )
    return Imperfection(component, "norm", {}, lambda *_: "a line in the background")


def _every_pair(**values: Floats) -> dict[str, Floats]:
    return dict(zip(values, (grid.ravel() for grid in np.meshgrid(*values.values())), strict=True))


def _hump_text(axis: Axis, low: float, high: float, centre: float, sigma: float, height: float) -> str:
    if centre / math.exp(sigma) < low:
        return f"a soft {'excess' if height > 0 else 'deficit'}"
    if centre * math.exp(sigma) > high:
        return f"a hard {'excess' if height > 0 else 'deficit'}"
    width = f"{sigma * centre * axis.per_kev(centre):.2g} {axis.unit}"
    return f"a broad {'hump' if height > 0 else 'trough'} at {axis.text(centre)} (σ = {width})"


def _gain_shift(fit: Fit, line: Line) -> list[Imperfection]:
    """For each spectrum with an RMF whose gain is not fitted already."""
    layout, stated, spectra = fit.problem.layout, fit.analysis.instruments.gain, fit.analysis.spectra
    gains, leaders = dict[int, Mapping[str, Single]](), dict[object, int]()
    for number, spectrum in enumerate(spectra):
        links = [layout.link(stated, spec, number) for spec in GAIN.parameters] if stated else []
        binned = spectrum.binned
        if not can_shift(binned, binned.bin_lo, binned.bin_hi) or any(link.index >= 0 for link in links):
            continue
        slope, offset = [link.offset for link in links] or [1.0, 0.0]
        response, reach = spectrum.require_response(), 2 * line.observed_width
        instrument = response.telescope, response.channels, slope, offset
        leader = leaders.setdefault(instrument, number) if len(spectra) > _MOST_GAINS else number
        gains[number] = {
            name: free(value, value - room, value + room)
            if leader == number
            else tied(f"gain.{name}[{leader + 1}]")
            for name, value, room in (("slope", slope, _LARGEST_GAIN), ("offset", offset, reach))
        }
    if not gains:
        return []
    endings = [f"[{number + 1}]" * (len(spectra) > 1) for number in gains]
    text = partial(_gain_text, fit.parameters, line.peak.energy, endings)
    return [_GainShift(Component(GAIN), f"offset{endings[0]}", {}, text, gains)]


def _gain_text(
    before: Mapping[str, float], energy: float, endings: list[str], after: Mapping[str, float]
) -> str:
    def apparent(values: Mapping[str, float], ending: str) -> float:
        return values.get(f"gain.slope{ending}", 1.0) * (energy + values.get(f"gain.offset{ending}", 0.0))

    shifts = [1e3 * (apparent(after, ending) - apparent(before, ending)) for ending in endings]
    return f"a gain shift of {'up to ' * (min(shifts) < max(shifts))}{max(shifts, key=abs):+.1f} eV"


def _log_energy(lo: Floats, hi: Floats) -> Bins:
    return (np.log(np.maximum((lo + hi) / 2, 1e-30)),)


def _bump(bins: Bins, centre: Floats, sigma: Floats, height: Floats) -> Evaluation:
    """An excess adds, so that it keeps its width however high it is; a dip absorbs."""
    z = (bins[0] - np.log(centre)) / sigma
    profile = exponentiate(-0.5 * z * z)
    through = exponentiate(np.minimum(height, 0) * profile)
    by_height = through * profile
    return through + np.maximum(height, 0) * profile, {
        "centre": lambda: height * by_height * z / (sigma * centre),
        "sigma": lambda: height * by_height * z * z / sigma,
        "height": lambda: by_height,
    }


def _break(bins: Bins, at: Floats, change: Floats) -> Evaluation:
    beyond = np.maximum(bins[0] - np.log(at), 0)
    value = exponentiate(change * beyond)
    return value, {"at": lambda: -value * change * (beyond > 0) / at, "change": lambda: value * beyond}


def _curvature(bins: Bins, pivot: Floats, tilt: Floats, bend: Floats) -> Evaluation:
    u = np.maximum(bins[0] - np.log(pivot), -10)
    value = exponentiate((tilt + bend * u) * u)
    return value, {"tilt": lambda: value * u, "bend": lambda: value * u * u}


_BUMP = ComponentType(
    "bump",
    False,
    (
        Spec("centre", 1.0, logarithmic=True),
        Spec("sigma", 0.1, logarithmic=True),
        Spec("height", 0.0, typical=(-1, 2)),
    ),
    _bump,
    _log_energy,
)
_BREAK = ComponentType(
    "break", False, (Spec("at", 1.0, logarithmic=True), Spec("change", 0.0, (-5, 5))), _break, _log_energy
)
_CURVATURE = ComponentType(
    "curvature",
    False,
    (Spec("pivot", 1.0, free=False), Spec("tilt", 0.0, (-5, 5)), Spec("bend", 0.0, (-5, 5))),
    _curvature,
    _log_energy,
)
