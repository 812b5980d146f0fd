"""How long a test must be, judged by a pilot (docs/methods.md).

These are the usual sample sizes for a mean, with the spread that the pilot shows:
n = (z s / half-width)², and (z + z_power)² s² / gap² for a test.
"""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri, stdtrit

from episodic_cm.core.run import Run
from episodic_cm.core.text import points
from episodic_cm.inputs.arrays import as_fraction
from episodic_cm.stats.comparing import mcnemar
from episodic_cm.stats.comparing.findings import Findings
from episodic_cm.stats.inference import answers
from episodic_cm.stats.inference.design import Design, design_of
from episodic_cm.stats.inference.draws import OverDraws
from episodic_cm.stats.inference.estimating import usual_over
from episodic_cm.stats.inference.intervals import error_level
from episodic_cm.stats.inference.variance import Variance, variance_of

POWER = 0.8
# If fewer draws carry the variance, a true gap would bring a far larger one with it.
_FEWEST_CARRIERS = 10


def draws_for_half_width(run: Run, half_width: float, confidence: float) -> int:
    """Return the episodes, or samples, that give the accuracy such an interval."""
    quantile = ndtri(1 - error_level(confidence) / 2)
    error = as_fraction(half_width, "half_width") / quantile
    episodes, spread = run.episodes, math.nan
    if len(episodes):
        design = design_of([run], over=usual_over(run))
        spread, _ = _split(design, variance_of(design, [answers.accuracy(run)]))
    is_even = len(episodes) > 1 and not np.ptp(episodes.accuracy)
    if math.isnan(spread) or is_even or episodes.accuracy.mean() in (0, 1):
        raise ValueError(
            "this run is too short or too even to show how much the accuracy varies; "
            "add more episodes first"
        )
    return max(math.ceil(spread / error**2), 2)


def draws_for_gap(findings: Findings, gap: float) -> int:
    """Return the episodes, or samples, with which each run would show a true gap."""
    gap = as_fraction(gap, "gap")
    if findings.overall is None or math.isnan(findings.p_value):
        raise ValueError("these runs could not be tested, so they show no spread")
    if not findings.design.has_draws:
        raise ValueError(
            "this verdict holds for its test set only, so it cannot tell what a larger "
            "one would show; pass query_ids= with every run"
        )
    spread, lasting = _split(findings.design, findings.overall.variance)
    freedom = math.inf
    if findings.design.has_units or findings.design.has_trainings:
        # A test has no more degrees of freedom than its units, nor than its draws.
        shortest = spread * (_standard_errors(findings.confidence, freedom) / gap) ** 2
        freedom = min(
            findings.overall.variance.total.freedom.item(), max(shortest - 1, 4)
        )
    standard_errors = _standard_errors(findings.confidence, freedom)
    allowed = (gap / standard_errors) ** 2
    if lasting >= allowed:
        smallest = points(math.sqrt(lasting) * standard_errors, signed=False)
        raise ValueError(
            f"no length of test finds a gap under {smallest} points; that takes more "
            f"{main_limit(findings)}, or over='episodes' for a verdict on this test set"
        )
    # An exact test needs one more answer that differs: the continuity correction.
    correction = 1 / gap if findings.overall.is_exact else 0
    return max(math.ceil(spread / (allowed - lasting) + correction), 2)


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
    variance, freedom = (each.item() for each in found.total)
    gap = _standard_errors(findings.confidence, freedom) * math.sqrt(variance)
    return gap if gap < 1 else math.nan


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
    """Name the larger of the variances that more draws leave: of units or trainings."""
    assert findings.overall is not None
    found = findings.overall.variance
    return findings.over if found.of_units > found.of_trainings.variance else "runs"


def more_draws_help(findings: Findings) -> bool:
    """Tell whether most of the variance of a tested difference is over draws."""
    assert findings.overall is not None
    found = findings.overall.variance
    return bool(2 * found.of_draws >= found.total.variance)


def _split(design: Design, variance: Variance) -> tuple[float, float]:
    """Return s² for one episode or sample of each run, and the variance that lasts."""
    shrinking, lasting = variance.of_draws.item(), variance.of_trainings.variance.item()
    if design.is_fixed_test_set:  # a larger one has more subjects too
        shrinking += variance.of_units.item()
    else:
        lasting += variance.of_units.item()
    length = 1 / float(np.mean([1 / part.length for part in design.parts]))  # harmonic
    return shrinking * length, lasting


def _standard_errors(confidence: float, freedom: float) -> float:
    """Return the size of a gap that is found with `POWER`.

    At 95% confidence it is 2.8 standard errors, and more with few degrees of freedom.
    """
    levels = [1 - error_level(confidence) / 2, POWER]
    return float(stdtrit(min(freedom, 1e9), levels).sum())
