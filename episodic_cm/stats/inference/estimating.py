"""Intervals for one run, or for the trainings of one method (docs/methods.md).

Each takes its variance from `variance.py`.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit, ndtri

from episodic_cm.core import Array
from episodic_cm.core.ragged import tally
from episodic_cm.core.repeats import count_tasks
from episodic_cm.core.run import Kind, Run, cached_on_run
from episodic_cm.stats.inference.delta_method import statistic_of, value_of
from episodic_cm.stats.inference.design import (
    Design,
    choose_over,
    count_units,
    design_of_run,
    one_try_each,
)
from episodic_cm.stats.inference.draws import rate_sums
from episodic_cm.stats.inference.estimate import TOO_FEW_DATA, Estimate, around, between
from episodic_cm.stats.inference.intervals import (
    cautious_t_test,
    error_level,
    rate_interval,
    t_half_width,
)
from episodic_cm.stats.inference.moments import Moments, mean_of, moments_of
from episodic_cm.stats.inference.rare_classes import class_sums
from episodic_cm.stats.inference.rate_intervals import rates_of
from episodic_cm.stats.inference.variance import Variance, variance_of
from episodic_cm.stats.metrics import ACCURACY, Metric, metric_for, pooled_metrics

# With fewer draws a class, an average of ratios is too biased for an interval.
FEWEST_DRAWS = 25
_BEYOND_LUCK = 0.001  # the chance under which something is no accident
_ROUNDING = 1e-12  # a score that is this close to 0 or 1 is at that limit


def usual_over(run: Run) -> str:
    """Return what the headline accuracy is over: episodes, as in papers, if it can."""
    return choose_over(None, run) if run.kind in Kind.FIXED else "episodes"


@cached_on_run
def estimate_of(run: Run, key: str, over: str | None, confidence: float) -> Estimate:
    """Return a key of `metrics()`, with its interval."""
    metric = metric_for(key, run)
    over = usual_over(run) if over is None else choose_over(over, run, classes=True)
    alpha, moments = error_level(confidence), moments_of(run.episodes)
    is_usual = metric.by_episode and over == "episodes"  # the ± of papers
    if is_usual and count_tasks(run.episodes) == moments.n:
        # The same as below, but to the last digit what a progress bar has shown.
        return moments.accuracy(confidence)
    design, mean = design_of_run(run, over), value_of(run, metric)
    std = moments.mean().std if metric.by_episode else math.nan
    estimate = Estimate(
        mean, math.nan, std, moments.n, confidence, over, units=count_units(design)
    )
    if reason := why_no_interval(design, metric):
        return replace(estimate, why_none=reason)

    statistic = statistic_of(run, metric, over)
    if metric.is_share and (not metric.by_episode or _needs_rate_interval(design)):
        rates = rates_of(design, [statistic])
        are_independent = (rates.sums.draws == rates.sums.n).item()
        estimate = replace(
            estimate,
            with_these_supports=rates.with_these_supports.item(),
            is_adapted=design.has_units or not are_independent,
        )
        return between(estimate, *rates.bounds(alpha), "Wilson")
    found = variance_of(design, [statistic])
    estimate = replace(
        estimate, with_these_supports=found.with_these_supports.item(), is_adapted=True
    )
    if is_usual or metric.lowest < 0:
        return around(estimate, t_half_width(*found.total, confidence), metric.lowest)
    return _between_0_and_1(estimate, found)


def _between_0_and_1(estimate: Estimate, found: Variance) -> Estimate:
    """Give a score its interval on the logit scale, which keeps the ends in range."""
    mean, (variance, freedom) = estimate.mean, found.total
    if np.isnan(variance):
        return estimate
    if min(mean, 1 - mean) < _ROUNDING:
        # The logit is infinite here. Wilson's interval reaches about z² answers.
        z = ndtri(error_level(estimate.confidence) / 2)
        reach = z**2 * np.sqrt(found.rare.one_answer)
        return between(estimate, max(mean - reach, 0), min(mean + reach, 1), "limit")

    quantile = t_half_width(1, freedom, estimate.confidence)

    def ends(variance: Array) -> Array:
        step = quantile * np.sqrt(variance) / (mean * (1 - mean))
        return np.asarray(expit(logit(mean) + np.array([-step, step])))

    # Near a limit, the logit scale would blow the terms for rare classes up until the
    # interval is 0 to 100%. So they too move an end by at most a squared quantile.
    rare = sum(found.rare)
    reach = quantile**2 * np.sqrt(rare)
    (low, high), without = ends(variance), ends(np.maximum(variance - rare, 0))
    low, high = (
        np.maximum(low, without[0] - reach),
        np.minimum(high, without[1] + reach),
    )
    return between(estimate, low, high, "logit")


def over_trainings(
    design: Design, metric: Metric, confidence: float
) -> tuple[Estimate, Variance | None]:
    """Return the mean of a metric over the runs of one side, and its variance."""
    values = np.array([value_of(run, metric) for run in design.runs])
    if np.isnan(values).any():
        nothing = Estimate(math.nan, math.nan, math.nan, len(values), confidence)
        return replace(nothing, over="trainings"), None
    estimate = replace(mean_of(values, confidence), over="trainings")
    if reason := why_no_interval(design, metric):
        return replace(estimate, half_width=math.nan, why_none=reason), None
    statistics = [statistic_of(run, metric, design.over) for run in design.runs]
    found = variance_of(design, statistics)
    estimate = replace(
        estimate,
        with_these_supports=found.with_these_supports.item(),
        is_adapted=design.has_draws or design.has_units or found.has_floor.item(),
    )
    half_width, _ = cautious_t_test(0, found.spreads, confidence)
    is_episodic = metric.by_episode and design.kind not in Kind.FIXED
    if is_episodic and _needs_rate_interval(design):
        sums = rate_sums(design, statistics)
        low, high = rate_interval(sums, error_level(confidence))
        half_width = np.maximum(half_width, (high - low) / 2)
    return around(estimate, half_width, metric.lowest), found


def why_no_interval(design: Design, metric: Metric) -> str:
    """Return what speaks against an interval or a test before any is tried, or ""."""
    for run in design.runs:
        if math.isnan(value_of(run, metric)):
            return "the metric is undefined" if len(run.episodes) else TOO_FEW_DATA
    if design.over == "classes" and any(map(_has_a_fixed_class, design.runs)):
        return "a class is on offer in every episode, so not all classes are drawn"
    if design.has_trainings:
        return ""
    for part in design.parts:
        if part.drawn == "episodes" and len(part.draws) < 2:
            return TOO_FEW_DATA
    if not metric.averages_classes:
        return ""
    for part in design.parts:
        draws = class_sums(part.run, design.over).draws
        if (median := np.median(draws[draws > 0])) < FEWEST_DRAWS:
            drawn = "episodes" if part.drawn == "episodes" else "samples"
            return (
                f"an average over classes needs {FEWEST_DRAWS} {drawn} of the median "
                f"class, which has {median:g}"
            )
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


def _needs_rate_interval(design: Design) -> bool:
    """Tell whether an accuracy is too near 100%, or too even, for Student's t."""
    if design.kind in Kind.FIXED:
        return True
    episodic = [part for part in design.parts if part.drawn == "episodes"]
    draws = np.concatenate([part.draws for part in episodic])
    accuracy = np.concatenate([part.run.episodes.accuracy for part in episodic])
    _, tries, sums = tally(draws, design.num_draws, accuracy)
    return Moments().plus(sums / tries).needs_rate_interval


def all_metrics(run: Run) -> dict[str, float]:
    """Return what ``metrics()`` does: with episodes, their mean accuracy too."""
    if run.kind is Kind.MATRIX:
        return pooled_metrics(run)
    accuracy = estimate_of(run, ACCURACY, None, 0.95)
    return pooled_metrics(run) | {
        ACCURACY: accuracy.mean,
        f"{ACCURACY}_ci95": accuracy.half_width,
    }
