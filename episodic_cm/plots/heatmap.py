"""The static heatmap. seaborn draws it, and we choose what it shows."""

import inspect
import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import PolyCollection, QuadMesh
from matplotlib.colors import ListedColormap, is_color_like
from matplotlib.text import Text

from episodic_cm.core import Array
from episodic_cm.inputs.arrays import as_switch
from episodic_cm.plots import figure
from episodic_cm.plots import heatmap_colors as colors
from episodic_cm.plots import heatmap_text as text
from episodic_cm.plots.typography import Typography, escape
from episodic_cm.plots.view import (
    CROWDED,
    FEW_CLASSES,
    MANY_CLASSES,
    NO_DATA_COLOR,
    View,
)

_VISIBLE_POINTS = 2.5  # a smaller cell is lost once the figure is on a page
_HATCH_COLOR = 0.7, 0.7, 0.7, 0.6


def draw(
    view: View,
    *,
    annotate: bool | None = None,
    fmt: str | None = None,
    split_colors: bool | None = None,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    width: float | None = None,
    figsize: tuple[float, float] | None = None,
    ax: Axes | None = None,
    **keywords: Any,
) -> Axes:
    """Draw a view; `Results.plot` describes the options."""
    _check_keywords(keywords)
    keywords = {name: value for name, value in keywords.items() if value is not None}
    ax = figure.waiting_axes(ax, width, figsize)
    room, is_ours = figure.room_for(ax, width, figsize), ax is None
    split = _is_split(view, as_switch(split_colors, "split_colors"), keywords)
    has_data = ~np.isnan(view.values)
    if "mask" in keywords:
        mask = keywords.pop("mask")
        hidden = (
            np.full((len(view),) * 2, mask)
            if np.isscalar(mask)
            else view.in_order(mask, "mask", 2)
        )
        hidden = hidden.astype(bool)
        hidden = np.pad(hidden, ((0, 0), (0, len(view.extra_columns))))
        view = replace(view, values=np.where(hidden, np.nan, view.values))
    numbers, is_asked = text.choose_numbers(view, keywords.pop("annot", annotate), fmt)
    rows, row_step = text.tick_names(view, keywords, "yticklabels")
    columns, column_step = text.tick_names(view, keywords, "xticklabels")
    headings = [
        view.title if title is None else title,
        "Predicted class" if xlabel is None else xlabel,
        "True class" if ylabel is None else ylabel,
    ]
    words = [*headings, *rows, *columns, *(group for group, _, _ in view.blocks)]
    font = Typography(words if numbers is None else [*words, *numbers.flat], room[0])
    if not len(view):
        return _draw_nothing(ax, headings, font, room)

    # Decide what fits, from the room that there is.
    ems, lines = text.number_ems(numbers, font), text.most_lines(numbers)
    bar = colors.bar_ems(view, split, keywords) * font.key
    # With a number in each cell, a colour bar that nobody asked for can make way.
    bar_may_go = (
        is_ours and len(view) <= CROWDED and not keywords.keys() & colors.BAR_KEYWORDS
    )
    others = text.points_of_headings(view, headings, font, room)
    plan = text.plan_names(
        view, rows, columns, font, room, others, bar, bar_may_go, max(ems, 1.3 * lines)
    )
    size = min(
        1.1 * font.tick, 0.8 * plan.cell[1] / max(lines, 1), plan.cell[0] / max(ems, 1)
    )
    if size < font.smallest and not is_asked:
        numbers = None
    size = max(min(size, font.smallest), 0.85 * size)  # some air, where there is room
    points = plan.cell * view.values.shape[::-1]
    is_tiny = bool(plan.cell.min() < _VISIBLE_POINTS) and not view.is_difference
    scale = colors.scale_keywords(view, split, keywords)

    with figure.axes_for(ax, room, points) as ax:
        style = _style(view, numbers, font.at(math.floor(10 * size) / 10), keywords)
        style |= colors.bar_keywords(view, plan, font, scale, split, is_ours, keywords)
        earlier_texts = len(ax.texts)
        mesh = _call_seaborn(ax, view, split and numbers is None, style | scale)
        diagonal = colors.draw_diagonal(ax, view, mesh) if split else None
        other = (
            colors.draw_other(ax, view, is_flat=numbers is not None) if split else None
        )
        _finish_cells(ax, view, mesh, has_data, split)
        if is_tiny:
            _enlarge_errors(ax, view, mesh, plan.cell)
        if numbers is not None:
            fills = colors.fills_of(view, mesh, diagonal, other)
            text.finish_numbers(
                ax.texts[earlier_texts:], view, fills, _asked_font(keywords)
            )
        if mesh.colorbar:
            colors.finish_bars(view, mesh, diagonal, font, points[1], keywords)

        text.label(ax, view, plan, font, room)
        text.label_every(ax.yaxis, row_step, rows)
        text.label_every(ax.xaxis, column_step, [*columns, *view.extra_columns])
        across = points[0] + 50  # headings and keys may reach a little past the cells
        whole = min(room[0], across + plan.rows.width) if is_ours else across
        pad = max(6.0, font.key)  # clear of the colour bar's top number
        figure.add_headings(
            ax, headings, font, np.array([whole, max(points[1], 100)]), pad
        )
        keys = colors.legend_keys(view, mesh, has_data, enlarged=is_tiny)
        if other and numbers is None:
            keys.append(colors.key_of_other(other))
        figure.add_legend(ax, keys, font, min(room[0], across + 20 * is_ours))
        if is_ours:
            figure.fit(ax, room, points, keep_shape=plan.cell[0] == plan.cell[1])
    return ax


def _is_split(view: View, wanted: bool | None, keywords: dict[str, Any]) -> bool:
    """Tell whether the errors get a colour scale of their own."""
    if wanted is not None:
        return wanted
    if colors.sets_the_colors(keywords):
        return False
    if view.by == "pair" or view.is_difference:  # whose errors are large
        return len(view) > FEW_CLASSES
    # The whole run decides, as zooming in does not make a share of a row any larger.
    is_styled = keywords.keys() & {"mask", *colors.BAR_KEYWORDS}
    return len(view.run.classes) > (FEW_CLASSES if is_styled else CROWDED)


def _check_keywords(keywords: dict[str, Any]) -> None:
    """Refuse what seaborn does not know, and lists that we could not put in order."""
    signatures = map(inspect.signature, (sns.heatmap, Axes.pcolormesh))
    named = {name for each in signatures for name in each.parameters}
    named -= {"self", "data", "args", "kwargs"}
    for name, value in keywords.items():
        if not (name in named or hasattr(QuadMesh, f"set_{name}")):
            raise TypeError(f"neither plot() nor sns.heatmap has the keyword {name!r}")
        may_be_list = name in ("annot", "mask", "xticklabels", "yticklabels", "cmap")
        if not may_be_list and np.ndim(value) and not is_color_like(value):
            raise ValueError(f"{name} must be one value for all cells, not a list")


def _draw_nothing(
    ax: Axes | None, headings: list[str], font: Typography, room: Array
) -> Axes:
    points = np.full(2, 216.0)
    with figure.axes_for(ax, room, points) as drawn:
        drawn.set(xticks=[], yticks=[], facecolor=NO_DATA_COLOR)
        drawn.text(0.5, 0.5, "No classes yet", ha="center", **font.at(font.tick))
        figure.add_headings(drawn, headings, font, np.minimum(room, points))
        if ax is None:
            figure.fit(drawn, room, points)
    return drawn


def _style(
    view: View, numbers: Array | None, font: dict[str, Any], given: dict[str, Any]
) -> dict[str, Any]:
    """Return the keywords on lines and numbers, where the caller's win over ours."""
    is_large = len(view) > FEW_CLASSES
    style = {"linewidths": 0 if is_large else 0.5, "rasterized": is_large} | given
    if numbers is not None:
        font |= {"va": "center_baseline", "in_layout": False}
        asked = _asked_font(given)
        if "verticalalignment" in asked:  # seaborn passes it under its short name
            font["va"] = asked.pop("verticalalignment")
        if "fontproperties" in asked:  # which our size and family would undo
            del font["fontsize"], font["fontfamily"]
        if "horizontalalignment" in asked:
            font["ha"] = asked.pop("horizontalalignment")
        annot = np.vectorize(escape, [object])(numbers)
        style |= {"annot": annot, "fmt": "", "annot_kws": font | asked}
    return style | {"xticklabels": False, "yticklabels": False}


def _asked_font(given: dict[str, Any]) -> dict[str, Any]:
    """Return the caller's `annot_kws` under their full names, with any `fontdict`."""
    asked = dict(given.get("annot_kws", {}))
    fontdict = asked.pop("fontdict", None) or {}
    return normalize_kwargs(fontdict, Text) | normalize_kwargs(asked, Text)


def _call_seaborn(
    ax: Axes, view: View, only_errors: bool, keywords: dict[str, Any]
) -> QuadMesh:
    # seaborn draws the whole figure to place the names, which we place ourselves.
    page: Any = ax.figure.figure
    was_visible, earlier = page.get_visible(), len(ax.collections)
    page.set_visible(False)
    try:
        values = view.single_errors if only_errors else view.values
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "All-NaN slice")  # an empty run
            warnings.filterwarnings("ignore", "The set_(bad|under|over) function")
            sns.heatmap(values, ax=ax, **keywords)
    finally:
        page.set_visible(was_visible)
    mesh: Any = ax.collections[earlier]
    return mesh  # type: ignore[no-any-return]


def _finish_cells(
    ax: Axes, view: View, mesh: QuadMesh, has_data: Array, split: bool
) -> None:
    """Make cells without data grey, and mark the groups and the tentative cells."""
    ax.set_facecolor(NO_DATA_COLOR)  # seaborn leaves them transparent
    # So it does cells that are masked, or zero on a logarithmic scale.
    if (has_data & np.isnan(view.values)).any() or colors.zero_is_off_scale(mesh):
        white = ListedColormap(["white"])
        rasterized = mesh.get_rasterized()
        blank = np.where(has_data, 0, np.nan)
        ax.pcolormesh(blank, cmap=white, rasterized=rasterized, zorder=0.9)
    ax.grid(False, which="both")
    ax.minorticks_off()
    ax.tick_params(top=False, right=False)
    has_frame = split or len(view) > FEW_CLASSES
    ax.spines[:].set(
        visible=has_frame, color="0.6", linewidth=0.5, zorder=0, in_layout=False
    )
    _mark_tentative(ax, view)
    _draw_dividers(ax, view)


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
    edges = [start for _, start, _ in view.blocks[1:]]
    color, width = ("0.5", 0.3) if len(edges) > 10 else ("0.25", 0.7)
    if edges:
        ax.hlines(edges, 0, columns, colors=color, linewidths=width)
    if view.extra_columns:
        edges.append(rows)
    if edges:
        ax.vlines(edges, 0, rows, colors=color, linewidths=width)


def _enlarge_errors(ax: Axes, view: View, mesh: QuadMesh, cell: Array) -> None:
    """Mark the largest errors again at a visible size, or all if cells can vanish."""
    errors = view.single_errors
    rows, columns = np.nonzero(errors > 0)
    chosen = np.argsort(errors[rows, columns], kind="stable")  # the largest on top
    if cell.min() * ax.figure.dpi / 72 > 0.99:
        chosen = chosen[-2 * len(view) :]
    rows, columns = rows[chosen], columns[chosen]
    ax.scatter(
        columns + 0.5,
        rows + 0.5,
        s=_VISIBLE_POINTS**2,
        c=mesh.to_rgba(errors[rows, columns]),
        marker="s",
        linewidths=0,
        rasterized=True,
        zorder=1.1,
    )
