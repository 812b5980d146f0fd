"""Figures for groups of classes, such as base and novel ones."""

from collections.abc import Sequence

import numpy as np

from episodic_cm.core.ragged import tally
from episodic_cm.core.run import Run, kept_on_run
from episodic_cm.core.types import Array
from episodic_cm.stats.intervals import rate_interval, sums_by_class
from episodic_cm.stats.rates import ratio

NO_GROUP = "(no group)"


def number_groups(groups: Sequence[str | None]) -> tuple[Array, list[str]]:
    """Return each class's group number, and the groups in order of appearance."""
    number_of = {group: n for n, group in enumerate(dict.fromkeys(groups))}
    names = [NO_GROUP if group is None else group for group in number_of]
    return np.array([number_of[group] for group in groups], int), names


@kept_on_run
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


def harmonic_recall(run: Run) -> float:
    """Return the harmonic mean of the named groups' recalls; NaN below two."""
    queries, recall = group_recalls(run)
    recall = recall[(queries > 0) & (np.array(groups_of(run)[1], object) != NO_GROUP)]
    if len(recall) < 2:
        return np.nan
    return float(len(recall) / np.sum(1 / recall)) if recall.all() else 0.0


def group_figures(run: Run, alpha: float) -> dict[str, Array]:
    """Return the columns of `per_group`."""
    (group, names), (queries, recall) = groups_of(run), group_recalls(run)
    size, strayed = len(names), np.zeros(len(names))
    for true, pred, count in run.cell_chunks():
        strayed += np.bincount(group[true], count * (group[true] != group[pred]), size)
    columns = {
        "classes": np.bincount(group, minlength=size),
        "queries": queries,
        "recall": recall,
        "to_other_groups": ratio(strayed, queries),
    }
    if run.has_episodes:
        episodes, offers = run.episodes, run.episodes.offers
        keys, _, asked, hits = tally(
            offers.rows * size + group[offers.columns["classes"]],
            len(episodes) * size,
            episodes.offer_queries,
            episodes.offer_correct,
        )
        sums = sums_by_class(keys % max(size, 1), asked, hits, size)
        columns["recall_low"], columns["recall_high"] = rate_interval(sums, alpha)
    return columns
