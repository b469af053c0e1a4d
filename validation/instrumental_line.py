"""With a line in both regions and none in the source, does every method say so at its stated rate?

python validation/instrumental_line.py ../shared/data [spectra per case for the tests] [and for the intervals]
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


def observe(folder, case, rng, in_source=0):
    (rate, scale, counts), (template, (source, _), (line, _)) = case, instrument(folder)
    background = rate + counts * line
    return so.Spectrum.from_arrays(
        rng.poisson(SOURCE_COUNTS * source + in_source * line + background),
        response=template.response,
        exposure=template.exposure,
        background=rng.poisson(background / scale),
        background_scale=scale,
    ).select(*BAND)


def tests(folder, case, seed):
    """The global p-value, ln B and the goodness of fit."""
    data, run = (
        observe(folder, case, np.random.default_rng([seed, CASES.index(case)])),
        {"seed": seed, "workers": 1},
    )
    found = so.find_lines(
        data, "powerlaw", compute="p-value", sims=SIMULATIONS, sampling="plain", max_lines=1, **run
    )
    odds = so.find_lines(data, "powerlaw", compute="bayes", **run).log_bayes_factor
    return found.candidates[0].p_global, np.nan if odds is None else odds, found.continuum.goodness.p_value


def intervals(folder, case, seed):
    """Whether the continuum's flux is covered; and a line's, which half of the sources have."""
    _, (_, source_norm), (_, line_norm) = instrument(folder)
    rng, in_source = np.random.default_rng([seed, CASES.index(case), 1]), SOURCE_LINE * (seed % 2)
    data, run = observe(folder, case, rng), {"level": 0.9, "seed": seed, "workers": 1}
    flux = so.fit(data, f"powerlaw(PhoIndex=fixed(1.8), norm=fixed({SOURCE_COUNTS * source_norm}))").flux(
        *BAND
    )
    (continuum,) = (
        so.fit(data, "powerlaw").errors("norm", method="projection", flux=BAND, **run).quantities.values()
    )
    with_line = so.fit(observe(folder, case, rng, in_source), f"powerlaw + {LINE.format(line_norm)}")
    strength = with_line.errors("gaussian.norm", **run)["gaussian.norm"]
    return covers(continuum, flux), covers(strength, in_source * line_norm)


def rates(p, odds, goodness):
    smooth = p - np.random.default_rng(0).uniform(0, 1 / (SIMULATIONS + 1), len(p))
    flags = p <= 0.05 + 1e-9, p <= 0.01 + 1e-9, odds > 4.6, np.isnan(odds), goodness <= 0.05
    return f"{kstest(smooth, 'uniform').pvalue:.2g}", *shares(*flags)


def shares(*flags):
    return [f"{np.mean(flag):.1%}" for flag in flags]


def table(titles, trial, cells, spectra):
    titles = ["Background a channel", "Scale", "Line counts", *titles]
    print(f"\n| {' | '.join(titles)} |\n" + "|---" * len(titles) + "|")
    with ProcessPoolExecutor() as pool:
        for case in CASES if spectra else ():
            found = np.array(list(pool.map(partial(trial, case), range(spectra)))).T
            print(f"| {' | '.join([*(f'{number:g}' for number in case), *cells(*found)])} |", flush=True)


def main(folder, tested=200, measured=500):
    titles = ["KS p", "p ≤ 0.05", "p ≤ 0.01", "ln B > 4.6", "No ln B", "Goodness p ≤ 0.05"]
    table(titles, partial(tests, folder), rates, int(tested))
    table(["Continuum's flux", "Line's flux"], partial(intervals, folder), shares, int(measured))


if __name__ == "__main__":
    main(*sys.argv[1:])
