"""A saved result shows what the result showed, says if its inputs changed, and is safe to open."""

import io
import json
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from matplotlib.figure import Figure
from matplotlib.image import imread

import specodds as so
from specodds.examples import DEMO
from specodds.frequentist.fitting import Fit
from specodds.report.saved.archive import Archive
from specodds.report.saved.capture import UnknownArtist, scene_of
from specodds.report.saved.scene import draw_scene

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
FIT = ["fit", "data/demo.pha", "--model", "powerlaw", "--range", "2:8", "--workers", "1"]
HOSTILE = "<script>alert(1)</script>\x1b]0;title\x07\x9b2J"


def with_demo(folder):
    (folder / "data").mkdir(parents=True)
    for file in DEMO.parent.glob("demo.*"):
        shutil.copy(file, folder / "data")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A fit, saved after the program has left the folder in which it loaded the data."""
    folder = tmp_path_factory.mktemp("private") / "project"
    with_demo(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        fit = so.fit(so.load("data/demo.pha").select(2, 8), "powerlaw", workers=1)
    return fit, fit.save(folder / "fit.specodds")


@pytest.fixture
def moved(original, tmp_path):
    return Path(shutil.copytree(original[1].parent, tmp_path / "moved")) / "fit.specodds"


def members(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def rewrite(path, changes):
    contents = members(path) | changes
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, member in contents.items():
            if member is not None:
                file.writestr(name, member)


def edit(path, name, old, new):
    assert old.encode() in members(path)[name]
    rewrite(path, {name: members(path)[name].replace(old.encode(), new.encode())})


def differing(first, second):
    """The share of pixels."""
    pictures = []
    for figure in (first, second):
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=200, pil_kwargs={"compress_level": 0})
        pictures.append(imread(io.BytesIO(buffer.getvalue())))
    return np.mean(np.abs(pictures[0] - pictures[1]).max(axis=2) > 0.2)


def test_a_new_process_prints_it_at_its_own_width_and_imports_little(original, moved, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    code = (
        "import sys; from specodds.cli import run; run(['show', sys.argv[1]]); "
        "assert not {'matplotlib', 'scipy', 'astropy', 'numba', 'specodds.models'} & set(sys.modules)"
    )
    shown = subprocess.run([sys.executable, "-c", code, moved], capture_output=True, text=True, check=True)
    assert shown.stdout == f"{original[0]}\n"


def test_a_named_figure_is_the_same_picture_and_can_be_edited(original):
    fit, saved = original[0], so.open(original[1])
    assert (
        saved.figures
        == fit.figures
        == ("main", "data", "ratio", "continuum-ratio", "ufspec", "eufspec", "eeufspec")
    )
    figure = saved.plot(figure="data")
    assert differing(fit.plot(figure="data"), figure) < 1e-4
    figure.axes[0].set_xlim(6.3, 6.5)
    assert "6.4" in [label.get_text() for label in figure.axes[1].get_xticklabels()]
    with pytest.raises(so.InputError, match=r"no figure scan. Choose from: main, data"):
        saved.plot(figure="scan")


def test_a_scene_holds_every_kind_of_mark():
    def drawn():
        figure = Figure(figsize=(4, 2.4), layout="constrained")
        left, right = figure.subplots(1, 2)
        heights = np.arange(20.0).reshape(4, 5)
        figure.colorbar(left.pcolormesh(heights), label="ΔC", ticks=[0, 10])
        left.contour(heights, [8], linestyles="dashed", colors="white")
        left.annotate("peak", (1, 1), (4, 4), textcoords="offset points")
        right.imshow(heights, extent=(1, 2, 1, 2), aspect="auto")
        right.scatter([1.5, 2.5], [2.5, 1.5], [20, 60], label="points")
        right.errorbar([2], [2.5], 0.3, fmt="s", capsize=3, label="bars")
        right.secondary_xaxis("top", functions=(lambda x: 4 - x, lambda x: 4 - x)).set_xlabel("Å")
        right.set_yscale("symlog", linthresh=1.5)
        right.legend(loc="lower right")
        return figure

    archive, again = Archive(), Figure(layout="constrained")
    archive.put("scene", scene_of(drawn()))
    draw_scene(archive.get("scene"), again)
    assert differing(drawn(), again) < 2e-3


def test_what_a_scene_cannot_hold_is_refused():
    figure = Figure()
    figure.add_subplot().table([["cell"]])
    with pytest.raises(UnknownArtist, match="Table"):
        scene_of(figure)


def test_the_model_starts_from_the_best_fit_with_its_values_free(original):
    fit, saved = original[0], so.open(original[1])
    assert repr(saved.model) == f"powerlaw(PhoIndex={fit['PhoIndex']!r}, norm={fit['norm']!r})"
    with pytest.raises(so.InputError, match="only a line search"):
        _ = saved.continuum_model


def test_a_model_is_read_only_on_request_and_loads_no_library(moved, cli):
    edit(moved, "result.json", '"expression":"', '"expression":"relxill(LOCAL=\'lib.so\') + ')
    assert "consistent" in cli.text("show", moved)
    with pytest.raises(so.InputError, match="loads a library"):
        _ = so.open(moved).model


def test_neither_a_users_function_nor_a_failed_figure_stops_a_save(original, tmp_path, monkeypatch):
    @so.models.additive
    def mine(energy, level=1e-5):
        return level / energy

    fit = so.fit(original[0].analysis.spectra, mine(), workers=1)
    monkeypatch.setattr("specodds.report.plots.fit.draw", lambda *_: 1 / 0)
    with pytest.warns(UserWarning, match="could not be saved"):
        saved = so.open(fit.save(tmp_path / "own"))
    assert saved.to_dict() == fit.to_dict()
    with pytest.raises(so.InputError, match="mine was made in Python"):
        _ = saved.model
    with pytest.raises(so.InputError, match="could not be saved"):
        saved.plot()


def test_inputs_are_found_in_a_moved_folder_and_by_a_copy_elsewhere(moved, tmp_path):
    copy = so.open(so.open(moved).save(tmp_path / "copy"))
    assert {(file.state, file.location.parent) for file in copy.inputs} == {
        ("unchanged", moved.parent / "data")
    }
    assert not [name for name, member in members(moved).items() if b"private" in member]


def test_a_changed_or_missing_input_is_said_and_changes_no_number(original, moved, cli):
    (moved.parent / "data/demo.arf").write_bytes(b"other")
    (moved.parent / "data/demo.rmf").unlink()
    with pytest.warns(UserWarning, match=r"Changed .* demo.arf \(arf\).* Missing.* demo.rmf"):
        saved = so.open(moved)
    assert [file.state for file in saved.inputs] == ["unchanged", "missing", "changed"]
    assert "Changed since" in cli.text("show", moved, "--table", "fit.ecsv")
    assert cli.json("show", moved) == original[0].to_dict()
    assert list(Table.read("fit.ecsv")["value"]) == list(original[0].parameters.values())


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"format.json": b'{"format": "specodds result", "format_version": 2}'}, "Upgrade specodds"),
        ({"format.json": None}, "not a saved result"),
        ({"table.json": None}, "damaged"),
        ({"result.json": b'{"kind": 3}'}, "damaged"),
        ({"result.json": b"[" * 100_000}, "damaged"),
        ({"bomb": bytes(17_000_000)}, "unpacks to far more"),
    ],
)
def test_a_newer_foreign_or_malformed_file_is_refused(moved, cli, changes, words):
    rewrite(moved, changes)
    assert words in cli.refusal("show", moved)


def test_damage_anywhere_is_refused_or_harmless(moved):
    whole, expected = moved.read_bytes(), so.open(moved)._archive._members
    for place in range(0, len(whole), 211):
        moved.write_bytes(whole[:place])
        with pytest.raises(so.InputError, match=r"damaged|not a saved result"):
            so.open(moved)
        moved.write_bytes(whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :])
        try:
            assert so.open(moved)._archive._members == expected
        except so.InputError as error:
            assert moved.name in str(error)


def test_a_figure_that_would_fill_the_memory_is_refused(moved):
    edit(moved, "figures/main.json", '"size":[7.5,5.0]', '"size":[300,300]')
    with pytest.raises(so.InputError, match="too large"):
        so.open(moved).plot()


def test_a_files_text_steers_no_terminal_and_puts_no_script_in_a_page(moved, cli):
    hostile = json.dumps(HOSTILE)[1:-1]
    for name in ("result.json", "table.json", "fields.json"):
        text = members(moved)[name].decode()
        text = re.sub(r'(?<=[:\[,]")(?=[A-Z]|0\.1|powerlaw|specodds|consistent)', lambda _: hostile, text)
        rewrite(moved, {name: text})
    edit(moved, "figures/data.json", "Energy (keV)", hostile)
    saved = so.open(moved)
    printed = cli.text("show", moved, "--report", "page.html") + cli.text("show", moved, "--latex")
    printed += f"{saved.to_json()}{saved.to_table()}{saved.verdict}"
    pages = Path("page.html").read_text(encoding="utf-8") + saved._repr_html_()
    assert "alert(1)" in printed
    assert "alert(1)" in pages
    assert "<script" not in pages
    assert not re.search("[\x07\x1b\x9b]", printed + pages)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--save nowhere/fit.specodds", "no folder"),
        ("--save data/demo.arf --overwrite", "is an input"),
        ("--save a.png --plot a.png", "two outputs"),
        ("--figure data", "Add --plot"),
    ],
)
def test_a_destination_is_refused_before_the_work(cli, tmp_path, monkeypatch, options, words):
    with_demo(tmp_path)
    monkeypatch.setattr(Fit, "of", pytest.fail)
    assert words in cli.refusal(*FIT, *options.split())


def test_a_result_whose_name_was_taken_during_the_work_is_kept_elsewhere(
    original, cli, tmp_path, monkeypatch
):
    def slow_fit(*_, **__):
        Path("fit.specodds").write_text("a colleague's")
        return so.open(original[1])

    monkeypatch.setattr("specodds.cli.fit.Fit.analyse", slow_fit)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with_demo(tmp_path)
    printed = cli._run([*FIT, "--save", "fit.specodds"], 2)
    assert Path("fit.specodds").read_text() == "a colleague's"
    assert f"{so.open(re.search(r'kept in (.*) for now', printed.err)[1])}\n" == printed.out
