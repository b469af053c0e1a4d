"""Are the errors of a burst's parameters right, with a background from `bkg_time`?

    python validation/polynomial_background.py glg_cspec_n3_bn080916009_v0{1.pha,0.rsp2}

Every row of the real file is drawn anew: a background that curves in time, and a power law during the burst.
The polynomial's order is chosen as usual. Pulls should have a mean of 0 and a spread of 1.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table

import specodds as so

BURST, OFF, INDEX = (0, 20), "-100:-10,120:220", 1.5


def pulls(pha: str, rsp: str, norm: float, curvature: float, sims: int) -> np.ndarray:
    real = so.load(pha, rmf=rsp, time=BURST, bkg_time=OFF)
    lo, hi = real.response.energy_lo, real.response.energy_hi
    burst = real.response.fold(norm * (hi ** (1 - INDEX) - lo ** (1 - INDEX)) / (1 - INDEX))
    rng, found = np.random.default_rng(1), []
    with fits.open(pha) as file, tempfile.TemporaryDirectory() as folder:
        rows, path = file["SPECTRUM"].data, Path(folder) / "drawn.fits"
        times = ((rows["TIME"] + rows["ENDTIME"]) / 2 - file[0].header["TRIGTIME"])[:, None]
        shape = np.clip(1 + 5e-4 * times + curvature * (times / 100) ** 2, 0, 2)
        rates = shape * np.maximum(real.background.counts, 0) / real.exposure
        rates += burst * ((BURST[0] <= times) & (times < BURST[1]))
        keywords = {"HDUCLAS1": "SPECTRUM", "TRIGTIME": file[0].header["TRIGTIME"]}
        table = Table({name: np.array(rows[name]) for name in ("TIME", "ENDTIME", "EXPOSURE")}, meta=keywords)
        for _ in range(sims):
            table["COUNTS"] = rng.poisson(rates * np.maximum(rows["EXPOSURE"], 0)[:, None])
            table.write(path, overwrite=True)
            data = so.load(path, rmf=rsp, time=BURST, bkg_time=OFF).select(10, 900)
            found.append([_pull(data, stat) for stat in ("pgstat", None)])
    return np.array(found)


def _pull(data: so.Spectrum, stat: str | None) -> float:
    """The signed root of the statistic's rise at the true index."""
    free = so.fit(data, "powerlaw", stat=stat, workers=1)
    held = so.fit(data, f"powerlaw(PhoIndex=fixed({INDEX}))", stat=stat, workers=1)
    rise = max(held.statistic.value - free.statistic.value, 0)
    return float(np.sign(free.parameters["powerlaw.PhoIndex"] - INDEX) * np.sqrt(rise))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pha")
    parser.add_argument("rsp")
    parser.add_argument("--sims", type=int, default=1000)
    options = parser.parse_args()
    print("norm  curvature  statistic  mean pull     spread")
    for norm, curvature in ((10, 0.02), (1, 0.0), (1, 0.005), (1, 0.02)):
        drawn = pulls(options.pha, options.rsp, norm, curvature, options.sims)
        for stat, own in zip(("pgstat", "cstat"), drawn.T, strict=True):
            error = own.std() / np.sqrt(own.size)
            spread = f"{own.std():.2f} ± {error / np.sqrt(2):.2f}"
            print(
                f"{norm:<5} {curvature:<10} {stat:<10} {own.mean():+.2f} ± {error:.2f}  {spread}", flush=True
            )
