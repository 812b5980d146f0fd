"""Tests of whether two runs differ. Both must number their classes alike."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import stdtr

from episodic_cm.core.episodes import Episodes
from episodic_cm.core.types import Array
from episodic_cm.stats.accuracy import Estimate, mean_of, t_half_width
from episodic_cm.stats.intervals import RateSums, recall_sums, sums_by_class
from episodic_cm.stats.rates import ratio


def paired_accuracy(
    a: Episodes, b: Episodes, confidence: float
) -> tuple[Estimate, float]:
    """Return a's mean accuracy minus b's, and the p-value of the paired t test."""
    gain = a.correct - b.correct
    sample = mean_of(gain / a.queries, confidence)
    variance = sample.std**2 / sample.n
    if variance == 0:  # equal by luck: assume that queries are independent
        variance = np.sum(np.abs(gain) / a.queries / a.queries) / sample.n**2
    half_width, p_value = _t_test(sample.mean, variance, sample.n - 1, confidence)
    return replace(sample, half_width=float(half_width)), float(p_value)


def unpaired_accuracy(
    a: Episodes, b: Episodes, confidence: float
) -> tuple[Estimate, float]:
    """Return a's mean accuracy minus b's, and the p-value of Welch's test."""
    # As in the paired test, at the rate of both runs together.
    rate = (a.accuracy.mean() + b.accuracy.mean()) / 2
    if_unvaried = [rate * (1 - rate) / run.queries.sum() for run in (a, b)]
    return unpaired_means(a.accuracy, b.accuracy, confidence, if_unvaried)


def unpaired_means(
    a: Array, b: Array, confidence: float = 0.95, if_unvaried: list[float] | None = None
) -> tuple[Estimate, float]:
    """Return Welch's test. `if_unvaried` replaces two variances that are zero."""
    first, second = mean_of(a), mean_of(b)
    variances = [sample.std**2 / sample.n for sample in (first, second)]
    if sum(variances) == 0 and if_unvaried:
        variances = if_unvaried
    freedom = _welch_freedom(variances[0], first.n, variances[1], second.n)
    mean, std = first.mean - second.mean, math.hypot(first.std, second.std)
    half_width, p_value = _t_test(mean, sum(variances), freedom, confidence)
    estimate = Estimate(mean, float(half_width), std, first.n + second.n, confidence)
    return estimate, float(p_value)


def recall_differences(
    a: Episodes, b: Episodes, paired: bool, size: int, confidence: float
) -> dict[str, Array]:
    """Test the difference in each class's recall."""
    first, second = recall_sums(a, size), recall_sums(b, size)
    difference = first.rate - second.rate
    if paired:
        variance, freedom = _paired_variance(a, b, size)
    else:
        variance, freedom = _unpaired_variance(first, second)
    half_width, p_value = _t_test(difference, variance, freedom, confidence)
    p_adjusted = _benjamini_hochberg(p_value)
    return {
        "recall_a": first.rate,
        "recall_b": second.rate,
        "difference": difference,
        "low": np.maximum(difference - half_width, -1),
        "high": np.minimum(difference + half_width, 1),
        "p_adjusted": p_adjusted,
        "significant": p_adjusted < 1 - confidence,
    }


def matching_offers(a: Episodes, b: Episodes) -> Array:
    """For paired episodes, return the offer of b that has the class of each of a's."""
    in_a, in_b = (np.lexsort((e.offers["classes"], e.offers.rows)) for e in (a, b))
    offers = np.empty_like(in_b)
    offers[in_a] = in_b
    return offers


def _paired_variance(a: Episodes, b: Episodes, size: int) -> tuple[Array, Array]:
    classes = a.offers["classes"]
    gain = a.offer_correct - b.offer_correct[matching_offers(a, b)]
    sums = sums_by_class(classes, a.offer_queries, gain, size)
    # A few episodes can agree by luck, so never go under independent queries,
    # nor under one query: no finite sample shows a difference of exactly zero.
    floor = np.maximum(np.bincount(classes, np.abs(gain), size), 1)
    variance = ratio(np.maximum(sums.clustered_variance, floor), sums.n**2)
    return variance, sums.episodes - 1


def _unpaired_variance(a: RateSums, b: RateSums) -> tuple[Array, Array]:
    # The same two floors as in the paired test.
    of_a, of_b = (np.maximum(s.clustered_variance, s.binomial_variance) for s in (a, b))
    unvaried = of_a + of_b == 0
    of_a, of_b = ratio(of_a + unvaried, a.n**2), ratio(of_b + unvaried, b.n**2)
    return of_a + of_b, _welch_freedom(of_a, a.episodes, of_b, b.episodes)


def _welch_freedom(
    variance_a: Array | float,
    n_a: Array | int,
    variance_b: Array | float,
    n_b: Array | int,
) -> Array:
    spread = ratio(variance_a**2, n_a - 1) + ratio(variance_b**2, n_b - 1)
    return ratio((variance_a + variance_b) ** 2, spread)


def _t_test(
    difference: Array | float,
    variance: Array | float,
    freedom: Array | float,
    confidence: float,
) -> tuple[Array, Array]:
    """Return the half-width and the two-sided p-value; NaN if there can be no test."""
    half_width = t_half_width(variance, freedom, confidence)
    p_value = 2 * stdtr(freedom, -np.abs(ratio(difference, np.sqrt(variance))))
    identical = np.equal(variance, 0) & np.equal(difference, 0)
    return np.where(identical, 0, half_width), np.where(identical, 1, p_value)


def _benjamini_hochberg(p_values: Array) -> Array:
    from scipy.stats import false_discovery_control

    adjusted = p_values.copy()
    if (tested := ~np.isnan(p_values)).any():
        adjusted[tested] = false_discovery_control(p_values[tested])
    return adjusted
