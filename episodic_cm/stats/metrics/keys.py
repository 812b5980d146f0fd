"""From the key that a user gives, such as "macro_iou[foreground]", to its metric."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from episodic_cm.core.run import Kind, Run
from episodic_cm.core.text import printable
from episodic_cm.stats.metrics.counts import ACCURACY, METRICS, needs_groups
from episodic_cm.stats.metrics.entry import Metric
from episodic_cm.stats.metrics.means import (
    MeanMetric,
    mean_value,
    value_metric,
    value_metrics,
)
from episodic_cm.stats.metrics.scores import SCORE_METRICS, top_k_metric

_ENTRIES: dict[str, Metric] = {**METRICS, **SCORE_METRICS}
_TOP_K = re.compile(r"top([1-9][0-9]{0,8})_accuracy")
_LISTED_K = 5
_OF_A_GROUP = re.compile(r"([^\[]*)\[(.*)\]", re.DOTALL)
# The columns of `episodes()` and `queries()`, beside which a value gets its own.
_TABLE_COLUMNS = {
    *("episode_id", "way", "support", "queries", "correct", "classes", "repeat"),
    *("episode", "sample", "true", "pred", "p_pred", "p_true", "rank"),
}


def metric_for(key: str, *runs: Run) -> Metric:
    """Return the metric of a user's key, unless it does not apply to some runs."""
    if not isinstance(key, str):
        raise _unknown(key, runs)
    if any(key in run.values for run in runs):
        return _value(key, runs)
    if match := _OF_A_GROUP.fullmatch(key):
        metric = _of_group(match[1], match[2], runs)
    elif match := _TOP_K.fullmatch(key):
        metric = top_k_metric(int(match[1]))
    elif key in _ENTRIES:
        metric = _ENTRIES[key]
    else:
        raise _unknown(key, runs)
    for run in runs:
        if reason := metric.why_not(run):
            raise ValueError(f"{key} does not apply here: {reason}")
    return metric


def listed_means(run: Run) -> dict[str, MeanMetric]:
    """Return the entries of `metrics()` that need more than the counts."""
    if run.kind is Kind.MATRIX:
        return {}
    listed = dict(SCORE_METRICS) if run.scores else {}
    if run.scores and len(run.episodes) and run.episodes.ways.min() > _LISTED_K:
        listed[f"top{_LISTED_K}_accuracy"] = top_k_metric(_LISTED_K)
    return listed | value_metrics(run)


def mean_metrics(run: Run) -> dict[str, float]:
    """Return their values."""
    return {key: mean_value(run, metric) for key, metric in listed_means(run).items()}


def check_value_names(names: Iterable[str]) -> None:
    """Refuse a name for a value that already means something."""
    for name in names:
        if name in _ENTRIES or _TOP_K.fullmatch(name) or name == f"{ACCURACY}_ci95":
            problem = "is one of our metrics"
        elif name in _TABLE_COLUMNS:
            problem = "is a column of episodes() or queries()"
        elif not name.strip() or "[" in name or "]" in name:
            problem = "is blank or has square brackets, which are for groups"
        else:
            continue
        raise ValueError(f"the value {name!r} {problem}; choose another name")


def _value(name: str, runs: Sequence[Run]) -> Metric:
    if not all(name in run.values for run in runs):
        raise ValueError(f"only some of the runs have the value {name!r}")
    first, *others = (value_metric(run, name) for run in runs)
    if any(other != first for other in others):
        raise ValueError(
            f"the runs disagree on the value {name!r}: on which way is better, or on "
            "whether it is booleans"
        )
    return first


def _of_group(key: str, group: str, runs: Sequence[Run]) -> Metric:
    choices = [each for each, metric in METRICS.items() if metric.takes_group]
    if key not in choices:
        raise ValueError(f"only {', '.join(choices)} take a group, and not {key!r}")
    groups = dict.fromkeys(g for run in runs for g in run.classes.group_of.values())
    if groups and group not in groups:
        raise ValueError(f"there is no group {group!r}; the groups are {list(groups)}")
    whole = METRICS[key]
    return replace(
        whole,
        name=f"{whole.name} of {printable(group)}",
        meaning=f"{whole.meaning}, for the classes of that group",
        why_not=needs_groups,
        group=group,
    )


def _unknown(key: object, runs: Sequence[Run]) -> ValueError:
    values = dict.fromkeys(name for run in runs for name in run.values)
    of_scores = [*SCORE_METRICS, "top2_accuracy and so on"] * any(
        r.scores for r in runs
    )
    known = ", ".join(
        [ACCURACY, *sorted(METRICS.keys() - {ACCURACY}), *of_scores, *values]
    )
    return ValueError(f"metric must be one of {known}, not {key!r}")
