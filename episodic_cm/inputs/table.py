"""Turn a table of counts into a matrix, whether a file or a DataFrame held it."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from episodic_cm.core.classes import Classes
from episodic_cm.core.run import Run, count_matrix
from episodic_cm.core.text import preview
from episodic_cm.core.types import Array
from episodic_cm.inputs import vocabulary
from episodic_cm.inputs.classes import declare
from episodic_cm.inputs.vocabulary import MARGIN

INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
RECORDS = (
    "it lists records, not a matrix; read them with pandas, and pass the columns to "
    "ConfusionMatrix.from_labels(true, pred), with counts= if they have counts, or to "
    "ecm.from_predictions if they have episodes"
)


@dataclass(frozen=True)
class Table:
    """Counts, the labels of either side if it has any, and what each side is called."""

    counts: Array
    row_labels: list[str] | None = None
    column_labels: list[str] | None = None
    row_title: str = ""
    column_title: str = ""


def table_run(table: Table, rows: str, transpose_remedy: str) -> Run:
    """Return the matrix of a table whose rows are the "true" or the "pred" classes.

    `transpose_remedy` says what to do if the table has predictions as rows.
    """
    table = _with_two_sides_or_one(table)
    table, side_of_rows, clue = _oriented(table)
    doubt = "; if it names the columns, remove it" if clue == table.row_title else ""
    if side_of_rows == "pred" and rows == "true":
        raise ValueError(
            f"rows must be true classes, but the heading {clue!r} says that they are "
            f"predictions. If they are, {transpose_remedy}{doubt}"
        )
    if side_of_rows == "true" and rows == "pred":
        raise ValueError(
            f"the heading {clue!r} says that the rows are true classes; drop rows="
        )
    counts, labels, places = _matched(table)
    row, column = np.nonzero(counts)
    true, pred = (row, places[column]) if rows == "true" else (places[column], row)
    classes = classes_from_labels(labels)
    return Run(classes, count_matrix(true, pred, counts[row, column], len(classes)))


def classes_from_labels(labels: list[str]) -> Classes:
    """Return the classes of a table: labels are names, or ids if all are integers."""
    if labels and all(map(INTEGER.fullmatch, labels)):
        return declare(class_ids=list(map(int, labels)))
    return declare(class_names=labels or None)


def numbering(count: int) -> list[str]:
    """Return the labels that pandas gives a side without names."""
    return [str(number) for number in range(count)]


def _with_two_sides_or_one(table: Table) -> Table:
    """Drop a numbering that faces names, and refuse records that look like a matrix."""
    rows, columns = _as_integers(table.row_labels), _as_integers(table.column_labels)
    if rows and columns and len(rows) == len(columns):
        if rows == numbering(len(rows)) and _are_plain_names(columns, rows):
            rows = None
        elif columns == numbering(len(rows)) and _are_plain_names(rows, columns):
            columns = None
    if columns and set(columns).isdisjoint(rows or ()):
        if vocabulary.are_record_fields(columns):
            raise ValueError(RECORDS)
        if not rows and _could_be_three_records(table.counts):
            raise ValueError(f"{RECORDS}; if it is a matrix, name its rows too")
    return replace(table, row_labels=rows, column_labels=columns)


def _as_integers(labels: list[str] | None) -> list[str] | None:
    """Undo "7.0", which is how pandas writes ids that came as floats."""
    if labels and all(re.fullmatch(r"-?\d+\.0|All", label) for label in labels):
        return [label.removesuffix(".0") for label in labels]
    return labels


def _are_plain_names(labels: list[str], numbers: list[str]) -> bool:
    _, names = vocabulary.without_side(labels, initials=True)
    return not any(map(INTEGER.fullmatch, labels)) and set(names).isdisjoint(numbers)


def _could_be_three_records(counts: Array) -> bool:
    """Tell whether two columns of a few labels stand beside one of larger counts."""
    if counts.shape != (3, 3):
        return False
    pairs, third = counts[:, :2], counts[:, 2]
    few_labels = len(np.unique(pairs)) <= 3 and len(np.unique(pairs, axis=0)) == 3
    return bool(few_labels and third.all() and np.median(third) > pairs.max())


def _oriented(table: Table) -> tuple[Table, str | None, str]:
    """Return the table with bare class names, what its rows are, and what says so."""
    rows, columns = table.row_labels or [], table.column_labels or []
    row_side = column_side = None
    if all(map(MARGIN.fullmatch, set(rows) & set(columns))):
        both = bool(rows and columns)
        row_side, row_names = vocabulary.without_side(rows, initials=both)
        column_side, column_names = vocabulary.without_side(columns, initials=both)
        if both and row_side != column_side:
            table = replace(table, row_labels=row_names, column_labels=column_names)
    opposite: dict[str | None, str] = {"true": "pred", "pred": "true"}
    for side, clue in (
        (row_side, rows[:1]),
        (opposite.get(column_side), columns[:1]),
        (vocabulary.side_named(table.row_title), [table.row_title]),
        (opposite.get(vocabulary.field_kind(table.column_title)), [table.column_title]),
    ):
        if side:
            return table, side, clue[0]
    return table, None, ""


def _matched(table: Table) -> tuple[Array, list[str], Array]:
    """Return counts without totals, the classes, and the class of each column."""
    counts, rows, columns = table.counts, table.row_labels, table.column_labels
    if not (rows and columns):  # the columns can only be in the order of the rows
        _check_square(counts)
        rows = columns = rows or columns or numbering(len(counts))
    elif all(map(MARGIN.fullmatch, set(rows) & set(columns))) and rows != columns:
        raise ValueError(
            f"no column name matches a row name: they are {preview(columns)} and "
            f"{preview(rows)}; give each class the same name on both sides"
        )
    counts, rows, columns = _without_totals(counts, rows, columns)
    if rows == columns:
        return counts, rows, np.arange(len(rows))
    for side, names in (("row", rows), ("column", columns)):
        [(name, uses)] = Counter(names).most_common(1)
        if uses > 1:
            raise ValueError(
                f"{side} {name!r} stands {uses} times, so columns cannot be matched "
                "to rows; keep one table, with both sides in the same order"
            )
    row_of = {label: row for row, label in enumerate(rows)}
    if lacking := [name for name in columns if name not in row_of]:
        raise ValueError(
            f"column {lacking[0]!r} has no row, so the table may be cut or the name "
            "misspelt; only if that class has nothing to count, add a row of zeros"
        )
    return counts, rows, np.array([row_of[name] for name in columns])


def _check_square(counts: Array) -> None:
    height, width = counts.shape
    if height != width:
        cause = "a confusion matrix is square"
        if width > 1 and height % width == 0:
            number = "two" if height == 2 * width else height // width
            cause = f"that looks like {number} matrices, or like records"
        raise ValueError(f"it has {height} rows of {width} counts: {cause}")


def _without_totals(
    counts: Array, rows: list[str], columns: list[str]
) -> tuple[Array, list[str], list[str]]:
    """Drop a last row and column of totals, which need the name and the sums."""
    below, right = _ends_in_sums(counts), _ends_in_sums(counts.T)
    if below and MARGIN.fullmatch(rows[-1]):
        counts, rows = counts[:-1], rows[:-1]
    if right and MARGIN.fullmatch(columns[-1]):
        counts, columns = counts[:, :-1], columns[:-1]
    last, unpredicted = rows[-1], rows[-1] not in columns
    adds_up = _ends_in_sums(counts) and counts[:-1].any(axis=1).sum() > 1
    if (unpredicted and MARGIN.fullmatch(last)) or (
        adds_up and (unpredicted or _ends_in_sums(counts.T))
    ):
        raise ValueError(
            f"the last row, {last!r}, may be a class or the totals; delete totals, or "
            "if it is a class, pass the counts to ConfusionMatrix as an array"
        )
    return counts, rows, columns


def _ends_in_sums(counts: Array) -> bool:
    return len(counts) > 1 and bool((counts[:-1].sum(axis=0) == counts[-1]).all())
