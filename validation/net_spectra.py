"""Do background-subtracted spectra of a plain power law give false lines under the default settings?

python validation/net_spectra.py ../shared/data [spectra per case]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np

import specodds as so

SIMULATIONS = 99
CASES = [  # source counts; background counts a channel; the source's area over the background's; the grouping
    (3_000, 0.3, 0.1, None), (60_000, 0.3, 0.1, None),
    (60_000, 0.3, 0.1, "counts:20"), (10_000, 5.0, 1.0, None),
]  # fmt: skip


@cache
def instrument(folder):
    template = so.load(Path(folder) / "chandra-3c186" / "9774.pi", bkg="none")
    channels = template.all_channels()
    source = ((channels.grid_lo + channels.grid_hi) / 2) ** -1.8 @ channels.matrix
    return template, source / source[(channels.bin_hi > 0.5) & (channels.bin_lo < 7)].sum()


def p_value(folder, case, kind, seed):
    (counts, rate, scale, grouping), (template, source) = case, instrument(folder)
    rng = np.random.default_rng([seed, CASES.index(case)])
    on, off = rng.poisson(counts * source + rate), rng.poisson(rate / scale, len(source))
    data = so.Spectrum.from_arrays(
        y=on - scale * off + 1e-3, errors=np.sqrt(on + scale**2 * off), response=template.response
    ).select(0.5, 7)
    found = so.find_lines(
        data.group(grouping) if grouping else data,
        "powerlaw",
        kind=kind,
        compute="p-value",
        sims=SIMULATIONS,
        sampling="plain",
        max_lines=1,
        seed=seed,
        workers=1,
    )
    return found.candidates[0].p_global


def main(folder, spectra=300):
    print(
        "| Counts | Background a channel | Scale | Grouping | Search | p ≤ 0.05 | p ≤ 0.01 |\n"
        + "|---" * 7
        + "|"
    )
    with ProcessPoolExecutor() as pool:
        for case in CASES:
            for kind in ("absorption", "emission"):
                p = np.array(list(pool.map(partial(p_value, folder, case, kind), range(int(spectra)))))
                rates = " | ".join(f"{np.mean(p <= level + 1e-9):.1%}" for level in (0.05, 0.01))
                setting = f"{case[0]:,} | {case[1]:g} | {case[2]:g} | {case[3] or 'default'}"
                print(f"| {setting} | {kind} | {rates} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
