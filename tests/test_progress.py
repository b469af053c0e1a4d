"""What a run says while it works. Each test waits for the words, and none for a time."""

import logging
import os
import re
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest

import specodds as so
from specodds import progress
from specodds.cli import run
from specodds.engine.optimiser import minimise
from specodds.engine.parallel import Runner
from specodds.examples import DEMO
from specodds.inference.crossings import Heights, find_crossings

ENERGIES = 1.5, 3.0, 4.5
ENVIRONMENT = os.environ | {"SPECODDS_QUIET": "0", "TERM": "xterm", "COLUMNS": "120"}
ENDLESS = """
import sys, time
from specodds import progress
from specodds.cli.waiting import shown

progress.FINDINGS_HELD, progress.FIRST_LINE = 0.0, 0.02
with shown("preparing", False), progress.stage("fitting"):
    progress.announce("Provisional [line]")
    for done in 0, 1, 2:
        progress.advanced("simulating [null] spectra", done, 100_000)
        time.sleep(0.01)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def three_lines():
    lines = " + ".join(f"gaussian(LineE={e}, Sigma=0, norm={6e-4 / e**2})" for e in ENERGIES)
    return so.simulate(so.load(DEMO), f"powerlaw(PhoIndex=2, norm=1e-3) + {lines}", seed=1).select(1, 6)


def test_a_search_that_is_stopped_has_given_the_lines_before(three_lines, caplog):
    given = []

    def stop(purpose, *_):
        if purpose.endswith("line 4"):
            given.extend(re.findall(r"Provisional line (\d).*emission at (\S+) keV", caplog.text))
            raise KeyboardInterrupt

    with caplog.at_level(logging.INFO, "specodds"), pytest.raises(KeyboardInterrupt):
        so.find_lines(three_lines, "powerlaw", compute="p-value", sims=100, seed=1, workers=1, progress=stop)
    assert [number for number, _ in given] == ["1", "2", "3"]
    assert sorted(float(energy) for _, energy in given) == pytest.approx(ENERGIES, abs=0.05)


def test_work_that_stops_at_a_precision_shows_its_own_estimate_up_to_its_limit(caplog):
    with caplog.at_level(logging.INFO, "specodds"), progress.stage("testing"):
        progress.advanced("simulating", 0, 10_000)
        progress.expect(2000)
        progress.advanced("simulating", 500, 10_000)
        assert progress.current().parts()[0][1] == 0.25
        progress.expect(float("inf"))
        assert progress.current().parts()[0][1] == 0.05


def test_a_search_for_ends_shows_how_far_it_has_come(caplog):
    seen = []

    def heights(rows, distances):
        seen.extend(progress.current().parts())
        return Heights(distances**3)

    with caplog.at_level(logging.INFO, "specodds"), progress.stage("measuring"):
        find_crossings(heights, np.array([1.0, 50.0]), np.ones(2), accuracy=1e-6)
        assert progress.current().parts() == [("measuring", None)]
    texts, shares = zip(*seen, strict=True)
    assert texts[0] == "measuring, 0 of 100"
    assert list(shares) == sorted(shares) and shares[-1] > 0.8


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_long_run_shows_its_stage_and_the_time_left(is_terminal):
    screen, device = pytest.importorskip("pty").openpty() if is_terminal else os.pipe()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": device}
    with subprocess.Popen([sys.executable, "-c", ENDLESS], **pipes, env=ENVIRONMENT) as child:
        os.close(device)
        shown = b""
        while not re.search(rb"simulating \[null\] spectra, 2 of 100,000, about \S+ \w+ left", shown):
            shown += (piece := os.read(screen, 4096))
            assert piece, shown
        child.kill()
        assert child.stdout.read() == b""
    os.close(screen)
    assert b"specodds: Provisional [line]" in shown
    assert (b"\x1b" in shown) == is_terminal


def test_the_command_line_is_silent_when_quick_or_asked_to_be(cli, monkeypatch, capsys):
    options = "--model powerlaw --range 5:8 --compute p-value --max-lines 1 --sims 200 --alpha 0.01 --seed 1"
    words = ["lines", str(DEMO), *options.split()]
    quiet = cli.text(*words)
    monkeypatch.delenv("SPECODDS_QUIET")
    monkeypatch.setattr(progress, "FINDINGS_HELD", 1e6)
    assert run(words) == 0 and capsys.readouterr() == (quiet, "")
    monkeypatch.setattr(progress, "FINDINGS_HELD", 0.0)
    assert run([*words, "--quiet"]) == 0 and capsys.readouterr() == (quiet, "")
    assert run(words) == 0
    printed = capsys.readouterr()
    assert printed.out == quiet and "specodds: Provisional line 1" in printed.err


def test_workers_simulate_nothing_beyond_a_round_that_was_enough():
    begun = []
    blocks = Runner(seed=1, workers=2).simulate("testing", lambda *_: begun.append(1), 10_000, 100)
    assert len(list(islice(blocks, 4))) == 4
    blocks.close()
    assert len(begun) == 4


@pytest.mark.parametrize("workers", [1, 2])
def test_a_slow_fit_shows_its_steps_even_before_a_block_has_ended(workers, caplog, monkeypatch):
    problem, seen = so.fit(so.load(DEMO), "powerlaw").problem, []

    class Watched:
        layout = problem.layout

        def curvature(self, *given):
            seen.extend(text for text, _ in watch.parts())
            return problem.curvature(*given)

    def block(rng, count):
        return minimise(Watched(), np.array([[5.0, 1.0]]), steps=30)

    with caplog.at_level(logging.INFO, "specodds"), progress.stage("testing"):
        watch = progress.current()
        for slow in (1e6, -1.0):
            assert not any("steps" in text for text in seen)
            monkeypatch.setattr(progress, "_SLOW_LOOP", slow)
            next(Runner(seed=1, workers=workers).simulate("simulating", block, 1, 1))
        assert not watch.loops
    assert any(text.startswith("steps of a fit, 2 of at most 30") for text in seen)
