"""Unfolded spectra, ratios, axes, labels and maps, against closed forms and direct fits."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.stats import norm

import specodds as so
from specodds.cli import run
from specodds.examples import DEMO
from specodds.lines.maps import norm_map, width_map
from specodds.report.figure_choices import possible_figures
from specodds.report.plots.lines import plot_scan
from specodds.report.plots.spectrum import plot_spectrum
from specodds.report.plots.unfolded import plot_ratio, plot_unfolded

EDGES = np.linspace(4, 8, 81)
MIDDLES, HC = np.sqrt(EDGES[1:] * EDGES[:-1]), 12.39841984
CONTINUUM, LINE = -4e4 * np.diff(1 / EDGES), 500 * np.diff(norm.cdf(EDGES, 6, 0.1))


def drawn(plot, result, **options):
    plot(ax := Figure().add_subplot(), result, **options)
    return ax


def points(ax):
    return next(line for line in ax.lines if line.get_marker() == "o").get_data()


@pytest.fixture(scope="module")
def exact():
    """A source at z = 1 that is 10% above its model, which no fit may change, on a background."""
    counts = np.round(1e3 * (1.1 * (CONTINUUM + LINE) + 20))
    bins = {"e_lo": EDGES[:-1], "e_hi": EDGES[1:], "exposure": 1e3}
    data = so.Spectrum.from_arrays(counts, background=np.full(80, 8e4), background_scale=0.25, **bins)
    line = "gaussian(LineE=fixed(6), Sigma=fixed(0.1), norm=fixed(500))"
    return so.fit(
        data.with_redshift(1), f"powerlaw(PhoIndex=fixed(2), norm=free(4e4, 39999.9, 4e4)) + {line}"
    )


@pytest.mark.parametrize("power", [0, 1, 2])
def test_an_unfolded_point_is_the_net_data_as_photons(exact, power):
    ax = drawn(plot_unfolded, exact, power=power, axis="energy")
    weights = MIDDLES**power / np.diff(EDGES)
    assert points(ax)[1] == pytest.approx(1.1 * (CONTINUUM + LINE) * weights, rel=1e-4)
    dashed = next(line for line in ax.lines if line.get_linestyle() == "--")
    assert dashed.get_ydata()[::2] == pytest.approx(CONTINUUM * weights, rel=1e-4)


def test_a_ratio_is_of_net_counts_to_the_model_or_its_continuum(exact):
    assert points(drawn(plot_ratio, exact))[1] == pytest.approx(1.1, rel=1e-4)
    assert points(drawn(plot_ratio, exact, continuum=True))[1] == pytest.approx(
        1.1 * (1 + LINE / CONTINUUM), rel=1e-4
    )


def test_a_redshift_gives_the_rest_frame_with_the_observed_one_on_top(exact):
    ax = drawn(plot_spectrum, exact)
    ax.figure.draw_without_rendering()
    (top,) = ax.child_axes
    assert (ax.get_xlabel(), top.get_xlabel()) == ("Rest-frame energy (keV)", "Observed energy (keV)")
    assert (*ax.get_xlim(), *top.get_xlim()) == pytest.approx((8, 16, 4, 8))
    assert points(ax)[1] == pytest.approx(points(drawn(plot_spectrum, exact, axis="energy"))[1])


def test_wavelength_and_velocity_axes(exact):
    place, flux = points(drawn(plot_unfolded, exact, axis="wavelength"))
    assert flux == pytest.approx(1.1 * (CONTINUUM + LINE) / -np.diff(HC / EDGES), rel=1e-4)
    assert place == pytest.approx(HC / MIDDLES, rel=1e-4)
    # The line is observed at 6 keV, so at 12 keV in the source: an approach at 0.1 c from this rest energy.
    axis = f"velocity:{12 / np.sqrt(1.1 / 0.9)}"
    velocity, ratio = points(drawn(plot_ratio, exact, continuum=True, axis=axis, band=(5.5, 6.5)))
    assert np.average(velocity, weights=ratio - 1.1) == pytest.approx(-29_979, rel=0.01)


def test_a_velocity_axis_takes_a_lines_name(fit):
    named, given = (
        points(drawn(plot_ratio, fit, axis=f"velocity:{line}"))[0] for line in ("Fe XXV w", 6.7004)
    )
    assert named == pytest.approx(given, abs=20)


def test_a_spectrum_alone_shows_its_scaled_background(exact):
    (ax,) = exact.analysis.spectra[0].plot().axes
    (background,) = (line for line in ax.lines if line.get_label().startswith("background"))
    assert background.get_ydata() == pytest.approx(20 / 0.05) and ax.get_ylim()[0] < 20 / 0.05


def test_maps_agree_with_direct_fits(found):
    data, null = found.continuum.analysis.spectra, found.continuum.statistic.value
    for make, varied in ((norm_map, "fixed({})"), (width_map, "free({}, -1, 1)")):
        grid = make(found, (5.5, 6.6))
        best = np.unravel_index(np.nanargmax(grid.delta_statistic), grid.norm.shape)
        for row, column in (best, (2, 5)):
            shape = f"LineE=fixed({grid.energy[row]}), Sigma=fixed({grid.width[row, column]})"
            line = f"gaussian({shape}, norm={varied.format(grid.norm[row, column])})"
            direct = null - so.fit(data, f"tbabs*(powerlaw + {line})").statistic.value
            assert grid.delta_statistic[row, column] == pytest.approx(direct, abs=0.03)


def test_a_factors_map_is_over_its_strength():
    dip = np.exp(-0.05 * norm.pdf(MIDDLES, 6, 0.3))
    data = so.Spectrum.from_arrays(np.round(30 * CONTINUUM * dip), e_lo=EDGES[:-1], e_hi=EDGES[1:])
    found = so.find_lines(
        data, "powerlaw", "gabs(Sigma=fixed(0.3))", compute="p-value", sims=20, seed=1, workers=1
    )
    grid = norm_map(found)
    best = np.unravel_index(np.nanargmax(grid.delta_statistic), grid.norm.shape)
    assert grid.flux[best] == pytest.approx(0.05, rel=0.2)
    factor = f"gabs(LineE=fixed({grid.energy[best[0]]}), Sigma=fixed(0.3), Strength=fixed({grid.flux[best]}))"
    direct = found.continuum.statistic.value - so.fit(data, f"{factor}*powerlaw").statistic.value
    assert grid.delta_statistic[best] == pytest.approx(direct, abs=0.03)


def test_labels_of_crowded_lines_stay_apart_at_a_columns_width():
    lines = sum(300 * np.diff(norm.cdf(EDGES, energy, 0.001)) for energy in (6.02, 6.22, 6.42, 6.62))
    data = so.Spectrum.from_arrays(np.round(CONTINUUM + lines), e_lo=EDGES[:-1], e_hi=EDGES[1:])
    found = so.find_lines(data, "powerlaw", compute="p-value", sims=100, seed=1, workers=1)
    figure = Figure(figsize=(3.3, 2.6), layout="constrained")
    plot_scan(ax := figure.add_subplot(), found)
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len(boxes) == 4 and not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert set(found.figures) <= set(possible_figures("lines"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--plot a.png --figure scan", "fit has no figure scan. Choose from: main, data, ratio"),
        ("--axis wavelength", "Add --plot"),
        ("--plot a.png --axis frequency", "frequency is not an axis"),
        ("--plot a.png --axis velocity", "needs a line's rest energy"),
    ],
)
def test_a_wrong_choice_is_refused_before_the_files_are_read(options, message, capsys):
    assert run(["fit", "absent.pha", "--model", "powerlaw", *options.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("axis", "message"),
    [("rest-energy", "needs the source's redshift"), ("velocity:30", "outside the selected")],
)
def test_an_axis_that_the_spectrum_lacks_is_refused_before_the_fit(axis, message, tmp_path, capsys):
    assert run(["fit", str(DEMO), "--model", "powerlaw", "--save", str(tmp_path / "a"), "--axis", axis]) == 2
    printed = capsys.readouterr()
    assert message in printed.err and not printed.out


def test_a_map_is_saved_only_on_request(tmp_path):
    data = so.Spectrum.from_arrays(np.round(CONTINUUM + LINE / 10), e_lo=EDGES[:-1], e_hi=EDGES[1:])
    found = so.find_lines(data.with_redshift(1), "powerlaw", compute="p-value", sims=20, seed=1, workers=1)
    saved = so.open(found.save(tmp_path / "a", figures=["map-norm"]))
    (ax,) = saved.plot(figure="map-norm").axes
    ax.set_xlim(11, 13)
    assert ax.get_xlabel() == "Rest-frame energy (keV)"
    assert ax.child_axes[0].get_xlim() == pytest.approx((5.5, 6.5))
    with pytest.raises(so.InputError, match="--save and --figure map-width"):
        saved.plot(figure="map-width")
    with pytest.raises(so.InputError, match="keep their axis"):
        saved.plot(axis="wavelength")


def test_one_run_gives_several_figures(tmp_path):
    options = ["--plot", str(tmp_path / "a.svg"), "--figure", "ratio", "--figure", "eeufspec"]
    assert (
        run(["fit", str(DEMO), "--range", "1:8", "--model", "powerlaw", *options, "--axis", "wavelength"])
        == 0
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a-eeufspec.svg", "a-ratio.svg"]
    assert "Wavelength (Å)" in (tmp_path / "a-ratio.svg").read_text()
