"""The examples of the README and the manual run. `<!-- not run -->` marks one that needs other files."""

import re
import shlex
import shutil
from pathlib import Path
from string import Template

import pytest

import specodds as so
from specodds.examples import DEMO

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON = re.compile(r"(?<!not run -->\n)```python\n(.*?)```", re.DOTALL)


def commands(text):
    """Shell examples in ```sh start servers or need other files, and are tested apart."""
    text = re.sub(r"```(sh|python)\n.*?```", "", text, flags=re.DOTALL).replace("\\\n", " ")
    variables = dict(re.findall(r'^([A-Z]+)="(.*)"$', text, re.MULTILINE))
    lines = re.findall(r"^(?: {4})?specodds ([a-z]+ .* --.*)$", text, re.MULTILINE)
    return [shlex.split(Template(line).substitute(variables), comments=True) for line in lines]


def with_examples(find):
    pages = [page for page in PAGES if find(page.read_text(encoding="utf-8"))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def readers_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file in DEMO.parent.glob("demo.*"):
        shutil.copy(file, tmp_path)
    for name in ("src.pi", "other.pi"):
        shutil.copy(DEMO, name)
    page = (ROOT / "docs" / "batch.md").read_text(encoding="utf-8")
    Path("sources.csv").write_text(re.search(r"```text\n(.*?)```", page, re.DOTALL)[1])


@with_examples(PYTHON.findall)
def test_a_pages_python_runs_and_writes_what_it_names(page, capsys):
    code = "\n".join(PYTHON.findall(page.read_text(encoding="utf-8")))
    exec(code, {"so": so, "data": so.load("src.pi").select(0.5, 7), "__name__": "example"})
    assert all(Path(name).is_file() for name in re.findall(r'"(\w+\.(?:png|pdf|html|e?csv|fits|pha))"', code))
    if page.name == "README.md":
        printed = " ".join(capsys.readouterr().out.split())
        assert "at 6.40 keV, is 4.9 σ locally and significant" in printed
        assert "in favour of the alternative, is significant" in printed


@with_examples(commands)
def test_a_pages_commands_run_and_print_what_it_quotes(page, cli):
    text = page.read_text(encoding="utf-8")
    printed = " ".join(" ".join(cli.text(*words) for words in commands(text)).split())
    assert printed
    if page.name == "tutorial.md":
        assert all(quote.partition(" (global")[0] in printed for quote in re.findall("^> (.*)", text, re.M))
