"""Under the null, is the global p-value uniform? Every spectrum gets the whole procedure.

python validation/null_uniformity.py [spectra per case] [emission|absorption|width|gabs|edge|table|vela ...]

`vela` is `gabs` on spectra drawn from a fit of Vela X-1 without its cyclotron lines, from ../shared/data or
the folder in SPECODDS_DATA. It runs only if it is named.
"""

import itertools
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from absorber_table import write_absorber
from scipy import stats

import specodds as so
from specodds.data import ccd_response

SIMULATIONS = 99
RESPONSE = ccd_response(energies=100, channels=100, e_min=1.0, e_max=5.0)
SEARCHES = {
    "emission": {},
    "absorption": {"kind": "absorption"},
    "width": {"line": "gaussian(Sigma=uniform(0, 0.1))"},
    "gabs": {"line": "gabs"},
    "edge": {"line": "edge"},
    "table": {"velocity": (-90_000, 0)},  # `main` writes its file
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
        yield p_value(data, "powerlaw", seed, **search)


def p_value(data, model, seed, **search):
    options = {"compute": "p-value", "sims": SIMULATIONS, "sampling": "plain", "max_lines": 1, "workers": 1}
    return so.find_lines(data, model, **search, **options, seed=seed).candidates[0].p_global


def vela_p_values(spectra):
    folder = Path(os.environ.get("SPECODDS_DATA", "../shared/data")) / "nustar-velax1"
    source, rmf, arf = (next(folder.glob(pattern)) for pattern in ("*sr.pha*", "*.rmf*", "*.arf*"))
    data = so.load(source, rmf=rmf, arf=arf, bkg="none").select(5, 70)
    truth = so.fit(data, "tbabs*(cutoffpl + gaussian(LineE=6.4, Sigma=0.08))", workers=1).model
    for seed in range(spectra):
        yield p_value(so.simulate(data, truth, seed=10_000 + seed), truth, seed, line="gabs")


def print_row(search, counts, background, p, rng):
    smooth = p - rng.random(len(p)) / (SIMULATIONS + 1)  # p comes in steps of 1/100
    rates = " | ".join(f"{np.mean(p <= level + 1e-9):.1%}" for level in (0.05, 0.01))
    print(
        f"| {search} | {counts} | {'yes' if background else 'no'} "
        f"| {stats.kstest(smooth, 'uniform').pvalue:.2f} | {rates} |",
        flush=True,
    )


def main(folder, spectra=2000, *searches):
    print("| Search | Counts | Background | KS p | p ≤ 0.05 | p ≤ 0.01 |\n" + "|---" * 6 + "|")
    cases = SEARCHES | {"table": SEARCHES["table"] | {"line": write_absorber(Path(folder) / "wind.fits")}}
    for number, (search, counts, background) in enumerate(
        itertools.product(SEARCHES, (100, 10_000), (False, True))
    ):
        if search in (searches or SEARCHES):
            rng = np.random.default_rng(number)
            p = np.array(list(p_values(cases[search], counts, background, rng, int(spectra))))
            print_row(search, f"{counts:,}", background, p, rng)
    if "vela" in searches:
        p = np.array(list(vela_p_values(int(spectra))))
        print_row("gabs", "Vela X-1", False, p, np.random.default_rng(0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch, *sys.argv[1:])
