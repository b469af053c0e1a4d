import pytest

import specodds as so


@pytest.mark.parametrize(
    "line",
    ["gaussian(Sigma=free(0.1, 0, 0.3))", "gsmooth(Sig_6keV=free(0.1, 0, 0.3))*gaussian(Sigma=fixed(0))"],
)
def test_an_end_at_which_a_line_has_no_width_does_not_rest_on_the_reduced_basis(shared, line):
    """The ends are those of the full model. In the reduced basis alone, the lower one lay at ΔC = 2.4."""
    data = so.load(shared / "chandra-3c273" / "3c273.pi").select(0.5, 7)
    found = so.find_lines(data, "powerlaw", line, sims=50, seed=1, workers=1, compute="p-value", max_lines=1)
    assert found.candidates[0].measures.norm == pytest.approx((2.291e-6, 1.282e-6, 4.431e-6), rel=5e-3)
