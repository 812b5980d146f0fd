"""Intervals for one run, or for the trainings of one method (docs/statistics.md).

Each takes its variance from `variance.py`. Every run here is without its repeats.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtr, stdtrit

from episodic_cm.core import Array
from episodic_cm.core.ragged import tally
from episodic_cm.core.repeats import count_tasks
from episodic_cm.core.run import Run, cached_on_run
from episodic_cm.stats import variance
from episodic_cm.stats.accuracy import (
    Estimate,
    Moments,
    around,
    between,
    error_level,
    mean_of,
    moments_of,
    t_half_width,
)
from episodic_cm.stats.answers import Statistics
from episodic_cm.stats.design import (
    Design,
    choose_over,
    count_units,
    design_of,
    has_fixed_supports,
    is_one_test_set,
)
from episodic_cm.stats.gradients import (
    ACCURACY,
    HARMONIC_MEAN,
    RATES,
    statistic_of,
    value_of,
)
from episodic_cm.stats.intervals import RateSums, rate_interval
from episodic_cm.stats.mistakes import uses_of
from episodic_cm.stats.rates import ratio

# With fewer draws a class, an average of ratios is too biased for an interval.
FEWEST_DRAWS = 25


class Rates(NamedTuple):
    """Some rates of one side, each of shape (S,)."""

    sums: RateSums  # over draws
    bounds: Callable[[float], tuple[Array, Array]]  # at an error level
    with_these_supports: Array


def usual_over(run: Run) -> str:
    """Return what the headline accuracy is over: episodes, as in papers, if it can."""
    return choose_over(None, run) if is_one_test_set(run) else "episodes"


@cached_on_run
def estimate_of(run: Run, metric: str, over: str | None, confidence: float) -> Estimate:
    """Return a key of `metrics()`, with its interval."""
    over = usual_over(run) if over is None else choose_over(over, run, classes=True)
    alpha, moments = error_level(confidence), moments_of(run.episodes)
    if (metric, over, count_tasks(run.episodes)) == (ACCURACY, "episodes", moments.n):
        # The same as below, but to the last digit what a progress bar has shown.
        return moments.accuracy(confidence)
    design, mean = design_of([run], over=over), value_of(run, metric)
    std = moments.mean().std if metric == ACCURACY else math.nan
    estimate = Estimate(
        mean, math.nan, std, moments.n, confidence, over, units=count_units(design)
    )
    if reason := why_no_interval(design, metric):
        return replace(estimate, why_none=reason)

    statistic = statistic_of(run, metric, over)
    if metric in RATES or (metric == ACCURACY and _needs_rate_interval(design)):
        rates = rates_of(design, [statistic])
        estimate = replace(
            estimate, with_these_supports=rates.with_these_supports.item()
        )
        return between(estimate, *rates.bounds(alpha), "Wilson")
    if mean in (0, 1):
        return replace(estimate, why_none="a score at its limit shows no spread")
    found = variance.variance_of(design, [statistic])
    estimate = replace(estimate, with_these_supports=found.with_these_supports.item())
    half_width = t_half_width(*found.total, confidence)
    if (metric, over) == (ACCURACY, "episodes"):  # the ± of papers
        return around(estimate, half_width)
    # The delta method on the logit scale, which keeps the ends between 0 and 1.
    step = half_width / (mean * (1 - mean))
    return between(
        estimate, expit(logit(mean) - step), expit(logit(mean) + step), "logit"
    )


def over_trainings(
    runs: Sequence[Run], metric: str, over: str | None, confidence: float
) -> tuple[Estimate, Design]:
    """Return the mean of a metric over aligned runs, with its interval."""
    design = design_of(runs, over=choose_over(over or "episodes", *runs, classes=True))
    values = np.array([value_of(run, metric) for run in runs])
    if np.isnan(values).any():
        nothing = Estimate(math.nan, math.nan, math.nan, len(runs), confidence)
        return replace(nothing, over="trainings"), design
    statistics = [statistic_of(run, metric, design.over) for run in runs]
    found = variance.variance_of(design, statistics)
    estimate = replace(
        mean_of(values, confidence),
        over="trainings",
        with_these_supports=found.with_these_supports.item(),
    )
    half_width = t_half_width(*found.total, confidence)
    is_episodic = metric == ACCURACY and not design.is_fixed_test_set
    if is_episodic and _needs_rate_interval(design):
        sums = variance.rate_sums(design, statistics)
        low, high = rate_interval(sums, error_level(confidence))
        half_width = np.maximum(half_width, (high - low) / 2)
    return around(estimate, half_width), design


def why_no_interval(design: Design, metric: str) -> str:
    """Return what speaks against an interval or a test before any is tried, or ""."""
    for run in design.runs:
        if math.isnan(value_of(run, metric)):
            return "the metric is undefined" if len(run.episodes) else "too few data"
    if design.has_trainings:
        return ""
    for part in design.parts:
        if part.drawn == "episodes" and len(part.draws) < 2:
            return "too few data"
    if metric in (ACCURACY, HARMONIC_MEAN, *RATES):
        return ""
    for part in design.parts:
        if (median := np.median(variance.draws_of_classes(part))) < FEWEST_DRAWS:
            drawn = "episodes" if part.drawn == "episodes" else "samples"
            return (
                f"an average over classes needs {FEWEST_DRAWS} {drawn} of the median "
                f"class, which has {median:g}"
            )
    return ""


def _needs_rate_interval(design: Design) -> bool:
    """Tell whether an accuracy is too near 100%, or too even, for Student's t."""
    if design.is_fixed_test_set:
        return True
    episodic = [part for part in design.parts if part.drawn == "episodes"]
    draws = np.concatenate([part.draws for part in episodic])
    accuracy = np.concatenate([part.run.episodes.accuracy for part in episodic])
    _, tries, sums = tally(draws, design.num_draws, accuracy)
    return Moments().plus(sums / tries).needs_rate_interval


def rates_of(design: Design, statistics: Sequence[Statistics]) -> Rates:
    """Return Wilson's intervals for some rates of one run, over its draws and units.

    The variance over units enters as a design effect. Its pull toward a usual value is
    ours: see calibrate_samples.py and calibrate_subjects.py in benchmarks/.
    """
    sums = variance.rate_sums(design, statistics)
    extra, with_these_supports = variance.over_units(design, statistics)
    if not design.has_units:
        return Rates(
            sums, lambda alpha: rate_interval(sums, alpha), with_these_supports
        )

    # Few units tell little about their spread, so two more lean toward a usual one.
    units = extra.freedom + 1
    if design.is_fixed_test_set:  # that all answers of a subject agree
        samples = sums.draws
        usual = np.maximum(1 / units - ratio(1, samples), 0)
    else:  # that a sample gets the same answer in every episode
        samples = _population(design.runs[0], design.over, statistics[0])
        usual = ratio(1, samples)
    share = ratio(extra.variance, sums.rate * (1 - sums.rate))
    share = np.where(np.isnan(share) & (extra.variance >= 0), usual, share)
    share = ((units - 1) * share + 2 * usual) / (units + 1)
    # Student's t for subjects with many samples, and the normal for those with one.
    freedom = (units - 1) / np.maximum(1 - ratio(units, samples), 1e-3) ** 2

    def bounds(alpha: float) -> tuple[Array, Array]:
        return rate_interval(sums, 2 * ndtr(stdtrit(freedom, alpha / 2)), share)

    return Rates(sums, bounds, with_these_supports)


def _population(run: Run, over: str, statistics: Statistics) -> Array:
    """Estimate how many samples, or classes, each statistic is about."""
    size, offers = len(run.classes), statistics.offers
    classes = run.episodes.offers.columns["classes"][offers.columns["offer"]]
    keys, _ = tally(offers.rows * size + classes, len(offers) * size)
    members = np.ones(size) if over == "classes" else _class_sizes(run)
    return np.bincount(keys // size, members[keys % size], len(offers))


@cached_on_run
def _class_sizes(run: Run) -> Array:
    """Estimate the size of each class, as (N,), from how often its samples recur.

    As in capture-recapture, two draws from m samples are the same one time in m.
    """
    episodes, uses, size = run.episodes, uses_of(run), len(run.classes)
    class_of, offered = np.maximum(run.sample_classes, 0), episodes.offers["classes"]
    drawn, times = episodes.offer_queries.astype(float), uses.queries.astype(float)
    if "supports" in run.roles:
        varies = ~has_fixed_supports(run)
        drawn += episodes.offer_supports * varies[offered]
        times += uses.supports * varies[class_of]
    pairs = np.bincount(offered, drawn, size) ** 2  # of samples from different episodes
    pairs -= np.bincount(offered, drawn**2, size)
    recurrences = np.maximum(np.bincount(class_of, times * (times - 1), size), 1)
    seen = np.bincount(class_of, times > 0, size)
    return np.asarray(np.maximum(seen, pairs / recurrences))
