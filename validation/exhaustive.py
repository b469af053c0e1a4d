"""The slow reference for the line search: a refit at every position, with no screen and no parabolas."""

from dataclasses import replace

import numpy as np

from specodds.engine.optimiser import QUICK
from specodds.engine.refit import Refits, Refitter
from specodds.inference.best_fit import search_minimum
from specodds.lines.line_fit import Trials


def exhaustive_delta(search, observation):
    """The largest ΔC in one (1, 2, bins) observation.

    The null is fitted from many starts. Everything is refitted at every node, and then, without the reduced
    basis, on a grid eight times finer around each peak within 1.5 of the best.
    """
    hypothesis, null, bank = search.hypothesis, search.null, search.bank
    continuum, value = search_minimum(null, observation, also_from=search.continuum[None])
    nulls = Refits(continuum[None], np.array([value]), *np.zeros((2, 1), bool))
    full = hypothesis.added_to(null)
    unreduced = replace(search.fit_lines, refit=Refitter(full, full, np.zeros((2, 0))), null=null)

    def refit(fitter, coordinates, nodes):
        zeros = np.zeros(len(coordinates), int)
        fits = [
            fitter(
                Trials(zeros, nodes, coordinates, zeros + sign * 1e-9, *np.zeros((2, len(zeros)))),
                observation,
                nulls,
                QUICK,
            )
            for sign in hypothesis.signs
        ]
        return np.max([fit.delta for fit in fits], axis=0)

    best = 0.0
    for track in np.unique(bank.track):
        nodes = bank.coordinates[bank.track == track]

        def at(places, nodes=nodes):
            columns = [np.interp(places, np.arange(len(nodes)), column) for column in nodes.T]
            return np.column_stack(columns)

        first = np.searchsorted(bank.track, track)
        places = np.arange(len(nodes))
        delta = refit(search.fit_lines, nodes, places + first)
        padded = np.r_[0, delta, 0]
        peaks = places[(delta >= padded[:-2]) & (delta >= padded[2:]) & (delta > max(delta.max() - 1.5, 0))]
        fine = (peaks[:, None] + np.linspace(-0.875, 0.875, 15)).ravel()
        best = max(
            best, delta.max(), refit(unreduced, at(fine), np.repeat(peaks, 15) + first).max(initial=0.0)
        )
    return best
