"""Tests of whether two sides differ, from the variance of their design."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from episodic_cm.core import Array
from episodic_cm.stats.comparing import mcnemar
from episodic_cm.stats.inference.answers import Statistics
from episodic_cm.stats.inference.design import Design
from episodic_cm.stats.inference.intervals import cautious_t_test, error_level
from episodic_cm.stats.inference.variance import Variance, variance_of
from episodic_cm.stats.samples.mistakes import uses_of

_TINY = np.finfo(float).tiny


class Differences(NamedTuple):
    """Some statistics of a, less those of b. Each array has shape (S,)."""

    difference: Array
    low: Array  # NaN where there is no test
    high: Array
    p_value: Array  # under the error level exactly if the interval excludes zero
    variance: Variance
    is_exact: bool  # whether the test is McNemar's, and not Student's


def differences_of(
    design: Design, statistics: Sequence[Statistics], confidence: float
) -> Differences:
    """Test some statistics, which are given for each run of a design with two sides."""
    variance = variance_of(design, statistics)
    # Equal statistics that were summed in other orders are still equal.
    a, b = variance.values
    scale = np.fmax(abs(a) + abs(b), _TINY) if statistics[0].measured else 1
    difference = np.round((a - b) / scale, 14) * scale + 0.0
    half_width, p_value = cautious_t_test(difference, variance.spreads, confidence)
    low, high = difference - half_width, difference + half_width
    is_exact = statistics[0].is_rate and has_one_answer_each(design)
    if is_exact and (tested := ~np.isnan(p_value)).any():
        seen = variance.observed
        counts = seen.wins[tested], seen.losses[tested], seen.draws[tested]
        low[tested], high[tested], p_value[tested] = mcnemar.exact_test(
            *counts, error_level(confidence)
        )
    return Differences(difference, low, high, p_value, variance, is_exact)


def has_one_answer_each(design: Design) -> bool:
    """Tell whether two runs each answered the same independent samples, once."""
    if design.over != "samples" or [p.drawn for p in design.parts] != ["samples"] * 2:
        return False
    a, b = design.runs
    is_asked = uses_of(a).queries > 0
    return (
        np.array_equal(uses_of(a).queries, is_asked)
        and np.array_equal(uses_of(b).queries, is_asked)
        and design.draws_in_common > 0
    )


def benjamini_hochberg(p_values: Array, family: int | None = None) -> Array:
    """Adjust (S,) p-values for a false-discovery rate; a NaN is no test.

    That is the step-up procedure of Benjamini and Hochberg (1995). If the tests are
    part of a larger `family`, its other members count with p = 1.
    """
    # scipy.stats has this too, but takes half a second to import.
    tested = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))][::-1]
    scaled = p_values[tested] * (family or len(tested)) / np.arange(len(tested), 0, -1)
    adjusted = p_values.copy()
    adjusted[tested] = np.minimum.accumulate(np.minimum(scaled, 1))
    return adjusted


def holm(p_values: Array) -> Array:
    """Adjust p-values for a family-wise error rate (Holm, 1979); a NaN is no test."""
    tested = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    scaled = p_values[tested] * np.arange(len(tested), 0, -1)
    adjusted = p_values.copy()
    adjusted[tested] = np.maximum.accumulate(np.minimum(scaled, 1))
    return adjusted
