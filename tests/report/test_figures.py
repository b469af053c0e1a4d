import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure

import specodds as so
from specodds.inference.null_sample import NullSample
from specodds.report.plots import lines, save
from specodds.report.plots.axes import thinned
from specodds.report.plots.display import displays_of, source_counts
from specodds.report.plots.null import plot_samples
from specodds.report.plots.spectrum import plot_spectrum


def test_a_pdf_has_truetype_fonts_a_name_stays_text_and_no_setting_changes(hostile, tmp_path):
    twice = [so.load(hostile).select(0.5, 8)] * 2  # whose headers do not tell them apart
    fit, before = so.fit(twice, "powerlaw"), mpl.rcParams.copy()
    ax = Figure().add_subplot()
    plot_spectrum(ax, fit)
    save(ax.figure, tmp_path / "own.pdf")  # as mathematics, the name's \oops would raise
    fit.plot().savefig(tmp_path / "whole.pdf")
    for name in ("own.pdf", "whole.pdf"):
        contents = (tmp_path / name).read_bytes()
        assert b"/FontFile2" in contents and b"/Type3" not in contents
    assert any("100%.pha" in text.get_text() for text in ax.get_legend().get_texts())
    assert ax.get_xlabel() == "Energy (keV)" and "keV" in ax.get_ylabel()
    assert mpl.rcParams.copy() == before


def test_the_scans_levels_are_the_ones_that_judge_a_peak(found):
    ax = Figure().add_subplot()
    lines.plot_scan(ax, found)
    levels = {line.get_label(): line.get_ydata()[0] for line in ax.lines}
    assert levels["3 σ local"] == pytest.approx(9)
    assert found.tail.p_value(levels["3 σ global"]).sigma == pytest.approx(3, abs=0.15)


def test_the_location_is_a_density_that_peaks_at_the_line(found):
    ax = Figure().add_subplot()
    lines.plot_location(ax, found)
    energy, height = ax.collections[0].get_paths()[0].vertices.T
    assert abs(np.trapezoid(height, energy)) == pytest.approx(1, abs=0.01)
    assert energy[height.argmax()] == pytest.approx(6.4, abs=0.1)


def test_a_weighted_null_distribution_keeps_its_far_tail():
    ax, sample = Figure().add_subplot(), NullSample(np.array([0.5, 1.5]), weights=np.array([2, 1e-30]))
    plot_samples(ax, np.arange(3.0), sample, None)
    assert ax.patches[0].get_data().values == pytest.approx([1, 5e-31], rel=1e-9, abs=0)


def test_rebinning_and_summing_lose_no_counts(demo):
    fit = so.fit([demo, so.simulate(demo, "powerlaw(PhoIndex=2, norm=1e-3)", seed=1)], "powerlaw")
    (summed,) = displays_of(fit, summed=True)
    for displays in ([summed], displays_of(fit)):
        assert sum(each.data.sum() for each in displays) == sum(
            s.binned.counts.sum() for s in fit.analysis.spectra
        )
    assert summed.with_other(source_counts(fit)) == pytest.approx(summed.model)
    assert summed.is_rebinned


def test_thinning_keeps_peaks_dips_and_gaps():
    x, y = np.arange(60_000.0), np.random.default_rng(0).random(60_000)
    y[[123, 45_678]], y[30_000:30_003] = (50, -50), np.nan
    few, heights = thinned(x, y)
    assert len(few) < 2100 and {0, 123, 45_678, 59_999} <= set(few) and np.isnan(heights).any()


def test_a_figure_of_what_was_not_computed_says_so(demo):
    found = so.find_lines(demo, "tbabs*powerlaw", compute="p-value", sims=10, max_lines=1, seed=1)
    with pytest.raises(so.InputError, match="Put limits in compute"):
        lines.plot_limits(Figure().add_subplot(), found)
