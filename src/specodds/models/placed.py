"""One component on a grid: its values for a batch of parameter vectors, and their derivatives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.models.component_type import STRETCH, Bins, at_points
from specodds.models.grids import Grid
from specodds.models.layout import Layout
from specodds.models.model import Component

Slopes = list[tuple[int, Floats]]
"""Derivatives, each with its index in x. An index can repeat, through ties and sums."""
_SHIFT_STEP = 1e-5


class Linked(ABC):
    """A component whose parameters are read from x."""

    def __init__(self, component: Component, layout: Layout, spectrum: int) -> None:
        self.component_type, self.layout = component.component_type, layout
        self.frame = layout.frame(component, spectrum)
        self.arguments = {
            spec.name: layout.link(component, spec, spectrum) for spec in self.component_type.arguments
        }
        fitted = range(len(layout.free))
        self._inputs = [(name, link) for name, link in self.arguments.items() if link.index in fitted]
        self._shifting = self.frame.varying & set(fitted)

    @abstractmethod
    def evaluate(self, x: Floats, window: Ints | None, derive: bool) -> tuple[Floats, Slopes]: ...

    def _values(self, x: Floats) -> list[Floats]:
        return [link.at(x)[:, None] for link in self.arguments.values()]

    def _slopes(
        self, x: Floats, window: Ints | None, analytic: Mapping[str, Callable[[], Floats]], others: Slopes
    ) -> Slopes:
        """The formula's derivatives and `others`. Where the formula has none, a difference replaces both."""
        numerical = {link.index for name, link in self._inputs if name not in analytic}
        numerical |= set() if STRETCH in analytic else self._shifting
        slopes = [(index, slope) for index, slope in others if index not in numerical]
        for name, link in self._inputs:
            if link.index not in numerical:
                slope = analytic[name]()
                slopes.append((link.index, slope if link.factor == 1 else slope * link.factor))
        return slopes + [(index, self._difference(x, window, index)) for index in sorted(numerical)]

    def _difference(self, x: Floats, window: Ints | None, index: int) -> Floats:
        """A central difference. The step follows the value, which may be 1e-20 or 1e9.

        Near zero such a step can be lost in rounding; there it follows the parameter's typical range.
        """
        size, share = np.abs(x[:, index]), self.component_type.precision ** (1 / 3)
        floor = 1e-3 * np.ptp(self.layout.typical[:, index])
        slope, resolved = self._secant(x, window, index, share * np.where(size > 0, size, floor))
        again = ~resolved & (size > 0) & (size < floor)
        if again.any():
            own = window if window is None or len(window) == 1 else window[again]
            slope[again] = self._secant(x[again], own, index, share * floor)[0]
        return slope

    def _secant(
        self, x: Floats, window: Ints | None, index: int, step: Floats | float
    ) -> tuple[Floats, Bools]:
        lower, upper = self.layout.bounds[:, index]
        below, above = x.copy(), x.copy()
        above[:, index] = np.minimum(x[:, index] + step, np.maximum(upper, x[:, index]))
        # In single precision one side is as good as two, and a slow model remembers its value at x.
        back = step * ((self.component_type.precision < 1e-12) | (x[:, index] + step > upper))
        below[:, index] = np.maximum(x[:, index] - back, np.minimum(lower, x[:, index]))
        before, after = self.evaluate(below, window, False)[0], self.evaluate(above, window, False)[0]
        rise = after - before
        least = self.component_type.precision**0.6  # a smaller relative change keeps too few digits
        resolved = np.abs(rise).max(axis=-1, initial=0) > least * np.abs(before).max(axis=-1, initial=0)
        return rise / (above[:, index] - below[:, index])[:, None], resolved


class Placed(Linked):
    """A factor, or a source with a norm of 1."""

    def __init__(self, component: Component, layout: Layout, spectrum: int, grid: Grid) -> None:
        super().__init__(component, layout, spectrum)
        self.lo, self.hi, outer, _ = grid.wanted() if self.component_type.local else grid
        self._chosen = None if self.component_type.local else np.arange(len(self.lo))[grid.chosen]
        self.formula = self.component_type.formula
        self.knots: Floats | None = None
        if outer is not None and self.component_type.shared_formula:
            self.formula = self.component_type.shared_formula
            self.knots = np.array([outer[0], self.lo, self.hi, outer[1]])
        anywhere = np.zeros((1, 0))
        self.bins = () if self.frame.varying else self._prepare(self.frame.stretch(anywhere), slice(None))
        self._bound = None
        if on_bins := self.component_type.on_bins:
            fixed = {name: link.offset for name, link in self.arguments.items() if link.index < 0}
            fixed |= {} if self.frame.varying else {STRETCH: float(self.frame.stretch(anywhere)[0])}
            before, after = (self.lo, self.hi) if outer is None else outer
            self._bound = on_bins(np.array([before, self.lo, self.hi, after]), fixed)
        self.constant: Floats | None = None
        if not self.frame.varying and all(link.index < 0 for link in self.arguments.values()):
            value = self.evaluate(anywhere, None, False)[0]
            self.constant = np.broadcast_to(value, (1, len(grid.lo[grid.chosen])))[0]

    def support(self, x: Floats) -> tuple[Floats, Floats]:
        if self.component_type.support is None:
            return np.full(len(x), -np.inf), np.full(len(x), np.inf)
        low, high = self.component_type.support(*(link.at(x) for link in self.arguments.values()))
        stretch = self.frame.stretch(x)
        return low / stretch, high / stretch

    def evaluate(self, x: Floats, window: Ints | None, derive: bool) -> tuple[Floats, Slopes]:
        if self.constant is not None:
            return (self.constant if window is None else self.constant[window]), []
        picked = window
        if self._chosen is not None:
            picked = self._chosen[None] if window is None else self._chosen[window]
        if self._bound:
            values = {name: link.at(x) for name, link in self.arguments.items()}
            value, analytic = self._bound(values | {STRETCH: self.frame.stretch(x)})
        elif self._chosen is None:
            (value, analytic), picked = self.formula(self._bins(x, window), *self._values(x)), None
        else:
            value, analytic = self.formula(self._bins(x, None), *self._values(x))
        shifted = self.component_type.additive and self.frame.shifts
        dimming = self.frame.dimming(x, at_points(self.lo, self.hi)) if shifted else None

        def observed(emitted: Floats) -> Floats:
            if picked is not None:
                emitted = np.take_along_axis(np.atleast_2d(emitted), picked, axis=1)
            return emitted if dimming is None else emitted / dimming[:, None]

        if not derive:
            return observed(value), []
        slopes = {name: partial(lambda slope: observed(slope()), slope) for name, slope in analytic.items()}
        value = observed(value)
        shifting = (
            self._by_shifts(x, value, slopes[STRETCH]()) if self._shifting and STRETCH in slopes else []
        )
        return value, self._slopes(x, window, slopes, shifting)

    def _by_shifts(self, x: Floats, value: Floats, by_stretch: Floats) -> Slopes:
        """The chain rule through the frame. A shift is a gentle function of one number, so a difference of it
        is as good as exact."""
        slopes, per_kev = [], at_points(self.lo, self.hi)
        for index in sorted(self._shifting):
            step = _SHIFT_STEP * (1 + np.abs(x[:, index, None]))
            ends = x + np.multiply.outer([-1, 1], step * np.eye(x.shape[1])[index])
            slope = by_stretch * (np.diff(self.frame.stretch(ends), axis=0).T / (2 * step))
            if self.component_type.additive and (dimming := self.frame.dimming(ends, per_kev)) is not None:
                slope -= value * (np.diff(np.log(dimming), axis=0).T / (2 * step))
            slopes.append((index, slope))
        return slopes

    def _bins(self, x: Floats, window: Ints | None) -> Bins:
        if self.bins:
            return self.bins if window is None else tuple(array[window] for array in self.bins)
        return self._prepare(self.frame.stretch(x)[:, None], slice(None) if window is None else window)

    def _prepare(self, stretch: Floats, bins: Ints | slice) -> Bins:
        if self.knots is None:
            return self.component_type.prepare(self.lo[bins] * stretch, self.hi[bins] * stretch)
        return tuple(edge[bins] * stretch for edge in self.knots)
