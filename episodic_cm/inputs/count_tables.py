"""A finished matrix of counts, and what the labels around it say.

It may come as an array, a sparse matrix, a DataFrame, or the table of a text file.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.classes import Classes
from episodic_cm.core.limits import check_class_count, check_total
from episodic_cm.core.run import Run, bare_run, count_matrix
from episodic_cm.core.text import preview
from episodic_cm.inputs.arrays import (
    INTEGER,
    as_array,
    as_integers,
    is_default_index,
    is_pandas,
)
from episodic_cm.inputs.class_lists import (
    Labels,
    declare,
    is_in_order,
    listed,
    with_names,
)

RECORDS = (
    "it lists records, not a matrix; read them with pandas, and pass the columns to "
    "ConfusionMatrix.from_labels(true, pred), with counts= if they have counts, or to "
    "ecm.from_predictions for a run with intervals"
)
_KINDS = {
    "true": r"y?true|truth|actual|gt|gold|targets?|reference|observed|expected|real"
    r"|真实\w*|实际\w*",
    "pred": r"y?pred(s|icted|ictions?)?|guess(es|ed)?|chosen|outputs?|estimated?"
    r"|hat|预测\w*",
    "count": r"n|num|counts?|freq|frequency",
    "label": r"y|class(es)?|labels?|ids?|idx|index|names?|model|ground",
}
OTHER_SIDE = {"true": "pred", "pred": "true"}
_INITIALS = {"t": "true", "a": "true", "p": "pred"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_A-Za-z]+")
_AFFIXES = (
    re.compile(r"(?P<word>(y_)?[^\W_]+)[ _:.=-]+(?P<name>.+)"),
    re.compile(r"(?P<name>.+?)[ _.(-]+(?P<word>[^\W_]+)\)?"),
)
MARGIN = re.compile(r"all|sum|(grand )?totals?", re.IGNORECASE)
_ERROR_MARGIN = re.compile(r"\W*err(ors?)?\W*", re.IGNORECASE)  # mlr writes -err.-
FOR_RECORDS = (
    "for a row for each query, read it with pandas and use ecm.from_predictions"
)


def read_matrix(matrix: Any, class_ids: object, class_names: Labels | None) -> Run:
    """Check a user's matrix, and return a copy with its classes."""
    if is_pandas(matrix, "DataFrame") and not all(map(is_default_index, matrix.axes)):
        return with_given_classes(_read_frame(matrix), class_ids, class_names)
    from scipy.sparse import coo_array, issparse

    source: Any = matrix if issparse(matrix) else as_counts(matrix, "matrix")
    if source.ndim != 2 or source.shape[0] != source.shape[1]:
        raise ValueError(
            f"matrix must be square, but has shape {source.shape}; "
            "for labels, use ConfusionMatrix.from_labels"
        )
    size = source.shape[0]
    check_class_count(size)
    cells = coo_array(source)
    counts = count_matrix(cells.row, cells.col, as_counts(cells.data, "matrix"), size)
    classes = declare(size or None) if class_ids is None else declare(None, class_ids)
    _check_size(classes, size)
    return Run(with_names(classes, class_names), counts)


def as_counts(values: object, name: str) -> Array:
    """Return an int64 array of counts."""
    counts = as_integers(as_array(values, name), name, "; pass counts, not rates")
    if counts.min(initial=0) < 0:
        raise ValueError(f"{name} holds the negative count {counts.min()}")
    check_total(counts, name)
    return counts.astype(np.int64, copy=False)


def with_given_classes(run: Run, class_ids: object, class_names: Labels | None) -> Run:
    """Apply the caller's classes to a table that came with labels of its own.

    Where they are the table's labels, they are matched by label, not by position.
    """
    own = run.classes
    if is_in_order(class_names):
        class_names = listed(class_names, "class_names")
    if class_ids is not None:
        given = declare(None, class_ids, class_names)
        for labels in [str(class_id) for class_id in given.ids], list(given.names):
            if _can_match(own, labels):
                return _rearranged(run, given, labels)
        if set(own.names) & set(map(str, given.ids)):
            raise ValueError(
                f"the labels of matrix, {preview(own.names)}, are only partly among "
                f"class_ids {preview(given.ids)}; pass .to_numpy() to go by position"
            )
        _check_size(given, len(own))
        if class_names is None and own.name_of:
            given = with_names(given, own.names)
    elif class_names is None:
        return run
    else:
        is_numbered = own.ids == tuple(range(len(own)))
        if is_in_order(class_names) and own.name_of and is_numbered:
            named = declare(class_names=class_names)
            if _can_match(own, list(named.names)):
                return _rearranged(run, named, list(named.names))
        given = with_names(own, class_names)
    refuse_moved_names(own, given.names, "class_names")
    return replace(run, classes=given)


def refuse_moved_names(own: Classes, names: tuple[str, ...], source: str) -> None:
    """Refuse new names, in matrix order, that put one class's name on another."""
    taken = {own.name_of[class_id] for class_id in own.ids if class_id in own.name_of}
    for class_id, old, new in zip(own.ids, own.names, names, strict=True):
        if new != old and new in taken:
            raise ValueError(
                f"{source} gives the name {new!r} to class {class_id!r}, which the "
                f"data call {old!r}, while they call another class {new!r}"
            )


def _can_match(own: Classes, labels: list[str]) -> bool:
    are_distinct = len(set(labels)) == len(labels) and len(set(own.names)) == len(own)
    return are_distinct and set(own.names) <= set(labels)


def _rearranged(run: Run, classes: Classes, labels: list[str]) -> Run:
    place_of = {label: place for place, label in enumerate(labels)}
    places = np.array([place_of[n] for n in run.classes.names])
    cells = run.counts.tocoo()
    counts = count_matrix(
        places[cells.row], places[cells.col], cells.data, len(classes)
    )
    groups = run.classes.groups or ()
    group_of = {classes.ids[p]: g for p, g in zip(places, groups, strict=False) if g}
    missing = np.zeros(len(classes), np.int64)
    missing[places] = run.no_answers
    met = run.encounters and run.encounters.renumbered(places, len(classes))
    classes = replace(classes, group_of=group_of)
    return bare_run(classes, counts, run.no_answer, missing, met)


def _read_frame(frame: Any) -> Run:
    if frame.index.nlevels > 1 or frame.columns.nlevels > 1:
        raise ValueError("matrix has a MultiIndex; give each class one label")
    if frame.empty:
        return read_matrix(frame.to_numpy(), None, None)
    rows, columns = ([str(label) for label in axis] for axis in frame.axes)
    row_title, column_title = (str(axis.name or "") for axis in frame.axes)
    counts = as_counts(frame, "matrix")
    table = CountTable(counts, rows, columns, row_title, column_title)
    return table_run(table, "true", "pass matrix.T")


def _check_size(classes: Classes, size: int) -> None:
    if len(classes) != size:
        raise ValueError(f"class_ids has {len(classes)} ids for {size} rows")


class Clue(NamedTuple):
    """Some text that says what the rows of a table are."""

    rows: str  # "true" or "pred"
    text: str


@dataclass(frozen=True)
class CountTable:
    """Counts, the labels of either side if it has any, and what each side is called."""

    counts: Array
    row_labels: list[str] | None = None
    column_labels: list[str] | None = None
    row_title: str = ""
    column_title: str = ""
    notes: Sequence[Clue] = ()  # what titles, comments and footers say of the rows


def table_run(table: CountTable, rows: str, transpose_remedy: str) -> Run:
    """Return the matrix of a table whose rows are the "true" or the "pred" classes.

    `transpose_remedy` says what to do if the table has predictions as rows.
    """
    table = _with_two_sides_or_one(table)
    table, clues = _oriented(table)
    for clue in clues:
        source = f"the {'note' if clue in table.notes else 'heading'} {clue.text!r}"
        if (clue.rows, rows) == ("pred", "true"):
            is_corner = clue.text == table.row_title
            doubt = "; if it names the columns, remove it" if is_corner else ""
            raise ValueError(
                f"rows must be true classes, but {source} says that they are "
                f"predictions. If they are, {transpose_remedy}{doubt}"
            )
        if (clue.rows, rows) == ("true", "pred"):
            raise ValueError(
                f"{source} says that the rows are true classes; drop rows="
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


def _with_two_sides_or_one(table: CountTable) -> CountTable:
    """Drop a numbering that faces names, and refuse records."""
    rows, columns = _as_integers(table.row_labels), _as_integers(table.column_labels)
    if rows and columns and len(rows) == len(columns):
        if rows == numbering(len(rows)) and _are_plain_names(columns, rows):
            rows = None
        elif columns == numbering(len(rows)) and _are_plain_names(rows, columns):
            columns = None
    is_unmatched = columns and set(columns).isdisjoint(rows or ())
    if is_unmatched and are_record_fields(columns or [], len(table.counts)):
        raise ValueError(RECORDS)
    return replace(table, row_labels=rows, column_labels=columns)


def _as_integers(labels: list[str] | None) -> list[str] | None:
    """Undo "7.0", which is how pandas writes ids that came as floats."""
    if labels and all(re.fullmatch(r"-?\d+\.0|All", label) for label in labels):
        return [label.removesuffix(".0") for label in labels]
    return labels


def _are_plain_names(labels: list[str], numbers: list[str]) -> bool:
    _, names = without_side(labels, initials=True)
    return not any(map(INTEGER.fullmatch, labels)) and set(names).isdisjoint(numbers)


def _oriented(table: CountTable) -> tuple[CountTable, list[Clue]]:
    """Return the table with bare class names, and what it says its rows are."""
    rows, columns = table.row_labels or [], table.column_labels or []
    row_side = column_side = None
    if all(map(MARGIN.fullmatch, set(rows) & set(columns))):
        both = bool(rows and columns)
        row_side, row_names = without_side(rows, initials=both)
        column_side, column_names = without_side(columns, initials=both)
        if both and row_side != column_side:
            table = replace(table, row_labels=row_names, column_labels=column_names)
    clues = list(table.notes)
    if row_side:
        clues.append(Clue(row_side, rows[0]))
    elif column_side:
        clues.append(Clue(OTHER_SIDE[column_side], columns[0]))
    if clues:  # these outrank a title, which may name either side
        return table, clues
    if side := side_named(table.row_title):
        return table, [Clue(side, table.row_title)]
    if (kind := field_kind(table.column_title)) in OTHER_SIDE:
        return table, [Clue(OTHER_SIDE[kind], table.column_title)]
    return table, []


def _matched(table: CountTable) -> tuple[Array, list[str], Array]:
    """Return counts without totals, the classes, and the class of each column."""
    counts, rows, columns = table.counts, table.row_labels, table.column_labels
    if rows and columns:
        columns = _spelt_like(rows, columns)
    if not (rows and columns):  # the columns can only be in the order of the rows
        _check_square(counts)
        rows = columns = rows or columns or numbering(len(counts))
    elif all(map(MARGIN.fullmatch, set(rows) & set(columns))) and rows != columns:
        hint = f"; {FOR_RECORDS}" if len(rows) > len(columns) else ""
        raise ValueError(
            f"no column name matches a row name: they are {preview(columns)} and "
            f"{preview(rows)}; give each class the same name on both sides{hint}"
        )
    counts, rows, columns = _without_totals(*_without_errors(counts, rows, columns))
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


def _spelt_like(rows: list[str], columns: list[str]) -> list[str]:
    """Give a column the name of the one row that differs from it in case alone."""
    spellings: dict[str, list[str]] = {}
    for row in rows:
        spellings.setdefault(row.casefold(), []).append(row)
    taken = set(columns)
    found = (spellings.get(column.casefold(), []) for column in columns)
    return [
        own[0] if len(own) == 1 and own[0] not in taken else column
        for column, own in zip(columns, found, strict=True)
    ]


def _without_errors(
    counts: Array, rows: list[str], columns: list[str]
) -> tuple[Array, list[str], list[str]]:
    """Drop a last row and column that count errors, by their name and their sums."""
    has_row, has_column = (
        bool(_ERROR_MARGIN.fullmatch(n[-1])) for n in (rows, columns)
    )
    if not (has_row or has_column):
        return counts, rows, columns
    height, width = len(rows) - has_row, len(columns) - has_column
    inner = counts[:height, :width]
    errors = inner * (np.array(rows[:height])[:, None] != np.array(columns[:width]))
    sums = np.pad(errors, (0, 1))
    sums[-1] = sums.sum(axis=0)
    sums[:, -1] = sums.sum(axis=1)
    is_margin = np.ones(counts.shape, bool)
    is_margin[:height, :width] = False
    if (
        height
        and width
        and (counts == sums[: len(rows), : len(columns)])[is_margin].all()
    ):
        return inner, rows[:height], columns[:width]
    return counts, rows, columns


def _check_square(counts: Array) -> None:
    height, width = counts.shape
    if height != width:
        cause = "a confusion matrix is square"
        if width > 1 and height % width == 0:
            number = "two" if height == 2 * width else height // width
            cause = f"that looks like {number} matrices, or like records"
        hint = f"; {FOR_RECORDS}" if height > width else ""
        raise ValueError(f"it has {height} rows of {width} counts: {cause}{hint}")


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


def side_named(text: str) -> str | None:
    """Return "true" or "pred", whichever a text mentions first, if any."""
    return next((kind for kind in _kinds(text) if kind in ("true", "pred")), None)


def field_kind(text: str) -> str | None:
    """Return what a field of this name holds, if it has our words and no others."""
    kinds = set(_kinds(text))
    telling = kinds - {"label"} or kinds
    return telling.pop() if len(telling) == 1 else None


def are_record_fields(names: Sequence[str], rows: int) -> bool:
    """Tell whether column names are those of records, such as true, pred and count.

    One must say "predicted". Where the rows are as many as the names, so that they
    could be a matrix, another must say "true", or all must be such words.
    """
    kinds = set(map(field_kind, names[:50]))
    if "pred" not in kinds or not kinds - {"pred", None}:
        return False
    return rows != len(names) or "true" in kinds or None not in kinds


def without_side(labels: list[str], *, initials: bool) -> tuple[str | None, list[str]]:
    """Split labels such as "Actual oak" into their common side and the class names."""
    classes = labels[:-1] if labels[1:] and MARGIN.fullmatch(labels[-1]) else labels
    for affix in _AFFIXES:
        found = [match for label in classes if (match := affix.fullmatch(label))]
        words = {match["word"] for match in found}
        if len(found) == len(classes) and len(words) == 1:
            word = words.pop()
            side = side_named(word) or (
                _INITIALS.get(word.lower()) if initials else None
            )
            if side:
                return side, [match["name"] for match in found] + labels[len(classes) :]
    return None, labels


def _kinds(text: str) -> list[str | None]:
    return [
        next((k for k in _KINDS if re.fullmatch(_KINDS[k], word.lower())), None)
        for word in _WORD.findall(text[:200])
    ]
