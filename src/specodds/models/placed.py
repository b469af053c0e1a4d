"""One component on a grid: its values for a batch of parameter vectors, and their derivatives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from functools import partial

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.models.component_type import STRETCH, Bins, at_points
from specodds.models.grids import Grid
from specodds.models.layout import Layout
from specodds.models.model import Component

Slopes = list[tuple[int, Floats]]
"""Derivatives, each with its index in x. An index can repeat, through ties and sums."""
_SHIFT_STEP = 1e-5
_FEW_ROWS = 4  # a foreign formula's larger batches are rough fits, for which one-sided differences will do
_ONE_SIDED_STEP = 1e-6
_unwanted: ContextVar[frozenset[int]] = ContextVar("unwanted", default=frozenset())


@contextmanager
def without_slopes(columns: Iterable[int]) -> Iterator[None]:
    """Derivatives by these columns are left out where they cost a formula's call, and so are meaningless."""
    token = _unwanted.set(frozenset(columns))
    try:
        yield
    finally:
        _unwanted.reset(token)


class Linked(ABC):
    """A component whose parameters are read from x."""

    def __init__(self, component: Component, layout: Layout, spectrum: int) -> None:
        self.component_type, self.layout = component.component_type, layout
        self.frame = layout.frame(component, spectrum)
        self.arguments = {
            spec.name: layout.link(component, spec, spectrum) for spec in self.component_type.arguments
        }
        self._is_emulated = self.component_type.exact_formula is not None
        fitted = range(len(layout.free))
        self._inputs = [(name, link) for name, link in self.arguments.items() if link.index in fitted]
        self._shifting = self.frame.varying & set(fitted)

    @abstractmethod
    def evaluate(self, x: Floats, window: Ints | None, derive: bool) -> tuple[Floats, Slopes]: ...

    def _values(self, x: Floats) -> list[Floats]:
        return [link.at(x)[:, None] for link in self.arguments.values()]

    def _slopes(
        self,
        x: Floats,
        window: Ints | None,
        value: Floats,
        analytic: Mapping[str, Callable[[], Floats]],
        others: Slopes,
    ) -> Slopes:
        """The formula's derivatives and `others`. Where the formula has none, a difference replaces both."""
        numerical = {link.index for name, link in self._inputs if name not in analytic}
        numerical |= set() if STRETCH in analytic else self._shifting
        slopes = [(index, slope) for index, slope in others if index not in numerical]
        unwanted = _unwanted.get()
        for name, link in self._inputs:
            if link.index not in numerical and link.index not in unwanted:
                slope = analytic[name]()
                slopes.append((link.index, slope if link.factor == 1 else slope * link.factor))
        if indices := sorted(numerical - unwanted):
            slopes += zip(indices, self._differences(x, window, value, indices), strict=True)
        return slopes

    def _differences(self, x: Floats, window: Ints | None, value: Floats, indices: list[int]) -> Floats:
        """(indices, rows, bins), from one batch. The step follows the parameter, which may be 1e-20 or 1e9.

        Near zero such a step can be lost in rounding; there it follows the parameter's typical range.
        """
        kind = self.component_type
        # In single precision one side is as good as two.
        single = kind.precision >= 1e-12
        central = not single and (len(x) <= _FEW_ROWS or not kind.foreign)
        central |= self._is_emulated  # which rows an emulator serves depends on their batch
        share = kind.precision ** (1 / 3) if central or single else _ONE_SIDED_STEP
        rows, columns = np.tile(np.arange(len(x)), len(indices)), np.repeat(indices, len(x))
        size, floor = np.abs(x[rows, columns]), 1e-3 * np.ptp(self.layout.typical, axis=0)[columns]
        value = np.broadcast_to(value, (len(x), value.shape[-1]))

        def secants(picked: Ints | slice, step: Floats, side: int = 0) -> tuple[Floats, Floats]:
            own, column = rows[picked], columns[picked]
            at, (lower, upper) = x[own, column], self.layout.bounds[:, column]

            def moved(to: Floats) -> Floats:
                trial = x[own]
                trial[np.arange(len(own)), column] = to
                return self.evaluate(trial, _of_rows(window, own), False)[0]

            above = np.minimum(at + step, np.maximum(upper, at))
            below = np.maximum(at - step, np.minimum(lower, at))
            if central and not side:
                return moved(above) - moved(below), above - below
            is_upward = side > 0 if side else (above == at + step) | (above - at > at - below)
            end = np.where(is_upward, above, below)
            return moved(end) - value[own], end - at

        rise, run = secants(slice(None), steps := share * np.where(size > 0, size, floor))
        lost = np.flatnonzero(np.isnan(rise.sum(axis=1)))
        lost = lost[np.isfinite(value[rows[lost]]).all(axis=1)]
        for side in (-1, 1):  # a step from where a formula ends, only one side has a value
            if len(lost):
                rise[lost], run[lost] = secants(lost, steps[lost], side)
                lost = lost[np.isnan(rise[lost].sum(axis=1))]
        small = np.flatnonzero((size > 0) & (size < floor))
        least = kind.precision**0.6  # a smaller relative change keeps too few digits
        heights = np.abs(value[rows[small]]).max(axis=1, initial=0)
        again = small[~(np.abs(rise[small]).max(axis=1, initial=0) > least * heights)]
        if len(again):
            rise[again], run[again] = secants(again, share * floor[again])
        rise /= run[:, None]
        return rise.reshape(len(indices), len(x), rise.shape[1])


def _of_rows(window: Ints | None, rows: Ints) -> Ints | None:
    return window if window is None or len(window) == 1 else window[rows]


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
        found = self._slopes(x, window, value, slopes, shifting)
        if self._is_emulated and found:
            self._complete(x, window, value, found)
        return value, found

    def _complete(self, x: Floats, window: Ints | None, value: Floats, slopes: Slopes) -> None:
        """Put differences in the rows for which an emulator has no derivatives."""
        rows = np.flatnonzero(np.isnan([slope[:, :1] for _, slope in slopes]).any(axis=0))
        if len(rows) and self.component_type.exact_formula:
            exact = copy(self)
            exact.formula, exact._is_emulated = self.component_type.exact_formula, False
            indices = sorted({index for index, _ in slopes})
            differences = exact._differences(x[rows], _of_rows(window, rows), value[rows], indices)
            unused = dict(zip(indices, differences, strict=True))
            for index, slope in slopes:
                slope[rows] = unused.pop(index, 0.0)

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
