"""One parameter's marginal posterior: from the samples, by Laplace's approximation, or by integration."""

import math
from dataclasses import dataclass

import numpy as np

from specodds.arrays import Floats, read_only
from specodds.bayes.adaptation import mixture_like
from specodds.bayes.cells import cell_cuts
from specodds.bayes.credible import Interval, share
from specodds.bayes.credible_region import Axis
from specodds.bayes.density import Density
from specodds.bayes.proposals import Blend, Mixture
from specodds.bayes.weights import log_mean
from specodds.engine.parallel import Runner
from specodds.engine.reduction import covariance_of
from specodds.progress import stage

METHODS = ("samples", "laplace", "integration")

_BINS = 60
_NODES, _SPIKY_NODES = (50, 30), (600, 150)  # evenly spaced, and at the samples' quantiles
_DRAWS, _FEWEST_DRAWS = 100_000, 400  # for all nodes, and for each
_AGREEMENT = 0.01  # in cumulative probability, beyond the samples' own noise


@dataclass(frozen=True, eq=False)
class Marginal:
    """A density for each unit of the quantity, at `values`."""

    name: str
    method: str
    values: Floats
    density: Floats
    error: Floats
    """The density's Monte Carlo error; 0 for Laplace, whose error is of another kind."""
    distance: float = 0.0
    """The largest difference from the samples in cumulative probability."""
    reliable: bool = True
    """Whether that difference is small."""

    def central_interval(self, level: float) -> Interval:
        tails = [(1 - level) / 2, (1 + level) / 2]
        shaken = self.density + self.error * np.random.default_rng(0).standard_normal((32, len(self.values)))
        ends, *others = (
            np.interp(tails, _cumulative(self.values, np.maximum(density, 0)), self.values)
            for density in (self.density, *shaken)
        )
        errors = np.sqrt(np.mean((np.array(others) - ends) ** 2, axis=0))
        if self.method == "integration":  # the spacing of the nodes matters as much as their noise
            values, density = self.values[::2], self.density[::2]
            errors = np.hypot(errors, (np.interp(tails, _cumulative(values, density), values) - ends) / 2)
        return Interval(float(ends[0]), float(ends[1]), level, float(errors[0]), float(errors[1]))


def from_samples(axis: Axis, draws: Floats, bins: int = _BINS) -> Marginal:
    edges = axis.points(bins + 1)
    by_chain = np.array([np.histogram(chain, edges)[0] for chain in draws]) / draws.shape[1] / np.diff(edges)
    error = by_chain.std(axis=0, ddof=1) / math.sqrt(len(draws))
    centres, density = (edges[1:] + edges[:-1]) / 2, by_chain.mean(axis=0)
    return Marginal(axis.name, "samples", read_only(centres), read_only(density), read_only(error))


@stage("finding marginals")
def from_density(density: Density, t: Floats, axis: Axis, method: str, runner: Runner) -> Marginal:
    """At each of many values, refit the other parameters and integrate over them.

    The chains `t` say where to look, and judge the result: both methods can miss the others' further peaks.
    """
    index = density.layout.names.index(axis.name)
    others = [column for column in range(density.size) if column != index]
    points = t.reshape(-1, density.size)
    draws = density.to_x(t)[:, :, index]
    is_spiky = density.layout.free[index].spec.role in ("location", "redshift")
    even, sampled = _SPIKY_NODES if is_spiky else _NODES
    quantiles = np.quantile(draws, np.linspace(0, 1, sampled))
    values = np.unique(
        np.r_[axis.points(even), quantiles, _steps(density, index, quantiles) if is_spiky else []]
    )
    peaks = _conditional_peaks(density, density.to_x(points), index, values)
    centres = np.clip(density.to_t(peaks), *density.box)
    log_height, relative_error = density.log_density(centres), np.zeros(len(values))
    if others:
        precision = np.nan_to_num(density.precision(peaks)[1][:, others][:, :, others])
        log_height -= 0.5 * np.linalg.slogdet(precision)[1]
    if others and method == "integration":
        rng, count = runner.rng("marginal"), max(_DRAWS // len(values), _FEWEST_DRAWS)
        overall = mixture_like(rng.choice(points, 2000)[:, others], density.box[:, others], rng)

        def integral(node: int) -> tuple[float, float]:
            local = Mixture(np.ones(1), centres[node, None][:, others], covariance_of(precision[node, None]))
            proposal, full = (
                Blend((local, overall), np.array([0.6, 0.4])),
                np.tile(centres[node], (count, 1)),
            )
            full[:, others] = proposal.draw(runner.rng("marginal", node + 1), count)
            return log_mean(density.log_density(full) - proposal.log_density(full[:, others]))

        log_height, relative_error = np.array(list(runner.map(integral, range(len(values))))).T
    log_height = np.nan_to_num(log_height - centres[:, index] * density.logarithmic[index], nan=-np.inf)
    height = np.exp(log_height - log_height.max())
    height /= np.trapezoid(height, values)
    seen = np.array([share(draws <= value) for value in quantiles])
    distance = float(np.abs(np.interp(quantiles, values, _cumulative(values, height)) - seen[:, 0]).max())
    reliable = bool(distance <= _AGREEMENT + 3 * seen[:, 1].max())
    arrays = read_only(values), read_only(height), read_only(height * relative_error)
    return Marginal(axis.name, method, *arrays, distance, reliable)


def _steps(density: Density, index: int, quantiles: Floats) -> Floats:
    """Values on both sides of the edges of each crowded cell, where a narrow line's density jumps."""
    edges = density.quantile(index, cell_cuts(density, index, 1))
    crowded = np.flatnonzero(np.histogram(quantiles, edges)[0] > 2)
    beside = np.outer(np.r_[edges[crowded], edges[crowded + 1]], [1 - 1e-9, 1 + 1e-9])
    return np.clip(beside.ravel(), *density.bounds[:, index])


def _conditional_peaks(density: Density, samples: Floats, index: int, values: Floats) -> Floats:
    """The best x with each value held, from the samples nearest to it and from the best fit."""
    ordered = samples[np.argsort(samples[:, index])]
    near = np.searchsorted(ordered[:, index], values) + np.array([[-8], [8]])
    starts = np.array([*ordered[np.clip(near, 0, len(ordered) - 1)], np.tile(density.best, (len(values), 1))])
    starts[:, :, index] = values
    return density.modes(starts, [index]).lowest(1).x[0]


def _cumulative(values: Floats, density: Floats) -> Floats:
    running = np.r_[0, np.cumsum(np.diff(values) * (density[1:] + density[:-1]))]
    return running / running[-1]
