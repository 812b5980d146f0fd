"""An estimate with its interval, and the exact mean of a value of each episode."""

from __future__ import annotations

import math
from dataclasses import astuple, dataclass, replace
from numbers import Real
from typing import TypeAlias

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.text import level, percent, points, scope_text
from episodic_cm.stats.intervals import RateSums, rate_interval
from episodic_cm.stats.rates import ratio

# Accuracies are summed in fixed point, with this for 100%. Float sums would depend on
# the order of the episodes, and their variance would not be zero when all are equal.
ONE = 2**80
_FEW_FLAWED_DRAWS = 30
Numbers: TypeAlias = Array | float


@dataclass(frozen=True, repr=False)
class Estimate:
    """A statistic, such as a mean over episodes, and its confidence interval.

    Attributes
    ----------
    mean : float
        The estimate; NaN without episodes.
    half_width : float
        Half the width of the interval; NaN where the data are too few for one.
    std : float
        The sample standard deviation over episodes.
    n : int
        The number of episodes, or of trainings.
    confidence : float
        The level of the interval.
    over : {"episodes", "samples", "subjects", "classes", "trainings"}
        What the interval allows for: more episodes of this test set, or new samples,
        subjects, classes or trainings.
    bounds : (float, float), optional
        The ends of an interval that is not centred on the mean.
    units : int, optional
        How many there were of what the interval is over, if that is not `n`.
    with_these_supports : bool
        Whether the supports count as part of the model, so that an interval over
        samples or subjects allows only for new queries.
    method : {"Student", "logit", "Wilson", "McNemar"}
        How the interval was made.
    is_difference : bool
        Whether this is one statistic less another, which prints in points.
    why_none : str
        Why there is no interval, if `half_width` is NaN.

    Examples
    --------
    >>> estimate = ecm.Estimate(mean=0.9545, half_width=0.0044, std=0.055, n=600)
    >>> print(estimate)
    95.45% ± 0.44% (95% CI over 600 episodes)
    >>> f"{estimate:.0%}"
    '95%'
    """

    mean: float
    half_width: float
    std: float
    n: int
    confidence: float = 0.95
    over: str = "episodes"
    bounds: tuple[float, float] | None = None
    units: int | None = None
    with_these_supports: bool = False
    method: str = "Student"
    is_difference: bool = False
    why_none: str = "too few data"

    @property
    def low(self) -> float:
        """The lower end of the interval."""
        return self.bounds[0] if self.bounds else self.mean - self.half_width

    @property
    def high(self) -> float:
        """The upper end of the interval."""
        return self.bounds[1] if self.bounds else self.mean + self.half_width

    @property
    def scope(self) -> str:
        """What the interval is over, in words: "over 600 episodes"."""
        units = self.n if self.units is None else self.units
        return scope_text(self.over, units, self.with_these_supports)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Estimate):
            return NotImplemented
        return self._comparable() == other._comparable()

    def __hash__(self) -> int:
        return hash(self._comparable())

    def __float__(self) -> float:
        return self.mean

    def __format__(self, spec: str) -> str:
        return format(self.mean, spec) if spec else str(self)

    def __repr__(self) -> str:
        write, unit = (points, " points") if self.is_difference else (_percent, "")
        mean = write(self.mean)
        if math.isnan(self.half_width):
            return f"{mean}{unit} (no interval {self.scope}: {self.why_none})"
        scope = f"({level(self.confidence)} CI {self.scope})"
        if self.bounds:
            return f"{mean}{unit}, {write(self.low)} to {write(self.high)} {scope}"
        return f"{mean} ± {write(self.half_width).lstrip('+')}{unit} {scope}"

    def _comparable(self) -> tuple[object, ...]:
        """Return the fields with None for NaN, which does not equal itself."""
        return tuple(value if value == value else None for value in astuple(self))


def _percent(rate: float) -> str:
    return percent(rate, 2)


def between(estimate: Estimate, low: Numbers, high: Numbers, method: str) -> Estimate:
    """Return an estimate with another interval, which need not be centred."""
    ends = float(np.ravel(low)[0]), float(np.ravel(high)[0])
    if math.isnan(ends[0]):
        return replace(estimate, half_width=math.nan, bounds=None)
    half_width = (ends[1] - ends[0]) / 2
    return replace(estimate, half_width=half_width, bounds=ends, method=method)


def around(estimate: Estimate, half_width: Numbers) -> Estimate:
    """Return an estimate with a centred interval, whose ends stop where rates do."""
    centred = replace(estimate, half_width=float(np.ravel(half_width)[0]), bounds=None)
    lowest = -1 if estimate.is_difference else 0
    if centred.low < lowest or centred.high > 1:
        return replace(centred, bounds=(max(centred.low, lowest), min(centred.high, 1)))
    return centred


@dataclass(frozen=True)
class Moments:
    """Exact running sums of a value of each episode, and of their queries."""

    n: int = 0
    total: int = 0  # in fixed point
    squares: int = 0
    perfect: int = 0  # the values that are 1
    queries: int = 0

    def plus(self, values: Array, queries: Array | int = 0, sign: int = 1) -> Moments:
        """Return the sums with more values in them or, with a sign of -1, fewer."""
        total, squares = self.total, self.squares
        distinct, counts = np.unique(values, return_counts=True)
        for value, times in zip(distinct.tolist(), counts.tolist(), strict=True):
            fixed_point = int(value * ONE)
            total += sign * times * fixed_point
            squares += sign * times * fixed_point**2
        perfect = self.perfect + sign * int(np.count_nonzero(values == 1))
        queries = self.queries + sign * int(np.sum(queries))
        return Moments(self.n + sign * len(values), total, squares, perfect, queries)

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
            alpha = error_level(confidence)
            return between(estimate, *rate_interval(self.rate_sums(), alpha), "Wilson")
        return around(estimate, estimate.half_width)


def is_near_ceiling(draws: int, perfect: int) -> bool:
    """Tell whether a few flawed draws carry all the spread, which is then skewed.

    The thresholds are ours, and benchmarks/calibrate_verdicts.py checks them.
    """
    return 4 * perfect >= draws and draws - perfect < _FEW_FLAWED_DRAWS


def mean_of(values: Array, confidence: float = 0.95) -> Estimate:
    """Return the mean of a value of each episode, and its interval."""
    return Moments().plus(values).mean(confidence)


def moments_of(episodes: Episodes) -> Moments:
    """Return the moments of the episodes' accuracies."""
    return Moments().plus(episodes.accuracy, episodes.queries)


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
    return half_width, np.asarray(p_value)
