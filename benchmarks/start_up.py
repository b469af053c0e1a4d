"""`specodds fit` as a whole process, beside a Sherpa script that does the same; and what compiling adds to
a first run.

python benchmarks/start_up.py ../shared/data
"""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from peers import mean_cross_section, median_seconds, quasar_path

import specodds as so

# It is given the cross-sections, which spares it the import of specodds.
SHERPA = """
import sys
import numpy as np
from sherpa.astro import ui

sigma = np.load(sys.argv[2])
ui.load_pha(sys.argv[1])
ui.get_data().delete_background()
ui.set_stat("cstat")
ui.load_user_model(lambda pars, lo, hi=None, **_: np.exp(-pars[0] * np.interp(lo, *sigma)), "tbabs")
ui.add_user_pars("tbabs", ["nH"], [0.1], parmins=[0], parmaxs=[100])
ui.set_source(tbabs * ui.powlaw1d.pl)
ui.notice(0.5, 7)
pl.gamma, pl.ampl = 1.8, 1e-4
ui.fit()
print(f"cstat = {ui.get_fit_results().statval:.3f}")
"""


def run(command):
    """Seconds, and the statistic that was printed."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    seconds, done = median_seconds(
        lambda: subprocess.run(command, capture_output=True, text=True, check=True, env=environment), 21
    )
    return seconds, done.stdout.rpartition("cstat = ")[2].split()[0]


def compiling(command):
    """Processor seconds that an empty cache adds, and those of a later run."""
    with tempfile.TemporaryDirectory() as cache:
        environment, times = os.environ | {"NUMBA_CACHE_DIR": cache}, []
        for _ in range(2):
            before = sum(os.times()[2:4])
            subprocess.run(command, capture_output=True, check=True, env=environment)
            times.append(sum(os.times()[2:4]) - before)
    return times[0] - times[1], times[1]


def main(folder):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    compileall.compile_dir(Path(so.__file__).parent, quiet=1)  # as pip does, unless the install is editable
    spectrum = quasar_path(folder)
    response = so.load(spectrum).response
    sigma = mean_cross_section("tbabs_wilm", (response.energy_lo + response.energy_hi) / 2)
    with tempfile.TemporaryDirectory() as scratch:
        np.save(table := Path(scratch) / "sigma.npy", [response.energy_lo, sigma])
        theirs, their_value = run([sys.executable, "-c", SHERPA, spectrum, table])
    options = ["--bkg", "none", "--model", "tbabs*powerlaw", "--range", "0.5:7"]
    ours, value = run([sys.executable, "-m", "specodds", "fit", spectrum, *options])
    print(f"fit: {ours:.2f} s (C = {value}); Sherpa {theirs:.2f} s (C = {their_value}); {theirs / ours:.2f}×")
    print(f"--help: {run([sys.executable, '-m', 'specodds', '--help'])[0]:.2f} s")
    for name in ("fit", "lines"):
        for background, words in ("without", options), ("with", options[2:]):
            added, later = compiling(
                [sys.executable, "-m", "specodds", name, spectrum, *words, "--seed", "1"]
            )
            print(
                f"first {name}, {background} a background: compiles for {added:.1f} s, beside {later:.1f} s"
            )


if __name__ == "__main__":
    main(sys.argv[1])
