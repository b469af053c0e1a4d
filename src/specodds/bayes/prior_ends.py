"""Do the priors shape the answer: by an end that the posterior reaches, or by contradicting the data?"""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtri

from specodds.arrays import Floats
from specodds.bayes.density import Density
from specodds.exceptions import UntrustworthyError
from specodds.inference.doubts import Doubt

_RIM = 0.02  # of a prior's range
_TINY = 0.01  # a lower limit this small only keeps a formula from dividing by zero
_REACHED = 0.001  # of the posterior in that rim: a twentieth of what a flat one has there
_BEYOND, _NO_EFFECT = 10.0, 0.01  # times its typical values; and a change in ln L
_CONFLICT = 1e-4  # the p-value at which the data contradict the priors


def without_effect(density: Density) -> list[int]:
    """The shapes without a prior that the fit has taken so high that they do nothing, as a cut-off far above
    the band. A flat prior puts all its weight there, wherever it ends."""
    layout, best, found = density.layout, density.best, []
    for index in layout.columns_with("shape"):
        parameter = layout.free[index]
        is_open = parameter.name in density.defaulted and layout.bounds[1, index] == parameter.spec.limits[1]
        if is_open and not parameter.spectrum and best[index] > _BEYOND * abs(layout.typical[1, index]):
            x = np.tile(best, (3, 1))
            x[1:, index] = best[index] / 2, density.bounds[1, index]
            if np.ptp(density.log_likelihood(density.modes(x, [index]).x)) < _NO_EFFECT:
                found.append(index)
    return found


def refuse_default_ends(density: Density, t: Floats) -> None:
    """A default prior is harmless only while the data confine the posterior well inside it."""
    layout = density.layout
    for index, side in _reached_ends(density, t):
        parameter, end = layout.free[index], density.bounds[side, index]
        is_users = end == layout.bounds[side, index] != parameter.spec.limits[side]
        if parameter.name in density.defaulted and not is_users:
            component_type = parameter.component.split(".")[-1].split("_")[0]
            ends = "{:.3g}, {:.3g}".format(*layout.band) if parameter.spec.role == "location" else "a, b"
            call = f"{component_type}({parameter.spec.name}=uniform({ends}))"
            raise UntrustworthyError(
                f"The data do not confine {parameter.name}: its posterior reaches {end:g}, the arbitrary end "
                "of its default prior, so the answer would depend on that end. Give it a prior, as in "
                f"{call}, or loguniform(a, b) or normal(mean, sd); or fix it, with fixed(x)."
            )


def doubts_on_ends(density: Density, t: Floats) -> list[Doubt]:
    """Name the ends that shape the answer."""
    ends: dict[str, list[str]] = {}
    for index, side in sorted(_reached_ends(density, t)):
        ends.setdefault(density.layout.names[index], []).append(f"{density.bounds[side, index]:g}")
    listed = "; ".join(f"{name} at {' and '.join(values)}" for name, values in ends.items())
    text = f"The posterior reaches the end of a prior, so quote the priors with it: {listed}."
    return [Doubt("prior_end", text)] * bool(ends)


def doubts_on_conflict(density: Density) -> list[Doubt]:
    """The goodness of fit knows only the priors' ends, and not how a normal prior pulls."""
    at_mode, at_best = density.problem.value(np.array([density.nearest_mode, density.best]))
    text = (
        f"The priors and the data disagree: at the posterior's mode the statistic is {at_mode - at_best:.0f} "
        "above the best fit's. Check the priors and the model."
    )
    return [Doubt("prior_conflict", text)] * bool(at_mode - at_best > chdtri(density.size, _CONFLICT))


def _is_physical(density: Density, index: int, side: int) -> bool:
    """Zero, as of a column or a width, and the whole of a fraction are nobody's choice."""
    spec, end = density.layout.free[index].spec, density.bounds[side, index]
    stands_for_zero = side == 0 and not density.logarithmic[index] and 0 < end == spec.limits[0] <= _TINY
    return end in (0, spec.vanishes_at, spec.domain[side]) or stands_for_zero


def _reached_ends(density: Density, t: Floats) -> Iterator[tuple[int, int]]:
    """The index and side, 0 for the lower, of each end that is no physical bound; the most crowded first."""
    points, box = t.reshape(-1, 1, density.size), density.box
    rim = np.nan_to_num(_RIM * (box[1] - box[0]), posinf=0.0)
    # Draws that lie in the rim and yet far from the end, by their own spread, have not reached it.
    rim = np.minimum(rim, 0.2 * points.std(axis=(0, 1)))
    crowding = (np.abs(points - box) < rim).mean(axis=0)
    for side, index in sorted(np.argwhere(crowding > _REACHED), key=lambda at: -crowding[at[0], at[1]]):
        if not _is_physical(density, index, side):
            yield int(index), int(side)
