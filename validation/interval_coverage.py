"""Do the default 68% and 90% intervals of a continuum cover at their level, on and off a bound?

python validation/interval_coverage.py [spectra per case] [counts, as 50,5000]

Each spectrum goes through `fit` and `errors`, by default and by projection alone.
"""

import sys

import numpy as np

import specodds
from specodds.data import ccd_response
from specodds.engine.analysis import Analysis

MODEL, INDEX = "tbabs*powerlaw", 1.8
LEVELS = (0.68, 0.90)
CASES = ((10, 0.0), (50, 0.0), (50, 1.0), (5000, 0.0), (5000, 1.0))  # counts and nH
BLANK = specodds.Spectrum.blank(ccd_response(energies=100, channels=50), exposure=1e4).select(0.5, 8)


def outcome(truth, seed):
    """(levels, 3, parameters): whether the default covers, whether projection does, whether it simulates."""

    def covers(result):
        return [i.lower <= true <= i.upper for i, true in zip(result.parameters.values(), truth, strict=True)]

    model = f"tbabs(nH={truth[0]})*powerlaw(PhoIndex={truth[1]}, norm={truth[2]})"
    best = specodds.fit(specodds.simulate(BLANK, model, seed=seed), MODEL)
    defaults = [best.errors(level=level, seed=seed, workers=1) for level in LEVELS]
    return [
        [
            covers(default),
            covers(best.errors(level=default.level, method="projection")),
            [interval.simulations > 0 for interval in default.parameters.values()],
        ]
        for default in defaults
    ]


def main(spectra=1000, chosen=""):
    spectra = int(spectra)
    problem = Analysis.of(BLANK, MODEL).problem
    print("| Counts | nH | Parameter |", *(f"Default {p:.0%} | Projection | Simulated |" for p in LEVELS))
    print("|---" * 9 + "|")
    for number, (counts, column) in enumerate(CASES):
        if chosen and str(counts) not in chosen.split(","):
            continue
        rng, truth = np.random.default_rng(number), np.array([column, INDEX, 1.0])
        truth[2] = counts / problem.predict(truth[None]).sum()
        shares = 100 * np.mean(
            [outcome(truth, int(seed)) for seed in rng.integers(2**31, size=spectra)], axis=0
        )
        spreads = np.sqrt(shares * (100 - shares) / spectra)
        for target, name in enumerate(("nH", "PhoIndex", "norm")):
            cells = [
                f"{share[0]:.1f} ± {spread[0]:.1f} | {share[1]:.1f} ± {spread[1]:.1f} | {share[2]:.0f}% |"
                for share, spread in zip(shares[..., target], spreads[..., target], strict=True)
            ]
            print(f"| {counts:,} | {column:g} | {name} |", *cells, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
