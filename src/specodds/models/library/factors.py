"""Multiplicative components with a formula: a constant, an absorption line, an edge."""

from dataclasses import replace
from functools import partial

import numpy as np

from specodds.arrays import Floats
from specodds.models.component_type import POSITIVE, Bins, ComponentType, Evaluation, Spec, at_points
from specodds.models.library.lines import LINE_ENERGY, NO_WIDTH, SIGMA, normal_density
from specodds.models.library.quadrature import integrals, integrate, log_nodes, patched, picked, scaled
from specodds.models.library.sharing import blurring, unresolved_bins
from specodds.models.registry import maker

_LINE_PARAMETERS = ("LineE", "Sigma", "Strength")
_THREE_NODES = 0.7  # the roughness up to which they are good to 1e-7
_SHARED_REACH = 12.0  # bins; an unresolved line is transparent beyond, even at a depth of 1e15
_ACROSS_EDGE = 1e30  # a steepness that marks any bin as rough


def _constant(_: Bins, factor: Floats) -> Evaluation:
    return factor, {"factor": lambda: np.ones_like(factor)}


def _line_transmission(z: Floats, sigma: Floats, strength: Floats) -> Evaluation:
    """At `z` widths from the centre."""
    profile = normal_density(z) / sigma
    depth = strength * profile
    value = np.exp(-depth)
    return value, {
        "LineE": lambda: -value * depth * z / sigma,
        "Sigma": lambda: value * depth * (1 - z * z) / sigma,
        "Strength": lambda: -value * profile,
    }


def _opaque_part(low: Floats, high: Floats, sigma: Floats, strength: Floats) -> tuple[Floats, Floats, Floats]:
    """The ends and roughness of the part that the line reaches, of the interval from `low` to `high` σ."""
    saturated = 2 * np.log1p(np.abs(strength) / sigma)
    reach = np.sqrt(saturated + 45)
    start, end = np.maximum(low, -reach), np.minimum(high, reach)
    return start, end, (end - start) * (5 + 4 * np.sqrt(saturated))


def _absorption_line(bins: Bins, energy: Floats, sigma: Floats, strength: Floats) -> Evaluation:
    lo, hi = bins
    sigma = np.maximum(sigma, NO_WIDTH)
    if at_points(lo, hi):
        return _line_transmission((lo - energy) / sigma, sigma, strength)
    # Only the bins that the line reaches are integrated, and only as far as it does.
    low, high = (lo - energy) / sigma, (hi - energy) / sigma
    start, end, roughness = _opaque_part(low, high, sigma, strength)
    result: Evaluation = np.ones(start.shape), dict.fromkeys(_LINE_PARAMETERS, partial(np.zeros, start.shape))
    gentle = roughness <= _THREE_NODES
    for where, order in ((gentle & (end > start), 3), (~gentle, 8)):
        if where.any():
            first, last, rough, lowest, highest, *own = picked(
                where, start, end, roughness, low, high, sigma, strength
            )
            span = highest - lowest
            inside, slopes = scaled(integrals(_line_transmission, first, last, rough, own, order), 1 / span)
            result = patched(result, where, (inside + (1 - (last - first) / span), slopes))
    return result


def _weighted_absorption(z: Floats, far: Floats, sigma: Floats, strength: Floats) -> Evaluation:
    """What the line takes away for each unit of z, times the square of the distance from the offset `far`."""
    value, slopes = _line_transmission(z, sigma, strength)
    return scaled((value - 1, slopes), -sigma * (z * sigma - far) ** 2)


def _shared_absorption_line(knots: Bins, energy: Floats, sigma: Floats, strength: Floats) -> Evaluation:
    """The plain transmission, after the missing photons have crossed the blurred edges; see `sharing`."""
    whole = _absorption_line(knots[1:3], energy, sigma, strength)
    near = unresolved_bins(knots, energy, sigma, _SHARED_REACH)
    if not near.any():
        return whole
    *edges, energy, sigma, strength = picked(near, *knots, energy, np.maximum(sigma, NO_WIDTH), strength)
    offsets = np.array(edges) - energy
    # Arrays are (side of the edge, edge of the bin, bins).
    edge, far = offsets[1:3], np.array([offsets[:2], offsets[2:]])
    start, end, roughness = _opaque_part(
        np.minimum(edge, far) / sigma, np.maximum(edge, far) / sigma, sigma, strength
    )
    reached = end > start
    if not reached.any():
        return whole
    first, last, rough, *own = picked(reached, start, end, roughness, far, sigma, strength)
    nothing = np.zeros(far.shape), dict.fromkeys(_LINE_PARAMETERS, partial(np.zeros, far.shape))
    moments, slopes = patched(nothing, reached, integrals(_weighted_absorption, first, last, rough, own))
    spans = far[1] - far[0]
    blur, fading = blurring(sigma, spans / 2)

    def gain(moment: Floats, weight: Floats) -> Floats:
        downward = weight * (moment / (far - edge)).sum(axis=0) / spans
        return (downward[0] - downward[1]) / (edge[1] - edge[0])

    value = whole[0][near] + gain(moments, blur)

    def slope(name: str) -> Floats:
        change = gain(slopes[name](), blur) + (gain(moments, fading) if name == "Sigma" else 0.0)
        result = whole[1][name]()
        result[near] = (result[near] + change) * (value > 0)
        return result

    whole[0][near] = np.maximum(value, 0.0)  # a black bin between wider ones would give more than it has
    return whole[0], {name: partial(slope, name) for name in _LINE_PARAMETERS}


def _above_edge(energy: Floats, _: Floats, threshold: Floats, depth: Floats) -> Evaluation:
    """The transmission above the edge, and zero below it."""
    ratio = np.minimum(threshold / energy, 1.0)
    square = ratio * ratio
    value = np.exp(-depth * square * ratio) * (energy >= threshold)
    return value, {
        "edgeE": lambda: value * square * (-3 * depth) / energy,
        "MaxTau": lambda: -value * square * ratio,
    }


def _edge_steepness(lo: Floats, hi: Floats, threshold: Floats, depth: Floats) -> Floats:
    ratio = threshold / lo
    above = 4 + 3 * np.abs(depth) * ratio * ratio * ratio
    return np.where(lo >= threshold, above, _ACROSS_EDGE * (hi > threshold))


def _edge_reach(lo: Floats, hi: Floats, threshold: Floats, _: Floats) -> tuple[Floats, Floats]:
    return np.maximum(lo, threshold), hi


def _edge(bins: Bins, threshold: Floats, depth: Floats) -> Evaluation:
    lo, hi = bins[:2]
    above = integrate(_above_edge, _edge_steepness, _edge_reach, bins, threshold, depth)
    if at_points(lo, hi):
        return above[0] + (lo < threshold), above[1]
    width = hi - lo
    value, slopes = scaled(above, 1 / width)
    return value + np.clip((threshold - lo) / width, 0, 1), {
        "edgeE": lambda: (
            slopes["edgeE"]() - ((lo <= threshold) & (threshold < hi)) * np.expm1(-depth) / width
        ),
        "MaxTau": slopes["MaxTau"],
    }


constant = maker(
    ComponentType(
        "constant",
        additive=False,
        parameters=(Spec("factor", 1.0, (0.0, 1e10), (0.5, 2.0), logarithmic=True),),
        formula=_constant,
        description="the same factor at all energies",
    )
)
gabs = maker(
    ComponentType(
        "gabs",
        additive=False,
        parameters=(
            replace(LINE_ENERGY, default=1.0),
            replace(SIGMA, default=0.01),
            Spec("Strength", 1.0, POSITIVE, unit="keV", logarithmic=True, vanishes_at=0.0),
        ),
        formula=_absorption_line,
        shared_formula=_shared_absorption_line,
        description="exp(−Strength × the normal density)",
    )
)
edge = maker(
    ComponentType(
        "edge",
        additive=False,
        parameters=(
            replace(LINE_ENERGY, name="edgeE", default=7.0),
            Spec("MaxTau", 1.0, (0.0, 10.0), (0.0, 2.0), vanishes_at=0.0),
        ),
        formula=_edge,
        prepare=log_nodes,
        description="exp(−MaxTau (E/edgeE)^−3) above edgeE, else 1",
    )
)
