"""Is a search's Bayes factor right when the continuum holds lines of free energy?

python validation/bayes_factor_among_lines.py [SPECTRA] [LINES_FOR_NESTED_SAMPLING ...]

First, ten lines of free energy, width and flux, from invisible to 25 σ, against quadrature that shares no
code with specodds. Then simulated CCD spectra against UltraNest, which takes minutes for two lines and hours
for four. Exits with status 1 if a factor is refused, or is off by more than four errors.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import math
import sys
import time

import numpy as np
from scipy.special import logsumexp, ndtr

import specodds as so
from specodds.data import ccd_response

STEP = 0.025
EDGES = 1 + STEP * np.arange(401)
CENTRES, SIGMA, WIDTHS, WINDOW, TOP = np.arange(1.5, 11), 0.05, (0.04, 0.08), 0.1, 4.0
ERROR = (2 * math.sqrt(math.pi) * SIGMA * STEP) ** 0.5
"""Of a line's flux."""


def profiles(energy, sigma):
    energy, sigma = np.asarray(energy)[..., None], np.asarray(sigma)[..., None]
    return np.diff(ndtr((EDGES - energy) / sigma)) / STEP


def middles(low, high, count):
    return low + (high - low) * (np.arange(count) + 0.5) / count


def over_flux(score, weight):
    """ln of exp(a score − a² weight / 2), averaged over a from 0 to TOP."""
    best, root = score / weight, np.sqrt(weight)
    mass = np.maximum(ndtr(best * root) - ndtr((best - TOP) * root), 1e-300)
    return score * best / 2 + np.log(mass * math.sqrt(2 * math.pi) / root / TOP)


def exact_factor(y):
    """The lines are far apart, so the new one is integrated together with the nearest alone."""
    fluxes, ratios = middles(0, TOP, 400)[:, None], []
    for centre in CENTRES:
        energies = middles(centre - WINDOW, centre + WINDOW, 60)
        old = profiles(energies[:, None], middles(*WIDTHS, 16)).reshape(-1, len(y))
        score, weight = old @ y, np.vecdot(old, old)
        without = logsumexp(over_flux(score, weight))
        for new in profiles(middles(centre - 0.5, centre + 0.5, 200), SIGMA):
            own = fluxes * (new @ y) - fluxes**2 * (new @ new) / 2
            near = fluxes[:, 0] < max(new @ y / (new @ new), 0) + 8 * ERROR
            both = own[near] + over_flux(score - fluxes[near] * (old @ new), weight)
            ratios.append(logsumexp(both) - math.log(len(fluxes)) - without)
    return logsumexp(ratios) - math.log(len(ratios))


def ten_lines(seed):
    rng = np.random.default_rng(seed)
    strengths = rng.choice([0, 3, 5, 12, 25], 10, p=[0.1, 0.1, 0.1, 0.35, 0.35])
    y = ERROR * strengths @ profiles(CENTRES, rng.choice([SIGMA, 0.07], 10)) + rng.standard_normal(400)
    y += ERROR * rng.choice([0, 4]) * profiles(rng.uniform(1, 11), SIGMA)
    flux = f"norm=uniform(0, {TOP})"
    model = " + ".join(
        f"gaussian(LineE=uniform({e - WINDOW:g}, {e + WINDOW:g}), Sigma=uniform{WIDTHS}, {flux})"
        for e in CENTRES
    )
    data = so.Spectrum.from_arrays(y=y * STEP, errors=np.full(400, STEP), e_lo=EDGES[:-1], e_hi=EDGES[1:])
    return (
        data,
        model,
        f"gaussian(LineE=uniform(1, 11), Sigma=fixed({SIGMA}), {flux})",
        (exact_factor(y), 0.003),
    )


def by_nested_sampling(count):
    """The priors of all the lines overlap, and every other line is weak."""
    blank = so.Spectrum.blank(ccd_response(energies=200, channels=200, e_min=1, e_max=8), exposure=2e4)
    lines = (
        f"gaussian(LineE={e}, Sigma=0.05, norm={(1e-4, 2.5e-5)[n % 2]})"
        for n, e in enumerate(np.linspace(2.5, 6.5, count))
    )
    data = so.simulate(blank, " + ".join(["powerlaw(PhoIndex=1.8, norm=2e-3)", *lines]), seed=count)
    line = "gaussian(LineE=uniform(1.5, 7.5), Sigma=fixed(0.05), norm=loguniform(1e-6, 1e-3))"
    model = " + ".join(["powerlaw(PhoIndex=uniform(1, 3), norm=loguniform(1e-3, 1e-2))", *[line] * count])
    without, with_line = (so.evidence(data, m, method="nested", seed=1) for m in (model, f"{model} + {line}"))
    error = math.hypot(without.log_evidence_error, with_line.log_evidence_error)
    return data, model, line, (with_line.log_evidence - without.log_evidence, error)


def check(name, data, model, line, truth):
    start = time.process_time()
    found = so.find_lines(data, model, line, compute="bayes", seed=1, workers=1)
    value, error = found.log_bayes_factor, found.log_bayes_factor_error
    ours = "refused" if value is None else f"{value:.3f} ± {error:.3f}"
    print(
        f"| {name} | {ours} | {truth[0]:.3f} ± {truth[1]:.3f} | {time.process_time() - start:.1f} |",
        flush=True,
    )
    return value is not None and abs(value - truth[0]) < 4 * math.hypot(error, truth[1])


def main(spectra=10, *nested):
    print("| Case | ln B | Independently | CPU s |\n" + "|---" * 4 + "|")
    passed = [check(f"ten lines, spectrum {seed}", *ten_lines(seed)) for seed in range(spectra)]
    passed += [check(f"{count} lines, nested sampling", *by_nested_sampling(count)) for count in nested]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
