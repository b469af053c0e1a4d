"""How strong must a line be for a given ΔC? Answered on spectra without noise, whose ΔC is the median."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.engine.accumulate import fit_levels
from specodds.engine.optimiser import holding
from specodds.inference.crossings import Crossings, Heights, Status, find_crossings
from specodds.lines.nearby import LINEAR_SHARE, Nearby, local_parts
from specodds.lines.search import Search

_FARTHEST = 8.0  # times the size that Gaussian noise would need, with a count more for each unit of ΔC
_CHUNK_ELEMENTS = 1 << 18
_ACCURACY = 0.01  # of the root of ΔC


class Injected(NamedTuple):
    """Some nodes, each with a line added to the null."""

    nodes: Ints
    norm: Floats
    """NaN where no line is strong enough, as happens to absorption, or where the fits failed."""
    bins: Ints
    """(nodes, width): the bins that the next two cover."""
    observations: Floats
    fitted: Floats
    """The null's best fit to each, as an observation."""


def inject(search: Search, nodes: Ints, sign: int, delta: float) -> Iterator[Injected]:
    """Lines at `nodes` that give `delta`, a few nodes at a time and in any order."""
    for part in local_parts(search, nodes):
        found = _inject_locally(search, part, sign, delta)
        nodes = np.setdiff1d(nodes, found.nodes)
        yield found
    step = max(_CHUNK_ELEMENTS // search.null.bins, 8)
    for top in range(0, len(nodes), step):
        yield _inject(search, nodes[top : top + step], sign, delta)


def _solve(
    root_at: Callable[[Ints, Floats], Heights],
    delta: float,
    errors: Floats,
    most: Floats,
    count: Floats | float,
) -> Crossings:
    """The sizes, up to `most`, at which ΔC is `delta`. `count` is the size of one count."""
    goals = np.full(len(errors), np.sqrt(delta))
    # Beside a line of the null, which takes up ever more of a stronger one, no size may be enough.
    most = np.minimum(most, _FARTHEST * (errors * goals + delta * count))
    return find_crossings(
        root_at, goals, errors * goals, accuracy=_ACCURACY, resolution=_ACCURACY / 10, room=most
    )


def _inject_locally(search: Search, nodes: Ints, sign: int, delta: float) -> Injected:
    """Those of `nodes` at which a local fit holds."""
    expected = search.null.noiseless(search.source[None], search.background)
    lines, yields = Nearby(search, nodes, sign, expected), search.bank.yields[nodes]
    linear, background = np.zeros(len(nodes)), np.zeros(lines.bins.shape)

    def root_at(rows: Ints, sizes: Floats) -> Heights:
        fits = lines.missing(rows, sign * sizes)
        linear[rows], background[rows] = fits.linear, fits.background
        return Heights(np.sqrt(np.maximum(-fits.fall, 0.0)))

    size, status = _solve(root_at, delta, search.norm_errors[nodes] * yields, lines.most, 1.0)
    observations = expected[0][:, lines.bins].transpose(1, 0, 2)
    fitted = observations + background[:, None] / np.stack(
        [np.ones(lines.bins.shape), search.setup.scale[lines.bins]], axis=1
    )
    observations[:, 0] += sign * size[:, None] * lines.cores
    norm = np.where(status == Status.FOUND, sign * size / yields, np.nan)
    holds = np.isin(status, (Status.FOUND, Status.LIMIT)) & (linear < LINEAR_SHARE * delta)
    return Injected(nodes[holds], norm[holds], lines.bins[holds], observations[holds], fitted[holds])


def _inject(search: Search, nodes: Ints, sign: int, delta: float) -> Injected:
    hypothesis, fitter, coordinates = search.hypothesis, search.fit_lines, search.bank.coordinates[nodes]
    profiles = hypothesis.profiles(search.continuum, coordinates)
    guarded = search.guarded[nodes] & (sign > 0)
    features = slice(hypothesis.amplitude + 1, len(hypothesis.layout.free))
    most = fitter.deepest(search.continuum[None], profiles) if sign < 0 else np.full(len(nodes), np.inf)
    x = hypothesis.point(search.continuum, 0.0, coordinates)
    bounds = holding(hypothesis.layout, x, [hypothesis.amplitude])
    bounds[:, ~guarded, features] = 0.0

    def observe(rows: Ints, sizes: Floats) -> tuple[Floats, Floats]:
        """The observations with these lines, and the same as the fitter needs them."""
        plain = search.null.noiseless(
            search.source + sign * sizes[:, None] * profiles[rows], search.background
        )
        if not hypothesis.featured:
            return plain, plain
        return plain, fitter.with_features(plain, profiles[rows] * guarded[rows, None])

    def root_at(rows: Ints, sizes: Floats) -> Heights:
        _, seen = observe(rows, sizes)
        truth = fitter.refit.reduced.value(
            hypothesis.point(search.continuum, sign * sizes, coordinates[rows]), seen
        )
        # From 0 in an empty block, the steps of a line in the background are too short to count as progress.
        half = (
            0.5 * sizes * search.bank.yields[nodes[rows]] * guarded[rows] / max(len(hypothesis.featured), 1)
        )
        x[rows, features] = np.where(
            x[rows, features] > 1e-2 * half[:, None], x[rows, features], half[:, None]
        )
        x[rows], value, _, failed = fitter.refit(x[rows], seen, bounds=bounds[:, rows], tolerance=0.01)
        return Heights(np.sqrt(np.maximum(value - truth, 0.0)), failed)

    size, status = _solve(root_at, delta, search.norm_errors[nodes], most, 1 / search.bank.yields[nodes])
    reached = status <= Status.JUMP  # where a fit's own noise leaps over the goal, the size is known too
    observations, seen = observe(np.arange(len(nodes)), np.nan_to_num(size))
    source, fitted = fitter.null.predict(x[:, : hypothesis.amplitude])[:, 0], observations.copy()
    fitted[:, 0] = source
    for number, (segment, bins) in enumerate(zip(search.null.segments, search.null.slices, strict=True)):
        if len(scale := segment.statistic.levels.scale):
            line = np.zeros_like(source[:, bins])
            if number in hypothesis.featured:
                line = x[:, features][:, hypothesis.featured.index(number), None] * seen[:, 2, bins]
            rest = observations[:, :, bins].copy()
            rest[:, 1] = np.maximum(rest[:, 1] - line, 0.0)
            bkg = line * scale + fit_levels(segment.statistic.levels, source[:, bins] + line * scale, rest)[0]
            fitted[:, 0, bins], fitted[:, 1, bins] = source[:, bins] + bkg, bkg / scale
    every_bin = np.broadcast_to(np.arange(search.null.bins), source.shape)
    return Injected(nodes, np.where(reached, sign * size, np.nan), every_bin, observations, fitted)
