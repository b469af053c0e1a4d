"""How often does the goodness of fit reject a true model?

python validation/goodness.py [spectra per case] [statistic] [counts, as 50,5000]
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import sys
from collections import Counter
from itertools import product

import numpy as np

import specodds
from specodds.data import ccd_response
from specodds.engine.analysis import Analysis

MODEL, INDEX, BAND = "tbabs*powerlaw", 1.8, (0.5, 7.0)
BACKGROUND_SHARE, BACKGROUND_SCALE = 0.3, 0.25
NOMINAL = 0.05, 0.01
BLANK = specodds.Spectrum.blank(ccd_response(energies=120, channels=128), exposure=1e4)


def p_values(counts, column, with_background, stat, spectra):
    """Of spectra drawn from the model, each analysed as a user's would be; the methods that were used; and
    how many fits were not trusted, by this test or that for broad residuals."""
    truth = np.array([[column, INDEX, 1.0]])
    source = Analysis.of(BLANK, MODEL).problem.predict(truth)[0, 0]
    in_band = Analysis.of(BLANK.select(*BAND), MODEL).problem.predict(truth)[0, 0]
    source *= counts / in_band.sum()
    bkg = np.full_like(source, with_background * BACKGROUND_SHARE * counts / len(in_band))
    rng, results = np.random.default_rng([counts, int(10 * column), with_background]), []
    untrusted = 0
    for seed in range(spectra):
        off = {"background": rng.poisson(bkg / BACKGROUND_SCALE), "background_scale": BACKGROUND_SCALE}
        spectrum = specodds.Spectrum.from_arrays(
            rng.poisson(source + bkg),
            response=BLANK.response,
            exposure=BLANK.exposure,
            **(off if with_background else {}),
        )
        fit = specodds.fit(spectrum.select(*BAND), MODEL, stat=stat, seed=seed, workers=1)
        results.append(fit.goodness)
        untrusted += not fit.trusted
    methods = Counter(result.method for result in results)
    return np.array([result.p_value for result in results]), methods, untrusted


def main(spectra="2000", stat="cstat", counts="50,5000"):
    titles = ["Counts", "nH", "Background", "Method", *(f"Rejected at {level:.0%}" for level in NOMINAL)]
    titles.append("Not trusted")
    print(f"| {' | '.join(titles)} |\n" + "|---" * len(titles) + "|")
    backgrounds = (True,) if stat in ("wstat", "pgstat") else (False, True)
    for total, column, with_background in product(map(int, counts.split(",")), (0.0, 0.5), backgrounds):
        found, methods, untrusted = p_values(total, column, with_background, stat, int(spectra))
        cells = [
            f"{total:,}",
            f"{column:g}" if column else "0, its bound",
            "yes" if with_background else "no",
        ]
        cells.append(
            ", ".join(f"{method} {count / len(found):.0%}" for method, count in methods.most_common())
        )
        for level in NOMINAL:
            error = np.sqrt(level * (1 - level) / len(found))
            cells.append(f"{100 * np.mean(found <= level):.1f} ± {100 * error:.1f}%")
        cells.append(f"{untrusted} of {len(found):,}")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
