"""Naming candidates, the instruments' own features, and searching by name."""

from dataclasses import replace

import numpy as np
import pytest

import specodds as so
from specodds.data import ccd_response
from specodds.examples import DEMO
from specodds.models import parse

CONTINUUM = "powerlaw(PhoIndex=1.8, norm=3e-3)"
C = 299792.458


@pytest.fixture(scope="module")
def ccd():
    return so.Spectrum.blank(ccd_response(), exposure=1e5)


def search(data, model="powerlaw", line=None, **options):
    return so.find_lines(
        data,
        model,
        line,
        compute="p-value",
        sims=20,
        sampling="plain",
        alpha=0.05,
        max_lines=1,
        seed=1,
        workers=1,
        **options,
    )


def with_line(template, energy, norm, band=(4, 9.5), continuum=CONTINUUM):
    line = f"gaussian(LineE={energy}, Sigma=0, norm=fixed({norm}))"
    return so.simulate(template, f"{continuum} + {line}", seed=1).select(*band)


def names(result):
    return [found.name for found in result.candidates[0].identifications]


@pytest.mark.parametrize(
    ("spelling", "name", "wavelength"),
    [
        ("FeXXV w", "Fe XXV w", 1.8504),
        ("fe xxv r", "Fe XXV w", 1.8504),
        ("FeXXVI Lya1", "Fe XXVI Lyα", 1.7780),
        ("Fe K-alpha1", "Fe Kα", 1.9360),
        ("OVII f", "O VII f", 22.098),
        ("O VII y", "O VII i", 21.804),
        ("Fe XVII 3C", "Fe XVII 3C", 15.014),
    ],
)
def test_lines_have_their_usual_names_and_wavelengths(spelling, name, wavelength):
    (line,) = so.line_list(spelling)
    assert (line["name"], line["wavelength"]) == (name, pytest.approx(wavelength, rel=3e-4))


def test_an_intercombination_line_is_not_the_next_ion():
    for spelling, name in (("O VII i", "O VII i"), ("OVIIi", "O VII i"), ("oviii", "O VIII Lyα")):
        assert {line["name"] for line in so.line_list(spelling)} == {name}


def test_names_are_looked_up_and_mistakes_get_suggestions(cli):
    near = cli.json("names", 6.586, "--redshift", 0.0173, "--within", 0.001)["lines"]
    assert [line["line"] for line in near] == ["Fe XXV w"]
    assert "Fe XVII 3C" in cli.text("names", "15.01A")
    assert "Fe XXVI Lyα1" in cli.text("names")
    assert "Fe Kα" in cli.refusal("names", "Fe Kalfa")
    assert "twice" in cli.refusal("names", "Fe XXV+w")
    assert "positive" in cli.refusal("names", "0")


def test_a_complex_is_its_lines_in_their_ratios(ccd):
    shares = {line["line"]: line["share"] for line in so.line_list("Fe Ka+Kb")}
    assert shares["Fe Kα1"] / shares["Fe Kα2"] == pytest.approx(2, rel=0.02)  # the levels' weights
    assert 0.12 < (shares["Fe Kβ1"] + shares["Fe Kβ3"]) / (shares["Fe Kα1"] + shares["Fe Kα2"]) < 0.15
    named = parse("atomic('Fe XXV w+XXVI Lya1', ratios='3:1', Sigma=0.05, Redshift=0.1, norm=4e-4)")
    assert repr(parse(repr(named))) == repr(named)
    by_hand = (
        "zgauss(LineE=6.7004, Sigma=0.05, Redshift=0.1, norm=3e-4)"
        " + zgauss(LineE=6.97307, Sigma=0.0520348, Redshift=0.1, norm=1e-4)"
    )
    one, other = (
        so.simulate(ccd, model, exposure=1e8, seed=1).select(5.8, 6.6) for model in (named, by_hand)
    )
    assert one.binned.counts == pytest.approx(other.binned.counts, abs=6 * np.sqrt(one.binned.counts.max()))
    with pytest.raises(so.InputError, match="ratios='1:1'"):
        parse("atomic('Fe Ka+XXV')")


def test_a_complex_is_fitted_in_the_sources_frame(ccd):
    truth = "atomic('Fe Ka+Kb', Sigma=0.1, Redshift=0.2, norm=1e-4)"
    data = so.simulate(ccd, f"{CONTINUUM} + {truth}", seed=1).select(3, 9).with_redshift(0.2)
    fit = so.fit(data, "powerlaw + atomic('Fe Ka+Kb', Sigma=free(0.05))")
    assert (fit["atomic.Sigma"], fit["atomic.norm"]) == pytest.approx((0.1, 1e-4), rel=0.15)


def test_names_are_in_the_frame_given_or_the_models(ccd):
    data = with_line(ccd, 6.4 / 1.2, 5e-5)
    given, unknown = search(data, redshift=0.2), search(data)
    assert names(given)[0] == names(search(data, "zpowerlw(Redshift=0.2)"))[0] == "Fe Kα"
    assert "Fe Kα" not in names(unknown)
    assert "assuming z = 0" in str(unknown)
    first = given.to_dict()["candidates"][0]["identifications"][0]
    assert (first["energy"], first["velocity"]) == (pytest.approx(6.40, abs=0.005), pytest.approx(0, abs=700))
    assert given.to_table()["could_be"][0] == "Fe Ka"


def test_a_named_line_takes_the_models_redshift(ccd):
    data = with_line(ccd, 6.4 / 1.2, 5e-5)
    result = search(data, "zpowerlw(Redshift=0.2)", "Fe Ka")
    assert result.candidates[0].energy == pytest.approx(6.405 / 1.2, abs=2e-3)
    assert result.to_dict()["candidates"][0]["identifications"][0]["velocity_error"] is None
    assert "likeliest" not in result.paragraph
    with pytest.raises(so.InputError, match="--redshift"):
        search(data, "zpowerlw(Redshift=free(0.2))", "Fe Ka")


def test_a_blend_has_one_name_and_an_empty_place_none(ccd):
    blend = so.simulate(ccd, f"{CONTINUUM} + atomic('Fe XXV', norm=5e-5)", seed=1).select(4, 9)
    assert names(search(blend))[0] == "Fe XXV Heα"
    assert names(search(with_line(ccd, 9.3, 5e-5, (7, 9.9)))) == []


def test_k_beta_is_favoured_only_where_k_alpha_implies_its_flux(ccd):
    def name_beside(k_alpha):
        continuum = f"{CONTINUUM} + gaussian(LineE=fixed(6.4), Sigma=fixed(0), norm={k_alpha})"
        return names(search(with_line(ccd, 7.0, 4e-5, continuum=continuum), continuum))[0]

    assert (name_beside(3e-4), name_beside(3e-5)) == ("Fe Kβ", "Fe XXVI Lyα")


def test_absorption_takes_resonance_lines_and_may_be_an_outflow(ccd):
    energy = 6.966 * np.sqrt(1.1 / 0.9) / 2
    result = search(with_line(ccd, energy, -3e-5, (2.5, 6)), kind="absorption", redshift=1)
    found = {each.name: each.velocity for each in result.candidates[0].identifications}
    assert found.keys() == {"Fe XXV w", "Fe XXVI Lyα"}
    assert found["Fe XXVI Lyα"] == pytest.approx(-0.1 * C, abs=1000)


def test_a_named_outflow_comes_back_at_its_velocity(ccd):
    lines = f"atomic('Fe XXV+XXVI', resonance=True, Redshift={2 * (0.9 / 1.1) ** 0.5 - 1}, norm=fixed(-8e-5))"
    data = so.simulate(ccd, f"{CONTINUUM} + {lines}", seed=1).select(2.5, 6)
    result = search(data, line="FeXXV+XXVI", kind="absorption", redshift=1, velocity=(-6e4, 0))
    (found,) = result.candidates[0].identifications
    assert found.lines == ("Fe XXV w", "Fe XXVI Lyα1", "Fe XXVI Lyα2")
    assert found.velocity == pytest.approx(-0.1 * C, abs=1000)
    with pytest.raises(so.InputError, match="Fe XXVI Lyα"):
        search(data, line="Fe XXVI Lyalfa")
    with pytest.raises(so.InputError, match="resonance"):
        search(data, line="Fe Ka", kind="absorption")


@pytest.fixture(scope="module")
def acis(ccd):
    return replace(ccd, response=replace(ccd.response, telescope="CHANDRA"))


def doubts(result):
    return {d.code: d.disqualifies for d in result.doubts if d.code.startswith("instrumental")}


def test_an_instrumental_line_disqualifies_only_what_it_can_explain(ccd, acis):
    flat = "powerlaw(PhoIndex=0, norm=1e-4)"
    data = with_line(acis, 7.48, 5e-5, continuum=flat)
    assert doubts(search(data)) == {"instrumental_line": True}
    assert doubts(search(data, redshift=6.4 / 7.48 - 1)) == {"instrumental_line": False}  # Fe Kα lies there
    assert not doubts(search(with_line(acis, 7.48, 3e-3, continuum=flat)))  # too bright
    assert not doubts(search(with_line(ccd, 7.48, 5e-5, continuum=flat)))  # no known instrument
    counts = data.source.counts
    with_background = so.Spectrum.from_arrays(
        counts,
        response=acis.response,
        exposure=1e5,
        background=np.full(len(counts), 900),
        background_scale=0.1,
    )
    assert doubts(search(with_background.select(4, 9.5))) == {"instrumental_line": False}


def test_a_shallow_line_at_an_edge_is_doubted(acis):
    bright = "powerlaw(PhoIndex=0, norm=0.03)"
    shallow = with_line(acis, 2.55, 2.5e-4, (2.3, 3.5), bright)
    assert doubts(search(shallow)) == {"instrumental_edge": True}
    assert "instrumental_edge" not in doubts(search(with_line(acis, 2.55, 3e-3, (2.3, 3.5), bright)))


def first_names(data, redshift, lines):
    options = {"compute": "p-value", "sims": 20, "sampling": "plain", "alpha": 0.05, "seed": 1, "workers": 1}
    result = so.find_lines(data, "powerlaw", redshift=redshift, max_lines=lines, **options)
    return [found.name for c in result.candidates if c.significant for found in c.identifications[:1]]


def test_circinus_has_neutral_iron(shared):
    folder = shared / "xmm-circinus"
    data = so.load(folder / "pn_spec.fits", rmf=folder / "pn.rmf", arf=folder / "pn.arf", bkg="none")
    assert first_names(data.select(5, 8).group("optimal"), 0.00145, 2) == ["Fe Kα", "Fe Kβ"]


def test_perseus_has_hot_iron(shared):
    folder = shared / "hitomi-perseus"
    data = so.load(folder / "sxs.pi.gz", rmf=folder / "sxs.rmf.gz", arf=folder / "sxs.arf.gz")
    assert first_names(data.select((6.575, 6.62), (6.8, 6.9)), 0.0173, 2) == ["Fe XXV w", "Fe XXVI Lyα"]


def test_the_copper_in_a_real_background_is_not_accepted_as_a_sources_line(shared):
    folder = shared / "xmm-circinus"
    data = so.load(next(folder.glob("*pn_b*")), rmf=folder / "pn.rmf", arf=folder / "pn.arf", bkg="none")
    result = search(data.select(6.5, 10))
    assert result.candidates[0].explained_by == ("the instrument's Cu Ka",)
    assert not result.trusted


def test_a_search_goes_on_from_the_model_that_another_found():
    lines = "gaussian(LineE=3, Sigma=0, norm=8e-4) + gaussian(LineE=6, Sigma=0, norm=2e-4)"
    truth = f"powerlaw(PhoIndex=1.5, norm=0.01) + {lines}"
    data = so.simulate(so.load(DEMO, bkg="none").select(2, 8), truth, seed=1)
    options = {"compute": "p-value", "sims": 100, "max_lines": 1, "seed": 1, "workers": 1}
    first = so.find_lines(data, "powerlaw", **options)
    second = so.find_lines(data, first.final.model, **options)
    assert second.final["line1.LineE"] == pytest.approx(3, abs=0.03)
    assert second.final["line2.LineE"] == pytest.approx(6, abs=0.06)
