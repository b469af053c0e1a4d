"""A proposal in which a line's norm makes up for the absorbers that each draw of the continuum has.

The data know the line's counts. Far along a ridge it may take ten times the norm to give them.
"""

from dataclasses import dataclass, replace

import numpy as np

from specodds.arrays import Floats
from specodds.bayes.importance import Weighted
from specodds.bayes.location import LocationProposal

_FELT = 0.05  # mean σ of ln of the counts for a unit of the norm
_NODES, _DRAWS_A_PARAMETER = 16, 10
_MOST = 5.0  # ln of the factor on a norm
_REACH = 3.0  # σ above its best, up to which a norm is scaled


def undimmed(part: LocationProposal, null: Weighted) -> LocationProposal:
    """`part`, whose one table is for a line beside the continuum of `null`; or else a better one."""
    (table,), density = part.tables, part.density
    cells, amplitude = table.cells, table.feature.amplitude
    if not np.exp(table.log_shares).sum(axis=1) @ cells.dimming > _FELT:
        return part
    drawn = null.draw(np.random.default_rng(0), _DRAWS_A_PARAMETER * (1 + len(part.rest)))
    t = np.vstack([density.to_t(cells.bare)[part.rest], drawn])
    nodes = np.unique(np.linspace(0, len(cells.peaks) - 1, _NODES).astype(int))
    x = np.repeat(cells.peaks[nodes, None], len(t), axis=1)
    x[:, :, part.rest] = null.density.to_x(t)
    with np.errstate(all="ignore"):
        yields = density.refitter.reduced.total_counts(x.reshape(-1, density.size))[:, 1 + amplitude]
        logs = np.log(np.abs(yields)).reshape(len(nodes), -1)
        logs = np.clip(np.nan_to_num(logs - logs[:, :1]), -_MOST, _MOST).T
    scale = drawn.std(axis=0) + 1e-150
    terms = np.c_[np.ones(len(t)), (t - t[0]) / scale]
    slopes = np.linalg.lstsq(terms, logs)[0]
    unexplained = (logs - terms @ slopes).std(axis=0)
    *slopes, left = (np.interp(np.arange(len(cells.peaks)), nodes, own) for own in (*slopes, unexplained))
    table = replace(table, cells=replace(cells, dimming=left))
    return Undimmed(
        (table,), part.rest, part.continuum, part.ridge, part.is_exact,
        origin=t[0], scale=scale, slopes=np.column_stack(slopes),
    )  # fmt: skip


@dataclass(frozen=True, eq=False, kw_only=True)
class Undimmed(LocationProposal):
    """The table's amplitude is the one that gives the line's counts on the best continuum."""

    origin: Floats
    scale: Floats
    slopes: Floats
    """(cells, 1 + rest): ln of the line's counts, as linear in the continuum's (t − origin) / scale."""

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        t = super().draw(rng, count)
        return self._mapped(t, *self._knots(t))[0]

    def log_density(self, t: Floats) -> Floats:
        seen, log_slope = self._mapped(t, *self._knots(t)[::-1])
        own = [self.tables[0].feature.amplitude]
        ratio = self.density.log_prior(t, own) - self.density.log_prior(seen, own)
        return super().log_density(seen) + log_slope + ratio

    def _knots(self, t: Floats) -> Floats:
        """(2, 4, rows): quantiles of the amplitude's prior, in the table and on each row's continuum."""
        (table,), density = self.tables, self.density
        amplitude, cells = table.feature.amplitude, table.locate(self._x(t))[0]
        prior, slopes = density.priors[amplitude], self.slopes[cells]
        offsets = (np.clip(t[:, self.rest], *density.box[:, self.rest]) - self.origin) / self.scale
        factors = np.exp(-np.clip(slopes[:, 0] + np.vecdot(slopes[:, 1:], offsets), -_MOST, _MOST))

        def quantiles(norms: Floats) -> Floats:
            return prior.cdf(np.clip(norms, prior.lower, prior.upper))

        top = quantiles(table.cells.peaks[cells, amplitude] + _REACH * table.cells.sigma[cells])
        seen = np.outer([0.5, 1.0], np.clip(top, 1e-9, 0.98))
        lower, upper = np.minimum(quantiles(density.quantile(amplitude, seen) * factors), 0.99)
        upper = np.maximum(upper, seen[1] / 10)
        ends = np.zeros(len(t)), np.ones(len(t))
        lower = np.clip(lower, 0.1 * upper, 0.9 * upper)
        return np.array([[ends[0], *seen, ends[1]], [ends[0], lower, upper, ends[1]]])

    def _mapped(self, t: Floats, source: Floats, target: Floats) -> tuple[Floats, Floats]:
        """With the amplitude's quantile moved linearly between knots; and ln of that map's slope."""
        density, amplitude, rows = self.density, self.tables[0].feature.amplitude, np.arange(len(t))
        x = self._x(t)
        quantile = density.priors[amplitude].cdf(x[:, amplitude])
        piece = (quantile > source[1:3]).sum(axis=0)
        slope = np.diff(target, axis=0)[piece, rows] / np.diff(source, axis=0)[piece, rows]
        moved = target[piece, rows] + slope * (quantile - source[piece, rows])
        x[:, amplitude], out = density.quantile(amplitude, np.clip(moved, 0, 1)), t.copy()
        out[:, amplitude] = np.clip(density.to_t(x)[:, amplitude], *density.box[:, amplitude])
        return out, np.log(slope)
