"""Simulation-based calibration (Talts et al. 2018): if the truth is drawn from the prior and the spectrum
from the truth, the truth's rank among the posterior's samples is uniform.

python validation/posterior_calibration.py [spectra per case]
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import sys
import time

import numpy as np
from scipy.stats import kstest

import specodds as so
from specodds.bayes.posterior import posterior
from specodds.data import ccd_response
from specodds.engine.analysis import Analysis

BLANK = so.Spectrum.blank(ccd_response(energies=100, channels=100, e_min=0.5, e_max=8.0), exposure=1e4)
LEVEL = 0.9


def cases():
    unit = 1 / so.simulate(BLANK, "powerlaw(PhoIndex=2, norm=1e4)", seed=0).source.counts.sum() * 1e4
    for counts in (30, 10_000):
        norm, faintest = counts * unit, 0.1 * counts**0.5 * unit
        continuum = f"powerlaw(PhoIndex=uniform(1, 3), norm=loguniform({norm / 2:.3g}, {norm * 2:.3g}))"
        amplitude = f"loguniform({faintest:.3g}, {30 * faintest:.3g})"  # from invisible to obvious
        yield "absorbed", f"tbabs(nH=uniform(0, 0.3))*{continuum}"
        yield "line", f"{continuum} + gaussian(LineE=uniform(1, 7), Sigma=fixed(0.05), norm={amplitude})"


def one_spectrum(model, rng):
    """The counts; and for each quantity, the truth's rank and whether its credible set holds it."""
    problem = Analysis.of(BLANK, model).problem
    truth = np.array([[p.prior.quantile(rng.random()) for p in problem.layout.free]])
    counts = rng.poisson(problem.predict(truth)[0, 0])
    seed = int(rng.integers(2**31))
    result = posterior(BLANK.with_counts(counts), model, effective_samples=1000, seed=seed, workers=1)
    found = {
        name: (
            np.mean(result[name] < value),
            any(piece.lower <= value <= piece.upper for piece in result.highest_density(name, level=LEVEL)),
        )
        for name, value in zip(result.free, truth[0], strict=True)
    }
    # The prior itself would pass for each parameter. It cannot for the likelihood (Modrák et al. 2023).
    values = result.density.problem.value(np.vstack([truth, result.samples[:, ::10].reshape(-1, truth.size)]))
    return counts.sum(), found | {"likelihood": (np.mean(values[1:] < values[0]), np.nan)}


def rate(events):
    share = np.mean(events)
    return "" if np.isnan(share) else f"{share:.1%} ± {np.sqrt(share * (1 - share) / len(events)):.1%}"


def main(spectra=200):
    start, p_values, refused = time.process_time(), [], 0
    print("| Model | Median counts | Quantity | Uniform ranks, p | In central 90% | In highest-density 90% |")
    print("|---" * 6 + "|")
    for number, (label, model) in enumerate(cases()):
        rng, runs = np.random.default_rng(number), []
        for _ in range(int(spectra)):
            try:
                runs.append(one_spectrum(model, rng))
            except so.SpecoddsError as error:
                refused += 1
                print(f"Refused: {error}", file=sys.stderr)
        counts = np.median([total for total, _ in runs])
        for name in runs[0][1]:
            ranks, held = np.array([found[name] for _, found in runs]).T
            p_values.append(kstest(ranks, "uniform").pvalue)
            central = rate(np.abs(ranks - 0.5) <= LEVEL / 2)
            print(
                f"| {label} | {counts:,.0f} | {name} | {p_values[-1]:.2f} | {central} | {rate(held)} |",
                flush=True,
            )
    overall = min(min(p_values) * len(p_values), 1)
    print(f"\n{spectra} spectra a case, {refused} refused; {time.process_time() - start:.0f} s of CPU.")
    print(
        f"The smallest p times the number of tests is {overall:.2f}: {'pass' if overall > 0.01 else 'FAIL'}."
    )
    return overall <= 0.01


if __name__ == "__main__":
    sys.exit(int(main(*sys.argv[1:])))
