"""Every method that refits simulated spectra meets failed fits with the same rule."""

import numpy as np
import pytest
from engine.spectra import power_law, table

import specodds as so
from specodds.engine.refit import Refitter
from specodds.inference.brisk import BriskRefitter

RUN = {"seed": 1, "workers": 1}
MEANS = power_law(1.6, 1.0)
DATA = table(np.random.default_rng(4).poisson(40 * MEANS / MEANS.sum()))


def fail_one_in(count, monkeypatch, rise=0.0):
    """Of the refits to simulated spectra, which then stop `rise` above their minimum.
    Those spectra fail again if they alone are retried."""
    stubborn = set()
    for kind in (Refitter, BriskRefitter):

        def failing(self, start, observations=None, *more, refit=kind.__call__, **keywords):
            found = refit(self, start, observations, *more, **keywords)
            if observations is not None and len(observations) > 1:
                is_retry = all(spectrum.tobytes() in stubborn for spectrum in observations)
                rows = slice(None, None, 1 if is_retry else count)
                stubborn.update(spectrum.tobytes() for spectrum in observations[rows])
                found.retried[rows] = found.failed[rows] = True
                found.value[rows] += rise
            return found

        monkeypatch.setattr(kind, "__call__", failing)


@pytest.mark.parametrize(
    "simulated",
    [
        lambda: so.fit(DATA, "powerlaw", **RUN).goodness,
        lambda: so.fit(DATA, "powerlaw").errors(method="bootstrap", sims=200, **RUN),
        lambda: so.compare(DATA, "powerlaw", "bbody", sims=200, **RUN).to_dict()["p_value"],
    ],
    ids=["goodness", "bootstrap", "compare"],
)
def test_a_few_failures_are_borne_and_more_are_refused(simulated, monkeypatch):
    fail_one_in(100, monkeypatch, rise=100)
    assert simulated()
    fail_one_in(25, monkeypatch, rise=100)
    with pytest.raises(so.UntrustworthyError, match="simulated spectra could not be fitted"):
        simulated()


@pytest.mark.parametrize(("count", "converged"), [(100, True), (25, False)])
def test_a_neyman_interval_with_too_many_failures_is_marked(count, converged, monkeypatch):
    fail_one_in(count, monkeypatch)
    interval = so.fit(DATA, "powerlaw").errors("norm", method="neyman", sims=200, **RUN)["norm"]
    assert interval.converged == converged


def test_failed_refits_below_the_data_cannot_hide_a_bad_fit(monkeypatch):
    counts = np.zeros(len(MEANS))
    counts[[5, 25]] = 20
    fail_one_in(10, monkeypatch)
    assert so.fit(table(counts), "powerlaw", **RUN).goodness.beyond_simulations
