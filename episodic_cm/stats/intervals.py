"""Intervals for rates whose queries come in clusters (docs/statistics.md)."""

from typing import NamedTuple

import numpy as np

from episodic_cm.core import Array
from episodic_cm.stats.rates import ratio


class RateSums(NamedTuple):
    """For many rates at once, sums over draws of n queries with x hits."""

    draws: Array  # Σ1, of shape (rates,) like the others
    n: Array  # Σn
    nn: Array  # Σn²
    x: Array  # Σx
    xx: Array  # Σx²
    xn: Array  # Σx·n

    @property
    def rate(self) -> Array:
        """The pooled rate."""
        return ratio(self.x, self.n)

    @property
    def clustered_variance(self) -> Array:
        """The variance of the hit count, draws as clusters; NaN below two."""
        rate = self.rate
        residuals = np.maximum(self.xx - 2 * rate * self.xn + rate**2 * self.nn, 0)
        return ratio(self.draws * residuals, self.draws - 1)

    @property
    def binomial_variance(self) -> Array:
        """The variance that the hit count would have if queries were independent."""
        variance: Array = self.x * (1 - self.rate)
        return variance


def rate_interval(
    sums: RateSums, alpha: Array | float, extra: Array | float = 0
) -> tuple[Array, Array]:
    """Return Wilson's interval, with the trials divided by a design effect.

    That is the interval of Wilson (1927), at the effective sample size of Kish (1965).
    The pull of few draws toward the worst case is ours: see calibrate_episodes.py in
    benchmarks/. `extra` is a further variance, as a share of rate * (1 - rate). All
    arrays have an entry for each rate.
    """
    worst = ratio(sums.nn, sums.n)  # if the queries of a draw always agreed
    observed = ratio(sums.clustered_variance, sums.binomial_variance)
    observed = np.where(np.isnan(observed), worst, np.clip(observed, 1, worst))
    # Few draws tell little about their spread, so lean toward the worst case.
    effect = ((sums.draws - 1) * observed + 2 * worst) / (sums.draws + 1)
    return _wilson(sums.rate, 1 / (ratio(effect, sums.n) + extra), alpha)


def _wilson(rate: Array, trials: Array, alpha: Array | float) -> tuple[Array, Array]:
    from scipy.special import ndtri

    pull = ndtri(alpha / 2) ** 2 / trials
    centre = (rate + pull / 2) / (1 + pull)
    half_width = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    # Rounding must not push a bound past 0 or 1, or leave the rate itself outside.
    return np.clip(centre - half_width, 0, rate), np.clip(centre + half_width, rate, 1)
