"""Tests of whether two runs differ. Both number their classes and samples alike."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from episodic_cm.core.episodes import Episodes
from episodic_cm.core.run import Run
from episodic_cm.core.types import Array
from episodic_cm.stats import jackknife, populations
from episodic_cm.stats.accuracy import Estimate, mean_of
from episodic_cm.stats.intervals import RateSums, recall_sums, sums_by_class
from episodic_cm.stats.jackknife import Outcomes
from episodic_cm.stats.rates import ratio
from episodic_cm.stats.t_tests import t_test, welch, welch_freedom


class Pair(NamedTuple):
    """Two runs; if they are paired, they hold the same episodes in the same order."""

    a: Run
    b: Run
    paired: bool


def accuracy_difference(
    pair: Pair, over: str, confidence: float
) -> tuple[Estimate, float]:
    """Return a's mean accuracy minus b's, and the p-value."""
    a, b = pair.a.episodes, pair.b.episodes
    if pair.paired:
        gain = (a.correct - b.correct) / a.queries
        estimate = mean_of(gain, confidence)
        variance, freedom = estimate.std**2 / estimate.n, estimate.n - 1.0
        if variance == 0:  # equal by luck: assume that queries are independent
            variance = np.sum(np.abs(gain) / a.queries) / estimate.n**2
    else:
        # As in the paired test, at the rate of both runs together.
        rate = (a.accuracy.mean() + b.accuracy.mean()) / 2
        if_unvaried = [rate * (1 - rate) / each.queries.sum() for each in (a, b)]
        estimate, variance, freedom = welch(a.accuracy, b.accuracy, if_unvaried)
    if over != "episodes":
        extra, freedom = _extra_variance(pair, over)
        variance += extra
    half_width, p_value = t_test(estimate.mean, variance, freedom, confidence)
    estimate = replace(
        estimate, half_width=float(half_width), confidence=confidence, over=over
    )
    return estimate, float(p_value)


def recall_differences(pair: Pair, over: str, confidence: float) -> dict[str, Array]:
    """Test the difference in each class's recall."""
    size = len(pair.a.classes)
    first, second = (recall_sums(run.episodes, size) for run in (pair.a, pair.b))
    if pair.paired:
        variance, freedom = _paired_variance(pair.a.episodes, pair.b.episodes, size)
    else:
        variance, freedom = _unpaired_variance(first, second)
    if over == "samples":
        variance = variance + sum(map(jackknife.recall_variance, _outcomes(pair)))
        sizes = [jackknife.population_of(run).size for run in (pair.a, pair.b)]
        freedom = np.min([*sizes, first.episodes, second.episodes], axis=0) - 1
    return tested_columns(first.rate, second.rate, variance, freedom, confidence)


def tested_columns(
    a: Array, b: Array, variance: Array, freedom: Array, confidence: float
) -> dict[str, Array]:
    """Return the columns that compare two recalls of each class."""
    difference = a - b
    half_width, p_value = t_test(difference, variance, freedom, confidence)
    p_adjusted = _benjamini_hochberg(p_value)
    return {
        "recall_a": a,
        "recall_b": b,
        "difference": difference,
        "low": np.maximum(difference - half_width, -1),
        "high": np.minimum(difference + half_width, 1),
        "p_adjusted": p_adjusted,
        "significant": p_adjusted < 1 - confidence,
    }


def _extra_variance(pair: Pair, over: str) -> tuple[float, float]:
    if over == "samples":
        return sum(map(jackknife.accuracy_variance, _outcomes(pair))), math.inf
    a, b = pair.a.episodes, pair.b.episodes
    if pair.paired:
        return populations.class_variance(a, a.accuracy - b.accuracy)
    variances, freedoms = np.transpose(
        [populations.class_variance(e, e.accuracy) for e in (a, b)]
    )
    return float(variances.sum()), float(freedoms.min())


def _outcomes(pair: Pair) -> list[Outcomes]:
    """Return the outcomes whose variances add up to that of the difference."""
    a, b, paired = pair
    if paired:
        return [Outcomes.of_difference(a, b, _matching_offers(a.episodes, b.episodes))]
    return [Outcomes.of(a), Outcomes.of(b)]


def _matching_offers(a: Episodes, b: Episodes) -> Array:
    """For paired episodes, return the offer of b that has the class of each of a's."""
    in_a, in_b = (np.lexsort((e.offers["classes"], e.offers.rows)) for e in (a, b))
    offers = np.empty_like(in_b)
    offers[in_a] = in_b
    return offers


def _paired_variance(a: Episodes, b: Episodes, size: int) -> tuple[Array, Array]:
    classes = a.offers["classes"]
    gain = a.offer_correct - b.offer_correct[_matching_offers(a, b)]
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
    return of_a + of_b, welch_freedom(of_a, a.episodes, of_b, b.episodes)


def _benjamini_hochberg(p_values: Array) -> Array:
    # scipy.stats has this too, but takes half a second to import.
    tested = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))][::-1]
    scaled = p_values[tested] * len(tested) / np.arange(len(tested), 0, -1)
    adjusted = p_values.copy()
    adjusted[tested] = np.minimum.accumulate(scaled)
    return adjusted
