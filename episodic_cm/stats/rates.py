"""Rates that follow from the summed matrix alone."""

from collections.abc import Sequence

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.run import Kind, Run, cached_on_run

NO_GROUP = "(no group)"
# A class's rate is its right answers over its trials. The trials are a sum, with these
# coefficients for its right answers, its queries, and the answers that named it.
TRIALS = {
    "precision": (0, 0, 1),
    "recall": (0, 1, 0),
    "f1": (0, 0.5, 0.5),
    "iou": (-1, 1, 1),
}


def ratio(numerator: Array | float, denominator: Array | float) -> Array:
    """Divide, giving NaN and no warning where the denominator is zero."""
    result = np.full(np.broadcast(numerator, denominator).shape, np.nan)
    np.divide(numerator, denominator, out=result, where=np.not_equal(denominator, 0))
    return result


def class_rates(run: Run) -> dict[str, Array]:
    """Return the precision, recall, F1 and IoU of each class, each as (N,)."""
    counts = np.array([run.correct_totals, run.true_totals, run.pred_totals], float)
    return {
        name: ratio(counts[0], np.array(coefficients) @ counts)
        for name, coefficients in TRIALS.items()
    }


def specificities(run: Run) -> Array:
    """Return how often each class was not named, for a query of another class.

    With episodes, only the queries that had it on offer count.
    """
    exposure = run.true_totals.sum()
    if run.kind is not Kind.MATRIX:
        exposure = run.episodes.sum_by_class(run.episodes.queries, len(run.classes))
    false_positives = run.pred_totals - run.correct_totals
    return 1 - ratio(false_positives, exposure - run.true_totals)


def number_groups(groups: Sequence[str | None]) -> tuple[Array, list[str]]:
    """Return the group number of each class, and the groups in order of appearance."""
    number_of = {group: n for n, group in enumerate(dict.fromkeys(groups))}
    names = [NO_GROUP if group is None else group for group in number_of]
    return np.array([number_of[group] for group in groups], int), names


@cached_on_run
def groups_of(run: Run) -> tuple[Array, list[str]]:
    """Return `number_groups` for a run, which must have some."""
    if run.classes.groups is None:
        raise ValueError("this needs groups of classes; assign class_groups first")
    return number_groups(run.classes.groups)


def group_recalls(run: Run) -> tuple[Array, Array]:
    """Return the queries of each group, and the share that got their own class."""
    group, names = groups_of(run)
    queries, correct = np.zeros((2, len(names)), np.int64)
    np.add.at(queries, group, run.true_totals)
    np.add.at(correct, group, run.correct_totals)
    return queries, ratio(correct, queries)
