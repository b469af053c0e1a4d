"""CORRFILE and CORRSCAL, and what else is checked of the files that go with a spectrum."""

import numpy as np
import pytest
from data import builders as make
from numpy.testing import assert_allclose
from scipy.special import xlogy

import specodds as so
from specodds import InputError, load

RAW = np.array([8, 4, 0, 12, 80, 4, 8, 16])
ADDED = 0.5 * RAW * 10 / 20
TRUTH = "powerlaw(PhoIndex=fixed(2), norm=fixed(0.05))"


def corrected(folder, scale=0.5, own=None, **keywords):
    make.save(folder / "src.cor", make.spectrum_table({"COUNTS": RAW}, EXPOSURE=20.0, **(own or {})))
    return make.observation(folder, CORRFILE="%match%", CORRSCAL=scale, **keywords)


def test_a_correction_is_expected_by_cstat_and_subtracted_without_error_by_chi2(tmp_path):
    data, counts = load(corrected(tmp_path)), make.COUNTS
    source = make.power_law(data.binned, 2, 0.05)
    deviance = 2 * np.sum(source + ADDED - counts + xlogy(counts, counts / (source + ADDED)))
    for own in (data, load(data.write(tmp_path / "copy.pha")[0])):
        assert so.fit(own, TRUTH).statistic.value == pytest.approx(deviance, rel=1e-6)
    negative = load(corrected(tmp_path, -0.5))
    chi2 = np.sum((counts + ADDED - source) ** 2 / np.maximum(counts, 1))
    assert so.fit(negative, TRUTH, stat="chi2").statistic.value == pytest.approx(chi2, rel=1e-6)
    with pytest.raises(InputError, match="negative in some bins"):
        so.fit(negative, TRUTH)


def test_simulations_hold_the_correction_and_fits_take_it_out(tmp_path):
    data = load(corrected(tmp_path))
    fake = so.simulate(data, TRUTH, exposure=1e6, seed=1)
    expected = 1e5 * (make.power_law(data.binned, 2, 0.05) + ADDED)
    assert np.all(np.abs(fake.binned.counts - expected) < 4 * np.sqrt(expected))
    assert_allclose(list(so.fit(fake, "powerlaw").parameters.values()), [2, 0.05], rtol=0.01)


def test_options_stand_in_for_the_header(cli, tmp_path):
    path = corrected(tmp_path, 0.0)
    assert load(path).binned.correction is None
    assert_allclose(load(path, corr_scale=1.0).binned.correction, 2 * ADDED)
    plain, none = (
        cli.json("fit", path, "--model", TRUTH, *more) for more in ([], ["--corr", "none", "--corr-scale", 2])
    )
    assert plain["statistic"] == none["statistic"]
    with pytest.raises(InputError, match="CORRSCAL of 0"):
        load(path, corr=tmp_path / "src.cor")


def test_a_correction_of_another_region_is_refused(tmp_path):
    with pytest.raises(InputError, match="another BACKSCAL"):
        load(corrected(tmp_path, own={"BACKSCAL": 2.0}))


def test_a_background_of_another_detector_is_refused(tmp_path):
    make.save(tmp_path / "src.bck", make.spectrum_table({"COUNTS": RAW}, INSTRUME="FPMB"))
    with pytest.raises(InputError, match=r"FPMA.*src\.bck is for FPMB"):
        load(make.observation(tmp_path, BACKFILE="%match%", INSTRUME="FPMA"))


@pytest.mark.parametrize(
    "columns",
    [
        {"COUNTS": make.COUNTS},
        {"COUNTS": make.COUNTS + 90.5, "STAT_ERR": 1.05 * np.sqrt(make.COUNTS + 90.5 + 200)},
    ],
    ids=["far below its background", "errors roughly those of a difference"],
)
def test_a_net_spectrum_with_a_stale_backfile_is_refused(tmp_path, columns):
    make.save(tmp_path / "b.pha", make.spectrum_table({"COUNTS": np.full(8, 100)}))
    with pytest.raises(InputError, match="subtracted twice"):
        load(make.observation(tmp_path, columns, HDUCLAS2="NET", BACKFILE="b.pha", POISSERR=False))
