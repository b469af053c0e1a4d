"""Lines that are narrower than a response's energy bins.

Integrated over the bins, such a line would jump from one row of the response to the next. So it is shared
among them by the quadratic B-splines whose knots are the bins' edges. On any grid these sum to 1, keep the
centroid and have continuous slopes. On an even one they add a variance of h²/4 wherever the line lies, the
least that positive shares can; integration adds h²/12.

Equivalently, each edge is blurred by a triangle that reaches the edges beside it. The blur fades, edge by
edge, as the line becomes resolved, so that photons are conserved throughout.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from specodds.arrays import Bools, Floats
from specodds.models.component_type import Bins, Evaluation
from specodds.models.library.quadrature import patched, picked

_ONSET = 0.5  # of the resolved width; from here on, plain integrals hardly ripple with the line's energy


class Integral(NamedTuple):
    """An integral of a line's profile up to some offset from its centre, and its derivatives."""

    value: Floats
    by_offset: Floats
    by_width: Floats


@dataclass(frozen=True)
class SharedLine:
    """The formula, through a response, of a symmetric line that is renormalised over E > 0."""

    plain: Callable[..., Evaluation]
    integrals: Callable[[Floats, Floats], tuple[Integral, Integral]]
    """From offsets and widths: the cumulative profile, and its second integral up to a linear term."""
    width_name: str
    resolved: float
    """The width, in bins, from which the plain formula holds."""
    reach: float
    """The distance, in bins, beyond which blurring an edge moves a negligible share of the line."""

    def __call__(self, knots: Bins, energy: Floats, width: Floats) -> Evaluation:
        whole = self.plain(knots[1:3], energy, width)
        near = unresolved_bins(knots, energy, width / self.resolved, self.reach)
        if not near.any():
            return whole
        *edges, energy, width = picked(near, *knots, energy, width)
        return patched(whole, near, self._shares(np.array(edges), energy, width))

    def _shares(self, knots: Floats, energy: Floats, width: Floats) -> Evaluation:
        side = np.where(knots[1] > energy, -1.0, 1.0)  # work in the near tail, which keeps its digits
        cumulative, twice = self.integrals(side * (knots - energy), width)
        steps, spans = np.diff(knots, axis=0), knots[2:] - knots[:-2]
        sharp = np.array(cumulative)[:, 1:3]
        blur, fading = blurring(width, self.resolved * spans / 2)
        reached = np.abs(knots[1:3] - energy) < self.reach * spans / 2
        blur, fading = blur * reached, fading * reached
        # The mean of a function over a triangle is a second divided difference of its second integral.
        blurred = 2 * np.diff(np.diff(np.array(twice), axis=1) / steps, axis=1) / spans
        below = blur * blurred + (1 - blur) * sharp
        below[2] += fading * (blurred[0] - sharp[0])
        share, by_offset, by_width = below[:, 1] - below[:, 0]
        kept = self.integrals(energy, width)[0]
        value = np.maximum(side * share, 0.0) / kept.value
        return value, {
            "LineE": lambda: -(by_offset + value * kept.by_offset) / kept.value,
            self.width_name: lambda: (side * by_width - value * kept.by_width) / kept.value,
        }


def unresolved_bins(knots: Bins, energy: Floats, finest: Floats, reach: float) -> Bools:
    """The bins with an edge that may be blurred, for a line that bins of `finest` keV resolve."""
    before, lo, hi, after = knots
    size = np.maximum(hi - before, after - lo) / 2
    margin = reach * size
    return (finest < size) & (lo - margin < energy) & (energy < hi + margin)


def blurring(width: Floats, resolved: Floats) -> tuple[Floats, Floats]:
    """An edge's blur, from 1 for a narrow line to 0 for a `resolved` width, and its derivative by width.

    It fades slowly enough for the line's observed variance always to grow with its width.
    """
    span = (1 - _ONSET**2) * resolved**2
    way = np.clip((width**2 - (_ONSET * resolved) ** 2) / span, 0, 1)
    return 1 - way * way * (3 - 2 * way), -12 * way * (1 - way) * width / span
