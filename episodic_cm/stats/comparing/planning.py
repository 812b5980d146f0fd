"""How long a test must be, judged by a pilot (docs/methods.md).

These are the usual sample sizes for a mean, with the spread that the pilot shows. An
interval needs n = (z s / half-width)². A t test has the power of the noncentral t.
"""

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import nctdtrinc, ndtri, stdtrit

from episodic_cm.core.run import Kind, Run
from episodic_cm.inputs.arrays import as_fraction, as_positive
from episodic_cm.stats.comparing import mcnemar
from episodic_cm.stats.comparing.findings import Findings
from episodic_cm.stats.inference import answers
from episodic_cm.stats.inference.design import Design, design_of
from episodic_cm.stats.inference.draws import OverDraws
from episodic_cm.stats.inference.estimate import notation_of
from episodic_cm.stats.inference.estimating import usual_over
from episodic_cm.stats.inference.intervals import (
    Spread,
    added,
    error_level,
    with_biases,
)
from episodic_cm.stats.inference.variance import Variance, variance_of

POWER = 0.8
# If fewer draws carry the variance, a true gap would bring a far larger one with it.
_FEWEST_CARRIERS = 10
_ENDLESS = 10**15  # a length of test at which draws add no variance to speak of
_MOST_FREEDOM = 1e9  # past which Student's t is the normal distribution
_SMALLER = 0.9  # times a gap: one above that is not worth a longer test


class Plan(NamedTuple):
    """A number of episodes or samples, and a true gap that they find with `POWER`."""

    length: int
    gap: float


def draws_for_half_width(run: Run, half_width: float, confidence: float) -> int:
    """Return the episodes, or samples, that give the accuracy such an interval."""
    quantile = ndtri(1 - error_level(confidence) / 2)
    error = as_fraction(half_width, "half_width") / quantile
    episodes, spread = run.episodes, math.nan
    if len(episodes):
        design = design_of([run], over=usual_over(run))
        found = variance_of(design, [answers.accuracy(run)])
        spread = _shrinking(design, found) * _length(design)
    is_even = len(episodes) > 1 and not np.ptp(episodes.accuracy)
    if math.isnan(spread) or is_even or episodes.accuracy.mean() in (0, 1):
        raise ValueError(
            "this run is too short or too even to show how much the accuracy varies; "
            "add more episodes first"
        )
    return max(math.ceil(spread / error**2), 2)


def draws_for_gap(findings: Findings, gap: float) -> int:
    """Return the episodes, or samples, with which each run would show a true gap."""
    gap = (as_fraction if findings.metric.in_percent else as_positive)(gap, "gap")
    if findings.overall is None or math.isnan(findings.p_value):
        raise ValueError("these runs could not be tested, so they show no spread")
    if not findings.design.has_draws:
        raise ValueError(
            "this verdict holds for its test set only, so it cannot tell what a larger "
            "one would show; pass query_ids= with every run"
        )
    design, found = findings.design, findings.overall.variance
    confidence = findings.confidence
    if findings.overall.is_exact:
        # Two models differ on at least as many samples as the gap between them takes.
        spread = max(_shrinking(design, found) * _length(design), gap * (1 - gap))
        normal = spread * (_standard_errors(confidence, math.inf) / gap) ** 2
        # An exact test needs one more answer that differs: the continuity correction.
        return max(math.ceil(normal + 1 / gap), 2)

    if (smallest := _gap_with(_ENDLESS, findings)) > gap:
        remedy = f"that takes more {(limit := main_limit(findings))}"
        if limit != "runs":
            remedy += ", or over='episodes' for a verdict on this test set"
        under = notation_of(findings.difference).size(smallest)
        raise ValueError(f"no length of test finds a gap under {under}; {remedy}")
    return bisect_left(
        range(_ENDLESS), True, lo=2, key=lambda n: _gap_with(n, findings) <= gap
    )


def longer_test(findings: Findings, gap: float) -> Plan | None:
    """Plan a test for a gap halfway from the `detectable_gap` to the least of any test.

    That is half the gap, unless units or runs set a limit. There is no plan if they
    leave little to gain. Both numbers are rounded as they are printed.
    """
    assert findings.overall is not None
    least = 0 if findings.overall.is_exact else _gap_with(_ENDLESS, findings)
    notation = notation_of(findings.difference)
    aim = round((gap + least) / 2, notation.digits + 2 * notation.in_percent)
    if not least < aim < _SMALLER * gap:
        return None
    length = draws_for_gap(findings, aim)
    step = 10 ** max(len(str(length)) - 2, 0)  # of the second digit
    return Plan(math.ceil(length / step) * step, aim)


def detectable_gap(findings: Findings) -> float:
    """Return the true gap that a test like this one finds with the usual `POWER`.

    It is NaN where these runs cannot tell, or no gap would do.
    """
    assert findings.overall is not None
    found = findings.overall.variance
    if findings.overall.is_exact:
        return _exact_gap(found.observed, error_level(findings.confidence))
    if more_draws_help(findings) and found.observed.carriers < _FEWEST_CARRIERS:
        return math.nan
    gap = _gap_of_t_test(found, found.total, findings.confidence)
    return gap if gap < findings.metric.highest else math.nan


def _exact_gap(observed: OverDraws, alpha: float) -> float:
    """Return that gap for McNemar's test, on top of the disagreement that was seen."""
    samples = round(observed.draws.item())
    each_way = (observed.wins + observed.losses).item() / samples / 2

    def surplus(gap: float) -> float:
        return mcnemar.power_of(each_way + gap, each_way, samples, alpha) - POWER

    smallest, largest = 1 / samples, 1 - 2 * each_way
    if largest <= smallest or surplus(largest) < 0 or surplus(smallest) > 0:
        return math.nan
    return float(brentq(surplus, smallest, largest))


def main_limit(findings: Findings) -> str:
    """Name what hides the larger gap, however many draws there are: units or runs."""
    assert findings.overall is not None
    found = findings.overall.variance
    of_units = Spread(found.of_units, found.on_test_data.freedom)
    by_units, by_runs = (
        _gap_at(each, findings.confidence) for each in (of_units, found.of_trainings)
    )
    return findings.over if by_units > by_runs else "runs"


def more_draws_help(findings: Findings) -> bool:
    """Tell whether most of the variance of a tested difference is over draws."""
    assert findings.overall is not None
    found = findings.overall.variance
    return bool(2 * found.of_draws >= found.total.variance)


def _length(design: Design) -> float:
    """Return the episodes or samples of each run: the harmonic mean, if they differ."""
    return 1 / float(np.mean([1 / part.length for part in design.parts]))


def _shrinking(design: Design, found: Variance) -> float:
    """Return the part of a variance that a longer test lowers."""
    # A larger fixed test set has more subjects too.
    part = found.on_test_data.variance if design.kind in Kind.FIXED else found.of_draws
    return float(part.item())


def _gap_with(length: int, findings: Findings) -> float:
    """Return the gap that a t test finds with `POWER`, in runs of another length."""
    assert findings.overall is not None
    found = findings.overall.variance
    total = _total_at(length, findings.design, found)
    return _gap_of_t_test(found, total, findings.confidence)


def _total_at(length: int, design: Design, found: Variance) -> Spread:
    """Return the total spread that runs of another length would have."""
    growth, pilot = length / _length(design), found.on_test_data
    shrinking = _shrinking(design, found)
    variance = pilot.variance - shrinking + shrinking / growth
    if design.has_units and design.kind not in Kind.FIXED:  # whose number stays
        freedom = np.minimum((found.observed.freedom + 1) * growth - 1, pilot.freedom)
    else:
        freedom = (pilot.freedom + 1) * growth - 1
    on_test_data = Spread(variance, np.maximum(freedom, 1))
    total = added([on_test_data, *(each.spread for each in found.trainings)])
    return with_biases(total, found.biases / math.sqrt(growth))


def _gap_of_t_test(found: Variance, total: Spread, confidence: float) -> float:
    """Return the gap that is found with `POWER`, at some total spread.

    No verdict is surer than over its runs alone, so the gap must show there too.
    """
    _, *over_runs = found.spreads
    # Runs that agree exactly have no plain test.
    return float(np.nanmax([_gap_at(each, confidence) for each in (total, *over_runs)]))


def _gap_at(spread: Spread, confidence: float) -> float:
    variance, freedom = (each.item() for each in spread)
    return _standard_errors(confidence, freedom) * math.sqrt(variance)


def _standard_errors(confidence: float, freedom: float) -> float:
    """Return the size of a gap that is found with `POWER`.

    That is the noncentrality at which the t statistic passes its critical value so
    often. At 95% confidence it is 2.8 standard errors, but 16.3 with two paired runs.
    """
    freedom = min(freedom, _MOST_FREEDOM)
    critical = stdtrit(freedom, 1 - error_level(confidence) / 2)
    return float(nctdtrinc(freedom, 1 - POWER, critical))
