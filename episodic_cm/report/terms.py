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
from episodic_cm.stats.inference.estimate import Estimate
from episodic_cm.stats.inference.statistic import is_of_whole_episodes
from episodic_cm.stats.metrics.entry import Metric
from episodic_cm.stats.samples.mistakes import count_asked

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
        shot = "" if first.shot is None else f" {first.shot}-shot"
        episodes = _extent([len(run.episodes) for run in runs], "episode")
        return f"{_ways(runs)}{shot}, {episodes}{each}"
    totals = np.array([run.true_totals for run in runs])
    classes = int(totals.any(axis=0).sum()) if is_cut else len(first.classes)
    shot = "" if first.shot is None else f"{first.shot}-shot, "
    queries = totals.sum(axis=1).tolist()
    text = f"{shot}{counted(classes, 'class')}, {_extent(queries, 'query')}{each}"
    if not all("queries" in run.roles for run in runs):
        return f"{text}, {sum(queries):,} in all" if each else text
    samples = count_asked(*runs)
    is_more = samples > min(queries)
    return f"{text}, {counted(samples, 'sample')} in all" if is_more else text


def common_protocol(cells: Sequence[Sequence[Run]]) -> str:
    """Say what the runs of all cells agree on: "5-way, 75 queries an episode"."""
    tasks, sizes = zip(*map(_protocol_parts, cells), strict=True)
    task, size = (
        [part for part in parts[0] if all(part in other for other in parts)]
        for parts in (tasks, sizes)
    )
    return ", ".join([" ".join(task), *size] if task else size)


def _protocol_parts(runs: Sequence[Run]) -> tuple[list[str], list[str]]:
    """Return the words for the task of some runs, and those for its size."""
    task = [] if runs[0].shot is None else [f"{runs[0].shot}-shot"]
    queries = np.concatenate([run.episodes.queries for run in runs])
    noun = "query" if runs[0].ignore_index is None else "counted query"
    size = _extent([int(queries.min()), int(queries.max())], noun)
    if runs[0].kind is Kind.TEST_SET:
        return task, [counted(len(runs[0].classes), "class"), f"{size} a run"]
    return [_ways(runs), *task], [f"{size} an episode"]


def _ways(runs: Sequence[Run]) -> str:
    """Write "5-way" or "3 to 5-way"."""
    ways = np.concatenate([run.episodes.ways for run in runs])
    return f"{span(ways.min(), ways.max())}-way"


def _extent(counts: list[int], noun: str) -> str:
    """Write "600 episodes" or "99 to 100 queries"."""
    most = counted(max(counts), noun)
    return most if min(counts) == max(counts) else f"{min(counts):,} to {most}"


def reach_of_verdict(findings: Findings) -> str:
    """Say what a verdict holds for."""
    reach = reach_of(findings.design, findings.metric, findings.difference)
    if not findings.classes_left_out:
        return reach
    return reach.replace("these classes", "the tested classes only")


def reach_of(design: Design, metric: Metric, estimate: Estimate) -> str:
    """Say what an interval holds for."""
    reach = _REACH[design.over] if design.has_draws else scope_of_runs(design, metric)
    if design.has_trainings:
        reach = f"further {runs_text(design)}, on {reach}"
    return f"{reach}, with these supports" if estimate.with_these_supports else reach


def scope_of_runs(design: Design, metric: Metric) -> str:
    """Say what a result holds for if it is over runs alone."""
    are_folds = is_of_whole_episodes(metric, design.runs)  # for all that we know
    return "these test sets only" if are_folds else "this test set only"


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
