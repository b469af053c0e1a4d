import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

from specodds.cli import run

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# What a test finds on standard error must not depend on the machine's speed.
os.environ["SPECODDS_QUIET"] = "1"

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    """The folder of real spectra, which may not be redistributed."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the real spectra in ../shared/data are absent")
    return SHARED_DATA


class Terminal:
    """Runs command lines, and checks what every run of each kind must do."""

    def __init__(self, capsys):
        self._capsys = capsys

    def _run(self, arguments, status):
        actual = run([str(argument) for argument in arguments])
        printed = self._capsys.readouterr()
        assert actual == status, printed.err
        return printed

    def text(self, *arguments):
        return self._run(arguments, 0).out

    def json(self, *arguments):
        """Standard output, which must be one object of strict JSON and nothing else."""
        answer = json.loads(self.text(*arguments, "--json"), parse_constant=pytest.fail)
        assert isinstance(answer, dict)
        return answer

    def refusal(self, *arguments):
        """The one message with which bad input ends."""
        printed = self._run(arguments, 2)
        assert printed.out == ""
        assert printed.err.startswith("specodds: ")
        assert printed.err.count("\n") == 1, printed.err
        return printed.err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """A terminal in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return Terminal(capsys)
