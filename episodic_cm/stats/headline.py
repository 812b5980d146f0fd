"""The headline metrics of a run."""

from episodic_cm.core.repeats import without_repeats
from episodic_cm.core.run import Run
from episodic_cm.stats.accuracy import mean_of
from episodic_cm.stats.rates import summary_metrics

_BEYOND_LUCK = 0.001


def all_metrics(run: Run) -> dict[str, float]:
    """Add the mean over episodes, where there are episodes."""
    if not run.has_episodes:
        return summary_metrics(run)
    from episodic_cm.stats.estimates import estimate_of

    accuracy = estimate_of(without_repeats(run), "episode_accuracy", None, 0.95)
    return summary_metrics(run) | {
        "episode_accuracy": accuracy.mean,
        "episode_accuracy_ci95": accuracy.half_width,
    }


def chance_level(run: Run) -> float:
    """Return the accuracy of guessing; for a bare matrix, the least it can be."""
    if run.has_episodes:
        return float((1 / run.episodes.ways).mean())
    return 1 / len(run.classes)


def is_below_chance(run: Run) -> bool:
    """Tell whether the accuracy is lower than bad luck explains."""
    from scipy.special import betainc

    queries, correct = int(run.true_totals.sum()), int(run.correct_totals.sum())
    queries -= int(run.no_answers.sum())  # a model that abstains is not miswired
    if not queries:
        return False
    chance = chance_level(run)
    # Queries fail together, so the episodes must show it too, if there are several.
    if run.has_episodes and mean_of(run.episodes.accuracy, 0.99).high >= chance:
        return False
    as_few_by_luck = betainc(queries - correct, correct + 1.0, 1 - chance)  # binomial
    return bool(correct < chance * queries and as_few_by_luck < _BEYOND_LUCK)
