"""How often does a wrong continuum give a trusted line, and how often is a true line doubted?

python validation/false_lines.py ../shared/data [spectra per row] [rows, as edge,true]

Only the first search is run. Further lines would take up misfit, so with them a false line is trusted at most
as often as it is accepted here.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np

import specodds as so
from specodds.engine.analysis import Analysis

POWER_LAW = "powerlaw(PhoIndex=1.8, norm=1)"
COUNTS = 2_000, 500_000
MISFIT = 15, 500  # the noiseless ΔC of half the spectra; the others keep their feature's full size
TRUE_LINE = 36.0  # noiseless ΔC: 6 σ


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def soft_excess(rng, low, high):
    kT = low * rng.uniform(0.15, 0.5)
    return f"({POWER_LAW} + bbody(kT={kT}, norm={log_uniform(rng, 0.01, 0.1) * kT**0.2}))"


def edge(rng, low, high):
    energy = log_uniform(rng, 1.3 * low, min(0.8 * high, 12))
    return f"edge(edgeE={energy}, MaxTau={rng.uniform(0.2, 1)})*{POWER_LAW}"


def partial_covering(rng, low, high):
    column = log_uniform(rng, 0.5, 30) * max(low, 1) ** 1.7
    return f"tbpcf(nH={column}, pcf={rng.uniform(0.3, 0.8)})*{POWER_LAW}"


def hump(rng, low, high):
    energy = log_uniform(rng, 1.5 * low, 0.8 * high)
    sigma = energy * rng.uniform(0.1, 0.35)
    norm = rng.uniform(0.5, 2) * sigma * energy**-1.8
    return f"({POWER_LAW} + gaussian(LineE={energy}, Sigma={sigma}, norm={norm}))"


def other_sign(rng, low, high):
    energy = log_uniform(rng, 1.3 * low, 0.8 * high)
    sigma = energy * log_uniform(rng, 0.01, 0.1)
    return f"gabs(LineE={energy}, Sigma={sigma}, Strength={energy * rng.uniform(0.03, 0.15)})*{POWER_LAW}"


def two_edges(rng, low, high):
    return edge(rng, low, high).partition("*")[0] + "*" + edge(rng, low, high)


def edge_and_soft_excess(rng, low, high):
    return edge(rng, low, high).partition("*")[0] + "*" + soft_excess(rng, low, high)


def thermal(rng, low, high):
    temperature, norm = low * rng.uniform(0.4, 2), log_uniform(rng, 30, 300) / low**3.8
    return f"(diskbb(Tin={temperature}, norm={norm}) + {POWER_LAW})"


def cut_off(rng, low, high):
    return f"cutoffpl(PhoIndex=1, HighECut={high * rng.uniform(0.1, 0.6)}, norm=1)"


TRUTHS = (
    soft_excess,
    edge,
    partial_covering,
    hump,
    other_sign,
    two_edges,
    edge_and_soft_excess,
    thermal,
    cut_off,
)
INSTRUMENTS = {  # files, band, absorption, the continuum that is searched
    "ACIS": (("chandra-3c186", "9774.rmf", "9774.arf"), (0.5, 7), "tbabs(nH=0.05)*", "tbabs*powerlaw"),
    "pn": (("xmm-circinus", "pn.rmf", "pn.arf"), (0.5, 10), "tbabs(nH=0.2)*", "tbabs*powerlaw"),
    "NuSTAR": (("nustar-velax1", "fpma.rmf.gz", "nu90402339002A01_sr.arf"), (3, 50), "", "powerlaw"),
}


@cache
def blank(folder, instrument):
    (place, rmf, arf), band, *_ = INSTRUMENTS[instrument]
    spectrum = so.Spectrum.blank(Path(folder) / place / rmf, Path(folder) / place / arf).select(*band)
    return spectrum, np.flatnonzero(np.isin(spectrum.response.channel_lo, spectrum.binned.bin_lo))


def unexplained(template, continuum, base, added):
    """The ΔC that `added` leaves once the continuum has taken up what it can, to second order."""
    problem = Analysis.of(template, continuum).problem
    x = np.array([[{"nH": 0.1, "PhoIndex": 1.8, "norm": 1}[p.spec.name] for p in problem.layout.free]])
    source, *slopes = problem.predict(x, derive=True)[0]
    design, target = (np.array(slopes) / source * np.sqrt(base)).T, added / np.sqrt(base)
    return float(np.sum((target - design @ np.linalg.lstsq(design, target)[0]) ** 2))


def trial(folder, instrument, truth, seed):
    """Whether the strongest peak is significant, whether it is accepted, and whether it is trusted."""
    (template, channels), (_, band, absorber, continuum) = blank(folder, instrument), INSTRUMENTS[instrument]
    rng, line = np.random.default_rng([seed, *instrument.encode()]), None

    def folded(model):
        problem = Analysis.of(template, absorber + model).problem
        return problem.predict(problem.layout.start[None])[0, 0]

    total, base = log_uniform(rng, *COUNTS), folded(POWER_LAW)
    base *= total / base.sum()
    if truth is None:
        line = folded(f"gaussian(LineE={log_uniform(rng, 1.2 * band[0], 0.9 * band[1])}, Sigma=0, norm=1)")
        sizes = np.geomspace(1, 1e5, 400)[:, None] * line / line.sum()
        kept = unexplained(template, continuum, base, line) / np.sum(line**2 / base)
        deltas = 2 * kept * np.sum((base + sizes) * np.log1p(sizes / base) - sizes, axis=1)
        mean, kind = base + sizes[np.searchsorted(deltas, TRUE_LINE)], "emission"
    else:
        added = folded(truth(rng, *band))
        added = added * total / added.sum() - base
        share = np.sqrt(log_uniform(rng, *MISFIT) / unexplained(template, continuum, base, added))
        mean = base + added * (min(share, 1) if seed % 2 else 1)
        kind = (
            "emission" if truth is other_sign else rng.choice(["emission", "emission", "absorption", "both"])
        )
    counts = np.zeros(template.source.counts.size)
    counts[channels] = rng.poisson(mean)
    try:
        found = so.find_lines(
            template.with_counts(counts),
            continuum,
            kind=kind,
            compute="p-value",
            sims=200,
            max_lines=1,
            seed=seed,
            workers=1,
        )
    except so.UntrustworthyError:
        return True, False, False
    return found.candidates[0].significant, found.candidates[0].accepted, found.trusted


def main(folder, spectra="100", rows=""):
    count = int(spectra)
    print("| Truth | Response | Significant | Accepted | Accepted and trusted |\n" + "|---" * 5 + "|")
    with ProcessPoolExecutor() as pool:
        for truth in (*TRUTHS, None):
            name = truth.__name__ if truth else "true"
            for instrument in INSTRUMENTS if not rows or name in rows.split(",") else ():
                seeds = range(count * (1 if truth else 3))
                significant, accepted, trusted = np.array(
                    list(pool.map(partial(trial, folder, instrument, truth), seeds))
                ).T
                shares = " | ".join(
                    f"{np.mean(flags):.1%}" for flags in (significant, accepted, accepted & trusted)
                )
                print(f"| {name.replace('_', ' ')} | {instrument} | {shares} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
