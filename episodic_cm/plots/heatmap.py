"""The static heatmap."""

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Colormap

from episodic_cm.plots import labels
from episodic_cm.plots.colors import (
    HATCH,
    HATCH_COLOR,
    Colors,
    add_colorbars,
    add_legend,
    choose_colors,
)
from episodic_cm.plots.fonts import escape, text_style
from episodic_cm.plots.layout import DPI, Frame
from episodic_cm.plots.view import FEW_CLASSES, MANY_CLASSES, NO_DATA_COLOR, View

_TITLE_PAD = 8
_VISIBLE_POINTS = 2.5  # a smaller cell is lost once the figure is on a page


def draw(
    view: View,
    *,
    annotate: bool | None,
    split_colors: bool | None,
    vmax: float | None,
    cmap: str | Colormap | None,
    title: str | None,
    xlabel: str | None,
    ylabel: str | None,
    ax: Axes | None,
) -> Axes:
    """Draw a view; `Results.plot` describes the options."""
    few = len(view) <= FEW_CLASSES
    annotate = few if annotate is None else annotate
    split = not few if split_colors is None else split_colors
    if annotate and len(view) > MANY_CLASSES:
        raise ValueError(
            f"annotate=True fits at most {MANY_CLASSES} classes, not {len(view):,}; "
            "zoom in with top= or classes="
        )
    colors = choose_colors(view, split, vmax, cmap)
    texts = labels.cell_texts(view) if annotate else {}
    title = view.run.protocol if title is None else title
    xlabel = "Predicted class" if xlabel is None else xlabel
    ylabel = "True class" if ylabel is None else ylabel
    groups = [group for group, _, _ in view.blocks]
    style = text_style([title, xlabel, ylabel, *labels.class_labels(view), *groups])

    frame = Frame(ax, *_inches(view, texts))
    ax = frame.ax
    if len(view):
        _draw_cells(ax, view, colors)
        _mark_tentative(ax, view)
        _draw_dividers(ax, view)
        add_colorbars(ax, view, colors)
    ax.set_facecolor(NO_DATA_COLOR)  # seaborn leaves cells without data transparent
    ax.set_title(escape(title), pad=_TITLE_PAD, **style)
    ax.set_xlabel(escape(xlabel), **style)
    ax.set_ylabel(escape(ylabel), **style)
    if not len(view):
        ax.set(xticks=[], yticks=[])
        frame.fit()
        return ax

    shape = view.values.shape[::-1]
    named = labels.label_classes(ax, view, frame.points / shape, style)
    if frame.fit():  # smaller cells may call for smaller labels
        named = labels.label_classes(ax, view, frame.points / shape, style)
    if named and view.blocks:
        top = ax.secondary_xaxis("top")
        top.spines["top"].set_visible(False)
        height = labels.label_groups(top, view, frame.points / shape, style, rows=False)
        ax.set_title(escape(title), y=1, pad=_TITLE_PAD + 2 + height, **style)
    enlarge = bool((frame.points / shape).min() < _VISIBLE_POINTS)
    add_legend(ax, view, colors, enlarged=enlarge)
    frame.fit()

    if enlarge:
        _enlarge_errors(ax, view, colors)
    if texts:
        labels.write_numbers(ax, texts, colors.of(view.values), frame.points / shape)
    return ax


def _inches(view: View, texts: dict[tuple[int, int], str]) -> tuple[float, float]:
    """Return the size of the cells together, each a whole number of pixels."""
    rows, columns = view.values.shape
    if not rows:
        return 3, 3
    if texts or rows <= FEW_CLASSES:
        cell = np.clip(4.5 / rows, 0.34, 0.9)
    else:
        cell = max(6.5 / rows, 0.085) if rows <= MANY_CLASSES else 8.5 / rows
    height = max(round(cell * DPI), 1) / DPI
    digits = labels.text_width([*texts.values()], 6.5) / 72 / 0.9 if texts else 0
    return max(height, round(digits * DPI) / DPI) * columns, height * rows


def _draw_cells(ax: Axes, view: View, colors: Colors) -> None:
    rasterize = len(view) > FEW_CLASSES
    sns.heatmap(
        view.values if colors.diagonal is None else view.errors,
        cmap=colors.main.get_cmap(),
        norm=colors.main.norm,
        vmin=0,  # `norm` overrules these, which only stop seaborn's own search
        vmax=1,
        cbar=False,
        xticklabels=False,
        yticklabels=False,
        linewidths=0 if rasterize else 0.5,
        rasterized=rasterize,
        visible=False,  # seaborn draws the figure, which is slow with a million cells
        ax=ax,
    )
    ax.collections[-1].set_visible(True)
    ax.grid(False)
    if colors.diagonal is None:
        return
    rows = np.flatnonzero(~np.isnan(view.values.diagonal()))
    squares = rows[:, None, None] + np.array([(0, 0), (0, 1), (1, 1), (1, 0)])
    blues = colors.diagonal.to_rgba(view.values.diagonal()[rows])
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
    ax.spines[:].set(visible=True, color="0.6", linewidth=0.5, zorder=0)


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
