import json

import numpy as np
import pytest
from scipy import optimize, stats
from spectra import CONTINUUM, RESPONSE, observe, search_once

import specodds as so
from specodds.cli import run
from specodds.examples import DEMO

BLANK = so.Spectrum.blank(RESPONSE, exposure=2e4)
POWER_LAW = "powerlaw(PhoIndex=1.8, norm=1e-3)"
EDGES = np.linspace(1, 3, 21)


def simulated(model, seed=1):
    return so.simulate(BLANK, model, seed=seed).select(0.5, 8)


def test_lines_are_accepted_one_by_one_until_none_is_significant():
    data = simulated(
        f"{POWER_LAW} + gaussian(LineE=6.4, Sigma=0, norm=3e-5) + gaussian(LineE=2, Sigma=0, norm=2e-5)"
    )
    found = so.find_lines(data, "powerlaw", compute="p-value", seed=1)
    assert [round(c.energy, 1) for c in found.candidates if c.accepted] == [6.4, 2.0]
    assert found.candidates[2].p_global > 0.00135
    assert found.final["line2.norm"] == pytest.approx(2e-5, rel=0.3)
    assert found.trusted


def test_a_wrong_continuum_is_named_in_the_verdict():
    found = search_once(simulated(f"{POWER_LAW} + bbody(kT=0.6, norm=2e-5)"), "powerlaw", sims=100, seed=1)
    assert not found.trusted
    assert "cannot be trusted" in " ".join(str(found).split()[:80])


def test_a_broad_line_is_found_with_its_width_and_the_widths_add_to_the_trials():
    data = simulated(f"{POWER_LAW} + gaussian(LineE=5, Sigma=0.25, norm=3e-5)")
    broad, listed = (
        search_once(data, "powerlaw", "gaussian", widths=widths, sims=300, seed=1)
        for widths in ((), (0, 0.25))
    )
    width = broad.candidates[0].measures.width
    assert width.value == pytest.approx(0.25, abs=3 * (width.upper - width.lower) / 2)
    assert listed.candidates[0].delta_statistic == pytest.approx(
        broad.candidates[0].delta_statistic, rel=0.05
    )
    narrow = search_once(data, "powerlaw", sims=300, seed=1)
    assert narrow.null.delta.mean() < listed.null.delta.mean() < broad.null.delta.mean()


def test_a_complex_is_searched_over_redshift():
    pair = (
        "gaussian(LineE=fixed(6.7), Sigma=fixed(0.01), norm={}, Redshift={z}) "
        "+ gaussian(LineE=fixed(1.86), Sigma=fixed(0.01), norm={}, Redshift={z})"
    )
    data = simulated(f"{POWER_LAW} + {pair.format(1e-5, 2e-5, z=0.2)}")
    best = search_once(data, "powerlaw", pair.format(1, 2, z="uniform(0, 0.5)"), sims=100, seed=1).candidates[
        0
    ]
    assert best.measures.position.value == pytest.approx(0.2, abs=0.01)
    assert best.energy == pytest.approx(6.7 / 1.2, abs=0.05)
    assert best.norm == pytest.approx(1e-5, rel=0.4)


def test_a_complex_is_searched_over_velocity():
    data = simulated(f"{POWER_LAW} + gaussian(LineE={6.7 * np.sqrt(1.1 / 0.9)}, Sigma=0.01, norm=2e-5)")
    found = search_once(
        data, "powerlaw", "gaussian(LineE=fixed(6.7), Sigma=fixed(0.01))", velocity=(-60_000, 0), sims=50
    )
    assert found.candidates[0].measures.velocity.value == pytest.approx(-29_979, abs=1500)


def test_an_absorption_line_leaves_counts_in_every_bin():
    data = simulated("gabs(LineE=3, Sigma=0.03, Strength=0.5)*powerlaw(PhoIndex=1.8, norm=1e-4)")
    found = search_once(data, "powerlaw", kind="both", sims=200, seed=1)
    best = found.candidates[0]
    assert best.energy == pytest.approx(3, abs=0.04)
    assert best.norm < 0
    assert found.hypothesis.added_to(found.continuum.problem).predict(best.peak.x[None]).min() >= 0
    assert found.null.failed == 0


def test_a_candidates_intervals_are_the_profile_intervals():
    data = observe(3, 5000, line=120)
    measures = search_once(data, CONTINUUM, "gaussian(Sigma=fixed(0.02))", sims=1).candidates[0].measures
    fit = so.fit(data, "tbabs*(powerlaw + gaussian(LineE=3, Sigma=fixed(0.02)))")
    errors = fit.errors(method="projection", equivalent_width="gaussian")
    names = "LineE", "gaussian.norm", "equivalent width of gaussian"
    for interval, name in zip(
        (measures.energy, measures.flux, measures.equivalent_width), names, strict=True
    ):
        expected = errors[name]
        assert interval[1:] == pytest.approx(
            (expected.lower, expected.upper), abs=0.03 * (expected.upper - expected.lower)
        )
    assert measures.equivalent_width.value == pytest.approx(fit.equivalent_width("gaussian"), rel=0.01)


def test_bounds_and_limits_match_their_closed_forms():
    counts = np.random.default_rng(2).poisson(2500, 20)
    data = so.Spectrum.from_arrays(counts, e_lo=EDGES[:-1], e_hi=EDGES[1:])
    limits = so.find_lines(data, "polynomial(0, c0=fixed(25000))", compute="limits", seed=1).limits[0]

    def bound(count):
        best = stats.poisson.logpmf(count, max(count, 2500))
        return optimize.brentq(
            lambda a: 2 * (best - stats.poisson.logpmf(count, 2500 + a)) - 2.7055, max(count - 2500, 0), 1000
        )

    assert limits.upper_bound == pytest.approx([bound(count) for count in counts], rel=0.01)
    needed = stats.poisson.isf(0.00135 / 20, 2500)
    limit = optimize.brentq(lambda a: stats.poisson.sf(needed, 2500 + a) - 0.9, 0, 1000)
    assert limits.upper_limit == pytest.approx(np.full(20, limit), rel=0.04)


def test_the_default_run_gives_all_four_answers(capsys, tmp_path):
    assert (
        run(
            [
                "lines",
                str(DEMO),
                "--model",
                "tbabs*powerlaw",
                "--range",
                "0.5:8",
                "--seed",
                "1",
                "--json",
                "--plot",
                str(tmp_path / "l.pdf"),
            ]
        )
        == 0
    )
    printed = json.loads(capsys.readouterr().out)
    best = printed["candidates"][0]
    assert best["energy"] == pytest.approx(6.4, abs=0.05)
    assert best["p_global_error"] <= 0.1 * best["p_global"] < 1e-4
    assert printed["ppp"] == pytest.approx(best["p_global"], rel=0.45)
    assert printed["log_bayes_factor"] > np.log(10)
    assert np.all(np.array(printed["limits"][0]["upper_limit"]) > 0)
    assert f"{printed['simulations']:,} spectra" in printed["paragraph"]


def test_the_clusters_line_is_its_only_one(shared):
    folder = shared / "asca-a2029"
    data = so.load(folder / "sis0.pha", rmf=folder / "sis0.rmf", arf=folder / "sis0.arf").select(3.5, 9)
    found = so.find_lines(data, "powerlaw", compute="p-value", seed=1)
    assert [round(c.energy, 1) for c in found.candidates if c.accepted and c.on_wing_of is None] == [6.2]


def test_circinus_iron_lines_come_first(shared):
    folder = shared / "xmm-circinus"
    data = so.load(
        folder / "pn_spec.fits", rmf=folder / "pn.rmf", arf=folder / "pn.arf", bkg=folder / "pn_backspec.fits"
    )
    found = so.find_lines(data.select(5, 9), "powerlaw", compute="p-value", sims=200, seed=1, max_lines=3)
    assert [c.energy for c in found.candidates[:2]] == pytest.approx([6.42, 7.05], abs=0.04)
    assert all(c.on_wing_of for c in found.candidates[2:] if 6.0 < c.energy < 7.3)
    assert found.candidates[1].on_wing_of is None
