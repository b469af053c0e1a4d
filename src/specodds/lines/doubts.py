"""What speaks against a search's result. Only doubts of its headline, the first candidate, disqualify it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from specodds.frequentist.continuum_check import REJECTED, ContinuumCheck
from specodds.frequentist.fitting import Fit
from specodds.inference.doubts import Doubt
from specodds.inference.p_values import MARGINAL, POOR
from specodds.lines.candidate import Candidate
from specodds.lines.scan import Scan

_ON_BOUND = 0.99
_BROAD = 0.1  # a line's width over its energy, from which it can bend a continuum
_LOCAL_CLAIM = 3.0  # σ, where there is no global p-value


def search_doubts(candidates: Sequence[Candidate], scan: Scan, final: Fit) -> Iterator[Doubt]:
    best = candidates[0]
    claims = best.sigma_local > _LOCAL_CLAIM if best.p_global is None else best.p_global <= MARGINAL
    claimed = [c for c in candidates if c.significant or (c is best and claims)]
    for candidate in claimed[:1]:
        yield from _of_candidate(candidate, scan, final, headline=True)
    yield from _of_continuum(final.check, claims, with_lines=best.significant)
    yield from _of_displaced_continuum(candidates, final)
    if best.line.hypothesis.position and not best.significance and best.delta_statistic:
        text = "No global p-value was computed. A local significance ignores the search, so do not quote it."
        yield Doubt("local_only", text)
    for candidate in claimed[1:]:
        yield from _of_candidate(candidate, scan, final, headline=False)


def check_text(check: ContinuumCheck) -> str:
    tests = {"goodness of fit": check.p_goodness, "broad residuals": check.p_waves}
    known = sorted((p, name) for name, p in tests.items() if p is not None)  # the one that failed first
    texts = [f"{name} p {'< 0.001' if p <= REJECTED / 2 else f'= {p:.2g}'}" for p, name in known]
    return ", ".join(texts) or "too few bins to test"


def _of_continuum(check: ContinuumCheck, claims: bool, with_lines: bool) -> Iterator[Doubt]:
    model = "The continuum with these lines" if with_lines else "The continuum"
    if not check.allows(claims):
        text = (
            f"{model} does not fit the data ({check_text(check)}), and a wrong continuum makes false lines."
        )
        yield Doubt("rejected_fit", f"{text} {check.remedy}", disqualifies=True)
    elif any(p is not None and p < POOR for p in check.fields().values()):
        text = f"{model} is in some doubt ({check_text(check)})."
        yield Doubt(
            "poor_fit", f"{text} Look at the residuals: a wrong continuum can make or hide a weak line."
        )


def _of_displaced_continuum(candidates: Sequence[Candidate], final: Fit) -> Iterator[Doubt]:
    """A broad line can do the continuum's work, and then only a bound of the continuum stops its growth."""
    if not any(c.significant and (w := c.measures.width) and w.value > _BROAD * c.energy for c in candidates):
        return
    first = candidates[0].null
    for parameter in first.problem.layout.free:
        name, value = parameter.name, final.parameters[parameter.name]
        if name in final.on_bound and name not in first.on_bound and value != parameter.spec.vanishes_at:
            yield Doubt(
                "continuum_on_bound",
                f"With the lines fitted, {name} goes to its bound of {value:g}. A broad line may be taking "
                "the continuum's place, so the lines' widths and strengths should not be quoted. Widen "
                "--range, bound the line's width, or fix that parameter.",
            )


def _of_candidate(candidate: Candidate, scan: Scan, final: Fit, headline: bool) -> Iterator[Doubt]:
    feature, contest = f"The feature at {candidate.place_text(scan)}", candidate.contest
    neighbour = (
        None if candidate.on_wing_of is None else f"the line at {scan.place_text(candidate.on_wing_of)}"
    )
    if contest and contest.explanation:
        doubt = contest.doubt(feature, headline)
        shared = f" It is fitted as a line, so the flux of {neighbour} leaves it out." if neighbour else ""
        yield replace(doubt, text=doubt.text + shared)
        return
    if candidate.area_error and candidate.area_error.explains:
        yield candidate.area_error.doubt(feature, headline)
    if candidate.coincidence:
        yield candidate.coincidence.doubt(feature, headline)
    if candidate.at_edge:
        text = f"{feature} lies at the edge of the search, so it may be part of something beyond."
        yield Doubt("at_edge", f"{text} Widen --range or the bounds of the line's position.", headline)
    if neighbour:
        yield Doubt(
            "on_wing", f"{feature} lies on the wing of {neighbour}, and may be only a misfit of its shape."
        )
    width = candidate.measures.width
    if width and width.value >= _ON_BOUND * (widest := _widest(candidate, final)) > 0:
        yield Doubt(
            "width_on_bound",
            f"{feature} has a width of {width.value:.2g} keV, on or beyond its bound of {widest:.2g} keV, so "
            "it may be a blend or part of the continuum. Search with a wider line, as in "
            f"{candidate.line.widths[0].spec.name}=uniform(0, "
            f"{3 * width.value:.1g}), or improve the continuum.",
            headline,
        )


def _widest(candidate: Candidate, final: Fit) -> float:
    """The least of the bounds that the user, the search and the final fit set on the width."""
    line, searched = candidate.line, candidate.line.hypothesis.width
    listed, bound = line.hypothesis.widths, math.inf
    if searched and not listed:
        parts = line.hypothesis.relative_widths
        bound = min(searched.upper, parts[1] * candidate.energy if parts else math.inf)
    if candidate.significant:
        bound = min(bound, final.problem.layout.parameters[line.name(line.widths[0].name)].upper)
    return (
        math.inf if bound in listed else bound
    )  # a list of widths is a choice of trials, and bounds nothing
