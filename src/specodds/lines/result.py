"""The outcome of a line search."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from specodds import showing
from specodds.exceptions import SpecoddsError
from specodds.frequentist.continuum_check import ContinuumCheck
from specodds.frequentist.fitting import Fit
from specodds.inference.doubts import Doubt
from specodds.inference.null_sample import NullSample
from specodds.inference.p_values import PValue
from specodds.inference.result import Result
from specodds.inference.row import Fields, Row
from specodds.inference.verdicts import significance_of, support_of
from specodds.lines.alternatives import Alternative
from specodds.lines.candidate import Candidate
from specodds.lines.defaults import Chosen
from specodds.lines.doubts import search_doubts
from specodds.lines.hypothesis import Hypothesis
from specodds.lines.limits import Limits
from specodds.lines.odds import Odds
from specodds.lines.row import search_row
from specodds.lines.scan import Scan
from specodds.models.library.spline import has_smooth

_WRONG_CONTINUUM = "rejected_fit", "other_explanation"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LineSearch(Result):
    """What was not asked for, or could not be had (see `notes`), is None."""

    view = "lines"

    continuum: Fit
    hypothesis: Hypothesis
    line: str
    scan: Scan
    candidates: tuple[Candidate, ...]
    """The significant peaks in the order found, then the strongest of what is left."""
    null: NullSample | None
    tail: NullSample | None
    """The sample from which the thresholds beyond the reach of `null` are read."""
    predictive: NullSample | None
    odds: Odds | None
    """Like the scan and the three samples, this is of the first search, for one line on the continuum."""
    final: Fit
    """The joint fit of the continuum and the significant peaks, to which the check belongs."""
    limits: tuple[Limits, ...]
    alpha: float
    omissions: tuple[Doubt, ...]
    seed: int
    chosen: Chosen
    """The continuum and the bands, where the search chose them."""
    search_on_smooth: Callable[[], "LineSearch"]

    @property
    def notes(self) -> tuple[str, ...]:
        """What was left undone, and why."""
        return tuple(omission.text for omission in self.omissions)

    @property
    def alternatives(self) -> tuple[Alternative, ...]:
        """Other explanations of the strongest candidate, if that is at least marginal; the best first."""
        contest = self.candidates[0].contest
        return contest.alternatives if contest else ()

    @property
    def bounds(self) -> dict[str, float]:
        """The 90% upper limits to quote, if a line of fixed or narrowly bounded energy is not significant."""
        redshift, quoted = self.continuum.analysis.redshift, dict[str, float]()
        for limits in () if self.candidates[0].significant else self.limits:
            quoted |= limits.highest_bounds(redshift)
        return quoted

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

    @property
    def check(self) -> ContinuumCheck:
        return self.final.check

    @property
    def on_smooth(self) -> "LineSearch | None":
        """If the data reject the user's continuum: the same search on `smooth`, with p-values alone. It is
        made on first use."""
        found = self.on_smooth_or_reason
        return None if isinstance(found, str) else found

    @cached_property
    def on_smooth_or_reason(self) -> "LineSearch | str | None":
        """The same, or why that search failed; this result is worth showing either way."""
        is_rejected = any(doubt.disqualifies and doubt.code in _WRONG_CONTINUUM for doubt in self.doubts)
        if not is_rejected or has_smooth(self.continuum.analysis.model):
            return None
        try:
            return self.search_on_smooth()
        except SpecoddsError as error:
            return str(error)

    def to_dict(self) -> dict[str, Any]:
        # Not among the `_fields`, for a catalogue would pay for what its table has no column for.
        return super().to_dict() | {
            "on_smooth": self.on_smooth and self.on_smooth.to_dict(),
            "paragraph_latex": self.paragraph_latex,
        }

    def _doubts(self) -> list[Doubt]:
        return [
            *search_doubts(self.candidates, self.scan, self.final),
            *self.omissions,
            *self.continuum.weaknesses,
        ]

    @property
    def paragraph(self) -> str:
        """Method and result, worded for a paper."""
        return showing.views().paragraph(self)

    @property
    def paragraph_latex(self) -> str:
        return showing.views().paragraph(self, latex=True)

    @property
    def finding(self) -> str:
        """The global significance of the strongest candidate, at `alpha`."""
        return significance_of(self.candidates[0].significance, self.alpha)

    @property
    def support(self) -> str:
        """What the Bayes factor supports: the `alternative`, which is a line; the `null`; or `undecided`."""
        return support_of(self.log_bayes_factor)

    def _row(self, fields: Fields) -> Row:
        return search_row(fields)

    def _fields(self) -> dict[str, Any]:
        sample, odds = self.null or self.predictive, self.odds
        redshift = self.continuum.analysis.redshift
        norm = self.hypothesis.norm.spec
        provenance = self.continuum.analysis.provenance(self.seed) | {
            "line": self.line,
            "kind": self.hypothesis.kind,
        }
        return {
            "candidates": [candidate.fields() | candidate.name_fields() for candidate in self.candidates],
            **(self.predictive_p.fields("ppp") if self.predictive_p else {"ppp": None}),
            "log_bayes_factor": self.log_bayes_factor,
            "log_bayes_factor_error": self.log_bayes_factor_error,
            "support": self.support,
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
            **({} if redshift is None else {"redshift": redshift}),
            "alternatives": [alternative._asdict() for alternative in self.alternatives],
            "continuum_check": self.check.fields(),
            "statistic": self.continuum.statistic._asdict(),
            "parameters": self.continuum.parameter_fields(),
            "limits": [limits.fields(self.continuum.analysis) for limits in self.limits],
            **self.bounds,
            "chosen": self.chosen.fields(),
            **({"strength": {"name": norm.name, "unit": norm.unit}} if self.hypothesis.is_factor else {}),
            "notes": self.notes,
            "paragraph": self.paragraph,
            "provenance": provenance | ({"priors": odds.priors} if odds else {}),
        }
