"""A large response is held in its panels alone, which changes no number."""

import pickle
import weakref

import numpy as np
from scipy.sparse import csr_array, random_array

import specodds as so
from specodds.data import ccd_response


def test_a_released_matrix_is_freed_and_restored_exactly(monkeypatch):
    monkeypatch.setattr("specodds.instrument.matrix.HELD_TWICE", 0)
    monkeypatch.setattr("specodds.data.stored_matrix._AT_ONCE", 3000)
    blank = so.Spectrum.blank(ccd_response(), exposure=1e4)
    data = so.simulate(blank, "powerlaw(PhoIndex=1.8, norm=1e-2)", seed=1).select((1, 3), (4, 7))
    original, held = data.binned.matrix.copy(), weakref.ref(data.binned.matrix)
    so.fit(data, "powerlaw")
    assert held() is None

    stored, rows = pickle.loads(pickle.dumps(data)).binned.stored, np.array([90, 3, 3, original.shape[0] - 1])
    left = csr_array(random_array((40, original.shape[0]), density=0.02, rng=1))
    for restored, right in (
        (data.binned.matrix, original),
        (stored.rows(rows), original[rows]),
        (stored.premultiplied(left), left @ original),
    ):
        assert restored.nnz == right.nnz
        np.testing.assert_array_equal(restored.toarray(), right.toarray())
