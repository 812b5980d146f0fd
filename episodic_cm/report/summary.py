"""The figures of a report, as JSON values."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from episodic_cm.core.episodes import Episodes
from episodic_cm.core.snapshot import Snapshot
from episodic_cm.stats import tables
from episodic_cm.stats.accuracy import Moments
from episodic_cm.stats.pairs import PairEvidence
from episodic_cm.stats.rates import summary_metrics

_CLASSES, _CONFUSIONS, _EPISODES = 5, 10, 3


def summarize(snapshot: Snapshot) -> dict[str, Any]:
    """Compute all that a report says; docs/reference.md lists the keys."""
    classes, episodes = snapshot.classes, snapshot.episodes
    per_class = tables.per_class(snapshot)
    queries = per_class["queries"]
    weakest = per_class.query("recall < 1").nsmallest(_CLASSES, "recall")
    evidence = None if episodes is None else PairEvidence(episodes, len(classes))
    summary = {
        "protocol": snapshot.protocol,
        "num_classes": len(classes),
        "num_queries": int(queries.sum()),
        "metadata": snapshot.metadata,
        "metrics": summary_metrics(snapshot),
        "queries_per_class": _spread(queries[queries > 0]),
        "classes_without_queries": per_class.index[queries == 0].tolist(),
        "weakest_classes": weakest.reset_index(),
        "top_confusions": tables.top_confusions(
            snapshot, _CONFUSIONS, evidence=evidence
        ),
    }
    if episodes is not None and evidence is not None:
        summary |= _about_episodes(snapshot, episodes, evidence)
    return {key: _as_json(value) for key, value in summary.items()}


def _about_episodes(
    snapshot: Snapshot, episodes: Episodes, evidence: PairEvidence
) -> dict[str, Any]:
    classes, coverage, accuracy = snapshot.classes, evidence.coverage, episodes.accuracy
    estimate = Moments().plus(accuracy).estimate(0.95)
    drawn = np.bincount(episodes.classes, minlength=len(classes))
    worst = np.argsort(accuracy, kind="stable")[:_EPISODES]
    worst = worst[accuracy[worst] < 1]
    pairs, provisional = coverage.pairs, coverage.provisional
    return {
        "num_episodes": len(episodes),
        "way": _spread(episodes.ways),
        "queries_per_episode": _spread(episodes.queries),
        "episode_accuracy": asdict(estimate)
        | {"low": estimate.low, "high": estimate.high},
        "classes_never_drawn": [classes.ids[i] for i in np.flatnonzero(drawn == 0)],
        "pairs_never_met": (pairs - coverage.pairs_met) / pairs if pairs else None,
        "median_meetings": coverage.median if pairs else None,
        "provisional": provisional,
        "episodes_needed": coverage.episodes_needed(len(episodes))
        if provisional
        else None,
        "worst_episodes": tables.episode_table(classes, episodes, worst).reset_index(
            names="position"
        ),
    }


def _spread(values: Any) -> dict[str, float] | None:
    if not len(values):
        return None
    median = float(np.median(values))
    return {"min": int(values.min()), "median": median, "max": int(values.max())}


def _as_json(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return [_as_json(record) for record in value.to_dict("records")]
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    return None if isinstance(value, float) and math.isnan(value) else value
