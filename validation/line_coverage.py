"""Do the default 90% intervals of a line's energy, flux and equivalent width cover, from 0 counts up?

python validation/line_coverage.py [--spectra 400] [--counts 0 2 5] [--cases known] [--workers 2]

Each CCD spectrum of a power law and a narrow line at 6.4 keV goes through `fit` and `errors`, with a free
index. A cell has the coverage of the intervals that are marked reliable; then, if there are others, their
share and their own coverage. A line of 0 counts has no energy to cover.
"""

import argparse
import math
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import specodds
from specodds.data import ccd_response
from specodds.engine.analysis import Analysis

LEVEL, ENERGY, INDEX = 0.9, 6.4, 1.8
RESPONSE, EXPOSURE, BAND = ccd_response(energies=250, channels=200), 1e4, (2, 9)
CASES = {  # the line's energy in the fit, and the counts of the continuum and the background in the band
    "known, faint": (f"fixed({ENERGY})", 30, 0),
    "known, faint, background": (f"fixed({ENERGY})", 30, 30),
    "known, bright": (f"fixed({ENERGY})", 3000, 0),
    "free, faint": (f"free({ENERGY}, 6, 7)", 30, 0),
    "free, bright": (f"free({ENERGY}, 6, 7)", 3000, 0),
}
COUNTS = (0, 1, 2, 3, 5, 10, 20, 50, 200)
BACKGROUND_SCALE = 0.2  # the source region's area over the background's
NAMES = ("gaussian.LineE", "gaussian.norm", "equivalent width of gaussian")


def model(energy):
    return f"powerlaw + gaussian(LineE={energy}, Sigma=fixed(0))"


def folded(continuum, line):
    """The counts in each channel, and the true values of `NAMES`, for so many counts in the band."""
    blank = specodds.Spectrum.blank(RESPONSE, exposure=EXPOSURE)
    whole, band = (Analysis.of(s, model(f"fixed({ENERGY})")).problem for s in (blank, blank.select(*BAND)))
    per_norm = band.predict(np.array([[INDEX, 1.0, 0.0], [INDEX, 0.0, 1.0]])).sum(axis=(1, 2))
    norm, flux = np.array([continuum, line]) / per_norm
    return whole.predict(np.array([[INDEX, norm, flux]]))[0, 0], (ENERGY, flux, flux / norm * ENERGY**INDEX)


def outcome(case, source, truths, seed):
    """For each of `NAMES`: whether its interval is reliable, and whether it covers. NaN if there is none."""
    (energy, _, background), rng = CASES[case], np.random.default_rng(seed)
    bkg = np.full(len(source), background / len(source) * 10 / (BAND[1] - BAND[0]))
    off = {"background": rng.poisson(bkg / BACKGROUND_SCALE), "background_scale": BACKGROUND_SCALE}
    data = specodds.Spectrum.from_arrays(
        rng.poisson(source + bkg), response=RESPONSE, exposure=EXPOSURE, **(off if background else {})
    )
    best = specodds.fit(data.select(*BAND), model(energy))
    asked = [name for name in NAMES if name in best.free]
    found = best.errors(asked, level=LEVEL, equivalent_width="gaussian", seed=seed, workers=1).intervals
    return [
        (found[name].reliable, found[name].lower <= truth <= found[name].upper)
        if name in found
        else (np.nan,) * 2
        for name, truth in zip(NAMES, truths, strict=True)
    ]


def cell(reliable, covers):
    if np.isnan(reliable).all():
        return ""
    held, others = covers[reliable == 1], covers[reliable == 0]
    share = held.mean() if len(held) else math.nan
    text = (
        f"{100 * share:.1f} ± {100 * math.sqrt(share * (1 - share) / len(held)):.1f}" if len(held) else "none"
    )
    return text + (f" ({len(others) / len(covers):.0%} marked: {others.mean():.0%})" if len(others) else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spectra", type=int, default=400)
    parser.add_argument("--counts", type=float, nargs="+", default=COUNTS)
    parser.add_argument("--cases", default="", help="only those whose name has this text")
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    print("| Energy, continuum | Line counts | Energy | Flux | Equivalent width |\n" + "|---" * 5 + "|")
    with ProcessPoolExecutor(options.workers) as pool:
        for number, (case, (_, continuum, _)) in enumerate(CASES.items()):
            for line in options.counts if options.cases in case else ():
                seeds = np.random.default_rng([number, round(100 * line)]).integers(
                    2**31, size=options.spectra
                )
                task = partial(outcome, case, *folded(continuum, line))
                found = np.array(list(pool.map(task, seeds.tolist())), dtype=float)
                cells = [cell(*found[:, k].T) if line or k else "" for k in range(len(NAMES))]
                print(f"| {case} | {line:g} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
