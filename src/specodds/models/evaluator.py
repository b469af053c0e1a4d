"""Evaluate a model and its derivatives on an energy grid, for a batch of parameter vectors."""

from collections.abc import Sequence
from functools import reduce
from operator import mul

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.models.component_type import Bins, at_points
from specodds.models.layout import Layout, Link
from specodds.models.model import Component, Term

Slopes = list[tuple[int, Floats]]
"""Derivatives, each with its index in x. An index can repeat, through ties."""

_RELATIVE_STEP = 1e-5  # near the best for central differences in double precision
_RESOLVED = 1e-9  # a smaller relative change keeps too few digits


class _Placed:
    """A component on a grid."""

    def __init__(
        self,
        component: Component,
        layout: Layout,
        spectrum: int,
        lo: Floats,
        hi: Floats,
        outer: Floats | None,
    ) -> None:
        self.component_type, self.lo, self.hi = component.component_type, lo, hi
        self.formula = self.component_type.formula
        self.knots: Floats | None = None
        if outer is not None and self.component_type.shared_formula:
            self.formula, self.knots = (
                self.component_type.shared_formula,
                np.array([outer[0], lo, hi, outer[1]]),
            )
        self.layout = layout
        links = {spec: layout.link(component, spec, spectrum) for spec in self.component_type.parameters}
        self.norm = next((link for spec, link in links.items() if spec.role == "norm"), Link(-1, 0.0, 1.0))
        self.redshift = next(
            (link for spec, link in links.items() if spec.role == "redshift"), Link(-1, 0.0, 0.0)
        )
        self.arguments = {
            spec.name: link for spec, link in links.items() if spec.role not in ("norm", "redshift")
        }
        self.varying = {link.index for link in (self.redshift, *self.arguments.values()) if link.index >= 0}
        self.bins = self._prepare(1 + self.redshift.offset, slice(None)) if self.redshift.index < 0 else ()
        self.constant: Floats | None = None
        if not self.varying:
            self.constant = np.broadcast_to(self.evaluate(np.zeros((1, 0)), None, False)[0], (1, len(lo)))[0]

    def support(self, x: Floats) -> tuple[Floats, Floats]:
        if self.component_type.support is None:
            return np.full(len(x), -np.inf), np.full(len(x), np.inf)
        low, high = self.component_type.support(*(link.at(x) for link in self.arguments.values()))
        stretch = 1 + self.redshift.at(x)
        return low / stretch, high / stretch

    def evaluate(self, x: Floats, window: Ints | None, derive: bool) -> tuple[Floats, Slopes]:
        if self.constant is not None:
            return (self.constant if window is None else self.constant[window]), []
        stretch = 1 + self.redshift.at(x)[:, None]
        values = [link.at(x)[:, None] for link in self.arguments.values()]
        value, analytic = self.formula(self._bins(stretch, window), *values)
        # Time dilation slows the photons of a redshifted source; at points, the narrower bins undo it.
        dilated = (
            self.component_type.additive
            and self.redshift != (-1, 0.0, 0.0)
            and not at_points(self.lo, self.hi)
        )
        slopes: Slopes = []
        if derive:
            fitted = range(len(self.layout.free))
            inputs = [(name, link) for name, link in self.arguments.items() if link.index in fitted]
            numerical = {link.index for name, link in inputs if name not in analytic}
            numerical |= {self.redshift.index} & set(fitted)
            for name, link in inputs:
                if link.index not in numerical:
                    slope = analytic[name]() if link.factor == 1 else analytic[name]() * link.factor
                    slopes.append((link.index, slope / stretch if dilated else slope))
            slopes += [(index, self._difference(x, window, index)) for index in sorted(numerical)]
        return (value / stretch if dilated else value), slopes

    def _bins(self, stretch: Floats, window: Ints | None) -> Bins:
        if self.redshift.index < 0:
            return self.bins if window is None else tuple(array[window] for array in self.bins)
        return self._prepare(stretch, slice(None) if window is None else window)

    def _prepare(self, stretch: Floats | float, bins: Ints | slice) -> Bins:
        if self.knots is None:
            return self.component_type.prepare(self.lo[bins] * stretch, self.hi[bins] * stretch)
        return tuple(edge[bins] * stretch for edge in self.knots)

    def _difference(self, x: Floats, window: Ints | None, index: int) -> Floats:
        """A central difference. The step follows the value, which may be 1e-20 or 1e9.

        Near zero such a step can be lost in rounding; there it follows the parameter's typical range.
        """
        size = np.abs(x[:, index])
        floor = 1e-3 * np.ptp(self.layout.typical[:, index])
        slope, resolved = self._secant(x, window, index, _RELATIVE_STEP * np.where(size > 0, size, floor))
        again = ~resolved & (size > 0) & (size < floor)
        if again.any():
            own = None if window is None else window[again]
            slope[again] = self._secant(x[again], own, index, _RELATIVE_STEP * floor)[0]
        return slope

    def _secant(
        self, x: Floats, window: Ints | None, index: int, step: Floats | float
    ) -> tuple[Floats, Bools]:
        lower, upper = self.layout.bounds[:, index]
        below, above = x.copy(), x.copy()
        below[:, index] = np.maximum(x[:, index] - step, np.minimum(lower, x[:, index]))
        above[:, index] = np.minimum(x[:, index] + step, np.maximum(upper, x[:, index]))
        before, after = self.evaluate(below, window, False)[0], self.evaluate(above, window, False)[0]
        rise = after - before
        resolved = np.abs(rise).max(axis=-1, initial=0) > _RESOLVED * np.abs(before).max(axis=-1, initial=0)
        return rise / (above[:, index] - below[:, index])[:, None], resolved


class Evaluator:
    """Some terms of a model, as one spectrum of an analysis has them, on a grid of photon energies.

    With a response's `Binned.outer_edges`, a line narrower than the bins is shared among them. Without, each
    bin gets its integral.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        layout: Layout,
        spectrum: int,
        lo: Floats,
        hi: Floats,
        outer: Floats | None = None,
    ) -> None:
        self.terms, self.layout, self.spectrum, self.lo, self.hi = terms, layout, spectrum, lo, hi
        self.outer = outer
        parts = {part.name: part for term in terms for part in term}
        with np.errstate(all="ignore"):
            self._placed = {
                name: _Placed(part, layout, spectrum, lo, hi, outer) for name, part in parts.items()
            }
        used = {index for part in self._placed.values() for index in (part.norm.index, *part.varying)}
        self.columns = sorted(used & set(range(len(layout.free))))
        """The free parameters on which these terms depend."""

    def on(self, bins: Ints) -> "Evaluator":
        """The same terms on some of the grid's bins."""
        outer = None if self.outer is None else self.outer[:, bins]
        return Evaluator(self.terms, self.layout, self.spectrum, self.lo[bins], self.hi[bins], outer)

    def of(self, terms: Sequence[Term], layout: Layout) -> "Evaluator":
        """Other terms on the same grid."""
        return Evaluator(terms, layout, self.spectrum, self.lo, self.hi, self.outer)

    def support(self, x: Floats) -> tuple[Ints, Ints]:
        """For each row, the first grid bin that the terms reach and the one after the last."""
        lows, highs = zip(*(self._placed[term[0].name].support(x) for term in self.terms), strict=True)
        starts, ends = (self.lo, self.hi) if self.outer is None else self.outer
        first = np.searchsorted(ends, np.min(lows, axis=0))
        return first, np.searchsorted(starts, np.max(highs, axis=0), "right")

    def photons(self, x: Floats, window: Ints | None = None) -> Floats:
        """(rows, bins): photons/cm²/s in each bin, or in each row's own `window` of bins."""
        return self.expand(x, [], window)[:, 0]

    def expand(
        self,
        x: Floats,
        columns: list[int],
        window: Ints | None = None,
        totals: tuple[Floats, Floats] | None = None,
    ) -> Floats:
        """(rows, 1 + columns, bins): the photons, then their derivatives by the parameters in `columns`.

        `totals` is a pair: each bin's counts per photon, and a (rows, free, free) array. To the array's
        entry [norm, norm] are added the counts that a unit of that norm gives, and to [norm, other] their
        derivatives.
        """
        width = len(self.lo) if window is None else window.shape[1]
        out = np.zeros((len(x), 1 + len(columns), width))
        # A trial step can overflow a formula; the statistic is then infinite and the step is rejected.
        with np.errstate(all="ignore"):
            parts = {name: part.evaluate(x, window, bool(columns)) for name, part in self._placed.items()}
            for term in self.terms:
                link = self._placed[term[0].name].norm
                norm = link.at(x)[:, None]
                values = [parts[part.name][0] for part in term]
                unit = reduce(mul, values)
                out[:, 0] += norm * unit
                slopes = [
                    (index, reduce(mul, values[:place] + values[place + 1 :], slope))
                    for place, part in enumerate(term)
                    for index, slope in parts[part.name][1]
                ]
                for index, slope in slopes:
                    out[:, 1 + columns.index(index)] += norm * slope
                if link.index in columns:
                    out[:, 1 + columns.index(link.index)] += link.factor * unit
                    if totals is not None and link.offset == 0:
                        efficiency = totals[0] if window is None else totals[0][window]
                        for index, array in ((link.index, unit), *slopes):
                            totals[1][:, link.index, index] += link.factor * np.vecdot(array, efficiency)
        return out
