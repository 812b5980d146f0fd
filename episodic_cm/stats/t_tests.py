"""Student's and Welch's tests, for one difference or for many at once."""

import math
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy.special import stdtr

from episodic_cm.core.types import Array
from episodic_cm.stats.accuracy import Estimate, mean_of, t_half_width
from episodic_cm.stats.rates import ratio

Numbers: TypeAlias = Array | float


def t_test(
    difference: Numbers, variance: Numbers, freedom: Numbers, confidence: float = 0.95
) -> tuple[Array, Array]:
    """Return the half-width and the two-sided p-value; NaN if there can be no test."""
    half_width = t_half_width(variance, freedom, confidence)
    p_value = 2 * stdtr(freedom, -np.abs(ratio(difference, np.sqrt(variance))))
    identical = np.equal(variance, 0) & np.equal(difference, 0)
    return np.where(identical, 0, half_width), np.where(identical, 1, p_value)


def welch(
    a: Array, b: Array, if_unvaried: list[float] | None = None
) -> tuple[Estimate, float, float]:
    """Return a difference of means without its interval, its variance and freedom.

    `if_unvaried` replaces the variances of the two means if both are zero.
    """
    first, second = mean_of(a), mean_of(b)
    variances = [sample.std**2 / sample.n for sample in (first, second)]
    if sum(variances) == 0 and if_unvaried:
        variances = if_unvaried
    freedom = welch_freedom(variances[0], first.n, variances[1], second.n)
    mean, std = first.mean - second.mean, math.hypot(first.std, second.std)
    return (
        Estimate(mean, math.nan, std, first.n + second.n),
        sum(variances),
        float(freedom),
    )


def welch_test(a: Array, b: Array, confidence: float) -> tuple[Estimate, float]:
    """Return the difference of two means with its interval, and the p-value."""
    estimate, variance, freedom = welch(a, b)
    half_width, p_value = t_test(estimate.mean, variance, freedom, confidence)
    return replace(
        estimate, half_width=float(half_width), confidence=confidence
    ), float(p_value)


def welch_freedom(
    variance_a: Numbers, n_a: Numbers, variance_b: Numbers, n_b: Numbers
) -> Array:
    """Return the degrees of freedom of a sum of two variances of means."""
    spread = ratio(variance_a**2, n_a - 1) + ratio(variance_b**2, n_b - 1)
    return ratio((variance_a + variance_b) ** 2, spread)
