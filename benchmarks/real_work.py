"""Whole commands on real spectra, in CPU-seconds on one core, beside release 0.1.0 in the same run.

python benchmarks/real_work.py ../shared/data [CASE ...] [--release FOLDER | --alone] [--rounds N]

The release is taken from Git's history and compiled, unless FOLDER holds it. A command is stopped after
200 CPU-seconds. The cases `comptt-…` are new, and are set beside one fit by a Sherpa with XSPEC's models.
With several rounds the two sides take turns, and each has its least time, as a shared machine only adds some.
"""

import argparse
import compileall
import logging
import os
import resource
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

ROOT, RELEASE, PATIENCE = Path(__file__).resolve().parents[1], "227b9de", 200
CYCLOTRON = "tbabs*gabs(LineE=26,Sigma=5)*gabs(LineE=53,Sigma=9)*({}+gaussian(LineE=6.4,Sigma=0.08))"
CUTOFF, COMPTT = (CYCLOTRON.format(continuum) for continuum in ("cutoffpl", "comptt"))
FILES = {
    "vela": ("nustar-velax1", "nu90402339002A01_sr.pha", "fpma.rmf.gz", "nu90402339002A01_sr.arf", None),
    "circinus": ("xmm-circinus", "pn_spec.fits", "pn.rmf", "pn.arf", "pn_backspec.fits"),
    "perseus": ("hitomi-perseus", "sxs.pi.gz", "sxs.rmf.gz", "sxs.arf.gz", None),
    "3c120": ("chandra-hetg", "3c120_meg_1.pha.gz", "meg_1.rmf.gz", "3c120_meg_1.arf.gz", None),
}
BOTH = ("--kind", "both")
CASES = {
    "vela-fit": ("fit", "vela", "5:70", CUTOFF),
    "vela-errors": ("errors", "vela", "5:70", CUTOFF),
    "vela-lines": ("lines", "vela", "5:70", CUTOFF, *BOTH),
    "vela-posterior": ("posterior", "vela", "5:70", CUTOFF),
    "circinus": ("lines", "circinus", "4:10", "powerlaw"),
    "perseus-soft": ("lines", "perseus", "3:5", "powerlaw"),
    "perseus-iron": ("lines", "perseus", "6:7.2", "powerlaw", "--line", "gaussian(Sigma=uniform(0,0.01))"),
    "grating": ("lines", "3c120", "0.7:7", "tbabs*powerlaw", *BOTH),
    "comptt-errors": ("errors", "vela", "5:70", COMPTT),
    "comptt-lines": ("lines", "vela", "5:70", COMPTT, *BOTH),
}


def paths(data, source):
    folder, *names = FILES[source]
    return [str(Path(data, folder, name)) if name else "none" for name in names]


def words(data, case):
    command, source, band, model, *more = CASES[case]
    spectrum, rmf, arf, bkg = paths(data, source)
    files = [spectrum, "--rmf", rmf, "--arf", arf, "--bkg", bkg]
    return [command, *files, "--range", band, "--model", model, *more, "--workers", "1", "--seed", "1"]


def cpu_seconds(checkout, arguments):
    """Of Python with these arguments and the checkout's specodds; None if it ran out of patience."""
    child = subprocess.Popen(
        [sys.executable, *arguments],
        env=os.environ | {"PYTHONPATH": str(Path(checkout, "src")), "OPENBLAS_NUM_THREADS": "1"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    resource.prlimit(child.pid, resource.RLIMIT_CPU, (PATIENCE, PATIENCE))
    _, status, usage = os.wait4(child.pid, 0)
    if os.WIFSIGNALED(status):
        return None
    assert status == 0, f"{' '.join(arguments)} failed in {checkout}"
    return usage.ru_utime + usage.ru_stime


def unpack_release(folder):
    archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return folder


def compile_kernels(checkout, data):
    compileall.compile_dir(Path(checkout, "src"), quiet=1)
    for case in ("grating", "vela-fit"):
        cpu_seconds(checkout, ["-m", "specodds", *words(data, case)])


def sherpa_fit_seconds(data):
    """One fit of Vela X-1 with comptt, from near the answer."""
    from sherpa.astro import xspec
    from sherpa.astro.ui.utils import Session

    logging.getLogger("sherpa").setLevel("ERROR")
    xspec.set_xschatter(0)
    spectrum, rmf, arf, _ = paths(data, "vela")
    session = Session()
    session.load_pha(spectrum)
    for number in session.list_bkg_ids():
        session.get_data().delete_background(number)
    session.load_rmf(rmf)
    session.load_arf(arf)
    session.notice(5, 70)
    session.set_stat("cstat")
    xspec.set_xsabund("wilm")
    parts = xspec.XSTBabs(), xspec.XSgabs("a"), xspec.XSgabs("b"), xspec.XScompTT(), xspec.XSgaussian()
    starts = [25], [26, 5, 3], [53, 9, 30], [0.9, 8, 5, 0.05], [6.4, 0.08, 1e-3]
    for part, start in zip(parts, starts, strict=True):
        part.thawedpars = start
    session.set_source(parts[0] * parts[1] * parts[2] * (parts[3] + parts[4]))
    start = time.process_time()
    session.fit()
    return time.process_time() - start


def row(data, case, release, rounds):
    arguments, is_new = ["-m", "specodds", *words(data, case)], case.startswith("comptt")
    times = [], []
    for _ in range(rounds):
        times[0].append(cpu_seconds(ROOT, arguments))
        if release and is_new and find_spec("sherpa"):
            times[1].append(sherpa_fit_seconds(data))
        elif release and not is_new and None not in times[1]:
            times[1].append(cpu_seconds(release, arguments))
    ours, theirs = (min(filter(None, own), default=None) for own in times)
    if ours is None or not times[1]:
        return f"| {case} | {f'{ours:.1f}' if ours else 'unfinished'} | | |"
    if is_new:
        return f"| {case} | {ours:.1f} | | {ours / theirs:.1f} of Sherpa's fits |"
    over = "over " * (theirs is None)
    return (
        f"| {case} | {ours:.1f} | {over}{theirs or PATIENCE:.1f} | {over}{(theirs or PATIENCE) / ours:.1f}× |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--release")
    parser.add_argument("--alone", action="store_true")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        release = None if options.alone else options.release or unpack_release(scratch)
        for checkout in (ROOT, release) if release else ():
            compile_kernels(checkout, options.data)
        print("| Case | This release | 0.1.0 | Faster |\n" + "|---" * 4 + "|")
        for case in options.cases or CASES:
            print(row(options.data, case, release, options.rounds), flush=True)


if __name__ == "__main__":
    main()
