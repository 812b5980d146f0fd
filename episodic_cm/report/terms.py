"""The names of tests, and how far an interval reaches."""

import math
from collections.abc import Iterable

from episodic_cm.core.keys import varying_keys
from episodic_cm.core.text import counted
from episodic_cm.report.cautions import oddities_of
from episodic_cm.stats.comparing.findings import Findings
from episodic_cm.stats.inference.design import Design

_REACH = {
    "episodes": "more episodes of this test set",
    "samples": "new samples of these classes",
    "subjects": "new subjects of these classes",
    "classes": "new classes from the same source",
}


def name_of_test(findings: Findings) -> str:
    """Name the test behind a verdict. A plain name promises the textbook's number."""
    if findings.overall is not None and findings.overall.is_exact:
        return "paired McNemar's exact test"
    if additions_to_test(findings):
        return f"adapted {'paired' if findings.paired else 'unpaired'} t test"
    if findings.paired:
        return "paired t test"
    is_one_sample = findings.design.has_trainings and 1 in map(len, findings.tested)
    return "one-sample t test" if is_one_sample else "Welch's unpaired t test"


def result_of_test(findings: Findings, basis: str = "") -> str:
    """Give a test's name, what it was made on, what it adds to a plain one, and p."""
    text = f"{name_of_test(findings)}{basis}, p {p_text(findings.p_value, '= ')}"
    if additions := additions_to_test(findings):
        text += f"; its variance also allows for {listed(additions)}"
    return text


def additions_to_test(findings: Findings) -> list[str]:
    """List what a test's variance allows for, beyond that of a plain t test."""
    design, metric, test = findings.design, findings.metric, findings.overall
    if test is None or test.is_exact:
        return []
    draws = "sample" if design.is_fixed_test_set else "episode"
    additions = []
    if design.has_trainings:
        additions += [f"the luck of the {draws}s"] * design.has_draws
    else:
        if not (metric.by_episode or design.is_fixed_test_set):
            additions.append("answers that share an episode")
        if has_tries(design):
            additions.append("tries or repeats")
        if not findings.paired and design.draws_in_common:
            additions.append(f"{counted(design.draws_in_common, draws)} in common")
    additions += [f"new {design.over}"] * design.has_units
    additions += ["rare classes"] * (design.has_draws and not metric.is_share)
    additions += ["results that agree by luck"] * test.variance.has_floor.item()
    return additions


def has_tries(design: Design) -> bool:
    """Tell whether some draw of a run has several tries, or repeats."""
    return any(odd.tries or odd.repeats for odd in map(oddities_of, design.runs))


def runs_text(design: Design) -> str:
    """Name the runs of a side by the keys that tell them apart, if any do."""
    keys = dict.fromkeys(key for side in design.sides for key in varying_keys(side))
    return f"runs that differ in {listed(keys)}" if keys else "runs"


def reach_of(design: Design, with_these_supports: bool) -> str:
    """Say what an interval or a verdict holds for."""
    reach = _REACH[design.over] if design.has_draws else "this test set only"
    if design.has_trainings:
        reach = f"further {runs_text(design)}, on {reach}"
    return f"{reach}, with these supports" if with_these_supports else reach


def p_text(p: float, equals: str = "") -> str:
    """Write a p-value, after `equals` unless it is written as a bound."""
    if math.isnan(p):
        return "n/a"
    return "< 0.0001" if p < 0.0001 else f"{equals}{p:.3g}"


def listed(items: Iterable[str]) -> str:
    """Join one item or more, as in a sentence."""
    *others, last = items
    if any("," in item for item in others):
        return f"{'; '.join(others)}; and {last}"
    return f"{', '.join(others)} and {last}" if others else last
