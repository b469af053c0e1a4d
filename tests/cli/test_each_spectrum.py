"""Ranges, groupings and statistics that differ between the spectra of one analysis."""

from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import specodds as so
from specodds.examples import DEMO
from specodds.report.pages.script import Script

MODEL = ("--model", "powerlaw(PhoIndex=fixed(1.8))", "--workers", 1)


@pytest.fixture
def pair(cli):
    for seed in (1, 2):
        so.simulate(so.load(DEMO), "powerlaw(PhoIndex=1.8, norm=0.02)", seed=seed).write(f"s{seed}.pi")
    return "s1.pi", "s2.pi"


def column(answer, key):
    return [entry[key] for entry in answer["provenance"]["inputs"]]


def test_a_numbered_value_replaces_the_plain_one(cli, pair):
    options = "--range 1:3 --range 2=2:4 --range 2=5:6 --group 2=optimal --systematic 1=0.02 --stat 2=chi2"
    answer = cli.json("fit", *pair, *MODEL, *options.split())
    assert column(answer, "ranges") == [[[1, 3]], [[2, 4], [5, 6]]]
    assert column(answer, "grouping")[1] == "optimal" != column(answer, "grouping")[0]
    assert column(answer, "systematic") == [0.02, None]
    assert answer["statistic"]["name"] == "cstat+chi2"
    model = f"powerlaw(PhoIndex=fixed(1.8), norm=fixed({answer['parameters']['powerlaw.norm']['value']}))"
    first = so.fit(so.load(pair[0]).select(1, 3).with_systematic(0.02), model)
    second = so.fit(so.load(pair[1]).select((2, 4), (5, 6)).group("optimal"), model, stat="chi2")
    assert answer["statistic"]["value"] == pytest.approx(first.statistic.value + second.statistic.value)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--range 3=1:2", "numbered 1 to 2"),
        ("--range 0=1:2", "numbered 1 to 2"),
        ("--group b=none", "N=VALUE"),
        ("--group none --group optimal", "2=optimal"),
        ("--stat 1-2=chi2 --stat 2=cstat", "2 times"),
        ("--stat 2=chi", "no statistic chi"),
        ("--systematic 2=much", "not a number"),
        ("--range 1:2 --range 5:9ch", "mix channels"),
        ("--range 1.5:9ch", "whole numbers"),
        ("--range 20:10A", "shorter first"),
        ("--range 1keV:10A", "two units"),
        ("--ignore :", "No channel"),
    ],
)
def test_bad_choices(cli, pair, options, words):
    assert words in cli.refusal("fit", *pair, *MODEL, *options.split())


def test_a_batch_gives_the_same_fit(cli, pair):
    Path("sources.csv").write_text("spectrum,spectrum2,top\ns1.pi,s2.pi,4\n")
    options = ["--range", "1=20:200ch", "--group", "2=counts:30", "--stat", "2=chi2", "--range"]
    alone = cli.json("fit", *pair, *MODEL, *options, "2=2:4")["statistic"]
    cli.text("batch", "fit", "sources.csv", "--output", "out.csv", *MODEL, *options, "2=2:{top}")
    (row,) = Table.read("out.csv", comment="#")
    assert (row["stat"], row["statistic"]) == (alone["name"], pytest.approx(alone["value"]))


def test_a_journal_holds_plain_values_as_earlier_releases_wrote_them(cli, pair):
    options = "--range 1:3 --group optimal --systematic 0.02 --stat cstat"
    cli.text("batch", "fit", *pair, "--output", "out.csv", *MODEL, *options.split())
    (journal,) = Path().glob("*out.csv?*")
    held = journal.read_bytes()
    for setting in (b'"range": ["1:3"]', b'"group": "optimal"', b'"systematic": 0.02', b'"stat": "cstat"'):
        assert setting in held
    assert b'"stats"' not in held


def test_channels_are_numbered_as_in_xspec(cli):
    """Groups count once, and channels of QUALITY 1 not at all."""
    so.load(DEMO).write("own.pi")
    with fits.open("own.pi") as file:
        table, size = file[1].data, len(file[1].data)
        flags = {"GROUPING": np.where(np.arange(size) % 2, -1, 1), "QUALITY": np.zeros(size)}
        flags["QUALITY"][:6] = 1, 1, 5, 5, 0, 0
        columns = [column for column in table.columns if column.name not in flags]
        columns += [fits.Column(name, "I", array=values) for name, values in flags.items()]
        file[1] = fits.BinTableHDU.from_columns(columns, file[1].header)
        file.writeto("flagged.pi")
    data = so.load("flagged.pi").select_channels(1, 5).ignore_channels(3, 3)
    assert data.binned.members.tolist() == [4, 5, 8, 9, 10, 11]
    assert data.group("counts:1000000").binned.channels.tolist() == [2, 4]  # not across the gap
    assert data.provenance()["channels"] == [[1, 2], [4, 5]]


def test_a_report_repeats_the_selection(cli, pair):
    data = so.load(pair[0]).select("2:20A").ignore_channels(100, 120).with_stat("chi2")
    best = so.fit(data, MODEL[1], workers=1)
    files = [(file["path"], file["sha256"]) for file in data.provenance()["files"]]
    for path, _ in files[1:]:
        Path(Path(path).name).write_bytes(Path(path).read_bytes())
    names = {}
    exec(Script(best, files).text, names)
    assert names["result"].statistic == pytest.approx(best.statistic)
    assert names["data"].axis == "wavelength"
