"""Every method treats a line that the background region is too small to show in the same way."""

import numpy as np
import pytest
from spectra import RESPONSE, expected, search_once

import specodds as so
from specodds.lines.search import Search

LINE = "gaussian(LineE=fixed(2.15), Sigma=fixed(0))"


@pytest.fixture
def case(shared):
    return so.load(shared / "cases" / "small-background.pha").select(0.5, 7)


def test_no_method_takes_it_for_the_sources(case):
    found = so.find_lines(case, "powerlaw", compute="p-value,ppp,bayes", seed=1, workers=1)
    assert min(found.candidates[0].p_global, found.ppp) > 0.1
    assert found.log_bayes_factor < 0
    assert so.fit(case, "powerlaw").goodness.p_value > 0.05
    assert (
        so.fit(case, f"powerlaw + {LINE}").errors("gaussian.norm", level=0.9, seed=1)["gaussian.norm"].lower
        == 0
    )
    continuum = "powerlaw(PhoIndex=uniform(1, 3), norm=loguniform(1e-7, 1e-3))"
    alt = f"{continuum} + gaussian(LineE=fixed(2.15), Sigma=fixed(0), norm=loguniform(1e-8, 1e-4))"
    assert so.compare(case, continuum, alt, compute="bayes", seed=1).log_bayes_factor < 0


@pytest.mark.parametrize(
    ("rate", "scale", "line", "spectra"),
    [(0.3, 20, 40, 1), (3, 10, 100, 1), (0.03, 5, 5, 1), (0.01, 1, 0, 3)],
)
def test_simulated_spectra_are_searched_as_well_as_the_data(rate, scale, line, spectra):
    """Most of the background region's bins are empty, where a fit can overshoot or stall."""
    rng = np.random.default_rng(1)
    background = rate + expected("gaussian(LineE=2.15, Sigma=0, norm=1e-2)", line)
    data = [
        so.Spectrum.from_arrays(
            rng.poisson(expected("powerlaw(PhoIndex=1.8, norm=1e-2)", 400) + background),
            response=RESPONSE,
            background=rng.poisson(background / scale),
            background_scale=scale,
        ).select(0.5, 8)
        for _ in range(spectra)
    ]
    found = search_once(data, "powerlaw", sims=1, seed=0)
    search = Search.of(found.hypothesis, found.continuum.problem, found.continuum.x)
    observations = search.null.draw(rng, np.tile(search.source, (100, 1)), search.background)
    scanned = [search.scan(3, one[None])[2].delta.max() for one in observations]
    assert np.count_nonzero(np.abs(search.run(observations).delta - scanned) > 0.2) <= 1


@pytest.mark.parametrize("analyse", ["errors", "region", "posterior"])
def test_a_lines_flux_is_no_surer_than_the_background_region_allows(analyse):
    """A line too faint to be seen still gets the error of an on/off measurement."""
    scale, rate, profile = 8.0, 2.0, expected("gaussian(LineE=2.15, Sigma=0, norm=1e-2)", 1)
    source = expected("powerlaw(PhoIndex=1.8, norm=1e-2)", 300)
    off = np.diff(np.floor(np.arange(len(source) + 1) * rate / scale))  # as smooth as whole counts can be
    on = np.diff(np.floor(np.r_[0, np.cumsum(source + rate)]))
    data = so.Spectrum.from_arrays(on, response=RESPONSE, background=off, background_scale=scale).select(
        0.5, 8
    )
    fit = so.fit(data, f"powerlaw + {LINE}")
    if analyse == "errors":
        upper = fit.errors("gaussian.norm", sigma=2, method="projection")["gaussian.norm"].upper
    elif analyse == "region":
        upper = fit.region("gaussian.norm", sigma=2).levels[0].spans[-1].upper
    else:
        upper = so.posterior(data, f"powerlaw + {LINE}", sigma=2, seed=1).interval("gaussian.norm").upper
    per_norm = so.simulate(so.Spectrum.blank(RESPONSE), "gaussian(LineE=2.15, Sigma=0, norm=1e4)", seed=0)
    counts = upper * per_norm.source.counts.sum() / 1e4
    known = 2 / np.sqrt(np.sum(profile**2 / (source + rate)))  # were the background known
    assert counts > 1.25 * known


@pytest.mark.parametrize(("scale", "is_ruled_out"), [(1.0, True), (10.0, False)])
def test_a_dip_in_the_background_region_adds_nothing_that_simulations_could_not_have(scale, is_ruled_out):
    """A region of equal size rules the excess out, so no blocks follow the dip. A small one cannot."""
    line = expected("gaussian(LineE=2.15, Sigma=0, norm=1e-2)", 30)
    source = expected("powerlaw(PhoIndex=1.8, norm=1e-2)", 400)
    on = np.diff(np.floor(np.r_[0, np.cumsum(source + line + 0.3)]))
    off = np.diff(np.floor(np.arange(len(on) + 1) * 0.3 / scale)) * (line < 0.05 * line.max())
    data = so.Spectrum.from_arrays(on, response=RESPONSE, background=off, background_scale=scale).select(
        0.5, 8
    )
    (segment,) = so.fit(data, "powerlaw").problem.segments
    blocks = segment.statistic.levels.block_of_bin[np.abs(data.binned.bin_lo - 2.15) < 0.15]
    assert (len(set(blocks)) <= 2) == is_ruled_out
