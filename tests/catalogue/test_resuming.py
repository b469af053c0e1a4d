import json
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from astropy import units
from scipy.interpolate import CubicSpline

import specodds as so
from specodds.catalogue.journal import journal_for
from specodds.models import additive

FIT = {"model": "tbabs(nH=fixed({nH}))*powerlaw", "range": "0.5:8", "workers": 1}


def stop_after(sources):
    def progress(purpose, done, _total):
        if (purpose, done) == ("sources", sources):
            raise KeyboardInterrupt

    return progress


def interrupted(analysis, **settings):
    with pytest.raises(KeyboardInterrupt):
        so.batch(analysis, "sources.csv", "out.csv", **settings, progress=stop_after(2))


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_command_resumes_to_the_same_table(survey, cli, stop):
    rows = [f"spectra/s{n % 6}.pi,{0.01 * n}" for n in range(90)]
    (survey / "many.csv").write_text("\n".join(["spectrum,nH", *rows]))
    words = ["batch", "errors", "many.csv", "--model", FIT["model"], "--range", "0.5:8", "--output"]
    journal = survey / "out.ecsv.journal"
    command = [sys.executable, "-m", "specodds", *words, "out.ecsv", "--workers", "2", "--seed", "5"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not (journal.exists() and journal.stat().st_size > 30_000):
            assert process.poll() is None
            time.sleep(0.002)
        process.send_signal(stop)
        complaint = process.stderr.read()  # which ends only when the workers have gone too
    assert "Traceback" not in complaint
    assert not (survey / "out.ecsv").exists()

    assert 0 < cli.json(*words, "out.ecsv", "--workers", 1)["resumed"] < 75
    cli.text(*words, "unbroken.ecsv", "--workers", 1, "--seed", 5)
    assert (survey / "out.ecsv").read_text() == (survey / "unbroken.ecsv").read_text()


@pytest.mark.parametrize("change", [{"range": "1:8"}, {"model": "powerlaw"}, {"seed": 2}, {"stat": "cash"}])
def test_other_settings_are_refused_and_lose_nothing(survey, change):
    interrupted(so.fit, **FIT, seed=1)
    with pytest.raises(so.InputError, match=f"unfinished run with other settings: {next(iter(change))} was"):
        so.batch(so.fit, "sources.csv", "out.csv", **FIT | change, overwrite=True)
    assert so.batch(so.fit, "sources.csv", "out.csv", **FIT).resumed == 2


def test_a_change_in_ones_own_function_or_component_is_noticed(survey):
    def analysis_with(factor):
        return lambda data, model: {"norm": factor * so.fit(data.select(0.5, 8), model)["norm"]}

    def model_with(power):
        return additive(lambda E: E**power, name="own")()

    interrupted(analysis_with(1), model=model_with(1), workers=1)
    for analysis, power in ((analysis_with(2), 1), (lambda data, model: {}, 1), (analysis_with(1), 2)):
        with pytest.raises(so.InputError, match="other settings"):
            so.batch(analysis, "sources.csv", "out.csv", model=model_with(power), workers=1)
    assert so.batch(analysis_with(1), "sources.csv", "out.csv", model=model_with(1), workers=1).resumed == 2


@pytest.mark.parametrize(
    "change", [{"model": "tbabs*bbody"}, {"scale": CubicSpline([0, 1, 2], [1, 2, 5])}, {"far": 3 * units.pc}]
)
def test_a_change_in_what_ones_function_reads_is_noticed(survey, change):
    def analysis(data, distance):
        ratio = float(distance / args.far)
        return {"value": so.fit(data, args.model)["norm"] * float(args.scale(1.5)) * ratio}

    args = SimpleNamespace(model="powerlaw", scale=CubicSpline([0, 1, 2], [1, 2, 3]), far=3 * units.kpc)
    settings, first = (
        {"distance": 8 * units.kpc, "range": (0.5, 8), "seed": 1, "workers": 1},
        dict(vars(args)),
    )
    interrupted(analysis, **settings)
    vars(args).update(change)
    with pytest.raises(so.InputError, match=r"the analysis has changed.*source 0: value was"):
        so.batch(analysis, "sources.csv", "out.csv", **settings, overwrite=True)
    vars(args).update(first)
    with pytest.raises(so.InputError, match="distance was"):
        so.batch(analysis, "sources.csv", "out.csv", **settings | {"distance": 8 * units.pc})
    assert so.batch(analysis, "sources.csv", "out.csv", **settings).resumed == 2

    vars(args).update(change)
    afresh = so.batch(analysis, "sources.csv", "out.csv", **settings, overwrite=True)
    assert (afresh.resumed, afresh.rows) == (0, so.batch(analysis, "sources.csv", **settings).rows)


def test_rows_that_were_never_checked_against_the_others_are_checked_too(survey):
    def run(factor, *numbers):
        sources = [f"spectra/s{n}.pi" for n in numbers]
        return so.batch(lambda data: {"factor": factor}, sources, "out.csv", overwrite=True, workers=1)

    run(1, 1)
    run(2, 0, 2, 3, 5)
    assert [row["factor"] for row in run(2, 0, 1, 2, 3, 5).rows] == [2] * 5


def test_a_function_that_counts_its_calls_and_writes_files_still_resumes(survey):
    calls, model = count(), additive(lambda E, index=-2.0: E**index, name="own")()

    def analysis(data, model):
        data.write(f"{Path(data.name).stem}.csv")
        return {"call": next(calls), "index": so.fit(data, model)["index"]}

    settings = FIT | {"model": model}
    interrupted(analysis, **settings)
    result = so.batch(analysis, "sources.csv", "out.csv", **settings)
    assert (result.resumed, result.statuses["ok"]) == (2, 5)
    assert "another call each time" in result.doubts[-1].text


@pytest.mark.parametrize("fault", [{"model": "tbabs*powerlow"}, {"range": "50:80"}, {"stat": "cstats"}])
def test_a_failed_run_leaves_the_finished_one_as_it_was(survey, fault):
    so.batch(so.fit, "sources.csv", "out.csv", **FIT)
    before = {path: path.read_bytes() for path in survey.glob("*out*")}
    with pytest.raises(so.InputError, match="No source could be analysed"):
        so.batch(so.fit, "sources.csv", "out.csv", **FIT | fault, overwrite=True)
    assert {path: path.read_bytes() for path in survey.glob("*out*")} == before
    assert so.batch(so.fit, "sources.csv", "out.csv", **FIT, overwrite=True).resumed == 5


def test_only_mended_and_changed_sources_are_done_again(survey):
    first = so.batch(so.fit, "sources.csv", "out.csv", **FIT)
    with pytest.raises(so.InputError, match="exists"):
        so.batch(so.fit, "sources.csv", "out.csv", **FIT)
    for name in ("s4.pi", "s0.pi"):
        (survey / "spectra" / name).write_bytes((survey / "spectra" / "s5.pi").read_bytes())
    (survey / "sources.csv").write_text((survey / "sources.csv").read_text().replace("0.4", "0.41"))

    second = so.batch(so.fit, "sources.csv", "out.csv", **FIT, overwrite=True)
    assert second.resumed == 3
    assert second.rows == so.batch(so.fit, "sources.csv", **FIT, seed=first.seed).rows
    assert so.batch(so.fit, "sources.csv", "out.csv", **FIT | {"range": "1:8"}, overwrite=True).resumed == 0


def test_a_journal_in_use_or_of_another_kind_is_left_alone(survey):
    with journal_for(survey / "out.csv"), pytest.raises(so.InputError, match="Another run is using"):
        so.batch(so.fit, "sources.csv", "out.csv", **FIT)
    (survey / "out.csv.journal").write_text("my own notes, which are no database")
    with pytest.raises(so.InputError, match="Cannot use the journal"):
        so.batch(so.fit, "sources.csv", "out.csv", **FIT, overwrite=True)
    assert (survey / "out.csv.journal").read_text().startswith("my own notes")


def test_a_journal_of_format_1_resumes(survey):
    """Written out in full, so that a change of the format or of a key fails here."""
    files = [
        {"role": "spectrum", "path": "spectra/s0.pi", "sha256": so.load("spectra/s0.pi").source.file.sha256}
    ]
    entry = {"cells": {"status": "ok", "message": "", "kept": 7.5}, "units": {}, "files": files}
    with closing(sqlite3.connect("out.csv.journal")) as database, database:
        database.executescript("""
            PRAGMA application_id = 0x53504F44; PRAGMA user_version = 1;
            CREATE TABLE run (settings TEXT NOT NULL, seed TEXT NOT NULL, finished INTEGER NOT NULL);
            CREATE TABLE entries (key TEXT PRIMARY KEY, entry TEXT NOT NULL);
            INSERT INTO run VALUES ('{"analysis": "fit", "model": "powerlaw"}', '9', 0);
        """)
        database.execute(
            "INSERT INTO entries VALUES ('6ea31ee2fd7027f599635bb4', ?)",
            [json.dumps(entry | {"version": so.__version__})],
        )
    result = so.batch(so.fit, ["spectra/s0.pi"], "out.csv", model="powerlaw")
    assert (result.seed, result.rows[0]["kept"]) == (9, 7.5)
