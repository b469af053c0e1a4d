"""No default applies χ² to bins that are too sparse for it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from spectra import RESPONSE, expected

import specodds as so

MEAN = expected("powerlaw(PhoIndex=1.8, norm=1e-2)", 1)


def net(seed, counts=8000, scale=0.1, rate=0.3, weight=1.0):
    rng = np.random.default_rng(seed)
    on, off = rng.poisson(counts * MEAN + rate), rng.poisson(np.full(len(MEAN), rate / scale))
    values, errors = weight * (on - scale * off), weight * np.sqrt(on + scale**2 * off)
    return so.Spectrum.from_arrays(y=values, errors=errors, response=RESPONSE).select(0.5, 8)


def test_a_search_keeps_the_files_grouping(shared):
    data = so.load(shared / "cases" / "net-grouped.pha").select(0.5, 7)
    found = so.find_lines(data, "powerlaw", kind="absorption", compute="p-value", seed=1)
    assert found.continuum.statistic.bins == 346
    assert found.candidates[0].p_global > 0.05


def test_sparse_net_spectra_give_no_dips():
    options = {"kind": "absorption", "compute": "p-value", "sims": 100, "max_lines": 1, "workers": 1}
    p = [
        so.find_lines(net(seed), "powerlaw", seed=seed, **options).candidates[0].p_global
        for seed in range(20)
    ]
    assert min(p) > 0.002
    assert np.median(p) > 0.25


@given(seed=st.integers(0, 1000), weight=st.sampled_from([1e-3, 1.0, 50.0]), counts=st.integers(2000, 20_000))
def test_default_bins_hold_enough_counts_in_any_unit(seed, weight, counts):
    binned = so.fit(net(seed, counts, weight=weight), "powerlaw").analysis.spectra[0].binned
    assert (binned.errors**2).min() / weight**2 > 10
    assert binned.channels.sum() == len(net(seed).binned.counts)


def test_errors_that_owe_nothing_to_the_counts_are_left_alone():
    errors = np.sqrt(2000 * MEAN + 0.1)
    data = so.Spectrum.from_arrays(
        y=np.random.default_rng(0).normal(2000 * MEAN, errors), errors=errors, response=RESPONSE
    ).select(0.5, 8)
    searched = so.find_lines(data, "powerlaw", compute="p-value", sims=50, seed=1).continuum
    assert searched.statistic == so.fit(data, "powerlaw", stat="chi2").statistic


def test_sparse_bins_that_the_user_insists_on_are_not_trusted():
    for fit in (so.fit(net(0).group("none"), "powerlaw"), so.fit(net(0), "powerlaw", stat="chi2")):
        assert "sparse_bins" in {doubt.code for doubt in fit.doubts}
        assert not fit.trusted


@pytest.mark.parametrize("ranges", [[(0.5, 8)], [(0.5, 5), (7, 8)]])
def test_merged_bins_span_no_ignored_range(ranges):
    binned = net(0).select(*ranges).group("effective:25").binned
    assert np.sum(binned.bin_hi - binned.bin_lo) == pytest.approx(np.ptp(ranges, axis=1).sum(), abs=0.08)
