"""Two lists of labels as a matrix, and a column of ids as their numbers."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from episodic_cm.core import Array, Id
from episodic_cm.core.classes import Classes, refuse_padding
from episodic_cm.core.ragged import renumbered
from episodic_cm.core.run import Run, bare_run, count_matrix
from episodic_cm.core.text import preview
from episodic_cm.inputs.arrays import (
    INTEGER,
    as_array,
    as_ids,
    as_int,
    is_default_index,
)
from episodic_cm.inputs.class_lists import (
    Labels,
    check_seen_ids,
    declare,
    is_in_order,
    listed,
    with_names,
)
from episodic_cm.inputs.count_tables import as_counts
from episodic_cm.inputs.no_answers import as_answers, split_answers
from episodic_cm.inputs.scores import check_wiring, columns_of, in_class_order, winners
from episodic_cm.inputs.shapes import query_shapes, refuse_shuffled_rows

_NAMES = "y_true", "y_pred"


def count_labels(
    y_true: object,
    y_pred: Any,
    counts: object,
    ignore_index: int | None,
    no_answer: Id | None,
    num_classes: int | None,
    class_ids: object,
    class_names: Labels | None,
) -> Run:
    """Return the matrix that `ConfusionMatrix.from_labels` describes."""
    refuse_shuffled_rows(y_true=y_true, y_pred=y_pred, counts=counts)
    true = as_ids(as_array(y_true, "y_true", booleans=True), "y_true")
    if isinstance(class_ids, list | tuple | np.ndarray):
        class_ids = as_array(class_ids, "class_ids", booleans=True)
    elif class_ids is None and true.dtype.kind == "U" and is_in_order(class_names):
        class_ids = class_names = listed(class_names, "class_names")
    classes = declare(num_classes, class_ids, class_names)
    if (labels := columns_of(y_pred)) and not is_default_index(y_pred.columns):
        if not classes.declared:
            classes = _classes_of_columns(labels, true, class_names)
        y_pred = in_class_order(
            y_pred, classes.ids, classes.name_of, "global", "y_pred"
        )
    pred = as_answers(y_pred, no_answer, "y_pred", booleans=True)
    true, pred = query_shapes(true, pred, (), len(classes) or None, _NAMES)
    weights = _weights(counts, len(true))
    if ignore_index is not None:
        keep = true != as_int(ignore_index, "ignore_index")
        true, pred, weights = true[keep], pred[keep], weights[keep]

    truths = Column.of_array(true, "y_true")
    refuse_padding(truths.ids, classes.position_of, "y_true")
    if pred.ndim == 2:
        if not classes.declared:
            classes = declare(pred.shape[1], class_names=class_names)
        check_wiring(pred, classes.ids, "y_pred")
        columns = winners(pred, "y_pred", no_answer is not None)
        is_answer, columns = columns >= 0, columns[columns >= 0]
    else:
        is_answer, pred = split_answers(pred, no_answer, true, classes.position_of)
        answers = Column.of_array(as_ids(pred, "y_pred"), "y_pred")
        if not classes.declared:
            seen = _classes_seen(truths.ids, answers.ids, ignore_index)
            classes = with_names(seen, class_names)
        columns = answers.positions(classes)
    rows = truths.positions(classes)
    matrix = count_matrix(rows[is_answer], columns, weights[is_answer], len(classes))
    no_answers = np.zeros(len(classes), np.int64)
    np.add.at(no_answers, rows[~is_answer], weights[~is_answer])
    return bare_run(classes, matrix, no_answer, no_answers)


def _weights(counts: object, size: int) -> Array:
    weights = np.ones(size, np.int64) if counts is None else as_counts(counts, "counts")
    if weights.shape != (size,):
        raise ValueError(
            f"counts has shape {weights.shape}; give one for each of the {size} labels"
        )
    return weights


def _classes_of_columns(
    labels: list[Any], true: Array, names: Labels | None
) -> Classes:
    """Return the columns of the scores if they can be class ids, or else 0..N-1."""
    columns = [str(label) for label in labels]
    if true.dtype.kind == "U":
        return declare(class_ids=sorted(columns), class_names=names)
    if all(map(INTEGER.fullmatch, columns)):
        return declare(class_ids=sorted(map(int, columns)), class_names=names)
    return declare(len(columns), class_names=names)


def _classes_seen(true: list[Id], pred: list[Id], ignore_index: int | None) -> Classes:
    if true and pred and type(true[0]) is not type(pred[0]):
        raise TypeError("one of y_true and y_pred holds strings and the other numbers")
    ids = sorted({*true, *pred})
    check_seen_ids(ids, len(ids), ignore_index, "y_pred")
    return Classes(tuple(ids))


class Column(NamedTuple):
    """A column of ids, as places in a list of the different ones."""

    name: str
    places: Array
    ids: list[Id]

    @classmethod
    def of(cls, frame: Any, key: Hashable, remedy: str = "") -> "Column":
        """Read a column of a DataFrame, refusing missing values."""
        name, (places, distinct) = f"the column {key!r}", frame[key].factorize()
        if (missing := places < 0).any():
            raise ValueError(
                f"{name} has no value in {np.count_nonzero(missing):,} of its rows: "
                f"{preview(frame.index[missing].tolist())}; fill or drop them{remedy} "
                "(read_csv needs keep_default_na=False for an id such as 'NA')"
            )
        ids = as_ids(as_array(distinct, name, booleans=True), name).tolist()
        return cls(name, places.astype(np.int64, copy=False), ids)

    @classmethod
    def of_array(cls, labels: Array, name: str) -> "Column":
        """Read an array of ids."""
        if labels.dtype.kind != "U" and labels.size and labels.min() >= 0:
            distinct, places = renumbered(labels, int(labels.max()) + 1)
        else:
            distinct = np.unique(labels)  # return_inverse would sort every label
            places = distinct.searchsorted(labels)
        return cls(name, places, distinct.tolist())

    def positions(self, classes: Classes) -> Array:
        """Return the matrix position of each row's id."""
        positions: Array = classes.positions(self.ids, self.name)[self.places]
        return positions
