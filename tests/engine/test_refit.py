import numpy as np
import pytest
from scipy.linalg import qr

import specodds as so
from specodds.data import ccd_response
from specodds.engine.analysis import Analysis
from specodds.engine.optimiser import holding, minimise
from specodds.engine.reduction import _TOLERANCE, _pivoted_qr
from specodds.engine.refit import Refitter


@pytest.mark.parametrize(
    "line",
    ["gaussian(Sigma=free(0.1, 0, 0.3))", "gsmooth(Sig_6keV=free(0.1, 0, 0.3))*gaussian(Sigma=fixed(0))"],
)
def test_an_end_at_which_a_line_has_no_width_does_not_rest_on_the_reduced_basis(shared, line):
    """The ends are those of the full model. In the reduced basis alone, the lower one lay at ΔC = 2.4."""
    data = so.load(shared / "chandra-3c273" / "3c273.pi").select(0.5, 7)
    found = so.find_lines(data, "powerlaw", line, sims=50, seed=1, workers=1, compute="p-value", max_lines=1)
    assert found.candidates[0].measures.norm == pytest.approx((2.291e-6, 1.282e-6, 4.431e-6), rel=5e-3)


@pytest.mark.parametrize("size", [1.0, 1e3, 1e6])
def test_the_basis_spans_all_columns_with_as_few_as_lapack_takes(size):
    matrix = size * np.geomspace(0.3, 10, 300) ** -np.linspace(1, 3, 60)[:, None]
    chosen, _ = _pivoted_qr(matrix, 50)
    basis = qr(matrix[:, chosen], mode="economic")[0]
    assert np.linalg.norm(matrix - basis @ (basis.T @ matrix), axis=0).max() < 1.1 * _TOLERANCE
    assert len(chosen) == np.sum(np.abs(np.diag(qr(matrix, mode="r", pivoting=True)[0])) > _TOLERANCE)
    assert len(_pivoted_qr(1e30 * matrix, 50)[0]) < 15


def test_ten_free_lines_leave_the_continuum_its_small_basis_and_may_go_anywhere():
    energies = np.linspace(1, 7, 10)
    lines = " + ".join(f"gaussian(LineE={energy:g}, Sigma=0.02, norm=1e-4)" for energy in energies)
    model = f"tbabs(nH=0.3)*(powerlaw(PhoIndex=1.8, norm=1e-2) + {lines})"
    data = so.simulate(so.Spectrum.blank(ccd_response(), exposure=1e5), model, seed=1).select(0.5, 8)
    problem = Analysis.of(data, model).problem
    start = problem.layout.start
    refitter = Refitter.around(problem, start)
    assert refitter.reduced.segments[0].folds[0].matrix.shape[0] < 25
    x = np.tile(start, (3, 1))
    x[1:, problem.layout.columns_with("location")] += [[0.01], [0.3]]
    whole, apart = problem.curvature(x), refitter.reduced.curvature(x)
    np.testing.assert_allclose(apart.value[:2], whole.value[:2], atol=0.005)
    np.testing.assert_allclose(refitter.value(x), whole.value, atol=0.005)
    sigma = np.diag(whole.fisher[0]) ** -0.5
    np.testing.assert_allclose(apart.gradient[0] * sigma, whole.gradient[0] * sigma, atol=0.005)
    np.testing.assert_allclose((apart.fisher[0] - whole.fisher[0]) * np.outer(sigma, sigma), 0, atol=1e-3)


def test_a_tied_line_follows_its_leader_out_of_the_basis():
    tied = 'gaussian(LineE=tied("gaussian_1.LineE", factor=1.1), Sigma=fixed(0.02), norm=1e-4)'
    model = f"powerlaw(PhoIndex=1.8, norm=1e-2) + gaussian(LineE=3, Sigma=fixed(0.02), norm=1e-4) + {tied}"
    data = so.simulate(so.Spectrum.blank(ccd_response(), exposure=1e5), model, seed=1).select(0.5, 8)
    problem = Analysis.of(data, model).problem
    x = problem.layout.start.copy()
    reduced = Refitter.around(problem, x).reduced
    x[problem.layout.columns_with("location")] = 5.0
    assert reduced.value(x[None]) == pytest.approx(problem.value(x[None]), abs=0.005)


def test_a_basis_along_held_temperatures_gives_the_full_minima_between_them():
    model = "tbabs(nH=0.3)*(powerlaw(PhoIndex=1.8, norm=1e-2) + bbody(kT=0.5, norm=1e-5))"
    data = so.simulate(so.Spectrum.blank(ccd_response(), exposure=1e5), model, seed=1).select(0.5, 8)
    problem = Analysis.of(data, model).problem
    held = [problem.layout.names.index("bbody.kT")]
    starts = np.tile(problem.layout.start, (21, 1))
    starts[:, held[0]] = np.geomspace(0.1, 5, len(starts))
    bounds = holding(problem.layout, starts, held)
    whole = minimise(problem, starts, bounds=bounds, tolerance=1e-4)
    refitter = Refitter.along(problem, whole.x[::2], held)
    assert refitter.reduced.segments[0].folds[0].matrix.shape[0] < 60
    quick = minimise(refitter.reduced, starts, bounds=bounds, tolerance=1e-4)
    np.testing.assert_allclose(quick.value, whole.value, atol=0.01)
