"""Plain tables, as people save them."""

import numpy as np
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

from specodds.data import load
from specodds.exceptions import InputError


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        path = tmp_path / "table.txt"
        path.write_bytes(text.encode())
        return load(path, **options).binned

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "e_lo,e_hi,counts\n0.5,1.5,1200\n1.5,2,7\n",
        "\ufeffE_LO, E_HI, Counts\r\n0.5, 1.5, 1200\r\n\r\n1.5, 2, 7\r\n,,\r\n",
        "e_lo;e_hi;counts\n0,5;1,5;1200\n1,5;2;7",
        "e_lo\te_hi\tcounts\tnote\n0.5\t1.5\t1 200\ta b\n1.5\t2\t7\t\n",
        "# energy and counts of a source\n# e_lo e_hi counts\n  0.5  1.5  1.2e3\n  1.5  2.0  7.0 # weak\n",
        "Run 5, by night\n\ncounts,e_hi,e_lo,energy\n7,2,1.5,1.75\n1200,1.5,0.5,1\n",
        '"","e_lo","e_hi","counts"\n"1","0.5","1.5","1,200.0"\n"2","1.5","2","7"\n',
        "e_lo (eV)  e_hi [eV]  counts\n500 1500 1200\n1500 2000 7\n",
        "e_lo_eV,e_hi_eV,counts\n500,1500,1200\n1500,2000,7\n",
        "e_lo,e_hi,counts\neV,eV,ct\n500,1500,1200\n1500,2000,7\n",
        "| e_lo | e_hi | counts |\n|---|---|---|\n| 0.5 | 1.5 | 1200 |\n| 1.5 | 2 | 7 |\n",
        'e_lo,e_hi,counts,note\n0.5,1.5,1200,"run #3"\n1.5,2,7,"two\nlines"\n',
        "e_lo e_hi counts\n5D-1 1.5D0 1200\n1.5 2 +7\n",
    ],
)
def test_spellings_of_one_table(read, text):
    binned = read(text)
    assert_allclose([binned.bin_lo, binned.bin_hi, binned.counts], [[0.5, 1.5], [1.5, 2], [1200, 7]])
    assert_array_equal(binned.matrix.toarray(), np.eye(2))
    assert binned.poisson and binned.exposure == 1


@pytest.mark.parametrize("suffix", ["ecsv", "fits", "fits.gz"])
def test_units_of_astropy_tables_are_converted(tmp_path, suffix):
    table = Table({"E_lo": [1.0, 2], "E_hi": [2.0, 4], "Counts": [3, 4]}, units={"E_lo": "AA", "E_hi": "AA"})
    table.write(tmp_path / f"t.{suffix}")
    binned = load(tmp_path / f"t.{suffix}").binned
    assert_allclose([binned.bin_lo, binned.bin_hi], 12.39842 / np.array([[4, 2], [2, 1]]), rtol=1e-6)
    assert_array_equal(binned.counts, [4, 3])


def test_points_with_errors(read):
    binned = read("x,y,error\n1,4,2\n2,-9,3\n")
    assert_array_equal([binned.grid_lo, binned.grid_hi, binned.errors], [[1, 2], [1, 2], [2, 3]])
    assert not binned.poisson


def test_background_columns(read):
    text = "energy,counts,background,background_error,background_scale\n1,4,2.5,0.5,0.1\n2,9,3.5,0.6,0.2\n"
    background = read(text).background
    assert_allclose(
        [background.counts, background.errors, background.scale], [[2.5, 3.5], [0.5, 0.6], [0.1, 0.2]]
    )
    assert read(text, bkg="none").background is None


def test_a_first_edge_of_zero_gives_a_positive_grid(read):
    binned = read("e_lo,e_hi,counts\n0,1,3\n")
    assert binned.bin_lo[0] == 0 < binned.grid_lo[0]


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("1,2,3\n2,3,4\n", "no line of it names a table's columns"),
        ("e_lo,e_hi,counts\n", "no rows"),
        ("e_lo;e_hi;counts\n1;2;1,200\n", "line 2: '1,200' in the column counts could mean 1200 or 1.2"),
        ("e_lo;e_hi;counts\n0,5;2;1.200\n", "line 2: '1.200' in the column counts could mean 1.2 or 1200"),
        ("e_lo,e_hi,counts\n0,5,1,5,3\n", "line 2.*5 values for 3 columns"),
        ("e_lo,e_hi,counts\n1,2,3\n2,3\n", "line 3.*2 values for 3 columns"),
        ("e_lo,e_hi,counts\n1,2,3\n2,3,many\n", "line 3: 'many'"),
        ("e_lo,e_hi,counts\n1,2,3\n#DIV/0!,3,4\n", "line 3: '#DIV/0!'"),
        ("e_lo,e_hi,counts\n1,2,3\n#N/A,3,4\n", "line 3: '#N/A'"),
        ("e_lo,e_hi,counts\n1,2,\n", "counts at 1.5 keV is nan"),
        ("e_lo,e_hi,counts\n1,2,-3\n", "is -3"),
        ("e_lo,e_hi,counts\n2,1,3\n", "row 1.*e_lo below e_hi"),
        ("e_lo,e_hi,counts\n1,2,3\n1,2,3\n", "overlaps"),
        ("e_lo,counts\n1,2\n", "needs e_lo and e_hi"),
        ('x,counts,note\n1,2,"\n2,3\n3,4,"\n', "line 2.*quotation marks"),
        ("x,y\n1,2\n", "no errors"),
        ("x,counts,counts\n1,2,3\n", "two columns"),
        ("x,counts,backgrnd\n1,2,3\n", "'backgrnd' is not understood"),
        ("x,counts (ct/s)\n1,2\n", "holds no counts"),
        ("x,counts/s\n1,2\n", "no line of it names"),
        ("energy (kg),counts\n1,2\n", "not a unit of energy"),
        ("x,counts,background,background_scale\n1,2,3,0\n", "background_scale at 1 keV is 0"),
        ("# %ECSV 1.0\n# ---\nx counts\n1 2\n", "not valid ECSV"),
        ("x\0,\0y\0", "UTF-8"),
    ],
)
def test_bad_tables(read, text, pattern):
    with pytest.raises(InputError, match=rf"table\.txt.*{pattern}"):
        read(text)


def test_a_table_takes_no_response(read):
    with pytest.raises(InputError, match="plain table"):
        read("x,counts\n1,2\n", rmf="a.rmf")
