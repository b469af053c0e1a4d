"""The Savage–Dickey ratio: the Bayes factor for a component, from the posterior of the model that has it.

B₀₁ is the posterior density of the amplitude at zero over its prior density there. The former is an
average of conditional densities, each normalised by quadrature; the prior density then cancels, so the
ratio also holds for a prior that stops short of zero.
"""

import math

import numpy as np

from specodds.arrays import Floats
from specodds.bayes.density import Density
from specodds.bayes.evidence_methods.outcome import Integral, LogEvidence
from specodds.bayes.evidence_methods.quadrature import gauss_legendre
from specodds.bayes.features import Feature
from specodds.bayes.location import summing_parts
from specodds.bayes.proposals import Blend, Draws
from specodds.bayes.weights import log_mean, log_sum_exp, normalised, weight_doubts
from specodds.engine.optimiser import holding, minimise

NAME = "savage-dickey"

_DRAWS, _CHUNK = 2500, 250
_DEVIATIONS = np.array([-6, -3, -1, 1, 3, 6, 14])
_QUADRATURE_ERROR = 0.003


def vanishing_parameter(density: Density) -> int | None:
    """The column that switches a line or edge off, or else the last that switches off another part."""
    if feature := Feature.find(density):
        return feature.amplitude
    for index, parameter in reversed(list(enumerate(density.layout.free))):
        if parameter.spec.vanishes_at is not None and parameter.spec.role != "norm":
            return index
    owners = {p.component for p in density.layout.parameters.values() if p.spec.role == "norm"}
    free = density.layout.columns_with("norm")
    return free[-1] if free and len(owners) > 1 else None


def savage_dickey(integral: Integral, column: int) -> LogEvidence:
    """ln B of the model against itself without the component that `column` switches off."""
    density, posterior = integral.density, integral.posterior
    proposal = _also_where_weak(posterior.proposal, column)
    t, log_weights, _ = Draws.of(proposal, density.log_density, integral.runner.rng(NAME), _DRAWS)
    inside = np.isfinite(log_weights)
    x = density.to_x(t[inside])
    chunks = (x[first : first + _CHUNK] for first in range(0, len(x), _CHUNK))
    terms = log_weights.copy()
    terms[inside] += np.concatenate(
        [[], *integral.runner.map(lambda x: _log_ratios(density, column, x), chunks)]
    )
    if not np.isfinite(terms).any():
        return LogEvidence.inapplicable(NAME, "the data are impossible without the component")
    value = log_mean(log_weights).value - log_mean(terms).value
    error = math.hypot(float(np.linalg.norm(normalised(terms) - normalised(log_weights))), _QUADRATURE_ERROR)
    rare = ("zero lies too far in the posterior's tail",) if weight_doubts(terms) else ()
    return LogEvidence(value, error, NAME, posterior.doubts or rare)


def _also_where_weak(proposal: Blend, column: int) -> Blend:
    """The density at zero comes from the locations without a line, which the posterior seldom visits."""
    parts = [
        p for p in summing_parts(proposal) if any(table.feature.amplitude == column for table in p.tables)
    ]
    for count, part in enumerate(parts, start=len(parts) + 1):  # together they take half of the draws
        tables = [table.levelled() if table.feature.amplitude == column else table for table in part.tables]
        proposal = proposal.with_part(part.with_tables(tables), 1 / count)
    return proposal


def _log_ratios(density: Density, column: int, x: Floats) -> Floats:
    """For each row: the likelihood without the component, over its mean under the prior of `column`."""
    others = [index for index in range(density.size) if index != column]
    bounds = holding(density.layout, x, others, density.bounds)
    peaks = minimise(density.penalised, x, bounds=bounds, tolerance=0.05, steps=8).x
    _, gradient, fisher, _ = density.penalised.curvature(peaks)
    # Against a bound, the slope sets the scale on which the likelihood falls.
    sigma = 1 / np.sqrt(np.nan_to_num(fisher[:, column, column] + gradient[:, column] ** 2) + 1e-200)
    near = peaks[:, column, None] + sigma[:, None] * _DEVIATIONS
    nodes, weights = gauss_legendre(density.quantiles_around(column, near, even=5), 3)
    used = weights > 0
    trials, heights = x[np.nonzero(used)[0]], np.full(nodes.shape, -np.inf)
    trials[:, column] = density.quantile(column, nodes[used])
    heights[used] = density.log_likelihood(trials) + np.log(weights[used])
    without = x.copy()
    without[:, column] = density.layout.free[column].spec.vanishes_at
    return density.log_likelihood(without) - log_sum_exp(heights, 1)
