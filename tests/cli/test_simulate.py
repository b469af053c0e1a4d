from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

import specodds as so
from specodds.examples import DEMO

MODEL = ("--model", "powerlaw(PhoIndex=1.5, norm=0.01)")
RESPONSE = ("--rmf", DEMO.with_suffix(".rmf"), "--arf", DEMO.with_suffix(".arf"))


def counts(path):
    return so.load(path).binned.counts


@pytest.mark.parametrize("source", [(DEMO,), RESPONSE])
def test_a_fit_recovers_what_was_simulated(cli, source):
    cli.text("simulate", *source, *MODEL, "--exposure", 5e4, "--seed", 1, "--output", "fake.pha")
    assert so.load("fake.pha").exposure == 5e4
    found = cli.json("fit", "fake.pha", "--model", "powerlaw")["parameters"]
    assert [parameter["value"] for parameter in found.values()] == pytest.approx([1.5, 0.01], rel=0.02)


def test_the_reported_seed_repeats_each_spectrum(cli):
    answer = cli.json("simulate", DEMO, *MODEL, "-o", "fake.pha", "--number", 2)
    assert answer["files"] == ["fake_1.pha", "fake_2.pha"]
    cli.text("simulate", DEMO, *MODEL, "-o", "again.pha", "--seed", answer["provenance"]["seed"] + 1)
    assert np.array_equal(counts("again.pha"), counts("fake_2.pha"))
    assert not np.array_equal(counts("again.pha"), counts("fake_1.pha"))


def test_a_table(cli):
    cli.text("simulate", DEMO, *MODEL, "-o", "fake.csv")
    assert counts("fake.csv").size == counts(DEMO).size


def test_the_background_is_written_too(cli, shared):
    answer = cli.json("simulate", shared / "chandra-3c273" / "3c273.pi", *MODEL, "-o", "fake.pha")
    assert sorted(answer["files"]) == ["fake.pha", "fake_bkg.pha"]
    assert so.load("fake.pha").background is not None


def test_nothing_is_written_if_one_file_exists(cli):
    Path("fake_2.pha").write_text("precious")
    command = ("simulate", DEMO, *MODEL, "-o", "fake.pha", "--number", 2)
    assert "--overwrite" in cli.refusal(*command)
    assert [path.read_text() for path in Path().iterdir()] == ["precious"]
    cli.text(*command, "--overwrite")
    assert counts("fake_2.pha").sum() > 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((DEMO, "--model", "powerlaw"), "powerlaw.norm"),
        (MODEL, "template"),
        ((*MODEL, *RESPONSE), "--exposure"),
        ((DEMO, *MODEL, "--exposure", -1), "--exposure is -1"),
        ((DEMO, *MODEL, "--number", 0), "--number"),
    ],
)
def test_refusals(cli, arguments, words):
    assert words in cli.refusal("simulate", *arguments, "-o", "fake.pha")
    assert not list(Path().iterdir())


@pytest.mark.parametrize("errors", [None, np.full(400, 10.0)])
def test_the_background_gets_its_own_exposure(cli, errors):
    edges = np.linspace(1, 5, 401)
    response = so.Response.from_arrays(edges[:-1], edges[1:], np.eye(400), edges[:-1], edges[1:])
    off = np.full(400, 100.0 if errors is None else 100.5)
    so.Spectrum.from_arrays(
        np.ones(400),
        response=response,
        exposure=10,
        background=off,
        background_errors=errors,
        background_scale=0.5,
    ).write("template.pha")
    before = fits.getheader("template_bkg.pha", 1)
    times = "--exposure", 20, "--bkg-exposure", 9 * before["EXPOSURE"]
    cli.text(
        "simulate",
        "template.pha",
        "--model",
        "powerlaw(PhoIndex=1, norm=0)",
        *times,
        "--seed",
        1,
        "-o",
        "fake.pha",
    )
    after = fits.getheader("fake_bkg.pha", 1)
    assert (fits.getval("fake.pha", "EXPOSURE", 1), after["EXPOSURE"]) == (20, 9 * before["EXPOSURE"])
    assert (after["BACKSCAL"], after["POISSERR"]) == (before["BACKSCAL"], errors is None)
    binned = so.load("fake.pha").binned
    assert binned.background.scale == pytest.approx(0.5 * 2 / 9)
    assert binned.counts.mean() == pytest.approx(off[0], abs=2)
    assert binned.background.counts.mean() == pytest.approx(9 * off[0], abs=6)
    assert binned.background.counts.std() == pytest.approx(30, rel=0.15)
    assert errors is None or binned.background.errors == pytest.approx(30)


def test_a_background_exposure_needs_a_background(cli):
    assert "no background" in cli.refusal("simulate", DEMO, *MODEL, "--bkg-exposure", 10, "-o", "fake.pha")
