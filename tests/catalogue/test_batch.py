import csv
import json
import os
import pickle

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import false_discovery_control

import specodds as so
from specodds.catalogue.discoveries import discoveries, q_values

MODEL = "tbabs(nH=fixed({nH}))*powerlaw"
FIT = {"model": MODEL, "range": (0.5, 8), "workers": 1}


def test_a_row_is_the_sources_own_analysis(survey):
    options = {"compute": "p-value", "sims": 300}
    result = so.batch(so.find_lines, "sources.csv", **FIT, **options, seed=1)
    assert [row["status"] for row in result.rows] == ["ok"] * 4 + ["error", "ok"]
    assert "s4.pi is cut off" in result.rows[4]["message"]
    assert [row["name"] for row in result.discoveries] == ["source 2"]

    row, data = result.rows[1], so.load("spectra/s1.pi").select(0.5, 8)
    alone = so.find_lines(data, "tbabs(nH=fixed(0.4))*powerlaw", **options, seed=row["seed"]).candidates[0]
    assert (row["energy"], row["p_global"], row["nH"]) == (alone.energy, alone.p_global, 0.4)
    found = so.find_lines(
        so.load("spectra/s2.pi").select(0.5, 8), "tbabs(nH=fixed(0.1))*powerlaw", **options, seed=1
    ).to_dict()["candidates"][0]["intervals"]
    for column in ("norm", "flux"):
        interval = found[column]
        assert result.rows[2][f"{column}_upper"] == pytest.approx(interval["upper"], rel=1e-3)
    tested = [row for row in result.rows if row["status"] == "ok"]
    expected = false_discovery_control([row["p_global"] for row in tested])
    assert [row["q_value"] for row in tested] == pytest.approx(expected)
    assert "1 is a discovery" in str(result)
    assert "<img" in result.report("batch.html").read_text(encoding="utf-8")
    assert r"\pm" in result.to_latex(["name", "energy", "p_global"])


def test_processes_give_the_same_rows_as_one_core(survey):
    def intervals(data, model, seed):
        return so.errors(so.fit(data, model), "PhoIndex", method="bootstrap", sims=200, seed=seed)

    one, two = (so.batch(intervals, "sources.csv", **FIT | {"workers": n}, seed=4).rows for n in (1, 2))
    assert one == two
    assert one[0]["powerlaw.PhoIndex_lower"] < 1.82 and one[0]["powerlaw.PhoIndex_upper"] > 1.78


def test_a_source_that_kills_its_worker_is_one_row(survey):
    def fragile(data):
        if data.name.endswith("s1.pi"):
            os._exit(1)
        return {"counts": data.source.counts.sum()}

    rows = so.batch(fragile, ["spectra/s0.pi", "spectra/s1.pi", "spectra/s2.pi"], workers=2).rows
    assert [row["status"] for row in rows] == ["ok", "refused", "ok"]
    assert rows[2]["counts"] == so.load("spectra/s2.pi").source.counts.sum()


@pytest.mark.parametrize(
    ("command", "column", "truth"),
    [
        (["fit", "--model", MODEL, "--photon-flux", "1:2"], "photon_flux_1-2_keV", 4.9e-4),
        (["errors", "--model", MODEL, "--level", "0.9"], "powerlaw.PhoIndex_upper", 1.83),
        (["region", "--model", MODEL, "--parameter", "PhoIndex"], "sigma1_lower", 1.79),
        (["posterior", "--model", MODEL, "--effective-samples", "500"], "powerlaw.PhoIndex", 1.8),
        (["compare", "--null", "powerlaw", "--alt", "tbabs*powerlaw", "--sims", "100"], "discovery", 1),
        (
            [
                "power",
                "--model",
                MODEL,
                "--sims",
                "100",
                "--line",
                "gaussian(LineE=fixed(3), Sigma=fixed(0), norm=1e-4)",
                "--strength",
                "1",
                "--exposure-factor",
                "1",
            ],
            "power",
            1,
        ),
        (
            [
                "evidence",
                "--model",
                "powerlaw(PhoIndex=fixed(0), norm=uniform(0, 1))",
                "--model",
                "powerlaw(PhoIndex=fixed(1.8), norm=uniform(0, 1))",
            ],
            "best_model",
            2,
        ),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_every_command_runs_over_a_catalogue(survey, cli, command, column, truth):
    (survey / "one.csv").write_text("spectrum,nH\nspectra/s0.pi,0.05\n")
    shared = ["--range", "0.5:8", "--seed", 1, "--workers", 1, "--output", "out.ecsv"]
    text = cli.text("batch", command[0], "one.csv", *command[1:], *shared, "--plot", "out.png")
    assert text.startswith("1 of 1 source was analysed.")
    assert float(Table.read("out.ecsv")[column][0]) == pytest.approx(truth, rel=0.08)


@pytest.mark.parametrize(
    "command",
    [
        ["fit", "--model", "bbody"],
        ["errors", "--model", "bbody"],
        ["region", "--model", "bbody", "--parameter", "kT"],
        ["posterior", "--model", "bbody", "--effective-samples", "500"],
        ["evidence", "--model", "bbody(kT=uniform(0.1, 3), norm=loguniform(1e-7, 1))"],
        ["compare", "--null", "bbody(kT=fixed(1))", "--alt", "bbody", "--sims", "100"],
        ["lines", "--model", "bbody", "--compute", "p-value", "--sims", "100", "--max-lines", "1"],
    ],
    ids=lambda command: command[0],
)
def test_a_row_has_its_results_doubts_and_a_rejected_fit_is_no_discovery(survey, cli, command):
    words = [*command, "spectra/s0.pi", "--range", "0.5:8", "--workers", 1]
    whole = cli.json("batch", *words, "--output", "out.csv", "--seed", 1)
    (row,) = whole["rows"]
    alone = cli.json(*words, "--seed", row["seed"])
    assert row["doubts"].split() == [doubt["code"] for doubt in alone["doubts"]]
    assert row["message"] == " ".join(doubt["text"] for doubt in alone["doubts"])
    assert (row["trusted"], alone["trusted"], row["status"]) == (False, False, "doubtful")
    assert not whole["discoveries"] and whole["doubts"][0]["code"] == "untrusted_rows"
    assert command[0] == "lines" or row["goodness_p_value"] < 0.01


def test_no_monte_carlo_error_passes_for_an_error_bar(survey):
    settings = FIT | {"model": "tbabs*powerlaw", "effective_samples": 500}
    result = so.batch(so.posterior, ["spectra/s1.pi"], **settings, seed=1)
    row, table = result.rows[0], result.to_table()
    assert not [
        name for name in row if name.startswith("tbabs") and "_error" in name.replace("_mc_error", "")
    ]
    assert 0 < row["tbabs.nH_mc_error"] < (row["tbabs.nH_upper"] - row["tbabs.nH_lower"]) / 10
    assert table["tbabs.nH_lower_mc_error"].unit == table["tbabs.nH"].unit == "1e22 cm-2"


def test_each_sources_own_band_shares_one_column(survey, cli):
    bands = [(0.5, 2.0), (2.0, 10.0), (1.5, 4.0)]
    rows = [f"spectra/s{n}.pi,{lo},{hi}" for n, (lo, hi) in enumerate(bands)]
    (survey / "bands.csv").write_text("\n".join(["spectrum,lo,hi", *rows]))
    words = (
        "bands.csv",
        "--model",
        "tbabs*powerlaw",
        "--range",
        "0.5:8",
        "--workers",
        1,
        "--output",
        "out.ecsv",
    )
    cli.text("batch", "fit", *words, "--flux", "{lo}:{hi}", "--flux", "2:10", "--photon-flux", "{lo}:{hi}")
    table = Table.read("out.ecsv")
    assert {name for name in table.colnames if "flux" in name} == {"flux_2-10_keV"} | {
        stem + end for stem in ("flux", "photon_flux") for end in ("", "_band_lo", "_band_hi")
    }
    assert table["flux"].unit == "erg / (cm2 s)"
    for row, band in zip(table, bands, strict=True):
        fit = so.fit(so.load(row["spectrum"]).select(0.5, 8), "tbabs*powerlaw")
        assert (row["flux_band_lo"], row["flux_band_hi"]) == band
        expected = fit.flux(*band), fit.flux(2, 10), fit.flux(*band, photons=True)
        assert (row["flux"], row["flux_2-10_keV"], row["photon_flux"]) == pytest.approx(expected, abs=0)


def test_each_sources_own_level_shares_one_column(survey):
    def profile(data, model, sigma):
        return so.fit(data, model).region("PhoIndex", sigma=sigma, workers=1)

    sources = Table({"spectrum": ["spectra/s0.pi"] * 2, "nH": [0.05] * 2, "level": [1.0, 2.0]})
    one, two = so.batch(profile, sources, **FIT, sigma="{level}").rows
    assert (one["parameter"], one["span_level"], two["span_level"]) == ("powerlaw.PhoIndex", 1, 2)
    ratio = (two["span_upper"] - two["span_lower"]) / (one["span_upper"] - one["span_lower"])
    assert ratio == pytest.approx(2, rel=0.02)


def test_a_batch_can_be_pickled_and_keeps_a_value_that_has_one_of_its_own_names(survey):
    result = so.batch(lambda data: {"number": 7.5}, "sources.csv", workers=1)
    again = pickle.loads(pickle.dumps(result))
    assert (again.to_dict(), str(again)) == (result.to_dict(), str(result))
    assert (again.rows[0]["number"], again.rows[0]["analysis_number"]) == (1, 7.5)
    assert [doubt.code for doubt in again.doubts] == ["failed_rows"] and again.trusted


def test_three_formats_hold_the_same_table_and_text_stays_text(survey):
    names = ['=HYPERLINK("x")', "#1 Gómez", "two\nlines", "-", "@a", "b"]
    sources = Table({"name": names, "spectrum": [f"spectra/s{n}.pi" for n in range(6)], "nH": [0.1] * 6})
    for suffix in ("ecsv", "fits", "csv"):
        result = so.batch(so.fit, sources, f"out.{suffix}", **FIT, seed=1)
    ecsv, fits = Table.read("out.ecsv"), Table.read("out.fits")
    with (survey / "out.csv").open(encoding="utf-8", newline="") as file:
        plain = list(csv.DictReader(file))

    expected = [row["powerlaw.PhoIndex"] for row in result.rows]
    assert ecsv["powerlaw.PhoIndex"].tolist() == fits["powerlaw.PhoIndex"].tolist() == expected
    assert [float(cell) if (cell := row["powerlaw.PhoIndex"]) else None for row in plain] == expected
    assert ecsv["dof"].tolist() == fits["dof"].tolist() == [298] * 4 + [None, 298]
    assert ecsv["powerlaw.norm"].unit == fits["powerlaw.norm"].unit == "ph / (keV cm2 s)"
    assert ecsv.meta["format_version"] == fits.meta["FMTVERS"] == int(plain[0]["format_version"]) == 2
    assert json.loads(fits.meta["PROVENAN"]) == ecsv.meta["provenance"]
    assert ecsv["name"].tolist()[:3] == [names[0], names[1], "two lines"]
    assert fits["name"][1] == r"#1 G\xf3mez"
    assert [row["name"] for row in plain] == ["'" + names[0], *names[1:3], "'-", "'@a", "b"]


def test_a_poor_fit_a_repeat_and_a_background_are_marked(survey):
    background = so.simulate(so.load("spectra/s0.pi"), "powerlaw(PhoIndex=1, norm=1e-6)", seed=1)
    background.write("spectra/off.pi")
    rows = "s2.pi,none,3", "s0.pi,off.pi,0.05", "off.pi,none,0", "s2.pi,none,3", "s1.pi,none,", ",none,1"
    (survey / "spectra" / "list.csv").write_text("\n".join(["spectrum,bkg,nH", *rows]))
    found = [(row["status"], row["message"]) for row in so.batch(so.fit, "spectra/list.csv", **FIT).rows]
    assert found[0][0] == "doubtful" and "fits poorly" in found[0][1]
    assert found[1] == ("ok", "")
    causes = "background of s0.pi", "repeats source 1", "has no nH", "names no spectrum"
    for (status, message), cause in zip(found[2:], causes, strict=True):
        assert status == "error" and cause in message


def test_a_second_column_of_spectra_makes_a_joint_analysis(survey):
    (survey / "pairs.csv").write_text("spectrum,spectrum2\nspectra/s0.pi,spectra/s1.pi\nspectra/s3.pi,\n")
    rows = so.batch(so.fit, "pairs.csv", **FIT | {"model": "tbabs*powerlaw"}).rows
    assert [row["dof"] for row in rows] == [597, 297]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["sources.csv", "--model", "tbabs*powerlow"], "No source could be analysed. For source 0"),
        (["sources.csv", "--model", "tbabs(nH={nHgal})*powerlaw"], "Choose from: name, spectrum, nH"),
        (["sources.csv", "--model", "tbabs(nH={name})*powerlaw"], "line 2: 'source 0' in the column name"),
        (["spectra/*.pi", "--model", MODEL], "has no such column"),
        (["spectra/*.pha", "--model", "powerlaw"], "No file matches"),
        (["sources.csv", "--model", "powerlaw", "--fdr", "5"], "between 0 and 1"),
    ],
)
def test_a_fault_in_the_settings_is_one_message_and_leaves_nothing(survey, cli, arguments, cause):
    assert cause in cli.refusal("batch", "fit", *arguments, "--output", "out.csv", "--workers", 1)
    assert not list(survey.glob("*out*"))


def test_the_catalogue_is_never_overwritten(survey, cli):
    arguments = "batch", "fit", "sources.csv", "--model", MODEL, "--output", "./sources.csv", "--overwrite"
    assert "is an input" in cli.refusal(*arguments)


@pytest.mark.parametrize("measured", ["p_value", "flux"])
@pytest.mark.parametrize(
    "own",
    [
        {"p_global": [0.8, 0.9]},
        {"log_p_value": [-1.0, -2.0]},
        {"p_value_error": [0.1, 0.1], "flux_error": [0.1, 0.1]},
        {"p_value_basis": ["bound", "bound"], "flux_lower": [0, 0], "flux_upper": [1, 1]},
        {"trusted": [False, False]},
    ],
    ids=lambda own: next(iter(own)),
)
def test_a_catalogues_own_column_is_never_taken_for_a_result(survey, measured, own):
    def analysis(data):
        return {measured: 1e-3 if data.name.endswith("s0.pi") else 1e-5}

    spectra = {"spectrum": ["spectra/s0.pi", "spectra/s1.pi"]}
    bare, beside = (so.batch(analysis, Table(spectra | more), seed=1, workers=1) for more in ({}, own))
    assert (beside.tested, str(beside)) == (bare.tested, str(bare))
    assert {name: [row[name] for row in beside.rows] for name in own} == own


@given(st.lists(st.floats(0, 1), min_size=1, max_size=50))
def test_q_values_are_scipys(p):
    assert q_values(np.array(p)) == pytest.approx(false_discovery_control(p))


def test_a_misfit_is_no_discovery_and_a_bound_is_borderline():
    rows = [
        {"status": "doubtful", "p_global": 1e-9, "trusted": False},
        {"status": "ok", "p_global": 1e-3, "p_global_error": 1e-4},
        {"status": "ok", "p_global": 0.1, "p_global_error": 0.1, "p_global_basis": "bound"},
        {"status": "refused"},
        {"status": "error"},
    ]
    added = discoveries(rows, 0.05)
    assert [row["q_value"] for row in added] == [None, pytest.approx(4e-3), pytest.approx(0.2), None, None]
    assert [(row["discovery"], row["borderline"]) for row in added[:3]] == [(0, 0), (1, 0), (0, 1)]
