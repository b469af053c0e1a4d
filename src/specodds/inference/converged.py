"""The one policy for a fit to the real data: it converges, or there is no answer."""

import numpy as np

from specodds.arrays import Bools
from specodds.engine.problem import Problem
from specodds.exceptions import UntrustworthyError


def require_converged(problem: Problem, converged: Bools | bool) -> None:
    """Call this after the patient descent of `settle` or a `Refitter`, which also ends at kinks and walls."""
    if not np.all(converged):
        raise UntrustworthyError(
            f"The fit to {problem.segments[0].name} did not converge. The data may not constrain every "
            "parameter: fix or bound some, or choose a simpler model."
        )
