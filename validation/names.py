"""How often is the first name right, on plasmas seen through real responses?

python validation/names.py ../shared/data [spectra per case]

Each spectrum is searched on a power law. A name is right if it holds the transition that gives
most photons within the observed FWHM of the candidate, by AtomDB's own file at that temperature.
"""

import sys
from pathlib import Path

import numpy as np
from astropy.io import fits

import specodds as so
from specodds.models.plasma.atomdb_files import HC
from specodds.models.plasma.elements import SYMBOLS

REDSHIFT, COUNTS = 0.03, 1e5
ROMAN = {"I": 1, "V": 5, "X": 10}
INSTRUMENTS = {  # the RMF, the ARF, and for each table of AtomDB's the band that is searched
    "CCD": ("chandra-3c186/9774.rmf", "chandra-3c186/9774.arf", {30: (1.2, 4), 34: (1.7, 7.5), 39: (3, 8.5)}),
    "grating": (
        "chandra-hetg/meg_1.rmf.gz",
        "chandra-hetg/3c120_meg_1.arf.gz",
        {27: (0.68, 0.95), 31: (0.9, 1.15), 34: (1.25, 2.1)},
    ),
    "calorimeter": (
        "hitomi-perseus/sxs.rmf.gz",
        "hitomi-perseus/sxs.arf.gz",
        {34: (2.9, 3.9), 37: (6.35, 6.85), 40: (6.35, 6.85)},
    ),
}


def ion_of(name):
    """The element and ion of a plasma line's name; None for a fluorescence line."""
    symbol, numeral = name.split()[:2]
    if not set(numeral) <= ROMAN.keys():
        return None
    values = [ROMAN[letter] for letter in numeral]
    signs = [-1 if value < after else 1 for value, after in zip(values, [*values[1:], 0], strict=True)]
    return SYMBOLS.index(symbol) + 1, int(np.dot(signs, values))


def is_right(found, table, feature, energies):
    emitted = HC / table["Lambda"]
    near = np.abs(emitted / (1 + REDSHIFT) - feature.energy) < 1.18 * feature.spread + feature.error
    if not near.any():
        return False
    true = np.flatnonzero(near)[table["Epsilon"][near].argmax()]
    ion = table["Element"][true], table["Ion"][true]
    return any(ion_of(line) == ion and abs(energies[line] / emitted[true] - 1) < 2e-4 for line in found.lines)


def main(folder, repeats):
    atomdb = fits.open(folder / "atomdb/apec_v3.0.9_line.fits.gz")
    energies = {line["line"]: line["energy"] for line in so.line_list()}
    print("instrument    kT  lines  first right  among names  unnamed")
    for instrument, (rmf, arf, bands) in INSTRUMENTS.items():
        blank = so.Spectrum.blank(folder / rmf, folder / arf, exposure=1e5)
        for index, band in bands.items():
            kT, table, tally = float(atomdb[1].data["kT"][index]), atomdb[index + 2].data, np.zeros(4, int)
            model = f"bapec(kT={kT}, Redshift={REDSHIFT}, Velocity=100, norm={{}})"
            norm = COUNTS / so.simulate(blank, model.format(1), seed=0).source.counts.sum()
            for seed in range(repeats):
                data = so.simulate(blank, model.format(norm), seed=seed).select(*band)
                search = so.find_lines(
                    data, "powerlaw", redshift=REDSHIFT, compute="p-value", sims=20, sampling="plain",
                    alpha=0.05, max_lines=4, seed=seed, workers=1,
                )  # fmt: skip
                for candidate in search.candidates:
                    if candidate.feature and candidate.delta_statistic > 25:
                        right = [
                            is_right(f, table, candidate.feature, energies) for f in candidate.identifications
                        ]
                        tally += 1, any(right[:1]), any(right), not right
                        if not any(right[:1]):
                            given = ", ".join(found.name for found in candidate.identifications)
                            print(f"  at {candidate.rest_energy:.4f} keV: {given}")
            print(
                f"{instrument:11} {kT:4.2f} {tally[0]:6} {tally[1]:12} {tally[2]:12} {tally[3]:8}", flush=True
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 5)
