"""The exact mean of a value of each episode, such as its accuracy."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.episodes import Episodes
from episodic_cm.stats.inference.estimate import Estimate, around, between
from episodic_cm.stats.inference.intervals import (
    RateSums,
    error_level,
    rate_interval,
    t_half_width,
)

# Accuracies are summed in fixed point, with this for 100%. Float sums would depend on
# the order of the episodes, and their variance would not be zero when all are equal.
ONE = 2**80
_FEW_FLAWED_DRAWS = 30


@dataclass(frozen=True)
class Moments:
    """Exact running sums of a value of each episode, and of their queries."""

    n: int = 0
    total: int = 0  # in fixed point
    squares: int = 0
    perfect: int = 0  # the values that are 1
    queries: int = 0

    def plus(self, values: Array, queries: Array | int = 0) -> Moments:
        """Return the sums with more values in them."""
        total, squares = self.total, self.squares
        distinct, counts = np.unique(values, return_counts=True)
        for value, times in zip(distinct.tolist(), counts.tolist(), strict=True):
            fixed_point = int(value * ONE)
            total += times * fixed_point
            squares += times * fixed_point**2
        perfect = self.perfect + int(np.count_nonzero(values == 1))
        queries = self.queries + int(np.sum(queries))
        return Moments(self.n + len(values), total, squares, perfect, queries)

    @property
    def needs_rate_interval(self) -> bool:
        """Whether Student's interval would fail: near 100%, or without any spread."""
        has_no_spread = self.n * self.squares == self.total**2
        return has_no_spread or is_near_ceiling(self.n, self.perfect)

    def rate_sums(self) -> RateSums:
        """Return the accuracy as a rate, with every episode of the mean size."""
        size, n = self.queries / self.n, self.n
        x, xx = size * (self.total / ONE), size**2 * (self.squares / ONE**2)
        sums = n, n * size, n * size**2, x, xx, x * size
        return RateSums(*np.array(sums, float)[:, None])

    def mean(self, confidence: float = 0.95) -> Estimate:
        """Return the mean, with Student's interval."""
        n = self.n
        mean = self.total / (n * ONE) if n else math.nan
        std = math.nan
        if n > 1:
            std = math.sqrt((n * self.squares - self.total**2) / (n * (n - 1) * ONE**2))
        half_width = t_half_width(std**2 / max(n, 1), n - 1, confidence)
        return Estimate(mean, float(half_width), std, n, confidence)

    def accuracy(self, confidence: float = 0.95) -> Estimate:
        """Return the mean of accuracies, with its interval over episodes."""
        estimate = self.mean(confidence)
        if self.n > 1 and self.needs_rate_interval:
            ends = rate_interval(self.rate_sums(), error_level(confidence))
            return between(replace(estimate, is_adapted=True), *ends, "Wilson")
        return around(estimate, estimate.half_width)


def is_near_ceiling(draws: int, perfect: int) -> bool:
    """Tell whether a few flawed draws carry all the spread, which is then skewed.

    The thresholds are ours, and benchmarks/calibration/high_accuracy.py checks them.
    """
    return 4 * perfect >= draws and draws - perfect < _FEW_FLAWED_DRAWS


def mean_of(values: Array, confidence: float = 0.95) -> Estimate:
    """Return the mean of a value of each episode, and its interval."""
    # Not by `Moments`, whose fixed point suits only values near 1.
    n, mean, std = len(values), math.nan, math.nan
    if n:
        mean = math.fsum(values) / n if np.ptp(values) else float(values[0])
    if n > 1:
        std = math.sqrt(math.fsum((values - mean) ** 2) / (n - 1))
    half_width = t_half_width(std**2 / max(n, 1), n - 1, confidence)
    return Estimate(mean, float(half_width), std, n, confidence)


def moments_of(episodes: Episodes) -> Moments:
    """Return the moments of the episodes' accuracies."""
    return Moments().plus(episodes.accuracy, episodes.queries)
