"""Searches for factors: cyclotron lines, edges, tables and users' functions."""

import json

import numpy as np
import pytest
from absorber_table import write_absorber
from scipy.special import logsumexp

import specodds as so
from specodds.data import ccd_response
from specodds.models import multiplicative, parse, uniform

RESPONSE = ccd_response(energies=100, channels=60, e_min=1.0, e_max=9.0)
FIXED = "powerlaw(PhoIndex=fixed(1.5), norm=fixed(0.01))"
QUICK = {"compute": "p-value", "sims": 30, "sampling": "plain", "alpha": 0.05, "seed": 1, "workers": 1}


def observe(factor="constant(factor=1)", exposure=2e4, seed=3):
    return so.simulate(so.Spectrum.blank(RESPONSE, exposure=exposure), f"{factor}*{FIXED}", seed=seed)


@pytest.mark.parametrize(
    ("line", "truth"),
    [
        ("gabs", "gabs(LineE=5, Sigma=0.8, Strength=1.5)"),
        ("cyclabs", "cyclabs(E0=5, Width0=free(1.2), Depth0=0.8)"),
        ("edge", "edge(edgeE=5, MaxTau=0.6)"),
    ],
)
def test_a_factor_is_measured_as_a_fit_of_its_model_measures_it(line, truth):
    data = observe(truth)
    found = so.find_lines(data, "powerlaw", line, **QUICK)
    best, direct = found.candidates[0], so.fit(data, f"{truth}*powerlaw", workers=1)
    strength = found.to_dict()["strength"]["name"]
    assert best.accepted
    assert found.trusted
    assert not found.candidates[1].significant
    assert found.final.deviance == pytest.approx(direct.deviance, abs=0.02)
    assert best.delta_statistic == pytest.approx(found.continuum.deviance - direct.deviance, rel=0.02)
    assert best.norm == pytest.approx(direct[strength], rel=0.01)
    assert best.energy == pytest.approx(5, abs=0.2)
    assert best.measures.flux is None
    width = best.measures.equivalent_width
    assert width.lower < width.value < width.upper < 0
    assert strength in str(found)
    assert "photons/cm²/s" not in str(found)


def test_a_table_is_found_at_its_velocity(tmp_path):
    table = write_absorber(tmp_path / "wind.fits")
    blueshift = np.sqrt(0.9 / 1.1) - 1
    data = observe(f"{table[:-1]}, column=1e23, Redshift={blueshift})", exposure=1e5)
    best = so.find_lines(data, "powerlaw", table, velocity=(-60_000, 0), **QUICK).candidates[0]
    assert best.accepted
    assert best.measures.velocity.value == pytest.approx(-29_979, abs=1500)
    assert best.energy == pytest.approx(6.7 / (1 + blueshift), abs=0.06)
    assert best.norm == pytest.approx(1e23, rel=0.3)


def test_a_users_factor_may_add_counts():
    @multiplicative(locations=["centre"])
    def hump(energy, centre=3.0, height=0.5):
        return 1 + height * np.exp(-0.5 * ((energy - centre) / 0.2) ** 2)

    data = so.simulate(observe(), hump(centre=4, height=0.4) * parse(FIXED), seed=1)
    found = so.find_lines(data, "powerlaw", hump(centre=uniform(3, 5)), **QUICK, max_lines=1)
    assert found.hypothesis.kind == "emission"
    assert (found.candidates[0].energy, found.candidates[0].norm) == pytest.approx((4, 0.4), abs=0.1)


def edge_deviances(data, energies, depths):
    """On the fixed continuum, by the plain model."""
    fit = so.fit(data, f"edge*{FIXED}", workers=1)
    grid = np.stack(np.meshgrid(energies, depths, indexing="ij"), axis=-1)
    return fit.problem.value(grid.reshape(-1, 2)).reshape(grid.shape[:2])


def test_the_bayes_factor_of_an_edge_agrees_with_quadrature():
    data = observe("edge(edgeE=4, MaxTau=0.12)")
    line = "edge(edgeE=uniform(3, 6), MaxTau=uniform(0, 1))"
    found = so.find_lines(data, FIXED, line, compute="bayes", seed=1, workers=1)
    middles = (np.arange(120) + 0.5) / 120
    gains = found.continuum.deviance - edge_deviances(data, 3 + 3 * middles, middles)
    exact = logsumexp(gains / 2) - np.log(gains.size)
    assert found.log_bayes_factor == pytest.approx(exact, abs=0.02 + 3 * found.log_bayes_factor_error)


def test_limits_are_on_the_strength():
    data = observe(exposure=500)
    found = so.find_lines(data, FIXED, "edge(edgeE=fixed(4))", compute="limits", seed=1, workers=1)
    (limits,) = found.limits
    depths = np.linspace(0, 3, 3001)
    rise = edge_deviances(data, [4.0], depths)[0]
    assert limits.upper_bound[0] == pytest.approx(depths[rise < rise.min() + 2.7055].max(), rel=0.01)
    assert limits.upper_limit[0] > limits.upper_bound[0]
    assert limits.equivalent_width_bound[0] < 0
    assert json.loads(found.to_json())["limits"][0]["quantity"] == "strength"
    assert "in MaxTau" in str(found)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gabs(Sigma=fixed(0))", "no width"),
        ("gabs(Strength=fixed(1))", "no free strength"),
        ("cyclabs(Depth2=fixed(1))", "does not fade away"),
        ("smedge", "width is free as well"),
    ],
)
def test_a_factor_that_cannot_be_searched_for_is_refused(line, message):
    with pytest.raises(so.InputError, match=message):
        so.find_lines(observe(), "powerlaw", line, **QUICK)


def test_the_logarithm_of_a_column_is_no_strength(tmp_path):
    table = write_absorber(tmp_path / "wind.fits", (21.0, 22.0, 23.0, 24.0))
    with pytest.raises(so.InputError, match="partcov"):
        so.find_lines(observe(), "powerlaw", table, velocity=(-60_000, 0), **QUICK)


@pytest.mark.parametrize(("lowest", "doubted"), [(1.52, True), (0, False)])
def test_a_broad_line_that_drives_the_continuum_to_a_bound_is_doubted(lowest, doubted):
    data = observe("gabs(LineE=6.5, Sigma=1.2, Strength=3)", exposure=5e3)
    found = so.find_lines(data, f"powerlaw(PhoIndex=free(2, {lowest}, 4))", "gabs", max_lines=1, **QUICK)
    assert not found.continuum.on_bound
    assert ("continuum_on_bound" in [doubt.code for doubt in found.doubts]) == doubted
    assert ("reaches a bound" in found.paragraph) == doubted
