"""Weak candidates are measured on the sum of like spectra, in the search's reduced basis."""

import numpy as np

import specodds as so
from specodds.data import ccd_response
from specodds.engine.refit import Refitter
from specodds.lines.measure import measure_alone


def test_their_intervals_are_those_of_the_separate_spectra_in_full(monkeypatch):
    response, truth = ccd_response(), "tbabs(nH=0.3)*powerlaw(PhoIndex=1.8, norm=1e-2)"
    data = [
        so.simulate(so.Spectrum.blank(response, exposure=exposure), truth, seed=seed).select(0.5, 8)
        for seed, exposure in enumerate((2e3, 5e3, 9e3))
    ]
    found = so.find_lines(data, "tbabs*powerlaw", compute="p-value", sims=50, seed=1, workers=1)
    quick = [candidate.measures for candidate in found.candidates[:3]]
    monkeypatch.setattr(Refitter, "with_lines", lambda *_: None)
    for candidate, measures in zip(found.candidates, quick, strict=False):
        assert len(candidate.summed.null.segments) == 1
        full = measure_alone(candidate.null, candidate.line)
        for name in ("energy", "flux", "equivalent_width"):
            expected = getattr(full, name)
            np.testing.assert_allclose(
                getattr(measures, name), expected, rtol=0, atol=0.01 * np.ptp(expected)
            )
