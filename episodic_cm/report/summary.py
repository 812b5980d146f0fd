"""The figures of a report, as JSON values."""

from typing import Any

import numpy as np

from episodic_cm.core.run import Run, kept_on_run
from episodic_cm.report import suspects
from episodic_cm.report.json_values import as_json
from episodic_cm.stats import tables
from episodic_cm.stats.chance import is_below_chance
from episodic_cm.stats.metrics import summary_metrics
from episodic_cm.stats.pairs import survey_of
from episodic_cm.stats.populations import accuracy_over, choose_over

_CLASSES, _CONFUSIONS, _EPISODES, _SAMPLES = 5, 10, 3, 5


@kept_on_run
def summarize(run: Run) -> dict[str, Any]:
    """Compute all that a report says; docs/reference.md lists the keys."""
    per_class = tables.per_class(run)
    queries = per_class["queries"]
    weakest = per_class.query("recall < 1").nsmallest(_CLASSES, "recall")
    summary = {
        "protocol": run.protocol,
        "num_classes": len(run.classes),
        "num_queries": int(queries.sum()),
        "metadata": run.metadata,
        "metrics": summary_metrics(run),
        "queries_per_class": _spread(queries[queries > 0]),
        "classes_without_queries": per_class.index[queries == 0].tolist(),
        "weakest_classes": weakest.reset_index(),
        "top_confusions": tables.top_confusions(run, _CONFUSIONS),
        "groups": tables.per_group(run).reset_index() if run.classes.groups else None,
        "below_chance": is_below_chance(run),
    }
    if run.has_episodes:
        summary |= _about_episodes(run)
    return {key: as_json(value) for key, value in summary.items()}


def _about_episodes(run: Run) -> dict[str, Any]:
    classes, episodes, coverage = run.classes, run.episodes, survey_of(run).coverage
    accuracy = episodes.accuracy
    drawn = episodes.sum_by_class(np.ones(len(episodes)), len(classes))
    worst = np.argsort(accuracy, kind="stable")[:_EPISODES]
    worst = worst[accuracy[worst] < 1]
    pairs, provisional = coverage.pairs, coverage.provisional
    return {
        "num_episodes": len(episodes),
        "way": _spread(episodes.ways),
        "queries_per_episode": _spread(episodes.queries),
        "episode_accuracy": _accuracy(run, "episodes"),
        "accuracy_over_samples": _accuracy(run, "samples")
        if len(run.roles) == 2
        else None,
        "accuracy_over_classes": _accuracy(run, "classes"),
        "recall_over": choose_over(None, run),
        "suspect_samples": suspects.records(run, _SAMPLES)
        if "queries" in run.roles
        else None,
        "classes_never_drawn": [classes.ids[i] for i in np.flatnonzero(drawn == 0)],
        "pairs_never_met": (pairs - coverage.pairs_met) / pairs if pairs else None,
        "pairs_are_sampled": not coverage.is_exact,
        "median_meetings": coverage.median if pairs else None,
        "provisional": provisional,
        "episodes_needed": coverage.episodes_needed(len(episodes))
        if provisional
        else None,
        "worst_episodes": tables.episode_table(run, worst).reset_index(
            names="position"
        ),
    }


def _accuracy(run: Run, over: str) -> dict[str, Any]:
    estimate = accuracy_over(run, over, 0.95)
    names = "mean", "half_width", "std", "n", "confidence", "over", "low", "high"
    return {name: getattr(estimate, name) for name in names}


def _spread(values: Any) -> dict[str, float] | None:
    if not len(values):
        return None
    median = float(np.median(values))
    return {"min": int(values.min()), "median": median, "max": int(values.max())}
