"""Does an outflow come back at its velocity, and does the interval hold it as often as it says?

    python validation/outflow_velocity.py RMF ARF [SPECTRA]

Fe XXV w and Fe XXVI Lyα absorb at −0.1 c in a quasar at z = 1, with rest-frame equivalent widths near 100 eV.
"""

import math
import sys

import numpy as np

import specodds as so

REDSHIFT, BETA, EXPOSURE = 1.0, -0.1, 1e5
ENERGIES = 6.700, 6.966
SHIFT = (1 + REDSHIFT) * math.sqrt((1 + BETA) / (1 - BETA)) - 1
CONTINUUM = "tbabs(nH=fixed(0.03))*zpowerlw"
TRUTH = f"{CONTINUUM}(PhoIndex=1.9, norm=4e-3)" + "".join(
    f"*zgabs(LineE={energy}, Sigma=0.06, Strength=0.13, Redshift={SHIFT})" for energy in ENERGIES
)
LINE = "*".join(f"gabs(LineE=fixed({energy}), Sigma=fixed(0.06))" for energy in ENERGIES)


def main(rmf: str, arf: str, spectra: str = "200") -> None:
    draw = so.simulator(so.Spectrum.blank(rmf, arf, EXPOSURE).with_redshift(REDSHIFT), TRUTH)
    found = []
    for seed in range(int(spectra)):
        search = so.find_lines(
            draw(seed).select(1, 7),
            CONTINUUM,
            LINE,
            kind="absorption",
            velocity=(-90_000, 0),
            compute="p-value",
            sims=20,
            max_lines=1,
            seed=seed,
            workers=1,
        )
        best = search.candidates[0]
        found.append([*(best.measures.velocity_over_c or [math.nan] * 3), best.delta_statistic])
    value, lower, upper, delta = np.array(found).T
    covered = np.mean((lower <= BETA) & (upper >= BETA))
    print(
        f"{len(value)} spectra, median ΔC {np.median(delta):.0f}; {np.isnan(lower).sum()} without an interval"
    )
    print(
        f"v/c = {np.nanmean(value):.5f} ± {np.nanstd(value) / math.sqrt(len(value)):.5f}, for a true {BETA}"
    )
    print(f"scatter {np.nanstd(value):.5f}, mean half-width {np.nanmean(upper - lower) / 2:.5f}")
    print(f"the 68.3% interval covers {covered:.3f} ± {math.sqrt(covered * (1 - covered) / len(value)):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
