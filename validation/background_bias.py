"""How far do the default background and wstat bias a power law's index and flux?

python validation/background_bias.py ../shared/data [spectra per case] [statistics, as cstat,wstat]
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import specodds
from specodds.arrays import Floats
from specodds.engine.analysis import Analysis
from specodds.inference.derived import band_flux

BAND = 0.5, 7.0
INDEX = 1.8
SOURCE_COUNTS = 400


class Case(NamedTuple):
    level: float
    """Mean background counts a channel of the band, in the source region."""
    slope: float = 0.0
    """The background goes as energy to this power."""
    scale: float = 1.0
    """The source region's area over the background region's."""
    gaussian: bool = False


CASES = (
    *(Case(level) for level in (0.3, 0.03, 30)),
    *(Case(0.3, slope) for slope in (-1, 1, -2.5, 3)),
    *(Case(level, slope) for level in (0.03, 30) for slope in (-2.5, 3)),
    *(Case(0.3, slope, scale) for scale in (0.05, 5) for slope in (0, -1)),
    *(Case(level, slope, gaussian=True) for level, slope in ((0.3, 0), (0.3, -1), (30, 0))),
)


def biases(template: specodds.Spectrum, case: Case, stat: str, spectra: int) -> Floats:
    """The mean error of the index and of the flux, and the flux's median error, each over its scatter."""
    channels = template.all_channels()
    energy = np.clip((channels.bin_lo + channels.bin_hi) / 2, *BAND)
    in_band = (channels.bin_hi > BAND[0]) & (channels.bin_lo < BAND[1])
    photons = (channels.grid_hi ** (1 - INDEX) - channels.grid_lo ** (1 - INDEX)) / (1 - INDEX)
    source = photons @ channels.matrix
    norm = SOURCE_COUNTS / source[in_band].sum()
    bkg = case.level * energy**case.slope / np.mean(energy[in_band] ** case.slope)
    off, rng, fitted = bkg / case.scale, np.random.default_rng(CASES.index(case)), []
    for _ in range(spectra):
        spectrum = specodds.Spectrum.from_arrays(
            rng.poisson(norm * source + bkg),
            response=template.response,
            exposure=template.exposure,
            background=rng.normal(off, np.sqrt(off)) if case.gaussian else rng.poisson(off),
            background_errors=np.sqrt(off) if case.gaussian else None,
            background_scale=case.scale,
        )
        fitted.append(specodds.fit(spectrum.select(*BAND), "powerlaw", stat=stat).x)
    points = np.array([[INDEX, norm], *fitted])
    flux = band_flux(Analysis.of(template.select(*BAND), "powerlaw"), *BAND).of(points)
    values = np.column_stack([points[:, 0], flux])
    pulls = (values[1:] - values[0]) / values[1:].std(axis=0, ddof=1)
    return np.r_[pulls.mean(axis=0), np.median(pulls[:, 1])]


def main(folder: str, spectra: str = "600", statistics: str = "cstat,wstat") -> None:
    template = specodds.load(Path(folder) / "chandra-3c186" / "9774.pi", bkg="none")
    names, count = statistics.split(","), int(spectra)
    titles = ["Background a channel", "Shape", "Scale", "Errors"]
    titles += [f"{name}: {what}" for name in names for what in ("index", "flux", "median flux")]
    print(f"| {' | '.join(titles)} |\n" + "|---" * len(titles) + "|")
    for case in CASES:
        cells = [f"{case.level:g}", f"E^{case.slope:g}" if case.slope else "flat", f"{case.scale:g}"]
        cells.append("Gaussian" if case.gaussian else "Poisson")
        for name in names:
            found = biases(template, case, "pgstat" if case.gaussian and name == "wstat" else name, count)
            errors = np.sqrt(([1, 1, np.pi / 2] + found**2 / 2) / count)
            cells += [f"{bias:+.2f} ± {error:.2f}" for bias, error in zip(found, errors, strict=True)]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
