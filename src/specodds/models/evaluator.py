"""Evaluate a model and its derivatives on an energy grid, for a batch of parameter vectors."""

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.models.convolved_terms import with_stand_ins
from specodds.models.grids import Grid, reached_bins
from specodds.models.layout import Layout
from specodds.models.model import Model
from specodds.models.tree import Tree, columns_of


class Evaluator:
    """A named model, or part of one, as one spectrum of an analysis has it, on a grid of energies."""

    def __init__(self, model: Model, layout: Layout, spectrum: int, grid: Grid) -> None:
        self.model, self.layout, self.spectrum, self.grid = model, layout, spectrum, grid
        self._wanted = grid.wanted()
        self.lo, self.hi, self.outer, _ = self._wanted
        with np.errstate(all="ignore"):
            self._tree = Tree(with_stand_ins(model), layout, spectrum, grid)
        self.columns = columns_of(model, layout, spectrum)
        """The free parameters on which the model depends."""

    def remade(self, model: Model, layout: Layout, grid: Grid) -> "Evaluator":
        """For the same spectrum, with whatever its instrument does to the photons."""
        return Evaluator(model, layout, self.spectrum, grid)

    def on(self, bins: Ints) -> "Evaluator":
        """The same model on some of the bins."""
        chosen = np.arange(len(self.grid.lo))[self.grid.chosen][bins]
        return self.remade(self.model, self.layout, self.grid._replace(chosen=chosen))

    def of(self, model: Model, layout: Layout) -> "Evaluator":
        """Another model on the same grid."""
        return self.remade(model, layout, self.grid)

    def apparent(self, x: Floats, energies: Floats) -> Floats:
        """Where the instrument's gain puts photons of these energies, one for each row."""
        return energies

    def support(self, x: Floats) -> tuple[Ints, Ints]:
        """For each row, the first bin that the model reaches and the one after the last."""
        return reached_bins(self._wanted, *self._tree.support(x))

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
        derivatives; those by parameters under a convolution are left out.
        """
        # A trial step can overflow a formula; the statistic is then infinite and the step is rejected.
        with np.errstate(all="ignore"):
            return self._tree.expand(x, columns, window, totals)
