"""The numbers of a report, as JSON values."""

import math
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from episodic_cm.core.repeats import (
    count_tasks,
    repeats_among,
)
from episodic_cm.core.run import Kind, Run, cached_on_run
from episodic_cm.report.cautions import oddities_of
from episodic_cm.stats import frames
from episodic_cm.stats.inference.design import choose_over, knows_samples
from episodic_cm.stats.inference.estimate import Estimate
from episodic_cm.stats.inference.estimating import accuracy_of, estimate_of
from episodic_cm.stats.metrics.counts import pooled_metrics
from episodic_cm.stats.metrics.keys import mean_metrics
from episodic_cm.stats.metrics.means import value_metrics
from episodic_cm.stats.metrics.scores import mean_confidence
from episodic_cm.stats.pairs.confusions import survey_of
from episodic_cm.stats.rates import class_rates
from episodic_cm.stats.samples import mistakes

_CLASSES, _CONFUSIONS, _EPISODES, _SAMPLES = 5, 10, 3, 5


@cached_on_run
def summarize(run: Run) -> dict[str, Any]:
    """Compute all that a report says; docs/reference.md lists the keys."""
    queries = run.true_totals
    summary = {
        "protocol": run.protocol,
        "num_classes": len(run.classes),
        "num_queries": int(queries.sum()),
        "metadata": run.metadata,
        "metrics": pooled_metrics(run) | mean_metrics(run),
        "queries_per_class": _spread(queries[queries > 0]),
        "classes_without_queries": list(compress(run.classes.ids, queries == 0)),
        "weakest_classes": _weakest_classes(run),
        "top_confusions": frames.ranked_confusions(run, _CONFUSIONS),
        "groups": frames.per_group(run).reset_index() if run.classes.groups else None,
        "below_chance": oddities_of(run).below_chance,
        "near_chance": oddities_of(run).near_chance,
    }
    if run.kind is not Kind.MATRIX:
        summary |= _about_episodes(run)
    return {key: as_json(value) for key, value in summary.items()}


def _weakest_classes(run: Run) -> pd.DataFrame:
    recall = class_rates(run)["recall"]
    weakest = recall.argsort(kind="stable")[:_CLASSES]
    with_errors = weakest[recall[weakest] < 1].tolist()
    return frames.per_class(run, rows=tuple(with_errors)).reset_index()


def _about_episodes(run: Run) -> dict[str, Any]:
    odd = oddities_of(run)
    classes, episodes, met = run.classes, run.episodes, survey_of(run).meeting_counts
    drawn = episodes.sum_by_class(np.ones(len(episodes)), len(classes))
    pairs, provisional = met.pairs, met.provisional and len(episodes) > 1
    needed = met.episodes_needed(len(episodes) - odd.repeats) if provisional else None
    return {
        "num_episodes": len(episodes),
        "is_test_set": run.kind is Kind.TEST_SET,
        "may_be_batches": odd.may_be_batches,
        "num_repeats": odd.repeats,
        "num_tasks": count_tasks(episodes),
        "class_lists_restart": odd.restart or None,
        "way": _spread(episodes.ways),
        "queries_per_episode": _spread(episodes.queries),
        "episode_accuracy": _accuracy(run, None),
        "accuracy_over_classes": _accuracy(run, "classes"),
        "values": {
            name: _numbers_of(estimate_of(run, metric, None, 0.95))
            for name, metric in value_metrics(run).items()
        },
        "mean_p_pred": mean_confidence(run),
        **_about_samples(run),
        "classes_never_drawn": [classes.ids[i] for i in np.flatnonzero(drawn == 0)],
        "pairs_never_met": (pairs - met.pairs_met) / pairs if pairs else None,
        "pairs_are_sampled": not met.is_exact,
        "median_meetings": met.median if pairs else None,
        "provisional": provisional,
        "episodes_needed": needed,
        "worst_episodes": _worst_episodes(run),
    }


def _worst_episodes(run: Run) -> pd.DataFrame:
    accuracy = run.episodes.accuracy
    with_errors = np.flatnonzero((accuracy < 1) & ~repeats_among(run.episodes))
    worst = with_errors[accuracy[with_errors].argsort(kind="stable")[:_EPISODES]]
    return frames.episode_table(run, worst).reset_index(names="position")


def _about_samples(run: Run) -> dict[str, Any]:
    """Return the numbers that need sample ids or subjects, or None for each."""
    over = choose_over(None, run)
    suspects = weakest = twice = None
    if "queries" in run.roles:
        suspects = suspect_records(run, _SAMPLES)
    if run.kind is Kind.TEST_SET and suspects and not run.scores:
        # One wrong answer of one makes no suspect.
        suspects = [row for row in suspects if row["queries"] > 1]
    if run.subject_of and len(run.episodes):
        weakest = mistakes.per_subject(run).query("errors > 0").head(_SAMPLES)
    if run.subject_of and len(run.roles) == 2:
        twice = oddities_of(run).subject_twice
    has_ids, has_subjects = knows_samples(run), over == "subjects"
    units = mistakes.units_per_class(run, over)
    widest = accuracy_of(run, over)
    return {
        "accuracy_over_samples": _accuracy(run, "samples") if has_ids else None,
        "accuracy_over_subjects": _accuracy(run, "subjects") if has_subjects else None,
        "episodes_with_a_subject_twice": twice,
        "recall_over": over,
        "recall_units": widest.units or widest.n,
        "units_per_class": _spread(units[units > 0]),
        "with_these_supports": widest.with_these_supports,
        "suspect_samples": suspects,
        "weakest_subjects": None if weakest is None else weakest.reset_index(),
    }


def _accuracy(run: Run, over: str | None) -> dict[str, Any]:
    return _numbers_of(accuracy_of(run, over))


def _numbers_of(estimate: Estimate) -> dict[str, Any]:
    names = "mean", "half_width", "std", "n", "confidence", "over", "low", "high"
    numbers = {
        name: getattr(estimate, name) for name in (*names, "with_these_supports")
    }
    why_none = estimate.why_none if math.isnan(estimate.half_width) else None
    return numbers | {"units": estimate.units or estimate.n, "why_none": why_none}


def _spread(values: Any) -> dict[str, float] | None:
    if not len(values):
        return None
    median = float(np.median(values))
    return {"min": int(values.min()), "median": median, "max": int(values.max())}


def suspect_records(run: Run, k: int) -> list[dict[str, Any]]:
    """Return the k samples that were wrong most often."""
    return list(as_json(mistakes.suspects(run, k).reset_index()))


def as_json(value: Any) -> Any:
    """Turn tables into lists of records, and NaN into None."""
    if isinstance(value, pd.DataFrame):
        return [as_json(record) for record in value.to_dict("records")]
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(as_json, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
