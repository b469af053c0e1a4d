"""Black bodies and the multicolour disc."""

from functools import cache, partial

import numpy as np

from specodds.arrays import Floats
from specodds.models.component_type import ComponentType, Evaluation, norm
from specodds.models.library.continua import LEAST_SCALE, energy_scale, tail_reach, tail_steepness
from specodds.models.library.quadrature import integrate, log_nodes
from specodds.models.registry import maker

_COLD = 900.0  # E/kT at which nothing is left, and to which it is capped
_LOG_X_FIRST, _LOG_X_STEP, _ENTRIES = -25.0, 1e-3, 32_000  # linear interpolation is then good to 1e-7


def _planck(constant: float, power: int, energy: Floats, _: Floats, temperature: Floats) -> Evaluation:
    """`constant` × kT^`power` × E² / (exp(E/kT) − 1)."""
    temperature = np.maximum(temperature, LEAST_SCALE)
    x = energy / temperature
    occupation = 1 / np.expm1(x)
    value = occupation * (energy * energy) * (constant * temperature**power)
    return value, {"kT": lambda: value * (x * (1 + occupation) + power) / temperature}


@cache
def _disc_table() -> tuple[Floats, Floats]:
    """x + ln G(x) on a grid in ln x, and its steps. G(x) = ∫ y^(5/3)/(e^y − 1) dy from x upward."""
    log_x = _LOG_X_FIRST + _LOG_X_STEP * np.arange(_ENTRIES)
    nodes, weights = np.polynomial.legendre.leggauss(4)
    y = np.exp(log_x[:, None] + 0.5 * _LOG_X_STEP * (1 + nodes))
    terms = np.log(0.5 * _LOG_X_STEP * weights * y ** (8 / 3) / -np.expm1(-y)) - y
    table = np.logaddexp.accumulate(np.logaddexp.reduce(terms, axis=1)[::-1])[::-1] + np.exp(log_x)
    return table, np.diff(table)


def _disc(energy: Floats, log_energy: Floats, temperature: Floats) -> Evaluation:
    # Changing the variable of the defining integral gives 2.78e-3 E² x^(−8/3) G(x), with x = E/Tin.
    table, steps = _disc_table()
    temperature = np.maximum(temperature, LEAST_SCALE)
    x, log_x = (
        np.minimum(energy / temperature, _COLD),
        np.minimum(log_energy - np.log(temperature), np.log(_COLD)),
    )
    place = np.fmax((log_x - _LOG_X_FIRST) / _LOG_X_STEP, 0)
    entry = place.astype(np.int64)
    outer = 2.78e-3 * energy * energy
    value = outer * np.exp(table[entry] + (place - entry) * steps[entry] - x - 8 / 3 * log_x)
    return value, {"Tin": lambda: (8 / 3 * value + outer / np.expm1(x)) / temperature}


_steepness = partial(tail_steepness, slope=1.0)
bbody = maker(
    ComponentType(
        "bbody",
        additive=True,
        parameters=(energy_scale("kT", 3.0, 1e-4), norm("1e39 erg/s / (10 kpc)²")),
        formula=partial(integrate, partial(_planck, 8.0525, -4), _steepness, tail_reach),
        prepare=log_nodes,
        description="8.0525 K E² / (kT⁴ (exp(E/kT) − 1))",
    )
)
bbodyrad = maker(
    ComponentType(
        "bbodyrad",
        additive=True,
        parameters=(energy_scale("kT", 3.0, 1e-4), norm("km² / (10 kpc)²")),
        formula=partial(integrate, partial(_planck, 1.0344e-3, 0), _steepness, tail_reach),
        prepare=log_nodes,
        description="1.0344e-3 K E² / (exp(E/kT) − 1)",
    )
)
diskbb = maker(
    ComponentType(
        "diskbb",
        additive=True,
        parameters=(energy_scale("Tin", 1.0, 0.0), norm("km² cos θ / (10 kpc)²")),
        formula=partial(integrate, _disc, _steepness, tail_reach),
        prepare=log_nodes,
        description="2.78e-3 K E² ∫₀¹ t^(−11/3) / (exp(E/(t Tin)) − 1) dt",
    )
)
