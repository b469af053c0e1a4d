"""Do a strong line's 90% intervals cover, and count as reliable, beside a weak line that is free to move?

python validation/weak_component.py [--spectra 400]

Each CCD spectrum has 10,000 counts in a power law, 3,000 in a line at 6.4 keV, and a line of about 1.5 σ.
Cells are as in line_coverage.py.
"""

import argparse

import numpy as np
from line_coverage import BAND, ENERGY, EXPOSURE, INDEX, RESPONSE, cell, folded

import specodds

LEVEL, WEAK_SHARE = 0.9, 0.007
WEAK_ENERGIES = (6.7, 7.5)  # on the strong line's wing, and apart
NAMES = ("powerlaw.PhoIndex", "gaussian_1.LineE", "gaussian_1.norm")


def line(energy, norm=""):
    return f"gaussian(LineE={energy}, Sigma=fixed(0){norm and f', norm={norm}'})"


def outcome(truth, model, truths, seed):
    blank = specodds.Spectrum.blank(RESPONSE, exposure=EXPOSURE).select(*BAND)
    best = specodds.fit(specodds.simulate(blank, truth, seed=seed), model)
    found = best.errors(NAMES, level=LEVEL, seed=seed, workers=1)
    return [
        (found[name].reliable, found[name].lower <= true <= found[name].upper)
        for name, true in zip(NAMES, truths, strict=True)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spectra", type=int, default=400)
    spectra = parser.parse_args().spectra
    _, flux, width = folded(10_000, 3000)[1]
    strong = f"powerlaw(PhoIndex={INDEX}, norm={flux / width * ENERGY**INDEX}) + {line(ENERGY, flux)}"
    print("| Weak line (keV) | Index | Strong line's energy | Its flux |\n" + "|---" * 4 + "|")
    for weak in WEAK_ENERGIES:
        truth = f"{strong} + {line(weak, WEAK_SHARE * flux)}"
        model = f"powerlaw + {line(ENERGY)} + {line(weak)}"
        found = np.array(
            [outcome(truth, model, (INDEX, ENERGY, flux), seed) for seed in range(spectra)], float
        )
        print(f"| {weak} |", " | ".join(cell(*found[:, k].T) for k in range(len(NAMES))), "|", flush=True)


if __name__ == "__main__":
    main()
