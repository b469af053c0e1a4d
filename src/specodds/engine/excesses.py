"""Narrow excesses of counts over their surroundings, found without a model.

Any of them may be an instrumental line that the background region has too few counts to show.
"""

import numpy as np
from scipy.special import xlogy

from specodds.arrays import Floats, Ints
from specodds.data.binned import Binned, BinnedBackground

_SIGNIFICANT, _ELEMENTS = 8.0, 60
"""A ΔC that noise often reaches in a CCD's resolution elements, so that a weaker line cannot look real."""
_WINDOWS = (1.15, 2.3)  # in line widths: the first suits an unresolved line best
_INNER, _OUTER = 3, 6  # windows to each side, at which the two rings of surroundings end


def narrow_excesses(binned: Binned, background: BinnedBackground, widths: Floats) -> list[tuple[int, float]]:
    """The bin and width of each, strongest first. `widths` are the `line_widths`."""
    centres = (binned.grid_lo + binned.grid_hi) / 2
    photons = (binned.grid_hi - binned.grid_lo + (binned.grid_hi == binned.grid_lo)) / (centres**2 + 1e-30)
    folded, flat = photons @ binned.matrix, background.acceptance
    windows = np.maximum(np.round(np.outer(_WINDOWS, widths)), 1).astype(np.int64)

    def in_both_regions(window: Ints) -> Floats:
        # The edges of the effective area are no features, and a particle background does not have them.
        on = np.minimum(_excess(binned.counts, folded, window), _excess(binned.counts, flat, window))
        return on + _excess(background.counts, flat, window) if background.errors is None else on

    strengths = np.array([in_both_regions(window) for window in windows])
    strength, features = strengths.max(axis=0), []
    threshold = _SIGNIFICANT + 2 * max(np.log(np.sum(1 / widths) / _ELEMENTS), 0.0)
    for centre in np.argsort(-strength)[: np.count_nonzero(strength > threshold)].tolist():
        if strength[centre] > 0:
            window = int(windows[strengths[:, centre].argmax(), centre])
            features.append((centre, window / _WINDOWS[0]))
            strength[max(centre - window, 0) : centre + window + 1] = 0.0
    return features


def _excess(counts: Floats, shape: Floats, window: Ints) -> Floats:
    """The ΔC by which the window about each bin stands above its surroundings, which follow `shape`."""
    first = np.arange(len(counts)) - window // 2
    running = np.zeros((2, len(counts) + 1))
    running[:, 1:] = np.cumsum([np.maximum(counts, 0), shape / shape.max() + 1e-12], axis=1)

    def within(reach: int) -> Floats:
        low, high = np.clip([first - reach * window, first + (reach + 1) * window], 0, len(counts))
        return running[:, high] - running[:, low]

    centre, near, far = within(0), within(_INNER), within(_OUTER)
    with np.errstate(all="ignore"):
        top, inner, outer, mean = (n / size for n, size in (centre, near - centre, far - near, near))
        delta = 2 * (xlogy(centre[0], top / mean) + xlogy(near[0] - centre[0], inner / mean))
        # A broad hump falls further from the inner ring to the outer than from its top to the inner.
        hump = (top / inner) ** 2 < inner / outer
        return np.where((top > inner) & ~hump, np.nan_to_num(delta), 0.0)
