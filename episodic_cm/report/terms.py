"""What was tested and by which test, and how far the result reaches."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from episodic_cm.core.keys import varying_keys
from episodic_cm.core.run import Kind, Run
from episodic_cm.core.text import counted, percent, span
from episodic_cm.report.cautions import Caution
from episodic_cm.stats.comparing.findings import Findings
from episodic_cm.stats.inference.design import Design
from episodic_cm.stats.samples.mistakes import uses_of

_HARMLESS_CUT = 0.1  # the share of a test set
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
    if findings.additions:
        return f"adapted {'paired' if findings.paired else 'unpaired'} t test"
    if findings.paired:
        return "paired t test"
    is_one_sample = findings.design.has_trainings and 1 in map(len, findings.tested)
    return "one-sample t test" if is_one_sample else "Welch's unpaired t test"


def result_of_test(findings: Findings, basis: str = "") -> str:
    """Give a test's name, what it was made on, what it adds to a plain one, and p."""
    text = f"{name_of_test(findings)}{basis}, p {p_text(findings.p_value, '= ')}"
    if findings.additions:
        text += f"; its variance also allows for {listed(findings.additions)}"
    return text


def runs_text(design: Design) -> str:
    """Name the runs of a side by the keys that tell them apart, if any do."""
    keys = dict.fromkeys(key for side in design.sides for key in varying_keys(side))
    return f"runs that differ in {listed(keys)}" if keys else "runs"


def protocol_of(runs: Sequence[Run], *, is_cut: bool = False) -> str:
    """Say what the aligned runs of a side were tested on.

    Of test sets that a comparison cut, only the classes with queries are counted.
    """
    first = runs[0]
    if len(runs) == 1 and not is_cut:
        return first.protocol
    each = " a run" * (len(runs) > 1)
    if first.kind in Kind.EPISODIC:
        ways = np.concatenate([run.episodes.ways for run in runs])
        shot = "" if first.shot is None else f" {first.shot}-shot"
        episodes = _extent([len(run.episodes) for run in runs], "episode")
        return f"{span(ways.min(), ways.max())}-way{shot}, {episodes}{each}"
    totals = np.array([run.true_totals for run in runs])
    classes = int(totals.any(axis=0).sum()) if is_cut else len(first.classes)
    shot = "" if first.shot is None else f"{first.shot}-shot, "
    queries = totals.sum(axis=1).tolist()
    text = f"{shot}{counted(classes, 'class')}, {_extent(queries, 'query')}{each}"
    if not all("queries" in run.roles for run in runs):
        return f"{text}, {sum(queries):,} in all" if each else text
    samples = int(np.count_nonzero(sum(uses_of(run).queries for run in runs)))
    is_more = samples > min(queries)
    return f"{text}, {counted(samples, 'sample')} in all" if is_more else text


def _extent(counts: list[int], noun: str) -> str:
    """Write "600 episodes" or "99 to 100 queries"."""
    most = counted(max(counts), noun)
    return most if min(counts) == max(counts) else f"{min(counts):,} to {most}"


def reach_of_verdict(findings: Findings) -> str:
    """Say what a verdict holds for."""
    reach = reach_of(findings.design, findings.difference.with_these_supports)
    if not findings.classes_left_out:
        return reach
    return reach.replace("these classes", "the tested classes only")


def reach_of(design: Design, with_these_supports: bool) -> str:
    """Say what an interval holds for."""
    reach = _REACH[design.over] if design.has_draws else "this test set only"
    if design.has_trainings:
        reach = f"further {runs_text(design)}, on {reach}"
    return f"{reach}, with these supports" if with_these_supports else reach


def lost_answers(tests: Iterable[Findings]) -> list[Caution]:
    """Return a caution if a test cut so much of a test set that it may be unfair."""
    cuts = [test.largest_cut for test in tests if test.design.kind in Kind.FIXED]
    if max(cuts, default=0) <= _HARMLESS_CUT:
        return []
    text = (
        f"Up to {percent(max(cuts), 0)} of a run's samples were left out. If a model "
        "lost the samples that are hard for it, the comparison is not fair."
    )
    advice = "Record a failure with no_answer, and do not leave it out."
    return [Caution("Caution", text, advice)]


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
