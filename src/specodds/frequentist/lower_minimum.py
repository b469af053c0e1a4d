"""A search around a best fit may meet a better one. It is adopted, and the search starts again."""

from collections.abc import Callable
from typing import TypeVar

from specodds.engine.blas import single_threaded_blas
from specodds.exceptions import UntrustworthyError
from specodds.frequentist.refitting import allowing_background_lines
from specodds.inference.minimum import AnyMinimum, LowerMinimum

_RESTARTS = 20
_Result = TypeVar("_Result")


def adopting_lower_minima(fit: AnyMinimum, search: Callable[[AnyMinimum, float], _Result]) -> _Result:
    """`search(best, improvement)`, from the first fit that it does not undercut. Such a search measures the
    model's lines, so the background may hold them too."""
    with single_threaded_blas():
        best = fit = allowing_background_lines(fit)
        for _ in range(_RESTARTS):
            try:
                return search(best, fit.deviance - best.deviance)
            except LowerMinimum as lower:
                best = fit.restarted(lower.x[None])
    raise UntrustworthyError(
        f"The search met a lower minimum {_RESTARTS} times over, so the best fit is not known. Fix or "
        "bound the parameters that the data do not constrain."
    )
