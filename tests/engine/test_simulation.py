"""Simulated spectra have the right means and scatter, and other programs read them."""

import numpy as np
import pytest
from engine.spectra import POINT, expected, on_ccd, power_law, real, table
from numpy.testing import assert_allclose, assert_array_equal

from specodds import InputError, fit, load, simulate
from specodds.models import additive

MODEL = "powerlaw(PhoIndex=1.8, norm=0.1)"
SOURCE = expected("powerlaw", [1.8, 0.1])
TEMPLATE = on_ccd(np.zeros(128), background=np.full(128, 4000), background_scale=0.25)


def assert_scatter(values, mean, variance):
    pulls = (values - mean) / np.sqrt(variance)
    assert abs(pulls.mean()) < 4 / np.sqrt(len(pulls))
    assert abs(pulls.std() - 1) < 3 / np.sqrt(len(pulls))


@pytest.mark.parametrize("factor", [1, 5])
def test_both_regions_are_drawn_and_the_background_keeps_its_exposure(factor):
    fake = simulate(TEMPLATE, MODEL, exposure=1e4 * factor, seed=1).binned
    assert_scatter(fake.counts, factor * (SOURCE + 1000), factor * (SOURCE + 1000))
    assert_scatter(fake.background.counts, 4000, 4000)
    assert_allclose(fake.background.scale, 0.25 * factor)


def test_gaussian_data_scatter_by_their_errors():
    template = table(np.full(40, 0.5), errors=np.full(40, 0.1))
    assert_scatter(
        simulate(template, "powerlaw(PhoIndex=1.6, norm=60)", seed=1).binned.counts, power_law(*POINT), 0.01
    )
    with pytest.raises(InputError, match="own exposure"):
        simulate(template, MODEL, exposure=5)


def test_a_gaussian_background_stays_gaussian():
    template = on_ccd(np.zeros(128), background=np.full(128, 900.5), background_errors=np.full(128, 3.0))
    fake = simulate(template, MODEL, seed=1).binned
    assert_scatter(fake.background.counts, 900.5, 9)
    assert_allclose(fake.background.errors, 3)


def test_seeds():
    first, again, other = (simulate(TEMPLATE, MODEL, seed=seed).source.counts for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert np.mean(first == other) < 0.1


@pytest.mark.parametrize(
    ("model", "exposure", "message"),
    [
        ("powerlaw", None, "needs true values"),
        (MODEL, 0, "positive"),
        ("polynomial(c0=-1, c1=0)", 1, "negative"),
    ],
)
def test_refusals(model, exposure, message):
    with pytest.raises(InputError, match=message):
        simulate(TEMPLATE, model, exposure=exposure)


@pytest.mark.parametrize(
    ("key", "band", "norm"),
    [
        *((key, (1, 7), 0.1) for key in ("asca", "3c186", "3c273", "4c1944", "csc", "swift", "xmm")),
        ("hess", (1e9, 2e10), 10),
        ("hxmt", (10, 30), 100),
        ("rosat", (0.2, 2), 0.1),
    ],
)
def test_a_real_template_gives_the_truth_back(shared, tmp_path, key, band, norm):
    others = {"bkg": "P011160506306_ME_BKG.fits"} if key == "hxmt" else {}
    simulate(real(shared, key, **others), f"powerlaw(PhoIndex=1.8, norm={norm})", seed=1).write(
        tmp_path / "fake.pha"
    )
    best = fit(load(tmp_path / "fake.pha").select(*band), "powerlaw")
    assert best["PhoIndex"] == pytest.approx(1.8, abs=0.03)
    assert best.problem.value(np.array([[1.8, norm]]))[0] - best.deviance < 14


def test_sherpa_reads_the_files(tmp_path):
    io = pytest.importorskip("sherpa.astro.io")
    fake = simulate(TEMPLATE, MODEL, exposure=2e4, seed=1)
    fake.write(tmp_path / "fake.pha")
    read = io.read_pha(str(tmp_path / "fake.pha"))
    assert_array_equal(read.counts, fake.source.counts)
    assert_array_equal(read.get_background().counts, fake.background.counts)
    assert read.get_background_scale(units="counts") == pytest.approx(0.5)
    assert read.get_rmf().detchans == 128


def test_a_simulation_does_not_depend_on_those_before_it():
    scale = [1.0]

    @additive
    def own(E):
        return scale[0] / E

    def total(model, **options):
        return simulate(template, model, seed=1, **options).source.counts.sum()

    template, changing = on_ccd(np.zeros(128)), own(norm=0.1)
    first, before = total(MODEL), total(changing)
    scale[0] = 3.0
    assert total(changing) == pytest.approx(3 * before, rel=0.03)
    assert total(MODEL) == first
    assert total(MODEL.replace("0.1", "0.2")) == pytest.approx(2 * first, rel=0.03)
    assert total(MODEL.replace("0.1", "0.2"), exposure=2e4) == pytest.approx(4 * first, rel=0.03)
