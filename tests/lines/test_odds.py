import numpy as np
import pytest
from scipy import integrate, stats
from spectra import CONTINUUM, observe

import specodds as so
from specodds.bayes.dimming import Undimmed

EDGES = np.linspace(1, 3, 41)
COUNTS = np.random.default_rng(1).poisson(30, 40) + 18 * (np.arange(40) == 11)
DATA = so.Spectrum.from_arrays(COUNTS, e_lo=EDGES[:-1], e_hi=EDGES[1:])
FLAT = "polynomial(0, c0=fixed(600))"


def ratios(most, sign=1):
    """Each bin's Bayes factor for a line of uniform(0, most) counts."""

    def mean_likelihood(count):
        return (
            integrate.quad(
                lambda a: stats.poisson.pmf(count, 30 + sign * a),
                0,
                most if sign > 0 else min(most, 30),
                limit=200,
            )[0]
            / most
        )

    return np.array([mean_likelihood(count) for count in COUNTS]) / stats.poisson.pmf(COUNTS, 30)


def test_the_bayes_factor_and_its_sensitivity_match_quadrature():
    found = so.find_lines(
        DATA, FLAT, "gaussian(Sigma=fixed(0), norm=uniform(0, 50))", compute="bayes", seed=1
    )
    assert found.log_bayes_factor == pytest.approx(np.log(ratios(50).mean()), abs=0.02)
    varied = {v.prior: v.log_bayes_factor for v in found.odds.variations}
    assert varied["uniform(0, 500)"].value == pytest.approx(np.log(ratios(500).mean()), abs=0.05)
    for text, estimate in varied.items():
        if text.startswith("normal") and estimate:
            masses = np.diff(stats.norm(*map(float, text[7:-1].split(","))).cdf(EDGES))
            assert estimate.value == pytest.approx(
                np.log(masses @ ratios(50) / masses.sum()), abs=4 * estimate.error + 0.01
            )
    posterior = np.histogram(found.odds.energies, EDGES, weights=found.odds.weights)[0]
    assert posterior == pytest.approx(ratios(50) / ratios(50).sum(), abs=0.02)


@pytest.mark.parametrize("sign", [1, -1])
def test_among_more_bins_than_cells_the_bayes_factor_matches_the_sum_over_bins(sign):
    edges, counts = np.linspace(1, 3, 20_001), np.random.default_rng(3).poisson(30, 20_000)
    data = so.Spectrum.from_arrays(counts, e_lo=edges[:-1], e_hi=edges[1:])
    line, kind = "gaussian(Sigma=fixed(0), norm=uniform(0, 25))", "emission" if sign > 0 else "absorption"
    found = so.find_lines(data, "polynomial(0, c0=fixed(3e5))", line, kind=kind, compute="bayes", seed=1)
    means, (seen, often) = 30 + sign * (np.arange(500) + 0.5) / 20, np.unique(counts, return_counts=True)
    factors = stats.poisson.pmf(seen, means[:, None]).mean(axis=0) / stats.poisson.pmf(seen, 30)
    assert found.log_bayes_factor == pytest.approx(np.log(factors @ often / len(counts)), abs=0.02)


def test_both_kinds_share_the_prior():
    found = so.find_lines(
        DATA, FLAT, "gaussian(Sigma=fixed(0), norm=uniform(0, 50))", kind="both", compute="bayes", seed=1
    )
    assert found.log_bayes_factor == pytest.approx(np.log((ratios(50) + ratios(50, -1)).mean() / 2), abs=0.03)


def test_a_line_among_lines_of_free_energy_matches_quadrature():
    """One of the four is weak, and the new line can share the counts of any or take its place."""
    edges, centres, top = np.linspace(1, 5, 101), np.arange(1.5, 5), 60.0

    def profile(energy):
        return np.diff(stats.norm.cdf(edges, np.asarray(energy)[..., None], 0.05))

    def over_flux(score, weight):
        mass = stats.norm.cdf(score / weight**0.5) - stats.norm.cdf((score - top * weight) / weight**0.5)
        return np.exp(score**2 / weight / 2) * mass * np.sqrt(2 * np.pi / weight) / top

    y = [25, 6, 30, 20] @ profile(centres) + np.random.default_rng(2).standard_normal(100)
    middles, odds = (np.arange(100) + 0.5) / 100, []
    for centre in centres:
        old, new = profile(centre + 0.2 * (middles - 0.5)), profile(centre + middles - 0.5)
        flux, weight = top * (np.arange(150)[:, None, None] + 0.5) / 150, np.vecdot(old, old)
        alone = np.exp(flux * (new @ y)[:, None] - flux**2 * np.vecdot(new, new)[:, None] / 2)
        both = alone * over_flux(old @ y - flux * (new @ old.T), weight)
        odds.append(both.mean() / over_flux(old @ y, weight).mean())

    def line(low, high):
        return f"gaussian(LineE=uniform({low:g}, {high:g}), Sigma=fixed(0.05), norm=uniform(0, {top}))"

    data = so.Spectrum.from_arrays(y=y, errors=np.ones(100), e_lo=edges[:-1], e_hi=edges[1:])
    model = " + ".join(line(centre - 0.1, centre + 0.1) for centre in centres)
    found = so.find_lines(data, model, line(1, 5), compute="bayes", seed=1)
    assert found.log_bayes_factor_error < 0.015
    assert found.log_bayes_factor == pytest.approx(
        np.log(np.mean(odds)), abs=4 * found.log_bayes_factor_error
    )


def test_a_known_line_without_a_prior_keeps_to_a_window():
    data = observe(1, 3000, line=150, energy=4.0)
    model = f"{CONTINUUM} + gaussian(LineE=4, Sigma=fixed(0))"
    priors = so.find_lines(data, model, compute="bayes", seed=1).odds.priors
    low, high = map(float, priors["gaussian.LineE"].removeprefix("uniform(").split(")")[0].split(","))
    assert 3.3 < low < 3.95 and 4.05 < high < 4.7


def test_a_known_line_without_a_prior_cannot_swell_into_a_hump():
    data = observe(1, 3000, line=150, energy=4.0)
    found = so.find_lines(data, f"{CONTINUUM} + gaussian(LineE=4, Sigma=0.02)", compute="bayes", seed=1)
    low, high = map(
        float, found.odds.priors["gaussian.Sigma"].removeprefix("uniform(").split(")")[0].split(",")
    )
    assert low == 0 and 0.1 < high < 1


def test_the_quasars_bayes_factor_from_lines_and_from_compare(shared):
    data = so.load(shared / "chandra-3c186" / "9774.pi", bkg="none").select(0.5, 7)
    absorber, power_law = (
        "tbabs(nH=uniform(0, 1))",
        "powerlaw(PhoIndex=uniform(1, 3), norm=loguniform(1e-5, 1e-3))",
    )
    line = "gaussian(LineE=uniform(0.5, 7), Sigma=fixed(0.02), norm=loguniform(1e-8, 1e-4))"
    found = so.find_lines(data, f"{absorber}*{power_law}", line, compute="bayes,ppp", seed=1)
    both = so.compare(
        data, f"{absorber}*{power_law}", f"{absorber}*({power_law} + {line})", prior_odds=0.1, seed=1
    )
    assert [found.log_bayes_factor, both.log_bayes_factor] == pytest.approx([-0.314] * 2, abs=0.02)
    assert both.log_posterior_odds == pytest.approx(-0.314 + np.log(0.1), abs=0.02)
    assert [found.ppp, both.ppp] == pytest.approx([0.16] * 2, abs=0.04)


def test_default_priors_do_not_look_at_the_candidate():
    low, high = (
        so.find_lines(observe(1, 3000, line=50, energy=e), CONTINUUM, compute="bayes", seed=1).odds.priors
        for e in (2.0, 5.0)
    )
    assert {k: v for k, v in low.items() if k.startswith("line")} == {
        k: v for k, v in high.items() if k.startswith("line")
    }


def test_the_predictive_p_value_matches_the_conjugate_case():
    # One free level under a log-uniform prior has a gamma posterior; the line's bin is known.
    counts = np.array([4, 6, 5, 13])
    data = so.Spectrum.from_arrays(counts, e_lo=np.arange(1.0, 5), e_hi=np.arange(2.0, 6))
    found = so.find_lines(
        data,
        "powerlaw(PhoIndex=fixed(0))",
        "gaussian(LineE=fixed(4.5), Sigma=fixed(0))",
        compute="ppp",
        sims=8000,
        seed=1,
    )
    rng = np.random.default_rng(0)
    level = rng.gamma(counts.sum(), 1 / 4, 400_000)
    rest, own = rng.poisson(3 * level), rng.poisson(level)
    delta = 2 * (
        stats.binom.logpmf(own, own + rest, own / np.maximum(own + rest, 1))
        - stats.binom.logpmf(own, own + rest, 0.25)
    )
    exact = np.mean((3 * own > rest) & (delta > found.candidates[0].delta_statistic - 1e-3))
    assert found.ppp == pytest.approx(exact, abs=3.5 * found.predictive_p.error + 3e-4)


def test_compare_without_priors_says_what_the_bayes_factor_needs():
    result = so.compare(observe(1, 3000), CONTINUUM, "tbabs*cutoffpl", sims=50, seed=1)
    assert result.log_bayes_factor is None
    assert "proper prior" in result.notes[-1]
    with pytest.raises(so.InputError, match="proper prior"):
        so.compare(observe(1, 3000), CONTINUUM, "tbabs*cutoffpl", compute="bayes")


def test_a_needless_absorber_does_not_move_the_default_prior(shared):
    """The best fit covers 99.95% of 3C 120, but most of the posterior covers little. A prior on the scale of
    the best fit would hold only huge lines, and give odds of 170 to 1 against any."""
    folder = shared / "chandra-hetg"
    files = {"rmf": folder / "meg_1.rmf.gz", "arf": folder / "3c120_meg_1.arf.gz", "bkg": "none"}
    data = so.load(folder / "3c120_meg_1.pha.gz", **files).select(0.7, 7)
    plain, covered = (
        so.find_lines(data, model, compute="bayes", seed=1)
        for model in ("tbabs*powerlaw", "tbabs*pcfabs*powerlaw")
    )
    assert covered.continuum["CvrFract"] > 0.999
    assert covered.odds.priors["line gaussian.norm"] == plain.odds.priors["line gaussian.norm"]
    assert covered.odds.log_bayes_factor.value == pytest.approx(plain.odds.log_bayes_factor.value, abs=0.5)


@pytest.mark.parametrize(
    ("prior", "quantile"),
    [
        ("loguniform(0.1, 100)", stats.loguniform(0.1, 100).ppf),
        ("uniform(0, 20)", stats.uniform(0, 20).ppf),
        ("normal(6, 1)", stats.norm(6, 1).ppf),
    ],
)
def test_a_line_behind_a_loose_factor_matches_quadrature(prior, quantile, monkeypatch):
    used, draw = [], Undimmed.draw
    monkeypatch.setattr(Undimmed, "draw", lambda *given: used.append(1) or draw(*given))
    counts = np.random.default_rng(4).poisson(0.1, 40) + 3 * (np.arange(40) == 11)
    data = so.Spectrum.from_arrays(counts, e_lo=EDGES[:-1], e_hi=EDGES[1:])
    model = "constant(factor=uniform(0.05, 4))*polynomial(0, c0=fixed(2))"
    found = so.find_lines(data, model, f"gaussian(Sigma=fixed(0), norm={prior})", compute="bayes", seed=1)
    middles = (np.arange(1000) + 0.5) / 1000
    factor, norm = 0.05 + 3.95 * middles, quantile(middles)[:, None]
    null = stats.poisson.pmf(counts[:, None], 0.1 * factor).prod(axis=0)
    with_line = np.mean((1 + norm / 0.1) ** counts, axis=1) @ np.exp(-norm * factor) / len(norm)
    assert used
    assert found.log_bayes_factor == pytest.approx(np.log(with_line @ null / null.sum()), abs=0.025)
