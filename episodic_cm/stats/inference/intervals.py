"""Student's and Wilson's intervals, from a variance or from sums over draws."""

from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple, TypeAlias

import numpy as np

from episodic_cm.core import Array
from episodic_cm.stats.rates import ratio

Numbers: TypeAlias = Array | float


class Spread(NamedTuple):
    """A variance and the degrees of freedom of Student's t, each of shape (S,)."""

    variance: Array  # NaN where the data are too few
    freedom: Array


def added(spreads: Sequence[Spread]) -> Spread:
    """Add independent variances.

    The degrees of freedom are those of Satterthwaite (1946), "An approximate
    distribution of estimates of variance components", Biometrics Bulletin 2.
    """
    variance = np.sum([each.variance for each in spreads], axis=0)
    noise = [ratio(each.variance**2, each.freedom) for each in spreads]
    return Spread(variance, ratio(variance**2, np.sum(noise, axis=0)))


def with_biases(spread: Spread, biases: Array) -> Spread:
    """Add half the square of each side's bias, which no number of runs averages out."""
    return Spread(spread.variance + np.sum(biases**2) / 2, spread.freedom)


def error_level(confidence: float) -> float:
    """Check a confidence level, and return its complement."""
    if not isinstance(confidence, Real):
        raise TypeError(f"confidence must be a number, not {confidence!r}")
    if not 0 < confidence < 1:
        raise ValueError(
            f"confidence must lie between 0 and 1, such as 0.95, not {confidence}"
        )
    return 1 - float(confidence)


def t_half_width(
    variance: Array | float, freedom: Array | float, confidence: float
) -> Array:
    """Return half the width of Student's interval; NaN without degrees of freedom."""
    from scipy.special import stdtrit

    quantile = stdtrit(np.asarray(freedom, float), 1 - error_level(confidence) / 2)
    return np.asarray(quantile * np.sqrt(variance))


def t_test(
    difference: Numbers, variance: Numbers, freedom: Numbers, confidence: float = 0.95
) -> tuple[Array, Array]:
    """Return the half-width and the two-sided p-value; NaN if there can be no test."""
    from scipy.special import stdtr

    half_width = t_half_width(variance, freedom, confidence)
    p_value = 2 * stdtr(freedom, -np.abs(ratio(difference, np.sqrt(variance))))
    return half_width, np.asarray(p_value)


def cautious_t_test(
    difference: Numbers, spreads: Sequence[Spread], confidence: float
) -> tuple[Array, Array]:
    """Return the largest half-width and p-value that any of some spreads gives.

    Without a test by the first spread, there is none.
    """
    tests = np.array([t_test(difference, *each, confidence) for each in spreads])
    half_width, p_value = np.where(np.isnan(tests[0]), np.nan, np.fmax.reduce(tests))
    return half_width, p_value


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


def effective_trials(sums: RateSums, extra: Array | float = 0) -> Array:
    """Return how many independent trials each rate is worth (Kish, 1965).

    The pull of few draws toward the worst case is ours, and is checked by
    benchmarks/calibration/episodes.py. `extra` is a further variance, as a share of
    rate * (1 - rate).
    """
    worst = ratio(sums.nn, sums.n)  # if the queries of a draw always agreed
    observed = ratio(sums.clustered_variance, sums.binomial_variance)
    observed = np.where(np.isnan(observed), worst, np.clip(observed, 1, worst))
    # Few draws tell little about their spread, so lean toward the worst case.
    effect = ((sums.draws - 1) * observed + 2 * worst) / (sums.draws + 1)
    return np.asarray(1 / (ratio(effect, sums.n) + extra))


def rate_interval(sums: RateSums, alpha: float) -> tuple[Array, Array]:
    """Return Wilson's interval for each rate, at its `effective_trials`."""
    from scipy.special import ndtri

    return wilson(sums.rate, effective_trials(sums), ndtri(alpha / 2))


def wilson(rate: Array, trials: Array, quantile: Numbers) -> tuple[Array, Array]:
    """Return the score interval of Wilson (1927), for a quantile such as 1.96."""
    pull = quantile**2 / trials
    centre = (rate + pull / 2) / (1 + pull)
    half_width = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    # Rounding must not push a bound past 0 or 1, or leave the rate itself outside.
    return np.clip(centre - half_width, 0, rate), np.clip(centre + half_width, rate, 1)
