"""Two models on the same data: their fits, their relation, and the procedure that gives their ratio."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from specodds.arrays import Floats, read_only
from specodds.comparison.general_ratio import GeneralRatio
from specodds.comparison.matching import added_line, shared_parameters
from specodds.comparison.relation import Relation, embed, relate, relation_of
from specodds.engine.analysis import Analysis
from specodds.engine.emulation import unemulated
from specodds.engine.parallel import Runner
from specodds.engine.problem import Problem
from specodds.engine.settling import settle
from specodds.engine.summing import shares_all_parameters, summed
from specodds.frequentist.fitting import Fit
from specodds.inference.best_fit import search_minimum, with_emulators
from specodds.inference.converged import require_converged
from specodds.inference.doubts import Doubt
from specodds.inference.p_values import MARGINAL
from specodds.lines.alternatives import contest
from specodds.lines.area_error import area_error
from specodds.lines.calibration import Calibration
from specodds.lines.hypothesis import MAX_RELATIVE_WIDTH, PREFIX, Hypothesis
from specodds.lines.joint import Line
from specodds.lines.scan import Peak, scan_data
from specodds.lines.search import Search
from specodds.lines.vetting import significance_test
from specodds.models import Model
from specodds.models.layout import Parameter
from specodds.models.model import Component

_SIGNS = {(False, True): "emission", (True, False): "absorption", (True, True): "both"}


@dataclass(frozen=True, eq=False)
class Pair:
    null: Fit
    alternative: Analysis

    @classmethod
    def of(cls, null: Model | str, alternative: Analysis, workers: int) -> "Pair":
        analysis = Analysis.of(alternative.spectra, null, alternative.stat, alternative.background_model)
        fit = Fit.of(analysis, workers=workers)
        alternative = replace(alternative, first_fit=fit.analysis.first_fit)
        return cls(fit, with_emulators(alternative, like=fit.analysis))

    @cached_property
    def summed(self) -> "Pair":
        """The pair on which to simulate: where some spectra can be added up without loss, on their sum."""
        if not shares_all_parameters(self.alternative):
            return self
        if (null := summed(self.null.analysis)) is self.null.analysis:
            return self
        fit = Fit.at(null, null.problem, self.null.x, self.null.workers)
        return Pair(fit, replace(self.alternative, spectra=null.spectra))

    def unsummed(self, fit: Fit) -> Fit:
        """A fit of the `summed` pair's alternative, on these spectra."""
        return fit if self.summed is self else Fit.at(self.alternative, self.problem, fit.x, fit.workers)

    @cached_property
    def problem(self) -> Problem:
        """The alternative, judged by the very statistics of the null."""
        return self.alternative.problem.with_statistics([s.statistic for s in self.null.problem.segments])

    @cached_property
    def line(self) -> Component | None:
        """The line that the alternative adds, if that is all it adds and the line search can find it."""
        line = added_line(self.null.analysis, self.alternative)
        if line is None:
            return None
        own = self._own_parameters(line)
        plain = all(p.spec.role in ("norm", "location", "width") and not p.spectrum for p in own)
        return line if plain and any(p.spec.role == "norm" for p in own) else None

    @property
    def relation(self) -> Relation:
        return self._related[0]

    @property
    def nearest(self) -> Floats:
        """The alternative's point nearest to the null's best fit."""
        return self._related[1]

    @cached_property
    def ratio(self) -> Search | GeneralRatio:
        """What the data and every simulated spectrum go through."""
        if self.line is None:
            return GeneralRatio.of(self.null, self.problem, self.relation, self.nearest)
        norm = self._norm(self.line)
        hypothesis = Hypothesis.of(self.null.analysis, self.line, _SIGNS[norm.lower < 0, norm.upper > 0])
        return Search.of(hypothesis, self.null.problem, self.null.x)

    @cached_property
    def outcome(self) -> tuple[Fit, float]:
        """The alternative's fit to the data, and the test statistic."""
        problem, ratio = self.problem, self.ratio
        if isinstance(ratio, GeneralRatio):
            found = ratio.fit_alternative(problem.observed)[0]
            x, value = search_minimum(problem, problem.observed, np.vstack([found, self.nearest]))
            tested = ratio.run(problem.observed)
            require_converged(problem, ~tested.failed)
            return self._fit(x, value), float(tested.delta[0])
        peak, shared = self._peak, shared_parameters(self.null.analysis, self.alternative)
        values, bounds = ratio.hypothesis.layout.values(peak.x), problem.layout.bounds.copy()
        start = np.array([values[shared.get(name, PREFIX + name)] for name in problem.layout.names])
        for index, parameter in enumerate(problem.layout.free):
            if (
                parameter.spec.role == "width"
                and parameter.name not in shared
                and math.isinf(parameter.upper)
            ):
                bounds[1, index] = max(MAX_RELATIVE_WIDTH * peak.energy, start[index])
        fitted = settle(problem, start[None], problem.observed, bounds)
        require_converged(problem, fitted.converged)
        return self._fit(fitted.x[0], float(fitted.value[0])), peak.delta

    def other_explanations(self, runner: Runner) -> tuple[Doubt, ...]:
        """For an added line: the doubt, if any, that a wrong continuum or area would do as well."""
        if self.line is None or not isinstance(self.ratio, Search) or self._peak.delta == 0:
            return ()
        delta = self._peak.delta
        is_significant = significance_test(Calibration(self.ratio, runner, delta), MARGINAL, delta)
        found = contest(self.null, Line(self.ratio, self._peak, 0), is_significant)
        feature = f"The feature at {self._peak.energy:.4g} keV"
        if found.explanation:
            return (found.doubt(feature, True),)
        area = area_error(self.outcome[0], self._norm(self.line).name)
        return (area.doubt(feature, True),) if area and area.explains else ()

    @cached_property
    def _peak(self) -> Peak:
        assert isinstance(self.ratio, Search)
        return scan_data(self.ratio)[1][0]

    @cached_property
    def _related(self) -> tuple[Relation, Floats]:
        if self.line is not None:  # its relation is known, unless only a norm of either sign is free
            own, norm = self._own_parameters(self.line), self._norm(self.line)
            on_bound = [] if norm.lower < 0 < norm.upper else [norm.name]
            undefined = [p.name for p in own if p is not norm]
            if on_bound or undefined:
                nearest = embed(self.null, self.alternative, self.null.x[None])[0]
                return relation_of(True, len(own), on_bound, undefined, []), nearest
        # Whether two spectra are the same is decided more finely than two emulators agree.
        null = replace(self.null, problem=unemulated(self.null.problem))
        return relate(null, self.alternative, unemulated(self.problem))

    def _own_parameters(self, line: Component) -> list[Parameter]:
        return [p for p in self.problem.layout.free if p.component == line.name]

    def _norm(self, line: Component) -> Parameter:
        return next(p for p in self._own_parameters(line) if p.spec.role == "norm")

    def _fit(self, x: Floats, value: float) -> Fit:
        return Fit(self.alternative, self.problem, read_only(x.copy()), value, workers=self.null.workers)
