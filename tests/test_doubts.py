"""Every result holds its doubts, and shows the same ones in the terminal, the JSON and the page."""

import html
import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chi2

import specodds as so
from specodds.comparison import pair

EDGES = np.linspace(1, 7, 61)
SHAPE = -np.diff(1 / EDGES) / (1 - 1 / 7)
PL = "powerlaw(PhoIndex=uniform(0, 4), norm=loguniform(1e2, 1e6))"
LINE = "gaussian(LineE=fixed(3.05), Sigma=fixed(0), norm=uniform(0, 5000))"
RUN = {"seed": 1, "workers": 1}
ANALYSES = {
    "fit": lambda data: so.fit(data, PL, **RUN),
    "region": lambda data: so.fit(data, PL).region("PhoIndex", workers=1),
    "compare": lambda data: so.compare(data, PL, f"{PL} + {LINE}", compute="p-value", sims=50, **RUN),
    "power": lambda data: so.power(data, PL, f"{PL} + {LINE}", sims=20, strengths=[], exposures=[], **RUN),
    "posterior": lambda data: so.posterior(data, PL, effective_samples=400, **RUN),
    "evidence": lambda data: so.evidence(data, PL, **RUN),
    "rank": lambda data: so.rank(data, [PL, f"{PL} + {LINE}"], **RUN),
}


def table(expected, seed=0, edges=EDGES, **columns):
    counts = np.random.default_rng(seed).poisson(expected)
    return so.Spectrum.from_arrays(counts, e_lo=edges[:-1], e_hi=edges[1:], **columns)


def codes(result):
    return [doubt["code"] for doubt in result.to_dict()["doubts"]]


def words(text):
    return re.sub(r"\s", "", text)


@pytest.mark.parametrize("name", ANALYSES)
def test_a_rejected_model_disqualifies_everywhere(name, tmp_path):
    result = ANALYSES[name](table(20_000 * SHAPE * (1 + 0.3 * np.sin(3 * EDGES[1:]))))
    found, text = result.to_dict(), str(result)
    page = html.unescape(re.sub("<[^>]*>", "", result.report(tmp_path / "page.html").read_text("utf-8")))
    assert found["trusted"] is False
    assert codes(result)[0] == "rejected_fit"
    assert words(found["doubts"][0]["text"]) in words(text.split("\n\n")[0])
    for doubt in found["doubts"]:
        assert words(text).count(words(doubt["text"])) == 1
        assert words(page).count(words(doubt["text"])) == 1
    assert "NOT TO BE QUOTED" in result.to_latex()


@pytest.mark.parametrize("name", ANALYSES)
def test_a_true_model_is_trusted(name):
    result = ANALYSES[name](table(20_000 * SHAPE))
    assert result.trusted
    assert not {"poor_fit", "rejected_fit"} & set(codes(result))


@pytest.mark.parametrize("name", ["compare", "power", "rank"])
def test_a_null_that_the_alternative_mends_is_no_doubt(name):
    data = table(20_000 * SHAPE + 500 * (np.arange(60) == 20))
    assert not so.fit(data, PL).trusted
    assert ANALYSES[name](data).doubts == ()


def test_a_bad_alternative_does_not_spoil_a_good_null():
    result = so.compare(table(20_000 * SHAPE), "powerlaw", "bbody", compute="p-value", sims=50, **RUN)
    assert (result.trusted, codes(result)) == (True, ["not_nested"])


def test_a_line_on_a_grossly_wrong_continuum_is_no_headline(cli, shared):
    command = "compare", shared / "cases" / "bad-fit.pha", "--range", "0.5:7", "--null", "powerlaw"
    command += "--alt", "powerlaw+gaussian(Sigma=fixed(0))", "--sims", 50, "--seed", 1, "--workers", 1
    headline = cli.text(*command).split("\n\n")[0]
    assert headline.startswith("No trustworthy answer. The alternative fits poorly")
    assert "σ" not in headline and "significant" not in headline


def test_a_misfit_too_gentle_for_single_bins_is_caught():
    edges = np.linspace(1, 7, 3001)
    fit = so.fit(table(-np.diff(2e4 / edges) * (1 + 0.1 * np.sin(2 * edges[1:])), edges=edges), "powerlaw")
    assert fit.goodness.p_value > 0.01
    assert codes(fit) == ["rejected_fit"]
    assert "broad residuals" in fit.caveats[0]


def test_a_misfit_is_placed_and_sized():
    edges = np.linspace(1, 5, 161)
    y = np.where((edges[:-1] >= 2) & (edges[:-1] < 2.25), 106.0, 100.0) + (-1) ** np.arange(160)
    data = so.Spectrum.from_arrays(e_lo=edges[:-1], e_hi=edges[1:], y=y, errors=np.ones(160))
    (text,) = so.fit(data, "polynomial(0, c0=fixed(4000))").caveats
    assert text.startswith("The model fits poorly (broad residuals")
    assert "From 1.975 to 2.225 keV the data lie 5.4% above the model" in text and "--systematic" in text


@pytest.mark.parametrize(
    ("p", "expected", "verdict"),
    [
        (0.999, ["errors_too_large"], "more closely"),
        (0.3, [], "consistent"),
        (0.016, [], "only marginally"),
        (0.005, ["poor_fit"], "may mislead"),
        (0.0005, ["rejected_fit"], "reject"),
    ],
)
def test_the_verdict_follows_the_goodness_of_fit(p, expected, verdict):
    scatter = np.sqrt(chi2.isf(p, 240) / 240) * (-1) ** np.arange(240)
    data = so.Spectrum.from_arrays(x=np.arange(1.0, 241), y=10 + scatter, errors=np.ones(240))
    fit = so.fit(data, "powerlaw(PhoIndex=fixed(0), norm=fixed(10))")
    assert fit.goodness.p_value == pytest.approx(p)
    assert (codes(fit), fit.trusted) == (expected, p > 1e-3)
    assert verdict in " ".join(str(fit).split("\n\n")[0].split())


def test_a_long_spectrum_is_rejected_on_few_simulations_only_if_the_misfit_is_gross():
    edges = np.linspace(1, 7, 5001)
    fit = so.fit(table(np.full(5000, 4.0), edges=edges, background=np.full(5000, 2)), "powerlaw", workers=1)
    usual = fit.goodness

    def goodness_at(sigma):
        return replace(fit, deviance=usual.expected + sigma * usual.spread).goodness

    gross, borderline = goodness_at(20), goodness_at(4.2)
    assert gross.beyond_simulations and gross.simulations < 500
    assert borderline.simulations == 1000 or not borderline.beyond_simulations


def test_an_unreliable_evidence_disqualifies():
    data = table(20_000 * SHAPE)
    alone = so.evidence(data, PL, method="harmonic", **RUN)
    ranking = so.rank(data, [PL, f"{PL} + {LINE}"], method="harmonic", **RUN)
    for result in (alone, ranking):
        assert not result.trusted
        assert set(codes(result)) == {"unreliable_evidence"}
    assert alone.to_dict()["methods"]["harmonic"]["doubts"] == list(alone.estimate.doubts)


def test_a_prior_that_the_data_contradict():
    model = "powerlaw(PhoIndex=normal(2.5, 0.002), norm=loguniform(1e2, 1e6))"
    assert "prior_conflict" in codes(so.evidence(table(20_000 * SHAPE), model, **RUN))
    assert "prior_conflict" in codes(so.posterior(table(20_000 * SHAPE), model, effective_samples=400, **RUN))


def test_power_without_a_signal():
    line = "gaussian(LineE=fixed(3.05), Sigma=fixed(0), norm=0)"
    flat = "powerlaw(PhoIndex=fixed(0), norm=fixed(100))"
    result = so.power(table(np.full(60, 10.0)), flat, f"{flat} + {line}", sims=200, **RUN)
    assert result.by_strength.factor == result.by_exposure.factor == ()
    assert "no_signal" in codes(result)
    assert result.power == pytest.approx(0.05, abs=4 * result.power_error)


@pytest.mark.parametrize(("failed", "expected"), [(0, []), (1, [False]), (10, [True])])
def test_failed_simulations_that_set_the_p_value(failed, expected):
    result = ANALYSES["compare"](table(20_000 * SHAPE))
    delta = np.r_[np.full(failed, np.inf), np.full(2, 99.0), np.zeros(998 - failed)]
    result = replace(result, test_statistic=50.0, sample=replace(result.sample, delta=delta, failed=failed))
    assert [doubt.disqualifies for doubt in result.doubts if doubt.code == "failed_simulations"] == expected


@pytest.mark.parametrize("name", ["compare", "power"])
def test_an_unconverged_fit_to_the_data_is_no_answer(name, monkeypatch):
    settle = pair.settle
    monkeypatch.setattr(pair, "settle", lambda *given: settle(*given)._replace(converged=np.array([False])))
    with pytest.raises(so.UntrustworthyError, match="did not converge"):
        ANALYSES[name](table(20_000 * SHAPE))
