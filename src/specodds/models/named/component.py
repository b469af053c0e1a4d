"""`atomic("Fe XXV+XXVI")`: named lines in fixed ratios, as one component."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from specodds.arrays import Floats
from specodds.exceptions import InputError
from specodds.models.component_type import REDSHIFT, Bins, ComponentType, Evaluation, norm
from specodds.models.library.lines import LINE_ENERGY, LINE_FLUX, REACH, gaussian
from specodds.models.model import Component
from specodds.models.named.line_list import Transition, parts_of
from specodds.models.registry import Maker

_GAUSSIAN = gaussian.build()


def shares_of(lines: str, ratios: str = "", resonance: bool = False) -> dict[Transition, float]:
    """Each line's share of the photons. The first part's strongest line leads."""
    parts = [[t for t in part if t.resonance or not resonance] for part in parts_of(lines).values()]
    if not all(parts):
        raise InputError(
            f"{lines} is not all resonance lines, which are those that gas absorbs. Name one such as "
            "Fe XXV w, or give a gaussian."
        )
    totals = [sum(line.strength for line in part) for part in parts]
    if ratios:
        weights = _ratios(ratios, len(parts))
    elif len({_scale(part[0]) for part in parts}) > 1:
        raise InputError(
            f"No atomic data fix the ratios in {lines}. State them, as in "
            f"atomic('{lines}', ratios='{':'.join('1' * len(parts))}')."
        )
    else:
        weights = totals
    return {
        line: line.strength / total * weight / sum(weights)
        for part, total, weight in zip(parts, totals, weights, strict=True)
        for line in sorted(part, key=lambda line: -line.strength)
    }


def _scale(line: Transition) -> str:
    """Strengths compare within a plasma, or within one shell of one element, such as Fe K."""
    return line.kind if line.kind == "plasma" else line.name[:-1]


def _ratios(text: str, count: int) -> list[float]:
    try:
        ratios = [float(word) for word in text.split(":")]
    except ValueError:
        ratios = []
    if len(ratios) != count or not all(0 < ratio < math.inf for ratio in ratios):
        example = ":".join("1" * count)
        raise InputError(f"ratios={text!r} needs a positive number for each part, as in ratios='{example}'.")
    return ratios


def _photons(places: Floats, shares: Floats, bins: Bins, energy: Floats, sigma: Floats) -> Evaluation:
    """`places` are the lines' energies over the first's. Doppler widths grow in the same proportion."""
    each = [_GAUSSIAN.formula(bins, place * energy, place * sigma) for place in places]

    def slope(name: str) -> Callable[[], Floats]:
        return lambda: np.tensordot(shares * places, [slopes[name]() for _, slopes in each], 1)

    return np.tensordot(shares, [value for value, _ in each], 1), {n: slope(n) for n in ("LineE", "Sigma")}


def _support(places: Floats, energy: Floats, sigma: Floats) -> tuple[Floats, Floats]:
    return places.min() * energy - REACH * sigma, places.max() * (energy + REACH * sigma)


def _build(lines: str = "Fe Kα", ratios: str = "", resonance: bool = False) -> ComponentType:
    if not isinstance(lines, str) or not isinstance(resonance, bool):
        raise InputError("atomic takes a quoted name, as in atomic('Fe XXV+XXVI', resonance=True).")
    shares = shares_of(lines, str(ratios), resonance)
    energies = np.array([line.energy for line in shares])
    places = energies / energies[0]
    formula = partial(_photons, places, np.array(list(shares.values())))
    options = {"lines": " + ".join(parts_of(lines)), "ratios": ratios, "resonance": resonance}
    return ComponentType(
        "atomic",
        additive=True,
        parameters=(
            replace(LINE_ENERGY, default=float(energies[0]), free=False),
            replace(_GAUSSIAN.parameters[1], default=0.0, free=False),
            REDSHIFT,
            norm(LINE_FLUX),
        ),
        formula=formula,
        shared_formula=formula,
        support=partial(_support, places),
        options={key: value for key, value in options.items() if value},
        description="named lines in fixed ratios, K photons in all; LineE and Sigma are the leading line's",
    )


atomic = Maker("atomic", _build)


def named_lines(component: Component) -> tuple[str, list[Transition]] | None:
    """Of an `atomic` component that is left at its own energy: its name, and its lines, the leader first."""
    own = component.component_type
    if own.name != atomic.name or "LineE" in component.settings:
        return None
    return str(own.options["lines"]), list(_shares_in(own))


def is_multiple(component: Component) -> bool:
    """Whether it is an `atomic` component of several lines."""
    own = component.component_type
    return own.name == atomic.name and len(_shares_in(own)) > 1


def _shares_in(own: ComponentType) -> dict[Transition, float]:
    options = own.options
    return shares_of(str(options["lines"]), str(options.get("ratios", "")), "resonance" in options)
