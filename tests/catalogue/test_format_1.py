"""`format_1/` has what release 0.1.0 made of the demo spectrum: journals, dumped as SQL, and a table."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from astropy.table import Table

import specodds as so
from specodds.examples import DEMO

MODEL = "tbabs(nH=fixed({nH}))*powerlaw"
SHARED = ("sources.csv", "--range", "0.5:8", "--workers", 1, "--overwrite")
POSTERIOR = ("batch", "posterior", *SHARED, "--flux", "{lo}:{hi}", "--effective-samples", 500)


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file in (*DEMO.parent.glob("demo.*"), *Path(__file__).with_name("format_1").iterdir()):
        shutil.copy(file, tmp_path)
    for dump in tmp_path.glob("*.sql"):
        with closing(sqlite3.connect(f"{dump.stem}.ecsv.journal")) as database:
            database.executescript(dump.read_text())


def test_a_finished_journal_gives_every_old_number_under_its_new_name(cli):
    old = Table.read("posterior.ecsv")
    for _ in range(2):  # the second time, from the migrated journal
        answer = cli.json(*POSTERIOR, "--model", MODEL, "--output", "posterior.ecsv")
        new = Table.read("posterior.ecsv")
        assert (answer["resumed"], old.meta["format_version"], new.meta["format_version"]) == (2, 1, 2)
        for name in old.colnames:
            if name.startswith("flux_"):
                _, band, _, *rest = name.replace("_error", "_mc_error").split("_")
                place = ["1-2", "2-10"].index(band)
                assert new["_".join(["flux", *rest])][place] == old[name][place]
            else:
                renamed = name.replace("_error", "_mc_error") if name.startswith("powerlaw") else name
                assert new[renamed].tolist() == old[name].tolist()
        assert [name for name in new.colnames if "_error" in name and "_mc_error" not in name] == []
        assert (new["trusted"].tolist(), new["migrated"].tolist()) == ([True, False], [True, True])


def test_half_a_line_search_resumes_and_says_which_rows_are_old():
    settings = {"model": MODEL, "range": (0.5, 8), "compute": "p-value", "sims": 200, "workers": 1}
    result = so.batch(so.find_lines, "sources.csv", "lines.ecsv", **settings)
    assert (result.seed, result.resumed, [row["migrated"] for row in result.rows]) == (1, 1, [True, False])
    assert (result.rows[0]["p_global"], result.rows[0]["discovery"]) == (8.040203427549177e-06, True)
    unbroken = so.batch(so.find_lines, "sources.csv", **settings, seed=1)
    assert result.rows[1]["p_global"] == unbroken.rows[1]["p_global"]
    assert "migrated_rows" in [doubt.code for doubt in result.doubts] and not result.trusted


def test_an_old_comparison_whose_alternative_was_rejected_is_no_discovery(cli):
    models = "--null", "bbody(kT=fixed({lo}))", "--alt", "bbody", "--sims", 100
    answer = cli.json("batch", "compare", *SHARED, *models, "--output", "compare.ecsv")
    assert (answer["resumed"], answer["discoveries"]) == (2, 0)
    assert all(row["p_value"] < 1e-3 and row["doubts"] == "rejected_fit" for row in answer["rows"])


def test_the_journal_of_ones_own_function_resumes():
    def counts(data, factor):
        return {"counts": factor * data.source.counts.sum()}

    result = so.batch(counts, "sources.csv", "own.ecsv", factor="{nH}", workers=1)
    assert (result.resumed, [row["counts"] for row in result.rows]) == (2, pytest.approx([486.2, 972.4]))


def test_a_failed_run_does_not_even_migrate(cli):
    before = Path("posterior.ecsv.journal").read_bytes()
    assert "powerlow" in cli.refusal(*POSTERIOR, "--model", "powerlow", "--output", "posterior.ecsv")
    assert Path("posterior.ecsv.journal").read_bytes() == before


def test_an_old_table_as_a_catalogue_passes_on_no_false_error_bar():
    old = Table.read("posterior.ecsv")
    row = so.batch(so.fit, "posterior.ecsv", model=MODEL, range=(0.5, 8), workers=1).rows[0]
    assert row["powerlaw.PhoIndex_mc_error"] == old["powerlaw.PhoIndex_error"][0]
    assert "powerlaw.PhoIndex_error" not in row
