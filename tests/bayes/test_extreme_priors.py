"""A prior at extreme values either works or is refused with its cause."""

import math

import numpy as np
import pytest

import specodds as so

EDGES = np.linspace(1, 7, 61)
DATA = so.Spectrum.from_arrays(np.round(-np.diff(5000 / EDGES)), e_lo=EDGES[:-1], e_hi=EDGES[1:])


def log_evidence(index="uniform(1, 3)", norm="loguniform(1e2, 1e6)"):
    return so.evidence(DATA, f"powerlaw(PhoIndex={index}, norm={norm})", seed=1, workers=1).log_evidence


@pytest.mark.parametrize(
    ("prior", "cause"),
    [
        ("normal(2, 1e-300)", "too narrow"),
        ("normal(2, 1e-15)", "too narrow"),
        ("uniform(0, 1e-320)", "too narrow"),
        ("normal(2, 1e300)", "too far"),
        ("uniform(-1e308, 1e308)", "too far"),
        ("loguniform(1e-300, 1e10)", "too far"),
    ],
)
def test_what_floating_point_cannot_hold_is_refused(cli, prior, cause):
    assert cause in cli.refusal("posterior", so.examples.DEMO, "--model", f"powerlaw(PhoIndex={prior})")


def test_the_narrowest_prior_is_a_fixed_value():
    assert log_evidence("normal(2, 1e-9)") == pytest.approx(log_evidence("fixed(2)"), abs=0.03)


def test_the_widest_prior_only_dilutes_the_evidence():
    assert log_evidence("uniform(-1e100, 1e100)") == pytest.approx(log_evidence() - math.log(1e100), abs=0.03)


@pytest.mark.parametrize(
    "norm", ["loguniform(1e99, 1e100)", "fixed(1e308)", "normal(1e50, 1e41, lower=9.9e49)"]
)
def test_a_model_that_is_nowhere_near_the_data(norm):
    with pytest.raises(so.UntrustworthyError, match="lost in rounding"):
        log_evidence(norm=norm)
