"""Nothing writes over a file that is read, and no work is spent on a place that cannot be written."""

import gzip
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

import specodds as so
from specodds.data import ccd_response

TRUTH = "powerlaw(PhoIndex=1.8, norm=1e-2)"
TABLE = "e_lo,e_hi,counts\n1,2,900\n2,3,400\n3,4,200\n4,5,130\n"
LINKS = {"RESPFILE": "rmf.fits", "ANCRFILE": "arf.fits", "BACKFILE": "bkg.fits"}


@pytest.fixture(autouse=True)
def observation(tmp_path, monkeypatch):
    """src.pi, with files whose names a table of results could have."""
    monkeypatch.chdir(tmp_path)
    counts, response = np.arange(60, 30, -1), ccd_response(energies=40, channels=30)
    so.Spectrum.from_arrays(
        counts, response=response, exposure=100, background=counts // 3, background_scale=0.2
    ).write("src.pi")
    for old, (keyword, new) in zip(("src.rmf", "src.arf", "src_bkg.pi"), LINKS.items(), strict=True):
        Path(old).rename(new)
        fits.setval("src.pi", keyword, value=new, ext=1)


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@contextmanager
def nothing_changes():
    before = contents()
    yield
    assert contents() == before


@contextmanager
def refused():
    with nothing_changes(), pytest.raises(so.InputError, match="is an input"):
        yield


def move_background(name, in_header):
    Path("bkg.fits").rename(name)
    fits.setval("src.pi", "BACKFILE", value=in_header, ext=1)


def write_table_model(name):
    def block(title, **columns):
        table = np.rec.fromarrays(
            list(columns.values()), [(key, v.dtype, v.shape[1:]) for key, v in columns.items()]
        )
        return fits.BinTableHDU(table, name=title)

    edges, one = np.linspace(0.1, 12, 50), np.ones(1)
    limits = {"MINIMUM": one, "BOTTOM": one, "TOP": 2 * one, "MAXIMUM": 2 * one}
    grid = {"NUMBVALS": np.array([2]), "VALUE": np.array([[1.0, 2.0]])}
    parameters = block(
        "PARAMETERS", NAME=np.array([b"a"]), METHOD=np.array([0]), INITIAL=one, DELTA=one, **limits, **grid
    )
    parameters.header.update(NINTPARM=1, NADDPARM=0)
    spectra = block("SPECTRA", PARAMVAL=np.array([1.0, 2.0]), INTPSPEC=edges[1:] ** -np.array([[1.0], [2.0]]))
    primary = fits.PrimaryHDU(header=fits.Header({"ADDMODEL": True}))
    energies = block("ENERGIES", ENERG_LO=edges[:-1], ENERG_HI=edges[1:])
    fits.HDUList([primary, parameters, energies, spectra]).writeto(name)


@pytest.mark.parametrize("overwrite", [(), ("--overwrite",)])
@pytest.mark.parametrize(
    ("name", "in_header", "options"),
    [
        ("out_bkg.pha", "out_bkg.pha", ()),
        ("out_bkg.pha", "none", ("--bkg", "out_bkg.pha")),
        ("out_bkg.pha", "out_bkg.pha", ("--bkg", "other.pha")),
        ("out_bkg.pha.gz", "out_bkg.pha", ()),
        ("out_2_bkg.pha", "out_2_bkg.pha", ("--number", 2)),
    ],
)
def test_a_fake_background_neither_replaces_nor_hides_the_real_one(cli, name, in_header, options, overwrite):
    shutil.copy("bkg.fits", "other.pha")
    move_background(name, in_header)
    if name.endswith(".gz"):
        Path(name).write_bytes(gzip.compress(Path(name).read_bytes()))
    command = "simulate", "src.pi", "--model", TRUTH, "-o", "out.pha", *options, *overwrite
    with nothing_changes():
        assert "is an input" in cli.refusal(*command)


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("file", ["src.pi", *LINKS.values()])
@pytest.mark.parametrize(
    "command",
    [
        ("fit", "--plot", "out.png"),
        ("lines", "--report", "out.html"),
        ("posterior", "--samples", "out.ecsv"),
        ("simulate", "-o", "out.csv"),
        ("batch", "fit", "--output", "out.fits"),
        ("batch", "fit", "--output", "new.csv", "--plot", "out.png"),
    ],
    ids=" ".join,
)
def test_no_command_writes_to_a_link_to_an_input(cli, command, file, link):
    link(file, command[-1])
    with nothing_changes():
        assert "is an input" in cli.refusal(*command, "src.pi", "--model", TRUTH, "--overwrite")


@pytest.mark.parametrize("output", [*LINKS.values(), "grid.fits"])
def test_a_batch_spares_the_files_of_a_source_that_fails(output):
    def analysis(data, model):
        pytest.fail("the work was begun")

    write_table_model("grid.fits")
    fits.delval("src.pi", "EXPOSURE", ext=1)
    Path("first.csv").write_text(TABLE)
    Path("list.csv").write_text("spectrum,model\nfirst.csv,powerlaw\nsrc.pi,atable{grid.fits}\n")
    with refused():
        so.batch(analysis, "list.csv", output, model="{model}", overwrite=True, workers=1)


def test_a_batch_spares_what_its_function_reads_in_another_process():
    def analysis(data):
        return {"ratio": data.source.counts.sum() / so.load("reference.csv").source.counts.sum()}

    for name in ("reference.csv", "second.csv"):
        Path(name).write_text(TABLE)
    with refused():
        so.batch(analysis, ["src.pi", "second.csv"], "reference.csv", overwrite=True, workers=2)


def test_a_batch_neither_hides_a_packed_response_nor_keeps_its_journal_in_an_input():
    Path("rmf.fits").rename("rmf.fits.gz")
    Path("out.csv.journal-journal").write_text("spectrum\nsrc.pi\n")
    for output in ("rmf.fits", "out.csv"):
        with refused():
            so.batch(so.fit, "out.csv.journal-journal", output, model="powerlaw", workers=1)


def test_a_table_model_is_spared(cli):
    write_table_model("grid.fits")
    command = "simulate", "src.pi", "--model", "atable{grid.fits}(a=1.5, norm=0.01)", "--overwrite", "-o"
    with nothing_changes():
        assert "is an input" in cli.refusal(*command, "grid.fits")
    cli.text(*command, "fake.pha")


def test_the_library_spares_inputs_also_after_a_change_of_folder(monkeypatch, tmp_path):
    move_background("out_bkg.pha", "out_bkg.pha")
    Path("counts.ecsv").write_text(TABLE)
    os.link("rmf.fits", "figure.png")
    data, table = so.load("src.pi"), so.load("counts.ecsv")
    sampled = so.posterior(table, "powerlaw", effective_samples=500, seed=1, workers=1)
    before = contents()
    monkeypatch.chdir(tmp_path.parent)
    for write, name in (
        (data.write, "src.pi"),
        (data.response.write, "arf.fits"),
        (so.simulate(data, TRUTH, seed=1).write, "src.pi"),
        (so.simulate(data, TRUTH, seed=1).write, "out.pha"),
        (table.select(1, 3).write, "counts.ecsv"),
        (sampled.save_samples, "counts.ecsv"),
        (sampled.plot, "figure.png"),
    ):
        with pytest.raises(so.InputError, match="is an input"):
            write(tmp_path / name, overwrite=True)
    monkeypatch.chdir(tmp_path)
    assert contents() == before


def test_a_program_may_replace_its_own_fake_spectrum_but_not_by_one_drawn_from_it():
    template = so.load("src.pi")
    for seed in range(2):
        fake = so.simulate(template, TRUTH, seed=seed)
        fake.write("fake.pha", overwrite=True)
        again = so.load("fake.pha")
        assert np.array_equal(again.source.counts, fake.source.counts)
    with refused():
        so.simulate(again, TRUTH, seed=5).write("fake.pha", overwrite=True)


def test_a_function_in_a_batch_may_do_so_too():
    def analysis(data):
        for seed in range(2):
            files = so.simulate(data, TRUTH, seed=seed).write("fake.pha", overwrite=True)
            total = so.load("fake.pha").source.counts.sum()
        for file in files:
            file.unlink()
        return {"total": total}

    shutil.copy("src.pi", "copy.pi")
    assert so.batch(analysis, ["src.pi", "copy.pi"], workers=1).statuses["ok"] == 2


def test_a_scheduler_file_is_spared(cli):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 0, "scheduler_port": 0, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        client.write_scheduler_file("cluster.html")
        command = "fit", "src.pi", "--model", "powerlaw", "--scheduler", "cluster.html", "--overwrite"
        with nothing_changes():
            assert "is an input" in cli.refusal(*command, "--report", "cluster.html")


@pytest.mark.parametrize("name", ["x" * 300 + ".png", "pipe.png", "loop.png"], ids=lambda name: name[:4])
def test_an_impossible_destination_is_refused_before_the_spectrum_is_read(cli, name):
    os.mkfifo("pipe.png")
    Path("loop.png").symlink_to("loop.png")
    assert name in cli.refusal("fit", "absent.pi", "--model", "powerlaw", "--plot", name, "--overwrite")


def test_a_name_of_the_greatest_length_is_written(cli):
    cli.text("simulate", "src.pi", "--model", TRUTH, "-o", name := "x" * 251 + ".csv")
    assert so.load(name).binned.counts.sum() > 0


UNPRIVILEGED = """
import os
from specodds.cli import run

data = ["absent.pi", "--model", "powerlaw", "--workers", "1", "--overwrite"]
commands = [
    ["fit", *data, "--plot", "closed/out.png"],
    ["fit", *data, "--report", "kept.html"],
    ["posterior", *data, "--samples", "closed/out.ecsv"],
    ["batch", "fit", "absent_too.pi", *data, "--output", "closed/out.csv"],
]
for command in commands:  # which imports all that they need, while that can still be read
    run(command)
if os.geteuid() == 0:  # root may write anywhere
    os.setuid(65534)
os.write(2, b"unprivileged\\n")
for command in commands:
    assert run(command) == 2
"""


def test_a_destination_without_permission_is_refused_before_the_spectrum_is_read(tmp_path):
    tmp_path.chmod(0o777)
    Path("closed").mkdir(0o555)
    Path("kept.html").touch(0o444)
    ended = subprocess.run([sys.executable, "-c", UNPRIVILEGED], capture_output=True, text=True, check=True)
    messages = ended.stderr.partition("unprivileged\n")[2].splitlines()
    assert ["Cannot write" in line and "Permission denied" in line for line in messages] == [True] * 4
