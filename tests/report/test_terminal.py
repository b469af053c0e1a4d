"""Help and start-up."""

import re
import shlex
import subprocess
import sys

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


def test_printing_imports_nothing_heavy():
    script = f"""
import sys
import specodds as so

fit = so.fit(so.load({str(DEMO)!r}).select(0.5, 8), "powerlaw")
repr(fit), fit._repr_html_()
print([name for name in ("matplotlib", "jinja2", "astropy.table") if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout == b"[]\n"


def test_a_notebook_shows_a_name_as_text(hostile):
    shown = so.fit(so.load(hostile).select(0.5, 8), "powerlaw")._repr_html_()
    assert "&lt;img src=x&gt;" in shown and "<img" not in shown
