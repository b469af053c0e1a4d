"""The bounded step, folding, the reduced problem, seeded blocks and tail probabilities."""

import numpy as np
import pytest
from engine.spectra import expected, on_ccd
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear
from scipy.sparse import csr_array
from scipy.stats import norm

from specodds import InputError, fit
from specodds.engine.bounded_step import bounded_step, step_workspace
from specodds.engine.optimiser import PRECISE, minimise
from specodds.engine.parallel import Runner
from specodds.engine.refit import Refitter
from specodds.inference.p_values import one_sided_sigma, simulated_p_value
from specodds.instrument.matrix import SparseMatrix

SEEDS = st.integers(0, 2**32)


@given(SEEDS, st.integers(1, 7))
def test_bounded_step_is_scipys_at_any_scale(seed, size):
    rng = np.random.default_rng(seed)
    design, target = rng.normal(size=(size + 2, size)), rng.normal(0, 3, size + 2)
    lower, upper = -rng.choice([0, 0.3, np.inf], size), rng.choice([0.1, 1, np.inf], size)
    right = lsq_linear(design, target, (lower, upper), method="bvls", tol=1e-14)
    units, step = 10 ** rng.uniform(-20, 20, size), np.empty(size)
    design /= units
    quadratic = -design.T @ target, design.T @ design
    fall = bounded_step(size, *quadratic, lower * units, upper * units, 0.0, step, step_workspace(size))
    assert_allclose(step / units, right.x, atol=1e-6)
    assert fall == pytest.approx(target @ target - 2 * right.cost, abs=1e-7)


@given(SEEDS, st.sampled_from([0.05, 0.9]), st.sampled_from([1, 30]), st.booleans(), st.booleans())
def test_folding_is_a_matrix_product(seed, density, rows, windowed, add):
    rng = np.random.default_rng(seed)
    dense = rng.random((30, 17)) * (rng.random((30, 17)) < density)
    photons = rng.normal(size=(rows, 2, 5 if windowed else 30))
    starts = rng.integers(0, 26, rows) if windowed else None
    right = photons @ (dense[starts[:, None] + np.arange(5)] if windowed else dense)
    out = np.ones((rows, 2, 17))
    SparseMatrix(csr_array(dense)).apply(photons, starts, out, add)
    assert_allclose(out, right + add, atol=1e-12)


@pytest.mark.parametrize(("column", "brightness"), [(0.3, 5e-5), (0.0, 1e-3), (0.3, 0.3)])
def test_reduced_refits_are_the_full_ones(column, brightness):
    rng = np.random.default_rng(0)
    source = expected("tbabs*powerlaw", [column, 1.8, brightness])
    best = fit(on_ccd(rng.poisson(source)), "tbabs*powerlaw")
    refitter = Refitter.around(best.problem, best.x)
    assert refitter.reduced.segments[0].folds[0].matrix.shape[0] <= 50
    observations = best.problem.draw(rng, np.tile(source, (100, 1)), 0 * source)
    starts = np.tile(best.x, (100, 1))
    quick, full = (
        refitter(starts, observations),
        minimise(best.problem, starts, observations, tolerance=PRECISE),
    )
    assert not quick.failed.any()
    assert_allclose(quick.value, full.value, atol=0.01)
    far = best.x + np.array([[5, 3, 0]])
    assert refitter.value(far) == pytest.approx(best.problem.value(far), abs=0.01)


def uniforms(seed, workers, purpose="test"):
    blocks = Runner.of(seed, workers).simulate(purpose, lambda rng, count: rng.random(count), 1003, 50)
    return np.concatenate(list(blocks))


def test_one_seed_gives_one_result_with_any_workers():
    alone = uniforms(5, 1)
    assert len(set(alone)) == 1003
    for workers in (2, 7):
        assert_array_equal(uniforms(5, workers), alone)
    assert set(alone).isdisjoint([*uniforms(6, 1), *uniforms(5, 1, "other")])


@pytest.mark.parametrize(("seed", "workers"), [(-1, 1), (0.5, 1), (1, 0)])
def test_a_bad_seed_or_number_of_workers_is_refused(seed, workers):
    with pytest.raises(InputError, match="whole number"):
        Runner.of(seed, workers)


def test_tail_probabilities():
    assert simulated_p_value(np.arange(99.0), 90.0) == pytest.approx((0.1, np.sqrt(0.09 / 99)))
    assert one_sided_sigma(norm.logsf(50)) == pytest.approx(50)
    assert one_sided_sigma(np.log(0.9)) == 0
