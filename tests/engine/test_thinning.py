"""A continuum that is called in few bins, against closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from specodds.engine.thinning import Thinned
from specodds.models.on_grid import OnGrid

EDGES = np.linspace(2, 100, 2501)
TOLERANCE = 1e-9


def spectra(edges, values):
    """A cut-off power law under an edge that stays in place, and a line that moves."""
    index, cut, line, energy = values.T[:, :, None]
    E = (edges[1:] + edges[:-1]) / 2
    bump = line * np.exp(-0.5 * ((E - energy) / (0.06 * energy)) ** 2)
    return E**-index * np.exp(-E / cut) * np.where(E > 7.1, 0.6, 1.0) * (1 + bump)


def thinned(heights=spectra, edges=EDGES):
    formula = OnGrid("continuum", heights, additive=True)
    return Thinned.of(formula, edges, np.array([1.5, 20.0, 0.0, 20.0]), (5, 70), TOLERANCE)


@given(st.floats(0, 3), st.floats(5, 500), st.sampled_from([0, 0.01, 1]), st.floats(6, 60))
def test_a_thinned_spectrum_is_the_whole_one(index, cut, line, energy):
    values = np.array([[index, cut, line, energy]])
    true, band = spectra(EDGES, values)[0], (EDGES[:-1] > 5) & (EDGES[1:] < 70)
    errors = thinned().at(values)[0] / true - 1
    assert np.average(errors[band] ** 2, weights=true[band]) < 10 * TOLERANCE


def test_only_a_rough_row_is_called_in_every_bin():
    calls = []

    def counted(edges, values):
        calls.append((len(values), len(edges) - 1))
        return spectra(edges, values)

    formula = thinned(counted)
    calls.clear()
    formula.at(np.array([[1.0, 10, 0, 20], [2.0, 30, 0, 20], [2.0, 30, 1, 20]]))
    assert calls == [(3, pytest.approx(80, abs=10)), (1, 2500)]


def test_few_bins_or_a_negative_spectrum_are_left_whole():
    assert thinned(edges=EDGES[::20]) is None
    assert thinned(lambda edges, values: spectra(edges, values) - 1e-3) is None
