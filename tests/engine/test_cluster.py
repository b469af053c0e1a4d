"""A real Dask cluster on loopback, and Ctrl-C."""

import os
import signal
import socket
import subprocess
import sys
import time

import pytest
from distributed import Client, LocalCluster

import specodds as so
from specodds.data import ccd_response
from specodds.engine.cluster import Cluster
from specodds.examples import DEMO
from specodds.models import additive

DATA = so.load(DEMO).select(0.5, 8)
PRIORS = "tbabs(nH=uniform(0, 1))*powerlaw(PhoIndex=uniform(1, 3), norm=loguniform(1e-5, 1e-2))"


@additive
def bent(E, slope=2.0):
    return E**-slope / (1 + E / 20)


ANALYSES = {
    "lines": lambda **run: so.find_lines(DATA, "tbabs*powerlaw", sims=600, seed=1, **run),
    "own model": lambda **run: so.compare(DATA, bent(), so.models.tbabs() * bent(), sims=600, seed=1, **run),
    "neyman": lambda **run: so.fit(DATA, PRIORS).errors("nH", method="neyman", sims=200, seed=1, **run),
    "region": lambda **run: so.fit(DATA, PRIORS).region("nH", "PhoIndex", **run),
    "posterior": lambda **run: so.posterior(DATA, PRIORS, effective_samples=1000, seed=1, **run),
    "evidence": lambda **run: so.evidence(DATA, PRIORS, seed=1, **run),
}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 2, "threads_per_worker": 1}
    with LocalCluster(**options, silence_logs=50) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.mark.parametrize("name", ANALYSES)
def test_one_seed_gives_one_result_on_one_core_two_and_a_cluster(client, name):
    one, two, spread = (ANALYSES[name](workers=workers).to_dict() for workers in (1, 2, client))
    assert one == two == spread


def test_sources_that_share_a_response_send_it_once(client, monkeypatch, tmp_path):
    sizes, upload = [], Cluster._upload
    monkeypatch.setattr(Cluster, "_upload", lambda self, sent: sizes.append(len(sent)) or upload(self, sent))
    blank = so.Spectrum.blank(*ccd_response(energies=1500).write(tmp_path / "a.rmf", tmp_path / "a.arf"), 1e4)
    for n in range(16):
        so.simulate(blank, "powerlaw(PhoIndex=2, norm=1e-3)", seed=n).write(tmp_path / f"{n}.pi")
    run = {"sources": tmp_path / "*.pi", "model": "powerlaw", "seed": 1}
    assert so.batch(so.fit, **run, workers=client).rows == so.batch(so.fit, **run, workers=1).rows
    matrix = blank.response.matrix
    assert [size for size in sizes if size > 10_000] == [matrix.data.nbytes, matrix.indices.nbytes]


def test_a_real_spectrum_with_a_background_gives_one_result_too(client, shared):
    path = shared / "chandra-3c273" / "3c273.pi"
    options = {"model": "powerlaw", "compute": "p-value", "sims": 600, "seed": 1}
    data = so.load(path).select(0.5, 7)
    here, there = (so.find_lines(data, **options, workers=workers).to_dict() for workers in (1, client))
    assert here == there
    here, there = (so.batch(so.find_lines, [path], **options, range=(0.5, 7), workers=n) for n in (1, client))
    assert here.rows == there.rows


def test_a_worker_killed_in_mid_run_changes_nothing(client):
    victims = [next(iter(client.run(os.getpid).values()))]

    def kill_one(_purpose, done, _total):
        if done and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    options = {"compute": "p-value", "sims": 8000, "sampling": "plain", "max_lines": 1, "seed": 2}
    spread = so.find_lines(DATA, "tbabs*powerlaw", **options, workers=client, progress=kill_one)
    assert not victims
    assert (spread.null.delta == so.find_lines(DATA, "tbabs*powerlaw", **options).null.delta).all()


def test_the_command_line_uses_a_scheduler(client, cli):
    words = "compare", DEMO, "--null", "powerlaw", "--alt", "tbabs*powerlaw", "--sims", 600, "--seed", 1
    assert cli.json(*words, "--scheduler", client.scheduler.address) == cli.json(*words)


def test_a_scheduler_that_is_not_there_is_named(cli, monkeypatch):
    monkeypatch.setattr("specodds.engine.cluster._PATIENCE", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, but not listening
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert address in cli.refusal("fit", DEMO, "--model", "powerlaw", "--scheduler", address)


def test_ctrl_c_stops_a_long_run_and_leaves_no_file(tmp_path):
    program = "from specodds.cli import main; print(flush=True); main()"
    words = ["lines", str(DEMO), "--model", "powerlaw", "--sims", "10000000", "--report", "out.html"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program, *words], cwd=tmp_path, **pipes) as process:
        process.stdout.readline()
        time.sleep(2)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "specodds: Stopped.\n"
    assert process.returncode == 130
    assert not list(tmp_path.iterdir())
