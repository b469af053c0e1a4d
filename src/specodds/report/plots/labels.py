"""Labels for the candidates of a line search, spread out so that none covers another."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from scipy.optimize import isotonic_regression

from specodds.arrays import Floats
from specodds.data.axis import Axis, Velocity
from specodds.lines.candidate import Candidate
from specodds.lines.result import LineSearch
from specodds.report.plots import GREY, literal

_SIZE = "small"
_LETTER, _GAP, _LINE = 0.56, 0.7, 1.2  # in units of the font's size
_MOST_LABELS = 10
_SHRINKING = 0.85, 0.65  # what the layout may leave of the axes' height, without an axis on top and with one


def label_candidates(ax: Axes, result: LineSearch, axis: Axis, places: Floats, heights: Floats) -> None:
    """The significant candidates, or else the best. Room is made above the curve (`places`, `heights`), to
    which each label points. The limits must be final."""
    low, high = ax.get_xlim()
    chosen = [c for c in result.candidates if c.significant] or list(result.candidates[:1])
    chosen = [c for c in chosen if c.delta_statistic and low <= axis.at(c.energy) <= high][:_MOST_LABELS]
    if not chosen:
        return
    chosen.sort(key=lambda candidate: axis.at(candidate.energy))
    texts = [_text(result, candidate, axis, len(chosen) < 3) for candidate in chosen]
    em = FontProperties(size=_SIZE).get_size_in_points() * ax.figure.dpi / 72
    widths = np.array([_GAP + _LETTER * max(map(len, text)) for text in texts]) * em / ax.bbox.width
    rows = next((n for n in range(1, len(texts)) if widths[::n].sum() < 1 > widths.sum() / n), len(texts))
    row_height = (
        (_LINE * max(map(len, texts)) + 0.3) * em / (_SHRINKING[bool(ax.child_axes)] * ax.bbox.height)
    )
    floor = max(1 - (rows + 0.45) * row_height, 0.35)
    _make_room(ax, floor)
    to_axes = ax.transData + ax.transAxes.inverted()
    at = np.array([axis.at(candidate.energy) for candidate in chosen])
    order = np.argsort(places)
    peaks = to_axes.transform(np.column_stack([at, np.interp(at, places[order], heights[order])]))
    frame = ax.get_xaxis_transform()
    for row in range(rows):
        own = slice(row, None, rows)
        centres = _spread(peaks[own, 0], widths[own])
        centres = to_axes.inverted().transform(np.column_stack([centres, centres]))[:, 0]
        base = floor + (1 - floor) * (row + 0.3) / (rows + 0.45)
        for text, centre, place, peak in zip(texts[own], centres, at[own], peaks[own, 1], strict=True):
            ax.text(centre, base, "\n".join(text), transform=frame, size=_SIZE, ha="center", va="bottom")
            tip = min(peak + 0.03, floor) if math.isfinite(peak) else floor
            leader = [place, place, place if row else centre], [tip, floor, floor if row else base]
            ax.plot(*leader, transform=frame, color=GREY, lw=0.5, zorder=1, scalex=False, scaley=False)


def _text(result: LineSearch, candidate: Candidate, axis: Axis, with_unit: bool) -> list[str]:
    """A significant peak that is not accepted as a line is in brackets."""
    digits = len(result.scan.number_text(candidate.energy).replace(".", "").lstrip("0"))
    number = f"{axis.at(candidate.energy):#.{digits}g}".rstrip(".")
    if isinstance(axis, Velocity):
        number = f"{round(axis.at(candidate.energy) / 10) * 10}"
    place = number + f" {axis.unit}" * with_unit
    if candidate.significant and not candidate.accepted:
        place = f"({place})"
    return [*_name(candidate), place.replace("-", "−")]


def _name(candidate: Candidate) -> list[str]:
    """A figure travels without its caveats, so a doubtful name gets a question mark, and none is given if
    the redshift was only assumed as well."""
    if not (candidate.accepted and candidate.identifications):
        return []
    best = candidate.identifications[0]
    if best.is_expected:
        return [literal(best.name)]
    return [] if candidate.naming_redshift is None else [f"{literal(best.name)}?"]


def _make_room(ax: Axes, share: float) -> None:
    """Raise the upper limit until what the axes show fills this share of them."""
    scale = ax.yaxis.get_transform()
    bottom, top = scale.transform(np.array(ax.get_ylim()))
    ax.set_ylim(top=scale.inverted().transform(np.array([bottom + (top - bottom) / share]))[0])


def _spread(wanted: Floats, widths: Floats) -> Floats:
    """The centres nearest to those `wanted` at which the labels keep their order, apart and from 0 to 1."""
    packed = np.cumsum(widths) - widths / 2
    return packed + np.clip(isotonic_regression(wanted - packed).x, 0, max(1 - widths.sum(), 0))
