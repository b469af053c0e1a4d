"""A line at each of many nodes, with the whole spectrum refitted at every norm that is tried."""

from functools import cached_property

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.engine.optimiser import PRECISE, holding
from specodds.engine.refit import Refits
from specodds.inference.crossings import Heights
from specodds.inference.penalised import Substituted
from specodds.lines.equivalent_widths import SearchedWidth
from specodds.lines.line_fit import TOLERANCE, Trials
from specodds.lines.search import Search

_DEEPER = 1.1  # times its room, for which a dip goes on


class Refitted:
    """Lines of one sign. A size is the magnitude of a norm. Each fit starts where the node's last ended.

    With a `width`, the data's fits hold that. Their size is the norm that gives it on the null's continuum.
    """

    def __init__(self, search: Search, nodes: Ints, sign: int, width: SearchedWidth | None = None) -> None:
        self.nodes, self._search, self._sign, self._width = nodes, search, sign, width
        self._hypothesis, self._fitter = search.hypothesis, search.fit_lines
        self._coordinates = search.bank.coordinates[nodes]
        self._profiles = self._hypothesis.profiles(search.continuum, self._coordinates)
        self._guarded = search.sensitivity.guarded[nodes] & (sign > 0)
        # A factor may be deeper than any for which the reduced basis was made.
        refit = self._fitter.refit
        self._reference = refit if self._hypothesis.is_factor else refit.reduced
        self._x, self._lowest = self._point(slice(None), 0.0), np.zeros(len(nodes))
        self._injected, self._roomy = np.zeros(len(nodes)), self.continua.copy()

    @cached_property
    def most(self) -> Floats:
        """The largest size that each line can have."""
        if self._sign > 0:
            hypothesis = self._hypothesis
            most = hypothesis.layout.bounds[1, hypothesis.amplitude] if hypothesis.is_factor else np.inf
            return np.full(len(self.nodes), most)
        return self._fitter.deepest(self._search.continuum[None], self._profiles)

    def deepened(self, rows: Ints) -> Ints:
        """Those whose last fit has a continuum with room for a deeper dip. That becomes their `most`."""
        if not len(rows):
            return rows
        continua = self.continua[rows]
        most = self._fitter.deepest(continua, self._hypothesis.profiles(continua, self._coordinates[rows]))
        grown = most > _DEEPER * self.most[rows]
        self.most[rows[grown]], self._roomy[rows[grown]] = most[grown], continua[grown]
        return rows[grown]

    @property
    def continua(self) -> Floats:
        """The null's parameters in each node's last fit."""
        return self._x[:, : self._hypothesis.amplitude]

    def best(self) -> Floats:
        """The sizes that fit the data best; NaN where the fit failed."""
        search, nodes, zeros = self._search, self.nodes, np.zeros(len(self.nodes))
        continuum = search.continuum[None]
        null = Refits(continuum, search.null.value(continuum), *np.zeros((2, 1), bool))
        counts = self._sign * 1e-6 * search.norm_errors[nodes] * search.bank.yields[nodes]
        trials = Trials(0 * nodes, nodes, self._coordinates, counts, zeros, zeros)
        fitted = self._fitter(trials, search.null.observed, null, 1000 * PRECISE)
        self._x, self._lowest = fitted.x, self._reference.value(fitted.x, self._data)
        sizes = np.abs(fitted.x[:, self._hypothesis.amplitude]) / self._norm_per_size(slice(None))
        return np.where(fitted.failed, np.nan, sizes)

    def rise(self, rows: Ints, sizes: Floats) -> Heights:
        """The root of how much worse than the `best` these sizes fit the data."""
        amplitude, polarity, refit = self._hypothesis.amplitude, self._hypothesis.polarity, self._fitter.refit
        norms, places = self._sign * sizes * self._norm_per_size(rows), rows * (len(self._data) > 1)
        change = norms - polarity * self._x[rows, amplitude]
        self._x[rows, amplitude] = polarity * norms
        self._give_way(rows, change, self._data, places)
        if self._width:
            held = Substituted.of(refit.problem, self._width.quantity, self._width.steps, amplitude)
            refit = held.refitter(refit)
            self._x[rows, amplitude] = self._sign * sizes * self._null_widths[rows]
        safe = self._x[rows]  # a dip that is too deep for this row's continuum still fits on that of `most`
        safe[:, :amplitude] = self._roomy[rows]
        bounds, walled = self._holding_norm(rows), self._sign * polarity < 0
        x, value, _, failed = refit(self._x[rows], self._data, places, bounds, fallback=safe, walled=walled)
        self._x[rows] = held.natural(x) if self._width else x
        return Heights(np.sqrt(np.maximum(value - self._lowest[rows], 0.0)), failed)

    def misfit(self, rows: Ints, sizes: Floats) -> Heights:
        """The root of ΔC in noiseless spectra with lines of these sizes."""
        x, features, refit = self._x, self._hypothesis.features, self._fitter.refit
        seen = self._observations(rows, sizes)
        truth = self._reference.value(self._point(rows, sizes), seen)
        # From 0 in an empty block, the steps of a line in the background are too short to count as progress.
        counts = sizes * self._search.bank.yields[self.nodes[rows]] * self._guarded[rows]
        half = 0.5 * counts[:, None] / max(len(self._hypothesis.featured), 1)
        x[rows, features] = np.where(x[rows, features] > 1e-2 * half, x[rows, features], half)
        self._give_way(rows, self._sign * (self._injected[rows] - sizes), seen, np.arange(len(rows)))
        self._injected[rows] = sizes
        x[rows], value, _, failed = refit(x[rows], seen, bounds=self._holding_norm(rows), tolerance=TOLERANCE)
        return Heights(np.sqrt(np.maximum(value - truth, 0.0)), failed)

    def _give_way(self, rows: Ints, norms: Floats, observations: Floats, places: Ints) -> None:
        """Move the continuum by its linear response to lines of these norms, where that fits better. It can
        throw a line of the null so far that the fit ends in another valley."""
        nodes, both = self.nodes[rows], np.tile(self._x[rows], (2, 1))
        counts = np.column_stack([norms * self._search.bank.yields[nodes], np.zeros(len(rows))])
        moved = self._fitter.given_way(self.continua[rows], nodes, counts)
        both[len(rows) :, : moved.shape[1]] = moved
        before, after = self._fitter.refit.reduced.value(both, observations, np.tile(places, 2)).reshape(
            2, -1
        )
        self.continua[rows[after < before]] = moved[after < before]

    @cached_property
    def _null_widths(self) -> Floats:
        assert self._width is not None
        return self._width.per_norm(self._search.continuum, self.nodes)

    def _norm_per_size(self, rows: Ints | slice) -> Floats | float:
        if self._width is None:
            return 1.0
        with np.errstate(all="ignore"):
            return self._null_widths[rows] / self._width.per_norm(self.continua[rows], self.nodes[rows])

    @cached_property
    def _data(self) -> Floats:
        return self._fitter.with_features(self._search.null.observed, self._profiles, self._guarded)

    def _observations(self, rows: Ints | slice, sizes: Floats) -> Floats:
        search, profiles = self._search, self._profiles[rows]
        if self._hypothesis.is_factor:
            excess = self._hypothesis.excess(search.continuum, self._sign * sizes, self._coordinates[rows])
        else:
            excess = self._sign * sizes[:, None] * profiles
        plain = search.null.noiseless(search.source + excess, search.background, search.continuum)
        return self._fitter.with_features(plain, profiles, self._guarded[rows])

    def _point(self, rows: Ints | slice, sizes: Floats | float) -> Floats:
        return self._hypothesis.point(self._search.continuum, self._sign * sizes, self._coordinates[rows])

    def _holding_norm(self, rows: Ints) -> Floats:
        bounds = holding(self._hypothesis.layout, self._x[rows], [self._hypothesis.amplitude])
        bounds[:, ~self._guarded[rows], self._hypothesis.features] = 0.0
        return bounds
