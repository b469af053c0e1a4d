"""A search that is given no continuum, and no range."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import specodds as so
from specodds.data import ccd_response

RESPONSE = ccd_response(energies=200, channels=128)
POWER_LAW = "powerlaw(PhoIndex=1.8, norm=1e-3)"
IRON = "gaussian(LineE=6.4, Sigma=0, norm=1e-5)"
QUICK = {"compute": "p-value", "sims": 100, "sampling": "plain", "max_lines": 1, "seed": 1, "workers": 1}


def drawn(model, exposure=2e4, response=RESPONSE):
    return so.simulate(so.Spectrum.blank(response, exposure=exposure), model, seed=1)


def chosen(data, model=None):
    """The choices alone, from a search at one energy."""
    line = "gaussian(LineE=fixed(4), Sigma=fixed(0))"
    return so.find_lines(data, model, line, **QUICK | {"sims": 20}).chosen


def knots(choice):
    return np.array(choice.model.sources[0].component_type.options["knots"].split(), float)


def test_a_line_gets_all_four_answers_and_the_printed_choices_repeat_them():
    data = drawn(f"tbabs(nH=0.1)*{POWER_LAW} + {IRON}")
    found = so.find_lines(data, sims=300, seed=1, workers=1)
    best, answer = found.candidates[0], found.to_dict()
    assert best.accepted and found.trusted and best.energy == pytest.approx(6.4, abs=0.06)
    assert best.norm == pytest.approx(1e-5, abs=2.5 * (best.measures.norm.upper - best.norm))
    assert found.ppp < 1e-3 and found.log_bayes_factor > 3 and np.isfinite(found.limits[0].upper_limit).any()
    model, ((low, high),) = answer["chosen"]["model"], answer["chosen"]["ranges"]
    assert f"{model}, and the usable band, {low:g} to {high:g} keV" in " ".join(repr(found).split())
    again = so.find_lines(data.select(low, high), model, **QUICK)
    assert again.to_dict()["chosen"] == {"model": None, "ranges": [None]}
    assert again.candidates[0].delta_statistic == pytest.approx(best.delta_statistic)
    true = so.find_lines(data.select(low, high), "tbabs*powerlaw", **QUICK)
    assert best.delta_statistic > 0.7 * true.candidates[0].delta_statistic
    assert true.on_smooth is None


def test_a_rejected_continuum_is_followed_by_what_smooth_finds():
    data = drawn(f"tbabs(nH=0.05)*({POWER_LAW} + bbody(kT=0.15, norm=5e-5))").select(0.5, 8)
    found = so.find_lines(data, "powerlaw", **QUICK)
    assert not found.trusted
    assert found.on_smooth.verdict == found.to_dict()["on_smooth"]["verdict"] == "not_significant"
    assert "On a flexible continuum" in repr(found)


def test_no_limits_are_given_unasked_while_a_line_is_left_out():
    data = drawn(f"{POWER_LAW} + {IRON} + gaussian(LineE=4, Sigma=0, norm=2e-5)").select(3, 7.5)
    found = so.find_lines(data, "smooth(2, nH=fixed(0))", sims=100, max_lines=1, seed=1, workers=1)
    assert not found.limits and any("still lacks a significant line" in note for note in found.notes)


def test_a_given_continuum_keeps_every_channel():
    assert chosen(drawn(POWER_LAW), "powerlaw") == (None, (None,))


def test_knots_follow_the_counts_and_the_resolution():
    faint, bright = (len(knots(chosen(drawn(POWER_LAW, exposure)))) for exposure in (1e3, 1e6))
    blurred = len(knots(chosen(drawn(POWER_LAW, 1e6, ccd_response(energies=200, channels=128, noise=0.2)))))
    assert faint < bright > blurred
    assert "nH=fixed(0)" in repr(chosen(drawn(POWER_LAW, 30)).model)


def test_knots_leave_out_the_shelf_of_an_absorbed_source():
    assert knots(chosen(drawn(f"tbabs(nH=20)*{POWER_LAW}", 1e6)))[0] > 1.8


def test_smooth_joins_other_components_in_its_own_frame():
    data = drawn(POWER_LAW).select(1, 7)
    plain, shifted = (chosen(data, f"tbabs(nH=fixed(0.01))*smooth(4, Redshift={z})") for z in (0, 1))
    assert len(knots(plain)) == 4
    np.testing.assert_allclose(knots(shifted), 2 * knots(plain), rtol=0.05)


def test_the_band_ends_where_events_were_filtered_but_not_where_they_are_few():
    data, energy = drawn(POWER_LAW, 1e5), RESPONSE.channel_lo
    ((low, high),) = chosen(data.with_counts(data.source.counts * (energy > 0.7) * (energy < 7))).bands
    assert (low, high) == pytest.approx((0.75, 7.05), abs=0.08)
    assert chosen(drawn(POWER_LAW, 300)).bands == chosen(data).bands


def test_the_band_leaves_out_an_end_that_is_all_background():
    source = drawn("cutoffpl(PhoIndex=1, HighECut=1.5, norm=1e-2)").source.counts
    on, off = np.random.default_rng(1).poisson(300, (2, len(source)))
    data = so.Spectrum.from_arrays(source + on, response=RESPONSE, exposure=2e4, background=off)
    assert 4.5 < chosen(data).bands[0][1] < 6.5  # the source falls to a tenth of it near 5.5 keV


def test_the_band_is_the_missions_unless_the_instrument_is_another():
    for telescope, band in ("CHANDRA", (0.5, 8)), ("NUSTAR", chosen(drawn(POWER_LAW)).bands[0]):
        assert chosen(drawn(POWER_LAW, response=replace(RESPONSE, telescope=telescope))).bands == (band,)


def test_several_spectra_have_their_own_norms():
    fainter = drawn("powerlaw(PhoIndex=1.8, norm=5e-4)")
    found = so.find_lines([drawn(POWER_LAW), fainter.select(1, 7)], **QUICK)
    assert found.trusted and found.chosen.bands[0] and not found.chosen.bands[1]
    assert found.final["smooth.norm[2]"] / found.final["smooth.norm[1]"] == pytest.approx(0.5, abs=0.03)


def test_a_catalogue_of_unlike_sources_records_each_choice(cli):
    for name, model in ("soft", POWER_LAW), ("hard", f"tbabs(nH=5)*{POWER_LAW}"):
        drawn(model).write(f"{name}.pha")
    options = "--compute p-value --sims 300 --workers 1 --seed 1 --output out.csv"
    cli.text("batch", "lines", "soft.pha", "hard.pha", *options.split())
    with Path("out.csv").open(encoding="utf-8") as file:
        soft, hard = csv.DictReader(file)
    assert soft["trusted"] == hard["trusted"] == "True"
    assert soft["chosen_model"] != hard["chosen_model"] and soft["chosen_range"] == hard["chosen_range"]


def test_other_analyses_choose_the_knots_too(cli):
    data = drawn(POWER_LAW).select(0.5, 8)
    fit = so.fit(data, "smooth")
    assert repr(fit.analysis.model) == repr(chosen(data).model)
    assert fit.flux(2, 8) == pytest.approx(so.fit(data, "powerlaw").flux(2, 8), rel=0.05)
    with pytest.raises(so.InputError, match="absorption of its own"):
        fit.flux(2, 8, unabsorbed=True)
    data.write("src.pha")
    assert cli.json("lines", "src.pha", "--compute", "p-value", "--sims", 20)["chosen"]["model"]


def test_a_table_that_reaches_negative_energies_is_refused():
    data = so.Spectrum.from_arrays(np.full(20, 9), x=np.arange(-3, 17))
    with pytest.raises(so.InputError, match="positive energies"):
        so.find_lines(data)


def test_real_spectra(shared):
    quasar = so.find_lines(so.load(shared / "chandra-3c186" / "9774.pi"), **QUICK)
    assert quasar.verdict == "not_significant" and quasar.chosen.bands == ((0.5, 8),)
    folder = shared / "xmm-circinus"
    data = so.load(folder / "pn_spec.fits", rmf=folder / "pn.rmf", arf=folder / "pn.arf")
    found = so.find_lines(data, **QUICK | {"sampling": "auto"})
    assert found.candidates[0].accepted and found.candidates[0].energy == pytest.approx(6.43, abs=0.02)
    assert found.continuum.analysis.spectra[0].grouping == "optimal"
