"""The main job and a fit, beside Sherpa on one core; then two cores, memory, and a background.

python benchmarks/line_search.py ../shared/data
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import sys
import time

import numpy as np
from peers import median_seconds, process_cost, quasar_path, sherpa_quasar

import specodds as so

MODEL, LINE = "tbabs*powerlaw", "gaussian(Sigma=fixed(0.02))"


def sherpa_fit(session, absorber, continuum):
    absorber.nH, continuum.gamma, continuum.ampl = 0.1, 1.8, 1e-4
    session.fit()
    return session.get_fit_results().statval


def sherpa_scan(session, absorber, continuum):
    """Seconds for a refit at each of 200 energies, each from the null's best fit, and the largest ΔC."""
    from sherpa.models import NormGauss1D

    null, best = session.calc_stat(), (absorber.nH.val, continuum.gamma.val, continuum.ampl.val)
    line = NormGauss1D("line")
    line.fwhm.set(val=0.02 * 2.35482, frozen=True)
    line.pos.freeze()
    line.ampl.min = 0
    session.set_source(absorber * (continuum + line))
    start, lowest = time.perf_counter(), null
    for energy in np.geomspace(0.5, 7, 200):
        absorber.nH, continuum.gamma, continuum.ampl = best
        line.pos, line.ampl = energy, 1e-7
        session.fit()
        lowest = min(lowest, session.get_fit_results().statval)
    return time.perf_counter() - start, null - lowest


def seconds_a_simulation(data, workers, sims=10_000):
    """The whole call, set-up included, over the number of simulations."""

    def search():
        return so.find_lines(
            data, MODEL, LINE, compute="p-value", sims=sims, max_lines=1, seed=1, workers=workers
        )

    return median_seconds(search, repeats=3)[0] / sims


def with_flat_background(data, rate):
    """The same source under `rate` background counts a channel, with equal areas."""
    rng, counts = np.random.default_rng(0), data.source.counts
    on, off = counts + rng.poisson(rate, counts.size), rng.poisson(rate, counts.size)
    spectrum = so.Spectrum.from_arrays(on, response=data.response, exposure=data.exposure, background=off)
    return spectrum.select(0.5, 7)


def command(folder, sims):
    arguments = ["lines", quasar_path(folder), "--bkg", "none", "--model", MODEL, "--range", "0.5:7"]
    arguments += ["--line", LINE, "--compute", "p-value", "--sims", str(sims)] if sims else []
    return process_cost(["-m", "specodds", *arguments])


def main(folder):
    for sims in (10_000, 100_000):  # first, as a child inherits its parent's peak memory
        print(f"command, {sims:,} simulations: {command(folder, sims)}")
    both = so.load(quasar_path(folder)).select(0.5, 7)
    data, peer = both.without_background(), sherpa_quasar(folder)
    theirs, their_value = median_seconds(lambda: sherpa_fit(*peer))
    ours, fit = median_seconds(lambda: so.fit(data, MODEL), repeats=21)
    print(f"fit: {ours * 1e3:.1f} ms; Sherpa {theirs * 1e3:.0f} ms; {theirs / ours:.1f}×")
    print(f"  C = {fit.statistic.value:.3f}; Sherpa {their_value:.3f}")
    scan, delta = sherpa_scan(*peer)
    one, two = seconds_a_simulation(data, 1), seconds_a_simulation(data, 2)
    print(f"search: {one * 1e6:.0f} µs; Sherpa {scan:.1f} s (ΔC = {delta:.2f}); {scan / one:,.0f}×")
    print(f"two cores: {two * 1e6:.0f} µs; {one / two:.2f}× one core")
    for name, spectrum in [
        ("its own", both),
        *((f"{r} a channel", with_flat_background(data, r)) for r in (0.3, 4, 30)),
    ]:
        cost = seconds_a_simulation(spectrum, 1, 3_000) / seconds_a_simulation(data, 1, 3_000)
        print(f"background, {name}: {cost:.1f}× the cost without")
    whole = median_seconds(lambda: command(folder, None), repeats=3)[0]
    print(f"command, all four answers: {whole:.1f} s; {whole / scan:.2f} of one scan in Sherpa")


if __name__ == "__main__":
    main(sys.argv[1])
