"""A drawn Matplotlib figure as a scene: plain data, from which `scene.py` draws it again.

Plot code need not know of this, but what it draws must be in the vocabulary, or `UnknownArtist` is raised."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import Collection, PathCollection, QuadMesh
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.offsetbox import DrawingArea
from matplotlib.patches import Patch
from matplotlib.text import Annotation, Text

from specodds.report.plots import DOTS_PER_INCH
from specodds.report.saved.scene import LEGEND_SPACING, Scene, frames_of, title_of

_SIDES = ("left", "right", "bottom", "top")
_SCALE_NODES = 513  # at which a scale is tabulated, so that it is right to a fraction of a pixel


class UnknownArtist(Exception):
    """A figure holds something that a scene cannot."""


def scene_of(figure: Figure) -> Scene:
    """Under the settings with which it was drawn."""
    figure.set_dpi(DOTS_PER_INCH)
    if engine := figure.get_layout_engine():
        engine.execute(figure)  # the ticks depend on the room
    return _Capture(figure).scene


class _Capture:
    def __init__(self, figure: Any) -> None:
        self._grids: list[Any] = []
        self._em = mpl.rcParams["font.size"]
        self._axes: list[Axes] = []
        part = self._part(figure)
        # A colour bar lies in no grid, and the layout could not make room for it again.
        is_fixed = any(ax.get_subplotspec() is None for ax in figure.axes)
        if is_fixed and figure.subfigs:
            raise UnknownArtist("axes outside a grid, beside subfigures")
        self.scene = part | {"size": figure.get_size_inches(), "layout": "fixed" if is_fixed else "grid"}

    def _part(self, part: Any) -> Scene:
        """A figure or a subfigure."""
        for artist in (*part.artists, *part.lines, *part.patches, *part.images):
            raise UnknownArtist(f"{type(artist).__name__} outside axes")
        own = [ax for ax in part.axes if ax.figure is part]
        titles = {"title": part._suptitle, "xlabel": part._supxlabel, "ylabel": part._supylabel}
        if any(text not in titles.values() for text in part.texts):
            raise UnknownArtist("text outside axes")
        return {
            "axes": [self._of_axes(ax, _box(ax).bounds) for ax in own],
            "parts": [self._part(sub) | {"cell": self._cell(sub._subplotspec)} for sub in part.subfigs],
            "legends": [self._legend(legend, part.transSubfigure) for legend in part.legends],
            "labels": {name: self._words(text) for name, text in titles.items() if text},
        }

    def _cell(self, spec: Any) -> Scene | None:
        if spec is None:
            return None
        grid = spec.get_gridspec()
        self._grids += [grid] * (grid not in self._grids)
        return {
            "grid": self._grids.index(grid),
            "heights": [*grid.get_height_ratios()],
            "widths": [*grid.get_width_ratios()],
            "within": self._cell(getattr(grid, "_subplot_spec", None)),
            "rows": [spec.rowspan.start, spec.rowspan.stop],
            "columns": [spec.colspan.start, spec.colspan.stop],
        }

    def _of_axes(self, ax: Any, box: Any) -> Scene:
        if ax.name not in ("rectilinear", "secondary"):
            raise UnknownArtist(f"{ax.name} axes")
        shared = (place for place, other in enumerate(self._axes) if ax.get_shared_x_axes().joined(ax, other))
        shares_x = next(shared, None)
        self._axes.append(ax)
        titles = {side: title_of(ax, side) for side in ("left", "center", "right")}
        legend = ax.get_legend()
        frame = [*ax.spines.values(), ax.xaxis, ax.yaxis, ax.patch, legend, *titles.values(), *ax.child_axes]
        marks = [mark for mark in ax.get_children() if mark not in frame and mark.get_visible()]
        return {
            "box": box,
            "cell": self._cell(ax.get_subplotspec()),
            "shares_x": shares_x,
            "shown": ax.axison and ax.get_visible(),
            "opaque": ax.patch.get_visible(),
            "aspect": ax.get_aspect(),
            "box_aspect": ax.get_box_aspect(),
            "spines": [side for side in _SIDES if ax.spines.get("outline", ax.spines[side]).get_visible()],
            "x": self._axis(ax.xaxis),
            "y": self._axis(ax.yaxis),
            "titles": {side: self._words(text) for side, text in titles.items() if text.get_text()},
            "title_pad": ax.titleOffsetTrans.get_matrix()[1, 2] * 72 / DOTS_PER_INCH,
            "marks": [self._mark(mark, frames_of(ax)) for mark in marks],
            "legend": legend and self._legend(legend, ax.transAxes),
            "insets": [self._inset(child, ax) for child in ax.child_axes],
        }

    def _inset(self, child: Any, parent: Axes) -> Scene:
        """A secondary axis is an inset without thickness."""
        on_page = _box(child).transformed(child.figure.transSubfigure)
        return self._of_axes(child, on_page.transformed(parent.transAxes.inverted()).bounds)

    def _axis(self, axis: Any) -> Scene:
        major, minor = self._ticks(axis, minor=False), self._ticks(axis, minor=True)
        aligned = axis.axes.figure._align_label_groups[axis.axis_name].get_siblings(axis.axes)
        return {
            "shown": axis.get_visible(),
            "limits": [*axis.get_view_interval()],
            "scale": _scale(axis, major["at"]),
            "label": self._words(axis.label),
            "label_side": axis.get_label_position(),
            "label_aligned": len(aligned) > 1,
            "offset": axis.get_major_formatter().get_offset(),
            "major": major,
            "minor": minor,
        }

    def _ticks(self, axis: Axis, minor: bool) -> Scene:
        places = axis.get_minorticklocs() if minor else axis.get_majorticklocs()
        formatter = axis.get_minor_formatter() if minor else axis.get_major_formatter()
        tick: Any = (axis.get_minor_ticks if minor else axis.get_major_ticks)(1)[0]
        grid = tick.gridline
        return {
            "at": [*map(float, places)],
            "labels": formatter.format_ticks([*places]),
            "sides": [tick.tick1line.get_visible(), tick.tick2line.get_visible()],
            "label_sides": [tick.label1.get_visible(), tick.label2.get_visible()],
            "size": tick.label1.get_fontsize() / self._em,
            "rotation": tick.label1.get_rotation(),
            "grid": to_rgba(grid.get_color(), grid.get_alpha()) if grid.get_visible() else None,
        }

    def _words(self, text: Text) -> Scene:
        colour = to_rgba(text.get_color(), text.get_alpha())
        return {
            "text": text.get_text(),
            "size": float(text.get_fontsize()) / self._em,
            "colour": None if colour == to_rgba(mpl.rcParams["text.color"]) else colour,
            "weight": text.get_fontweight(),
            "style": text.get_fontstyle(),
        }

    def _legend(self, legend: Any, frame: Any) -> Scene:
        """Each key is stored as it was drawn, so that any kind of handle will do."""
        entries = []
        for area, text in zip(legend.findobj(DrawingArea), legend.get_texts(), strict=True):
            marks = [self._mark(mark, {"key": area.get_transform()}) for mark in area.get_children()]
            entries.append({"label": text.get_text(), "key": marks, "key_size": [area.width, area.height]})
        place = next(name for name, code in Legend.codes.items() if code == legend._loc)
        outside = getattr(legend, "_outside_loc", None)
        if outside and not place.startswith(outside):  # such as "right upper"
            place = " ".join(reversed(place.split()))
        return {
            "entries": entries,
            "place": f"outside {place}" if outside else place,
            "anchor": legend._bbox_to_anchor
            and legend.get_bbox_to_anchor().transformed(frame.inverted()).bounds,
            "columns": legend._ncols,
            "framed": legend.get_frame_on(),
            "size": legend.prop.get_size_in_points() / self._em,
            "title": self._words(legend.get_title()),
            "spacing": {name: getattr(legend, option) for name, option in LEGEND_SPACING.items()},
        }

    def _mark(self, artist: Any, frames: dict[str, Any]) -> Scene:
        if artist.get_path_effects() or getattr(artist, "get_hatch", lambda: None)():
            raise UnknownArtist("hatching or a path effect")
        match artist:
            case Line2D():
                mark = _line(artist, frames)
            case Patch():
                mark = _shape(artist, frames)
            case QuadMesh():
                corners = np.asarray(artist.get_coordinates())
                mark = {"kind": "mesh", "frame": _frame(artist.get_transform(), frames), "corners": corners}
                mark["colours"] = _colours(artist).reshape(len(corners) - 1, -1, 4)
            case AxesImage():
                mark = {"kind": "image", "frame": "data", "colours": _colours(artist)}
                mark |= {"extent": artist.get_extent(), "origin": artist.origin}
            case Collection():
                mark = _shapes(artist, frames)
            case Text():
                mark = self._text(artist, frames)
            case _:
                raise UnknownArtist(type(artist).__name__)
        label = str(artist.get_label())
        common = {"order": artist.get_zorder(), "clipped": artist.get_clip_on()}
        return mark | common | {"label": "" if label.startswith("_") else label}

    def _text(self, text: Any, frames: dict[str, Any]) -> Scene:
        if text.get_bbox_patch():
            raise UnknownArtist("a box around text")
        if isinstance(text, Annotation):
            anchors: Any = {"data": frames["data"], "axes fraction": frames["axes"]}
            is_offset = text.anncoords == "offset points"
            if text.arrow_patch or not (is_offset or text.anncoords == text.xycoords):
                raise UnknownArtist("an annotation with an arrow, or with two kinds of coordinates")
            frame = anchors.get(text.xycoords) if isinstance(text.xycoords, str) else text.xycoords
            at, offset = (text.xy, text.xyann) if is_offset else (text.xyann, (0, 0))
        else:
            frame, at, offset = text.get_transform(), text.get_position(), (0, 0)
        return self._words(text) | {
            "kind": "text",
            "frame": _frame(frame, frames),
            "at": [*at],
            "offset": [*offset],
            "align": [text.get_horizontalalignment(), text.get_verticalalignment()],
            "rotation": text.get_rotation(),
            "rotation_mode": text.get_rotation_mode(),
        }


def _box(ax: Any) -> Any:
    """As drawing would place the axes."""
    locator = ax.get_axes_locator()
    ax.apply_aspect(locator(ax, None) if locator else None)
    return ax.get_position()


def _frame(transform: Any, frames: dict[str, Any]) -> str:
    for name, frame in frames.items():
        if transform is frame or transform == frame:
            return name
    raise UnknownArtist("coordinates that are neither the data's nor the axes'")


def _colours(artist: Any) -> Any:
    return artist.to_rgba(artist.get_array(), artist.get_alpha())


def _scale(axis: Any, ticks: list[float]) -> Scene:
    """Any but the two plain scales is a table of values and their positions."""
    if (name := axis.get_scale()) in ("linear", "log"):
        return {"kind": name}
    transform = axis.get_transform()
    limits = np.array(axis.get_view_interval(), float)
    start, end = transform.transform(limits)
    even = np.linspace(start, end, _SCALE_NODES)[1:-1]
    inside = [tick for tick in ticks if limits.min() < tick < limits.max()]
    values = np.unique(np.r_[transform.inverted().transform(even), limits, inside])
    return {"kind": "table", "values": values, "positions": transform.transform(values)}


def _line(line: Any, frames: dict[str, Any]) -> Scene:
    if not isinstance(marker := line.get_marker(), str):
        raise UnknownArtist(f"the marker {marker!r}")
    alpha, is_dashed = line.get_alpha(), line.is_dashed()
    x, y = np.asarray(line.get_xydata()).T
    return {
        "kind": "line",
        "frame": _frame(line.get_transform(), frames),
        "x": x,
        "y": y,
        "joined": line.get_linestyle() != "None",
        "steps": line.get_drawstyle(),
        "colour": to_rgba(line.get_color(), alpha),
        "width": line.get_linewidth(),
        "dashes": line._unscaled_dash_pattern[1],
        "cap": line.get_dash_capstyle() if is_dashed else line.get_solid_capstyle(),
        "marker": marker,
        "marked": line.get_markevery(),
        "marker_size": line.get_markersize(),
        "marker_fill": to_rgba(line.get_markerfacecolor(), alpha),
        "marker_edge": to_rgba(line.get_markeredgecolor(), alpha),
        "marker_edge_width": line.get_markeredgewidth(),
    }


def _path(path: Any) -> Scene:
    return {"points": np.asarray(path.vertices), "codes": path.codes}


def _shape(patch: Any, frames: dict[str, Any]) -> Scene:
    return {
        "kind": "shape",
        "frame": _frame(patch.get_data_transform(), frames),
        "path": _path(patch.get_patch_transform().transform_path(patch.get_path())),
        "fill": patch.get_facecolor(),
        "edge": patch.get_edgecolor(),
        "width": patch.get_linewidth(),
        "dashes": patch._unscaled_dash_pattern[1],
    }


def _shapes(shapes: Any, frames: dict[str, Any]) -> Scene:
    shapes.update_scalarmappable()
    is_scatter = isinstance(shapes, PathCollection) and len(shapes.get_sizes()) > 0
    if not is_scatter and np.any(shapes.get_offsets()):
        raise UnknownArtist(f"{type(shapes).__name__} with offsets")
    return {
        "kind": "shapes",
        "frame": _frame(shapes.get_offset_transform() if is_scatter else shapes.get_transform(), frames),
        "paths": [*map(_path, shapes.get_paths())],
        "at": np.ma.filled(shapes.get_offsets(), np.nan) if is_scatter else None,
        "areas": shapes.get_sizes() if is_scatter else None,
        "fills": np.asarray(shapes.get_facecolor()),
        "edges": np.asarray(shapes.get_edgecolor()),
        "widths": np.asarray(shapes.get_linewidth(), float),
        "dashes": [dashes for _, dashes in shapes._us_linestyles],
        "smooth": bool(np.all(shapes.get_antialiased())),
    }
