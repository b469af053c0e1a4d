"""The posterior against closed forms and quadrature."""

import dataclasses

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import specodds as so
from specodds.bayes import chains, sampler
from specodds.bayes.density import Density
from specodds.bayes.posterior import posterior
from specodds.bayes.proposals import Blend, FromPrior
from specodds.engine.parallel import Runner
from specodds.inference.derived import ERG_PER_KEV

EDGES = np.linspace(1, 5, 41)
FLAT = "powerlaw(PhoIndex=fixed(0), norm={})"


def table(counts):
    return so.Spectrum.from_arrays(counts, e_lo=EDGES[:-1], e_hi=EDGES[1:])


def assert_ends(interval, exact):
    assert abs(interval.lower - exact[0]) <= 4 * interval.lower_error + 1e-12
    assert abs(interval.upper - exact[1]) <= 4 * interval.upper_error + 1e-12


FEW = table(np.r_[np.ones(5), np.zeros(35)])
GAMMA = stats.gamma(6, scale=1 / 4)  # of the norm, from 5 counts in 4 keV under a flat prior


@pytest.fixture(scope="module")
def few():
    return posterior(FEW, FLAT.format("uniform(0, 50)"), level=0.9, seed=1)


def test_few_counts_give_the_gamma_distribution(few):
    assert_ends(few.interval("norm"), GAMMA.interval(0.9))
    assert few.interval("norm").upper_error < 0.04 * GAMMA.std()
    assert few.mode["powerlaw.norm"] == pytest.approx(5 / 4, rel=0.01)
    found = few.probability("norm", upper=1)
    assert abs(found.value - GAMMA.cdf(1)) < 4 * found.error
    assert few.notes == ()


def test_the_highest_density_set_is_the_shortest(few):
    below = np.linspace(0, 0.1, 2001)
    best = below[np.argmin(GAMMA.ppf(below + 0.9) - GAMMA.ppf(below))]
    (piece,) = few.highest_density("norm")
    assert_ends(piece, GAMMA.ppf([best, best + 0.9]))


def test_a_set_begins_at_a_bound_that_the_posterior_presses_on():
    (piece,) = posterior(table(np.zeros(40)), FLAT.format("uniform(0, 50)"), seed=1).highest_density(
        "norm", level=0.9
    )
    assert_ends(piece, (0, np.log(10) / 4))


def test_a_lone_norm_is_flat_in_its_logarithm_by_default_and_says_so():
    result = posterior(FEW, "powerlaw(PhoIndex=fixed(0))", level=0.9, seed=2)
    assert_ends(result.interval("norm"), stats.gamma(5, scale=1 / 4).interval(0.9))
    assert "(default)" in repr(result)
    assert "(default)" in result.to_dict()["provenance"]["priors"]["powerlaw.norm"]


def test_joint_spectra_add_their_counts():
    result = posterior([FEW, table(np.ones(40))], FLAT.format("uniform(0, 50)"), level=0.9, seed=1)
    assert_ends(result.interval("norm"), stats.gamma(46, scale=1 / 8).interval(0.9))


def test_a_flux_follows_the_norm(few):
    assert_ends(few.flux(2, 4).interval, np.array(GAMMA.interval(0.9)) * 6 * ERG_PER_KEV)


@pytest.fixture(scope="module")
def straight():
    """A straight line under normal priors, with its conjugate mean and covariance."""
    x = np.linspace(1, 3, 20)
    y, design = 2 + x + np.random.default_rng(0).normal(size=20), np.c_[np.ones(20), x]
    covariance = np.linalg.inv(design.T @ design + np.diag([1, 1 / 4]))
    data = so.Spectrum.from_arrays(y=y, errors=np.ones(20), x=x)
    result = posterior(data, "polynomial(c0=normal(1, 1), c1=normal(0, 2))", seed=1)
    return result, covariance @ (design.T @ y + [1, 0]), covariance


def test_a_linear_model_has_its_conjugate_posterior(straight):
    result, mean, covariance = straight
    for name, centre, spread in zip(("c0", "c1"), mean, np.sqrt(np.diag(covariance)), strict=True):
        assert_ends(result.interval(name), (centre - spread, centre + spread))
    assert result.x == pytest.approx(mean, abs=0.01)


@pytest.mark.parametrize("method", ["samples", "laplace", "integration"])
def test_each_marginal_is_the_normal_density(straight, method):
    result, mean, covariance = straight
    marginal = result.marginal("c1", method)
    exact = stats.norm.pdf(marginal.values, mean[1], np.sqrt(covariance[1, 1]))
    assert (np.abs(marginal.density - exact) < 5 * marginal.error + 0.005 * exact.max()).all()
    assert marginal.reliable


def test_a_joint_region_is_the_ellipse(straight):
    result, mean, covariance = straight
    points = np.random.default_rng(1).multivariate_normal(mean, covariance, 20_000)
    distance = np.vecdot((points - mean) @ np.linalg.inv(covariance), points - mean)
    inside = result.region("c0", "c1", level=(0.683, 0.95)).contains(*points.T)
    assert inside.mean(axis=1) == pytest.approx([0.683, 0.95], abs=0.02)
    assert np.mean(inside[0] != (distance < 2.3)) < 0.05


@pytest.fixture(scope="module")
def spiky():
    """Two bins stand out. Returns the result and, by quadrature, the probability of each bin."""
    counts = np.full(40, 10.0)
    counts[[8, 30]] = 26, 25
    line = "gaussian(LineE=uniform(1, 5), Sigma=fixed(0), norm=uniform(0, 40))"
    level, amplitude = np.linspace(7, 14, 141)[:, None, None], np.linspace(0.05, 39.95, 400)[:, None]
    log_terms = counts.sum() * np.log(level) - 40 * level + counts * np.log1p(amplitude / level) - amplitude
    masses = logsumexp(log_terms, axis=(0, 1))
    result = posterior(table(counts), f"{FLAT.format('uniform(0, 500)')} + {line}", level=0.9, seed=1)
    return result, np.exp(masses - logsumexp(masses))


def test_chains_visit_each_spike_as_often_as_quadrature_says(spiky):
    result, exact = spiky
    for bin_ in (8, 30, 17):
        found = result.probability("LineE", EDGES[bin_], EDGES[bin_ + 1])
        assert abs(found.value - exact[bin_]) < 4 * found.error


def test_the_set_of_a_line_energy_is_disjoint(spiky):
    result, _ = spiky
    pieces = result.highest_density("LineE", level=0.95)
    assert [piece[:2] for piece in pieces] == [pytest.approx(EDGES[[i, i + 1]], abs=0.012) for i in (8, 30)]
    assert sum(piece.probability for piece in pieces) == pytest.approx(0.95)
    assert any("several peaks" in note for note in result.notes)


def test_integration_finds_the_spikes(spiky):
    result, exact = spiky
    marginal = result.marginal("LineE", "integration")
    within = (marginal.values > EDGES[8]) & (marginal.values < EDGES[9])
    assert 0.1 * marginal.density[within].mean() == pytest.approx(exact[8], abs=0.006)


def test_an_equivalent_width_is_the_line_over_the_continuum():
    model = f"{FLAT.format('uniform(0, 500)')} + gaussian(LineE=fixed(3), Sigma=fixed(0.1))"
    result = posterior(table(np.full(40, 10.0)), model, effective_samples=400, seed=1)
    ratio = result["gaussian.norm"] / result["powerlaw.norm"]
    assert result.equivalent_width("gaussian").median.value == pytest.approx(np.median(ratio), rel=1e-3)


def test_the_plateau_where_a_component_fades_away_gets_its_share():
    def bin_integrals(index):
        return np.diff(EDGES ** (1 - index)) / (1 - index)

    counts = np.round(10 + 140 * bin_integrals(5.0))
    level, index = np.linspace(8, 14, 41)[:, None, None, None], np.linspace(2.05, 7.95, 60)[:, None, None]
    norm = np.geomspace(1e-30, 1e4, 400)
    mean = level + norm[:, None] * bin_integrals(index)
    masses = logsumexp(np.sum(counts * np.log(mean) - mean, axis=-1), axis=(0, 1))
    exact = np.exp(logsumexp(masses[norm < 1]) - logsumexp(masses))
    model = (
        f"{FLAT.format('uniform(0, 500)')} + powerlaw(PhoIndex=uniform(2, 8), norm=loguniform(1e-30, 1e4))"
    )
    found = posterior(table(counts), model, effective_samples=2000, seed=1).probability(
        "powerlaw_2.norm", upper=1
    )
    assert 0.05 < exact < 0.95
    assert abs(found.value - exact) < 4 * found.error


def test_chains_converge_from_a_useless_proposal(straight, monkeypatch):
    _, mean, covariance = straight
    data = straight[0].analysis.spectra
    fit = so.fit(data, "polynomial(c0=normal(1, 1), c1=uniform(-1000, 1000))")
    density = Density.of(fit.problem, fit.x)
    monkeypatch.setattr(
        sampler, "_first_proposal", lambda *_: sampler.Start(Blend((FromPrior(density),), np.ones(1)), [])
    )
    *_, found = chains.stages(density, Runner.of(1, 1), 2000, 2000)
    exact = np.linalg.inv(np.linalg.inv(covariance) - np.diag([0, 1 / 4]))
    assert found.t.mean(axis=(0, 1)) == pytest.approx(exact @ np.linalg.solve(covariance, mean), abs=0.05)
    assert np.cov(found.t.reshape(-1, 2).T) == pytest.approx(exact, rel=0.12)


def test_chains_that_never_converge_give_no_answer(monkeypatch):
    monkeypatch.setattr(chains, "_BUDGET", 0)
    monkeypatch.setattr(chains.Chains, "r_hat", 1.2)
    with pytest.raises(so.UntrustworthyError, match="did not converge"):
        posterior(FEW, FLAT.format("uniform(0, 50)"), effective_samples=400, seed=1)


@pytest.mark.parametrize(
    ("model", "name"), [("cutoffpl", "cutoffpl.HighECut"), ("powerlaw", "powerlaw.PhoIndex")]
)
def test_an_answer_that_depends_on_a_default_prior_is_refused(model, name):
    data = table(
        np.round(30 * np.exp(-((EDGES[1:] / 8) ** 2))) if model == "cutoffpl" else np.r_[2, np.zeros(39)]
    )
    with pytest.raises(so.UntrustworthyError, match=rf"{name}.*=uniform\("):
        posterior(data, model, seed=1)


def test_a_cut_off_that_has_no_effect_is_held_and_named():
    result = posterior(table(np.full(40, 30.0)), "cutoffpl(PhoIndex=fixed(0))", level=0.9, seed=1)
    assert_ends(result.interval("norm"), stats.gamma(1200, scale=1 / 4).interval(0.9))
    assert "cutoffpl.HighECut" in result.to_dict()["fixed"]
    assert "no upper limit on cutoffpl.HighECut" in result.notes[0]


def test_a_prior_that_cuts_the_posterior_is_named():
    assert "powerlaw.norm at 2" in posterior(FEW, FLAT.format("uniform(0, 2)"), seed=1).notes[0]


def test_workers_do_not_change_the_result():
    one, three = (posterior(table(np.full(40, 9.0)), "powerlaw", seed=5, workers=n) for n in (1, 3))
    assert one.to_json() == three.to_json()


def test_a_result_is_immutable(few):
    with pytest.raises(dataclasses.FrozenInstanceError):
        few.level = 0.5
    for array in (few.samples, few.x, few.draws["powerlaw.norm"], few.chains.t):
        assert not array.flags.writeable


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: result.interval("PhoIndex"), "is fixed"),
        (lambda result: result.interval("nrom"), "no parameter"),
        (lambda result: result.interval("norm", level=90), "give 0.9"),
        (lambda result: result.marginal("norm", "laplase"), "Did you mean laplace"),
        (lambda result: result.region("norm", "norm"), "twice"),
        (lambda _: posterior(FEW, FLAT.format("fixed(1)")), "Every parameter is fixed"),
        (lambda _: posterior(FEW, "powerlaw", sigma=5), "at most 4σ"),
        (lambda _: posterior(FEW, "powerlaw", effective_samples=5), "whole number"),
    ],
)
def test_bad_input_names_its_remedy(few, call, message):
    with pytest.raises(so.InputError, match=message):
        call(few)


def test_a_level_beyond_the_samples_is_refused(few):
    with pytest.raises(so.UntrustworthyError, match="effective_samples="):
        few.interval("norm", sigma=4)
