"""An unabsorbed flux is without the absorption, or there is none."""

import numpy as np
import pytest
from astropy.io import fits
from models.test_tables import blocks

import specodds as so
from specodds.models import additive, atable, etable, mtable, multiplicative, parse

EDGES = np.linspace(1, 7, 61)
DATA = so.Spectrum.from_arrays(np.full(60, 10), e_lo=EDGES[:-1], e_hi=EDGES[1:])
FLAT, TBABS = parse("powerlaw(PhoIndex=fixed(0), norm=fixed(3))"), parse("tbabs(nH=fixed(1))")


def photons(model, unabsorbed=True):
    return so.fit(DATA, model).flux(2, 4, photons=True, unabsorbed=unabsorbed)


@pytest.fixture
def table(tmp_path):
    def make(kind, name):
        parts = fits.HDUList(blocks(additive=kind is atable))
        parts["PARAMETERS"].data["NAME"][0] = name
        parts.writeto(tmp_path / "table.fits")
        held = {name: so.fixed(1), "log_xi": so.fixed(1)} | ({"norm": so.fixed(1)} if kind is atable else {})
        return kind(tmp_path / "table.fits", **held)

    return make


@pytest.mark.parametrize("kind", [mtable, etable])
@pytest.mark.parametrize("name", ["nH", "NH", "N_H", "nh22", "logNH", "column"])
def test_a_factor_with_a_column_density_is_left_out_however_it_is_spelt(table, kind, name):
    assert photons(TBABS * table(kind, name) * FLAT) == pytest.approx(6)


@pytest.mark.parametrize("outer", [False, True])
def test_a_table_that_holds_its_absorption_is_refused(table, outer):
    torus = table(atable, "nH")
    with pytest.raises(so.InputError, match=r"atable holds absorption of its own \(nH\)"):
        photons(TBABS * torus if outer else torus)
    assert photons(TBABS * torus, "tbabs") == pytest.approx(photons(torus, False))


def test_a_table_without_a_column_needs_an_absorber_beside_it(table):
    plasma = table(atable, "kT")
    assert photons(TBABS * plasma) == pytest.approx(photons(plasma, False))
    with pytest.raises(so.InputError, match="no absorber"):
        photons(plasma)


def test_a_factor_of_unknown_meaning_must_be_named():
    @multiplicative(fixed=["tau"])
    def dust(E, tau=1.0):
        return np.exp(-tau) + 0 * E

    model = TBABS * dust() * FLAT
    with pytest.raises(so.InputError, match=r"unabsorbed=\['tbabs', 'dust'\]"):
        photons(model)
    assert photons(model, ["tbabs", "dust"]) == pytest.approx(6)
    assert photons(model, ["tbabs"]) == pytest.approx(6 / np.e)
    with pytest.raises(so.InputError, match="Did you mean dust"):
        photons(model, ["dusty"])


def test_a_function_that_holds_its_absorption_is_refused():
    @additive(fixed=["NH"])
    def obscured(E, NH=1.0):
        return np.exp(-NH / E**3)

    with pytest.raises(so.InputError, match="absorption of its own"):
        photons(obscured())
