"""Each metric as a mean over answers, for the variance to take.

A macro F1 is no mean over answers. But near the counts of a run it changes as the mean
of a score does: the metric's gradient in the answer's cell. That is the delta method,
or Taylor linearisation: Woodruff (1971), "A simple method for approximating the
variance of a complicated estimate", Journal of the American Statistical Association 66.
"""

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.run import Run
from episodic_cm.stats.inference import answers
from episodic_cm.stats.inference.answers import Statistics
from episodic_cm.stats.inference.moments import moments_of
from episodic_cm.stats.metrics import Metric, accuracy, totals_of
from episodic_cm.stats.rates import ratio


def value_of(run: Run, metric: Metric) -> float:
    """Return a metric of a run that has episodes."""
    if metric.by_episode:
        return moments_of(run.episodes).mean().mean
    return metric.value(totals_of(run))


def statistic_of(run: Run, metric: Metric, over: str) -> Statistics:
    """Return a metric as the only statistic of a run."""
    if metric.by_episode:
        return answers.accuracy(run)
    if metric.value is accuracy:  # the default score, which needs no list of the cells
        return Statistics(answers.all_offers(run))

    totals = totals_of(run)
    value, gradient = metric.value(totals), metric.gradient(totals)
    of_query = gradient.true
    if over == "classes":  # a new class brings a weight, which its queries share
        weight_each = np.nan_to_num(ratio(totals.counted, totals.true))
        of_query = of_query + gradient.counted * weight_each

    def for_one_answer(derivative: Array | float) -> Array:
        """Scale a derivative, and append a zero for no answer, which is class -1."""
        return np.append(np.full(totals.true.shape, derivative) * totals.true.sum(), 0)

    if_right, if_true, if_named = map(
        for_one_answer, (gradient.right, of_query, gradient.named)
    )

    def score(_: Array, true: Array, pred: Array) -> Array:
        y = value + (if_right[true] * (true == pred) + if_true[true] + if_named[pred])
        return np.asarray(np.rint(y) if metric.is_share else y)  # exactly 0 or 1

    offers, steps = answers.all_offers(run), metric.steps and metric.steps(totals)
    return Statistics(offers, score, is_rate=metric.is_share, steps=steps)
