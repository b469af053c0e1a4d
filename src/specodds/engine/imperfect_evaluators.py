"""Evaluators that give a model's photons as an imperfect instrument takes them.

Whatever is derived from one, as a searched line or a reduced basis is, keeps the instrument's effect.
"""

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.engine.problem import Fold
from specodds.instrument.area import AreaModes
from specodds.instrument.gain import Channels, shift
from specodds.models.evaluator import Evaluator
from specodds.models.grids import Grid
from specodds.models.layout import Layout
from specodds.models.model import Component, Model


class WithAreaErrors(Evaluator):
    """The photons times exp(Σ amplitude × mode), which a norm and an index make up for along straight lines.
    The amplitudes are the parameters of `component`."""

    def __init__(
        self, model: Model, layout: Layout, spectrum: int, grid: Grid, component: Component, modes: AreaModes
    ) -> None:
        super().__init__(model, layout, spectrum, grid)
        self._errors, self._modes = (component, modes), modes.at((self.lo + self.hi) / 2)
        self._amplitudes = layout.columns_of(component.name)
        self.columns = sorted({*self.columns, *self._amplitudes})

    def remade(self, model: Model, layout: Layout, grid: Grid) -> Evaluator:
        return WithAreaErrors(model, layout, self.spectrum, grid, *self._errors)

    def expand(
        self,
        x: Floats,
        columns: list[int],
        window: Ints | None = None,
        totals: tuple[Floats, Floats] | None = None,
    ) -> Floats:
        planes, amplitudes = super().expand(x, columns, window, totals), x[:, self._amplitudes]
        modes = self._modes if window is None else self._modes[:, window].swapaxes(0, 1)
        first = 1 + columns.index(self._amplitudes[0]) if columns else 1
        end = first + len(self._amplitudes)
        with np.errstate(all="ignore"):
            factor = np.exp(amplitudes @ modes if window is None else np.vecmat(amplitudes, modes))[:, None]
            planes[:, :first] *= factor
            if columns:
                np.multiply(planes[:, :1], modes, out=planes[:, first:end])
                planes[:, end:] *= factor
        return planes


class WithGain(Evaluator):
    """Gives counts, in the runs of channels from `lo` to `hi`: those of the `unshifted` fold, moved.

    They are never wanted in a window, and what is reduced to a basis is that fold.
    """

    def __init__(self, unshifted: Fold, channels: Channels, component: Component) -> None:
        own = unshifted.evaluator
        self.model, self.layout, self.spectrum = own.model, own.layout, own.spectrum
        self.grid, self.outer, (self.lo, self.hi) = own.grid, own.outer, channels.edges[channels.runs]
        self.unshifted, self._channels, self._component = unshifted, channels, component
        self._links = [
            own.layout.link(component, spec, own.spectrum) for spec in component.component_type.parameters
        ]
        self.columns = sorted({*own.columns, *(link.index for link in self._links if link.index >= 0)})

    def around(self, unshifted: Fold) -> "WithGain":
        return WithGain(unshifted, self._channels, self._component)

    def remade(self, model: Model, layout: Layout, grid: Grid) -> Evaluator:
        raise TypeError("Shifted counts have no grid of photons to change. Use the `unshifted` fold.")

    def of(self, model: Model, layout: Layout) -> Evaluator:
        matrix = self.unshifted.matrix
        narrow = all(part.component_type.support for part in model.sources)
        return self.around(Fold(self.unshifted.evaluator.of(model, layout), matrix, narrow))

    def apparent(self, x: Floats, energies: Floats) -> Floats:
        slope, offset = (link.at(x) for link in self._links)
        return slope * (energies + offset)

    def support(self, x: Floats) -> tuple[Ints, Ints]:
        return np.zeros(len(x), np.int64), np.full(len(x), len(self.lo))

    def expand(
        self,
        x: Floats,
        columns: list[int],
        window: Ints | None = None,
        totals: tuple[Floats, Floats] | None = None,
    ) -> Floats:
        fold, channels = self.unshifted, self._channels
        own = fold.evaluator.columns if columns else []
        counts = np.empty((len(x), 1 + len(own), fold.matrix.shape[1]))
        with np.errstate(all="ignore"):
            fold.matrix.apply(*fold.photons(x, own, None if totals is None else totals[1]), counts, False)
        plane_of = {column: 1 + place for place, column in enumerate(columns)}
        planes = np.array(
            [plane_of.get(column, 0) for column in (-1, *own, *(link.index for link in self._links))]
        )
        chain = np.array([link.factor * (link.index in plane_of) for link in self._links])
        gains, out = (
            np.array([link.at(x) for link in self._links]),
            np.zeros((len(x), 1 + len(columns), len(self.lo))),
        )
        shift(
            counts,
            channels.order,
            channels.edges,
            channels.stretch,
            *channels.cuts,
            gains,
            planes,
            chain,
            out,
        )
        return out


def unshifted(fold: Fold) -> Fold:
    """The fold whose evaluator gives photons, before any gain."""
    return fold.evaluator.unshifted if isinstance(fold.evaluator, WithGain) else fold
