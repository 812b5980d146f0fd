"""Whether a model does worse than guessing, which points to a fault in its loop."""

from scipy.special import betainc

from episodic_cm.core.run import Run
from episodic_cm.stats.accuracy import mean_of

_BEYOND_LUCK = 0.001


def chance_level(run: Run) -> float:
    """Return the accuracy of guessing; for a bare matrix, the least it can be."""
    if run.has_episodes:
        return float((1 / run.episodes.ways).mean())
    return 1 / len(run.classes)


def is_below_chance(run: Run) -> bool:
    """Tell whether the accuracy is lower than bad luck explains."""
    queries, correct = int(run.true_totals.sum()), int(run.correct_totals.sum())
    if not queries:
        return False
    chance = chance_level(run)
    # Queries fail together, so the episodes must show it too, if there are several.
    if run.has_episodes and mean_of(run.episodes.accuracy, 0.99).high >= chance:
        return False
    as_few_by_luck = betainc(queries - correct, correct + 1.0, 1 - chance)  # binomial
    return bool(correct < chance * queries and as_few_by_luck < _BEYOND_LUCK)
