"""What the data would make of an error in one component's spectrum."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from specodds.arrays import Floats
from specodds.engine.emulator import Cover, true_type
from specodds.engine.problem import ROWS_TOGETHER, Problem
from specodds.models.component_type import Bins, Evaluation, at_points
from specodds.models.convolved_terms import terms_of
from specodds.models.model import Component
from specodds.models.on_grid import OnGrid

_FLOOR = 1e-3  # of the mean counts in a bin; errors in emptier bins count as if they held that much


@dataclass(eq=False)
class _Given:
    """A formula that gives the spectrum that it was handed, and until then notes the bins asked for."""

    additive: bool
    asked: list[Floats] = field(default_factory=list)
    edges: Floats | None = None
    heights: Floats | None = None

    def __call__(self, bins: Bins, *columns: Floats) -> Evaluation:
        if self.edges is None or self.heights is None:
            self.asked.append(np.reshape(bins, (2, -1)))
            return np.zeros((len(columns[0]), bins[0].shape[-1])), {}
        cover = Cover(self.edges, *bins)
        return cover.binned(self.heights[None, :, cover.bins], self.additive)[0], {}


@dataclass(frozen=True, eq=False)
class SeenCounts:
    """A judge of emulators. Each spectrum is scaled to the component's counts at `x`, as a norm would do."""

    problem: Problem
    given: _Given
    x: Floats
    edges: Floats
    """A grid that holds every bin on which the component is wanted."""
    others: Floats
    """The counts without the component, and without the background."""
    background: Floats
    total: float
    """The counts that the component gives."""
    alone: bool

    @classmethod
    def of(cls, problem: Problem, part: Component, x: Floats, alone: bool = False) -> "SeenCounts | None":
        """`alone` takes the component for the only source of counts. None if no one grid serves it."""
        kind, true = part.component_type, true_type(part.component_type)
        given = _Given(kind.additive)
        models = (fold.evaluator.model for segment in problem.segments for fold in segment.folds)
        terms = (term for model in models for term in terms_of(model) if term.stand_in)
        hiding = {t.name: replace(kind, local=False) for t in terms if part.name in t.name.split("*")}
        probed = problem.with_types(hiding | {part.name: replace(kind, formula=given, local=True)})
        others = probed.predict(x[None])[0, 0]
        lo, hi = np.hstack(given.asked)
        if at_points(lo, hi) or (true.local and problem.layout.frame(part, 0).varying):
            return None
        given.edges = (
            true.formula.edges_for(lo, hi) if isinstance(true.formula, OnGrid) else np.union1d(lo, hi)
        )
        if alone:
            return cls(probed, given, x, given.edges, others, np.zeros(len(others)), 1.0, alone)
        total = float(np.abs(problem.predict(x[None])[0, 0] - others).sum())
        return cls(probed, given, x, given.edges, others, problem.background(x), total, alone)

    @property
    def band(self) -> tuple[float, float]:
        return self.problem.layout.band

    @property
    def information(self) -> float:
        return sum(segment.statistic.information for segment in self.problem.segments)

    def misfit_to(self, true: Floats) -> Callable[[Floats], float]:
        return partial(self._misfit, self._counts(true))

    def _misfit(self, exact: Floats, emulated: Floats) -> float:
        rough, worst = self._counts(emulated), np.zeros(len(exact))
        with np.errstate(all="ignore"):
            scale = self.total / (np.abs(exact).sum(axis=1, keepdims=True) + 1e-300)
            expected = np.abs(exact * scale) + np.abs(self.background + (0.0 if self.alone else self.others))
            for segment, bins in zip(self.problem.segments, self.problem.slices, strict=True):
                counts = expected[:, bins].sum(axis=1, keepdims=True) + 1e-300
                variance = expected[:, bins] + _FLOOR * counts / segment.bins
                chi2 = (((rough - exact) * scale)[:, bins] ** 2 / variance).sum(axis=1)
                worst += chi2 * segment.statistic.information / counts[:, 0]
        return float(worst.max())

    def shares(self, spectrum: Floats) -> Floats:
        """By the photons that lie in the fitted band."""
        photons = np.abs(spectrum) * np.diff(np.clip(self.edges, *self.band))
        return photons / (np.nansum(photons, axis=-1, keepdims=True) + 1e-300)

    def _counts(self, heights: Floats) -> Floats:
        """(rows, bins): what the component adds."""
        counts = np.empty((len(heights), len(self.others)))
        for top in range(0, len(heights), ROWS_TOGETHER):
            self.given.heights = own = heights[top : top + ROWS_TOGETHER]
            counts[top : top + len(own)] = self.problem.predict(np.tile(self.x, (len(own), 1)))[:, 0]
        return counts - self.others
