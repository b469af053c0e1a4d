"""Real spectra of several missions, each from one command line."""

import pytest


def values(answer):
    return [parameter["value"] for parameter in answer["parameters"].values()]


def test_xspecs_walkthrough_with_its_own_selection(cli, shared):
    """The values are those that the walkthrough prints; 0.02 σ is allowed."""
    options = "--model phabs*powerlaw --ignore 15: --level 0.9 --method projection --workers 1"
    answer = cli.json("errors", shared / "exosat/s54405.pha", *options.split())
    assert answer["statistic"]["bins"] == 45
    assert answer["statistic"]["value"] == pytest.approx(43.82, abs=0.02)
    column, index = (answer["parameters"][name] for name in ("phabs.nH", "powerlaw.PhoIndex"))
    assert (column["lower"], column["upper"]) == pytest.approx((0.110, 1.033), abs=0.0056)
    assert (index["lower"], index["upper"]) == pytest.approx((2.037, 2.448), abs=0.0025)
    assert answer["provenance"]["inputs"][0]["channels"] == [[1, 47]]


# These values come from a separate program, which reads the files with Astropy and minimises pgstat's closed
# form by Nelder and Mead's method.
def test_hxmt_in_two_bands(cli, shared):
    stems = [f"{shared}/hxmt-crab/P011160506306_{name}" for name in ("ME", "HE")]
    words = [f"{stem}_TOTAL.fits" for stem in stems]
    words += [word for stem in stems for word in (f"--rmf={stem}_RSP.fits", f"--bkg={stem}_BKG.fits")]
    model = "constant(factor=each(fixed(1), free))*powerlaw"
    options = "--range 1=10:35 --range 2=28:250 --stat pgstat --workers 1"
    answer = cli.json("fit", *words, "--model", model, *options.split())
    assert answer["statistic"]["bins"] == 18 + 27
    assert answer["statistic"]["value"] == pytest.approx(62.365, abs=0.002)
    assert values(answer) == pytest.approx([1, 0.99064, 2.10619, 8.6490], rel=2e-4)


def test_gbm_with_a_band_function(cli, shared):
    options = "--model grbm --range 10:900 --stat pgstat --workers 1"
    answer = cli.json("fit", shared / "fermi-gbm/bn090217206_n6_srcspectra.pha", *options.split())
    assert answer["statistic"]["value"] == pytest.approx(142.764, abs=0.005)
    alpha, _, cut_off, norm = values(answer)  # the data hardly bound beta
    assert (alpha, cut_off, norm) == pytest.approx((-0.74991, 413.43, 0.018306), rel=3e-3)
