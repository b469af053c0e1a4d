"""`fit.model` begins a new analysis at the best fit, and changes nothing else."""

import pytest

import specodds as so
from specodds.examples import DEMO
from specodds.models import parse


@pytest.mark.parametrize(
    ("text", "spectra", "kept"),
    [
        (
            "tbabs(nH=uniform(0, 3))*(po(PhoIndex=free(2, 1, 3)) + ga(Sigma=fixed(0)))",
            1,
            "LineE=free(start=",
        ),
        (
            "constant(factor=each(fixed(1), free()))*cflux*po(PhoIndex=normal(2, 1))",
            3,
            "each(fixed(1), free(",
        ),
        ("po + ga(LineE=6.4, Sigma=fixed(0)) + ga(LineE=fixed(7), Sigma=gaussian_1.Sigma)", 1, "tied("),
    ],
)
def test_its_text_gives_the_same_analysis_from_the_best_fit(text, spectra, kept):
    data = [so.load(DEMO).select(1, 8).group("counts:50")] * spectra
    first = so.fit(data, text)
    assert kept in repr(first.model)
    assert repr(parse(repr(first.model))) == repr(first.model)
    second = so.fit(data, repr(first.model))
    before, after = first.problem.layout, second.problem.layout
    assert after.start.tolist() == first.x.tolist()
    assert [(p.name, p.lower, p.upper, p.prior) for p in after.free] == [
        (p.name, p.lower, p.upper, p.prior) for p in before.free
    ]
    assert second.statistic.value == pytest.approx(first.statistic.value, abs=1e-3)


@pytest.mark.parametrize("setting", ["uniform(1, 2, start=3)", "free(2, start=3)", "free(start=30)"])
def test_a_start_that_cannot_be_used_is_refused(setting):
    with pytest.raises(so.InputError, match="start"):
        so.fit(so.load(DEMO).select(1, 8), f"powerlaw(PhoIndex={setting})")
