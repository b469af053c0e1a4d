"""Highest-density regions of two quantities, from their draws."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from specodds.arrays import Bools, Floats, read_only
from specodds.bayes.credible import share
from specodds.inference.p_values import Estimate

_CELLS = 128


@dataclass(frozen=True)
class Axis:
    """Where one quantity's draws lie."""

    name: str
    lower: float
    upper: float
    logarithmic: bool

    @classmethod
    def around(cls, name: str, draws: Floats, bounds: tuple[float, float], may_be_log: bool) -> "Axis":
        low, high = np.quantile(draws, [0.0003, 0.9997])
        logarithmic = bool(may_be_log and high > 30 * low > 0)
        margin = (high / low) ** 0.08 if logarithmic else 0.08 * (high - low) or 0.5 * abs(low) or 1.0
        low, high = (low / margin, high * margin) if logarithmic else (low - margin, high + margin)
        return cls(name, float(max(low, bounds[0])), float(min(high, bounds[1])), logarithmic)

    def points(self, count: int) -> Floats:
        return (np.geomspace if self.logarithmic else np.linspace)(self.lower, self.upper, count)

    def fraction(self, values: ArrayLike) -> Floats:
        """0 at the lower end and 1 at the upper."""
        values = np.asarray(values, float)
        if self.logarithmic:
            return np.log(np.maximum(values, 1e-300) / self.lower) / np.log(self.upper / self.lower)
        return (values - self.lower) / (self.upper - self.lower)


@dataclass(frozen=True, eq=False)
class CredibleRegion:
    """The region of `levels[i]` is where `density` reaches `thresholds[i]`."""

    axes: tuple[Axis, Axis]
    density: Floats
    """The probability in each cell around the nodes `x` × `y`."""
    levels: tuple[float, ...]
    thresholds: tuple[float, ...]
    probabilities: tuple[Estimate, ...]
    """What each region holds, with its Monte Carlo error."""

    @classmethod
    def of(
        cls, axes: tuple[Axis, Axis], x: Floats, y: Floats, levels: Sequence[float], effective_size: float
    ) -> "CredibleRegion":
        places = np.array([axes[0].fraction(x).ravel(), axes[1].fraction(y).ravel()]) * (_CELLS - 1)
        counts = np.histogram2d(places[0], places[1], _CELLS, [(-0.5, _CELLS - 0.5)] * 2)[0]
        cover = np.ones((_CELLS, _CELLS))
        cover[[0, -1]] /= 2  # the outermost cells reach beyond a bound
        cover[:, [0, -1]] /= 2
        kernel = np.fft.rfft2(_kernel(places, effective_size))
        smooth, covered = (
            np.fft.irfft2(np.fft.rfft2(image, (2 * _CELLS,) * 2) * kernel)[:_CELLS, :_CELLS]
            for image in (counts, cover)
        )
        density = np.maximum(smooth / covered, 0) / x.size
        # The draws set the thresholds, so smoothing changes a region's shape and never its probability.
        heights = _at(density, places).reshape(x.shape)
        thresholds = tuple(float(np.quantile(heights, 1 - level)) for level in levels)
        held = tuple(share(heights >= threshold) for threshold in thresholds)
        return cls(axes, read_only(density), tuple(levels), thresholds, held)

    @property
    def x(self) -> Floats:
        return self.axes[0].points(_CELLS)

    @property
    def y(self) -> Floats:
        return self.axes[1].points(_CELLS)

    def contains(self, x: ArrayLike, y: ArrayLike) -> Bools:
        """For each level, whether its region holds the points."""
        places = np.array(np.broadcast_arrays(self.axes[0].fraction(x), self.axes[1].fraction(y)))
        heights = _at(self.density, places * (_CELLS - 1))
        return np.array([(heights >= threshold) & (heights > 0) for threshold in self.thresholds])


def _at(density: Floats, places: Floats) -> Floats:
    cells = np.rint(np.clip(places, -1, _CELLS)).astype(np.int64) + 1
    return np.pad(density, 1)[cells[0], cells[1]]


def _kernel(places: Floats, effective_size: float) -> Floats:
    """A Gaussian that leans as the draws do. Its widths follow the peaks', not the distance between them."""
    spacings = np.diff(np.quantile(places, np.linspace(0, 1, 101), axis=1), axis=0)
    spread, peak = places.std(axis=1), 39 * np.quantile(spacings, 0.2, axis=0)  # equal for a Gaussian
    widths = np.sqrt(spread * np.minimum(peak, spread)) * effective_size ** (-1 / 6)
    lean = np.corrcoef(places) if spread.all() else np.eye(2)
    inverse = np.linalg.inv(lean * np.outer(widths, widths) + 0.4 * np.eye(2))
    steps = np.fft.fftfreq(2 * _CELLS, 1 / (2 * _CELLS))
    across, up = steps[:, None], steps[None, :]
    return np.exp(
        -0.5 * (inverse[0, 0] * across**2 + 2 * inverse[0, 1] * across * up + inverse[1, 1] * up**2)
    )
