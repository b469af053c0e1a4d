"""Nested sampling by UltraNest, an optional extra, fed by the batched likelihood."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np

from specodds.arrays import Floats
from specodds.bayes.evidence_methods.outcome import Integral, LogEvidence, doubts_where
from specodds.quiet import without_warnings

MISSING = 'Nested sampling needs UltraNest. In the folder of specodds, run pip install ".[nested]"'

_LIVE_POINTS, _MAX_CALLS = 400, 30_000_000
_REJECTION_CALLS = 150_000  # a parameter; beyond them a region has stalled, and slice sampling takes over
_IMPOSSIBLE = -1e100
_global_state = threading.Lock()


def is_installed() -> bool:
    return find_spec("ultranest") is not None


def nested(integral: Integral) -> LogEvidence:
    if not is_installed():
        return LogEvidence.inapplicable("nested", MISSING)
    density = integral.density
    try:
        run, finished = _run(integral)
    except (AssertionError, ValueError, np.linalg.LinAlgError) as failure:
        return LogEvidence.inapplicable("nested", f"UltraNest failed: {str(failure)[:100]}")
    shortfall = density.log_likelihood(density.best[None])[0] - run["maximum_likelihood"]["logl"]
    doubts = doubts_where(
        (not finished, f"it had not finished after {_MAX_CALLS:,} evaluations"),
        (not run["insertion_order_MWW_test"]["converged"], "new points were not drawn evenly"),
        (shortfall > 2 + density.size / 2, "it missed the highest peak"),
    )
    # UltraNest's bootstrap can fall below the scatter that the information implies.
    error = max(float(run["logzerr"]), float(np.sqrt(max(run["H"], 0) / _LIVE_POINTS)))
    return LogEvidence(float(run["logz"]), error, "nested", doubts)


def _run(integral: Integral) -> tuple[dict[str, Any], bool]:
    density, runner = integral.density, integral.runner

    def log_likelihood(cube: Floats) -> Floats:
        values = density.log_likelihood(density.to_x(density.from_unit(cube)))
        # A slight slope breaks ties, as where a line has no effect: nested sampling cannot cross a plateau.
        tilt = cube.mean(axis=1) - 0.5
        return np.where(values > _IMPOSSIBLE, values + 1e-6 * tilt, _IMPOSSIBLE * (1 - tilt))

    runner.report("nested sampling", 0, 1)
    with _quiet_and_seeded(int(runner.rng("nested sampling").integers(2**32))):
        from ultranest import ReactiveNestedSampler
        from ultranest.mlfriends import MLFriends, RobustEllipsoidRegion
        from ultranest.popstepsampler import PopulationSimpleSliceSampler, generate_mixture_random_direction

        sampler = ReactiveNestedSampler(
            list(density.layout.names), log_likelihood, vectorized=True, ndraw_min=512, ndraw_max=16384
        )
        settings = {
            "min_num_live_points": _LIVE_POINTS,
            "max_num_improvement_loops": 0,
            "show_status": False,
            "viz_callback": False,
            # In many dimensions the default region follows the points too loosely to draw from.
            "region_class": MLFriends if density.size < 8 else RobustEllipsoidRegion,
        }
        run = sampler.run(max_ncalls=_REJECTION_CALLS * density.size, **settings)
        if sampler.ncall < _REJECTION_CALLS * density.size:
            return run, True
        sampler.stepsampler = PopulationSimpleSliceSampler(
            popsize=200, nsteps=2 * density.size, generate_direction=generate_mixture_random_direction
        )
        return sampler.run(max_ncalls=_MAX_CALLS, **settings), sampler.ncall < _MAX_CALLS


@contextmanager
def _quiet_and_seeded(seed: int) -> Iterator[None]:
    """UltraNest draws from NumPy's global generator, and logs to standard output unless it has a handler."""
    logger, handler = logging.getLogger("ultranest"), logging.NullHandler()
    with _global_state, without_warnings():
        state = np.random.get_state()  # noqa: NPY002
        np.random.seed(seed)  # noqa: NPY002
        logger.addHandler(handler)
        try:
            yield
        finally:
            logger.removeHandler(handler)
            np.random.set_state(state)  # noqa: NPY002
