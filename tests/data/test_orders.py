"""Gratings: responses found by their headers, and overlapping orders."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from data import builders as make
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from specodds import InputError, load

ROWS = [(1, -1), (1, 1), (2, -1), (2, 1)]


def pair(folder, part, order, edges=make.EDGES, matrix=make.MATRIX, area=make.AREA):
    stem, grid, label = f"{folder}/{part}_{order}", (edges[:-1], edges[1:]), {"TG_PART": part, "TG_M": order}
    make.save(f"{stem}.rmf", make.matrix_table(matrix, *grid, **label), make.bounds_table())
    make.save(f"{stem}.arf", make.area_table(area, *grid, **label))
    return f"{stem}.rmf", f"{stem}.arf"


@pytest.fixture
def pha2(tmp_path):
    parts, orders = np.transpose(ROWS)
    columns = {"COUNTS": np.tile(make.COUNTS, (4, 1)), "TG_PART": parts, "TG_M": orders}
    files = [name for n, row in enumerate(ROWS, 1) for name in pair(tmp_path, *row, area=n * make.AREA)]
    return make.save(tmp_path / "pha2.fits", make.spectrum_table(columns)), files


def test_rows_find_their_responses_in_any_order(cli, pha2):
    path, files = pha2
    shuffled = np.random.default_rng(0).permutation(files).tolist()
    fit = cli.json("fit", f"{path}{{1,3-4}}", "--model", "powerlaw", "--responses", *shuffled)
    found = [[file["path"] for file in own["files"][1:]] for own in fit["provenance"]["inputs"]]
    assert found == [files[0:2], files[4:6], files[6:8]]


def test_missing_and_ambiguous_responses_are_refused(pha2, tmp_path):
    path, files = pha2
    with pytest.raises(InputError, match=r"no ARF for .*\{4\} \(MEG order \+1\).*MEG order -1"):
        load(path, row=4, responses=files[:-1])
    (tmp_path / "copy.arf").write_bytes(Path(files[-1]).read_bytes())
    with pytest.raises(InputError, match="both an ARF"):
        load(path, row=4, responses=tmp_path / "*")


def test_a_real_pha2_file(shared):
    path, folder = shared / "no-response/3c120_pha2.gz", shared / "chandra-hetg"
    files = load(path, row=9, responses=folder / "*").response.files
    assert [Path(file.path).name for file in files] == ["meg_1.rmf.gz", "3c120_meg_-1.arf.gz"]


@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32), st.permutations([1, 2, 3]))
def test_orders_add_up_on_any_grids(seed, orders):
    rng, pairs, expected = np.random.default_rng(seed), [], 0
    with tempfile.TemporaryDirectory() as folder:
        for order in orders:
            size = rng.integers(2, 12)
            edges = order + np.cumsum(rng.uniform(0.1, 1, size + 1))
            matrix, area = rng.integers(1, 8, (size, 8)) / 64, rng.uniform(10, 100, size)
            pairs.append(pair(folder, 3, order, edges, matrix, area))
            expected += 10 * (-np.diff(1 / edges) * area) @ matrix
        path = make.save(Path(folder) / "leg.pha", make.spectrum_table(TG_PART=3, TG_M=1, INSTRUME="HRC"))
        rmfs, arfs = zip(*pairs, strict=True)
        data = load(path, rmf=rmfs, arf=",".join(arfs))
        written = load(data.write(Path(folder) / "copy.pha")[0])
    for spectrum in (data, written):
        assert_allclose(make.power_law(spectrum.binned, 2), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("orders", "instrument", "message"),
    [
        ((1, 1), "HRC", "given twice"),
        ((1, -2), "HRC", "negative order"),
        ((2, 3), "HRC", "order 1.*order 2"),
        ((1, 2), "ACIS", "order 1.*order 2"),
    ],
)
def test_orders_that_are_not_in_the_spectrum_are_refused(tmp_path, orders, instrument, message):
    path = make.save(tmp_path / "leg.pha", make.spectrum_table(TG_PART=3, TG_M=1, INSTRUME=instrument))
    rmfs, arfs = zip(*(pair(tmp_path, 3, order) for order in orders), strict=True)
    with pytest.raises(InputError, match=message):
        load(path, rmf=rmfs, arf=arfs)
