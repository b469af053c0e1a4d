"""Does a fit of two continua, one of them often weak, reach the lowest minimum of many random starts?

python validation/two_continua.py ../shared/data [spectra for each model]
"""

import sys
from pathlib import Path

import numpy as np

import specodds as so
from specodds.engine.analysis import Analysis
from specodds.engine.optimiser import minimise

STARTS = 40
MODELS = {
    "tbabs*(powerlaw + bbody)": [(0.01, 3), (1.2, 2.6), (1e-4, 1e-4), (0.05, 2), (1e-8, 1e-5)],
    "tbabs*(powerlaw + diskbb)": [(0.01, 3), (1.2, 2.6), (1e-4, 1e-4), (0.3, 2), (1e-4, 0.1)],
    "tbabs*(bremss + bbody)": [(0.01, 3), (0.3, 20), (1e-4, 1e-4), (0.1, 1), (1e-6, 1e-6)],
    "tbabs*(bbodyrad + bbodyrad)": [(0.01, 3), (0.1, 0.4), (1, 1), (0.6, 2), (0.01, 0.01)],
}
"""The ranges of the true parameters, before the norms are scaled to 200 to 300,000 counts."""
TRIED = {"nH": (0.01, 5), "PhoIndex": (0.5, 3.5), "kT": (0.02, 10), "Tin": (0.02, 10), "norm": (1e-5, 1e-5)}


def log_uniform(rng, ranges, count):
    return np.exp(rng.uniform(*np.log(ranges).T, (count, len(ranges))))


def excess(blank, model, rng):
    """Of the default fit's statistic over the lowest that any start reaches."""
    problem = Analysis.of(blank, model).problem
    source = problem.predict(log_uniform(rng, MODELS[model], 1))[0, 0]
    channels = np.zeros(len(blank.source.counts))
    wanted = np.isin(blank.all_channels().bin_lo, blank.binned.bin_lo)
    channels[wanted] = rng.poisson(source * log_uniform(rng, [(200, 3e5)], 1)[0] / source.sum())
    fit = so.fit(blank.with_counts(channels), model)
    starts = log_uniform(rng, [TRIED[parameter.spec.name] for parameter in problem.layout.free], STARTS)
    return fit.deviance - minimise(fit.problem, starts, steps=60).value.min()


def main(folder, spectra=100):
    blank = so.load(Path(folder, "chandra-3c186", "9774.pi"), bkg="none").select(0.5, 7)
    print("| Model | Over the lowest by 0.1 | By 1 | Largest excess |\n" + "|---" * 4 + "|")
    for seed, model in enumerate(MODELS):
        rng = np.random.default_rng(seed)
        found = np.array([excess(blank, model, rng) for _ in range(int(spectra))])
        print(f"| `{model}` | {(found > 0.1).sum()} | {(found > 1).sum()} | {found.max():.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
