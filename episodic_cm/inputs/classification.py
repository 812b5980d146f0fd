"""The labels of ordinary classification, which has no episodes."""

from typing import Any

import numpy as np

from episodic_cm.core.classes import Classes
from episodic_cm.core.limits import check_class_count
from episodic_cm.core.run import Run, count_matrix
from episodic_cm.core.types import Array
from episodic_cm.inputs.arrays import as_array, as_ids, as_int, is_pandas
from episodic_cm.inputs.classes import Labels, declare, is_in_order, listed, with_names
from episodic_cm.inputs.matrix import as_counts
from episodic_cm.inputs.scores import in_class_order, is_default_index, winners
from episodic_cm.inputs.shapes import query_shapes, refuse_shuffled_rows

_NAMES = "y_true", "y_pred"


def count_labels(
    y_true: object,
    y_pred: Any,
    counts: object,
    ignore_index: int | None,
    num_classes: int | None,
    class_ids: object,
    class_names: Labels | None,
) -> Run:
    """Return the matrix that `ConfusionMatrix.from_labels` describes."""
    refuse_shuffled_rows(y_true, y_pred, _NAMES)
    refuse_shuffled_rows(y_true, counts, ("y_true", "counts"))
    true = as_ids(as_array(y_true, "y_true", booleans=True), "y_true")
    if isinstance(class_ids, list | tuple | np.ndarray):
        class_ids = as_array(class_ids, "class_ids", booleans=True)
    elif class_ids is None and true.dtype.kind == "U" and is_in_order(class_names):
        class_ids = class_names = listed(class_names, "class_names")
    classes = declare(num_classes, class_ids, class_names)
    if is_pandas(y_pred, "DataFrame") and y_pred.shape[1] > 1:
        if not classes.declared:
            classes = _classes_of_columns(y_pred, true, class_names)
        y_pred = in_class_order(y_pred, classes.ids, classes.name_of, "y_pred")
    pred = as_array(y_pred, "y_pred", booleans=True)
    true, pred = query_shapes(true, pred, (), len(classes) or None, _NAMES)
    weights = _weights(counts, len(true))
    if ignore_index is not None:
        keep = true != as_int(ignore_index, "ignore_index")
        true, pred, weights = true[keep], pred[keep], weights[keep]

    if pred.ndim == 2:
        if not classes.declared:
            classes = declare(pred.shape[1], class_names=class_names)
        columns = winners(pred, [classes.ids], [len(pred)], "y_pred")
    else:
        pred = as_ids(pred, "y_pred")
        if not classes.declared:
            classes = with_names(_classes_seen(true, pred, ignore_index), class_names)
        columns = _positions(classes, pred, "y_pred")
    rows = _positions(classes, true, "y_true")
    return Run(classes, count_matrix(rows, columns, weights, len(classes)))


def _weights(counts: object, size: int) -> Array:
    weights = np.ones(size, np.int64) if counts is None else as_counts(counts, "counts")
    if weights.shape != (size,):
        raise ValueError(
            f"counts has shape {weights.shape}; give one for each of the {size} labels"
        )
    return weights


def _classes_of_columns(scores: Any, true: Array, names: Labels | None) -> Classes:
    """Return the columns of the scores if they are class ids, or else 0..N-1."""
    if not is_default_index(scores.columns):
        id_of = {str(label): label for label in np.unique(true).tolist()}
        columns = [str(column) for column in scores.columns]
        if true.dtype.kind == "U":
            return declare(class_ids=sorted(columns), class_names=names)
        if id_of.keys() & columns:
            return declare(class_ids=sorted(map(int, columns)), class_names=names)
    return declare(scores.shape[1], class_names=names)


def _classes_seen(true: Array, pred: Array, ignore_index: int | None) -> Classes:
    if true.size and (true.dtype.kind == "U") != (pred.dtype.kind == "U"):
        raise TypeError("one of y_true and y_pred holds strings and the other numbers")
    ids = np.union1d(true, pred).tolist()
    check_class_count(len(ids))
    if ignore_index in ids:
        raise ValueError(
            f"y_pred holds {ignore_index}, the ignore_index, where y_true does not; "
            "if it is a real class, declare it with class_ids="
        )
    return Classes(tuple(ids))


def _positions(classes: Classes, labels: Array, name: str) -> Array:
    distinct, inverse = np.unique(labels, return_inverse=True)
    positions: Array = classes.positions(distinct.tolist(), name)[inverse]
    return positions
