"""The program as a whole: its help, and real processes."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import specodds
from specodds.examples import DEMO


def process(*arguments):
    command = [sys.executable, "-m", "specodds", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


def test_a_process_prints_json_alone():
    done = process("fit", DEMO, "--model", "powerlaw", "--json")
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["statistic"]["name"] == "cstat"


def test_a_process_refuses_a_cut_off_file_without_warnings(tmp_path):
    cut = tmp_path / "cut.pha"
    cut.write_bytes(DEMO.read_bytes()[:4000])
    done = process("fit", cut, "--model", "powerlaw", "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.count("\n") == 1 and "cut off" in done.stderr


@pytest.mark.parametrize("command", ["lines", "fit", "simulate", "models"])
def test_help_has_an_example_and_no_empty_defaults(cli, command):
    assert command in cli.text("--help")
    text = cli.text(command, "--help")
    assert text.count(f"specodds {command}") >= 2
    assert "()]" not in text and "False]" not in text


def test_version(cli):
    assert cli.text("--version").strip() == specodds.__version__


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(("redirection", "cause"), [(">/dev/full", "No space left"), (">&-", "closed")])
def test_an_output_that_cannot_be_written(redirection, cause):
    command = ["sh", "-c", f'"$0" -m specodds models {redirection}', sys.executable]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1 and cause in done.stderr
