"""The wording of a results table."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from episodic_cm.core.text import level, printable, rounded
from episodic_cm.report.methods import meaning_of_bold, scope_of_cells
from episodic_cm.report.sections import Section
from episodic_cm.stats.comparing.table_cells import Cell, TableSpec, place_of
from episodic_cm.stats.metrics import METRICS

# Like all our signs in text, these exist in the encodings cp1252 and GBK.
_MISSING, _OVER_TRAININGS = "–", "§"
_LOPSIDED = 0.15  # past this share of its width, an interval is no longer a ±


class Entry(NamedTuple):
    """What a cell says."""

    text: str
    best: bool


class Grid(NamedTuple):
    """A table as plain text."""

    stub: list[str]  # the names of the row keys
    columns: list[list[str]]  # a heading for each column key
    rows: list[tuple[list[str], list[Entry]]]

    @property
    def header(self) -> list[str]:
        """All headings in one line."""
        return self.stub + [", ".join(headings) for headings in self.columns]

    @property
    def spans(self) -> list[list[tuple[str, int, int]]]:
        """For each line of headings but the last: text, first column and size."""
        lines = []
        for depth in range(1, len(self.columns[0])):
            groups = groupby(enumerate(self.columns), key=lambda each: each[1][:depth])
            numbers = [(key[-1], [n for n, _ in group]) for key, group in groups]
            lines.append([(text, own[0], len(own)) for text, own in numbers])
        return lines


def grid(cells: Sequence[Cell], spec: TableSpec, digits: int = 2) -> Grid:
    """Arrange the cells, with rows and columns in their order of appearance."""
    rows = {place_of(cell.row): cell.row for cell in cells}
    columns = {place_of(cell.column): cell.column for cell in cells}
    mixed = len({cell.estimate.over for cell in cells}) > 1
    entries = {
        (place_of(c.row), place_of(c.column)): _entry(c, mixed, digits) for c in cells
    }
    return Grid(
        spec.rows,
        [
            list(map(_heading, spec.columns, values)) or [_measure(spec)]
            for values in columns.values()
        ],
        [
            (
                list(map(str, values)),
                [
                    entries.get((row, column), Entry(_MISSING, False))
                    for column in columns
                ],
            )
            for row, values in rows.items()
        ],
    )


def caption(cells: Sequence[Cell], spec: TableSpec, mark: str) -> str:
    """Say what the numbers, the ± and the `mark` of the best cells mean."""
    sentences = [f"{_measure(spec)} (%)."]
    is_mixed = len({cell.estimate.over for cell in cells}) > 1
    if scope := scope_of_cells(cells, f" ({_OVER_TRAININGS})" if is_mixed else ""):
        sentences.append(
            f"± gives the {level(spec.confidence)} confidence interval over {scope}."
        )
    sentences.append(f"{mark}: {meaning_of_bold(cells, spec)}.")
    return " ".join(sentences)


def sections(cells: Sequence[Cell], spec: TableSpec) -> list[Section]:
    """Return the table for a terminal."""
    table = grid(cells, spec)
    lines = [table.header] + [
        [*names, *(entry.text + (" *" if entry.best else "") for entry in entries)]
        for names, entries in table.rows
    ]
    lines = [list(map(printable, line)) for line in lines]
    return [
        Section(table=lines, align="<" * len(lines[0])),
        Section(note=caption(cells, spec, "*")),
    ]


def _entry(cell: Cell, mixed: bool, digits: int) -> Entry:
    def number(rate: float) -> str:
        return rounded(100 * rate, digits, whole=100)

    estimate = cell.estimate
    text = number(estimate.mean)
    above, below = estimate.high - estimate.mean, estimate.mean - estimate.low
    if abs(above - below) > _LOPSIDED * (above + below) or (
        estimate.mean + estimate.half_width > 1
    ):
        text += f" +{number(above)}/-{number(below)}"
    elif not math.isnan(estimate.half_width):
        text += f" ± {number(estimate.half_width)}"
    is_marked = mixed and estimate.over == "trainings"
    return Entry(text + _OVER_TRAININGS * is_marked, cell.best)


def _heading(key: str, value: Any) -> str:
    """Name a column; a bare number would say too little."""
    if isinstance(value, str):
        return value
    return f"{value}-{key}" if key in ("way", "shot") else f"{key} {value}"


def _measure(spec: TableSpec) -> str:
    name = METRICS[spec.metric].name
    return name[0].upper() + name[1:]
