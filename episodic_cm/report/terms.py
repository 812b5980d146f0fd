"""The names of tests, and how far an interval reaches."""

import math

from episodic_cm.stats.comparing.findings import Findings
from episodic_cm.stats.inference.design import Design

_REACH = {
    "episodes": "more episodes of this test set",
    "samples": "new samples of these classes",
    "subjects": "new subjects of these classes",
    "classes": "new classes from the same source",
}


def test_name(findings: Findings) -> str:
    """Name the test behind a verdict."""
    if findings.overall is not None and findings.overall.is_exact:
        return "paired McNemar's exact test"
    if findings.paired:
        return "paired t test"
    if findings.design.has_trainings or findings.design.shares_most_draws:
        return "unpaired t test"
    return "Welch's unpaired t test"


def reach_of(design: Design, with_these_supports: bool) -> str:
    """Say what an interval or a verdict holds for."""
    if not design.has_draws:
        return "new trainings, on this test set only"
    reach = _REACH[design.over]
    if design.has_trainings:
        reach = f"new trainings and {reach}"
    return f"{reach}, with these supports" if with_these_supports else reach


def p_text(p: float, equals: str = "") -> str:
    """Write a p-value, after `equals` unless it is written as a bound."""
    if math.isnan(p):
        return "n/a"
    return "< 0.0001" if p < 0.0001 else f"{equals}{p:.3g}"
