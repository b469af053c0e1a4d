"""Which of the listed lines a feature at some energy could be.

Lines that the instrument cannot resolve are first merged into blends. A blend's weight is then its strength
times the density of its offset, which comes of noise, the gain and the gas's motion.
"""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from typing import Any, NamedTuple

from specodds.data.redshift import LIGHT_SPEED, velocity_of_stretch
from specodds.models.named.line_list import Transition, transitions
from specodds.models.plasma.elements import solar_abundance

NEAR, _NEAR_FAINT = 3.0, 2.0  # σ within which a prominent line, and any other, can be the feature
_UNRESOLVED = 2.0  # observed σ within which two lines make one peak
_DOMINANT = 0.8  # the share of a blend that gives it its name
_FLUORESCENCE = 1e-11
"""Turns abundance × yield into an emissivity, so that Fe Kα weighs about twice as much as Fe XXV Heα."""
_PROMINENT = 3e-17  # the emissivity of the principal lines of abundant elements, which are no surprise
_REQUIRED = 1e-15  # what a line weighs that must be there
_MOST_NAMES, _LEAST_WEIGHT = 4, 0.02  # the latter of the best's
_IN_OUTFLOWS = {"Fe XXV w", "Fe XXVI Lyα", "S XVI Lyα", "Si XIV Lyα", "Ne X Lyα", "O VIII Lyα"}
_FASTEST = 0.35 * LIGHT_SPEED


class _Motion(NamedTuple):
    """A normal distribution of velocities in km/s, and the share of lines that follow it."""

    share: float
    mean: float
    sd: float


_EMITTING = _Motion(0.9, 0, 300), _Motion(0.1, 0, 1000)
_ABSORBING = _Motion(0.4, 0, 300), _Motion(0.35, -1000, 1000)
_FAST_SHARE = 0.25  # of absorption lines, spread evenly up to the fastest outflow


class Feature(NamedTuple):
    """What was measured, in keV in some frame."""

    energy: float
    error: float
    """With the gain's."""
    spread: float
    """The σ of its profile, with the instrument's."""

    def stretched(self, factor: float) -> "Feature":
        return Feature(*(factor * value for value in self))


class Identification(NamedTuple):
    name: str
    energy: float
    """keV at rest; of a blend, the mean."""
    velocity: float
    """km/s about the source that this name implies; negative is approaching."""
    velocity_error: float
    """With the gain's error."""
    lines: tuple[str, ...]
    """The transitions in it, the strongest first."""
    weight: float = 1.0
    """Ranks the names of one feature. It is no probability."""
    is_expected: bool = False
    """Whether it is a principal line of an abundant element, nearly at rest."""

    def fields(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("name", "energy", "velocity", "velocity_error", "lines")}


def implied(name: str, energy: float, lines: Iterable[Transition], feature: Feature) -> Identification:
    """What follows if the feature is this line of rest `energy`."""
    stretch = energy / feature.energy
    velocity = float(velocity_of_stretch(stretch))
    error = LIGHT_SPEED * (1 - (velocity / LIGHT_SPEED) ** 2) * feature.error / feature.energy
    return Identification(name, energy, velocity, error, tuple(line.line for line in lines))


def identify(
    feature: Feature, absorption: bool = False, outflows: bool = True, required: Container[str] = ()
) -> list[Identification]:
    """The names that a feature in the source's frame could have, the best first; none if nothing is near.
    The `required` lines are known to be in the spectrum."""
    fast = absorption and outflows
    reach = NEAR * (feature.error + feature.spread) + 0.02 * feature.energy
    listed = [
        line
        for line in transitions()
        if (line.resonance if absorption else line.kind in ("plasma", "fluorescence"))
        and (abs(line.energy - feature.energy) < reach or (fast and line.name in _IN_OUTFLOWS))
    ]
    blends = _blends(listed, feature.spread)
    return best_of(_weighed(blend, feature, absorption, fast, blend[0].name in required) for blend in blends)


def companion(name: str) -> tuple[str, float] | None:
    """Of a Kα line: the Kβ that must come with it, and its photons for each of Kα's."""
    other = name.replace("Kα", "Kβ")
    own, others = (sum(line.strength for line in transitions() if line.name == n) for n in (name, other))
    return (other, others / own) if other != name and others else None


def best_of(found: Iterable[Identification]) -> list[Identification]:
    by_name: dict[str, Identification] = {}
    for each in sorted(found, key=lambda each: -each.weight):
        by_name.setdefault(each.name, each)
    ranked = list(by_name.values())[:_MOST_NAMES]
    return [each for each in ranked if each.weight > _LEAST_WEIGHT * ranked[0].weight]


def _strength(line: Transition) -> float:
    if line.kind == "plasma":
        return line.strength
    return _FLUORESCENCE * solar_abundance(line.element) * line.strength


def _blends(lines: list[Transition], spread: float) -> Iterator[list[Transition]]:
    """In each multiplet, the strongest line takes in its unresolved neighbours, and so on."""
    multiplets = defaultdict(list)
    for line in sorted(lines, key=_strength, reverse=True):
        multiplets[line.multiplet].append(line)
    for left in multiplets.values():
        while left:
            blend = [line for line in left if abs(line.energy - left[0].energy) <= _UNRESOLVED * spread]
            left = [line for line in left if line not in blend]
            yield blend


def _name(blend: list[Transition]) -> str:
    first, needed = blend[0], _DOMINANT * sum(map(_strength, blend))
    if sum(_strength(line) for line in blend if line.name == first.name) >= needed:
        return first.name
    is_one_ion = sum(_strength(line) for line in blend if line.species == first.species) >= needed
    if first.multiplet == first.species or (is_one_ion and first.multiplet.endswith(" L")):
        return f"{first.species} blend"
    return first.multiplet


def _weighed(
    blend: list[Transition], feature: Feature, absorption: bool, fast: bool, required: bool
) -> Identification:
    strength = sum(map(_strength, blend))
    energy = sum(_strength(line) * line.energy for line in blend) / strength
    found = implied(_name(blend), energy, blend, feature)
    # The ratios within a blend, and so its mean, depend on the gas.
    scatter = math.sqrt(sum(_strength(line) * (line.energy - energy) ** 2 for line in blend) / strength)
    error = math.hypot(found.velocity_error, LIGHT_SPEED * scatter / energy / 2)
    strength = max(strength, _REQUIRED * required)
    density, reach = 0.0, NEAR if strength >= _PROMINENT else _NEAR_FAINT
    for motion in _ABSORBING if absorption else _EMITTING:
        sd = math.hypot(error, motion.sd)
        if abs(offset := (found.velocity - motion.mean) / sd) < reach:
            density += motion.share * math.exp(-(offset**2) / 2) / (math.sqrt(2 * math.pi) * sd)
    is_expected = density > 0 and strength >= _PROMINENT
    if fast and found.name in _IN_OUTFLOWS and -_FASTEST < found.velocity < 0:
        density += _FAST_SHARE / _FASTEST
    return found._replace(weight=strength * density, is_expected=is_expected)
