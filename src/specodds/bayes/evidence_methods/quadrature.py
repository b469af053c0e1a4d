"""Evidences by brute force, over the box that holds the posterior: a grid, and adaptive cubature."""

import math

import numpy as np

from specodds.arrays import Floats
from specodds.bayes.cells import cell_cuts
from specodds.bayes.density import Density
from specodds.bayes.evidence_methods.outcome import MAX_ERROR, Integral, LogEvidence, doubts_where
from specodds.bayes.importance import Weighted
from specodds.bayes.weights import log_sum_exp

_MAX_DIMENSIONS = 4
_NODES, _MOST_NODES, _MOST_ON_AXIS, _FEWEST_ON_AXIS, _CHUNK = 60_000, 600_000, 96, 10, 20_000
_TAIL, _MARGIN = 2e-4, 0.15  # of the posterior, and of the span that holds the rest
_FLOOR = 5e-4  # of the error: what may lie outside the box, and the reduced likelihood's own error
_CUBATURE_POINTS = 100_000
_PANEL_WIDTH = 0.05  # of a line's observed σ


def gauss_legendre(edges: Floats, order: int) -> tuple[Floats, Floats]:
    """Nodes and weights for the panels between `edges`, which run along the last axis."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    half = np.diff(edges)[..., None] / 2
    shape = (*edges.shape[:-1], -1)
    return (edges[..., :-1, None] + half * (1 + nodes)).reshape(shape), (half * weights).reshape(shape)


def grid(integral: Integral) -> LogEvidence:
    """A product of Gauss–Legendre rules. Its error is its distance from two coarser ones."""
    density = integral.density
    if density.size > _MAX_DIMENSIONS:
        return _too_many("grid", density)
    box = _posterior_box(integral.posterior)
    panels = [_panels(density, index, *box[:, index]) for index in range(density.size)]
    cut = np.array([len(edges) > 9 for edges in panels])
    cells = math.prod(len(edges) - 1 for edges, many in zip(panels, cut, strict=True) if many)
    whole = max(int(np.count_nonzero(~cut)), 1)
    nodes = int(np.clip((_NODES / cells) ** (1 / whole), _FEWEST_ON_AXIS, _MOST_ON_AXIS))
    if cells * nodes ** np.count_nonzero(~cut) > _MOST_NODES:
        return LogEvidence.inapplicable(
            "grid", f"{cells:,} locations with the other axes need too many nodes"
        )

    def rules(fraction: float, in_cell: int) -> list[tuple[Floats, Floats]]:
        return [
            gauss_legendre(edges, in_cell if many else math.ceil(fraction * nodes / (len(edges) - 1)))
            for edges, many in zip(panels, cut, strict=True)
        ]

    # A line can be sharper than a cell, so one of the three rules has more nodes in each.
    in_cell = max(int((_NODES / cells / nodes ** np.count_nonzero(~cut)) ** (1 / max(cut.sum(), 1))), 1)
    in_cell = min(in_cell, 8)
    value, *coarse = (
        _product_rule(integral, rules(*rule))
        for rule in ((1.0, in_cell), (0.8, in_cell), (0.62, in_cell + 1))
    )
    error = math.hypot(max(abs(other - value) for other in coarse), _FLOOR)
    doubts = doubts_where((not error < MAX_ERROR, "coarser grids disagree"))
    return LogEvidence(value, error, "grid", doubts + _box_doubts(integral.posterior, value, error))


def cubature(integral: Integral) -> LogEvidence:
    from scipy.integrate import cubature as integrate

    density = integral.density
    if density.size > _MAX_DIMENSIONS:
        return _too_many("cubature", density)
    posterior = integral.posterior
    box, level = _posterior_box(posterior), posterior.log_evidence.value
    span, size = np.ptp(box, axis=0), density.size

    def integrand(cube: Floats) -> Floats:
        return np.exp(np.minimum(density.log_density(box[0] + cube * span) + np.log(span).sum() - level, 600))

    rule, points = ("gk15", 15**size) if size <= 2 else ("genz-malik", 2**size + 2 * size * (size + 1) + 1)
    found = integrate(
        integrand,
        np.zeros(size),
        np.ones(size),
        rule=rule,
        rtol=1e-4 if size <= 2 else 5e-3,
        max_subdivisions=min(_CUBATURE_POINTS // (3 * points * 2**size), 100),
    )
    if not 0 < found.estimate < math.inf:
        return LogEvidence.inapplicable("cubature", "it found no peak")
    value, error = level + math.log(found.estimate), math.hypot(found.error / found.estimate, _FLOOR)
    # Its rules assume a smooth integrand, and step over spikes without noticing.
    spiky = any(len(_panels(density, index, *box[:, index])) > 2 for index in range(size))
    doubts = doubts_where(
        (spiky, "it can step over the spikes of an unknown location"),
        (not error < MAX_ERROR, "it did not converge"),
    )
    return LogEvidence(value, error, "cubature", doubts or _box_doubts(posterior, value, error))


def _too_many(method: str, density: Density) -> LogEvidence:
    return LogEvidence.inapplicable(
        method, f"it takes at most {_MAX_DIMENSIONS} free parameters, not {density.size}"
    )


def _posterior_box(posterior: Weighted) -> Floats:
    """(2, size), in t."""
    ends = np.quantile(
        posterior.t, [_TAIL, 1 - _TAIL], axis=0, weights=posterior.weights, method="inverted_cdf"
    )
    margin = _MARGIN * np.maximum(np.ptp(ends, axis=0), 1e-9 * np.abs(ends[0]) + 1e-300)
    return np.clip(ends + np.outer([-1, 1], margin), *posterior.density.box)


def _box_doubts(posterior: Weighted, value: float, error: float) -> tuple[str, ...]:
    """The draws that set the box also tell whether the nodes have missed something in it."""
    if posterior.doubts:
        return ("the posterior's extent is not known",)
    sampled = posterior.log_evidence
    apart = abs(value - sampled.value) > 4 * math.hypot(error, sampled.error) + 0.01
    return doubts_where((apart, "the nodes miss structure that random draws find"))


def _panels(density: Density, index: int, low: float, high: float) -> Floats:
    """Edges in t. A location is cut at each energy bin, where a narrow line's likelihood jumps."""
    if index not in density.layout.columns_with("location", "redshift"):
        return np.array([low, high])
    cuts = density.quantile(index, cell_cuts(density, index, 1, _PANEL_WIDTH))
    cuts = np.log(cuts) if density.logarithmic[index] else cuts
    return np.r_[low, cuts[(cuts > low) & (cuts < high)], high]


def _product_rule(integral: Integral, axes: list[tuple[Floats, Floats]]) -> float:
    shape = [len(nodes) for nodes, _ in axes]
    total = math.prod(shape)

    def chunk(first: int) -> float:
        places = np.unravel_index(np.arange(first, min(first + _CHUNK, total)), shape)
        t, weights = np.array(
            [np.array(axis)[:, place] for axis, place in zip(axes, places, strict=True)]
        ).swapaxes(0, 1)
        return float(log_sum_exp(integral.density.log_density(t.T) + np.log(weights).sum(axis=0)))

    return float(log_sum_exp(np.array(list(integral.runner.map(chunk, range(0, total, _CHUNK))))))
