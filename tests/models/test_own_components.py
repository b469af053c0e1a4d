"""Users' functions, and Astropy's and Sherpa's models, against the built-in components."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from astropy import units
from astropy.modeling import models as astropy_models
from models.evaluating import assert_derivatives, evaluator, layout_of, photons

from specodds.exceptions import InputError
from specodds.models import additive, fixed, from_astropy, from_sherpa, multiplicative

EDGES = np.geomspace(0.3, 10, 61)
LO, HI = EDGES[:-1], EDGES[1:]


def normal(energy, centre, sigma):
    return np.exp(-0.5 * ((energy - centre) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))


def assert_same(model, built_in, lo=LO, hi=HI, rtol=1e-6):
    expected = photons(built_in, lo, hi)
    np.testing.assert_allclose(photons(model, lo, hi), expected, rtol=rtol, atol=1e-12 * expected.max())


def test_a_function_becomes_a_component():
    @additive
    def cut_off(energy, index=1.5, cut=4.0):
        return energy**-index * np.exp(-energy / cut)

    built_in = "cutoffpl(PhoIndex=2, HighECut=4, norm=3)"
    for lo, hi in ((LO, HI), (LO, LO), ([1e-10, 0.01], [0.01, 100])):
        assert_same(cut_off(INDEX=2, norm=3), built_in, lo, hi)
    assert_derivatives(evaluator(cut_off(), LO, HI))
    assert layout_of(cut_off()).names == ("cut_off.index", "cut_off.cut", "cut_off.norm")


def test_a_step_inside_a_bin():
    @multiplicative
    def step(energy, at=3.01, depth=2.0):
        return np.where(energy > at, np.exp(-depth * (at / energy) ** 3), 1)

    assert_same(step(), "edge(edgeE=3.01, MaxTau=2)")
    assert_same(step(Redshift=0.3), "edge(edgeE=3.01, MaxTau=2, Redshift=0.3)")
    assert_derivatives(evaluator(step(), LO, HI))


def test_a_function_without_parameters():
    assert_same(additive(lambda energy: energy**-2)(norm=2), "po(PhoIndex=2, norm=2)")


@pytest.mark.parametrize("sigma", [0.3, 1e-3, 1e-7])
def test_a_narrow_line_at_a_parameter_is_found_without_hints(sigma):
    @additive
    def line(energy, centre=6.4, width=0.1):
        return 1 + normal(energy, centre, width)

    assert_same(line(width=sigma), f"poly(0) + gaussian(LineE=6.4, Sigma={sigma})")


def test_a_narrow_line_elsewhere_is_refused_until_it_is_declared():
    def line(energy, shift=0.1):
        return 1 + normal(energy, 6.31 + shift, 3e-4)

    with pytest.raises(InputError, match=r"line has a feature between 6.2.* and 6.6.*features="):
        photons(additive(line)(), LO, HI)
    for features in ([6.41], lambda shift: [6.31 + shift]):
        assert_same(additive(line, features=features)(), "poly(0) + gaussian(LineE=6.41, Sigma=3e-4)")


def branching(energy, a=1.0):
    return energy**-a if a > 0 else np.ones_like(energy)


def mixing_rows(energy, a=1.0):
    return energy ** -np.max(a)


def mixing_rows_rarely(energy, a=1.0):
    return energy ** -(np.mean(a) if np.any(a > 2.9) else a)


def changing_its_argument(energy, a=1.0):
    energy **= -a
    return energy


@pytest.mark.parametrize("function", [branching, mixing_rows, mixing_rows_rarely, changing_its_argument])
def test_functions_that_do_not_broadcast(function):
    x = np.c_[np.linspace(0.5, 3, 30), np.ones(30)]
    found = evaluator(additive(function)(), LO, HI).photons(x)
    np.testing.assert_allclose(found, evaluator("powerlaw", LO, HI).photons(x), rtol=1e-6)


def test_hints():
    @additive(limits={"sigma": (1e-3, 1)}, locations=["centre"], widths="sigma", fixed=["tilt"], name="line")
    def profile(energy, centre=6.4, sigma=0.1, tilt=0.0):
        return normal(energy, centre, sigma) * energy**tilt

    found = [(p.name, p.spec.role, p.lower, p.upper) for p in layout_of(profile()).free]
    assert found == [
        ("line.centre", "location", 0, np.inf),
        ("line.sigma", "width", 1e-3, 1),
        ("line.norm", "norm", 0, np.inf),
    ]


@pytest.mark.parametrize(
    ("function", "hints", "message"),
    [
        (lambda e, a: e, {}, "a must be a keyword with a default"),
        (lambda e, a="x": e, {}, "must be a finite number"),
        (lambda e, norm=1: e, {}, "Remove the function's own"),
        (lambda e, a=1, A=2: e, {}, "letter case"),
        (lambda e, slope=1: e, {"fixed": ["slop"]}, "Did you mean slope"),
        (lambda e, a=1: e, {"limit": {}}, "Did you mean limits"),
        (lambda e, a=1: e, {"limits": {"a": (2, None)}}, "outside its limits"),
        (lambda e, a=1: math.exp(e), {}, "must take a NumPy array"),
        (lambda e, a=1: e[:3], {}, "one number for each"),
        (lambda e, a=1: e / e.sum(), {}, "depends on the others"),
        (lambda e, a=1: np.sin(1e15 * e), {}, "does not settle"),
        (3, {}, "needs a function of energy"),
    ],
)
def test_unusable_functions(function, hints, message):
    with pytest.raises(InputError, match=message):
        photons(additive(function, **hints)(), LO, HI)


def test_astropy_parameters_and_values():
    theirs = astropy_models.PowerLaw1D(3, 1, 1.7, fixed={"x_0": True}, bounds={"alpha": (0, None)})
    model = from_astropy(theirs, additive=True)
    found = [(p.spec.name, p.spec.role, p.lower) for p in layout_of(model).free]
    assert found == [("amplitude", "norm", -np.inf), ("alpha", "shape", 0)]
    assert_same(model.set(alpha=fixed(2)), "po(PhoIndex=2, norm=3)")
    assert theirs.parameters.tolist() == [3, 1, 1.7]
    theirs.alpha = 5
    assert_same(model, "po(PhoIndex=1.7, norm=3)")


def test_astropy_sums_and_factors():
    line = astropy_models.Gaussian1D(1 / (1e-4 * np.sqrt(2 * np.pi)), 6.4, 1e-4)
    both = from_astropy(line + astropy_models.Const1D(2), additive=True)
    assert_same(both, "gaussian(LineE=6.4, Sigma=1e-4) + poly(0, c0=2)")
    assert {spec.role for spec in both.component_type.parameters} == {"shape"}
    assert from_astropy(line, additive=True).component_type.parameters[0].role == "norm"
    assert_same(from_astropy(astropy_models.Const1D(2), additive=False), "constant(factor=2)")


def test_astropy_refusals():
    for model, message in [
        (astropy_models.Gaussian2D(), "one input"),
        (astropy_models.Gaussian1D, "one input"),
        (astropy_models.BlackBody(1e7 * units.K), "has a unit"),
        (astropy_models.Gaussian1D(tied={"mean": lambda m: m.stddev}), "tied in Astropy"),
    ]:
        with pytest.raises(InputError, match=message):
            from_astropy(model, additive=True)


@pytest.fixture
def sherpa():
    return pytest.importorskip("sherpa.models")


def xspec_like(sherpa, formula, norm=True):
    """A model that, like XSPEC's, takes only contiguous rising bins and keeps state during a call."""

    class Strict(sherpa.ArithmeticModel):
        def __init__(self):
            self.slope = sherpa.Parameter("strict", "slope", 1.0, 0, 5)
            self.norm = sherpa.Parameter("strict", "norm", 1.0, 0)
            self.scratch = None
            super().__init__("strict", (self.slope, self.norm) if norm else (self.slope,))

        def calc(self, p, lo, hi):
            self.scratch = p
            assert np.array_equal(lo[1:], hi[:-1])
            assert np.all(hi > lo)
            return formula(lo, hi, *self.scratch)

    return Strict()


def decay(lo, hi, slope, norm):
    return norm * (np.exp(-slope * lo) - np.exp(-slope * hi)) / slope


def test_sherpa_parameters_and_values(sherpa):
    theirs = sherpa.PowLaw1D()
    theirs.gamma, theirs.ampl = 1.7, 3
    model = from_sherpa(theirs)
    assert [(p.spec.name, p.spec.role, p.lower, p.upper) for p in layout_of(model).free] == [
        ("gamma", "shape", -10, 10),
        ("ampl", "norm", 0, np.inf),
    ]
    assert_same(model.set(gamma=2), "po(PhoIndex=2, norm=3)")
    assert_same(model, "po(PhoIndex=1.7, norm=3)", LO, LO)
    assert_derivatives(evaluator(model, LO, HI))
    assert [parameter.val for parameter in theirs.pars] == [1.7, 1, 3]


def test_sherpa_sums_and_factors(sherpa):
    assert_same(
        from_sherpa(sherpa.PowLaw1D("a") + sherpa.PowLaw1D("b")).set(gamma_2=2), "po + po(PhoIndex=2)"
    )
    assert_same(from_sherpa(sherpa.Const1D(), additive=False).set(c0=2), "constant(factor=2)")
    assert_same(from_sherpa(sherpa.Scale1D()).set(c0=2), "constant(factor=2)")
    sampled = sherpa.PowLaw1D()
    sampled.integrate = False
    assert_same(from_sherpa(sampled, additive=True), "powerlaw")


def test_sherpa_gets_contiguous_bins_from_any_subset_and_thread(sherpa):
    model, bins = from_sherpa(xspec_like(sherpa, decay)), [40, 3, 4, 17]
    placed = evaluator(model, LO[bins], HI[bins])
    x = np.c_[np.linspace(0.5, 3, 40), np.full(40, 2.0)]
    with ThreadPoolExecutor(4) as pool:
        found = np.vstack(list(pool.map(placed.photons, np.split(x, 20))))
    np.testing.assert_allclose(found, decay(LO[bins], HI[bins], x[:, :1], 2), rtol=1e-10)


def test_sherpa_factor_on_bins(sherpa):
    model = from_sherpa(xspec_like(sherpa, lambda lo, hi, slope: slope * (lo + hi) / 2, norm=False))
    assert not model.additive
    assert_same(model.set(slope=2), "poly(c0=0, c1=2)", [5, 1, 1.5], [6, 2, 3])


def test_a_sherpa_convolution_needs_a_grid(sherpa):
    unit_flux = xspec_like(sherpa, lambda lo, hi, slope, norm: norm * (hi - lo) / (hi[-1] - lo[0]))
    with pytest.raises(InputError, match=r"depends on the other bins.*grid="):
        from_sherpa(unit_flux)
    model = from_sherpa(unit_flux, grid=np.linspace(1, 11, 50))
    np.testing.assert_allclose(photons(model, [2, 7], [3, 9]), [0.1, 0.2])
    with pytest.raises(InputError, match="Widen the grid"):
        photons(model, LO, HI)


def test_sherpa_refusals(sherpa):
    linked = sherpa.Gauss1D()
    linked.fwhm = linked.pos + 1
    with pytest.raises(InputError, match="fwhm is linked"):
        from_sherpa(linked)
    with pytest.raises(InputError, match="instance of a Sherpa model"):
        from_sherpa(sherpa.Gauss1D)
    with pytest.raises(InputError, match=r"Sherpa cannot evaluate log at the values \[0.0, -1.0, 1.0\]"):
        from_sherpa(sherpa.Log())
