"""Tests of whether two runs differ. Both number their classes and samples alike."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from episodic_cm.core import Array
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.ragged import Ragged
from episodic_cm.core.run import Run
from episodic_cm.stats import scopes
from episodic_cm.stats.accuracy import (
    Estimate,
    Numbers,
    around,
    mean_of,
    t_test,
    welch,
    welch_freedom,
)
from episodic_cm.stats.intervals import RateSums, sums_by_class
from episodic_cm.stats.jackknife import Baseline, Figures
from episodic_cm.stats.pairing import TwoRuns, matching_offers
from episodic_cm.stats.rates import ratio


class Tallies(NamedTuple):
    """The queries and the right answers of each offer, in one run or several."""

    offers: Ragged
    queries: Array
    correct: Array  # a mean, if several runs had these episodes

    @classmethod
    def of(cls, episodes: Episodes, like: Episodes | None = None) -> Tallies:
        """Take some episodes, in the label order of those that they are paired to."""
        if like is None:
            return cls(episodes.offers, episodes.offer_queries, episodes.offer_correct)
        correct = episodes.offer_correct[matching_offers(like, episodes)]
        return cls(like.offers, like.offer_queries, correct)

    @property
    def sizes(self) -> Array:
        """The queries of each episode."""
        return self.offers.sum(self.queries)

    @property
    def accuracy(self) -> Array:
        """The accuracy of each episode."""
        return np.asarray(self.offers.sum(self.correct) / self.sizes)

    def recall_sums(self, size: int) -> RateSums:
        """Return the sums behind the recall of each class."""
        return sums_by_class(self.offers["classes"], self.queries, self.correct, size)


class Spread(NamedTuple):
    """The variance of one difference, or of many, and its degrees of freedom."""

    variance: Numbers
    freedom: Numbers


def accuracy_difference(
    runs: TwoRuns, over: str, confidence: float
) -> tuple[Estimate, float]:
    """Return a's mean accuracy minus b's, and the p-value."""
    estimate, spread = accuracy_spread(*tallies_of(runs), paired=runs.paired)
    tested = _test(
        runs, over, scopes.accuracy_figure, estimate.mean, spread, confidence
    )
    half_width, p_value = (float(np.ravel(each)[0]) for each in tested)
    units = None if over == "episodes" else scopes.count_units(over, *runs.distinct)
    estimate = replace(estimate, confidence=confidence, over=over, units=units)
    return around(estimate, half_width, lowest=-1), p_value


def recall_differences(runs: TwoRuns, over: str, confidence: float) -> list[Array]:
    """Return each class's two recalls, and the half-width and p-value of their gap."""
    size, (a, b) = len(runs.a.classes), tallies_of(runs)
    first, second = a.recall_sums(size).rate, b.recall_sums(size).rate
    spread = recall_spread(a, b, size, paired=runs.paired)
    tested = _test(
        runs, over, scopes.recall_figures, first - second, spread, confidence
    )
    return [first, second, *tested]


def tallies_of(runs: TwoRuns) -> tuple[Tallies, Tallies]:
    """Return the tallies of both runs, offer by offer if they are paired."""
    a, b = runs.a.episodes, runs.b.episodes
    return Tallies.of(a), Tallies.of(b, a if runs.paired else None)


def accuracy_spread(a: Tallies, b: Tallies, *, paired: bool) -> tuple[Estimate, Spread]:
    """Return the difference in accuracy, without its interval, and its spread."""
    if paired:
        gain = a.offers.sum(a.correct - b.correct) / a.sizes
        estimate = mean_of(gain)
        variance = estimate.std**2 / estimate.n
        if variance == 0:  # equal by luck: assume that queries are independent
            variance = np.sum(np.abs(gain) / a.sizes) / estimate.n**2
            variance = max(variance, 1 / a.queries.sum() ** 2)
        return estimate, Spread(variance, estimate.n - 1.0)
    estimate, variances = welch(a.accuracy, b.accuracy)
    if sum(variances) == 0:  # likewise, at the rate of both runs together
        rate = (a.accuracy.mean() + b.accuracy.mean()) / 2
        totals = (a.queries.sum(), b.queries.sum())
        variances = [max(rate * (1 - rate) * n, 1) / n**2 for n in totals]
    freedom = welch_freedom(variances[0], len(a.offers), variances[1], len(b.offers))
    return estimate, Spread(sum(variances), freedom)


def recall_spread(a: Tallies, b: Tallies, size: int, *, paired: bool) -> Spread:
    """Return the spread of the difference in each class's recall, over episodes."""
    if paired:
        return _paired(a.offers["classes"], a.queries, a.correct - b.correct, size)
    return _unpaired(a.recall_sums(size), b.recall_sums(size))


def _paired(figure: Array, queries: Array, gain: Array, size: int) -> Spread:
    sums = sums_by_class(figure, queries, gain, size)
    # A few episodes can agree by luck, so never go under independent queries,
    # nor under one query: no finite sample shows a difference of exactly zero.
    floor = np.maximum(np.bincount(figure, np.abs(gain), size), 1)
    variance = ratio(np.maximum(sums.clustered_variance, floor), sums.n**2)
    return Spread(variance, sums.episodes - 1)


def _unpaired(a: RateSums, b: RateSums) -> Spread:
    # The same two floors as in the paired test.
    of_a, of_b = (np.maximum(s.clustered_variance, s.binomial_variance) for s in (a, b))
    unvaried = of_a + of_b == 0
    of_a, of_b = ratio(of_a + unvaried, a.n**2), ratio(of_b + unvaried, b.n**2)
    return Spread(of_a + of_b, welch_freedom(of_a, a.episodes, of_b, b.episodes))


def _test(
    runs: TwoRuns,
    over: str,
    figures_of: Callable[[Run], Figures],
    difference: Numbers,
    spread: Spread,
    confidence: float,
) -> tuple[Array, Array]:
    """Return half-widths and p-values, given the spread over episodes."""
    a, b, paired = runs
    if over == "episodes" or (
        over == "classes" and min(len(a.episodes), len(b.episodes)) == 1
    ):
        return t_test(difference, *spread, confidence)
    baseline = Baseline(b, matching_offers(a.episodes, b.episodes)) if paired else None
    if scopes.is_one_test_set(a) and scopes.is_one_test_set(b):
        return _on_one_test_set(
            runs, over, figures_of, baseline, difference, confidence
        )
    variance, freedom = spread
    if not (scopes.is_one_test_set(a) or scopes.is_one_test_set(b)):
        for run in runs.distinct:
            extra = scopes.extra_over(run, over, figures_of(run), baseline)
            variance = variance + extra.variance
            freedom = np.minimum(freedom, extra.freedom)
    return t_test(difference, variance, freedom, confidence)


def _on_one_test_set(
    runs: TwoRuns,
    over: str,
    figures_of: Callable[[Run], Figures],
    baseline: Baseline | None,
    difference: Numbers,
    confidence: float,
) -> tuple[Array, Array]:
    """Test with samples or subjects in the place of episodes."""
    if baseline is None:
        a, b = (scopes.unit_sums(run, over, figures_of(run)) for run in runs.distinct)
        variance, freedom = _unpaired(a, b)
        rate = ratio(a.x + b.x, a.n + b.n)  # a test assumes that both have this rate
        pooled = rate * (1 - rate) * (ratio(1, a.n) + ratio(1, b.n))
        return t_test(difference, np.maximum(variance, pooled), freedom, confidence)
    figures = figures_of(runs.a)
    figure, queries, gain = scopes.by_unit(runs.a, over, figures, baseline)
    spread = _paired(figure, queries, gain, figures.size)
    half_width, p_value = t_test(difference, *spread, confidence)
    if over == "samples":  # McNemar's exact test
        wins, losses = (
            np.bincount(figure[sign * gain > 0], minlength=figures.size)
            for sign in (1, -1)
        )
        exact = np.minimum(2 * bdtr(np.minimum(wins, losses), wins + losses, 0.5), 1)
        p_value = np.where(np.isnan(p_value), np.nan, exact)
    return half_width, p_value
