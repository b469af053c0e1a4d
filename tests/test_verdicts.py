"""Every result holds its verdict as a code, and its text says the same."""

import numpy as np
import pytest
from scipy.stats import chi2, norm

import specodds as so
from specodds.examples import DEMO

X, SIGNS = np.arange(1.0, 241), (-1) ** np.arange(240)
FLAT = "powerlaw(PhoIndex=fixed(0), norm=fixed(10))"
RUN = {"seed": 1, "workers": 1}


def points(offset=0.0, p=0.5):
    """Their mean is `offset` standard errors above 10, and their scatter about it has the tail `p`."""
    y = 10 + offset / np.sqrt(240) + np.sqrt(chi2.isf(p, 240) / 240) * SIGNS
    return so.Spectrum.from_arrays(x=X, y=y, errors=np.ones(240))


def level(setting):
    return f"powerlaw(PhoIndex=fixed(0), norm={setting})"


def check(result, verdict, words):
    assert result.verdict == result.to_dict()["verdict"] == verdict
    assert words in " ".join(str(result).split())


@pytest.mark.parametrize(
    ("p", "verdict", "words"),
    [
        (0.999, "too_close", "more closely"),
        (0.06, "consistent", "is consistent"),
        (0.04, "marginal", "only marginally"),
        (0.005, "poor", "may mislead"),
        (0.0005, "untrusted", "reject"),
    ],
)
def test_a_fit(p, verdict, words):
    check(so.fit(points(p=p), FLAT), verdict, words)


@pytest.mark.parametrize(
    ("p", "verdict", "words"),
    [
        (0.001, "significant", "is significant"),
        (0.002, "marginal", "only marginal"),
        (0.06, "not_significant", "not significant"),
    ],
)
def test_a_comparison(p, verdict, words):
    result = so.compare(points(norm.isf(p / 2)), FLAT, level(10), compute="p-value", **RUN)
    assert result.p_value == pytest.approx(p, rel=1e-2)
    check(result, verdict, words)


def test_too_few_simulations_decide_nothing():
    result = so.compare(points(6), FLAT, level(10), compute="p-value", method="simulation", sims=50, **RUN)
    check(result, "perhaps_significant", "perhaps significant")


def test_a_significant_test_of_a_rejected_model_is_untrusted():
    result = so.compare(points(6, p=1e-6), FLAT, level(10), compute="p-value", **RUN)
    assert (result.finding, result.verdict) == ("significant", "untrusted")


# With a prior of 15.5 standard errors, ln B = offset² / 2 − 2.74, and support takes |ln B| > 2.30.
@pytest.mark.parametrize(
    ("offset", "support", "ranking"),
    [(0, "null", "supported"), (2.8, "undecided", "undecided"), (4, "alternative", "supported")],
)
def test_a_bayes_factor(offset, support, ranking):
    data, wide = points(offset), level("normal(10, 1)")
    result = so.compare(data, FLAT, wide, compute="bayes", **RUN)
    assert (result.verdict, result.to_dict()["support"]) == ("untested", support)
    assert ("decides nothing" in " ".join(str(result).split())) == (support == "undecided")
    assert so.rank(data, [FLAT, wide], **RUN).verdict == ranking


def test_a_model_ties_with_itself():
    check(so.rank(points(), [level("normal(10, 1)")] * 2, **RUN), "tied", "equally probable")


@pytest.mark.parametrize(
    ("offset", "verdict"), [(1, "insufficient"), (3.24, "borderline"), (6, "sufficient")]
)
def test_a_power(offset, verdict):
    truth = level(10 + offset / np.sqrt(240))  # 1.96 + 1.28 standard errors give a power of 0.9
    assert so.power(points(), FLAT, truth, sims=200, strengths=[], exposures=[], **RUN).verdict == verdict


def test_estimates_of_a_mean():
    fit, wide = so.fit(points(), level(10)), level("normal(10, 1)")
    check(fit.errors(**RUN), "well_behaved", "well behaved")
    assert fit.region("norm", workers=1).verdict == "closed"
    assert fit.region("norm", ranges={"norm": (9.97, 10.03)}, workers=1).verdict == "open"
    assert so.fit(points(), level("uniform(9.97, 11)")).region("norm", workers=1).verdict == "approximate"
    assert so.posterior(points(), wide, effective_samples=400, **RUN).verdict == "one_peak"
    check(so.evidence(points(), wide, **RUN), "reliable", "It is reliable")


def test_a_line_search_and_a_batch_of_them():
    data, search = so.load(DEMO).select(2, 8), {"sims": 200, "alpha": 0.05, "max_lines": 1, **RUN}
    found = so.find_lines(data, "powerlaw", compute="p-value", **search)
    check(found, "significant", "and significant once the search is counted")
    assert found.support == "untested"
    many = so.batch(so.find_lines, [DEMO], model="powerlaw", range="2:8", compute="p-value", **search)
    check(many, "discoveries", "1 is a discovery")
    assert so.batch(so.fit, [DEMO], model="powerlaw", range="2:8", **RUN).verdict == "untested"
