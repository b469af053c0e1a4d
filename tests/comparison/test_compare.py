import json
from functools import partial

import numpy as np
import pytest
from scipy import stats

import specodds as so
from specodds.cli import run
from specodds.comparison.pair import Pair
from specodds.data import ccd_response
from specodds.engine.analysis import Analysis
from specodds.examples import DEMO
from specodds.inference.best_fit import search_minimum
from specodds.models import additive

BLANK = so.Spectrum.blank(ccd_response(energies=200, channels=200, e_min=0.3, e_max=8.3), exposure=1e4)


def observe(model="powerlaw(PhoIndex=1.8, norm=1e-3)", seed=1):
    return so.simulate(BLANK, model, seed=seed).select(0.5, 8)


compare = partial(so.compare, compute="p-value")


@additive
def curved(E, slope=1.5, bend=0.0):
    return E ** -(slope + bend * np.log(E))


@pytest.mark.parametrize(
    ("null", "alt", "nested", "on_bound", "undefined", "valid"),
    [
        ("powerlaw", "logpar", True, (), (), True),
        ("powerlaw", curved(), True, (), (), True),
        ("powerlaw(PhoIndex=fixed(1.8))", "powerlaw", True, (), (), True),
        ("powerlaw", "tbabs*powerlaw", True, ("tbabs.nH",), (), False),
        (
            "powerlaw",
            "powerlaw + gaussian(LineE=fixed(3), Sigma=fixed(0))",
            True,
            ("gaussian.norm",),
            (),
            False,
        ),
        (
            "powerlaw",
            "gaussian(LineE=fixed(3), Sigma=fixed(0), norm=free(0, -1, 1)) + powerlaw",
            True,
            (),
            (),
            True,
        ),
        (
            "powerlaw",
            "powerlaw + gaussian(Sigma=fixed(0))",
            True,
            ("gaussian.norm",),
            ("gaussian.LineE",),
            False,
        ),
        ("powerlaw", "powerlaw + bbody", True, ("bbody.norm",), ("bbody.kT",), False),
        ("powerlaw", "edge*powerlaw", True, ("edge.MaxTau",), ("edge.edgeE",), False),
        ("powerlaw", "bknpower", True, (), ("bknpower.BreakE",), False),
        ("powerlaw", "powerlaw", True, (), (), False),
        ("bbody", "powerlaw", False, (), (), False),
        ("logpar", "powerlaw", False, (), (), False),
    ],
)
def test_the_relation_is_worked_out_from_the_models(null, alt, nested, on_bound, undefined, valid):
    data = observe()
    relation = Pair(so.fit(data, null), Analysis.of(data, alt)).relation
    assert (relation.nested, relation.on_bound, relation.undefined) == (nested, on_bound, undefined)
    assert (not relation.obstacles) == valid


def test_a_null_whose_extra_freedom_rests_on_its_bound_is_still_not_nested():
    data = observe("logpar(alpha=2, beta=-0.3, norm=1e-3)")
    assert so.fit(data, "tbabs*powerlaw")["nH"] == 0
    assert not compare(data, "tbabs*powerlaw", "logpar", sims=10).relation.nested


def test_formula_and_simulation_agree_where_the_formula_holds():
    data = observe(seed=3)
    formula = compare(data, "powerlaw", "logpar")
    simulated = compare(data, "powerlaw", "logpar", method="simulation", sims=3000, seed=1)
    assert formula.method == "lrt"
    assert formula.p_value == pytest.approx(stats.chi2.sf(formula.delta_statistic, 1))
    assert simulated.p_value == pytest.approx(formula.p_value, abs=3.5 * simulated.p_value_error)


def test_few_counts_are_simulated():
    assert (
        compare(observe("powerlaw(PhoIndex=1.8, norm=4e-6)"), "powerlaw", "logpar", sims=50).method
        == "simulation"
    )


@pytest.mark.parametrize("alt", ["tbabs*powerlaw", "powerlaw + gaussian(LineE=fixed(3), Sigma=fixed(0.05))"])
def test_on_a_bound_the_statistic_is_zero_half_the_time_and_chi_square_otherwise(alt):
    delta = compare(observe(), "powerlaw", alt, sims=3000, seed=2).sample.delta
    assert np.mean(delta > 0.01) == pytest.approx(stats.chi2.sf(0.01, 1) / 2, abs=0.035)
    assert np.mean(delta > 2.706) == pytest.approx(0.05, abs=0.015)


def test_the_f_test_matches_least_squares():
    x = np.arange(1.0, 41)
    y = 3 + 0.2 * x + np.random.default_rng(0).normal(0, 1, 40)
    result = compare(
        so.Spectrum.from_arrays(y=y, errors=np.ones(40), x=x),
        "polynomial(1)",
        "polynomial(3)",
        method="ftest",
    )
    line, cubic = (np.polyfit(x, y, degree, full=True)[1][0] for degree in (1, 3))
    f = (line - cubic) / 2 / (cubic / 36)
    assert result.f_test.f == pytest.approx(f, rel=1e-5)
    assert result.p_value == pytest.approx(stats.f.sf(f, 2, 36), rel=1e-5)


def test_formulas_are_refused_where_they_fail():
    with pytest.raises(so.UntrustworthyError, match="on a bound"):
        compare(observe(), "powerlaw", "tbabs*powerlaw", method="lrt")
    with pytest.raises(so.InputError, match="χ² statistics only"):
        compare(observe(), "powerlaw", "logpar", method="ftest")


def test_a_wrong_model_is_rejected_and_the_right_one_is_not():
    data = observe("powerlaw(PhoIndex=1.8, norm=2e-5)")
    assert compare(data, "bbody", "powerlaw", sims=300, seed=1).p_value < 0.01
    assert compare(data, "powerlaw", "bbody", sims=300, seed=1).p_value > 0.02


@pytest.mark.parametrize("alt", ["edge*powerlaw", "bknpower", "powerlaw + bbody"])
def test_simulated_spectra_get_a_global_search(alt):
    data = observe()
    pair = Pair(so.fit(data, "powerlaw"), Analysis.of(data, alt))
    ratio = pair.ratio
    observations = ratio.null.draw(np.random.default_rng(0), np.tile(ratio.source, (8, 1)), ratio.background)
    thorough = [
        search_minimum(ratio.null, one[None])[1] - search_minimum(pair.problem, one[None])[1]
        for one in observations
    ]
    shortfall = thorough - ratio.run(observations).delta
    assert np.median(shortfall) < 0.05
    assert shortfall.max() < 1


def test_a_free_line_is_compared_as_the_line_search_does(shared):
    data = so.load(shared / "chandra-3c186" / "9774.pi", bkg="none").select(0.5, 7)
    result = compare(
        data, "tbabs*powerlaw", "tbabs*(powerlaw + gaussian(LineE=6.4, Sigma=fixed(0.02)))", seed=1
    )
    assert result.delta_statistic == pytest.approx(8.525, abs=0.01)
    assert result.alt["LineE"] == pytest.approx(2.622, abs=0.002)
    assert result.p_value == pytest.approx(0.155, abs=0.04)
    assert result.p_value_error < 0.1 * result.p_value


def test_results_do_not_depend_on_the_workers():
    one, two = (compare(observe(), "powerlaw", "tbabs*powerlaw", seed=5, workers=n).to_json() for n in (1, 2))
    assert one == two


def test_the_command_prints_json_and_plots(capsys, tmp_path):
    arguments = [
        "compare",
        str(DEMO),
        "--range",
        "0.5:8",
        "--null",
        "tbabs*powerlaw",
        "--sims",
        "200",
        "--json",
    ]
    assert (
        run(
            [
                *arguments,
                "--alt",
                "tbabs*(powerlaw + gaussian(Sigma=fixed(0)))",
                "--plot",
                str(tmp_path / "c.png"),
            ]
        )
        == 0
    )
    printed = json.loads(capsys.readouterr().out)
    assert printed["delta_statistic"] == pytest.approx(
        printed["null"]["statistic"]["value"] - printed["alt"]["statistic"]["value"]
    )
    assert printed["p_value"] == pytest.approx(1 / 201)
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("norm", "is_summed"), [("uniform(0, 400)", True), ("each(uniform(0, 400))", False)])
def test_spectra_of_one_response_are_tested_as_their_sum(norm, is_summed):
    edges, rng = np.linspace(1, 2, 21), np.random.default_rng(3)
    counts = [rng.poisson(10 * exposure, 20) for exposure in (1, 3)]
    counts[1][10] += 12

    def spectrum(counts, exposure):
        return so.Spectrum.from_arrays(counts, e_lo=edges[:-1], e_hi=edges[1:], exposure=exposure)

    null = f"powerlaw(PhoIndex=fixed(0), norm={norm})"
    models = null, f"{null} + gaussian(LineE=fixed(1.52), Sigma=fixed(0), norm=uniform(0, 20))"
    run = {"compute": "p-value", "sims": 200, "seed": 1, "workers": 1}
    apart = so.compare([spectrum(counts[0], 1), spectrum(counts[1], 3)], *models, **run)
    together = so.compare(spectrum(sum(counts), 4), *models, **run)
    assert apart.alt.statistic.bins == apart.null.statistic.bins == 40
    assert apart.delta_statistic == pytest.approx(apart.test_statistic, abs=0.01)
    assert np.isclose(apart.delta_statistic, together.delta_statistic, atol=0.01) == is_summed
    assert np.allclose(apart.sample.delta, together.sample.delta, atol=0.01) == is_summed
