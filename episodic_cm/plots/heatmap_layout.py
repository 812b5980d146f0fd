"""Plan a static heatmap: share out its room among names, cells and colour bar.

Nothing is drawn here. Lengths are in points, and an em is one font size. Across, the
room holds the y label, the rows' names, the cells and the colour bar. Down, it holds
the title, any groups' names, the cells, the columns' names, the x label and a legend.

A *number* is the value that is written in a cell. An *index* is a row's place, from 1.
The constants without a name are estimates of paddings and sizes, and can be tuned.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.text import one_line
from episodic_cm.plots.figure import DPI, Size
from episodic_cm.plots.heatmap_content import BAR_KEYWORDS, Content
from episodic_cm.plots.typography import (
    LINE,
    LONGEST_NAME,
    Names,
    Typography,
    cut_names,
    whole_names,
)
from episodic_cm.plots.view import FEW_CLASSES, HANDFUL, MANY_CLASSES

# Shares of a room whose size is fixed. A figure that may grow has no such limits.
_ROW_NAMES_SHARE = 0.45  # the most of its width that the rows' names take
_CUT_NAMES_SHARE = 0.9 * _ROW_NAMES_SHARE  # less, as their width is only estimated
_COLUMN_NAMES_SHARE = 0.3  # the same for the columns' names, of its shorter side
_LEAST_CELLS_SHARE = 0.2  # of its width, however much the rest needs
_TALLEST_MATRIX = 1.1  # times its width, where rows stretch to hold their names
_FEWEST_FOR_INDEX = 12  # characters; shorter names are hardly longer than a number
VISIBLE_POINTS = 2.5  # a smaller cell is lost once the figure is on a page


@dataclass(frozen=True, eq=False)
class Layout:
    """All that was decided about a heatmap, for `heatmap.draw` to paint."""

    font: Typography
    room: Size  # for the plot with all its labels
    is_own_figure: bool  # or else it is drawn on the user's Axes
    cell: Size
    matrix: Size  # of all cells together
    row_names: Names
    column_names: list[str]
    has_bar: bool
    numbers: Array | None  # None if they do not fit and were not asked for
    number_size: float
    enlarges_errors: bool  # because the cells are too small to see


class _NumberSize(NamedTuple):
    """The size of the largest number of a cell."""

    ems: float  # across
    lines: int


class _Arrangement(NamedTuple):
    """One way to share out the room."""

    row_names: Names
    cell: Size
    has_bar: bool = True


class _Wish(NamedTuple):
    """What an arrangement should have, besides whole names."""

    fits_numbers: bool
    has_bar: bool
    has_square_cells: bool


@dataclass(frozen=True)
class _Budget:
    """The room of a figure whose width is fixed, and what must go into it."""

    room: Size
    rows: int
    columns: int
    ylabel_width: float
    bar_width: float
    row_height: float  # what the room's height leaves for a row; may be infinite

    @property
    def has_fixed_height(self) -> bool:
        return self.room.height < math.inf

    @property
    def tallest_row(self) -> float:
        return _TALLEST_MATRIX * self.room.width / self.rows

    def arrange(
        self, row_names: Names, *, has_bar: bool = True, has_square_cells: bool = True
    ) -> _Arrangement:
        """Give the cells what some names and the colour bar leave."""
        bar_width = self.bar_width if has_bar else 0
        free = self.room.width - self.ylabel_width - bar_width - row_names.width
        width = max(free, _LEAST_CELLS_SHARE * self.room.width) / self.columns
        if self.has_fixed_height:  # which the cells fill, as in seaborn
            height = max(self.row_height, 0.01)
        else:
            height = width if has_square_cells else max(width, row_names.height)
        return _Arrangement(row_names, Size(width, height), has_bar)


def plan_layout(
    content: Content, font: Typography, room: Size, *, is_own_figure: bool
) -> Layout:
    """Decide what fits, and how large everything is."""
    view = content.view
    number = _size_of_number(content.numbers, font)
    number_ems = max(number.ems, 1.3 * number.lines)  # of a square cell that holds it
    rows, columns, has_indices = _names_of_axes(content, font, room)
    names = [[name] for name in rows]
    uncut = list(whole_names(names, font)) if len(view) <= MANY_CLASSES else []

    if room.width == math.inf:
        chosen = _arrange_freely(uncut, names, font, number_ems)
    else:
        budget = _budget(content, columns, font, room)
        wishes = _wishes(content, is_own_figure)
        indices_alone = columns if has_indices and not view.blocks else None
        with_whole = _arrange_whole_names(uncut, budget, wishes, number_ems)
        chosen = with_whole or _arrange_cut_names(names, indices_alone, budget, font)

    cell = chosen.cell
    largest = _largest_type(number, cell, font)
    keeps_numbers = largest >= font.smallest or content.numbers_are_asked_for
    with_air = 0.85 * largest
    if with_air < font.smallest:  # to be legible matters more than air
        with_air = min(largest, font.smallest)
    return Layout(
        font=font,
        room=room,
        is_own_figure=is_own_figure,
        cell=cell,
        matrix=Size(cell.width * view.values.shape[1], cell.height * len(view)),
        row_names=chosen.row_names,
        column_names=columns,
        has_bar=chosen.has_bar,
        numbers=content.numbers if keeps_numbers else None,
        number_size=math.floor(10 * with_air) / 10,
        enlarges_errors=min(cell) < VISIBLE_POINTS and not view.is_difference,
    )


def room_for_column_names(room: Size) -> float:
    """Return the points that the name of a column may be long."""
    return _COLUMN_NAMES_SHARE * min(room)


def most_lines(texts: Iterable[str]) -> int:
    """Return the lines of the tallest of some texts."""
    return max((text.count("\n") + 1 for text in texts), default=0)


def _size_of_number(numbers: Array | None, font: Typography) -> _NumberSize:
    if numbers is None:
        return _NumberSize(0, 0)
    texts = set(numbers.flat)
    return _NumberSize(1.04 * font.width(texts, 10) / 10, most_lines(texts))


def _largest_type(number: _NumberSize, cell: Size, font: Typography) -> float:
    """Return the font size at which the numbers just fit their cells."""
    by_height = 0.8 * cell.height / max(number.lines, 1)
    by_width = cell.width / max(number.ems, 1)
    return min(1.1 * font.tick, by_height, by_width)


def _names_of_axes(
    content: Content, font: Typography, room: Size
) -> tuple[list[str], list[str], bool]:
    """Return the rows' names, the columns' names, and whether those are indices.

    Where long names do not fit under the columns, each row's name follows its index,
    and each column shows the index alone.
    """
    rows, whole = content.rows.names, content.columns.names
    columns = [
        "\n".join(one_line(line, LONGEST_NAME) for line in name.split("\n"))
        for name in whole
    ]
    is_long = max(map(len, whole)) >= _FEWEST_FOR_INDEX
    fits = font.width(columns, font.smallest) <= room_for_column_names(room)
    are_cut_alike = len(set(columns)) < len(set(whole))
    if rows != whole or not ((is_long and not fits) or are_cut_alike):
        return rows, columns, False
    indices = [str(row + 1) for row in range(len(rows))]
    indexed = [f"{n}.\u00a0{name}" for n, name in zip(indices, rows, strict=True)]
    return indexed, indices, True


def _arrange_freely(
    uncut: list[Names], names: list[list[str]], font: Typography, number_ems: float
) -> _Arrangement:
    """Choose the cells first, in a figure that may grow, and then names to suit."""
    count = len(names)
    if number_ems or count <= FEW_CLASSES:
        inches = np.clip(4.5 / count, 0.34, 0.9) * max(1, font.tick / 10)
    else:
        inches = max(6.5 / count, 0.08) if count <= MANY_CLASSES else 8.5 / count
    for_number = 7 * number_ems / 72  # inches, in type of 7 points
    # Whole pixels each way, or the cells would differ in size.
    pixels = np.round(np.array([max(inches, for_number), inches]) * DPI)
    cell = Size(*(np.maximum(pixels, 1) * 72 / DPI))
    fitting = (form for form in uncut if form.height <= cell.height)
    row_names = next(fitting, None) or cut_names(names, font, math.inf, cell.height)
    return _Arrangement(row_names, cell)


def _budget(
    content: Content, columns: list[str], font: Typography, room: Size
) -> _Budget:
    """Estimate what all but the cells and the rows' names take."""
    view, headings = content.view, content.headings
    axis_label = font.label + 7  # with its padding
    title_lines = font.wrap(headings.title, font.title, room.width).count("\n") + 1
    has_legend = (np.isnan(view.values) | view.tentative).any()
    taken = axis_label + title_lines * LINE * font.title + 9  # and the title's pad
    taken += 2 * font.key if has_legend else 0
    taken += 3 * font.tick if view.blocks else 0  # for the names of the groups
    column_names = min(font.width(columns, font.tick), room_for_column_names(room))
    return _Budget(
        room=room,
        rows=len(view),
        columns=view.values.shape[1],
        ylabel_width=axis_label if headings.ylabel else 4,
        bar_width=_bar_ems(content) * font.key,
        row_height=(room.height - taken - column_names) / len(view),
    )


def _bar_ems(content: Content) -> float:
    """Estimate the width that the colour bar takes with its text."""
    view, given = content.view, content.keywords
    if not given.get("cbar", True) or "cbar_ax" in given:
        return 0
    has_long_ticks = content.is_split or view.full_scale != 1
    for_bar_and_label = 5.4
    for_ticks = 1.6 if has_long_ticks else 0
    for_signs = 1.8 if view.is_difference else 0
    return for_bar_and_label + for_ticks + for_signs


def _wishes(content: Content, is_own_figure: bool) -> list[_Wish]:
    """List what to try for, the best first. Whole names matter more than all these."""
    wishes = [_Wish(fits_numbers=True, has_bar=True, has_square_cells=True)]
    # Up to a handful of classes, every cell has its number. Only then can a colour bar
    # that nobody asked for make way.
    bar_is_asked_for = content.keywords.keys() & BAR_KEYWORDS
    if is_own_figure and len(content.view) <= HANDFUL and not bar_is_asked_for:
        wishes.append(_Wish(fits_numbers=True, has_bar=False, has_square_cells=True))
    return [
        *wishes,
        _Wish(fits_numbers=False, has_bar=True, has_square_cells=True),
        _Wish(fits_numbers=False, has_bar=True, has_square_cells=False),
    ]


def _arrange_whole_names(
    forms: list[Names], budget: _Budget, wishes: list[_Wish], number_ems: float
) -> _Arrangement | None:
    """Grant the first wish that can be, with the first form of names that allows it."""
    widest = _ROW_NAMES_SHARE * budget.room.width
    for wish in wishes:
        for names in (form for form in forms if form.width <= widest):
            found = budget.arrange(
                names, has_bar=wish.has_bar, has_square_cells=wish.has_square_cells
            )
            if found.cell.height < names.height:
                continue
            # Numbers fit if they can be as large as the names.
            if wish.fits_numbers and found.cell.width < number_ems * names.size:
                continue
            if wish.has_square_cells or found.cell.height <= budget.tallest_row:
                return found
    return None


def _arrange_cut_names(
    names: list[list[str]],
    indices_alone: list[str] | None,
    budget: _Budget,
    font: Typography,
) -> _Arrangement:
    """Cut the names, and if the rows are too low even so, name only some of them."""
    widest = _CUT_NAMES_SHARE * budget.room.width
    tallest = min(budget.row_height, budget.tallest_row)
    cut = cut_names(names, font, widest, tallest)
    if cut.shown.step == 1:
        return budget.arrange(cut, has_square_cells=False)
    if indices_alone:  # a few cut names are not worth their room
        names = [[index] for index in indices_alone]
        cut = cut_names(names, font, widest, tallest)
    # Their width sets that of a square cell, whose height then sets how many show.
    row_height = budget.arrange(cut).cell.height
    return budget.arrange(cut_names(names, font, widest, row_height))
