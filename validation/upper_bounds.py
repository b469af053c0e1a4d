"""How often does the 90% upper bound of `lines` lie above the true line? It should in 95% or more.

python validation/upper_bounds.py [--spectra 1000]

Each CCD spectrum has a power law with a free index, and a narrow line of known energy. The bound is the one
that a search gives, without the simulations that only its upper limit needs.
"""

import argparse
import math

import numpy as np
from line_coverage import BAND, ENERGY, EXPOSURE, RESPONSE, folded

import specodds
from specodds.lines.equivalent_widths import width_per_norm
from specodds.lines.hypothesis import Hypothesis
from specodds.lines.limits import BOUND_RISE
from specodds.lines.search import Search
from specodds.lines.strengths import upper_bounds, width_bounds

# The line's counts, by the continuum's.
CASES = {30: (2, 5), 100: (2, 5, 20), 3000: (10, 20, 60), 100_000: (60, 120, 400)}


def bounds(counts):
    """On the flux and the equivalent width."""
    data = specodds.Spectrum.from_arrays(counts, response=RESPONSE, exposure=EXPOSURE).select(*BAND)
    null = specodds.fit(data, "powerlaw")
    line = Hypothesis.of(null.analysis, f"gaussian(LineE=fixed({ENERGY}), Sigma=fixed(0))")
    search = Search.of(line, null.problem, null.x)
    bounds = upper_bounds(search, np.arange(1), 1, BOUND_RISE)
    by_width = width_bounds(search, np.arange(1), 1, BOUND_RISE, bounds)
    return bounds.norms[0], (by_width * width_per_norm(search, search.bank.coordinates))[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spectra", type=int, default=1000)
    spectra, rng = parser.parse_args().spectra, np.random.default_rng(1)
    print("| Continuum counts | Line counts | Flux | Equivalent width |\n" + "|---" * 4 + "|")
    for continuum, lines in CASES.items():
        for line in lines:
            mean, (_, *truths) = folded(continuum, line)
            shares = np.mean([np.greater_equal(bounds(rng.poisson(mean)), truths) for _ in range(spectra)], 0)
            cells = [f"{100 * s:.1f} ± {100 * math.sqrt(s * (1 - s) / spectra):.1f}" for s in shares]
            print(f"| {continuum:,} | {line} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
