"""Collect a model's derivatives. Each is multiplied once, by all that stands above it in the tree."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from specodds.arrays import Floats
from specodds.models.layout import Link
from specodds.models.placed import Slopes

WHOLE = slice(None)
_ONE = np.ones(1)


def times(left: Floats, right: Floats) -> Floats:
    """Their product, at no cost where one is the empty product."""
    return right if left is _ONE else left if right is _ONE else left * right


class Above(NamedTuple):
    """The factors that act on a node's photons."""

    product: Floats = _ONE
    slopes: tuple[tuple[Floats, Slopes], ...] = ()
    """For each factor, the product of the others and its own derivatives."""

    def then(self, factors: list[tuple[Floats, Slopes]], product: Floats) -> "Above":
        """With these factors too, whose `product` is given. Those with derivatives come last in `slopes`."""
        slopes = [(times(others, product), own) for others, own in self.slopes]
        values = [value for value, _ in factors]
        before = list(accumulate(values[:-1], times, initial=self.product))
        after = list(accumulate(values[:0:-1], times, initial=_ONE))[::-1]
        slopes += [(times(before[k], after[k]), own) for k, (_, own) in enumerate(factors) if own]
        return Above(times(self.product, product), tuple(slopes))

    def within(self, bins: slice) -> "Above":
        def cut(array: Floats) -> Floats:
            return array if array.shape[-1] == 1 else array[..., bins]

        slopes = ((cut(others), [(index, cut(slope)) for index, slope in own]) for others, own in self.slopes)
        return Above(cut(self.product), tuple(slopes))


class Planes:
    """(rows, 1 + columns, bins): the photons, then their derivatives. For `totals` see `Evaluator.expand`."""

    def __init__(
        self, rows: int, columns: list[int], bins: int, totals: tuple[Floats, Floats] | None = None
    ) -> None:
        self._out, self.totals = np.empty((rows, 1 + len(columns), bins)), totals
        self._places = {column: 1 + place for place, column in enumerate(columns)}
        self._empty = set(self._places.values())

    def add(self, slopes: Slopes, weight: Floats, bins: slice = WHOLE) -> None:
        for index, slope in slopes:
            if (place := self._places.get(index)) is None:
                continue
            plane = self._out[:, place]
            if place in self._empty:
                self._empty.remove(place)
                if bins != WHOLE:
                    plane.fill(0.0)
                np.multiply(slope, weight, out=plane[:, bins])
            else:
                plane[:, bins] += slope * weight

    def tally(self, norm: Link, unit: Floats, slopes: Slopes, above: Above, bins: slice = WHOLE) -> None:
        """Sum up the counts that a unit of this norm gives, and how they follow other parameters."""
        if self.totals is None or norm.offset != 0:
            return
        efficiency, row = norm.factor * self.totals[0][..., bins], self.totals[1][:, norm.index]
        weights = times(efficiency, above.product)
        for index, array in ((norm.index, unit), *slopes):
            row[:, index] += np.vecdot(array, weights)
        seen = efficiency * unit if above.slopes else unit
        for others, own in above.slopes:
            weights = times(seen, others)
            for index, slope in own:
                row[:, index] += (
                    np.vecdot(slope, weights) if slope.shape[-1] > 1 else (slope * weights).sum(-1)
                )

    def finished(self, photons: Floats) -> Floats:
        self._out[:, 0] = photons
        for place in self._empty:
            self._out[:, place] = 0.0
        return self._out
