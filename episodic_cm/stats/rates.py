"""Rates that follow from the summed matrix alone."""

from collections.abc import Sequence

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.run import Run, cached_on_run

NO_GROUP = "(no group)"


def ratio(numerator: Array | float, denominator: Array | float) -> Array:
    """Divide, giving NaN and no warning where the denominator is zero."""
    result = np.full(np.broadcast(numerator, denominator).shape, np.nan)
    np.divide(numerator, denominator, out=result, where=np.not_equal(denominator, 0))
    return result


def class_rates(run: Run) -> dict[str, Array]:
    """Return the precision, recall, F1 and IoU of each class, each as (N,)."""
    correct = run.correct_totals.astype(float)
    true = run.true_totals.astype(float)
    pred = run.pred_totals.astype(float)
    return {
        "precision": ratio(correct, pred),
        "recall": ratio(correct, true),
        "f1": ratio(2 * correct, true + pred),
        "iou": ratio(correct, true + pred - correct),
    }


def specificities(run: Run) -> Array:
    """Return how often each class was not named, for a query of another class.

    With episodes, only the queries that had it on offer count.
    """
    exposure = run.true_totals.sum()
    if run.has_episodes:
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


def named_groups(run: Run) -> Array:
    """Mark the groups that have a name and queries."""
    has_name = np.array(groups_of(run)[1], object) != NO_GROUP
    return np.asarray(has_name & (group_recalls(run)[0] > 0), bool)


def harmonic_recall(run: Run) -> float:
    """Return the harmonic mean of the named groups' recalls; NaN below two."""
    recall = group_recalls(run)[1][named_groups(run)]
    if len(recall) < 2:
        return np.nan
    return float(len(recall) / np.sum(1 / recall)) if recall.all() else 0.0


def summary_metrics(run: Run) -> dict[str, float]:
    """Return accuracy and the averages, by scikit-learn's conventions."""
    rates, queries = class_rates(run), run.true_totals
    occurs = (queries > 0) | (run.pred_totals > 0)
    metrics = {
        "accuracy": float(ratio(int(run.correct_totals.sum()), int(queries.sum())))
    }
    for average, weights, names in (
        ("macro", occurs, ("precision", "recall", "f1", "iou")),
        ("weighted", queries, ("precision", "recall", "f1")),
    ):
        for name in names:
            total = float(np.nansum(rates[name] * weights))
            metrics[f"{average}_{name}"] = float(ratio(total, int(weights.sum())))
    if run.no_answer is not None:
        missing = int(run.no_answers.sum())
        metrics["no_answer_rate"] = float(ratio(missing, int(queries.sum())))
    if run.classes.groups is not None:
        metrics["harmonic_group_recall"] = harmonic_recall(run)
    return metrics
