"""A proposal that sums over the locations of lines and edges.

For each, a table over cell and amplitude says where to draw. The continuum comes from the posterior without
them, moved as each cell's fit says that the amplitude moves it.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from specodds.arrays import Floats, Ints, neighbourhoods
from specodds.bayes.adaptation import Adaptation, Target
from specodds.bayes.cells import Cells, prior_masses
from specodds.bayes.density import Density
from specodds.bayes.features import Feature
from specodds.bayes.proposals import Blend, Mixture, Proposal
from specodds.bayes.ridge import Ridge
from specodds.bayes.weights import log_sum_exp, normalised
from specodds.engine.reduction import covariance_of

_LEVELS = 25  # of the amplitude, evenly across its prior
_DEVIATIONS = np.r_[-9, -7, np.linspace(-5, 5, 21), 6, 7.5, 10, 15]
_PRIOR_SHARE = 0.03  # of the draws, which follow the prior alone
_OBVIOUS = 60.0  # gain in ln L
_SEEN, _ASTRAY = 18.0, 1e-5  # a firm feature's least gain, and the most of its mass away from its peak
_BUMP_CELLS = 13  # that one bump spans
_LEAST_DIMMING, _MOST_DIMMING = 0.1, 0.5
_DIMMED = np.array([[-6, -3, -1.3, 0, 1.3], [0.05, 0.1, 0.2, 0.45, 0.2]])  # in σ, and how often
_FRACTIONS = np.array([1.0, 0.5, 0.0])  # of its shift, that a draw may get
_FELT, _WORTH_SHIFTING = 0.01, 0.8  # σ of a shift: from which it matters, and from which it beats none


@dataclass(frozen=True, eq=False)
class Table:
    """Where to draw one feature."""

    density: Density
    feature: Feature
    cells: Cells
    emphasis: Floats | float = 0.0
    """ln of a factor on each cell's share."""

    @classmethod
    def scan(
        cls,
        density: Density,
        feature: Feature,
        anchor: Floats,
        absent: list[Feature] | None = None,
        ridge: Ridge | None = None,
    ) -> "Table | None":
        """Around `anchor`, with some other features `absent`. None if the data are impossible without."""
        anchor = anchor.copy()
        anchor[[other.amplitude for other in absent or ()]] = 0.0
        held = [index for other in absent or () for index in other.columns]
        cells = Cells.scan(density, feature, anchor, held, ridge)
        return cls(density, feature, cells) if cells else None

    @cached_property
    def levels(self) -> Floats:
        """(cells, edges): the amplitude's edges in each cell, as quantiles of its prior."""
        near = self._top + self.cells.sigma[:, None] * _DEVIATIONS
        return self.density.quantiles_around(self.feature.amplitude, near, _LEVELS)

    @cached_property
    def log_masses(self) -> Floats:
        """A rough Bayes factor of each cell, times its prior probability."""
        return log_sum_exp(self._log_prior + self._heights, 1)

    @cached_property
    def log_shares(self) -> Floats:
        """(cells, edges − 1)."""
        heights, dimming = self._heights.copy(), np.minimum(self.cells.dimming, _MOST_DIMMING)
        if len(rows := np.flatnonzero(dimming > _LEAST_DIMMING)):  # the data know the counts, not the norm
            seen = self._amplitudes[rows] * np.exp(_DIMMED[0, :, None, None] * dimming[rows, None])
            heights[rows] = log_sum_exp(self._heights_at(seen, rows) + np.log(_DIMMED[1, :, None, None]))
        table = self._log_prior + heights + np.reshape(self.emphasis, (-1, 1))
        table += np.log1p(-_PRIOR_SHARE) - log_sum_exp(table.ravel())
        with np.errstate(divide="ignore"):
            return np.log(np.exp(table) + _PRIOR_SHARE * self._prior)

    @property
    def obvious(self) -> bool:
        """Whether the data leave no doubt that the feature is there."""
        return bool(self.cells.gain.max() > _OBVIOUS)

    @property
    def is_firm(self) -> bool:
        """Whether all its mass lies in one peak, far from an amplitude of 0."""
        masses, heights = normalised(self.log_masses), self._heights
        faint = np.exp(self._log_prior + heights - log_sum_exp(self.log_masses))[heights < _SEEN / 3].sum()
        held = np.flatnonzero(self._by_location(masses).sum(axis=1) > _ASTRAY)
        return bool(heights.max() > _SEEN and faint < _ASTRAY and (np.diff(held) == 1).all())

    def best_fits(self, count: int) -> Floats:
        """Of the cells that hold the most mass."""
        return self.cells.peaks[np.argsort(-self.log_masses)[:count]]

    def levelled(self) -> "Table":
        """The same within each cell, but visiting the cells as the prior does."""
        return replace(self, emphasis=np.log(prior_masses(self.cells.cuts)) - self.log_masses)

    def capped(self) -> "Table":
        """In which no bump far outweighs the places without one: another feature may have taken it."""
        floor = log_sum_exp((self._log_prior + np.minimum(self._heights, 0.0)).ravel())
        by_location = self._by_location(self.log_masses)
        bumps = neighbourhoods(log_sum_exp(by_location, 1), _BUMP_CELLS).max(axis=1)
        return replace(self, emphasis=np.minimum(floor - bumps, 0.0).repeat(by_location.shape[1]))

    def within(self, density: Density, places: list[int]) -> "Table":
        """For a larger model, which has this one's parameters in the columns `places`."""

        def spread(values: NDArray[Any]) -> NDArray[Any]:
            out = np.zeros((*values.shape[:-1], density.size), values.dtype)
            out[..., places] = values
            return out

        amplitude, *coordinates = (places[index] for index in self.feature.columns)
        old = self.cells
        cells = replace(
            old,
            bare=spread(old.bare),
            peaks=spread(old.peaks),
            shifts=spread(old.shifts),
            scaled=spread(old.scaled),
        )
        return Table(density, Feature(amplitude, tuple(coordinates)), cells, self.emphasis)

    def draw(self, rng: np.random.Generator, t: Floats) -> Ints:
        """Fill in the feature's columns of t. Returns the cells."""
        cuts, running = self.cells.cuts, self._running_share
        chosen = np.searchsorted(running, rng.random(len(t)) * running[-1])
        cells, level = np.divmod(chosen, self.log_shares.shape[1])
        places = np.unravel_index(cells, [len(edges) - 1 for edges in cuts]) if cuts else ()
        ends = [(self.levels[cells, level], self.levels[cells, level + 1])]
        ends += [(edges[place], edges[place + 1]) for edges, place in zip(cuts, places, strict=True)]
        for index, (low, high) in zip(self.feature.columns, ends, strict=True):
            t[:, index] = self.density.quantile(index, rng.uniform(low, high))
        t[:, self.feature.columns] = self.density.to_t(t)[:, self.feature.columns]
        return cells

    def locate(self, x: Floats) -> tuple[Ints, Floats]:
        """For rows of x within the priors: their cells, and ln of the table's density over the prior's."""
        priors, amplitude = self.density.priors, self.feature.amplitude
        cells, mass = np.zeros(len(x), np.int64), np.ones(len(x))
        for index, edges in zip(self.feature.coordinates, self.cells.cuts, strict=True):
            place = np.searchsorted(edges, priors[index].cdf(x[:, index]), "right") - 1
            place = np.clip(place, 0, len(edges) - 2)
            cells, mass = cells * (len(edges) - 1) + place, mass * np.diff(edges)[place]
        quantile = np.clip(priors[amplitude].cdf(x[:, amplitude]), 0, 1 - 1e-16)
        level, step = np.zeros(len(x), np.int64), self.levels.shape[1]
        while step > 1:  # a bisection in each row's own cell
            half, step = step // 2, step - step // 2
            level += half * (self.levels[cells, level + half] <= quantile)
        mass *= self.levels[cells, level + 1] - self.levels[cells, level]
        return cells, self.log_shares[cells, level] - np.log(mass)

    def shift(self, cells: Ints, x: Floats) -> Floats:
        """(2, rows, size): what is added to t, and what to its logarithm."""
        shift = self.cells.shifts[0, cells] + self.cells.shifts[1, cells] * x[:, self.feature.amplitude, None]
        return np.array([shift * ~self.cells.scaled, np.clip(shift, -5, 5) * self.cells.scaled])

    @cached_property
    def mean_shift(self) -> Floats:
        """The mean size of the shift of each parameter."""
        shares = np.exp(self.log_shares)
        offsets, slopes = np.abs(self.cells.shifts)
        mean = shares.sum(axis=1) @ offsets + np.vecdot(shares, np.abs(self._amplitudes)) @ slopes
        return mean * np.where(self.cells.scaled, self.cells.bare, 1.0)

    @property
    def _top(self) -> Floats:
        return self.cells.peaks[:, self.feature.amplitude, None]

    @cached_property
    def _amplitudes(self) -> Floats:
        return self.density.quantile(self.feature.amplitude, (self.levels[:, 1:] + self.levels[:, :-1]) / 2)

    @cached_property
    def _prior(self) -> Floats:
        return prior_masses(self.cells.cuts)[:, None] * np.diff(self.levels)

    @cached_property
    def _log_prior(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self._prior)

    @cached_property
    def _heights(self) -> Floats:
        return self._heights_at(self._amplitudes, slice(None))

    def _heights_at(self, amplitudes: Floats, rows: Ints | slice) -> Floats:
        """Roughly ln L in these cells. Toward zero it must meet the fit without the feature; beyond its top
        it has a long tail."""
        cells, top = self.cells, self._top[rows]
        away, sigma, gain = amplitudes - top, cells.sigma[rows, None], cells.gain[rows, None]
        inward = np.maximum(-away / np.where(top == 0, np.inf, top), 0)
        outward = np.minimum(np.abs(away) / sigma * (inward == 0), 1e6)
        fall = np.maximum(gain, 0) * inward**2 + np.minimum(0.4 * outward**2, 2 * outward)
        return gain - fall - 0.8 * cells.pull[rows, None] * sigma * outward

    @cached_property
    def _running_share(self) -> Floats:
        return np.cumsum(np.exp(self.log_shares))

    def _by_location(self, values: Floats) -> Floats:
        """(locations, widths)."""
        return values.reshape(len(self.cells.cuts[0]) - 1 if self.feature.moves(self.density) else 1, -1)


@dataclass(frozen=True, eq=False)
class LocationProposal:
    tables: tuple[Table, ...]
    rest: list[int]
    """The continuum's columns."""
    continuum: Proposal
    ridge: Ridge | None = None
    """Of the continuum's columns, if the tables' shifts are in its coordinates."""
    is_exact: bool = False
    """Whether the continuum is a posterior itself. Its density is dear, and a shift can leave its ridge."""

    @classmethod
    def around(cls, tables: list[Table], rng: np.random.Generator | None) -> "LocationProposal":
        """With the continuum's peak without the features. Given an `rng`, its posterior is learnt."""
        density, bare = tables[0].density, tables[0].cells.bare[None].copy()
        own = [index for table in tables for index in table.feature.columns]
        rest = [index for index in range(density.size) if index not in own]
        bare[:, [table.feature.amplitude for table in tables]] = 0.0
        bare = density.modes(bare, own).x if len(tables) > 1 else bare
        precision = density.peak_precision(bare)[:, rest][:, :, rest]
        start = Mixture(np.ones(1), density.to_t(bare)[:, rest], covariance_of(precision))
        continuum = Blend((start.inside(density.box[:, rest]),), np.ones(1))
        # No draw will lack an obvious feature, so the posterior without it is not worth learning.
        if rng and rest and not any(table.obvious for table in tables):
            continuum = Adaptation(continuum, Target(density, bare[0], rest), rng).improve().proposal
        return cls(tuple(tables), rest, continuum)

    @property
    def density(self) -> Density:
        return self.tables[0].density

    def with_tables(self, tables: list[Table]) -> "LocationProposal":
        return replace(self, tables=tuple(tables))

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        t = np.zeros((count, self.density.size))
        cells = [table.draw(rng, t) for table in self.tables]
        x = self._x(t)
        passed = (self._fraction_shares(cells, x).cumsum(axis=0)[:-1] < rng.random(count)).sum(axis=0)
        added, log_factors = _FRACTIONS[passed, None] * self._shift(cells, x)
        rest = self.continuum.draw(rng, count)
        if self.ridge:
            u, log_stretch = self.ridge.forward(rest[rows := np.flatnonzero(added.any(axis=1))])
            inside = np.isfinite(log_stretch)  # any other point has no coordinates, and stays where it is
            rest[rows[inside]] = self.ridge.backward(u[inside] + added[rows[inside]])
            t[:, self.rest] = rest
        else:
            t[:, self.rest] = rest * np.exp(log_factors) + added
        return t

    def log_density(self, t: Floats) -> Floats:
        x = self._x(t)
        cells, ratios = zip(*(table.locate(x) for table in self.tables), strict=True)
        own = self.density.log_prior(t, [index for table in self.tables for index in table.feature.columns])
        rest, shift = t[:, self.rest], self._shift(list(cells), x)
        moved = np.full((len(_FRACTIONS), len(t)), -np.inf)
        for fraction, shares, out in zip(
            _FRACTIONS, self._fraction_shares(list(cells), x), moved, strict=True
        ):
            if len(rows := np.flatnonzero(shares)):
                before, log_stretch = (
                    self._undone(rest[rows], fraction * shift[:, rows]) if fraction else (rest[rows], 0.0)
                )
                out[rows] = np.log(shares[rows]) + self.continuum.log_density(before) - log_stretch
        return own + sum(ratios) + log_sum_exp(moved)

    def unshifted(self, t: Floats) -> Floats:
        """(rows, rest): the continuum, had the features not moved it."""
        x = self._x(t)
        return self._undone(t[:, self.rest], self._shift([table.locate(x)[0] for table in self.tables], x))[0]

    def _undone(self, rest: Floats, shift: Floats) -> tuple[Floats, Floats]:
        """The points before their shift, and ln of the factor by which that stretches a volume."""
        if not self.ridge:
            return (rest - shift[0]) * np.exp(-shift[1]), shift[1].sum(axis=1)
        u, log_stretch = self.ridge.forward(rest)
        before = self.ridge.backward(u - shift[0])
        return before, log_stretch - self.ridge.logits.forward(before)[1]

    def _x(self, t: Floats) -> Floats:
        return np.clip(self.density.to_x(t), *self.density.bounds)

    def _shift(self, cells: list[Ints], x: Floats) -> Floats:
        shifts = [table.shift(own, x) for table, own in zip(self.tables, cells, strict=True)]
        return reduce(np.add, shifts)[:, :, self.rest]

    def _fraction_shares(self, cells: list[Ints], x: Floats) -> Floats:
        """(fractions, rows): how often each row gets each fraction of its shift."""
        pairs = zip(self.tables, cells, strict=True)
        sigmas = sum(
            table.cells.absorbed[own] * np.abs(x[:, table.feature.amplitude]) for table, own in pairs
        )
        if self.is_exact:
            return np.where(sigmas > _WORTH_SHIFTING, [[0.6], [0.0], [0.4]], [[0.0], [0.0], [1.0]])
        return np.where(self._is_pressed & (sigmas > _FELT), [[0.6], [0.25], [0.15]], [[1.0], [0.0], [0.0]])

    @cached_property
    def _is_pressed(self) -> bool:
        """A continuum against a prior's end widens rather than moves, so a full shift would leave that end
        uncovered. One on a ridge may leave it."""
        if self.ridge:
            return True
        low, middle, high = np.quantile(
            self.continuum.draw(np.random.default_rng(0), 200), [0.16, 0.5, 0.84], 0
        )
        sigma, shift = (
            (high - low) / 2,
            np.sum([table.mean_shift for table in self.tables], axis=0)[self.rest],
        )
        pressed = (np.abs(self.density.box[:, self.rest] - middle) < 2 * sigma) & (shift > _FELT * sigma)
        return bool(pressed.any())


def summing_parts(proposal: Blend) -> list[LocationProposal]:
    """The parts that sum over the location of a line or edge."""
    return [part for part in proposal.parts if isinstance(part, LocationProposal)]
