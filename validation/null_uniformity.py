"""Under the null, is the global p-value uniform? Every spectrum gets the whole procedure.

python validation/null_uniformity.py [spectra per case] [emission|absorption|width ...]
"""

import itertools
import sys

import numpy as np
from scipy import stats

import specodds as so
from specodds.data import ccd_response

SIMULATIONS = 99
RESPONSE = ccd_response(energies=100, channels=100, e_min=1.0, e_max=5.0)
SEARCHES = {
    "emission": {},
    "absorption": {"kind": "absorption"},
    "width": {"line": "gaussian(Sigma=uniform(0, 0.1))"},
}


def p_values(search, counts, with_background, rng, spectra):
    shape = so.simulate(
        so.Spectrum.blank(RESPONSE, exposure=1e9), "powerlaw(PhoIndex=1.8, norm=1)", seed=0
    ).source.counts
    source, bkg = (
        shape * counts / shape.sum(),
        np.full(len(shape), with_background * 0.3 * counts / len(shape)),
    )
    for seed in range(spectra):
        background = rng.poisson(bkg) if with_background else None
        data = so.Spectrum.from_arrays(rng.poisson(source + bkg), response=RESPONSE, background=background)
        options = {
            "compute": "p-value",
            "sims": SIMULATIONS,
            "sampling": "plain",
            "max_lines": 1,
            "seed": seed,
            "workers": 1,
        }
        yield so.find_lines(data, "powerlaw", **SEARCHES[search], **options).candidates[0].p_global


def main(spectra=2000, *searches):
    print("| Search | Counts | Background | KS p | p ≤ 0.05 | p ≤ 0.01 |\n" + "|---" * 6 + "|")
    for number, (search, counts, background) in enumerate(
        itertools.product(SEARCHES, (100, 10_000), (False, True))
    ):
        if search in (searches or SEARCHES):
            rng = np.random.default_rng(number)
            p = np.array(list(p_values(search, counts, background, rng, int(spectra))))
            smooth = p - rng.random(len(p)) / (SIMULATIONS + 1)  # p comes in steps of 1/100
            rates = " | ".join(f"{np.mean(p <= level + 1e-9):.1%}" for level in (0.05, 0.01))
            print(
                f"| {search} | {counts:,} | {'yes' if background else 'no'} "
                f"| {stats.kstest(smooth, 'uniform').pvalue:.2f} | {rates} |",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
