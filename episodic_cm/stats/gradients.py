"""Each key of `metrics()` as a mean over answers, for the variance to take.

A macro F1 is no mean over answers. But near the counts of a run it changes as the mean
of a score does: the metric's gradient in the answer's cell. That is the delta method,
or Taylor linearisation: Woodruff (1971), "A simple method for approximating the
variance of a complicated estimate", Journal of the American Statistical Association 66.
"""

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.run import Run
from episodic_cm.stats import answers
from episodic_cm.stats.accuracy import moments_of
from episodic_cm.stats.answers import Statistics
from episodic_cm.stats.rates import (
    class_rates,
    group_recalls,
    groups_of,
    named_groups,
    ratio,
    summary_metrics,
)

ACCURACY, NO_ANSWER_RATE = "episode_accuracy", "no_answer_rate"
HARMONIC_MEAN = "harmonic_group_recall"
# These are plain shares of all queries.
RATES = "accuracy", "weighted_recall", NO_ANSWER_RATE
_NAMES = {
    ACCURACY: "accuracy",
    HARMONIC_MEAN: "harmonic mean of the groups' recalls",
    NO_ANSWER_RATE: "no-answer rate",
}

# A class's rate is a ratio of two sums. These are their coefficients for the class's
# right answers, its queries, and the answers that named it.
_RATIOS = {
    "precision": ((1, 0, 0), (0, 0, 1)),
    "recall": ((1, 0, 0), (0, 1, 0)),
    "f1": ((2, 0, 0), (0, 1, 1)),
    "iou": ((1, 0, 0), (-1, 1, 1)),
}


def metric_name(metric: str) -> str:
    """Name a metric as it stands within a sentence."""
    words = metric.replace("_", " ").replace("f1", "F1").replace("iou", "IoU")
    return _NAMES.get(metric, words)


def value_of(run: Run, metric: str) -> float:
    """Return a metric of a run that has episodes, or refuse an unknown one."""
    if metric == ACCURACY:
        return moments_of(run.episodes).mean().mean
    values = {NO_ANSWER_RATE: 0.0} | summary_metrics(run)
    if not isinstance(metric, str) or metric not in values:
        hint = "; assign class_groups first" if metric == HARMONIC_MEAN else ""
        known = ", ".join([ACCURACY, *sorted(values)])
        raise ValueError(f"metric must be one of {known}, not {metric!r}{hint}")
    return values[metric]


def statistic_of(run: Run, metric: str, over: str) -> Statistics:
    """Return a metric as the only statistic of a run."""
    if metric == ACCURACY:
        return answers.accuracy(run)
    offers = answers.all_offers(run)
    if metric == NO_ANSWER_RATE:
        return Statistics(offers, lambda _, true, pred: 1.0 * (pred < 0))
    if metric in RATES:
        return Statistics(offers)
    value = value_of(run, metric)
    if metric == HARMONIC_MEAN:
        gradient = _of_harmonic_mean(run, value)
    else:
        gradient = _of_average(run, metric, value, for_new_classes=over == "classes")
    # Scaled to one answer, and with a last column for no answer, whose position is -1.
    if_right, if_true, if_named = np.pad(
        np.nan_to_num(gradient) * run.true_totals.sum(), ((0, 0), (0, 1))
    )

    def score(_: Array, true: Array, pred: Array) -> Array:
        change = if_right[true] * (true == pred) + if_true[true] + if_named[pred]
        return np.asarray(value + change)

    return Statistics(offers, score, is_rate=False)


def _of_average(run: Run, metric: str, value: float, *, for_new_classes: bool) -> Array:
    """Return the gradient in each class's three sums of `_RATIOS`, as (3, N)."""
    average, name = metric.split("_")
    sums = np.array([run.correct_totals, run.true_totals, run.pred_totals], float)
    top, bottom = np.array(_RATIOS[name])
    rate = np.nan_to_num(class_rates(run)[name])
    of_rate = ratio(top[:, None] - rate * bottom[:, None], bottom @ sums)
    weight = sums[1] if average == "weighted" else 1.0 * sums.any(axis=0)
    gradient = np.nan_to_num(of_rate) * weight / weight.sum()
    # More queries of a class give it more weight, and so would more classes like it.
    if average == "weighted" or for_new_classes:
        gradient[1] += (
            np.nan_to_num(ratio(weight, sums[1])) * (rate - value) / weight.sum()
        )
    return np.asarray(gradient)


def _of_harmonic_mean(run: Run, value: float) -> Array:
    """Return the same for the harmonic mean of the groups' recalls."""
    (queries, recall), counts = group_recalls(run), named_groups(run)
    of_recall = counts * ratio(value**2, recall**2 * np.count_nonzero(counts))
    by_group = ratio(of_recall, queries) * [np.ones_like(recall), -recall, 0 * recall]
    return np.asarray(by_group[:, groups_of(run)[0]])
