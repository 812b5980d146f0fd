"""The headline figures of a run."""

import numpy as np

from episodic_cm.core.run import Run
from episodic_cm.stats.accuracy import mean_of
from episodic_cm.stats.rates import class_rates, ratio


def summary_metrics(run: Run) -> dict[str, float]:
    """Return accuracy and the averages, by scikit-learn's conventions."""
    rates, queries = class_rates(run), run.true_totals
    occurs = (queries > 0) | (run.pred_totals > 0)
    metrics = {
        "accuracy": float(ratio(int(run.correct_totals.sum()), int(queries.sum())))
    }
    for average, weights, names in (
        ("macro", occurs, ("precision", "recall", "f1", "iou")),
        ("weighted", queries, ("precision", "recall", "f1")),
    ):
        for name in names:
            total = float(np.nansum(rates[name] * weights))
            metrics[f"{average}_{name}"] = float(ratio(total, int(weights.sum())))
    if run.classes.groups is not None:
        from episodic_cm.stats.groups import harmonic_recall

        metrics["harmonic_group_recall"] = harmonic_recall(run)
    return metrics


def all_metrics(run: Run) -> dict[str, float]:
    """Add the mean over episodes, where there are episodes."""
    if not run.has_episodes:
        return summary_metrics(run)
    accuracy = mean_of(run.episodes.accuracy)
    return summary_metrics(run) | {
        "episode_accuracy": accuracy.mean,
        "episode_accuracy_ci95": accuracy.half_width,
    }
