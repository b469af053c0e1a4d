"""Are the evidences' errors and verdicts honest? Simulated problems whose evidences are known exactly.

python validation/evidence_errors.py [PROBLEMS]

The exact values share no code with specodds: amplitudes are integrated in closed form, and at most three
other parameters on a fine grid. Exits with status 1 if a result is called reliable and yet is far off.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import sys
import time
from collections import defaultdict

import numpy as np
from scipy.special import gammainc, gammaincc, gammaln, logsumexp
from scipy.stats import multivariate_normal

import specodds as so
from specodds.bayes.evidence import proper_density
from specodds.bayes.evidence_methods import METHODS, Integral, nested_sampling, solve
from specodds.bayes.evidence_methods.density_ratio import savage_dickey, vanishing_parameter
from specodds.engine.analysis import Analysis
from specodds.engine.parallel import Runner

# The slow methods see one problem in so many. These share no factor with the number of families.
EVERY = {"grid": 3, "cubature": 3, "prior-mc": 2, "nested": 19}


def log_gamma_integral(shape, rate, low, high):
    """ln ∫ a^(shape − 1) exp(−rate a) da from `low` to `high`."""
    low, high = rate * low, rate * high
    mass = np.where(
        low > shape,
        gammaincc(shape, low) - gammaincc(shape, high),
        gammainc(shape, high) - gammainc(shape, low),
    )
    return gammaln(shape) - shape * np.log(rate) + np.log(np.maximum(mass, 1e-300))


def nodes(low, high, panels):
    """Nodes, and the logarithms of weights that add up to 1."""
    x, w = np.polynomial.legendre.leggauss(6)
    unit = ((np.arange(panels)[:, None] + (x + 1) / 2) / panels).ravel()
    return low + (high - low) * unit, np.log(np.tile(w, panels) / 2 / panels)


def nodes_between(edges):
    """Likewise, with a panel between each two edges."""
    unit, weights = nodes(0, 1, 1)
    widths = np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * unit).ravel(), (weights + np.log(widths / widths.sum())).ravel()


def power_law(edges, index):
    rise = 1 - np.asarray(index)[..., None]
    return np.diff(edges**rise) / rise


def log_poisson(counts, mean):
    return counts * np.log(mean) - mean - gammaln(counts + 1)


def over_norm(counts, shapes, low, high):
    """ln of the likelihood of norm × shapes, averaged over loguniform(low, high)."""
    fixed = np.log(shapes) @ counts - gammaln(counts + 1).sum() - np.log(np.log(high / low))
    return fixed + log_gamma_integral(counts.sum(), shapes.sum(axis=-1), low, high)


def line_odds(counts, mean, top):
    """ln B in each bin for a line of uniform(0, top) counts."""
    return log_gamma_integral(counts + 1, 1.0, mean, mean + top) - counts * np.log(mean) + mean - np.log(top)


def table(edges, counts):
    return so.Spectrum.from_arrays(counts, e_lo=edges[:-1], e_hi=edges[1:])


def continuum(rng):
    """From 15 to 30,000 counts; the prior often cuts through the peak."""
    edges, index, norm = np.linspace(0.5, 8, 41), rng.uniform(1.3, 2.7), 10 ** rng.uniform(1, 4.2)
    counts = rng.poisson(norm * power_law(edges, index))
    low = round(index - rng.choice([0.0, 0.2, 2.0]), 3)
    grid, weights = nodes(low, 4, 600)
    exact = logsumexp(over_norm(counts, power_law(edges, grid), 0.1, 1e6) + weights)
    return (
        table(edges, counts),
        f"powerlaw(PhoIndex=uniform({low}, 4), norm=loguniform(0.1, 1e6))",
        exact,
        None,
    )


def polynomial(rng):
    """Gaussian data and priors, with 1 to 6 strongly correlated coefficients."""
    size, x, errors = rng.integers(1, 7), np.linspace(0.2, 2, 30), rng.uniform(0.1, 2) * np.ones(30)
    design, sd = x[:, None] ** np.arange(size), round(10 ** rng.uniform(0, 1.5), 2)
    y = design @ rng.normal(0, sd, size) + rng.normal(0, errors)
    exact = multivariate_normal(cov=sd**2 * design @ design.T + np.diag(errors**2)).logpdf(y)
    priors = ", ".join(f"c{k}=normal(0, {sd})" for k in range(size))
    return (
        so.Spectrum.from_arrays(y=y, errors=errors, x=x),
        f"polynomial(degree={size - 1}, {priors})",
        exact,
        None,
    )


def with_lines(rng, count):
    edges, norm = np.linspace(1, 5, rng.choice([41, 81, 201])), round(10 ** rng.uniform(2, 4))
    mean = norm * power_law(edges, 2.0)
    bright = mean.copy()
    for place in rng.integers(len(mean), size=count):
        bright[place] += rng.choice([0, 2, 4, 7]) * np.sqrt(mean[place] + 1)
    return edges, norm, mean, rng.poisson(bright), round(12 * np.sqrt(mean[0] + 1))


def line_text(top, place="uniform(1, 5)"):
    return f" + gaussian(LineE={place}, Sigma=fixed(0), norm=uniform(0, {top}))"


def line_on_known_continuum(rng):
    edges, norm, mean, counts, top = with_lines(rng, 1)
    odds = logsumexp(line_odds(counts, mean, top)) - np.log(len(mean))
    model = f"powerlaw(PhoIndex=fixed(2), norm=fixed({norm}))" + line_text(top)
    return table(edges, counts), model, log_poisson(counts, mean).sum() + odds, odds


def line_on_free_continuum(rng):
    """The location is known in a third of these."""
    edges, _, mean, counts, top = with_lines(rng, 1)
    strongest = np.argmax((counts - mean) / np.sqrt(mean))
    known = rng.random() < 1 / 3
    places = [strongest] if known else slice(None)
    # Integrated in the counts' logarithm, against which the index hardly leans.
    width = 1 / np.sqrt(counts.sum())
    indices, index_weights = nodes(max(2 - 22 * width, 0.01), min(2 + 22 * width, 4), 6)
    totals, total_weights = nodes(np.log(counts.sum()) - 12 * width, np.log(counts.sum()) + 7 * width, 6)
    shapes = power_law(edges, indices)
    means = np.exp(totals)[:, None, None] * shapes / shapes.sum(axis=1, keepdims=True)
    volume = (min(2 + 22 * width, 4) - max(2 - 22 * width, 0.01)) / 3.99 * 19 * width / np.log(1e6)
    null = log_poisson(counts, means).sum(axis=-1) + total_weights[:, None] + index_weights + np.log(volume)
    odds = line_odds(counts[places], means[..., places], top)
    exact = logsumexp(null + logsumexp(odds, axis=-1)) - np.log(odds.shape[-1])
    place = f"fixed({edges[strongest : strongest + 2].mean()})" if known else "uniform(1, 5)"
    model = "powerlaw(PhoIndex=uniform(0.01, 4), norm=loguniform(1, 1e6))" + line_text(top, place)
    return table(edges, counts), model, exact, exact - logsumexp(null)


def two_lines(rng):
    """Either line can be either bump, and both can share one."""
    edges, norm, mean, counts, top = with_lines(rng, 2)
    single = line_odds(counts, mean, top)
    pairs = single[:, None] + single
    first, weights = nodes(0, top, 40)
    both = line_odds(counts, mean + first[:, None], top) + counts * np.log1p(first[:, None] / mean)
    np.fill_diagonal(pairs, logsumexp(both + (weights - first)[:, None], axis=0))
    exact = log_poisson(counts, mean).sum() + logsumexp(pairs) - 2 * np.log(len(mean))
    model = f"powerlaw(PhoIndex=fixed(2), norm=fixed({norm}))" + 2 * line_text(top)
    return table(edges, counts), model, exact, None


def broken_power_law(rng):
    """A break at an unknown energy, which the data often do not need."""
    energy, norm, second = np.linspace(1.05, 7.95, 40), 10 ** rng.uniform(1, 2.7), rng.choice([1.5, 2, 3])

    def shape(break_energy, index):
        return energy**-1.5 * np.maximum(energy / break_energy, 1) ** (1.5 - index)

    counts = rng.poisson(norm * shape(rng.uniform(2, 5), second))
    (breaks, break_weights), (indices, index_weights) = nodes(1.5, 6, 60), nodes(0, 4, 30)
    values = over_norm(counts, shape(breaks[:, None, None], indices[:, None]), 1, 1e4)
    model = (
        "bknpower(PhoIndx1=fixed(1.5), BreakE=uniform(1.5, 6), PhoIndx2=uniform(0, 4), "
        "norm=loguniform(1, 1e4))"
    )
    exact = logsumexp(values + break_weights[:, None] + index_weights)
    return so.Spectrum.from_arrays(counts, energy=energy), model, exact, None


def free_break(rng):
    """A weak break that can leave the band at either end, where one index loses its meaning."""
    energy = np.geomspace(0.5, 7, 30)
    counts = rng.poisson(10 ** rng.uniform(2, 2.7) * energy**-1.0 * np.maximum(energy / 1.3, 1) ** 0.2)
    (breaks, break_weights), (indices, weights) = nodes_between(energy), nodes(-1, 3, 48)
    first, second = indices[:, None, None], indices[:, None]
    values = [
        logsumexp(
            over_norm(counts, energy**-first * np.maximum(energy / knee, 1) ** (first - second), 1e-3, 1e7)
            + weights[:, None]
            + weights
        )
        for knee in breaks
    ]
    model = (
        "bknpower(PhoIndx1=uniform(-1, 3), BreakE=uniform(0.5, 7), PhoIndx2=uniform(-1, 3), "
        "norm=loguniform(1e-3, 1e7))"
    )
    return so.Spectrum.from_arrays(counts, energy=energy), model, logsumexp(values + break_weights), None


def loose_cut_off(rng):
    """A cut-off in the band or far above it."""
    energy, cut = np.geomspace(0.5, 7, 30), rng.choice([5, 20, 300])
    counts = rng.poisson(10 ** rng.uniform(1.5, 2.7) / energy * np.exp(-energy / cut))
    (cuts, cut_weights), (indices, weights) = nodes(0, np.log(500), 30), nodes(-1, 3, 60)
    shapes = energy ** -indices[:, None] * np.exp(-energy / np.exp(cuts)[:, None, None])
    exact = logsumexp(over_norm(counts, shapes, 1, 1e4) + cut_weights[:, None] + weights)
    model = "cutoffpl(PhoIndex=uniform(-1, 3), HighECut=loguniform(1, 500), norm=loguniform(1, 1e4))"
    return so.Spectrum.from_arrays(counts, energy=energy), model, exact, None


def fading_black_body(rng):
    """A soft excess that is absent, marginal or clear."""
    energy = np.geomspace(0.5, 7, 30)

    def black_body(kT):
        return 8.0525 * energy**2 / kT**4 / np.expm1(energy / kT)

    counts = rng.poisson(200 / energy + rng.choice([0, 0.5, 1.5]) * black_body(0.2))
    (temperatures, weights), (norms, norm_weights) = nodes(0.05, 3, 100), nodes(*np.log([1e-3, 1e3]), 50)
    values = [
        logsumexp(log_poisson(counts, 200 / energy + np.outer(np.exp(norms), shape)).sum(1) + norm_weights)
        for shape in black_body(temperatures[:, None])
    ]
    model = (
        "powerlaw(PhoIndex=fixed(1), norm=fixed(200)) "
        "+ bbody(kT=uniform(0.05, 3), norm=loguniform(1e-3, 1e3))"
    )
    return so.Spectrum.from_arrays(counts, energy=energy), model, logsumexp(values + weights), None


def faint_edge(rng):
    """An edge of unknown energy, which may not be there."""
    energy = np.geomspace(0.5, 7, 30)

    def absorbed(threshold, depth):
        return np.exp(-depth * (energy >= threshold) * (threshold / energy) ** 3) / energy

    counts = rng.poisson(10 ** rng.uniform(2, 2.7) * absorbed(rng.uniform(1, 4), rng.choice([0, 0.2, 0.5])))
    (thresholds, threshold_weights), (depths, weights) = nodes_between(energy), nodes(0, 2, 40)
    values = over_norm(counts, absorbed(thresholds[:, None, None], depths[:, None]), 1, 1e4)
    model = (
        "edge(edgeE=uniform(0.5, 7), MaxTau=uniform(0, 2)) "
        "* powerlaw(PhoIndex=fixed(1), norm=loguniform(1, 1e4))"
    )
    exact = logsumexp(values + threshold_weights[:, None] + weights)
    return so.Spectrum.from_arrays(counts, energy=energy), model, exact, None


def joint(rng):
    """2 to 10 spectra with one index and a norm each."""
    edges, index = np.linspace(0.5, 8, 21), rng.uniform(1.3, 2.7)
    counts = [
        rng.poisson(10 ** rng.uniform(1, 3) * power_law(edges, index)) for _ in range(rng.integers(2, 11))
    ]
    grid, weights = nodes(0, 4, 300)
    exact = logsumexp(sum(over_norm(each, power_law(edges, grid), 0.1, 1e5) for each in counts) + weights)
    model = "powerlaw(PhoIndex=uniform(0, 4), norm=each(loguniform(0.1, 1e5)))"
    return [table(edges, each) for each in counts], model, exact, None


FAMILIES = (
    continuum,
    polynomial,
    line_on_known_continuum,
    line_on_free_continuum,
    two_lines,
    broken_power_law,
    joint,
    free_break,
    loose_cut_off,
    fading_black_body,
    faint_edge,
)


def measure(number):
    """Yield each method's name, result, distance from the truth and CPU time on one problem."""
    family = FAMILIES[number % len(FAMILIES)]
    data, model, exact, exact_odds = family(np.random.default_rng([2027, number]))
    density = proper_density(Analysis.of(data, model))
    integral = Integral(density, Runner.of(number, 1))
    for method in sorted(METHODS, key=lambda name: name != "importance"):
        if number % EVERY.get(method, 1) == 0 and (method != "nested" or nested_sampling.is_installed()):
            start = time.process_time()
            found = solve(method, integral)
            yield method, found, found.value - exact, time.process_time() - start
    if exact_odds is not None:
        start = time.process_time()
        found = savage_dickey(integral, vanishing_parameter(density))
        yield found.method, found, found.value - exact_odds, time.process_time() - start


def row(name, results):
    reliable, miss, error, seconds = np.array(results, float).T
    kept, applied = reliable > 0, np.isfinite(miss)
    wrong = np.count_nonzero((np.abs(miss) > np.maximum(0.3, 4 * error)) & kept)
    cells = [name, len(results), kept.sum()]
    if kept.any():
        within = np.mean(np.abs(miss[kept]) <= 2 * error[kept])
        cells += [f"{within:.0%}", f"{np.median(error[kept]):.2g}", f"{np.abs(miss[kept]).max():.2g}"]
    else:
        cells += ["", "", ""]
    doubted = np.abs(miss[applied & ~kept])
    cells += [wrong, f"{doubted.max():.2g}" if len(doubted) else "", f"{np.median(seconds):.2f}"]
    print("|", " | ".join(map(str, cells)), "|")
    return wrong


def main(problems=200):
    by_method, by_family = defaultdict(list), defaultdict(list)
    for number in range(problems):
        for method, found, miss, seconds in measure(number):
            by_method[method].append((found.reliable, miss, found.error, seconds))
            if method == "importance":
                by_family[FAMILIES[number % len(FAMILIES)].__name__.replace("_", " ")].append(
                    by_method[method][-1]
                )
            if found.reliable and abs(miss) > 4 * found.error:
                print(f"problem {number}: {method} is off by {miss:.3f} ± {found.error:.3f}", file=sys.stderr)
    wrong = 0
    for title, groups in (("Method", by_method), ("Importance sampling on", by_family)):
        print(
            f"\n| {title} | Problems | Reliable | Of those, within 2 errors | Median error | Worst miss "
            "| Reliable yet wrong | Worst miss of the rest | Median CPU s |\n" + "|---" * 9 + "|"
        )
        wrong += sum(row(name, results) for name, results in groups.items())
    print(f"\n{time.process_time():.0f} s of CPU time")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:2])))
