"""The static heatmap, in three steps: choose its content, plan its layout, and paint.

seaborn draws the cells. `heatmap_colors` and `heatmap_text` help to paint the rest.
"""

import warnings
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection, QuadMesh
from matplotlib.colors import ListedColormap

from episodic_cm.core import Array
from episodic_cm.plots import figure
from episodic_cm.plots import heatmap_colors as colors
from episodic_cm.plots import heatmap_text as text
from episodic_cm.plots.figure import Headings, Size
from episodic_cm.plots.heatmap_content import Content, content_of
from episodic_cm.plots.heatmap_layout import VISIBLE_POINTS, Layout, plan_layout
from episodic_cm.plots.typography import Typography
from episodic_cm.plots.view import FEW_CLASSES, MANY_CLASSES, NO_DATA_COLOR, View

_HATCH_COLOR = 0.7, 0.7, 0.7, 0.6
_EMPTY_PLOT = Size(216, 216)
# The points by which headings and keys may reach past the cells. In a figure of ours,
# the keys have the margin too.
_OVERHANG, _MARGIN_FOR_KEYS = 50, 20
_LEAST_YLABEL = 100  # points, before it wraps beside a low matrix


def draw(
    view: View,
    *,
    width: float | None = None,
    figsize: tuple[float, float] | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw a view; `Results.plot` describes the options."""
    content = content_of(view, **options)
    users_axes = figure.waiting_axes(ax, width, figsize)
    room = figure.room_for(users_axes, width, figsize)
    font = Typography(content.texts, room.width)
    if not len(view):
        return _draw_nothing(users_axes, content.headings, font, room)

    layout = plan_layout(content, font, room, is_own_figure=users_axes is None)
    with figure.axes_for(users_axes, room, layout.matrix) as ax:
        _paint(ax, content, layout)
        if layout.is_own_figure:
            is_square = layout.cell.width == layout.cell.height
            figure.fit(ax, room, layout.matrix, keep_shape=is_square)
    return ax


def _paint(ax: Axes, content: Content, layout: Layout) -> None:
    view, earlier_texts = content.view, len(ax.texts)
    mesh = _draw_cells(ax, content, layout)
    layers = colors.add_layers(ax, content, layout, mesh)
    _fill_blank_cells(ax, content, mesh)
    _style_frame(ax, content)
    _mark_tentative(ax, view)
    _draw_dividers(ax, view)
    if layout.enlarges_errors:
        _enlarge_errors(ax, view, mesh, layout.cell)
    if layout.numbers is not None:
        numbers = ax.texts[earlier_texts:]
        text.finish_numbers(numbers, content, colors.fills_of(view, layers))
    colors.finish_bars(content, layout, layers)
    text.label_axes(ax, content, layout)
    _add_headings(ax, content.headings, layout)
    keys = colors.legend_keys(content, layout, layers)
    figure.add_legend(ax, keys, layout.font, _width_of_legend(layout))


def _add_headings(ax: Axes, headings: Headings, layout: Layout) -> None:
    width = layout.matrix.width + _OVERHANG
    if layout.is_own_figure:  # where they may reach over the rows' names too
        width = min(layout.room.width, width + layout.row_names.width)
    room = Size(width, max(layout.matrix.height, _LEAST_YLABEL))
    pad = max(6.0, layout.font.key)  # clear of the colour bar's top number
    figure.add_headings(ax, headings, layout.font, room, pad)


def _width_of_legend(layout: Layout) -> float:
    margin = _MARGIN_FOR_KEYS if layout.is_own_figure else 0
    return min(layout.room.width, layout.matrix.width + _OVERHANG + margin)


def _draw_nothing(
    users_axes: Axes | None, headings: Headings, font: Typography, room: Size
) -> Axes:
    with figure.axes_for(users_axes, room, _EMPTY_PLOT) as ax:
        ax.set(xticks=[], yticks=[], facecolor=NO_DATA_COLOR)
        ax.text(0.5, 0.5, "No classes yet", ha="center", **font.at(font.tick))
        figure.add_headings(ax, headings, font, Size(*np.minimum(room, _EMPTY_PLOT)))
        if users_axes is None:
            figure.fit(ax, room, _EMPTY_PLOT)
    return ax


def _draw_cells(ax: Axes, content: Content, layout: Layout) -> QuadMesh:
    """Let seaborn draw the cells, their numbers and the main colour bar."""
    view, scale = content.view, colors.scale_keywords(content)
    is_large = len(view) > FEW_CLASSES
    keywords = {
        "linewidths": 0 if is_large else 0.5,
        "rasterized": is_large,
        **content.keywords,
        # These hold what the caller asked for, together with what we add to it.
        **text.number_keywords(content, layout),
        **colors.bar_keywords(content, layout, scale),
        **scale,
        "xticklabels": False,
        "yticklabels": False,
    }
    # Other layers cover the rest, but seaborn writes numbers only on cells that it has.
    only_errors = content.is_split and layout.numbers is None
    values = view.single_errors if only_errors else view.values
    return _call_seaborn(ax, values, keywords)


def _call_seaborn(ax: Axes, values: Array, keywords: dict[str, Any]) -> QuadMesh:
    # seaborn draws the whole figure to place the names, which we place ourselves.
    page: Any = ax.figure.figure
    was_visible, earlier = page.get_visible(), len(ax.collections)
    page.set_visible(False)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "All-NaN slice")  # an empty run
            warnings.filterwarnings("ignore", "The set_(bad|under|over) function")
            sns.heatmap(values, ax=ax, **keywords)
    finally:
        page.set_visible(was_visible)
    mesh: Any = ax.collections[earlier]
    return mesh  # type: ignore[no-any-return]


def _fill_blank_cells(ax: Axes, content: Content, mesh: QuadMesh) -> None:
    """Colour what seaborn leaves transparent: grey without data, and white with.

    A cell with data is transparent if it is masked, or zero on a logarithmic scale.
    """
    ax.set_facecolor(NO_DATA_COLOR)
    is_masked = content.has_data & np.isnan(content.view.values)
    if is_masked.any() or colors.zero_is_off_scale(mesh):
        ax.pcolormesh(
            np.where(content.has_data, 0, np.nan),
            cmap=ListedColormap(["white"]),
            rasterized=mesh.get_rasterized(),
            zorder=0.9,  # just under the cells
        )


def _style_frame(ax: Axes, content: Content) -> None:
    """Undo what a style sheet may add, and frame a matrix that has white edges."""
    ax.grid(False, which="both")
    ax.minorticks_off()
    ax.tick_params(top=False, right=False)
    has_frame = content.is_split or len(content.view) > FEW_CLASSES
    ax.spines[:].set(
        visible=has_frame, color="0.6", linewidth=0.5, zorder=0, in_layout=False
    )


def _mark_tentative(ax: Axes, view: View) -> None:
    """Hatch the rates that rest on few meetings, or pale them if the cells are tiny."""
    if not view.tentative.any():
        return
    if len(view) > MANY_CLASSES:
        veil = np.full((*view.tentative.shape, 4), 255, np.uint8)
        veil[..., 3] = view.tentative * np.uint8(150)
        extent = 0, veil.shape[1], len(view), 0
        ax.imshow(
            veil, extent=extent, aspect="auto", interpolation="nearest", zorder=1.3
        )
        return
    # One rectangle for each stretch of a row, which keeps vector files small.
    rows, edges = np.nonzero(np.diff(view.tentative, prepend=False, append=False))
    boxes = [
        [(left, row), (right, row), (right, row + 1), (left, row + 1)]
        for row, left, right in zip(rows[::2], edges[::2], edges[1::2], strict=True)
    ]
    ax.add_collection(
        PolyCollection(
            boxes,
            facecolors="none",
            edgecolors=_HATCH_COLOR,
            linewidths=0,
            hatch=colors.HATCH,
            zorder=1.3,
        )
    )


def _draw_dividers(ax: Axes, view: View) -> None:
    """Rule off the groups, and the "other" column."""
    rows, columns = view.values.shape
    edges = [block.start for block in view.blocks[1:]]
    color, width = ("0.5", 0.3) if len(edges) > 10 else ("0.25", 0.7)
    if edges:
        ax.hlines(edges, 0, columns, colors=color, linewidths=width)
    if view.extra_columns:
        edges.append(rows)
    if edges:
        ax.vlines(edges, 0, rows, colors=color, linewidths=width)


def _enlarge_errors(ax: Axes, view: View, mesh: QuadMesh, cell: Size) -> None:
    """Mark the largest errors again at a visible size, or all if cells can vanish."""
    errors = view.single_errors
    rows, columns = np.nonzero(errors > 0)
    chosen = np.argsort(errors[rows, columns], kind="stable")  # the largest on top
    has_a_pixel = min(cell) * ax.figure.dpi / 72 > 0.99
    if has_a_pixel:
        chosen = chosen[-2 * len(view) :]
    rows, columns = rows[chosen], columns[chosen]
    ax.scatter(
        columns + 0.5,
        rows + 0.5,
        s=VISIBLE_POINTS**2,
        c=mesh.to_rgba(errors[rows, columns]),
        marker="s",
        linewidths=0,
        rasterized=True,
        zorder=1.1,
    )
