"""How often does noise pass for a line over a faint, featureless background, down to 3 σ?

python validation/faint_background.py ../shared/data [spectra per case]

The data's own excesses get fine background blocks, and those of the simulated spectra do not.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from instrumental_line import observe

import specodds as so

RATE, SCALES, LEVELS = 0.3, (1.0, 0.1, 3.0), (0.05, 0.01, 0.00135)


def false_alarms(folder, scale, seed):
    """At each level. 99 simulations test the first two exactly, and show which spectra need more."""
    data = observe(folder, (RATE, scale, 0), np.random.default_rng([seed, SCALES.index(scale)]))
    search = partial(so.find_lines, data, "powerlaw", compute="p-value", max_lines=1, seed=seed, workers=1)
    rough = search(sims=99, sampling="plain").candidates[0].p_global - 1e-9
    return (
        rough <= LEVELS[0],
        rough <= LEVELS[1],
        rough <= 0.03 and search().candidates[0].p_global <= LEVELS[2],
    )


def main(folder, spectra=4000):
    print("| Scale | " + " | ".join(f"p ≤ {level}" for level in LEVELS) + " |\n" + "|---" * 4 + "|")
    with ProcessPoolExecutor() as pool:
        for scale in SCALES:
            alarms = np.array(
                list(pool.map(partial(false_alarms, folder, scale), range(int(spectra)), chunksize=20))
            )
            rates, errors = 100 * alarms.mean(axis=0), 100 * alarms.std(axis=0) / len(alarms) ** 0.5
            cells = (f"{rate:.2f} ± {error:.2f}%" for rate, error in zip(rates, errors, strict=True))
            print(f"| {scale:g} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
