"""A constrained nuisance parameter, in a linear model with normal errors, where all is known exactly."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chi2, kstest

from specodds import Spectrum
from specodds.engine.analysis import Analysis
from specodds.engine.optimiser import PRECISE, holding, minimise
from specodds.engine.penalties import NormalConstraints
from specodds.engine.refit import Refitter

EDGES = np.linspace(1, 7, 13)
DESIGN = np.column_stack([np.diff(EDGES), np.diff(EDGES**2) / 2])
TRUTH, NOISE, MEASURED, SIGMA = np.array([40.0, 3.0]), 2.0, 3.4, 0.5
COVARIANCE = np.linalg.inv(DESIGN.T @ DESIGN / NOISE**2 + np.diag([0, SIGMA**-2]))
Y = DESIGN @ TRUTH + NOISE * np.random.default_rng(0).normal(size=12)


@pytest.fixture(scope="module")
def problem():
    data = Spectrum.from_arrays(Y, errors=np.full(12, NOISE), e_lo=EDGES[:-1], e_hi=EDGES[1:])
    constraint = NormalConstraints(np.array([1]), np.array([MEASURED]), np.array([SIGMA]))
    return Analysis.of(data, "polynomial(1)", "chi2").problem.penalised(constraint)


def test_the_fit_weighs_the_measurement_with_the_spectrum(problem):
    best = COVARIANCE @ (DESIGN.T @ Y / NOISE**2 + [0, MEASURED / SIGMA**2])
    found = minimise(problem, TRUTH[None], tolerance=PRECISE)
    np.testing.assert_allclose(found.x[0], best, rtol=1e-5)
    np.testing.assert_allclose(np.linalg.inv(problem.curvature(found.x).fisher[0]), COVARIANCE)
    penalty = problem.value(best[None]) - replace(problem, penalties=()).value(best[None])
    assert penalty[0] == pytest.approx(((best[1] - MEASURED) / SIGMA) ** 2)
    assert problem.value(TRUTH[None], problem.expected_at(TRUTH))[0] == pytest.approx(0, abs=1e-12)


def test_simulations_draw_the_measurement_anew(problem):
    """Were it kept, the estimates would be biased and scatter too little, and neither χ² would hold."""
    count, refit = 4000, Refitter.around(problem, TRUTH.copy())
    starts = np.tile(TRUTH, (count, 1))
    source = problem.predict(starts)[:, 0]
    observations = problem.draw(np.random.default_rng(1), source, problem.background(TRUTH), TRUTH)
    free, held = (
        refit(starts, observations),
        refit(starts, observations, bounds=holding(problem.layout, starts, [0])),
    )
    errors = np.sqrt(np.diag(COVARIANCE))
    np.testing.assert_allclose((free.x.mean(axis=0) - TRUTH) / errors, 0, atol=4 / np.sqrt(count))
    np.testing.assert_allclose(free.x.std(axis=0), errors, rtol=4 / np.sqrt(2 * count))
    assert kstest(free.value, chi2(12 + 1 - 2).cdf).pvalue > 1e-3
    assert kstest(held.value - free.value, chi2(1).cdf).pvalue > 1e-3
