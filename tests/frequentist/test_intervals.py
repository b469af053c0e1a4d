"""Intervals against closed forms, Feldman and Cousins's tables, and Sherpa's values for real spectra."""

import json
from dataclasses import replace

import numpy as np
import pytest
from engine.spectra import EDGES, deviance, expected, on_ccd, power_law, real, table
from scipy.optimize import brentq

from specodds import InputError, Spectrum, fit, load, simulate
from specodds.frequentist.intervals.errors import errors
from specodds.frequentist.intervals.neyman import possible_truths
from specodds.inference.derived import band_flux
from specodds.inference.profile import Profile

LINE = "powerlaw + gaussian(LineE=fixed(3.025), Sigma=fixed(0))"


def measured(mean, sigma=1.0, model="polynomial(0, c0=free(1, 0, 1000))"):
    """A fit to four values whose mean has the error `sigma`."""
    return fit(
        Spectrum.from_arrays(np.full(4, mean), energy=np.arange(1.0, 5), errors=np.full(4, 2 * sigma)), model
    )


def ends(interval):
    return interval.lower, interval.upper


def offsets(interval):
    return interval.value - interval.lower, interval.upper - interval.value


@pytest.mark.parametrize(
    ("mean", "level", "lower", "upper"),
    [(-1.0, 0.9, 0, 0.81), (0.0, 0.9, 0, 1.64), (1.5, 0.9, 0.22, 3.14), (1.0, 0.6827, 0.24, 2.0)],
)
def test_default_near_a_bound_gives_feldman_and_cousins_table(mean, level, lower, upper):
    interval = errors(measured(mean), level=level, sims=20_000, seed=1)["c0"]
    assert (interval.method, interval.one_sided) == ("neyman", lower == 0)
    assert ends(interval) == pytest.approx((lower, upper), abs=0.04)
    assert 0 < interval.upper_error < 0.02

    computed = errors(measured(mean), level=level)
    assert ends(computed["c0"]) == pytest.approx((lower, upper), abs=0.007)
    assert (computed["c0"].method, computed.simulations, computed.trusted) == ("neyman", 0, True)
    mirrored = errors(measured(-mean, model="polynomial(0, c0=free(-1, -1000, 0))"), level=level)["c0"]
    assert ends(mirrored) == pytest.approx((-upper, -lower), abs=0.007)


def test_threshold_beside_a_nuisance_on_its_bound_is_what_simulation_finds():
    x = np.arange(11.0, 15)
    best = fit(
        Spectrum.from_arrays(10 - 0.1 * x, energy=x, errors=np.ones(4)), "polynomial(1, c1=free(1, 0, 9))"
    )
    computed, simulated = (errors(best, "c0", level=0.9, sims=sims, seed=1)["c0"] for sims in (None, 40_000))
    assert computed.upper_delta_statistic == pytest.approx(simulated.upper_delta_statistic, abs=0.1)
    assert computed.upper_delta_statistic > 2.8


def test_named_method_is_obeyed_and_marked():
    interval = errors(measured(-1.0), method="projection")["c0"]
    assert ends(interval) == pytest.approx((0, 2**0.5 - 1), abs=2e-3)
    assert (interval.lower_kind, interval.reliable) == ("limit", False)


@pytest.mark.parametrize("method", ["auto", "uncertainty", "covariance", "bootstrap", "neyman"])
@pytest.mark.parametrize(("mean", "sigma"), [(6e4, 3.0), (1e-20, 1e-22)])
def test_size_of_a_parameter_is_of_no_account(method, mean, sigma):
    interval = errors(measured(mean, sigma, "polynomial(0)"), method=method, sigma=2, seed=1)["c0"]
    slack = 4 * (interval.upper_error or 1e-3 * sigma)
    assert offsets(interval) == pytest.approx((2 * sigma, 2 * sigma), abs=slack, rel=0)


def test_flux_of_all_bins_has_the_interval_of_the_total_counts():
    counts = np.random.default_rng(1).poisson(power_law(1.6, 60))
    best, total = fit(table(counts), "powerlaw"), counts.sum()
    flux = band_flux(best.analysis, EDGES[0], EDGES[-1], photons=True)
    right = [
        brentq(lambda m: 2 * (m - total + total * np.log(total / m)) - 4, total, far) for far in (1, 1e4)
    ]
    assert ends(errors(best, sigma=2, quantities=[flux])[flux.name]) == pytest.approx(right, abs=0.03)


def test_absent_line_has_a_one_sided_equivalent_width():
    counts = np.round(power_law(1.6, 6000))
    counts[13] -= 3
    result = errors(fit(table(counts), LINE), "gaussian.norm", equivalent_width="gaussian", seed=1, sims=400)
    norm, width = result["gaussian.norm"], result["equivalent width of gaussian"]
    assert (width.method, width.lower, width.lower_kind) == ("neyman", 0, "limit")
    assert width.upper == pytest.approx(norm.upper * 0.15 / power_law(1.6, 6000)[13], rel=0.2)


@pytest.mark.parametrize(("slope", "truths"), [(0.0, 1), (0.5, 2), (9.0, 1)])
def test_nuisance_is_simulated_on_its_bound_where_the_data_allow_that(slope, truths):
    x = np.arange(1.0, 5)
    data = Spectrum.from_arrays(10 + slope * x, energy=x, errors=np.ones(4))
    best = fit(data, "polynomial(1, c1=free(1, 0, 100))")
    point = np.array([10.0, slope])
    found = possible_truths(Profile(best.problem, best.x, best.deviance), 0, point[None])[:, 0]
    assert found.tolist() == [[10, slope], [10, 0]][:truths]


def test_energy_of_a_line_that_may_be_absent_is_not_vouched_for():
    counts = np.round(power_law(1.6, 6000))
    counts[13] += np.round(1.5 * counts[13] ** 0.5)
    result = errors(fit(table(counts), "powerlaw + gaussian(LineE=3.0, Sigma=fixed(0.1))"), "LineE")
    assert (result["LineE"].reliable, result.simulations) == (False, 0)
    assert "may be absent" in result["LineE"].objection
    assert "NOT RELIABLE" in str(result)


def test_line_that_has_left_its_given_energy_is_judged_like_one_that_was_searched_for():
    counts = np.round(power_law(1.6, 6000))
    counts[[13, 25]] += np.round(4 * counts[[13, 25]] ** 0.5)
    best = fit(table(counts), "powerlaw + gaussian(LineE=3.0, Sigma=fixed(0.1))")
    assert errors(best)["LineE"].reliable
    moved = fit(table(counts), "powerlaw + gaussian(LineE=2.0, Sigma=fixed(0.1))")
    interval = errors(moved.of(moved.analysis, also_from=best.x[None]))["LineE"]
    assert (interval.objection, interval.reliable) == ("has another minimum nearly as low", False)


def test_bump_that_noise_nearby_would_give_does_not_exclude_a_flux_of_zero():
    known = "powerlaw + gaussian(LineE=fixed(4), Sigma=fixed(0))"
    data = on_ccd(np.round(expected(known, (1.8, 1e-2, 1.3e-5)))).select(2, 7)
    fixed, free = (
        errors(fit(data, model), "gaussian.norm", level=0.9, seed=1, sims=400)["gaussian.norm"]
        for model in (known, known.replace("fixed(4)", "free(4, 3.6, 4.4)"))
    )
    assert (fixed.lower > 0, free.lower, free.reliable) == (True, 0, True)


def test_energy_of_a_line_of_no_width_is_covered():
    model = "powerlaw + gaussian(LineE=6.4, Sigma=fixed(0))"
    spectra = np.random.default_rng(1).poisson(expected(model, (1.8, 3e-3, 6.43, 1e-4)), (100, 128))
    found = [errors(fit(on_ccd(y).select(2, 9), model), "LineE", level=0.9, seed=1)["LineE"] for y in spectra]
    assert 82 <= sum(i.reliable and i.lower <= 6.43 <= i.upper for i in found) <= 97


def test_level_beyond_the_default_simulations_says_how_to_reach_it():
    counts = np.zeros(40)
    counts[[0, 1, 3, 4, 9, 20]] = 1
    best = fit(table(counts), "powerlaw")
    result = errors(best, "norm", level=0.9995, seed=1)
    assert (result["norm"].method, result["norm"].reliable, result.trusted) == ("projection", False, False)
    assert "--sims 20000" in result.caveats[0]
    assert errors(best, "norm", level=0.9995, sims=20_000, seed=1).trusted


@pytest.mark.parametrize("method", ["auto", "projection"])
@pytest.mark.parametrize(
    "weak", ["gaussian(LineE=fixed(6.55), Sigma=fixed(0))", "gaussian(Sigma=fixed(0.05))"]
)
def test_weak_line_neither_spoils_nor_narrows_a_strong_one(weak, method):
    strong = "powerlaw + gaussian(LineE=6.4, Sigma=fixed(0.05))"
    data = on_ccd(np.random.default_rng(1).poisson(expected(strong, (1.8, 1e-2, 6.4, 1.3e-3)))).select(2, 9)
    alone = errors(fit(data, strong), level=0.9)
    asked = ["PhoIndex", "gaussian_1.LineE", "gaussian_1.norm"]
    result = errors(fit(data, f"{strong} + {weak}"), asked, level=0.9, method=method, seed=1)
    assert result["gaussian_1.norm"].value > 45 * offsets(alone["gaussian.norm"])[0] / 1.645
    assert result.trusted
    for name in asked:
        assert min(offsets(result[name])) > 0.85 * min(offsets(alone[name.replace("_1", "")]))


@pytest.mark.parametrize("method", ["projection", "covariance", "uncertainty", "bootstrap"])
def test_advice_to_leave_the_method_out_leads_to_a_trusted_result(method):
    x = np.arange(1.0, 5)
    best = fit(
        Spectrum.from_arrays(10 + 0.2 * x, energy=x, errors=np.ones(4)), "polynomial(1, c1=free(1, 0, 9))"
    )
    result = errors(best, method=method, seed=1)
    assert not result.trusted
    assert "Leave --method out" in " ".join(result.caveats)
    assert errors(best).trusted


def test_doubts_are_those_of_the_text_and_of_the_intervals_asked_for():
    counts = np.random.default_rng(3).poisson(power_law(1.6, 6000))
    counts[13] += np.round(1.5 * counts[13] ** 0.5)
    best = fit(table(counts), "powerlaw + gaussian(LineE=3.0, Sigma=fixed(0.1))")
    result = errors(best, ["LineE", "PhoIndex"], seed=1)
    answer = result.to_dict()
    assert (answer["trusted"], answer["doubts"][0]["code"]) == (False, "feature_may_be_absent")
    assert all(" ".join(str(result).split()).count(doubt["text"]) == 1 for doubt in answer["doubts"])
    assert errors(best, "PhoIndex", seed=1).trusted


def test_fluxes_and_equivalent_widths_come_in_lists():
    model = f"{LINE} + gaussian(LineE=fixed(4.975), Sigma=fixed(0))"
    counts = np.round(power_law(1.6, 6000))
    counts[[13, 26]] += 200
    best = fit(table(counts), model)
    result = best.errors(flux=[(1, 2), (2, 7)], equivalent_width=["gaussian_1", "gaussian_2"])
    single = best.errors(flux=[2, 7], equivalent_width="gaussian_2")
    assert (len(result.quantities), len(single.quantities)) == (4, 2)
    for name, interval in single.quantities.items():
        assert ends(result[name]) == pytest.approx(ends(interval), rel=1e-3)


def test_equivalent_width_has_the_interval_of_a_ratio_of_counts():
    counts = np.full(40, 50)
    counts[13] = 130
    best = fit(table(counts), LINE.replace("powerlaw", "powerlaw(PhoIndex=fixed(0))"))

    def rise(width):
        shape = 1 + (np.arange(40) == 13) * width / 0.15
        return deviance(counts, shape * counts.sum() / shape.sum()) - 4

    right = [brentq(rise, 0.24, far) for far in (0, 1)]
    interval = best.errors(sigma=2, equivalent_width="gaussian")["equivalent width of gaussian"]
    assert ends(interval) == pytest.approx(right, rel=2e-3)


def test_cutoff_that_the_data_do_not_need_runs_to_a_limit():
    result = errors(fit(table(np.round(power_law(1.6, 600))), "cutoffpl"), method="projection")
    assert result["HighECut"].upper_kind != "closed"
    assert result["HighECut"].one_sided


def test_cutoff_that_ran_off_to_infinity_has_a_lower_end():
    counts = np.round(power_law(1.6, 6000) * np.exp(EDGES[1:] / 100))
    best = fit(table(counts), "cutoffpl")
    x = best.x.copy()
    x[1] = 1e13
    interval = errors(replace(best, x=x), "HighECut", method="projection")["HighECut"]
    at_end = fit(table(counts), f"cutoffpl(HighECut=fixed({interval.lower}))")
    assert (at_end.deviance - best.deviance, interval.upper) == (pytest.approx(1, abs=0.02), np.inf)


def test_lower_minimum_is_adopted():
    best = fit(table(np.round(power_law(1.6, 600))), "powerlaw")
    x = best.x * [1.1, 1.0]
    result = errors(replace(best, x=x, deviance=best.problem.value(x[None])[0]))
    assert result.fit.deviance == pytest.approx(best.deviance, abs=1e-4)
    assert ends(result["PhoIndex"]) == pytest.approx(ends(errors(best)["PhoIndex"]), abs=1e-4)
    assert "adopted" in result.notes[0]


def test_tied_parameter_follows_and_poor_fit_is_not_refused():
    x = np.arange(1.0, 9)
    data = Spectrum.from_arrays(50 * (-1) ** x, energy=x, errors=np.ones(8))
    result = errors(fit(data, "polynomial(1, c1=tied(c0, factor=-2))"))
    assert offsets(result["c0"]) == pytest.approx([np.sum((1 - 2 * x) ** 2) ** -0.5] * 2, rel=2e-3)
    assert ends(result["c1"]) == pytest.approx((-2 * result["c0"].upper, -2 * result["c0"].lower))
    assert "poor" in str(result)
    assert (result.trusted, result.doubts[0].code) == (False, "rejected_fit")


def test_simulation_depends_on_the_seed_alone(tmp_path):
    best = fit(on_ccd(np.random.default_rng(2).poisson(expected("powerlaw", (1.8, 1e-4)))), "tbabs*powerlaw")
    one, two = (errors(best, seed=3, sims=200, workers=workers) for workers in (1, 2))
    assert one.to_json() == two.to_json()
    assert errors(best, "PhoIndex", seed=3, sims=200)["PhoIndex"] == one["PhoIndex"]
    assert "depends on tbabs.nH" in one["PhoIndex"].objection
    assert json.loads(one.to_json())["provenance"]["seed"] == 3
    assert len(one.plot(tmp_path / "errors.png").axes) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "projecton"}, "projection"),
        ({"level": 90}, "0.9"),
        ({"method": "neyman", "sigma": 5}, "too few"),
        ({"parameters": "c7"}, "no parameter"),
        ({"flux": "2:10"}, "such as"),
        ({"flux": [(1, 2), (3,)]}, "such as"),
        ({"equivalent_width": [1]}, "list of names"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(InputError, match=message):
        errors(measured(5.0), **options)


def test_quadratic_by_three_methods(shared):
    result = errors(fit(load(shared / "quadratic.csv"), "polynomial(2)"), method="all")
    right = [0.865, 0.01481, 0.000189], [2.645, 0.1207, 0.001150], [2.648, 0.1210, 0.001157]
    for found, widths in zip(result.side_by_side.values(), right, strict=True):
        assert np.array([offsets(i) for i in found.values()]) == pytest.approx(
            np.c_[widths, widths], rel=0.015
        )
    assert result.well_behaved


@pytest.mark.parametrize(
    ("stat", "right"),
    [
        ("chi2gehrels", (0.07132, 0.07183)),
        ("chi2datavar", (0.05585, 0.05614)),
        ("wstat", (0.05665, 0.05684)),
        ("cstat", (0.05737, 0.05742)),
    ],
)
def test_3c273(shared, stat, right):
    data = real(shared, "3c273")
    data = data.without_background().group("none") if stat == "cstat" else data
    interval = errors(fit(data.select(0.5, 7), "powerlaw", stat=stat))["PhoIndex"]
    assert (offsets(interval), interval.method) == (pytest.approx(right, rel=0.02), "projection")


def test_joint_fits(shared):
    faint = [load(shared / f"chandra-4c1944/obs{n}.pi", bkg="none").select(0.5, 7) for n in range(1, 5)]
    assert offsets(errors(fit(faint, "powerlaw"))["PhoIndex"]) == pytest.approx((0.1236, 0.1250), rel=0.02)
    crab = [load(path).select(7.1e8, 2.8e10) for path in sorted(shared.glob("hess-crab/pha_*"))]
    result = errors(fit(crab, "logpar(pivotE=1e9)", stat="wstat"), method="covariance")
    for name, right in {"norm": 0.287e-20, "alpha": 0.183, "beta": 0.224}.items():
        assert offsets(result[name]) == pytest.approx((right, right), rel=0.03, abs=0)


def test_absorbed_cluster(shared):
    best = fit(real(shared, "asca").select(1, 2.5), "wabs*powerlaw", stat="chi2gehrels")
    result = errors(best, method="projection")
    assert offsets(result["nH"]) == pytest.approx((0.03856, 0.03887), rel=0.02)
    assert offsets(result["PhoIndex"]) == pytest.approx((0.0891, 0.0897), rel=0.02)


def test_an_end_is_not_cut_short_by_the_valley_of_a_line_elsewhere(shared):
    """On the way to the index's lower end, the line fits about as well at 0.57 keV as at 2.6."""
    data = load(shared / "chandra-3c186/9774.pi", bkg="none").select(0.5, 7)
    model = "tbabs*powerlaw({}) + gaussian(LineE={}, Sigma=fixed(0.05))"
    best = fit(data, model.format("", 3.1))
    lower = errors(best, method="projection", level=0.9)["PhoIndex"].lower
    at_end = [fit(data, model.format(f"PhoIndex=fixed({lower})", energy)) for energy in (0.57, 2.6)]
    assert min(each.deviance for each in at_end) - best.deviance == pytest.approx(2.706, abs=0.02)


def test_an_end_in_a_far_valley_does_not_rest_on_the_reduced_basis(shared):
    """The best line is at 3.1 keV, but one at 1 keV can be brighter. The basis knows nothing of that."""
    template = load(shared / "chandra-3c186/9774.pi", bkg="none").select(0.5, 7)
    truth = "tbabs(nH=0.03)*powerlaw(PhoIndex=1.8, norm=7e-5) + gaussian(LineE=3.1, Sigma=0.05, norm=1e-6)"
    data, model = simulate(template, truth, seed=30), "tbabs*powerlaw + gaussian(Sigma=fixed(0.05){})"
    best = fit(data, model.format(""))
    upper = errors(best, method="projection", level=0.9)["gaussian.norm"].upper
    at_end = fit(data, model.format(f", LineE=1.0, norm=fixed({upper})"))
    assert at_end.deviance - best.deviance == pytest.approx(2.706, abs=0.02)


def test_a_weak_line_marks_its_own_rows_and_its_remedy_works():
    edges = np.linspace(1, 7, 121)
    counts = np.random.default_rng(1).poisson(400, 120)
    counts[39:42] += 238, 709, 238
    counts[88:93] = 400, 405, 420, 405, 400
    data = Spectrum.from_arrays(counts, e_lo=edges[:-1], e_hi=edges[1:])
    model = "polynomial(0) + gaussian(LineE=3.025, Sigma=fixed(0.03)) + gaussian(LineE=%s, Sigma=fixed(0.03))"
    found = errors(fit(data, model % "5.525"), sims=100, seed=1, workers=1)
    assert found["gaussian_1.norm"].reliable and not found["gaussian_2.LineE"].reliable
    assert "LineE=fixed(" in " ".join(found.caveats)
    assert "NOT TO BE QUOTED" not in found.to_latex() and r"\dag" in found.to_latex()
    assert errors(fit(data, model % "fixed(5.525)"), seed=1, workers=1).trusted


def test_an_unconstrained_parameter_reads_as_a_limit():
    edges = np.linspace(1, 7, 61)
    data = Spectrum.from_arrays(np.round(-np.diff(1e5 / edges)), e_lo=edges[:-1], e_hi=edges[1:])
    row = next(line for line in str(errors(fit(data, "cutoffpl"))).splitlines() if "HighECut (keV)" in line)
    assert row.split()[2] == ">"
