"""Evaluate models as the engine does, and by independent means."""

from itertools import pairwise

import numpy as np
from scipy.integrate import quad

from specodds.models import as_model
from specodds.models.evaluator import Evaluator
from specodds.models.grids import Grid
from specodds.models.layout import Layout
from specodds.models.model import Component


def layout_of(model, spectra=1, band=(0.5, 10.0)):
    return Layout(as_model(model).named().components, spectra, band)


def evaluator(model, lo, hi, spectrum=0, spectra=1):
    """A factor is put on a flat spectrum of height 1."""
    model = as_model(model)
    if isinstance(model, Component) and model.component_type.on_factors:
        model = model * as_model("wabs(nH=fixed(1))")
    if not model.additive:
        model = model * as_model("polynomial(0, c0=fixed(1))")
    model = model.named()
    lo, hi = np.asarray(lo, float), np.asarray(hi, float)
    return Evaluator(model, layout_of(model, spectra), spectrum, Grid(lo, hi))


def photons(model, lo, hi=None):
    """At the starting values: each bin's integral, or the value at points."""
    placed = evaluator(model, lo, lo if hi is None else hi)
    return placed.photons(placed.layout.start[None])[0]


def quadrature(density, lo, hi, kinks=()):
    def one(a, b):
        cuts = np.unique(
            [a, b, *np.geomspace(a, b, 2 + int(3 * np.log(b / a)))[1:-1], *(k for k in kinks if a < k < b)]
        )
        return sum(
            quad(density, *piece, epsabs=1e-300, epsrel=1e-10, limit=200)[0] for piece in pairwise(cuts)
        )

    with np.errstate(over="ignore"):
        return np.array([one(a, b) for a, b in zip(lo, hi, strict=True)])


def assert_derivatives(placed, x=None, tolerance=2e-5, location_step=1e-8):
    """Against central differences, to `tolerance` of the largest derivative."""
    x = placed.layout.start if x is None else np.asarray(x, float)
    assert placed.columns
    slopes = placed.expand(x[None], placed.columns)[0, 1:]
    for slope, column in zip(slopes, placed.columns, strict=True):
        step = location_step if placed.layout.free[column].spec.role == "location" else 3e-6
        shift = step * (abs(x[column]) or 1.0) * np.eye(len(x))[column]
        above, below = placed.photons(np.array([x + shift, x - shift]))
        expected = (above - below) / (2 * shift[column])
        assert np.abs(expected).max() > 0
        np.testing.assert_allclose(
            slope,
            expected,
            rtol=tolerance,
            atol=tolerance * np.abs(expected).max(),
            err_msg=placed.layout.names[column],
        )
