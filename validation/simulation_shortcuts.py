"""How far do pooled bins, and the first search's spectra in a later search, move a p-value?

python validation/simulation_shortcuts.py ../shared/data [spectra per case] [pooled|borrowed]
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import expit

import specodds as so
from specodds.engine.blas import single_threaded_blas
from specodds.engine.parallel import Runner
from specodds.engine.pooling import finely_pooled
from specodds.inference.null_sample import simulate_ratio
from specodds.inference.simulation import Truths
from specodds.lines.hypothesis import Hypothesis
from specodds.lines.search import Search
from specodds.lines.tilting import Tilts

VELA = "tbabs*gabs(LineE=26,Sigma=5)*gabs(LineE=53,Sigma=9)*(cutoffpl+gaussian(LineE=6.4,Sigma=0.08))"
SOFTNESS = 0.5  # of ΔC: a soft threshold has less noise, and the same shift


def spectra(folder):
    def load(name, spectrum, rmf, arf, bkg="none"):
        here = Path(folder, name)
        data = so.load(
            here / spectrum, rmf=here / rmf, arf=here / arf, bkg=bkg if bkg == "none" else here / bkg
        )
        return data.group("none")

    return (
        load("xmm-circinus", "pn_spec.fits", "pn.rmf", "pn.arf", "pn_backspec.fits").select(4, 10),
        load("hitomi-perseus", "sxs.pi.gz", "sxs.rmf.gz", "sxs.arf.gz").select(3, 5),
        load("nustar-velax1", "nu90402339002A01_sr.pha", "fpma.rmf.gz", "nu90402339002A01_sr.arf").select(
            5, 70
        ),
    )


def search_of(fit, line=None, kind="emission", like=None):
    return Search.of(Hypothesis.of(fit.analysis, line, kind), fit.problem, fit.x, like and like.bank)


def dimmed(data, counts):
    """With so many counts in the band, drawn from its own."""
    share = counts / data.binned.counts.sum()
    return data.with_counts(np.random.default_rng(0).binomial(data.source.counts.astype(int), share))


def both_ways(search, count):
    """The weights of spectra, and their ΔC in all bins and in pooled ones."""
    pooled = finely_pooled(search.hypothesis.analysis)
    quick, tilts = search.on_pooled(pooled), Tilts.build(search, [(20.0, 1.0), (36.0, 1.0)])
    truths = Truths(search.source[None], search.background[None])

    def block(rng, size):
        observations, log_weights = tilts.draw(rng, truths, size)
        return np.exp(log_weights), search.run(observations).delta, quick.run(pooled.sums(observations)).delta

    return quick.null.bins, np.hstack(list(Runner.of(1, None).simulate("pairs", block, count, 500)))


def pooled(circinus, perseus, vela, count):
    alone = replace(circinus, background=None)
    cases = {
        "Circinus": (circinus, "powerlaw"),
        "Circinus with two lines": (circinus, "powerlaw + gaussian(LineE=6.4) + gaussian(LineE=7.05)"),
        "Circinus, 50 counts": (dimmed(alone, 50), "powerlaw"),
        "Circinus, absorption": (circinus, "powerlaw", None, "absorption"),
        "Perseus": (perseus, "powerlaw"),
        "Perseus, 300 counts": (dimmed(perseus, 300), "powerlaw"),
        "Vela X-1, both kinds": (vela, VELA, None, "both"),
    }
    print("| Spectrum | Bins | Pooled | At p = 0.3 | 0.05 | 3 σ | 5 σ |\n" + "|---" * 7 + "|")
    for name, (data, model, *line) in cases.items():
        search = search_of(so.fit(data, model), *line)
        bins, (weights, *deltas) = both_ways(search, count)
        order, ratios = np.argsort(-deltas[0]), []
        for p in (0.3, 0.05, 1.35e-3, 2.87e-7):
            level = deltas[0][order[np.searchsorted(np.cumsum(weights[order]) / count, p)]]
            full, quick = (weights * expit((d - level) / SOFTNESS) * (d > level - 3) for d in deltas)
            ratio = quick.sum() / full.sum()
            ratios.append(f"{ratio:.3f} ± {np.linalg.norm(quick - ratio * full) / full.sum():.3f}")
        print(f"| {name} | {search.null.bins:,} | {bins:,} | {' | '.join(ratios)} |", flush=True)


def borrowed(perseus, count):
    found = so.find_lines(perseus, "powerlaw", compute="p-value", seed=1)
    first = search_of(found.continuum)
    for level in (22.0, 40.0):
        p = []
        for search in (first, search_of(found.final, like=first)):
            sided = replace(search, levels=((level, level),), is_shown=False)
            tilts = Tilts.build(search, [(level, 1.0)])
            p.append(
                simulate_ratio(sided, Runner.of(len(p), None), "null", count, proposal=tilts).p_value(level)
            )
        error = np.hypot(p[0].relative_error, p[1].relative_error)
        print(f"At ΔC = {level:g}: p is {p[0].value / p[1].value:.3f} ± {error:.3f} of the later one.")


def main(folder, count=60_000, *parts):
    circinus, perseus, vela = spectra(folder)
    if "borrowed" not in parts:
        pooled(circinus, perseus, vela, int(count))
    if "pooled" not in parts:
        borrowed(perseus, int(count))


if __name__ == "__main__":
    with single_threaded_blas():
        main(*sys.argv[1:])
