import math

import pytest

from specodds import InputError
from specodds.engine.confidence import (
    confidence,
    delta_statistic,
    probability_of_delta,
    probability_to_sigma,
    sigma_to_probability,
)

DELTA_CHI_SQUARE = [
    ({"sigma": 1}, (1.00, 2.30, 3.53, 4.72, 5.89, 7.04)),
    ({"level": 0.9}, (2.71, 4.61, 6.25, 7.78, 9.24, 10.6)),
    ({"sigma": 2}, (4.00, 6.18, 8.02, 9.72, 11.3, 12.8)),
    ({"level": 0.99}, (6.63, 9.21, 11.3, 13.3, 15.1, 16.8)),
    ({"sigma": 3}, (9.00, 11.8, 14.2, 16.3, 18.2, 20.1)),
    ({"level": 0.9999}, (15.1, 18.4, 21.1, 23.5, 25.7, 27.9)),
]


@pytest.mark.parametrize(("given", "row"), DELTA_CHI_SQUARE)
def test_the_table_for_one_to_six_parameters(given, row):
    level = confidence(**given)
    for parameters, expected in enumerate(row, start=1):
        delta = delta_statistic(level, parameters)
        assert float(f"{delta:.3g}") == expected
        assert probability_of_delta(delta, parameters) == pytest.approx(level, abs=1e-12)


@pytest.mark.parametrize("sigma", [0.1, 1, 2.5, 5, 7])
def test_closed_forms(sigma):
    level = sigma_to_probability(sigma)
    assert level == pytest.approx(math.erf(sigma / math.sqrt(2)), abs=1e-15)
    assert probability_to_sigma(level) == pytest.approx(sigma, rel=1e-5)
    assert delta_statistic(level) == pytest.approx(sigma**2, rel=1e-5)
    assert delta_statistic(level, 2) == pytest.approx(-2 * math.log1p(-level), rel=1e-9)


def test_the_default_is_one_sigma():
    assert confidence() == pytest.approx(0.682689492)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"level": 90}, "give 0.9"),
        ({"level": 1}, "between 0 and 1"),
        ({"level": math.nan}, "between 0 and 1"),
        ({"sigma": 0}, "above 0"),
        ({"sigma": 90}, "level 0.9"),
        ({"level": 0.9, "sigma": 1}, "only one"),
    ],
)
def test_bad_levels(given, message):
    with pytest.raises(InputError, match=message):
        confidence(**given)
