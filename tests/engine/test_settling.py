import numpy as np

import specodds as so
from specodds.engine.analysis import Analysis
from specodds.engine.optimiser import QUICK, minimise
from specodds.engine.settling import settle


def test_a_narrow_valley_is_followed_to_its_floor(shared):
    """A power law, fitted as the scattered part of an ever cooler and brighter disc."""
    blank = so.load(shared / "chandra-3c186" / "9774.pi", bkg="none")
    data = so.simulate(blank, "powerlaw(PhoIndex=1.7, norm=4e-5)", seed=4).select(0.5, 7)
    problem = Analysis.of(data, "simpl*diskbb").problem
    starts = np.array([[1.7, 2.5e-2, 0.046, 2.8e4], [1.7, 2e-5, 0.025, 4e8], [1.7, 7e-7, 0.021, 1.7e10]])
    found = settle(problem, starts, problem.observed, tolerance=QUICK)
    assert found.converged.all()
    assert np.ptp(found.value) < 0.05


def test_a_thick_partial_coverer_is_reached_in_few_steps(shared):
    """The norm grows as the uncovered share shrinks, here ten-thousandfold."""
    blank = so.load(shared / "chandra-3c186" / "9774.pi", bkg="none").select(0.5, 7)
    problem = Analysis.of(blank, "pcfabs*powerlaw").problem
    truth = np.array([900, 1 - 1e-6, 1.8, 3e3])
    found = minimise(problem, np.array([[250, 0.99, 1.8, 0.3]]), problem.expected_at(truth), steps=60)
    assert found.converged.all()
    assert found.value[0] < 0.01


def test_a_fit_finds_the_temperatures_at_which_two_continua_do_best(shared):
    """With both near 0.2 keV, these data have another minimum, which is higher by 9.5."""
    blank = so.load(shared / "chandra-3c186" / "9774.pi", bkg="none")
    truth = "tbabs(nH=0.053546576)*(bremss(kT=0.34257206, norm=1e-4) + bbody(kT=0.12101208, norm=1e-6))"
    data = so.simulate(blank, f"constant(factor=103.84518)*{truth}", seed=238).select(0.5, 7)
    fit = so.fit(data, "tbabs*(bremss + bbody)")
    from_truth = minimise(fit.problem, np.array([[0.054, 0.34, 1e-2, 0.12, 1e-4]]))
    assert fit.deviance < from_truth.value[0] + 0.01
