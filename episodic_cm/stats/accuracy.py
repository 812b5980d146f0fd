"""Means over episodes, with Student's interval and Student's and Welch's tests."""

from __future__ import annotations

import math
import threading
from dataclasses import astuple, dataclass, replace
from numbers import Real
from typing import TypeAlias

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.repeats import RepeatWatch
from episodic_cm.core.text import level, percent
from episodic_cm.stats.rates import ratio

# Accuracies are summed as integers in these units. Float sums would depend on the
# order of the episodes, and their variance would not be zero when all are equal.
_ONE = 2**80
Numbers: TypeAlias = Array | float


@dataclass(frozen=True)
class Estimate:
    """A mean over episodes and its confidence interval.

    Attributes
    ----------
    mean : float
        The estimate; NaN without episodes.
    half_width : float
        Half the width of the interval; NaN where the data are too few for one.
    std : float
        The sample standard deviation over episodes.
    n : int
        The number of episodes.
    confidence : float
        The level of the interval.
    over : {"episodes", "samples", "classes"}
        What the interval allows for: more episodes of this test set, new samples
        of these classes, or new classes.
    bounds : (float, float), optional
        The ends of an interval that is not centred on the mean.

    Examples
    --------
    >>> print(Estimate(mean=0.9545, half_width=0.0044, std=0.055, n=600))
    95.45% ± 0.44% (95% CI over episodes, n = 600)
    """

    mean: float
    half_width: float
    std: float
    n: int
    confidence: float = 0.95
    over: str = "episodes"
    bounds: tuple[float, float] | None = None

    @property
    def low(self) -> float:
        """The lower end of the interval."""
        return self.bounds[0] if self.bounds else self.mean - self.half_width

    @property
    def high(self) -> float:
        """The upper end of the interval."""
        return self.bounds[1] if self.bounds else self.mean + self.half_width

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Estimate):
            return NotImplemented
        return self._comparable() == other._comparable()

    def __hash__(self) -> int:
        return hash(self._comparable())

    def __str__(self) -> str:
        mean, n = percent(self.mean, 2), f"n = {self.n:,}"
        if math.isnan(self.half_width):
            reason = "" if self.n < 2 else f" over {self.over}: too few data"
            return f"{mean} (no interval{reason}, {n})"
        scope = f"({level(self.confidence)} CI over {self.over}, {n})"
        if self.bounds:
            return f"{mean}, {percent(self.low, 2)} to {percent(self.high, 2)} {scope}"
        return f"{mean} ± {percent(self.half_width, 2)} {scope}"

    def _comparable(self) -> tuple[object, ...]:
        """Return the fields with None for NaN, which does not equal itself."""
        return tuple(value if value == value else None for value in astuple(self))


@dataclass(frozen=True)
class Moments:
    """Exact running sums of per-episode values."""

    n: int = 0
    total: int = 0
    squares: int = 0

    def plus(self, values: Array) -> Moments:
        """Return the sums with more values in them."""
        total, squares = self.total, self.squares
        distinct, repeats = np.unique(values, return_counts=True)
        for value, times in zip(distinct.tolist(), repeats.tolist(), strict=True):
            units = int(value * _ONE)
            total += times * units
            squares += times * units * units
        return Moments(self.n + len(values), total, squares)

    def estimate(self, confidence: float) -> Estimate:
        """Return the mean and its interval."""
        n = self.n
        mean = self.total / (n * _ONE) if n else math.nan
        std = math.nan
        if n > 1:
            std = math.sqrt(
                (n * self.squares - self.total**2) / (n * (n - 1) * _ONE**2)
            )
        half_width = t_half_width(std**2 / max(n, 1), n - 1, confidence)
        return Estimate(mean, float(half_width), std, n, confidence)


class RunningAccuracy:
    """The accuracy of a growing run, at a cost that depends on what is new."""

    def __init__(self) -> None:
        self._watch, self._lock = RepeatWatch(), threading.RLock()
        self._last = 0, True, Moments()  # episodes seen, and whether all had ids

    def of(self, episodes: Episodes) -> Moments:
        """Return the moments of episodes that begin with those of the last call."""
        with self._lock:
            seen, have_ids, moments = self._last
            if len(episodes) <= seen:
                return moments
            new = episodes.between(seen, len(episodes))
            have_ids = have_ids and bool(new.has_id.all())
            repeats = np.zeros(0, bool) if have_ids else self._watch.repeats(episodes)
            if len(repeats) > seen:  # it had another look
                kept = np.delete(episodes.accuracy, np.flatnonzero(repeats))
                moments = Moments().plus(kept)
            else:
                moments = moments.plus(new.accuracy)
            self._last = len(episodes), have_ids, moments
            return moments


def mean_of(values: Array, confidence: float = 0.95) -> Estimate:
    """Return the mean of a value of each episode, and its interval."""
    return Moments().plus(values).estimate(confidence)


def t_half_width(
    variance: Array | float, freedom: Array | float, confidence: float
) -> Array:
    """Return half the width of Student's interval; NaN without degrees of freedom."""
    from scipy.special import stdtrit

    quantile = stdtrit(np.asarray(freedom, float), 1 - error_level(confidence) / 2)
    return np.asarray(quantile * np.sqrt(variance))


def error_level(confidence: float) -> float:
    """Check a confidence level, and return its complement."""
    if not isinstance(confidence, Real):
        raise TypeError(f"confidence must be a number, not {confidence!r}")
    if not 0 < confidence < 1:
        raise ValueError(
            f"confidence must lie between 0 and 1, such as 0.95, not {confidence}"
        )
    return 1 - float(confidence)


def t_test(
    difference: Numbers, variance: Numbers, freedom: Numbers, confidence: float = 0.95
) -> tuple[Array, Array]:
    """Return the half-width and the two-sided p-value; NaN if there can be no test."""
    from scipy.special import stdtr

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
