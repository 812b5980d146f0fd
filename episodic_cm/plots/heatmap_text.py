"""The names and numbers of a heatmap, and the size of cell that they leave or need."""

import math
from collections.abc import Iterable, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Text

from episodic_cm.core import Array
from episodic_cm.core.text import one_line, printable, printable_lines, rounded
from episodic_cm.inputs.arrays import as_switch
from episodic_cm.plots.figure import DPI
from episodic_cm.plots.typography import (
    LINE,
    NAME_SPACING,
    Names,
    Typography,
    cut_names,
    escape,
    thinned,
    whole_names,
)
from episodic_cm.plots.view import CROWDED, FEW_CLASSES, MANY_CLASSES, View

# The shares of a plot's room that the names of its rows and columns may take.
_ROW_SHARE, _COLUMN_SHARE = 0.45, 0.3
_FEWEST_NUMBERED = 12  # characters; shorter names are hardly longer than a number
_NARROW = {"<0.01": "<.01", ">0.99": ">.99"}  # as wide as any other rate
_NEAR_ZERO = "0", "<.01"


class Plan(NamedTuple):
    """How a heatmap's classes are named, and the points that its cells then have."""

    rows: Names
    columns: list[str]
    cell: Array
    has_bar: bool = True


def _cell_texts(view: View, fmt: str | None) -> Array:
    """Return the number of each cell, or "" where it has no data."""
    texts = np.full(view.values.shape, "", object)
    for row, column in np.argwhere(~np.isnan(view.values)).tolist():
        count, value = view.counts[row, column], view.values[row, column]
        if fmt is not None:
            text = _formatted(float(value) if view.by else int(count), fmt)
        elif view.is_difference:
            text = f"{value:+.2f}".replace("0.", ".").replace("-", "−")
            text = text if round(value, 2) else "0"
        else:
            text = rounded(value, 2) if view.by and count else str(count)
        texts[row, column] = _NARROW.get(text, text)
    return texts


def _formatted(value: Any, fmt: str) -> str:
    """Format the number of a cell."""
    try:
        return format(value, fmt)
    except (TypeError, ValueError):
        is_count = isinstance(value, int)
        kind = "counts, such as ',d'" if is_count else "rates, such as '.0%'"
        raise ValueError(f"fmt must be a format for {kind}, not {fmt!r}") from None


def number_ems(texts: Array | None, font: Typography) -> float:
    """Return the width that a cell needs for its number, in font sizes."""
    return 0 if texts is None else 1.04 * font.width(set(texts.flat), 10) / 10


def most_lines(texts: Iterable[str] | Array | None) -> int:
    """Return the lines of the tallest of some texts, or 0 if there are none."""
    if texts is None:
        return 0
    return max((t.count("\n") + 1 for t in np.asarray(texts, object).flat), default=0)


def plan_names(
    view: View,
    rows: list[str],
    columns: list[str],
    font: Typography,
    room: Array,
    others: Array,
    bar: float,
    bar_may_go: bool,
    ems: float,
) -> Plan:
    """Share out `room`, of which headings take `others` and the colour bar `bar`.

    `ems` is the width of the numbers.
    """
    count, across = view.values.shape
    whole = columns
    columns = ["\n".join(one_line(part, 48) for part in n.split("\n")) for n in whole]
    tallest = _COLUMN_SHARE * room.min()
    is_long = max(map(len, whole)) >= _FEWEST_NUMBERED
    is_crowded = is_long and font.width(columns, font.smallest) > tallest
    is_numbered = rows == whole and (is_crowded or len(set(columns)) < len(set(whole)))
    if is_numbered:
        columns = [str(row + 1) for row in range(count)]
        rows = [f"{n}.\u00a0{name}" for n, name in zip(columns, rows, strict=True)]
    names = [[name] for name in rows]
    forms = list(whole_names(names, font)) if count <= MANY_CLASSES else []

    if room[0] == math.inf:
        cell = _free_cell(count, font, ems)
        fitting = (form for form in forms if form.height <= cell[1])
        found = next(fitting, None) or cut_names(names, font, math.inf, cell[1])
        return Plan(found, columns, cell)

    pitch = (room[1] - others[1] - min(font.width(columns, font.tick), tallest)) / count

    def plan(form: Names, *, has_bar: bool = True, is_square: bool = True) -> Plan:
        free = room[0] - others[0] - bar * has_bar - form.width
        width = max(free, 0.2 * room[0]) / across
        height = width if is_square else max(width, form.height)
        cell = np.array([width, height if pitch == math.inf else max(pitch, 0.01)])
        return Plan(form, columns, cell, has_bar)

    # Whole names come first, then the numbers, square cells, and the size of the type.
    forms = [form for form in forms if form.width <= _ROW_SHARE * room[0]]
    wishes = [
        (ems, True, True),
        (ems, not bar_may_go, True),
        (0, True, True),
        (0, True, False),
    ]
    for needed, has_bar, is_square in wishes:
        plans = [plan(f, has_bar=has_bar, is_square=is_square) for f in forms]
        plans = [
            each
            for each in plans
            if each.cell[1] >= each.rows.height
            and each.cell[0] >= needed * each.rows.size
            and (is_square or each.cell[1] <= 1.1 * room[0] / count)
        ]
        if plans:
            return plans[0]
    widest, most = 0.9 * _ROW_SHARE * room[0], min(pitch, 1.1 * room[0] / count)
    cut = cut_names(names, font, widest, most)
    if cut.shown.step == 1:
        return plan(cut, is_square=False)
    if is_numbered and not view.blocks:  # a few cut names are not worth their room
        names = [[number] for number in columns]
        cut = cut_names(names, font, widest, most)
    return plan(cut_names(names, font, widest, plan(cut).cell[1]))


def _free_cell(count: int, font: Typography, ems: float) -> Array:
    """Return the points of a cell in a figure that may grow: whole pixels each way."""
    if ems or count <= FEW_CLASSES:
        inches = np.clip(4.5 / count, 0.34, 0.9) * max(1, font.tick / 10)
    else:
        inches = max(6.5 / count, 0.08) if count <= MANY_CLASSES else 8.5 / count
    sides = np.array([max(inches, 7 * ems / 72), inches])
    return np.asarray(np.maximum(np.round(sides * DPI), 1) * 72 / DPI)


def _label_classes(
    ax: Axes, view: View, plan: Plan, font: Typography, room: Array
) -> None:
    """Name the rows and the columns."""
    rows, width = plan.rows, plan.cell[0]
    natural = font.width(plan.columns, 1)
    thickness = 1.1 * most_lines(
        plan.columns
    )  # of a name that is turned, in font sizes
    size = min(rows.size, _COLUMN_SHARE * room.min() / max(natural, 1))
    if rows.shown.step == 1:
        size = min(size, width / thickness)
    size = max(font.smallest, math.floor(2 * size) / 2)
    step = thinned(len(view), width, thickness * size).step
    last = len(view) - step + 1 if view.extra_columns else len(view)
    name_at = {column: plan.columns[column] for column in range(0, last, step)}
    name_at |= dict(enumerate(view.extra_columns, len(view)))
    turn: dict[str, Any] = {"rotation": 0, "ha": "center"}
    if natural * size + 1 > width * step:
        turn["rotation"] = 90
        if (
            width > 1.8 * thickness * size
        ):  # anchored so that plt.xticks(rotation=90) centres them
            turn = {"rotation": 45, "ha": "right", "va": "center"}
            turn["rotation_mode"] = "anchor"
    has_marks = max(step, rows.shown.step) > 1  # only where some names are left out
    ax.tick_params(left=has_marks, bottom=has_marks, length=2 * has_marks, pad=3)
    ax.tick_params(labelfontfamily=font.families, labelsize=rows.size)
    ax.tick_params(
        axis="x", labelsize=size, pad=3 + size / 3 * (turn["rotation"] == 45)
    )
    texts = list(map(escape, name_at.values()))
    ax.set_xticks(np.add(list(name_at), 0.5), texts, usetex=False, **turn)
    if turn["rotation"] == 45:  # if moved to the top, they must rise from there
        for tick in ax.xaxis.get_major_ticks():
            tick.label2.set_horizontalalignment("left")
    if view.extra_columns and not turn["rotation"]:
        for label in ax.get_xticklabels()[-len(view.extra_columns) :]:
            label.set_rotation(90 * (font.width([label.get_text()], size) + 1 > width))
    ax.set_yticks(
        np.add(rows.shown, 0.5),
        list(map(escape, rows.labels)),
        rotation=0,
        va="center",
        linespacing=NAME_SPACING,
        usetex=False,
    )


def _label_groups(
    ax: Any, view: View, cell: Array, font: Typography, room: Array, *, rows: bool
) -> None:
    """Name the groups that have room, along the columns and maybe the rows."""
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


def choose_numbers(
    view: View, annot: Any, fmt: str | None
) -> tuple[Array | None, bool]:
    """Return the text of each cell, if any, and whether the caller asked for it."""
    wanted = True if np.ndim(annot) else as_switch(annot, "annotate")
    if wanted and len(view) > MANY_CLASSES:
        raise ValueError(
            f"annotate=True fits at most {MANY_CLASSES} classes, not {len(view):,}; "
            "zoom in with top= or classes="
        )
    if wanted is False or (wanted is None and len(view) > FEW_CLASSES):
        return None, False
    if np.ndim(annot):
        texts = np.full(view.values.shape, "", object)
        for cell, value in np.ndenumerate(view.in_order(annot, "annot", 2)):
            usual = ".2g" if isinstance(value, float) else ""
            texts[cell] = printable_lines(
                _formatted(value, usual if fmt is None else fmt)
            )
        return texts, True
    texts = _cell_texts(view, fmt)
    if wanted is None and len(view) > CROWDED:
        errors = np.nan_to_num(np.abs(view.errors))
        is_minor = errors <= np.sort(errors, axis=None)[-2 * len(view) - 1]
        is_minor |= np.isin(texts, _NEAR_ZERO)
        np.fill_diagonal(is_minor, False)
        texts[is_minor] = ""
    return texts, bool(wanted)


def tick_names(
    view: View, keywords: dict[str, Any], name: str
) -> tuple[list[str], int | None]:
    """Return the names along an axis, and which of them to show if not our choice."""
    given = keywords.pop(name, "auto")
    names = [printable(view.run.classes.distinct_names[i]) for i in view.positions]
    if isinstance(given, str) and given == "auto":
        return names, None
    if not isinstance(given, Sized):
        return names if given else [""] * len(names), int(given)
    if not len(given):
        return [""] * len(names), 0
    return [printable_lines(str(each)) for each in view.in_order(given, name, 1)], None


def label_every(axis: Any, step: int | None, names: list[str]) -> None:
    """Name every nth class, or none, as seaborn does for a number or a boolean."""
    if step is None:
        return
    places = np.arange(0, len(names), step) if step else np.arange(0)
    if len(places) != len(axis.get_ticklocs()) or not step:
        axis.set_ticks(places + 0.5, [escape(names[i]) for i in places])


def finish_numbers(
    texts: Sequence[Text], view: View, fills: Array, asked: dict[str, Any]
) -> None:
    """Make the numbers stand out from their `fills`, not all of which seaborn sees."""
    luminance = ((fills[..., :3] + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]
    for text in texts:
        column, row = map(int, text.get_position())
        if not text.get_text():
            text.remove()
            continue
        if view.tentative[row, column] and "bbox" not in asked:  # clear of the hatch
            text.set_bbox(
                {"fc": fills[row, column], "lw": 0, "boxstyle": "square,pad=0.1"}
            )
        if "color" in asked:
            continue
        if text.get_text() in _NEAR_ZERO and luminance[row, column] > 0.9:
            text.set_color("#707070")  # paler, so that larger errors catch the eye
        else:  # at 0.179, black and white have the same contrast ratio
            text.set_color("white" if luminance[row, column] < 0.179 else "black")


def label(ax: Axes, view: View, plan: Plan, font: Typography, room: Array) -> None:
    """Name the classes, or their groups, or both."""
    if plan.rows.shown.step > 1 and view.blocks:
        _label_groups(ax, view, plan.cell, font, room, rows=True)
        return
    _label_classes(ax, view, plan, font, room)
    if view.blocks:
        top = ax.secondary_xaxis("top")
        top.spines["top"].set_visible(False)
        _label_groups(top, view, plan.cell, font, room, rows=False)


def points_of_headings(
    view: View, headings: list[str], font: Typography, room: Array
) -> Array:
    """Estimate what all but names, cells and colour bar take, across and down."""
    axis_label = font.label + 7
    title_lines = font.wrap(headings[0], font.title, room[0]).count("\n") + 1
    down = axis_label + title_lines * LINE * font.title + 9
    down += 2 * font.key * (np.isnan(view.values) | view.tentative).any()
    down += 3 * font.tick * bool(view.blocks)
    return np.array([axis_label if headings[2] else 4, down])
