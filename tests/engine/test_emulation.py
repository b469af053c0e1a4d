"""Emulated components against their built-in twins, and against the true formula."""

import pickle
import re
from dataclasses import replace

import numpy as np
import pytest
from engine.spectra import expected, on_ccd
from hypothesis import given
from hypothesis import strategies as st

import specodds as so
from specodds.engine.analysis import Analysis
from specodds.engine.chebyshev import fitted_expansions, sample_points
from specodds.engine.emulation import emulated_types, foreign_components, ragged_components
from specodds.engine.emulator import Emulator
from specodds.engine.optimiser import minimise
from specodds.models import additive, each, fixed, loguniform, multiplicative, parse, uniform
from specodds.models.component_type import ComponentType
from specodds.models.registry import maker

TRUTH = "tbabs(nH=fixed(0.2))*cutoffpl"
ABSORBER = parse("tbabs(nH=fixed(0.2))")
ROWS = []


@additive(limits={"PhoIndex": (-3, 10), "HighECut": (0.01, None)}, units={"HighECut": "keV"})
def tapered(E, PhoIndex=1.0, HighECut=15.0):
    ROWS.append(np.size(PhoIndex))
    return E**-PhoIndex * np.exp(-E / HighECut)


def spectrum(seed=0, norm=3e-2, **options):
    counts = np.random.default_rng(seed).poisson(expected(TRUTH, [1.2, 3.0, norm]))
    return on_ccd(counts, **options).select(0.5, 8)


def is_emulated(fit):
    return any(isinstance(part.component_type.formula, Emulator) for part in foreign_components(fit.problem))


@pytest.mark.parametrize("norm", [3e-4, 3e-2, 30.0])
def test_fits_and_intervals_are_those_of_the_true_model(norm):
    data = spectrum(norm=norm)
    own, twin = so.fit(data, ABSORBER * tapered()), so.fit(data, TRUTH)
    assert is_emulated(own)
    assert own.statistic.value == pytest.approx(twin.statistic.value, abs=2e-3 + 2e-6 * norm * 1e3)
    true_value = Analysis.of(data, ABSORBER * tapered()).problem.value(own.x[None])[0]
    assert own.statistic.value == pytest.approx(true_value, abs=1e-3)
    ours, theirs = (fit.errors(method="projection")["PhoIndex"] for fit in (own, twin))
    assert [ours.lower, ours.upper] == pytest.approx(
        [theirs.lower, theirs.upper], abs=0.01 * (theirs.upper - theirs.lower)
    )
    for band in ((2, 6), (0.01, 100)):
        assert own.flux(*band) == pytest.approx(twin.flux(*band), rel=3e-3)


def test_a_search_agrees_with_the_twin_and_makes_few_true_calls():
    data, options = spectrum(1), {"sims": 300, "seed": 1, "compute": "p-value", "sampling": "plain"}
    twin = so.find_lines(data, TRUTH, workers=1, **options).to_dict()
    ROWS.clear()
    own = so.find_lines(data, ABSORBER * tapered(), workers=1, **options).to_dict()
    few = len(ROWS)
    ROWS.clear()
    so.find_lines(data, ABSORBER * tapered(), workers=1, **options | {"sims": 3000})
    assert len(ROWS) < 1.5 * few
    first, second = own["candidates"][0], twin["candidates"][0]
    assert first["delta_statistic"] == pytest.approx(second["delta_statistic"], abs=0.02)
    assert first["p_global"] == pytest.approx(second["p_global"], abs=0.005)
    assert (
        so.find_lines(data, ABSORBER * tapered(), workers=2, **options).to_dict()["candidates"]
        == own["candidates"]
    )


def test_evidence_and_comparison_agree_with_the_twin():
    data, priors = (
        spectrum(2),
        {"PhoIndex": uniform(0, 3), "HighECut": uniform(1, 20), "norm": loguniform(1e-3, 1)},
    )
    models = [ABSORBER * kind.set(**priors) for kind in (tapered(), parse("cutoffpl"))]
    own, twin = (so.evidence(data, model, seed=1, workers=1).to_dict() for model in models)
    assert own["log_evidence"] == pytest.approx(twin["log_evidence"], abs=0.04)
    nulls = [ABSORBER * kind.set(HighECut=fixed(3)) for kind in (tapered(), parse("cutoffpl"))]
    own, twin = (
        so.compare(data, null, model, sims=100, seed=1, workers=1, compute="p-value").to_dict()
        for null, model in zip(nulls, models, strict=True)
    )
    assert own["delta_statistic"] == pytest.approx(twin["delta_statistic"], abs=0.01)
    assert own["relation"] == twin["relation"]


def test_a_nested_pair_is_seen_as_nested():
    @additive(limits={"index": (0, 4), "share": (0, 50), "pivot": (0.5, 20)})
    def humped(E, index=2.0, share=1.0, pivot=4.0):
        return E**-index * (1 + share * np.tanh(E / pivot) ** 3)

    null, alt = humped(share=fixed(0), pivot=fixed(4)), humped(pivot=fixed(4))
    data = so.simulate(spectrum(), "powerlaw(PhoIndex=2, norm=0.03)", seed=1).select(0.5, 8)
    relation = so.compare(data, null, alt, sims=50, seed=1, workers=1, compute="p-value").relation
    assert relation.nested


def test_spectra_with_their_own_grids_values_and_frames():
    coarse = so.data.ccd_response(energies=150, channels=96)
    other = so.simulate(
        so.Spectrum.blank(coarse, exposure=1e4), "cutoffpl(PhoIndex=1.5, HighECut=3, norm=0.03)", seed=3
    )
    data, settings = [spectrum(3), other.select(1, 7)], {"PhoIndex": each(), "Redshift": fixed(0.3)}
    own, twin = (so.fit(data, ABSORBER * kind.set(**settings)) for kind in (tapered(), parse("cutoffpl")))
    assert is_emulated(own)
    assert own.statistic.value == pytest.approx(twin.statistic.value, abs=0.05)


def test_a_factor_is_emulated_under_a_narrow_line():
    @multiplicative(limits={"depth": (0, 10), "slope": (0, 5)})
    def dimming(E, depth=0.5, slope=2.0):
        return np.exp(-depth * E**-slope)

    data, model = spectrum(4), dimming() * parse("powerlaw + gaussian(LineE=3, Sigma=fixed(0))")
    fit = so.fit(data, model)
    assert is_emulated(fit)
    near = fit.x * (1 + 0.003 * np.random.default_rng(0).normal(size=(5, len(fit.x))))
    assert fit.problem.value(near) == pytest.approx(Analysis.of(data, model).problem.value(near), abs=0.03)


def test_a_formula_that_no_polynomial_follows_keeps_its_own_values():
    @additive(limits={"index": (0, 4)})
    def jagged(E, index=1.5):
        return E ** -(index + 0.03 * np.sign(np.sin(2e3 * index)))

    data = spectrum(5)
    fit = so.fit(data, jagged())
    near = fit.x + np.outer(np.linspace(-0.02, 0.02, 100), [1, 0])
    assert fit.problem.value(near) == pytest.approx(Analysis.of(data, jagged()).problem.value(near), abs=0.01)


def test_points_far_from_the_fit_keep_their_true_values():
    data, model = spectrum(6), ABSORBER * tapered()
    problem = pickle.loads(pickle.dumps(so.fit(data, model).problem))
    far = np.random.default_rng(0).uniform([-1, 0.5, 1e-2], [4, 50, 1e-1], (300, 3))
    true = Analysis.of(data, model).problem.predict(far)[:, 0]
    scale = data.binned.counts.sum() / true.sum(axis=1)
    assert (
        ((problem.predict(far)[:, 0] - true) ** 2 / (true + 1e-3 / scale[:, None])).sum(axis=1) * scale
    ).max() < 0.1


@given(st.integers(1, 4), st.integers(2, 4), st.integers(0, 99))
def test_a_polynomial_and_its_slopes_come_back_exactly(dimensions, degree, seed):
    rng = np.random.default_rng(seed)
    box, direction = np.sort(rng.uniform(-2, 2, (2, dimensions)), axis=0), rng.normal(size=dimensions)
    box[1] += 0.1
    points, fresh = sample_points(box, 200), rng.uniform(*box, (5, dimensions))
    expansion = fitted_expansions(box, degree, points, ((points @ direction) ** degree - 1)[:, None])[1]
    spectra, along = expansion.spectra(fresh), fresh @ direction
    planes = np.vstack([spectra[None], expansion.slopes(fresh, slice(None), spectra)])[..., 0]
    assert planes[0] == pytest.approx(along**degree - 1, abs=1e-8)
    assert planes[1:] == pytest.approx(np.outer(direction, degree * along ** (degree - 1)), abs=1e-7)


def test_a_plasma_is_emulated_on_both_sides_of_a_tabulated_temperature():
    corner = min(parse("apec").component_type.parameters[0].corners, key=lambda kT: abs(kT - 2.2))
    model = f"gsmooth(Sig_6keV=fixed(0.05))*apec(kT={corner}, norm=0.1)"
    data = so.simulate(spectrum(), model, seed=1)
    fit = so.fit(data, model)
    assert is_emulated(fit)
    near = fit.x * (1 + np.outer(np.linspace(-0.02, 0.02, 21), [1, 0]))
    allowed = 2 * 0.002**0.5  # what the worst χ² that passes does to the statistic
    assert fit.problem.value(near) == pytest.approx(Analysis.of(data, model).problem.value(near), abs=allowed)


@pytest.mark.parametrize("rows", [1, 70])
def test_derivatives_are_right_within_an_emulator_and_far_beyond_it(rows):
    data = spectrum(norm=30.0)
    own, twin = so.fit(data, ABSORBER * tapered()), so.fit(data, TRUTH)
    reach = np.geomspace(1, 1e-5, rows)[:, None] * np.random.default_rng(1).uniform(-0.9, 0.9, (rows, 3))
    ours, theirs = (fit.problem.predict(own.x * (1 + reach), derive=True) for fit in (own, twin))
    assert (np.abs(ours - theirs).max(axis=2) < 1e-3 * np.abs(theirs).max(axis=2)).all()


def test_a_valley_between_two_scales_is_followed_in_few_steps():
    """The data fix only the product a × b², as they do a Compton parameter."""
    kind = parse("cutoffpl").component_type
    scale = replace(kind.parameters[1], unit="")

    def formula(bins, a, b):
        energy = (bins[0] + bins[1]) / 2
        shape = energy ** -np.log(a * b * b) * (1 + 1e-3 * np.log(a) * np.log(energy) ** 2)
        return shape * (bins[1] - bins[0]), {}

    parameters = replace(scale, name="a"), replace(scale, name="b"), kind.parameters[-1]
    model = maker(ComponentType("compton", additive=True, parameters=parameters, formula=formula))()
    problem = Analysis.of(spectrum(norm=30.0), model).problem
    truth = np.array([400.0, 0.1, 300.0])
    found = minimise(problem, np.array([[4.0, 1.0, 300.0]]), problem.expected_at(truth), steps=10)
    assert found.converged[0] and found.x[0] == pytest.approx(truth, rel=0.02)


@additive(limits={"PhoIndex": (-3, 10), "HighECut": (0.01, None)}, units={"HighECut": "keV"})
def rippled(E, PhoIndex=1.0, HighECut=15.0, noise=0.0, bend=0.0):
    """With the ripples of a coarse inner grid that moves, or with a real kink."""
    ripples = noise * np.sin(3e3 * np.log(HighECut) + 3 * E)
    return E**-PhoIndex * np.exp(-E / HighECut + ripples - bend * np.abs(HighECut - 3) * np.sin(E))


def test_numerical_noise_is_averaged_out_and_said():
    data = spectrum(norm=3.0)
    noise = 0.15 / np.sqrt(data.binned.counts.sum())
    own, twin = so.fit(data, ABSORBER * rippled(noise=fixed(noise), bend=fixed(0))), so.fit(data, TRUTH)
    assert is_emulated(own) and own.trusted
    (doubt,) = (doubt for doubt in own.doubts if doubt.code == "ragged_model")
    assert 0.03 <= float(re.search(r"about (\S+)\. ", doubt.text)[1]) <= 0.5
    ours, theirs = (fit.errors(method="projection")["HighECut"] for fit in (own, twin))
    reach = 0.1 * (theirs.upper - theirs.lower)
    assert [ours.lower, ours.upper] == pytest.approx([theirs.lower, theirs.upper], abs=reach)


@pytest.mark.parametrize(("noise", "bend"), [(0, 0.01), (0, 0.1), (0, 1), (0.02, 0)])
def test_neither_a_kink_nor_loud_noise_is_averaged_out(noise, bend):
    fit = Analysis.of(spectrum(norm=3.0), ABSORBER * rippled(noise=fixed(noise), bend=fixed(bend))).problem
    assert not ragged_components(fit.with_types(emulated_types(fit, np.array([1.2, 3.01, 3.0]))))
