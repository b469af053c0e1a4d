"""What a reader is told about intervals: doubts, each with its remedy, and remarks on the methods."""

import math
from collections.abc import Iterator, Mapping

from specodds.frequentist.intervals.behaviour import Regime
from specodds.frequentist.intervals.result import Interval
from specodds.inference.doubts import Doubt

_LEAST_TAIL = 10  # simulations beyond a level
_REASONS = {
    "feature_may_be_absent": (
        "a feature that may be absent has no meaningful energy or width. To bound its strength, fix them "
        "at known values, as in LineE=fixed(6.7), Sigma=fixed(0); or test for it with `specodds lines` or "
        "`specodds compare`."
    ),
    "feature_may_be_elsewhere": (
        "the data do not settle where the feature is. If that is known, fix its energy, as in "
        "LineE=fixed(6.7); `specodds lines` tests whether a line is there at all. --method neyman searches "
        "every simulated spectrum, which can take many minutes."
    ),
    "unconverged_interval": (
        "fits at its ends did not converge. Fix or bound the parameters that the data do not constrain."
    ),
    "level_beyond_simulations": (
        "its threshold must be simulated, which at this level takes {least:,} spectra or more. Give --sims "
        "{least}, or lower the level."
    ),
    "others_held": (
        "the other parameters were held, so it is too narrow where they correlate. Leave --method out to "
        "refit them."
    ),
    "method_does_not_hold": "{method} may not cover at its level here. Leave --method out for one that does.",
}
LOCAL_DOUBTS = frozenset(_REASONS)
"""The codes that touch only the intervals that are not `reliable`."""


def least_simulations(tail: float) -> int:
    return max(math.ceil(_LEAST_TAIL / tail - 1e-6), 100)


def doubt_about(regime: Regime, asked: str, covers: bool, converged: bool, simulations: int) -> str:
    """The code for one interval, or none. `asked` is the method that the user asked for."""
    if covers and converged:
        return "bent_profile" if regime == Regime.BENT and not simulations else ""
    if regime == Regime.UNDEFINED:
        return "feature_may_be_absent"
    if regime == Regime.RIVALLED and not covers:
        return "feature_may_be_elsewhere"
    if not converged:
        return "unconverged_interval"
    return {"auto": "level_beyond_simulations", "uncertainty": "others_held"}.get(
        asked, "method_does_not_hold"
    )


def doubts_about(intervals: Mapping[str, Interval], method: str, level: float) -> Iterator[Doubt]:
    """One for each code that the intervals have."""
    least, names = least_simulations(1 - level), _names_by(intervals, "doubt")
    for code, these in names.items():
        if code in _REASONS:
            reason = _REASONS[code].format(least=least, method=intervals[these[0]].method)
            yield Doubt(
                code, f"Do not rely on the interval of {', '.join(these)}: {reason}", disqualifies=True
            )
    if bent := names.get("bent_profile"):
        remedy = f"Give --sims {least}" if method == "auto" else "Leave --method out"
        yield Doubt(
            "bent_profile",
            f"The model is far from linear over the interval of {', '.join(bent)}, which may cover a few "
            f"points below its level. {remedy} to simulate the threshold.",
        )


def remarks_on(intervals: Mapping[str, Interval], method: str, improvement: float) -> Iterator[str]:
    if improvement > 0:
        yield (
            f"The search met a minimum that is lower by {improvement:.3g}, adopted it and started again. "
            "The values here are those of the new best fit."
        )
    if len({interval.reliable for interval in intervals.values()}) > 1:
        yield "For a result that is trusted as a whole, ask for the unmarked ones alone with --parameter."
    if sharing := _names_by(intervals, "objection"):
        yield " ".join(_sentence(names, objection) for objection, names in sharing.items())
    mended = {name: i for name, i in intervals.items() if i.method == "neyman"}
    if method == "auto" and mended:
        simulated = [name for name, interval in mended.items() if interval.simulations]
        how = "simulated" if simulated else "computed"
        if 0 < len(simulated) < len(mended):
            how = f"simulated for {', '.join(simulated)} and computed for the rest"
        yield (
            "Where the method is neyman, a fixed Δstatistic may not cover at its level, so the threshold was "
            f"{how}: the Neyman construction of Feldman and Cousins."
        )


def _names_by(intervals: Mapping[str, Interval], field: str) -> dict[str, list[str]]:
    """The intervals that share each text of a field."""
    names: dict[str, list[str]] = {}
    for name, interval in intervals.items():
        if text := getattr(interval, field):
            names.setdefault(text, []).append(name)
    return names


def _sentence(names: list[str], objection: str) -> str:
    if len(names) == 1:
        return f"{names[0]} {objection}."
    return f"Each of {', '.join(names[:-1])} and {names[-1]} {objection}."
