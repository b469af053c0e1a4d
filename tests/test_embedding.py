"""specodds inside a larger program: results are stored and copied, and calls come from threads."""

import copy
import os
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib as mpl
import numpy as np
import pytest

import specodds as so
from specodds.examples import DEMO
from specodds.inference import derived
from specodds.models import additive, gaussian
from specodds.quiet import without_warnings

EDGES = np.linspace(1, 7, 61)
COUNTS = np.random.default_rng(0).poisson(-np.diff(5000 / EDGES) + 40 * (np.arange(60) == 20))
DATA = so.Spectrum.from_arrays(COUNTS, e_lo=EDGES[:-1], e_hi=EDGES[1:])
PL = "powerlaw(PhoIndex=uniform(0, 4), norm=loguniform(1e2, 1e6))"
ALT = f"{PL} + gaussian(LineE=fixed(3.05), Sigma=fixed(0.02), norm=uniform(0, 500))"
RUN = {"seed": 1, "workers": 1, "progress": lambda *_: None}


@additive(features=lambda index, norm=1: [3.0])
def slope(E, index=2.0):
    return E**-index


def with_quantities(result):
    analysis = result.analysis
    return result.with_quantities(
        derived.band_flux(analysis, 2, 5), derived.equivalent_width(analysis, "gaussian")
    )


ANALYSES = {
    "errors": lambda: with_quantities(so.fit(DATA, ALT)).errors(**RUN),
    "fit": lambda: with_quantities(so.fit(DATA, ALT, **RUN)),
    "fit of a file": lambda: so.fit(so.load(DEMO).select(0.5, 8).group("counts:20"), "tbabs*powerlaw"),
    "fit of a function": lambda: so.fit(DATA, slope()),
    "region": lambda: so.fit(DATA, PL).region("PhoIndex", "norm", workers=1),
    "lines": lambda: so.find_lines(DATA, PL, line=gaussian(Sigma=so.fixed(0.02)), sims=50, **RUN),
    "compare": lambda: so.compare(DATA, PL, ALT, compute=(each for each in ("ppp", "bayes")), sims=50, **RUN),
    "power": lambda: so.power(DATA, PL, ALT, sims=20, strengths=[2], exposures=[2], **RUN),
    "posterior": lambda: with_quantities(so.posterior(DATA, ALT, effective_samples=400, **RUN)),
    "evidence": lambda: so.evidence(DATA, PL, **RUN),
    "rank": lambda: so.rank(DATA, [PL, ALT], **RUN),
}


@pytest.mark.parametrize("name", ANALYSES)
def test_a_result_can_be_pickled_and_copied_before_and_after_it_is_shown(name):
    result = ANALYSES[name]()
    unshown = pickle.dumps(result)
    text, fields = str(result), result.to_dict()
    for twin in (pickle.loads(unshown), pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert (str(twin), twin.to_dict()) == (text, fields)


def test_a_stored_fit_can_be_worked_on():
    fit = so.fit(DATA, slope())
    twin = pickle.loads(pickle.dumps(fit))
    assert twin.flux(2, 5) == fit.flux(2, 5)
    assert twin.region("index", workers=1).delta == pytest.approx(fit.region("index", workers=1).delta)
    with pytest.raises(TypeError):
        copy.deepcopy(fit).parameters["slope.index"] = 0


def test_fit_takes_the_keywords_that_analyses_share():
    few, seen = so.Spectrum.from_arrays(COUNTS // 100, e_lo=EDGES[:-1], e_hi=EDGES[1:]), []
    fit = so.fit(
        few, "powerlaw(PhoIndex=fixed(-3))", seed=7, workers=1, progress=lambda *told: seen.append(told)
    )
    assert fit.goodness.seed == fit.to_dict()["provenance"]["seed"] == 7
    assert seen[0][0] == "goodness of fit"
    with pytest.raises(so.InputError, match="workers"):
        so.fit(few, "powerlaw", workers=0)


def process_settings():
    return list(warnings.filters), {key: mpl.rcParams[key] for key in mpl.rcParams if key != "backend"}


def test_threads_leave_warnings_and_matplotlib_as_they_were(tmp_path):
    def work(number):
        fit = so.fit(so.load(DEMO).select(0.5, 8), "tbabs*powerlaw", workers=1)
        return fit.plot(tmp_path / f"{number}.pdf") if number % 2 else fit.report(tmp_path / f"{number}.html")

    work(0), work(1)  # imports may add filters of their own
    before = process_settings()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(2, 5)))
    assert process_settings() == before


def test_silence_ends_even_if_another_library_saves_the_filters_meanwhile():
    with warnings.catch_warnings(action="error"):
        before, other = list(warnings.filters), warnings.catch_warnings()
        with without_warnings():
            warnings.warn("unheard", stacklevel=1)
            with ThreadPoolExecutor(1) as pool:
                assert isinstance(pool.submit(warnings.warn, "of another thread").exception(), UserWarning)
            other.__enter__()
        other.__exit__(None, None, None)
        assert warnings.filters == before


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)


def test_blas_is_restored_when_the_first_thread_to_start_is_not_the_last_to_end():
    code = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info
from specodds.engine.blas import single_threaded_blas
before = threadpool_info()
first, second = [(ThreadPoolExecutor(1), single_threaded_blas()) for _ in range(2)]
for thread, limit in (first, second):
    thread.submit(limit.__enter__).result()
for thread, limit in (first, second):
    assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} <= {1}
    thread.submit(limit.__exit__, None, None, None).result()
assert threadpool_info() == before
"""
    done = python(code, OPENBLAS_NUM_THREADS="2")
    assert done.returncode == 0, done.stderr


def test_kernels_run_where_they_cannot_be_cached():
    """Numba is told to use NUMBA_CACHE_DIR alone, which is no folder."""
    code = "from specodds.engine.per_bin import bin_value; print(bin_value(3, 3.0, 1.0, 1.0, 0.0))"
    done = python(
        code, NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator", NUMBA_CACHE_DIR=f"{os.devnull}/none"
    )
    assert done.stdout == "4.0\n", done.stderr
    assert done.stderr.count("\n") == 2 and "NUMBA_CACHE_DIR" in done.stderr and "Compiling" in done.stderr
