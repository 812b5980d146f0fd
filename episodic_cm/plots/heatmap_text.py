"""Write the names and the numbers of a static heatmap, as its layout has them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.text import Text

from episodic_cm.core import Array
from episodic_cm.core.text import one_line
from episodic_cm.plots.heatmap_content import NEAR_ZERO, Content
from episodic_cm.plots.heatmap_layout import Layout, most_lines, room_for_column_names
from episodic_cm.plots.typography import (
    LINE,
    LONGEST_NAME,
    NAME_SPACING,
    escape,
    thinned,
)
from episodic_cm.plots.view import View

_PALE_TEXT = "#707070"
_EQUAL_CONTRAST = 0.179  # the luminance on which black and white stand out alike


def label_axes(ax: Axes, content: Content, layout: Layout) -> None:
    """Name the classes, or their groups, or both."""
    view = content.view
    if view.blocks and layout.row_names.shown.step > 1:  # too many classes to name
        _label_groups(ax, view, layout, rows_too=True)
    else:
        _label_classes(ax, view, layout)
        if view.blocks:
            top = ax.secondary_xaxis("top")
            top.spines["top"].set_visible(False)
            _label_groups(top, view, layout, rows_too=False)
    _label_every(ax.yaxis, content.rows.step, content.rows.names)
    columns = [*content.columns.names, *view.extra_columns]
    _label_every(ax.xaxis, content.columns.step, columns)


def _label_classes(ax: Axes, view: View, layout: Layout) -> None:
    rows = layout.row_names
    size, step = _size_and_step_of_columns(layout)
    has_marks = max(step, rows.shown.step) > 1  # only where some names are left out
    ax.tick_params(left=has_marks, bottom=has_marks, length=2 * has_marks, pad=3)
    ax.tick_params(labelfontfamily=layout.font.families, labelsize=rows.size)
    _label_columns(ax, view, layout, size, step)
    ax.set_yticks(
        np.add(rows.shown, 0.5),
        list(map(escape, rows.labels)),
        rotation=0,
        va="center",
        linespacing=NAME_SPACING,
        usetex=False,
    )


def _thickness(names: list[str]) -> float:
    """Return the ems that a name takes across when it is turned upright."""
    return 1.1 * most_lines(names)


def _size_and_step_of_columns(layout: Layout) -> tuple[float, int]:
    """Return the font size of the columns' names, and every how many one is named."""
    names, font, width = layout.column_names, layout.font, layout.cell.width
    by_length = room_for_column_names(layout.room) / max(font.width(names, 1), 1)
    size = min(layout.row_names.size, by_length)
    if layout.row_names.shown.step == 1:  # then try to name every column too
        size = min(size, width / _thickness(names))
    size = max(font.smallest, math.floor(2 * size) / 2)
    return size, thinned(len(names), width, _thickness(names) * size).step


def _label_columns(
    ax: Axes, view: View, layout: Layout, size: float, step: int
) -> None:
    """Write the names level if they fit so, or else slanted, or else upright."""
    names, font, width = layout.column_names, layout.font, layout.cell.width
    # The last name keeps its distance from those of the extra columns.
    stop = len(view) - step + 1 if view.extra_columns else len(view)
    name_at = {column: names[column] for column in range(0, stop, step)}
    name_at |= dict(enumerate(view.extra_columns, len(view)))

    is_level = font.width(names, 1) * size + 1 <= width * step
    is_slanted = not is_level and width > 1.8 * _thickness(names) * size
    turn: dict[str, Any] = {"rotation": 0 if is_level else 90, "ha": "center"}
    if is_slanted:  # anchored so that a later plt.xticks(rotation=90) centres them
        turn = {
            "rotation": 45,
            "ha": "right",
            "va": "center",
            "rotation_mode": "anchor",
        }
    ax.tick_params(axis="x", labelsize=size, pad=3 + size / 3 if is_slanted else 3)
    texts = list(map(escape, name_at.values()))
    ax.set_xticks(np.add(list(name_at), 0.5), texts, usetex=False, **turn)

    if is_slanted:  # if the user moves them to the top, they must rise from there
        for tick in ax.xaxis.get_major_ticks():
            tick.label2.set_horizontalalignment("left")
    if is_level and view.extra_columns:  # whose names may be the only long ones
        for label in ax.get_xticklabels()[-len(view.extra_columns) :]:
            is_too_wide = font.width([label.get_text()], size) + 1 > width
            label.set_rotation(90 if is_too_wide else 0)


def _label_groups(ax: Any, view: View, layout: Layout, *, rows_too: bool) -> None:
    """Name the groups that have room, along the columns and maybe the rows."""
    font, cell = layout.font, layout.cell
    size = min(font.tick, max(font.smallest, 0.9 * font.tick))
    points, character = 0.6 * room_for_column_names(layout.room), 0.55 * size
    longest = int(min(LONGEST_NAME, points / character + 2))
    # The largest groups get their names first, and the others where there is a gap.
    name_at: dict[float, str] = {}
    for block in sorted(view.blocks, key=lambda block: block.start - block.stop):
        centre = (block.start + block.stop) / 2
        if all(abs(centre - other) * min(cell) >= LINE * size for other in name_at):
            name_at[centre] = one_line(block.name, longest)

    centres = sorted(name_at)
    widths = np.array([font.width([name_at[centre]], size) + 4 for centre in centres])
    is_level = (np.diff(centres) * cell.width >= (widths[1:] + widths[:-1]) / 2).all()
    names = [escape(name_at[centre]) for centre in centres]
    ax.tick_params(labelsize=size, length=0, pad=3, labelfontfamily=font.families)
    ax.set_xticks(centres, names, rotation=0 if is_level else 90, usetex=False)
    if rows_too:
        ax.set_yticks(centres, names, rotation=0, va="center", usetex=False)


def _label_every(axis: Any, step: int | None, names: list[str]) -> None:
    """Name every nth class, or none, as seaborn does for a number or a boolean."""
    if step is None:
        return
    places = np.arange(0, len(names), step) if step else np.arange(0)
    if len(places) != len(axis.get_ticklocs()) or not step:
        axis.set_ticks(places + 0.5, [escape(names[i]) for i in places])


def number_keywords(content: Content, layout: Layout) -> dict[str, Any]:
    """Return seaborn's keywords on the numbers, where the caller's win over ours."""
    if layout.numbers is None:
        return {}
    ours = layout.font.at(layout.number_size)
    ours |= {"va": "center_baseline", "in_layout": False}
    asked = _asked_font(content)
    # seaborn passes the alignments under their short names, and both would clash.
    for long, short in ("verticalalignment", "va"), ("horizontalalignment", "ha"):
        if long in asked:
            ours[short] = asked.pop(long)
    if "fontproperties" in asked:  # which our size and family would undo
        del ours["fontsize"], ours["fontfamily"]
    texts = np.vectorize(escape, [object])(layout.numbers)
    return {"annot": texts, "fmt": "", "annot_kws": ours | asked}


def _asked_font(content: Content) -> dict[str, Any]:
    """Return the caller's `annot_kws` under their full names, with any `fontdict`."""
    asked = dict(content.keywords.get("annot_kws", {}))
    fontdict = asked.pop("fontdict", None) or {}
    return normalize_kwargs(fontdict, Text) | normalize_kwargs(asked, Text)


def finish_numbers(texts: Sequence[Text], content: Content, fills: Array) -> None:
    """Make the numbers stand out from their `fills`, not all of which seaborn sees."""
    asked = _asked_font(content)
    # The relative luminance of WCAG 2, less its special case near black.
    luminance = ((fills[..., :3] + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]
    for text in texts:
        column, row = map(int, text.get_position())
        if not text.get_text():
            text.remove()
            continue
        if content.view.tentative[row, column] and "bbox" not in asked:
            # A patch of the cell's colour keeps the number clear of the hatch.
            patch = {"fc": fills[row, column], "lw": 0, "boxstyle": "square,pad=0.1"}
            text.set_bbox(patch)
        if "color" not in asked:
            text.set_color(_color_of_number(text.get_text(), luminance[row, column]))


def _color_of_number(number: str, luminance: float) -> str:
    if number in NEAR_ZERO and luminance > 0.9:
        return _PALE_TEXT  # so that larger errors catch the eye
    return "white" if luminance < _EQUAL_CONTRAST else "black"
