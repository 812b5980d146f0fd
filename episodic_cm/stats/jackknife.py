"""The variance that new samples of the same classes would add (docs/statistics.md).

This is a delete-one jackknife over the samples of each class, less the noise of the
episodes. It needs the ids of both the queries and the supports.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.run import Run, kept_on_run
from episodic_cm.stats.mistakes import mistakes_of, uses_of
from episodic_cm.stats.rates import ratio

# After this many episodes of a class, supports that never changed are no accident.
_FIXED_SUPPORT_EPISODES = 10
# An overall interval may leave out the supports of classes with this share of queries.
_MOST_UNMEASURED = 0.1


@dataclass(frozen=True, eq=False)
class Outcomes:
    """A number y for each query of a run, listed where it is not zero.

    Only differences between the y matter, so an error is -1 and a right answer 0.
    """

    run: Run
    offer: Array
    sample: Array
    y: Array

    @classmethod
    def of(cls, run: Run) -> Outcomes:
        """Return whether each query was right."""
        found = mistakes_of(run)
        return cls(
            run, found.true_offer, found.sample, np.full(len(found.sample), -1.0)
        )

    @classmethod
    def of_difference(cls, a: Run, b: Run, offer_in_b: Array) -> Outcomes:
        """Return a's outcome minus b's, for runs of the same episodes and samples."""
        size, first, second = len(a.sample_ids), mistakes_of(a), mistakes_of(b)
        offer_in_a = np.argsort(offer_in_b)[second.true_offer]
        keys = np.append(
            first.true_offer * size + first.sample, offer_in_a * size + second.sample
        )
        signs = np.repeat([-1.0, 1.0], [len(first.sample), len(second.sample)])
        keys, query = np.unique(keys, return_inverse=True)
        net = np.bincount(query, signs, len(keys))
        # A sample that is several queries of an episode may differ in several.
        times = np.abs(net).astype(np.int64)
        offer, sample = np.divmod(keys.repeat(times), size)
        return cls(a, offer, sample, np.sign(net).repeat(times))


class Population(NamedTuple):
    """For each class: how many samples it has, and whether those are enough."""

    size: Array
    shot: Array
    is_enough: Array


@kept_on_run
def population_of(run: Run) -> Population:
    """Estimate the size of each class from how often its samples recur."""
    episodes, uses, classes = run.episodes, uses_of(run), len(run.classes)
    class_of, offered = _classes_of_samples(run), episodes.offers["classes"]
    drawn = (episodes.offer_queries + episodes.offer_supports).astype(float)
    pairs = np.bincount(offered, drawn, classes) ** 2 - np.bincount(
        offered, drawn**2, classes
    )
    times = (uses.queries + uses.supports).astype(float)
    recurrences = np.maximum(np.bincount(class_of, times * (times - 1), classes), 1)
    size = np.maximum(np.bincount(class_of, times > 0, classes), pairs / recurrences)

    offers = np.bincount(offered, minlength=classes)
    shot = np.bincount(offered, episodes.offer_supports, classes) / np.maximum(
        offers, 1
    )
    shown = np.bincount(class_of, uses.supports > 0, classes)
    is_fixed = (offers >= _FIXED_SUPPORT_EPISODES) & (shown > 0) & (shown <= shot)
    return Population(size, shot, (size > shot + 1) & ~is_fixed)


def accuracy_variance(outcomes: Outcomes) -> float:
    """Return the variance of the mean over episodes; NaN if the samples are too few."""
    run = outcomes.run
    episodes, is_enough = run.episodes, population_of(run).is_enough
    if run.true_totals[~is_enough].sum() > _MOST_UNMEASURED * run.true_totals.sum():
        return np.nan
    residuals = _Residuals(outcomes, 1 / (len(episodes) * episodes.queries))
    # A support bears on its whole episode, as it draws other classes' queries too.
    offers, offered = episodes.offers, episodes.offers["classes"]
    credit = offers.spread(offers.sum(residuals.by_offer))
    credit -= ratio(np.bincount(offered, credit), np.bincount(offered))[offered]
    queries_only = np.nan_to_num(residuals.jackknife(None))
    both = np.where(is_enough, residuals.jackknife(credit), queries_only)
    return max(float(both.sum()), float(queries_only.sum()), 0)


def recall_variance(outcomes: Outcomes) -> Array:
    """Return the variance of each class's mean; NaN where the samples are too few."""
    run = outcomes.run
    residuals = _Residuals(outcomes, np.ones(len(run.episodes)))
    largest = np.maximum(
        residuals.jackknife(residuals.by_offer), residuals.jackknife(None)
    )
    variance = ratio(np.maximum(largest, 0), run.true_totals.astype(float) ** 2)
    return np.where(population_of(run).is_enough, variance, np.nan)


class _Residuals:
    """Sums of r = the episode's weight * (y - the mean of its class)."""

    def __init__(self, outcomes: Outcomes, episode_weights: Array) -> None:
        self._run = run = outcomes.run
        episodes, y, samples = run.episodes, outcomes.y, len(run.sample_ids)
        self._offered = offered = episodes.offers["classes"]
        weight, queries = (
            episodes.offers.spread(episode_weights),
            episodes.offer_queries,
        )
        y_sum = np.bincount(outcomes.offer, y, len(offered))
        y_squares = np.bincount(outcomes.offer, y * y, len(offered))
        class_means = np.nan_to_num(ratio(self._by_class(y_sum), run.true_totals))
        mean = class_means[offered]

        self.by_offer = weight * (y_sum - mean * queries)
        self._squares = weight**2 * (y_squares - 2 * mean * y_sum + mean**2 * queries)
        weighted_y = np.bincount(outcomes.sample, y * weight[outcomes.offer], samples)
        own_mean = class_means[_classes_of_samples(run)]
        self._by_sample = weighted_y - own_mean * _query_weights(run, episode_weights)

    def jackknife(self, credit: Array | None) -> Array:
        """Return J for each class, with a credit for each offer's supports or none."""
        run, population = self._run, population_of(self._run)
        episodes, n, k = run.episodes, population.size, np.zeros(1)
        influence, squares, total = self._by_sample, self._squares, self.by_offer
        if credit is not None:
            k, supports = population.shot, episodes.tables["supports"]["support"]
            earned = np.bincount(
                supports, credit[episodes.support_offers], len(influence)
            )
            influence = influence + earned
            squares = squares + episodes.offer_supports * credit**2
            total = total + episodes.offer_supports * credit
        noise = self._by_class(squares) - ratio(self._by_class(total**2), n)
        sums = [
            np.bincount(_classes_of_samples(run), influence**power, len(n))
            for power in (1, 2)
        ]
        spread = sums[1] - ratio(sums[0] ** 2, n)
        variance: Array = ratio(n * (n - 1), (n - k - 1) ** 2) * (spread - noise)
        return variance

    def _by_class(self, values: Array) -> Array:
        return np.bincount(self._offered, values, len(self._run.classes))


def _classes_of_samples(run: Run) -> Array:
    # In a comparison, some samples are only the other run's. They add 0 to any class.
    return np.asarray(np.maximum(run.sample_classes, 0))


def _query_weights(run: Run, episode_weights: Array) -> Array:
    """Add up, for each sample, the weights of the episodes that had it as a query."""
    if (episode_weights == episode_weights[0]).all():
        sums: Array = uses_of(run).queries * episode_weights[0]
        return sums
    sums, done = np.zeros(len(run.sample_ids)), 0
    for chunk in run.episodes.chunks():
        queries = chunk.tables["queries"]
        weights = queries.spread(episode_weights[done : done + len(chunk)])
        np.add.at(sums, queries.columns["query"], weights)
        done += len(chunk)
    return sums
