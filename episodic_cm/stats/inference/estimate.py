"""A number with its confidence interval."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace

import numpy as np

from episodic_cm.core.text import Notation, level, scope_text
from episodic_cm.stats.inference.intervals import Numbers

TOO_FEW_DATA = "too few data"


# Pickles hold these fields by name. So none may go, and a new one needs a default.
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
    method : {"Student", "logit", "log", "limit", "Wilson", "McNemar"}
        How the interval was made. "limit" is for a score of exactly 0 or 100%.
    is_difference : bool
        Whether this is one statistic less another, which prints in points.
    why_none : str
        Why there is no interval, if `half_width` is NaN.
    is_adapted : bool
        Whether the interval allows for more than the textbook's of that `method` does.
    in_percent : bool
        Whether it is a fraction that prints in percent, or a plain number like a loss.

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
    why_none: str = TOO_FEW_DATA
    is_adapted: bool = False
    in_percent: bool = True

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
        notation = notation_of(self)
        write: Callable[[float], str] = (
            notation.gap if self.is_difference else notation.value
        )
        unit = notation.unit if self.is_difference else ""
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


def notation_of(estimate: Estimate) -> Notation:
    """Return how an estimate is written."""
    if estimate.in_percent:
        return Notation()
    sides = estimate.mean - estimate.low, estimate.high - estimate.mean
    return Notation.plain(min(sides) or max(sides), estimate.mean)


def between(estimate: Estimate, low: Numbers, high: Numbers, method: str) -> Estimate:
    """Return an estimate with another interval, which need not be centred."""
    ends = float(np.ravel(low)[0]), float(np.ravel(high)[0])
    if math.isnan(ends[0]):
        return replace(estimate, half_width=math.nan, bounds=None)
    half_width = (ends[1] - ends[0]) / 2
    return replace(estimate, half_width=half_width, bounds=ends, method=method)


def around(
    estimate: Estimate, half_width: Numbers, limits: tuple[float, float] = (0, 1)
) -> Estimate:
    """Return an estimate with a centred interval, whose ends stay in range.

    The statistic lies between some `limits`, or is a difference of two such.
    """
    centred = replace(estimate, half_width=float(np.ravel(half_width)[0]), bounds=None)
    least, most = limits
    if estimate.is_difference:
        least, most = least - most, most - least
    if centred.low < least or centred.high > most:
        ends = max(centred.low, least), min(centred.high, most)
        return replace(centred, bounds=ends)
    return centred
