"""The outcome of a line search."""

import math
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from specodds.engine.parallel import single_threaded_blas
from specodds.engine.result import Result
from specodds.engine.tails import MARGINAL, one_sided_sigma
from specodds.frequentist.continuum_check import ContinuumCheck, check_continuum
from specodds.frequentist.fitting import Fit
from specodds.lines.candidates import Peak, Scan
from specodds.lines.hypothesis import Hypothesis
from specodds.lines.limits import BOUND_LEVEL, Limits
from specodds.lines.measure import Measures, measure
from specodds.lines.odds import Odds
from specodds.lines.search import Search
from specodds.lines.significance import NullSample, PValue


@dataclass(frozen=True, eq=False)
class Candidate:
    search: Search = field(repr=False)
    peak: Peak
    significance: PValue | None
    """The global p-value, given the lines that were accepted before this one."""
    accepted: bool
    """Whether it is significant, and so became part of the null."""
    on_wing_of: float | None
    """The energy of a stronger, accepted line so near that this may be only a misfit of its shape."""

    @cached_property
    def measures(self) -> Measures:
        """Intervals, worked out on first use."""
        with single_threaded_blas():
            return measure(self.search, self.peak)

    @property
    def energy(self) -> float:
        """keV, as observed."""
        return self.peak.energy

    @property
    def norm(self) -> float:
        return self.peak.norm

    @property
    def delta_statistic(self) -> float:
        return self.peak.delta

    @property
    def p_local(self) -> float:
        """From the asymptotic distribution, as if this line alone had been tried."""
        return max(math.exp(self.peak.log_p_local), 1e-300)

    @property
    def sigma_local(self) -> float:
        return one_sided_sigma(self.peak.log_p_local)

    @property
    def p_global(self) -> float | None:
        return self.significance and self.significance.value

    @property
    def p_global_error(self) -> float | None:
        return self.significance and self.significance.error

    @property
    def sigma_global(self) -> float | None:
        return self.significance and self.significance.sigma

    def fields(self) -> dict[str, Any]:
        names = (
            "energy norm delta_statistic p_local sigma_local "
            "p_global p_global_error sigma_global accepted on_wing_of"
        )
        intervals = {name: interval and interval._asdict() for name, interval in vars(self.measures).items()}
        return (
            {name: getattr(self, name) for name in names.split()}
            | (self.significance.fields("p_global") if self.significance else {})
            | {"intervals": intervals}
        )


@dataclass(frozen=True, eq=False, repr=False)
class LineSearch(Result):
    """What was not asked for, or could not be had (see `notes`), is None."""

    view = "lines"

    continuum: Fit
    hypothesis: Hypothesis
    line: str
    scan: Scan
    candidates: tuple[Candidate, ...]
    """The accepted lines in the order found, then the strongest of what is left."""
    null: NullSample | None
    tail: NullSample | None
    """The sample from which thresholds are read."""
    predictive: NullSample | None
    odds: Odds | None
    """Like the scan and the three samples, this is of the first search, for one line on the continuum."""
    final: Fit
    """The continuum with the accepted lines, to which the check and the limits belong."""
    limits: tuple[Limits, ...]
    alpha: float
    notes: tuple[str, ...]
    seed: int

    @property
    def simulations(self) -> int:
        sample = self.null or self.predictive
        return len(sample.delta) if sample else 0

    @property
    def predictive_p(self) -> PValue | None:
        return self.predictive.p_value(self.candidates[0].delta_statistic) if self.predictive else None

    @property
    def ppp(self) -> float | None:
        """The posterior predictive p-value of the strongest candidate."""
        return self.predictive_p and self.predictive_p.value

    @property
    def log_bayes_factor(self) -> float | None:
        return self.odds.log_bayes_factor.value if self.odds else None

    @property
    def log_bayes_factor_error(self) -> float | None:
        return self.odds.log_bayes_factor.error if self.odds else None

    @cached_property
    def check(self) -> ContinuumCheck:
        with single_threaded_blas():
            return check_continuum(self.final)

    @property
    def trusted(self) -> bool:
        """Whether the model fits well enough for the significances to mean what they say."""
        best = self.candidates[0]
        return self.check.allows(best.sigma_local > 3 if best.p_global is None else best.p_global <= MARGINAL)

    @property
    def paragraph(self) -> str:
        """Method and result, worded for a paper."""
        return self._shown("paragraph").paragraph(self)

    def _fields(self) -> dict[str, Any]:
        sample, odds = self.null or self.predictive, self.odds
        provenance = self.continuum.analysis.provenance(self.seed) | {
            "line": self.line,
            "kind": self.hypothesis.kind,
        }
        return {
            "candidates": [candidate.fields() for candidate in self.candidates],
            **(self.predictive_p.fields("ppp") if self.predictive_p else {"ppp": None}),
            "log_bayes_factor": self.log_bayes_factor,
            "log_bayes_factor_error": self.log_bayes_factor_error,
            "prior_sensitivity": [
                {"parameter": v.parameter, "prior": v.prior}
                | dict(
                    zip(
                        ("log_bayes_factor", "log_bayes_factor_error"),
                        v.log_bayes_factor or (None, None),
                        strict=True,
                    )
                )
                for v in (odds.variations if odds else ())
            ],
            **(sample.fields() if sample else {"simulations": 0}),
            "alpha": self.alpha,
            "trusted": self.trusted,
            "continuum_check": asdict(self.check),
            "statistic": self.continuum.statistic._asdict(),
            "parameters": self.continuum.parameter_fields(),
            "limits": [
                {key: value for key, value in vars(limits).items() if key != "track"}
                | {"power": limits.power.value, "power_error": limits.power.error, "bound_level": BOUND_LEVEL}
                for limits in self.limits
            ],
            "notes": self.notes,
            "paragraph": self.paragraph,
            "provenance": provenance | ({"priors": odds.priors} if odds else {}),
        }
