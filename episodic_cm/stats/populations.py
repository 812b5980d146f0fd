"""Intervals over more episodes, new samples or new classes (docs/statistics.md)."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from episodic_cm.core import Array
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.run import Run, kept_on_run
from episodic_cm.inputs.arrays import check_choice
from episodic_cm.stats import jackknife
from episodic_cm.stats.accuracy import Estimate, error_level, mean_of, t_half_width
from episodic_cm.stats.intervals import rate_interval, recall_sums
from episodic_cm.stats.jackknife import Outcomes
from episodic_cm.stats.rates import ratio


def choose_over(over: str | None, *runs: Run, classes: bool = False) -> str:
    """Check what an interval is to be over; by default samples, if they are known."""
    known = all(len(run.roles) == 2 for run in runs)
    if over is None:
        return "samples" if known else "episodes"
    check_choice(over, "over", "episodes", "samples", *(["classes"] if classes else []))
    if over == "samples" and not known:
        raise ValueError(
            "over='samples' needs the ids of both queries and supports; pass "
            "query_ids=, support_ids= and support_labels= with every episode"
        )
    return over


def accuracy_over(run: Run, over: str, confidence: float) -> Estimate:
    """Return the mean accuracy of the episodes, with any of the three intervals."""
    choose_over(over, run, classes=True)
    estimate = replace(mean_of(run.episodes.accuracy, confidence), over=over)
    if over == "episodes" or estimate.n < 2:
        return estimate
    extra, freedom = extra_variance(run, over)
    variance = estimate.std**2 / estimate.n + extra
    # Episodes that all score alike show nothing of how other data would differ.
    half_width = float(t_half_width(variance or math.nan, freedom, confidence))
    if over == "samples" or math.isnan(half_width):
        return replace(estimate, half_width=half_width)
    mean = estimate.mean
    step = half_width / (mean * (1 - mean))
    low, high = expit(logit(mean) + np.array([-step, step])).tolist()
    return replace(estimate, half_width=(high - low) / 2, bounds=(low, high))


@kept_on_run
def extra_variance(run: Run, over: str) -> tuple[float, float]:
    """Return what other data add to the variance of the accuracy, and its freedom."""
    if over == "samples":
        return jackknife.accuracy_variance(Outcomes.of(run)), math.inf
    return class_variance(run.episodes, run.episodes.accuracy)


def class_variance(episodes: Episodes, values: Array) -> tuple[float, float]:
    """Return what new classes add to the variance of a mean, and its freedom."""
    ways, drawn = episodes.ways, episodes.sum_by_class(np.ones(len(episodes)))
    size, way = int(np.count_nonzero(drawn)), ways.mean()
    if size <= way:  # every episode has every class, so none can be left out
        return math.nan, math.nan
    centred = values - values.mean()
    by_class = episodes.sum_by_class(centred)
    noise = np.sum(ways * (1 - ways / size) * centred**2)
    scale = size * (size - 1) / (size - way) ** 2 / len(values) ** 2
    return max(0.0, float(scale * (by_class @ by_class - noise))), size - 1.0


@kept_on_run
def recall_intervals(
    run: Run, over: str, confidence: float
) -> tuple[Array, Array, Array]:
    """Return the episodes behind each recall, and the ends of its interval."""
    alpha, sums = error_level(confidence), recall_sums(run.episodes, len(run.classes))
    episodes = sums.episodes.astype(np.int64)
    if over == "episodes":
        return episodes, *rate_interval(sums, alpha)
    n, variance = jackknife.population_of(run).size, recall_variance(run)
    share = ratio(variance, sums.rate * (1 - sums.rate))
    share = np.where(np.isnan(share) & ~np.isnan(variance), ratio(1, n), share)
    # Few samples tell little about their spread, so lean toward independent ones.
    share = ((n - 1) * share + ratio(2, n)) / (n + 1)
    return episodes, *rate_interval(sums, alpha, share)


@kept_on_run
def recall_variance(run: Run) -> Array:
    """Return what new samples add to the variance of each recall."""
    return jackknife.recall_variance(Outcomes.of(run))
