"""Intervals for one run, or for the trainings of one method (docs/methods.md).

Each takes its variance from `variance.py`.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit, ndtri

from episodic_cm.core import Array
from episodic_cm.core.ragged import tally
from episodic_cm.core.repeats import count_tasks
from episodic_cm.core.run import Kind, Run, cached_on_run
from episodic_cm.stats.inference.design import (
    Design,
    choose_over,
    count_units,
    design_of_run,
)
from episodic_cm.stats.inference.draws import rate_sums
from episodic_cm.stats.inference.estimate import Estimate, around, between
from episodic_cm.stats.inference.intervals import (
    cautious_t_test,
    error_level,
    rate_interval,
    t_half_width,
)
from episodic_cm.stats.inference.moments import Moments, mean_of, moments_of
from episodic_cm.stats.inference.obstacles import (
    why_no_interval,
    why_only_over_episodes,
)
from episodic_cm.stats.inference.rate_intervals import rates_of
from episodic_cm.stats.inference.statistic import (
    episode_values,
    statistic_of,
    value_of,
)
from episodic_cm.stats.inference.variance import Variance, variance_of
from episodic_cm.stats.metrics.counts import (
    ACCURACY,
    METRICS,
    pooled_metrics,
)
from episodic_cm.stats.metrics.entry import Metric
from episodic_cm.stats.metrics.keys import mean_metrics
from episodic_cm.stats.metrics.means import MeanMetric

_LARGEST_EXPONENT = 100  # which keeps the end of a useless interval finite
_ROUNDING = 1e-12  # a score that is this close to 0 or 1 is at that limit


def usual_over(run: Run) -> str:
    """Return what the headline accuracy is over: episodes, as in papers, if it can."""
    return choose_over(None, run) if run.kind in Kind.FIXED else "episodes"


def over_for(metric: Metric, runs: Sequence[Run], over: str | None, usual: str) -> str:
    """Check what the caller wants a metric's interval to be over, or take the usual."""
    chosen = usual if over is None else choose_over(over, *runs, classes=True)
    if not (reason := why_only_over_episodes(metric, runs)):
        return chosen
    if over not in (None, "episodes"):
        raise ValueError(
            f"{metric.name} {reason}, so nothing shows how it varies over {over}; "
            "drop over=, or give it for each query"
        )
    return "episodes"


def accuracy_of(run: Run, over: str | None = None) -> Estimate:
    """Return the headline accuracy, with its 95% interval."""
    return estimate_of(run, METRICS[ACCURACY], over, 0.95)


@cached_on_run
def estimate_of(
    run: Run, metric: Metric, over: str | None, confidence: float
) -> Estimate:
    """Return a metric of one run, with its interval."""
    alpha, count = error_level(confidence), len(run.episodes)
    over = over_for(metric, [run], over, usual_over(run))
    is_usual = metric.by_episode and over == "episodes"  # the ± of papers
    if metric == METRICS[ACCURACY] and is_usual and count_tasks(run.episodes) == count:
        # The same as below, but to the last digit what a progress bar has shown.
        return moments_of(run.episodes).accuracy(confidence)
    design = design_of_run(run, over)
    estimate = Estimate(
        value_of(run, metric),
        half_width=math.nan,
        std=_std_over_episodes(run, metric),
        n=count,
        confidence=confidence,
        over=over,
        units=count_units(design),
        in_percent=metric.in_percent,
    )
    if reason := why_no_interval(design, metric):
        return replace(estimate, why_none=reason)

    statistic = statistic_of(run, metric, over)
    is_pooled = not metric.by_episode
    if metric.is_share and (is_pooled or _needs_rate_interval(design, metric)):
        rates = rates_of(design, [statistic])
        are_independent = (rates.sums.draws == rates.sums.n).item()
        estimate = replace(
            estimate,
            with_these_supports=rates.with_these_supports.item(),
            is_adapted=design.has_units or not are_independent,
        )
        return between(estimate, *rates.bounds(alpha), "Wilson")
    found = variance_of(design, [statistic])
    is_plain_mean = metric.by_episode and not (design.has_units or design.has_tries)
    estimate = replace(
        estimate,
        with_these_supports=found.with_these_supports.item(),
        is_adapted=not is_plain_mean,
    )
    is_score = metric.is_share or metric.rare_terms > 0
    if is_score and metric.range == (0, 1) and not is_usual:
        return _between_0_and_1(estimate, found)
    return with_half_width(estimate, t_half_width(*found.total, confidence), metric)


def with_half_width(estimate: Estimate, half_width: Array, metric: Metric) -> Estimate:
    """Give the estimate of a metric Student's interval, within the metric's range."""
    if not (isinstance(metric, MeanMetric) and metric.is_skewed and estimate.mean > 0):
        return around(estimate, half_width, metric.range)
    factor = np.exp(np.minimum(half_width / estimate.mean, _LARGEST_EXPONENT))
    high = np.minimum(estimate.mean * factor, metric.highest)
    return between(estimate, estimate.mean / factor, high, "log")


def _std_over_episodes(run: Run, metric: Metric) -> float:
    if metric == METRICS[ACCURACY]:  # again to the last digit
        return moments_of(run.episodes).mean().std
    return mean_of(episode_values(run, metric)).std if metric.by_episode else math.nan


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
    low = np.maximum(low, without[0] - reach)
    high = np.minimum(high, without[1] + reach)
    return between(estimate, low, high, "logit")


def over_trainings(
    design: Design, metric: Metric, confidence: float
) -> tuple[Estimate, Variance | None]:
    """Return the mean of a metric over the runs of one side, and its variance."""
    values = np.array([value_of(run, metric) for run in design.runs])
    estimate = replace(
        mean_of(values, confidence), over="trainings", in_percent=metric.in_percent
    )
    if reason := why_no_interval(design, metric):
        return replace(estimate, half_width=math.nan, why_none=reason), None
    statistics = [statistic_of(run, metric, design.over) for run in design.runs]
    found = variance_of(design, statistics)
    has_further_terms = bool(found.has_floor | found.biases.any())
    estimate = replace(
        estimate,
        with_these_supports=found.with_these_supports.item(),
        is_adapted=design.has_draws or design.has_units or has_further_terms,
    )
    half_width, _ = cautious_t_test(0, found.spreads, confidence)
    is_mean_share = metric.by_episode and metric.is_share
    is_episodic = design.kind not in Kind.FIXED
    if is_mean_share and is_episodic and _needs_rate_interval(design, metric):
        sums = rate_sums(design, statistics)
        low, high = rate_interval(sums, error_level(confidence))
        half_width = np.maximum(half_width, (high - low) / 2)
    return with_half_width(estimate, half_width, metric), found


def _needs_rate_interval(design: Design, metric: Metric) -> bool:
    """Tell whether a mean share is too near its limit, or too even, for Student's t."""
    if design.kind in Kind.FIXED:
        return True
    episodic = [part for part in design.parts if part.drawn == "episodes"]
    draws = np.concatenate([part.draws for part in episodic])
    shares = np.concatenate([episode_values(part.run, metric) for part in episodic])
    _, tries, sums = tally(draws, design.num_draws, shares)
    # An accuracy is seldom near 0, but a user's rate may be one of rare events.
    sides = [sums / tries, 1 - sums / tries] if metric.is_users else [sums / tries]
    return any(Moments().plus(each).needs_rate_interval for each in sides)


def all_metrics(run: Run) -> dict[str, float]:
    """Return what ``metrics()`` does: with episodes, the means over them too."""
    if run.kind is Kind.MATRIX:
        return pooled_metrics(run)
    accuracy = accuracy_of(run)
    headline = {ACCURACY: accuracy.mean, f"{ACCURACY}_ci95": accuracy.half_width}
    return pooled_metrics(run) | headline | mean_metrics(run)
