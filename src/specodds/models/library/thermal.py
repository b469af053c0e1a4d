"""Black bodies, multicolour discs and bremsstrahlung."""

from functools import cache, partial
from importlib.resources import files
from typing import TYPE_CHECKING

import numpy as np

from specodds.arrays import Floats
from specodds.models.component_type import ComponentType, Evaluation, Spec, norm
from specodds.models.library.continua import LEAST_SCALE, energy_scale, tail_reach, tail_steepness
from specodds.models.library.quadrature import exp, expm1, integrate, log_nodes
from specodds.models.registry import maker, redshifted

if TYPE_CHECKING:
    from specodds.models.library.surface import Surface

_COLD = 900.0  # E/kT at which nothing is left, and to which it is capped
_LOG_X_FIRST, _LOG_X_STEP, _ENTRIES = -25.0, 1e-3, 32_000  # linear interpolation is then good to 1e-7
_SLOPES = (0.25, 1.5)  # of a disc's temperature against its radius, between which there is a table


def _planck(constant: float, power: int, energy: Floats, _: Floats, temperature: Floats) -> Evaluation:
    """`constant` × kT^`power` × E² / (exp(E/kT) − 1)."""
    temperature = np.maximum(temperature, LEAST_SCALE)
    x = energy / temperature
    occupation = 1 / expm1(x.copy())
    value = occupation * (energy * energy) * (constant * temperature**power)
    return value, {"kT": lambda: value * (x * (1 + occupation) + power) / temperature}


def _log_tails(power: float, step: float, entries: int) -> tuple[Floats, Floats]:
    """A grid in ln x, and x + ln G(x) on it. G(x) = ∫ y^(`power` − 1)/(e^y − 1) dy from x upward."""
    log_x = _LOG_X_FIRST + step * np.arange(entries)
    nodes, weights = np.polynomial.legendre.leggauss(4)
    y = np.exp(log_x[:, None] + 0.5 * step * (1 + nodes))
    terms = np.log(0.5 * step * weights * y**power / -np.expm1(-y)) - y
    return log_x, np.logaddexp.accumulate(np.logaddexp.reduce(terms, axis=1)[::-1])[::-1] + np.exp(log_x)


@cache
def _standard_tails() -> tuple[Floats, Floats]:
    """The table for p = 3/4, and its steps."""
    table = _log_tails(8 / 3, _LOG_X_STEP, _ENTRIES)[1]
    return table, np.diff(table)


def _surface(first: Floats, second: Floats, values: Floats) -> "Surface":
    from specodds.models.library.surface import Surface  # slow to import

    return Surface.through(first, second, values)


@cache
def _any_tails() -> "Surface":
    """The table as a function of 2/p and ln x."""
    powers = np.linspace(2 / _SLOPES[1], 2 / _SLOPES[0], 81)
    grids, tables = zip(*(_log_tails(power, 2 * _LOG_X_STEP, _ENTRIES // 2) for power in powers), strict=True)
    thinned = slice(44, None, 100)  # which ends at _COLD
    return _surface(powers, grids[0][thinned], np.array(tables)[:, thinned])


def _reduced(energy: Floats, log_energy: Floats, temperature: Floats) -> tuple[Floats, Floats, Floats]:
    """kT, x = E/kT and ln x."""
    temperature = np.maximum(temperature, LEAST_SCALE)
    log_x = np.minimum(log_energy - np.log(temperature), np.log(_COLD))
    return temperature, np.minimum(energy / temperature, _COLD), log_x


def _disc(
    outer: Floats, power: Floats | float, tail: Floats, temperature: Floats, x: Floats, log_x: Floats
) -> Evaluation:
    """`outer` x^−`power` G(x), the sum over the rings after a change of variable; see `_log_tails`."""
    value = outer * exp(tail - x - power * log_x)
    return value, {"Tin": lambda: (power * value + outer / expm1(x.copy())) / temperature}


def _standard_disc(energy: Floats, log_energy: Floats, temperature: Floats) -> Evaluation:
    table, steps = _standard_tails()
    reduced = _reduced(energy, log_energy, temperature)
    place = np.fmax((reduced[2] - _LOG_X_FIRST) / _LOG_X_STEP, 0)
    entry = place.astype(np.int64)
    return _disc(2.77e-3 * energy * energy, 8 / 3, table[entry] + (place - entry) * steps[entry], *reduced)


def _any_disc(energy: Floats, log_energy: Floats, temperature: Floats, p: Floats) -> Evaluation:
    reduced = _reduced(energy, log_energy, temperature)
    power, log_x = 2 / p, reduced[2]
    tail, by_power, _ = _any_tails().at(power, log_x)
    value, slopes = _disc(2.78e-3 * 0.75 / p * energy * energy, power, tail, *reduced)
    return value, {**slopes, "p": lambda: value * (power * (log_x - by_power) - 1) / p}


@cache
def _gaunt_factors() -> "Surface":
    """ln of the Gaunt factors of hydrogen and helium, times their Z² and numbers, by ln kT and ln(E/kT)."""
    with files("specodds.models").joinpath("gaunt_factors.npz").open("rb") as file, np.load(file) as table:
        return _surface(table["log_kt"], table["log_u"], table["log_gaunt"])


def _bremsstrahlung(energy: Floats, log_energy: Floats, temperature: Floats) -> Evaluation:
    temperature, x, log_x = _reduced(energy, log_energy, temperature)
    gaunt, by_temperature, by_x = _gaunt_factors().at(np.log(temperature), log_x)
    value = exp(gaunt - x) / (energy * np.sqrt(temperature))
    return value, {"kT": lambda: value * (by_temperature - by_x + x - 0.5) / temperature}


def _steepness(lo: Floats, hi: Floats, temperature: Floats, *_: Floats) -> Floats:
    return tail_steepness(lo, hi, temperature, 1.0)


def _reach(lo: Floats, hi: Floats, temperature: Floats, *_: Floats) -> tuple[Floats, Floats]:
    return tail_reach(lo, hi, temperature)


bbody = maker(
    ComponentType(
        "bbody",
        additive=True,
        parameters=(energy_scale("kT", 3.0, 1e-4), norm("1e39 erg/s / (10 kpc)²")),
        formula=partial(integrate, partial(_planck, 8.0525, -4), _steepness, _reach),
        prepare=log_nodes,
        description="8.0525 K E² / (kT⁴ (exp(E/kT) − 1))",
    )
)
zbbody = redshifted(bbody, "zbbody", "bbody at E(1 + z)")
bbodyrad = maker(
    ComponentType(
        "bbodyrad",
        additive=True,
        parameters=(energy_scale("kT", 3.0, 1e-4), norm("km² / (10 kpc)²")),
        formula=partial(integrate, partial(_planck, 1.0344e-3, 0), _steepness, _reach),
        prepare=log_nodes,
        description="1.0344e-3 K E² / (exp(E/kT) − 1)",
    )
)
diskbb = maker(
    ComponentType(
        "diskbb",
        additive=True,
        parameters=(energy_scale("Tin", 1.0, 0.0), norm("km² cos θ / (10 kpc)²")),
        formula=partial(integrate, _standard_disc, _steepness, _reach),
        prepare=log_nodes,
        description="2.77e-3 K E² ∫₀¹ t^(−11/3) / (exp(E/(t Tin)) − 1) dt",
    )
)
diskpbb = maker(
    ComponentType(
        "diskpbb",
        additive=True,
        parameters=(
            energy_scale("Tin", 1.0, 0.1, 10.0),
            Spec("p", 0.75, (0.5, 1.0), (0.5, 1.0), domain=_SLOPES),
            norm("km² cos θ / (10 kpc)²"),
        ),
        formula=partial(integrate, _any_disc, _steepness, _reach),
        prepare=log_nodes,
        description="a disc with T ∝ r^−p: 2.78e-3 K (0.75/p) E² ∫₀¹ t^(−2/p − 1) / (exp(E/(t Tin)) − 1) dt",
    )
)
bremss = maker(
    ComponentType(
        "bremss",
        additive=True,
        parameters=(energy_scale("kT", 7.0, 1e-4, 200.0), norm("3.311e14 cm⁻⁵")),
        formula=partial(integrate, _bremsstrahlung, _steepness, _reach),
        prepare=log_nodes,
        description="K g(E, kT) exp(−E/kT) / (E √kT), with the exact Gaunt factors of H and 8.5% He",
    )
)
zbremss = redshifted(bremss, "zbremss", "bremss at E(1 + z)")
