"""Each method against closed forms; verdicts; the default's fall-back; rankings; output."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import gammainc, gammaln, logsumexp

import specodds as so
from specodds.bayes import evidence_methods
from specodds.bayes.evidence import evidence, proper_density
from specodds.bayes.evidence_methods import METHODS, Integral, LogEvidence, nested_sampling, trusted
from specodds.bayes.evidence_methods.density_ratio import savage_dickey
from specodds.bayes.ranking import rank
from specodds.engine.analysis import Analysis
from specodds.engine.parallel import Runner

X = np.linspace(-1, 1, 12) + 1.5
Y = 1 + 0.8 * X + np.random.default_rng(0).normal(0, 1, 12)
POINTS = so.Spectrum.from_arrays(y=Y, errors=np.ones(12), x=X)

EDGES = np.linspace(1, 5, 41)
MEAN = -2000 * np.diff(1 / EDGES)
KNOWN = "powerlaw(PhoIndex=fixed(2), norm=fixed(2000))"
LINE = " + gaussian(LineE=uniform(1, 5), Sigma=fixed(0), norm=uniform(0, 100))"


def polynomial(size):
    """A model of POINTS, and its ln Z: the prior's covariance adds to that of the noise."""
    design = X[:, None] ** np.arange(size)
    covariance = 4 * design @ design.T + np.eye(12)
    exact = -0.5 * (Y @ np.linalg.solve(covariance, Y) + np.linalg.slogdet(2 * np.pi * covariance)[1])
    return f"polynomial(degree={size - 1}, {', '.join(f'c{k}=normal(0, 2)' for k in range(size))})", exact


def bumpy(*extra):
    counts = np.random.default_rng(1).poisson(MEAN).astype(float)
    counts[[25, 33][: len(extra)]] += extra
    return so.Spectrum.from_arrays(counts, e_lo=EDGES[:-1], e_hi=EDGES[1:]), counts


def log_null(counts):
    return np.sum(counts * np.log(MEAN) - MEAN - gammaln(counts + 1))


def bin_odds(counts, mean=MEAN):
    mass = gammainc(counts + 1, mean + 100) - gammainc(counts + 1, mean)
    return np.log(np.maximum(mass, 1e-300) / 100) + gammaln(counts + 1) - counts * np.log(mean) + mean


def assert_right(found, exact, largest_error):
    assert found.reliable, found.doubts
    assert found.error < largest_error
    assert abs(found.value - exact) < 4 * found.error


@pytest.mark.parametrize("method", ["laplace", "grid", "cubature", "prior-mc", "bridge", "importance"])
def test_each_method_on_a_gaussian(method):
    model, exact = polynomial(2)
    assert_right(evidence(POINTS, model, method=method, seed=1).estimate, exact, 0.02)


def test_laplace_is_exact_for_a_gaussian():
    model, exact = polynomial(4)
    assert evidence(POINTS, model, method="laplace", seed=1).log_evidence == pytest.approx(exact, abs=1e-3)


def test_nested_is_right_quiet_and_repeatable(capfd, tmp_path, monkeypatch):
    pytest.importorskip("ultranest")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(nested_sampling, "_LIVE_POINTS", 100)
    model, exact = polynomial(1)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    first, second = (evidence(POINTS, model, method="nested", seed=1).estimate for _ in range(2))
    assert_right(first, exact, 0.4)
    assert first == second
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002
    assert capfd.readouterr().out == ""
    assert not list(tmp_path.iterdir())


def test_nested_carries_on_by_slices_when_regions_stall(monkeypatch):
    pytest.importorskip("ultranest")
    monkeypatch.setattr(nested_sampling, "_LIVE_POINTS", 100)
    monkeypatch.setattr(nested_sampling, "_REJECTION_CALLS", 200)
    model, exact = polynomial(2)
    assert_right(evidence(POINTS, model, method="nested", seed=1).estimate, exact, 0.6)


@pytest.fixture
def without_ultranest(monkeypatch):
    monkeypatch.setattr(nested_sampling, "is_installed", lambda: False)


def test_all_methods_on_an_unknown_location(without_ultranest, tmp_path):
    data, counts = bumpy(14)
    odds = logsumexp(bin_odds(counts)) - np.log(40)
    result = evidence(data, KNOWN + LINE, method="all", seed=1)
    assert tuple(result.methods) == METHODS
    for name in ("grid", "bridge", "importance", "prior-mc"):
        assert_right(result.methods[name], log_null(counts) + odds, 0.05)
    assert not any(result.methods[name].reliable for name in ("laplace", "cubature", "harmonic", "nested"))
    assert_right(result.savage_dickey, odds, 0.05)
    assert json.loads(result.to_json())["methods"]["nested"]["log_evidence"] is None
    assert "uniform(0, 100)" in repr(result)
    result.plot(tmp_path / "methods.png")


def test_savage_dickey_doubts_a_far_tail():
    data, _ = bumpy(600)
    model = "powerlaw(PhoIndex=uniform(1, 3), norm=uniform(1000, 3000))" + LINE.replace(
        "uniform(1, 5)", "fixed(3.55)"
    ).replace("100", "1000")
    density = proper_density(Analysis.of(data, model))
    column = density.layout.names.index("gaussian.norm")
    assert not savage_dickey(Integral(density, Runner.of(1, 1)), column).reliable


def test_prior_draws_doubt_a_peak_that_they_miss():
    """Nearly all draws agree on the likelihood of no line, which is far too low."""
    data, _ = bumpy(90)
    model = KNOWN + " + gaussian(LineE=uniform(1, 1e5), Sigma=fixed(0), norm=uniform(0, 1e4))"
    assert not evidence(data, model, method="prior-mc", seed=1).reliable


@pytest.mark.parametrize("extra", [(45,), (45, 35)])
def test_two_lines_can_change_places(extra):
    data, counts = bumpy(*extra)
    pairs = bin_odds(counts)[:, None] + bin_odds(counts)
    first = np.arange(0.05, 100, 0.1)[:, None]
    shared_bin = bin_odds(counts, MEAN + first) + counts * np.log1p(first / MEAN) - first
    np.fill_diagonal(pairs, logsumexp(shared_bin, axis=0) - np.log(len(first)))
    exact = log_null(counts) + logsumexp(pairs) - 2 * np.log(40)
    assert_right(evidence(data, KNOWN + 2 * LINE, seed=1).estimate, exact, 0.02)


def test_a_normal_prior_on_the_amplitude():
    data, counts = bumpy(14)
    amplitude = np.arange(0.05, 200, 0.1)[:, None]
    prior = np.log(0.1 * 2 / np.sqrt(2 * np.pi * 400)) - amplitude**2 / 800  # cut at zero
    exact = log_null(counts) + logsumexp(prior + counts * np.log1p(amplitude / MEAN) - amplitude) - np.log(40)
    model = KNOWN + LINE.replace("uniform(0, 100)", "normal(0, 20)")
    assert_right(evidence(data, model, seed=1).estimate, exact, 0.01)


def test_a_model_without_free_parameters_has_its_likelihood():
    data, counts = bumpy()
    assert evidence(data, KNOWN, method="grid").log_evidence == pytest.approx(log_null(counts), abs=1e-3)


def test_workers_do_not_matter():
    data, _ = bumpy(14)
    assert len({evidence(data, KNOWN + LINE, seed=3, workers=n).estimate for n in (1, 3)}) == 1


def test_a_grid_declines_many_dimensions():
    with pytest.raises(so.UntrustworthyError, match="at most 4 free parameters"):
        evidence(POINTS, polynomial(5)[0], method="grid")


def test_the_default_falls_back_or_refuses(without_ultranest, monkeypatch):
    doubtful, nested = LogEvidence(-10, 0.1, "importance", ("heavy",)), LogEvidence(-9.8, 0.2, "nested")
    assert trusted(doubtful, nested) is nested
    with pytest.raises(so.UntrustworthyError, match="missed evidence"):
        trusted(doubtful, replace(nested, value=-13))
    monkeypatch.setitem(evidence_methods._METHODS, "importance", lambda _: doubtful)
    with pytest.raises(so.UntrustworthyError, match=r"heavy.*pip install .*\[nested\]"):
        evidence(POINTS, polynomial(1)[0])


def test_ranking(tmp_path):
    models, exact = zip(*map(polynomial, (1, 2, 3)), strict=True)
    result = rank(POINTS, models, prior_odds=[1, 2, 50], seed=1)
    weights = np.exp(exact) * [1, 2, 50]
    assert [entry.number - 1 for entry in result.models] == list(np.argsort(-weights))
    for entry in result.models:
        assert entry.posterior_probability == pytest.approx(
            weights[entry.number - 1] / weights.sum(), rel=0.03
        )
        assert entry.log_bayes_factor == pytest.approx(
            exact[entry.number - 1] - exact[weights.argmax()], abs=0.03
        )
    assert f"Model {weights.argmax() + 1} is the most probable" in repr(result)
    assert "NOT reliable" in repr(rank(POINTS, models[:2], method="harmonic", seed=1))
    result.plot(tmp_path / "ranking.png")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: evidence(d, "powerlaw"), r"powerlaw.PhoIndex, powerlaw.norm.*powerlaw\(PhoIndex=uniform"),
        (lambda d: evidence(d, KNOWN, method="laplase"), "Did you mean laplace"),
        (lambda d: evidence(d, KNOWN, method="nested"), "pip install"),
        (lambda d: evidence(d, KNOWN, stat="primini"), "no likelihood"),
        (lambda d: rank(d, KNOWN), "at least two"),
        (lambda d: rank(d, [KNOWN, "powerlaw"]), "Model 2: An evidence needs"),
        (lambda d: rank(d, [KNOWN, KNOWN], prior_odds=[1, 0]), "positive number for each"),
        (lambda d: rank(d, [KNOWN, KNOWN], method="all"), "one model"),
    ],
)
def test_bad_input(without_ultranest, call, message):
    with pytest.raises(so.InputError, match=message):
        call(bumpy()[0])


@pytest.mark.parametrize("count", [1, 2])
def test_command_prints_json(tmp_path, cli, count):
    path = tmp_path / "points.csv"
    np.savetxt(path, np.c_[X, Y, np.ones(12)], delimiter=",", header="x,y,error", comments="")
    model, exact = polynomial(2)
    printed = cli.json("evidence", path, *["--model", model] * count, "--seed", 5)
    assert printed["log_evidence"] == pytest.approx(exact, abs=4 * printed["log_evidence_error"])
    assert (printed["method"], printed["reliable"], printed["provenance"]["seed"]) == ("importance", True, 5)
    assert "normal(0, 2)" in str(printed["provenance"]["priors"])


def test_laplace_is_not_trusted_beside_a_ridge():
    rng, energy = np.random.default_rng([2027, 41]), np.geomspace(0.5, 7, 30)
    cut = rng.choice([5, 20, 300])
    counts = rng.poisson(10 ** rng.uniform(1.5, 2.7) / energy * np.exp(-energy / cut))
    data = so.Spectrum.from_arrays(counts, energy=energy)
    model = "cutoffpl(PhoIndex=uniform(-1, 3), HighECut=loguniform(1, 500), norm=loguniform(1, 1e4))"
    quick, sampled = (evidence(data, model, method=name, seed=41) for name in ("laplace", "importance"))
    assert sampled.log_evidence - quick.log_evidence > 0.2
    assert not quick.methods["laplace"].reliable
