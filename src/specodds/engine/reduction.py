"""A problem that is far cheaper near a best fit, where a continuum spans few dimensions.

An interpolative decomposition finds the few energies whose photons determine all the others. The model is
evaluated there alone, and the interpolation is multiplied into the response. A line of free energy or width
would take some 25 such energies, each folded over all bins, so it is kept apart.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from specodds.arrays import Floats, Ints, spread_points
from specodds.engine.imperfect_evaluators import WithGain, unshifted
from specodds.engine.narrow_lines import lines_apart
from specodds.engine.problem import Fold, Problem, Segment

_RADIUS = 5.0  # σ around the best fit that the basis covers
_TOLERANCE = 3e-4  # norm of an energy's residual over all samples, in σ of the data
_REACH = 2.0  # times the box: how far from each sample its derivatives must hold
_CANCELLATION = 1e-9  # of a squared norm; what subtraction leaves below this is worked out anew
_ROUNDING = 1e-12  # of the largest norm, below which a residual is rounding error
_AT_ONCE = 1 << 19  # elements; all of a calorimeter's together would take hundreds of megabytes
_USUAL_RANK, _MAX_RANK = 96, 256
_NO_EFFECT = 1e-280  # a curvature whose inverse would overflow
_LEAST_FOR_A_LINE = 32  # energies; a line whose basis may have no more is folded exactly


def covariance_of(fisher: Floats) -> Floats:
    """The inverse, taken at unit diagonal so that a parameter's size is of no account.

    A direction that the data do not constrain gets a huge variance; a parameter without any effect, none.
    """
    diagonal = np.diagonal(fisher, axis1=-2, axis2=-1)
    scale = np.divide(1, np.sqrt(np.abs(diagonal)), out=np.zeros_like(diagonal), where=diagonal > _NO_EFFECT)
    outer = scale[..., :, None] * scale[..., None, :]
    values, vectors = np.linalg.eigh(fisher * outer)
    return (vectors / np.maximum(values, 1e-12)[..., None, :]) @ np.swapaxes(vectors, -1, -2) * outer


def neighbourhood(problem: Problem, centre: Floats, held: Sequence[int] = ()) -> Floats:
    """(2, free): the box of a few σ around `centre`, within the bounds, with some parameters `held`."""
    layout = problem.layout
    size = len(layout.free)
    moving = ~np.isin(np.arange(size), held)
    sigma = np.sqrt(
        np.diag(covariance_of(problem.curvature(centre[None]).fisher[0] * np.outer(moving, moving)))
    )
    far = np.maximum(2 * np.ptp(layout.typical, axis=0), 3 * np.abs(centre[:size]))
    return np.clip(centre[:size] + np.outer([-1, 1], np.minimum(_RADIUS * sigma, far)), *layout.bounds)


def reduce_problem(problem: Problem, centre: Floats, box: Floats) -> Problem:
    """The problem for parameters inside `box`, and for any norms."""
    samples = np.repeat(centre[None], min(8 + 6 * box.shape[1], 48), axis=0)
    return reduce_across(problem, samples, box)


def reduce_across(problem: Problem, rows: Floats, box: Floats) -> Problem:
    """The problem for points like `rows`, whose first parameters may be anywhere inside `box`."""
    (low, high), size, samples = box, box.shape[1], rows.copy()
    samples[1:, :size] = low + (high - low) * (1 - np.cos(np.pi * spread_points(len(samples) - 1, size))) / 2
    spans = np.full(samples.shape[1], np.inf)
    spans[:size] = _REACH * (high - low)
    spans[problem.layout.columns_with("norm", "linear")] = np.inf
    apart = replace(problem, segments=tuple(map(_with_lines_apart, problem.segments)))
    segments = list(apart.segments)
    for group in apart.groups:  # they share a basis, so that they still share their photons
        information = sum(segment.statistic.information for segment in group.segments)
        alike = zip(*(segment.folds for segment in group.segments), strict=True)
        reduced = [_reduce_folds(folds, samples, spans, information) for folds in alike]
        for number, *folds in zip(group.numbers, *reduced, strict=True):
            segments[number] = replace(segments[number], folds=tuple(folds))
    return replace(problem, segments=tuple(segments))


def approximated(problem: Problem, reduced: Problem) -> list[int]:
    """The parameters on which the reduced folds depend. The others may take any value."""
    exact = {unshifted(fold).matrix for segment in problem.segments for fold in segment.folds}
    folds = (unshifted(fold) for segment in reduced.segments for fold in segment.folds)
    return sorted({column for fold in folds if fold.matrix not in exact for column in fold.evaluator.columns})


def _with_lines_apart(segment: Segment) -> Segment:
    split = [lines_apart(fold, _moving_lines(fold)) for fold in segment.folds]
    lines = (line for _, *own in split for line in own)
    return replace(segment, folds=(*(smooth for smooth, *_ in split), *lines))


def _moving_lines(fold: Fold) -> set[str]:
    """Those with a free or tied shape; none where each would repeat a gain, a convolution or a meter."""
    model, layout = fold.evaluator.model, fold.evaluator.layout
    if unshifted(fold) is not fold or model.convolved or any(part.scaling for part in model.sources):
        return set()
    moving = layout.columns_with("location", "width", "redshift")
    return {p.component for name, p in layout.parameters.items() if layout.links[name].index in moving}


def _reduce_folds(
    folds: tuple[Fold, ...], samples: Floats, spans: Floats, information: float
) -> tuple[Fold, ...]:
    """Folds of the same photons in one basis, or as they are if that would save little."""
    fold = folds[0]
    if isinstance(shifted := fold.evaluator, WithGain):
        (inner,) = _reduce_folds((shifted.unshifted,), samples, spans, information)
        return (replace(fold, evaluator=shifted.around(inner)),)
    efficiency, (grid, bins) = (
        np.abs(np.sum([own.matrix.efficiency for own in folds], axis=0)),
        fold.matrix.shape,
    )
    worthwhile = min(int(np.clip(2 * fold.matrix.stored.size // bins, _USUAL_RANK, _MAX_RANK)), grid // 3)
    if fold.narrow:
        first, end = fold.evaluator.support(samples)
        # A line that can shrink to fewer energies than its basis has would slip between them.
        worthwhile = min(worthwhile, int((end - first).max()) // 2, int((end - first).min()))
        if worthwhile < _LEAST_FOR_A_LINE:
            return folds
    snapshots, typical = _snapshots(fold, samples, spans, efficiency)
    weights = np.sqrt(
        np.divide(information * efficiency, typical, out=np.zeros(grid), where=typical > 1e-200)
    )
    snapshots *= weights
    chosen, triangle = _pivoted_qr(snapshots.reshape(-1, grid), worthwhile + 1)
    if not 0 < len(chosen) <= worthwhile:
        return folds
    interpolation = solve_triangular(triangle[:, chosen], triangle, check_finite=False)
    interpolation *= weights[chosen, None] * np.divide(1, weights, out=np.zeros(grid), where=weights > 0)
    energies, basis = np.sort(chosen), interpolation[np.argsort(chosen)]
    return tuple(Fold(own.evaluator.on(energies), own.matrix.combined(basis)) for own in folds)


@np.errstate(all="ignore")
def _snapshots(fold: Fold, samples: Floats, spans: Floats, efficiency: Floats) -> tuple[Floats, Floats]:
    """The photons and their derivatives, and their typical size at each energy. Each is scaled to one count,
    or to the part of it that the parameter changes across its span."""
    columns = fold.evaluator.columns
    snapshots, sizes = np.empty((len(samples), 1 + len(columns), len(efficiency))), np.zeros(len(efficiency))
    step = max(_AT_ONCE // snapshots[0].size, 1)
    for top in range(0, len(samples), step):
        planes = fold.evaluator.expand(samples[top : top + step], columns)
        counts = np.abs(planes) @ efficiency
        planes /= counts[..., None]
        planes[~np.isfinite(planes)] = 0.0
        sizes += np.abs(planes).mean(axis=1).sum(axis=0) / len(samples)
        planes[:, 1:] *= np.fmin(spans[columns] * counts[:, 1:] / counts[:, :1], 1.0)[..., None]
        snapshots[top : top + step] = planes
    return snapshots, np.abs(snapshots[0, 0]) + 0.01 * sizes


def _pivoted_qr(matrix: Floats, most: int) -> tuple[Ints, Floats]:
    """The columns that span the others to the tolerance, but no more than `most`, and their rows of R.

    LAPACK's cannot stop at the rank, and takes three times as long.
    """
    basis, triangle = np.empty((most, len(matrix))), np.empty((most, matrix.shape[1]))
    chosen, left = np.empty(most, np.int64), np.einsum("ij,ij->j", matrix, matrix)
    noise, negligible = _CANCELLATION * left.max(), max(_TOLERANCE, _ROUNDING * left.max() ** 0.5)
    for rank in range(most):
        known = basis[:rank]
        if left.max() < noise:
            left[:], step = 0.0, max(_AT_ONCE // matrix.shape[1], 1)
            for top in range(0, len(matrix), step):
                residuals = known.T[top : top + step] @ triangle[:rank] - matrix[top : top + step]
                left += np.einsum("ij,ij->j", residuals, residuals)
            noise = _CANCELLATION * left.max()
        left[chosen[:rank]] = 0.0
        if not left.max() > negligible**2:
            return chosen[:rank], triangle[:rank]
        chosen[rank] = left.argmax()
        column = matrix[:, chosen[rank]] - triangle[:rank, chosen[rank]] @ known
        column -= known @ column @ known  # once more, against rounding
        basis[rank] = column / np.linalg.norm(column)
        triangle[rank] = basis[rank] @ matrix
        left -= triangle[rank] ** 2
    return chosen, triangle
