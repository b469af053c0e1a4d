"""Catalogues as people save them."""

import gzip

import numpy as np
import pytest
from astropy.table import Table

import specodds as so
from specodds.catalogue.sources import Catalogue

SETTINGS = {"model": "tbabs(nH=fixed({nH}))*atable{grid.mod}", "range": "{lo}:8"}
CLEAN = "name,spectrum,nH,lo\nM 87,a.pi,0.02,0.5\n007,b c.pi,1.5,2\n"
SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "european": "sep=;\nname;spectrum;nH;lo\nM 87;a.pi;0,02;0,5\n;;;\n007;b c.pi;1,5;2\n",
    "tabs": CLEAN.replace(",", "\t"),
    "titled": f"My file list, 2024\n# one spectrum a row\n\n{CLEAN}#gone,x.pi,1,1\n\n",
    "spaces": '# name  file  nH  lo\n"M 87"  a.pi  2e-2  0.5\n  007\t"b c.pi"  1.5  2\n',
    "bars": "|Source|PHA|N_H (1e22)|lo|\n|--|--|--|--|\n| M 87 | a.pi | 0.02 | .5 |\n|007|b c.pi|1.5|2|",
    "quoted comment": CLEAN.replace("007", '#was,"M 31\n007'),
    "extras": 'name,spectrum,nH,lo,notes,bkg,\nM 87,a.pi,0.02,0.5,"two\nlines",12.5,\n007,b c.pi,1.5,2\n',
}


def read(path):
    catalogue = Catalogue(path, SETTINGS)
    sources = [catalogue[n] for n in range(len(catalogue))]
    return [(s.name, s.files, s.filled(SETTINGS["model"]), s.filled(SETTINGS["range"])) for s in sources]


def expected(folder):
    return [
        ("M 87", ({"path": f"{folder}/a.pi"},), "tbabs(nH=fixed(0.02))*atable{grid.mod}", "0.5:8"),
        ("007", ({"path": f"{folder}/b c.pi"},), "tbabs(nH=fixed(1.5))*atable{grid.mod}", "2.0:8"),
    ]


@pytest.mark.parametrize("kind", SAVED)
def test_text_gives_the_clean_files_sources(tmp_path, kind):
    (tmp_path / "list.txt").write_bytes(SAVED[kind].encode())
    assert read(tmp_path / "list.txt") == expected(tmp_path)


@pytest.mark.parametrize("name", ["list.ecsv", "list.fits"])
def test_astropys_formats_do_too_also_when_packed(tmp_path, name):
    columns = {"NAME": ["M 87", "007"], "SPECTRUM": ["a.pi", "b c.pi"], "NH": [0.02, 1.5], "LO": [0.5, 2]}
    Table(columns | {"BANDS": [[1, 2], [3, 4]]}).write(tmp_path / name)
    (tmp_path / "packed.gz").write_bytes(gzip.compress((tmp_path / name).read_bytes()))
    assert read(tmp_path / name) == read(tmp_path / "packed.gz") == expected(tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("spectrum", "data"), "heading `spectrum`"),
        (CLEAN.replace("0.02", "0,02"), "line 2: .* has 5 values for 4 columns"),
        (CLEAN.replace("0.02", "1))*gaussian((1"), "line 2: .* is not a number"),
        (CLEAN.replace("nH", "NH").replace("name", "N_H"), "has the columns N_H and NH"),
        ("name spectrum nH lo\na a.pi 0.5\n", "line 2: .* has 3 values"),
        ("spectrum;nH;lo\na.pi;1,234;1\n", "could mean 1234 or 1.234"),
        ('spectrum,nH,lo,note\na.pi,1,1,"faint\nb.pi,1,1\n', "line 2.*quotation marks"),
        ("spectrum,nH,lo\n", "names no spectra"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_line(tmp_path, text, cause):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(so.InputError, match=cause):
        read(tmp_path / "list.csv")


def test_a_fits_catalogues_cells_are_astropys(tmp_path):
    """A journal knows a source by these values."""
    columns = {
        "spectrum": ["a.pi", ""],
        "id": np.array([2**62 + 1, -3]),
        "unsigned": np.array([2**64 - 1, 0], np.uint64),
        "b": np.array([0.1, np.nan], np.float32),
        "B": np.ma.array([7, 8], mask=[False, True], dtype=np.int16),
        "flag": [True, False],
        "pair": [[1, 2], [3, 4]],
    }
    Table(columns, units={"b": "deg"}).write(path := tmp_path / "list.fits")
    ours, theirs = Catalogue(path, {}).table, Catalogue(Table.read(path), {}).table
    assert repr(ours.columns) == repr(theirs.columns)
    assert ours.units["b"] == "deg"
