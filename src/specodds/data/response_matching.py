"""Finding a spectrum's RMF and ARF among many, by the detector, arm and order in their headers."""

import os
from collections.abc import Sequence

from specodds.data.detectors import Detector
from specodds.data.file_names import matching_files
from specodds.data.ogip_response import Candidate, candidates_in
from specodds.exceptions import InputError
from specodds.files import StrPath

Names = StrPath | Sequence[StrPath]


def response_files(responses: Names) -> list[str]:
    patterns = [responses] if isinstance(responses, str | os.PathLike) else responses
    return list(dict.fromkeys(name for pattern in patterns for name in matching_files(os.fspath(pattern))))


def matched_responses(name: str, detector: Detector, responses: Names) -> tuple[str, str]:
    """The RMF, and the ARF or "none" if the RMF holds the area."""
    if detector.name is None and detector.order is None:
        raise InputError(
            f"{name} does not say which detector or order it is from, so --responses cannot be matched. "
            "Pass --rmf and --arf."
        )
    candidates = [each for file in response_files(responses) for each in candidates_in(file)]
    rmf = _best(name, detector, "RMF", [each for each in candidates if each.is_matrix])
    if rmf.holds_area:
        return rmf.name, "none"
    return rmf.name, _best(name, detector, "ARF", [each for each in candidates if not each.is_matrix]).name


def _best(name: str, detector: Detector, kind: str, candidates: list[Candidate]) -> Candidate:
    """A redistribution made for the grating's other side serves if this side has none."""
    unsigned = [each for each in candidates if _agree(detector[:-1], each.detector[:-1])]
    suited = [each for each in unsigned if _agree([detector.side], [each.detector.side])]
    suited = suited or [each for each in unsigned if not each.holds_area]
    if len(suited) == 1:
        return suited[0]
    if suited:
        raise InputError(
            f"{suited[0].name} and {suited[1].name} are both an {kind} for {name} ({detector}). "
            "Leave one out of --responses."
        )
    offered = "; ".join(sorted({str(each.detector) for each in candidates})) or "none"
    raise InputError(
        f"--responses has no {kind} for {name} ({detector}). Its {kind}s are for: {offered}. "
        "Add the file, or leave this spectrum out."
    )


def _agree(wanted: Sequence[object], stated: Sequence[object]) -> bool:
    """A file must state all that the spectrum does."""
    return all(own is None or own == other for own, other in zip(wanted, stated, strict=True))
