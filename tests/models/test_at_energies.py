"""`model(energies)` against closed forms."""

import numpy as np
import pytest
from astropy import units
from scipy.stats import norm

import specodds as so
from specodds.examples import DEMO
from specodds.models import parse


def test_a_spectrum_is_per_kev_in_the_shape_and_order_given():
    energies = np.array([[6.5, 0.3], [6.4, 6.5]])
    model = parse("powerlaw(PhoIndex=1.7, norm=2) + gaussian(LineE=6.4, Sigma=0.1, norm=0.01)")
    assert model(energies) == pytest.approx(2 * energies**-1.7 + 0.01 * norm.pdf(energies, 6.4, 0.1))
    assert parse("zpowerlw(PhoIndex=2, Redshift=1)")(3) == pytest.approx(6.0**-2)
    assert parse("gaussian")(6.5) == pytest.approx(norm.pdf(0, 0, 0.1))  # XSPEC's defaults


def test_a_factor_gives_its_transmission_and_a_quantity_a_quantity():
    edge = parse("edge(edgeE=7, MaxTau=2)")
    assert edge([6, 14]) == pytest.approx([1, np.exp(-2 / 8)])
    assert edge(14e3 * units.eV).unit == units.one
    flux = parse("powerlaw(PhoIndex=2)")([12.398419843, 6.1992099215] * units.AA)
    assert flux.to_value("ph / (cm2 s keV)") == pytest.approx([1, 0.25])


@pytest.mark.parametrize("energies", [np.array([6.3, 6.4, 6.6]), np.linspace(6, 6.8, 161)])
def test_a_convolution_adds_widths_in_quadrature(energies):
    model = parse("gsmooth(Sig_6keV=0.12, Index=0)*gaussian(LineE=6.4, Sigma=0.09)")
    assert model(energies) == pytest.approx(norm.pdf(energies, 6.4, 0.15), rel=5e-3)


def test_a_fitted_model_gives_the_fits_flux():
    fit, energies = so.fit(so.load(DEMO).select(0.5, 8), "tbabs*powerlaw"), np.geomspace(1, 5, 2000)
    assert np.trapezoid(fit.model(energies), energies) == pytest.approx(
        fit.flux(1, 5, photons=True), rel=1e-4
    )


def test_what_has_no_value_is_refused():
    with pytest.raises(so.InputError, match="a value for each spectrum"):
        parse("powerlaw(norm=each(1, 2))")(1.0)
    for energies in (0, [1, np.nan], "soft", 3 * units.kg):
        with pytest.raises(so.InputError, match="energ"):
            parse("powerlaw")(energies)
