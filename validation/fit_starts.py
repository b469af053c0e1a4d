"""Do fits reach the true minimum, from no starting values and from ones a factor 1,000 off?

python validation/fit_starts.py [spectra per case] [part of a model's text]

The judge is SciPy's least squares on the deviance residuals, from the truth and from scattered starts.
"""

import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.special import xlogy

import specodds
from specodds.arrays import Floats
from specodds.data import ccd_response
from specodds.engine.analysis import Analysis
from specodds.engine.blas import single_threaded_blas
from specodds.engine.problem import Problem

COUNTS = 50, 3_000, 1_000_000
MISS = 0.02
RESPONSE = ccd_response(energies=600, channels=512)  # fine enough for the starts to be pooled


class Case(NamedTuple):
    template: str
    """A model with {} for each free parameter's value, in the order of the fit's parameters."""
    truth: tuple[float, ...]
    spectra: int = 1

    def model(self, values: Floats | None = None) -> str:
        return self.template.format(*([""] * len(self.truth) if values is None else map(float, values)))


PO = "powerlaw(PhoIndex=free({}), norm=free({}))"
ABSORBER = "tbabs(nH=free({}))"
LINE = "gaussian(LineE=free({}), Sigma=free({}), norm=free({}))"
CASES = (
    Case(f"{ABSORBER}*{PO}", (0.3, 1.8, 1)),
    Case(f"{ABSORBER}*{PO}", (0.0, 1.8, 1)),
    Case(f"{ABSORBER}*{PO}", (20, 1.8, 1)),
    Case(f"{ABSORBER}*(bbody(kT=free({{}}), norm=free({{}})) + {PO})", (0.2, 0.4, 0.05, 1.5, 1)),
    Case("cutoffpl(PhoIndex=free({}), HighECut=free({}), norm=free({}))", (1, 3, 1)),
    Case(f"{ABSORBER}*diskbb(Tin=free({{}}), norm=free({{}}))", (0.5, 1.2, 1)),
    Case(
        "bknpower(PhoIndx1=free({}), BreakE=free({}), PhoIndx2=free({}), norm=free({}))", (1.2, 2.5, 2.8, 1)
    ),
    Case(f"edge(edgeE=free({{}}), MaxTau=free({{}}))*{PO}", (3.0, 1.0, 1.5, 1)),
    Case(f"{PO} + {LINE}", (1.5, 1, 4.0, 0.1, 0.2)),
    Case(f"gabs(LineE=free({{}}), Sigma=free({{}}), Strength=free({{}}))*{PO}", (2.5, 0.1, 0.4, 1.5, 1)),
    Case(
        f"{PO} + gaussian(LineE=free({{}}), Sigma=fixed(0.05), norm=free({{}}))"
        " + gaussian(LineE=1.1*gaussian_1.LineE, Sigma=fixed(0.05), norm=0.5*gaussian_1.norm)",
        (1.5, 1, 4.0, 0.2),
    ),
    Case(f"constant(factor=each(fixed(1), free({{}})))*{ABSORBER}*{PO}", (0.7, 0.3, 1.8, 1), 2),
    Case("powerlaw(PhoIndex=each(free({}), free({})), norm=each(free({}), free({})))", (1, 2.5, 1, 3), 2),
    Case("tbabs(nH=uniform(0.5, 2))*powerlaw(PhoIndex=uniform(1, 1.7), norm=free({2}))", (0.3, 1.8, 1)),
)


def simulated(case: Case, counts: int, rng: np.random.Generator) -> tuple[list[specodds.Spectrum], Floats]:
    """Spectra of about `counts` in all, and the true parameters."""
    blank = specodds.Spectrum.blank(RESPONSE, exposure=1e4)
    problem = Analysis.of([blank] * case.spectra, case.model()).problem
    truth = np.array(case.truth, dtype=float)
    norms = [parameter.spec.role == "norm" for parameter in problem.layout.free]
    truth[norms] *= counts / problem.predict(truth[None]).sum()
    drawn = rng.poisson(problem.predict(truth[None])).reshape(case.spectra, -1)
    return [blank.with_counts(one).select(0.4, 9) for one in drawn], truth


def far_starts(problem: Problem, truth: Floats, rng: np.random.Generator) -> Iterator[Floats]:
    """All too high, all too low, and mixed; each value stops at its bound."""
    for powers in (3, -3, rng.choice([-3, 3], len(truth))):
        yield np.clip(truth * 10.0**powers, *problem.layout.bounds)


def scipy_minimum(problem: Problem, starts: Floats) -> float:
    y, (lower, upper) = problem.observed[0, 0], problem.layout.bounds
    units = np.where(starts[0] == 0, 1.0, np.abs(starts[0]))

    def residuals(scaled: Floats) -> Floats:
        m = np.maximum(np.nan_to_num(problem.predict((scaled * units)[None])[0, 0]), 1e-300)
        return np.sign(m - y) * np.sqrt(2 * np.maximum(m - y + xlogy(y, y) - xlogy(y, m), 0))

    bounds = lower / units, upper / units
    with np.errstate(all="ignore"):
        return min(
            2 * least_squares(residuals, np.clip(start / units, *bounds), bounds=bounds, max_nfev=60).cost
            for start in starts
        )


def excesses(case: Case, counts: int, seed: int, scattered: int = 4) -> Floats:
    """How far above the lowest known minimum the default and each far start end; infinite if refused."""
    rng = np.random.default_rng([seed, counts])
    spectra, truth = simulated(case, counts, rng)
    problem = Analysis.of(spectra, case.model()).problem
    values = []
    for model in (case.model(), *map(case.model, far_starts(problem, truth, rng))):
        try:
            values.append(specodds.fit(spectra, model).statistic.value)
        except specodds.SpecoddsError:
            values.append(np.inf)
    starts = np.vstack([truth, truth * rng.lognormal(0, 0.5, (scattered, len(truth)))])
    return np.array(values) - min(scipy_minimum(problem, starts), *values)


def main(spectra: str = "3", part: str = "") -> None:
    print(f"| Model | Counts | Fits | Over the minimum by {MISS} | Refused | Largest excess |")
    print("|---" * 6 + "|")
    for case in (case for case in CASES if part in case.template):
        name = specodds.models.parse(case.model())
        for counts in COUNTS:
            excess = np.concatenate([excesses(case, counts, seed) for seed in range(int(spectra))])
            ended = excess[np.isfinite(excess)]
            print(
                f"| `{name}` | {counts:,} | {len(excess)} | {np.sum(ended > MISS)} "
                f"| {len(excess) - len(ended)} | {ended.max(initial=0):.3f} |",
                flush=True,
            )


if __name__ == "__main__":
    with single_threaded_blas():
        main(*sys.argv[1:])
