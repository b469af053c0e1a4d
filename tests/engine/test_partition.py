"""The default background follows slopes and lines, and does not follow noise."""

import numpy as np
import pytest
from engine.spectra import on_ccd
from numpy.testing import assert_allclose

from specodds.engine.statistics import Statistic

ENERGY = np.linspace(0.2, 10.2, 257)[1::2]


def described(off, errors=None):
    binned = on_ccd(np.zeros(128), background=off, background_errors=errors).binned
    return Statistic.choose(None, binned, "test")


@pytest.mark.parametrize("slope", [-1, 0, 1])
def test_a_slope_is_followed_inside_the_blocks(slope):
    off = ENERGY**slope / np.mean(ENERGY**slope) + 1e-6
    statistic = described(off, np.sqrt(off))
    assert len(statistic.levels.edges) < 20
    assert_allclose(statistic.background_alone(), off, rtol=0.02)


@pytest.mark.parametrize("errors", [None, np.ones(128)])
def test_a_line_gets_its_own_block(errors):
    off = np.ones(128) + (errors is not None) * 1e-6
    off[50] += 24
    bkg = described(off, errors).background_alone()
    assert bkg[50] == pytest.approx(25)
    assert_allclose(np.delete(bkg, 50), 1, rtol=0.1)


def test_gaussian_noise_makes_no_blocks():
    assert len(described(np.random.default_rng(0).normal(0, 1, 128), np.ones(128)).levels.edges) == 2
