"""The smallest statistic of spectra drawn from a fit, each refitted."""

from dataclasses import replace
from itertools import chain

import numpy as np

from specodds.arrays import Bools, Floats
from specodds.engine.accumulate import fit_levels
from specodds.engine.optimiser import QUICK
from specodds.engine.parallel import Runner, block_size
from specodds.engine.per_bin import POISSON
from specodds.engine.problem import Problem
from specodds.engine.refit import Refitter
from specodds.engine.settling import settle
from specodds.engine.statistic_kinds import CSTAT
from specodds.engine.statistics import Statistic
from specodds.frequentist.cstat_moments import mean_of_bins
from specodds.inference.brisk import BriskRefitter
from specodds.inference.p_values import TIE
from specodds.inference.simulation import Truths, collect, require_fitted
from specodds.progress import expect

_BLOCK = 100
_ENOUGH_ABOVE = 20  # simulated statistics above the observed one, which give p to a fifth of itself
_FEWEST, _MOST = 200, 1000
_BIN_BUDGET = 2_000_000  # bins in all simulated spectra together, so that a long spectrum gets fewer


def simulated_statistics(problem: Problem, x: Floats, deviance: float, runner: Runner) -> Floats:
    """Statistics to compare with the `deviance` of the fit at `x`; fewer, if many of them exceed it.

    At low counts C follows the fitted parameters, and the data sit at the very centre of the simulations, so
    a plain comparison would almost never reject. Each statistic is therefore measured from the mean C of its
    own fit, and put on the scale of the real fit.
    """
    x = x.copy()  # with no free parameters, np.tile would hand on the read-only array itself
    likelihood, truth = _likelihood_fit(problem, x)
    truths = Truths.at(likelihood, truth)
    drawing = problem.with_statistics([_with_real_errors(segment.statistic) for segment in problem.segments])
    refitter = Refitter.around(problem, x)
    brisk = BriskRefitter(problem, refitter.reduced, refitter.box)
    baseline = _mean_statistic(problem, x[None], problem.observed)[0]

    def block(rng: np.random.Generator, count: int) -> tuple[Floats, Bools]:
        observations = truths.observations(drawing, rng, count)
        ends, statistics, failed = np.tile(x, (count, 1)), np.zeros(count), np.ones(count, bool)
        for refit in (brisk, refitter):
            if len(rows := np.flatnonzero(failed)):
                ends[rows], value, retried, unfinished = refit(ends[rows], observations[rows])
                value += baseline - _mean_statistic(refitter.reduced, ends[rows], observations[rows])
                statistics[rows] = np.where(np.isfinite(value), value, np.inf)
                # An unfinished fit has too high a statistic, which can hide a bad fit only above the data's.
                doubtful = (retried if refit is brisk else unfinished) & (value >= deviance - TIE)
                failed[rows] = doubtful | ~np.isfinite(value)
        return statistics, failed

    size = min(_BLOCK, block_size(problem.bins))
    budget = int(np.clip(_BIN_BUDGET // problem.bins, _FEWEST, _MOST))
    # The first block mostly settles the matter, so no other is started beside it.
    first = block(runner.rng("first look"), size)
    statistics, failed = collect(
        chain([first], runner.simulate("goodness of fit", block, _MOST - size, size)),
        _MOST,
        lambda found: _is_settled(found[0], deviance, budget),
    )
    require_fitted(failed, "The goodness of fit")
    return statistics


def _is_settled(statistics: Floats, deviance: float, budget: int) -> bool:
    """Whether more simulations would change the verdict too little to be worth their time."""
    above = np.count_nonzero(statistics >= deviance - TIE)
    if len(statistics) < budget:
        expect(min(budget, len(statistics) * _ENOUGH_ABOVE / max(int(above), 1)))
        return bool(above >= _ENOUGH_ABOVE and len(statistics) >= _BLOCK)
    # A true model exceeds all of 200 simulations too often to be rejected for it, unless it does so by far.
    # Twice the worst of them is 5.5 σ for a normal distribution, and p = 2e-5 for an exponential one.
    return bool(above or deviance - statistics.mean() > 2 * (statistics.max() - statistics.mean()))


def _likelihood_fit(problem: Problem, x: Floats) -> tuple[Problem, Floats]:
    """The fit by the default statistic. Spectra drawn from a biased fit would not resemble the data."""
    own = [segment.statistic for segment in problem.segments]
    right = [s if s.is_gaussian or s.kind.background == "blocks" else Statistic(CSTAT, s.binned) for s in own]
    if right == own:
        return problem, x
    likelihood = problem.with_statistics(right)
    return likelihood, settle(likelihood, x[None], likelihood.observed, tolerance=QUICK).x[0]


def _with_real_errors(statistic: Statistic) -> Statistic:
    """Single bins scatter far less than widened errors allow. Spectra drawn with those would fit so badly
    that no model could be rejected."""
    return replace(statistic, drawn_errors="smooth") if statistic.widening.max() > 1 else statistic


def _mean_statistic(problem: Problem, x: Floats, observations: Floats) -> Floats:
    """For each fit, the mean C of the bins that hold Poisson counts, were that fit the truth."""
    sources, total = problem.predict(x)[:, 0], np.zeros(len(x))
    for segment, bins in zip(problem.segments, problem.slices, strict=True):
        if not segment.statistic.kind.is_poisson:
            continue
        expected, levels = np.ascontiguousarray(np.nan_to_num(sources[:, bins])), segment.statistic.levels
        if len(levels.scale):
            bkg = fit_levels(levels, expected, np.ascontiguousarray(observations[:, :, bins]))[0]
            bkg = np.nan_to_num(bkg)
            expected = expected + bkg
            if levels.form == POISSON:  # the background region enters by the sum of each block
                pooled = np.add.reduceat(bkg / levels.scale, levels.edges[:-1].astype(np.int64), axis=1)
                total += mean_of_bins(pooled).sum(axis=1)
        total += mean_of_bins(expected).sum(axis=1)
    return total
