"""The polynomial c0 + c1 E + c2 E² + …"""

import re
from functools import partial
from numbers import Integral

import numpy as np

from specodds.arrays import Floats
from specodds.exceptions import InputError
from specodds.models.component_type import Bins, ComponentType, Evaluation, Spec
from specodds.models.model import Component
from specodds.models.registry import Maker

MAX_DEGREE = 20


def _powers(degree: int, lo: Floats, hi: Floats) -> Bins:
    """∫ E^k dE for each k, as width × Σ lo^i hi^(k−i) / (k + 1), which keeps its digits in narrow bins."""
    sums = [np.ones_like(lo)]
    for k in range(1, degree + 1):
        sums.append(sums[-1] * hi + lo**k)
    width = np.where(hi > lo, hi - lo, 1.0)
    return tuple(width * total / (k + 1) for k, total in enumerate(sums))


def _polynomial(powers: Bins, *coefficients: Floats) -> Evaluation:
    value = coefficients[0] * powers[0]
    for coefficient, power in zip(coefficients[1:], powers[1:], strict=True):
        value += coefficient * power
    return value, {f"c{k}": power.view for k, power in enumerate(powers)}


def _build(degree: int = 1) -> ComponentType:
    if isinstance(degree, bool) or not isinstance(degree, Integral) or not 0 <= degree <= MAX_DEGREE:
        raise InputError(
            f"A polynomial's degree must be a whole number from 0 to {MAX_DEGREE}, not {degree!r}."
        )
    return ComponentType(
        "polynomial",
        additive=True,
        parameters=tuple(Spec(f"c{k}", float(k == 0), role="linear") for k in range(degree + 1)),
        formula=_polynomial,
        prepare=partial(_powers, degree),
        options={"degree": int(degree)},
        description="c0 + c1 E + c2 E² + …",
    )


class _PolynomialMaker(Maker):
    """Without a degree, takes that of the highest coefficient named."""

    def __call__(self, /, *options: object, **keywords: object) -> Component:
        named = [int(key[1:]) for key in keywords if re.fullmatch(r"[cC][0-9]{1,3}", key)]
        if named and not options and "degree" not in map(str.lower, keywords):
            options = (max(named),)
        return super().__call__(*options, **keywords)


polynomial = _PolynomialMaker("polynomial", _build)
