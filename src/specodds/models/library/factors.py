"""Multiplicative components with a formula: a constant, edges, a cut-off and cyclotron lines."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from specodds.arrays import Floats
from specodds.models.component_type import Bins, ComponentType, Evaluation, Spec, at_points
from specodds.models.library.continua import LEAST_SCALE, TAIL, break_energy, energy_scale
from specodds.models.library.lines import LINE_ENERGY, SIGMA
from specodds.models.library.quadrature import KINK, exp, expm1, integrate, log_nodes, scaled
from specodds.models.registry import maker, redshifted

_HUGE_EXPONENT = 100.0  # of a depth's power law; capped, so that an absurd trial is black and not NaN
_RISEN = 20.0  # widths after which a smeared edge has its full depth


def _constant(_: Bins, factor: Floats) -> Evaluation:
    return factor, {"factor": lambda: np.ones_like(factor)}


def _from_threshold(
    above: Callable[..., Evaluation],
    steepness: Callable[..., Floats],
    bins: Bins,
    threshold: Floats,
    *others: Floats,
) -> Evaluation:
    """A factor of 1 up to the edge, and `above` from there on; see `integrate`."""
    lo, hi = bins[:2]
    threshold = np.maximum(threshold, LEAST_SCALE)

    def marked(lo: Floats, hi: Floats, threshold: Floats, *others: Floats) -> Floats:
        return np.where(lo >= threshold, steepness(lo, hi, threshold, *others), KINK * (hi > threshold))

    def masked(energy: Floats, log_energy: Floats, threshold: Floats, *others: Floats) -> Evaluation:
        beyond = above(np.maximum(energy, threshold), threshold, *others)
        return scaled(beyond, (energy >= threshold).astype(float))

    integral = integrate(masked, marked, _beyond, bins, threshold, *others)
    if at_points(lo, hi):
        return integral[0] + (lo < threshold), integral[1]
    width = hi - lo
    value, slopes = scaled(integral, 1 / width)

    def by_threshold() -> Floats:
        step = 1 - above(threshold, threshold, *others)[0]
        return slopes["edgeE"]() + ((lo <= threshold) & (threshold < hi)) * step / width

    return value + np.clip((threshold - lo) / width, 0, 1), {**slopes, "edgeE": by_threshold}


def _beyond(lo: Floats, hi: Floats, threshold: Floats, *_: Floats) -> tuple[Floats, Floats]:
    return np.maximum(lo, threshold), hi


def _edge(energy: Floats, threshold: Floats, depth: Floats) -> Evaluation:
    ratio = threshold / energy
    square = ratio * ratio
    value = exp(-depth * square * ratio)
    return value, {
        "edgeE": lambda: value * square * (-3 * depth) / energy,
        "MaxTau": lambda: -value * square * ratio,
    }


def _edge_steepness(lo: Floats, _: Floats, threshold: Floats, depth: Floats) -> Floats:
    ratio = threshold / lo
    return 4 + 3 * np.abs(depth) * ratio * ratio * ratio


def _smeared_edge(
    energy: Floats, threshold: Floats, depth: Floats, index: Floats, width: Floats
) -> Evaluation:
    width = np.maximum(width, LEAST_SCALE)
    log, widths = np.log(energy / threshold), (energy - threshold) / width
    power, rise = exp(np.minimum(index * log, _HUGE_EXPONENT)), -np.expm1(-widths)
    value = exp(-depth * power * rise)
    by_rise = -value * power * depth
    return value, {
        "edgeE": lambda: -by_rise * (index * rise / threshold + (1 - rise) / width),
        "MaxTau": lambda: -value * power * rise,
        "index": lambda: by_rise * rise * log,
        "width": lambda: -by_rise * (1 - rise) * widths / width,
    }


def _smeared_steepness(
    lo: Floats, hi: Floats, threshold: Floats, depth: Floats, index: Floats, width: Floats
) -> Floats:
    deepest = np.fmin(np.abs(depth) * (np.where(index > 0, hi, lo) / threshold) ** index, TAIL)
    rising = np.where(lo < threshold + _RISEN * width, hi / np.maximum(width, LEAST_SCALE), 0.0)
    return (1 + deepest) * (1 + np.abs(index) + rising)


def _cut_off(bins: Bins, threshold: Floats, fold: Floats) -> Evaluation:
    (lo, hi), fold = bins, np.maximum(fold, LEAST_SCALE)
    folds = np.maximum(lo - threshold, 0.0) / fold
    top = exp(-folds)
    if at_points(lo, hi):
        return top, {"cutoffE": lambda: top * (lo >= threshold) / fold, "foldE": lambda: top * folds / fold}
    beyond, top = hi - np.clip(threshold, lo, hi), top / (hi - lo)
    lost = -expm1(beyond / -fold)
    return 1 - beyond / (hi - lo) + top * lost * fold, {
        "cutoffE": lambda: top * lost,
        "foldE": lambda: top * ((folds + 1) * lost - beyond / fold * (1 - lost)),
    }


def _resonance(energy: Floats, centre: Floats, width: Floats) -> tuple[Floats, Floats, Floats]:
    """A cyclotron line's optical depth for a Depth of 1, and its derivatives by the centre and the width."""
    centre, width = np.maximum(centre, LEAST_SCALE), np.maximum(width, LEAST_SCALE)
    offset = energy - centre
    inverse = 1 / (offset * offset + width * width)
    profile = (energy * (width / centre)) ** 2 * inverse
    share = offset * inverse
    return profile, 2 * profile * (share - 1 / centre), profile * share * offset * (2 / width)


def _cyclotron(
    energy: Floats, _: Floats, depth: Floats, centre: Floats, width: Floats, depth_2: Floats, width_2: Floats
) -> Evaluation:
    first, second = _resonance(energy, centre, width), _resonance(energy, 2 * centre, width_2)
    value = exp(-depth * first[0] - depth_2 * second[0])
    return value, {
        "Depth0": lambda: -value * first[0],
        "E0": lambda: -value * (depth * first[1] + 2 * depth_2 * second[1]),
        "Width0": lambda: -value * depth * first[2],
        "Depth2": lambda: -value * second[0],
        "Width2": lambda: -value * depth_2 * second[2],
    }


def _cyclotron_steepness(
    lo: Floats, hi: Floats, depth: Floats, centre: Floats, width: Floats, depth_2: Floats, width_2: Floats
) -> Floats:
    def of_line(depth: Floats, centre: Floats, width: Floats) -> Floats:
        closeness = hi / np.sqrt((np.clip(centre, lo, hi) - centre) ** 2 + width**2)
        return (1 + closeness) * (3 + np.fmin(np.abs(depth) * (width / centre) ** 2 * closeness**2, TAIL))

    return of_line(depth, centre, width) + of_line(depth_2, 2 * centre, width_2)


def _cyclotron_lines(bins: Bins, *values: Floats) -> Evaluation:
    lo, hi = bins[:2]
    integral = integrate(_cyclotron, _cyclotron_steepness, None, bins, *values)
    return integral if at_points(lo, hi) else scaled(integral, 1 / (hi - lo))


_EDGE = replace(LINE_ENERGY, name="edgeE", default=7.0)
_DEPTH = Spec("MaxTau", 1.0, (0.0, 10.0), (0.0, 2.0), vanishes_at=0.0)
_CYCLOTRON_DEPTH = replace(_DEPTH, name="Depth0", default=2.0, limits=(0.0, 100.0))
_CYCLOTRON_WIDTH = replace(
    SIGMA, name="Width0", default=10.0, limits=(1.0, 100.0), typical=(1.0, 15.0), free=False
)
constant = maker(
    ComponentType(
        "constant",
        additive=False,
        parameters=(Spec("factor", 1.0, (0.0, 1e10), (0.5, 2.0), logarithmic=True),),
        formula=_constant,
        description="the same factor at all energies",
    )
)
edge = maker(
    ComponentType(
        "edge",
        additive=False,
        parameters=(_EDGE, _DEPTH),
        formula=partial(_from_threshold, _edge, _edge_steepness),
        prepare=log_nodes,
        description="exp(−MaxTau (E/edgeE)^−3) above edgeE, else 1",
    )
)
zedge = redshifted(edge, "zedge", "edge in the source's frame")
smedge = maker(
    ComponentType(
        "smedge",
        additive=False,
        parameters=(
            replace(_EDGE, limits=(0.1, 100.0)),
            _DEPTH,
            Spec("index", -2.67, (-10.0, 10.0), (-4.0, -1.0), free=False),
            replace(energy_scale("width", 10.0, 0.01, 100.0), typical=(0.1, 20.0)),
        ),
        formula=partial(_from_threshold, _smeared_edge, _smeared_steepness),
        prepare=log_nodes,
        description="exp(−MaxTau (E/edgeE)^index (1 − exp((edgeE − E)/width))) above edgeE, else 1",
    )
)
highecut = maker(
    ComponentType(
        "highecut",
        additive=False,
        parameters=(
            break_energy("cutoffE", 10.0, 1e-4),
            energy_scale("foldE", 15.0, 1e-4),
        ),
        formula=_cut_off,
        description="exp((cutoffE − E)/foldE) above cutoffE, else 1",
    )
)
zhighect = redshifted(highecut, "zhighect", "highecut in the source's frame")
cyclabs = maker(
    ComponentType(
        "cyclabs",
        additive=False,
        parameters=(
            _CYCLOTRON_DEPTH,
            replace(LINE_ENERGY, name="E0", default=30.0, limits=(1.0, 100.0)),
            _CYCLOTRON_WIDTH,
            replace(_CYCLOTRON_DEPTH, name="Depth2", default=0.0, free=False),
            replace(_CYCLOTRON_WIDTH, name="Width2", default=20.0, typical=(2.0, 30.0)),
        ),
        formula=_cyclotron_lines,
        prepare=log_nodes,
        description="exp(−Σ Depth (Width E/Ec)² / ((E − Ec)² + Width²)), at Ec = E0 and 2 E0",
    )
)
