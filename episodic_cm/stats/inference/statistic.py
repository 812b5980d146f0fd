"""Each metric as a mean over answers, for the variance to take.

A loss is such a mean, and a macro F1 is not. But near the counts of a run it changes
as the mean of a score does: the metric's gradient in the answer's cell. That is the
delta method, or Taylor linearisation: Woodruff (1971), "A simple method for
approximating the variance of a complicated estimate", Journal of the American
Statistical Association 66.
"""

import math
from collections.abc import Sequence

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.run import Kind, Run
from episodic_cm.stats.inference import answers
from episodic_cm.stats.inference.answers import Statistics
from episodic_cm.stats.inference.design import design_of_run
from episodic_cm.stats.inference.moments import moments_of
from episodic_cm.stats.inference.variance import variance_of
from episodic_cm.stats.metrics.counts import CountMetric, accuracy, members_of
from episodic_cm.stats.metrics.entry import Metric
from episodic_cm.stats.metrics.means import MeanMetric, mean_value, measured
from episodic_cm.stats.rates import ratio


def value_of(run: Run, metric: Metric) -> float:
    """Return a metric of a run that has episodes."""
    if isinstance(metric, MeanMetric):
        return mean_value(run, metric)
    assert isinstance(metric, CountMetric)
    if metric.by_episode:
        return moments_of(run.episodes).mean().mean
    return metric.value(metric.totals(run))


def episode_values(run: Run, metric: Metric) -> Array:
    """Return each episode's own value of a metric that is their mean."""
    if isinstance(metric, MeanMetric):
        return measured(run, metric).of_episodes
    return run.episodes.accuracy


def is_of_whole_episodes(metric: Metric, runs: Sequence[Run]) -> bool:
    """Tell whether a run has one number for each episode, and none for its queries."""
    return isinstance(metric, MeanMetric) and any(
        measured(run, metric).of_queries is None for run in runs
    )


def statistic_of(run: Run, metric: Metric, over: str) -> Statistics:
    """Return a metric as the only statistic of a run."""
    if isinstance(metric, MeanMetric):
        statistic = Statistics(
            answers.all_offers(run),
            by_episode=metric.by_episode and len(run.episodes) > 1,
            is_rate=metric.is_share,
            measured=measured(run, metric),
        )
        if metric.bias:
            effect = _design_effect(run, statistic, over)
            statistic = statistic._replace(bias=metric.bias(run, effect))
    else:
        assert isinstance(metric, CountMetric)
        statistic = _of_counts(run, metric, over)
    if over == "classes":
        return statistic._replace(most_freedom=freedom_over_classes(run, metric))
    return statistic


def freedom_over_classes(run: Run, metric: Metric) -> float:
    """Return the most degrees of freedom that the classes can give a metric.

    Both limits are ours, and benchmarks/calibration/ checks them.
    """
    if isinstance(metric, CountMetric) and metric.group is not None:
        return float(metric.totals(run).counted.sum() - 1)
    if is_of_whole_episodes(metric, [run]):  # so many episodes have no class in common
        offered = np.count_nonzero(np.bincount(run.episodes.offers["classes"]))
        return float(offered / run.episodes.ways.mean())
    return math.inf


def _design_effect(run: Run, statistic: Statistics, over: str) -> float:
    """Return how many of a run's numbers are worth one independent one: at least 1."""
    assert statistic.measured is not None
    if run.kind in Kind.FIXED and over != "subjects":  # it has no other draws
        over = "samples"
    numbers = statistic.measured.numbers
    found = variance_of(design_of_run(run, over), [statistic]).total.variance
    return float(np.fmax(ratio(found, numbers.var() / len(numbers)), 1).item())


def _of_counts(run: Run, metric: CountMetric, over: str) -> Statistics:
    if metric.by_episode:
        return answers.accuracy(run)
    if metric.value is accuracy:  # the default score, which needs no list of the cells
        if metric.group is None:
            return Statistics(answers.all_offers(run))
        return answers.recalls(run, members_of(run, metric.group) - 1, 1)

    totals = metric.totals(run)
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
