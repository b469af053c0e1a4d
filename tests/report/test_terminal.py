"""Help, progress and start-up."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress

import pytest

import specodds as so
from specodds.cli import app
from specodds.examples import DEMO

QUICK = {
    "lines": "--sims 20 --compute p-value",
    "errors": "--method projection",
    "compare": "--sims 20",
    "power": "--sims 20",
    "posterior": "--effective-samples 400",
}


@pytest.mark.parametrize(
    "name", ["lines", "errors", "compare", "power", "posterior", "evidence", "simulate", "models"]
)
def test_the_examples_in_the_help_run(cli, name):
    examples = re.findall(r"```(.*?)```", app[name].help, re.DOTALL)
    assert examples
    for example in examples:
        line = re.sub(r"\\\n|--(plot|report) \S+", "", example)  # drawing has its own tests
        words = shlex.split(f"{line} {QUICK.get(name, '')}")
        assert words[:2] == ["specodds", name]
        assert cli.text(*(DEMO if word == "src.pi" else word for word in words[1:]))


def test_a_terminal_sees_the_time_left_and_printing_imports_nothing_heavy():
    pty = pytest.importorskip("pty")
    script = f"""
import sys, time
import specodds as so
from specodds.cli.output import progress_bar

with progress_bar() as progress:
    for done in range(3):
        progress("simulating [null] spectra", done, 100)
        time.sleep(0.15)
fit = so.fit(so.load({str(DEMO)!r}).select(0.5, 8), "powerlaw")
repr(fit), fit._repr_html_()
print([name for name in ("matplotlib", "jinja2", "astropy.table") if name in sys.modules])
"""
    screen, device = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80"}
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=device, env=environment
    ) as child:
        os.close(device)
        shown = b""
        with suppress(OSError):  # which is how a terminal ends
            while piece := os.read(screen, 4096):
                shown += piece
        os.close(screen)
        assert child.stdout.read() == b"[]\n"
    assert re.search(rb"simulating \[null\] spectra.*2%.*\d\d:\d\d.*left", shown)


def test_a_notebook_shows_a_name_as_text(hostile):
    shown = so.fit(so.load(hostile).select(0.5, 8), "powerlaw")._repr_html_()
    assert "&lt;img src=x&gt;" in shown and "<img" not in shown
