"""Draws a stored scene on a Matplotlib figure.

A scene names no class, method or option of Matplotlib: each of its words is read here, so a file can only
draw. Sizes of text are in units of the reader's font size, and the rest of the style is the reader's."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection, QuadMesh
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.legend_handler import HandlerBase
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.ticker import Formatter, Locator
from matplotlib.transforms import Affine2D, IdentityTransform, ScaledTranslation

from specodds.report.saved.schema import without_controls

Scene = dict[str, Any]
LEGEND_SPACING = {
    "border": "borderpad",
    "margin": "borderaxespad",
    "rows": "labelspacing",
    "columns": "columnspacing",
    "key": "handlelength",
    "key_gap": "handletextpad",
}
_SIDES = {"x": ("bottom", "top"), "y": ("left", "right")}
# Far beyond any figure of ours, and short of what would exhaust the memory or never end.
_MOST_SQUARE_INCHES, _MOST_AXES, _MOST_TICKS, _MOST_LETTERS = 2500, 400, 1000, 2000
_LARGEST_TEXT, _SHORTEST_DASH = 10, 0.1
_THIN = 1e-6  # of its parent: an inset that is a secondary axis
_FAR = 1e3  # times a scale's length, to which its ends are continued


def frames_of(ax: Axes) -> dict[str, Any]:
    """The coordinates in which a mark may be given."""
    return {
        "data": ax.transData,
        "axes": ax.transAxes,
        "data x": ax.get_xaxis_transform(),
        "data y": ax.get_yaxis_transform(),
    }


def title_of(ax: Any, side: str) -> Any:
    return {"left": ax._left_title, "center": ax.title, "right": ax._right_title}[side]


def draw_scene(scene: Scene, figure: Figure) -> None:
    width, height = scene["size"]
    _at_most(width * height, _MOST_SQUARE_INCHES)
    figure.set_size_inches(width, height)
    if is_fixed := scene["layout"] == "fixed":
        figure.set_layout_engine("none")
    _Drawing(is_fixed).fill(figure, scene)


class _Drawing:
    def __init__(self, is_fixed: bool) -> None:
        self._is_fixed, self._grids, self._axes = is_fixed, dict[int, Any](), list[Axes]()

    def fill(self, part: Any, stored: Scene) -> None:
        aligned: dict[str, list[Axes]] = {"x": [], "y": []}
        for entry in stored["axes"]:
            shared = None if entry["shares_x"] is None else self._axes[entry["shares_x"]]
            if self._is_fixed:
                ax = part.add_axes(tuple(entry["box"]), sharex=shared)
            else:
                ax = part.add_subplot(self._cell(part, entry["cell"]), sharex=shared)
            self._fill_axes(ax, entry)
            for name, group in aligned.items():
                group += [ax] * (entry[name]["label_aligned"] and not self._is_fixed)
        part.align_xlabels(aligned["x"])
        part.align_ylabels(aligned["y"])
        for entry in stored["parts"]:
            self.fill(part.add_subfigure(self._cell(part, entry["cell"])), entry)
        for entry in stored["legends"]:
            _legend(part, entry)
        setters = {"title": part.suptitle, "xlabel": part.supxlabel, "ylabel": part.supylabel}
        for name, words in stored["labels"].items():
            _write(setters[name](""), words)

    def _cell(self, part: Any, cell: Scene) -> Any:
        if cell["grid"] not in self._grids:
            heights, widths = cell["heights"], cell["widths"]
            _at_most(len(heights) * len(widths) + len(self._grids), _MOST_AXES)
            divide = self._cell(part, cell["within"]).subgridspec if cell["within"] else part.add_gridspec
            grid = divide(len(heights), len(widths), height_ratios=heights, width_ratios=widths)
            self._grids[cell["grid"]] = grid
        return self._grids[cell["grid"]][slice(*cell["rows"]), slice(*cell["columns"])]

    def _fill_axes(self, ax: Any, stored: Scene) -> None:
        self._axes.append(ax)
        _at_most(len(self._axes), _MOST_AXES)
        for name in ("x", "y"):
            _axis(ax, name, stored[name])
        for mark in stored["marks"]:
            _add(ax, mark)
        for side, words in stored["titles"].items():
            _write(ax.set_title("", loc=side, pad=stored["title_pad"]), words)
        for side, spine in ax.spines.items():
            spine.set_visible(side in stored["spines"])
        if not stored["shown"]:
            ax.set_axis_off()
        ax.patch.set_visible(stored["opaque"])
        ax.set_aspect(stored["aspect"])
        ax.set_box_aspect(stored["box_aspect"])
        if stored["legend"]:
            _legend(ax, stored["legend"])
        for inset in stored["insets"]:
            self._fill_axes(child := ax.inset_axes(inset["box"]), inset)
            if inset["box"][3] < _THIN:
                _follow(child, ax)


def _follow(secondary: Axes, parent: Axes) -> None:
    """An axis on top that is proportional to the one below stays so when the reader changes the limits."""
    own, below = np.array(secondary.get_xlim()), np.array(parent.get_xlim())
    factor = np.ptp(own) / np.ptp(below)
    if np.allclose(own, factor * below):
        parent.callbacks.connect(
            "xlim_changed", lambda ax: secondary.set_xlim(factor * np.array(ax.get_xlim()))
        )


class _StoredPlaces(Locator):
    """The stored ticks, until the reader changes the limits; then the scale's own."""

    def __init__(self, ticks: Scene, limits: Sequence[float], otherwise: Locator) -> None:
        self._places, self._limits, self._otherwise = np.array(ticks["at"], float), limits, otherwise

    @property
    def hold(self) -> bool:
        axis: Any = self.axis
        return not len(self._places) or np.array_equal(axis.get_view_interval(), self._limits)

    def __call__(self) -> Any:
        return self._places if self.hold else self._otherwise()

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        return self._otherwise.nonsingular(v0, v1)


class _StoredLabels(Formatter):
    def __init__(self, ticks: Scene, offset: str, places: _StoredPlaces) -> None:
        self._labels = dict(zip(ticks["at"], map(_plain_text, ticks["labels"]), strict=True))
        self._offset, self._places = _plain_text(offset), places
        self._factor = self._common_factor()

    def _common_factor(self) -> float | None:
        """The power of ten that the axis's label or offset holds, if the labels are plain numbers."""
        try:
            factors = [at / float(text.replace("−", "-")) for at, text in self._labels.items() if at]
        except (ValueError, ZeroDivisionError):
            return None
        return factors[0] if factors and np.allclose(factors, factors[0], rtol=1e-6, atol=0) else None

    def __call__(self, x: float, pos: int | None = None) -> str:
        if x in self._labels and (self._places.hold or self._factor is None):
            return self._labels[x]
        if not any(self._labels.values()):
            return ""
        return self.fix_minus(f"{round(x / self._factor, 12) + 0.0 if self._factor else x:.10g}")

    def get_offset(self) -> str:
        return self._offset if self._places.hold or self._factor else ""


def _axis(ax: Any, name: str, stored: Scene) -> None:
    axis, scale = getattr(ax, f"{name}axis"), stored["scale"]
    set_scale, set_limits = (ax.set_xscale, ax.set_xlim) if name == "x" else (ax.set_yscale, ax.set_ylim)
    if scale["kind"] == "table":
        values, positions = scale["values"], scale["positions"]
        set_scale(
            "function", functions=(_Interpolation(values, positions), _Interpolation(positions, values))
        )
    else:
        set_scale({"linear": "linear", "log": "log"}[scale["kind"]])
    set_limits(*stored["limits"])
    for which, ticker in (("major", axis.major), ("minor", axis.minor)):
        ticks = stored[which]
        _at_most(len(ticks["at"]), _MOST_TICKS)
        places = _StoredPlaces(ticks, stored["limits"], ticker.locator)
        getattr(axis, f"set_{which}_locator")(places)
        getattr(axis, f"set_{which}_formatter")(_StoredLabels(ticks, stored["offset"], places))
        sides = dict(zip(_SIDES[name], ticks["sides"], strict=True))
        sides |= zip((f"label{side}" for side in _SIDES[name]), ticks["label_sides"], strict=True)
        axis.set_tick_params(
            which, labelsize=_points(ticks["size"]), labelrotation=ticks["rotation"], **sides
        )
        if ticks["grid"]:
            axis.grid(True, which, color=ticks["grid"][:3], alpha=ticks["grid"][3])
    axis.set_label_position(stored["label_side"])
    _write(axis.label, stored["label"])
    axis.set_visible(stored["shown"])


class _Interpolation:
    """Linear between the nodes, and beyond them."""

    def __init__(self, x: Any, y: Any) -> None:
        x, y = np.array([x, y], float)[:, np.argsort(x)]
        reach = _FAR * (x[-1] - x[0])
        slopes = np.diff(y)[[0, -1]] / np.diff(x)[[0, -1]]
        self._x = np.r_[x[0] - reach, x, x[-1] + reach]
        self._y = np.r_[y[0] - reach * slopes[0], y, y[-1] + reach * slopes[1]]

    def __call__(self, x: Any) -> Any:
        return np.interp(x, self._x, self._y)


class _Key(HandlerBase):
    """Draws a legend's key from its stored marks."""

    def __init__(self, entry: Scene) -> None:
        super().__init__()
        self._entry = entry

    def legend_artist(self, legend: Any, orig_handle: Any, fontsize: float, handlebox: Any) -> Any:
        scaled = Affine2D().scale(handlebox.width / self._entry["key_size"][0]) + handlebox.get_transform()
        artists = [_artist(mark, scaled, None) for mark in self._entry["key"]]
        for artist in artists:
            handlebox.add_artist(artist)
        return artists[0] if artists else orig_handle


def _legend(owner: Any, stored: Scene) -> None:
    keys = {Line2D([], []): _Key(entry) for entry in stored["entries"]}
    legend = owner.legend(
        list(keys),
        [_plain_text(entry["label"]) for entry in stored["entries"]],
        handler_map=keys,
        loc=str(stored["place"]),
        bbox_to_anchor=stored["anchor"],
        ncols=_at_most(stored["columns"], _MOST_AXES),
        frameon=stored["framed"],
        fontsize=_points(stored["size"]),
        title=_plain_text(stored["title"]["text"]),
        **{option: stored["spacing"][name] for name, option in LEGEND_SPACING.items()},
    )
    _write(legend.get_title(), stored["title"])


def _add(ax: Axes, mark: Scene) -> None:
    artist: Any = _artist(mark, frames_of(ax)[mark["frame"]], ax)
    adders: dict[str, Any] = {"line": ax.add_line, "image": ax.add_image}
    adders.get(mark["kind"], ax.add_artist)(artist)


def _artist(mark: Scene, frame: Any, ax: Any) -> Artist:
    artist: Artist = _MARKS[mark["kind"]](mark, frame, ax)
    artist.set_zorder(float(mark["order"]))
    artist.set_clip_on(bool(mark["clipped"]))
    artist.set_label(_plain_text(mark["label"]))
    return artist


def _line(mark: Scene, frame: Any, _: Any) -> Artist:
    return Line2D(
        np.array(mark["x"], float),
        np.array(mark["y"], float),
        transform=frame,
        linestyle=_dashes(mark["dashes"]) if mark["joined"] else "none",
        drawstyle=mark["steps"],
        color=tuple(mark["colour"]),
        linewidth=mark["width"],
        solid_capstyle=mark["cap"],
        dash_capstyle=mark["cap"],
        marker=_plain_text(mark["marker"]),
        markevery=mark["marked"],
        markersize=mark["marker_size"],
        markerfacecolor=tuple(mark["marker_fill"]),
        markeredgecolor=tuple(mark["marker_edge"]),
        markeredgewidth=mark["marker_edge_width"],
    )


def _shape(mark: Scene, frame: Any, _: Any) -> Artist:
    colours = {"facecolor": tuple(mark["fill"]), "edgecolor": tuple(mark["edge"])}
    stroke = {"linewidth": mark["width"], "linestyle": _dashes(mark["dashes"])}
    return PathPatch(_path(mark["path"]), transform=frame, **colours, **stroke)


def _shapes(mark: Scene, frame: Any, _: Any) -> Artist:
    placing = {"transform": frame}
    if mark["at"] is not None:
        placing = {"offsets": mark["at"], "sizes": mark["areas"], "offset_transform": frame}
        placing["transform"] = IdentityTransform()
    return PathCollection(
        [*map(_path, mark["paths"])],
        facecolors=np.reshape(mark["fills"], (-1, 4)),
        edgecolors=np.reshape(mark["edges"], (-1, 4)),
        linewidths=mark["widths"],
        linestyles=[*map(_dashes, mark["dashes"])],
        antialiaseds=bool(mark["smooth"]),
        **placing,
    )


def _mesh(mark: Scene, frame: Any, _: Any) -> Artist:
    corners = np.array(mark["corners"], float)
    mesh = QuadMesh(corners, antialiased=False, edgecolors="none", transform=frame, snap=True)
    mesh.set_array(np.array(mark["colours"], float))
    return mesh


def _image(mark: Scene, frame: Any, ax: Any) -> Artist:
    image = AxesImage(ax, origin=mark["origin"], extent=tuple(mark["extent"]), transform=frame)
    image.set_data(np.array(mark["colours"], float))
    return image


def _text(mark: Scene, frame: Any, ax: Any) -> Artist:
    offset = ScaledTranslation(mark["offset"][0] / 72, mark["offset"][1] / 72, ax.figure.dpi_scale_trans)
    text = Text(*mark["at"], rotation=mark["rotation"], rotation_mode=mark["rotation_mode"])
    text.set(
        transform=frame + offset, horizontalalignment=mark["align"][0], verticalalignment=mark["align"][1]
    )
    _write(text, mark)
    return text


_MARKS = {"line": _line, "shape": _shape, "shapes": _shapes, "mesh": _mesh, "image": _image, "text": _text}


def _path(stored: Scene) -> Path:
    return Path(np.array(stored["points"], float).reshape(-1, 2), stored["codes"])


def _dashes(lengths: Sequence[float] | None) -> Any:
    return "solid" if lengths is None else (0, tuple(max(length, _SHORTEST_DASH) for length in lengths))


def _write(text: Text, words: Scene) -> None:
    text.set_text(_plain_text(words["text"]))
    if words["colour"]:
        text.set_color(tuple(words["colour"]))
    text.set(fontweight=words["weight"], fontstyle=words["style"])
    text.set_fontsize(_points(words["size"]))


def _plain_text(text: str) -> str:
    _at_most(len(text), _MOST_LETTERS)
    return str(without_controls(text))


def _points(size: float) -> float:
    return float(_at_most(size, _LARGEST_TEXT) * mpl.rcParams["font.size"])


def _at_most(number: Any, limit: float) -> Any:
    if not number <= limit:
        raise ValueError("a figure is too large")
    return number
