"""How a continuum's counts depend on its shape, at a small fraction of the cost of a likelihood.

The data fix the total counts, so a norm must make up for every change of shape. That confines a posterior to
a thin, curved ridge, which a mixture follows poorly. In terms of norm × brightness the ridge is straight.
"""

from dataclasses import dataclass, field

import numpy as np

from specodds.arrays import Floats, read_only
from specodds.engine.imperfect_evaluators import unshifted
from specodds.engine.problem import Problem
from specodds.models.evaluator import Evaluator

_ENERGIES = 32  # in each spectrum, at quantiles of its counts


@dataclass(frozen=True, eq=False)
class Brightness:
    """It only shapes proposals, so its roughness costs efficiency and never accuracy."""

    norms: list[int]
    reference: Floats
    """The x whose norms are used."""
    rules: tuple[tuple[Evaluator, Floats], ...]
    """For each spectrum: the model at a few energies, and the weights of its photons there."""
    scaled: Floats
    """(spectra, norms): 1 where the norm is one of the spectrum's."""
    _last: list[tuple[Floats, Floats]] = field(default_factory=list)
    """The parts of a proposal ask about the same rows in turn."""

    @classmethod
    def around(cls, problem: Problem, reference: Floats) -> "Brightness":
        rules = []
        for fold in (unshifted(segment.folds[0]) for segment in problem.segments):
            with np.errstate(all="ignore"):
                photons = fold.evaluator.expand(reference[None], [])[0, 0]
            running = np.cumsum(np.fmax(photons * fold.matrix.efficiency, 0))
            if 0 < running[-1] < np.inf:
                quantiles = (np.arange(_ENERGIES) + 0.5) / _ENERGIES * running[-1]
                chosen, repeats = np.unique(np.searchsorted(running, quantiles), return_counts=True)
                rules.append((fold.evaluator.on(chosen), repeats * running[-1], photons[chosen]))
        total = sum(counts.sum() for _, counts, _ in rules)
        weighted = tuple((model, counts / total / photons) for model, counts, photons in rules)
        norms = problem.layout.columns_with("norm")
        scaled = np.array([np.isin(norms, model.columns) for model, _ in weighted], float)
        return cls(norms, reference, weighted, scaled.reshape(len(weighted), len(norms)))

    def log(self, x: Floats) -> Floats:
        """(rows, size): for each norm, in its spectra, and whatever the norms of x. It is 0 where the model
        is dark or undefined."""
        x, totals, out = x.copy(), np.zeros((len(x), len(self.rules))), np.zeros(x.shape)
        x[:, self.norms] = self.reference[self.norms]
        for asked, answer in self._last[:]:
            if np.array_equal(asked, x):
                return answer
        with np.errstate(all="ignore"):
            for place, (model, weights) in enumerate(self.rules if len(x) else ()):
                totals[:, place] = model.expand(x, [])[:, 0] @ weights
            out[:, self.norms] = np.nan_to_num(np.log(totals @ self.scaled), posinf=0.0, neginf=0.0)
        self._last[:] = [(x, read_only(out))]
        return out
