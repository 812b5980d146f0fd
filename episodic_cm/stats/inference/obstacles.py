"""What speaks against an interval or a test, before any is tried.

Each function returns the reason in a user's words, or "" if there is none.
"""

import math
from collections.abc import Sequence

import numpy as np

from episodic_cm.core.repeats import without_repeats
from episodic_cm.core.run import Kind, Run
from episodic_cm.stats.inference.design import Design, one_try_each
from episodic_cm.stats.inference.estimate import TOO_FEW_DATA
from episodic_cm.stats.inference.rare_classes import class_sums
from episodic_cm.stats.inference.statistic import (
    freedom_over_classes,
    is_of_whole_episodes,
    value_of,
)
from episodic_cm.stats.metrics.counts import CountMetric
from episodic_cm.stats.metrics.entry import Metric
from episodic_cm.stats.metrics.means import MeanMetric, measured
from episodic_cm.stats.samples.mistakes import uses_of

# With fewer draws a class, an average of ratios is too biased for an interval.
FEWEST_DRAWS = 25
_BEYOND_LUCK = 0.001  # the chance under which something is no accident


def why_no_interval(design: Design, metric: Metric) -> str:
    """Return the first reason why a metric of some runs gets no interval or test."""
    return (
        _why_no_value(design, metric)
        or _why_not_over_classes(design, metric)
        or _why_no_spread(design, metric)
        or _why_too_few_draws(design, metric)
    )


def why_only_over_episodes(metric: Metric, runs: Sequence[Run]) -> str:
    """Return why a metric cannot be over samples, subjects or classes."""
    fixed = [run for run in runs if run.kind in Kind.FIXED]
    if len(runs) > 1 and is_of_whole_episodes(metric, fixed):
        return "is one number for a whole test set"
    # An open set's AUROC rests on the unknown queries as much as on the known ones.
    ignoring = [
        run
        for run in runs
        if run.kind is Kind.EPISODES and run.ignore_index is not None
    ]
    if is_of_whole_episodes(metric, ignoring):
        return "is of whole episodes, whose ignored queries are not kept"
    return ""


def _why_no_value(design: Design, metric: Metric) -> str:
    for run in design.runs:
        if math.isnan(value_of(run, metric)):
            return "the metric is undefined" if len(run.episodes) else TOO_FEW_DATA
    return ""


def _why_not_over_classes(design: Design, metric: Metric) -> str:
    if design.over != "classes":
        return ""
    if any(_has_a_fixed_class(run) for run in design.runs):
        return "a class is on offer in every episode, so not all classes are drawn"
    if any(freedom_over_classes(run, metric) == 0 for run in design.runs):
        return "the group has only one class"
    return ""


def _has_a_fixed_class(run: Run) -> bool:
    """Tell whether a class, such as a background, is always on offer by design.

    The jackknife would take it for one draw that decides the whole result.
    """
    episodes = one_try_each(run).episodes
    offered = np.bincount(episodes.offers.columns["classes"])
    if offered.max() < len(episodes):
        return False
    classes = np.count_nonzero(offered)
    return bool(classes * np.prod(episodes.ways / classes) < _BEYOND_LUCK)


def _why_no_spread(design: Design, metric: Metric) -> str:
    """Return why the numbers of some runs cannot show how their mean varies."""
    if not isinstance(metric, MeanMetric) or metric.is_share:  # a share has floors
        return ""
    needed = metric.fewest_errors
    if needed and (errors := _count_errors(design)) < needed:
        return f"it needs {needed} wrong answers, and there are {errors}"
    is_one_test = not design.has_trainings and design.kind in Kind.FIXED
    if is_one_test and is_of_whole_episodes(metric, design.runs):
        return "the value never varies within a run"
    for side in design.sides:
        numbers = [measured(run, metric).numbers for run in side]
        if min(map(np.min, numbers)) < max(map(np.max, numbers)):
            return ""
    return "the value never varies"


def _count_errors(design: Design) -> int:
    """Count the wrong answers of all runs. A sample, or a repeat, counts once."""
    is_ever_wrong = np.zeros(len(design.runs[0].sample_ids), bool)
    without_ids = 0
    for run in design.runs:
        if "queries" in run.roles:
            is_ever_wrong |= uses_of(run).errors > 0
        else:
            episodes = without_repeats(run).episodes
            without_ids += int(episodes.queries.sum() - episodes.correct.sum())
    return int(is_ever_wrong.sum()) + without_ids


def _why_too_few_draws(design: Design, metric: Metric) -> str:
    if design.has_trainings:  # whose spread is enough
        return ""
    if any(part.drawn == "episodes" and len(part.draws) < 2 for part in design.parts):
        return TOO_FEW_DATA
    if not (isinstance(metric, CountMetric) and metric.averages_classes):
        return ""
    for part in design.parts:
        is_averaged = metric.totals(part.run).counted > 0
        median = np.median(class_sums(part.run, design.over).draws[is_averaged])
        if median < FEWEST_DRAWS:
            drawn = "episodes" if part.drawn == "episodes" else "samples"
            return (
                f"an average over classes needs {FEWEST_DRAWS} {drawn} of the median "
                f"class, which has {median:g}"
            )
    return ""
