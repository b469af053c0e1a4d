"""With a line in both regions and none in the source, does every method say so at its stated rate?

python validation/instrumental_line.py ../shared/data [spectra per case]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy.stats import kstest

import specodds as so
from specodds.engine.analysis import Analysis

ENERGY, BAND, SIMULATIONS = 2.15, (0.5, 7), 99
SOURCE = "powerlaw(PhoIndex=1.8, norm={})"
LINE = f"gaussian(LineE=fixed({ENERGY}), Sigma=fixed(0), norm={{}})"
SOURCE_COUNTS, SOURCE_LINE = 400, 20
CASES = [  # background counts a channel in the source region; its area over the other's; the line's counts
    (0.3, 0.1, 40), (0.3, 1.0, 12), (0.3, 1.0, 40), (0.3, 3.0, 40), (0.3, 10.0, 12), (0.3, 10.0, 40),
    (0.3, 20.0, 40), (0.3, 10.0, 400), (3.0, 3.0, 40), (3.0, 10.0, 100),
]  # fmt: skip


@cache
def instrument(folder):
    """The template; and for the source and the line, each channel's share and the norm of one count."""
    template = so.load(Path(folder) / "chandra-3c186" / "9774.pi", bkg="none")
    channels, parts = template.all_channels(), []
    in_band = (channels.bin_hi > BAND[0]) & (channels.bin_lo < BAND[1])
    for model in (SOURCE, LINE):
        problem = Analysis.of(template.select(*BAND), model.format(1)).problem
        counts = np.zeros(len(in_band))
        counts[in_band] = problem.predict(problem.layout.start[None])[0, 0]
        parts.append((counts / counts.sum(), 1 / counts.sum()))
    return template, *parts


def covers(interval, truth):
    return interval.lower <= truth <= interval.upper


def trial(folder, case, seed):
    (rate, scale, counts), rng = case, np.random.default_rng([seed, CASES.index(case)])
    template, (source, source_norm), (line, line_norm) = instrument(folder)

    def observe(in_source):
        bkg = rate + counts * line
        return so.Spectrum.from_arrays(
            rng.poisson(SOURCE_COUNTS * source + in_source * line + bkg),
            response=template.response,
            exposure=template.exposure,
            background=rng.poisson(bkg / scale),
            background_scale=scale,
        ).select(*BAND)

    data, run = observe(0), {"seed": seed, "workers": 1}
    found = so.find_lines(
        data, "powerlaw", compute="p-value", sims=SIMULATIONS, sampling="plain", max_lines=1, **run
    )
    try:
        odds = so.find_lines(data, "powerlaw", compute="bayes", **run).log_bayes_factor
    except so.UntrustworthyError:
        odds = None
    fit, norm = found.continuum, SOURCE_COUNTS * source_norm
    flux = so.fit(data, f"powerlaw(PhoIndex=fixed(1.8), norm=fixed({norm}))").flux(*BAND)
    (continuum,) = fit.errors("norm", level=0.9, method="projection", flux=BAND, **run).quantities.values()
    in_source = SOURCE_LINE * (seed % 2)
    with_line = so.fit(observe(in_source), f"powerlaw + {LINE.format(line_norm)}")
    strength = with_line.errors("gaussian.norm", level=0.9, **run)["gaussian.norm"]
    return (
        found.candidates[0].p_global,
        np.nan if odds is None else odds,
        fit.goodness.p_value,
        covers(continuum, flux),
        covers(strength, in_source * line_norm),
    )


def main(folder, spectra=300):
    titles = [
        "Background a channel",
        "Source area / background's",
        "Line counts",
        "KS p",
        "p ≤ 0.05",
        "p ≤ 0.01",
    ]
    titles += [
        "ln B > 4.6",
        "No ln B",
        "Goodness p ≤ 0.05",
        "Continuum's flux covered",
        "Line's flux covered",
    ]
    print(f"| {' | '.join(titles)} |\n" + "|---" * len(titles) + "|")
    with ProcessPoolExecutor() as pool:
        for case in CASES:
            p, odds, goodness, *covered = np.array(
                list(pool.map(partial(trial, folder, case), range(int(spectra))))
            ).T
            smooth = p - np.random.default_rng(0).uniform(0, 1 / (SIMULATIONS + 1), len(p))
            flags = p <= 0.05 + 1e-9, p <= 0.01 + 1e-9, odds > 4.6, np.isnan(odds), goodness <= 0.05, *covered
            cells = [*(f"{number:g}" for number in case), f"{kstest(smooth, 'uniform').pvalue:.2g}"]
            print(f"| {' | '.join([*cells, *(f'{np.mean(flag):.1%}' for flag in flags)])} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
