"""Intervals for rates whose queries come in episodes (docs/statistics.md)."""

from typing import NamedTuple

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.episodes import Episodes
from episodic_cm.stats.rates import ratio


class RateSums(NamedTuple):
    """For many rates at once, sums over episodes of n queries with x hits."""

    episodes: Array
    n: Array
    nn: Array
    x: Array
    xx: Array
    xn: Array

    @property
    def rate(self) -> Array:
        """The pooled rate."""
        return ratio(self.x, self.n)

    @property
    def clustered_variance(self) -> Array:
        """The variance of the hit count, episodes as units; NaN below two."""
        rate = self.rate
        residuals = np.maximum(self.xx - 2 * rate * self.xn + rate**2 * self.nn, 0)
        return ratio(self.episodes * residuals, self.episodes - 1)

    @property
    def binomial_variance(self) -> Array:
        """The variance that the hit count would have if queries were independent."""
        variance: Array = self.x * (1 - self.rate)
        return variance


def sums_by_class(classes: Array, queries: Array, hits: Array, size: int) -> RateSums:
    """Sum the queries and hits of offers for each of `size` classes."""
    n, x = queries.astype(float), hits.astype(float)
    terms = (n > 0, n, n * n, x, x * x, x * n)
    return RateSums(*(np.bincount(classes, term, size) for term in terms))


def recall_sums(episodes: Episodes, size: int) -> RateSums:
    """Return the sums behind the recall of each class."""
    sums = np.zeros((len(RateSums._fields), size))
    for chunk in episodes.chunks():
        classes = chunk.offers["classes"]
        sums += sums_by_class(classes, chunk.offer_queries, chunk.offer_correct, size)
    return RateSums(*sums)


def rate_interval(
    sums: RateSums, alpha: Array | float, extra: Array | float = 0
) -> tuple[Array, Array]:
    """Return Wilson's interval, with the trials divided by a design effect.

    `extra` is a further variance, as a share of rate * (1 - rate).
    """
    worst = ratio(sums.nn, sums.n)  # if the queries of an episode always agreed
    observed = ratio(sums.clustered_variance, sums.binomial_variance)
    observed = np.where(np.isnan(observed), worst, np.clip(observed, 1, worst))
    # Few episodes tell little about their spread, so lean toward the worst case.
    effect = ((sums.episodes - 1) * observed + 2 * worst) / (sums.episodes + 1)
    return _wilson(sums.rate, 1 / (ratio(effect, sums.n) + extra), alpha)


def _wilson(rate: Array, trials: Array, alpha: Array | float) -> tuple[Array, Array]:
    from scipy.special import ndtri

    pull = ndtri(alpha / 2) ** 2 / trials
    centre = (rate + pull / 2) / (1 + pull)
    half_width = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    # Rounding must not push a bound past 0 or 1, or leave the rate itself outside.
    return np.clip(centre - half_width, 0, rate), np.clip(centre + half_width, rate, 1)
