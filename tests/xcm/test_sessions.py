"""XSPEC's sessions: read, written, and given to the commands."""

import csv
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import specodds as so
from specodds.examples import DEMO
from specodds.models import additive

LOADED = "statistic cstat\ndata demo.pha\nignore **-1.0 8.0-**\n"
TWO = "statistic cstat\ndata 1:1 demo.pha 2:2 twin.pha\nignore **:**-1.0 8.0-**\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The demo, and a grouped twin with a background and flagged channels."""
    folder = tmp_path_factory.mktemp("session")
    for suffix in (".pha", ".rmf", ".arf"):
        shutil.copy(DEMO.with_suffix(suffix), folder)
    demo = so.load(folder / "demo.pha")
    rng, size = np.random.default_rng(1), demo.source.counts.size
    quality = np.zeros(size)
    quality[:4], quality[4:8], quality[-8:] = 1, 5, 2
    source = replace(
        demo.source,
        counts=rng.poisson(demo.source.counts + 0.5).astype(float),
        grouping=np.where(np.arange(size) % 4, -1.0, 1.0),
        quality=quality,
    )
    background = replace(
        demo.source, counts=rng.poisson(5.0, size).astype(float), backscal=source.backscal * 10
    )
    replace(demo, source=source, background=background).write(folder / "twin.pha")
    return folder


@pytest.fixture
def session(folder):
    def read(text, name="s.xcm"):
        (folder / name).write_bytes(text.encode())
        return so.read_xcm(folder / name)

    return read


def stated_statistic(session):
    """At the session's own values, with nothing fitted."""
    from specodds.engine.analysis import Analysis

    problem = Analysis.of(session.data, session.model).problem
    return problem.value(problem.layout.start[None])[0]


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        ("model wa(po+ga)\n/*", "wabs(abundances='angr')*(powerlaw + gaussian)"),
        (
            "mo TBabs*po & 0.2 -1 & 1.5,0.1,0,0,3,4 & /",
            "tbabs(abundances='angr', nH=fixed(0.2))*powerlaw(PhoIndex=free(1.5, lower=0, upper=4))",
        ),
        (
            "abund wilm\nmodel (po)tbabs\n2\n\n1d-2\nfre 1\nnew 2 1e-3",
            "powerlaw(PhoIndex=fixed(2), norm=0.001)*tbabs(abundances='wilm', nH=0.01)",
        ),
        ("model zpo\n/*\nthaw 2; newpar 1-1 2 ;# a comment", "zpowerlw(PhoIndex=2, Redshift=free())"),
        (
            "model po+po\n2\n1\n= 1 + 0.5\n= p2*2.0",
            'powerlaw(PhoIndex=2, norm=1) + powerlaw(PhoIndex=tied("powerlaw_1.PhoIndex", offset=0.5), '
            'norm=tied("powerlaw_1.norm", factor=2))',
        ),
        (
            "model po+po\n2 -1\n1\n=p1\n= p2/p1^2\nuntie 3",
            "powerlaw(PhoIndex=fixed(2), norm=1) + "
            'powerlaw(PhoIndex=2, norm=tied("powerlaw_1.norm", factor=0.25))',
        ),
        ("model po\n/*\nfit 100\nerror 1\nplot ld del\nexit\nfreeze 1", "powerlaw"),
    ],
)
def test_a_model_is_read_as_xspec_would(session, commands, expected):
    assert repr(session(LOADED + commands).model) == expected


def test_data_groups_share_what_is_linked(session):
    read = session(TWO + "model const*po\n1 -1\n2\n1e-4\n0.9\n= p2\n/\n")
    assert repr(read.model) == "constant(factor=each(fixed(1), 0.9))*powerlaw(PhoIndex=2, norm=0.0001)"
    assert [spectrum.stat for spectrum in read.data] == ["cstat", "wstat"]


def test_channels_are_the_files_bins_without_quality_1(session, folder):
    size = so.load(folder / "demo.pha").source.counts.size

    def used(commands):
        return session(f"data twin.pha\n{commands}").data[0].bins().channels.tolist()

    assert used("") == list(range(4, size))
    assert used("ignore bad") == list(range(8, size - 8))
    assert used("ignore 1:1-**\nnotice 3-4,6") == [*range(12, 20), *range(24, 28)]
    response = so.load(folder / "demo.pha").response
    inside = (response.channel_lo + response.channel_hi) / 2
    assert used(f"ig 0.0-{inside[41]},{inside[62]}-**") == list(range(44, 60))
    assert used(f"setplot wave\nig **-{12.3984 / inside[62]} {12.3984 / inside[41]}-**") == list(
        range(44, 60)
    )


def test_another_machines_session_is_found_and_recorded(session):
    session(
        "model  powerlaw\r\n 2 0.01 -3 -2 9 10\r\n 1e-4 0.01 0 0 1e+20 1e+24\r\nbayes off\r\n", "part.xcm"
    )
    read = session(
        "\ufeff# mine\r\ncd /home/her/obs\r\ndata 1:1 demo\r\nresponse  1:1 /cal/demo.rmf\r\n@part\r\n"
    )
    assert repr(read.model) == "powerlaw(PhoIndex=2, norm=0.0001)"
    assert [file["role"] for file in read.data[0].provenance()["files"]].count("session") == 2


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        ("exec touch made", "line 4 .*cannot follow"),
        ("dummyrsp 0.1 10", "line 4 .*cannot follow"),
        ("data $name", "line 4 .*not run"),
        ("statistic lstat", "line 4 .*--stat"),
        ("statistic chi\nweight churazov", "line 5 .*--stat"),
        ("statistic chi\nsystematic 0.01", "line 5 .*--systematic 0.01"),
        ("backgrnd lost.pha", "line 4 .*lost.pha was not found"),
        ("response /a/demo.rmf\ndata 2 twin.pha\nresponse 2 /b/demo.rmf", "line 6 .*could be either"),
        ("ignore 3:1-5", "line 4 .*1 spectra"),
        ("@s.xcm", "calls itself"),
        ("model po\n2", "line 4 .*2 parameters, but 1"),
        ("model po\n2\n1\n3", "line 7 .*only 2"),
        ("model po\n2 0.1 3 3 4 4\n1", "line 5 .*hard limits"),
        ("model po+po\n2\n1\n= p1*p2\n1", "line 7 .*one parameter"),
        ("model po+po\n2\n1\n2\n= p2*3", "line 8 .*write 3.0"),
        ("model po\n= p2\n= p1", "circle"),
        ("model po\n/*\nfit\nfreeze 1", "frozen where a fit left it"),
        ("model po\n/*\nbayes on", "line 6 .*priors"),
        ("model po\n/*\nmodel 2:back po\n/*", "line 6 .*one model"),
        ("model po\n/*\naddcomp 2 ga\n/*", "line 6 .*edit"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_its_line(session, commands, message):
    with pytest.raises(so.InputError, match=f"s.xcm.*{message}"):
        read = session(LOADED + commands)
        read.data, read.model  # noqa: B018


MODELS = [
    "tbabs(nH=uniform(0, 3))*po(PhoIndex=free(2, 1, 3))",
    "constant(factor=each(fixed(1), free()))*phabs(nH=fixed(0.02))*cutoffpl(HighECut=fixed(30))",
    "po + ga(LineE=fixed(6.4), Sigma=fixed(0.1), norm=each()) + ga(LineE=1.1*gaussian_1.LineE - 1e-05, "
    "Sigma=fixed(0), norm=0.01*powerlaw.norm)",
    "(partcov(CvrFract=fixed(0.5))*wabs(nH=fixed(1)))*cflux*zpowerlw(PhoIndex=each(), Redshift=0.1)",
]


@settings(max_examples=14)
@given(
    model=st.sampled_from(MODELS),
    names=st.sampled_from([["demo"], ["twin"], ["twin", "demo"]]),
    group=st.sampled_from(["file", "none", "counts:20"]),
    stat=st.sampled_from([None, "chi2", "cash", "chi2gehrels"]),
    gap=st.floats(2, 5),
    change=st.sampled_from(["", "systematic", "slope=1.01", "offset=free"]),
)
def test_a_written_fit_reads_back(folder, tmp_path_factory, model, names, group, stat, gap, change):
    data = [so.load(folder / f"{name}.pha").select((1, gap), (gap + 0.7, 8)).group(group) for name in names]
    if change:
        data[0] = data[0].with_systematic(0.05) if change == "systematic" else data[0].with_gain(change)
    fit = so.fit(data, model, stat=stat)
    read = so.read_xcm(fit.to_xcm(tmp_path_factory.mktemp("a $[b]") / "f;it $x.xcm")[0])
    offset = fit.statistic.value - fit.deviance
    assert stated_statistic(read) + offset == pytest.approx(fit.statistic.value, abs=1e-3)
    again = so.fit(read.data, read.model)
    assert again.statistic == pytest.approx(fit.statistic, abs=0.01)


def test_the_comment_has_the_statistic_that_xspec_would_use(folder, session):
    fit = so.fit(so.load(folder / "twin.pha").select(1, 8), "powerlaw")
    text = fit.to_xcm(folder / "adaptive.xcm")[0].read_text()
    as_xspec = session("\n".join(line for line in text.splitlines() if not line.startswith("#")))
    assert as_xspec.data[0].stat == "wstat"
    assert float(re.search(r"statistic of (\S+)", text)[1]) == pytest.approx(
        stated_statistic(as_xspec), abs=0.006
    )
    with pytest.raises(so.InputError, match="exists"):
        fit.to_xcm(folder / "adaptive.xcm")


@additive
def powerlaw(E):
    return E**-2.0


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("polynomial(0)", "XSPEC lacks"),
        (powerlaw(), "XSPEC lacks"),
        ("po(Redshift=0.5)", "z form"),
        ("tbabs(nH=fixed(0.1))*phabs(nH=fixed(0.1))*po", "same option"),
    ],
)
def test_what_xspec_lacks_is_not_written(tmp_path, model, message):
    with pytest.raises(so.InputError, match=message):
        so.fit(so.load(DEMO).select(1, 8).group("counts:30"), model).to_xcm(tmp_path / "fit.xcm")
    assert not list(tmp_path.iterdir())


def test_commands_take_a_session_and_options_replace_its_own(cli, session, folder):
    session(LOADED + "model tbabs*po\n0.1 -1\n/*")
    path = folder / "s.xcm"
    own = cli.json("fit", path, "--xcm", "out.xcm", "--save", "out.specodds")
    plain = ("fit", folder / "demo.pha", "--range", "0.6:7", "--stat", "chi2")
    model = "tbabs(nH=fixed(0.1), abundances=angr)*po"
    expected = cli.json(*plain, "--model", model)["statistic"]
    assert cli.json("fit", "out.xcm")["statistic"] == pytest.approx(own["statistic"])
    for arguments in (
        ("fit", path, *plain[2:]),
        ("fit", path, *plain[2:], "--model", "tbabs(nH=fixed(0.1))*po"),
        (*plain, "--start", path),
        (*plain, "--start", "out.specodds"),
    ):
        assert cli.json(*arguments)["statistic"] == pytest.approx(expected, abs=1e-3)
    started = cli.json(*plain, "--start", "out.specodds", "--model", "po + bb(kT=fixed(1))")
    assert f"PhoIndex={own['parameters']['powerlaw.PhoIndex']['value']}" in started["provenance"]["model"]
    assert "--start" in cli.refusal("fit", path, folder / "demo.pha")
    assert "Give --model" in cli.refusal("fit", folder / "demo.pha")


def test_a_catalogue_may_be_of_sessions(cli, session, folder):
    read = session(LOADED + "model tbabs*po\n0.1 -1\n/*")
    cli.text("batch", "fit", folder / "s.xcm", "--output", "rows.csv", "--workers", "1")
    with Path("rows.csv").open() as file:
        (row,) = csv.DictReader(line for line in file if not line.startswith("#"))
    assert float(row["statistic"]) == pytest.approx(so.fit(read.data, read.model).statistic.value)
    assert "Give --model" in cli.refusal("batch", "fit", folder / "demo.pha", "--output", "none.csv")


def test_a_session_of_one_spectrum_is_simulated(cli, session, folder):
    session(LOADED + "model po\n2\n1e-4")
    cli.text("simulate", folder / "s.xcm", "-o", "a.pha", "--seed", "1")
    cli.text("simulate", folder / "demo.pha", "--start", folder / "s.xcm", "-o", "b.pha", "--seed", "1")
    expected = so.simulate(so.load(DEMO), "powerlaw(PhoIndex=2, norm=1e-4)", seed=1).source.counts
    assert all(np.array_equal(so.load(name).source.counts, expected) for name in ("a.pha", "b.pha"))


def test_xspecs_walkthrough_gives_its_published_fit(session, shared):
    read = session(f"cd {shared}/exosat\ndata s54405\nignore bad\nignore 15.0-**\nmodel phabs(po)\n/*\nfit\n")
    fit = so.fit(read.data, read.model)
    assert fit.statistic == pytest.approx(("chi2", 43.80, 45, 42), abs=0.01)
    assert fit["PhoIndex"] == pytest.approx(2.2365, abs=1e-3)


SAVE_ALL = """\
statistic cstat
cd {shared}/chandra-3c273
data 1:1 3c273.pi

cd ../chandra-3c186
data 2:2 9774.pi
response  1:2 9774.rmf
arf 1:2 9774.arf
backgrnd 2 9774_bg.pi

ignore 1:1-3,45-46 2:1-40,401-1024

cd /home/her

method leven 10 0.01
abund wilm
xsect vern
cosmo 70 0 0.73
xset delta 0.01
systematic 0
model  constant*TBabs(powerlaw + gaussian)
              1      -0.01          0          0      1e+10      1e+10
           0.05      0.001          0          0     100000      1e+06
            1.8       0.01         -3         -2          9         10
        0.00018       0.01          0          0      1e+20      1e+24
            3.7      -0.05          0          0      1e+06      1e+06
            0.1      -0.05          0          0         10         20
= p4*0.01
            0.4       0.01          0          0      1e+10      1e+10
= p2
= p3 + 0.1
= p4
= p5
= p6
= p7
bayes off
"""


def test_save_all_with_two_groups_gives_sherpas_statistic(session, shared):
    """Sherpa 4.19 with XSPEC 12.15's models, whose tbabs samples a bin where ours averages over it."""
    text = SAVE_ALL.format(shared=shared)
    assert stated_statistic(session(text)) == pytest.approx(470.210, abs=0.1)
    unabsorbed = text.replace(" 0.05 ", " 0.00 ")
    assert stated_statistic(session(unabsorbed)) == pytest.approx(447.741, abs=0.005)
    assert stated_statistic(session(unabsorbed.replace("cstat", "chi"))) == pytest.approx(23296.19, rel=1e-5)


def test_a_table_model_is_found_from_the_session(shared, tmp_path):
    table = shared / "table-models" / "testpcfabs.mod"
    fit = so.fit(so.load(DEMO).select(1, 8).group("counts:30"), f"mtable{{{table}}}*po")
    path = fit.to_xcm(tmp_path / "table.xcm")[0]
    assert stated_statistic(so.read_xcm(path)) == pytest.approx(fit.statistic.value)
    with pytest.raises(so.InputError, match="read_xcm"):
        so.load(path)
