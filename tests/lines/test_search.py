import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from spectra import CONTINUUM, RESPONSE, blended, observe, search_once

import specodds as so
from specodds.examples import DEMO
from specodds.lines.search import Search


def refitted_delta(data, found, energy, sigma=0.02):
    """ΔC by the ordinary fit, which shares nothing with the search but the likelihood."""
    line = f"gaussian(LineE=fixed({energy}), Sigma=fixed({sigma}))"
    stat = found.continuum.statistic.name
    return (
        found.continuum.statistic.value
        - so.fit(data, f"tbabs*(powerlaw + {line})", stat=stat).statistic.value
    )


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([150, 4_000, 500_000]), st.sampled_from([0.0, 0.4]))
def test_the_best_candidate_is_a_true_maximum(seed, counts, nH):
    data = observe(seed, counts, nH=nH)
    found = search_once(data, CONTINUUM, "gaussian(Sigma=fixed(0.02))", sims=1, seed=0)
    best = found.candidates[0]
    assert best.delta_statistic == pytest.approx(refitted_delta(data, found, best.energy), abs=0.01)
    assert best.delta_statistic >= found.scan.delta_statistic.max() - 0.01
    for energy in np.clip(best.energy + np.array([-0.008, 0.008]), 0.51, 7.99):
        assert refitted_delta(data, found, energy) < best.delta_statistic + 0.03


@pytest.mark.parametrize(
    ("counts", "rate", "stat"),
    [
        (100, None, None),
        (200_000, None, None),
        (400, 0.3, None),
        (4000, 4, None),
        (4000, 4, "wstat"),
        (40_000, None, "chi2gehrels"),
    ],
)
def test_the_screen_finds_what_a_refit_at_every_node_finds(counts, rate, stat):
    found = search_once(observe(1, counts, rate=rate), CONTINUUM, stat=stat, sims=1, seed=0)
    search = Search.of(found.hypothesis, found.continuum.problem, found.continuum.x)
    observations = search.null.draw(
        np.random.default_rng(2), np.tile(search.source, (12, 1)), search.background
    )
    fast = search.run(observations)
    slow = [search.scan(3, observation[None])[2].delta.max() for observation in observations]
    assert fast.delta == pytest.approx(slow, abs=0.05)
    assert not fast.failed.any()


@pytest.mark.parametrize(("counts", "rate"), [(200, None), (4000, None), (4000, 0.3), (4000, 10)])
def test_a_search_that_stops_at_a_threshold_detects_the_same_lines(counts, rate):
    found = search_once(observe(1, counts, rate=rate), CONTINUUM, sims=1, seed=0)
    search = Search.of(found.hypothesis, found.continuum.problem, found.continuum.x)
    nodes = np.arange(len(search.bank.track))
    profiles = search.hypothesis.profiles(search.continuum, search.bank.coordinates[nodes])
    lines = 6 * search.norm_errors[nodes, None] * profiles
    observations = search.null.draw(np.random.default_rng(2), search.source + lines, search.background)
    exact, quick = (
        own.run(observations).delta
        for own in (search, replace(search, levels=((20.0, 20.0),), is_shown=False))
    )
    assert 0.2 < np.mean(exact > 20) < 0.95
    assert np.array_equal(exact > 20, quick > 20)


@pytest.mark.parametrize(("counts", "rate"), [(4000, 0.1), (4000, 0.3), (400, 0.3)])
def test_a_background_of_few_counts_leaves_lines_on_their_side_of_a_threshold(counts, rate):
    """Its blocks can have a level of 0, or take up a line, and a climb can run into guarded nodes."""
    found = search_once(observe(1, counts, rate=rate), CONTINUUM, sims=1, seed=0)
    search = Search.of(found.hypothesis, found.continuum.problem, found.continuum.x)
    rng = np.random.default_rng(3)
    nodes = rng.integers(len(search.bank.track), size=3000)
    profiles = search.hypothesis.profiles(search.continuum, search.bank.coordinates[nodes])
    lines = 5.5 * search.norm_errors[nodes, None] * profiles
    observations = search.null.draw(rng, search.source + lines, search.background)
    quick = replace(search, levels=((20.0, 20.0),), is_shown=False).run(observations).delta
    assert np.count_nonzero((search.run(observations).delta > 20) != (quick > 20)) <= 1


def test_a_weak_candidates_intervals_are_those_of_its_own_fit():
    data = observe(1, 20_000, line=40, energy=3)
    best = so.find_lines(data, CONTINUUM, compute="p-value", sims=20, seed=1, workers=1).candidates[0]
    window = f"free({best.energy}, {best.energy - 0.15}, {best.energy + 0.15})"
    fit = so.fit(data, f"tbabs*(powerlaw + gaussian(LineE={window}, Sigma=fixed(0)))")
    errors = fit.errors(method="projection")
    assert not best.significant and best.peak.is_sharp
    for ours, name in ((best.measures.energy, "gaussian.LineE"), (best.measures.norm, "gaussian.norm")):
        ends = errors[name].lower, errors[name].upper
        assert ours[1:] == pytest.approx(ends, abs=0.005 * (ends[1] - ends[0]))


def test_one_seed_gives_one_result_with_any_workers():
    data = observe(3, 2000)
    one, three = (search_once(data, CONTINUUM, sims=1100, seed=7, workers=n) for n in (1, 3))
    assert np.array_equal(one.null.delta, three.null.delta)
    assert one.to_json() == three.to_json()
    assert not np.array_equal(one.null.delta, search_once(data, CONTINUUM, sims=1100, seed=8).null.delta)


def test_p_values_are_uniform_under_the_null():
    p = np.array(
        [
            search_once(
                observe(seed, 1000), "powerlaw(PhoIndex=1.8)*tbabs(nH=fixed(0.2))", sims=19, seed=seed
            )
            .candidates[0]
            .p_global
            for seed in range(60)
        ]
    )
    assert p.mean() == pytest.approx(0.525, abs=3 * 0.29 / np.sqrt(len(p)))


@pytest.mark.parametrize("counts", [60, 5000])
def test_a_line_in_both_regions_is_not_the_sources(counts):
    data = observe(4, 400, rate=0.3, instrumental=counts)
    assert search_once(data, CONTINUUM, sims=200, seed=1).candidates[0].p_global > 0.02
    assert search_once(data.without_background(), CONTINUUM, sims=200, seed=1).candidates[0].p_global < 0.01


def test_a_source_line_is_found_over_a_background():
    best = search_once(observe(5, 400, line=60, rate=0.3), CONTINUUM, sims=300, seed=1).candidates[0]
    assert best.energy == pytest.approx(3.0, abs=0.03)
    assert best.p_global < 0.005


def test_joint_spectra_add_their_evidence():
    first, second = observe(6, 3000, line=40), observe(7, 3000, line=40, rate=0.2)
    alone = [
        search_once(data, CONTINUUM, "gaussian(LineE=fixed(3), Sigma=fixed(0.02))", sims=1)
        for data in (first, second)
    ]
    joint = search_once(
        [first, second], CONTINUUM, "gaussian(Sigma=fixed(0.02))", sims=100, seed=1
    ).candidates[0]
    assert joint.energy == pytest.approx(3.0, abs=0.03)
    assert joint.delta_statistic == pytest.approx(
        sum(one.candidates[0].delta_statistic for one in alone), rel=0.25
    )


def test_bounds_on_the_energy_set_the_window_and_ignored_ranges_are_not_searched():
    data = observe(8, 3000, line=80)
    found = search_once(data, CONTINUUM, "gaussian(LineE=uniform(4, 6), Sigma=fixed(0.02))", sims=1)
    assert (found.scan.energy.min(), found.scan.energy.max()) == pytest.approx((4, 6))
    energies = search_once(data.select((0.5, 2.5), (3.5, 8)), CONTINUUM, sims=1).scan.energy
    assert not ((energies > 2.55) & (energies < 3.45)).any()


def test_a_fixed_line_has_no_trials_factor():
    best = search_once(
        observe(9, 20_000, line=25),
        CONTINUUM,
        "gaussian(LineE=fixed(3), Sigma=fixed(0.02))",
        sims=4000,
        seed=1,
    ).candidates[0]
    assert 0.002 < best.p_local < 0.4
    assert best.p_global == pytest.approx(best.p_local, abs=3.5 * best.p_global_error)


def test_a_spectrum_without_counts_has_no_line():
    empty = so.Spectrum.blank(RESPONSE, exposure=1e4).select(0.5, 8)
    found = search_once(empty, "powerlaw(PhoIndex=fixed(2))", sims=50, seed=1)
    assert found.candidates[0].p_global == 1
    assert str(found).startswith("There is no line")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tbabs", "is no line"),
        ("gaussian(norm=fixed(1))", "no free norm"),
        ("powerlaw(PhoIndex=fixed(1))", "is no line"),
        ("gaussian(LineE=uniform(20, 30))", "outside the selected"),
        ("gaussian(LineE=fixed(30), Sigma=fixed(0))", "gives no counts"),
        ("gaussian + gaussian", "is free as well"),
    ],
)
def test_what_cannot_be_searched_for_is_refused(line, message):
    with pytest.raises(so.InputError, match=message):
        search_once(observe(0, 500), CONTINUUM, line, sims=1)


def test_the_demo_shows_its_line_in_text_json_and_a_plot(tmp_path):
    found = search_once(so.load(DEMO).select(0.5, 8), CONTINUUM, sims=2000, seed=1)
    assert json.loads(found.to_json())["candidates"][0]["energy"] == pytest.approx(6.4, abs=0.05)
    assert "<table>" in found._repr_html_()
    scan_axes = next(ax for ax in found.plot(tmp_path / "demo.png").axes if ax.get_ylabel() == "ΔC")
    assert np.nanmax(scan_axes.lines[0].get_ydata()) == pytest.approx(
        found.candidates[0].delta_statistic, rel=0.05
    )
    with pytest.raises(so.InputError, match="exists"):
        found.plot(tmp_path / "demo.png")


def test_spectra_that_add_up_are_searched_as_their_sum():
    parts = [observe(seed, 3000, line=12, energy=3) for seed in (1, 2, 3)]
    counts = sum(part.source.counts for part in parts)
    options = {"compute": "p-value", "sims": 1500, "max_lines": 1, "seed": 1, "workers": 1}
    joint, whole = (
        so.find_lines(data, CONTINUUM, **options) for data in (parts, parts[0].with_counts(counts))
    )
    assert joint.candidates[0].delta_statistic == pytest.approx(whole.candidates[0].delta_statistic, abs=0.02)
    assert np.median(joint.null.delta) == pytest.approx(np.median(whole.null.delta), abs=0.3)
    assert len(joint.hypothesis.analysis.spectra) == 3


def test_a_further_line_has_the_p_value_of_a_first_search_with_the_other_in_its_model():
    blank = so.Spectrum.blank(RESPONSE, exposure=1e4)
    lines = "gaussian(LineE=2, Sigma=0, norm=2e-4) + gaussian(LineE=5, Sigma=0, norm=1.2e-5)"
    data = so.simulate(blank, f"tbabs(nH=0.2)*(powerlaw(PhoIndex=1.8, norm=2e-3) + {lines})", seed=3).select(
        0.5, 8
    )
    options = {"compute": "p-value", "sims": 1500, "seed": 1, "workers": 1}
    both = so.find_lines(data, CONTINUUM, max_lines=2, **options)
    second = both.candidates[1]
    known = f"gaussian(LineE=fixed({both.candidates[0].peak.energy}), Sigma=fixed(0))"
    alone = so.find_lines(data, f"tbabs*(powerlaw + {known})", max_lines=1, **options).candidates[0]
    assert second.delta_statistic == pytest.approx(alone.delta_statistic, abs=0.02)
    p, exact = second.significance, alone.significance
    assert p.value == pytest.approx(exact.value, abs=3 * np.hypot(p.error, exact.error))
    assert p.error < 0.15 * p.value


@pytest.mark.parametrize("seed", [2, 3, 6])
def test_a_null_with_blended_lines_and_a_background_gives_no_wild_statistic(seed):
    """A start that swaps its lines would cost a ΔC of hundreds; chance gives 30 once in 100,000 spectra."""
    assert search_once(*blended(seed), sims=500, seed=0, workers=1).null.delta.max() < 30
