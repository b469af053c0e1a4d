"""Time-resolved type II files: rows by number and time, their responses, and a polynomial background."""

import html
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from data import builders as make
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import specodds as so
from specodds import InputError, load

TRIGGER = 2.4e8
EDGES = np.arange(-20.0, 21.0)
COUNTS = np.random.default_rng(1).poisson(20, (40, 8))
FLAT = "powerlaw(PhoIndex=fixed(1))"


def series(folder, counts=COUNTS, edges=EDGES, columns=None, layout="TIME", trigger=TRIGGER):
    """With 10% dead time. The response has 100 cm² before the trigger, and 300 after it."""
    times, exposure = TRIGGER + edges, 0.9 * np.diff(edges)
    timing = {
        "TIME": {"TIME": times[:-1], "ENDTIME": times[1:]},
        "TSTOP": {"TSTART": times[:-1], "TSTOP": times[1:]},
        "TELAPSE": {"TSTART": times[:-1], "TELAPSE": np.diff(times)},
    }[layout]
    values = {"COUNTS": counts} if layout != "TELAPSE" else {"RATE": counts / exposure[:, None]}
    slices = [
        make.matrix_table(area * np.eye(8), TSTART=TRIGGER + start, TSTOP=TRIGGER + start + 1000)
        for area, start in ((100, -1000), (300, 0))
    ]
    make.save(folder / "t.rsp2", *slices, make.bounds_table())
    keywords = {"HDUCLAS1": "SPECTRUM", "POISSERR": True, "RESPFILE": "t.rsp2", "TRIGTIME": trigger}
    columns = values | timing | {"EXPOSURE": exposure} | (columns or {})
    return make.save(folder / "t.pha", make.table("SPECTRUM", columns, **keywords))


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32), st.sampled_from(["TIME", "TSTOP", "TELAPSE"]), st.booleans(), st.booleans())
def test_a_time_sums_the_good_rows_whose_middles_lie_in_it(seed, layout, has_trigger, by_channel):
    rng = np.random.default_rng(seed)
    edges = np.cumsum(rng.choice([0.25, 1.0, 4.0], 41))
    edges -= edges[20]
    is_bad = (rng.random(40) < 0.2) & (np.arange(40) != 20)
    quality = np.repeat(is_bad[:, None], 8, axis=1) if by_channel else is_bad
    start, stop = -rng.uniform(0, 20), rng.uniform(4, 20)
    middles, widths = (edges[:-1] + edges[1:]) / 2, np.diff(edges)
    kept = (start <= middles) & (middles < stop) & ~is_bad
    with tempfile.TemporaryDirectory() as folder:
        trigger, zero = (TRIGGER, 0) if has_trigger else (None, TRIGGER)
        path = series(Path(folder), COUNTS, edges, {"QUALITY": quality * 1}, layout, trigger)
        data = load(path, time=(zero + start, zero + stop))
        written = load(data.write(Path(folder) / "sum.pha")[0])
    for binned in (data.binned, written.binned):
        assert binned.poisson
        assert_array_equal(binned.counts, COUNTS[kept].sum(axis=0))
        assert binned.exposure == pytest.approx(0.9 * widths[kept].sum())
        assert_allclose(
            binned.matrix.diagonal(), 0.9 * widths[kept] @ np.where(middles < 0, 100, 300)[kept], 1e-6
        )


def test_rows_by_number_and_a_channel_that_is_bad_in_one(tmp_path):
    quality = np.zeros((40, 8), int)
    quality[3, 5] = 1
    path = series(tmp_path, columns={"QUALITY": quality})
    assert_array_equal(load(f"{path}{{25}}").binned.counts, COUNTS[24])
    assert_array_equal(load(path, row="3:7").binned.counts, np.delete(COUNTS[2:7].sum(axis=0), 5))


def test_polynomial_background_is_unbiased_and_its_errors_are_right(tmp_path):
    """Each of many channels is a simulation; the truth is a parabola's integral."""
    edges, rng = np.r_[-60:0:4.0, 0:12:1.0, 12:81:4.0], np.random.default_rng(2)
    integral = np.polynomial.Polynomial([1, 0.004, -1e-4]).integ()
    brightness = np.repeat([0.3, 50.0], 2000)
    expected = 0.9 * np.diff(integral(edges))[:, None] * brightness
    path = series(tmp_path, rng.poisson(expected), edges)
    background = load(path, rmf="none", time="0:12", bkg_time="-60:-4,20:80").background
    truth = expected[(edges[:-1] >= 0) & (edges[:-1] < 12)].sum(axis=0)
    for part in np.split(np.arange(4000), 2):
        misses, variance = (background.counts - truth)[part], np.mean(background.errors[part] ** 2)
        assert abs(misses.mean()) < 4 * np.sqrt(variance / 2000)
        assert misses.var() == pytest.approx(variance, rel=4 * np.sqrt(2 / 2000))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "40 spectra.*--time"),
        ({"time": "30:40"}, r"no good row.*-20\.000 to 20\.000 s from the trigger"),
        ({"time": "3:1"}, "later stop"),
        ({"time": 3}, "later stop"),
        ({"row": "3:41"}, "from 1 to 40"),
        ({"row": "7:3"}, "no good row"),
        ({"time": "0:5", "bkg_time": "-9:1"}, "source is off"),
        ({"time": "0:5", "bkg_time": "-9:-8"}, "too few rows"),
        ({"time": "0:5", "bkg_time": "-9:-1", "bkg_order": 7}, "0 to 4"),
        ({"time": "0:5", "bkg_time": "6:20"}, "does not describe the light curve"),
    ],
)
def test_refusals(tmp_path, options, message):
    flare = 100 * (np.arange(40) == 33)[:, None]
    with pytest.raises(InputError, match=message):
        load(series(tmp_path, COUNTS + flare), **options)


def test_a_background_file_with_the_same_rows_is_summed_alike(tmp_path):
    (tmp_path / "off").mkdir()
    off = series(tmp_path / "off", COUNTS[::-1])
    binned = load(series(tmp_path), time="0:5", bkg=off).binned
    assert_array_equal(binned.background.counts, COUNTS[::-1][20:25].sum(axis=0))
    assert_allclose(binned.background.scale, 1)


def test_overlapping_times_are_not_fitted_jointly(cli, tmp_path):
    path = series(tmp_path)
    assert "used twice" in cli.refusal("fit", path, path, "--row", "1:5", "--row", "5:9", "--model", FLAT)


def test_batch_runs_over_rows_and_lists_their_times(tmp_path):
    def net(data):
        return {"counts": data.binned.counts.sum(), "under": data.binned.background.counts.sum()}

    path, off = series(tmp_path), {"bkg_time": [(-20, -5), (10, 20)], "workers": 1}
    rows = so.batch(net, f"{tmp_path}/*.pha[SPECTRUM]{{*}}", time="-1:2", **off).rows
    assert [(row["tstart"], row["tstop"]) for row in rows] == [(-1, 0), (0, 1), (1, 2)]
    assert [row["counts"] for row in rows] == COUNTS[19:22].sum(axis=1).tolist()
    assert_allclose([row["under"] for row in rows], 160, rtol=0.06)
    every = so.batch(lambda data: {"row": data.row}, path, workers=1).rows
    assert [row["row"] for row in every] == list(range(1, 41))
    (summed,) = so.batch(net, f"{path}[SPECTRUM]", time="-1:2", **off).rows
    assert summed["counts"] == COUNTS[19:22].sum()


def test_a_report_repeats_times_orders_and_corrections(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make.save("c.pha", make.spectrum_table())
    for number in (1, 2):
        make.save(f"{number}.rmf", make.matrix_table(number * make.MATRIX), make.bounds_table())
        make.save(f"{number}.arf", make.area_table())
    files = {"rmf": ["1.rmf", "2.rmf"], "arf": ["none", "2.arf"], "corr": "c.pha", "corr_scale": 0.5}
    first = so.fit(
        load(series(Path()), row="1:24", time=(0, 9), bkg_time="-20:-1,9:20", **files), FLAT, seed=1
    )
    page = first.report("r.html").read_text("utf-8")
    assert all(
        fact in str(first) for fact in ("polynomial of order", "c.pha × 0.5", "sum of 1.rmf and 2.rmf")
    )
    exec(html.unescape(re.search(r'"repeat">(.*?)</pre>', page, re.DOTALL)[1]), names := {})
    assert names["result"].statistic == first.statistic
    assert names["data"].provenance() == first.to_dict()["provenance"]["inputs"][0]


def test_a_real_burst_is_described_by_a_cut_off_power_law(cli, shared):
    stem = shared / "fermi-gbm/glg_cspec_n3_bn080916009"
    files = f"{stem}_v01.pha", "--rmf", f"{stem}_v00.rsp2"
    times = "--time", "0:71", "--bkg-time", "-100:-10", "--bkg-time", "120:250"
    fit = cli.json("fit", *files, *times, "--range", "10:900", "--model", "cutoffpl", "--stat", "pgstat")
    assert fit["statistic"]["value"] < 116 + 3 * np.sqrt(2 * 116)  # the degrees of freedom
    spectrum, background = fit["provenance"]["inputs"][0]["files"][:2]
    assert (spectrum["time"], background["bkg_time"]) == ("0.0:71.0", "-100.0:-10.0,120.0:250.0")
