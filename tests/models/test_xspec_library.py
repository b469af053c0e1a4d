"""XSPEC's own library, as the extra installs it: without model data."""

import html
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from loky import ProcessPoolExecutor
from models.evaluating import evaluator, layout_of, photons

import specodds as so
from specodds import InputError
from specodds.examples import DEMO
from specodds.models import COMPONENTS, from_sherpa, parse, xspec

EDGES = np.geomspace(0.5, 10, 201)
LO, HI = EDGES[:-1], EDGES[1:]

LOCAL_CODE = r"""
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <valarray>
#include <unistd.h>
using Array = std::valarray<double>;
#define IN_C(name) void name(const double* e, int n, const double* p, int, double* f, double*, const char* s)
#define EACH(value) for (int i = 0; i < n; i++) f[i] = (value) * (e[i + 1] - e[i])
extern "C" {
void interpreter();  // never defined, like XSPEC's own in a package that initpackage has built
void unused() { interpreter(); }
IN_C(flat) { puts("banner"); fclose(fopen("scratch", "w")); EACH(p[0] * p[1] * p[2] * atof(s)); }
void cpp(const Array& e, const Array& p, int, Array& f, Array&, const std::string&) {
    int n = e.size() - 1; f.resize(n); EACH(p[0] * p.size());
}
void single_(float* e, int* bins, float* p, int*, float* f, float*) { int n = *bins; EACH(p[0]); }
void twice_(double* e, int* bins, double* p, int*, double* f, double*) { int n = *bins; EACH(p[0]); }
IN_C(tabled) { double h = 0; fscanf(fopen("height.txt", "r"), "%lf", &h); EACH(h * p[0]); }
IN_C(stale) { static double first = p[0]; EACH(first); }
IN_C(spoilt) { static double left = 0; EACH(p[0] == 5 ? NAN : p[0] + left); if (p[0] == 7) left = NAN; }
IN_C(fragile) {
    if (p[0] == 2) { puts("last words"); fflush(stdout); abort(); }
    if (p[0] == 3) { fclose(fopen("hanging", "w")); sleep(100); }
    if (p[0] == 4) while (true) puts("Name a file:");
    EACH(p[0] == 5 ? NAN : p[0] == 6 ? 0 : 1);
}
}
"""
HEIGHT = 'height " " 1. 0. 0. 10. 10. 0.01'
LOCAL_LIST = """
Flat 3 0. 1.e20 c_flat add 0 0 5
kT.cc "erg cm/s" 1. 0. 0. 10. 10. 0.01 P
$break 2
*kt_cc " " 3.d0
""" + "".join(
    f"\n{function[2:]} 1 0. 1.e20 {function.removeprefix('f_')} add 0\n{HEIGHT}\n"
    for function in ("C_cpp", "f_single", "F_twice", "c_tabled", "c_stale", "c_spoilt", "c_fragile")
)


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    if not shutil.which("c++"):
        pytest.skip("there is no compiler")
    folder = tmp_path_factory.mktemp("local")
    (folder / "mine.cpp").write_text(LOCAL_CODE)
    (folder / "lmodel.dat").write_text(LOCAL_LIST)
    (folder / "height.txt").write_text("7")
    library, flags = (
        ("libmine.so", [])
        if sys.platform != "darwin"
        else ("libmine.dylib", ["-undefined", "dynamic_lookup"])
    )
    subprocess.run(
        ["c++", "-shared", "-fPIC", "-w", *flags, "-o", library, "mine.cpp"], cwd=folder, check=True
    )
    return folder


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("xspec.powerlaw(PhoIndex=1.7)", "powerlaw(PhoIndex=1.7)"),  # C++
        (
            "XSPEC.HighECut(cutoffE=fixed(0.1), foldE=3)*po(norm=1)",
            "cutoffpl(HighECut=3, norm=1.033895)",
        ),  # Fortran
        ("pexrav(rel_refl=fixed(0), foldE=50)", "cutoffpl(PhoIndex=2, HighECut=50, norm=1.020201)"),
        ("xspec.constant(factor=2)(xspec.powerlaw)", "powerlaw(norm=2)"),
        ("xspec.powerlaw(Redshift=1)", "zpowerlw(Redshift=1)"),
    ],
)
def test_values_against_our_own(theirs, ours):
    np.testing.assert_allclose(photons(theirs, LO, HI), photons(ours, LO, HI), rtol=2e-4)


def test_points_and_a_bin_from_zero():
    np.testing.assert_allclose(photons("xspec.powerlaw(PhoIndex=2)", [4.0, 1.0]), [1 / 16, 1], rtol=1e-6)
    assert photons("nthcomp", [0.0, 0.1, 1.0], [0.1, 1.0, 2.0]).min() > 0


def test_a_line_is_not_normalised_within_the_band():
    whole = photons("diskline(LineE=6.4)", LO, HI)
    assert whole.sum() == pytest.approx(1, rel=1e-4)
    red = (LO > 5) & (HI < 6.2)
    np.testing.assert_allclose(
        photons("diskline(LineE=6.4)", LO[red], HI[red]), whole[red], rtol=0.01, atol=1e-7
    )


def test_what_is_rightly_zero():
    assert not photons("xspec.gaussian(LineE=fixed(500))", LO, HI).any()
    assert np.sign(photons("eebremss(T=1)", [1.0, 1e4], [2.0, 2e4])).tolist() == [1, 0]  # it overflows
    assert not photons("xspec.constant(factor=fixed(0))", LO, HI).any()


def test_a_tie_keeps_within_the_limits_of_model_dat():
    layout = layout_of("diskbb + nthcomp(kT_bb=tied(diskbb.Tin))")
    assert layout.bounds[:, layout.names.index("diskbb.Tin")] == pytest.approx([0.001, 10])


def test_parameters_follow_model_dat():
    free = {p.spec.name: (p.value, p.lower, p.upper, p.spec.role) for p in layout_of("diskline").free}
    assert free == {
        "LineE": (6.7, 0, 100, "location"),
        "Incl": (30, 0, 90, "shape"),
        "norm": (1, 0, np.inf, "norm"),
    }
    for name in dir(xspec):
        specs = getattr(xspec, name).outline().parameters
        assert len({spec.name.lower() for spec in specs if spec.name.isidentifier()}) == len(specs)
        for spec in specs:
            low, high = spec.typical or spec.limits
            assert spec.limits[0] <= spec.default <= spec.limits[1]
            assert not spec.free or low < high
            assert not (spec.logarithmic and spec.typical) or low > 0


def test_names():
    assert parse("powerlaw").component_type is COMPONENTS["powerlaw"]().component_type
    assert parse("nthComp").component_type is xspec.nthcomp().component_type
    short = {
        "cu": "cutoffpl",
        "bk": "bknpower",
        "di": "diskbb",
        "gs": "gsmooth",
        "ph": "phabs",
        "co": "constant",
    }
    assert {word: parse(word).component_type.name for word in short} == short


def test_a_printed_model_is_the_same_model_with_its_settings():
    model = parse("xspec.phabs(abundances=WILM, xset='a = 1', cosmology='67 0 0.7', nH=2)*xspec.powerlaw")
    text = model.provenance()["expression"]
    assert all(part in text for part in ("xspec='12.", "abundances='wilm'", "'vern'", "A=1", "67 0 0.7"))
    assert [p.component_type for p in parse(text).components] == [p.component_type for p in model.components]


def test_settings_hold_side_by_side_and_on_workers():
    models = [xspec.phabs(), xspec.phabs(abundances="wilm"), xspec.phabs(cross_sections="bcmc")]
    placed = [evaluator(model, LO, HI) for model in models]
    x = np.linspace(0.1, 1, 6)[:, None]
    with ProcessPoolExecutor(1) as processes, ThreadPoolExecutor(4) as threads:
        apart = list(processes.map(type(placed[0]).photons, placed, [x] * 3))
        rows = list(threads.map(lambda n: placed[n % 3].photons(x[[n // 3]])[0], range(18)))
    np.testing.assert_array_equal(np.reshape(rows, (6, 3, -1)).swapaxes(0, 1), apart)
    assert apart[1][-1, 0] > 2 * apart[0][-1, 0]
    assert not np.allclose(apart[2], apart[0])


def test_the_users_home_is_neither_read_nor_written_and_nothing_is_printed(
    local, tmp_path, monkeypatch, capfd
):
    expected = photons("xspec.zphabs", LO, HI)
    (tmp_path / ".xspec").mkdir()
    (tmp_path / ".xspec/Xspec.init").write_text("ABUND: wilm\nXSECT: obcm\nATOMDB_VERSION: 2.0.2\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    np.testing.assert_array_equal(photons("xspec.zphabs(timeout=99)", LO, HI), expected)
    assert "2.0.2" not in repr(xspec.nlapec())
    photons(xspec.flat(local=local, timeout=99), LO, HI)
    assert {path.name for path in tmp_path.rglob("*")} == {".xspec", "Xspec.init"}
    assert not (local / "scratch").exists()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("laor", "ari.mod"),  # aborts
        ("kerrbb", "kerrbb.fits"),  # a segmentation fault
        ("meka", r"\w+\.fits"),  # stops
        ("nsx", "nsx.fits"),
        ("nsa", "nsadata.fits"),  # zeros
        ("zxipcf", "zxipcf_mtable.fits"),  # numbers that look right
        ("diskpn", "pnint.dat"),  # zeros, without a word
        ("cie", r"apec_v[\d.]+_line.fits"),
    ],
)
def test_a_missing_file_is_named_every_time(name, file, tmp_path):
    for _ in range(2):
        with pytest.raises(InputError, match=f"(?s)lacks {file}.*{tmp_path}.*model_data="):
            photons(getattr(xspec, name)(model_data=tmp_path), LO, HI)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pileup*po", "acts on a spectrum's counts"),
        ("polconst*po", "XFLT"),
        ("rgsxsrc*po", 'xset="RGS_XSOURCE_FILE='),
        ("nthcom", "Did you mean nthcomp"),
        ("relxill", r'relxill\(local="FOLDER"\)'),
        ("relxill(local='nowhere')", "must name the shared library"),
        ("pexrav(abundances=wilms)", "Did you mean wilm"),
        ("pexrav(cross_sections=3)", "Choose from: bcmc"),
        ("pexrav(xset='APECROOT')", "cannot be read"),
        ("pexrav(timeout=0)", "positive number of seconds"),
        ("diskline(Incl=fixed(0), timeout=98)", "zero at every energy.*Incl=0"),
        ("pexrav(cosmology=70)", "H0, q0 and lambda0"),
        ("pexrav(model_data='nowhere')", "no folder nowhere"),
        ("pexrav(xspec='11.3')", "meant for XSPEC 11.3, but the library here is 12"),
    ],
)
def test_refusal(text, message):
    with pytest.raises(InputError, match=message):
        photons(text, LO, HI)


def test_without_a_library(monkeypatch):
    monkeypatch.setitem(sys.modules, "xspectrampoline", None)
    monkeypatch.setenv("HEADAS", "nowhere")
    monkeypatch.delenv("ASCDS_INSTALL", raising=False)
    for text in ("pexrav", "xspec.powerlaw", "kdblur*po"):
        with pytest.raises(InputError, match=r'pip install "specodds\[xspec\]"'):
            parse(text)
    assert "xspectrampoline_helpers" not in sys.modules


@pytest.mark.parametrize(
    ("name", "settings", "height"),
    [
        ("flat", "kT_cc=4, break_=fixed(0.5)", 4 * 0.5 * 3 * 5),
        ("cpp", "height=3", 3),
        ("single", "height=3", 3),
        ("twice", "height=3", 3),
        ("tabled", "height=3", 21),
    ],
)
def test_a_local_model_in_each_language(local, name, settings, height):
    model = parse(f"{name}(local='{local}', {settings})")
    np.testing.assert_allclose(photons(model, LO, HI), height * (HI - LO), rtol=1e-4)
    assert len(model.provenance()["files"][0]["sha256"]) == 64
    assert parse(repr(model)).component_type is model.component_type


def test_a_model_that_remembers_earlier_calls_gets_a_new_process(local):
    placed = evaluator(xspec.stale(local=local), [1.0], [2.0])
    heights = [placed.photons(np.array([[height, 1.0]]))[0, 0] for height in (1.0, 2.0, 3.0)]
    assert heights == pytest.approx([1, 2, 3])


def test_a_call_that_leaves_a_nan_behind_spoils_no_other(local):
    placed = evaluator(xspec.spoilt(local=local), [1.0], [2.0])
    for heights in ([1, 2], [5], [3, 7, 4, 5, 6], [7.0 + 1e-9, 8], [9]):
        found = placed.photons(np.c_[heights, np.ones(len(heights))])[:, 0]
        np.testing.assert_allclose(found, np.where(np.equal(heights, 5), np.nan, heights))


@pytest.mark.parametrize(
    ("height", "timeout", "message"),
    [
        (2, 60, r"(?s)crashed.* at height=2.*last words"),
        (3, 1, "no answer within timeout=1 seconds at height=3"),
        (4, 60, r"(?s)hung.*Name a file"),
    ],
)
def test_a_failure_names_its_row_and_the_model_works_again(local, height, timeout, message):
    placed = evaluator(xspec.fragile(local=local, timeout=timeout), [1.0], [2.0])
    with pytest.raises(InputError, match=message):
        placed.photons(np.array([[0.5, 1.0], [height, 1.0]]))
    assert placed.photons(np.array([[1.0, 1.0]]))[0, 0] == pytest.approx(1)


@pytest.mark.parametrize(("height", "message"), [(5, "gives nan near"), (6, "gives zero at every energy")])
def test_no_value_is_an_error_at_the_start_and_undefined_later(local, height, message):
    placed = evaluator(xspec.fragile(local=local, timeout=100 + height), [1.0], [2.0])
    with pytest.raises(InputError, match=f"{message}.* at height={height}"):
        placed.photons(np.array([[height, 1.0]]))
    np.testing.assert_allclose(placed.photons(np.array([[height, 1.0], [1.0, 1.0]])), [[np.nan], [1]])


def test_a_process_that_was_ended_while_idle_is_replaced(local):
    before = set(psutil.Process().children())
    model = xspec.cpp(local=local, timeout=77)
    (child,) = set(psutil.Process().children()) - before
    child.kill()
    while child.status() != psutil.STATUS_ZOMBIE or child.num_threads() > 1:  # its last thread ends it
        time.sleep(0.01)
    assert photons(model, [1.0], [2.0]) == pytest.approx(1)


def test_a_hung_library_ends_with_its_parent(local, tmp_path):
    code = (
        "import numpy as np; from specodds.models import xspec; e = np.array([1.0, 2.0]);"
        f"xspec.fragile(local={str(local)!r}).component_type.formula((e[:1], e[1:]), np.array([[3.0]]))"
    )
    with subprocess.Popen([sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(tmp_path)}) as parent:
        while parent.poll() is None and not list(tmp_path.rglob("hanging")):
            time.sleep(0.05)
        (child,) = psutil.Process(parent.pid).children()
        parent.kill()
    for _ in range(600):
        if not child.is_running() or child.status() == psutil.STATUS_ZOMBIE:
            break
        time.sleep(0.05)
    assert not list(tmp_path.iterdir())


def test_a_line_on_comptonisation_is_found_with_no_starting_values():
    edges = np.linspace(1, 10, 91)
    response = so.Response.from_arrays(edges[:-1], edges[1:], np.eye(90), edges[:-1], edges[1:])
    template = so.Spectrum.from_arrays(np.ones(90), response=response, exposure=1e7)
    truth = "nthcomp(Gamma=2.2, kT_e=50, norm=0.02) + xspec.lorentz(LineE=4.1, Width=0.1, norm=2e-4)"
    data = so.simulate(template, truth, seed=1)
    fit = so.fit(data, "nthcomp(kT_e=fixed(50)) + xspec.lorentz(Width=fixed(0.1))", workers=1)
    assert [fit.parameters["nthcomp.Gamma"], fit.parameters["lorentz.LineE"]] == pytest.approx(
        [2.2, 4.1], abs=0.05
    )


def test_a_wrapped_model_keeps_the_settings_that_sherpa_had(capfd):
    theirs = pytest.importorskip("sherpa.astro.xspec")
    state = theirs.get_xsstate()
    theirs.set_xsabund("lodd")
    capfd.readouterr()
    absorber, line = from_sherpa(theirs.XSTBabs()), from_sherpa(theirs.XSdiskline())
    assert capfd.readouterr() == ("", "")
    theirs.set_xsstate(state)
    np.testing.assert_allclose(photons(absorber, [1.0]), photons("xspec.tbabs(abundances=lodd)", [1.0]))
    np.testing.assert_allclose(photons(line, LO[:165], HI[:165]), photons("diskline", LO[:165], HI[:165]))


def test_a_report_repeats_a_library_model(tmp_path):
    model = xspec.nthcomp(kT_e=so.fixed(5), Gamma=so.fixed(2))
    so.fit(so.load(DEMO).select(0.5, 8), model).report(tmp_path / "fit.html")
    assert re.search(
        r"so\.fit\(\s*data,\s*.nthcomp\(xspec=", html.unescape((tmp_path / "fit.html").read_text())
    )
