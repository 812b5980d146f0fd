"""The mean accuracy over episodes, with Student's t interval."""

from __future__ import annotations

import math
from dataclasses import astuple, dataclass
from numbers import Real

import numpy as np

from episodic_cm.core.episodes import Episodes
from episodic_cm.core.text import level, percent
from episodic_cm.core.types import Array

# Accuracies are summed as integers in these units. Float sums would depend on the
# order of the episodes, and their variance would not be zero when all are equal.
_ONE = 2**80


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
        self._last = 0, Moments()

    def of(self, episodes: Episodes, edition: int) -> Moments:
        """Return the moments. Within an edition, episodes are only ever added."""
        last_edition, moments = self._last
        if edition != last_edition or moments.n > len(episodes):
            moments = Moments()
        for chunk in episodes.between(moments.n, len(episodes)).chunks():
            moments = moments.plus(chunk.accuracy)
        self._last = edition, moments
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
