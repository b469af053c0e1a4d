"""Does the fast search find what an exhaustive refit finds?

python validation/search_exactness.py ../shared/data [spectra per case] [gaussian|gabs|edge|table ...]
"""

import sys
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from absorber_table import write_absorber
from exhaustive import exhaustive_delta

from specodds.data import load
from specodds.engine.analysis import Analysis
from specodds.engine.blas import single_threaded_blas
from specodds.examples import DEMO
from specodds.lines.hypothesis import Hypothesis
from specodds.lines.search import Search


def search_for(data, counts, column, line="gaussian(Sigma=fixed(0.02))", kind="emission"):
    """A search around a true absorbed power law that gives `counts`."""
    truth = np.array([column, 1.8, 1.0])
    truth[2] = counts / Analysis.of(data, "tbabs*powerlaw").problem.predict(truth[None]).sum()
    expected = Analysis.of(data, "tbabs*powerlaw").problem.predict(truth[None])[0, 0]
    channels = np.zeros(len(data.source.counts))
    channels[np.isin(data.all_channels().bin_lo, data.binned.bin_lo)] = np.random.default_rng(0).poisson(
        expected
    )
    analysis = Analysis.of(data.with_counts(channels), "tbabs*powerlaw")
    return Search.of(Hypothesis.of(analysis, line, kind), analysis.problem, truth)


def compare(search, spectra, seed):
    rng = np.random.default_rng(seed)
    observations = search.null.draw(rng, np.tile(search.source, (spectra, 1)), search.background)
    fast = search.run(observations)
    level = float(np.quantile(fast.delta, 0.8, method="midpoint"))
    sided = replace(search, levels=((level, level),), is_shown=False).run(observations).delta
    same_side = np.mean((sided > level) == (fast.delta > level))
    return fast, np.array([exhaustive_delta(search, one[None]) for one in observations]), same_side


def main(scratch, folder, spectra=1000, *chosen):
    quasar = load(Path(folder) / "chandra-3c186" / "9774.pi", bkg="none").select(0.5, 7)
    demo, table = load(DEMO).select(0.5, 8), write_absorber(Path(scratch) / "wind.fits")
    gaussians = {
        "3C 186, σ = 0.02": (quasar, "gaussian(Sigma=fixed(0.02))"),
        "demo.pha, σ = 0": (demo, None),  # a response with wide energy bins
    }
    kinds = {
        "gaussian": gaussians,
        "gabs": {"demo.pha, gabs": (demo, "gabs")},
        "edge": {"demo.pha, edge": (demo, "edge")},
        "table": {"demo.pha, table": (demo, f"{table[:-1]}, Redshift=uniform(-0.3, 0))")},
    }
    cases = {name: case for kind in chosen or kinds for name, case in kinds[kind].items()}
    print(
        "| Response, line | Counts | True nH | Within 0.05 | Largest gap | Smallest ΔC | Retried | Failed "
        "| Same side of a level |\n" + "|---" * 9 + "|"
    )
    for (name, (data, line)), counts, column in product(cases.items(), (100, 4_000, 500_000), (0.0, 0.3)):
        fast, slow, same_side = compare(search_for(data, counts, column, line), int(spectra), seed=counts)
        gap = np.abs(fast.delta - slow)
        print(
            f"| {name} | {counts:,} | {column} | {np.mean(gap <= 0.05):.1%} | {gap.max():.3f} "
            f"| {fast.delta.min():.2f} | {fast.retried.sum()} | {fast.failed.sum()} | {same_side:.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    with single_threaded_blas(), tempfile.TemporaryDirectory() as temporary:
        main(temporary, *sys.argv[1:])
