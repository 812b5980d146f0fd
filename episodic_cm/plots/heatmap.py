"""The static heatmap."""

from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Colormap, ListedColormap, Normalize

from episodic_cm.core import Array
from episodic_cm.inputs.arrays import check_choice
from episodic_cm.plots import labels
from episodic_cm.plots.colors import (
    HATCH,
    HATCH_COLOR,
    Colors,
    add_colorbars,
    choose_colors,
    colorbar_points,
    legend_keys,
)
from episodic_cm.plots.layout import DPI, Frame, room_for
from episodic_cm.plots.numbers import cell_texts, number_points, write_numbers
from episodic_cm.plots.typography import LINE, Typography
from episodic_cm.plots.view import FEW_CLASSES, MANY_CLASSES, NO_DATA_COLOR, View

_VISIBLE_POINTS = 2.5  # a smaller cell is lost once the figure is on a page


def draw(
    view: View,
    *,
    annotate: bool | None = None,
    fmt: str | None = None,
    split_colors: bool | None = None,
    vmax: float | None = None,
    cmap: str | Colormap | None = None,
    norm: Normalize | None = None,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    width: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a view; `Results.plot` describes the options."""
    annotate = _switch(annotate, "annotate", default=len(view) <= FEW_CLASSES)
    split = _switch(split_colors, "split_colors", default=len(view) > FEW_CLASSES)
    if annotate and len(view) > MANY_CLASSES:
        raise ValueError(
            f"annotate=True fits at most {MANY_CLASSES} classes, not {len(view):,}; "
            "zoom in with top= or classes="
        )
    colors, room = choose_colors(view, split, vmax, cmap, norm), room_for(ax, width)
    numbers = cell_texts(view, fmt) if annotate else {}
    headings = (
        view.title if title is None else title,
        "Predicted class" if xlabel is None else xlabel,
        "True class" if ylabel is None else ylabel,
    )
    groups = [group for group, _, _ in view.blocks]
    font = Typography(
        [*headings, view.quantity, *labels.class_names(view), *groups], room[0]
    )
    if not len(view):
        frame = Frame(ax, width, (216, 216), font)
        frame.ax.set(xticks=[], yticks=[], facecolor=NO_DATA_COLOR)
        frame.label(*headings)
        frame.fit()
        return frame.ax

    shape = np.array(view.values.shape[::-1])
    others = _points_of_other_labels(view, colors, font, headings[0], room)
    liked = _free_cell(view, numbers, font)
    if room[0] < np.inf:
        liked[0] = number_points(numbers, font, font.smallest)
    plan = labels.plan_names(view, font, room, others, liked)
    by_group = plan.rows.shown.step > 1 and bool(view.blocks)
    frame = Frame(ax, width, plan.cell * shape, font)
    ax = frame.ax
    _draw_cells(ax, view, colors)
    _mark_tentative(ax, view)
    _draw_dividers(ax, view)
    add_colorbars(ax, view, colors, font, plan.cell[1] * len(view))
    title_pad = max(6.0, font.key)  # clear of the colour bar's top number
    if by_group:
        labels.label_groups(ax, view, plan.cell, font, room, rows=True)
    else:
        labels.label_classes(ax, view, plan, font, room)
        if view.blocks:
            top = ax.secondary_xaxis("top")
            top.spines["top"].set_visible(False)
            title_pad += 3 + labels.label_groups(
                top, view, plan.cell, font, room, rows=False
            )
    frame.label(*headings, title_pad)
    enlarge = bool(plan.cell.min() < _VISIBLE_POINTS) and not view.is_difference
    frame.explain(legend_keys(view, colors, enlarged=enlarge))
    frame.fit()

    if enlarge:
        _enlarge_errors(ax, view, colors)
    if numbers:
        write_numbers(ax, numbers, colors.of(view.values), frame.points / shape, font)
    return ax


def _switch(value: object, name: str, *, default: bool) -> bool:
    if not isinstance(value, np.bool_):
        check_choice(value, name, True, False, None)
    return default if value is None else bool(value)


def _points_of_other_labels(
    view: View, colors: Colors, font: Typography, title: str, room: Array
) -> Array:
    """Estimate what all but the class names take, across and down."""
    axis_label = LINE * font.label + 10
    title_lines = font.wrap(title, font.title, room[0]).count("\n") + 1
    down = axis_label + title_lines * LINE * font.title + 6
    if keys := legend_keys(view, colors, enlarged=False):
        down += 1.8 * font.key * (1 + (len(keys) > 2))
    if view.blocks:
        down += 3 * font.tick
    return np.array([axis_label + colorbar_points(colors, font), down])


def _free_cell(
    view: View, numbers: dict[tuple[int, int], str], font: Typography
) -> Array:
    """Return the points of a cell in a figure that may grow: whole pixels each way."""
    rows = len(view)
    if numbers or rows <= FEW_CLASSES:
        inches = np.clip(4.5 / rows, 0.34, 0.9) * max(1, font.tick / 10)
    else:
        inches = max(6.5 / rows, 0.08) if rows <= MANY_CLASSES else 8.5 / rows
    digits = number_points(numbers, font, 6.5) / 72
    pixels = np.maximum(np.round(np.array([max(inches, digits), inches]) * DPI), 1)
    return np.asarray(pixels * 72 / DPI)


def _draw_cells(ax: Axes, view: View, colors: Colors) -> None:
    rasterize = len(view) > FEW_CLASSES
    values, cmap = (
        view.values if colors.diagonal is None else view.errors,
        colors.main.get_cmap(),
    )
    if cmap.get_bad()[3]:  # it paints what the norm cannot place, and so NaN too
        cmap = cmap.with_extremes(bad=(0, 0, 0, 0))
        ax.pcolormesh(
            np.where(np.isnan(values), np.nan, 0),
            cmap=ListedColormap(["white"]),
            rasterized=rasterize,
            zorder=0.9,
        )
    ax.pcolormesh(
        values,
        cmap=cmap,
        norm=cast("Normalize", colors.main.norm),
        edgecolors="none" if rasterize else "white",
        linewidths=0 if rasterize else 0.5,
        rasterized=rasterize,
    )
    rows, columns = values.shape
    # Cells without data are transparent.
    ax.set(xlim=(0, columns), ylim=(rows, 0), facecolor=NO_DATA_COLOR)
    ax.grid(False, which="both")
    ax.minorticks_off()
    ax.tick_params(top=False, right=False)
    ax.spines[:].set(
        visible=colors.white_zero or rasterize, color="0.6", linewidth=0.5, zorder=0
    )
    if colors.diagonal is None:
        return
    tested = np.flatnonzero(~np.isnan(view.values.diagonal()))
    squares = tested[:, None, None] + np.array([(0, 0), (0, 1), (1, 1), (1, 0)])
    blues = colors.diagonal.to_rgba(view.values.diagonal()[tested])
    ax.add_collection(
        PolyCollection(
            list(squares),
            facecolors=blues,
            edgecolors=blues,
            linewidths=0.8 if len(view) > MANY_CLASSES else 0,
            rasterized=rasterize,
            zorder=1.2,
        )
    )


def _mark_tentative(ax: Axes, view: View) -> None:
    """Hatch the rates that rest on few meetings, or pale them if the cells are tiny."""
    if not view.tentative.any():
        return
    if len(view) > MANY_CLASSES:
        veil = np.full((*view.tentative.shape, 4), 255, np.uint8)
        veil[..., 3] = view.tentative * np.uint8(150)
        extent = 0, len(view), len(view), 0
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
            edgecolors=HATCH_COLOR,
            linewidths=0,
            hatch=HATCH,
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
    if view.has_other:
        edges.append(rows)
    if edges:
        ax.vlines(edges, 0, rows, colors=color, linewidths=width)


def _enlarge_errors(ax: Axes, view: View, colors: Colors) -> None:
    """Mark the largest errors again at a visible size, or all if cells can vanish."""
    errors = view.errors
    rows, columns = np.nonzero(errors > 0)
    chosen = np.argsort(errors[rows, columns], kind="stable")  # the largest on top
    if round(min(ax.bbox.size)) >= max(errors.shape):
        chosen = chosen[-2 * len(view) :]
    rows, columns = rows[chosen], columns[chosen]
    ax.scatter(
        columns + 0.5,
        rows + 0.5,
        s=_VISIBLE_POINTS**2,
        c=colors.main.to_rgba(errors[rows, columns]),
        marker="s",
        linewidths=0,
        rasterized=True,
        zorder=1.1,
    )
