"""Results that were saved in each released format open whole. The files in released/saved-N never change.

They are of the packaged demo. What they must show is read here straight from the archive."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table

import specodds as so
from specodds.examples import DEMO

FORMAT_1 = Path(__file__).parent / "released" / "saved-1"
FIGURES = {
    "batch": "main sources",
    "compare": "main data null",
    "errors": "main data profiles",
    "evidence": "main data",
    "fit": "main data",
    "lines": "main data close-up scan null location priors limits",
    "posterior": "main data marginals pairs",
    "power": "main distributions data signal exposure",
    "ranking": "main ranking data",
    "region": "main region data",
}
pytestmark = pytest.mark.filterwarnings("ignore:.*not checked for changes")


def stored(name, member):
    with zipfile.ZipFile(FORMAT_1 / f"{name}.specodds") as file:

        def array(entry):
            if "$array" not in entry:
                return entry
            return np.frombuffer(file.read(entry["$array"]), "<f8").reshape(entry["shape"])

        return json.loads(file.read(member), object_hook=array)


def axes_of(part):
    return part["axes"] + [ax for inner in part["parts"] for ax in axes_of(inner)]


def assert_drawn(figure, scene):
    for ax, expected in zip(figure.axes, axes_of(scene), strict=True):
        assert (ax.get_xlabel(), [*ax.get_ylim()]) == (
            expected["x"]["label"]["text"],
            expected["y"]["limits"],
        )
        curves = [mark["y"] for mark in expected["marks"] if mark["kind"] == "line"]
        for line, y in zip(ax.lines, curves, strict=True):
            np.testing.assert_array_equal(line.get_ydata(), y)
        assert len(ax.lines) + len(ax.patches) + len(ax.collections) + len(ax.texts) == len(expected["marks"])


@pytest.mark.parametrize("name", FIGURES)
def test_format_1_gives_its_text_numbers_and_figures(name):
    saved = so.open(FORMAT_1 / f"{name}.specodds")
    assert saved.to_dict() == stored(name, "fields.json")
    assert saved.verdict == saved.to_dict()["verdict"]
    text = " ".join(str(saved).split())
    for block in stored(name, "result.json")["summary"]:
        cells = [cell for row in block["table"]["rows"] for cell in row] if "table" in block else []
        for words in (block.get("text", ""), block.get("doubt", ""), *cells):
            assert " ".join(words.split()) in text

    table, rows = saved.to_table(), stored(name, "table.json")["rows"]
    for row, expected in zip(table, rows, strict=True):
        numbers = {key: value for key, value in expected.items() if isinstance(value, float)}
        np.testing.assert_equal({key: row[key] for key in numbers}, numbers)
    assert saved.to_latex().count("\\\\\n") > len(rows)

    assert saved.figures == tuple(FIGURES[name].split())
    for figure in saved.figures:
        assert_drawn(saved.plot(figure=figure), stored(name, f"figures/{figure}.json"))


def test_format_1_gives_its_report_and_finds_its_inputs(cli):
    for file in (FORMAT_1 / "compare.specodds", *DEMO.parent.glob("demo.*")):
        shutil.copy(file, ".")
    assert "Missing" not in cli.text("show", "compare.specodds", "--report", "page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert page.count("<figure>") == 2
    assert "specodds compare demo.pha" in page


def test_format_1_gives_its_samples(cli):
    cli.text("show", FORMAT_1 / "posterior.specodds", "--samples", "samples.ecsv")
    samples = Table.read("samples.ecsv")
    for name, draws in stored("posterior", "samples.json")["draws"].items():
        np.testing.assert_array_equal(samples[name], draws.ravel())


def test_format_1_gives_its_models():
    def components(model):
        return [part.component_type.name for part in model.components]

    search = so.open(FORMAT_1 / "lines.specodds")
    assert components(search.model) == ["powerlaw", "gaussian"]
    assert components(search.continuum_model) == ["powerlaw"]
    assert components(so.open(FORMAT_1 / "compare.specodds").model) == ["tbabs", "powerlaw"]
    with pytest.raises(so.InputError, match="no single best fit"):
        _ = so.open(FORMAT_1 / "batch.specodds").model
