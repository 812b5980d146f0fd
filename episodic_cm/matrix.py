"""Counts without episodes."""

from __future__ import annotations

from dataclasses import replace
from typing import ClassVar, Literal

from numpy.typing import ArrayLike

from episodic_cm.core import Id, PathLike
from episodic_cm.core.classes import Classes
from episodic_cm.core.run import Run
from episodic_cm.core.text import counted
from episodic_cm.inputs.arrays import as_id, check_choice
from episodic_cm.inputs.class_lists import Labels
from episodic_cm.inputs.count_tables import read_matrix, with_given_classes
from episodic_cm.inputs.records import count_labels
from episodic_cm.io import log
from episodic_cm.results import Results, from_run

_MOST_CLASSES_SHOWN = 20  # as a table of cells, in a notebook


class ConfusionMatrix(Results):
    """A confusion matrix alone: no episodes, so no exposure and no intervals.

    Parameters
    ----------
    matrix : array-like or scipy.sparse matrix of shape (N, N)
        Counts, with true classes as rows. Whole-number floats are counts. A
        labelled DataFrame, such as a crosstab, is read as `load_log` reads its CSV.
    class_ids : sequence of int or of str, optional
        The id of each row; 0..N-1 by default. Ids or names that are the labels of
        a DataFrame are matched to them, in any order.
    class_names, class_groups : sequence or mapping, optional
        In matrix order, or by id.

    Examples
    --------
    >>> cm = ecm.ConfusionMatrix([[3, 1], [0, 4]], class_names=["cat", "dog"])
    >>> cm.normalized()
    array([[0.75, 0.25],
           [0.  , 1.  ]])
    """

    _OWN_ATTRIBUTES: ClassVar = {"_content"}

    def __init__(
        self,
        matrix: object,
        *,
        class_ids: ArrayLike | None = None,
        class_names: Labels | None = None,
        class_groups: Labels | None = None,
    ) -> None:
        if isinstance(matrix, Results):
            raise TypeError(
                "matrix has classes of its own, which would be lost; use to_matrix(), "
                "or pass its .matrix for the counts alone"
            )
        self._start_from(read_matrix(matrix, class_ids, class_names))
        self.class_groups = class_groups

    @classmethod
    def from_labels(
        cls,
        y_true: object,
        y_pred: object,
        *,
        num_classes: int | None = None,
        class_ids: ArrayLike | None = None,
        class_names: Labels | None = None,
        counts: ArrayLike | None = None,
        ignore_index: int | None = None,
        no_answer: Id | None = None,
    ) -> ConfusionMatrix:
        """Count the results of ordinary classification.

        Parameters
        ----------
        y_true : array-like of shape (Q,)
            Class ids. Booleans are the ids 0 and 1.
        y_pred : array-like of shape (Q,) or (Q, N)
            Class ids, or scores with one column for each class in matrix order.
            The columns of a DataFrame are matched to the classes by name.
        num_classes, class_ids, class_names : optional
            As for `EpisodeAggregator`. Without them the classes are the ids that
            occur, sorted, or 0..N-1 for scores. For labels that are strings, a list
            of names alone gives the ids too.
        counts : array-like of shape (Q,), optional
            How many queries each pair of labels stands for.
        ignore_index : int, optional
            Queries with this `y_true` are left out.
        no_answer : int or str, optional
            The `y_pred` that stands for none, as for `EpisodeAggregator`.

        Returns
        -------
        ConfusionMatrix

        Examples
        --------
        >>> cm = ecm.ConfusionMatrix.from_labels(["a", "b", "b"], ["a", "a", "b"])
        >>> cm.matrix
        array([[1, 0],
               [1, 1]])
        """
        if no_answer is not None:
            no_answer = as_id(no_answer, "no_answer")
        run = count_labels(
            y_true,
            y_pred,
            counts,
            ignore_index,
            no_answer,
            num_classes,
            class_ids,
            class_names,
        )
        return from_run(cls, run)

    def __repr__(self) -> str:
        classes = counted(len(self._classes), "class")
        queries = counted(int(self._run.true_totals.sum()), "query")
        return f"<ConfusionMatrix: {classes}, {queries}>"

    def _repr_html_(self) -> str:
        from episodic_cm.report import markup, run_wording

        summary = super()._repr_html_()
        if not 0 < len(self._classes) <= _MOST_CLASSES_SHOWN:
            return summary
        cells = run_wording.cells(self._run)
        return markup.render("notebook.html", sections=[cells]) + summary

    def _start_from(self, run: Run) -> None:
        self._content = run

    @property
    def _run(self) -> Run:
        return self._content

    def _set_classes(self, classes: Classes) -> None:
        self._content = replace(self._content, classes=classes)


def load_log(
    path: PathLike,
    *,
    class_names: Labels | None = None,
    encoding: str = "utf-8-sig",
    rows: Literal["true", "pred"] = "true",
) -> ConfusionMatrix:
    """Read a matrix from text: our logs, np.savetxt output, or a labelled table.

    Parameters
    ----------
    path : str or path
        The log.
    class_names : sequence or mapping, optional
        Names to use instead of those in the file. The file's own names, listed in
        another order, put the matrix in that order.
    encoding : str
        The encoding that the file was saved in.
    rows : {"true", "pred"}
        Which classes the rows of the file are. Those of the result are always true.

    Returns
    -------
    ConfusionMatrix

    Raises
    ------
    ValueError
        If the file is damaged or ambiguous, with the line and the cause.

    Examples
    --------
    >>> cm = ecm.ConfusionMatrix([[3, 1], [0, 4]], class_names=["cat", "dog"])
    >>> cm.save_log("matrix.txt")
    >>> ecm.load_log("matrix.txt") == cm
    True
    """
    check_choice(rows, "rows", "true", "pred")
    run = log.load_log(path, encoding, rows)
    return from_run(ConfusionMatrix, with_given_classes(run, None, class_names))
