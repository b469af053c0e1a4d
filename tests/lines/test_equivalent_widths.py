"""A line's equivalent width has its own profile, which is not the flux's where the continuum is uncertain."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import xlogy

import specodds as so
from specodds.data import ccd_response

EDGES = np.linspace(1, 3, 21)
RISE = 2.7055
TARGETED = {"compute": "limits", "alpha": 0.1, "seed": 1, "workers": 1}


def flat_spectrum(in_line, elsewhere):
    counts = np.r_[elsewhere[:10], in_line, elsewhere[10:]]
    return so.Spectrum.from_arrays(counts, e_lo=EDGES[:-1], e_hi=EDGES[1:])


def binomial_end(in_line, others, rise, side):
    """With the continuum profiled, the width sets only the share of all counts that the line's bin has."""

    def statistic(ratio):
        return -2 * (xlogy(in_line, ratio / (ratio + 19)) + xlogy(others, 19 / (ratio + 19)))

    best = 19 * in_line / others
    ratio = brentq(lambda own: statistic(own) - statistic(best) - rise, best, best * 100.0**side)
    return 0.1 * (ratio - 1)


@pytest.mark.parametrize(("in_line", "each"), [(12, 4), (20, 1), (60, 1)])
def test_the_bound_and_the_interval_are_binomial_on_a_flat_continuum(in_line, each):
    data, line = flat_spectrum(in_line, np.full(19, each)), "gaussian(LineE=fixed(2.05), Sigma=fixed(0))"
    found = so.find_lines(data, "polynomial(0)", line, **TARGETED)
    bound = found.limits[0].equivalent_width_bound[0]
    assert bound == pytest.approx(binomial_end(in_line, 19 * each, RISE, 1), rel=0.005)
    ends = [binomial_end(in_line, 19 * each, 1, side) for side in (-1, 1)]
    assert found.candidates[0].measures.equivalent_width[1:] == pytest.approx(ends, rel=0.005)


@pytest.mark.parametrize("kind", ["emission", "absorption"])
def test_a_factor_that_the_norms_make_up_for_changes_no_equivalent_width(kind):
    blank = so.Spectrum.blank(ccd_response(energies=250, channels=200), exposure=1e4)
    norm = 4e-5 if kind == "emission" else -2e-5
    truth = f"powerlaw(PhoIndex=1.8, norm=0.003) + gaussian(LineE=3, Sigma=0, norm=fixed({norm}))"
    data = so.simulate(blank, truth, seed=2).select(1, 7)
    line = "gaussian(LineE=fixed(3), Sigma=fixed(0))"
    plain, open_ended = (
        so.find_lines(data, model, line, kind=kind, **TARGETED)
        for model in ("powerlaw", "constant(factor=free(0.5, 0.01, 1))*powerlaw")
    )
    assert open_ended.limits[0].upper_bound == pytest.approx(100 * plain.limits[0].upper_bound, rel=0.02)
    assert open_ended.limits[0].equivalent_width_bound == pytest.approx(
        plain.limits[0].equivalent_width_bound, rel=0.02
    )
    assert open_ended.candidates[0].measures.equivalent_width == pytest.approx(
        plain.candidates[0].measures.equivalent_width, rel=0.02
    )


def test_a_continuum_that_may_vanish_leaves_the_equivalent_width_without_an_upper_end():
    counts = np.where(np.arange(20) == 10, 40, 5) + (np.arange(20) == 3)
    data = so.Spectrum.from_arrays(
        counts, e_lo=EDGES[:-1], e_hi=EDGES[1:], background=np.full(20, 50), background_scale=0.1
    )
    line = "gaussian(LineE=fixed(2.05), Sigma=fixed(0))"
    found = so.find_lines(
        data, "powerlaw(PhoIndex=fixed(0))", line, **TARGETED | {"compute": ["p-value", "limits"]}
    )
    assert found.candidates[0].measures.equivalent_width.is_open_above
    assert "an equivalent width of more than" in " ".join(found.paragraph.split())
    (limits,) = found.limits
    assert np.isfinite(limits.upper_bound).all() and np.isnan(limits.equivalent_width_bound).all()
