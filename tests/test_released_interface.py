"""What users rely on still works: the names, options and JSON keys of the first release's manual, and the
columns and settings that a batch stores. The lists in released/ may grow, but nothing may leave them."""

import csv
import inspect
import json
import re
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path
from pkgutil import resolve_name

import pytest

from specodds.examples import DEMO

HERE = Path(__file__).parent
API_PAGE = (HERE.parent / "docs" / "api.md").read_text(encoding="utf-8")
API = {path.rpartition(".")[2]: path for path in re.findall(r"^::: (\S+)", API_PAGE, re.MULTILINE)}


def released(name):
    return json.loads((HERE / "released" / f"{name}.json").read_text(encoding="utf-8"))


NAMES, OPTIONS, RUNS = released("names"), released("options"), released("runs")


def key_paths(value, path=""):
    if isinstance(value, list):
        return {found for entry in value for found in key_paths(entry, path)}
    if not isinstance(value, dict):
        return set()
    paths = {path + key for key in value}
    return paths.union(*(key_paths(entry, f"{path}{key}/") for key, entry in value.items()))


def members(kind):
    return {*dir(kind), *(name for base in kind.__mro__ for name in inspect.get_annotations(base))}


def missing(words, present):
    return [word for word in words.split() if word not in present]


@pytest.mark.parametrize("module", NAMES["modules"])
def test_a_module_keeps_its_names(module):
    found = resolve_name(module)
    assert not [name for name in NAMES["modules"][module].split() if not hasattr(found, name)]


@pytest.mark.parametrize("name", NAMES["classes"])
def test_a_class_keeps_its_members(name):
    assert not missing(NAMES["classes"][name], members(resolve_name(API[name])))


@pytest.mark.parametrize("name", NAMES["signatures"])
def test_a_function_keeps_its_arguments(name):
    owner, dot, method = name.partition(".")
    parameters = inspect.signature(resolve_name(API[owner] + dot + method)).parameters
    positional, _, keywords = NAMES["signatures"][name].partition("*")
    assert list(parameters)[: len(positional.split())] == positional.split()
    assert not missing(keywords, parameters)


@pytest.mark.parametrize("command", OPTIONS)
def test_a_command_keeps_its_options(cli, command):
    assert not missing(OPTIONS[command], re.findall(r"-[-\w]+", cli.text(*command.split(), "--help")))


@pytest.mark.filterwarnings("error:The figure")  # which holds something that a saved file cannot
@pytest.mark.parametrize("name", RUNS)
def test_a_result_keeps_its_json_keys_and_can_be_saved(cli, name):
    words = [DEMO if word == "src.pi" else word for word in shlex.split(RUNS[name]["command"])]
    saving = [] if name in ("simulate", "models") else ["--save", "saved"]
    fields = cli.json(*words, *saving)
    assert not set(RUNS[name]["keys"]) - key_paths(fields)
    if saving:
        assert cli.json("show", "saved") == fields


@pytest.mark.parametrize("name", [name for name, run in RUNS.items() if "columns" in run])
def test_a_batch_keeps_the_columns_and_settings_of_format_2(cli, name):
    words = [DEMO if word == "src.pi" else word for word in shlex.split(RUNS[name]["command"])]
    cli.text("batch", *words, "--output", "out.csv")
    with Path("out.csv").open(encoding="utf-8") as file:
        columns = [column for column in next(csv.reader(file)) if column != "notes"]  # only if there are any
    assert columns == RUNS[name]["columns"].split()
    with closing(sqlite3.connect("out.csv.journal")) as journal:
        assert journal.execute("SELECT settings FROM run").fetchone()[0] == json.dumps(RUNS[name]["settings"])
