"""Calorimeters and gratings, whose lines are far narrower than any even lattice of trial energies."""

import numpy as np
import pytest
from scipy.special import logsumexp, xlogy

import specodds as so
from specodds.data import calorimeter_response, ccd_response, grating_response
from specodds.engine import coarse
from specodds.engine.parallel import Runner
from specodds.inference.null_sample import simulate_ratio
from specodds.lines import local_fit, strengths
from specodds.lines.hypothesis import Hypothesis
from specodds.lines.search import Search

MODEL = "tbabs*powerlaw"
CONTINUUM = "powerlaw(PhoIndex=1.8, norm=0.01)"


def observe(response, model, exposure=1e5, background=None, seed=1):
    off = None if background is None else np.random.default_rng(0).poisson(background, response.channels)
    empty = np.zeros(response.channels)
    template = so.Spectrum.from_arrays(empty, response=response, exposure=exposure, background=off)
    return so.simulate(template, model, seed=seed)


def search_in(data, kind="emission"):
    fit = so.fit(data, MODEL)
    return Search.of(Hypothesis.of(fit.analysis, None, kind), fit.problem, fit.x)


@pytest.fixture(scope="module")
def calorimeter():
    return calorimeter_response(channels=12_000, e_min=2, e_max=8, tail=80)


@pytest.mark.parametrize("response", [calorimeter_response(channels=4000, e_max=2.3), grating_response()])
def test_a_line_keeps_its_counts_and_energy(response):
    row = response.channels // 2
    counts = response.fold(np.arange(response.channels) == row)
    assert counts.sum() == pytest.approx(response.area[row], rel=1e-5)
    assert response.channel_lo[counts.argmax()] == pytest.approx(response.energy_lo[row])


@pytest.mark.parametrize(
    ("feature", "truth", "energy"),
    [
        (
            "powerlaw + gaussian(Sigma=fixed(0))",
            "{} + gaussian(LineE=5.4321, Sigma=0, norm=5e-6)",
            "gaussian.LineE",
        ),
        ("powerlaw + gaussian", "{} + gaussian(LineE=5.4321, Sigma=0.004, norm=8e-6)", "gaussian.LineE"),
    ],
)
def test_a_fit_finds_a_faint_narrow_line_unaided(calorimeter, feature, truth, energy):
    data = observe(calorimeter, truth.format(CONTINUUM), background=0.05)
    assert so.fit(data, feature)[energy] == pytest.approx(5.4321, abs=0.004)


@pytest.mark.parametrize("stat", ["cstat", "wstat", "chi2gehrels"])
def test_the_way_through_coarse_stand_ins_ends_at_the_same_fit(calorimeter, stat, monkeypatch):
    data = observe(calorimeter, f"tbabs(nH=2)*{CONTINUUM}", background=1)
    assert (
        coarse.stand_ins((quick := so.fit(data, MODEL, stat=stat)).problem, quick.problem.observed)[0].bins
        < 1100
    )
    monkeypatch.setattr(coarse, "_LARGE", np.inf)
    assert quick.deviance == pytest.approx(so.fit(data, MODEL, stat=stat).deviance, abs=1e-4)


@pytest.mark.parametrize(("exposure", "background"), [(3e3, None), (1e5, None), (1e5, 0.01), (1e5, 1)])
@pytest.mark.parametrize("sign", [1, -1])
def test_local_limits_are_those_of_full_refits(exposure, background, sign, monkeypatch):
    data = observe(grating_response(), f"tbabs(nH=0.5)*{CONTINUUM}", exposure, background).select(1, 3)
    search = search_in(data, "both")
    nodes = np.arange(5, len(search.bank.track), 50)

    def limits():
        bounds = strengths.upper_bounds(search, nodes, sign, 2.706)
        widths = strengths.width_bounds(search, nodes, sign, 2.706, bounds)
        return bounds.norms, widths, strengths.injected_norms(search, nodes, sign, 25.0)

    exact = limits()
    monkeypatch.setattr(strengths, "_AFFORDABLE", 0)
    local = limits()
    assert not np.array_equal(local[0], exact[0])
    np.testing.assert_allclose(local[::2], exact[::2], rtol=0.03)
    np.testing.assert_allclose(local[1], exact[1], rtol=0.04)


def test_long_background_blocks_change_no_search(monkeypatch):
    data = observe(grating_response(), f"tbabs(nH=0.5)*{CONTINUUM}", 2e4, 0.02).select(1, 3)
    searches = [search_in(data)]
    monkeypatch.setattr(local_fit, "_LONG_BLOCK", np.inf)
    searches.append(search_in(data))
    assert len(searches[0].setup.bins) < len(searches[1].setup.bins) / 5
    short, padded = (simulate_ratio(search, Runner(1, 1), "null", 60).delta for search in searches)
    np.testing.assert_allclose(short, padded, atol=0.05)


def test_the_bayes_factor_counts_every_narrow_bump(calorimeter):
    data = observe(calorimeter, f"{CONTINUUM} + gaussian(LineE=5.4321, Sigma=0, norm=3.5e-6)")
    continuum = "powerlaw(PhoIndex=fixed(1.8), norm=fixed(0.01))"
    line = "gaussian(LineE=uniform(2, 8), Sigma=fixed(0), norm=uniform(0, 1e-5))"
    found = so.evidence(data, f"{continuum} + {line}", seed=1)

    binned, null = data.binned, so.fit(data, continuum)
    mean, matrix = null.problem.predict(null.x[None])[0, 0], binned.matrix
    gains = [
        np.add.reduceat(
            xlogy(binned.counts[matrix.indices], 1 + norm * matrix.data / mean[matrix.indices])
            - norm * matrix.data,
            matrix.indptr[:-1],
        )
        for norm in (np.arange(30) + 0.5) / 30 * 1e-5
    ]
    exact = logsumexp(gains) - np.log(np.size(gains))
    without = so.evidence(data, continuum).log_evidence
    assert found.log_evidence - without == pytest.approx(exact, abs=0.05)


@pytest.fixture(scope="module")
def dipped():
    """A dip of 2 eV, as observed, where a lattice's nodes are 12 eV apart."""
    response = calorimeter_response(channels=2000, e_min=4.5, e_max=6.5, tail=20)
    return observe(response, f"gabs(LineE=5.444, Sigma=0.001, Strength=0.004)*{CONTINUUM}", 1.5e6)


@pytest.mark.parametrize("width", ["fixed(0.001)", "free()"])
def test_compare_finds_a_dip_between_the_nodes_of_its_lattice(dipped, width):
    result = so.compare(
        dipped, "powerlaw", f"gabs(Sigma={width})*powerlaw", sims=9, seed=1, compute="p-value"
    )
    placed = so.fit(dipped, f"gabs(LineE=5.444, Sigma={width}, Strength=0.004)*powerlaw")
    assert result.test_statistic == pytest.approx(result.null.deviance - placed.deviance, abs=0.1)
    assert result.alt["LineE"] == pytest.approx(5.444, abs=0.002)
    assert result.p_value == pytest.approx(1 / 10)


def test_a_search_that_misses_the_feature_is_not_trusted(dipped, monkeypatch):
    monkeypatch.setattr("specodds.inference.lattice._LOCATION_NODES", 4)
    monkeypatch.setattr("specodds.inference.lattice._SHARP_PICKS", 0)
    alt = "gabs(Sigma=fixed(0.001))*powerlaw"
    result = so.compare(dipped, "powerlaw", alt, sims=40, seed=1, compute="p-value")
    assert "weak_search" in [doubt.code for doubt in result.doubts]
    assert not result.trusted


@pytest.mark.parametrize("sign", [1, -1])
def test_interpolated_limits_are_those_of_a_refit_at_every_node(sign, monkeypatch):
    data = observe(ccd_response(), f"tbabs(nH=0.5)*{CONTINUUM}", 2e4).select(0.6, 7)
    search = search_in(data, "both")
    nodes = np.arange(len(search.bank.track))

    def limits(size):
        monkeypatch.setattr(strengths, "_WORTH_SKIPPING", size)
        bounds = strengths.upper_bounds(search, nodes, sign, 2.706)
        widths = strengths.width_bounds(search, nodes, sign, 2.706, bounds)
        return bounds.is_refitted, bounds.norms, widths, strengths.injected_norms(search, nodes, sign, 25.0)

    (everywhere, *exact), (sampled, *interpolated) = limits(np.inf), limits(0)
    assert everywhere.all() and sampled.mean() < 0.6
    np.testing.assert_allclose(interpolated, exact, rtol=0.015)
