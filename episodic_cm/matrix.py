"""Counts without episodes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from episodic_cm.core.arrays import Array, Id, as_array, as_ids
from episodic_cm.core.classes import Classes, Labels, declare
from episodic_cm.core.intake import episode_shapes
from episodic_cm.core.labels import best_scores
from episodic_cm.core.limits import check_class_count
from episodic_cm.core.merging import merge_matrices
from episodic_cm.core.snapshot import Snapshot, as_counts, sum_cells
from episodic_cm.core.text import counted
from episodic_cm.io import log
from episodic_cm.io.atomic import PathLike
from episodic_cm.results import Results


class ConfusionMatrix(Results):
    """A confusion matrix alone: no episodes, so no exposure and no intervals.

    Parameters
    ----------
    matrix : array-like or scipy.sparse matrix of shape (N, N)
        Counts, with true classes as rows. Whole-number floats are counts.
    class_ids : sequence of int or of str, optional
        The id of each row; 0..N-1 by default.
    class_names, class_groups : sequence or mapping, optional
        In matrix order, or by id.

    Examples
    --------
    >>> cm = ConfusionMatrix([[3, 1], [0, 4]], class_names=["cat", "dog"])
    >>> cm.normalized()
    array([[0.75, 0.25],
           [0.  , 1.  ]])
    """

    def __init__(
        self,
        matrix: object,
        *,
        class_ids: ArrayLike | None = None,
        class_names: Labels | None = None,
        class_groups: Labels | None = None,
    ) -> None:
        counts = as_counts(matrix)
        size = counts.shape[0]
        classes = (
            declare(size or None) if class_ids is None else declare(None, class_ids)
        )
        if len(classes) != size:
            raise ValueError(f"class_ids has {len(classes)} ids for {size} rows")
        self._counts = Snapshot(classes, counts)
        self._relabel(class_names, class_groups)

    @classmethod
    def from_labels(
        cls,
        y_true: object,
        y_pred: object,
        *,
        num_classes: int | None = None,
        class_ids: ArrayLike | None = None,
        class_names: Labels | None = None,
    ) -> ConfusionMatrix:
        """Count the results of ordinary classification.

        Parameters
        ----------
        y_true : array-like of shape (Q,)
            Class ids.
        y_pred : array-like of shape (Q,) or (Q, N)
            Class ids, or scores with one column for each class in matrix order.
        num_classes, class_ids, class_names : optional
            As for `EpisodeAggregator`. Without them the classes are the ids that
            occur, sorted, or 0..N-1 for scores.

        Returns
        -------
        ConfusionMatrix

        Examples
        --------
        >>> cm = ConfusionMatrix.from_labels(["a", "b", "b"], ["a", "a", "b"])
        >>> cm.matrix
        array([[1, 0],
               [1, 1]])
        """
        classes = declare(num_classes, class_ids, class_names)
        true, pred = episode_shapes(
            as_ids(y_true, "y_true"),
            as_array(y_pred, "y_pred"),
            len(classes) or None,
            names=("y_true", "y_pred"),
        )
        if pred.ndim == 2:
            if not classes.declared:
                classes = declare(pred.shape[1], class_names=class_names)
            columns = best_scores(pred, "y_pred")
        else:
            pred = as_ids(pred, "y_pred")
            if not classes.declared:
                classes = Classes(_ids_seen(true, pred)).with_names(class_names)
            columns = _positions(classes, pred, "y_pred")
        rows = _positions(classes, true, "y_true")
        counts = sum_cells(rows, columns, np.ones(len(rows), np.int64), len(classes))
        return cls._of(Snapshot(classes, counts))

    def __repr__(self) -> str:
        classes = counted(len(self._classes()), "class")
        queries = counted(int(self._counts.counts.sum()), "query")
        return f"<ConfusionMatrix: {classes}, {queries}>"

    @classmethod
    def _of(cls, snapshot: Snapshot) -> ConfusionMatrix:
        matrix = cls.__new__(cls)
        matrix._counts = Snapshot(snapshot.classes, snapshot.counts)
        return matrix

    @classmethod
    def _merged(cls, parts: Sequence[ConfusionMatrix]) -> ConfusionMatrix:
        return cls._of(merge_matrices([part._counts for part in parts]))

    def _snapshot(self) -> Snapshot:
        return self._counts

    def _classes(self) -> Classes:
        return self._counts.classes

    def _relabel(self, names: Labels | None, groups: Labels | None) -> None:
        classes = self._classes().with_names(names).with_groups(groups)
        self._counts = replace(self._counts, classes=classes)


def load_log(
    path: PathLike, *, class_names: Labels | None = None, encoding: str = "utf-8-sig"
) -> ConfusionMatrix:
    """Read a matrix from text: our logs, np.savetxt output, or a labelled table.

    Parameters
    ----------
    path : str or path
        The log. Its rows must be the true classes.
    class_names : sequence or mapping, optional
        Names to use instead of those in the file.
    encoding : str
        The encoding that the file was saved in.

    Returns
    -------
    ConfusionMatrix

    Raises
    ------
    ValueError
        If the file is damaged or ambiguous, with the line and the cause.
    """
    matrix = ConfusionMatrix._of(log.load_log(path, encoding))
    if class_names is not None:
        matrix.class_names = class_names
    return matrix


def _ids_seen(true: Array, pred: Array) -> tuple[Id, ...]:
    if (true.dtype.kind == "U") != (pred.dtype.kind == "U"):
        raise TypeError("one of y_true and y_pred holds strings and the other numbers")
    ids = np.union1d(true, pred)
    check_class_count(len(ids))
    return tuple(ids.tolist())


def _positions(classes: Classes, labels: Array, name: str) -> Array:
    distinct, inverse = np.unique(labels, return_inverse=True)
    return np.array(classes.positions(distinct.tolist(), name))[inverse]
