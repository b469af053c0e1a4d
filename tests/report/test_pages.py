"""What a report says, and where it may be written."""

import base64
import html
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

import specodds as so
from specodds.examples import DEMO
from specodds.report.pages.command import command
from specodds.report.pages.provenance import short_names

PRIORS = "powerlaw(PhoIndex=uniform(0, 3), norm=loguniform(1e-6, 1))"
LINE = "gaussian(LineE=fixed(6.4), Sigma=fixed(0), norm=1e-5)"


def words_of(path):
    page = re.sub(r"<style>.*</style>|<[^>]+>", "", Path(path).read_text(encoding="utf-8"), flags=re.DOTALL)
    return " ".join(html.unescape(page).split())


def repeat_in(path):
    return html.unescape(re.search(r'"repeat">(.*?)</pre>', Path(path).read_text("utf-8"), re.DOTALL)[1])


def as_the_shell_reads(line, **environment):
    script = f"specodds() {{ printf '%s\\0' \"$@\"; }}\n{line}"
    done = subprocess.run(
        [shutil.which("bash"), "-c", script], capture_output=True, check=True, env=environment
    )
    return done.stdout.decode(errors="surrogateescape").split("\0")[:-1]


@pytest.mark.parametrize(
    ("arguments", "figure"),
    [
        (("errors", "--model", "tbabs*powerlaw", "--flux", "2:10", "--method", "all"), "Each profile"),
        (
            ("region", "--model", "powerlaw", "--parameter", "PhoIndex", "--parameter", "norm"),
            "Confidence region",
        ),
        (("compare", "--null", "powerlaw", "--alt", "tbabs*powerlaw", "--sims", 50), "The null distribution"),
        (
            ("power", "--model", "powerlaw", "--line", LINE, "--sims", 20, "--exposure-factor", 2),
            "the exposure",
        ),
        (("posterior", "--model", "powerlaw", "--effective-samples", 400), "Parameters in pairs"),
        (("evidence", "--model", PRIORS), "Data, best fit and residuals"),
        (("evidence", "--model", PRIORS, "--model", f"tbabs(nH=uniform(0, 1))*{PRIORS}"), "Bayes factors"),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_every_report_opens_with_the_terminals_verdict(cli, arguments, figure):
    printed = cli.text(
        arguments[0], DEMO, *arguments[1:], "--range", "2:8", "--seed", 1, "--report", "r.html"
    )
    words, verdict = words_of("r.html"), " ".join(printed.split("\n\n")[0].split())
    assert words.index(verdict) < words.index("Figure 1.") < words.index("Provenance")
    assert figure in words
    for image in re.findall(r'base64,([^"]+)', Path("r.html").read_text(encoding="utf-8")):
        assert ElementTree.fromstring(base64.b64decode(image)).tag.endswith("svg")


def test_a_reason_for_distrust_stands_before_any_number(demo, tmp_path):
    found = so.find_lines(demo, "bbody", compute="p-value", sims=50, max_lines=1, seed=1)
    words = words_of(found.report(tmp_path / "r.html"))
    assert words.index("cannot be trusted") < words.index("a wrong continuum") < words.index("Candidates")
    assert "Rebinned for display only" in words
    assert "Not reliable" in found.to_latex() and not found.to_table()["trusted"].any()


def test_the_command_repeats_a_run_whose_seed_was_drawn(cli, hostile):
    search = (
        "lines",
        hostile,
        "--model",
        "tbabs * powerlaw",
        "--range=0.5:3",
        "--compute",
        "p-value",
        "--sims",
        60,
    )
    first = cli.json(*search, "--workers", 2, "--report=r.html")
    words = as_the_shell_reads(repeat_in("r.html"))
    assert words == [*map(str, search), "--seed", str(first["provenance"]["seed"])]
    assert cli.json(*words) == first


def test_the_command_hides_the_home_folder_and_the_cluster_and_keeps_odd_bytes(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    kept = ["fit", "/home/ada/my data/a.pi", "line\nbreak\udcff", "$(x) `y`", "--seed=3"]
    line = command([*kept, "--scheduler", "tcp://cluster", "--rmf=/home/ada/a.rmf"], 3)
    assert "ada" not in line and "cluster" not in line
    assert as_the_shell_reads(line, HOME="/home/ada") == [*kept, "--rmf", "/home/ada/a.rmf"]
    assert shlex.split(command(["fit", "--", "-a.pi"], 3))[1:] == ["fit", "--seed", "3", "--", "-a.pi"]


def test_the_librarys_script_repeats_a_run_and_names_no_folder(hostile, tmp_path, monkeypatch):
    data = so.load(hostile).select((0.5, 2), (2.5, None)).group("counts:5")
    first = so.find_lines(data, "tbabs*powerlaw", compute={"p-value"}, sims=60, max_lines=1, workers=2)
    path = first.report(tmp_path / "r.html")
    assert "private-folder" not in path.read_text(encoding="utf-8")
    monkeypatch.chdir(hostile.parent)
    exec(repeat_in(path), names := {})
    assert names["result"].to_dict()["candidates"] == first.to_dict()["candidates"]


def test_the_script_marks_what_it_cannot_write_down(demo, tmp_path):
    path = so.fit(so.simulate(demo, "powerlaw(PhoIndex=2, norm=1e-3)", seed=1), "powerlaw").report(
        tmp_path / "r.html"
    )
    assert "data = ...\nresult = so.fit(data, 'powerlaw')" in repeat_in(path)
    assert "must be supplied" in words_of(path)


def test_namesakes_keep_as_many_folders_as_tell_them_apart():
    files = {"/me/1/x/a.pi": "1", "/me/2/x/a.pi": "2", "/me/1/a.rmf": "3", "/me/2/a.rmf": "3"}
    assert list(short_names(files.items()).values()) == ["1/x/a.pi", "2/x/a.pi", "a.rmf", "a.rmf"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--report", "old.html"), "--overwrite"),
        (("--report", "r.pdf"), "End it in .html"),
        (("--report", "absent/r.html"), "no folder"),
        (("--plot", "r.pgf"), "End it in .png"),
        (("--report", "r.html", "--plot", "./r.html"), "both name"),
        (("--report", "old.html", "--rmf", "./old.html", "--overwrite"), "is an input"),
    ],
)
def test_a_bad_destination_is_refused_before_the_spectrum_is_read(cli, options, message):
    Path("old.html").write_text("precious")
    assert message in cli.refusal("fit", "absent.pi", "--model", "powerlaw", *options)
    assert [path.read_text() for path in Path().iterdir()] == ["precious"]


def test_the_library_replaces_a_report_when_asked_but_never_an_input(tmp_path):
    table, old = tmp_path / "counts.html", tmp_path / "old.html"
    table.write_text(contents := "e_lo,e_hi,counts\n1,2,90\n2,3,40\n3,4,20\n4,5,9\n")
    old.write_text("old")
    fit = so.fit(so.load(table), "powerlaw")
    with pytest.raises(so.InputError, match="is an input"):
        fit.report(table, overwrite=True)
    assert "Best fit" in words_of(fit.report(old, overwrite=True))
    assert table.read_text() == contents and len(list(tmp_path.iterdir())) == 2
