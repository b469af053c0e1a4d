"""The power of upper limits is measured, and no failed fit passes as a bound or a limit."""

import numpy as np
import pytest
from scipy import stats
from spectra import blended, search_once

import specodds as so
from specodds.engine.refit import Refitter
from specodds.lines import limits as limits_module
from specodds.lines.search import Search
from specodds.lines.strengths import upper_bounds
from specodds.lines.tilting import Tilts

EDGES = np.linspace(1, 3, 21)


def limits_on(mean, **options):
    data = so.Spectrum.from_arrays(
        np.random.default_rng(2).poisson(mean, 20), e_lo=EDGES[:-1], e_hi=EDGES[1:]
    )
    model = f"polynomial(0, c0=fixed({10 * mean}))"
    return so.find_lines(data, model, compute="limits", seed=1, workers=1, **options).limits[0]


@pytest.mark.parametrize("power", [0.2, 0.9, 0.99])
@pytest.mark.parametrize("mean", [0.05, 1, 400])
def test_the_stated_power_is_that_of_the_limits(mean, power):
    limits = limits_on(mean, power=power)
    counts = np.arange(np.ceil(mean + 1e-9), 1000)
    needed = counts[2 * (counts * np.log(counts / mean) - counts + mean) > limits.threshold + 0.01][0]
    missed = (
        stats.poisson.cdf(needed - 1, mean + limits.upper_limit) * stats.poisson.cdf(needed - 1, mean) ** 19
    )
    assert 1 - missed.mean() == pytest.approx(limits.power.value, abs=3.5 * limits.power.error)
    assert limits.power.value == pytest.approx(power, abs=2.5 * np.sqrt(power * (1 - power) / 700))


def test_plain_spectra_find_the_threshold_that_tilted_ones_miss(monkeypatch):
    def untilted(self, rng, truths, count):
        return truths.observations(self.problem, rng, count), np.zeros(count)

    monkeypatch.setattr(Tilts, "draw", untilted)
    exact = stats.norm.isf(1 - (1 - stats.norm.sf(3)) ** (1 / 20)) ** 2
    assert limits_on(40_000).threshold == pytest.approx(exact, abs=1.3)


def test_limits_that_miss_their_power_are_refused(monkeypatch):
    monkeypatch.setattr(limits_module, "injected_norms", lambda search, nodes, *_: np.full(len(nodes), 60.0))
    with pytest.raises(so.UntrustworthyError, match=r"power of 0\.9"):
        limits_on(400)


def test_no_power_is_stated_where_no_dip_could_be_found():
    limits = limits_on(1, kind="absorption")
    assert np.isnan(limits.upper_limit).all() and np.isnan(limits.power.value)


def test_failed_fits_give_no_bound_or_limit(monkeypatch):
    refit = Refitter.__call__

    def failing_when_held_at_one_energy(
        self, start, observations=None, rows=None, bounds=None, *rest, **more
    ):
        fits = refit(self, start, observations, rows, bounds, *rest, **more)
        if bounds is not None and start.shape[1] == 2:
            fits.failed[(bounds[0, :, 0] == bounds[1, :, 0]) & (np.abs(start[:, 1] - 2.05) < 0.01)] = True
        return fits

    monkeypatch.setattr(Refitter, "__call__", failing_when_held_at_one_energy)
    limits = limits_on(400)
    for norms in (limits.upper_bound, limits.upper_limit):
        assert limits.energy[np.isnan(norms)] == pytest.approx([2.05])


def flat(counts, redshift=None, line="gaussian(LineE=fixed(2.05), Sigma=fixed(0))", **options):
    """400 counts a bin of 0.1 keV, but `counts` at 2.05 keV."""
    data = so.Spectrum.from_arrays(
        np.where(np.arange(20) == 10, counts, 400), e_lo=EDGES[:-1], e_hi=EDGES[1:]
    )
    data = data if redshift is None else data.with_redshift(redshift)
    options = {
        "compute": ["p-value", "limits"],
        "alpha": 0.01,
        "sims": 1000,
        "seed": 1,
        "workers": 1,
    } | options
    return so.find_lines(data, "polynomial(0, c0=fixed(4000))", line, **options)


@pytest.mark.parametrize("counts", [370, 400, 420])
def test_the_bound_rises_by_2_71_from_the_best_norm_that_is_not_negative(counts):
    found = flat(counts)
    flux, width = found.bounds["emission_flux_bound"], found.bounds["emission_equivalent_width_bound"]
    rise = 2 * (stats.poisson.logpmf(counts, max(counts, 400)) - stats.poisson.logpmf(counts, 400 + flux))
    assert rise == pytest.approx(2.706, abs=0.03)
    assert width == pytest.approx(flux / 4000, rel=1e-3)
    (limits,) = found.limits
    assert limits.equivalent_width_limit == pytest.approx(limits.upper_limit / 4000, rel=1e-3)


def test_a_targeted_line_leads_with_its_limit_everywhere():
    found = flat(400)
    verdict = " ".join(str(found).split("\n\n")[0].split())
    assert "90% upper limit on an emission line at 2.05 keV is 34 photons/cm²/s in flux and 8.5 eV" in verdict
    assert found.to_dict()["emission_flux_bound"] == found.to_table()["emission_flux_bound"][0]
    assert found.to_table()["emission_equivalent_width_bound"].unit == "keV"
    assert "$< 34$ & $< 0.0085$" in found.to_latex()
    assert not flat(600).bounds


def test_a_window_has_its_highest_bound_and_the_rest_frame_is_wider():
    found = flat(420, line="gaussian(LineE=uniform(1.9, 2.2), Sigma=fixed(0))", kind="both")
    assert found.bounds["emission_flux_bound"] == pytest.approx(54.6, abs=0.3)
    assert found.bounds["absorption_flux_bound"] == pytest.approx(-32.0, abs=0.3)
    (limits,) = flat(400, redshift=0.02).to_dict()["limits"]
    observed = np.array(limits["equivalent_width_bound"])
    assert limits["rest_equivalent_width_bound"] == pytest.approx(1.02 * observed)


@pytest.mark.parametrize("seed", [0, 4, 7])
def test_no_bound_collapses_beside_a_line_of_no_width(seed):
    """Even a deficit of 4 σ leaves a bound of √(16 + 2.71) − 4 = 0.33 σ."""
    found = search_once(*blended(seed), sims=1, seed=0)
    search = Search.of(found.hypothesis, found.continuum.problem, found.continuum.x)
    nodes = np.flatnonzero(search.sensitivity.distinct)
    assert (upper_bounds(search, nodes, 1, 2.71)[0] > 0.3 * search.norm_errors[nodes]).all()
