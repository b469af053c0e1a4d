"""A significant peak is a line only if nothing else explains it, and is reported from the joint fit."""

import numpy as np
import pytest
from spectra import CONTINUUM, RESPONSE, expected, observe

import specodds as so

QUICK = {"compute": "p-value", "sims": 300, "seed": 1, "workers": 1}
POWER_LAW = "powerlaw(PhoIndex=1.8, norm=1e-2)"


def spectrum(mean, seed=0):
    counts = np.random.default_rng(seed).poisson(mean)
    return so.Spectrum.from_arrays(counts, response=RESPONSE, exposure=1e4).select(0.5, 8)


def line(energy, counts, sigma=0):
    return expected(f"gaussian(LineE={energy}, Sigma={sigma}, norm=1e-2)", counts)


def codes(found):
    return {doubt.code for doubt in found.doubts}


@pytest.mark.parametrize(
    ("name", "model", "kind", "cause"),
    [
        ("soft-excess", CONTINUUM, "emission", "a soft excess"),
        ("edge", CONTINUUM, "emission", "an absorption edge at 0.7"),
        ("gain", "powerlaw", "both", "a gain shift"),
    ],
)
def test_a_wrong_continuum_is_named_and_nothing_is_claimed(shared, cli, name, model, kind, cause):
    words = ["lines", shared / "cases" / f"{name}.pha", "--model", model, "--kind", kind, "--range", "0.5:7"]
    words += ["--compute", "p-value", "--sims", 300, "--seed", 1, "--max-lines", 1]
    found, text = cli.json(*words), " ".join(cli.text(*words).split())
    best = found["candidates"][0]
    assert best["significant"] and not best["accepted"] and not found["trusted"]
    assert found["doubts"][0]["code"] == "other_explanation"
    assert found["alternatives"][0]["delta_statistic"] > best["delta_statistic"]
    assert cause in text.partition(". ")[0] and "not established" in text.partition(". ")[0]
    assert "no claim" in found["paragraph"] and "σ" not in found["paragraph"].replace("(σ =", "")


@pytest.mark.parametrize(
    "truth",
    [
        f"{POWER_LAW} + gaussian(LineE=3, Sigma=0.5, norm=4e-4)",
        f"edge(edgeE=2.5, MaxTau=0.7)*{POWER_LAW}",
        f"gabs(LineE=1.2, Sigma=0.1, Strength=0.08)*{POWER_LAW}",
        f"tbpcf(nH=3, pcf=0.4)*{POWER_LAW}",
    ],
)
def test_spectra_without_lines_give_no_trusted_line(truth):
    found = so.find_lines(spectrum(expected(truth, 200_000)), CONTINUUM, max_lines=2, **QUICK)
    assert found.candidates[0].significant
    assert "other_explanation" in codes(found)
    assert not found.trusted


def test_a_true_line_stands_beside_a_misfit_that_does_not():
    mean = expected(f"{POWER_LAW} + gaussian(LineE=1.5, Sigma=0.3, norm=5e-4)", 60_000) + line(6.4, 130)
    found = so.find_lines(spectrum(mean), "powerlaw", **QUICK)
    assert [round(c.energy, 1) for c in found.candidates if c.accepted] == [6.4]
    assert found.candidates[1].significant and found.candidates[1].contest.explanation
    assert "further line" not in str(found).partition("\n\n")[0]


@pytest.mark.parametrize("energy", [0.9, 2.3, 6.4])
def test_a_true_line_is_trusted(energy):
    counts = {0.9: 260, 2.3: 150, 6.4: 45}[energy]
    found = so.find_lines(observe(1, 20_000, line=counts, energy=energy), CONTINUUM, **QUICK)
    assert found.trusted and found.candidates[0].accepted
    assert max(other.delta_statistic for other in found.alternatives) < found.candidates[0].delta_statistic


def test_a_peak_at_the_edge_of_the_search_is_not_trusted():
    data = observe(1, 20_000, line=150, energy=6.4)
    found = so.find_lines(data, CONTINUUM, "gaussian(LineE=uniform(6.45, 7), Sigma=fixed(0))", **QUICK)
    assert "at_edge" in codes(found)
    assert not found.trusted and not found.candidates[0].accepted


def test_a_width_on_its_bound_is_not_trusted():
    data = spectrum(expected(POWER_LAW, 20_000) + line(5, 600, sigma=0.12))
    found = so.find_lines(data, "powerlaw", "gaussian(Sigma=uniform(0, 0.05))", **QUICK)
    assert "width_on_bound" in codes(found)
    assert not found.trusted


def test_a_resolved_line_is_one_line_with_its_whole_flux():
    data = spectrum(expected(POWER_LAW, 20_000) + line(6.4, 1000, sigma=0.13))
    found, fit = so.find_lines(data, "powerlaw", **QUICK), so.fit(data, "powerlaw + gaussian(LineE=6.4)")
    best = found.candidates[0]
    assert found.trusted and [c.significant for c in found.candidates].count(True) == 1
    assert best.measures.flux.value == pytest.approx(fit["gaussian.norm"], rel=1e-3)
    assert best.measures.width.value == pytest.approx(0.13, abs=0.015)


def test_blended_lines_come_from_their_joint_fit(shared):
    data = so.load(shared / "cases" / "blend.csv")
    found = so.find_lines(data, "powerlaw(PhoIndex=fixed(0))", "gaussian(Sigma=uniform(0, 0.01))", **QUICK)
    truths = [(6.587, 0.004, 1600), (6.554, 0.02, 2200)]
    assert [c.accepted for c in found.candidates[:3]] == [True, True, False]
    for number, (candidate, truth) in enumerate(zip(found.candidates, truths, strict=False), start=1):
        measures = candidate.measures
        for interval, true in zip((measures.energy, measures.width, measures.flux), truth, strict=True):
            assert interval.value == pytest.approx(true, abs=1.5 * (interval.upper - interval.lower))
        assert candidate.energy == found.final[f"line{number}.LineE"]
    assert "at 6.5867 keV" in str(found).partition("\n")[0]


@pytest.mark.parametrize(
    ("searched", "per_norm"),
    [
        ("zgauss(Sigma=fixed(0), Redshift=1)", 0.5),
        (
            "gaussian(LineE=fixed(3), Sigma=fixed(0), norm=2)"
            " + gaussian(LineE=fixed(3.003), Sigma=fixed(0), norm=1)",
            1.5,
        ),
    ],
)
def test_a_flux_and_its_limits_do_not_depend_on_how_the_line_is_written(searched, per_norm):
    plain = (
        "gaussian(Sigma=fixed(0))"
        if "Redshift" in searched
        else "gaussian(LineE=fixed(3.001), Sigma=fixed(0))"
    )
    options = QUICK | {"compute": "limits", "sims": None, "alpha": 0.01}
    one, other = (
        so.find_lines(observe(2, 20_000, line=90), CONTINUUM, text, **options) for text in (plain, searched)
    )
    measures = other.candidates[0].measures
    assert measures.flux == pytest.approx(one.candidates[0].measures.flux, rel=0.02)
    assert measures.flux.value == pytest.approx(per_norm * measures.norm.value)
    for name in ("upper_bound", "upper_limit"):
        ours, theirs = (np.nanmedian(getattr(found.limits[0], name)) for found in (one, other))
        assert theirs == pytest.approx(ours, rel=0.06)


def test_close_lines_are_not_taken_for_a_hump():
    mean = expected(POWER_LAW, 60_000) + sum(line(energy, 110) for energy in (6.4, 6.7, 6.97))
    found = so.find_lines(spectrum(mean), "powerlaw", **QUICK)
    assert found.trusted
    assert sorted(c.energy for c in found.candidates if c.accepted) == pytest.approx(
        [6.4, 6.7, 6.97], abs=0.03
    )


def test_a_line_that_the_background_model_lacks_is_not_the_sources(shared):
    data = so.load(shared / "cases" / "small-background.pha").select(0.5, 7)
    found = so.find_lines(data, "powerlaw", background_model="powerlaw", max_lines=1, **QUICK)
    assert not found.trusted
    assert "a line in the background" in found.doubts[0].text


@pytest.mark.parametrize("seed", [2, 5])
def test_lines_without_a_continuum_are_found(seed):
    found = so.find_lines(spectrum(line(6.4, 150) + line(2, 100), seed), "powerlaw", max_lines=2, **QUICK)
    assert sorted(round(c.energy, 1) for c in found.candidates if c.significant) == [2.0, 6.4]


@pytest.mark.parametrize("searched", [None, "gaussian(LineE=fixed(6.24), Sigma=fixed(0))"])
def test_a_clusters_resolved_iron_line_stands_in_one_search(shared, searched):
    files = {part: shared / "asca-a2029" / f"sis0.{part}" for part in ("rmf", "arf")}
    data = so.load(shared / "asca-a2029" / "sis0.pha", **files).select(3, 9)
    found = so.find_lines(data, "powerlaw", searched, max_lines=1, **QUICK)
    assert found.candidates[0].accepted
    assert "width_on_bound" not in codes(found)


def test_a_table_whose_line_lies_at_zero_is_searched():
    x = np.linspace(-10, 10, 201)
    y = np.random.default_rng(0).normal(20 + 8 * np.exp(-0.5 * (x / 0.3) ** 2), 1)
    data = so.Spectrum.from_arrays(x=x, y=y, errors=np.ones(201))
    found = so.find_lines(data, "polynom", "gaussian(Sigma=fixed(0.3))", max_lines=1, **QUICK)
    assert found.candidates[0].significant and found.candidates[0].energy < 0.1


def test_a_comparison_claims_no_line_that_a_soft_excess_explains(shared):
    alt, options = (
        "tbabs*(powerlaw + gaussian(Sigma=fixed(0)))",
        {"compute": "p-value", "sims": 100, "seed": 1},
    )
    false = so.compare(
        so.load(shared / "cases" / "soft-excess.pha").select(0.5, 7), CONTINUUM, alt, **options
    )
    true = so.compare(observe(1, 20_000, line=150, energy=2.3), CONTINUUM, alt, **options)
    assert false.p_value == true.p_value
    assert "other_explanation" in codes(false) and not false.trusted
    assert true.trusted
