"""How the cost grows with spectra, bins, lines and a user's own function: CPU-seconds on one core.

python benchmarks/growth.py [SERIES ...]
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import sys

import numpy as np
from sizes import RUN, TRUTH, observed, seconds

import specodds as so
from specodds.models import additive, parse


def spectra(count):
    """A posterior with a norm for each."""
    data = observed(TRUTH, 5000 * count, count)
    return seconds(lambda *given: so.posterior(*given, **RUN), data, "tbabs*powerlaw(norm=each(free))")


def bins(count):
    """A default search of a table of counts."""
    edges = np.linspace(0.5, 6, count + 1)
    counts = np.random.default_rng(1).poisson(23.3 * count * -np.diff(1 / edges))
    data = so.Spectrum.from_arrays(e_lo=edges[:-1], e_hi=edges[1:], counts=counts)
    return seconds(lambda *given: so.find_lines(*given, **RUN), data, "powerlaw")


def with_lines(count):
    """A spectrum with so many lines, and its model, in which each has a free energy in its own window."""
    energies = np.linspace(1, 7, count) + np.random.default_rng(count).uniform(-0.03, 0.03, count)
    truth = " + ".join(f"gaussian(LineE={e}, Sigma=0.03, norm={3e-4 / e})" for e in energies)
    sought = " + ".join(
        f"gaussian(LineE=uniform({e - 0.1:.1f}, {e + 0.1:.1f}), Sigma=uniform(0, 0.1))" for e in energies
    )
    data = observed(f"tbabs(nH=0.3)*(powerlaw(PhoIndex=1.8, norm=1e-2) + {truth})", 5e5)
    return data, f"tbabs*(powerlaw + {sought})"


def fitted_lines(count):
    return seconds(so.fit, *with_lines(count))


def bayes_factor(count):
    """Of one more line."""
    return seconds(lambda *given: so.find_lines(*given, compute="bayes", **RUN), *with_lines(count))


@additive
def own(E, index=1.8, cut=8.0, kT=0.3, soft=3.0, energy=6.4, width=0.1, line=0.02, depth=0.3):
    thermal = soft * 8.0525 * E**2 / (kT**4 * np.expm1(E / kT)) / 100
    peak = line * np.exp(-0.5 * ((E - energy) / width) ** 2) / (width * np.sqrt(2 * np.pi))
    return (E**-index * np.exp(-E / cut) + thermal + peak) * np.exp(-depth * E**-2.5)


def nine_parameters(kind):
    """A default search on a function of the user's, or on built-in components of the same form."""
    built_in = parse("tbabs(nH=0.15)*(cutoffpl(HighECut=8) + bbody(kT=0.3) + gaussian(LineE=6.4, Sigma=0.1))")
    truth = "cutoffpl(PhoIndex=1.8, HighECut=8, norm=1e-2) + bbody(kT=0.3, norm=3e-4)"
    truth = f"tbabs(nH=0.15)*({truth} + gaussian(LineE=6.4, Sigma=0.1, norm=2e-4))"
    model = built_in
    if kind == "own":
        model = own()
        truth = own(index=1.8, cut=8, kT=0.3, soft=3, energy=6.4, width=0.1, line=0.02, depth=0.3, norm=1e-2)
    return seconds(lambda *given: so.find_lines(*given, **RUN), observed(truth, 5e5), model)


SERIES = {
    spectra: (2, 20, 100),
    bins: (5500, 55_000),
    fitted_lines: (4, 10, 20),
    bayes_factor: (1, 4, 10),
    nine_parameters: ("built-in", "own"),
}


def main(chosen):
    bins(550)  # to load the compiled code
    for work, sizes in SERIES.items():
        if work.__name__ in chosen or not chosen:
            for size in sizes:
                print(f"| `{work.__name__}` | {size} | {work(size)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
