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


def blended(seed):
    """An iron complex beside a sparse background, and its model. One line has a width of 0."""
    lines = "+".join(
        f"gaussian(LineE={energy}, Sigma={sigma}, norm={norm})"
        for energy, sigma, norm in [(6.43, 0.04, 2.8e-4), (7.06, 0, 4e-5), (6.6, 0.38, 1.8e-4)]
    )
    rng, source = np.random.default_rng(seed), expected(f"powerlaw(PhoIndex=0.7, norm=5.7e-4)+{lines}", 60000)
    counts, background = rng.poisson(source + 0.5), rng.poisson(0.5, len(source))
    data = so.Spectrum.from_arrays(counts, response=RESPONSE, exposure=1e5, background=background)
    model = "powerlaw + gaussian(LineE=6.43) + gaussian(LineE=7.06) + gaussian(LineE=6.6, Sigma=0.4)"
    return data.select(4, 10), model


def search_once(*arguments, **options):
    """One search and its p-value, by plain simulation."""
    return so.find_lines(*arguments, **{"compute": "p-value", "sampling": "plain", "max_lines": 1} | options)
