"""The names of a heatmap's classes and groups."""

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from episodic_cm.core import Array
from episodic_cm.core.text import one_line, printable
from episodic_cm.plots.layout import thinned
from episodic_cm.plots.names import RowNames, fit_names
from episodic_cm.plots.typography import LINE, Typography, escape
from episodic_cm.plots.view import OTHER, View

# The shares of a plot's room that the names of its rows and columns may take.
_ROW_SHARE, _COLUMN_SHARE = 0.42, 0.3
_FEWEST_NUMBERED = 12  # characters; shorter names are hardly longer than a number


class Plan(NamedTuple):
    """How a heatmap's classes are named, and the points that its cells then have."""

    rows: RowNames
    columns: list[str]
    cell: Array


def class_names(view: View) -> list[str]:
    """Return the name of each row."""
    return [printable(view.run.classes.distinct_names[i]) for i in view.positions]


def plan_names(
    view: View, font: Typography, room: Array, others: Array, liked: Array
) -> Plan:
    """Fit the names into `room`, of which other labels take some points each way.

    `liked` is the size of a cell where the room sets no limit. Otherwise it is the
    least that its number needs.
    """
    names, (count, across) = class_names(view), view.values.shape
    tallest = _COLUMN_SHARE * room.min()
    columns = [one_line(name, 48) for name in names]
    numbered = len(set(columns)) < count or (
        max(map(len, names)) >= _FEWEST_NUMBERED
        and font.width(names, font.smallest) > tallest
    )
    if numbered:
        columns = [str(row + 1) for row in range(count)]
        names = [f"{n}. {name}" for n, name in zip(columns, names, strict=True)]
    parts, free = [[name] for name in names], room - others
    if room[0] == math.inf:
        return Plan(fit_names(parts, font, math.inf, liked[1]), columns, liked)

    def plan(widest: float, pitch: float) -> Plan:
        rows = fit_names(parts, font, widest, max(pitch, 0.01))
        width = max(free[0] - rows.width, 0.2 * room[0]) / across
        if room[1] == math.inf:  # square cells, unless the names need taller ones
            pitch = max(min(width, 72), (rows.height + 1) / rows.shown.step)
        return Plan(rows, columns, np.array([width, pitch]))

    pitch = 1.1 * room[0] / count
    if room[1] < math.inf:
        pitch = (free[1] - min(font.width(columns, font.tick), tallest)) / count
    best = plan(_ROW_SHARE * room[0], pitch)
    # A column's name must fit its width, and thinned rows need not be tall.
    if best.rows.shown.step > 1 or (
        best.cell[0] < 1.1 * best.rows.size and not numbered
    ):
        return plan(_ROW_SHARE * room[0], min(pitch, best.cell[0]))
    if best.cell[0] < liked[0]:  # smaller names may leave room for the numbers
        tight = plan(free[0] - (liked[0] + 0.5) * across, pitch)
        is_whole = [" ".join(label.split()) for label in tight.rows.labels] == names
        if is_whole and tight.cell[0] >= liked[0]:
            return tight
    return best


def label_classes(
    ax: Axes, view: View, plan: Plan, font: Typography, room: Array
) -> None:
    """Name the rows and the columns."""
    rows, width = plan.rows, plan.cell[0]
    labels = [*plan.columns, OTHER] if view.has_other else plan.columns
    tallest = _COLUMN_SHARE * room.min()
    natural = font.width(plan.columns, 1)
    size = min(rows.size, tallest / max(natural, 1))
    if rows.shown.step == 1:
        size = min(size, width / 1.1)
    size = max(font.smallest, math.floor(2 * size) / 2)
    shown = thinned(len(view), width, 1.1 * size)
    step, columns = shown.step, list(shown)
    if view.has_other:
        columns = [i for i in shown if i + step <= len(view)] + [len(view)]
    turn: dict[str, Any] = {"rotation": 0, "ha": "center"}
    if natural * size + 1 > width * step:
        turn["rotation"] = 90
        if width > 2 * size:
            turn = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.tick_params(
        length=2 * (max(step, rows.shown.step) > 1),
        pad=3,
        labelfontfamily=font.families,
    )
    ax.tick_params(axis="x", labelsize=size)
    ax.tick_params(axis="y", labelsize=rows.size)
    texts = [escape(labels[i]) for i in columns]
    ax.set_xticks(np.add(columns, 0.5), texts, usetex=False, **turn)
    if (
        view.has_other
        and not turn["rotation"]
        and font.width([OTHER], size) + 1 > width
    ):
        ax.get_xticklabels()[-1].set_rotation(90)
    texts = [escape(label) for label in rows.labels]
    ax.set_yticks(np.add(rows.shown, 0.5), texts, rotation=0, va="center", usetex=False)


def label_groups(
    ax: Any, view: View, cell: Array, font: Typography, room: Array, *, rows: bool
) -> float:
    """Name the groups that have room, along the columns and maybe the rows.

    Returns the height of the labels along the columns, in points.
    """
    size = min(font.tick, max(font.smallest, 0.9 * font.tick))
    longest = int(min(48, 0.6 * _COLUMN_SHARE * room.min() / (0.55 * size) + 2))
    name_at: dict[float, str] = {}
    for group, start, stop in sorted(view.blocks, key=lambda b: b[1] - b[2]):
        centre = (start + stop) / 2
        if all(abs(centre - other) * cell.min() >= LINE * size for other in name_at):
            name_at[centre] = one_line(group, longest)
    centres = sorted(name_at)
    widths = np.array([font.width([name_at[centre]], size) + 4 for centre in centres])
    level = (np.diff(centres) * cell[0] >= (widths[1:] + widths[:-1]) / 2).all()
    names = [escape(name_at[centre]) for centre in centres]
    ax.tick_params(labelsize=size, length=0, pad=3, labelfontfamily=font.families)
    ax.set_xticks(centres, names, rotation=0 if level else 90, usetex=False)
    if rows:
        ax.set_yticks(centres, names, rotation=0, va="center", usetex=False)
    return LINE * size if level else float(widths.max())
