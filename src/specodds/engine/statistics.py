"""A fit statistic on one spectrum: whether it suits it, how it sees the data, and how it draws new data."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betaln, gammaln, xlogy

from specodds.arrays import Floats
from specodds.data.binned import Binned
from specodds.engine.accumulate import fit_levels
from specodds.engine.levels import NO_LEVELS, Levels, make_levels
from specodds.engine.partition import partition
from specodds.engine.per_bin import GAUSSIAN, NEGATIVE_BINOMIAL, POISSON
from specodds.engine.poisson import poisson
from specodds.engine.statistic_kinds import StatisticKind, kind_of
from specodds.engine.systematics import gamma_factors, lognormal_factors, smoothing
from specodds.exceptions import InputError

_AT_ONCE = 1 << 16  # counts that are drawn together, and stay in the cache meanwhile


@dataclass(frozen=True, eq=False)
class Statistic:
    """A statistic applied to one spectrum."""

    kind: StatisticKind
    binned: Binned
    frozen_variance: Floats | None = None
    """Primini's variance, from the previous iteration's model."""
    background_lines: tuple[float, ...] = ()
    """Energies at which the background may hold a line, besides those that the data show."""
    widened: bool = True
    """Whether each bin's systematic variance is multiplied by the bins of a resolution element. No sum of
    bins then scatters more than is assumed, whether errors are independent or correlated over an element."""
    drawn_errors: Literal["assumed", "smooth", "none"] = "assumed"
    """The systematic errors of new observations: independent ones of the variance that the statistic assumes;
    those of an instrument, as large as stated and correlated over an element; or none."""

    @classmethod
    def choose(cls, name: str | None, binned: Binned, source: str) -> "Statistic":
        """The statistic called `name`, if it suits the spectrum; by default the right likelihood."""
        kind, background = kind_of(name, binned.poisson), binned.background
        if not (kind.uses_errors or binned.poisson):
            raise InputError(
                f"{source} does not hold raw Poisson counts (it is net, weighted or a table of values), "
                f"so {kind.name} does not apply. Use --stat chi2, or the total spectrum with its background."
            )
        if kind.has_level_a_bin and background is None:
            raise InputError(
                f"{kind.name} needs a background, and {source} has none. Pass --bkg FILE or use cstat."
            )
        if kind.background == "poisson bins" and background and background.errors is not None:
            raise InputError(
                f"The background of {source} has Gaussian errors, so wstat does not apply. Use pgstat."
            )
        if kind.is_poisson and binned.correction is not None and binned.correction.min() < 0:
            raise InputError(
                f"The correction of {source} is negative in some bins, so it is no Poisson expectation. Use "
                "--stat chi2 on grouped data, or take it out of the background and pass --corr none."
            )
        if not binned.poisson and (binned.errors is None or not binned.errors.any()):
            raise InputError(
                f"{source} holds neither whole counts nor errors. Add its errors (STAT_ERR or error)."
            )
        return cls(kind, binned, widened=kind.is_poisson or not name)  # a χ² that is asked for is XSPEC's

    @property
    def name(self) -> str:
        return self.kind.name

    @property
    def form(self) -> int:
        is_dispersed = self.kind.form == POISSON and self.binned.scatter is not None
        return NEGATIVE_BINOMIAL if is_dispersed else self.kind.form

    @cached_property
    def widening(self) -> Floats:
        """The factor on each bin's systematic variance."""
        scatter = self.binned.scatter
        return scatter.span if scatter and self.widened else np.ones(len(self.binned.counts))

    @cached_property
    def dispersion(self) -> Floats:
        """The variance of the factor that systematic errors put on each bin's expected counts."""
        scatter = self.binned.scatter
        return scatter.fraction**2 * self.widening if scatter else np.zeros(len(self.binned.counts))

    @cached_property
    def systematic(self) -> Floats:
        """The systematic error of each bin's real counts, before it is widened."""
        binned = self.binned
        return (
            binned.scatter.fraction * binned.counts
            if binned.scatter and binned.poisson
            else binned.systematic
        )

    @property
    def background_treatment(self) -> str:
        if self.binned.background is None:
            return "none"
        if not self.kind.is_poisson:
            return "subtracted"
        return (
            "one level a bin"
            if self.kind.has_level_a_bin
            else f"{len(self.levels.edges) - 1} adaptive blocks"
        )

    @cached_property
    def levels(self) -> Levels:
        """The background as the fit describes it."""
        background = self.binned.background
        if not self.kind.is_poisson:
            return NO_LEVELS
        if background is None:
            return NO_LEVELS._replace(dispersion=self._any_dispersion)
        if self.kind.background == "blocks":
            return self._blocks
        gaussian = self.kind.background == "gaussian bins"
        errors = self._background_errors if gaussian else None
        edges = np.arange(len(background.counts) + 1)
        return make_levels(
            edges, background.acceptance, background.scale, errors, gaussian, self._any_dispersion
        )

    @cached_property
    def observed(self) -> Floats:
        """(2, bins): the real data as an observation."""
        background = self.binned.background
        return self._observe(self.binned.counts[None], background.counts[None] if background else None)[0]

    @property
    def is_gaussian(self) -> bool:
        """Whether the data are taken to scatter normally with the file's errors."""
        return self.kind.uses_errors and self.binned.errors is not None

    @property
    def weightless(self) -> int:
        """How many bins have an error of zero, and so take no part in χ²."""
        return int(np.isinf(self.observed[1]).sum())

    @cached_property
    def information(self) -> float:
        """The squared signal to noise of the whole spectrum: for Poisson data, its counts."""
        y, variance = self.observed
        return max(float(np.sum(y * y / variance) if self.form == GAUSSIAN else y.sum()), 1.0)

    @cached_property
    def offset(self) -> float:
        """What the reported statistic adds to the deviance: `cash` drops the terms without the model."""
        y = self.binned.counts
        return float(2 * np.sum(y - xlogy(y, y))) if self.kind.drops_constant else 0.0

    @cached_property
    def log_constant(self) -> float:
        """ln L = `log_constant` − deviance / 2."""
        y, variance = self.observed
        if not self.kind.is_poisson:
            return float(
                -0.5 * np.sum(np.log(2 * np.pi * np.maximum(variance[np.isfinite(variance)], 1e-300)))
            )
        dispersed = (self.dispersion > 0) & (y > 0)
        n, k = y[dispersed], 1 / self.dispersion[dispersed]
        # The negative binomial's excess over the Poisson probability, where the model equals the data.
        excess = gammaln(n) - betaln(n, k) - n * np.log(n + k) - k * np.log1p(n / k) + n
        return float(np.sum(xlogy(y, y) - y - gammaln(y + 1)) + excess.sum())

    def with_model_variance(self, source: Floats) -> "Statistic":
        return replace(self, frozen_variance=np.maximum(source + self.background_counts(source), 1e-6))

    def background_counts(self, source: Floats) -> Floats:
        """The background expected in the source region, given the `source` counts, by the default blocks."""
        background = self.binned.background
        if background is None:
            return np.zeros_like(source)
        if not self.binned.poisson:
            return np.zeros_like(source) + background.scale * background.counts
        return np.maximum(self._fitted_blocks(np.atleast_2d(source))[0], 0.0).reshape(source.shape)

    def draw_background(self, rng: np.random.Generator, source: Floats) -> Floats:
        """For each row of `source`, a background under it from the posterior of the default blocks."""
        background = self.binned.background
        if background is None:
            return np.zeros_like(source)
        if not self.binned.poisson:
            return background.scale * rng.normal(background.counts, self._background_errors, source.shape)
        blocks, (bkg, variances) = self._blocks, self._fitted_blocks(source)
        levels = np.add.reduceat(
            np.maximum(bkg, 0) / blocks.scale, blocks.edges[:-1].astype(np.int64), axis=1
        )
        # A gamma distribution of the level's mean and variance; Jeffreys's prior leaves an empty block half
        # a count.
        shape = np.divide(
            levels**2, variances, out=np.full(levels.shape, 0.5), where=(variances > 0) & (levels > 0.5)
        )
        drawn = rng.gamma(shape, np.maximum(levels, 0.5 * (background.errors is None)) / shape)
        return drawn[:, blocks.block_of_bin] * blocks.share * blocks.scale

    def background_alone(self) -> Floats:
        """The background expected in the source region, from the background region's counts alone."""
        blocks, background = self._blocks, self.binned.background
        assert background is not None
        levels = np.maximum(np.bincount(blocks.block_of_bin, background.counts), 0.0)
        return levels[blocks.block_of_bin] * blocks.share * blocks.scale

    def draw_counts(
        self, rng: np.random.Generator, source: Floats, bkg: Floats
    ) -> tuple[Floats, Floats | None]:
        """New counts in both regions for each row of `source`, on the background `bkg`."""
        background, mean = self.binned.background, source + bkg
        counts = (
            self._draw_normal(rng, mean) if self.is_gaussian else poisson(rng, self._scattered(rng, mean))
        )
        if background is None:
            return counts, None
        off = np.broadcast_to(bkg / background.scale, source.shape)
        if background.errors is None and not self.is_gaussian:
            return counts, poisson(rng, off)
        return counts, rng.normal(off, self._background_errors)

    def draw(self, rng: np.random.Generator, source: Floats, bkg: Floats) -> Floats:
        """(rows, 2, bins): new observations."""
        observations, step = np.empty((len(source), 2, source.shape[1])), max(_AT_ONCE // source.shape[1], 2)
        for top in range(0, len(source), step):
            rows = slice(top, top + step)
            under = bkg[rows] if bkg.ndim == 2 and len(bkg) > 1 else bkg
            observations[rows] = self._observe(*self.draw_counts(rng, source[rows], under))
        return observations

    def _draw_normal(self, rng: np.random.Generator, mean: Floats) -> Floats:
        if self.binned.scatter is None or self.drawn_errors != "smooth":
            return rng.normal(mean, np.sqrt(self._variance(self.binned.counts)))
        assert self.binned.errors is not None
        errors = self.binned.scatter.fraction * mean * (rng.standard_normal(mean.shape) @ self._smoothing)
        return rng.normal(mean + errors, self.binned.errors)

    def _scattered(self, rng: np.random.Generator, mean: Floats) -> Floats:
        """Each row of `mean` counts with new systematic errors."""
        scatter = self.binned.scatter
        if scatter is None or self.drawn_errors == "none":
            return mean
        if self.drawn_errors == "assumed":
            return mean * gamma_factors(rng, self.dispersion, len(mean))
        return mean * lognormal_factors(rng.standard_normal(mean.shape) @ self._smoothing, scatter.fraction)

    @cached_property
    def _smoothing(self) -> csr_array:
        assert self.binned.scatter is not None
        return smoothing(self.binned.scatter.span)

    @property
    def _any_dispersion(self) -> Floats:
        """Empty without systematic errors, which lets the kernels take their quicker loops."""
        return self.dispersion if self.binned.scatter else np.zeros(0)

    def _fitted_blocks(self, source: Floats) -> tuple[Floats, Floats]:
        """`fit_levels` of the default blocks to the real data, for each row of `source`."""
        assert self.binned.background is not None
        real = np.repeat([[self.binned.counts, self.binned.background.counts]], len(source), axis=0)
        return fit_levels(self._blocks, np.maximum(source, 1e-12), real)

    @cached_property
    def _blocks(self) -> Levels:
        background = self.binned.background
        assert background is not None
        edges, trend = partition(self.binned, background, self.background_lines)
        return make_levels(edges, trend, background.scale, background.errors, False, self._any_dispersion)

    @cached_property
    def _background_errors(self) -> Floats:
        background = self.binned.background
        assert background is not None
        return np.sqrt(background.counts) if background.errors is None else background.errors

    def _observe(self, counts: Floats, off: Floats | None) -> Floats:
        observation = np.zeros((len(counts), 2, counts.shape[1]))
        observation[:, 0] = counts
        background = self.binned.background
        if self.kind.is_poisson:
            if off is not None:
                observation[:, 1] = off
            return observation
        variance = self._variance(counts)
        if background is not None and off is not None:
            observation[:, 0] -= background.scale * off
            if self.kind.has_model_variance:
                variance = variance + background.scale * np.maximum(off, 0)
            from_counts = background.errors is None and not self.is_gaussian
            variance = variance + background.scale**2 * (
                self._count_variance(off) if from_counts else self._background_errors**2
            )
        if self.form == GAUSSIAN:
            variance = np.where(variance > 0, variance, self._empty_variance)
        observation[:, 1] = variance
        return observation

    @cached_property
    def _empty_variance(self) -> Floats | float:
        """Stands in for a variance of 0. A value without an error gets no weight, an empty bin one count.

        XSPEC puts that count in the region where it adds less variance, and so does `chi2`.
        """
        background = self.binned.background
        if not self.binned.poisson:
            return np.inf
        if background is None or not self.kind.uses_errors:
            return 1.0
        return np.where(background.scale > 0, np.minimum(background.scale**2, 1.0), 1.0)

    def _variance(self, counts: Floats) -> Floats:
        """Of the source region's counts, less what chi2modvar takes from the model."""
        if self.is_gaussian and self.binned.errors is not None:
            statistical = self.binned.errors**2
        elif self.frozen_variance is not None:
            statistical = self.frozen_variance
        else:
            statistical = (
                np.zeros_like(counts) if self.kind.has_model_variance else self._count_variance(counts)
            )
        return statistical + self.systematic**2 * self.widening

    def _count_variance(self, counts: Floats) -> Floats:
        return self.kind.variance(counts, self.binned.channels.astype(float))
