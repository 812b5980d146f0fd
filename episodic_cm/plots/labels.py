"""The text of a heatmap: class names, group names and the numbers in the cells."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from episodic_cm.core.text import display_width, one_line, rounded
from episodic_cm.core.types import Array
from episodic_cm.plots.fonts import escape
from episodic_cm.plots.layout import MAX_NAME_WIDTH, thinned
from episodic_cm.plots.view import OTHER, View

_CHAR_WIDTH = 0.66  # in font sizes; a little more than a digit
_GROUP_SIZE = 9
_NARROW = {"<0.01": "<.01", ">0.99": ">.99"}  # as wide as any other rate


def class_labels(view: View) -> list[str]:
    """Return the name of each column. The rows have the same, without "other"."""
    names = view.run.classes.names
    labels = [one_line(names[i], MAX_NAME_WIDTH) for i in view.positions]
    return [*labels, OTHER] if view.has_other else labels


def cell_texts(view: View) -> dict[tuple[int, int], str]:
    """Return the number of each cell that has data."""
    texts = {}
    for row, column in np.argwhere(~np.isnan(view.values)).tolist():
        count = view.counts[row, column]
        text = rounded(view.values[row, column], 2) if view.by and count else str(count)
        texts[row, column] = _NARROW.get(text, text)
    return texts


def text_width(texts: list[str], size: float) -> float:
    """Estimate the width of the longest text, in points."""
    return max(map(display_width, texts), default=1) * _CHAR_WIDTH * size


def label_classes(ax: Axes, view: View, cell: Array, style: dict[str, Any]) -> bool:
    """Name the classes, or else their groups. Return whether it was the classes.

    `cell` is the width and height of a cell, in points.
    """
    labels = class_labels(view)
    shown, size = thinned(len(view), cell.min(), largest=10)
    if shown.step > 1 and view.blocks:
        label_groups(ax, view, cell, style, rows=True)
        return False
    columns = list(shown)
    if view.has_other:
        columns = [i for i in shown if i + shown.step <= len(view)] + [len(view)]
    turn: dict[str, Any] = {"rotation": 0, "ha": "center", "rotation_mode": "default"}
    if text_width(labels, size) + 2 > cell[0] * shown.step:
        turn["rotation"] = 90
        if cell[0] > 2 * size:
            turn = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.tick_params(labelsize=size, length=2 * (shown.step > 1), pad=3)
    ax.tick_params(labelfontfamily=style["fontfamily"])
    for axis, places, extra in (
        (ax.xaxis, columns, turn),
        (ax.yaxis, list(shown), {"rotation": 0, "va": "center"}),
    ):
        names = [escape(labels[i]) for i in places]
        axis.set_ticks(np.add(places, 0.5), names, **style, **extra)
    return True


def label_groups(
    ax: Any, view: View, cell: Array, style: dict[str, Any], *, rows: bool
) -> float:
    """Name the groups that have room, along the columns and maybe the rows.

    Returns the height of the labels along the columns, in points.
    """
    line = 1.2 * _GROUP_SIZE
    name_at: dict[float, str] = {}
    for group, start, stop in sorted(view.blocks, key=lambda b: b[1] - b[2]):
        centre = (start + stop) / 2
        if all(abs(centre - other) * cell.min() >= line for other in name_at):
            name_at[centre] = one_line(group, MAX_NAME_WIDTH)
    centres = sorted(name_at)
    widths = np.array([text_width([name_at[c]], _GROUP_SIZE) for c in centres])
    level = (np.diff(centres) * cell[0] >= (widths[1:] + widths[:-1]) / 2).all()
    names = [escape(name_at[centre]) for centre in centres]
    ax.tick_params(labelsize=_GROUP_SIZE, length=0, labelfontfamily=style["fontfamily"])
    ax.set_xticks(centres, names, rotation=0 if level else 90, **style)
    if rows:
        ax.set_yticks(centres, names, rotation=0, va="center", **style)
    return line if level else float(widths.max())


def write_numbers(
    ax: Axes, texts: dict[tuple[int, int], str], colors: Array, cell: Array
) -> None:
    """Write each number in black or white, whichever stands out from its cell."""
    size = min(11, 0.7 * cell[1], 0.9 * cell[0] / text_width([*texts.values()], 1))
    linear = ((colors[..., :3] + 0.055) / 1.055) ** 2.4
    luminance = linear @ [0.2126, 0.7152, 0.0722]
    for (row, column), text in texts.items():
        # At 0.179, black and white have the same contrast ratio.
        color = "white" if luminance[row, column] < 0.179 else "black"
        if text in ("0", "<.01") and luminance[row, column] > 0.9:
            color = "#707070"  # paler, so that the larger errors catch the eye
        ax.text(
            column + 0.5,
            row + 0.5,
            text,
            color=color,
            fontsize=size,
            ha="center",
            va="center_baseline",
            usetex=False,
            in_layout=False,
        )
