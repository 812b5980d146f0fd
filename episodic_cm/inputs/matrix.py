"""A finished matrix, as an array, a sparse matrix or a DataFrame."""

from dataclasses import replace
from typing import Any

import numpy as np

from episodic_cm.core.classes import Classes
from episodic_cm.core.limits import check_class_count, check_total
from episodic_cm.core.run import Run, count_matrix
from episodic_cm.core.text import preview
from episodic_cm.core.types import Array
from episodic_cm.inputs.arrays import as_array, as_integers, is_pandas
from episodic_cm.inputs.classes import (
    Labels,
    declare,
    is_in_order,
    listed,
    with_names,
)
from episodic_cm.inputs.scores import is_default_index
from episodic_cm.inputs.table import Table, table_run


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
    places, cells = (
        np.array([place_of[n] for n in run.classes.names]),
        run.counts.tocoo(),
    )
    counts = count_matrix(
        places[cells.row], places[cells.col], cells.data, len(classes)
    )
    groups = run.classes.groups or ()
    group_of = {classes.ids[p]: g for p, g in zip(places, groups, strict=False) if g}
    return Run(replace(classes, group_of=group_of), counts)


def _read_frame(frame: Any) -> Run:
    if frame.index.nlevels > 1 or frame.columns.nlevels > 1:
        raise ValueError("matrix has a MultiIndex; give each class one label")
    if frame.empty:
        return read_matrix(frame.to_numpy(), None, None)
    rows, columns = ([str(label) for label in axis] for axis in frame.axes)
    titles = [str(axis.name or "") for axis in frame.axes]
    table = Table(as_counts(frame, "matrix"), rows, columns, *titles)
    return table_run(table, "true", "pass matrix.T")


def _check_size(classes: Classes, size: int) -> None:
    if len(classes) != size:
        raise ValueError(f"class_ids has {len(classes)} ids for {size} rows")
