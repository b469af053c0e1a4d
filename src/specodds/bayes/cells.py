"""A line or edge of unknown location gives a posterior a spike at every fluctuation.

The location is never explored. It is cut into cells, and in each the problem has one peak, which is fitted.
"""

from dataclasses import dataclass

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.bayes.density import Density, observed_sigmas
from specodds.bayes.features import NEGLIGIBLE, Feature, continuum_norms
from specodds.bayes.ridge import Ridge
from specodds.engine.imperfect_evaluators import unshifted
from specodds.engine.optimiser import holding, minimise
from specodds.engine.problem import Problem
from specodds.engine.reduction import covariance_of
from specodds.inference.locations import energy_grid, without_feature
from specodds.inference.sharp_features import sharp_features, sign_of

_WIDTH_QUANTILES = np.array([0, 0.03, 0.08, 0.18, 0.35, 0.6, 1])
_CELL_ELEMENTS = 20_000_000  # cells × bins, which set the cost of a scan
_MOST_CELLS = 4000
_CELL_WIDTH = 0.25  # of a line's observed σ
_LINEAR_GAIN = 1.5, 3.5  # in ln L, up to which one Newton step stands for a fit: always, and among too many
_UNDERRATED = 0.4  # that step finds at least this part of a gain; least for a dip that empties its bins
_FIRST_FITS = 32
_WIDE, _SLIGHT_BUMP = 4.0, 0.8  # in σ: of a line, and of its amplitude
_STEADY = 3.0  # a norm that falls by more in some cell may reach 0, and so has no logarithm


@dataclass(frozen=True, eq=False)
class Cells:
    """The fits with a feature held in each cell. They depend on its amplitude's prior only by its ends."""

    cuts: tuple[Floats, ...]
    """The cells' edges along each coordinate, as quantiles of its prior."""
    bare: Floats
    """The best x without the feature."""
    peaks: Floats
    """(cells, size): each cell's best x."""
    gain: Floats
    """Of ln L at that peak."""
    sigma: Floats
    """The amplitude's error."""
    pull: Floats
    """How fast ln L falls with the amplitude, where that is best at 0."""
    absorbed: Floats
    """By how many σ a unit of the amplitude moves the other parameters."""
    dimming: Floats
    """The σ of ln of the counts that a unit of the amplitude gives, as absorption is uncertain."""
    shifts: Floats
    """(2, cells, size): how the other parameters move: at amplitude 0, and for each unit of it. That is in t,
    or in the coordinates of the ridge that the scan was given."""
    scaled: Bools
    """The continuum's norms, which move in their logarithms instead. That keeps them on their ridge."""

    @classmethod
    def scan(
        cls, density: Density, feature: Feature, anchor: Floats, held: list[int], ridge: Ridge | None = None
    ) -> "Cells | None":
        """Around `anchor`, whose `held` columns stay. None if the data are impossible without the feature."""
        amplitude, own, bare = feature.amplitude, [*feature.columns, *held], anchor[None].copy()
        rest = [index for index in range(density.size) if index not in own]
        bare[:, amplitude] = 0.0
        without = density.modes(bare, own)
        if not np.isfinite(without.value[0]):
            return None

        cuts = tuple(cell_cuts(density, index, len(feature.coordinates)) for index in feature.coordinates)
        middles = np.meshgrid(*((edges[1:] + edges[:-1]) / 2 for edges in cuts), indexing="ij")
        peaks = np.tile(without.x, (len(prior_masses(cuts)), 1))
        for index, middle in zip(feature.coordinates, middles, strict=True):
            peaks[:, index] = density.priors[index].quantile(middle.ravel())
        places = peaks[:, list(feature.coordinates)]
        fitted, like = _representatives(density, feature, places)
        peaks = peaks[fitted]
        bounds = holding(density.layout, peaks, [*feature.coordinates, *held], density.bounds)
        ends = np.sort(np.r_[0.0, density.bounds[:, amplitude]])[[0, 2]]
        bounds[:, :, amplitude] = ends[:, None]

        likelihood = density.likelihood_across(feature.columns)
        pull, weight, absorbed, dimming, slope = _along_amplitude(
            density, likelihood, peaks, without.x, amplitude, rest
        )
        # A wide cell's middle tells nothing of its other bumps, which are slight, or they would have a cell.
        wide = _are_wide(density, feature, cuts, without.x[0])[fitted]
        pull[wide] = -np.sqrt(weight[wide]) * np.sign(ends.sum()) * _SLIGHT_BUMP
        top = np.clip(-pull / weight, *ends)
        gain, shifts = -top * (pull + weight * top / 2), np.zeros((2, *peaks.shape))
        peaks[:, amplitude], shifts[1][:, rest] = top, slope
        origin = density.to_t(without.x)
        reached = origin.repeat(len(peaks), axis=0)  # the others in t, where the amplitude is at `start`
        start = np.zeros((len(peaks), 1))

        affordable = np.sort(gain)[-_most_cells(density) :][0]
        waiting, highest = gain > np.clip(affordable, *_LINEAR_GAIN), 0.0
        chosen = np.argsort(-gain)[: min(_FIRST_FITS, np.count_nonzero(waiting))]
        while len(chosen):
            starts = peaks[chosen]
            starts[:, amplitude] = 0.0  # the step may lead to where the model is impossible
            fits = minimise(density.with_pulls(likelihood), starts, None, None, bounds[:, chosen], 0.02, 12).x
            values = likelihood.value(np.r_[without.x, fits])
            peaks[chosen], gain[chosen] = fits, np.nan_to_num(values[0] - values[1:], neginf=0.0) / 2
            found = _along_amplitude(density, likelihood, fits, fits, amplitude, rest)
            pull[chosen], weight[chosen], absorbed[chosen], _, shifts[1][chosen[:, None], rest] = found
            reached[chosen], start[chosen, 0] = density.to_t(fits), fits[:, amplitude]
            waiting[chosen], highest = False, max(highest, gain[chosen].max())
            chosen = np.flatnonzero(waiting & (gain > _UNDERRATED * (highest - 2 * NEGLIGIBLE)))

        scaled = np.isin(np.arange(density.size), continuum_norms(density)) & ~density.logarithmic
        scaled &= (reached > origin / _STEADY).all(axis=0) & (origin[0] > 0) & (ridge is None)
        if ridge:
            step = 1e-4 * np.minimum(weight**-0.5, 1e30)[:, None]
            points = origin, reached, reached + step * shifts[1]
            origin, reached, ahead = (ridge.forward(t)[0] * ridge.is_clear for t in points)
            shifts[1] = (ahead - reached) / step
        shifts[1][:, scaled] /= reached[:, scaled]
        moved = reached - origin
        moved[:, scaled] = np.log(reached[:, scaled] / origin[:, scaled])
        shifts[0][:, rest] = (moved - shifts[1] * start)[:, rest]
        # A fit takes a parameter that the data hardly feel to a prior's end, though its posterior stays put.
        variances = np.diag(covariance_of(np.nan_to_num(density.precision(without.x)[1][0])))
        shifts[0][:, variances > np.ptp(density.box, axis=0) ** 2 / 24] = 0.0
        pull = np.abs(pull) * (peaks[:, amplitude] == 0)
        peaks, gain, sigma, pull, absorbed, dimming = (
            each[like] for each in (peaks, gain, weight**-0.5, pull, absorbed, dimming)
        )
        peaks[:, list(feature.coordinates)] = places
        return cls(cuts, without.x[0], peaks, gain, sigma, pull, absorbed, dimming, shifts[:, like], scaled)


def _representatives(density: Density, feature: Feature, places: Floats) -> tuple[Ints, Ints]:
    """The cells to fit, and which of those each cell is like. A broad line spans many of a narrow one's."""
    specs = [density.layout.free[index].spec for index in feature.coordinates]
    if [(spec.role, spec.unit) for spec in specs] != [("location", "keV"), ("width", "keV")]:
        return np.arange(len(places)), np.arange(len(places))
    energy, width = places.T
    stretches = np.c_[width, np.floor(energy / np.maximum(_CELL_WIDTH * width, 1e-9 * energy))]
    _, like, counts = np.unique(stretches, axis=0, return_inverse=True, return_counts=True)
    return np.argsort(like, kind="stable")[np.cumsum(counts) - (counts + 1) // 2], like


def _along_amplitude(
    density: Density, likelihood: Problem, x: Floats, others: Floats, amplitude: int, rest: list[int]
) -> tuple[Floats, ...]:
    """The slope and curvature of −ln L by the amplitude, which stays linear whatever its prior; `absorbed`
    and `dimming`; and how the `rest` follow it in t. Their precision is taken at `others`: at each row, or at
    one for all."""
    _, gradient, fisher, totals = likelihood.curvature(x)
    stretch = np.where(density.logarithmic, x, 1.0)[:, rest]
    cross, alone = np.nan_to_num(fisher[:, rest, amplitude] * stretch), fisher[:, amplitude, amplitude]
    covariance = covariance_of(np.nan_to_num(density.precision(others, likelihood)[1][:, rest][:, :, rest]))
    slope = -np.matvec(covariance, cross)
    weight = np.nan_to_num(np.maximum(alone + np.vecdot(cross, slope), 1e-3 * alone)) + 1e-200
    with np.errstate(all="ignore"):
        growth = totals[:, amplitude, rest] * stretch / totals[:, amplitude, amplitude, None]
        variances = np.nan_to_num(
            [alone - weight, np.vecdot(growth, np.matvec(covariance, growth))], posinf=0.0
        )
    return (
        np.nan_to_num(gradient[:, amplitude]),
        weight,
        *np.sqrt(np.maximum(variances, 0.0)),
        np.nan_to_num(slope),
    )


def _are_wide(density: Density, feature: Feature, cuts: tuple[Floats, ...], x: Floats) -> Bools:
    """The cells that have room for several lines."""
    index, layout = feature.location(density), density.layout
    if index is None or len(cuts) > 1:
        return np.zeros(len(prior_masses(cuts)), bool)
    owner, edges = layout.free[index].component, density.quantile(index, cuts[0])
    is_line = any(p.component == owner and p.spec.role == "width" for p in layout.parameters.values())
    return is_line & (np.diff(edges) > _WIDE * observed_sigmas(density.problem, index, x, edges[1:]))


def prior_masses(cuts: tuple[Floats, ...]) -> Floats:
    return np.ravel(np.prod(np.meshgrid(*map(np.diff, cuts), indexing="ij"), axis=0))


def cell_cuts(density: Density, index: int, dimensions: int, step: float = _CELL_WIDTH) -> Floats:
    """Quantiles of a coordinate's prior. A location is cut every `step` σ of a line, at the nearest edges
    of the response's energies: a narrow line jumps there on a table, and is smooth between them."""
    parameter, prior = density.layout.free[index], density.priors[index]
    if parameter.spec.role == "width":
        return _WIDTH_QUANTILES
    most = _most_cells(density) // (1 if dimensions == 1 else 10)
    if parameter.spec.role == "redshift":
        return np.linspace(0, 1, min(most, density.problem.bins) + 1)
    grids = [unshifted(segment.folds[0]).evaluator for segment in density.problem.segments]
    edges = np.unique(np.concatenate([np.r_[grid.lo, grid.hi[-1]] for grid in grids])) * parameter.stretch
    edges = edges[(edges > prior.lower) & (edges < prior.upper)]
    quantiles = prior.cdf(
        _resolved_edges(density, index, edges, step, most, dimensions) if len(edges) > 2 else edges
    )
    return np.unique(np.clip(np.r_[quantiles, np.linspace(0, 1, 2 if len(quantiles) > 100 else 33)], 0, 1))


def _most_cells(density: Density) -> int:
    return int(np.clip(_CELL_ELEMENTS // density.problem.bins, 600, _MOST_CELLS))


def _resolved_edges(
    density: Density, index: int, edges: Floats, step: float, most: int, dimensions: int
) -> Floats:
    problem, stretch = density.problem, density.layout.free[index].stretch
    spectra = (segment.statistic.binned for segment in problem.segments)
    grid = stretch * energy_grid(spectra, edges[0] / stretch, edges[-1] / stretch, step, most)
    kept = edges[np.unique(np.rint(np.interp(grid, edges, np.arange(len(edges)))).astype(int))]
    if len(grid) < most:
        return kept
    # The grid had to be coarser, but every bin keeps its cell where the data suggest a narrow line.
    bare = without_feature(density.layout, density.best, index)
    widest = _WIDE * observed_sigmas(problem, index, bare, kept).max() if dimensions == 1 else np.inf
    sign = sign_of(problem, bare, index, kept)
    found = sharp_features(problem, bare, problem.observed, kept / stretch, sign, widest / stretch)
    fine = np.argsort(-found.strength)[
        : min(max(most, _MOST_CELLS // dimensions**3), np.count_nonzero(found.strength))
    ]
    return np.r_[kept, found.lo[fine] * stretch, found.hi[fine] * stretch]
