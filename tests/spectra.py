"""Simulated spectra for the tests of the line search."""

import numpy as np

import specodds as so
from specodds.data import ccd_response

RESPONSE = ccd_response()
CONTINUUM = "tbabs*powerlaw"


def expected(model, counts):
    """Counts in each channel for a model's shape, summing to `counts`."""
    blank = so.Spectrum.blank(RESPONSE, exposure=1e9)
    shape = so.simulate(blank, model, seed=0).source.counts
    return shape * counts / shape.sum()


def observe(seed, counts, *, line=0, energy=3.0, rate=None, instrumental=0, nH=0.2):
    rng = np.random.default_rng(seed)
    profile = expected(f"gaussian(LineE={energy}, Sigma=0.02, norm=1e-2)", 1)
    source = expected(f"tbabs(nH={nH})*powerlaw(PhoIndex=1.8, norm=1e-2)", counts) + line * profile
    bkg = (rate or 0) + instrumental * profile
    background = None if rate is None else rng.poisson(bkg)
    return so.Spectrum.from_arrays(
        rng.poisson(source + bkg), response=RESPONSE, exposure=1e4, background=background
    ).select(0.5, 8)


def search_once(*arguments, **options):
    """One search and its p-value, by plain simulation."""
    return so.find_lines(*arguments, **{"compute": "p-value", "sampling": "plain", "max_lines": 1} | options)
