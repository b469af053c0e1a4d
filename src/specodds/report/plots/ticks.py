"""Ticks for a spectral axis: as many round numbers as its length has room for."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullFormatter

from specodds.arrays import Floats

_MANTISSAS = (
    (1, 1.5, 2, 3, 4, 5, 6, 7, 8, 9),
    (1, 1.5, 2, 3, 4, 5, 6, 8),
    (1, 1.5, 2, 3, 5, 7),
    (1, 2, 3, 5, 7),
    (1, 2, 3, 5),
    (1, 2, 5),
)
_DIGIT, _GAP = 0.62, 0.9  # in units of the font's size
_MOST = 12


def label_plainly(axis: Axis) -> None:
    axis.set_major_locator(_RoundPlaces())
    axis.set_major_formatter(FuncFormatter(lambda value, _: _text(value)))
    axis.set_minor_formatter(NullFormatter())


def _text(value: float) -> str:
    text = (
        f"{value + 0.0:.10g}" if abs(value) < 1e6 else f"{value:.4g}".replace("e+0", "e").replace("e+", "e")
    )
    return text.replace("-", "−")


class _RoundPlaces(Locator):
    def __call__(self) -> Any:
        axis: Any = self.axis
        lo, hi = sorted(axis.get_view_interval())
        is_logarithmic = "log" in axis.get_scale() and lo > 0
        size = axis.get_major_ticks(1)[0].label1.get_fontsize()
        room = 72 * axis.axes.bbox.width / axis.axes.figure.dpi / size
        for choice in _logarithmic(lo, hi) if is_logarithmic else _linear(lo, hi):
            ticks = choice[(choice >= lo) & (choice <= hi)]
            places = np.log(ticks) / math.log(hi / lo) if is_logarithmic else ticks / (hi - lo)
            widths = _DIGIT * np.array([len(_text(tick)) for tick in ticks])
            if (
                len(ticks) <= _MOST
                and (room * np.diff(places) >= (widths[1:] + widths[:-1]) / 2 + _GAP).all()
            ):
                break
        return ticks


def _logarithmic(lo: float, hi: float) -> Iterator[Floats]:
    decades = 10.0 ** np.arange(math.floor(math.log10(lo)), math.ceil(math.log10(hi)) + 1)
    yield from (np.outer(decades, mantissas).ravel() for mantissas in (*_MANTISSAS, (1, 3)))
    yield from (np.array(decades[::step], float) for step in (1, 2, 3, 5))


def _linear(lo: float, hi: float) -> Iterator[Floats]:
    return (np.array(MaxNLocator(n, steps=(1, 2, 5, 10)).tick_values(lo, hi)) for n in range(10, 1, -1))
