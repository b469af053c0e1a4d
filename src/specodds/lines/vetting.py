"""After the searches: which peaks stand as lines, and what their joint fit makes of them."""

from collections.abc import Callable
from dataclasses import replace

from specodds.exceptions import UntrustworthyError
from specodds.frequentist.fitting import Fit
from specodds.inference.p_values import MARGINAL
from specodds.lines.alternatives import MARGIN, Contest, contest
from specodds.lines.area_error import AreaError, area_error
from specodds.lines.calibration import Calibration
from specodds.lines.candidate import Candidate
from specodds.lines.joint import Line, without
from specodds.lines.measure import measure_together
from specodds.progress import counted


def contested(candidates: list[Candidate], fit: Fit, calibration: Calibration) -> list[Candidate]:
    """Set the claims against other explanations. `fit` holds all the significant peaks.

    A hump that spans several real lines fits better than any one of them, so each is tested beside the
    others. The headline is first tested on the continuum alone, where no other line can hide a misfit.
    """
    best, *further = candidates

    def judge(candidate: Candidate, beside_others: bool) -> Contest:
        level = calibration.alpha if candidate.significant else MARGINAL
        is_significant = significance_test(calibration, level, candidate.peak.delta)
        listed = candidate is best
        if beside_others:
            spare = replace(candidate.line, number=0)
            try:
                found = contest(without(fit, candidate.line), spare, is_significant, listed)
                return replace(found, beside_others=True)
            except UntrustworthyError:  # without it, the model expects nothing where there are counts
                pass
        return contest(candidate.null, candidate.line, is_significant, listed)

    # Even a marginal headline is a claim: a catalogue may count it as a discovery.
    delta = best.peak.delta
    if best.significant or (delta > 0 and (best.p_global or calibration.rough_p(delta)) <= MARGINAL):
        alone = judge(best, beside_others=False)
        if alone.explanation and any(candidate.significant for candidate in further):
            lines_win = best.null.deviance - fit.deviance > alone.alternatives[0].delta_statistic + MARGIN
            if lines_win and not (beside := judge(best, beside_others=True)).explanation:
                alone = beside
        best = replace(best, contest=alone)
        if not best.significant:  # or else its joint fit gives this
            best = replace(best, area_error=_area_error(best.line.added_to(best.null, {}), best.line))
    claims = counted("trying other explanations", [c for c in further if c.significant])
    judged = {c: replace(c, contest=judge(c, beside_others=True)) for c in claims}
    return [best, *(judged.get(c, c) for c in further)]


def significance_test(calibration: Calibration, level: float, observed: float) -> Callable[[float], bool]:
    """Whether a ΔC is still significant at `level`, as the `observed` one was."""
    return lambda delta: delta > observed - 1 or calibration.rough_p(delta) <= level


def measured(candidates: list[Candidate], fit: Fit) -> tuple[list[Candidate], Fit]:
    """The significant candidates, which come first, as their joint fit has them."""
    lines = [candidate.line for candidate in candidates if candidate.significant]
    if not lines:
        return candidates, fit
    fit, measures = measure_together(fit, lines)
    pairs = zip(candidates, measures, strict=False)
    joint = [replace(c, joint=own, area_error=_area_error(fit, c.line)) for c, own in pairs]
    moved = {candidate.peak.energy: candidate.energy for candidate in joint}
    every = (*joint, *candidates[len(lines) :])
    return [c if c.on_wing_of is None else replace(c, on_wing_of=moved[c.on_wing_of]) for c in every], fit


def _area_error(fit: Fit, line: Line) -> AreaError | None:
    error = area_error(fit, line.name(line.hypothesis.norm.name))
    return error and replace(error, size=line.hypothesis.polarity * error.size)
