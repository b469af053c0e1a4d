"""Where else in the band a line, edge or break might fit better."""

import numpy as np

from specodds.arrays import Floats
from specodds.engine.emulation import foreign_components
from specodds.engine.problem import Problem
from specodds.engine.reduction import covariance_of
from specodds.inference.locations import lowest_dips, placed, strengths_of, widths_of, without_feature
from specodds.inference.modes import ROUGH, find_modes
from specodds.inference.sharp_features import bin_scores, poisson_gain

_DIPS = 6  # of each width, that are fitted in full
_WIDER, _WIDTHS = 3.0, 4  # factor between the widths that are screened, and how many at the most
_FAINT = 1e-3  # of all counts: a trial feature this strong is linear in its strength, and above rounding
_SHARE, _SLACK = 0.3, 2.0  # a screened ΔC below this share of the best, less this much, cannot become it
_AT_ONCE = 1 << 19  # bins of all trials
_ALIKE = 0.9  # correlation with the present feature, above which a trial would only lead back to it


def relocated(problem: Problem, observation: Floats, x: Floats, index: int, grid: Floats) -> Floats:
    """Starts with one feature moved to where on the `grid` it helps most: narrow, and broad if it may be."""
    layout, widths = problem.layout, widths_of(problem.layout, index)
    held = layout.columns_with("location", "width")
    # A foreign line keeps its shape as well, so that the rows ask it for the same values at each step.
    if (owner := layout.free[index].component) in (part.name for part in foreign_components(problem)):
        held += [i for i in layout.columns_of(owner) if layout.free[i].spec.role == "shape"]
    if (trials := _screened(problem, observation, x, index, grid)) is not None:
        return find_modes(problem, trials, observation, held, tolerance=ROUGH, steps=4).x
    trials = placed(layout, x, index, grid, np.gradient(grid))
    scan = find_modes(problem, trials, observation, held, tolerance=ROUGH, steps=4)
    narrow = scan.x[np.unique(lowest_dips(scan.value, _DIPS))]
    broad = narrow.copy()
    broad[:, widths] = layout.typical[1, widths]
    return np.vstack([narrow, broad]) if widths else narrow


def _screened(problem: Problem, observation: Floats, x: Floats, index: int, grid: Floats) -> Floats | None:
    """The places and widths at which a score test says that the feature could do as well as where it is, with
    the feature switched off. None unless it has just one strength, and the model can do without it."""
    layout = problem.layout
    own, widths = layout.columns_of(layout.free[index].component), widths_of(layout, index)
    strengths = strengths_of(layout, index)
    if len(strengths) != 1 or len(own) > 2 + len(widths):
        return None
    start = np.clip(without_feature(layout, x, index), *layout.bounds)
    (bare,), (value,) = find_modes(problem, start[None], observation, own, tolerance=ROUGH, steps=7)
    sigmas = np.outer(_WIDER ** np.arange(_WIDTHS), np.gradient(grid))
    sigmas = sigmas[: 1 + np.sum(sigmas[:-1].min(axis=1) < layout.bounds[1, widths].max(initial=0.0))]
    trials = np.vstack([*(placed(layout, bare, index, grid, row) for row in sigmas), bare])
    gains = _gains(problem, observation, trials, strengths[0], own) if np.isfinite(value) else None
    if gains is None:
        return None
    gain, likeness = gains
    present = min(gain[-1], value - problem.value(x[None], observation)[0])
    places = (
        lowest_dips(-gain[:-1].reshape(sigmas.shape), _DIPS) + len(grid) * np.arange(len(sigmas))[:, None]
    )
    rows = np.unique(places)
    hopeful = gain[rows] > max(_SHARE * max(present, gain[rows].max()) - _SLACK, 0.0)
    elsewhere = (likeness[rows] < _ALIKE) | (present < ROUGH)
    rows = rows[hopeful & elsewhere]
    return trials[rows[np.argsort(-gain[rows])[: 2 * _DIPS]]]


@np.errstate(all="ignore")
def _gains(
    problem: Problem, observation: Floats, trials: Floats, strength: int, own: list[int]
) -> tuple[Floats, Floats] | None:
    """Roughly the ΔC that the feature of each trial gives when the other parameters follow it, and the
    correlation of its counts with those of the last trial. The trials differ in the `own` columns alone."""
    bare, (low, high) = trials[-1], problem.layout.bounds
    totals = problem.total_counts(trials[:: max(len(trials) // 4, 1)])
    step = _FAINT * abs(totals[0, 0]) / np.abs(totals[:, 1 + strength]).max()
    faint = trials.copy()
    faint[:, strength] += step if bare[strength] < high[strength] else -step
    expansion = problem.predict(bare[None], derive=True)[0]
    slopes, weights = bin_scores(problem, expansion[0], observation)[:, 0]
    following = (low < bare) & (bare < high)
    following[own] = False
    others, last = expansion[1:][following], problem.predict(faint[-1:])[0, 0] - expansion[0]
    against = np.vstack([slopes, weights * last, weights * others])

    def sums(rows: Floats) -> Floats:
        templates = problem.predict(rows)[:, 0] - expansion[0]
        squares = templates**2
        return np.column_stack([squares @ weights, squares * templates @ weights**2, templates @ against.T])

    found = np.vstack(list(map(sums, np.array_split(faint, 1 + len(faint) * problem.bins // _AT_ONCE))))
    if not np.isfinite(found).all():
        return None
    (alone, cubes, slope, overlap), shared = found[:, :4].T, found[:, 4:]
    absorbed = shared @ covariance_of(against[2:] @ others.T)
    score = absorbed @ (others @ slopes) - slope
    variance = np.maximum(alone - np.vecdot(absorbed, shared), 1e-4 * alone)
    is_poisson = all(segment.statistic.kind.is_poisson for segment in problem.segments)
    allowed = (score > 0) | (low[strength] < bare[strength] < high[strength])
    gain = np.where(allowed, poisson_gain(score, variance, is_poisson * cubes * (variance / alone) ** 2), 0.0)
    return np.nan_to_num(gain), np.nan_to_num(overlap / np.sqrt(alone * alone[-1]))
