"""A first fit finds its way on merged bins, and must end where the full response leads."""

import numpy as np
import pytest

import specodds as so
from specodds.data import ccd_response
from specodds.engine import coarse

BLANK = so.Spectrum.blank(ccd_response(energies=700, channels=512), exposure=1e5)
CONTINUUM = "powerlaw(PhoIndex=1.8, norm=1e-2)"


@pytest.mark.parametrize(
    ("truth", "model"),
    [
        (f"{CONTINUUM} + gaussian(LineE=4, Sigma=0, norm=2e-5)", "powerlaw + gaussian"),
        (f"{CONTINUUM} + gaussian(LineE=5, Sigma=0.6, norm=1e-4)", "powerlaw + gaussian"),
        (f"edge(edgeE=3, MaxTau=0.1)*{CONTINUUM}", "edge*powerlaw"),
        (f"tbabs(nH=0.3)*(bbody(kT=0.3, norm=2e-4) + {CONTINUUM})", "tbabs*(bbody + powerlaw)"),
    ],
)
def test_pooling_changes_no_fit(truth, model, monkeypatch):
    data = so.simulate(BLANK, truth, seed=1).select(0.5, 8)
    quick = so.fit(data, model)
    assert coarse.stand_ins(quick.problem, quick.problem.observed).pooled.bins < quick.problem.bins / 2
    monkeypatch.setattr(coarse, "_LEAST_SAVING", np.inf)
    assert quick.deviance == pytest.approx(so.fit(data, model).deviance, abs=1e-3)


def test_lines_without_starting_values_each_find_their_own():
    energies = np.linspace(1, 7, 6)
    lines = "".join(f" + gaussian(LineE={energy}, Sigma=0.03, norm={2e-4 / energy})" for energy in energies)
    fit = so.fit(so.simulate(BLANK, CONTINUUM + lines, seed=1).select(0.5, 8), "powerlaw" + " + gaussian" * 6)
    found = sorted(value for name, value in fit.parameters.items() if name.endswith("LineE"))
    assert found == pytest.approx(energies, abs=0.03)
