"""Tests of whether two runs differ. Both must number their classes alike."""

import math

import numpy as np
from scipy import stats

from episodic_cm.core.arrays import Array
from episodic_cm.core.episodes import Episodes
from episodic_cm.stats.accuracy import Estimate, Moments
from episodic_cm.stats.intervals import RateSums, recall_sums, sums_by_class
from episodic_cm.stats.rates import ratio


def pair_up(a: Episodes, b: Episodes) -> tuple[Array, Array] | None:
    """Index the episodes and the offers of b that match a's, if all of them do."""
    if len(a) != len(b) or len(a.classes) != len(b.classes):
        return None
    matchings = [np.arange(len(a))]
    index_of = {episode_id: index for index, episode_id in enumerate(b.ids)}
    if None not in index_of and index_of.keys() == set(a.ids):
        matchings.insert(0, np.array([index_of[episode_id] for episode_id in a.ids]))

    a_order = np.lexsort((a.classes, a.offer_episodes))
    for partners in matchings:
        b_order = np.lexsort((b.classes, np.argsort(partners)[b.offer_episodes]))
        offers = np.empty_like(b_order)
        offers[a_order] = b_order
        if (
            np.array_equal(a.ways, b.ways[partners])
            and np.array_equal(a.classes, b.classes[offers])
            and np.array_equal(a.offer_queries, b.offer_queries[offers])
        ):
            return partners, offers
    return None


def paired_accuracy(
    a: Episodes, b: Episodes, partners: Array, confidence: float
) -> tuple[Estimate, float]:
    """Return a's mean accuracy minus b's, and the p-value of the paired t test."""
    gain = a.correct - b.correct[partners]
    sample = Moments().plus(gain / a.queries).estimate(confidence)
    variance = sample.std**2 / sample.n
    if variance == 0:  # equal by luck: assume that queries are independent
        variance = np.sum(np.abs(gain) / a.queries / a.queries) / sample.n**2
    half_width, p_value = _t_test(sample.mean, variance, sample.n - 1, confidence)
    estimate = Estimate(
        sample.mean, float(half_width), sample.std, sample.n, confidence
    )
    return estimate, float(p_value)


def unpaired_accuracy(
    a: Episodes, b: Episodes, confidence: float
) -> tuple[Estimate, float]:
    """Return a's mean accuracy minus b's, and the p-value of Welch's test."""
    first, second = (Moments().plus(r.accuracy).estimate(confidence) for r in (a, b))
    variances = [sample.std**2 / sample.n for sample in (first, second)]
    if sum(variances) == 0:  # as in the paired test, at the rate of both together
        rate = (first.mean + second.mean) / 2
        variances = [rate * (1 - rate) / run.queries.sum() for run in (a, b)]
    freedom = _welch_freedom(variances[0], first.n, variances[1], second.n)
    mean, std = first.mean - second.mean, math.hypot(first.std, second.std)
    half_width, p_value = _t_test(mean, sum(variances), freedom, confidence)
    estimate = Estimate(mean, float(half_width), std, first.n + second.n, confidence)
    return estimate, float(p_value)


def recall_differences(
    a: Episodes, b: Episodes, offers: Array | None, size: int, confidence: float
) -> dict[str, Array]:
    """Test each class, paired if `offers` matches b's offers to a's."""
    first, second = recall_sums(a, size), recall_sums(b, size)
    difference = first.rate - second.rate
    if offers is None:
        variance, freedom = _unpaired_variance(first, second)
    else:
        gain = a.offer_correct - b.offer_correct[offers]
        sums = sums_by_class(a.classes, a.offer_queries, gain, size)
        # A few episodes can agree by luck, so never go under independent queries,
        # nor under one query: no finite sample shows a difference of exactly zero.
        floor = np.maximum(np.bincount(a.classes, np.abs(gain), size), 1)
        variance = ratio(np.maximum(sums.clustered_variance, floor), sums.n**2)
        freedom = sums.episodes - 1
    half_width, p_value = _t_test(difference, variance, freedom, confidence)
    if (tested := ~np.isnan(difference)).any():
        p_value[tested] = stats.false_discovery_control(p_value[tested])
    return {
        "recall_a": first.rate,
        "recall_b": second.rate,
        "difference": difference,
        "low": np.maximum(difference - half_width, -1),
        "high": np.minimum(difference + half_width, 1),
        "p_adjusted": p_value,
        "significant": p_value < 1 - confidence,
    }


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
    """Return the half-width, and a two-sided p-value that is 1 without evidence."""
    error = np.sqrt(variance)
    half_width = stats.t.isf((1 - confidence) / 2, freedom) * error
    p_value = 2 * stats.t.sf(np.abs(ratio(difference, error)), freedom)
    return np.where(error == 0, 0, half_width), np.where(np.isnan(p_value), 1, p_value)
