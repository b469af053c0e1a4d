"""Plotted residuals are in σ, whatever the background's errors are."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import specodds as so
from specodds.report.plots.spectrum import plot_residuals

EDGES = np.linspace(1, 7, 121)
SOURCE = -np.diff(1e5 / EDGES)


def plotted(fit, **options):
    ax = Figure().add_subplot()
    plot_residuals(ax, fit, **options)
    return np.concatenate([line.get_ydata() for line in ax.lines if line.get_linestyle() == "None"])


@pytest.mark.parametrize("stat", ["cstat", "pgstat"])
def test_squares_sum_to_the_statistic_with_a_gaussian_background(shared, stat):
    def spectrum(name):
        total, rsp, bkg = (
            shared / "hxmt-crab" / f"P011160506306_{name}_{part}.fits" for part in ("TOTAL", "RSP", "BKG")
        )
        return so.load(total, rmf=rsp, bkg=bkg)

    fit = so.fit([spectrum("ME").select(10, 35), spectrum("HE").select(28, 250)], "powerlaw", stat=stat)
    residuals = plotted(fit)
    assert np.abs(residuals).max() < 3.5
    assert residuals @ residuals == pytest.approx(fit.statistic.value, rel=0.05)


@pytest.mark.parametrize("roughness", [0.0, 0.5])
@pytest.mark.parametrize("spectra", [1, 3])
def test_a_true_model_scatters_by_one_sigma_on_a_small_background_region(roughness, spectra):
    """A flat background is pooled and well known; a rough one is known no better than in each bin."""
    rng, squares = np.random.default_rng(1), []
    bkg = 20_000 * (1 + roughness * (-1) ** np.arange(120))
    for _ in range(5):
        data = [
            so.Spectrum.from_arrays(
                rng.poisson(10 * SOURCE + bkg),
                e_lo=EDGES[:-1],
                e_hi=EDGES[1:],
                background=rng.poisson(bkg / 10),
                background_scale=10,
            )
            for _ in range(spectra)
        ]
        squares.append(np.mean(plotted(so.fit(data, "powerlaw"), summed=True) ** 2))
    assert np.mean(squares) == pytest.approx(1, abs=0.25)
